"""What every source of data becomes: images, and whatever is known about their factors."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol, Self, TypeAlias

import numpy as np

from weak_disentangle import files
from weak_disentangle.datasets.factors import UNKNOWN, FactorTable, Levels
from weak_disentangle.datasets.groups import Array
from weak_disentangle.judgements.judgements import Judgements
from weak_disentangle.judgements.pairs import Pairs
from weak_disentangle.theory.supervision import Supervision

if TYPE_CHECKING:
    from weak_disentangle.io.pixels import Recipe
    from weak_disentangle.judgements.questions import Prompt
    from weak_disentangle.judgements.table import ImageTable

NOISE = 5  # How many uniform numbers a painter is given for each image.
NUISANCE_LATENTS = 2  # For images that vary in more than their factors, as in the paper's code.
Json: TypeAlias = "bool | int | float | str | list[Json] | dict[str, Json] | None"


def fingerprint(*parts: object) -> str:
    """A digest of arrays and of values that JSON can hold."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(repr(part.shape).encode() + part.tobytes())
        else:
            digest.update(files.to_json(part).encode())
    return digest.hexdigest()[:32]


class Painter(Protocol):
    """Finishes stored outlines into images, in NumPy or inside a jitted step alike."""

    @property
    def channels(self) -> int: ...

    @property
    def random(self) -> bool:
        """Whether `noise` matters, so that one row gives a new image at every draw."""

    def __call__(self, stored: Array, rows: Array, noise: Array) -> Array:
        """(n, H, W, P) floats in [0, 1], (n,) rows, (n, NOISE) -> (n, H, W, C) in [0, 1]."""


