"""Writes a trained encoder as one ONNX file, with its backbone if it has one.

The file states how to prepare its input, and is checked under onnxruntime before it is written.
"""

import argparse
import dataclasses
import textwrap

from weak_disentangle import files
from weak_disentangle.cli import options
from weak_disentangle.io.text import some


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser, needs_data=False)
    add = parser.add_argument
    add("--out", default="encoder.onnx", help="the file to write (%(default)s)")
    add("--member", help="the id of a member of a sweep (default: the first)")
    add("--backbone", help="the folder of the run's backbone, if it has moved")
    add("--uncertainty", action="store_true", help="also output each code's deviation (probe)")
    add("--overwrite", action="store_true", help="replace what is at --out already")
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    model = options.load_model(args)
    done = model.export(args.out, uncertainty=args.uncertainty, overwrite=args.overwrite)
    if args.json:
        print(files.to_json(dataclasses.asdict(done)))
        return
    print(f"Wrote {done.out}. Under onnxruntime its codes differ by at most {done.difference:.0e}.")
    print(f"To prepare an image:\n{textwrap.indent(done.preprocessing, '  ')}")
    outputs = " and ".join(f"`{name}`" for name in done.outputs)
    print(f"The columns of {outputs}: {some(done.codes, 64)}.")
