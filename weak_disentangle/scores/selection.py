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
_STREAM, _SECOND_STREAM = 7, 9  # Neither training nor the other scores draw from these.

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


class Confirmation(TypedDict):
    """The highest of many noisy scores is too high. This is the winner's on other pairs."""

    id: str  # The best, or with a user's own pairs the best on one half of them.
    score: Score
    rank: int  # Among all the models, on those other pairs.
    source: str  # "fresh", or the "other_half" of the held-out images.


class Selection(TypedDict):
    format: int
    best: str | None
    pairs: dict[str, str | int]  # Their source, and how many there are of each kind.
    models: list[Ranked]
    confirmation: Confirmation | None  # None if there are no other pairs.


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
    training = pairs.sample(dataset.split_pairs(held_out=False), 2000, seed)
    draws = [lists, *_confirming_pairs(dataset, samples, seed)]
    truths = [Truth(no_labels, each, training) for each in draws]

    def merits_of(candidate: Candidate | str) -> list[Merit]:
        if not isinstance(candidate, str):
            lookups, owners = encodings(candidate[0], dataset.inputs, seed), candidate[1]
            try:
                return [merit(score_lookups(lookups, x, owners, protocol)) for x in truths]
            except UserError as error:  # One member's NaN is no reason to rank none.
                candidate = str(error)
        none = undefined(candidate)
        unscored = Merit(score=none, consistency=none, restrictiveness=none, ranking_accuracy=none)
        return [unscored] * len(truths)

    merits = {name: merits_of(candidates[name]) for name in progress(list(candidates))}
    models: list[Ranked] = [{"id": name, **x[0], "rank": None} for name, x in merits.items()]
    models.sort(key=lambda m: np.inf if m["score"]["value"] is None else -m["score"]["value"])
    for place, model in enumerate(models, 1):
        model["rank"] = None if model["score"]["value"] is None else place
    counts = {kind: len(lists.get(kind, ())) for kind in ("share", "change", "rank")}
    best = models[0]["id"] if models and models[0]["rank"] else None
    return Selection(
        format=FORMAT,
        best=best,
        pairs={"source": source, **counts},
        models=models,
        confirmation=_confirm(merits, dataset) if len(truths) > 1 else None,
    )


def _confirm(merits: Mapping[str, list[Merit]], dataset: Dataset) -> Confirmation | None:
    """Chooses on each model's last merit but one, and reports on its last."""
    both = {name: [one["score"]["value"] for one in x[-2:]] for name, x in merits.items()}
    scored = {name: (a, b) for name, (a, b) in both.items() if a is not None and b is not None}
    if not scored:
        return None
    winner = max(scored, key=lambda name: scored[name][0])
    return Confirmation(
        id=winner,
        score=merits[winner][-1]["score"],
        rank=1 + sum(again > scored[winner][1] for _, again in scored.values()),
        source="other_half" if dataset.pairs else "fresh",
    )


def _confirming_pairs(dataset: Dataset, samples: int, seed: int) -> list[dict[str, Pairs]]:
    """A second draw; or two halves of a user's held-out pairs, with no image in common; or none."""
    if not dataset.pairs:
        # Where every possible pair is among the first draw's, another would only repeat them.
        table = truth_of(dataset).table
        plenty = table.is_grid or len(table) > 2 * samples
        return [_enough(_fresh_pairs(dataset, samples, seed, _SECOND_STREAM))] if plenty else []
    if dataset.held_out is None:
        return []
    halves = truth_of(dataset, "choosing"), truth_of(dataset, "reporting")
    found = [_enough(pairs.sample(half.pairs, samples, seed)) for half in halves]
    return found if all(found) else []


def _enough(drawn: Mapping[str, Pairs]) -> dict[str, Pairs]:
    """Without the sets of factors that have too few pairs to score."""
    lists = {}
    for kind, each in drawn.items():
        if enough := [p for p in map(each.about, each.sets()) if len(p) >= consistency.MIN_PAIRS]:
            lists[kind] = Pairs.join(enough)
    return lists


def _selection_pairs(dataset: Dataset, samples: int, seed: int) -> tuple[dict[str, Pairs], str]:
    """The pairs to rank by, and whether they are "fresh", "held_out" or seen in "training"."""
    if dataset.pairs:
        drawn = pairs.sample(dataset.split_pairs(held_out=True), samples, seed)
    else:
        drawn = _fresh_pairs(dataset, samples, seed, _STREAM)
    if not (lists := _enough(drawn)):
        raise UserError(
            f"{dataset.name} has too few pairs to select on: it takes {consistency.MIN_PAIRS} of "
            "one kind on one factor, among the held-out images. Add pairs, or hold out more."
        )
    if dataset.held_out is not None:
        return lists, "held_out"
    if dataset.pairs:
        warn("No images were held out, so these pairs were trained on and may flatter a model.")
    return lists, "training" if dataset.pairs else "fresh"


def _fresh_pairs(dataset: Dataset, samples: int, seed: int, stream: int) -> dict[str, Pairs]:
    """Share and change pairs on every factor. The labels draw them, and do nothing else."""
    table = truth_of(dataset).table
    lists: dict[str, list[Pairs]] = {}
    for k in table.varying:
        others = tuple(i for i in range(len(table.names)) if i != k and table.sizes[i] != 1)
        for kind, shared in (("share", (k,)), ("change", others)):
            if shared:
                rows = labels.draw_pairs(table, shared, samples, [seed, stream])
                lists.setdefault(kind, []).append(Pairs.on((k,), len(table.names), rows))
    return {kind: Pairs.join(each) for kind, each in lists.items()}
