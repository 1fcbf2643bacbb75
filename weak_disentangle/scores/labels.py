"""Consistency and restrictiveness from factor labels, which say what images to pair."""

import math
from collections.abc import Sequence

import numpy as np

from weak_disentangle.datasets.factors import FactorTable
from weak_disentangle.datasets.groups import pair_rows
from weak_disentangle.scores.codes import Lookup, row_keys
from weak_disentangle.scores.consistency import (
    MIN_ROWS,
    Measure,
    attempt,
    from_groups,
    from_pairs,
    owned,
)
from weak_disentangle.scores.protocol import Protocol
from weak_disentangle.scores.score import Score, Undefined
from weak_disentangle.scores.truth import remember, true_codes
from weak_disentangle.theory.supervision import FactorSet

_SATURATED = 10  # Rows per distinct row, from which a table has seen all of its support.


def measures_from(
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
