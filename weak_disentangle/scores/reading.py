"""Codes and factors from .npz, .npy and CSV files. Nothing is ever unpickled."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from weak_disentangle.data.io import arrayfile, csvfile
from weak_disentangle.errors import UserError, warn

_KEYS = {
    "codes": ("codes", "z", "representations"),
    "factors": ("factors", "latents_classes", "labels"),
}
_IDENTIFIERS = ("image", "path", "file", "filename", "index")
_TWO_FILES = "Or give two files, as --codes=FILE --factors=FILE."
_CODE_COLUMN = re.compile(r"(z|code|latent|mu)[ _.]?\d+|(z|code)[ _.].+", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Columns:
    """What one file says about each image."""

    values: np.ndarray | dict[str, np.ndarray]  # (N, columns), or for factors each column.
    names: list[str] | None = None
    images: list[str] | None = None  # Which image each row is, if the file says.


def read_together(path: str) -> tuple[Columns, Columns]:
    """Codes and factors from one .npz, or from one CSV whose code columns are z0, z1, ..."""
    if arrays := _array_file(path):
        return _from_arrays(arrays, "codes", False), _from_arrays(arrays, "factors", False)
    table = csvfile.read_table(path)
    columns = _data_columns(table)
    codes = [i for i in columns if _CODE_COLUMN.fullmatch(table.header[i])]
    if not 0 < len(codes) < len(columns):
        raise UserError(
            f"{path} needs code columns named z0, z1, ... or code_0, code_1, ..., and factor "
            f"columns named otherwise. It has: {', '.join(table.header[:20])}. {_TWO_FILES}"
        )
    return _csv_codes(table, codes), _csv_factors(table, [i for i in columns if i not in codes])


def read_apart(codes_path: str, factors_path: str) -> tuple[Columns, Columns]:
    """Codes and factors from a file each. If both name their images, rows are matched by name."""
    codes, factors = _read(codes_path, "codes"), _read(factors_path, "factors")
    if codes.images is None or factors.images is None or codes.images == factors.images:
        return codes, factors
    row_of = {image: row for row, image in enumerate(codes.images)}
    missing = [image for image in factors.images if image not in row_of]
    if len(row_of) < len(codes.images):
        raise UserError(f"{codes_path} names an image twice, so its rows cannot be matched.")
    if missing:
        raise UserError(
            f"{len(missing):,} images of {factors_path}, such as {missing[0]!r}, are not in "
            f"{codes_path}. Name them alike, or remove that column to match rows by position."
        )
    return Columns(codes.values[[row_of[image] for image in factors.images]], codes.names), factors


def _read(path: str, what: str) -> Columns:
    if arrays := _array_file(path):
        return _from_arrays(arrays, what, alone=True)
    table = csvfile.read_table(path)
    if not (columns := _data_columns(table)):
        raise UserError(f"{path} has no column of {what}.")
    return (_csv_codes if what == "codes" else _csv_factors)(table, columns)


def _array_file(path: str) -> arrayfile.ArrayFile | None:
    file = Path(path).expanduser()
    if not file.is_file():
        raise UserError(f"There is no file {path}.")
    with file.open("rb") as stream:  # NumPy, a zip archive or a pickle.
        binary = stream.read(6).startswith((b"\x93NUMPY", b"PK\x03\x04", b"\x80"))
    suffix = file.suffix.casefold()
    holds_arrays = suffix in arrayfile.SUFFIXES or (binary and suffix not in (".xlsx", ".ods"))
    return arrayfile.ArrayFile(file) if holds_arrays else None


def _from_arrays(file: arrayfile.ArrayFile, what: str, alone: bool) -> Columns:
    if (key := file.find(*_KEYS[what], alone=alone)) is None:
        held = ", ".join(list(file.shapes)[:20]) or "nothing"
        raise UserError(f"{file.path} has no array named {what!r}. It holds: {held}. {_TWO_FILES}")
    names = f"{what[:-1]}_names"
    if names in file.dtypes and file.dtypes[names].hasobject:
        warn(f"{names} in {file.path} is pickled, so it is not read. Save it with .astype(str).")
        return Columns(file.read(key))
    return Columns(file.read(key), file.names(names))


def _data_columns(table: csvfile.Table) -> list[int]:
    """All but those that say which image a row is."""

    def identifies(i: int) -> bool:
        name = table.header[i].casefold()
        if name in ("id", "row"):  # A factor too, such as a person's identity, if values repeat.
            return len(table.categories(i)[0]) == len(table)
        return name in _IDENTIFIERS or (i == 0 and (not name or name.startswith("unnamed: ")))

    return [i for i in range(len(table.header)) if not identifies(i)]


def _images(table: csvfile.Table) -> list[str] | None:
    column = table.find(*_IDENTIFIERS[:-1], "id")
    if column is None or column in _data_columns(table):
        return None
    return [name.replace("\\", "/").removeprefix("./") for name in table.text(column)]


def _csv_codes(table: csvfile.Table, columns: list[int]) -> Columns:
    values = table.numbers(columns)
    if len(columns) > 1 and _counts_rows(values[:, 0]):
        warn(f"The first column of {table.path} only counts the rows, so it is left out.")
        values, columns = values[:, 1:], columns[1:]
    names = [table.header[i] for i in columns]
    return Columns(values, None if all(map(str.isdecimal, names)) else names, _images(table))


def _csv_factors(table: csvfile.Table, columns: list[int]) -> Columns:
    values = {table.header[i]: table.labels(i) for i in columns}
    first = table.header[columns[0]]
    if len(columns) > 1 and _counts_rows(values[first]):
        warn(f"The first column of {table.path} only counts the rows, so it is left out.")
        del values[first]
    if all(map(str.isdecimal, values)):
        values = dict(zip(map(str, range(len(values))), values.values(), strict=True))
    return Columns(values, None, _images(table))


def _counts_rows(column: np.ndarray) -> bool:
    return len(column) > 20 and column[0] in (0, 1) and bool((np.diff(column) == 1).all())
