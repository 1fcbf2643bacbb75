"""How often codes agree with judgements about unseen images, and how sure that figure is."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from weak_disentangle.judgements.judgements import Judgements
from weak_disentangle.probe.basis import Design
from weak_disentangle.probe.folds import folds
from weak_disentangle.probe.questions.base import JudgedFactor
from weak_disentangle.scores.score import Score, proportion, score, undefined

FEWEST = 20  # Pairs to take an accuracy on; for a category, half as many of each answer.
FEWEST_REPEATS = 10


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


def cross_validate(
    design: Design,
    factor: JudgedFactor,
    testable: Judgements,
    groups: np.ndarray,
    shares: Sequence[float] = (),
) -> list[Validation]:
    """Of fits on `shares` of each fold's training side, and last on all of it. The pairs tried are
    the same in each. Regularisation and blocks are chosen anew in every fold.
    """
    tests: list[list[tuple[np.ndarray, Judgements]]] = [[] for _ in range(len(shares) + 1)]
    sizes = []
    for train, test in folds(groups[factor.judgements.images], groups[testable.images]):
        whole, rows = factor.fit(design, train), np.flatnonzero(train)
        places = np.random.default_rng(0).permutation(len(rows))
        smaller = [factor.fit(design, rows[places < s * len(rows)], whole) for s in shares]
        for found, one in zip(tests, [*smaller, whole], strict=True):
            found.append((design.values @ one.weights, testable.take(test)))
        sizes.append(len(rows))
    size = float(np.mean(sizes or [0]))
    each = zip(tests, [*shares, 1], strict=True)
    return [Validation(try_codes(factor, t, groups), s * size) for t, s in each]


def balanced_count(trials: Trials) -> int:
    """How many pairs there would be, were every side as rare as the rarest."""
    counts = np.unique(trials.sides, return_counts=True)[1]
    return int(counts.min() * len(counts)) if len(counts) else 0


def accuracy(trials: Trials) -> Score:
    """With Wilson's interval, for as many independent pairs as these are worth."""
    if balanced_count(trials) < FEWEST:
        return undefined("too few judgements could be tested on images that a fit had not seen")
    value, error = mean_and_error(trials.groups, trials.credit, trials.sides)
    worth = min(balanced_count(trials), len(np.unique(trials.groups)) / 2)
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


def agreement(factor: JudgedFactor) -> Score:
    """How often two votes on one pair agree. As in the accuracy, a ranking's ties are left out."""
    question, rows = factor.question, factor.judgements.as_first()
    rows, ordered = (
        rows.take(np.isin(rows.relations, (question.yes, question.no))),
        question.kind == "ordered",
    )
    pairs, yes = rows.images, rows.relations == question.yes
    if ordered:
        yes = yes == (pairs[:, 0] < pairs[:, 1])
    distinct, which = _distinct(pairs)
    votes, ayes = np.bincount(which), np.bincount(which, yes)
    repeated = votes > 1
    # A file of share rows alone holds no dissent: it has no way to.
    if repeated.sum() < FEWEST_REPEATS or (yes.all() and not ordered):
        return undefined("too few pairs were judged twice")
    votes, ayes = votes[repeated], ayes[repeated]
    credit = 1 - 2 * ayes * (votes - ayes) / (votes * (votes - 1))
    value, error = mean_and_error(distinct[repeated], credit, np.zeros(len(credit)))
    worth = value * (1 - value) / error**2 if error > 1e-9 else len(credit)
    return score(value, *proportion(value, max(int(worth), 1)), chance=0.5, ceiling=1)


def _distinct(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different pairs, whichever image is first, and the place of each row among them."""
    return np.unique(np.sort(pairs, axis=1), axis=0, return_inverse=True)
