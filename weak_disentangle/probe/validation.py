"""How often codes agree with judgements about unseen images, and how sure that figure is."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from weak_disentangle.judgements.judgements import Judgements
from weak_disentangle.probe.folds import folds
from weak_disentangle.probe.joint import JointFit
from weak_disentangle.probe.questions.base import JudgedFactor
from weak_disentangle.scores.score import Score, proportion, score, undefined

FEWEST = 20  # Pairs to take an accuracy on; for a category, half as many of each answer.
FEWEST_GROUPS = 10  # Of specimens, or of other images that count as one.


class Trials(NamedTuple):
    """T pairs of unseen images."""

    pairs: np.ndarray  # (T, 2) images,
    groups: np.ndarray  # (T, 2) and their groups. Pairs that hold one group may err together.
    yes: np.ndarray  # (T,) bool: the answer.
    signal: np.ndarray  # (T,) what the codes say, as `Question.signal`.
    credit: np.ndarray  # (T,) from 0 to 1. Its mean is the accuracy.
    sides: np.ndarray  # (T,) as `Question.credit`.
    judges: np.ndarray  # (T,) names.

    def take(self, chosen: np.ndarray) -> "Trials":
        return Trials(*(column[chosen] for column in self))


class Validation(NamedTuple):
    trials: Trials
    size: float  # The mean number of judgements and labels that a fit had.


class Tested(NamedTuple):
    """One fold: rows to test on, and weights from fits that saw none of their groups."""

    rows: Judgements
    weights: dict[int, np.ndarray]  # By factor, before they are made restrictive.
    smaller: list[np.ndarray]  # The tested factor's, from shares of the fold's training rows.
    size: int  # How many those are in all.


class CrossValidation(NamedTuple):
    """Of factor k."""

    joint: JointFit
    k: int
    groups: np.ndarray  # (N,)
    folds: list[Tested]

    def trials(self, weights: Iterable[np.ndarray] | None = None) -> Trials:
        """Of other `weights` (R, codes), one for each fold, or else of the factor's own."""
        if weights is None:
            weights = (self.joint.restricted(self.k, fold.weights) for fold in self.folds)
        return self.trials_of(self.joint.design.values @ each for each in weights)

    def trials_of(self, codes: Iterable[np.ndarray]) -> Trials:
        tests = zip(codes, (fold.rows for fold in self.folds), strict=False)
        return try_codes(self.joint.factors[self.k], tests, self.groups)

    def curve(self, shares: Sequence[float]) -> list[Validation]:
        """For the `shares` that it was made with, and then for all. The pairs are the same."""
        size, found = float(np.mean([fold.size for fold in self.folds] or [0])), []
        for i, share in enumerate(shares):
            parts = (fold.weights | {self.k: fold.smaller[i]} for fold in self.folds)
            trials = self.trials(self.joint.restricted(self.k, each) for each in parts)
            found.append(Validation(trials, share * size))
        return [*found, Validation(self.trials(), size)]


def cross_validate(
    joint: JointFit,
    k: int,
    testable: Judgements,
    groups: np.ndarray,
    *,
    shares: Sequence[float] = (),
    others: Iterable[int] = (),
    quick: bool = False,
) -> CrossValidation:
    """Factor k's regularisation and blocks are chosen anew in every fold, unless it is `quick`.

    The `others`, and those that its code is rid of, are also fitted without the tested groups.
    """
    factor, design, found = joint.factors[k], joint.design, []
    others = {*others, *np.flatnonzero(joint.leaks[k]).tolist()} - {k}
    for train, test in folds(groups[factor.judgements.images], groups[testable.images]):
        whole = factor.fit(design, train, joint.fits[k] if quick else None)
        rows, places = np.flatnonzero(train), np.random.default_rng(0).permutation(train.sum())
        smaller = [factor.fit(design, rows[places < s * len(rows)], whole).weights for s in shares]
        unseen = np.isin(groups, groups[testable.images[test]])
        weights = joint.without(unseen, others) | {k: whole.weights}
        found.append(Tested(testable.take(test), weights, smaller, len(rows)))
    return CrossValidation(joint, k, groups, found)


