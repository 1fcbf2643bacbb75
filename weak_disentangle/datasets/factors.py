"""The one table of factors: how labels become classes, for training, scores and the calculus."""

import dataclasses
import functools
import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Self

import numpy as np

from weak_disentangle.datasets.groups import Groups, group_rows
from weak_disentangle.errors import UserError, warn
from weak_disentangle.io.text import decode_cells, is_filled, tidy
from weak_disentangle.theory.supervision import FactorSet

UNKNOWN = -1  # The class of a factor that nobody labelled in this row.
MAX_CLASSES = 1000
BINS = 20  # Of equal count, into which scores cut a continuous factor.
_MAX_FRACTIONAL_CLASSES = 100

# Numbers are "ordered" classes or a "continuous" measurement. "text" has classes and no order.
# An "unknown" factor has no label at all: only pairs speak of it.
Kind = Literal["ordered", "continuous", "text", "unknown"]
Levels = Sequence[float] | Sequence[str]  # The value of each class of one factor, in order.
SortKey = Callable[[str], str | tuple[str, str]]


@dataclasses.dataclass(frozen=True, eq=False)
class FactorTable:
    """M rows of K factors. An *index* counts within the table; a *row* names an image."""

    names: tuple[str, ...]
    classes: np.ndarray  # (M, K) int32: each value's place among its factor's levels, or UNKNOWN.
    levels: tuple[Levels, ...]
    kinds: tuple[Kind, ...]
    rows: np.ndarray  # (M,) the image at each index.
    unbinned: np.ndarray | None = None  # (M, K) the true values, where `classes` holds bins.
    scattered: bool = False  # Binning has evened out what was no grid.

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        classes: np.ndarray,
        levels: Sequence[Levels] = (),
        bins: int = BINS,
    ) -> Self:
        """From (M, K) classes. With no `levels`, each class stands for its own number."""
        levels = levels or [range(int(column.max(initial=UNKNOWN)) + 1) for column in classes.T]
        labelled = (classes != UNKNOWN).sum(axis=0)
        kinds = tuple(_kind(each, n, bins) for each, n in zip(levels, labelled, strict=True))
        return cls(tuple(names), classes, tuple(levels), kinds, np.arange(len(classes)))

    @classmethod
    def literal(cls, columns: Mapping[str, np.ndarray], bins: int = BINS) -> Self:
        """From an (M,) column per factor, with a class for each distinct number or text."""
        classes, levels = zip(*(_classify(*each) for each in columns.items()), strict=True)
        return cls.of(list(columns), np.stack(classes, axis=1), levels, bins)

    @classmethod
    def from_columns(cls, columns: Mapping[str, np.ndarray], bins: int = BINS) -> Self:
        """From an (M,) column of numbers or text per factor. NaN, None and "" are unknown."""
        return cls.literal(columns, bins).interpreted(bins)

    def interpreted(self, bins: int = BINS, order: SortKey = str) -> Self:
        """With text that is all numbers read as numbers, and words that look alike made one."""
        if "text" not in self.kinds:
            return self
        classes, levels = self.classes.copy(), list(self.levels)
        for k, name in enumerate(self.names):
            if self.kinds[k] == "text":
                merged, levels[k] = _interpret(name, list(map(str, levels[k])), order)
                classes[:, k] = np.append(merged, UNKNOWN)[classes[:, k]]
        return self.of(self.names, classes, levels, bins)

    @classmethod
    def grid(cls, names: Sequence[str], sizes: Sequence[int]) -> Self:
        return cls.of(names, grid_classes(sizes))

    def __len__(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def sizes(self) -> tuple[int, ...]:
        """How many classes of each factor occur."""
        return tuple(int(np.count_nonzero(np.bincount(s + 1)[1:])) for s in self.classes.T)

    @functools.cached_property
    def varying(self) -> FactorSet:
        return tuple(k for k, size in enumerate(self.sizes) if size > 1)

    @functools.cached_property
    def is_grid(self) -> bool:
        """Whether every combination of classes occurs, equally often.

        On a grid a row may be its own partner. So a factor with a class for each row makes none:
        every pair that shares it would be one image twice.
        """
        cells = math.prod(self.sizes)
        if not self.names or not cells or len(self) % cells or len(self) in self.sizes:
            return False
        if self.scattered or (self.classes == UNKNOWN).any():
            return False
        groups = group_rows(self.classes, range(len(self.names)), distinct=False)
        return bool((groups.size == len(self) // cells).all())

    @functools.cached_property
    def complete(self) -> Self:
        """The factors that vary, on the rows where all are known, with no class left empty."""
        known, columns = self.take(self.known(self.varying)), list(self.varying)
        classes, levels = np.ascontiguousarray(known.classes[:, columns], np.int32), []
        for column, k in zip(classes.T, columns, strict=True):
            occurs = np.bincount(column) > 0
            column[:] = (np.cumsum(occurs) - 1)[column]
            levels.append(np.asarray(self.levels[k])[np.flatnonzero(occurs)].tolist())
        return dataclasses.replace(
            known,
            names=tuple(self.names[k] for k in columns),
            classes=classes,
            levels=tuple(levels),
            kinds=tuple(self.kinds[k] for k in columns),
            unbinned=None if known.unbinned is None else known.unbinned[:, columns],
        )

    def values(self, k: int) -> np.ndarray:
        """(M,) the numbers that label factor k, with NaN for unknown. Text gives its classes."""
        levels = range(len(self.levels[k])) if self.kinds[k] == "text" else self.levels[k]
        return np.append(np.asarray(levels, float), np.nan)[self.classes[:, k]]

    def take(self, indices: np.ndarray) -> Self:
        """Some of the rows. Each factor keeps the kind that it has in the whole table."""
        unbinned = None if self.unbinned is None else self.unbinned[indices]
        return dataclasses.replace(
            self, classes=self.classes[indices], rows=self.rows[indices], unbinned=unbinned
        )

    def known(self, factors: FactorSet) -> np.ndarray:
        """The indices at which all of `factors` are labelled."""
        return np.flatnonzero((self.classes[:, list(factors)] != UNKNOWN).all(axis=1))

    def groups(self, shared: FactorSet, distinct: bool | None = None) -> Groups:
        """Indices grouped by `shared`, to draw pairs from. `distinct` by default off a grid."""
        known = self.known(shared)
        classes = self.classes if len(known) == len(self) else self.classes[known]
        groups = group_rows(classes, shared, not self.is_grid if distinct is None else distinct)
        return groups._replace(rows=known[groups.rows].astype(np.int32))

    def binned(self, bins: int = BINS) -> Self:
        """With each continuous factor cut into bins of equal count, so that rows can share it.

        Its levels become the bins' upper edges. In `unbinned`, an unknown value is the mean.
        """
        if "continuous" not in self.kinds:
            return self
        classes, levels = self.classes.copy(), list(self.levels)
        unbinned = np.zeros(classes.shape)
        for k, kind in enumerate(self.kinds):
            known = self.known((k,))
            values = classes[known, k]
            if kind == "continuous" and len(known):
                values = self.values(k)[known]
                edges = np.unique(np.quantile(values, np.arange(1, bins) / bins))
                classes[known, k] = np.searchsorted(edges, values)
                levels[k] = [*edges.tolist(), float(values.max())]
            unbinned[:, k] = values.mean() if len(known) else 0
            unbinned[known, k] = values
        return dataclasses.replace(
            self,
            classes=classes,
            levels=tuple(levels),
            unbinned=unbinned,
            scattered=not self.is_grid,
        )


def grid_classes(sizes: Sequence[int]) -> np.ndarray:
    """(N, K) classes of a complete grid, last factor fastest."""
    return np.indices(sizes, np.int32).reshape(len(sizes), -1).T


def _classify(name: str, column: np.ndarray) -> tuple[np.ndarray, Levels]:
    """(M,) numbers or text -> (M,) int32 classes in the order of the values, and their levels."""
    column = decode_cells(column)
    if column.dtype.kind in "OT":
        text = np.array(column.tolist(), str)
        column = np.where(np.isin(text, ["None", "nan", "<NA>"]), "", text)
    if column.dtype.kind not in "biufU":
        raise UserError(f"Factor {name!r} must hold numbers or text, not {column.dtype}.")
    if column.dtype.kind == "f" and np.isinf(column).any():
        raise UserError(f"Factor {name!r} is infinite in row {np.isinf(column).argmax()}, from 0.")
    classes, known = np.full(len(column), UNKNOWN, np.int32), is_filled(column)
    levels, classes[known] = np.unique(column[known], return_inverse=True)
    return classes, levels.tolist()


def _interpret(name: str, texts: Sequence[str], order: SortKey) -> tuple[np.ndarray, Levels]:
    """The class that each of some distinct texts stands for, and the levels of those classes."""
    words = [tidy(unicodedata.normalize("NFKC", text)) for text in texts]
    try:
        numbers = np.array([float(word or "nan") for word in words])
    except ValueError:
        places = {word: i for i, word in enumerate(sorted(set(words) - {""}, key=order))}
        _warn_of_near_twins(name, list(places))
        return np.array([places.get(word, UNKNOWN) for word in words]), list(places)
    return _classify(name, numbers)


def _kind(levels: Levels, labelled: int, bins: int) -> Kind:
    """Cars3D's 183 cars and dSprites' 40 angles are classes. A measured length is not."""
    if not len(levels):
        return "unknown"
    if isinstance(levels[0], str):
        return "text"
    whole = not (np.asarray(levels, float) % 1).any()
    most = MAX_CLASSES if whole else min(_MAX_FRACTIONAL_CLASSES, labelled / 5)
    seldom_repeats = len(levels) > max(labelled / 2, min(bins, BINS))
    return "continuous" if seldom_repeats or len(levels) > max(most, bins) else "ordered"


def _warn_of_near_twins(name: str, words: Sequence[str]) -> None:
    """In an array, "a" and "A" may well be two classes, so this is for the user to settle."""
    spellings: dict[str, str] = {}
    for word in words:
        other = spellings.setdefault(re.sub(r"[\s.,;_*]", "", word.casefold()), word)
        if other != word:
            warn(f"Factor {name!r} has both {other!r} and {word!r}. They count as two values.")
            return
