"""Krippendorff's alpha against a reference library, and the other measures of reliability."""

import krippendorff
import numpy as np
import pytest
from scipy import special

from weak_disentangle.judgements.judgements import DIFFERENT, GREATER, LESS, SAME, Judgements
from weak_disentangle.probe import reliability

RANKS = np.array([LESS, SAME, GREATER])


def votes_of(rng, judges=3, pairs=40, missing=0.25):
    """(judges, pairs) of -1, 0 and 1, with NaN where a judge did not vote."""
    seen = rng.normal(size=pairs) + 0.7 * rng.normal(size=(judges, pairs))
    votes = np.sign(seen) * (np.abs(seen) > 0.3)
    return np.where(rng.random(votes.shape) < missing, np.nan, votes)


def as_rows(votes, rng, judges=None, answers=RANKS):
    """Each vote with its images on either side, and under any numbers."""
    judge, pair = np.nonzero(~np.isnan(votes))
    side = rng.choice([-1, 1], len(pair))
    images = rng.permutation(2 * votes.shape[1]).reshape(-1, 2)[pair]
    images = np.where(side[:, None] > 0, images, images[:, ::-1])
    said = answers[(votes[judge, pair] * side).astype(int) + 1]
    return Judgements.of(images, said, judges=judges or [f"judge {j}" for j in judge])


@pytest.mark.parametrize("seed", range(8))
def test_alpha_equals_the_reference_on_the_votes_taken_both_ways_round(seed):
    rng = np.random.default_rng(seed)
    votes = votes_of(rng, judges=2 + seed % 4)
    found = reliability.of_judges(as_rows(votes, rng), ordered=True)
    both = np.hstack([votes, -votes])
    for kind in ("between", "overall"):
        ordinal = krippendorff.alpha(both, level_of_measurement="ordinal")
        nominal = krippendorff.alpha(both, level_of_measurement="nominal")
        assert found[kind]["alpha"]["value"] == pytest.approx(ordinal)
        assert found[kind]["alpha_nominal"] == pytest.approx(nominal)
    assert found["within"]["alpha"]["value"] is None


def test_alpha_of_a_category_and_of_one_judge_equal_the_reference():
    rng = np.random.default_rng(0)
    votes = votes_of(rng)
    rows = as_rows(votes, rng, "one", np.array([DIFFERENT, SAME, DIFFERENT]))
    found = reliability.of_judges(rows, ordered=False)
    expected = krippendorff.alpha(np.abs(votes), level_of_measurement="nominal")
    assert found["within"]["alpha"]["value"] == pytest.approx(expected)
    assert found["between"]["pairs"] == 0 and found["ceiling"]["value"] is None


def test_a_tie_against_an_order_is_a_disagreement():
    votes = np.ones((2, 24))
    votes[1, :4] = 0
    found = reliability.of_judges(as_rows(votes, np.random.default_rng(0), "one"), ordered=True)
    assert found["within"]["identical"]["value"] == pytest.approx(20 / 24)
    assert "83% of the time on 24 repeated pairs, ties included" in found["sentences"][0]
    assert found["ceiling"]["value"] == 1 and found["ceiling"]["low"] < 0.97


def test_a_review_does_not_raise_the_agreement():
    rng = np.random.default_rng(0)
    rows = as_rows(votes_of(rng), rng)
    reviewed = rows.replace(before_review=rows.relations, relations=np.full(len(rows), SAME))
    assert reliability.of_judges(reviewed, True) == reliability.of_judges(rows, True)


@pytest.mark.parametrize("ordered", [True, False])
def test_without_repeats_nothing_is_claimed(ordered):
    for rows in (Judgements.of([], []), Judgements.of([[0, 1], [1, 2]], SAME)):
        found = reliability.of_judges(rows, ordered)
        assert found["sentences"] == [] and found["overall"]["alpha"]["value"] is None


def test_no_code_beats_the_ceiling_and_judges_who_slip_at_random_reach_it():
    rng = np.random.default_rng(0)
    for chance, slack in [(np.full(4000, 0.85), 0.01), (special.ndtr(rng.normal(size=4000)), 0.05)]:
        votes = np.where(rng.random((2, 4000)) < chance, 1.0, -1.0)
        ceiling = reliability.of_judges(as_rows(votes, rng), True)["ceiling"]["value"]
        assert -0.01 < ceiling - np.maximum(chance, 1 - chance).mean() < slack


def test_the_interval_of_alpha_covers():
    rng = np.random.default_rng(0)

    def alpha(pairs):
        rows = as_rows(votes_of(rng, 2, pairs, missing=0), rng)
        return reliability.of_judges(rows, True)["between"]["alpha"]

    truth = alpha(20_000)["value"]
    assert np.mean([x["low"] <= truth <= x["high"] for x in map(alpha, [40] * 200)]) > 0.92


def test_split_half_is_the_correlation_of_two_independent_fits():
    rng = np.random.default_rng(0)
    truth, halves = rng.normal(size=(5000, 1)), []
    pairs = rng.integers(5000, size=(50, 2))
    rows = Judgements.of(np.concatenate([pairs, pairs[:, ::-1]]), GREATER)

    def codes_of(chosen):
        halves.append(chosen)
        return truth + rng.normal(size=truth.shape)

    found = reliability.split_half(rows, True, codes_of)
    assert found["correlation"] == pytest.approx(1 / 2, abs=0.03)
    assert found["reliability"] == pytest.approx(2 / 3, abs=0.03)
    assert (halves[0] != halves[1]).all() and (halves[0][:50] == halves[0][50:]).all()
    assert reliability.split_half(rows, False, lambda _: rng.choice([-1, 1]) * truth)[
        "correlation"
    ] == pytest.approx(1)
