"""Choosing among models from pairs alone, as in figure 16 of Shu et al."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, TypedDict

import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.errors import UserError, warn
from weak_disentangle.judgements.pairs import Pairs
from weak_disentangle.scores import consistency, labels, pairs
from weak_disentangle.scores.align import Alignment
from weak_disentangle.scores.codes import Encode
from weak_disentangle.scores.encoder import encodings, score_lookups
from weak_disentangle.scores.protocol import RANKING, Protocol
from weak_disentangle.scores.score import EncoderScores, Score, average, score, undefined
from weak_disentangle.scores.truth import Truth, truth_of

FORMAT = 1
_STREAM = 7  # Neither training nor the other scores draw from it.

Candidate = tuple[Encode, Alignment]
MeritName = Literal["score", "consistency", "restrictiveness", "ranking_accuracy"]


class Merit(TypedDict):
    """The means over the factors and sets, and `score`, the one number to choose by."""

    score: Score
    consistency: Score
    restrictiveness: Score
    ranking_accuracy: Score


class Ranked(Merit):
    id: str
    rank: int | None


class Selection(TypedDict):
    format: int
    best: str | None
    pairs: dict[str, str | int]  # Their source, and how many there are of each kind.
    models: list[Ranked]


def merit(scores: EncoderScores) -> Merit:
    """`score` is the mean of those measured among mean c, mean r and 2 × ranking accuracy - 1."""
    sets = scores["sets"]
    c = _mean([*scores["consistency"], *(s["consistency"] for s in sets)], "share")
    r = _mean([*scores["restrictiveness"], *(s["restrictiveness"] for s in sets)], "change")
    accuracy = _mean(scores.get("ranking_accuracy", []), "rank")
    parts = [part for part in (c, r) if part["value"] is not None]
    if accuracy["value"] is not None:
        bounds = 2 * np.array([accuracy["value"], accuracy["low"], accuracy["high"]]) - 1
        parts.append(score(*bounds, chance=0, ceiling=1))
    whole = average(parts) if parts else undefined("there are too few pairs to score on")
    return Merit(score=whole, consistency=c, restrictiveness=r, ranking_accuracy=accuracy)


def _mean(scores: Sequence[Score], kind: str) -> Score:
    """A collapsed or missing code counts as chance, since leaving it out would reward it."""
    level = 0.5 if kind == "rank" else 0
    failed = score(level, level, level, chance=level, ceiling=1)
    faults = consistency.CONSTANT, consistency.NO_CODE
    counted = [failed if one.get("why") in faults else one for one in scores]
    counted = [one for one in counted if one["value"] is not None]
    return average(counted) if counted else undefined(f"there are no {kind} pairs to score on")


def rank_encoders(
    candidates: Mapping[str, Candidate | str],
    dataset: Dataset,
    *,
    samples: int = Protocol.samples,
    seed: int = Protocol.seed,
    progress: Callable[[Iterable[str]], Iterable[str]] = iter,
) -> Selection:
    """Ranks encoders by `merit` on the same pairs. Text in place of one says why it is unscored."""
    protocol = Protocol((RANKING,), samples=samples, seed=seed)
    lists, source = _selection_pairs(dataset, samples, seed)
    # Matching codes to factors and finding their directions must not use the scored pairs.
    no_labels = dataset.table.take(np.arange(0))
    truth = Truth(no_labels, lists, pairs.sample(dataset.split_pairs(held_out=False), 2000, seed))

    def merit_of(candidate: Candidate | str) -> Merit:
        if not isinstance(candidate, str):
            lookups = encodings(candidate[0], dataset.inputs, seed)
            try:
                return merit(score_lookups(lookups, truth, candidate[1], protocol))
            except UserError as error:  # One member's NaN is no reason to rank none.
                candidate = str(error)
        none = undefined(candidate)
        return Merit(score=none, consistency=none, restrictiveness=none, ranking_accuracy=none)

    models: list[Ranked] = [
        {"id": name, **merit_of(candidates[name]), "rank": None}
        for name in progress(list(candidates))
    ]
    models.sort(key=lambda m: np.inf if m["score"]["value"] is None else -m["score"]["value"])
    for place, model in enumerate(models, 1):
        model["rank"] = None if model["score"]["value"] is None else place
    counts = {kind: len(lists.get(kind, ())) for kind in ("share", "change", "rank")}
    best = models[0]["id"] if models and models[0]["rank"] else None
    return Selection(format=FORMAT, best=best, pairs={"source": source, **counts}, models=models)


def _selection_pairs(dataset: Dataset, samples: int, seed: int) -> tuple[dict[str, Pairs], str]:
    """The pairs to rank by, and whether they are "fresh", "held_out" or seen in "training"."""
    if dataset.pairs:
        drawn = pairs.sample(dataset.split_pairs(held_out=True), samples, seed)
    else:
        drawn = _fresh_pairs(dataset, samples, seed)
    lists = {}
    for kind, each in drawn.items():
        if enough := [p for p in map(each.about, each.sets()) if len(p) >= consistency.MIN_PAIRS]:
            lists[kind] = Pairs.join(enough)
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


def _fresh_pairs(dataset: Dataset, samples: int, seed: int) -> dict[str, Pairs]:
    """Share and change pairs on every factor. The labels draw them, and do nothing else."""
    table = truth_of(dataset).table
    lists: dict[str, list[Pairs]] = {}
    for k in table.varying:
        others = tuple(i for i in range(len(table.names)) if i != k and table.sizes[i] != 1)
        for kind, shared in (("share", (k,)), ("change", others)):
            if shared:
                rows = labels.draw_pairs(table, shared, samples, [seed, _STREAM])
                lists.setdefault(kind, []).append(Pairs.on((k,), len(table.names), rows))
    return {kind: Pairs.join(each) for kind, each in lists.items()}
