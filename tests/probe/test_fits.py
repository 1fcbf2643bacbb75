import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from probe import world
from probe.world import DESIGN, JUDGED, KIND, LIGHT, SIZE
from scipy import special, stats
from scipy.spatial.distance import pdist
from sklearn.metrics import roc_auc_score

from weak_disentangle.backbones.blocks import Block
from weak_disentangle.judgements.judgements import DIFFERENT, GREATER, LESS, SAME
from weak_disentangle.probe import regression
from weak_disentangle.probe.basis import Basis
from weak_disentangle.probe.questions import category, ordered


def fit(design, factor, start=None):
    return factor.fit(design, start=start)


def covariance(fitted):
    return fitted.root() @ fitted.root().T


def area(fitted):
    codes = DESIGN.values[JUDGED:] @ fitted.weights
    return roc_auc_score(pdist(KIND[JUDGED:, None]) == 0, -pdist(codes))


@pytest.mark.parametrize("rows", [20, 200])  # Fewer images than columns, and more.
def test_the_basis_is_the_principal_components_whatever_the_units(rows):
    x = world.FEATURES[:rows, :48]
    rescaled = x * np.linspace(1, 3, 48, dtype=np.float32) + 7
    values = Basis.fit(rescaled, [Block("embedding", 48, 1, "embedding")]).design(rescaled).values
    standard = stats.zscore(x)
    np.testing.assert_allclose(values @ values.T, standard @ standard.T / 48, atol=1e-3)
    assert (np.diff(values.var(axis=0)) < 1e-6).all()


def test_a_block_that_never_varies_does_no_harm():
    x = np.hstack([world.FEATURES[:, 24:48], np.ones((world.COUNT, 5), np.float32)])
    design = Basis.fit(
        x, [Block("embedding", 24, 1, "embedding"), Block("pixels", 5, 0, "pixels")]
    ).design(x)
    code = design.values @ fit(design, world.ranks(SIZE, 200)).weights[:, 0]
    assert np.corrcoef(code, SIZE)[0, 1] > 0.85
    assert np.isfinite(fit(design, world.shares(KIND, 60)).weights).all()


@pytest.mark.parametrize("answer", [GREATER, LESS, SAME, DIFFERENT])
def test_an_answers_terms_equal_numerical_integration(answer):
    d, variance, lapses, spread = np.linspace(-12, 12, 4001), 0.8, 0.1, 3.0
    tie, chance = np.exp(-(d**2) / 2), 1 / np.sqrt(1 + spread)
    given_d, by_chance = {
        GREATER: (special.ndtr(d), 0.5),
        LESS: (special.ndtr(-d), 0.5),
        SAME: (tie, chance),
        DIFFERENT: (1 - tie, 1 - chance),
    }[answer]
    mean = -0.9 if answer == LESS else 1.8 if answer == DIFFERENT else 0.9
    prior = stats.norm.pdf(d, mean, variance**0.5) * (d[1] - d[0])
    posterior = prior * ((1 - lapses) * given_d + lapses * by_chance)
    total = posterior.sum()
    after = posterior @ d / total
    slope, curvature, doubt = ordered._answer_terms(
        *(np.array([x]) for x in (answer, mean, variance, lapses)), spread
    )
    assert mean + variance * slope[0] == pytest.approx(after, abs=1e-6)
    after_variance = posterior @ (d - after) ** 2 / total
    assert variance - variance**2 * curvature[0] == pytest.approx(after_variance, abs=1e-6)
    assert doubt[0] == pytest.approx(lapses * by_chance / total, abs=1e-6)


@pytest.mark.parametrize("way", [regression.FewRows, regression.ManyRows])
def test_both_regressions_equal_the_plain_formulas(way):
    rng = np.random.default_rng(0)
    rows, targets, precisions = DESIGN.values[:40], rng.standard_normal(40), rng.uniform(0.1, 2, 40)
    variances = np.array([0.5, 2.0, 1.0])
    grams = [rows[:, b].astype(float) @ rows[:, b].T for b in DESIGN.blocks.values()]
    inverse = np.linalg.inv(np.tensordot(variances, grams, 1) + np.diag(1 / precisions))
    alpha = inverse @ targets
    expected = (
        alpha,
        np.diag(inverse),
        [alpha @ gram @ alpha for gram in grams],
        [np.trace(inverse @ gram) for gram in grams],
    )
    for found, plain in zip(
        way(rows, list(DESIGN.blocks.values())).solve(targets, precisions, variances),
        expected,
        strict=True,
    ):
        np.testing.assert_allclose(found, plain, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("truth", "block"), [(SIZE, "class_2"), (LIGHT, "pixels")])
def test_noisy_ranks_find_the_factor_and_its_block(truth, block):
    fitted = fit(DESIGN, world.ranks(truth, 200, wrong=0.1))
    assert world.correlation(fitted, truth) > 0.85
    assert list(DESIGN.blocks)[fitted.variances.argmax()] == block


def test_reversed_answers_are_the_doubted_ones():
    fitted = fit(DESIGN, world.ranks(SIZE, 600, wrong=0.1))
    assert (np.argsort(-fitted.doubt)[:15] < 60).mean() >= 0.85
    assert fitted.lapse > 2 * fit(DESIGN, world.ranks(SIZE, 600)).lapse


def test_which_image_comes_first_does_not_matter():
    factor = world.ranks(SIZE, 80)
    turned = world.judged(
        factor.judgements.pairs[:, ::-1], GREATER + LESS - factor.judgements.answers, True
    )
    np.testing.assert_allclose(fit(DESIGN, turned).weights, fit(DESIGN, factor).weights, atol=1e-4)


