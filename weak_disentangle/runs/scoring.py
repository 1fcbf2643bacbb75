"""Scores of one member, at a checkpoint, at the end of training, or on request."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.engine.curves import Point
from weak_disentangle.engine.members import Member
from weak_disentangle.methods.base import Inputs
from weak_disentangle.report.records import PROPERTIES, Check, Checks, Property
from weak_disentangle.runs.model import TrainedModel
from weak_disentangle.runs.results import Result, unscored
from weak_disentangle.scores.encoder import score_dataset
from weak_disentangle.scores.premise import FAR, PremiseScores, score_on_generated, score_premise
from weak_disentangle.scores.protocol import RANKING, Protocol
from weak_disentangle.scores.score import FactorScores, Undefined
from weak_disentangle.scores.trend import Trend, trend
from weak_disentangle.scores.truth import Part
from weak_disentangle.theory.calculus import derive

THRESHOLD = 0.95  # A guarantee counts as reached from this score up.


class Unsound(Exception):
    """The weights are finite, and the codes or the images are not."""


def score(
    model: TrainedModel,
    dataset: Dataset,
    inputs: Inputs,
    protocol: Protocol,
    in_full: bool = False,
    *,
    part: Part = "all",
    progress: Callable[[str], object] | None = None,
) -> Result:
    """The member's scores, and `in_full` those that its method adds."""
    encode = _checked(model, "encode")
    method, owners = model.method, model.owners if model.method.aligned else None
    scores: Result
    try:
        if read := method.readout and method.readout(model, dataset, inputs):
            plain = dataclasses.replace(protocol, metrics=())
            scores = dict(score_dataset(read, dataset, "order", plain))
        else:
            scores = dict(
                score_dataset(encode, dataset, owners, protocol, part=part, progress=progress)
            )
    except Undefined as why:
        scores = unscored(why, len(dataset.factor_names)) | {"sets": []}
    if method.score and in_full:
        own = method.score(model, dataset, inputs)
        scores["metrics"] = own | (scores["metrics"] if dataset.factor_names else {})
    if in_full and (found := premise(model, dataset, protocol.seed)):
        scores["premise"] = found
        scores["on_generated"] = _on_generated_images(model)
    return scores


def premise(model: TrainedModel, dataset: Dataset, seed: int = 0) -> PremiseScores | None:
    """How far the model is from the supervised distribution, where any example can be drawn."""
    member = model.member
    drawable = dataset.is_oracle and not member.fields["augment"]
    if not (drawable and member.method.matches_distribution and model.can_generate):
        return None
    functions = _checked(model, "generate"), _checked(model, "encode")
    return score_premise(*functions, model.latent_owners, dataset, member.supervision, seed=seed)


def _checked(model: TrainedModel, function: str) -> Callable[[np.ndarray], np.ndarray]:
    def apply(x: np.ndarray) -> np.ndarray:
        if not np.isfinite(result := model.apply(function, x)).all():
            raise Unsound
        return result

    return apply


def _on_generated_images(model: TrainedModel) -> FactorScores:
    functions = _checked(model, "generate"), _checked(model, "encode")
    return score_on_generated(*functions, model.latent_owners, model.member.task.factors)


def premise_values(found: PremiseScores, code_names: Sequence[str]) -> dict[str, float | None]:
    """For the curves."""
    pairing, errors = found["pairing"], zip(code_names, found["inversion"], strict=True)
    return {
        "distance/premise": found["distance"]["value"],
        "distance/pairing": pairing["value"] if pairing else None,
    } | {f"inversion/{name}": error["value"] for name, error in errors}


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
            check = Check(score=kind, factor=i, value=value, untrained=before, reached=reached)
            if reached is False and "on_generated" in scores:
                # Were the distributions to match, real pairs would score as generated ones do.
                ideal = check["generated"] = scores["on_generated"][kind][i]["value"]
                inverts = ideal is not None and 1 - ideal < ideal - value
                check["cause"] = "distribution" if inverts else "encoder"
            checks.append(check)
    return {"threshold": threshold, "checks": checks}


def trend_of(member: Member, dataset: Dataset, curves: list[Point]) -> Trend | None:
    """That of the guaranteed scores, or else of all. Flat ones far from the premise are a stall."""
    names = dataset.factor_names
    promised = guaranteed(member, names, dataset.nuisance_latents > 0) or {}
    scored = {p["step"]: p["values"] for p in curves if any(map(_is_score, p["values"]))}
    measured = sorted({name for values in scored.values() for name in filter(_is_score, values)})
    wanted = [f"{kind}/{names[i]}" for kind, factors in promised.items() for i in factors]
    followed = [name for name in wanted if name in measured] or measured
    # A collapsed code has no score, and counts 0.
    scores = {step: [values.get(x, 0.0) for x in followed] for step, values in scored.items()}
    found = trend(scores, member.fields["plateau"])
    if found in ("settled", "wandering") and wanted and min(scores[max(scores)]) < THRESHOLD:
        return "stalled" if scored[max(scored)].get("distance/pairing", 0) > FAR else found
    return found


def _is_score(curve: str) -> bool:
    return curve.partition("/")[0] in (*PROPERTIES, RANKING)
