"""A member of a sweep is the model that would have been trained alone."""

import shutil
import signal
import socket

import jax
import numpy as np
import pytest
import tiny

import weak_disentangle as wd
from weak_disentangle.engine.loop import Loop
from weak_disentangle.errors import Notice

FEW = {"steps": 3}  # Rounding grows with every step of a GAN.


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    run = tiny.cheap(
        tmp_path_factory.mktemp("alone"), seeds=3, **FEW, **{"hardware.members_per_device": 1}
    )
    return {model.id: model for model in run.models}


def assert_as_alone(workdir, alone):
    models = wd.load(workdir).models
    assert [entry["id"] for entry in tiny.scores(workdir)] == [model.id for model in models]
    assert {entry["status"] for entry in tiny.scores(workdir)} == {"finished"}
    for model in models[:3]:
        tiny.assert_alike(model, alone[model.id])


def test_members_that_differ_in_values_share_a_program_and_nothing_else(tmp_path):
    other = {"supervision.rank": "0/1", "model.pytorch_init": True, "model.head_bias": True}
    sweep = [other, {"optimizer.learning_rate": 1e30}, {"seed": 2}]
    gans = {"method": "gan", "gan.spare_latents": 0, **FEW}  # Else only some would have them.
    with pytest.warns(Notice, match="diverged"):
        first, broken, last = tiny.cheap(tmp_path / "sweep", sweep=sweep, **gans).models
    one_by_one = {"sweep": sweep[::2], "hardware.members_per_device": 1}
    alone = tiny.cheap(tmp_path / "alone", **one_by_one, **gans).models
    assert broken.status == "diverged"
    tiny.assert_alike(first, alone[0])
    tiny.assert_alike(last, alone[1])
    assert np.abs(tiny.weights(last) - tiny.weights(first)).mean() > 1e-3


def test_seeds_added_later_leave_the_rest_alone(tmp_path, alone):
    tiny.cheap(tmp_path, **FEW)
    before = tiny.snapshot(tmp_path / "members")
    tiny.cheap(tmp_path, seeds=2, **FEW)
    assert before.items() <= tiny.snapshot(tmp_path / "members").items()
    tiny.cheap(tmp_path, **FEW)  # Asking for fewer forgets nobody.
    assert len(tiny.scores(tmp_path)) == 2
    assert_as_alone(tmp_path, alone)


def test_a_cohort_killed_between_two_saves_ends_exactly_as_it_would_have(tmp_path):
    unbroken = tiny.cheap(tmp_path / "unbroken", seeds=3).models
    broken = shutil.copytree(tmp_path / "unbroken", tmp_path / "broken")
    (broken / "members/rank-factor_0-seed2/checkpoints/20.safetensors").unlink()
    for result in broken.glob("members/*/result.json"):
        result.unlink()
    for ours, theirs in zip(tiny.cheap(broken, seeds=3).models, unbroken, strict=True):
        np.testing.assert_array_equal(tiny.weights(ours), tiny.weights(theirs))


def test_a_cohort_too_large_for_the_device_is_halved(tmp_path, alone, monkeypatch):
    run = Loop.run

    def cramped(self, *args):
        if self.layout.lanes > 1:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        run(self, *args)

    monkeypatch.setattr(Loop, "run", cramped)
    with pytest.warns(Notice, match="ran out of memory"):
        tiny.cheap(tmp_path, seeds=2, **FEW)
    assert_as_alone(tmp_path, alone)


def test_a_sweep_resumes_on_four_devices_that_do_not_divide_it(tmp_path, alone):
    tiny.cheap(tmp_path, seeds=7, steps=1, **{"hardware.members_per_device": 1})
    tiny.finish(
        tiny.start(*tiny.cheap_arguments(tmp_path, seeds=7, **FEW), JAX_NUM_CPU_DEVICES="4")
    )
    assert len(tiny.scores(tmp_path)) == 7
    assert_as_alone(tmp_path, alone)


def test_small_groups_train_side_by_side_and_a_signal_saves_them_all(tmp_path):
    def start(folder, **fields):
        flags = tiny.cheap_arguments(tmp_path / folder, **fields)
        return tiny.start(*flags, "--sweep=cheap.divisor=1,2", JAX_NUM_CPU_DEVICES="2")

    endless = start("endless", steps=10**9)
    try:
        # One after the other, the second would never begin.
        tiny.wait_for(endless, tmp_path, "endless/members/*/checkpoints", count=2)
        endless.send_signal(signal.SIGTERM)
        assert "nothing lost" in tiny.finish(endless, 128 + signal.SIGTERM)[1]
    finally:
        endless.kill()
    tiny.finish(start("short", **FEW))
    second = wd.load(tmp_path / "short").models[1]
    tiny.assert_alike(second, tiny.cheap(tmp_path / "alone", **FEW, **{"cheap.divisor": 2}).model())


def two_hosts(*flags):
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("JAX's CPU collectives would listen on this machine's outward address")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    cluster = f"--coordinator={address}", "--num_hosts=2", "--host_timeout=10"
    one_lane = "--config.hardware.members_per_device=1"
    return [tiny.start(*flags, *cluster, one_lane, f"--host_id={host}") for host in range(2)]


def test_two_hosts_share_a_sweep(tmp_path, alone):
    for host in two_hosts(*tiny.cheap_arguments(tmp_path, seeds=3, **FEW)):
        tiny.finish(host)
    assert len(tiny.scores(tmp_path)) == 3
    assert_as_alone(tmp_path, alone)


def test_a_dead_host_stops_the_other_and_one_host_can_finish(tmp_path):
    first, second = two_hosts(
        *tiny.cheap_arguments(tmp_path, seeds=2, steps=10**9, checkpoint_every=10**9)
    )
    try:
        tiny.wait_for(first, tmp_path, "members/*-seed0/curves.json")
        first.send_signal(signal.SIGKILL)
        tiny.finish(first, -signal.SIGKILL)
        assert "Host 0 has been silent" in tiny.finish(second, 75)[1]
    finally:
        first.kill()
        second.kill()
    steps = (
        max([int(path.stem) for path in tmp_path.glob("members/*/checkpoints/[0-9]*")] + [0]) + 1
    )
    fields = {"steps": steps, "checkpoint_every": 10**9, "hardware.members_per_device": 1}
    tiny.cheap(tmp_path, seeds=2, **fields)
    assert [(m["status"], m["step"]) for m in tiny.scores(tmp_path)] == [("finished", steps)] * 2