@dataclasses.dataclass(frozen=True, eq=False)
class Images:
    """The oracle generator g*. Row i is made from `stored[i % len(stored)]`."""

    stored: np.ndarray  # (M, H, W, P) uint8 pixels, perhaps memory-mapped; or float features.
    count: int  # N rows. More than M only if the painter tells them apart.
    painter: Painter | None = None  # None: what is stored is the image.

    @property
    def shape(self) -> tuple[int, int, int]:
        _, height, width, channels = self.stored.shape
        return height, width, self.painter.channels if self.painter else channels

    @property
    def random(self) -> bool:
        return self.painter is not None and self.painter.random

    def finish(self, stored: Array, rows: Array, noise: Array) -> Array:
        """Fetched (n, H, W, P) arrays -> float32, with pixels in [0, 1], in NumPy or JAX."""
        values = stored.astype(np.float32)
        if stored.dtype == np.uint8:
            values = values / np.float32(255)
        return self.painter(values, rows, noise) if self.painter else values

    def read(self, rows: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """(n,) rows -> (n, H, W, C) float32, with pixels in [0, 1]. `rng` draws any nuisance."""
        noise = (rng or np.random.default_rng(0)).random((len(rows), NOISE), np.float32)
        return np.asarray(self.finish(self.stored[rows % len(self.stored)], rows, noise))


@dataclasses.dataclass(frozen=True, eq=False)
class Features:
    """What a frozen backbone, or the user, makes of each image."""

    values: np.ndarray  # (N, D) floats.
    recipe: Mapping[str, Json]  # All that is needed to make the same of a new image.


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """N images with K named factors: known for all rows, for some, or only through pairs."""

    name: str
    images: Images
    fingerprint: str  # Changes with the content, and not with its path or its date.
    factor_names: tuple[str, ...] = ()
    factors: np.ndarray | None = None  # (N, K) int32 classes in value order, or UNKNOWN.
    # By kind, "share", "change" or "rank": each pair once, with its commonest answer.
    pairs: dict[str, Pairs] = dataclasses.field(default_factory=dict)
    nuisance_latents: int = 0  # Positive if images vary in more than their factors.
    held_out: np.ndarray | None = None  # (N,) bool: images that training never sees.
    preprocessing: "Recipe" = dataclasses.field(default_factory=dict)  # type: ignore[assignment]
    levels: tuple[Levels, ...] = ()  # The value of each class. Empty: its own number.
    # By kind, "different" too: every vote as written. Here as in `pairs`, no kind is empty and a
    # rank pair compares one factor.
    judgements: dict[str, Pairs] = dataclasses.field(default_factory=dict)
    votes: Judgements | None = None  # The file of pairs that those lists are derived from.
    image_table: "ImageTable | None" = None  # For image files that a user has said anything of.
    prompts: "tuple[Prompt, ...]" = ()
    notes: tuple[str, ...] = ()  # Fingerprints of what only a fit reads: reviews, table, questions.
    paths: tuple[str, ...] = ()  # Each image's file, if it has one...
    image_names: tuple[str, ...] = ()  # ...and that path from the user's CSV or folder, with /.
    originals: np.ndarray | None = None  # (N,) each image's first copy. None: there are no copies.
    stored_sizes: tuple[tuple[int, int], ...] = ()  # The files' least, median and greatest (W, H).
    features: Features | None = None

    @functools.cached_property
    def table(self) -> FactorTable:
        """The factors of every row."""
        shape = self.images.count, len(self.factor_names)
        classes = np.full(shape, UNKNOWN, np.int32) if self.factors is None else self.factors
        return FactorTable.of(self.factor_names, classes, self.levels)

    @functools.cached_property
    def inputs(self) -> Images:
        """What an encoder reads: the features as (1, 1, D) images if there are any, else pixels."""
        if self.features is None:
            return self.images
        return Images(self.features.values[:, None, None], self.images.count)

    @functools.cached_property
    def is_oracle(self) -> bool:
        """Whether every factor of every row is known, so that any pair can be drawn."""
        listed = self.pairs or self.judgements
        return self.factors is not None and not listed and bool((self.factors != UNKNOWN).all())

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of known classes of each factor."""
        return tuple(map(len, self.table.levels))

    @property
    def is_grid(self) -> bool:
        """Whether every combination of classes occurs, equally often."""
        return self.is_oracle and self.table.is_grid

    @property
    def supervision(self) -> Supervision:
        """What the data's own lists give: the sets in the pairs, and each labelled factor."""
        share, change, rank = (
            self.pairs[kind].sets() if kind in self.pairs else ()
            for kind in ("share", "change", "rank")
        )
        label = tuple((k,) for k, size in enumerate(self.sizes) if size)
        return Supervision(label, share, change, rank, change_shares_nuisance=bool(change))

    @property
    def full_fingerprint(self) -> str:
        """As `fingerprint`, and changes too with any vote, judge, label's value or note."""
        votes = [
            part
            for kind, p in self.judgements.items()
            for part in (kind, p.rows, p.factors, p.order, p.chosen, np.asarray(p.judges, str))
        ]
        levels = [list(each) for each in self.levels]
        return fingerprint(self.fingerprint, levels, *votes, *self.notes)

    def labelled(self, table: FactorTable) -> Self:
        """With these factors, a row for each image."""
        numbered = all(isinstance(each, range) for each in table.levels)
        levels = () if numbered else table.levels
        return dataclasses.replace(
            self, factor_names=table.names, factors=table.classes, levels=levels
        )

    def split_rows(self, held_out: bool) -> np.ndarray:
        """The rows to train on, or to score on. With nothing held out, both are all rows."""
        if self.held_out is None:
            return np.arange(self.images.count, dtype=np.int32)
        return np.flatnonzero(self.held_out == held_out).astype(np.int32)

    def split_pairs(self, held_out: bool) -> dict[str, Pairs]:
        """The pairs whose two images are both on that side of the split."""
        if self.held_out is None:
            return self.pairs
        kept = {kind: each.within(self.held_out == held_out) for kind, each in self.pairs.items()}
        return {kind: pairs for kind, pairs in kept.items() if len(pairs)}

    def evidence(self, held_out: bool | None = None) -> dict[str, np.ndarray]:
        """By kind, (K,) counts of the pairs or labels on each factor: all, or one side's."""
        rows = np.arange(self.images.count) if held_out is None else self.split_rows(held_out)
        side = np.isin(np.arange(self.images.count), rows)
        lists = self.judgements | self.pairs  # Votes are counted only where they make no pairs.
        counts = {kind: each.within(side).factors.sum(axis=0) for kind, each in lists.items()}
        if self.factors is not None:
            counts["label"] = (self.factors[rows] != UNKNOWN).sum(axis=0)
        return counts
