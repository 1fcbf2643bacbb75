"""Carries images from one domain of a `cyclegan` run to the other, and writes a PNG for each.

  weak-disentangle translate --workdir=DIR --images=new_horses/ --out=as_zebras/
  weak-disentangle translate --workdir=DIR --images=new_zebras/ --out=as_horses/ --reverse

The images are cropped and scaled exactly as that domain's training images were.
"""

import argparse

from weak_disentangle.cli import options
from weak_disentangle.io.text import counted
from weak_disentangle.uses.translating import write_translations


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--out", default="translated", help="the folder to write to (%(default)s)")
    add("--reverse", action="store_true", help="from the second domain, joint.prior, to the data")


def run(args: argparse.Namespace) -> None:
    model = options.load_model(args)
    images = write_translations(model, args.images, args.out, args.reverse, args.overwrite)
    print(f"Wrote {counted(images, 'image')} from {model.id} to {args.out}")
