"""Codes follow their own factor, and the verdict knows when they do not."""

import dataclasses
import itertools

import numpy as np
import pytest
from probe import world
from scipy import stats

from weak_disentangle.backbones.blocks import Block
from weak_disentangle.judgements.judgements import (
    CHANGE,
    DIFFERENT,
    GREATER,
    LABEL,
    LESS,
    SAME,
    Judgements,
)
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe import record, restrictive, validation
from weak_disentangle.probe.probe import Probe, ProbeOptions

COUNT, WIDTH = 300, 40
NO_PAIRS = np.zeros((0, 2), int)


def features_of(*causes, seed=0, noise=1.0):
    """Each cause moves the features along a direction of its own."""
    directions = np.random.default_rng(99).standard_normal((len(causes), WIDTH))
    scatter = np.random.default_rng(seed).standard_normal((len(causes[0]), WIDTH))
    return (np.stack(causes, axis=1) @ directions + noise * scatter).astype(np.float32)


def judged(truth, name="size", count=300, seed=0, noise=0.5, **columns):
    rng = np.random.default_rng([seed, 7])
    pairs = world.pairs(count, rng, len(truth))
    greater = np.subtract(*truth[pairs].T) > noise * rng.standard_normal(count)
    return Judgements.of(pairs, np.where(greater, GREATER, LESS), [name], **columns)


def probe_of(features, *rows, restrictive=True, specimen=None, ignore=(), **columns):
    table = ImageTable.unnamed(len(features))
    table = dataclasses.replace(table, columns=columns, specimen=specimen, ignore=ignore)
    blocks, options = [Block("all", WIDTH, 1, "embedding")], ProbeOptions(restrictive=restrictive)
    return Probe.fit(features, blocks, Judgements.join(rows), table, options=options)


def first(probe):
    return probe.verdict()["factors"][0]


def specimens(seed, count=20, views=8, noise=0.25):
    """Each looks its own way. Their order has nothing to do with that."""
    rng, which = np.random.default_rng(seed), np.repeat(np.arange(count), views)
    features = rng.standard_normal((count, WIDTH))[which] + noise * rng.standard_normal(
        (len(which), WIDTH)
    )
    return (
        features.astype(np.float32),
        rng.permutation(count)[which] + rng.random(len(which)),
        which,
    )


@pytest.mark.parametrize("seed", range(3))
def test_an_arbitrary_order_of_specimens_is_not_learned_declared_or_not(seed):
    features, luck, which = specimens(seed)
    declared = probe_of(features, judged(luck), specimen="plant", plant=which.astype(str)).verdict()
    assert declared["factors"][0]["status"] == "not learned"
    assert "new specimens" in declared["summary"] and declared["factors"][0]["specimens"] == 20
    undeclared = probe_of(features, judged(luck)).verdict()
    (factor,) = undeclared["factors"]
    assert factor["status"] == "not learned" and factor["lookalikes"]["together"]["low"] > 0.65
    assert "rests on look-alikes" in factor["warnings"][0]
    assert "--config.specimen" in factor["next_step"]["sentence"]
    assert (undeclared["lookalikes"]["images"], undeclared["lookalikes"]["sets"]) == (160, 20)
    assert "--config.specimen" in undeclared["lookalikes"]["sentence"]


def test_a_factor_that_carries_over_is_learned_on_new_specimens_and_within_them():
    features, _, which = specimens(0)
    size = np.random.default_rng(1).standard_normal(len(which))
    features = features + features_of(size, noise=0)
    inside = np.arange(160).reshape(80, 2)
    within = Judgements.of(inside, np.where(np.greater(*size[inside].T), GREATER, LESS), ["size"])
    factor = first(
        probe_of(features, judged(size), within, specimen="plant", plant=which.astype(str))
    )
    assert factor["status"] == "learned" and not factor["warnings"]
    assert factor["within_specimens"]["value"] > 0.85
    assert any("within one new specimen" in sentence for sentence in factor["sentences"])


@pytest.mark.parametrize("declared", [True, False])
def test_too_few_specimens_are_untested(declared):
    features, luck, which = specimens(0, count=7, views=20)
    named = {"specimen": "plant", "plant": which.astype(str)} if declared else {}
    factor = first(probe_of(features, judged(luck), **named))
    assert factor["status"] == "untested" and "specimens" in factor["next_step"]["sentence"]


def test_a_continuum_of_close_images_is_no_set_of_lookalikes():
    size = np.random.default_rng(0).random(COUNT)
    factor = first(probe_of(features_of(size, noise=0.02), judged(size, noise=0.02)))
    assert factor["status"] == "learned" and not factor["warnings"]


