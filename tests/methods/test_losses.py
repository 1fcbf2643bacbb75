"""Losses against values worked by hand."""

from math import exp, log, pi
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weak_disentangle.methods import guidance, vae
from weak_disentangle.methods.gan import negative_log_likelihood
from weak_disentangle.supervision.draws import Draw

# One pair, three latents: N(0, 1) against N(2, 3); equal; N(0, 1) against N(1, 1).
Q = vae.Gaussian(
    jnp.array([[[0.0, 1, 0]], [[2, 1, 1]]]), jnp.log(jnp.array([[[1.0, 2, 1]], [[3, 2, 1]]]))
)


def pairs(a, b, mask, y=0.0, tied=False):
    x = jnp.array([a, b], float)
    return Draw(x, *(jnp.broadcast_to(jnp.array(v), x.shape[1:]) for v in (mask, y, tied)), None)


def test_the_encoders_loss_ignores_nuisance():
    loss = negative_log_likelihood(
        jnp.array([[1.0, 0, 99]]), jnp.zeros((1, 2)), jnp.array([[2.0, 1]])
    )
    assert loss == pytest.approx(1 / 8 + log(2) + log(2 * pi))


@pytest.mark.parametrize(
    ("average", "mean", "variance"), [(vae.arithmetic, 1, 2), (vae.by_precision, 0.5, 1.5)]
)
def test_pair_vaes_average_the_shared_latents_alone(average, mean, variance):
    tied = vae.tie(Q, jnp.array([[True, True, False]]), average)
    np.testing.assert_allclose(tied.mean[:, 0], [[mean, 1, 0], [mean, 1, 1]], atol=1e-6)
    np.testing.assert_allclose(np.exp(tied.log_variance[:, 0]), [[variance, 2, 1]] * 2, atol=1e-6)
    first, second, third = mean**2 + variance - log(variance) - 1, 2 - log(2), 0.5
    assert vae.kl_from_prior(tied) == pytest.approx((first + second + third) / 2)


def test_the_adaptive_guess_cuts_at_the_middle_of_the_range():
    # δ = (2/3 + log 3, 0, 1), so τ = 0.88.
    assert vae.guess_shared(Q).tolist() == [[False, True, False]]
    on_the_line = vae.Gaussian(jnp.array([[[0.0, 0, 0]], [[1, 5, 7]]]), jnp.zeros((2, 1, 3)))
    assert vae.guess_shared(on_the_line).tolist() == [[True, False, False]]  # δ = 1, 25, 49.


def test_reconstruction_sums_over_pixels():
    loss = vae.reconstruction(jnp.full((5, 2, 2, 3), log(3)), jnp.full((5, 2, 2, 3), 0.5))
    assert loss == pytest.approx(-12 * (log(0.75) + log(0.25)) / 2)


def test_rank_loss_leaves_out_ties_and_unranked_factors():
    draw = pairs(
        [[1, 9], [0, 9]], [[0, 0], [5, 0]], [True, False], [1.0, 0], [[False] * 2, [True] * 2]
    )
    assert guidance.rank_loss(draw) == pytest.approx(log(1 + exp(-4)) / 2)


def test_label_loss():
    draw = pairs([[1, 9], [3, 9]], [[0, 0], [0, 0]], [True, False], [0.5, 0])
    assert guidance.label_loss(draw) == pytest.approx((0.25 + 6.25) / 2)


def test_contrast_and_consistency_see_only_shared_codes():
    draw = pairs([[0, 7], [1, 3]], [[0, -2], [0.5, 4]], [True, False])
    expected = (log(1 + exp(-5 * 0.25)) + log(1 + exp(-5 * 0.75))) / 2
    assert guidance.contrast(draw) == pytest.approx(expected, rel=1e-5)
    rho = 0.125 / (2 * np.var([0, 1, 0, 0.5]))
    assert guidance.inconsistency(draw) == pytest.approx(log(rho + 0.05), rel=1e-4)


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_spread_is_twice_the_kl_from_the_prior(seed):
    rng = np.random.default_rng(seed)
    codes = rng.standard_normal((200, 3)) @ (np.eye(3) + 0.2 * rng.standard_normal((3, 3))) + 5
    covariance = np.cov(codes.T, bias=True)
    expected = (
        np.square(codes.mean(axis=0)).sum()
        + np.trace(covariance)
        - 3
        - np.linalg.slogdet(covariance)[1]
    )
    assert sum(guidance.spread(jnp.array(codes)).values()) == pytest.approx(expected, abs=0.01)


def test_guide_weighs_its_terms_and_ignores_spare_codes():
    codes = np.random.default_rng(0).standard_normal((8, 3))
    mask, y = jnp.array([[True, False, False]] * 4), jnp.array([[1.0, 0]] * 4)
    real = {"rank": Draw(jnp.zeros((2, 4)), mask, y, y < 0, None)}
    weights = SimpleNamespace(rank=2.0, variance=0.0, independence=0.0)
    loss, _ = guidance.guide(real, jnp.array(codes), (0, 1, -1), weights)
    assert loss == pytest.approx(2 * np.logaddexp(0, -4 * (codes[:4, 0] - codes[4:, 0])).mean())


def test_only_the_codes_of_shared_factors_are_borrowed():
    codes = jnp.array([[[1.0, 2, 3, 4]], [[5, 6, 7, 8]]])
    mask = jnp.array([[True, False, True]])  # Factor 0 and the nuisance are shared.
    np.testing.assert_array_equal(
        guidance.borrow_shared(codes, mask, (0, 0, 1, -1)), [[5, 6, 3, 4]]
    )


@pytest.mark.parametrize(("loss", "value", "slope"), [(-3, -3, 1), (99, 99, 1), (1e6, 100, 1e-4)])
def test_only_a_spike_is_capped_and_it_keeps_a_gradient(loss, value, slope):
    assert jax.value_and_grad(guidance.capped)(float(loss)) == pytest.approx((value, slope))
