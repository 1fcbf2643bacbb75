"""What run.json and scores.json hold. docs/runs.md describes both."""

from typing import Any, Literal, NotRequired, TypedDict

from weak_disentangle.datasets.dataset import Json
from weak_disentangle.io.pixels import Recipe
from weak_disentangle.probe.record import Verdict
from weak_disentangle.scores.premise import PremiseScores
from weak_disentangle.scores.protocol import ProtocolRecord
from weak_disentangle.scores.score import FactorScores, Score, SetScores
from weak_disentangle.scores.trend import Trend

Setting = str | int | float | bool | None  # The value of a config field.
Property = Literal["consistency", "restrictiveness"]
PROPERTIES: tuple[Property, ...] = ("consistency", "restrictiveness")
_TITLES = {
    "beta_vae": "BetaVAE score",
    "factor_vae": "FactorVAE score",
    "mig": "MIG",
    "dci_disentanglement": "DCI disentanglement",
    "dci_completeness": "DCI completeness",
    "dci_informativeness": "DCI informativeness",
    "reconstruction_db": "Reconstruction, dB",
    "sap": "SAP",
    "irs": "IRS",
    "infom": "InfoM",
    "infoc": "InfoC",
    "infoe": "InfoE",
}


class Domain(TypedDict):
    """How the images of one domain are prepared."""

    image_shape: list[int]
    preprocessing: Recipe


class DataRecord(Domain):
    name: str
    fingerprint: str
    sources: dict[str, str | None]  # By config field: a data set's name, or an absolute path.
    factor_names: list[str]
    sizes: list[int]
    images: int
    nuisance: bool
    domain: NotRequired[Domain | None]  # The second one, of a `cyclegan` run.
    features: NotRequired[dict[str, Json] | None]  # Their recipe, if the encoder reads features.
    rules: NotRequired[int]  # The version of the rules by which the data was read.
    relative: NotRequired[dict[str, str]]  # By absolute path: the way there from the run's folder.
    checksums: NotRequired[dict[str, str]]  # By config field: the SHA-256 of each CSV, as learned.


class MemberRecord(TypedDict):
    id: str
    settings: dict[str, Setting]  # What the sweep sets.
    fields: dict[str, Setting]  # Its whole config, less what is the same for the run.
    supervision: dict[str, Any]  # The fields of a `Supervision`,
    task: dict[str, Any]  # and of a `Task`.


class RunRecord(TypedDict):
    format: int
    name: str
    config: dict[str, Any]
    data: DataRecord
    versions: list[dict[str, str]]
    members: list[MemberRecord]
    plugins: NotRequired[dict[str, dict[str, str]]]  # By method: its "file" and "sha256".


class Check(TypedDict):
    """One guarantee of the calculus, beside the score that was reached."""

    score: Property
    factor: int
    value: float | None
    untrained: float | None
    reached: bool | None
    # Of a miss: the same score on generated pairs, and what most of the shortfall is due to.
    generated: NotRequired[float | None]
    cause: NotRequired[Literal["encoder", "distribution"]]


class Checks(TypedDict):
    threshold: float
    checks: list[Check]


class MemberScores(TypedDict):
    id: str
    seed: int
    settings: dict[str, Setting]
    method: str
    supervision: dict[str, list[list[int]]]
    status: str  # "running", "finished" or "diverged"
    step: int
    consistency: list[Score]
    restrictiveness: list[Score]
    metrics: dict[str, Score]
    guarantees: Checks | None
    ranking_accuracy: NotRequired[list[Score]]
    owners: NotRequired[list[int]]
    generator: NotRequired[dict[str, list[Score]]]
    sets: NotRequired[list[SetScores]]
    protocol: NotRequired[ProtocolRecord]
    verdict: NotRequired[Verdict]  # On a user's own judgements.
    premise: NotRequired[PremiseScores]  # Of a method that matches distributions, on labelled data.
    on_generated: NotRequired[FactorScores]  # With it, the encoder's scores on generated pairs.
    trend: NotRequired[Trend]  # How its scores went lately.
    reached: NotRequired[int]  # The step trained to, if the scored weights are earlier ones.
    complete: NotRequired[bool]  # It was fitted at once, or stopped early.
    fell: NotRequired[dict[str, float]]  # Held-out scores: "best" at "best_step", and "last".


class RunScores(TypedDict):
    format: int
    factors: list[str]
    models: list[MemberScores]


def title_of(metric: str) -> str:
    """For a heading: "mig" is "MIG", and "consistency.size" is "Consistency of size"."""
    name, _, factor = metric.partition(".")
    if name.startswith("discrete_"):
        title = f"{title_of(name.removeprefix('discrete_'))}, discrete"
    else:
        title = _TITLES.get(name, name[:1].upper() + name[1:].replace("_", " "))
    return f"{title} of {factor}" if factor else title
