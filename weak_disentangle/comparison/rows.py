"""Gathers trials into rows, and says in what the rows differ besides their labels."""

import itertools
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath
from typing import TypedDict

from weak_disentangle.comparison import verdicts
from weak_disentangle.comparison.estimates import Estimate, differ, estimate
from weak_disentangle.comparison.trials import Trial
from weak_disentangle.errors import unknown
from weak_disentangle.report.records import PROPERTIES, Setting
from weak_disentangle.report.study import defined, describe, group
from weak_disentangle.scores import protocol

_MEANS = (*PROPERTIES, *(f"generator_{kind}" for kind in PROPERTIES))
_FIELDS_IN_A_LABEL = 3  # With more, a label keeps only those in which its row is unusual.


class Cost(TypedDict):
    """What a seed took, as the median of those that finished. None where that is unknown."""

    steps: int | None
    cpu_seconds: float | None
    trends: dict[str, int]  # How many seeds had "settled", were "improving", and so on.


class Row(Cost):
    data: str
    setting: str
    seeds: int  # Those that finished. They alone are in `metrics`.
    diverged: int
    unfinished: int
    metrics: dict[str, Estimate]
    sources: list[str]


def tabulate(
    trials: Sequence[Trial], metrics: Sequence[str] | None, statistic: str
) -> tuple[list[Row], list[str], list[str]]:
    """The rows; their columns, `metrics` or else every score that is not one factor's; warnings."""
    by_data = _by_data(trials)
    telling = _telling_fields(list(by_data.values()))
    blocks = {data: _by_setting(found, telling) for data, found in by_data.items()}
    values = {t: x for found in by_data.values() for t, x in _values(found).items()}
    judged = {data: verdicts.estimates(verdicts.common_pairs(x)) for data, x in blocks.items()}
    present = list(dict.fromkeys(itertools.chain(*judged.values(), *values.values())))
    for name in metrics or ():
        if name not in present:
            raise unknown("metric", name, present)
    columns = list(metrics or (x for x in present if "." not in x and not x.startswith("lowest_")))
    rows: list[Row] = []
    for data, settings in blocks.items():
        block = []
        for label, seeds in settings.items():
            statuses = Counter(trial.status for trial in seeds)
            samples = {x: defined(values.get(trial, {}).get(x) for trial in seeds) for x in columns}
            found = {name: estimate(x, statistic) for name, x in samples.items() if x}
            found |= {name: x[label] for name, x in judged[data].items() if label in x}
            row = Row(
                data=data,
                setting=label,
                seeds=statuses["finished"],
                diverged=statuses["diverged"],
                unfinished=statuses["running"],
                metrics={name: found[name] for name in columns if name in found},
                sources=list(dict.fromkeys(trial.source for trial in seeds)),
                **_cost(seeds),
            )
            block.append(row)
        # Each run takes its other scores on its own test pairs, so seeds cannot rank them there.
        for name in () if judged[data] else columns:
            _mark_best(block, name, _direction(name, by_data[data]), statistic)
        rows += block
    return rows, columns, [x for data, one in blocks.items() for x in verdicts.cautions(data, one)]


def _cost(seeds: Sequence[Trial]) -> Cost:
    done = [trial for trial in seeds if trial.status == "finished"]
    steps, seconds = defined(t.steps for t in done), defined(t.cpu_seconds for t in done)
    return Cost(
        steps=round(statistics.median(steps)) if steps else None,
        cpu_seconds=statistics.median(seconds) if seconds else None,
        trends=dict(Counter(trial.trend for trial in done if trial.trend).most_common()),
    )


def differences(trials: Sequence[Trial]) -> Iterator[str]:
    """Warnings of what makes the comparison unfair, unless it is the very thing compared."""
    scored = [trial for trial in trials if trial.status == "finished"]
    yield from _differing("The rows differ in image size", scored, lambda t: t.fields["image_size"])
    if not all(trial.trend == "settled" for trial in scored if trial.steps):
        yield from _differing("The rows differ in steps", scored, lambda t: t.fields.get("steps"))
    for data, found in _by_data(scored).items():
        yield from _differing(f"On {data}, the rows differ in code size", found, lambda t: t.codes)
        runs = [trial for trial in found if "held_out" in trial.fields]
        what = f"On {data}, the rows differ in scoring protocol, by the share of images held out"
        yield from _differing(what, runs, _held_out)
    records = [record for trial in scored for record in trial.protocols]
    if found_settings := protocol.differences(records):
        parts = (f"{name} is {' or '.join(map(str, x))}" for name, x in found_settings.items())
        yield (
            f"The rows differ in scoring protocol: {'; '.join(parts)}. "
            "Score them again with the same flags."
        )


def _differing(
    what: str, trials: Sequence[Trial], value: Callable[[Trial], Setting]
) -> Iterator[str]:
    groups = group((trial for trial in trials if value(trial) is not None), value)
    if len(groups) > 1:
        parts = (f"{x} ({_some([t.source for t in found])})" for x, found in groups.items())
        yield f"{what}: {_some(list(parts), 4)}."


def _held_out(trial: Trial) -> Setting:
    return "the default" if trial.fields["held_out"] is None else trial.fields["held_out"]


def _some(names: Sequence[str], most: int = 2) -> str:
    distinct = list(dict.fromkeys(names))
    rest = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + rest


