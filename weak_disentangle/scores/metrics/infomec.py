"""InfoMEC (Hsu et al. 2023): modularity, compactness and explicitness, with no bins."""

import numpy as np
from scipy import special

from weak_disentangle.scores.codes import standardizer, varies
from weak_disentangle.scores.metrics.classifiers import fit_logistic, merge_repeats
from weak_disentangle.scores.metrics.information import entropies, mutual_information
from weak_disentangle.scores.metrics.sampling import PointSampler
from weak_disentangle.scores.score import Undefined

NEIGHBOURS = 10
_MOST_LEVELS = 256  # A code with more values than this is continuous.
_MOST_COLUMNS = 2048  # Of one-hot codes.


def info_mc(sampler: PointSampler) -> dict[str, float | Undefined]:
    """InfoM and InfoC. No row is drawn twice: its copies would be its nearest neighbours."""
    codes, factors = sampler.distinct_points()
    if not varies(codes).any():
        return {"infom": 0.0, "infoc": 0.0}
    levels, discrete = _levels(codes)
    if not discrete.all():  # A user's table may hold copies too.
        codes, factors, _ = merge_repeats(codes, factors)
        levels = _levels(codes)[0]
    span = np.ptp(codes, axis=0)
    active = span > (0 if discrete.all() else span.max() / 20)
    information = np.zeros((codes.shape[1], factors.shape[1]))
    if (counted := active & discrete).any():
        information[counted] = mutual_information(levels[:, counted], factors)
    for d in np.flatnonzero(active & ~discrete):
        sampler.progress(f"code {d + 1} of {codes.shape[1]}")
        z = standardizer(codes[:, [d]])(codes[:, [d]])[:, 0]
        z += 1e-10 * sampler.rng.standard_normal(len(z))  # Breaks ties.
        information[d] = [neighbour_information(z, s) for s in factors.T]
    normalised = information[active] / entropies(factors)
    return {
        "infom": _concentration(normalised, "factors that vary"),
        "infoc": _concentration(normalised.T, "active codes"),
    }


def info_e(sampler: PointSampler) -> dict[str, float]:
    """InfoE: the share of each factor's entropy that a linear classifier on all codes removes."""
    codes, factors = sampler.distinct_points()
    levels, discrete = _levels(codes)
    if discrete.all() and np.sum(levels.max(axis=0) + 1) <= _MOST_COLUMNS:
        features = np.hstack([np.eye(column.max() + 1)[column] for column in levels.T])
    else:
        features = standardizer(codes)(codes)
    removed = []
    for column in sampler.by_factor(factors.T):
        _, labels, sizes = np.unique(column, return_inverse=True, return_counts=True)
        balanced = len(labels) / (len(sizes) * sizes[labels])
        chances = fit_logistic(features, labels, balanced, c=np.inf).predict_proba(features)
        losses = -np.log(np.maximum(chances[np.arange(len(labels)), labels], 1e-15))
        removed.append(1 - losses.mean() / np.log(len(sizes)))
    return {"infoe": float(np.mean(removed))}


def neighbour_information(z: np.ndarray, labels: np.ndarray) -> float:
    """I(z; s) by Ross 2014, as scikit-learn's `mutual_info_classif`, but by sorting alone."""
    paired = np.bincount(labels)[labels] > 1
    if not paired.any():
        return 0.0
    order = np.lexsort((z[paired], labels[paired]))
    z, labels = z[paired][order], labels[paired][order]
    size = np.bincount(labels)[labels]
    k = np.minimum(NEIGHBOURS, size - 1)
    # On a line, a point and its k nearest of the same class fill some window of k + 1 places.
    radius = np.full(len(z), np.inf)
    for back in range(NEIGHBOURS + 1):
        start = np.arange(len(z)) - back
        low, high = np.maximum(start, 0), np.clip(start + k, 0, len(z) - 1)
        fits = (back <= k) & (high - low == k) & (labels[low] == labels) & (labels[high] == labels)
        radius = np.where(fits, np.minimum(radius, np.maximum(z - z[low], z[high] - z)), radius)
    everyone, inside = np.sort(z), radius - 1e-14  # Strictly nearer than the k-th neighbour.
    within = np.searchsorted(everyone, z + inside, "right") - np.searchsorted(everyone, z - inside)
    terms = special.digamma(k) - special.digamma(size) - special.digamma(np.maximum(within, 1))
    return max(0.0, float(special.digamma(len(z)) + terms.mean()))


def _levels(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rank (n, D) of each value among its code's, and (D,) which codes are discrete."""
    levels = np.stack([np.unique(z, return_inverse=True)[1] for z in codes.T], axis=1)
    return levels, levels.max(axis=0) < min(_MOST_LEVELS, len(codes) / 2)


def _concentration(information: np.ndarray, columns: str) -> float | Undefined:
    """The mean share of a row held by its largest entry, from 0 if even to 1. Empty rows are 0."""
    count = information.shape[1]
    if count < 2:
        return Undefined(f"it needs at least 2 {columns}")
    total = information.sum(axis=1)
    share = np.divide(information.max(1), total, np.full(len(total), 1 / count), where=total > 0)
    return float((share.mean() - 1 / count) / (1 - 1 / count))
