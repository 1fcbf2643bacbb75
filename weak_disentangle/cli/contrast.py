"""Compares the groups of a column on one factor, with an interval that holds.

It gives the probability that an image of a random specimen of one group is judged to have more
than one of the other. Judgements of random pairs across the groups correct any bias of the codes,
and the codes narrow the interval. `judge --between=COLUMN` asks those pairs.
"""

import argparse

from weak_disentangle import files
from weak_disentangle.cli import options
from weak_disentangle.errors import warn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    add = parser.add_argument
    add("--factor", required=True, help="a ranked factor")
    add("--by", required=True, metavar="COLUMN", help="of the table of images, or `folder`")
    add("--within", metavar="COLUMN", help="pair only images that share its value")
    add("--groups", metavar="A,B", help="the values to compare, in order (default: all)")
    add("--comparisons", type=int, metavar="N", help="how many the whole study makes, if more")
    add("--out", metavar="FOLDER", help="where to write figures, numbers and a paragraph")
    add("--overwrite", action="store_true", help="replace what is at --out already")
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    chosen = ("within", "groups", "comparisons", "out", "overwrite")
    found = options.load_run(args).contrast(
        args.factor, args.by, **{name: getattr(args, name) for name in chosen}
    )
    if args.json:
        print(files.to_json(found))
    else:
        for one in found["contrasts"]:
            print(one["headline"], *one["sentences"], sep="\n  ")
        for lacking in found["unanswered"]:
            print(f"{lacking['a']} and {lacking['b']} were not compared.\n  {lacking['why']}")
        print("", *found["sentences"], sep="\n", flush=True)
        if args.out:
            print(f"Wrote the figures, their numbers and a paragraph to {args.out}.", flush=True)
    for warning in found["warnings"]:
        warn(warning)
