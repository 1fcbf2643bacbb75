import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from weak_disentangle.methods.joint.bounds import BOUNDS, GENERATOR_LOSSES, KNEE, tempered

F = {
    "kl": lambda u: u * jnp.log(u),
    "gan": lambda u: u * jnp.log(u) - (u + 1) * jnp.log(u + 1),
}
T = np.linspace(-3, 3, 13, dtype=np.float32)
# Equally likely points of N(0.8, 0.7²) and of N(0, 1), so that a mean is an expectation.
PLUS, MINUS = stats.norm(0.8, 0.7), stats.norm()
POINTS = [side.ppf((np.arange(20_000) + 0.5) / 20_000) for side in (PLUS, MINUS)]


def log_ratio(x):
    return PLUS.logpdf(x) - MINUS.logpdf(x)


def divergence(name):
    return float(F[name](np.exp(log_ratio(POINTS[1]))).mean())


@pytest.mark.parametrize("name", BOUNDS)
def test_each_bound_is_the_general_form_for_its_f(name):
    r = np.exp(T)
    slope = jax.vmap(jax.grad(F[name]))(r)
    assert np.allclose(BOUNDS[name].derivative(T), slope, atol=1e-5)
    assert np.allclose(BOUNDS[name].conjugate(T), r * slope - F[name](r), atol=1e-4)  # Fenchel.


@pytest.mark.parametrize("name", BOUNDS)
def test_a_bound_is_tight_at_the_true_ratio(name):
    assert BOUNDS[name].bound(*map(log_ratio, POINTS)) == pytest.approx(divergence(name), abs=1e-3)


@given(st.sampled_from(list(BOUNDS)), st.floats(-30, 30), st.floats(-30, 30))
def test_no_critic_exceeds_the_divergence(name, gain, shift):
    outputs = (BOUNDS[name].log_ratio(jnp.asarray(gain * log_ratio(x) + shift)) for x in POINTS)
    assert BOUNDS[name].bound(*outputs) <= divergence(name) + 1e-3


def test_the_three_generator_losses():
    d = 1 / (1 + np.exp(T))
    a, b, c = (GENERATOR_LOSSES[name](T) for name in ("minimax", "non_saturating", "kl"))
    assert np.allclose(a, np.log(1 - d), atol=1e-5) and np.allclose(b, -np.log(d), atol=1e-5)
    assert np.allclose(c, a + b, atol=1e-5)


@pytest.mark.parametrize("name", BOUNDS)
@pytest.mark.parametrize("output", [89.0, 1e4, 1e20])
def test_a_critic_that_would_overflow_exp_is_pulled_back(name, output):
    def bound(minus):
        return BOUNDS[name].bound(jnp.zeros(1), BOUNDS[name].log_ratio(minus))

    value, slope = jax.value_and_grad(bound)(jnp.float32(output))
    assert np.isfinite(value) and -np.inf < slope < -0.9


def test_tempering_is_smooth_and_leaves_ordinary_ratios_alone():
    ordinary = jnp.array([-1e30, -5, 0, KNEE])
    assert np.array_equal(tempered(ordinary), ordinary)
    slopes = jax.vmap(jax.grad(tempered))(jnp.array([KNEE - 1, KNEE, KNEE + 1e-3]))
    assert np.allclose(slopes, 1, atol=2e-3)
