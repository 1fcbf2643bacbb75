"""How the standard metrics draw their points: disentanglement_lib's protocol, on any table."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from weak_disentangle.datasets.factors import FactorTable
from weak_disentangle.datasets.groups import Groups
from weak_disentangle.errors import warn
from weak_disentangle.scores.codes import Lookup
from weak_disentangle.scores.protocol import Progress
from weak_disentangle.scores.score import Undefined
from weak_disentangle.scores.truth import remember

T = TypeVar("T")
_RARE = 0.02  # Values missing from a split may hold this share of the rows, at most.
_MOST_LOGITS = 50_000_000  # Points times classes, in one classifier.


class Points(NamedTuple):
    codes: np.ndarray  # (n, D) float64.
    factors: np.ndarray  # (n, K) class indices.


@dataclasses.dataclass(frozen=True)
class PointSampler:
    """Draws labelled codes from a table whose factors are all known and all vary."""

    table: FactorTable
    codes: Lookup  # By index in the table.
    rng: np.random.Generator
    train_points: int
    test_points: int
    progress: Progress

    def by_factor(self, items: Iterable[T]) -> Iterator[T]:
        """One item for each factor, with word of how far the work has come."""
        for k, item in enumerate(items, 1):
            self.progress(f"factor {k} of {len(self.table.names)}")
            yield item

    def at(self, indices: np.ndarray) -> Points:
        return Points(self.codes(indices).astype(np.float64), self.table.classes[indices])

    def points(self) -> Points:
        """`train_points` rows, with replacement."""
        return self._checked(self.rng.integers(len(self.table), size=self.train_points), "sample")

    def distinct_points(self) -> Points:
        """Up to `train_points` rows, without replacement."""
        count = min(self.train_points, len(self.table))
        self._check_size(count)
        return self._checked(self.rng.choice(len(self.table), count, replace=False), "sample")

    def split(self) -> tuple[Points, Points]:
        """Training and test points.

        A complete grid is the whole population, and both draw from all of it. Any other table is
        a sample, so the two keep to different rows, lest a classifier pass by memorising.
        """
        self._check_size(self.train_points + self.test_points)
        train = test = np.arange(len(self.table))
        if not self.table.is_grid:
            test, train = np.split(self.rng.permutation(train), [len(train) // 3])
        return (
            self._checked(self.rng.choice(train, self.train_points), "training split"),
            self._checked(self.rng.choice(test, self.test_points), "test split"),
        )

    def groups(self, factor: int) -> Groups:
        groups = remember(self.table, ("groups", (factor,)), lambda: self.table.groups((factor,)))
        if not len(groups.rows):
            raise Undefined(f"no two rows have the same value of {self.table.names[factor]}")
        return groups

    def need_factors(self, count: int) -> None:
        if len(self.table.names) < count:
            raise Undefined(f"it needs at least {count} factors that vary")

    def _check_size(self, points: int) -> None:
        classes = max(self.table.sizes)
        if points * classes > _MOST_LOGITS:
            raise Undefined(
                f"{points:,} points of {classes:,} classes would exhaust memory: "
                "lower train_points and test_points"
            )

    def _checked(self, indices: np.ndarray, part: str) -> Points:
        points = self.at(indices)
        for k, name in enumerate(self.table.names):
            drawn = np.bincount(points.factors[:, k], minlength=self.table.sizes[k]) > 0
            if drawn.all():
                continue
            if drawn.sum() < 2 or 1 - drawn[self.table.classes[:, k]].mean() > _RARE:
                raise Undefined(
                    f"the {part} lacks {np.sum(~drawn)} of the {len(drawn)} values of {name}: "
                    "give more rows, or raise train_points and test_points"
                )
            warn(f"Some values of {name} are so rare that the metrics' samples miss them.")
        return points
