"""Resampling outside I: the one way to pair rows of a table, for training and for scores."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from weak_disentangle.theory.zigzag import combinations

if TYPE_CHECKING:
    import jax

Array: TypeAlias = "np.ndarray | jax.Array"  # For code that runs on the host and in a jitted step.


class Groups(NamedTuple):
    """A table's rows, sorted so that those equal on I stand together. Each array is (N,) int32."""

    rows: Array  # The row at each position.
    start: Array  # The first position of that row's group.
    size: Array  # How many rows that group has.


def group_rows(factors: np.ndarray, shared: Sequence[int], distinct: bool) -> Groups:
    """Groups the rows of `factors` (N, K) by their values on `shared`.

    If pairs must be of `distinct` rows, those alone in their group are left out.
    """
    label = combinations(factors, shared)
    rows = np.argsort(label, kind="stable")
    sizes = np.diff(np.flatnonzero(np.diff(label[rows], prepend=-1, append=-1)))
    if distinct:
        rows, sizes = rows[np.repeat(sizes > 1, sizes)], sizes[sizes > 1]
    start, size = np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)
    return Groups(*(array.astype(np.int32) for array in (rows, start, size)))


def pair_rows(groups: Groups, position: Array, bits: Array, distinct: bool) -> tuple[Array, Array]:
    """The rows at `position`, and for each a partner from p(s_\\I | s_I), in NumPy or JAX.

    `bits` are uniform integers in [0, 2**31). On a complete grid the partner may be the row
    itself, as in the paper. Elsewhere that would overstate consistency: ask for `distinct` rows.
    """
    start, size = groups.start[position], groups.size[position]
    offset = (position - start + 1 + bits % (size - 1)) % size if distinct else bits % size
    return groups.rows[position], groups.rows[start + offset]
