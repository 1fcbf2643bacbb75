"""The mathematics of the choice, and that it teaches more than chance does."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probe import world
from scipy import special, stats

from weak_disentangle.judgements.judgements import DIFFERENT, GREATER, LESS, SAME
from weak_disentangle.probe import choosing
from weak_disentangle.probe.basis import Design
from weak_disentangle.probe.questions import ordered

NONE = np.zeros((0, 2), int)


def design_of(values):
    values = (values - values.mean(axis=0)) / np.sqrt(values.var(axis=0).sum())
    return Design(values.astype(np.float32), {"all": slice(0, values.shape[1])})


def ranks(pairs, truth):
    pairs = np.array(pairs, int).reshape(-1, 2)
    return world.judged(
        pairs, np.where(truth[pairs[:, 0]] > truth[pairs[:, 1]], GREATER, LESS), True
    )


def informative(design, factor, images, open_, rng):
    chooser = factor.question.choose(factor.fit(design), open_)
    return choosing.informative(chooser, images, np.vstack([factor.judgements.pairs, open_]), rng)


def first(pairs, count):
    return list(itertools.islice(pairs, count))


@given(st.floats(-3, 3), st.floats(0.1, 9), st.floats(0.001, 0.2))
def test_information_is_the_expected_fall_in_variance(margin, variance, lapse):
    d = margin + np.sqrt(variance) * np.linspace(-8, 8, 2001)
    prior = special.softmax(-((d - margin) ** 2) / (2 * variance))
    greater = lapse + (1 - 2 * lapse) * special.ndtr(d)
    left = 0
    for joint in (prior * greater, prior * (1 - greater)):
        left += joint @ (d - joint @ d / joint.sum()) ** 2
    found = ordered.information(margin, variance, lapse) * variance**2
    assert found == pytest.approx(variance - left, rel=1e-4, abs=1e-9)


def test_each_pair_is_the_best_given_those_before_it():
    rng = np.random.default_rng(0)
    design = design_of(rng.normal(size=(15, 5)))
    z, factor = design.values, ranks([(0, 1), (2, 3), (4, 5)], design.values[:, 0])
    model, asked = factor.fit(design), {(0, 1), (2, 3), (4, 5), (6, 7)}

    def after(covariance, pair):
        d = z[pair[0]] - z[pair[1]]
        gain = ordered.information(d @ model.weights[:, 0], d @ covariance @ d, model.lapse)
        return covariance - gain * np.outer(covariance @ d, covariance @ d)

    root = model.root()
    covariance = after(root @ root.T, (6, 7))
    for pair in first(informative(design, factor, np.arange(15), np.array([[6, 7]]), rng), 20):
        others = set(itertools.combinations(range(15), 2)) - asked
        best = min(others, key=lambda each: np.trace(z @ after(covariance, each) @ z.T))
        assert tuple(sorted(pair)) == best
        covariance = after(covariance, best)
        asked.add(best)


@pytest.mark.parametrize("is_ordered", [True, False])
def test_a_few_images_give_each_new_pair_once(is_ordered):
    rng = np.random.default_rng(0)
    factor = world.judged(np.array([[0, 1]]), np.array([SAME]), is_ordered)
    design = design_of(rng.normal(size=(9, 4)))
    found = informative(design, factor, np.arange(8), np.array([[3, 2]]), rng)
    expected = set(itertools.combinations(range(8), 2)) - {(0, 1), (2, 3)}
    assert sorted(map(sorted, found)) == sorted(map(list, expected))


@given(st.sets(st.integers(0, 99), max_size=12))
def test_random_pairs_are_all_pairs_once(images):
    found = choosing.random_pairs(np.array(sorted(images)), np.random.default_rng(0))
    assert sorted(map(sorted, found)) == list(map(list, itertools.combinations(sorted(images), 2)))


def test_chosen_comparisons_teach_more_than_twice_as_many_random_ones():
    rng, images = np.random.default_rng(0), np.arange(150)
    errors = []
    for _ in range(3):
        design = design_of(rng.normal(size=(150, 12)))
        truth, pairs = design.values @ rng.normal(size=12), []
        for _ in range(20):
            pairs += first(informative(design, ranks(pairs, truth), images, NONE, rng), 5)
        both = pairs, first(choosing.random_pairs(images, rng), 200)
        codes = (design.values @ ranks(each, truth).fit(design).weights[:, 0] for each in both)
        errors.append([1 - stats.spearmanr(each, truth).statistic for each in codes])
    chosen, at_random = np.mean(errors, axis=0)
    assert chosen < at_random


def test_among_many_categories_the_choice_finds_the_rare_same():
    rng, kinds = np.random.default_rng(0), np.arange(200) % 16
    design = design_of(rng.normal(size=(16, 8))[kinds] + 0.3 * rng.normal(size=(200, 8)))
    pairs = np.array(first(choosing.random_pairs(np.arange(200), rng), 150))
    factor = world.judged(pairs, np.where(np.ptp(kinds[pairs], axis=1), DIFFERENT, SAME), False)
    chosen = first(informative(design, factor, np.arange(200), NONE, rng), 200)
    assert np.mean(np.ptp(kinds[chosen], axis=1) == 0) > 2.5 / 16
