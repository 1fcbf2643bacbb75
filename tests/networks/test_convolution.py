import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weak_disentangle.networks.convolution import convolve, convolve_transposed

LAYOUT = ("NHWC", "HWIO", "NHWC")


def lax_convolve(x, kernel):
    return jax.lax.conv_general_dilated(x, kernel, (2, 2), "SAME", dimension_numbers=LAYOUT)


def lax_transposed(x, kernel):
    return jax.lax.conv_transpose(
        x, kernel, (2, 2), "SAME", dimension_numbers=LAYOUT, transpose_kernel=True
    )


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


# Both ways of taking the product: windows joined before it, and parts added after it.
@pytest.mark.parametrize(("fine", "coarse"), [(3, 16), (5, 6)])
@pytest.mark.parametrize("transposed", [False, True])
def test_values_and_gradients_equal_lax_under_vmap(fine, coarse, transposed):
    x = normal(0, 2, 3, 4, 6, coarse) if transposed else normal(0, 2, 3, 8, 12, fine)
    kernel = normal(1, 2, 4, 4, fine, coarse)

    def outcome(function):
        y, pull_back = jax.vjp(jax.vmap(function), x, kernel)
        return y, *pull_back(jnp.asarray(normal(2, *y.shape)))

    pair = (convolve_transposed, lax_transposed) if transposed else (convolve, lax_convolve)
    for ours, theirs in zip(*(jax.jit(outcome, static_argnums=0)(f) for f in pair), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@settings(max_examples=6)
@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 9), st.integers(0, 100))
def test_the_transpose_is_the_adjoint(side, fine, coarse, seed):
    x, y = normal(seed, 1, 2 * side, 2 * side, fine), normal(seed + 1, 1, side, side, coarse)
    kernel = normal(seed + 2, 4, 4, fine, coarse)
    forward = np.vdot(jax.jit(convolve)(x, kernel), y)
    backward = np.vdot(x, jax.jit(convolve_transposed)(y, kernel))
    assert forward == pytest.approx(backward, rel=1e-4, abs=1e-3)
