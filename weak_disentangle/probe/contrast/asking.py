"""Pairs to ask about for a comparison of groups, and the mark that their rows carry."""

import dataclasses
import itertools
import re
from collections.abc import Iterator

import numpy as np

from weak_disentangle.errors import UserError
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe.contrast.groups import Crossing, groups_of, strata_of

BATCH = 4096  # Draws at a time. When none of so many is new, the pairs have run out.
_MARK = re.compile(r"random(?: between=(?P<between>.+?))?(?: within=(?P<within>.+))?", re.DOTALL)


@dataclasses.dataclass(frozen=True, eq=False)
class GroupPairs:
    """Random pairs that differ in the column `between`, share the column `within`, or both.

    Every two groups get as many, and every specimen of a group does. No code plays a part.
    """

    table: ImageTable
    between: str | None = None
    within: str | None = None

    def __post_init__(self) -> None:
        if next(self.pairs(np.arange(len(self.table)), np.random.default_rng(0)), None) is None:
            needs = [f"differ in {self.between!r}"] * bool(self.between)
            needs += [f"share a value of {self.within!r}"] * bool(self.within)
            raise UserError(f"No two images {' and '.join(needs)}, so there is no pair to ask.")

    @property
    def mark(self) -> str:
        """What the column `asked` says of these pairs, as in "random between=site"."""
        columns = {"between": self.between, "within": self.within}
        named = [f"{role}={self.table.name_of(name)}" for role, name in columns.items() if name]
        return " ".join(["random", *named])

    def pairs(self, images: np.ndarray, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
        """Pairs of `images` (n,), which are rows of the table. None comes twice."""
        crossings, seen = self._crossings(images), set[frozenset[int]]()
        while True:
            known = len(seen)
            drawn = [each.draw(BATCH // len(crossings), rng).tolist() for each in crossings]
            for turn in itertools.zip_longest(*drawn):  # Every two groups in turn.
                for pair in filter(None, (turn[i] for i in rng.permutation(len(turn)))):
                    if frozenset(pair) not in seen:
                        seen.add(frozenset(pair))
                        yield pair[0], pair[1]
            if len(seen) == known:
                return

    def _crossings(self, images: np.ndarray) -> list[Crossing]:
        groups = groups_of(self.table, self.between) if self.between else None
        strata = strata_of(self.table, self.within, groups)
        present = np.isin(np.arange(len(self.table)), images)
        sides = [present, present]
        if groups:
            sides = [present & (groups.of_image == k) for k in range(len(groups.names))]
        return [
            Crossing.of(first, second, self.table.specimens, strata, paired=bool(self.within))
            for first, second in itertools.combinations(sides, 2)
        ]


def read_mark(asked: str) -> tuple[str | None, str | None]:
    """The columns that a pair was drawn between and within, by its cell of `asked`."""
    found = _MARK.fullmatch(asked)
    return (found["between"], found["within"]) if found else (None, None)
