"""Shows where in each image a factor's code comes from, as a map over the picture.

Look for colour on a ruler, a label or the background: a code that reads those will not carry over.
"""

import argparse

from weak_disentangle.cli import options
from weak_disentangle.io.text import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--factor", required=True, help="the name of one of the run's factors")
    parser.add_argument("--out", default="maps", help="the folder to write to (%(default)s)")


def run(args: argparse.Namespace) -> None:
    model = options.load_model(args)
    found = model.explain(args.images, args.factor, out=args.out, overwrite=args.overwrite)
    print(
        f"Wrote {counted(len(found.names), 'map')} to {args.out}, with a sheet of the first few. "
        "Orange raises the code, and blue lowers it."
    )
