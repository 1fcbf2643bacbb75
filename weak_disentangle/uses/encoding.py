"""A table of named codes, with a row per image."""

import csv
import decimal
import os
import statistics

import numpy as np

from weak_disentangle import files
from weak_disentangle.datasets.images import ImagesLike
from weak_disentangle.errors import UserError
from weak_disentangle.io.locations import identity
from weak_disentangle.runs.model import TrainedModel

_UNROUNDED = 7  # Significant digits. Nine in ten float32 numbers need at least as many.


def write_codes(
    model: TrainedModel,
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
    files.check_output(out, "encode", overwrite or _holds_only_codes(out, model))
    functions, header = ["classify" if discrete else "encode"], ["image", *model.code_names]
    if uncertainty:
        functions.append("uncertainty")
        header += [f"{name}_sd" for name in model.code_names]
    for function in functions:
        model.require(function)
    names, batches = model.prepare(images, skip_missing)
    codes = np.concatenate([np.hstack([model.apply(f, x) for f in functions]) for x in batches])
    model.check_codes(codes)
    rows = ([name, *row] for name, row in zip(names, codes, strict=True))
    files.write_output(out, files.to_csv(header, rows), "encode")
    return len(names)


def _holds_only_codes(path: str, model: TrainedModel) -> bool:
    """Whether `encode` wrote the file and kept no checksum of it, as the first release did.

    It then has this model's columns, and each number is a float32 spelled to its last digit. People
    round their labels, and other programs write float64. The run's own data never counts.
    """
    sources = filter(None, model.data["sources"].values())
    if identity(path) in map(identity, sources):
        return False
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            header, *rows = csv.reader(file)
        cells = [cell for row in rows for cell in row[1:]]
        are_float32 = all(str(np.float32(cell)) == cell for cell in cells)
    except (OSError, ValueError, csv.Error):
        return False
    digits = [len(decimal.Decimal(cell).as_tuple().digits) for cell in cells if are_float32]
    unrounded = bool(digits) and statistics.median(digits) >= _UNROUNDED
    return unrounded and header == list(map(files.inert, ["image", *model.code_names]))


def check_codes(model: TrainedModel, codes: np.ndarray) -> None:
    model.check_codes(codes)
