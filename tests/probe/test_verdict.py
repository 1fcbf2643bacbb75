import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probe import world
from probe.world import DESIGN, JUDGED, KIND, LIGHT, SIZE

from weak_disentangle.judgements.judgements import GREATER, LESS
from weak_disentangle.probe import validation
from weak_disentangle.probe.folds import folds


def assess(factor):
    found = world.verdict_of(factor)["factors"][0]
    json.dumps(found, allow_nan=False)
    return found


@given(st.integers(4, 200), st.integers(0, 300), st.integers(0, 30))
def test_no_fold_trains_on_an_image_that_it_tests_or_tests_a_row_twice(images, count, labelled):
    rows = world.joined(
        world.ranks(SIZE, count, images=images), world.labels(range(labelled), True)
    ).judgements
    times = np.zeros(len(rows), int)
    for train, test in folds(rows.images, rows.images):
        assert not np.intersect1d(rows.images[train], rows.images[test]).size
        times += test
    assert (times <= 1).all()


def test_the_accuracy_is_that_on_new_images():
    factor = world.ranks(SIZE, 300, wrong=0.1)
    found = assess(factor)
    code = DESIGN.values @ factor.fit(DESIGN).weights[:, 0]
    a, b = JUDGED + world.pairs(20_000, np.random.default_rng(1), world.COUNT - JUDGED).T
    real = 0.1 + 0.8 * np.mean((code[a] > code[b]) == (SIZE[a] > SIZE[b]))
    assert found["status"] == "learned" and found["tested"] > 200
    assert found["accuracy"]["low"] < real < found["accuracy"]["high"]
    assert found["pixels"]["high"] < found["accuracy"]["low"]
    assert "clearly less" in " ".join(found["sentences"])
    assert found["curve"][-1]["value"] == found["accuracy"]["value"] > found["curve"][0]["value"]


def test_what_only_the_pixels_hold_is_not_lost():
    found = assess(world.ranks(LIGHT, 200, wrong=0.1))
    assert found["accuracy"]["value"] > found["pixels"]["value"] - 0.03
    assert max(found["blocks"], key=found["blocks"].get) == "pixels"


@pytest.mark.parametrize("images", [15, 40])
@pytest.mark.parametrize("seed", range(3))
def test_an_arbitrary_order_of_often_judged_images_is_not_learned(images, seed):
    order = np.random.default_rng([seed, 1]).random(images)
    factor = world.ranks(order, 400, seed, images=images)
    fitted = factor.fit(DESIGN)
    assert (
        np.mean(
            (factor.question.probability(fitted, factor.judgements.pairs) > 0.5)
            == (factor.judgements.answers == GREATER)
        )
        > 0.9
    )
    found = assess(factor)
    assert found["status"] == "not learned" and not found["mistakes"]
    assert "other images" in found["sentences"][-1]


def test_an_arbitrary_grouping_is_not_learned():
    assert assess(world.shares(np.arange(JUDGED) % 4, 200))["status"] == "not learned"


def test_the_interval_allows_for_repeated_images():
    """Thirty images with errors of their own, whose pairs are far from independent."""
    rng, ends = np.random.default_rng(0), np.stack(np.triu_indices(30, 1), axis=1)
    covered = []
    for _ in range(200):
        truth, error = rng.standard_normal((2, 30))
        answers = np.where(truth[ends[:, 0]] > truth[ends[:, 1]], GREATER, LESS)
        answered = world.judged(ends, answers)
        score = validation.accuracy(
            validation.try_codes(
                answered, [((truth + error)[:, None], answered.judgements)], np.arange(30)
            )
        )
        covered.append(score["low"] < 0.75 < score["high"])  # 1 - arccos(1 / sqrt 2) / pi
    assert 0.92 <= np.mean(covered) < 1


def test_more_judgements_help_until_they_do_not():
    assert assess(world.ranks(SIZE, 120))["more"] == "likely"
    assert assess(world.ranks(SIZE, 8000))["more"] == "unlikely"


def test_agreement_counts_votes_whichever_image_is_first():
    ends = np.arange(40).reshape(20, 2)
    votes = np.concatenate([np.full(20, GREATER), np.repeat([LESS, GREATER], [15, 5])])
    repeated = world.judged(np.concatenate([ends, ends[:, ::-1]]), votes, True)
    assert assess(repeated)["agreement"]["value"] == pytest.approx(0.75)
    assert (
        assess(world.judged(repeated.judgements.pairs[:25], votes[:25]))["agreement"]["value"]
        is None
    )


def test_pairs_chosen_for_being_hard_train_and_are_not_scored():
    factor = world.ranks(SIZE, 400)
    hard = np.abs(np.diff(SIZE[factor.judgements.pairs])[:, 0]) < 0.8
    found = assess(world.changed(factor, asked=np.where(hard, "chosen", "random")))
    assert found["tested"] <= (~hard).sum() and found["judgements"] == 400
    assert found["accuracy"]["value"] > assess(factor)["accuracy"]["value"]


@pytest.mark.parametrize(
    "factor",
    [
        world.ranks(SIZE, 0),
        world.ranks(SIZE, 10),
        world.shares(KIND, 3),
        world.judged(np.array([[0, i] for i in range(1, 99)]), np.arange(98) % 2, True),
        world.labels(np.zeros(50, int), True),
        world.labels(np.zeros(50, int), False),
    ],
    ids=["none", "few", "few shares", "all against one image", "one number", "one word"],
)
def test_what_cannot_be_tested_says_so(factor):
    found = assess(factor)
    assert found["status"] == "untested" and found["accuracy"]["value"] is None
