"""Scores and pictures of one member, at a checkpoint, at the end of training, or on request."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from etils import epath

from weak_disentangle import files
from weak_disentangle.data.dataset import Dataset
from weak_disentangle.engine.curves import Point
from weak_disentangle.engine.members import Member
from weak_disentangle.methods.registry import get_method
from weak_disentangle.report import pictures
from weak_disentangle.run.model import Model
from weak_disentangle.scores.encoder import QUICK_METRICS, score_dataset
from weak_disentangle.scores.score import Undefined, undefined
from weak_disentangle.theory.calculus import derive
from weak_disentangle.theory.supervision import FactorSet

THRESHOLD = 0.95  # A guarantee counts as reached from this score up.
PROPERTIES = {"consistency": "consistent", "restrictiveness": "restrictive"}
Scores = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Request:
    """What to score. The default is what training ends with."""

    metrics: tuple[str, ...] = QUICK_METRICS
    sets: tuple[FactorSet, ...] = ()
    samples: int = 10_000
    train_points: int = 10_000
    test_points: int = 5_000
    seed: int = 0
    standardize: bool = False


GLANCE = Request(metrics=(), samples=1_000)  # For the curves.


class Unsound(Exception):
    """The weights are finite, and the codes are not."""


def score(
    model: Model,
    dataset: Dataset,
    inputs: dict[str, Any],
    request: Request,
    progress: Callable[[str], Any] | None = None,
) -> Scores:
    def encode(images: np.ndarray) -> np.ndarray:
        codes = model._call("encode", images)
        if not np.isfinite(codes).all():
            raise Unsound
        return codes

    method = get_method(model._member.fields["method"])
    owners = model.owners if method.aligned else None
    try:
        if read := method.readout and method.readout(model, dataset, inputs):
            plain = dataclasses.replace(request, metrics=())
            scores = score_dataset(read, dataset, "order", **vars(plain))
        else:
            scores = score_dataset(encode, dataset, owners, **vars(request), progress=progress)
    except Undefined as why:
        unscored = [undefined(why)] * len(dataset.factor_names)
        scores = {**dict.fromkeys(PROPERTIES, unscored), "sets": [], "metrics": {}}
    if method.score and request is not GLANCE:
        own = method.score(model, dataset, inputs)
        scores["metrics"] = own | (scores["metrics"] if dataset.factor_names else {})
    return scores


def curve_values(scores: Scores, names: tuple[str, ...]) -> dict[str, float | None]:
    return {
        f"{kind}/{name}": one["value"]
        for kind in PROPERTIES
        for name, one in zip(names, scores[kind], strict=True)
    }


def guaranteed(
    member: Member, names: tuple[str, ...], nuisance: bool
) -> dict[str, list[int]] | None:
    """The factors for which the calculus promises each score. None if its premises do not hold."""
    matches = get_method(member.fields["method"]).matches_distribution
    if not names or not matches or member.fields["supervision.noise"]:
        return None
    known = derive(member.supervision, names, nuisance)
    return {
        kind: [i for i in range(len(names)) if getattr(known, holds)((i,))]
        for kind, holds in PROPERTIES.items()
    }


def check_guarantees(
    member: Member, dataset: Dataset, scores: Scores, curves: list[Point], threshold: float
) -> dict[str, Any] | None:
    """Each guarantee beside its score, and beside the untrained encoder's, from the curves."""
    names = dataset.factor_names
    promised = guaranteed(member, names, dataset.nuisance_latents > 0)
    if promised is None:
        return None
    untrained: Scores = next((point["values"] for point in curves if point["step"] == 0), {})
    checks = []
    for kind, factors in promised.items():
        for i in factors:
            value = scores[kind][i]["value"]
            reached = None if value is None else value >= threshold
            before = untrained.get(f"{kind}/{names[i]}")
            checks.append(
                {
                    "score": kind,
                    "factor": i,
                    "value": value,
                    "untrained": before,
                    "reached": reached,
                }
            )
    return {"threshold": threshold, "checks": checks}


def show(model: Model, dataset: Dataset, inputs: dict[str, Any], folder: epath.Path) -> None:
    own = get_method(model._member.fields["method"]).show
    drawn = own(model, dataset, inputs) if own else _samples_and_traversals(model, dataset)
    for name, one in drawn.items():
        files.write_bytes(folder / name, one if isinstance(one, bytes) else pictures.sheet(one))


def _samples_and_traversals(model: Model, dataset: Dataset) -> dict[str, bytes]:
    rng, grid = np.random.default_rng(0), (pictures.ROWS, pictures.COLUMNS)
    count, shape, latents = grid[0] * grid[1], dataset.images.shape, len(model.latent_owners)
    real = dataset.images.read(rng.integers(dataset.images.count, size=count), rng)
    samples = [("real", real.reshape(*grid, *shape))]
    if not model.can_generate:
        return {"samples.png": pictures.sheet(samples)}
    fake = model.generate(rng.standard_normal((count, latents)))
    titles = list(model.code_names)
    if not get_method(model._member.fields["method"]).aligned:
        titles = [f"code {i}" for i in range(len(titles))]
    titles += [f"nuisance {i}" for i in range(latents - len(titles))]
    blocks = [
        (name, pictures.traversal(model.generate, latents, i)) for i, name in enumerate(titles)
    ]
    return {
        "samples.png": pictures.sheet([*samples, ("generated", fake.reshape(*grid, *shape))]),
        "traversals.png": pictures.sheet(blocks),
    }
