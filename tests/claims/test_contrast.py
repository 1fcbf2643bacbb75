"""The mathematics of comparing groups, on arrays."""

import dataclasses
import itertools

import numpy as np
import pytest
from scipy import stats

from benchmarks import claims_studies as studies
from weak_disentangle.errors import UserError
from weak_disentangle.judgements.judgements import GREATER, LESS, SAME, Judgements
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe.contrast.contrasting import Grouping, contrast
from weak_disentangle.probe.contrast.intervals import PairMean, estimate
from weak_disentangle.probe.contrast.powered import CrossFit


def table_of(specimen=None, ignore=(), **columns):
    columns = {name: np.asarray(cells) for name, cells in columns.items()}
    return ImageTable([""] * len(columns["site"]), columns, specimen, ignore)


def judged(levels, pairs, **columns):
    a, b = levels[np.asarray(pairs)].T
    return Judgements.of(pairs, np.select([a > b, a < b], [GREATER, LESS], SAME), **columns)


def compared(table, rows, codes=None, within=None, only=(), comparisons=None):
    codes = np.zeros(len(table)) if codes is None else codes
    return contrast(Grouping.of(table, "site", within, only), rows, lambda _: codes, comparisons)


@pytest.fixture
def sites():
    """The levels of 60 images at each of two sites, and 200 random pairs across them."""
    rng = np.random.default_rng(0)
    levels = rng.normal(size=120) + np.repeat([0.8, 0], 60)
    pairs = rng.integers([0, 60], [60, 120], size=(200, 2))
    return table_of(site=np.repeat(["north", "south"], 60)), levels, pairs


