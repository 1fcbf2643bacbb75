"""The interval of a probability that is a weighted mean over pairs.

A pair belongs to two specimens, and pairs that share one err together. The variance is the dyadic
cluster-robust one, with three corrections for few specimens: each one's sum is enlarged for its
own pull on the mean, each group gets one imagined specimen more, and the quantile is Student's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

IMAGINED = 1 / 40  # The variance of an imagined specimen. It is 1/12 at most with no difference.


class PairMean(NamedTuple):
    """A weighted mean over pairs: an estimate, or one term of it."""

    pairs: np.ndarray  # (n, 2) images.
    weights: np.ndarray  # (n,) they sum to 1.
    values: np.ndarray  # (n,)

    @property
    def mean(self) -> float:
        return float(self.weights @ self.values)

    @property
    def errors(self) -> np.ndarray:
        return self.weights * (self.values - self.mean)


class Uncertain(NamedTuple):
    """An estimate of a probability."""

    value: float
    variance: float
    freedom: float  # Degrees of freedom.
    specimens: float  # What the smaller side is worth, in specimens of equal weight.
    unanimous: bool = False  # Every answer was the same, so that their variance says nothing.

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Student's interval for the log of the odds."""
        if self.unanimous:  # As when so many independent trials all succeed.
            share = ((1 - level) / 2) ** (1 / self.specimens)
            return self.value * share, self.value * share + 1 - share
        centre, error = self._log_odds()
        margin = special.stdtrit(self.freedom, (1 + level) / 2) * error
        low, high = special.expit([centre - margin, centre + margin]).tolist()
        return min(low, self.value), max(high, self.value)

    def p_value(self) -> float:
        """Two-sided, against one half: 1 less the level of the interval that just reaches it."""
        if self.unanimous:
            return 1.0 if self.value == 0.5 else min(1.0, 2 * 0.5**self.specimens)
        centre, error = self._log_odds()
        return float(2 * special.stdtr(self.freedom, -abs(centre) / error))

    def _log_odds(self) -> tuple[float, float]:
        """An estimate within a standard error of 0 or 1 is moved in: the odds end there."""
        error = np.sqrt(self.variance)
        value = np.clip(self.value, min(error, 0.5), max(1 - error, 0.5))
        return float(special.logit(value)), float(error / (value * (1 - value)))


def estimate(judged: PairMean, clusters: np.ndarray, others: Sequence[PairMean] = ()) -> Uncertain:
    """The sum of the means of `judged` and of `others`. `clusters` (N,) numbers the specimens."""
    count, parts = clusters.max() + 1, [judged, *others]
    ends = clusters[np.concatenate([part.pairs for part in parts])]
    errors = np.concatenate([part.errors for part in parts])
    sums, twice = _by_cluster(ends, errors, count), _counted_twice(ends, errors, count)
    own = ends[: len(judged.pairs)]
    pull = _by_cluster(own, judged.weights, count)
    squares = sums**2 / (1 - np.minimum(pull, 0.9))

    # Specimens that are first in their pairs, second, or both, are samples of their own.
    side = np.isin(np.arange(count), ends[:, 0]) + 2 * np.isin(np.arange(count), ends[:, 1])
    mass, crowding = np.bincount(side, pull), np.bincount(side, pull**2)
    present = mass > 0
    sizes = mass[present] ** 2 / crowding[present]
    by_side = np.bincount(side, squares)[present] + IMAGINED * crowding[present] / sizes
    independent = float(judged.errors @ judged.errors) + IMAGINED / len(own) ** 2
    variance = max(by_side.sum() - twice, independent)
    # Satterthwaite's rule. Both sides hold what is counted twice, so its doubt is taken out once.
    doubt = np.sum(by_side**2 / np.maximum(sizes - 1, 1))
    freedom = max(variance, by_side.max()) ** 2 / max(doubt - twice**2 / len(own), doubt / 2)

    smaller = min(1 / np.sum(np.bincount(end, judged.weights) ** 2) for end in own.T)
    value = float(np.clip(sum(part.mean for part in parts), 0, 1))
    unanimous = not others and bool(np.ptp(judged.values) == 0)
    value = float(judged.values[0]) if unanimous else value
    return Uncertain(value, float(variance), max(float(freedom), 1), float(smaller), unanimous)


def _by_cluster(ends: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(count,) the sum over the pairs that each cluster is in. One within it counts once."""
    first, second = ends.T
    return np.bincount(first, values, count) + np.bincount(
        second, values * (first != second), count
    )


def _counted_twice(ends: np.ndarray, errors: np.ndarray, count: int) -> float:
    """The square of the errors between two clusters is in the square of each one's sum."""
    low, high = np.minimum(*ends.T), np.maximum(*ends.T)
    cells = low.astype(np.int64) * count + high
    if count**2 > 8 * len(cells):  # Too sparse for a place each.
        cells = np.unique(cells, return_inverse=True)[1]
    sums = np.bincount(cells, errors * (low != high))
    return float(sums @ sums)
