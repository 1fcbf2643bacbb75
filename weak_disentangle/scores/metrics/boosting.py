"""The gradient boosting that DCI is defined by: scikit-learn's default classifier, made quick.

Every code and every threshold is tried, as there. The time is saved by sorting each code once,
not at every node, and by splitting all the nodes of a level in one pass. Histogram libraries are
no substitute: they bin the codes and weight splits by the Hessian, which moves the importances.
"""

import concurrent.futures
from collections.abc import Callable
from typing import NamedTuple

import joblib
import numba
import numpy as np

from weak_disentangle.scores.metrics.classifiers import merge_repeats

ROUNDS, DEPTH, RATE = 100, 3, 0.1
_NODES = 2 ** (DEPTH + 1)  # Numbered as a heap: the root is 1, and node i has 2i and 2i + 1.


class Boosted(NamedTuple):
    importance: np.ndarray  # (D,) sums to 1, or is all 0 if no code can be split.
    predicted: np.ndarray  # (m,) the class of each test point.


def boost(
    codes: np.ndarray, labels: np.ndarray, test: np.ndarray, rng: np.random.Generator
) -> Boosted:
    """Fits `labels` (n,) from `codes` (n, D), and predicts them for `test` (m, D)."""
    codes, labels, weights = merge_repeats(codes, labels)
    classes, labels = np.unique(labels, return_inverse=True)
    test, repeated = np.unique(test, axis=0, return_inverse=True)
    n, width = codes.shape
    points = np.ascontiguousarray(np.vstack([codes, test]).T, np.float64)  # (D, n + m)
    order = np.argsort(points[:, :n], axis=1, kind="stable").astype(np.uint32)
    ordered = order, np.take_along_axis(points, order, axis=1), weights[order]
    logits = np.tile(np.log(np.bincount(labels, weights))[:, None], (1, n + len(test)))
    # Two classes have one logit between them, and so one tree a round.
    first, rate = (1, RATE) if len(classes) == 2 else (0, RATE * (1 - 1 / len(classes)))
    gains = np.zeros((len(classes), width))
    residual, tiebreak = np.empty((len(classes), n)), np.empty((len(classes), _NODES, width))

    def grow(trees: np.ndarray) -> None:
        for c in trees:
            _add_tree(
                points, *ordered, weights, residual[c], tiebreak[c], rate, logits[c], gains[c]
            )

    shares = np.array_split(np.arange(first, len(classes)), min(joblib.cpu_count(), 8))
    with concurrent.futures.ThreadPoolExecutor(len(shares)) as pool:
        for _ in range(ROUNDS):
            _set_residual(residual, logits[:, :n], labels)
            rng.random(out=tiebreak)
            list((pool.map if len(shares) > 1 else map)(grow, shares))
    predicted = classes[logits[:, n:].argmax(axis=0)][repeated.ravel()]
    return Boosted(gains.sum(axis=0) / (gains.sum() or 1), predicted)


def _set_residual(residual: np.ndarray, logits: np.ndarray, labels: np.ndarray) -> None:
    """Writes onehot - softmax, (C, n)."""
    np.subtract(logits, logits.max(axis=0), out=residual)
    np.exp(np.maximum(residual, -300, out=residual), out=residual)  # Denormal squares are slow.
    residual /= -residual.sum(axis=0)
    residual[labels, np.arange(len(labels))] += 1


def _compiled(function: Callable) -> Callable:
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # Nowhere to keep the machine code.
        return numba.njit(nogil=True, error_model="numpy")(function)


@_compiled
def _add_tree(
    points: np.ndarray,  # (D, n + m) training points, then test points.
    order: np.ndarray,  # (D, n) the training points in the order of each code,
    values: np.ndarray,  # (D, n) their values,
    counts: np.ndarray,  # (D, n) and their weights.
    weights: np.ndarray,  # (n,) how often each was drawn.
    residual: np.ndarray,  # (n,)
    tiebreak: np.ndarray,  # (nodes, D) uniform numbers, which choose between equally good codes.
    rate: float,
    logits: np.ndarray,  # (n + m,) the tree's Newton steps are added here,
    gains: np.ndarray,  # (D,) and each split's fall in squared error here.
) -> None:
    n = len(weights)
    node, centred = np.ones(len(logits), np.uint8), np.empty(n)
    code, threshold = np.zeros(_NODES, np.uint32), np.full(_NODES, np.inf)
    for depth in range(DEPTH + 1):
        size, total = np.zeros(_NODES), np.zeros(_NODES)
        for i in range(n):
            size[node[i]] += weights[i]
            total[node[i]] += weights[i] * residual[i]
        if depth == DEPTH:
            break
        mean, best, merit = total / size, np.zeros(_NODES), np.zeros(_NODES)
        for i in range(n):
            centred[i] = weights[i] * (residual[i] - mean[node[i]])
        for d in range(len(order)):
            gain, cut = _best_cuts(order[d], values[d], counts[d], centred, node, size)
            for k in range(1 << depth, 2 << depth):
                nudged = gain[k] * (1 + 1e-9 * tiebreak[k, d])
                if nudged > merit[k]:
                    merit[k], best[k], code[k], threshold[k] = nudged, gain[k], d, cut[k]
        for k in range(1 << depth, 2 << depth):
            gains[code[k]] += best[k] * size[k]
        for i in range(len(node)):
            node[i] = 2 * node[i] + (points[code[node[i]], i] > threshold[node[i]])
    curvature, step = np.zeros(_NODES), np.zeros(_NODES)
    for i in range(n):
        curvature[node[i]] += weights[i] * abs(residual[i]) * (1 - abs(residual[i]))  # p (1 - p)
    for k in range(_NODES):
        if curvature[k] > 1e-150 * size[k]:
            step[k] = rate * total[k] / curvature[k]
    for i in range(len(node)):
        logits[i] += step[node[i]]


@_compiled
def _best_cuts(
    order: np.ndarray,
    values: np.ndarray,
    counts: np.ndarray,
    centred: np.ndarray,
    node: np.ndarray,
    size: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """One pass along one code: each node's best threshold, and its gain over the node's weight."""
    gain, cut = np.zeros(_NODES), np.zeros(_NODES)
    left, weight, last = np.zeros(_NODES), np.zeros(_NODES), np.zeros(_NODES)
    for j in range(len(order)):
        i = order[j]
        k = node[i]
        square, balance = left[k] * left[k], weight[k] * (size[k] - weight[k])
        if square > gain[k] * balance and values[j] > last[k]:
            gain[k], cut[k] = square / balance, last[k] / 2 + values[j] / 2
        left[k] += centred[i]
        weight[k] += counts[j]
        last[k] = values[j]
    return gain, cut
