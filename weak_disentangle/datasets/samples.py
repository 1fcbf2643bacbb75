"""A user's samples of a prior: a row each, in a CSV or an array file."""

import math
from pathlib import Path

import numpy as np

from weak_disentangle.datasets import load
from weak_disentangle.errors import UserError
from weak_disentangle.io import arrayfile

MAX_WIDTH, MAX_NUMBERS = 256, 2**27
_LARGEST = 1e15  # Squares of differences must fit in float32.


def holds_vectors(source: str, encoding: str | None = None) -> bool:
    """Whether `source` is a file of numbers. If not, it can only be a data set of images."""
    path = load.local(source)
    if path.is_file() and path.suffix.lower() in arrayfile.SUFFIXES:
        return all(len(shape) < 3 for shape in arrayfile.ArrayFile(path).shapes.values())
    if path.is_file() and path.suffix.lower() in load.TABLES:
        from weak_disentangle.io.csvfile import read_table  # Arrow is slow to import.

        table = read_table(
            path, encoding=encoding
        )  # A CSV of labels or of pairs lists image files.
        listed = table.find("image", "relation")
        return listed is None or table.numeric_share(listed) > 0.5
    return False


def read_samples(source: str, encoding: str | None = None) -> np.ndarray:
    """(n, K) float32: finite, and not all the same."""
    path = load.local(source)
    is_table = path.suffix.lower() in load.TABLES
    values = _read_table(path, encoding) if is_table else _read_array(path)
    if (wrong := ~(np.abs(values) <= _LARGEST)).any():  # A NaN fails the comparison too.
        row, column = np.argwhere(wrong)[0]
        raise UserError(
            f"{path} has {values[row, column]} in row {row}, column {column}, counting from 0. "
            f"Samples must be finite (no NaN) and within ±{_LARGEST:g}. Remove or mend such rows."
        )
    values = values.astype(np.float32)
    if not np.ptp(values, axis=0).any():
        raise UserError(f"{path} holds only one distinct sample. A prior needs many, a row each.")
    return values


def _read_table(path: Path, encoding: str | None) -> np.ndarray:
    from weak_disentangle.io.csvfile import read_table

    table = read_table(path, encoding=encoding)
    _check_size(path, (len(table), len(table.header)))
    return table.numbers()


def _read_array(path: Path) -> np.ndarray:
    file = arrayfile.ArrayFile(path)
    if (key := file.find("samples", alone=True)) is None:
        held = ", ".join(file.shapes) or "no arrays"
        raise UserError(f"{path} holds {held}. Save the samples alone, or name them 'samples'.")
    if file.dtypes[key].kind not in "buif":
        raise UserError(
            f"The samples in {path} are of type {file.dtypes[key]}, as rows of uneven width would "
            "be. Save one array of numbers, with rows of equal width."
        )
    _check_size(path, file.shapes[key])
    values = file.read(key).astype(np.float64)
    return values.reshape(len(values), -1)


def _check_size(path: Path, shape: tuple[int, ...]) -> None:
    if not shape or not 0 < math.prod(shape) <= MAX_NUMBERS or math.prod(shape[1:]) > MAX_WIDTH:
        raise UserError(
            f"The samples in {path} have the shape {shape}. They need a row each, of 1 to "
            f"{MAX_WIDTH} numbers, and from 2 to {MAX_NUMBERS:,} numbers in all."
        )
