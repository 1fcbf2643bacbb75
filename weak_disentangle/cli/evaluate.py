"""Scores the newest checkpoint of each member of a run, which may still be training.

  weak-disentangle evaluate --workdir=DIR
  weak-disentangle evaluate --workdir=DIR --metrics=mig,sap --sets=0+1/1+2 --generator

The scores go to DIR/scores.json and DIR/scores.csv.
"""

import argparse

from weak_disentangle.cli import options, summary
from weak_disentangle.cli.score import add_protocol
from weak_disentangle.runs.scoring import THRESHOLD

_PROTOCOL = ("samples", "train_points", "test_points", "seed", "standardize")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    add = parser.add_argument
    add("--metrics", default="all", help="all (the default), quick, none, or names such as mig,sap")
    add("--sets", default="", help="further index sets to score, such as 0+1/1+2")
    add("--member", action="append", metavar="ID", help="score only this member; may repeat")
    add("--generator", action="store_true", help="also score the generator, against a predictor")
    add_protocol(parser, *_PROTOCOL)
    add("--threshold", type=float, default=THRESHOLD, help="at which a guarantee counts as reached")
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    chosen = {name: getattr(args, name) for name in (*_PROTOCOL, "sets", "generator", "threshold")}
    scores = options.load_run(args).evaluate(args.metrics, members=args.member, **chosen)
    summary.show(scores, args.workdir, args.json, args.member)
