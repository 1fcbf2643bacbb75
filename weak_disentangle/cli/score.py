"""Scores any encoder's codes against the true factors of the same images.

weak-disentangle score codes.npz          arrays `codes` (N, D) and `factors` (N, K)
weak-disentangle score table.csv          columns z0, z1, ... are codes, the others factors
weak-disentangle score --codes=codes.csv --factors=labels.csv --metrics=mig,sap
"""

import argparse
from typing import Any

import tqdm

from weak_disentangle import files
from weak_disentangle.cli import tables
from weak_disentangle.errors import UserError
from weak_disentangle.scores import reading
from weak_disentangle.scores.anyone import score_codes
from weak_disentangle.scores.protocol import METRICS, Protocol, parse_metrics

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
    add("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> None:
    metrics = parse_metrics(args.metrics)
    if args.file and not (args.codes or args.factors):
        codes, factors = reading.read_together(args.file)
    elif args.codes and args.factors and not args.file:
        codes, factors = reading.read_apart(args.codes, args.factors)
    else:
        raise UserError("Give either one FILE, or both --codes=FILE and --factors=FILE.")
    with tqdm.tqdm(bar_format="scoring {desc} [{elapsed}]", disable=None, leave=False) as bar:
        result = score_codes(
            codes.values,
            factors.values,
            factor_names=factors.names,
            align=args.align,
            metrics=metrics,
            sets=args.sets,
            train_points=args.train_points,
            test_points=args.test_points,
            bins=args.bins,
            standardize=args.standardize,
            intervals=not args.no_intervals,
            seed=args.seed,
            progress=bar.set_description_str,
        )
    numbered = [f"z{d}" for d in range(len(result["owners"]))]
    result["codes"] = codes.names if codes.names and len(codes.names) == len(numbered) else numbered
    if args.json:
        print(files.to_json(result))
    else:
        _show(result, args.align)


def _show(result: dict[str, Any], align: str) -> None:
    out, names, codes = tables.console(), result["factors"], result["codes"]
    cover = "a complete grid" if result["grid"] else "not a complete grid: only distinct rows pair"
    matched = "for the best fit" if align == "best" else "in order"
    out.print(f"{result['rows']:,} rows, {cover}. Codes are matched to factors {matched}.")
    for name, edges in result["binned"].items():
        out.print(tables.plain(f"{name} is continuous: cut into {len(edges) + 1} quantile bins."))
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
