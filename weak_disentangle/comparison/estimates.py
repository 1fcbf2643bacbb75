"""A score over seeds: its mean or median, the 95% interval, and whether two settings differ."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import scipy  # Its submodules load on first use, and scipy.stats takes a second.

from weak_disentangle.scores.score import margin

# With five seeds, even their whole range holds the median only 94% of the time.
FEWEST_SEEDS = {"mean": 2, "median": 6}


class Estimate(TypedDict):
    value: float
    low: float | None  # None with too few seeds.
    high: float | None
    values: list[float]  # One for each seed on which the score is defined.
    best: bool


def estimate(values: Sequence[float], statistic: str) -> Estimate:
    """The mean with Student's interval, or the median with that of the order statistics."""
    value = float(np.mean(values) if statistic == "mean" else np.median(values))
    low = high = None
    if len(values) >= FEWEST_SEEDS[statistic]:
        if statistic == "mean":
            half = margin(np.array(values))
            low, high = value - half, value + half
        else:
            low, high = map(float, scipy.stats.quantile_test(values).confidence_interval(0.95))
    return Estimate(value=value, low=low, high=high, values=list(values), best=False)


def differ(first: Sequence[float], second: Sequence[float], statistic: str) -> bool:
    """At 5%, two-sided: by Welch's test for means, and by Mann and Whitney's for medians."""
    if min(len(first), len(second)) < 2 or np.ptp([*first, *second]) < 1e-9:
        return False
    if statistic == "median":
        return bool(scipy.stats.mannwhitneyu(first, second).pvalue < 0.05)
    counts = np.array([len(first), len(second)])
    errors = np.array([np.var(first, ddof=1), np.var(second, ddof=1)]) / counts  # Squared.
    gap = abs(np.mean(first) - np.mean(second))
    if not errors.any():  # The seeds of each agree exactly, and the two do not.
        return True
    freedom = errors.sum() ** 2 / np.sum(errors**2 / (counts - 1))
    return bool(gap > scipy.special.stdtrit(freedom, 0.975) * np.sqrt(errors.sum()))
