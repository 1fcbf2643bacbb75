"""Images that look so alike that a fit which saw one has as good as seen the others.

Distances are between features, in units of the median distance between two images.
"""

import dataclasses
import functools
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg, sparse
from scipy.cluster import hierarchy, vq

from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe.basis import Design

NEAR = 0.6  # Look-alikes are joined by links shorter than this,
ISOLATED = 1.25  # and the nearest other image lies so many times further off than their longest.
COPIES = 0.25  # Near copies, such as a resized file, lie closer still.
LARGEST = 0.25  # The share of all images that one set of look-alikes may hold.
NEIGHBOURS = 24
KINDS = 12  # Of similar images.
MOST_IMAGES = 20_000  # The work grows with their square.
_SAMPLE = 1500
_LINKS = 5  # From each image to its nearest, in finding the kinds.
_PROJECTED = 192  # Dimensions, for more images than a sample.
_CHUNK = 512


@dataclasses.dataclass(frozen=True, eq=False)
class Likeness:
    """Among the n `images` of a design. A grouping gives each of the design's N rows a number."""

    design: Design
    images: np.ndarray

    def groups(self, within: float = NEAR, radius: float | None = None) -> np.ndarray:
        """(N,) the largest sets that are both tight and isolated. Images along a continuum, such
        as discs of every size, are tight but not isolated, and a fit may interpolate among them.

        Links are shorter than `within`, and no image is further than `radius` from its set's mean.
        """
        groups = np.arange(len(self.design.values))
        if not 4 <= len(self.images) <= MOST_IMAGES:
            return groups
        members = {i: [i] for i in range(len(self.images))}
        root, heights = np.arange(len(self.images)), np.zeros(len(self.images))

        def close(top: int, gap: float) -> None:
            few = 1 < len(members[top]) <= LARGEST * len(self.images)
            isolated = few and heights[top] < within and gap >= ISOLATED * heights[top]
            if isolated and (radius is None or _radius(self._points[members[top]]) < radius):
                groups[self.images[members[top]]] = self.images[top]

        for length, a, b in self._tree:  # Single linkage, from the shortest link up.
            smaller, larger = sorted((root[a], root[b]), key=lambda top: len(members[top]))
            close(smaller, length)
            close(larger, length)
            root[members[smaller]], heights[larger] = larger, length
            members[larger] += members.pop(smaller)
        for top in members:
            close(top, np.inf)
        return groups

    def kinds(self) -> np.ndarray | None:
        """(N,) a few broad kinds of similar images, which would keep specimens whole if they look
        different. None if most images have no near neighbour, and so hardly a specimen in common.
        """
        if not 5 * KINDS <= len(self.images) <= MOST_IMAGES:
            return None
        if np.median(self._nearest[0][:, 0]) >= NEAR:
            return None
        sample = self._points[:: -(-len(self.images) // _SAMPLE)]
        kinds = hierarchy.fcluster(hierarchy.ward(_along_neighbours(sample)), KINDS, "maxclust")
        groups = np.zeros(len(self.design.values), int)
        groups[self.images] = kinds[vq.vq(self._points, sample, check_finite=False)[0]]
        return groups

    @functools.cached_property
    def _points(self) -> np.ndarray:
        points, rng = self.design.values[self.images], np.random.default_rng(0)
        if len(points) > _SAMPLE and points.shape[1] > _PROJECTED:
            points = points @ rng.standard_normal((points.shape[1], _PROJECTED), np.float32)
        a, b = points[rng.integers(len(points), size=(2, 1000))]
        return points / (np.median(np.linalg.norm(a - b, axis=1)) or 1)

    @functools.cached_property
    def _nearest(self) -> tuple[np.ndarray, np.ndarray]:
        """(n, k) the distances to each image's nearest others, least first, and which those are."""
        count, lengths, others = min(NEIGHBOURS, len(self.images) - 1), [], []
        for first in range(0, len(self.images), _CHUNK):
            apart = _distances(self._points[first : first + _CHUNK], self._points)
            np.fill_diagonal(apart[:, first:], np.inf)
            others.append(np.argpartition(apart, np.arange(count)[[0, -1]])[:, :count].copy())
            lengths.append(np.take_along_axis(apart, others[-1], axis=1))
        return np.concatenate(lengths), np.concatenate(others)

    @functools.cached_property
    def _tree(self) -> list[tuple[float, int, int]]:
        """The links of a minimum spanning forest, shortest first."""
        lengths, others = self._nearest
        starts = np.repeat(np.arange(len(others)), others.shape[1])
        graph = sparse.csr_array(
            (lengths.ravel() + 1e-6, (starts, others.ravel())), (len(others),) * 2
        )
        tree = sparse.csgraph.minimum_spanning_tree(graph).tocoo()
        return sorted(zip(tree.data.tolist(), tree.row.tolist(), tree.col.tolist(), strict=True))


class Groupings(NamedTuple):
    """Ways to group N images, each (N,), so that a fold keeps every group whole."""

    declared: bool  # Whether a column names the specimens. If so, the first two are by those.
    copies: np.ndarray
    lookalikes: np.ndarray
    kinds: np.ndarray | None  # Coarser still, if similar images are common.

    @classmethod
    def of(cls, design: Design, table: ImageTable, judged: np.ndarray) -> Self:
        """Of a large set, only the `judged` images are compared."""
        everything = np.arange(len(design.values))
        likeness = Likeness(design, everything if len(everything) <= 2 * _SAMPLE else judged)
        copies = likeness.groups(COPIES, radius=COPIES)  # A chain of small steps is no copy.
        if table.specimen:
            both = merged(table.specimens, copies)
            # Specimens that are themselves nearly alike are still as many as the table says.
            groups = both if both.max() >= 0.8 * table.specimens.max() else table.specimens
            return cls(True, groups, groups, None)
        near, kinds = likeness.groups(), likeness.kinds()
        return cls(False, copies, near, None if kinds is None else kinds[near])

    def sets(self) -> list[np.ndarray]:
        """The images of each group of look-alikes, the largest first."""
        order = np.argsort(self.lookalikes, kind="stable")
        found = np.split(order, np.flatnonzero(np.diff(self.lookalikes[order])) + 1)
        return sorted((each for each in found if len(each) > 1), key=len, reverse=True)


def merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N,) the finest grouping that keeps the groups of both whole."""
    size = max(first.max(), second.max()) + 1
    links = sparse.coo_array((np.ones(len(first)), (first, size + second)), (2 * size,) * 2)
    return sparse.csgraph.connected_components(links, directed=False)[1][first]


def _radius(points: np.ndarray) -> float:
    return float(np.linalg.norm(points - points.mean(axis=0), axis=1).max())


def _along_neighbours(points: np.ndarray) -> np.ndarray:
    """(n, KINDS) a spectral embedding, in which points lie close if many short steps join them.

    Two views of a specimen can differ more than two specimens do, but other views lie between.
    """
    count = len(points)
    nearest = np.argsort(_distances(points, points), axis=1)[:, 1 : _LINKS + 1]
    links = np.full((count, count), 0.05 / count)  # A little of all, so that no part is cut off.
    links[np.arange(count)[:, None], nearest] += 1
    links += links.T
    scale = links.sum(axis=1) ** -0.5
    _, axes = linalg.eigh(
        scale[:, None] * links * scale, subset_by_index=[count - KINDS, count - 1]
    )
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    squares = np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T
    return np.sqrt(np.maximum(squares, 0))
