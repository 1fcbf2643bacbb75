"""A run's scores in the terminal, beside what the supervision guarantees."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import cast

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table

from weak_disentangle import files, storage
from weak_disentangle.cli import tables
from weak_disentangle.io import shell
from weak_disentangle.probe.record import Verdict, closing
from weak_disentangle.report import misses
from weak_disentangle.report.records import PROPERTIES, Checks, MemberScores, RunScores
from weak_disentangle.runs.results import describe_fall
from weak_disentangle.scores.score import EncoderScores

_MOST_IN_FULL, _MOST_ROWS = 4, 64


def show(scores: RunScores, workdir: str, as_json: bool, only: Sequence[str] | None = None) -> None:
    if as_json:
        print(files.to_json(scores))
        return
    console = tables.console()
    models = [model for model in scores["models"] if not only or model["id"] in only]
    if len(models) > _MOST_IN_FULL:
        console.print(_sweep_table(models))
    for model in models if len(models) <= _MOST_IN_FULL else ():
        verdict, solved = model.get("verdict"), model.get("complete") and "reached" not in model
        if not solved or len(models) > 1:
            console.print(f"\n{model['id']}: {_course(model)}", style="bold")
        if model["status"] == "diverged":
            continue
        for part in _in_plain_words(verdict) if verdict else ():
            console.print(part)
        if fell := model.get("fell"):
            console.print(f"\nNote: {describe_fall(fell)}")
        if not solved:
            for part in _in_full(model, scores["factors"]):
                console.print(part)
    print("\n" + "\n".join(_where(models, workdir)))


def show_study(runs: Mapping[str, RunScores], as_json: bool) -> None:
    """`runs` are by folder, all in the study's."""
    if as_json:
        print(files.to_json({"runs": [{"workdir": at, **scores} for at, scores in runs.items()]}))
        return
    console = tables.console()
    for workdir, scores in runs.items():
        console.print(tables.plain(workdir, "bold"), _sweep_table(scores["models"]), "")
    study = str(storage.path(next(iter(runs))).parent)
    print(f"Next:     {shell.command('compare', study)}")


def _course(model: MemberScores) -> str:
    if "reached" not in model:
        return f"{model['status']} at step {model['step']:,}"
    if model.get("complete") and model["reached"] == model["step"]:
        return f"settled at step {model['step']:,}"
    status = "stopped early" if model.get("complete") else model["status"]
    return f"{status} at step {model['reached']:,}; the best was step {model['step']:,}"


def _in_plain_words(verdict: Verdict) -> Iterator[RenderableType]:
    yield ""
    yield tables.plain(verdict["summary"], "bold")
    for factor in verdict["factors"]:
        yield ""
        yield tables.plain(factor["headline"])
        pressing = [*factor.get("warnings", ()), factor.get("next_step", {}).get("sentence")]
        for sentence in factor["sentences"]:
            text = tables.plain(sentence, "bold" if sentence in pressing else "")
            yield Padding(text, (0, 0, 0, 2), expand=False)
    for sentence in closing(verdict):
        yield ""
        yield tables.plain(sentence)


def _in_full(model: MemberScores, names: list[str]) -> Iterator[RenderableType]:
    checks = model["guarantees"]["checks"] if model["guarantees"] else []
    if "verdict" in model:  # On a user's own judgements, that says what was learned.
        checks = []
        yield ""
    c, r = ([check["factor"] for check in checks if check["score"] == kind] for kind in PROPERTIES)
    scores = cast(EncoderScores, model)
    if names:
        yield tables.factor_table(names, scores, consistent=c, restrictive=r)
    if checks and model["guarantees"]:
        yield from map(tables.plain, _verdicts(model["guarantees"], names))
        yield from map(tables.plain, misses.explain(model, names))
    if premise := model.get("premise"):
        yield tables.plain(misses.describe_premise(premise))
    if generator := cast(EncoderScores | None, model.get("generator")):
        yield "\nGenerator-based, with the predictor's own scores on real images as the ceiling:"
        yield tables.factor_table(names, generator, consistent=c, restrictive=r, baselines=True)
    if model["metrics"]:
        yield ""
        yield tables.metric_table(names, scores)


def _verdicts(guarantees: Checks, names: list[str]) -> Iterator[str]:
    def listed(reached: bool) -> str:
        return ", ".join(
            f"{c['score']} of {names[c['factor']]} ({c['value']:.3f}; untrained "
            f"{tables.number(c['untrained']) or 'undefined'})"
            for c in guarantees["checks"]
            if c["reached"] is reached
        )

    threshold = guarantees["threshold"]
    if reached := listed(True):
        yield f"Reached {threshold}: {reached}."
    if missed := listed(False):
        yield f"Not yet at {threshold}: {missed}."


def _sweep_table(models: list[MemberScores]) -> Table:
    metric = next((name for model in models for name in model["metrics"]), "mig")
    metric = "mig" if any("mig" in model["metrics"] for model in models) else metric
    table = tables.new_table("member", "status", "mean c", "mean r", metric, "guarantees", "trend")
    for model in models[:_MOST_ROWS]:
        checks = model["guarantees"]["checks"] if model["guarantees"] else []
        known = ([s["value"] for s in model[kind] if s["value"] is not None] for kind in PROPERTIES)
        table.add_row(
            model["id"],
            model["status"],
            *(tables.number(statistics.mean(values) if values else None) for values in known),
            tables.number(
                model["metrics"][metric]["value"] if metric in model["metrics"] else None
            ),
            f"{sum(bool(c['reached']) for c in checks)} of {len(checks)}" if checks else "",
            model.get("trend") or "",
        )
    if len(models) > _MOST_ROWS:
        table.add_row(f"... and {len(models) - _MOST_ROWS} more, in scores.csv")
    return table


def _where(models: list[MemberScores], workdir: str) -> Iterator[str]:
    root = storage.path(workdir)
    yield f"Scores:   {root / 'scores.json'}"
    folder = root / "members" / (models[0]["id"] if len(models) == 1 else "*")
    sound = next((model for model in models if model["status"] == "finished"), None)
    pictures = sorted((root / "members" / sound["id"]).glob("*.png")) if sound else []
    for i, picture in enumerate(pictures):
        yield f"{'' if i else 'Pictures:':<10}{folder / picture.name}"
    yield f"Next:     {shell.command('report', f'--workdir={workdir}')}"
