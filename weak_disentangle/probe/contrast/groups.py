"""The groups that a column makes, and the pairs of images that a comparison of two is about.

Picture drawing a specimen at random, then a second one, and then an image of each. With strata, as
`within` makes them, the second is drawn from the stratum of the first. A comparison is about the
pairs that this gives with one image in each group, and `asking.py` draws its questions so.
"""

import dataclasses
import functools
from typing import NamedTuple, Self

import numpy as np

from weak_disentangle.errors import UserError
from weak_disentangle.io.text import counted, is_filled, some
from weak_disentangle.judgements.table import ImageTable

MOST_GROUPS = 12
MOST_LISTED = 1_000_000  # Pairs of two groups. Where there are more, so many are drawn.


class Partition(NamedTuple):
    """A column's values as names."""

    column: str
    of_image: np.ndarray  # (N,) a place among `names`, or -1 for an empty cell.
    names: list[str]

    @classmethod
    def by(cls, table: ImageTable, column: str) -> Self:
        cells = table.column(column)
        filled, of_image = is_filled(cells), np.full(len(cells), -1)
        values, of_image[filled] = np.unique(cells[filled], return_inverse=True)
        names = [x if isinstance(x, str) else f"{x:.15g}" for x in values.tolist()]
        return cls(table.name_of(column), of_image, names)


def groups_of(table: ImageTable, column: str, most: int = MOST_GROUPS) -> Partition:
    """Refuses a column that does not make groups. Numbers do if they are few, as years are."""
    groups = Partition.by(table, column)
    count, name = len(groups.names), repr(groups.column)
    if count < 2:
        has = f"has the one value {groups.names[0]!r}" if count else "is empty"
        others = [each for each in table.columns if each != groups.column]
        hint = f"Other columns: {some(others, 12)}." if others else "Give a table of images."
        raise UserError(f"Column {name} {has}, and a comparison needs two groups. {hint}")
    if count > most and table.column(column).dtype.kind == "f":
        raise UserError(
            f"Column {name} holds {count:,} different numbers, so it is a measurement, and makes "
            "no groups. Add a column to the table that sorts it into a few, such as low and high."
        )
    if count > most:
        raise UserError(
            f"Column {name} makes {counted(count, 'group')}, and the limit is {most}. "
            "Add a column to the table that has fewer."
        )
    return groups


def strata_of(table: ImageTable, within: str | None, groups: Partition | None) -> np.ndarray:
    """(N,) numbers: only images with the same one are paired, and those with -1 never are."""
    if not within:
        return np.zeros(len(table), int)
    strata = Partition.by(table, within)
    if groups and strata.column == groups.column:
        raise UserError(
            f"A pair cannot both differ in {groups.column!r} and share it. "
            "Give --within another column, such as the specimen or the camera."
        )
    return strata.of_image


def image_shares(images: np.ndarray, specimens: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """(n,) for each of `images`: those of one specimen in one stratum share a weight of 1."""
    units = specimens[images] * (strata.max() + 1) + strata[images]
    _, unit, counts = np.unique(units, return_inverse=True, return_counts=True)
    return 1 / counts[unit]


@dataclasses.dataclass(frozen=True, eq=False)
class Crossing:
    """The pairs with a first image from one set and a second from another, in one stratum.

    Pair (i, j) has a probability in proportion to first[i] * second[j].
    """

    first: np.ndarray  # (N,) weights, 0 outside the first set.
    second: np.ndarray  # (N,)
    strata: np.ndarray  # (N,)
    apart: np.ndarray  # (N,) two images with one number here are no pair.

    @classmethod
    def of(
        cls,
        in_first: np.ndarray,
        in_second: np.ndarray,
        specimens: np.ndarray,
        strata: np.ndarray,
        paired: bool,
    ) -> Self:
        """The sets are (N,) bool. Only if `paired` may a specimen be set against itself."""
        weights = np.zeros((2, len(specimens)))
        for weight, inside in zip(weights, (in_first, in_second), strict=True):
            images = np.flatnonzero(inside & (strata >= 0))
            weight[images] = image_shares(images, specimens, strata)
        # A stratum with m and n specimens gets mn / (m + n), as in van Elteren's test.
        m, n = (np.bincount(strata + 1, weight)[strata + 1] for weight in weights)
        weights *= (m > 0) & (n > 0)
        apart = np.arange(len(specimens)) if paired else specimens
        return cls(weights[0] / np.maximum(m + n, 1), weights[1], strata, apart)

    def weights(self, pairs: np.ndarray) -> np.ndarray:
        """(n, 2) -> (n,) in proportion to their probability, which is 0 for others than these."""
        a, b = pairs.T
        allowed = (self.strata[a] == self.strata[b]) & (self.apart[a] != self.apart[b])
        return self.first[a] * self.second[b] * allowed

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(about `count`, 2) independent draws."""
        firsts, seconds, starts, ends = self._partners()
        if not len(firsts):
            return np.zeros((0, 2), int)
        running = np.append(0, np.cumsum(self.second[seconds]))
        low, reach = running[starts], running[ends] - running[starts]
        chances = self.first[firsts] * reach
        a = rng.choice(len(firsts), count, p=chances / chances.sum())
        b = np.searchsorted(running, low[a] + rng.random(count) * reach[a], side="right") - 1
        pairs = np.stack([firsts[a], seconds[np.minimum(b, ends[a] - 1)]], axis=1)
        return pairs[self.weights(pairs) > 0]

    @functools.cached_property
    def listed(self) -> tuple[np.ndarray, np.ndarray]:
        """Every pair (M, 2), and its probability (M,). Of too many, a large sample."""
        firsts, seconds, starts, ends = self._partners()
        counts = ends - starts
        if counts.sum() > MOST_LISTED:
            pairs = self.draw(MOST_LISTED, np.random.default_rng(0))
            return pairs, np.ones(len(pairs)) / max(len(pairs), 1)
        places = np.arange(counts.sum()) + np.repeat(ends - np.cumsum(counts), counts)
        pairs = np.stack([np.repeat(firsts, counts), seconds[places]], axis=1)
        weights = self.weights(pairs)
        if not weights.all():
            pairs, weights = pairs[weights > 0], weights[weights > 0]
        return pairs, weights / (weights.sum() or 1)

    def _partners(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The images of each set, and where each first one's partners start and end."""
        firsts, seconds = np.flatnonzero(self.first), np.flatnonzero(self.second)
        seconds = seconds[np.argsort(self.strata[seconds], kind="stable")]
        theirs, own = self.strata[seconds], self.strata[firsts]
        return firsts, seconds, theirs.searchsorted(own), theirs.searchsorted(own, "right")
