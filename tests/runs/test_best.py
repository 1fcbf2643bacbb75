"""Held-out scores on finite pairs, and the best checkpoint.

The method here is known in closed form: its code is brightness, plus noise, least at step 20.
"""

import jax.numpy as jnp
import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import weak_disentangle as wd
from weak_disentangle.engine.curves import read_curves
from weak_disentangle.errors import Notice
from weak_disentangle.training.assessing import next_checkpoint


def build(task, config):
    def encode(step, x):
        return x[:, 0, 0] + 0.1 * jnp.abs(step - 20) * x[:, -1, -1]

    return wd.Learner(lambda key: jnp.zeros(()), lambda step, *_: (step + 1, {"x": step}), encode)


@pytest.fixture(scope="module")
def fields(tmp_path_factory):
    wd.register_method("peaks", wd.Method(build))
    folder, rng = tmp_path_factory.mktemp("pairs"), np.random.default_rng(0)
    images = rng.integers(256, size=(200, 8, 8), dtype=np.uint8)
    for i, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{i}.png")
    rows = [
        f"{a}.png,{b}.png,{'>' if images[a, 0, 0] > images[b, 0, 0] else '<'},light"
        for a, b in rng.integers(200, size=(4000, 2))
        if images[a, 0, 0] != images[b, 0, 0]
    ]
    (folder / "pairs.csv").write_text("\n".join(["a,b,relation,factor", *rows]))
    chosen = {"config": "rank", "data": folder / "pairs.csv", "held_out": 0.4}
    return chosen | {"method": "peaks", "steps": 60}


def test_held_out_scores_are_recorded_and_a_fall_is_told(tmp_path, fields):
    with pytest.warns(Notice, match="fell from 1.00 at step 20"):
        model = tiny.train(tmp_path, **fields).model()
    points = read_curves(tmp_path / "members" / model.id)
    curve = {p["step"]: x for p in points if (x := p["values"].get("ranking_accuracy/light"))}
    assert list(curve) == [0, 10, 20, 30, 40, 50, 60]
    assert curve[20] == 1 > curve[30] > curve[60]
    assert model.step == 60
    assert tiny.scores(tmp_path)[0]["fell"]["best_step"] == 20


def test_the_best_checkpoint_is_kept_through_a_resume_and_an_evaluation(tmp_path, fields):
    tiny.train(tmp_path, **fields | {"keep": "best", "steps": 30})
    run = tiny.train(tmp_path, **fields | {"keep": "best"})
    assert (run.model().step, float(run.model().state)) == (20, 20)
    for scores in (run.scores, run.evaluate("ranking_accuracy", quiet=True)):
        (found,) = scores["models"]
        assert (found["status"], found["step"], found["reached"]) == ("finished", 20, 60)
        assert found["metrics"]["ranking_accuracy"]["value"] == 1


def test_patience_stops_a_member_for_good(tmp_path, fields):
    for steps in (60, 80):
        run = tiny.train(tmp_path, **fields | {"keep": "best", "patience": 20, "steps": steps})
        (found,) = run.scores["models"]
        assert (found["status"], found["step"], found["reached"]) == ("finished", 20, 40)


@given(st.integers(0, 10**5), st.integers(1, 10**4), st.booleans())
def test_no_regular_checkpoint_is_skipped(step, every, watched):
    regular = (step // every + 1) * every
    assert step < next_checkpoint(step, every, watched) <= regular
    assert watched or next_checkpoint(step, every, watched) == regular
