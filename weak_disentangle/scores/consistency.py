"""Consistency and restrictiveness (Shu et al. 2020, equation 12).

    c(I) = 1 - E‖e_I(x) - e_I(x')‖² / E‖e_I(x) - e_I(x'')‖²        r(I) = c(\\I)

x and x' are resampled outside I, and x'' is an independent draw. Nuisance is never shared, which
makes these the Cη and Rη of appendix C. Below, `near` is the numerator and `far` the denominator.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from weak_disentangle.datasets.groups import Groups, group_rows
from weak_disentangle.errors import UserError
from weak_disentangle.scores.codes import as_array, check_codes, varies
from weak_disentangle.scores.protocol import Progress, silent
from weak_disentangle.scores.score import (
    FactorScores,
    Score,
    SetScores,
    Undefined,
    margin,
    score,
    undefined,
)
from weak_disentangle.theory.supervision import FactorSet

MIN_ROWS = 30  # Off a grid, this many rows must have a partner.
MIN_PAIRS = 5
CONSTANT = "the codes are constant, so the ratio is 0/0"
NO_CODE = "no code belongs to the factors that it measures"

Measure = Callable[[FactorSet], Score]  # From an index set to its score. May raise Undefined.


def score_consistency(codes: ArrayLike, shared: ArrayLike, *, exact: bool = False) -> Score:
    """Scores how well `codes` stay fixed among the outcomes that agree on `shared`.

    With the codes and the factors of an index set I this is c(I). With all the others, it is r(I).

    Args:
      codes: (n, d) for each of n outcomes, the numbers that should stay fixed.
      shared: (n, k) the factors or latents that are held fixed. Equal rows make a group.
      exact: True if the outcomes are a whole distribution, all equally likely, so that one may be
        drawn twice. False if they are a sample, such as pairs: then only distinct outcomes pair.

    Returns:
      A score: its `value`, the `low` and `high` ends of a 95% interval, `chance` and `ceiling`. If
      the value is None, `why` gives the reason.
    """
    codes, shared = check_codes(codes), np.atleast_1d(as_array(shared))
    if len(shared) != len(codes):
        raise UserError(f"There are {len(codes):,} rows of codes and {len(shared):,} of `shared`.")
    labels = np.unique(shared, axis=0, return_inverse=True)[1].reshape(-1, 1)
    groups = group_rows(labels, (0,), distinct=not exact)
    return attempt(lambda _: from_groups(codes[groups.rows], groups, 0 if exact else 1), ())


def from_pairs(first: np.ndarray, second: np.ndarray) -> Score:
    """c(I) from the codes e_I, each (n, d), of n independent pairs that share I."""
    count = len(first)
    if count < MIN_PAIRS:
        raise Undefined(f"there are only {count} pairs, and at least {MIN_PAIRS} are needed")
    first, second = first.astype(np.float64), second.astype(np.float64)
    if (first == first[0]).all() and (second == first[0]).all():
        raise Undefined(CONSTANT)
    near, middle = _squares(first - second), (first + second) / 2
    # Every image of every other pair serves as x'': the mean of that distance has a closed form.
    far = 2 * _squares(middle - middle.mean(axis=0)) * count / (count - 1) + near / 2
    return _one_minus_ratio(near, far, count)


def from_groups(codes: np.ndarray, groups: Groups, itself: np.ndarray | int) -> Score:
    """c(I) over every pair within `groups`, from the codes e_I (n, d) in the order of their rows.

    `itself` is how many of its group a row may not pair with: 0 on a complete grid, where the
    result is exact; 1 elsewhere; or an (n,) count of each row's copies.
    """
    exact = isinstance(itself, int) and itself == 0
    itself = np.broadcast_to(itself, len(codes))
    paired = groups.size > itself
    first = groups.start == np.arange(len(codes))
    if not paired.all():  # Whole groups go, since their rows are all copies of one.
        codes, itself, first = codes[paired], itself[paired], first[paired]
    count = len(codes) if exact else float(np.sum(1 / itself))
    if not exact and round(count) < MIN_ROWS:
        raise Undefined(
            f"too few pairs: {round(count)} rows have another row with the factors that must stay "
            f"fixed, and at least {MIN_ROWS} are needed"
        )
    if not varies(codes).any():
        raise Undefined(CONSTANT)
    near = _mean_distance(codes, np.cumsum(first) - 1, itself)
    far = _mean_distance(codes, np.zeros(len(codes), np.intp), itself)
    if not exact:
        # A row is one end of its pairs and the other end of as many: it counts twice.
        return _one_minus_ratio(near, far, count, leverage=2)
    value = 1 - near.sum() / far.sum()
    chance = int(first.sum() - 1) / (len(codes) - 1)  # A redrawn factor may repeat its value.
    return {**score(value, value, value, chance=chance, ceiling=1), "exact": True}


def tabulate(
    c: Measure, r: Measure, count: int, sets: Sequence[FactorSet], progress: Progress = silent
) -> FactorScores:
    """Both scores for each of `count` factors and each of `sets`, null where undefined."""
    every = [*((k,) for k in range(count)), *sets]
    found: list[SetScores] = []
    for factors in every:
        progress(f"consistency and restrictiveness, {len(found) + 1} of {len(every)}")
        both = attempt(c, factors), attempt(r, factors)
        found.append(SetScores(factors=list(factors), consistency=both[0], restrictiveness=both[1]))
    return {
        "consistency": [one["consistency"] for one in found[:count]],
        "restrictiveness": [one["restrictiveness"] for one in found[:count]],
        "sets": found[count:],
    }


def check_sets(sets: Sequence[Sequence[int]], count: int) -> tuple[FactorSet, ...]:
    for factors in sets:
        if not len(factors) or not all(k in range(count) for k in factors):
            raise UserError(f"The set {list(factors)} must hold indices from 0 to {count - 1}.")
    return tuple(tuple(sorted({int(k) for k in factors})) for factors in sets)


def attempt(measure: Measure, factors: FactorSet) -> Score:
    try:
        return measure(factors)
    except Undefined as why:
        return undefined(why)


def owned(owners: Sequence[int], factors: FactorSet) -> list[int]:
    """The columns of e_I."""
    columns = [code for code, owner in enumerate(owners) if owner in factors]
    if not columns:
        raise Undefined(NO_CODE)
    return columns


def _mean_distance(codes: np.ndarray, group: np.ndarray, itself: np.ndarray) -> np.ndarray:
    """(n,) each row's mean squared distance to the possible partners in its `group`."""
    size = np.bincount(group)
    head = (np.cumsum(size) - size)[group]
    deviation = np.zeros(len(codes))
    for column in codes.T:
        shifted = column.astype(np.float64) - column[head]  # So that equal codes give exactly 0.
        deviation += (shifted - (np.bincount(group, shifted) / size)[group]) ** 2
    total = size[group] * deviation + np.bincount(group, deviation)[group]
    return total / (size[group] - itself)


def _one_minus_ratio(near: np.ndarray, far: np.ndarray, count: float, leverage: int = 1) -> Score:
    """1 - mean(near) / mean(far), with the delta method's interval for the log of the ratio."""
    if not far.any():
        raise Undefined(CONSTANT)
    ratio = near.mean() / far.mean()
    spread = leverage * margin(near / near.mean() - far / far.mean(), count) if ratio else 0.0
    low, high = 1 - ratio * math.exp(spread), 1 - ratio * math.exp(-spread)
    return score(1 - ratio, low, high, chance=0, ceiling=1)


def _squares(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nd,nd->n", vectors, vectors)
