import jax
import numpy as np
import pytest
import tiny

import weak_disentangle as wd
from weak_disentangle.cli.main import main
from weak_disentangle.engine.program import initial_state, state_template
from weak_disentangle.methods import registry
from weak_disentangle.training.job import Job

MIXED = "mixed:label=4,share=0+1,change=2,rank=3"


@pytest.mark.parametrize(
    ("method", "config"),
    [
        *[("gan", config) for config in ("unsupervised", MIXED)],
        *[(method, MIXED) for method in ("guided", "encoder_only", "beta_vae")],
        *[(method, "change") for method in ("gvae", "mlvae", "ada_gvae", "ada_mlvae")],
    ],
)
def test_a_bfloat16_step_keeps_the_state_and_uses_no_lax_convolution(method, config):
    fields = {"method": method, "model.architecture": "conv", "precision": "bfloat16"}
    fields |= {"model.nuisance_latents": 2, "model.codes": 8, "model.codes_per_factor": "0=2"}
    job = Job.prepare(wd.load_config(config, tiny.TINY | fields | {"image_size": 16}))
    member, feed = job.members[0], job.feed
    state = state_template(member)
    traced = feed.program(member.shape).step.trace(state, feed.lane(member), feed.shared, 0, None)
    after, losses = traced.out_info
    described = jax.tree.map(lambda x: (x.shape, x.dtype), (state, after))
    assert described[0] == described[1]
    assert {(x.shape, x.dtype) for x in losses.values()} == {((), np.dtype("float32"))}
    assert "conv_general" not in str(traced.jaxpr)
    assert "bf16" in str(traced.jaxpr)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_every_float32_product_asks_for_full_precision(precision):
    """By default a TPU rounds the operands to bfloat16, and a GPU to TF32."""
    fields = {"method": "guided", "model.architecture": "conv", "precision": precision}
    job = Job.prepare(wd.load_config("share", tiny.TINY | fields))
    member, feed = job.members[0], job.feed
    inputs = state_template(member), feed.lane(member), feed.shared, 0, None
    step = feed.program(member.shape).step.trace(*inputs)
    for traced in (step, initial_state.trace(member.shape, member.values)):
        lines = traced.lower(lowering_platforms=("tpu",)).as_text().splitlines()
        products = [line for line in lines if "dot_general" in line and "xf32>" in line]
        assert products  # With bfloat16: spectral normalisation, the heads and the losses.
        assert all("precision = [HIGHEST, HIGHEST]" in line for line in products)
    assert ("bf16" in str(step.jaxpr)) == (precision == "bfloat16")


def test_images_are_gathered_flat():
    """From (N, H, W, 3), a TPU would first make a padded copy of the whole data set."""
    job = Job.prepare(wd.load_config(tiny.CONFIG, tiny.TINY))
    assert job.feed.shared.stored.shape == (len(job.dataset.images.stored), 8 * 8 * 3)


@pytest.mark.parametrize("field", ["vae.beta", "vae.learning_rate", "guided.rank", "guided.gain"])
def test_a_negative_rate_or_weight_is_refused(field):
    with pytest.raises(wd.UserError, match=field):
        Job.prepare(wd.load_config("change", tiny.TINY | {field: -1.0}))


def consistency(run, factor):
    return run.scores["models"][0]["consistency"][factor]["value"]


def test_the_gan_learns_the_ranked_factor(tmp_path):
    run = tiny.train(
        tmp_path, "rank:factor=wall_hue", steps=1500, checkpoint_every=1500, batch_size=32
    )
    (check,) = run.scores["models"][0]["guarantees"]["checks"]
    assert check["untrained"] < 0.7
    assert check["value"] > 0.9


def test_the_guided_method_learns_from_a_mix_of_kinds(tmp_path):
    fields = {"method": "guided", "steps": 600, "checkpoint_every": 600, "batch_size": 32}
    run = tiny.train(tmp_path, "mixed:share=floor_hue,rank=scale,label=orientation", **fields)
    assert min(consistency(run, i) for i in (0, 3, 5)) > 0.8


def test_gvae_gives_each_factor_its_own_code(tmp_path):
    # Three factors, each the weight of one random pattern. Only the pairs can unmix them.
    weights = np.moveaxis(np.indices((5, 5, 5)), 0, -1) / 4
    images = weights @ np.random.default_rng(0).dirichlet([0.3] * 3, 64).T
    np.savez(tmp_path / "mixed.npz", images=np.uint8(255 * images).reshape(5, 5, 5, 8, 8, 1))
    fields = {"method": "gvae", "steps": 1000, "checkpoint_every": 1000, "vae.beta": 0.1}
    run = tiny.train(tmp_path / "run", "change", data=str(tmp_path / "mixed.npz"), **fields)
    assert min(consistency(run, i) for i in (0, 1, 2)) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_convolutional_networks_learn(tmp_path, precision):
    fields = {"model.architecture": "conv", "precision": precision, "batch_size": 32}
    run = wd.train("rank:factor=wall_hue", fields | {"steps": 1500}, workdir=tmp_path, quiet=True)
    assert consistency(run, 1) > 0.9


def test_the_documented_plugin_trains_and_loads(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(registry.METHODS, "linear_ranker", registry.METHODS["gan"])  # To undo it.
    plugin = f"--plugin={tiny.ROOT / 'examples' / 'own_method.py'}"
    fields = {"method": "linear_ranker", "steps": 400, "checkpoint_every": 400, "batch_size": 64}
    assert main(["train", plugin, *tiny.arguments(tmp_path, **fields)]) == 0
    assert tiny.scores(tmp_path)[0]["ranking_accuracy"][3]["value"] > 0.8
    del registry.METHODS["linear_ranker"]
    evaluate = ["evaluate", f"--workdir={tmp_path}", "--metrics=none"]
    assert main(evaluate) == 1
    assert "--plugin" in capsys.readouterr().err
    assert main([*evaluate, plugin]) == 0
