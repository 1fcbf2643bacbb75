"""One comparison of two groups, by prediction-powered inference (Angelopoulos et al. 2023).

    estimate = the mean prediction over all pairs that cross the groups
             + the mean of (answer - prediction) over those that were judged

Whatever the predictions get wrong is in both terms, and cancels. That needs two things: the judged
pairs are a random sample of all, and no pair's prediction has seen its answer. So every pair,
judged or not, belongs to a fold, and is predicted by codes that were fitted without that fold.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, special

from weak_disentangle.probe.contrast.groups import Crossing
from weak_disentangle.probe.contrast.intervals import PairMean, Uncertain, estimate

FOLDS = 10
FOLDS_OF_MANY, MANY = 4, 1000  # With so many rows a fit takes longer, and misses a quarter less.
RIDGE = 0.25  # On the slope and the offset that turn a gap in codes into a probability.
HELPFUL = 0.97  # Predictions are used if they leave at most this share of the answers' variance.


class CrossFit(NamedTuple):
    """The codes of one factor, fitted once without each fold of pairs."""

    slots: np.ndarray  # (N,) a pair's fold is the sum of its images' slots, modulo the folds.
    codes: np.ndarray  # (folds, N)

    @classmethod
    def of(
        cls, groups: np.ndarray, pairs: np.ndarray, codes_from: Callable[[np.ndarray], np.ndarray]
    ) -> Self:
        """`pairs` (n, 2) are those of all rows. `codes_from` fits to the rows of a mask (n,), and
        gives codes (N,). Rows inside one of the `groups` (N,) are never tested, so always train.
        """
        count = FOLDS if len(pairs) <= MANY else FOLDS_OF_MANY
        slots = np.random.default_rng(0).permutation(len(groups)) % count
        crosses = groups[pairs[:, 0]] != groups[pairs[:, 1]]
        folds = np.where(crosses, slots[pairs].sum(axis=1) % count, -1)
        return cls(slots, np.stack([codes_from(folds != fold) for fold in range(count)]))

    def gaps(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n,) each pair's fold, and (n,) its first image's code less its second's."""
        a, b = pairs.T
        folds = (self.slots[a] + self.slots[b]) % len(self.codes)
        return folds, self.codes[folds, a] - self.codes[folds, b]


class Powered(NamedTuple):
    joint: Uncertain  # From codes and judgements. It is `alone` if the codes do not help.
    alone: Uncertain  # From the judgements.
    codes_alone: float  # The share of pairs that the codes order so. It carries their bias.
    of_judging: float  # The part of the joint variance that more judgements would take away.
    worth: float  # How many times the judgements would be as precise without the codes.


def compare(
    crossing: Crossing,
    pairs: np.ndarray,
    answers: np.ndarray,
    fitted: CrossFit,
    clusterings: list[np.ndarray],
) -> Powered:
    """`pairs` (n, 2) are a random sample of `crossing`, and `answers` (n,) are 1 where the first
    has more, 0 where it has less, and 1/2 for a tie. Of the `clusterings`, each (N,), the one that
    leaves most doubt counts.
    """
    every, chances = crossing.listed
    weights = _balanced(np.log(crossing.weights(pairs)), chances @ np.log(crossing.weights(every)))

    def widest(judged: PairMean, *others: PairMean) -> Uncertain:
        found = (estimate(judged, clusters, others) for clusters in clusterings)
        return max(found, key=lambda one: float(np.ptp(one.interval())))

    (folds, gaps), (all_folds, all_gaps) = fitted.gaps(pairs), fitted.gaps(every)
    unit = np.sqrt(chances @ all_gaps**2) or 1
    offsets, slopes = _calibrate(gaps / unit, answers, folds, len(fitted.codes)).T
    said = PairMean(pairs, weights, answers)
    left = PairMean(
        pairs, weights, answers - special.expit(offsets[folds] + slopes[folds] * gaps / unit)
    )
    alone, by_codes = widest(said), float(chances @ (1 + np.sign(all_gaps)) / 2)
    before, after = (float(x.errors @ x.errors) for x in (said, left))
    if after >= HELPFUL * before or alone.unanimous:
        return Powered(alone, alone, by_codes, before, 1.0)
    predictions = special.expit(offsets[all_folds] + slopes[all_folds] * all_gaps / unit)
    joint = widest(left, PairMean(every, chances, predictions))
    # Where most pairs were judged there is little to predict, and the variance shows it.
    remaining = max(after, before - (alone.variance - joint.variance))
    return Powered(joint, alone, by_codes, after, before / remaining)


def _balanced(logs: np.ndarray, target: float) -> np.ndarray:
    """(n,) weights under which every specimen counts equally, however the pairs were drawn.

    `logs` are those of the probabilities that the pairs should have had. Drawn specimen by
    specimen they had them, and need equal weights. Drawn image by image they need weights in
    proportion. A file may mix the two, so the power between is the one that gives `logs` the mean
    that they should have.
    """

    def excess(power: float) -> float:
        return float(special.softmax(power * logs) @ logs - target)

    least, most = -0.25, 1.25
    if np.ptp(logs) < 1e-9 or excess(least) >= 0:
        return special.softmax(least * logs)
    return special.softmax(
        (most if excess(most) <= 0 else optimize.brentq(excess, least, most)) * logs
    )


def _calibrate(gaps: np.ndarray, answers: np.ndarray, folds: np.ndarray, count: int) -> np.ndarray:
    """(count, 2) the offset and slope of a logistic regression on the other folds' answers.

    The offset takes up what the codes wrongly give to a whole group, such as its camera.
    """
    x, inside = np.stack([np.ones_like(gaps), gaps], axis=1), folds != np.arange(count)[:, None]
    found = np.zeros((count, 2))
    for _ in range(10):  # Newton's method.
        p = special.expit(found @ x.T)
        slope = (inside * (answers - p)) @ x - RIDGE * found
        curvature = (x.T * (inside * p * (1 - p))[:, None]) @ x + RIDGE * np.eye(2)
        found += np.linalg.solve(curvature, slope[..., None])[..., 0]
    return found
