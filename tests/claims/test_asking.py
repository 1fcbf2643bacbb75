"""The pairs that `--between` and `--within` ask."""

import collections
import itertools

import numpy as np
import pytest

from weak_disentangle.errors import UserError
from weak_disentangle.judgements.judgements import Judgements
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe.contrast.asking import GroupPairs, read_mark
from weak_disentangle.probe.contrast.groups import Crossing


def table_of(specimen=None, **columns):
    columns = {name: np.array(list(cells)) for name, cells in columns.items()}
    return ImageTable(
        [f"{i}.png" for i in range(len(next(iter(columns.values()))))], columns, specimen
    )


@pytest.mark.parametrize("between, within", [("site", None), (None, "pen"), ("site", "pen")])
def test_every_pair_that_fits_comes_once_and_no_other(between, within):
    table = table_of(site=[*"nnsseenns", ""], pen=["", *"aaabbbbbb"])
    site, pen, images = table.columns["site"], table.columns["pen"], np.delete(np.arange(10), 3)
    expected = [
        (a, b)
        for a, b in itertools.combinations(images.tolist(), 2)
        if not between or (site[a] != site[b] and site[a] and site[b])
        if not within or pen[a] == pen[b] != ""
    ]
    asked = GroupPairs(table, between, within).pairs(images, np.random.default_rng(0))
    assert sorted(tuple(sorted(pair)) for pair in asked) == expected


def test_specimens_are_asked_about_equally_however_often_they_were_photographed():
    plants = np.repeat(list("abcdef"), [20, 200, 50, 300, 30, 20])
    table = table_of("plant", plant=plants, site=np.where(plants < "d", "north", "south"))
    pairs = GroupPairs(table, "site").pairs(np.arange(len(plants)), np.random.default_rng(0))
    counts = collections.Counter(plants[list(itertools.islice(pairs, 600))].ravel())
    assert all(160 < count < 240 for count in counts.values())


@pytest.mark.parametrize("seed", range(4))
def test_draws_follow_the_listed_probabilities(seed):
    rng = np.random.default_rng(seed)
    first, specimens = rng.random(14) < 0.5, rng.integers(6, size=14)
    crossing = Crossing.of(first, ~first, specimens, rng.integers(-1, 2, size=14), seed % 2)
    pairs, chances = crossing.listed
    drawn = crossing.draw(40_000, rng) @ [14, 1]
    shares = np.bincount(drawn, minlength=14 * 14)[pairs @ [14, 1]] / len(drawn)
    assert shares.sum() == pytest.approx(1) and shares == pytest.approx(chances, abs=0.01)


def test_the_mark_names_the_columns_and_counts_as_random():
    table = table_of(**{"Field site": "nnss", "pen": "abab"})
    mark = GroupPairs(table, "field site", "PEN").mark
    assert mark == "random between=Field site within=pen"
    assert read_mark(mark) == ("Field site", "pen")
    assert read_mark(GroupPairs(table, within="pen").mark) == (None, "pen")
    assert read_mark("random") == read_mark("") == (None, None)
    assert Judgements.of([[0, 2]], 0, asked=mark).at_random.all()


@pytest.mark.parametrize(
    "between, within, message",
    [
        ("one", None, "has the one value 'x'"),
        ("mass", None, "is a measurement"),
        ("sight", None, "Did you mean 'site'"),
        ("site", "site", "cannot both differ"),
        ("site", "camera", "No two images differ in 'site' and share a value of 'camera'"),
        (None, "mass", "No two images share"),
    ],
)
def test_columns_that_give_no_pairs_are_refused(between, within, message):
    table = table_of(one="x" * 14, mass=np.arange(14.0), site="ns" * 7, camera="ab" * 7)
    with pytest.raises(UserError, match=message):
        GroupPairs(table, between, within)
