"""Cross-validation by image: a fit sees no judgement or label of the images it is tested on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from weak_disentangle.probe.evidence import Evidence

FOLDS = 5
PIECES = 60  # At least so many, so that a fold holds images from all over the graph of pairs.
PLENTY = 1500  # Tested judgements and labels. More would hardly narrow an interval.
ENOUGH = 500  # Below this, and below `COVERED` of all, the images are dealt again.
COVERED = 0.85


class Fold(NamedTuple):
    train: Evidence
    test: Evidence


def folds(evidence: Evidence, deals: int = 4) -> Iterator[Fold]:
    """Tests nothing twice. The answers play no part in the choice.

    A pair with one image on each side is lost to the fold, so images are dealt in connected
    pieces. Pairs that this cuts get their turn in the next deal.
    """
    rng = np.random.default_rng(0)
    images, ends = np.unique(evidence.ends, return_inverse=True)
    waiting = np.ones(len(evidence), bool)
    if evidence.scored is not None:
        waiting[: len(evidence.pairs)] = evidence.scored
    wanted, tested = min(ENOUGH, COVERED * waiting.sum()), 0
    for _ in range(deals):
        if tested >= wanted:
            return
        fold_of = _deal(ends[waiting], len(images), rng)
        for fold in range(FOLDS):
            test = waiting & (fold_of[ends] == fold).all(axis=1)
            train = np.isin(ends, ends[test]).sum(axis=1) == 0
            # Without an image that nearly every pair holds, there is nothing left to learn from.
            if test.any() and train.mean() >= 0.25 and tested < PLENTY:
                yield Fold(evidence.take(train), evidence.take(test))
                waiting &= ~test
                tested += test.sum()


def _deal(pairs: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count,) the fold of each image. Pairs join their images, up to a limit on a piece's size."""
    limit = max(2, count // PIECES)
    pieces = DisjointSet(range(count))
    for a, b in rng.permutation(pairs).tolist():
        if pieces.subset_size(a) + pieces.subset_size(b) <= limit:
            pieces.merge(a, b)
    roots, piece_of = np.unique([pieces[image] for image in range(count)], return_inverse=True)
    return rng.permutation(len(roots))[piece_of] % FOLDS
