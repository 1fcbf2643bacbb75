"""Figures 5 and 13 to 16, on full supervision, and the like for any other sweep."""

import itertools
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from weak_disentangle.report import drawing
from weak_disentangle.report.drawing import MARKS, MOST_PANELS, SPREAD, Figure, short
from weak_disentangle.report.records import PROPERTIES, title_of
from weak_disentangle.report.study import FULL, Entry, Study, defined, group

Measures = Mapping[str, Callable[[Entry], float | None]]
Groups = dict[str, list[Entry]]

PAPER_METRICS = ("beta_vae", "factor_vae", "mig", "dci_disentanglement", "modularity", "sap")
_MOST_GROUPS, _MOST_METRICS = 40, 16


def figures(study: Study) -> Iterator[Figure]:
    groups = full_groups(study)
    if not groups:
        return
    if "mig" in study.metrics:
        title = "Figure 5. Every factor supervised"
        yield _by_kind("figure_05", title, groups, _metrics(["mig"]))
    if len(study.metrics) > 1:
        title = "Figure 13. Every factor supervised, by each metric"
        yield _by_kind("figure_13", title, groups, _metrics(study.metrics))
    for kind, factors in study.measurable.items():
        number = 14 + PROPERTIES.index(kind)
        title = f"Figure {number}. Every factor supervised: the {kind} of each"
        each = {study.names[i]: partial(Entry.value, kind=kind, factor=i) for i in factors}
        yield _by_kind(f"figure_{number}", title, groups, each, kind)
    metrics = [name for name in PAPER_METRICS if name in study.metrics]
    if metrics and study.measurable:
        yield _selection(study, groups, metrics)


def full_groups(study: Study) -> Groups:
    """The scored members by their kind of full supervision, if there are kinds to compare."""
    groups = {kind: [e for e in study.sound if e.full == kind] for kind in FULL}
    groups = {kind: entries for kind, entries in groups.items() if entries}
    return groups if len(groups) > 1 and len(study.names) > 1 else {}


def sweep(study: Study) -> Figure | None:
    """Each setting of a sweep against the others, with its spread over seeds."""
    measures = {**_means(study), **_metrics(study.metrics[:_MOST_METRICS])}
    if any(_guaranteed(entry) is not None for entry in study.sound):
        measures = {"mean_guaranteed_score": _guaranteed, **measures}
    if len(study.sound) < 2 or not measures:
        return None
    groups, caption = _sweep_groups(study)
    shown = dict(list(groups.items())[:_MOST_GROUPS])
    if len(shown) < len(groups):
        caption += f" The first {len(shown)} of {len(groups)} rows are drawn. The CSV has all."

    def panel(name: str, ax: Axes) -> None:
        values = [defined(map(measures[name], entries)) for entries in shown.values()]
        drawing.spread(ax, values, [drawing.BLUE] * len(values), across=True)
        ax.set_yticks(range(len(shown)), [wrapped(label) for label in shown])
        ax.set_title(short(title_of(name), 32))
        ax.locator_params(axis="x", nbins=3)

    lines = max(wrapped(label).count("\n") for label in shown) + 1
    return Figure(
        "comparison",
        "The sweep's settings compared" if len(groups) > 1 else "The spread over seeds",
        f"{caption} {SPREAD}",
        [partial(panel, name) for name in measures],
        ("group", "member", *measures),
        _rows(groups, measures),
        (2.1, max(0.7, (0.1 + 0.13 * lines) * len(shown))),
    )


def _sweep_groups(study: Study) -> tuple[Groups, str]:
    several = len({entry.supervision for entry in study.entries}) > 1

    def label(entry: Entry) -> str:
        supervision = entry.supervision.describe(study.names) if several else ""
        return ", ".join(filter(None, [entry.describe(study.varying), supervision])) or "all seeds"

    groups = group(study.sound, label)
    if len(groups) <= _MOST_GROUPS or not study.varying:
        return groups, "The members of a row differ in their seed alone."
    margins: Groups = {}
    for name in study.varying:
        having = [entry for entry in study.sound if name in entry.fields]
        margins |= group(having, partial(Entry.describe, settings=[name]))
    return margins, "A row holds all members with that setting, whatever their others."


def wrapped(label: str) -> str:
    """A row's label as a few short lines."""
    return textwrap.fill(short(label, 120), 30)


def _guaranteed(entry: Entry) -> float | None:
    values = defined(check["value"] for check in entry.checks)
    return float(np.mean(values)) if values else None


def _means(study: Study) -> Measures:
    return {f"mean_{kind}": partial(study.mean, kind=kind) for kind in study.measurable}


def _metrics(names: Sequence[str]) -> Measures:
    return {name: partial(Entry.metric, name=name) for name in names}


def _rows(groups: Groups, measures: Measures) -> list[tuple[object, ...]]:
    return [
        (label, entry.id, *(measure(entry) for measure in measures.values()))
        for label, entries in groups.items()
        for entry in entries
    ]


def _by_kind(name: str, title: str, groups: Groups, measures: Measures, score: str = "") -> Figure:
    """A panel for each of `measures`, which are metrics, or else the factors' `score`."""

    def panel(measure: str, ax: Axes) -> None:
        values = [defined(map(measures[measure], entries)) for entries in groups.values()]
        drawing.spread(ax, values, [MARKS[kind][0] for kind in groups])
        ax.set_xticks(range(len(groups)), [FULL[kind] for kind in groups])
        ax.set(xlabel="Supervision", ylabel=score.capitalize() or short(title_of(measure), 32))
        ax.set_title(short(measure) if score else "")
        low, high = ax.dataLim.intervaly
        if -0.04 <= low <= high <= 1:  # On a fixed scale, a small gap looks small.
            ax.set_ylim(-0.06 if low < 0.5 else 0.48, 1.04)

    return Figure(
        name,
        title,
        f"Share, change or rank pairs on every factor each guarantee disentanglement. {SPREAD}",
        [partial(panel, m) for m in list(measures)[: MOST_PANELS if score else _MOST_METRICS]],
        ("supervision", "member", *measures),
        _rows(groups, measures),
        (2.5, 1.6),
    )


def _selection(study: Study, groups: Groups, metrics: list[str]) -> Figure:
    means = _means(study)
    measures = {**means, **_metrics(metrics)}

    def panel(x: str, y: str, ax: Axes) -> None:
        points = {k: [(measures[x](e), measures[y](e)) for e in groups[k]] for k in groups}
        drawing.scatter(ax, points)
        found = drawing.correlation(*zip(*itertools.chain(*points.values()), strict=True))
        ax.set(xlabel=title_of(x), ylabel=title_of(y))
        ax.set_title("" if np.isnan(found) else f"Correlation {found:.2f}")

    return Figure(
        "figure_16",
        "Figure 16. Choosing a model without labels",
        "A dot is a member. Mean consistency and restrictiveness need only pairs. Where they rise "
        "with the metrics that need labels, they can choose a model.",
        [partial(panel, mean, metric) for mean in means for metric in metrics],
        ("supervision", "member", *measures),
        _rows(groups, measures),
        legend={FULL[kind]: MARKS[kind] for kind in groups},
    )
