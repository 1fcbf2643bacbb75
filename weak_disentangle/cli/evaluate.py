"""Scores the newest checkpoint of each member of a run, which may still be training.

  weak-disentangle evaluate --workdir=DIR
  weak-disentangle evaluate --workdir=DIR --metrics=mig,sap --sets=0+1/1+2 --generator

The scores go to DIR/scores.json and DIR/scores.csv.
"""

import argparse

from weak_disentangle.cli import options, summary
from weak_disentangle.run.scoring import THRESHOLD


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    add = parser.add_argument
    add("--metrics", default="all", help="all (the default), quick, none, or names such as mig,sap")
    add("--sets", default="", help="further index sets to score, such as 0+1/1+2")
    add("--member", action="append", metavar="ID", help="score only this member; may repeat")
    add("--generator", action="store_true", help="also score the generator, against a predictor")
    add("--samples", type=int, default=10_000, help="pairs for each consistency or restrictiveness")
    add("--train_points", type=int, default=10_000, help="points to fit each metric")
    add("--test_points", type=int, default=5_000, help="points to test each metric")
    add("--seed", type=int, default=0, help="of the scores' own draws")
    add("--standardize", action="store_true", help="give each code unit variance first")
    add("--threshold", type=float, default=THRESHOLD, help="at which a guarantee counts as reached")
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    sizes = "samples", "train_points", "test_points"
    names = *sizes, "sets", "generator", "seed", "standardize", "threshold"
    chosen = {name: getattr(args, name) for name in names}
    scores = options.load_run(args).evaluate(args.metrics, members=args.member, **chosen)
    summary.show(scores, args.workdir, args.json, args.member)
