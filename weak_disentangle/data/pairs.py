"""The supervision that a data set's own pairs and labels give."""

import numpy as np

from weak_disentangle.data.dataset import Dataset
from weak_disentangle.theory.supervision import FactorSet, Supervision


def supervision_of(dataset: Dataset) -> Supervision:
    """The sets present in the pairs, and each labelled factor singly."""

    def sets(kind: str) -> tuple[FactorSet, ...]:
        masks = np.unique(dataset.pairs[kind].factors, axis=0) if kind in dataset.pairs else ()
        return tuple(sorted(tuple(np.flatnonzero(mask).tolist()) for mask in masks))

    return Supervision(
        label=tuple((k,) for k, size in enumerate(dataset.sizes) if size),
        share=sets("share"),
        change=sets("change"),
        rank=sets("rank"),
        change_shares_nuisance="change" in dataset.pairs,
    )


def evidence(dataset: Dataset, held_out: bool | None = None) -> dict[str, np.ndarray]:
    """By kind, (K,) counts of the pairs or labels on each factor: all, or one side's."""
    pairs = dataset.pairs if held_out is None else dataset.split_pairs(held_out)
    counts = {kind: each.factors.sum(axis=0) for kind, each in pairs.items()}
    if dataset.factors is not None:
        rows = slice(None) if held_out is None else dataset.split_rows(held_out)
        counts["label"] = (dataset.factors[rows] >= 0).sum(axis=0)
    return counts
