"""The model behind the page: the images' features, and `probe` fitted to the rows so far."""

import functools
import os
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, TypedDict

import numpy as np

from weak_disentangle.backbones import Extractor, thumbnail
from weak_disentangle.errors import UserError
from weak_disentangle.judge.factors import Factor
from weak_disentangle.judge.gallery import Gallery
from weak_disentangle.judge.store import StoredRow
from weak_disentangle.probe import choosing
from weak_disentangle.probe.basis import SAMPLE, Basis, Design
from weak_disentangle.probe.choosing import Pair
from weak_disentangle.probe.evidence import DIFFERENT, GREATER, LESS, SAME, Evidence

FIRST_STAGE = 400  # Images that the first model knows. Each stage has four times as many.
_BATCH = 16
_SURVEYED = 16  # Images that settle the scale of brightness, as a 12-bit camera's needs.
_ANSWERS = {"greater": GREATER, "less": LESS, "equal": SAME, "same": SAME, "different": DIFFERENT}


class Preparation(TypedDict):
    done: int
    total: int
    fault: str | None


class Known(NamedTuple):
    """The images that have features so far."""

    design: Design
    images: np.ndarray  # (n,) the gallery's number of each row of the design.
    rows: np.ndarray  # (N,) the design's row of each number, or -1.

    def covers(self, row: StoredRow) -> bool:
        return bool(self.rows[row.a] >= 0 and self.rows[row.b] >= 0)

    def evidence(
        self, factor: Factor, rows: Iterable[StoredRow], *, as_first: bool = False
    ) -> Evidence:
        """Of the rows that it covers. `as_first` takes the answers as they were before review."""
        rows = list(filter(self.covers, rows))
        said = [
            (as_first and row.before_review in _ANSWERS and row.before_review) or row.relation
            for row in rows
        ]
        return Evidence(
            pairs=self._rows_of((row.a, row.b) for row in rows),
            answers=np.array([_ANSWERS[relation] for relation in said], int),
            ordered=factor.kind == "rank",
            judges=np.array([row.judge for row in rows], str),
            scored=np.array([row.asked not in ("chosen", "repeat") for row in rows], bool),
        )

    def informative(
        self,
        factor: Factor,
        rows: Iterable[StoredRow],
        open_: Iterable[Pair],
        left_out: Collection[int],
        rng: np.random.Generator,
    ) -> Iterator[Pair]:
        """`choosing.informative`, in the gallery's numbers."""
        evidence, waiting = self.evidence(factor, rows), self._rows_of(open_)
        images = np.flatnonzero(~np.isin(self.images, list(left_out)))
        for a, b in choosing.informative(self.design, evidence, images, waiting, rng):
            yield int(self.images[a]), int(self.images[b])

    def _rows_of(self, pairs: Iterable[Pair]) -> np.ndarray:
        rows = self.rows[np.array(list(pairs), int).reshape(-1, 2)]
        return rows[(rows >= 0).all(axis=1)]


class Learning:
    """Features come in stages, each a random sample that holds the one before.

    Random pairs are drawn from `pool`, the stage that is done or first to be. So they are fair, and
    the model can use them long before a large folder has been read.
    """

    def __init__(
        self, gallery: Gallery, backbone: str | None, features: str | os.PathLike[str] | None
    ) -> None:
        self.gallery, self._backbone = gallery, backbone
        self._features = os.fspath(features) if features else None
        self._order = np.random.default_rng(0).permutation(len(gallery))  # Cached, next time.
        self.known: Known | None = None
        self.pool = self._order[:FIRST_STAGE]
        self.preparation = Preparation(done=0, total=len(gallery), fault=None)
        if backbone or features:  # A mistake is found at once. The default may download later.
            self._extractor.check(gallery.paths, list(map(gallery.name, range(len(gallery)))))

    def read_images(self, judged: Collection[int]) -> Iterator[int]:
        """Computes all features, those of `judged` first. Yields how many images each batch had."""
        total, size = len(self.gallery), FIRST_STAGE
        read, images = np.zeros(total, bool), list[int]()
        basis: Basis | None = None  # Once more images would not improve it.
        parts: list[np.ndarray] = []  # Features until then, and rows of the design after.
        while not read.all():
            wanted = np.union1d(self._order[:size], np.array(list(judged), int))
            wanted = wanted[~read[wanted]]
            for start in range(0, len(wanted), _BATCH):
                batch = wanted[start : start + _BATCH]
                numbers, values = self._features_of(batch.tolist())
                images += numbers
                parts.append(basis.design(values).values if basis else values)
                read[batch] = True
                self.preparation["done"] = min(int(read.sum()), total - 1)
                yield len(batch)
            parts = [np.concatenate(parts)]
            if basis and self.known:
                design = Design(parts[0], self.known.design.blocks)
            else:
                latest = Basis.fit(parts[0], self._extractor.widths)
                design = latest.design(parts[0])
                if len(images) >= SAMPLE:
                    basis, parts = latest, [design.values]
            rows = np.full(total, -1)
            rows[images] = np.arange(len(images))
            self.known = Known(design, np.array(images), rows)
            self.pool = self._order if read.all() else self._order[:size]
            self.preparation["done"], size = int(read.sum()), 4 * size
            yield 0

    def give_up(self, why: str) -> None:
        self.preparation["fault"], self.pool = why, self._order

    @functools.cached_property
    def _extractor(self) -> Extractor:
        how = self.gallery.preprocessing(self._order[:_SURVEYED].tolist(), thumbnail.SIZE)
        return Extractor.choose(self._backbone, self._features, how)

    def _features_of(self, batch: list[int]) -> tuple[list[int], np.ndarray]:
        def extract(numbers: list[int]) -> tuple[list[int], np.ndarray]:
            paths, names = [self.gallery.paths[n] for n in numbers], map(self.gallery.name, numbers)
            return numbers, self._extractor.of_files(paths, list(names), progress=False)

        try:
            return extract(batch)
        except (UserError, OSError):  # Only now are files opened to see which cannot be read.
            return extract(list(filter(self.gallery.usable, batch)))
