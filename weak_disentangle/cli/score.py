"""Scores any encoder's codes against the true factors of the same images.

weak-disentangle score codes.npz          arrays `codes` (N, D) and `factors` (N, K)
weak-disentangle score table.csv          columns z0, z1, ... are codes, the others factors
weak-disentangle score --codes=codes.csv --factors=labels.csv --metrics=mig,sap
weak-disentangle score table.csv --code_columns='z_mean_*' --factor_columns=size,shape
"""

import argparse
import contextlib
import time
from collections.abc import Iterator
from typing import cast

from weak_disentangle import files
from weak_disentangle.cli import tables
from weak_disentangle.io.text import ENCODING_HELP, counted
from weak_disentangle.scores.outside import NamedScores
from weak_disentangle.scores.protocol import METRICS, Progress, Protocol, parse_metrics
from weak_disentangle.scores.reading import score_files

_LOG_EVERY = 5  # Seconds between lines of progress, where there is no terminal.
_PROTOCOL_HELP = {
    "samples": "pairs for each consistency or restrictiveness",
    "train_points": "points to fit one run of a metric",
    "test_points": "points to test one run of a metric",
    "bins": "bins, of equal count, for a continuous factor",
    "standardize": "give each code mean 0 and deviation 1 first",
    "seed": "of the scores' own draws",
}


def add_protocol(parser: argparse.ArgumentParser, *fields: str) -> None:
    """A flag for each of these fields of the scoring protocol."""
    for name in fields:
        default, text = getattr(Protocol, name), _PROTOCOL_HELP[name]
        if isinstance(default, bool):
            parser.add_argument(f"--{name}", action="store_true", help=text)
        else:
            parser.add_argument(
                f"--{name}", type=int, default=default, help=f"{text} (default {default})"
            )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", help="an .npz or CSV file with both codes and factors")
    add("--codes", metavar="FILE", help="an .npy, .npz or CSV file with a row of codes per image")
    add("--factors", metavar="FILE", help="the same for factors: numbers or text")
    for what in ("code", "factor"):
        text = (
            f"which columns, or which array, hold the {what}s: names or patterns, such as 'a,b_*'"
        )
        add(f"--{what}_columns", default="", metavar="NAMES", help=text)
    add(
        "--align",
        choices=("best", "order"),
        default="best",
        help="best (default): match a code to each factor; order: code i is factor i",
    )
    add(
        "--metrics",
        default="all",
        help=f"all (default), quick, none, or some of: dci, infomec, {', '.join(METRICS)}",
    )
    add("--sets", default="", help="sets of factors to score too, such as 0+1/size+shape")
    add_protocol(parser, "train_points", "test_points", "bins", "standardize", "seed")
    add(
        "--no_intervals",
        action="store_true",
        help="run each metric once, with no interval, chance or ceiling: about 5 times quicker",
    )
    add("--name", help="of the encoder: `compare` takes results of one name for its seeds")
    add("--data", metavar="NAME", help="of the data set, for `compare`")
    add("--encoding", help=ENCODING_HELP)
    add("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    notes = tables.console(stderr=args.json)
    names = ["codes", "factors", "code_columns", "factor_columns", "align", "sets", "name", "data"]
    names += ["train_points", "test_points", "bins", "standardize", "seed", "encoding"]
    with _progress() as progress:
        result = score_files(
            args.file,
            metrics=parse_metrics(args.metrics),
            intervals=not args.no_intervals,
            describe=lambda line: notes.print(tables.plain(line)),
            progress=progress,
            every_step=True,
            **{name: getattr(args, name) for name in names},
        )
    if args.json:
        print(files.to_json(result))
    else:
        _show(cast(NamedScores, result), args.align)


@contextlib.contextmanager
def _progress() -> Iterator[Progress]:
    """One changing line on a terminal, and elsewhere a new line every few seconds."""
    console = tables.console(stderr=True)
    status = console.status("")
    start = last = time.monotonic()

    def tell(step: str) -> None:
        nonlocal last
        if console.is_terminal:
            status.update(f"scoring {step}")
            status.start()  # Only now, so that it does not run into the lines about the files.
        elif time.monotonic() - last >= _LOG_EVERY:
            last = time.monotonic()
            console.print(f"scoring {step} [{last - start:.0f} s]")

    try:
        yield tell
    finally:
        status.stop()


def _show(result: NamedScores, align: str) -> None:
    out, names, codes = tables.console(), result["factors"], result["codes"]
    cover = "a complete grid" if result["grid"] else "not a complete grid: only distinct rows pair"
    matched = "for the best fit" if align == "best" else "in order"
    out.print(f"{result['rows']:,} rows, {cover}. Codes are matched to factors {matched}.")
    for name, edges in result["binned"].items():
        out.print(tables.plain(f"{name} is continuous: cut into {len(edges) + 1} quantile bins."))
    for name, count in result["unlabelled"].items():
        text = f"{name} is unknown in {counted(count, 'row')}, left out of the scores that need it."
        out.print(tables.plain(text))
    out.print()
    out.print(tables.factor_table(names, result, code_names=codes, baselines=True))
    if result["unmatched"]:
        out.print()
        out.print(tables.leak_table(names, result, codes))
    if result["metrics"]:
        out.print()
        out.print(tables.metric_table(names, result))
    out.print()
    out.print(
        "Brackets: 95% intervals over the draw of points and pairs, not over training seeds.\n"
        "Chance: these codes shuffled. Ceiling: the true factors as codes.",
        style="dim",
    )
