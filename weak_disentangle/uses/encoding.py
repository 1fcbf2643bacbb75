"""A table of named codes, with a row per image."""

import os
from typing import TYPE_CHECKING

import numpy as np

from weak_disentangle import files
from weak_disentangle.datasets.images import ImagesLike
from weak_disentangle.errors import UserError, warn

if TYPE_CHECKING:
    from weak_disentangle.runs.model import Model


def write_codes(
    model: "Model",
    images: ImagesLike,
    out: str | os.PathLike[str],
    discrete: bool,
    uncertainty: bool,
    skip_missing: bool,
    overwrite: bool,
) -> int:
    """Writes the CSV, and returns how many images it has."""
    out = os.path.expanduser(out)
    if os.path.isfile(out) and not out.lower().endswith(".csv"):
        raise UserError(f"{out} exists and is not a CSV file. Name one, as codes.csv.")
    files.check_output(out, "encode", overwrite)
    functions, header = ["classify" if discrete else "encode"], ["image", *model.code_names]
    if uncertainty:
        functions.append("uncertainty")
        header += [f"{name}_sd" for name in model.code_names]
    for function in functions:
        model.require(function)
    names, batches = model.prepare(images, skip_missing)
    codes = np.concatenate([np.hstack([model.apply(f, x) for f in functions]) for x in batches])
    check_codes(model, codes)
    rows = ([name, *row] for name, row in zip(names, codes, strict=True))
    files.write_output(out, files.to_csv(header, rows), "encode")
    return len(names)


def check_codes(model: "Model", codes: np.ndarray) -> None:
    if not np.isfinite(codes).all():
        raise UserError(f"{model.id} diverged: its codes are not finite. Choose another --member.")
    if model.status != "finished":
        warn(f"{model.id} has not finished training. These are its codes at step {model.step:,}.")
