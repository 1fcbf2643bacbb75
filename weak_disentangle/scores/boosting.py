"""The gradient boosting that DCI is defined by, with the trees of all classes grown at once.

The algorithm is that of scikit-learn's default `GradientBoostingClassifier`: squared-error
splits, Newton leaves, ties between codes broken at random. Histogram libraries weight their splits
by the Hessian instead, which changes the importances. The one approximation here is that a code
has at most `THRESHOLDS` places to split, so that one sparse product sums every tree's histogram.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from weak_disentangle.scores.classifiers import merge_repeats

ROUNDS, DEPTH, RATE = 100, 3, 0.1
THRESHOLDS = 255
_TREES = 32  # Grown together. More would not fit the processor's cache.


class Fit(NamedTuple):
    importance: np.ndarray  # (D,) sums to 1, or is all 0 if no code can be split.
    predicted: np.ndarray  # (m,) the class of each test point.


class _Binned(NamedTuple):
    bins: np.ndarray  # (D, n + m) uint8: training points, then test points.
    members: sparse.csc_array  # (B * D, n) which training points lie in each bin of each code.
    weights: np.ndarray  # (n, 1) how often each training point was drawn.
    sizes: np.ndarray  # (B, D, 1) the weight in each bin and those below it.


def boost(codes: np.ndarray, labels: np.ndarray, test: np.ndarray, rng: np.random.Generator) -> Fit:
    """Fits `labels` (n,) from `codes` (n, D), and predicts them for `test` (m, D)."""
    codes, labels, counts = merge_repeats(codes, labels)
    classes, labels = np.unique(labels, return_inverse=True)
    test, repeated = np.unique(test, axis=0, return_inverse=True)
    data, n = _bin(codes, labels, counts, test), len(codes)
    prior = np.log(np.bincount(labels, counts)).astype(np.float32)
    logits = np.tile(prior[:, None], (1, n + len(test)))  # (C, n + m)
    targets = labels == np.arange(len(classes))[:, None]
    # Two classes have one logit between them, and so one tree a round.
    first, rate = (1, RATE) if len(classes) == 2 else (0, RATE * (1 - 1 / len(classes)))
    importance = np.zeros(codes.shape[1])
    for _ in range(ROUNDS):
        p = np.exp(np.maximum(logits[:, :n] - logits[:, :n].max(axis=0), -40))
        p /= p.sum(axis=0)
        for start in range(first, len(classes), _TREES):
            some = slice(start, start + _TREES)
            residual = (targets[some] - p[some]) * data.weights.T
            leaves, gains = _grow(data, np.ascontiguousarray(residual.T), rng)
            curvature = p[some] * (1 - p[some]) * data.weights.T
            logits[some] += _newton_steps(leaves, residual, curvature, rate)
            importance += gains
    predicted = classes[logits[:, n:].argmax(axis=0)][repeated.ravel()]
    return Fit(importance / (importance.sum() or 1), predicted)


def _grow(
    data: _Binned, residual: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One tree per column of `residual` (n, T): each point's leaf (T, n + m), and gains (D,)."""
    (n, trees), codes = residual.shape, len(data.bins)
    node = np.zeros((trees, data.bins.shape[1]), np.uint8)
    gains = np.zeros(codes)
    level = [(_running_sums(data.members, residual, codes), data.sizes)]
    for depth in range(DEPTH):
        right = np.zeros(node.shape, bool)
        for number, (sums, sizes) in enumerate(level):
            code, threshold, gain = _best_splits(sums, sizes, rng)
            right |= (node == number) & (data.bins[code] > threshold[:, None])
            gains += np.bincount(code, gain, codes)
        node += node + right
        if depth + 1 < DEPTH:
            by_point, parents, level = np.ascontiguousarray(node[:, :n].T), level, []
            for number, (sums, sizes) in enumerate(parents):
                inside = (by_point == 2 * number).astype(np.float32)
                left_sums = _running_sums(data.members, inside * residual, codes)
                left_sizes = _running_sums(data.members, inside * data.weights, codes)
                level += [(left_sums, left_sizes), (sums - left_sums, sizes - left_sizes)]
    return node, gains


