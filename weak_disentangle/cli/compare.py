"""Makes one table of runs and outside encoders, with a row for each data set and setting.

weak-disentangle compare runs/a runs/b              run folders, on any data sets
weak-disentangle compare runs/study --out=table     every run below a folder
weak-disentangle compare runs/a mine_seed*.json     and the output of `score --json`
"""

import argparse
import glob
import os
import sys

from weak_disentangle import files
from weak_disentangle.cli import tables
from weak_disentangle.comparison.estimates import FEWEST_SEEDS
from weak_disentangle.comparison.table import Comparison
from weak_disentangle.uses.comparing import compare

_METRICS_ACROSS = 4  # More would not fit a terminal, and go in further tables.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="DIR_OR_SCORES", help="run folders, or JSON files of scores")
    add("--metrics", help="the columns, such as mig,lowest_consistency,consistency.size")
    add("--statistic", choices=FEWEST_SEEDS, default="mean", help="over seeds (default mean)")
    add("--out", metavar="FOLDER", help="write comparison.md, .tex, .csv, .png and .pdf there")
    add("--overwrite", action="store_true", help="replace those files even if you changed them")
    add("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    sources = [path for source in args.sources for path in _expanded(source)]
    comparison = compare(sources, metrics=args.metrics, statistic=args.statistic)
    written = comparison.save(args.out, overwrite=args.overwrite) if args.out else []
    if args.json:
        print(files.to_json(comparison.to_dict()))
    else:
        _show(comparison)
    if written:
        others = ", ".join(path.suffix for path in written[1:])
        print(f"Wrote {written[0]}, {others}", file=sys.stderr)


def _expanded(source: str) -> list[str]:
    """The shells of Windows leave * to the program. Brackets stay as they are."""
    pattern = "*".join(map(glob.escape, os.path.expanduser(source).split("*")))
    return [source] if os.path.exists(source) else sorted(glob.glob(pattern)) or [source]


def _show(comparison: Comparison) -> None:
    console, metrics = tables.console(), comparison.metrics
    # The costs are as wide as two metrics, and end the last table.
    for start in range(0, len(metrics) + 2, _METRICS_ACROSS):
        last = start + _METRICS_ACROSS >= len(metrics) + 2
        header, *rows = comparison.lines(metrics[start : start + _METRICS_ACROSS], costs=last)
        if start >= len(metrics) > 0 and len(header) == len(comparison.lines([], False)[0]):
            break  # No row has a cost.
        table = tables.new_table(*(cell.text for cell in header))
        for row in rows:
            table.add_row(
                *(tables.plain(f"{x} *" if best else x, "bold" if best else "") for x, best in row)
            )
        console.print(table)
        console.print()
    for note in comparison.notes:
        console.print(note.replace("Bold", "*"), style="dim")
