"""Cross-validation by image: a fit sees no judgement or label of the images it is tested on.

Images that count as one, such as the photographs of a specimen, are a group, and go together.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

FOLDS = 5
PIECES = 60  # At least so many, so that a fold holds images from all over the graph of pairs.
PLENTY = 1500  # Tested judgements and labels. More would hardly narrow an interval.
ENOUGH = 500  # Below this, and below `COVERED` of all, the images are dealt again.
COVERED = 0.85


class Fold(NamedTuple):
    train: np.ndarray  # (rows,) bool
    test: np.ndarray  # (testable rows,) bool


def folds(rows: np.ndarray, testable: np.ndarray, deals: int = 4) -> Iterator[Fold]:
    """`rows` (n, 2) and `testable` (m, 2) are the groups that each row speaks of.

    Nothing is tested twice, and the answers play no part in the choice. A pair with one group on
    each side is lost to the fold, so groups are dealt in connected pieces. Pairs that this cuts
    get their turn in the next deal.
    """
    rng = np.random.default_rng(0)
    groups, numbered = np.unique(np.concatenate([rows, testable]), return_inverse=True)
    rows, testable = np.split(numbered, [len(rows)])
    waiting = np.ones(len(testable), bool)
    wanted, tested = min(ENOUGH, COVERED * len(testable)), 0
    for _ in range(deals):
        if tested >= wanted:
            return
        fold_of = _deal(testable[waiting], len(groups), rng)
        for fold in range(FOLDS):
            test = waiting & (fold_of[testable] == fold).all(axis=1)
            train = np.isin(rows, testable[test]).sum(axis=1) == 0
            # Without an image that nearly every pair holds, there is nothing left to learn from.
            if test.any() and train.mean() >= 0.25 and tested < PLENTY:
                yield Fold(train, test)
                waiting &= ~test
                tested += test.sum()


def _deal(pairs: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count,) the fold of each group. Pairs join their groups, up to a limit on a piece's size."""
    limit = max(2, count // PIECES)
    pieces = DisjointSet(range(count))
    for a, b in rng.permutation(pairs).tolist():
        if pieces.subset_size(a) + pieces.subset_size(b) <= limit:
            pieces.merge(a, b)
    roots, piece_of = np.unique([pieces[group] for group in range(count)], return_inverse=True)
    return rng.permutation(len(roots))[piece_of] % FOLDS
