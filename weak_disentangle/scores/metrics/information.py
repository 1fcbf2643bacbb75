"""Metrics of mutual information: MIG (Chen et al. 2018) and modularity (Ridgeway & Mozer 2018)."""

import numpy as np
from scipy import special

from weak_disentangle.scores.metrics.sampling import PointSampler
from weak_disentangle.scores.score import Undefined

BINS = 20


def mig(sampler: PointSampler) -> dict[str, float]:
    """The mean gap between the two codes that say most about a factor, over its entropy."""
    codes, factors = sampler.points()
    information = mutual_information(discretize(codes), factors)
    return {"mig": float(np.mean(top_gap(information) / entropies(factors)))}


def modularity(sampler: PointSampler) -> dict[str, float]:
    """How far each code informs about one factor alone. A constant code counts 0."""
    sampler.need_factors(2)
    codes, factors = sampler.points()
    squared = mutual_information(discretize(codes), factors) ** 2
    best = squared.max(axis=1)
    rest = (squared.sum(axis=1) - best) / (factors.shape[1] - 1)
    shortfall = np.divide(rest, best, np.ones_like(best), where=best > 0)
    return {"modularity": float(np.mean(1 - shortfall))}


def top_gap(matrix: np.ndarray) -> np.ndarray:
    """(D, K) -> (K,): the best code's entry minus the second best's."""
    if len(matrix) < 2:
        raise Undefined("it compares the best two codes, and there is only one code")
    ordered = np.sort(matrix, axis=0)
    return ordered[-1] - ordered[-2]


def discretize(codes: np.ndarray) -> np.ndarray:
    """(n, D) -> the index of each code's equal-width bin. The maximum joins the last bin."""
    bins = [
        np.searchsorted(np.linspace(z.min(), z.max(), BINS + 1)[1:-1], z, side="right")
        for z in map(np.ascontiguousarray, codes.T)
    ]
    return np.array(bins).T  # So that each code's column is contiguous.


def mutual_information(classes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """(D, K) plug-in estimates in nats, from class indices (n, D) and (n, K)."""
    factors = np.asfortranarray(factors, np.intp)
    sizes = factors.max(axis=0) + 1
    joint = [
        [_entropy(z * n + s) for s, n in zip(factors.T, sizes, strict=True)] for z in classes.T
    ]
    information = entropies(classes)[:, None] + entropies(factors) - np.array(joint)
    return np.where(information > 1e-12, information, 0.0)


def entropies(classes: np.ndarray) -> np.ndarray:
    return np.array([_entropy(column) for column in classes.T])


def _entropy(classes: np.ndarray) -> float:
    return float(special.entr(np.bincount(classes) / len(classes)).sum())
