"""What an encoder is scored against, and what follows from that whatever the encoder."""

import dataclasses
import weakref
from collections.abc import Callable, Hashable, Mapping
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from weak_disentangle.datasets import split
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.datasets.factors import FactorTable
from weak_disentangle.errors import UserError
from weak_disentangle.judgements.pairs import Pairs
from weak_disentangle.scores.codes import standardizer

T = TypeVar("T")
# A checkpoint is chosen on one half of the held-out images, and reported on the other.
Part = Literal["all", "choosing", "reporting"]
_MEMORY: weakref.WeakKeyDictionary[Dataset | FactorTable, dict] = weakref.WeakKeyDictionary()
_REMEMBERED = 512  # Entries per owner: room for every set at a few sample sizes and seeds.


class Truth(NamedTuple):
    """The labels and the listed pairs of the images to score. Either may be empty."""

    table: FactorTable  # With continuous factors in bins, so that rows can share them.
    pairs: Mapping[str, Pairs] = {}
    training_pairs: Mapping[str, Pairs] = {}  # To match codes to factors, and find directions.


def truth_of(dataset: Dataset, part: Part = "all") -> Truth:
    """That of the held-out images, or of every image if none are held out."""

    def find() -> Truth:
        rows, pairs = dataset.split_rows(held_out=True), dataset.split_pairs(held_out=True)
        if part != "all":
            rows, pairs = _half(dataset, part)
        table = dataset.table.take(rows).binned()
        if dataset.held_out is not None and dataset.originals is not None:
            # On a grid an image would pair with its copies, and so make any code look consistent.
            table = dataclasses.replace(table, scattered=True)
        return Truth(table, pairs, dataset.split_pairs(held_out=False))

    return remember(dataset, part, find)


def _half(dataset: Dataset, part: Part) -> tuple[np.ndarray, dict[str, Pairs]]:
    if dataset.held_out is None:
        raise UserError(f"{dataset.name} has no held-out images to choose a checkpoint on.")
    reporting = split.hold_out(dataset, 0.5, among=dataset.held_out)
    images = reporting if part == "reporting" else dataset.held_out & ~reporting
    # Training never saw a pair with one held-out image. There are many, and they serve to choose.
    partners = reporting if part == "reporting" else ~reporting
    lists = {kind: each.within(partners) for kind, each in dataset.pairs.items()}
    lists = {kind: each.take(images[each.rows].any(axis=1)) for kind, each in lists.items()}
    return np.flatnonzero(images), lists


def true_codes(table: FactorTable) -> np.ndarray:
    """(M, K) the factors themselves, standardised: the encoder that sets the ceiling."""
    values = table.classes if table.unbinned is None else table.unbinned
    return standardizer(values)(values).astype(np.float32)


def remember(owner: Dataset | FactorTable, key: Hashable, compute: Callable[[], T]) -> T:
    """`compute()`, done once for all the members and checkpoints, and freed with `owner`."""
    memory = _MEMORY.setdefault(owner, {})
    if key not in memory:
        if len(memory) >= _REMEMBERED:
            memory.clear()
        memory[key] = compute()
    return memory[key]
