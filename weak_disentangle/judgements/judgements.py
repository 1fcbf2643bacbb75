"""What was said of images: a row for each judgement of a pair, and for each label."""

import dataclasses
import enum
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from weak_disentangle.io.text import fold
from weak_disentangle.judgements.pairs import Pairs


class Relation(enum.IntEnum):
    """What is said of image a, against image b. The first four are a fit's answers."""

    GREATER = 0
    LESS = 1
    SAME = 2
    DIFFERENT = 3
    EQUAL = 4  # A tie in a ranking.
    CHANGE = 5  # Different in the factors named, and the same in all others.
    LABEL = 6  # Image a has a class, and b is a again.
    SKIP = 7  # The judge could not say.
    EXCLUDE = 8  # Image a is no part of the data.

    @property
    def word(self) -> str:
        return self.name.lower()


GREATER, LESS, SAME, DIFFERENT, EQUAL, CHANGE, LABEL, SKIP, EXCLUDE = Relation
NO_REVIEW = -1
RELATIONS = {"share": SAME} | {each.word: each for each in Relation if each != LABEL}
# The relations in each kind of `Pairs`. Fits read the kinds in this order.
KINDS = {
    "share": (SAME,),
    "change": (CHANGE,),
    "different": (DIFFERENT,),
    "rank": (GREATER, LESS, EQUAL),
}
Levels = Sequence[float] | Sequence[str]  # The value of each class of one factor, in order.
# The optional columns, each with what stands in it when nothing is known.
_BLANK: dict[str, tuple[object, type]] = {
    "judges": ("", object),
    "asked": ("", object),
    "before_review": (NO_REVIEW, np.int8),
    "lines": (0, np.int32),
    "classes": (0, np.int32),
    "matched": (False, bool),
}
_COLUMNS = ("images", "relations", "factors", *_BLANK)