def test_with_every_pair_judged_it_is_the_test_of_brunner_and_munzel():
    rng = np.random.default_rng(0)
    levels = np.round(rng.normal(size=90) + np.repeat([0.3, 0], [40, 50]), 1)  # Some tie.
    rows = judged(levels, list(itertools.product(range(40), range(40, 90))))
    (found,) = compared(table_of(site=np.repeat(["a", "b"], [40, 50])), rows)["contrasts"]
    reference = stats.brunnermunzel(levels[:40], levels[40:])
    assert found["value"] == pytest.approx(stats.mannwhitneyu(levels[:40], levels[40:])[0] / 2000)
    assert stats.norm.isf(found["p"] / 2) == pytest.approx(abs(reference.statistic), rel=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_the_variance_is_the_sum_over_all_pairs_that_share_a_specimen(seed):
    rng = np.random.default_rng(seed)
    clusters, pairs = rng.integers(400, size=900), rng.integers(900, size=(1500, 2))
    values = rng.random(400)[clusters[pairs]].mean(axis=1)
    terms, ends = PairMean(pairs, rng.dirichlet(np.full(1500, 20)), values), clusters[pairs]
    linked = (ends[:, None, :, None] == ends[None, :, None, :]).any(axis=(2, 3))
    plain = terms.errors @ linked @ terms.errors
    assert plain < estimate(terms, clusters).variance < 1.03 * plain


def test_no_pair_is_predicted_by_codes_that_saw_any_vote_on_it():
    rng, seen = np.random.default_rng(0), []
    groups, pairs = np.arange(40) % 3, rng.integers(40, size=(400, 2))

    def codes_from(chosen):
        seen.append({frozenset(pair) for pair in pairs[chosen].tolist()})
        return np.zeros(40)

    folds, _ = CrossFit.of(groups, pairs, codes_from).gaps(pairs)
    for pair, fold in zip(pairs.tolist(), folds, strict=True):
        assert (frozenset(pair) in seen[fold]) == (groups[pair[0]] == groups[pair[1]])


def test_sides_and_the_order_of_groups_do_not_matter(sites):
    table, levels, pairs = sites
    (one,) = compared(table, judged(levels, pairs), levels)["contrasts"]
    assert compared(table, judged(levels, pairs[:, ::-1]), levels)["contrasts"] == [one]
    (other,) = compared(table, judged(levels, pairs), levels, only=["South", "north"])["contrasts"]
    assert (other["a"], other["b"]) == ("south", "north")
    assert [1 - other[key] for key in ("value", "high", "low")] == pytest.approx(
        [one[key] for key in ("value", "low", "high")]
    )
    assert "north is higher" in one["headline"] and "south is lower" in other["headline"]


def test_good_codes_narrow_the_interval_whatever_they_give_to_a_whole_group(sites):
    table, levels, pairs = sites
    rows, truth = judged(levels, pairs), np.mean(levels[:60, None] > levels[60:])
    (found,) = compared(table, rows, levels - np.repeat([2, 0], 60))["contrasts"]
    assert found["codes_alone"] < 0.3 and found["value"] == pytest.approx(truth, abs=0.02)
    assert found["high"] - found["low"] < found["alone"]["high"] - found["alone"]["low"]
    (useless,) = compared(table, rows)["contrasts"]
    assert {key: useless[key] for key in found["alone"]} == found["alone"]
    assert "were not used" in useless["sentences"][0]


def test_only_first_answers_to_pairs_drawn_from_all_that_cross_are_counted(sites):
    table, levels, pairs = sites
    more = {"folder": table.columns["site"], "pen": np.arange(120) % 2}
    table = table_of(**table.columns, **more)
    fair = judged(levels, pairs, asked=["random", "random between=folder"] * 100)
    marks = ["chosen", "repeat", "random within=pen", "random between=pen", "random between=gone"]
    others = Judgements.of(pairs, LESS, asked=marks * 40)
    reviewed = fair.replace(before_review=fair.relations, relations=np.full(200, LESS))
    found = compared(table, Judgements.join([reviewed, others]))
    assert found["contrasts"] == compared(table, fair)["contrasts"]
    assert found["contrasts"][0]["judgements"] == 200
    assert any(x.startswith("200 more judgements") for x in found["sentences"])


@pytest.mark.parametrize("by_image", [True, False])
def test_specimens_count_equally_however_the_pairs_were_drawn(by_image):
    rng = np.random.default_rng(0)
    plants = np.repeat(np.arange(20), [30] * 5 + [3] * 15)
    levels = np.select([plants < 5, plants < 10], [1, -1])  # The much photographed are higher.
    chances = np.where(plants < 10, 1 if by_image else 1 / np.bincount(plants)[plants], 0)
    first = rng.choice(len(plants), 400, p=chances / chances.sum())
    pairs = np.stack([first, rng.choice(np.flatnonzero(plants >= 10), 400)], axis=1)
    table = table_of("plant", plant=plants.astype(str), site=np.where(plants < 10, "a", "b"))
    (found,) = compared(table, judged(levels, pairs))["contrasts"]
    assert found["value"] == pytest.approx(0.5) and found["high"] - found["low"] > 0.5


@pytest.mark.parametrize("specimen", ["animal", None])
def test_within_tells_a_change_in_them_from_a_change_in_who_was_photographed(specimen):
    rng = np.random.default_rng(0)
    animals = np.repeat(np.r_[0:40, 20:60], 3)
    levels = animals / 10 + 0.1 * rng.normal(size=240)
    table = table_of(specimen, animal=animals.astype(str), site=np.repeat([2023.0, 2024.0], 120))
    every = np.array(list(itertools.product(range(120), range(120, 240))))
    same = every[animals[every[:, 0]] == animals[every[:, 1]]]
    rows = Judgements.join(
        [
            judged(levels, rng.permutation(every)[:200], asked="random"),
            judged(levels, same, asked="random between=site within=animal"),
        ]
    )
    assert compared(table, rows)["contrasts"][0]["high"] < 0.35
    (paired,) = (found := compared(table, rows, within="animal"))["contrasts"]
    assert paired["low"] < 0.5 < paired["high"] and paired["specimens"] == [20, 20]
    assert (paired["a"], paired["b"], found["specimen"]) == ("2023", "2024", "animal")


def test_several_comparisons_widen_every_interval():
    rng = np.random.default_rng(0)
    table, levels = table_of(site=np.repeat(list("abcd"), [40, 40, 40, 1])), rng.normal(size=121)
    rows = judged(levels, rng.integers(121, size=(600, 2)))
    found, (single,) = compared(table, rows), compared(table, rows, only="ab")["contrasts"]
    first = found["contrasts"][0]
    assert (
        found["comparisons"] == 3 and first["low"] < single["low"] < single["high"] < first["high"]
    )
    assert compared(table, rows, only="ab", comparisons=3)["contrasts"] == [first]
    assert [x["why"][:16] for x in found["unanswered"]] == ["d has 1 specimen"] * 3
    with pytest.raises(UserError, match="this alone makes 3 comparisons"):
        compared(table, rows, comparisons=2)


@pytest.mark.parametrize("answer, value", [(GREATER, 1), (SAME, 0.5), (LESS, 0)])
def test_unanimous_answers_leave_an_interval_as_wide_as_the_specimens_are_few(sites, answer, value):
    table, levels, pairs = sites
    table = table_of("plant", **table.columns, plant=(np.arange(120) // 15).astype(str))
    (found,) = compared(table, Judgements.of(pairs, answer), levels)["contrasts"]
    assert found["value"] == value and found["low"] < 0.5 < found["high"] and found["p"] > 0.05


def test_with_too_few_judgements_the_codes_are_never_used_alone(sites):
    table, levels, pairs = sites
    found = compared(table, judged(levels, pairs, asked=["random"] * 7 + ["chosen"] * 193), levels)
    assert not found["contrasts"] and "7 of the 20" in found["unanswered"][0]["why"]
    pairs[:, 0] = 0
    found = compared(table, judged(levels, pairs), levels)
    assert not found["contrasts"] and "only 1 specimen of north" in found["unanswered"][0]["why"]


def test_it_warns_of_columns_that_coincide_with_the_groups_and_of_no_others(sites):
    table, levels, pairs = sites
    rng, north = np.random.default_rng(1), np.arange(120) < 60
    columns = {
        "camera": np.where(north ^ (rng.random(120) < 0.1), "old", "new"),
        "day": (np.arange(120) // 6).astype(str),
        "height": rng.normal(size=120) - 1.5 * north,
        "folder": table.columns["site"],
        "tag": np.arange(120).astype(str),
        "tray": rng.integers(10, size=120).astype(str),
        "mass": np.where(rng.random(120) < 0.2, np.nan, rng.normal(size=120)),
    }
    table = table_of(ignore=("site",), **table.columns, **columns)
    warnings = compared(table, judged(levels, pairs))["warnings"]
    assert [x.split("'")[1] for x in warnings] == ["camera", "day", "height", "site"]
    assert "--within=camera" in warnings[0] and "The run ignored" in warnings[-1]


def test_it_warns_where_the_judged_pairs_are_no_random_sample(sites):
    table, levels, pairs = sites
    rows = judged(levels, pairs - pairs % 4)
    (paired, added) = compared(table_of(**table.columns, pen=np.arange(120) % 4.0), rows)[
        "warnings"
    ]
    assert "pass --within=pen" in paired and "whose pen is 1, 2, 3" in added


@pytest.mark.slow
def test_the_advice_takes_about_a_quarter_off_the_width():
    def run(design):
        rng = np.random.default_rng(0)
        found = [
            studies.analyse(studies.simulate(design, studies.MadeUp(), rng)) for _ in range(15)
        ]
        return np.mean([x["high"] - x["low"] for x in found]), [x["narrowing"] for x in found]

    for design, by in [
        (studies.StudyDesign(crossing=80), "judgements"),
        (studies.StudyDesign(**studies.FEW), "specimens"),
    ]:
        width, advice = run(design)
        assert np.mean([x["by"] == by for x in advice]) > 0.7
        advised = {
            "crossing": int(np.median([x["judgements"] for x in advice])),
            "specimens": int(np.median([x["specimens"][0] for x in advice])),
        }
        assert run(dataclasses.replace(design, **advised))[0] / width == pytest.approx(
            0.75, abs=0.07
        )


def test_intervals_cover_where_the_codes_alone_are_biased():
    design = studies.StudyDesign(40, (1, 3), shift=0.4, camera=0.9, crossing=120)
    found = studies.measure(design, studies.MadeUp(), 100)
    assert found["covers"] > 0.9 and abs(found["bias"]) < 0.015 and found["bias of codes"] > 0.06
    assert found["width"] < 0.97


@pytest.mark.slow
@pytest.mark.parametrize("name", studies.DESIGNS)
def test_intervals_cover_in_every_design(name):
    found = studies.measure(studies.DESIGNS[name], studies.MadeUp(), 1000)
    assert found["covers"] >= 0.93 and found["width"] < 1.02
    assert found["covers"] <= 0.975 or studies.DESIGNS[name].specimens <= 15