def test_a_category_whose_images_form_a_chain_of_small_steps_is_no_set_of_copies():
    size, colour = np.linspace(0, 2, COUNT), np.arange(COUNT) % 5
    features = features_of(size, *np.eye(5)[colour].T, noise=0.01)
    pairs = world.pairs(300, np.random.default_rng(0), COUNT)
    rows = Judgements.of(pairs, np.where(np.equal(*colour[pairs].T), SAME, DIFFERENT), ["colour"])
    factor = first(probe_of(features, rows))
    assert factor["status"] == "learned" and not factor["warnings"]


def test_the_error_of_pairs_within_groups_is_that_of_the_groups_sums():
    groups = np.repeat(np.arange(50), 4)
    values = np.random.default_rng(0).standard_normal(50)[groups]
    error = validation.mean_and_error(np.c_[groups, groups], values)[1]
    assert error == pytest.approx(stats.sem(values[::4]), rel=0.06)


def with_camera(seed, agreement=0.9):
    rng = np.random.default_rng(seed)
    size = rng.standard_normal(COUNT)
    camera = (size > 0) == (rng.random(COUNT) < agreement)
    before, after = (
        features_of(0.4 * size, 0.8 * x, seed=seed) for x in np.outer([0, 1], np.ones(COUNT))
    )
    return size, camera, before, after, np.where(camera[:, None], after, before)


def test_an_ignored_camera_moves_no_code_and_another_gets_a_warning():
    shifts, warned = [], 0
    for seed in range(4):
        size, camera, before, after, features = with_camera(seed)
        plain, ignoring = (
            probe_of(
                features, judged(size, seed=seed, noise=1.0), ignore=x, camera=camera.astype(str)
            )
            for x in ((), ("camera",))
        )
        shifts.append(
            [np.mean(x.transform(after) - x.transform(before)) for x in (plain, ignoring)]
        )
        warned += "follows the column camera" in " ".join(first(plain)["warnings"])
        assert first(ignoring)["status"] in record.USEFUL
    followed, ignored = np.abs(shifts).mean(axis=0)
    assert followed > 0.35 and ignored < followed / 2
    assert warned >= 3


def test_columns_that_only_the_factor_explains_get_no_warning():
    rng = np.random.default_rng(0)
    size = rng.standard_normal(COUNT)
    columns = {
        "measured": size + 0.2 * rng.standard_normal(COUNT),
        "site": (size + rng.standard_normal(COUNT) > 0).astype(str),
        "id": np.arange(COUNT).astype(str),
        "gaps": np.where(rng.random(COUNT) < 0.5, np.nan, rng.random(COUNT)),
    }
    factor = first(probe_of(features_of(0.3 * size), judged(size), **columns))
    checks = {check["column"]: check for check in factor["columns"]}
    assert not factor["warnings"] and checks["measured"]["code"] > 0.7 and "id" not in checks


def test_a_factor_that_is_the_ignored_column_cannot_be_separated_from_it():
    size = np.random.default_rng(0).standard_normal(COUNT)
    factor = first(probe_of(features_of(0.3 * size), judged(size), ignore=("length",), length=size))
    assert factor["status"] == "not learned" and "length" in factor["headline"]
    assert "cannot be separated from length" in factor["warnings"][0]


def test_a_category_ignores_a_camera_too():
    rng = np.random.default_rng(0)
    kind = rng.integers(4, size=COUNT)
    camera = (kind < 2) == (rng.random(COUNT) < 0.95)
    looks = [0.6 * (kind == each) for each in range(4)]
    before, after = (features_of(*looks, np.full(COUNT, x)) for x in (0, 2))
    rows = Judgements.of(
        np.repeat(range(COUNT), 2), LABEL, ["kind"], classes=kind, levels=([*"abcd"],)
    )
    features = np.where(camera[:, None], after, before)
    plain, ignoring = (
        probe_of(features, rows, ignore=x, camera=camera.astype(str)) for x in ((), ("camera",))
    )
    moved = [
        np.linalg.norm((x.transform(after) - x.transform(before))[0]) for x in (plain, ignoring)
    ]
    assert moved[1] < moved[0] / 2 or moved[1] < 0.5


def together(seed, correlation):
    rng = np.random.default_rng(seed)
    a, b = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], COUNT).T
    return a, b, features_of(0.3 * a, 0.3 * b, seed=seed)


