"""Writes a trained model's named codes for new images: a CSV with a row per image.

The images are cropped and scaled exactly as the run's training images were.
"""

import argparse
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from weak_disentangle import files
from weak_disentangle.cli import options
from weak_disentangle.data.io.images import prepare_batches
from weak_disentangle.errors import UserError, warn

_BATCH = 1024


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser, needs_data=False)
    parser.add_argument(
        "--images", required=True, help="an image, a folder of them, or an .npz, .npy or .h5 file"
    )
    parser.add_argument("--out", default="codes.csv", help="the CSV to write (%(default)s)")
    parser.add_argument("--member", help="the id of a member of a sweep (default: the first)")


def run(args: argparse.Namespace) -> None:
    out = os.path.expanduser(args.out)
    if Path(out).is_dir() or (Path(out).exists() and Path(out).suffix.lower() != ".csv"):
        raise UserError(f"--out={args.out} exists and is not a CSV file. Name one, as codes.csv.")
    trained = options.load_run(args)
    model = trained.model(args.member)  # Refuses one that diverged.
    names, batches = prepare_batches(args.images, trained.preprocessing, trained.image_shape)
    codes = np.concatenate([model.encode(batch / np.float32(255)) for batch in _joined(batches)])
    if not np.isfinite(codes).all():
        raise UserError(f"{model.id} diverged: its codes are not finite. Choose another --member.")
    if model.status != "finished":
        warn(f"{model.id} has not finished training. These are its codes at step {model.step:,}.")
    rows = ([name, *row] for name, row in zip(names, codes, strict=True))
    files.write_csv(out, ["image", *model.code_names], rows)
    print(f"Wrote {out}: {len(names):,} image{'s' * (len(names) > 1)}, encoded by {model.id}.")


def _joined(batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Files of mixed sizes arrive one by one, which would waste the encoder's batch."""
    waiting, count = [], 0
    for batch in batches:
        waiting.append(batch)
        count += len(batch)
        if count >= _BATCH:
            yield np.concatenate(waiting)
            waiting, count = [], 0
    if waiting:
        yield np.concatenate(waiting)
