import jax
import jax.numpy as jnp
import numpy as np
import pytest

from weak_disentangle.networks import discriminators
from weak_disentangle.networks.encoder import Encoder
from weak_disentangle.networks.generator import Generator
from weak_disentangle.networks.layers import BatchNorm, Conv, ConvTranspose, Dense, Style

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)


def kernels(module, *inputs):
    params = jax.eval_shape(module.init, KEY, *inputs)["params"]
    found = jax.tree.leaves_with_path(params)
    return sorted(x.shape for path, x in found if path[-1].key == "kernel")


def test_the_networks_are_those_of_appendix_h():
    style, x, y = Style(), jnp.zeros((2, 1, 64, 64, 3)), jnp.zeros((1, 6))
    down = [(4, 4, 3, 32), (4, 4, 32, 32), (4, 4, 32, 64), (4, 4, 64, 64)]
    wide = [(4, 4, 3, 64), (4, 4, 64, 64), (4, 4, 64, 128), (4, 4, 128, 128)]
    assert kernels(Encoder(style, 6), x[0]) == sorted([*down, (1024, 128), (128, 12)])
    assert kernels(Generator(style, (64, 64, 3)), y[None]) == sorted([*down, (6, 128), (128, 1024)])
    assert kernels(discriminators.LabelDiscriminator(style, 1, False, True), x[:1], y) == sorted(
        [*down, (6, 128), (1024 + 128, 128), (128, 128), (128, 1)]
    )
    match = discriminators.MatchDiscriminator(style, 2, True, True, 6, 1)
    assert kernels(match, x, jnp.zeros(1, int)) == sorted(
        [*wide, (2048, 256), (512, 256), (256, 256), (256, 1)]
    )
    rank = discriminators.RankDiscriminator(style, 1, False, True, np.ones(6, bool))
    assert kernels(rank, x, y) == sorted([*down, (1024, 128), (128, 128), (128, 7)])


@pytest.mark.parametrize("size", [16, 32, 64, 128])
@pytest.mark.parametrize("channels", [1, 3])
def test_networks_adapt_to_the_image_and_keep_float32_weights(size, channels):
    style, shape = Style(dtype=jnp.bfloat16), (size, size, channels)
    x, variables = jax.eval_shape(
        Generator(style, shape).init_with_output, KEY, jnp.zeros((2, 3, 5))
    )
    assert (x.shape, x.dtype) == ((2, 3, *shape), jnp.bfloat16)
    assert {leaf.dtype for leaf in jax.tree.leaves(variables)} == {np.dtype("float32")}
    (mean, _), _ = jax.eval_shape(Encoder(style, 5).init_with_output, KEY, jnp.zeros((3, *shape)))
    assert (mean.shape, mean.dtype) == ((3, 5), jnp.float32)


@pytest.mark.parametrize(("layer", "fan_in"), [(Conv, 16 * 24), (ConvTranspose, 16 * 40)])
def test_both_initialisations_come_from_one_program(layer, fan_in):
    def init(pytorch):
        return layer(40, Style(pytorch_init=pytorch)).init(KEY, jnp.zeros((24, 2, 2, 1)))["params"]

    params = jax.jit(jax.vmap(init))(jnp.array([False, True]))
    limits = np.abs(params["kernel"]).max(axis=(1, 2, 3, 4))
    np.testing.assert_allclose(limits, [(6 / (16 * 64)) ** 0.5, fan_in**-0.5], rtol=0.01)
    assert not params["bias"][0].any()
    assert 0.8 < np.abs(params["bias"][1]).max() * fan_in**0.5 <= 1


@pytest.mark.parametrize("supervised", [1, 6])
def test_the_embedding_of_sets_starts_as_a_dense_layer_on_those_that_are_supervised(supervised):
    def init(pytorch):
        judge = discriminators.MatchDiscriminator(
            Style(False, pytorch), 1, False, False, 12, supervised
        )
        return judge.init(KEY, jnp.zeros((2, 1, 8, 8, 1)), jnp.zeros(1, int))["params"]["embedding"]

    tables = jax.jit(jax.vmap(init))(jnp.array([False, True]))
    limits = np.array([(6 / (supervised + 128)) ** 0.5, supervised**-0.5])
    np.testing.assert_allclose(np.abs(tables).max(axis=(1, 2)), limits, rtol=0.01)
    np.testing.assert_allclose(tables.std(axis=(1, 2)), limits / 3**0.5, rtol=0.05)


def test_spectral_norm_finds_sigma_and_passes_its_gradient():
    layer, eye = Dense(4, Style(), spectral=True), jnp.eye(6)
    variables = layer.init(KEY, eye)
    iterate = jax.jit(lambda v: layer.apply(v, eye, mutable="spectral")[1])
    for _ in range(200):
        variables |= iterate(variables)
    assert np.linalg.norm(layer.apply(variables, eye), 2) == pytest.approx(1, abs=1e-4)
    weights = RNG.standard_normal((6, 4))
    ours = jax.grad(lambda v: (layer.apply(v, eye) * weights).sum())(variables)["params"]["kernel"]
    kernel = np.asarray(variables["params"]["kernel"], np.float64)
    u, sigma, v = np.linalg.svd(kernel, full_matrices=False)
    expected = weights / sigma[0] - (weights * kernel).sum() / sigma[0] ** 2 * np.outer(
        u[:, 0], v[0]
    )
    np.testing.assert_allclose(ours, expected, atol=1e-4)


def test_a_masked_layer_is_the_smaller_layer():
    x, kept = RNG.standard_normal((3, 5), np.float32), np.array([True, False, True, False])
    masked = Dense(4, Style(pytorch_init=True), spectral=True, outputs=kept, biased=False)
    variables = masked.init(KEY, x)
    small = jax.tree.map(lambda leaf: leaf[..., kept], variables)
    small["params"]["bias"] = jnp.zeros(2)
    y = masked.apply(variables, x)
    np.testing.assert_allclose(y[:, kept], Dense(2, Style(), True).apply(small, x), atol=1e-6)
    assert not y[:, ~kept].any()


def test_batch_norm_takes_each_side_alone_and_samples_with_running_averages():
    x = (
        RNG.standard_normal((2, 50, 3), np.float32) * 2
        + np.array([1, 5], np.float32)[:, None, None]
    )
    norm, channels_first = BatchNorm(sides=2), x.reshape(100, 3).T
    variables = norm.init(KEY, channels_first)
    y, moved = norm.apply(variables, channels_first, mutable="batch_stats")
    expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(y.T.reshape(x.shape), expected, atol=1e-4)
    mean = 0.09 * x[0].mean(0) + 0.1 * x[1].mean(0)
    var = 0.81 + 0.09 * x[0].var(0) + 0.1 * x[1].var(0)
    sampled = norm.apply(variables | moved, channels_first).T.reshape(x.shape)
    np.testing.assert_allclose(sampled, (x - mean) / np.sqrt(var + 1e-5), atol=1e-4)


def test_the_rank_logit_is_unchanged_when_pair_and_label_turn_together():
    judge = discriminators.RankDiscriminator(Style(False), 1, False, True, np.array([True, False]))
    x, y = RNG.random((2, 4, 8, 8, 1), np.float32), jnp.array([[1.0, 0.0]] * 4)
    logits = jax.jit(lambda x, y: judge.init_with_output(KEY, x, y)[0])
    np.testing.assert_allclose(logits(x, y), logits(x[::-1], -y), atol=1e-5)
    assert np.abs(logits(x, y) - logits(x, -y)).min() > 1e-6
