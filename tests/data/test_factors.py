import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weak_disentangle.datasets.factors import UNKNOWN, FactorTable
from weak_disentangle.datasets.load import load_dataset
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.judgements.pairs import Pairs

RNG = np.random.default_rng(0)


def test_each_factor_knows_its_kind():
    table = FactorTable.from_columns(
        {
            "angle": np.tile(np.linspace(0, 6.28, 40), 10),
            "length": RNG.random(400),
            "shape": np.array(["cube", " ball", "ball", ""] * 100),
            "typed": np.array(["10", "9", "9.0", None] * 100),
            "blank": np.full(400, np.nan),
        }
    )
    assert table.kinds == ("ordered", "continuous", "text", "ordered", "unknown")
    assert table.classes[:4, 2:].T.tolist() == [[1, 0, 0, -1], [1, 0, 0, -1], [-1] * 4]
    assert table.levels[2:] == (["ball", "cube"], [9, 10], [])
    assert table.take(np.arange(30)).kinds == table.kinds


@given(st.lists(st.floats(-1e6, 1e6) | st.just(np.nan), min_size=1, max_size=40))
def test_classes_and_levels_give_back_the_values(values):
    table = FactorTable.from_columns({"x": np.array(values)})
    np.testing.assert_array_equal(table.values(0), values)
    assert (np.diff(table.levels[0]) > 0).all()


def test_a_continuous_factor_never_pairs_an_image_with_itself():
    values = RNG.random(60)
    table = FactorTable.from_columns({"length": values})
    binned = table.binned(20)  # Three rows in each bin, as if it were a grid.
    assert not table.is_grid and not binned.is_grid and not len(table.groups((0,)).rows)
    assert (binned.groups((0,)).size == 3).all()
    np.testing.assert_array_equal(binned.classes[:, 0], np.argsort(np.argsort(values)) // 3)
    np.testing.assert_array_equal(binned.unbinned[:, 0], values)


def test_the_complete_part_has_no_gap_and_no_constant():
    classes = np.array([[0, 0, 2], [2, 0, 0], [1, 0, UNKNOWN]])
    complete = FactorTable.of("abc", classes).complete
    assert complete.names == ("a", "c") and complete.rows.tolist() == [0, 1]
    assert complete.classes.tolist() == [[0, 1], [1, 0]] and complete.levels == ([0, 2], [0, 2])


def test_near_twins_in_an_array_are_pointed_out_and_infinity_is_refused():
    with pytest.warns(Notice, match="both 'Red' and 'red'"):
        FactorTable.from_columns({"colour": np.array(["red", "Red"])})
    with pytest.raises(UserError, match="infinite in row 1"):
        FactorTable.from_columns({"x": np.array([1, np.inf])})


def test_an_array_file_s_labels_are_read_as_arrays_in_memory_are(tmp_path):
    values = np.array([["cube", 10], ["ball", 9], ["ball ", 9]])  # NumPy makes text of it all.
    images = RNG.integers(256, size=(3, 8, 8), dtype=np.uint8)
    np.savez(tmp_path / "a.npz", images=images, factors=values)
    expected = FactorTable.from_columns(dict(zip("ab", values.T, strict=True)))
    table = load_dataset(tmp_path / "a.npz").table
    assert np.array_equal(table.classes, expected.classes) and table.kinds == ("text", "ordered")
    assert load_dataset(tmp_path / "a.npz", rules=1).factors.T.tolist() == [[2, 0, 1], [0, 1, 1]]


def test_pairs_keep_their_meaning_when_swapped_and_joined():
    size = Pairs.on((1,), 2, np.array([[0, 1], [2, 3], [4, 5]]), np.array([1, -1, 0]))
    both = Pairs.join([size.swapped(np.ones(3, bool)), Pairs.on((0,), 2, size.rows, size.order)])
    assert both.sets() == ((0,), (1,))
    assert both.about((1,)).greater_first().tolist() == [[0, 1], [3, 2]]
    assert len(both.within(np.arange(6) > 0)) == 4
