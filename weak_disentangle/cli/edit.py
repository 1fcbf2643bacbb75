"""Changes one factor of real images, keeps the rest, and writes a PNG for each.

  weak-disentangle edit --workdir=DIR --images=faces/ --factor=pan --by=-1.5 --out=turned/
  weak-disentangle edit --workdir=DIR --images=faces/ --factor=pan --like=profile.jpg --out=turned/

The results have the size of the training images. --by=0 gives plain reconstructions.
"""

import argparse

from weak_disentangle.cli import options
from weak_disentangle.io.text import counted
from weak_disentangle.uses.editing import write_edits


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--factor", required=True, help="the factor to change, by name or index")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--by", type=float, help="move it by this many standard deviations (1.0)")
    how.add_argument("--like", metavar="IMAGE", help="take it from this image")
    parser.add_argument("--out", default="edited", help="the folder to write to (%(default)s)")


def run(args: argparse.Namespace) -> None:
    model = options.load_model(args)
    how = {"by": args.by, "like": args.like, "overwrite": args.overwrite}
    written = write_edits(model, args.images, args.factor, args.out, **how)
    print(f"Wrote {counted(written, 'image')} from {model.id} to {args.out}")
