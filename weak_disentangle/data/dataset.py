"""What every source of data becomes: images, and whatever is known about their factors."""

import dataclasses
import functools
import math
from typing import Any, Protocol

import numpy as np

UNKNOWN = -1  # In `Dataset.factors`: nobody labelled this factor of this image.
NOISE = 5  # How many uniform numbers a composer is given for each image.


class Composer(Protocol):
    """Finishes stored plates into images, in NumPy or inside a jitted step alike."""

    @property
    def channels(self) -> int: ...

    @property
    def random(self) -> bool:
        """Whether `noise` matters, so that one row gives a new image at every draw."""

    def __call__(self, plates: Any, rows: Any, noise: Any) -> Any:
        """(n, H, W, P) floats in [0, 1], (n,) rows, (n, NOISE) -> (n, H, W, C) in [0, 1]."""


@dataclasses.dataclass(frozen=True, eq=False)
class Images:
    """The oracle generator g*. Row i is made from plate i modulo the number of plates."""

    plates: np.ndarray  # (M, H, W, P) uint8, perhaps memory-mapped.
    count: int  # N rows. More than M only if the composer tells them apart.
    composer: Composer | None = None  # None: the plates are the images.

    @property
    def shape(self) -> tuple[int, int, int]:
        _, height, width, channels = self.plates.shape
        return height, width, self.composer.channels if self.composer else channels

    @property
    def random(self) -> bool:
        return self.composer is not None and self.composer.random

    def finish(self, plates: Any, rows: Any, noise: Any) -> Any:
        """Fetched uint8 plates (n, H, W, P) -> float32 images in [0, 1], in NumPy or JAX."""
        scaled = plates.astype(np.float32) / np.float32(255)
        return self.composer(scaled, rows, noise) if self.composer else scaled

    def read(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """(n,) rows -> (n, H, W, C) float32 in [0, 1]. `rng` draws any nuisance."""
        noise = (rng or np.random.default_rng(0)).random((len(rows), NOISE), np.float32)
        return self.finish(np.asarray(self.plates[rows % len(self.plates)]), rows, noise)


@dataclasses.dataclass(frozen=True, eq=False)
class Pairs:
    """A user's fixed list of P pairs of one kind."""

    rows: np.ndarray  # (P, 2) int32: images a and b.
    factors: np.ndarray  # (P, K) bool: the set that is shared, changed or compared.
    order: np.ndarray | None = None  # Rank only. (P,) int8: +1 if a > b, -1 if a < b, 0 if equal.

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: np.ndarray) -> "Pairs":
        order = None if self.order is None else self.order[chosen]
        return Pairs(self.rows[chosen], self.factors[chosen], order)


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """N images with K named factors: known for all rows, for some, or only through pairs."""

    name: str
    images: Images
    fingerprint: str  # Changes with the content, and not with its path or its date.
    factor_names: tuple[str, ...] = ()
    factors: np.ndarray | None = None  # (N, K) int32 class indices in value order, or UNKNOWN.
    # By kind: "share", "change", "rank". A rank pair compares one factor. No kind is empty.
    pairs: dict[str, Pairs] = dataclasses.field(default_factory=dict)
    nuisance_latents: int = 0  # Positive if images vary in more than their factors.
    held_out: np.ndarray | None = None  # (N,) bool: images that training never sees.
    preprocessing: dict[str, Any] = dataclasses.field(default_factory=dict)  # JSON, for `encode`.

    @functools.cached_property
    def is_oracle(self) -> bool:
        """Whether every factor of every row is known, so that any pair can be drawn."""
        return self.factors is not None and not self.pairs and bool((self.factors >= 0).all())

    @functools.cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of known classes of each factor."""
        if self.factors is None:
            return (0,) * len(self.factor_names)
        return tuple(int(top) + 1 for top in self.factors.max(axis=0))

    @functools.cached_property
    def is_grid(self) -> bool:
        """Whether every combination of classes occurs, equally often."""
        cells = math.prod(self.sizes)
        if self.factors is None or not self.is_oracle or self.images.count % cells:
            return False
        counts = np.bincount(np.ravel_multi_index(tuple(self.factors.T), self.sizes))
        return len(counts) == cells and bool(counts.min() == counts.max())

    def split_rows(self, held_out: bool) -> np.ndarray:
        """The rows to train on, or to score on. With nothing held out, both are all rows."""
        if self.held_out is None:
            return np.arange(self.images.count, dtype=np.int32)
        return np.flatnonzero(self.held_out == held_out).astype(np.int32)

    def split_pairs(self, held_out: bool) -> dict[str, Pairs]:
        """The pairs whose two images are both on that side of the split."""
        if self.held_out is None:
            return self.pairs
        side = self.held_out == held_out
        kept = {kind: p.take(side[p.rows].all(axis=1)) for kind, p in self.pairs.items()}
        return {kind: pairs for kind, pairs in kept.items() if len(pairs)}