@dataclasses.dataclass(frozen=True, eq=False)
class Judgements:
    """n rows about K factors. A repeated vote is a row like any other."""

    factor_names: tuple[str, ...]
    images: np.ndarray  # (n, 2) a and b.
    relations: np.ndarray  # (n,) as they stand now, after any review.
    factors: np.ndarray  # (n, K) bool: the set that a row speaks of.
    judges: np.ndarray  # (n,) names.
    asked: np.ndarray  # (n,) how the pair came to be asked, such as "random" or "chosen".
    before_review: np.ndarray  # (n,) the relation first given, or NO_REVIEW.
    lines: np.ndarray  # (n,) in the user's file, or 0.
    classes: np.ndarray  # (n,) of a label, in the order of the values.
    matched: np.ndarray  # (n,) bool: `about` took it from a change pair.
    levels: tuple[Levels, ...] = ()  # By factor, if any is labelled.

    @classmethod
    def of(
        cls,
        images: ArrayLike,
        relations: ArrayLike,
        factor_names: Sequence[str] = ("factor",),
        *,
        factors: ArrayLike = True,
        levels: tuple[Levels, ...] = (),
        **columns: Any,
    ) -> Self:
        """One value for a column stands for every row. By default a row is about every factor."""
        ends = np.asarray(images, np.int32).reshape(-1, 2)
        sets = np.broadcast_to(np.asarray(factors, bool), (len(ends), len(factor_names)))
        said = np.broadcast_to(np.asarray(relations, np.int8), len(ends))
        for name, (blank, dtype) in _BLANK.items():
            columns[name] = np.broadcast_to(np.asarray(columns.get(name, blank), dtype), len(ends))
        return cls(tuple(factor_names), ends, said, sets, levels=levels, **columns)

    @classmethod
    def of_pairs(cls, kind: str, pairs: Pairs, factor_names: Sequence[str]) -> Self:
        said = (
            KINDS[kind][0] if pairs.order is None else np.array([EQUAL, GREATER, LESS])[pairs.order]
        )
        return cls.of(pairs.rows, said, factor_names, factors=pairs.factors)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """End to end, with the factors of all, in the order in which they first appear."""
        names: dict[str, str] = {}
        for name in (name for part in parts for name in part.factor_names):
            names.setdefault(fold(name), name)
        parts = [part.with_factors(list(names.values())) for part in parts]
        columns = {key: np.concatenate([getattr(part, key) for part in parts]) for key in _COLUMNS}
        return parts[0].replace(**columns, levels=max((part.levels for part in parts), key=len))

    def __len__(self) -> int:
        return len(self.relations)

    def replace(self, **columns: Any) -> Self:
        return dataclasses.replace(self, **columns)

    def take(self, chosen: np.ndarray | slice) -> Self:
        """The rows that indices, a mask or a slice choose."""
        return self.replace(**{key: getattr(self, key)[chosen] for key in _COLUMNS})

    def with_factors(self, names: Sequence[str]) -> Self:
        """With exactly these factors, matched whatever their letter case."""
        if tuple(names) == self.factor_names:
            return self
        own = {fold(name): k for k, name in enumerate(self.factor_names)}
        places = [own.get(fold(name), -1) for name in names]
        factors = np.pad(self.factors, [(0, 0), (0, 1)])[:, places]
        levels = tuple((*self.levels, ())[k] for k in places) if self.levels else ()
        return self.replace(factor_names=tuple(names), factors=factors, levels=levels)

    def renumbered(self, numbers: np.ndarray) -> Self:
        """Image i becomes `numbers[i]`. A row that names an image whose number is -1 goes."""
        images = np.asarray(numbers, np.int32)[self.images]
        return self.replace(images=images).take((images >= 0).all(axis=1))

    @property
    def excluded(self) -> np.ndarray:
        """The images that are no part of the data."""
        return np.unique(self.images[self.relations == EXCLUDE, 0])

    def usable(self) -> Self:
        """Without skips, rows about excluded images, and pairs of one image twice."""
        twice = (self.images[:, 0] == self.images[:, 1]) & (self.relations != LABEL)
        gone = np.isin(self.images, self.excluded).any(axis=1)
        return self.take(~(twice | gone | (self.relations == SKIP)))

    @functools.cached_property
    def at_random(self) -> np.ndarray:
        """(n,) bool: neither chosen by a model for being hard, nor asked for a second time."""
        return ~np.isin(self.asked, ("chosen", "repeat"))

    def as_first(self) -> Self:
        """As answered before any review. Only answers that the model disputes tend to be
        reviewed, so the changed ones would flatter it.
        """
        reviewed = self.before_review != NO_REVIEW
        return self.replace(relations=np.where(reviewed, self.before_review, self.relations))

    def by_kind(self) -> dict[str, Pairs]:
        """As the lists that training and the scores read. A rank pair compares one factor."""
        judges, chosen = self.judges, ~self.at_random
        every = Pairs(self.images, self.factors, None, self.lines, judges, chosen)
        lists = {kind: every.take(np.isin(self.relations, said)) for kind, said in KINDS.items()}
        row, k = np.nonzero(self.factors & np.isin(self.relations, KINDS["rank"])[:, None])
        order = np.select([self.relations == GREATER, self.relations == LESS], [1, -1])[row]
        single = np.eye(len(self.factor_names), dtype=bool)[k]
        lists["rank"] = every.take(row).replace(factors=single, order=order.astype(np.int8))
        return {kind: pairs for kind, pairs in lists.items() if len(pairs)}

    def about(self, k: int) -> Self:
        """What the rows say of factor k alone: GREATER, LESS, SAME or DIFFERENT, then labels.

        A change pair on other factors says that this one is the same.
        """
        changes = self.relations == CHANGE
        own = self.take((self.factors[:, k] | changes) & (self.relations <= LABEL))
        kind = np.select([np.isin(own.relations, x) for x in KINDS.values()], range(4), 4)
        sets, which = np.unique(own.factors & (kind < 3)[:, None], axis=0, return_inverse=True)
        places = sorted(range(len(sets)), key=lambda i: np.flatnonzero(sets[i]).tolist())
        own = own.take(np.lexsort([np.argsort(places)[which.ravel()], kind]))

        def answers(said: np.ndarray) -> np.ndarray:
            changed = np.where(own.factors[:, k], DIFFERENT, SAME)
            return np.select([said == EQUAL, said == CHANGE], [SAME, changed], said).astype(np.int8)

        return own.replace(
            factor_names=self.factor_names[k : k + 1],
            factors=np.ones((len(own), 1), bool),
            relations=answers(own.relations),
            before_review=answers(own.before_review),
            matched=own.relations == CHANGE,
            levels=self.levels[k : k + 1],
        )

    # What follows is for the rows of one factor, as `about` gives them.

    @functools.cached_property
    def pairs(self) -> np.ndarray:
        """(P, 2) the images of the rows that are no labels."""
        return self.images[self.relations != LABEL]

    @property
    def answers(self) -> np.ndarray:
        """(P,)"""
        return self.relations[: len(self.pairs)]

    @property
    def labelled(self) -> np.ndarray:
        """(L,) images."""
        return self.images[len(self.pairs) :, 0]

    @property
    def labels(self) -> np.ndarray:
        """(L,) classes."""
        return self.classes[len(self.pairs) :]

    def with_pairs(self, pairs: np.ndarray, answers: ArrayLike) -> Self:
        """With these judgements in the place of the labels. They have no judge and no line."""
        more = self.of(pairs, answers, self.factor_names)
        return self.join([self.take(slice(len(self.pairs))), more])
