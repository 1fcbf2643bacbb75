"""The metrics by name, and how each gets its interval, chance level and ceiling."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from weak_disentangle.datasets.factors import FactorTable
from weak_disentangle.errors import warn
from weak_disentangle.scores.codes import Lookup, lookup_in
from weak_disentangle.scores.consistency import MIN_ROWS
from weak_disentangle.scores.metrics import classifiers, dci, infomec, information, interventions
from weak_disentangle.scores.metrics.sampling import PointSampler
from weak_disentangle.scores.protocol import (
    DCI,
    METRICS,
    QUICK_METRICS,
    RANKING,
    Progress,
    Protocol,
)
from weak_disentangle.scores.score import Score, Undefined, margin, proportion, score, undefined
from weak_disentangle.scores.truth import remember, true_codes

Values = Mapping[str, float | Undefined]


@dataclasses.dataclass(frozen=True)
class _Family:
    """Metrics that come from one fit. The interval is over `repeats` fits to fresh points."""

    compute: Callable[[PointSampler], Values]
    names: tuple[str, ...]
    repeats: int


_FAMILIES = (
    _Family(interventions.beta_vae, ("beta_vae",), 3),
    _Family(interventions.factor_vae, ("factor_vae",), 4),
    _Family(information.mig, ("mig",), 6),
    _Family(dci.dci, DCI, 3),
    _Family(information.modularity, ("modularity",), 6),
    _Family(classifiers.explicitness, ("explicitness",), 3),
    _Family(classifiers.sap, ("sap",), 4),
    _Family(interventions.irs, ("irs",), 6),
    _Family(infomec.info_mc, ("infom", "infoc"), 4),
    _Family(infomec.info_e, ("infoe",), 3),
)
SCALE_DEPENDENT = ("beta_vae", "factor_vae", "sap")
_ACCURACIES = ("beta_vae", "factor_vae", "dci_informativeness")
FEW_POINTS = 1000
MANY_CODES = 2048  # Beyond this the metrics that fit a model run only if they are named.


def standard_metrics(
    table: FactorTable, codes: Lookup, protocol: Protocol, progress: Progress
) -> dict[str, Score]:
    """The chosen metrics that need factor labels. One that is undefined stops no other."""
    names = [name for name in protocol.metrics if name != RANKING]
    if not names:
        return {}
    if why := _obstacle(table):
        return {name: undefined(why) for name in names}
    _warn_if_small(table.complete, protocol)
    found: dict[str, Score] = {}
    width = codes(table.rows[:1]).shape[1]
    for family in _FAMILIES:
        if (
            width > MANY_CODES
            and protocol.metrics == METRICS
            and family.names[0] not in QUICK_METRICS
        ):
            why = f"it may take hours on {width:,} codes, so it runs only if asked for by name"
            found |= {name: undefined(why) for name in family.names}
        elif set(family.names) & set(names):
            progress(family.names[0])
            found |= _score_family(family, table.complete, codes, protocol, progress)
    return {name: found[name] for name in names}


def _score_family(
    family: _Family, table: FactorTable, codes: Lookup, protocol: Protocol, progress: Progress
) -> dict[str, Score]:
    sizes = protocol.train_points, protocol.test_points
    started, planned = itertools.count(1), family.repeats + 2 if protocol.intervals else 1

    def run(lookup: Lookup, repeat: int = 0) -> Values:
        progress(step := f"{family.names[0]}, run {next(started)} of {planned}")
        # Every family starts from the same stream, so that they share the images they encode.
        rng = np.random.default_rng([protocol.seed, 1, repeat])
        sampler = PointSampler(table, lookup, rng, *sizes, lambda text: progress(f"{step}, {text}"))
        try:
            return family.compute(sampler)
        except Undefined as why:
            return dict.fromkeys(family.names, Undefined(str(why)))

    def by_index(rows: np.ndarray) -> Lookup:
        return lambda indices: codes(rows[indices])

    runs = [run(by_index(table.rows))]
    if not protocol.intervals or all(isinstance(x, Undefined) for x in runs[0].values()):
        return {
            name: undefined(x) if isinstance(x, Undefined) else score(x)
            for name, x in runs[0].items()
        }
    runs += [run(by_index(table.rows), repeat) for repeat in range(1, family.repeats)]
    shuffle = functools.partial(np.random.default_rng(0).permutation, table.rows)
    chance = run(by_index(remember(table, "shuffled", shuffle)))
    key = ("ceiling", family.names, *sizes, protocol.seed)
    ceiling = remember(table, key, lambda: run(lookup_in(true_codes(table))))
    return {name: _summarise(name, runs, (chance, ceiling), protocol) for name in family.names}


def _summarise(
    name: str, runs: Sequence[Values], baselines: tuple[Values, Values], protocol: Protocol
) -> Score:
    for run in runs:
        if isinstance(run[name], Undefined):
            return undefined(run[name])
    values = np.array([run[name] for run in runs])
    mean, half = values.mean(), margin(values)
    low, high = max(mean - half, min(mean, 0)), min(mean + half, max(mean, 1))
    if name in _ACCURACIES:  # A few runs may agree by accident, and their trials are still finite.
        trials = proportion(mean, len(runs) * protocol.test_points)
        low, high = min(low, trials[0]), max(high, trials[1])
    marks = (baseline[name] for baseline in baselines)
    chance, ceiling = (None if isinstance(x, Undefined) else x for x in marks)
    return score(mean, low, high, chance=chance, ceiling=ceiling)


def _obstacle(table: FactorTable) -> str | None:
    if not any(table.sizes):
        return "it needs factor labels, and the scored images have none"
    if not table.varying:
        return "no factor takes more than one value"
    complete = table.complete
    if len(complete) < MIN_ROWS and not (table.is_grid and len(complete) > 2):
        return f"only {len(complete)} scored rows have every label, and {MIN_ROWS} are needed"
    if len(complete.varying) < len(complete.names):
        return "a factor takes only one value among the rows that have every label"
    return None


def _warn_if_small(table: FactorTable, protocol: Protocol) -> None:
    counts = {"training points": protocol.train_points, "test points": protocol.test_points}
    if not table.is_grid:
        counts["labelled rows"] = len(table)
    for what, count in counts.items():
        if count < FEW_POINTS:
            warn(
                f"{count} {what} is a small sample: the metrics are biased, so read each "
                "beside its chance level and ceiling."
            )
