import dataclasses
import functools
import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import weak_disentangle as wd
from weak_disentangle.datasets.builtin.scene import scene
from weak_disentangle.datasets.dataset import Dataset, Images, Pairs
from weak_disentangle.supervision.draws import draw_latents
from weak_disentangle.supervision.pools import build_pools
from weak_disentangle.supervision.sampler import Sampler
from weak_disentangle.theory.supervision import Supervision

N = 4096
FACTORS = np.indices((3, 4, 5), np.int32).reshape(3, -1).T
PLATES = np.arange(60, dtype=np.uint8).reshape(60, 1, 1, 1)
GRID = Dataset("grid", Images(PLATES, 60), "", ("a", "b", "c"), FACTORS)
index_sets = st.sets(st.integers(0, 2), min_size=1).map(lambda s: tuple(sorted(s)))


@functools.cache
def compiled(dataset, kind):
    return jax.jit(Sampler.of(dataset, (kind,), N).rows)


def draw(kind, supervision, dataset=GRID, step=0, others=(), **options):
    pools, plans = build_pools(dataset, [supervision, *others])
    rows = compiled(dataset, kind)(pools, plans[0], jax.random.key(0), step, **options)
    return jax.device_get(rows[kind])


@settings(max_examples=6)
@given(index_sets, index_sets)
def test_match_pairs_share_what_they_say_and_redraw_the_rest(shared, changed):
    pairs = draw("match", Supervision(share=(shared,), change=(changed,)))
    equal = np.equal(*FACTORS[pairs.x])
    assert pairs.which.mean() == pytest.approx(0.5, abs=0.03)
    for which, kept in enumerate([set(shared), {0, 1, 2} - set(changed)]):
        chosen = pairs.which == which
        assert (pairs.mask[chosen] == [*(i in kept for i in range(3)), False]).all()
        # A changed factor may redraw its old value.
        expected = [1 if i in kept else 1 / size for i, size in enumerate((3, 4, 5))]
        np.testing.assert_allclose(equal[chosen].mean(axis=0), expected, atol=0.04)
        assert equal[chosen][:, sorted(kept)].all()


def test_a_members_draws_do_not_depend_on_the_other_members():
    mine, other = Supervision(share=((2,),)), Supervision(share=((0,), (1,)), change=((1,),))
    np.testing.assert_array_equal(draw("match", mine).x, draw("match", mine, others=[other]).x)


def test_rank_labels_are_strict_and_cover_every_ranked_factor():
    pairs = draw("rank", Supervision(rank=((0,), (2,))))
    a, b = FACTORS[pairs.x]
    np.testing.assert_array_equal(pairs.y, np.where(a > b, 1, -1) * [1, 0, 1])
    np.testing.assert_array_equal(pairs.tied, (a == b) & [True, False, True])


def test_labels_are_standardised_and_zero_elsewhere():
    labelled = draw("label", Supervision(label=((1,),)))
    standard = (FACTORS - FACTORS.mean(axis=0)) / FACTORS.std(axis=0)
    np.testing.assert_allclose(labelled.y, standard[labelled.x[0]] * [0, 1, 0], atol=1e-6)


def test_a_budget_of_noisy_pairs_is_a_fixed_list():
    seen = set()
    for step in (0, 1):
        pairs = draw("rank", Supervision(rank=((2,),)), step=step, budget=400, noise=0.1)
        seen |= set(zip(*pairs.x.tolist(), pairs.y[:, 2].tolist(), strict=True))
    assert 350 < len(seen) <= 400
    wrong = [(y > 0) != (a % 5 > b % 5) for a, b, y in seen if a % 5 != b % 5]
    assert np.mean(wrong) == pytest.approx(0.1, abs=0.05)


def test_an_incomplete_table_pairs_distinct_rows_and_spares_the_held_out():
    table = dataclasses.replace(GRID, held_out=np.arange(60) % 7 == 0)
    pairs = draw("match", Supervision(change=((2,),)), table)
    assert (pairs.x[0] != pairs.x[1]).all()
    assert (pairs.x % 7 != 0).all()
    assert np.equal(*FACTORS[pairs.x])[:, :2].all()


