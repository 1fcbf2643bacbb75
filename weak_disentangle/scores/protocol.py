"""The scoring protocol: what to compute, and from how many draws. Every default stands here."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import TypedDict

import numpy as np

from weak_disentangle.datasets.factors import BINS, MAX_CLASSES
from weak_disentangle.errors import UserError, unknown
from weak_disentangle.theory.supervision import FactorSet

RANKING = "ranking_accuracy"
DCI = ("dci_disentanglement", "dci_completeness", "dci_informativeness")
INFOMEC = ("infom", "infoc", "infoe")
METRICS = (
    *("beta_vae", "factor_vae", "mig", *DCI, "modularity", "explicitness", "sap", "irs"),
    *(*INFOMEC, RANKING),
)
QUICK_METRICS = ("mig", "modularity", RANKING)
_SHORTHANDS = {"all": METRICS, "quick": QUICK_METRICS, "none": (), "dci": DCI, "infomec": INFOMEC}
MIN_POINTS, MAX_POINTS = 50, 1_000_000

Progress = Callable[[str], object]  # Told each step of the work as it starts.


class ProtocolRecord(TypedDict):
    """A protocol as results save it. The results themselves show its metrics and sets."""

    version: int  # Rises when the definition of a score changes.
    samples: int
    train_points: int
    test_points: int
    bins: int
    standardize: bool
    intervals: bool
    seed: int


@dataclasses.dataclass(frozen=True)
class Protocol:
    """The default is what training ends with."""

    metrics: tuple[str, ...] = QUICK_METRICS
    samples: int = 10_000  # Pairs per consistency or restrictiveness score.
    train_points: int = 10_000  # Of one run of a standard metric.
    test_points: int = 5_000
    seed: int = 0
    bins: int = BINS  # Of equal count, for a continuous factor.
    standardize: bool = False
    intervals: bool = True  # False: one run of each metric, with no chance level or ceiling.
    sets: tuple[FactorSet, ...] = ()  # Index sets to score besides the single factors.

    def __post_init__(self) -> None:
        for name in ("train_points", "test_points", "samples"):
            count = getattr(self, name)
            if not isinstance(count, int | np.integer) or not MIN_POINTS <= count <= MAX_POINTS:
                raise UserError(
                    f"{name} must be a whole number from {MIN_POINTS} to {MAX_POINTS:,}, not "
                    f"{count}: too few points give meaningless scores, too many exhaust memory."
                )
        if not isinstance(self.seed, int | np.integer) or self.seed < 0:
            raise UserError(f"The seed must be a whole number, 0 or more, not {self.seed}.")
        if not isinstance(self.bins, int | np.integer) or not 2 <= self.bins <= MAX_CLASSES:
            raise UserError(
                f"bins must be a whole number from 2 to {MAX_CLASSES}, not {self.bins}."
            )

    def record(self) -> ProtocolRecord:
        return ProtocolRecord(
            version=1,
            samples=int(self.samples),
            train_points=int(self.train_points),
            test_points=int(self.test_points),
            bins=int(self.bins),
            standardize=bool(self.standardize),
            intervals=bool(self.intervals),
            seed=int(self.seed),
        )


DEFAULT = Protocol()


def silent(_: str) -> None:
    """The `Progress` that tells nobody."""


def differences(records: Sequence[ProtocolRecord]) -> dict[str, list[object]]:
    """Each setting that makes scores under `records` incomparable, with the values that it takes.

    The seed and `intervals` change only a score's noise, and so do not count.
    """
    names = [name for name in ProtocolRecord.__annotations__ if name not in ("seed", "intervals")]
    taken = {name: list(dict.fromkeys(record.get(name) for record in records)) for name in names}
    return {name: values for name, values in taken.items() if len(values) > 1}


def parse_metrics(text: str | Iterable[str]) -> tuple[str, ...]:
    """Metric names, in their usual order, from "all", "quick", or a list such as "mig,dci"."""
    chosen: set[str] = set()
    for word in text.split(",") if isinstance(text, str) else text:
        name = word.strip().casefold().replace("-", "_")
        if name and name not in (*_SHORTHANDS, *METRICS):
            raise unknown("metric", word.strip(), (*METRICS, *_SHORTHANDS))
        chosen.update(_SHORTHANDS.get(name, [name]))
    return tuple(name for name in METRICS if name in chosen)