def test_codes_of_factors_that_go_together_lean_less_on_each_other_and_stay_correlated():
    found, (x, y, new) = [], together(50, 0)
    for seed in range(4):
        a, b, features = together(seed, 0.8)
        rows = judged(a, "a", seed=seed), judged(b, "b", seed=seed + 10)
        for probe in (probe_of(features, *rows, restrictive=each) for each in (False, True)):
            code = probe.transform(new)[:, 0]
            own, other = np.linalg.lstsq(np.c_[x, y], code - code.mean())[0]
            found.append(
                [other / own, np.corrcoef(code, x)[0, 1], np.corrcoef(probe.codes.T)[0, 1]]
            )
    plain, restricted = np.reshape(found, (4, 2, 3)).mean(axis=0)
    assert abs(restricted[0]) < plain[0] - 0.15 and restricted[1] > plain[1] - 0.02
    assert 0.4 < restricted[2] < plain[2]


def test_twins_are_neither_pulled_apart_nor_told_apart():
    told, losses = 0, []
    for seed in range(6):
        size, _, features = together(seed, 0)
        probe = probe_of(
            features, judged(size, "big", seed=seed), judged(-size, "small", seed=seed + 10)
        )
        separate = probe.design.values @ probe.joint.fits[0].weights[:, 0]
        losses.append(np.subtract(*np.corrcoef([size, separate, probe.codes[:, 0]])[0, 1:]))
        (pair,) = probe.verdict()["pairs"]
        told += pair["told_apart"]
    assert np.median(losses) < 0.01 and np.mean(losses) < 0.03
    assert not told and "not told apart" in record.closing(probe.verdict())[0]
    assert "without small" in first(probe)["next_step"]["sentence"]


def test_different_factors_are_told_apart_and_each_column_peaks_at_its_own_code():
    a, b, features = together(0, 0.3)
    verdict = probe_of(features, judged(a, "a"), judged(b, "b", seed=1)).verdict()
    assert verdict["pairs"][0]["told_apart"] and not verdict["duplicates"]
    for factor, other in zip(verdict["factors"], "ba", strict=True):
        assert factor["other_codes"][factor["name"]] == factor["accuracy"]
        assert factor["other_codes"][other]["high"] < factor["accuracy"]["low"]


def test_the_odds_of_two_are_a_ratio_of_gaussian_densities():
    a, b, features = together(0, 0.5)
    fits = probe_of(features, judged(a, "a", 30), judged(b, "b", 30, 1)).joint.fits
    (x, s), (y, t) = (fit.as_gaussian(30) for fit in fits)

    def density(r):
        covariance = np.block([[x @ x.T, r * x @ y.T], [r * y @ x.T, y @ y.T]]) + np.eye(60)
        return stats.multivariate_normal(cov=covariance).logpdf(np.r_[s, t])

    expected = max(density(0.3), density(0.7)) - density(1)
    assert restrictive.odds_of_two(*fits, 1) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("count", [25, 200])  # Fewer rows than columns, and more.
def test_a_fit_without_some_rows_is_near_one_that_never_had_them(count):
    size, _, features = together(0, 0)
    probe, gone = probe_of(features, judged(size, count=count)), np.arange(count) % 4 == 0
    (fit,), (factor,) = probe.joint.fits, probe.joint.factors
    np.testing.assert_allclose(fit.without(np.zeros(count, bool)), fit.weights, atol=2e-3)
    anew = factor.fit(probe.design, ~gone, fit).weights
    assert np.linalg.norm(fit.without(gone) - anew) < 0.5 * np.linalg.norm(fit.weights - anew)


def test_out_of_fold_codes_know_nothing_of_their_own_specimen():
    features, luck, which = specimens(0, count=30)
    probe = probe_of(features, judged(luck, count=600), specimen="plant", plant=which.astype(str))
    assert np.corrcoef(probe.codes[:, 0], luck)[0, 1] > 0.9
    assert np.corrcoef(probe.out_of_fold()[:, 0], luck)[0, 1] < 0.4


def test_chosen_pairs_are_alike_in_what_is_ignored_and_separate_rivals():
    a, b, features = together(0, 0.85)
    camera, rng = np.arange(COUNT) % 4, np.random.default_rng(0)
    rows = judged(a, "a"), judged(b, "b", seed=1)

    def chosen(probe):
        pairs = probe.choose("a", np.arange(COUNT), NO_PAIRS, rng)
        return np.array(list(itertools.islice(pairs, 160))).T

    i, j = chosen(probe_of(features, rows[0], ignore=("camera",), camera=camera.astype(str)))
    assert np.mean(camera[i] == camera[j]) > 0.6
    both = probe_of(features, *rows)
    gaps = [
        np.abs(np.subtract(*both.codes[chosen(x), 1])).mean()
        for x in (probe_of(features, rows[0]), both)
    ]
    assert gaps[1] > gaps[0]