def try_codes(
    factor: JudgedFactor, tests: Iterable[tuple[np.ndarray, Judgements]], groups: np.ndarray
) -> Trials:
    """Each of `tests` is codes (N, d), and rows that their fit never saw. Ties are left out."""
    question, parts = factor.question, []
    nothing = np.zeros((0, 1)), factor.judgements.take(slice(0))
    for codes, rows in (nothing, *tests):
        test = question.as_pairs(rows, factor.judgements)
        test = test.take(np.isin(test.relations, (question.yes, question.no)))
        yes, signal = test.relations == question.yes, question.signal(codes, test.images)
        credit, sides = question.credit(signal, yes)
        parts.append((test.images, groups[test.images], yes, signal, credit, sides, test.judges))
    trials = Trials(*map(np.concatenate, zip(*parts, strict=True)))
    return trials.take(~np.isnan(trials.credit))


def balanced_count(trials: Trials) -> int:
    """How many pairs there would be, were every side as rare as the rarest."""
    counts = np.unique(trials.sides, return_counts=True)[1]
    return int(counts.min() * len(counts)) if len(counts) else 0


def accuracy(trials: Trials) -> Score:
    """With Wilson's interval, for as many independent pairs as these are worth."""
    groups = len(np.unique(trials.groups))
    if balanced_count(trials) < FEWEST or groups < FEWEST_GROUPS:
        return undefined("too few judgements could be tested on images that a fit had not seen")
    value, error = mean_and_error(trials.groups, trials.credit, trials.sides)
    worth: float = min(balanced_count(trials), groups)
    if error > 0:
        worth = min(len(trials.credit), value * (1 - value) / error**2)
    return score(value, *proportion(value, max(int(worth), 1)), chance=0.5, ceiling=1)


def lead(first: Trials, second: Trials) -> tuple[float, float]:
    """How much more accurate one fit is than another on the same pairs, and the standard error."""
    return mean_and_error(first.groups, first.credit - second.credit, first.sides)


def implied_gain(whole: Trials, half: Trials) -> float:
    """What doubling the judgements did for the accuracy, told from how far the codes moved.

    The measured gain is mostly noise at a few hundred pairs. But what a fit on half lacks is
    unrelated to the truth, so its correlation with the judges is that of the whole fit, times
    its correlation with the whole fit. For Gaussians an accuracy is 1 - arccos(correlation) / pi.
    """
    if not (whole.signal.std() and half.signal.std()):
        return 0.0
    value, steady = whole.credit.mean(), np.corrcoef(whole.signal, half.signal)[0, 1]
    return float(value - 1 + np.arccos(steady * np.cos(np.pi * (1 - value))) / np.pi)


def mean_and_error(
    groups: np.ndarray, values: np.ndarray, sides: np.ndarray | None = None
) -> tuple[float, float]:
    """The mean of pairs' `values`, and its standard error when those that hold one group err
    together. With `sides`, it is the mean of each side's mean.

    That is the dyadic cluster-robust variance (Fafchamps and Gubert 2007), widened as by
    Student's t for few groups, and never less than that of independent pairs of groups.
    """
    sides = np.zeros(len(values)) if sides is None else sides
    _, side, counts = np.unique(sides, return_inverse=True, return_counts=True)
    means = np.bincount(side, values) / counts
    residuals = (values - means[side]) / counts[side]
    distinct, ends = np.unique(groups, return_inverse=True)
    across = ends[:, 0] != ends[:, 1]  # A pair within one group counts for it once.
    by_group = np.bincount(ends.ravel(), np.c_[residuals, residuals * across].ravel())
    pairs, which = np.unique(np.sort(ends, axis=1), axis=0, return_inverse=True)
    by_pair = np.bincount(which, residuals)
    twice = np.sum(by_pair[pairs[:, 0] != pairs[:, 1]] ** 2)
    variance = max(by_group @ by_group - twice, by_pair @ by_pair)
    count = max(len(distinct), 4)
    widening = np.sqrt(count / (count - 3)) * special.stdtrit(count - 1, 0.975) / 1.96
    return float(means.mean()), float(np.sqrt(variance) * widening)
