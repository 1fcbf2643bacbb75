"""The one list of pairs on the host: a user's judgements, and the pairs that scores draw."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np

from weak_disentangle.theory.supervision import FactorSet


@dataclasses.dataclass(frozen=True, eq=False)
class Pairs:
    """P pairs of one kind: "share", "change", "different" or "rank". Lists go in a dict by kind."""

    rows: np.ndarray  # (P, 2) int32: images a and b.
    factors: np.ndarray  # (P, K) bool: the set that is shared, changed, different or compared.
    order: np.ndarray | None = None  # Rank only. (P,) int8: +1 if a > b, -1 if a < b, 0 if equal.
    lines: np.ndarray | None = None  # (P,) each pair's line in the user's file, if there is one.
    judges: np.ndarray | None = None  # (P,) str: who said so, if the file has that column.
    chosen: np.ndarray | None = None  # (P,) bool: picked by a model, and not drawn at random.

    @classmethod
    def on(
        cls, factors: FactorSet, count: int, rows: np.ndarray, order: np.ndarray | None = None
    ) -> Self:
        """Pairs that are all about one set, of `count` factors in all."""
        return cls(rows, np.tile(np.isin(np.arange(count), factors), (len(rows), 1)), order)

    @classmethod
    def join(cls, lists: Sequence[Self]) -> Self:
        """Lists of one kind, end to end."""
        columns = zip(*(vars(each).values() for each in lists), strict=True)
        rows, factors, *rest = (None if c[0] is None else np.concatenate(c) for c in columns)
        assert rows is not None and factors is not None
        return cls(rows, factors, *rest)

    def __len__(self) -> int:
        return len(self.rows)

    def replace(self, **columns: np.ndarray | None) -> Self:
        return dataclasses.replace(self, **columns)  # type: ignore[arg-type]

    def take(self, chosen: np.ndarray | slice) -> Self:
        """The pairs that indices, a mask or a slice choose."""
        return self.replace(**{key: x[chosen] for key, x in vars(self).items() if x is not None})

    def sets(self) -> tuple[FactorSet, ...]:
        """The index sets that occur, sorted."""
        masks = np.unique(self.factors, axis=0)
        return tuple(sorted(tuple(np.flatnonzero(mask).tolist()) for mask in masks))

    def about(self, factors: FactorSet) -> Self:
        """The pairs about exactly this set."""
        wanted = np.isin(np.arange(self.factors.shape[1]), factors)
        return self.take((self.factors == wanted).all(axis=1))

    def within(self, images: np.ndarray) -> Self:
        """The pairs whose two images are both in the (N,) mask `images`."""
        return self.take(images[self.rows].all(axis=1))

    def swapped(self, swap: np.ndarray) -> Self:
        """The same claims, with a and b exchanged where the (P,) mask `swap` holds."""
        order = None if self.order is None else np.where(swap, -self.order, self.order)
        rows = np.where(swap[:, None], self.rows[:, ::-1], self.rows)
        return self.replace(rows=rows, order=order)

    def greater_first(self) -> np.ndarray:
        """(n, 2) rows of the rank pairs that are no tie, the image with the greater value first."""
        assert self.order is not None
        return self.swapped(self.order < 0).rows[self.order != 0]
