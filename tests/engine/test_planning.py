import itertools
from types import SimpleNamespace

import jax
import psutil
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

import weak_disentangle as wd
from weak_disentangle.engine import memory, runtime, schedule
from weak_disentangle.engine.program import state_template
from weak_disentangle.errors import Notice
from weak_disentangle.training.job import Job


def some(count):
    return [SimpleNamespace(id=i, shape=i % 3) for i in range(count)]


@given(st.integers(1, 200), st.integers(1, 8), st.integers(1, 64))
def test_cohorts_hold_everyone_once_within_the_devices_and_in_one_layout(count, devices, lanes):
    cohorts = schedule.cut(some(count), devices, lanes)
    assert [m.id for cohort in cohorts for m in cohort.members] == list(range(count))
    (layout,) = {cohort.layout for cohort in cohorts}
    assert layout.devices <= devices
    assert layout.lanes <= lanes
    assert len(cohorts) == -(-count // (devices * lanes))


@given(st.integers(1, 50), st.integers(1, 9))
def test_hosts_share_the_members_evenly(count, hosts):
    shares = [schedule.share_of_host(some(count), host, hosts) for host in range(hosts)]
    assert sorted(m.id for share in shares for m in share) == list(range(count))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_an_interrupted_cohort_keeps_its_layout_and_new_seeds_start_apart():
    (cohort,) = schedule.cut(some(3), 1, 4)
    assert schedule.resume(cohort, {0: 10, 1: 0, 2: 0}, 50, 10) == [cohort]
    assert schedule.resume(cohort, {}, 50, 10) == []
    assert [c.layout.lanes for c in schedule.resume(cohort, {2: 0}, 50, 10)] == [1]
    assert [c.layout.lanes for c in schedule.resume(cohort, {0: 40, 1: 40, 2: 0}, 50, 10)] == [2, 1]


def test_the_memory_estimate_bounds_what_xla_allocates():
    fields = {"method": "encoder_only", "model.architecture": "conv", "image_size": 32}
    job = Job.prepare(wd.load_config(tiny.CONFIG, fields))
    member, feed = job.members[0], job.feed
    step = feed.program(member.shape).step
    lowered = step.lower(state_template(member), feed.lane(member), feed.shared, 0, None)
    actual = lowered.compile().memory_analysis().temp_size_in_bytes
    assert actual < memory.footprint(member, streams=False).peak < 4 * actual


def test_lanes_fit_the_device(monkeypatch):
    monkeypatch.setattr(runtime, "on_cpu", lambda: False)
    monkeypatch.setattr(runtime, "device_memory", lambda: 100)
    assert [memory.most_lanes(peak, data_bytes=20) for peak in (7, 61)] == [8, 1]


def test_a_gpu_that_jax_cannot_see_is_reported(tmp_path, monkeypatch):
    (tmp_path / "nvidia0").touch()
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(runtime, "on_cpu", lambda: True)
    jax.devices()  # Before the variable goes, so that no other platform is tried.
    monkeypatch.delenv("JAX_PLATFORMS")
    with pytest.warns(Notice, match=r"\[cuda\]"):
        runtime.warn_of_unseen_gpu(tmp_path)


@given(st.lists(st.integers(1, 12), min_size=1, max_size=10), st.integers(1, 8))
def test_cohorts_of_a_turn_never_share_a_device_and_no_two_turns_would_fit_in_one(sizes, devices):
    cohorts = [cohort for size in sizes for cohort in schedule.cut(some(size), devices, 2)]
    turns = schedule.side_by_side(cohorts, devices)
    assert sorted(id(c.members) for turn in turns for c in turn) == sorted(
        id(cohort.members) for cohort in cohorts
    )
    used = [[device for cohort in turn for device in cohort.layout.span] for turn in turns]
    assert all(one == list(range(len(one))) and len(one) <= devices for one in used)
    assert all(len(a) + len(b) > devices for a, b in itertools.combinations(used, 2))


def test_many_cores_do_not_hold_the_programs_of_every_group_at_once():
    cohorts = [cohort for _ in range(20) for cohort in schedule.cut(some(1), 64, 2)]
    assert [len(turn) for turn in schedule.side_by_side(cohorts, 64)] == [8, 8, 4]


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux limits memory mappings")
def test_compiled_programs_are_let_go_before_memory_mappings_run_out(tmp_path, monkeypatch):
    def mappings():
        return len(psutil.Process().memory_maps(grouped=False))

    tiny.cheap(tmp_path / "first", steps=1)
    kept = [jax.jit(lambda x, power=power: x**power) for power in range(2, 40)]
    for function in kept:
        function(2.0)
    before = mappings()

    monkeypatch.setattr(runtime, "_MOST_MAPPINGS", 10**9)
    runtime.make_room_to_compile()
    assert all(function._cache_size() == 1 for function in kept)

    monkeypatch.setattr(runtime, "_MOST_MAPPINGS", 0)
    runtime.make_room_to_compile()
    assert mappings() < before - len(kept)

    assert kept[0](2.0) == 4
    tiny.cheap(tmp_path / "second", steps=1)
    assert kept[0]._cache_size() == 0
