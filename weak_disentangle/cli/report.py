"""Turns a run, finished or not, into WORKDIR/report.html: one page that opens offline.

On your own judgements, it says what was learned, and shows your images by their codes and the
judgements that may be mistakes. On a benchmark, it says which guarantees were reached, and draws
those of the paper's figures that the results support. Figures are also saved in WORKDIR/figures/,
as PNG and PDF with their numbers as CSV. It needs neither the data nor an accelerator.

For your own judgements, WORKDIR/paper/ gets a methods paragraph, its references, and, if the data
is at hand, one table of all images with their columns and codes.
"""

import argparse

import jax

from weak_disentangle.cli import options
from weak_disentangle.uses.reporting import report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    text = "the member to show in full (default: the best, as chosen without labels)"
    parser.add_argument("--member", metavar="ID", help=text)


def run(args: argparse.Namespace) -> None:
    # Training may be using the accelerator, and JAX would claim most of its memory.
    jax.config.update("jax_platforms", "cpu")
    written = report(options.load_run(args), args.member)
    print(f"{written.headline}\nMember:  {written.member}")
    if written.figures:
        print(f"Figures: {written.path.parent / 'figures'}")
    if (paper := written.path.parent / "paper").is_dir():
        print(f"Paper:   {paper}")
    print(f"Report:  {written.path}")
