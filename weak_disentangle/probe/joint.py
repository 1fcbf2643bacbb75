"""All factors of one set of images, fitted together."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Self, TypeVar

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from weak_disentangle.probe import restrictive
from weak_disentangle.probe.basis import SAMPLE, Design
from weak_disentangle.probe.questions.base import Fit, JudgedFactor
from weak_disentangle.probe.questions.ordered import OrderedFit

MOST_THREADS = 4  # Each holds a copy of its factor's rows.
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True, eq=False)
class JointFit:
    design: Design
    factors: tuple[JudgedFactor, ...]
    fits: tuple[Fit, ...]  # Each to its own factor's rows.
    restrictive: bool = True  # Whether each ordered code is rid of what it took from the others.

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

    @functools.cached_property
    def leaks(self) -> np.ndarray:
        """(K, K) as `restrictive.leaks`, and 0 for a category."""
        found = np.zeros((len(self.fits),) * 2, np.float32)
        ordered = {k: fit for k, fit in enumerate(self.fits) if isinstance(fit, OrderedFit)}
        if self.restrictive and len(ordered) > 1:
            found[np.ix_(list(ordered), list(ordered))] = restrictive.leaks(list(ordered.values()))
        return found

    @functools.cached_property
    def weights(self) -> list[np.ndarray]:
        """By factor, (R, its codes)."""
        return [self.restricted(k, {}) for k in range(len(self.fits))]

    def restricted(self, k: int, separate: Mapping[int, np.ndarray]) -> np.ndarray:
        """Factor k's weights. `separate` may give other weights in the place of a factor's fit."""

        def weights(j: int) -> np.ndarray:
            return separate.get(j, self.fits[j].weights)

        found = weights(k)
        for j in np.flatnonzero(self.leaks[k]).tolist():
            unit = self._deviation(weights(k)) / self._deviation(weights(j))
            found = found - self.leaks[k, j] * unit * weights(j)
        return found

    def without(
        self, images: np.ndarray, factors: Iterable[int] | None = None
    ) -> dict[int, np.ndarray]:
        """By factor, the separate weights if no row had named an image of the mask (N,)."""
        chosen = range(len(self.fits)) if factors is None else factors
        fits = {k: self.fits[k] for k in chosen}
        return {
            k: fit.without(images[fit.judgements.images].any(axis=1)) for k, fit in fits.items()
        }

    def inflation(self, k: int) -> float:
        """How many times more uncertain restriction makes a code."""
        variances = np.array([fit.uncertainty for fit in self.fits])
        return float(np.sqrt(1 + self.leaks[k] ** 2 @ variances / (variances[k] or 1)))

    @functools.cached_property
    def sample(self) -> np.ndarray:
        """(n, R) enough of the design's rows to take a code's deviation from."""
        return self.design.values[:: -(-len(self.design.values) // SAMPLE)]

    def _deviation(self, weights: np.ndarray) -> np.float32:
        return np.float32((self.sample @ weights).std() or 1)


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """The matrices are small, so BLAS's own threads cost more than they save. Factors take them."""
    with threadpool_limits(1, "blas"):
        threads = joblib.Parallel(min(joblib.cpu_count(), MOST_THREADS), backend="threading")
        return list(threads(map(joblib.delayed(function), items)))
