"""Stopping at a plateau, and naming the cause of a miss, on a model that is known in closed form.

An image is its two factors. The generator draws the supervised one from a mixture of its two
latents, at an angle that falls to `floor` as training goes on. The encoder inverts it exactly.
"""

import csv

import jax.numpy as jnp
import numpy as np
import pytest
import tiny
from jax.scipy.special import ndtr, ndtri

import weak_disentangle as wd
from weak_disentangle.cli import summary

VALUES = 30


def build(task, config):
    def rotation(step):
        angle = config.turning.floor + 1.5 * 0.5 ** (step / config.turning.half_life)
        return jnp.array([[jnp.cos(angle), jnp.sin(angle)], [-jnp.sin(angle), jnp.cos(angle)]])

    def generate(step, z):
        classes = jnp.minimum(jnp.floor(VALUES * ndtr(z @ rotation(step))), VALUES - 1)
        return jnp.tile(jnp.repeat(8 * classes / 255, 4, axis=1)[:, :, None, None], (1, 1, 8, 1))

    def encode(step, x):
        s = ndtri((x[:, ::4, 0, 0] * 255 / 8 + 0.5) / VALUES)
        return s @ rotation(step).T + config.turning.leak * s[:, ::-1]

    return wd.Learner(
        lambda key: jnp.zeros(()), lambda step, *_: (step + 1, {"x": step}), encode, generate
    )


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    options = {"turning": {"floor": 0.0, "half_life": 5.0, "leak": 0.0}}
    wd.register_method("turning", wd.Method(build, options, matches_distribution=True))
    data = tmp_path_factory.mktemp("data") / "bands.npz"
    classes = np.indices((VALUES, VALUES)).reshape(2, -1).T
    images = np.tile(np.repeat(8 * classes, 4, axis=1)[:, :, None, None], (1, 1, 8, 1))
    np.savez(data, images=images.astype(np.uint8), factors=classes)
    fields = {"data": data, "method": "turning", "steps": 70, "plateau": 20}
    return lambda folder, **more: tiny.train(folder, "share:factor=0", **fields | more)


def said(run, capsys):
    summary.show(run.scores, run.workdir, as_json=False)
    return " ".join(capsys.readouterr().out.split())


def test_a_run_stops_for_good_once_it_has_settled(train, tmp_path, capsys):
    run = train(tmp_path)
    (found,) = run.scores["models"]
    assert (found["status"], found["trend"], found["step"]) == ("finished", "settled", 40)
    assert found["premise"]["pairing"]["low"] < 0.03 and found["premise"]["distance"]["low"] < 0.03
    assert "settled at step 40" in said(run, capsys)
    assert train(tmp_path, steps=200).model().step == 40
    (row,) = wd.compare(run).rows
    assert (row["steps"], row["trends"]) == (40, {"settled": 1}) and row["cpu_seconds"] > 0

    assert "theorem.png" in run.report().figures
    with open(tmp_path / "figures/theorem.csv", newline="") as file:
        path = [row for row in csv.DictReader(file) if row["score"] == "consistency"]
    assert [int(row["step"]) for row in path] == [0, 10, 20, 30, 40]
    assert float(path[0]["value"]) < 0.1 and float(path[0]["pairing_distance"]) > 0.5


def test_a_stall_is_no_plateau(train, tmp_path, capsys):
    run = train(tmp_path, **{"turning.floor": 1.0, "turning.half_life": 1.0})
    (found,) = run.scores["models"]
    assert (found["trend"], found["step"]) == ("stalled", 70)
    assert found["consistency"][0]["value"] == pytest.approx(np.cos(1.0) ** 2, abs=0.01)
    assert {check["cause"] for check in found["guarantees"]["checks"]} == {"distribution"}
    assert "does not match the data yet" in (text := said(run, capsys)) and "stalled" in text


def test_a_miss_says_that_it_is_still_improving(train, tmp_path, capsys):
    run = train(tmp_path, steps=30, **{"turning.half_life": 30.0})
    assert "still improving" in said(run, capsys)


def test_a_matching_generator_leaves_the_blame_with_the_encoder(train, tmp_path, capsys):
    run = train(tmp_path, **{"turning.leak": 0.5, "turning.half_life": 1.0})
    (found,) = run.evaluate("none", quiet=True)["models"]
    assert found["trend"] == "settled" and found["premise"]["pairing"]["low"] < 0.03
    assert found["premise"]["inversion"][0]["value"] == pytest.approx(0.25, abs=0.04)
    assert {check["cause"] for check in found["guarantees"]["checks"]} == {"encoder"}
    assert "does not invert the generator" in said(run, capsys)
