"""A run's scores in the terminal, beside what the supervision guarantees."""

import shlex
import statistics
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from etils import epath
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from weak_disentangle import files
from weak_disentangle.run.scoring import PROPERTIES

Entry = dict[str, Any]  # One of the models of scores.json.
_MOST_IN_FULL, _MOST_ROWS = 4, 64


def show(scores: Entry, workdir: str, as_json: bool, only: Sequence[str] | None = None) -> None:
    if as_json:
        print(files.to_json(scores))
        return
    console = Console(markup=False, highlight=False, emoji=False, width=_width())
    models = [model for model in scores["models"] if not only or model["id"] in only]
    if len(models) > _MOST_IN_FULL:
        console.print(_sweep_table(models))
    for model in models if len(models) <= _MOST_IN_FULL else ():
        console.print(f"\n{model['id']}: {model['status']} at step {model['step']:,}", style="bold")
        if model["status"] != "diverged":
            for part in _in_full(model, scores["factors"]):
                console.print(part)
    print("\n" + "\n".join(_where(models, workdir)))


def _width() -> int | None:
    return None if sys.stdout.isatty() else 120


def _in_full(model: Entry, names: list[str]) -> Iterator[Table | str]:
    checks = (model["guarantees"] or {}).get("checks", [])
    if names:
        yield _factor_table("factor", model, names, {(c["score"], c["factor"]) for c in checks})
    if checks:
        yield "* guaranteed by the supervision. Brackets hold 95% intervals."
        yield from _verdicts(model["guarantees"], names)
    if generator := model.get("generator"):
        yield _factor_table("generator-based", generator, names, set())
    if model["metrics"]:
        table = _table("metric", "score", "chance", "ceiling")
        for name, score in model["metrics"].items():
            table.add_row(
                name, _cell(score), *(_number(score.get(k)) for k in ("chance", "ceiling"))
            )
        yield table
    shown = [*model["consistency"], *model["restrictiveness"], *model["metrics"].values()]
    for why in dict.fromkeys(score["why"] for score in shown if score["value"] is None):
        yield f"Undefined where {why}."


def _verdicts(guarantees: Entry, names: list[str]) -> Iterator[str]:
    def listed(reached: bool) -> str:
        return ", ".join(
            f"{c['score']} of {names[c['factor']]} ({c['value']:.3f}; untrained "
            f"{_number(c['untrained']) or 'undefined'})"
            for c in guarantees["checks"]
            if c["reached"] is reached
        )

    threshold = guarantees["threshold"]
    if reached := listed(True):
        yield f"Reached {threshold}: {reached}."
    if missed := listed(False):
        yield f"Not yet at {threshold}: {missed}. The distributions do not match yet."


def _factor_table(title: str, scores: Entry, names: list[str], marked: set[Any]) -> Table:
    accuracy = scores.get("ranking_accuracy")
    table = _table(title, *PROPERTIES, *["ranking accuracy"] * bool(accuracy))
    for i, name in enumerate(names):
        cells = [_cell(scores[kind][i]) + " *" * ((kind, i) in marked) for kind in PROPERTIES]
        table.add_row(Text(f"{i} {name}"), *cells, *([_cell(accuracy[i])] if accuracy else []))
    for one in scores.get("sets", ()):
        name = "+".join(names[i] for i in one["factors"])
        table.add_row(Text(name), *(_cell(one[kind]) for kind in PROPERTIES))
    return table


def _sweep_table(models: list[Entry]) -> Table:
    metric = next((name for model in models for name in model["metrics"]), "mig")
    metric = "mig" if any("mig" in model["metrics"] for model in models) else metric
    table = _table("member", "status", "mean c", "mean r", metric, "guarantees reached")
    for model in models[:_MOST_ROWS]:
        checks = (model["guarantees"] or {}).get("checks", [])
        known = ([s["value"] for s in model[kind] if s["value"] is not None] for kind in PROPERTIES)
        table.add_row(
            model["id"],
            model["status"],
            *(_number(statistics.mean(values) if values else None) for values in known),
            _number(model["metrics"].get(metric, {}).get("value")),
            f"{sum(bool(c['reached']) for c in checks)} of {len(checks)}" if checks else "",
        )
    if len(models) > _MOST_ROWS:
        table.add_row(f"... and {len(models) - _MOST_ROWS} more, in scores.csv")
    return table


def _where(models: list[Entry], workdir: str) -> Iterator[str]:
    root = epath.Path(workdir)
    yield f"Scores:   {root / 'scores.json'}"
    folder = root / "members" / (models[0]["id"] if len(models) == 1 else "*")
    sound = next((model for model in models if model["status"] == "finished"), None)
    pictures = sorted((root / "members" / sound["id"]).glob("*.png")) if sound else []
    for i, picture in enumerate(pictures):
        yield f"{'' if i else 'Pictures:':<10}{folder / picture.name}"
    yield f"Next:     weak-disentangle report --workdir={shlex.quote(workdir)}"


def _table(*columns: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1))
    for column in columns:
        table.add_column(column, overflow="fold")
    return table


def _cell(score: Entry) -> str:
    if score["value"] is None:
        return "undefined"
    interval = "" if score["low"] is None else f" [{score['low']:.3f}, {score['high']:.3f}]"
    return f"{score['value']:.3f}{interval}"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"
