"""How often codes agree with judgements about unseen images, and how sure that figure is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from weak_disentangle.probe.basis import Design
from weak_disentangle.probe.categories import closer, distances
from weak_disentangle.probe.evidence import DIFFERENT, GREATER, LESS, SAME, Evidence
from weak_disentangle.probe.fitting import fit
from weak_disentangle.probe.folds import folds
from weak_disentangle.scores.score import Score, proportion, score, undefined

FEWEST = 20  # Pairs to take an accuracy on; for a category, half as many of each answer.
FEWEST_REPEATS = 10


class Trials(NamedTuple):
    """T pairs of unseen images."""

    pairs: np.ndarray  # (T, 2)
    gaps: np.ndarray  # (T,) between the two images' codes: a difference, or a distance.
    credit: np.ndarray  # (T,) from 0 to 1. Its mean is the accuracy, and chance is one half.
    sides: np.ndarray  # (T,) the answer if the factor is a category. All alike if not.
    judges: np.ndarray  # (T,) str, empty for none.

    @classmethod
    def join(cls, parts: Sequence["Trials"]) -> "Trials":
        none = cls(np.zeros((0, 2), int), np.zeros(0), np.zeros(0), np.zeros(0), np.zeros(0, str))
        return cls(*map(np.concatenate, zip(none, *parts, strict=True)))


class Validation(NamedTuple):
    trials: Trials
    size: float  # The mean number of judgements and labels that a fit had.


def try_codes(codes: np.ndarray, test: Evidence, strangers: bool) -> Trials:
    """An ordered factor's codes (N, 1) must put the greater image higher; ties are left out. Those
    of a category must put pairs called same closer than those called different, or `strangers`.
    """
    test = test.with_strangers() if strangers and not test.ordered else test.as_pairs()
    if test.ordered:
        test = test.take(np.isin(test.answers, (GREATER, LESS)))
        gaps, sides = codes[test.pairs[:, 0], 0] - codes[test.pairs[:, 1], 0], np.zeros(len(test))
        credit = (1 + np.sign(np.where(test.answers == GREATER, gaps, -gaps))) / 2
    elif len(np.unique(test.answers)) == 2:
        gaps, sides = distances(codes, test.pairs), test.answers
        credit = closer(gaps, test.answers == SAME)
    else:
        return Trials.join([])
    judges = np.full(len(test), "") if test.judges is None else test.judges.astype(str)
    return Trials(test.pairs, gaps, credit, sides, judges)


def cross_validate(
    design: Design, evidence: Evidence, shares: Sequence[float] = ()
) -> list[Validation]:
    """Of fits on `shares` of each fold's training side, and last on all of it. The pairs tried are
    the same in each. Regularisation and blocks are chosen anew in every fold.
    """
    trials: list[list[Trials]] = [[] for _ in range(len(shares) + 1)]
    sizes = []
    for train, test in folds(evidence):
        whole = fit(design, train)
        places = np.random.default_rng(0).permutation(len(train))
        smaller = [fit(design, train.take(places < s * len(train)), whole) for s in shares]
        for found, one in zip(trials, [*smaller, whole], strict=True):
            found.append(try_codes(design.values @ one.weights, test, evidence.lacks_different))
        sizes.append(len(train))
    size = float(np.mean(sizes or [0]))
    return [Validation(Trials.join(t), s * size) for t, s in zip(trials, [*shares, 1], strict=True)]


def accuracy(trials: Trials) -> Score:
    """With Wilson's interval, for as many independent pairs as these are worth."""
    counts = np.unique(trials.sides, return_counts=True)[1]
    if not len(counts) or counts.min() * len(counts) < FEWEST:
        return undefined("too few judgements could be tested on images that a fit had not seen")
    value, error = mean_and_error(trials.pairs, trials.credit, trials.sides)
    worth = min(counts.min() * len(counts), len(np.unique(trials.pairs)) / 2)
    if error > 0:
        worth = min(len(trials.credit), value * (1 - value) / error**2)
    return score(value, *proportion(value, max(int(worth), 1)), chance=0.5, ceiling=1)


def lead(first: Trials, second: Trials) -> tuple[float, float]:
    """How much more accurate one fit is than another on the same pairs, and the standard error."""
    return mean_and_error(first.pairs, first.credit - second.credit, first.sides)


def implied_gain(whole: Trials, half: Trials) -> float:
    """What doubling the judgements did for the accuracy, told from how far the codes moved.

    The measured gain is mostly noise at a few hundred pairs. But what a fit on half lacks is
    unrelated to the truth, so its correlation with the judges is that of the whole fit, times
    its correlation with the whole fit. For Gaussians an accuracy is 1 - arccos(correlation) / pi.
    """
    if not (whole.gaps.std() and half.gaps.std()):
        return 0.0
    value, steady = whole.credit.mean(), np.corrcoef(whole.gaps, half.gaps)[0, 1]
    return float(value - 1 + np.arccos(steady * np.cos(np.pi * (1 - value))) / np.pi)


def mean_and_error(pairs: np.ndarray, credit: np.ndarray, sides: np.ndarray) -> tuple[float, float]:
    """The mean credit, and its standard error when pairs that hold one image err together.

    That is the dyadic cluster-robust variance (Fafchamps and Gubert 2007), widened as by
    Student's t for few images, and never less than that of independent pairs.
    """
    _, side, counts = np.unique(sides, return_inverse=True, return_counts=True)
    means = np.bincount(side, credit) / counts
    residuals = (credit - means[side]) / counts[side]
    images, ends = np.unique(pairs, return_inverse=True)
    by_image = np.bincount(ends.ravel(), np.repeat(residuals, 2))
    by_pair = np.bincount(_distinct(ends)[1], residuals)
    variance = max(by_image @ by_image - by_pair @ by_pair, by_pair @ by_pair)
    count = max(len(images), 4)
    widening = np.sqrt(count / (count - 3)) * special.stdtrit(count - 1, 0.975) / 1.96
    return float(means.mean()), float(np.sqrt(variance) * widening)


def agreement(evidence: Evidence) -> Score:
    """How often two votes on one pair agree. As in the accuracy, a ranking's ties are left out."""
    answers = (GREATER, LESS) if evidence.ordered else (SAME, DIFFERENT)
    counted = np.isin(evidence.answers, answers)
    pairs, yes = evidence.pairs[counted], evidence.answers[counted] == answers[0]
    if evidence.ordered:
        yes = yes == (pairs[:, 0] < pairs[:, 1])
    distinct, which = _distinct(pairs)
    votes, ayes = np.bincount(which), np.bincount(which, yes)
    repeated = votes > 1
    # A file of share rows alone holds no dissent: it has no way to.
    if repeated.sum() < FEWEST_REPEATS or (yes.all() and not evidence.ordered):
        return undefined("too few pairs were judged twice")
    votes, ayes = votes[repeated], ayes[repeated]
    credit = 1 - 2 * ayes * (votes - ayes) / (votes * (votes - 1))
    value, error = mean_and_error(distinct[repeated], credit, np.zeros(len(credit)))
    worth = value * (1 - value) / error**2 if error > 1e-9 else len(credit)
    return score(value, *proportion(value, max(int(worth), 1)), chance=0.5, ceiling=1)


def _distinct(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different pairs, whichever image is first, and the place of each row among them."""
    return np.unique(np.sort(pairs, axis=1), axis=0, return_inverse=True)
