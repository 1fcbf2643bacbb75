import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weak_disentangle.datasets.dataset import Dataset, Images
from weak_disentangle.datasets.split import hold_out
from weak_disentangle.judgements.pairs import Pairs


def dataset(count, rows=None, factor=None, factors=None):
    pairs = {} if rows is None else {"share": Pairs(rows, np.eye(2, dtype=bool)[factor])}
    images = Images(np.zeros((1, 8, 8, 1), np.uint8), count)
    return Dataset("test", images, "", ("a", "b"), factors, pairs)


def random_pairs(count, pairs, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.integers(count, size=pairs)
    return np.stack([a, (a + rng.integers(1, count, size=pairs)) % count], axis=1)


@pytest.mark.parametrize(("count", "pairs", "most_lost"), [(2000, 5000, 0.12), (3000, 2000, 0)])
def test_each_factor_keeps_pairs_to_score_and_few_are_lost(count, pairs, most_lost):
    rows, factor = random_pairs(count, pairs), np.arange(pairs) % 2
    held = hold_out(dataset(count, rows, factor), 0.15)
    sides = held[rows].sum(axis=1)
    assert held.mean() == pytest.approx(0.15, abs=0.01)
    # A random split would hold out 2% of the pairs, and lose 26%.
    assert np.bincount(factor[sides == 2]).min() >= 100
    assert (sides == 1).mean() <= most_lost


def test_a_rare_factor_gets_its_share():
    rows, factor = random_pairs(2000, 5000), (np.arange(5000) < 300).astype(int)
    inside = hold_out(dataset(2000, rows, factor), 0.15)[rows].all(axis=1)
    assert inside[:300].mean() == pytest.approx(inside[300:].mean(), abs=0.015)


def test_an_image_that_all_others_are_compared_with_stays_in_training():
    rows = np.stack([np.zeros(99, int), np.arange(1, 100)], axis=1)
    assert not hold_out(dataset(100, rows, np.zeros(99, int)), 0.2)[0]


def test_scarce_labels_are_split_like_the_images():
    factors = np.full((1000, 2), -1)
    factors[::50, 0] = 1
    held = hold_out(dataset(1000, factors=factors), 0.2)
    assert (held.sum(), held[::50].sum()) == (200, 4)


@given(st.integers(2, 60), st.integers(1, 150), st.floats(0.01, 0.95), st.integers(0, 9))
def test_every_factor_keeps_pairs_to_train_on(count, pairs, fraction, seed):
    rows, factor = random_pairs(count, pairs, seed), (np.arange(pairs) % 7 == 3).astype(int)
    held = hold_out(dataset(count, rows, factor), fraction)
    assert set(factor[~held[rows].any(axis=1)]) == set(factor)
    assert np.array_equal(held, hold_out(dataset(count, rows, factor), fraction))


def test_a_part_is_split_again_with_copies_together():
    rows = np.random.default_rng(0).integers(200, size=(300, 2))
    images = Images(np.zeros((200, 1, 1, 1), np.uint8), 200)
    pairs = {"share": Pairs.on((0,), 1, rows)}
    dataset = Dataset("", images, "", ("a",), pairs=pairs, originals=np.arange(200) // 2 * 2)
    among = np.arange(200) < 100
    held = hold_out(dataset, 0.5, among)
    assert 30 <= held.sum() <= 60 and not held[~among].any()
    assert np.array_equal(held[::2], held[1::2])
