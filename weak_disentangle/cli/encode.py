"""Writes a trained model's named codes for new images: a CSV with a row per image.

The images are cropped and scaled exactly as the run's training images were.
"""

import argparse
import os
from pathlib import Path

import numpy as np

from weak_disentangle import files
from weak_disentangle.data.images import prepare_batches
from weak_disentangle.errors import UserError, warn

_BATCH = 1024


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workdir", required=True, help="the run's folder")
    parser.add_argument(
        "--images", required=True, help="an image, a folder of them, or an .npz, .npy or .h5 file"
    )
    parser.add_argument("--out", default="codes.csv", help="the CSV to write (%(default)s)")
    parser.add_argument("--member", help="the id of a member of a sweep (default: the first)")


def run(args: argparse.Namespace) -> None:
    out = args.out if files.is_remote(args.out) else os.path.expanduser(args.out)
    if Path(out).is_dir() or (Path(out).exists() and Path(out).suffix.lower() != ".csv"):
        raise UserError(f"--out={args.out} exists and is not a CSV file. Name one, as codes.csv.")
    from weak_disentangle import api  # JAX is slow to import, and --help has no need of it.

    trained = api.load(args.workdir)
    model = trained.model(args.member)
    if model.status == "diverged":
        sound = ", ".join(each.id for each in trained.models if each.status != "diverged")
        advice = f"Choose another with --member: {sound}." if sound else "Train with another seed."
        raise UserError(f"{model.id} diverged, so its codes mean nothing. {advice}")
    if model.status != "finished":
        warn(f"{model.id} has not finished training. These are its codes at step {model.step:,}.")
    names, batches = prepare_batches(args.images, trained.preprocessing, trained.image_shape)
    codes, waiting, count = [], [], 0
    for batch in batches:  # Files of mixed sizes arrive one by one.
        waiting.append(batch)
        count += len(batch)
        if sum(map(len, waiting)) >= _BATCH or count == len(names):
            codes.append(model.encode(np.concatenate(waiting)))
            waiting = []
    rows = ([name, *row] for name, row in zip(names, np.concatenate(codes), strict=True))
    files.write_csv(out, ["image", *model.code_names], rows)
    print(
        f"Wrote the codes of {len(names):,} image{'s' * (len(names) > 1)} from {model.id} to {out}"
    )
