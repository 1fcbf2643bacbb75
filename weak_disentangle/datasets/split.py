"""Which images to keep from training, so that scores are about images it never saw.

A pair with one image on each side is lost to both. A random fraction f of the images would keep
only f² of the pairs for scoring and lose 2f(1 - f), so the choice follows the graph of pairs. It
never looks at which way a comparison went, or at pixels, except to know copies.
"""

import heapq
from collections import Counter
from collections.abc import Hashable, Iterable

import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.datasets.factors import UNKNOWN
from weak_disentangle.judgements.pairs import Pairs

_FRACTION = 0.15
_ENOUGH = 5_000  # More held-out images than this would not sharpen a score.


def default_fraction(dataset: Dataset) -> float:
    return min(_FRACTION, _ENOUGH / dataset.images.count)


def first_copies(pictures: Iterable[Hashable]) -> np.ndarray | None:
    """`Dataset.originals`, from something per image that is equal for copies."""
    first: dict[Hashable, int] = {}
    originals = np.array([first.setdefault(picture, row) for row, picture in enumerate(pictures)])
    return originals if len(first) < len(originals) else None


def hold_out(dataset: Dataset, fraction: float, among: np.ndarray | None = None) -> np.ndarray:
    """(N,) bool, true for about `fraction` of the images, or of those in the (N,) mask `among`.

    Copies of an image go together, and so do the images of a specimen. The same data gives the
    same split.
    """
    rows = np.arange(dataset.images.count)
    among = np.ones(len(rows), bool) if among is None else among
    originals = rows if dataset.originals is None else dataset.originals
    if dataset.image_table:
        originals = dataset.image_table.specimens[originals]
    picture = np.zeros(len(rows), int)  # Copies have one number.
    distinct, picture[among] = np.unique(originals[among], return_inverse=True)
    known = np.zeros((len(distinct), len(dataset.factor_names) or 1), bool)
    if dataset.factors is not None:  # By name, so that the order of a file's columns is no matter.
        by_name = np.argsort([name.casefold() for name in dataset.factor_names])
        row, k = np.nonzero(dataset.factors[among][:, by_name] != UNKNOWN)
        known[picture[among][row], k] = True
    lists = filter(None, [*dataset.pairs.values(), dataset.judgements.get("different")])
    inside = filter(None, (pairs.within(among) for pairs in lists))
    return (
        _choose(known, [p.replace(rows=picture[p.rows]) for p in inside], fraction)[picture] & among
    )


def _choose(known: np.ndarray, lists: list[Pairs], fraction: float) -> np.ndarray:
    """(M,) bool, for M distinct pictures with the labels that `known` (M, K) marks."""
    rng = np.random.default_rng(0)
    held, free = np.zeros(len(known), bool), np.ones(len(known), bool)
    if lists:
        edges, topics = _edges(lists, known)
        free[edges] = False
        held = _Region(len(known), edges, topics, fraction, rng).grow()
    # The rest by which labels they have, so that scarce labels are split like common ones.
    rows = rng.permutation(np.flatnonzero(free))
    rows = rows[np.lexsort(known[rows].T)]
    held[rows[np.diff(np.floor(np.arange(len(rows) + 1) * fraction + 1e-9)) > 0]] = True
    return held


def _edges(lists: list[Pairs], known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(E, 2) rows and (E,) topics: a kind of supervision on a set. A label is a loop."""
    rows, factor = np.nonzero(known)
    edges, topics = [np.stack([rows, rows], axis=1)], [factor]
    for pairs in lists:
        sets = pairs.factors @ (np.uint64(1) << np.arange(pairs.factors.shape[1], dtype=np.uint64))
        first = max(int(each.max(initial=-1)) for each in topics) + 1
        edges.append(pairs.rows)
        topics.append(first + np.unique(sets, return_inverse=True)[1])
    return np.concatenate(edges), np.unique(np.concatenate(topics), return_inverse=True)[1]


class _Region:
    """Held-out images, added for whichever topic has the least share of its pairs inside.

    Small components of the graph go first, whole, at no loss. Then the region grows by the
    neighbour that cuts the fewest pairs.
    """

    def __init__(
        self,
        count: int,
        edges: np.ndarray,
        topics: np.ndarray,
        fraction: float,
        rng: np.random.Generator,
    ) -> None:
        from scipy.sparse import coo_array, csgraph

        self.edges, self.topics = edges, topics
        self.budget = round(fraction * len(np.unique(edges)))
        self.held = np.zeros(count, bool)
        self.totals = np.bincount(topics)
        self.inside = np.zeros_like(self.totals)
        # How many more of each topic's pairs training can spare: never all, nor a hub's.
        self.spare = np.floor(self.totals * max(0.5, 1 - (1 - fraction) ** 2)).astype(int)
        links = edges[edges[:, 0] != edges[:, 1]]
        self.cost = np.bincount(links.ravel(), minlength=count)  # Pairs cut less pairs mended.
        self.incident = _members(edges.ravel(), count)
        graph = coo_array((np.ones(len(links), bool), tuple(links.T)), (count, count))
        pieces, self.component = csgraph.connected_components(graph, directed=False)
        self.members = _members(self.component, pieces)
        self.small = np.bincount(self.component) <= max(2, self.budget // 8)
        self.frontier: list[list[tuple[int, int]]] = [[] for _ in self.totals]
        price = np.where(self.small[self.component[edges[:, 0]]], 0, self.cost[edges].sum(axis=1))
        order = np.lexsort([rng.random(len(edges)), -price])  # The best seed last.
        self.seeds = [order[part].tolist() for part in _members(topics[order], len(self.totals))]

    def grow(self) -> np.ndarray:
        waiting = [(0.0, topic) for topic in range(len(self.totals))]
        while waiting and self.budget > 0:
            _, topic = heapq.heappop(waiting)
            if rows := self._next(topic):
                self._add(rows)
                heapq.heappush(waiting, (self.inside[topic] / self.totals[topic], topic))
        return self.held

    def _next(self, topic: int) -> list[int]:
        seeds, frontier = self.seeds[topic], self.frontier[topic]
        while seeds or frontier:
            piece = self.component[self.edges[seeds[-1], 0]] if seeds else None
            if piece is not None and self.small[piece]:
                seeds.pop()
                rows = self.members[piece].tolist()
            elif frontier:
                rows = [heapq.heappop(frontier)[1]]
            else:
                rows = sorted(set(self.edges[seeds.pop()].tolist()))
            if rows := [row for row in rows if not self.held[row]]:
                return rows
        return []

    def _add(self, rows: list[int]) -> None:
        """Holds out `rows`, unless training cannot spare their pairs."""
        touched = np.unique(np.concatenate([self.incident[row] for row in rows]) // 2)
        taken = Counter(self.topics[touched[~self.held[self.edges[touched]].any(axis=1)]].tolist())
        if any(self.spare[topic] < n for topic, n in taken.items()):
            return
        for topic, n in taken.items():
            self.spare[topic] -= n
        self.held[rows] = True
        self.budget -= len(rows)
        for (a, b), topic in zip(
            self.edges[touched].tolist(), self.topics[touched].tolist(), strict=True
        ):
            other = b if self.held[a] else a
            if self.held[other]:
                self.inside[topic] += 1
            else:
                self.cost[other] -= 2
                heapq.heappush(self.frontier[topic], (int(self.cost[other]), other))


def _members(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """For each label below `count`, the positions that have it, in order."""
    ends = np.cumsum(np.bincount(labels, minlength=count))
    return np.split(np.argsort(labels, kind="stable"), ends[:-1])
