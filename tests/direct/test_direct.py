"""`direct` learns, and what it learns can be used."""

import dataclasses

import jax
import numpy as np
import pytest

import weak_disentangle as wd
from weak_disentangle.engine.program import state_template
from weak_disentangle.methods.direct.learner import Direct
from weak_disentangle.methods.direct.method import decibels
from weak_disentangle.training.job import Job


def flat(squares):
    return squares.reshape(-1, 16, 16, 3) / np.float32(255)


def test_it_learns_every_factor_and_how_many_values_each_has(run):
    (scores,) = run.scores["models"]
    metrics = {name: one["value"] for name, one in scores["metrics"].items()}
    assert min(one["value"] for one in scores["consistency"]) > 0.95
    assert [metrics[f"categories_{name}"] for name in ("row", "colour", "column")] == [4, 3, 4]
    assert metrics["discrete_mig"] > 0.99
    assert metrics["reconstruction_db"] > 25


def test_discrete_codes_are_the_factors_under_other_names(run, squares):
    codes = run.model().encode(flat(squares), discrete=True)
    for code, factor in zip(codes.T, np.indices((4, 3, 4)).reshape(3, -1), strict=True):
        assert len(set(code)) == len(set(zip(code, factor, strict=True))) == len(set(factor))


def test_latents_from_the_prior_give_real_images_of_every_kind(run, squares):
    made = run.model().generate(np.random.default_rng(0).standard_normal((600, 3)))
    errors = np.square(made[:, None] - flat(squares)).mean(axis=(2, 3, 4))
    assert errors.min(axis=1).max() < 0.005  # The mean image is off by 0.035.
    assert len(set(errors.argmin(axis=1))) >= 45


def test_codes_alone_reconstruct_data_without_nuisance(run, squares):
    model, x = run.model(), flat(squares)
    assert decibels(model.generate(model.encode(x)), x) > 25


def test_the_discrete_option_makes_every_function_use_discrete_codes(run, squares):
    model, x = run.model(), flat(squares)
    member = dataclasses.replace(
        model.member, fields=model.member.fields | {"direct.discrete": True}
    )
    learner = Direct(member.task, member.shape.config(member.values, "float32")).learner()
    codes = jax.jit(learner.encode)(model.state, x)
    np.testing.assert_array_equal(codes, model.encode(x, discrete=True))
    assert decibels(np.asarray(jax.jit(learner.generate)(model.state, codes)), x) > 25


@pytest.mark.parametrize(
    ("config", "more"),
    [
        ("mixed:label=0,share=1,change=2,rank=0", {"model.codes": 7, "augment": "colour"}),
        ("rank:factor=1", {"model.codes_per_factor": "0=2", "model.encoder": "conv"}),
        ("share:factor=0+1", {"image_size": 8, "batch_size": 2, "direct.discrete": True}),
        (
            "label:factor=all",
            {"image_size": 28, "model.architecture": "dense", "precision": "bfloat16"},
        ),
    ],
)
def test_any_supervision_and_shape_gives_a_step_and_a_usable_model(fields, config, more):
    job = Job.prepare(wd.load_config(f"{config},preset=laptop", fields | more))
    member, feed = job.members[0], job.feed
    state = state_template(member)
    step = feed.program(member.shape).step
    after, _ = step.eval_shape(state, feed.lane(member), feed.shared, 0, None)
    before, after = jax.tree.map(lambda x: (x.shape, x.dtype), (state, after))
    assert before == after

    learner = member.shape.learner(member.values, "float32")
    zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), state)
    settled = member.method.settle(member.task, member.config, zeros)
    x = np.zeros((5, *member.task.image_shape), np.float32)
    latents = jax.eval_shape(learner.infer, settled, x)
    assert latents.shape == (5, len(member.task.latent_owners))
    assert jax.eval_shape(learner.encode, settled, x).shape == (5, len(member.task.owners))
    assert jax.eval_shape(learner.generate, settled, latents).shape == x.shape


def test_it_refuses_to_train_without_supervision(fields):
    with pytest.raises(wd.UserError, match="learns from pairs or labels"):
        Job.prepare(wd.load_config("unsupervised:preset=laptop", fields))


@pytest.mark.slow
def test_raising_the_steps_trains_on_from_a_finished_schedule(fields, tmp_path):
    def error(steps):
        run = wd.train(
            "change:preset=laptop", fields | {"steps": steps}, workdir=tmp_path, quiet=True
        )
        return -run.scores["models"][0]["metrics"]["reconstruction_db"]["value"]

    assert error(30) > error(400) + 5


@pytest.mark.slow
def test_residual_codes_keep_what_no_factor_names(fields, squares, tmp_path):
    x, file = flat(squares), tmp_path / "unnamed_colour.npz"
    factors = np.indices((4, 3, 4)).reshape(3, -1).T[:, [0, 2]]
    np.savez(file, images=x, factors=factors, factor_names=["row", "column"])
    more = {"data": str(file), "steps": 1000}
    model = wd.train(
        "share:preset=laptop", fields | more, workdir=tmp_path / "run", quiet=True
    ).model()
    moved = model.edit(x, "column", like=squares[0, 0, 3])
    assert decibels(moved, flat(squares[:, :, [3, 3, 3, 3]])) > 22
