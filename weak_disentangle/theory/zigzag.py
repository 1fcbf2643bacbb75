"""Checks appendix I.1's assumption, zig-zag connectedness, on a table of factors."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from weak_disentangle.theory.proofs import Line
from weak_disentangle.theory.supervision import FactorSet


class ZigZag(NamedTuple):
    """Whether rows that differ only within the `moves` are joined by steps within one move each."""

    moves: tuple[FactorSet, ...]
    connected: bool | None  # None: no two rows differ only there, so the table cannot tell.
    apart: tuple[int, int] | None = None  # Two such rows, from 0, that no path joins.


def check_proof(table: np.ndarray, lines: Sequence[Line]) -> dict[int, ZigZag]:
    """The check behind each line that needs one, by line number. `table` is (N, K) classes.

    Rows with an unknown class, -1, are left out. Nuisance is taken to vary freely whatever the
    factors are, so it never blocks a path.
    """
    factors = set(range(table.shape[1]))
    rows = np.flatnonzero((table >= 0).all(axis=1))
    known, checks = table[rows], {}
    for line in lines:
        if line.needs_zigzag:
            cited = [set(lines[number - 1].factors) & factors for number in line.cites]
            moves = [factors - each for each in cited] if line.claim == "C" else cited
            found = check(known, [tuple(sorted(move)) for move in moves])
            apart = found.apart and (int(rows[found.apart[0]]), int(rows[found.apart[1]]))
            checks[line.number] = found._replace(apart=apart)
    return checks


def check(table: np.ndarray, moves: Sequence[FactorSet]) -> ZigZag:
    """Whether the rows of `table` (N, K) are zig-zag connected for these sets."""
    from scipy.sparse import coo_array, csgraph  # Slow to import, and few questions have a table.

    rows, everything = np.arange(len(table)), set(range(table.shape[1]))
    # A step within I joins rows that are equal outside I: link each to the first of those.
    ends = np.concatenate([_first_equal(table, everything - set(move)) for move in moves])
    links = (np.ones(len(ends), bool), (np.tile(rows, len(moves)), ends))
    _, island = csgraph.connected_components(coo_array(links, (len(rows),) * 2), directed=False)

    first = _first_equal(table, everything.difference(*moves))
    cut_off = np.flatnonzero(island != island[first])
    if len(cut_off):
        return ZigZag(tuple(moves), False, (int(first[cut_off[0]]), int(cut_off[0])))
    vacuous = any(moves) and (table == table[first]).all()
    return ZigZag(tuple(moves), None if vacuous else True)


def combinations(table: np.ndarray, columns: Iterable[int]) -> np.ndarray:
    """(N,) a number for each row of classes, equal where the rows are equal on `columns`."""
    label = np.zeros(len(table), np.int64)
    for i in columns:
        if label.max(initial=0) >= 2**31:  # Renumber before the next factor can overflow.
            label = np.unique(label, return_inverse=True)[1]
        label = label * (int(table[:, i].max(initial=0)) + 1) + table[:, i]
    return label


def _first_equal(table: np.ndarray, columns: set[int]) -> np.ndarray:
    """(N,): for each row, the first row that equals it on `columns`."""
    _, first, group = np.unique(
        combinations(table, columns), return_index=True, return_inverse=True
    )
    return first[group]
