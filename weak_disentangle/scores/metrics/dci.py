"""Disentanglement, completeness and informativeness (Eastwood & Williams 2018)."""

import numpy as np
from scipy import special

from weak_disentangle.scores.metrics.sampling import PointSampler
from weak_disentangle.scores.score import Undefined


def dci(sampler: PointSampler) -> dict[str, float | Undefined]:
    from weak_disentangle.scores.metrics.boosting import boost  # Numba is slow to import.

    train, test = sampler.split()
    each = sampler.by_factor(train.factors.T)
    fits = [boost(train.codes, labels, test.codes, sampler.rng) for labels in each]
    importance = np.stack([fit.importance for fit in fits], axis=1)  # (D, K)
    predicted = np.stack([fit.predicted for fit in fits], axis=1)
    return {
        "dci_disentanglement": purity(importance, "factors that vary"),
        "dci_completeness": purity(importance.T, "codes"),
        "dci_informativeness": float(np.mean(predicted == test.factors)),
    }


def purity(importance: np.ndarray, columns: str) -> float | Undefined:
    """One minus each row's relative entropy, averaged with the rows' sums as weights."""
    if importance.shape[1] < 2:
        return Undefined(f"it needs at least 2 {columns}")
    if not importance.any():
        return 0.0
    shares = (importance + 1e-11) / (importance + 1e-11).sum(axis=1, keepdims=True)
    entropy = special.entr(shares).sum(axis=1) / np.log(importance.shape[1])
    return float(np.average(1 - entropy, weights=importance.sum(axis=1)))
