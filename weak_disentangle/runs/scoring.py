"""Scores of one member, at a checkpoint, at the end of training, or on request."""

import dataclasses
from collections.abc import Callable, Iterable

import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.engine.curves import Point
from weak_disentangle.engine.members import Member
from weak_disentangle.methods.hooks import Inputs, hooks_of
from weak_disentangle.report.records import PROPERTIES, Check, Checks, Property
from weak_disentangle.runs.model import Model
from weak_disentangle.runs.results import Result, unscored
from weak_disentangle.scores.encoder import score_dataset
from weak_disentangle.scores.protocol import Protocol
from weak_disentangle.scores.score import Undefined
from weak_disentangle.scores.truth import Part
from weak_disentangle.theory.calculus import derive

THRESHOLD = 0.95  # A guarantee counts as reached from this score up.


class Unsound(Exception):
    """The weights are finite, and the codes are not."""


def score(
    model: Model,
    dataset: Dataset,
    inputs: Inputs,
    protocol: Protocol,
    in_full: bool = False,
    *,
    part: Part = "all",
    progress: Callable[[str], object] | None = None,
) -> Result:
    """The member's scores, and `in_full` those that its method adds."""

    def encode(images: np.ndarray) -> np.ndarray:
        codes = model.apply("encode", images)
        if not np.isfinite(codes).all():
            raise Unsound
        return codes

    hooks, owners = hooks_of(model.method), model.owners if model.method.aligned else None
    scores: Result
    try:
        if read := hooks.readout and hooks.readout(model, dataset, inputs):
            plain = dataclasses.replace(protocol, metrics=())
            scores = dict(score_dataset(read, dataset, "order", plain))
        else:
            scores = dict(
                score_dataset(encode, dataset, owners, protocol, part=part, progress=progress)
            )
    except Undefined as why:
        scores = unscored(why, len(dataset.factor_names)) | {"sets": []}
    if hooks.score and in_full:
        own = hooks.score(model, dataset, inputs)
        scores["metrics"] = own | (scores["metrics"] if dataset.factor_names else {})
    return scores


def curve_values(
    scores: Result, names: tuple[str, ...], kinds: Iterable[str] = PROPERTIES
) -> dict[str, float | None]:
    return {
        f"{kind}/{name}": one["value"]
        for kind in kinds
        for name, one in zip(names, scores.get(kind, ()), strict=False)
    }


def guaranteed(
    member: Member, names: tuple[str, ...], nuisance: bool
) -> dict[Property, list[int]] | None:
    """The factors for which the calculus promises each score. None if its premises do not hold."""
    if not names or not member.method.matches_distribution or member.fields["supervision.noise"]:
        return None
    known = derive(member.supervision, names, nuisance or bool(member.fields["augment"]))
    return {
        "consistency": [i for i in range(len(names)) if known.consistent((i,))],
        "restrictiveness": [i for i in range(len(names)) if known.restrictive((i,))],
    }


def check_guarantees(
    member: Member, dataset: Dataset, scores: Result, curves: list[Point], threshold: float
) -> Checks | None:
    """Each guarantee beside its score, and beside the untrained encoder's, from the curves."""
    names = dataset.factor_names
    promised = guaranteed(member, names, dataset.nuisance_latents > 0)
    if promised is None:
        return None
    untrained: dict[str, float] = next(
        (point["values"] for point in curves if point["step"] == 0), {}
    )
    checks = []
    for kind, factors in promised.items():
        for i in factors:
            value = scores[kind][i]["value"]
            reached = None if value is None else value >= threshold
            before = untrained.get(f"{kind}/{names[i]}")
            checks.append(
                Check(score=kind, factor=i, value=value, untrained=before, reached=reached)
            )
    return {"threshold": threshold, "checks": checks}
