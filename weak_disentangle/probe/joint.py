"""All factors of one set of images, fitted together."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Self, TypeVar

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from weak_disentangle.probe.basis import Design
from weak_disentangle.probe.questions.base import Fit, JudgedFactor

MOST_THREADS = 4  # Each holds a copy of its factor's rows.
Item, Result = TypeVar("Item"), TypeVar("Result")


@dataclasses.dataclass(frozen=True, eq=False)
class JointFit:
    design: Design
    factors: tuple[JudgedFactor, ...]
    fits: tuple[Fit, ...]  # Each to its own factor's rows.

    def refit(self, factors: Sequence[JudgedFactor]) -> Self:
        """To `factors`, of which the unchanged keep their fits."""

        def fit(factor: JudgedFactor) -> Fit:
            for earlier, fitted in zip(self.factors, self.fits, strict=True):
                if factor.says_the_same_as(earlier):  # Lines may have moved.
                    return dataclasses.replace(fitted, judgements=factor.judgements)  # type: ignore[type-var]
            return factor.fit(self.design)

        return dataclasses.replace(
            self, factors=tuple(factors), fits=tuple(in_threads(fit, factors))
        )

    @property
    def weights(self) -> list[np.ndarray]:
        """By factor, (R, its codes)."""
        return [fit.weights for fit in self.fits]


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The matrices are small, so BLAS's own threads cost more than they save. Factors take them."""
    with threadpool_limits(1, "blas"):
        threads = joblib.Parallel(min(joblib.cpu_count(), MOST_THREADS), backend="threading")
        return list(threads(map(joblib.delayed(function), items)))