def _by_data(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    """By name, or by path where different files have one name, as every pairs.csv has."""
    found: dict[str, list[Trial]] = {}
    for name, named in group(trials, lambda trial: trial.data).items():
        places = {trial.version: trial.data_path for trial in named if trial.data_path}
        paths = {PurePath(path) for path in places.values()}
        if len(paths) < 2 or not all(path.is_absolute() for path in paths):
            found[name] = named
            continue
        ends = {path: path.relative_to(path.parent.parent) for path in paths}
        distinct = len(set(ends.values())) == len(paths)
        for trial in named:
            path = PurePath(places.get(trial.version, name))
            found.setdefault(str(ends.get(path, path) if distinct else path), []).append(trial)
    return found


def _telling_fields(blocks: Sequence[Sequence[Trial]]) -> list[str]:
    """The fields for the labels. Methods differ in many, which would bury their names."""

    def varying(trials: Sequence[Trial]) -> list[str]:
        names = dict.fromkeys(name for trial in trials for name in trial.fields)
        return [x for x in names if len({t.fields[x] for t in trials if x in t.fields}) > 1]

    found: list[str] = []
    for block in blocks:
        swept = frozenset().union(*(trial.swept for trial in block))
        found += [x for x in varying(block) if x in swept or x.startswith("supervision.")]
        for alike in group(block, lambda trial: trial.method).values():
            found += varying(alike)
    return list(dict.fromkeys(found))


def _usual(trials: Sequence[Trial], telling: Sequence[str]) -> dict[str, Setting]:
    """The base of a study that varies one thing at a time: what over two thirds of rows have."""
    names = [name for name in telling if name != "method"]
    if len(names) <= _FIELDS_IN_A_LABEL:
        return {}
    rows = [seeds[0].fields for seeds in group(trials, Trial.setting).values()]
    usual = {}
    for name in names:
        counts = Counter(fields[name] for fields in rows if name in fields)
        for value, count in counts.items():
            if count > 1 and count / counts.total() > 2 / 3:
                usual[name] = value
    return usual


def _by_setting(trials: Sequence[Trial], telling: Sequence[str]) -> dict[str, list[Trial]]:
    """The seeds of each setting, by a label that no other has."""
    usual = _usual(trials, telling)

    def label(seeds: list[Trial]) -> str:
        fields = {k: x for k, x in seeds[0].fields.items() if x not in (None, usual.get(k))}
        return ", ".join(filter(None, [seeds[0].method, describe(fields, telling)]))

    settings: list[list[Trial]] = []
    for same in group(trials, Trial.setting).values():
        seeds = [trial.seed for trial in same if trial.seed is not None]
        # One seed with two results: the folders differ in something that neither records.
        clash = len(set(seeds)) < len(seeds)
        settings += group(same, lambda trial: trial.source).values() if clash else [same]
    found: dict[str, list[Trial]] = {}
    for name, alike in group(settings, label).items():
        for n, setting in enumerate(alike, 1):
            unique = name if len(alike) == 1 else f"{name} ({setting[0].source})"
            found[f"{unique} {n}" if unique in found else unique] = setting
    return found


def _values(trials: Sequence[Trial]) -> dict[Trial, dict[str, float]]:
    """Each finished trial's scores on one data set, with their mean and lowest over the factors.

    As in the report, a collapsed code counts 0 there: dropping it would reward it.
    """
    plain = {
        trial: {name: x["value"] for name, x in trial.scores.items() if x["value"] is not None}
        for trial in trials
        if trial.status == "finished"
    }
    measured = {name for found in plain.values() for name in found}
    values = {}
    for trial, found in plain.items():
        summaries: dict[str, float] = {}
        for kind in _MEANS:
            names = [name for x in trial.factors if (name := f"{kind}.{x}") in measured]
            if any(name in found for name in names):
                each = [found.get(name, 0.0) for name in names]
                summaries |= {f"mean_{kind}": sum(each) / len(each), f"lowest_{kind}": min(each)}
        values[trial] = summaries | found
    return values


def _direction(name: str, trials: Sequence[Trial]) -> int:
    """1 if more is better, -1 if less is, and 0 for a method's own score that does not say."""
    if name.partition(".")[0].endswith((*PROPERTIES, *protocol.METRICS, "_db")):
        return 1
    if name.endswith(("_mse", "_distance")):  # Joint matching's.
        return -1
    for score in (trial.scores[name] for trial in trials if name in trial.scores):
        chance, ceiling = score.get("chance"), score.get("ceiling")
        if chance is not None and ceiling is not None:
            return 1 if ceiling > chance else -1
    return 0


def _mark_best(rows: Sequence[Row], name: str, direction: int, statistic: str) -> None:
    """The leader is the best if it differs from every other row, and none of its seeds diverged."""
    scored = [row for row in rows if name in row["metrics"]]
    if len(scored) < 2 or not direction:
        return
    leader, *others = sorted(scored, key=lambda row: -direction * row["metrics"][name]["value"])
    lead = leader["metrics"][name]
    whole = not leader["diverged"] and len(lead["values"]) == leader["seeds"]
    lead["best"] = whole and all(
        differ(lead["values"], row["metrics"][name]["values"], statistic) for row in others
    )
