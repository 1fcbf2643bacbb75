"""Consistency and restrictiveness (Shu et al. 2020, equation 12).

    c(I) = 1 - E‖e_I(x) - e_I(x')‖² / E‖e_I(x) - e_I(x'')‖²        r(I) = c(\\I)

x and x' are resampled outside I, and x'' is an independent draw. Nuisance is never shared, which
makes these the Cη and Rη of appendix C. Below, `near` is the numerator and `far` the denominator.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from weak_disentangle.data.factors import FactorTable
from weak_disentangle.data.groups import Groups, group_rows, pair_rows
from weak_disentangle.errors import UserError
from weak_disentangle.scores.codes import Lookup, as_array, check_codes, row_keys, varies
from weak_disentangle.scores.protocol import Progress, Protocol, silent
from weak_disentangle.scores.score import (
    FactorScores,
    Score,
    SetScores,
    Undefined,
    margin,
    score,
    undefined,
)
from weak_disentangle.scores.truth import remember, true_codes
from weak_disentangle.theory.supervision import FactorSet

MIN_ROWS = 30  # Off a grid, this many rows must have a partner.
MIN_PAIRS = 5
_SATURATED = 10  # Rows per distinct row, from which a table has seen all of its support.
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


def from_labels(
    table: FactorTable,
    owners: Sequence[int],
    lookups: tuple[Lookup, Lookup],
    protocol: Protocol,
    every_pair: bool,
) -> tuple[Measure, Measure]:
    """c and r. Those of a small sample use every pair, since a draw would only repeat them."""
    if table.varying and (every_pair or _is_sparse(table, len(table), protocol.samples)):
        consistency = _by_enumeration(table, owners, lookups[0](table.rows))
    else:
        consistency = _by_resampling(table, owners, lookups, protocol.samples, protocol.seed)
    if table.unbinned is None or not table.varying:
        return measures_on(table, consistency)
    best = _by_enumeration(table, range(len(table.names)), true_codes(table))

    def with_ceiling(shared: FactorSet) -> Score:  # Even a true factor varies within its bin.
        return {**consistency(shared), "ceiling": attempt(best, shared)["value"]}

    return measures_on(table, with_ceiling)


def draw_pairs(
    table: FactorTable, shared: FactorSet, samples: int, seed: Sequence[int]
) -> np.ndarray:
    """(n, 2) rows, resampled outside `shared`. All sets have the same first images if they can."""
    groups = table.groups(shared)
    count = len(groups.rows)
    if not table.is_grid and count < MIN_ROWS:
        return np.zeros((0, 2), np.int32)
    anchors = np.random.default_rng(seed).integers(count, size=samples)
    position = np.argsort(groups.rows)[anchors]
    bits = np.random.default_rng([*seed, len(shared), *shared]).integers(2**31, size=samples)
    rows = table.rows[np.stack(pair_rows(groups, position, bits, not table.is_grid), axis=1)]
    return np.unique(np.sort(rows), axis=0) if _is_sparse(table, count, samples) else rows


def _is_sparse(table: FactorTable, rows: int, samples: int) -> bool:
    """Whether drawing from so few rows would repeat pairs, and so only feign precision."""
    return not table.is_grid and rows <= 2 * samples


def _by_resampling(
    table: FactorTable,
    owners: Sequence[int],
    lookups: tuple[Lookup, Lookup],
    samples: int,
    seed: int,
) -> Measure:
    """Monte Carlo c(I). The two `lookups` differ only where nuisance is drawn for each image."""

    def measure(shared: FactorSet) -> Score:
        columns = owned(owners, shared)
        if not table.is_grid:
            groups = remember(table, ("groups", shared), lambda: table.groups(shared))
            if _is_sparse(table, len(groups.rows), samples):
                return from_groups(lookups[0](table.rows[groups.rows])[:, columns], groups, 1)
        key = ("pairs", shared, samples, seed)
        rows = remember(table, key, lambda: draw_pairs(table, shared, samples, [seed, 0]))
        found = from_pairs(lookups[0](rows[:, 0])[:, columns], lookups[1](rows[:, 1])[:, columns])
        if table.is_grid and lookups[0] is lookups[1]:  # An image may be its own partner.
            found["chance"] = (math.prod(table.sizes[k] for k in shared) - 1) / (len(table) - 1)
        return found

    return measure


def _by_enumeration(table: FactorTable, owners: Sequence[int], codes: np.ndarray) -> Measure:
    """c(I) over all pairs, given the codes (M, D) of the whole table."""
    copies = None if table.is_grid else _copies(table, codes)

    def measure(shared: FactorSet) -> Score:
        columns, groups = owned(owners, shared), table.groups(shared)
        itself = 0 if copies is None else copies[groups.rows]
        return from_groups(codes[:, columns][groups.rows], groups, itself)

    return measure


def measures_on(table: FactorTable, consistency: Measure) -> tuple[Measure, Measure]:
    """c and r, from c on any set of factors that vary."""

    def check_labelled(factors: Sequence[int]) -> None:
        for k in factors:
            if not table.sizes[k]:
                raise Undefined(f"no scored image has a label for {table.names[k]}")

    def varying(factors: FactorSet) -> FactorSet:
        check_labelled(factors)
        kept = tuple(k for k in factors if k in table.varying)
        if not kept:
            raise Undefined(f"{'+'.join(table.names[k] for k in factors)} takes only one value")
        return kept

    def restrictiveness(factors: FactorSet) -> Score:
        if all(table.sizes[k] == 1 for k in factors):
            varying(factors)
        others = tuple(k for k in range(len(table.names)) if k not in factors)
        if all(table.sizes[k] == 1 for k in others):
            raise Undefined("restrictiveness needs at least one other factor")
        return consistency(varying(others))

    return lambda factors: consistency(varying(factors)), restrictiveness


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


def _copies(table: FactorTable, codes: np.ndarray) -> np.ndarray:
    """(M,) how many rows count as the same row. A copy as a partner would look consistent."""
    _, index, counts = np.unique(
        row_keys(np.column_stack([table.classes.astype(codes.dtype), codes])),
        return_inverse=True,
        return_counts=True,
    )
    # Draws from a small or well-covered support repeat because a redrawn factor may repeat its
    # value. Those repeats are the distribution, and stay. What every row has alike is still a copy.
    saturated = len(codes) >= _SATURATED * len(counts)
    if saturated and len(counts) < _SATURATED * MIN_ROWS:
        return np.ones(len(codes), np.int64)
    cells = len(np.unique(row_keys(table.classes)))
    covered = 2 * cells >= math.prod(size for size in table.sizes if size)
    return np.full(len(codes), np.gcd.reduce(counts)) if covered or saturated else counts[index]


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
