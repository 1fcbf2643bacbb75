"""The mathematics of `direct`'s layers, losses and categories."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weak_disentangle.methods.direct import losses
from weak_disentangle.methods.direct.categories import find_categories
from weak_disentangle.methods.direct.learner import Coverage, learning_rate
from weak_disentangle.networks.attention import Attention
from weak_disentangle.networks.direct_layers import crop, paste, shrink, whitened_product
from weak_disentangle.supervision.draws import Draw


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def test_the_whitened_step_is_ridge_regression_and_the_inputs_gradient_is_true():
    x, kernel, g = normal(6, 10), normal(10, 3, seed=1), normal(6, 3, seed=2)
    backward = jax.jit(lambda x, kernel: jax.vjp(whitened_product, x, kernel)[1](g))
    to_inputs, step = backward(x, kernel)
    scale = np.square(x).sum() / len(x)
    ridge = np.linalg.solve(x.T @ x / scale + 0.1 * np.eye(10), x.T @ g)
    np.testing.assert_allclose(step, ridge, atol=1e-3)
    np.testing.assert_allclose(to_inputs, g @ kernel.T, atol=1e-5)


def test_a_crop_on_the_pixel_grid_is_a_slice_and_paste_is_its_adjoint():
    x, window = normal(2, 16, 16, 3), normal(2, 8, 3, 8, seed=1)
    centre = np.float32([[6 / 16, 9 / 16], [0.07, 0.83]])
    cropped = jax.jit(crop, static_argnums=(2, 3))(x, centre, 0.5, 8)
    pasted = jax.jit(paste, static_argnums=(2, 3))(window, centre, 0.5, 16)
    np.testing.assert_allclose(cropped[0], x[0, 2:10, 5:13].swapaxes(1, 2), atol=1e-5)
    assert np.vdot(cropped, window) == pytest.approx(np.vdot(x, pasted), abs=1e-3)


def test_shrinking_averages_areas():
    x = normal(2, 8, 8, 3)
    np.testing.assert_allclose(shrink(x, 2), x.reshape(2, 2, 4, 2, 4, 3).mean((2, 4)), atol=1e-6)


def test_untrained_attention_finds_a_sprite_of_any_colour_on_any_plain_ground():
    rng, module = np.random.default_rng(0), Attention(hidden=8)
    corners, x = rng.integers(28, size=(16, 2)), np.zeros((16, 32, 32, 3), np.float32)
    for image, (top, left) in zip(x, corners, strict=True):
        image[:] = rng.uniform(0, 0.2, 3)
        image[top : top + 4, left : left + 4] = rng.uniform(0.7, 1, 3)
    x[8:] = 1 - x[8:]
    centre = jax.jit(lambda key: module.init_with_output(key, x)[0][1])(jax.random.key(0))
    np.testing.assert_allclose(32 * centre, corners + 2, atol=0.2)


def test_which_changed_is_the_log_share_of_the_free_codes():
    codes = np.float32([[[1, 1]], [[-1, -1]]])
    assert losses.which_changed(codes, np.array([[True, False]])) == pytest.approx(np.log(2))
    assert losses.which_changed(codes, np.array([[True, True]])) == 0


def test_details_gain_from_their_own_factor_and_lose_by_describing_another():
    # Every change pair of three factors with three values each.
    cases = np.indices((3,) * 5).reshape(5, -1).T
    first, shared = cases[:, :3], cases[:, 3:4] != np.arange(3)
    values = np.stack([first, np.where(shared, first, cases[:, 4:])])

    def loss(own, other):
        details = np.stack([own * values, other * np.roll(values, 1, axis=-1)], axis=-1)
        return np.asarray(jax.jit(losses.detail_loss)(np.float32(details), shared))

    assert (loss(3, 0) < loss(1, 0)).all()
    assert all((loss(3, 0) < loss(3, leak)).all() for leak in (0.1, 1, 3))


def test_a_pixel_beyond_the_range_is_corrected_only_if_it_is_wrong():
    gradient = jax.grad(losses.clipped_error)(jnp.array([1.5, 1.5]), jnp.array([1.0, 0.0]))
    np.testing.assert_allclose(gradient, [0, 1])


@settings(max_examples=12)
@given(st.integers(2, 40), st.integers(0, 100))
def test_the_number_of_categories_is_found_from_the_pairs(count, seed):
    rng = np.random.default_rng(seed)
    true = np.tile(np.arange(400) % count, 2)
    points = 3 * rng.standard_normal((count, 6))[true] + 0.05 * rng.standard_normal((800, 6))
    pairs = np.arange(800).reshape(2, -1).T
    pairs[:8, 1] = rng.integers(800, size=8)  # Some judgements are wrong.
    found = find_categories(points, pairs)
    assert len(set(found)) == len(set(zip(found, true, strict=True))) == count


@pytest.mark.parametrize(
    ("shared", "nuisance", "isolated"),
    [
        ([[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 0]], True, [True, True, True]),
        ([[0, 1, 1, 1], [1, 0, 1, 1], [1, 1, 0, 1]], False, [True, True, True]),
        ([[0, 1, 1, 1], [1, 0, 1, 1], [1, 1, 0, 1]], True, [False, False, False]),
        ([[1, 1, 0, 0], [0, 1, 1, 0]], False, [False, True, False]),
    ],
)
def test_a_factor_is_isolated_where_the_shared_sets_intersect_in_it(shared, nuisance, isolated):
    draw = Draw(None, np.array(shared, bool), None, None, None)
    coverage = Coverage(np.zeros((3, 4), bool), np.zeros(3, bool)).after({"match": draw})
    assert coverage.isolated(nuisance).tolist() == isolated


def test_the_schedule_rises_holds_and_ends_at_rest():
    rates = learning_rate(np.float32([0, 0.015, 0.1, 0.6, 1, 1.5]))
    np.testing.assert_allclose(rates, [0, 0.5, 1, 0.5, 0, 0], atol=1e-6)