def _running_sums(members: sparse.csc_array, values: np.ndarray, codes: int) -> np.ndarray:
    """(n, T) -> (B, D, T): the sum of `values` over the points at or below each bin."""
    sums = (members @ values).reshape(-1, codes, values.shape[1])
    if sums[0].size < 100:
        return np.cumsum(sums, axis=0, out=sums)
    for below, row in zip(sums, sums[1:], strict=False):  # Unlike cumsum, this is vectorised.
        row += below
    return sums


def _best_splits(
    sums: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """For one node of each tree: the code, the last bin on the left, and the fall in error."""
    total = sizes[-1]
    balance = sizes * (total - sizes)
    gain = sums - sizes * (sums[-1] / np.maximum(total, 1))
    gain *= gain
    gain *= balance > 0
    gain /= np.maximum(balance, 1)
    best = gain.max(axis=0) * total  # (D, T)
    code = np.argmax(best * (1 + 1e-5 * rng.random(best.shape)), axis=0)  # Ties fall at random.
    trees = np.arange(len(code))
    gained = best[code, trees]
    threshold = np.where(gained > 0, gain[:, code, trees].argmax(axis=0), THRESHOLDS)
    return code, threshold.astype(np.uint8), gained


def _newton_steps(
    leaves: np.ndarray, residual: np.ndarray, curvature: np.ndarray, rate: float
) -> np.ndarray:
    """(T, n + m) what each tree adds to each point's logit."""
    (trees, n), width = residual.shape, 2**DEPTH
    index = leaves + np.arange(0, trees * width, width)[:, None]
    trained = index[:, :n].ravel()
    top, bottom = (np.bincount(trained, x.ravel(), trees * width) for x in (residual, curvature))
    steps = np.divide(rate * top, bottom, np.zeros(len(top)), where=bottom > 0)
    return steps.astype(np.float32).take(index)


def _bin(codes: np.ndarray, labels: np.ndarray, counts: np.ndarray, test: np.ndarray) -> _Binned:
    n, width = codes.shape
    bins = np.stack(
        [
            np.searchsorted(_thresholds(z, labels), np.concatenate([z, other]))
            for z, other in zip(codes.T, test.T, strict=True)
        ]
    )
    cells = (bins[:, :n].T * width + np.arange(width)).ravel()
    members = sparse.csc_array(
        (np.ones(len(cells), np.float32), cells, np.arange(n + 1) * width),
        shape=((bins.max() + 1) * width, n),
    )
    weights = counts.astype(np.float32)[:, None]
    return _Binned(bins.astype(np.uint8), members, weights, _running_sums(members, weights, width))


def _thresholds(z: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Where one code may be split: at the edges of long runs of one class, and at quantiles.

    Quantiles alone would cut through classes that the code separates perfectly.
    """
    order = np.argsort(z, kind="stable")
    z, labels = z[order], labels[order]
    cuts = np.flatnonzero(z[1:] > z[:-1])  # Between this place and the next.
    if len(cuts) > THRESHOLDS:
        edges = np.flatnonzero(labels[1:] != labels[:-1])
        runs = np.diff(edges, prepend=-1, append=len(z) - 1)
        length = runs[1:] + runs[:-1]
        longest = np.argsort(-length, kind="stable")[: THRESHOLDS * 3 // 4]
        clean = edges[longest[length[longest] > len(z) / THRESHOLDS / 2]]
        even = np.linspace(0, len(cuts) - 1, THRESHOLDS - len(clean)).round().astype(int)
        cuts = np.union1d(np.intersect1d(clean, cuts), cuts[even])
    return (z[cuts] + z[cuts + 1]) / 2
