"""Writes a trained model's named codes for new images: a CSV with a row per image.

The images are cropped and scaled exactly as the run's training images were.
"""

import argparse

from weak_disentangle.cli import options
from weak_disentangle.run.dry_run import count


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--out", default="codes.csv", help="the CSV to write (%(default)s)")


def run(args: argparse.Namespace) -> None:
    model = options.load_model(args)
    images = model.write_codes(args.images, args.out, overwrite=args.overwrite)
    print(f"Wrote {args.out}: {count(images, 'image')}, encoded by {model.id}.")
