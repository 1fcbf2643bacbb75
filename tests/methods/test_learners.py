"""What the learners compute, apart from any run."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import logit

from weak_disentangle.errors import UserError
from weak_disentangle.methods.gan import Gan, Tuning
from weak_disentangle.methods.guided import Guided
from weak_disentangle.methods.inversion import fit_nuisance
from weak_disentangle.methods.registry import get_method

KEY = jax.random.key(0)


@pytest.mark.parametrize("kind", ["match", pytest.param("rank", marks=pytest.mark.slow)])
def test_the_guided_generator_must_reconstruct_real_images(problem, midway, kind):
    task, config, real = problem((kind,))
    guided = Guided(task, config)
    draw = real[kind]
    z = {kind: draw._replace(x=np.random.default_rng(0).standard_normal((2, 6, 4)))}

    def plain(params, state):
        own, partners = (state.encoder.apply(guided.encoder, side)[0] for side in draw.x)
        shared = np.eye(4, dtype=bool)[draw.which]  # Pair i shares factor which[i].
        codes = jnp.where(shared, partners, own) if kind == "match" else own
        jittered = (codes + 0.05 * z[kind].x[0])[None]
        images, _ = state.generator.forward(guided.generator, params, jittered)
        return 3000 * jnp.mean((images[0] - draw.x[0]) ** 2)

    def added(params, state):
        total, (_, losses) = guided.generator_loss(params, state, real, z)
        return total - losses["generator"]

    @jax.jit
    def both(state):
        return [jax.value_and_grad(f)(state.generator.params, state) for f in (added, plain)]

    ours, expected = both(midway(guided.init))
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(expected), strict=True):
        assert np.linalg.norm(a - b) < 1e-3 * np.linalg.norm(b)


@pytest.mark.parametrize("architecture", ["dense", pytest.param("conv", marks=pytest.mark.slow)])
def test_centred_networks_work_on_differences_from_the_real_images_mean(problem, architecture):
    task, config, real = problem(("match",), (8, 8, 3), architecture)
    plain = Gan(task, config)
    tuning = SimpleNamespace(**Tuning(centred=True)._asdict())
    centred = Gan(task, SimpleNamespace(**vars(config) | {"gan": tuning}))
    x, z = real["match"].x[0], np.zeros((1, 4), np.float32)
    mean = 0.2 + 0.6 * x[0]

    @jax.jit
    def both():
        state, other = centred.centred_on(centred.init(KEY), mean), plain.init(KEY)
        codes = centred.encode(state, x), plain.encode(other, x - mean + 0.5)
        logits = [logit(centred.generate(state, z)), logit(plain.generate(other, z)) + logit(mean)]
        later = state.encoder._replace(moments=state.encoder.moments._replace(count=3))
        moved = later.centred_on(mean + 1).buffers["data"]["Body_0"]["mean"]
        return codes, logits, (moved, mean + 1 / 4)

    for ours, expected in both():
        np.testing.assert_allclose(ours, expected, atol=1e-4)


def spots(z):
    """A spot of brightness z[0] at (z[1], z[2]). From far away it gives no gradient."""
    grid = jnp.linspace(-3, 3, 16)
    rows, columns = (jnp.exp(-((grid - z[:, i, None]) ** 2) / 0.5) for i in (1, 2))
    return (z[:, 0, None, None] * rows[:, :, None] * columns[:, None])[..., None]


def test_the_search_finds_each_images_nuisance_whatever_its_batch():
    z = np.random.default_rng(0).uniform([0.7, -1.5, -1.5], [1, 1.5, 1.5], (20, 3))
    search = jax.jit(lambda z: fit_nuisance(spots, spots(z), z[:, :1], 2))
    np.testing.assert_allclose(search(z), z, atol=0.02)
    np.testing.assert_allclose(search(z[[3] * 20])[0], search(z)[3], atol=1e-5)


@pytest.mark.slow
def test_the_gan_infers_the_nuisance_of_its_own_images(problem, midway):
    task, config, _ = problem(("none",), (16, 16, 3))
    gan = get_method("gan").build(task, config)

    state = midway(gan.init)
    x = jax.jit(gan.generate)(state, np.array([[0, 0, 0, -1.5], [0, 0, 0, 1.5]]))
    codes, latents = jax.jit(gan.encode)(state, x), np.asarray(jax.jit(gan.infer)(state, x))
    np.testing.assert_allclose(latents[:, :3], codes, atol=1e-6)
    np.testing.assert_allclose(latents[:, 3], [-1.5, 1.5], atol=0.4)


@pytest.mark.parametrize(
    ("method", "body"),
    [("gan", "conv"), ("guided", "attention"), ("gvae", "attention"), ("encoder_only", "conv")],
)
def test_an_encoders_body_is_chosen_apart_from_the_generators(problem, method, body):
    task, config, real = problem(("match",), (16, 16, 3), encoder=body)
    learner = get_method(method).build(task, config)
    state, x = jax.eval_shape(learner.init, KEY), real["match"].x[0]
    after, _ = jax.eval_shape(learner.step, state, real, KEY)
    assert jax.tree.structure(after) == jax.tree.structure(state)
    assert jax.eval_shape(learner.encode, state, x).shape == (6, 3)
    if learner.generate:
        assert jax.eval_shape(learner.infer, state, x).shape == (6, 4)
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(state)]
    assert any("Conv_0" in path for path in paths) == (body == "conv")
    assert any("Locator" in path for path in paths) == (body == "attention")
    assert not any("ConvTranspose" in path for path in paths)


def test_an_encoder_alone_learns_from_features_in_any_units(problem):
    task, config, real = problem(("rank",), (1, 1, 5), architecture="conv")
    learner = get_method("encoder_only").build(task, config)
    units = jnp.array([1e3, 0.1, 1, 1e4, 0])  # The last two say nothing.

    def step(state, key):
        s = jax.random.normal(key, (2, 32, 5))
        mask, y = np.tile([True, True, True, False], (32, 1)), jnp.sign(s[0] - s[1])[:, :3]
        pairs = real["rank"]._replace(
            x=(s[:, :, None, None] + 5) * units, mask=mask, y=y, tied=y == 0
        )
        return learner.step(state, {"rank": pairs}, key)

    @jax.jit
    def trained_codes(s):
        state, _ = jax.lax.scan(step, learner.init(KEY), jax.random.split(KEY, 200))
        return learner.encode(state, (s[:, None, None] + 5) * units)

    s = np.random.default_rng(0).standard_normal((200, 5))
    assert np.corrcoef(trained_codes(s).T, s[:, :3].T).diagonal(3).min() > 0.95


@pytest.mark.parametrize("method", ["gan", "guided", "beta_vae", "gvae"])
def test_methods_that_make_images_refuse_features(problem, method):
    with pytest.raises(UserError, match="cannot learn from features"):
        get_method(method).check(*problem(("match",), (1, 1, 5))[:2])


def test_a_body_for_pixels_refuses_features(problem):
    task, config, _ = problem(("rank",), (1, 1, 5), encoder="conv")
    with pytest.raises(UserError, match="reads pixels"):
        get_method("encoder_only").check(task, config)
