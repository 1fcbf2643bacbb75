"""Writes a trained model's named codes for new images: a CSV with a row per image.

The images are cropped and scaled exactly as the run's training images were.
"""

import argparse

from weak_disentangle.cli import options
from weak_disentangle.io.text import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--out", default="codes.csv", help="the CSV to write (%(default)s)")
    add("--uncertainty", action="store_true", help="add each code's standard deviation (probe)")
    add("--skip_missing", action="store_true", help="leave out files that cannot be read")
    add("--discrete", action="store_true", help="write the codes' discrete form (direct)")
    add("--unlike", action="store_true", help="add how unlike the judged images each one is")
    text = "spell images as the run's table of images does, or in full (default: from --images)"
    add("--names", choices=("table", "full"), help=text)


def run(args: argparse.Namespace) -> None:
    model = options.load_model(args)
    chosen = {
        name: getattr(args, name)
        for name in ("discrete", "uncertainty", "skip_missing", "overwrite", "unlike", "names")
    }
    images = model.write_codes(args.images, args.out, **chosen)
    print(f"Wrote {args.out}: {counted(images, 'image')}, encoded by {model.id}.")
