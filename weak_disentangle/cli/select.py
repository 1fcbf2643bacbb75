"""Ranks the members of a sweep from pairs alone, and writes WORKDIR/selection.json.

Share pairs give consistency, change pairs restrictiveness, and comparisons a ranking accuracy.
No factor label is compared with a code. Where images were held out, only their pairs are used.
"""

import argparse
import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import tqdm
from etils import epath

from weak_disentangle import files
from weak_disentangle.cli import options, tables
from weak_disentangle.errors import UserError, warn
from weak_disentangle.methods.registry import get_method
from weak_disentangle.run.model import Model
from weak_disentangle.scores.selection import Candidate, rank_encoders

_SOURCES = {
    "fresh": "drawn afresh",
    "held_out": "of images that training never saw",
    "training": "that training used",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    options.add_run(parser)
    add("--samples", type=int, default=10_000, help="pairs per factor and kind (default 10000)")
    add("--seed", type=int, default=0, help="of the draw of pairs (default 0)")
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    loaded = options.load_run(args)
    if not (models := {model.id: model for model in loaded.models}):
        raise UserError(f"{args.workdir} has no checkpoint yet. Let it train for longer.")
    steps: dict[str, int] = {}

    def one_at_a_time(names: Iterable[str]) -> Iterator[str]:
        for name in tqdm.tqdm(names, "scoring", unit="model", disable=None, leave=False):
            yield name
            if models[name].status != "diverged":
                with contextlib.suppress(UserError):  # No sound checkpoint: it is unscored.
                    steps[name] = models[name].step
            models[name]._release()

    candidates = {name: _candidate(model) for name, model in models.items()}
    selection = rank_encoders(
        candidates, loaded.dataset, samples=args.samples, seed=args.seed, progress=one_at_a_time
    )
    for member in selection["models"]:
        model = models[member["id"]]
        member.update(
            seed=model.seed, settings=model.settings, status=model.status, step=steps.get(model.id)
        )
    if selection["best"] is None:
        whys = sorted({member["score"]["why"] for member in selection["models"]})
        raise UserError(f"No model in {args.workdir} can be ranked: {'; '.join(whys[:3])}")
    path = epath.Path(loaded.workdir) / "selection.json"
    try:
        files.write_json(path, selection)
    except OSError as error:
        warn(f"The ranking could not be saved to {path}: {error}.")
    if args.json:
        print(files.to_json(selection))
    else:
        _show(selection)


def _candidate(model: Model) -> Candidate | str:
    if model.status == "diverged":
        return "it diverged"
    aligned = get_method(model._member.fields["method"]).aligned
    return model.encode, model.owners if aligned else None


def _show(selection: dict[str, Any]) -> None:
    out, models, pairs = tables.console(), selection["models"], selection["pairs"]
    best = models[0]
    counts = [f"{pairs[kind]:,} {kind}" for kind in ("share", "change", "rank") if pairs[kind]]
    out.print(f"Ranked on {' and '.join(counts)} pairs {_SOURCES[pairs['source']]}.\n")
    parts = ("score", "consistency", "restrictiveness", "ranking_accuracy")
    out.print(tables.member_table(models, [x for x in parts if best[x]["value"] is not None]))
    close = sum(m["score"]["high"] >= best["score"]["low"] for m in models[1:] if m["rank"])
    doubt = f" Its interval overlaps those of {close} of the others." if close else ""
    out.print()
    out.print(tables.plain(f"Best: {best['id']}.{doubt}"))
