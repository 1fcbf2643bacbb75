"""Choosing among models from pairs alone, as in figure 16 of Shu et al."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from weak_disentangle.data.dataset import Dataset
from weak_disentangle.errors import UserError, warn
from weak_disentangle.scores import align, consistency, pairs, ranking
from weak_disentangle.scores.codes import Encode
from weak_disentangle.scores.encoder import encodings
from weak_disentangle.scores.protocol import Protocol
from weak_disentangle.scores.score import Score, average, score, undefined
from weak_disentangle.scores.table import table_of
from weak_disentangle.theory.supervision import FactorSet

FORMAT = 1
_STREAM = 7  # Neither training nor the other scores draw from it.
_FITTED = 2000  # Training pairs of each kind and set.
_PARTS = {"share": "consistency", "change": "restrictiveness", "rank": "ranking_accuracy"}

Candidate = tuple[Encode, Any]  # An encoder, and its `owners` as `score_dataset` takes them.


def rank_encoders(
    candidates: Mapping[str, Candidate | str],
    dataset: Dataset,
    *,
    samples: int = Protocol.samples,
    seed: int = Protocol.seed,
    progress: Callable[[Iterable[str]], Iterable[str]] = iter,
) -> dict[str, Any]:
    """Ranks encoders, by id, on the same pairs. Text in place of one says why it is unscored.

    The criterion is the mean of those that the pairs measure among mean c, mean r, and mean
    ranking accuracy rescaled so that chance is 0. A collapsed code counts 0.
    """
    Protocol(samples=samples, seed=seed)
    lists, source = selection_pairs(dataset, samples, seed)
    # Matching codes to factors and finding their directions must not use the pairs that score them.
    fitted = {**lists, **pairs.by_set(dataset.split_pairs(held_out=False), _FITTED, seed)}
    members: list[dict[str, Any]] = []
    for name in progress(list(candidates)):
        candidate = candidates[name]
        try:
            if isinstance(candidate, str):
                scores = _unscored(candidate)
            else:
                scores = _score(*candidate, dataset, lists, fitted, seed)
        except UserError as error:  # One member's NaN is no reason to rank none.
            scores = _unscored(str(error))
        members.append({"id": name, **scores})
    members.sort(key=lambda m: np.inf if m["score"]["value"] is None else -m["score"]["value"])
    for place, member in enumerate(members, 1):
        member["rank"] = None if member["score"]["value"] is None else place
    counts = {kind: sum(len(x) for (k, _), x in lists.items() if k == kind) for kind in _PARTS}
    return {
        "format": FORMAT,
        "best": members[0]["id"] if members and members[0]["rank"] else None,
        "pairs": {"source": source, **counts},
        "models": members,
    }


def selection_pairs(dataset: Dataset, samples: int, seed: int) -> tuple[pairs.PairLists, str]:
    """The pairs to rank by, and whether they are "fresh", "held_out" or seen in "training"."""
    if dataset.pairs:
        lists = pairs.by_set(dataset.split_pairs(held_out=True), samples, seed)
    else:
        lists = _fresh_pairs(dataset, samples, seed)
    lists = {key: rows for key, rows in lists.items() if len(rows) >= consistency.MIN_PAIRS}
    if not lists:
        raise UserError(
            f"{dataset.name} has too few pairs to select on: it takes {consistency.MIN_PAIRS} of "
            "one kind on one factor, among the held-out images. Add pairs, or hold out more."
        )
    if dataset.held_out is not None:
        return lists, "held_out"
    if dataset.pairs:
        warn("No images were held out, so these pairs were trained on and may flatter a model.")
    return lists, "training" if dataset.pairs else "fresh"


def _fresh_pairs(dataset: Dataset, samples: int, seed: int) -> pairs.PairLists:
    """Share and change pairs on every factor. The labels draw them, and do nothing else."""
    table = table_of(dataset)
    lists: dict[tuple[str, FactorSet], np.ndarray] = {}
    for k in table.varying:
        others = tuple(i for i in range(len(table.names)) if i != k and table.sizes[i] != 1)
        for kind, shared in (("share", (k,)), ("change", others)):
            if shared:
                draw = consistency.draw_pairs(table, shared, samples, [seed, _STREAM])
                rows = table.rows[np.stack([draw.first, draw.second], axis=1)]
                # A sparse table has few pairs: each counts once.
                lists[kind, (k,)] = (
                    rows if draw.groups is None else np.unique(np.sort(rows), axis=0)
                )
    return lists


def _score(
    encode: Encode,
    owners: Any,
    dataset: Dataset,
    lists: pairs.PairLists,
    fitted: pairs.PairLists,
    seed: int,
) -> dict[str, Any]:
    lookups, count = encodings(encode, dataset, seed), len(dataset.factor_names)
    codes = lookups[0]
    width = codes(next(iter(lists.values()))[:, 0]).shape[1]
    owners = align.given_owners(owners, width, table_of(dataset))
    owners = owners or pairs.align_by_pairs(fitted, codes, count)
    c, r = pairs.measures_from(lists, owners, lookups, count)
    found: dict[str, list[Score]] = {kind: [] for kind in _PARTS}
    for (kind, factors), rows in lists.items():
        if kind == "rank":
            comparisons = ranking.Comparisons(fitted[kind, factors], rows, len(np.unique(rows)))
            columns = [code for code, owner in enumerate(owners) if owner in factors]
            one = ranking.ranking_accuracy(codes, columns, comparisons)
        else:
            one = consistency.attempt(c if kind == "share" else r, factors)
        level = 0.5 if kind == "rank" else 0.0  # Dropping a collapsed code would reward it.
        failed = score(level, level, level, chance=level, ceiling=1)
        found[kind].append(failed if one["value"] is None else one)
    means = {kind: average(scores) for kind, scores in found.items() if scores}
    parts = [
        {key: 2 * x - 1 for key, x in mean.items()} if kind == "rank" else mean
        for kind, mean in means.items()
    ]
    return {
        "score": average(parts),
        **{
            name: means.get(kind) or undefined(f"there are no {kind} pairs to score on")
            for kind, name in _PARTS.items()
        },
    }


def _unscored(why: str) -> dict[str, Score]:
    return {name: undefined(why) for name in ("score", *_PARTS.values())}