def test_a_tie_draws_two_codes_together():
    ranks = world.ranks(SIZE, 30)
    before = fit(DESIGN, ranks)
    pair = np.argsort(DESIGN.values @ before.weights[:, 0])[[150, 350]]
    after = fit(
        DESIGN,
        world.judged(
            np.vstack([ranks.judgements.pairs, pair]),
            np.append(ranks.judgements.answers, SAME),
            True,
        ),
        before,
    )
    gap = np.diff(DESIGN.values[pair], axis=0)[0]
    assert 0 < gap @ after.weights[:, 0] < 0.9 * gap @ before.weights[:, 0]
    assert gap @ covariance(after) @ gap < 0.9 * gap @ covariance(before) @ gap


def test_repeated_votes_are_evidence():
    def belief(ayes, noes):
        answers = np.repeat([GREATER, LESS], [ayes, noes])
        votes = world.judged(np.tile([0, 1], (ayes + noes, 1)), answers, True)
        return votes.question.probability(fit(DESIGN, votes), np.array([[0, 1]]))[0]

    assert belief(5, 5) == pytest.approx(0.5, abs=0.01)
    assert 0.5 < belief(6, 4) < belief(8, 2) < belief(10, 0)


def test_a_judge_who_guesses_is_discounted():
    factor = world.ranks(SIZE, 300)
    guesses = np.arange(300) >= 120
    coin = np.random.default_rng(1).choice([GREATER, LESS], 300)
    unnamed = world.changed(factor, relations=np.where(guesses, coin, factor.judgements.answers))
    named = fit(DESIGN, world.changed(unnamed, judges=np.where(guesses, "judge_2", "judge_1")))
    assert named.doubt[guesses].mean() > 5 * named.doubt[~guesses].mean()
    assert world.correlation(named, SIZE) > world.correlation(fit(DESIGN, unnamed), SIZE)


def test_labels_and_ranks_of_one_factor_add_up():
    ranks, labels = world.ranks(SIZE, 25), world.labels(np.exp(3 * SIZE[:15]), True)
    both = world.joined(ranks, labels)
    found = [world.correlation(fit(DESIGN, each), SIZE) for each in (ranks, labels, both)]
    assert found[2] > max(found[:2])


def test_a_wrong_label_is_the_most_doubted():
    numbers, kinds = SIZE[:JUDGED].copy(), KIND[:JUDGED].copy()
    numbers[wrong := numbers.argmin()] = 100
    kinds[7] = (kinds[7] + 1) % 6
    assert fit(DESIGN, world.labels(numbers, True)).doubt.argmax() == wrong
    assert 7 in np.argsort(-fit(DESIGN, world.labels(kinds, False)).doubt)[:3]


def test_the_posterior_says_how_far_fits_to_other_judgements_scatter():
    unseen, codes, variances = DESIGN.values[JUDGED:], [], []
    for seed in range(6):
        fitted = fit(DESIGN, world.ranks(SIZE, 150, seed, wrong=0.05))
        code = unseen @ fitted.weights[:, 0]
        codes.append(code / code.std())
        variances.append(np.sum(unseen @ covariance(fitted) * unseen, axis=1) / code.var())
    assert 0.3 < np.var(codes, axis=0, ddof=1).mean() / np.mean(variances) < 1.5


@pytest.mark.parametrize(
    "factor",
    [world.shares(KIND, 150, wrong=8), world.alike(KIND, 600), world.labels(KIND[:100], False)],
    ids=["share", "same or different", "labels"],
)
def test_a_category_gets_the_codes_that_it_needs(factor):
    fitted = fit(DESIGN, factor)
    assert 3 <= fitted.weights.shape[1] <= 12
    assert area(fitted) > 0.94


def test_wrong_share_pairs_are_the_doubted_ones():
    doubt = fit(DESIGN, world.shares(KIND, 200, wrong=8)).doubt
    assert (np.argsort(-doubt)[:5] < 8).sum() >= 4


def test_closer_is_the_area_under_the_roc_on_both_sides():
    rng = np.random.default_rng(0)
    same = rng.random(60) < 0.3
    distance = rng.integers(6, size=60) - same  # With ties.
    credit = category.closer(distance, same)
    for side in (same, ~same):
        assert credit[side].mean() == pytest.approx(roc_auc_score(same, -distance))


def test_numbered_classes_are_told_from_steps_of_a_scale():
    steps = np.digitize(SIZE, [-1.2, -0.6, 0, 0.6, 1.2])
    assert category.labels_are_names(DESIGN, world.labels(KIND[:JUDGED], True).judgements)
    assert not category.labels_are_names(DESIGN, world.labels(steps[:JUDGED], True).judgements)
    noise = np.random.default_rng(0).integers(5, size=JUDGED)
    assert not category.labels_are_names(DESIGN, world.labels(noise, True).judgements)


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(4, 7), st.integers(0, 3)), max_size=12),
    st.lists(st.integers(0, 2), max_size=6),
    st.booleans(),
)
def test_any_handful_of_rows_gives_a_sound_fit(rows, classes, is_ordered):
    table = np.array(rows, int).reshape(-1, 3)
    answers = table[:, 2] if is_ordered else np.maximum(table[:, 2], SAME)
    pairs, labels = (
        world.judged(table[:, :2], answers, is_ordered),
        world.labels(classes, is_ordered),
    )
    factor = world.joined(pairs, labels)
    fitted = fit(DESIGN, factor)
    assert np.isfinite(fitted.weights).all() and np.isfinite(fitted.root()).all()
    assert fitted.doubt.shape == (len(factor.judgements),)
    assert ((fitted.doubt >= 0) & (fitted.doubt <= 1)).all()
