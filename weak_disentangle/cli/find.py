"""Finds images like one, or like it with more or less of a factor: a CSV and a contact sheet.

With --more or --less and no --like, it lists the images that have the most or the least.
"""

import argparse

from weak_disentangle.cli import options
from weak_disentangle.io.text import counted, some


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--like", metavar="IMAGE", help="an image file, or the name of one of --images")
    add("--more", metavar="FACTOR", help="find images with more of this")
    add("--less", metavar="FACTOR", help="find images with less of this")
    add("--by", type=float, default=1.0, help="how much, in standard deviations (%(default)s)")
    add("--count", type=int, default=20, help="how many images (%(default)s)")
    add("--out", default="found.csv", help="the CSV; the sheet is a PNG beside it (%(default)s)")


def run(args: argparse.Namespace) -> None:
    names = ("like", "more", "less", "by", "count", "out", "overwrite")
    found = options.load_model(args).find(args.images, **{n: getattr(args, n) for n in names})
    print(f"Found {counted(len(found.names), 'image')}: {some(found.names)}.")
    print(f"Wrote {args.out} and {found.sheet}.")
