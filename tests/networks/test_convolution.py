import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weak_disentangle.networks import windows
from weak_disentangle.networks.convolution import convolve, convolve_transposed

LAYOUT = ("CHWN", "HWIO", "CHWN")


def lax_convolve(x, kernel):
    return jax.lax.conv_general_dilated(x, kernel, (2, 2), "SAME", dimension_numbers=LAYOUT)


def lax_transposed(x, kernel):
    return jax.lax.conv_transpose(
        x, kernel, (2, 2), "SAME", dimension_numbers=LAYOUT, transpose_kernel=True
    )


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("way", "fine", "coarse", "height"),
    [(windows.JoinBefore, 3, 16, 4), (windows.AddAfter, 5, 6, 3), (windows.Winograd, 5, 6, 8)],
)
@pytest.mark.parametrize("transposed", [False, True])
def test_values_and_gradients_equal_lax_under_vmap(way, fine, coarse, height, transposed):
    x = normal(0, 2, coarse, height, 6, 3) if transposed else normal(0, 2, fine, 2 * height, 12, 3)
    kernel = normal(1, 2, 4, 4, fine, coarse)
    assert isinstance(windows.choose(kernel[0], height), way)

    def outcome(function):
        y, pull_back = jax.vjp(jax.vmap(function), x, kernel)
        return y, *pull_back(jnp.asarray(normal(2, *y.shape)))

    pair = (convolve_transposed, lax_transposed) if transposed else (convolve, lax_convolve)
    for ours, theirs in zip(*(jax.jit(outcome, static_argnums=0)(f) for f in pair), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def test_bfloat16_is_rounded_no_more_than_a_plain_product_is():
    x, kernel = (jnp.bfloat16(normal(0, *shape)) for shape in [(8, 8, 8, 4), (4, 4, 8, 8)])
    exact = lax_convolve(jnp.float32(x), jnp.float32(kernel))
    assert (jnp.float32(jax.jit(convolve)(x, kernel)) - exact).std() < 2**-8 * exact.std()


@settings(max_examples=6)
@given(st.sampled_from([1, 3, 4, 12]), st.integers(1, 3), st.integers(1, 9), st.integers(0, 100))
def test_the_transpose_is_the_adjoint(side, fine, coarse, seed):
    x, y = normal(seed, fine, 2 * side, 2 * side, 1), normal(seed + 1, coarse, side, side, 1)
    kernel = normal(seed + 2, 4, 4, fine, coarse)
    forward = np.vdot(jax.jit(convolve)(x, kernel), y)
    backward = np.vdot(x, jax.jit(convolve_transposed)(y, kernel))
    assert forward == pytest.approx(backward, rel=1e-4, abs=1e-3)