def test_listed_comparisons_hide_their_order_and_toss_for_ties():
    rows, about = np.array([[1, 0], [3, 2], [5, 4]]), np.array([[True, False, False]] * 3)
    listed = dataclasses.replace(
        GRID, factors=None, pairs={"rank": Pairs(rows, about, np.array([1, 1, 0]))}
    )
    pairs = draw("rank", Supervision(rank=((0,),)), listed)
    tied, y = pairs.tied[:, 0], pairs.y[:, 0]
    np.testing.assert_array_equal(tied, pairs.x[0] >= 4)
    np.testing.assert_array_equal(y[~tied], (pairs.x[0] - pairs.x[1])[~tied])
    assert abs(y[~tied].mean()) < 0.06
    assert abs(y[pairs.x[0] == 5].mean()) < 0.12
    with pytest.raises(wd.UserError, match="no rank examples about b"):
        build_pools(listed, [Supervision(rank=((1,),))])


def test_partial_labels_say_which_are_known():
    factors = np.where(np.arange(60)[:, None] % [2, 3, 1] == 0, FACTORS, -1)
    partial = dataclasses.replace(GRID, factors=factors)
    labelled = draw("label", Supervision(label=((0,), (1,))), partial)
    np.testing.assert_array_equal(labelled.mask[:, :2], factors[labelled.x[0], :2] >= 0)
    assert labelled.mask.any(axis=1).all()
    assert np.isfinite(labelled.y).all()


@pytest.mark.parametrize("shares_nuisance", [False, True])
def test_generated_pairs_answer_the_same_question(shares_nuisance):
    owners, key = (0, 1, 1, 2, -1), jax.random.key(1)
    real = draw("match", Supervision(change=((1,),), change_shares_nuisance=shares_nuisance))
    z = draw_latents("match", key, real, owners).x
    assert (np.equal(*z) == [True, False, False, True, shares_nuisance]).all()
    ranked = draw_latents("rank", key, draw("rank", Supervision(rank=((2,),))), owners)
    np.testing.assert_array_equal(ranked.y[:, 2], np.sign(ranked.x[0, :, 3] - ranked.x[1, :, 3]))
    real = draw("label", Supervision(label=((2,),)))
    z = draw_latents("label", key, real, owners).x[0]
    np.testing.assert_array_equal(z[:, 3], real.y[:, 2])
    np.testing.assert_allclose(np.delete(z, 3, axis=1).std(axis=0), 1, atol=0.05)


def test_the_public_iterator_yields_the_pairs_it_claims():
    config = "mixed:change=object_hue,rank=scale,label=shape"
    first, second = itertools.islice(wd.batches(config, {"image_size": 16}), 2)
    assert set(first) == {"label", "match", "rank"}
    a, b = first["match"].x
    assert isinstance(a, np.ndarray)
    assert a.shape == (64, 16, 16, 3)
    np.testing.assert_array_equal(a[:, 0], b[:, 0])  # The top row shows only the wall.
    # The middle shows the object. Its hue is drawn again, so it repeats one time in ten.
    assert (a != b)[:, 9, 8].any(axis=-1).mean() == pytest.approx(0.9, abs=0.1)
    assert not np.array_equal(a, second["match"].x[0])


def test_the_scene_shows_every_factor_and_is_the_same_on_the_device():
    data = scene(16)
    assert data.sizes == (10, 10, 10, 8, 4, 15)
    assert len(np.unique(data.images.read(np.arange(480)).reshape(480, -1), axis=0)) == 480
    rows = np.random.default_rng(0).integers(480_000, size=32)
    on_device = jax.jit(data.images.finish)(data.images.stored[rows % 480], rows, None)
    np.testing.assert_allclose(on_device, data.images.read(rows), atol=1e-6)
