"""Ranks the members of a sweep from pairs alone, and writes WORKDIR/selection.json.

Share pairs give consistency, change pairs restrictiveness, and comparisons a ranking accuracy.
No factor label is compared with a code. Where images were held out, only their pairs are used.
The best is then scored again, on pairs that had no part in choosing it.
"""

import argparse
from typing import cast, get_args

from weak_disentangle import files
from weak_disentangle.cli import options, tables
from weak_disentangle.cli.score import add_protocol
from weak_disentangle.scores.selection import MeritName, Selection

_BOUNDS = ("value", "low", "high")
_SOURCES = {
    "fresh": "drawn afresh",
    "held_out": "of images that training never saw",
    "training": "that training used",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    add_protocol(parser, "samples", "seed")
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    selection = options.load_run(args).select(samples=args.samples, seed=args.seed)
    if args.json:
        print(files.to_json(selection))
    else:
        _show(selection)


def _show(selection: Selection) -> None:
    out, models, pairs = tables.console(), selection["models"], selection["pairs"]
    best = models[0]
    counts = [f"{pairs[kind]:,} {kind}" for kind in ("share", "change", "rank") if pairs[kind]]
    out.print(f"Ranked on {' and '.join(counts)} pairs {_SOURCES[str(pairs['source'])]}.\n")
    parts = [x for x in get_args(MeritName) if cast(dict, best)[x]["value"] is not None]
    out.print(tables.member_table(models, parts))
    highs = [model["score"]["high"] for model in models[1:]]
    close = sum(high is not None and high >= (best["score"]["low"] or 0) for high in highs)
    doubt = f" Its interval overlaps those of {close} of the others." if close else ""
    out.print()
    out.print(tables.plain(f"Best: {best['id']}.{doubt}"))
    out.print(tables.plain(_confirmed(selection)))


def _confirmed(selection: Selection) -> str:
    if not (found := selection["confirmation"]):
        return "There are no other pairs to confirm that on, so its score may flatter it."
    value, low, high = (tables.number(cast(dict, found["score"])[x]) for x in _BOUNDS)
    place = "still leads" if found["rank"] == 1 else f"comes in place {found['rank']}"
    result = f"scores {value} ({low} to {high}), and {place}. Quote that score."
    if found["source"] == "fresh":
        return f"On fresh pairs it {result}"
    return f"On one half of the images the best is {found['id']}. On the other half it {result}"
