"""Codes and factors from .npz, .npy and CSV files. Nothing is ever unpickled."""

import dataclasses
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from weak_disentangle.data.io import csvfile
from weak_disentangle.errors import UserError, warn

MAX_BYTES = 2 << 30  # Of one array, unpacked.
_KEYS = {
    "codes": ("codes", "z", "representations"),
    "factors": ("factors", "latents_classes", "labels"),
}
_IDENTIFIERS = ("image", "path", "file", "filename", "index")
_CODE_COLUMN = re.compile(r"(z|code|latent|mu)[ _.]?\d+|(z|code)[ _.].+", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Columns:
    """What one file says about each image."""

    values: Any  # An (N, columns) array, or for factors a dictionary of columns.
    names: list[str] | None = None
    images: list[str] | None = None  # Which image each row is, if the file says.


def read_together(path: str) -> tuple[Columns, Columns]:
    """Codes and factors from one .npz, or from one CSV whose code columns are z0, z1, ..."""
    kind = _kind(path)
    if kind == "npz":
        return _from_arrays(path, "codes", alone=False), _from_arrays(path, "factors", alone=False)
    hint = "Or give two files, as --codes=FILE --factors=FILE."
    if kind == "npy":
        raise UserError(f"{path} holds one array. Save `codes` and `factors` in an .npz. {hint}")
    table = csvfile.read_table(path)
    columns = _data_columns(table)
    codes = [i for i in columns if _CODE_COLUMN.fullmatch(table.header[i])]
    if not 0 < len(codes) < len(columns):
        raise UserError(
            f"{path} needs code columns named z0, z1, ... or code_0, code_1, ..., and factor "
            f"columns named otherwise. It has: {', '.join(table.header[:20])}. {hint}"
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
    if _kind(path) != "csv":
        return _from_arrays(path, what, alone=True)
    table = csvfile.read_table(path)
    if not (columns := _data_columns(table)):
        raise UserError(f"{path} has no column of {what}.")
    return (_csv_codes if what == "codes" else _csv_factors)(table, columns)


def _kind(path: str) -> str:
    file = Path(path).expanduser()
    if not file.is_file():
        raise UserError(f"There is no file {path}.")
    with file.open("rb") as stream:
        start = stream.read(6)
    if start == b"\x93NUMPY":
        return "npy"
    if start.startswith(b"PK") and file.suffix.casefold() not in (".xlsx", ".ods", ".csv"):
        return "npz"
    if file.suffix.casefold() in (".npz", ".npy", ".pt", ".pkl"):
        raise UserError(f"{path} is not a NumPy file. Write it with numpy.save or numpy.savez.")
    return "csv"


def _from_arrays(path: str, what: str, alone: bool) -> Columns:
    try:
        loaded = np.load(Path(path).expanduser(), mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return Columns(loaded)
        with loaded:
            if any(entry.file_size > MAX_BYTES for entry in _entries(loaded, what, alone)):
                raise UserError(f"{path} holds an array over the limit of {MAX_BYTES >> 30} GiB.")
            keys = _keys(loaded.files, what, alone)
            if not keys:
                held = ", ".join(loaded.files[:20]) or "nothing"
                raise UserError(f"{path} has no array named {what!r}. It holds: {held}.")
            return Columns(loaded[keys[0]], _names(loaded, path, f"{what[:-1]}_names"))
    except UserError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "object" in str(error).casefold():
            raise UserError(
                f"The {what} in {path} are pickled Python objects, which are unsafe to load. "
                "Save them as numbers or as text, with array.astype(float) or array.astype(str)."
            ) from None
        raise UserError(f"{path} is damaged or cut short ({error}). Save it again.") from None


def _keys(held: Sequence[str], what: str, alone: bool) -> list[str]:
    known = [key for key in _KEYS[what] if key in held]
    return known[:1] or (list(held) if alone and len(held) == 1 else [])


def _entries(archive: Any, what: str, alone: bool) -> list[zipfile.ZipInfo]:
    wanted = (*_keys(archive.files, what, alone), f"{what[:-1]}_names")
    return [e for e in archive.zip.infolist() if e.filename.removesuffix(".npy") in wanted]


def _names(archive: Any, path: str, key: str) -> list[str] | None:
    if key not in archive.files:
        return None
    try:
        names = np.ravel(archive[key]).tolist()
    except ValueError:
        warn(f"{key} in {path} is pickled, so it is not read. Save it with .astype(str).")
        return None
    return [x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in names]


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
    values = {}
    for i in columns:
        if table.numeric_share(i) > 0.9:  # Then a cell of text is a slip, and is reported.
            column = table.numbers([i], allow_empty=True)[:, 0]
            if i == columns[0] and len(columns) > 1 and _counts_rows(column):
                warn(f"The first column of {table.path} only counts the rows, so it is left out.")
                continue
        else:
            levels, index = table.categories(i)
            blank = ["" if level.casefold() in csvfile.MISSING else level for level in levels]
            column = np.array([level[:200] for level in blank])[index]
        values[table.header[i]] = column
    if all(map(str.isdecimal, values)):
        values = dict(zip(map(str, range(len(values))), values.values(), strict=True))
    return Columns(values, None, _images(table))


def _counts_rows(column: np.ndarray) -> bool:
    return len(column) > 20 and column[0] in (0, 1) and bool((np.diff(column) == 1).all())