@pytest.mark.parametrize(
    ("judges", "backwards"),
    [("aaab", "b"), ("aab", "b"), ("abcdefghij", "j"), ("aabbccd", "cd"), ("abc", "")],
)
def test_judges_with_the_scale_backwards_are_named(judges, backwards):
    size = np.random.default_rng(0).standard_normal(COUNT)
    features = features_of(size)
    rows = judged(size, judges=np.resize([*judges], 300))
    turned = np.isin(rows.judges, [*backwards])
    factor = first(probe_of(features, rows.replace(relations=rows.relations ^ turned)))
    assert "".join(judge["name"] for judge in factor["judges"] if judge["reversed"]) == backwards
    assert ("swapping their cells a and b" in factor["next_step"]["sentence"]) == bool(backwards)


def test_of_two_opposed_judges_one_is_named_though_nothing_is_learned():
    size, _, features = together(0, 0)
    rows = judged(size, judges=np.resize(["a", "b"], 300))
    factor = first(
        probe_of(features, rows.replace(relations=rows.relations ^ (rows.judges == "b")))
    )
    assert sum(judge["reversed"] for judge in factor["judges"]) == 1


@pytest.mark.parametrize("real", [True, False])
def test_a_sorted_order_is_tested_on_the_pairs_that_it_implies(real):
    size = np.random.default_rng(0).standard_normal(120)
    order = np.argsort(size) if real else np.arange(120)
    factor = first(
        probe_of(features_of(size), Judgements.of(np.c_[order[1:], order[:-1]], GREATER))
    )
    assert factor["status"] == ("learned" if real else "not learned")
    assert factor["judgements"] == 119 and "sorted order" in " ".join(factor["sentences"])


def test_answers_at_random_imply_no_order():
    rows = judged(np.zeros(COUNT), count=380)
    assert len(probe_of(features_of(np.zeros(COUNT)), rows).joint.factors[0].judgements) == 380


def test_accuracy_is_on_first_answers_and_reviewed_rows_are_not_doubted():
    size = np.random.default_rng(0).standard_normal(COUNT)
    features = features_of(size)
    right, slip = judged(size, noise=0, lines=np.arange(300) + 2), np.arange(300) < 45
    wrong = right.replace(relations=right.relations ^ slip)
    reviewed = right.replace(before_review=np.where(slip, wrong.relations, -1))
    before, after, clean = (first(probe_of(features, rows)) for rows in (wrong, reviewed, right))
    assert after["accuracy"]["value"] < clean["accuracy"]["value"] - 0.07
    assert any(x["line"] < 47 for x in before["mistakes"])
    assert all(x["line"] >= 47 for x in after["mistakes"])


def test_c_and_r_from_matched_pairs_equal_those_of_new_pairs():
    rng = np.random.default_rng(0)
    a, b, other = rng.standard_normal((3, 400))
    # Images i and i + 400 differ in a alone, and i and i + 800 in b alone.
    features = features_of(np.r_[a, other, a], np.r_[b, b, other], noise=2.5)
    rows = [judged(np.r_[a, other, a], "a"), judged(np.r_[b, b, other], "b", seed=1)]
    for k, sets in enumerate(np.eye(2, dtype=bool), 1):
        pairs = np.c_[np.arange(200), np.arange(200) + 400 * k]
        rows.append(Judgements.of(pairs, CHANGE, ["a", "b"], factors=sets))
    probe = probe_of(features, *rows)
    factor, new = first(probe), np.arange(200, 400)
    c, r = (
        1 - np.mean((probe.codes[new, k] - probe.codes[new + 800 - 400 * k, k]) ** 2) / 2
        for k in (0, 1)
    )
    assert factor["consistency"]["low"] < c < factor["consistency"]["high"] < 0.95
    assert factor["restrictiveness"]["low"] < r < factor["restrictiveness"]["high"]


def test_every_verdict_has_one_next_step_at_its_end():
    size, _, features = together(0, 0)
    for rows, action in (
        (judged(size, count=12), "judge"),
        (judged(size, count=100), "judge"),
        (judged(size, count=6000), "use"),
        (judged(np.zeros(COUNT), count=600), "rethink"),
        (Judgements.of([[0, 1]], SAME), "judge"),
    ):
        factor = first(probe_of(features, rows))
        assert factor["next_step"]["action"] == action
        assert [x.startswith("Next: ") for x in factor["sentences"]][::-1] == [True] + [False] * (
            len(factor["sentences"]) - 1
        )
