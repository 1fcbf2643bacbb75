"""The true factors of the rows to score, and what follows from them whatever the encoder."""

import dataclasses
import functools
import math
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from weak_disentangle.data.dataset import UNKNOWN, Dataset
from weak_disentangle.data.groups import Groups, group_rows
from weak_disentangle.scores.codes import standardizer
from weak_disentangle.theory.supervision import FactorSet

T = TypeVar("T")
_REMEMBERED = 512  # Entries per table: room for every set at a few sample sizes and seeds.


@dataclasses.dataclass(frozen=True, eq=False)
class FactorTable:
    """M rows of K factors. An *index* counts within the table; a *row* names an image."""

    names: tuple[str, ...]
    rows: np.ndarray  # (M,) the image at each index.
    factors: np.ndarray  # (M, K) class indices in value order, or UNKNOWN.
    unordered: FactorSet = ()  # Text-valued factors, which cannot be ranked.
    unbinned: np.ndarray | None = None  # (M, K) the true values, if some factors were binned.
    _memory: dict[Hashable, Any] = dataclasses.field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def sizes(self) -> tuple[int, ...]:
        """How many classes of each factor occur."""
        return tuple(int(np.count_nonzero(np.bincount(s + 1)[1:])) for s in self.factors.T)

    @functools.cached_property
    def varying(self) -> FactorSet:
        return tuple(k for k, size in enumerate(self.sizes) if size > 1)

    @functools.cached_property
    def is_grid(self) -> bool:
        """Whether every combination of classes occurs, equally often."""
        cells = math.prod(self.sizes)
        if not cells or len(self) % cells or (self.factors == UNKNOWN).any():
            return False
        everything = range(len(self.names))
        return bool((group_rows(self.factors, everything, False).size == len(self) // cells).all())

    @functools.cached_property
    def complete(self) -> "FactorTable":
        """What the standard metrics use: the varying factors, on rows where all are known."""
        columns = list(self.varying)
        known = self.known(self.varying)
        factors = np.ascontiguousarray(self.factors[known][:, columns], np.int32)
        for column in factors.T:  # Renumber, so that every class from 0 occurs.
            column[:] = (np.cumsum(np.bincount(column) > 0) - 1)[column]
        unbinned = None if self.unbinned is None else self.unbinned[known][:, columns]
        names = tuple(self.names[k] for k in columns)
        return FactorTable(names, self.rows[known], factors, unbinned=unbinned)

    def known(self, factors: FactorSet) -> np.ndarray:
        """The indices at which all of `factors` are labelled."""
        return np.flatnonzero((self.factors[:, list(factors)] != UNKNOWN).all(axis=1))

    def groups(self, shared: FactorSet) -> Groups:
        """Indices grouped by `shared`. Off a grid, those alone in their group are left out."""
        known = self.known(shared)
        factors = self.factors if len(known) == len(self) else self.factors[known]
        groups = group_rows(factors, shared, distinct=not self.is_grid)
        return groups._replace(rows=known[groups.rows].astype(np.int32))

    def true_codes(self) -> np.ndarray:
        """(M, K) the factors themselves, standardised: the encoder that sets the ceiling."""
        values = self.factors if self.unbinned is None else self.unbinned
        return standardizer(values)(values).astype(np.float32)

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, done once for all the members and checkpoints scored on this table."""
        if key not in self._memory:
            if len(self._memory) >= _REMEMBERED:
                self._memory.clear()
            self._memory[key] = compute()
        return self._memory[key]


_TABLES: weakref.WeakKeyDictionary[Dataset, FactorTable] = weakref.WeakKeyDictionary()


def table_of(dataset: Dataset) -> FactorTable:
    """The rows that `dataset` is scored on: those held out, if any are."""
    if dataset not in _TABLES:
        rows = dataset.split_rows(held_out=True)
        factors = np.full((len(rows), len(dataset.factor_names)), UNKNOWN, np.int32)
        if dataset.factors is not None:
            factors[:] = dataset.factors[rows]
        _TABLES[dataset] = FactorTable(dataset.factor_names, rows, factors)
    return _TABLES[dataset]
