"""Codes and factors from array files and CSV files. Nothing is ever unpickled."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from weak_disentangle.errors import UserError, warn
from weak_disentangle.io import arrayfile, csvfile
from weak_disentangle.io.text import counted, natural_order, some
from weak_disentangle.scores import columns
from weak_disentangle.scores.codes import as_codes
from weak_disentangle.scores.columns import Choice
from weak_disentangle.scores.display import Scores
from weak_disentangle.scores.factors import named_columns
from weak_disentangle.scores.outside import score_codes
from weak_disentangle.scores.protocol import Progress

File = str | os.PathLike[str]
_ARRAYS = {
    "code": ("codes", "z", "representations"),
    "factor": ("factors", "latents_classes", "labels"),
}
_IMAGE_COLUMNS = ("image", "path", "file", "filename")
_TWO_FILES = "Or give two files, as --codes=FILE --factors=FILE."


class Columns(NamedTuple):
    """The codes, or the factors, that a file gives."""

    values: dict[str, np.ndarray]  # (N,) by name.
    source: str
    offered: Sequence[str]  # Every column or array that is there.
    used: Sequence[str]
    images: list[str] | None = None  # Which image each row is, if the file says.


def score_files(
    file: File | None = None,
    *,
    codes: File | None = None,
    factors: File | None = None,
    code_columns: Choice = (),
    factor_columns: Choice = (),
    encoding: str | None = None,
    describe: Progress | None = None,
    **options: Any,
) -> Scores:
    """Scores the codes in a file against the factors of the same images.

    Args:
      file: an .npz, HDF5 or CSV file with both the codes and the factors.
      codes, factors: in place of `file`, one file of each, which may be an .npy too. Rows are
        matched by name if both name their images, and else by position.
      code_columns, factor_columns: names or patterns, such as "z_mean_*", that choose the columns.
        In an array file they may name the array instead.
      encoding: of text that is not Unicode, as in "cp1251".
      describe: called, before the scoring starts, with each line that says how the files were read.
      options: those of `score_codes`.

    Returns:
      What `score_codes` returns, and in `codes` the name of each code.
    """
    if file and not (codes or factors):
        z, s = _read_together(file, code_columns, factor_columns, encoding)
        joined = []
    elif codes and factors and not file:
        z = _read(codes, "code", code_columns, encoding)
        s = _read(factors, "factor", factor_columns, encoding)
        joined = [f"Rows are matched by {'image name' if z.images and s.images else 'position'}."]
    else:
        raise UserError("Give either one FILE, or both --codes=FILE and --factors=FILE.")
    values = np.stack(list(z.values.values()), axis=1)[_matching_rows(z, s)]
    is_numbered = all(name[-1:].isdigit() for name in z.values) and not code_columns
    is_shuffled = is_numbered and list(z.values) != sorted(z.values, key=natural_order)
    if is_shuffled and options.get("align") == "order":
        warn(f"Codes go with factors in the file's order, not by number: {some(z.values, 12)}.")
    if describe:
        for line in (*_roles(z, s), *joined):
            describe(line)
    result = score_codes(values, s.values, **options)
    result["codes"] = list(z.values)
    return result


def _roles(codes: Columns, factors: Columns) -> list[str]:
    lines = [
        f"{title}: {some(part.values, 12)} (from {part.source})"
        for title, part in (("Codes", codes), ("Factors", factors))
    ]
    used = {*codes.used, *factors.used}
    unused = dict.fromkeys(
        n or "(no name)" for n in (*codes.offered, *factors.offered) if n not in used
    )
    return [*lines, f"Not scored: {some(unused, 12)}"] if unused else lines


def _matching_rows(codes: Columns, factors: Columns) -> list[int] | slice:
    """The row of codes for each row of factors."""
    if codes.images is None or factors.images is None or codes.images == factors.images:
        return slice(None)
    row_of = {image: row for row, image in enumerate(codes.images)}
    if len(row_of) < len(codes.images):
        twice = next(image for row, image in enumerate(codes.images) if row_of[image] != row)
        raise UserError(f"{codes.source} names {twice!r} twice, so its rows cannot be matched.")
    if missing := [image for image in factors.images if image not in row_of]:
        raise UserError(
            f"{factors.source} has {counted(len(missing), 'image')} that {codes.source} lacks, "
            f"such as {missing[0]!r}. Name them alike, or remove that column to match by position."
        )
    if unlabelled := sorted(row_of.keys() - set(factors.images)):
        warn(
            f"{codes.source} has {counted(len(unlabelled), 'image')} that {factors.source} lacks, "
            f"and that cannot be scored: {some(unlabelled)}."
        )
    return [row_of[image] for image in factors.images]


def _read_together(
    path: File, codes: Choice, factors: Choice, encoding: str | None
) -> tuple[Columns, Columns]:
    if file := _array_file(path):
        return _from_arrays(file, "code", codes, False), _from_arrays(
            file, "factor", factors, False
        )
    table = csvfile.read_table(path, encoding=encoding)
    names = _data_columns(table)
    codes, factors = columns.roles(
        names, columns.chosen(codes, table.header), columns.chosen(factors, table.header)
    )
    if not codes or not factors:
        raise UserError(
            f"{path} needs code columns named z0, z1, ... or code_0, code_1, ..., and factor "
            f"columns named otherwise. It has: {some(table.header, 20)}. Choose the codes with "
            f"--code_columns=NAMES. {_TWO_FILES}"
        )
    return _from_table(table, "code", codes), _from_table(table, "factor", factors)


def _read(path: File, what: str, choice: Choice, encoding: str | None) -> Columns:
    if file := _array_file(path):
        return _from_arrays(file, what, choice, alone=True)
    table = csvfile.read_table(path, encoding=encoding)
    if not (names := columns.chosen(choice, table.header)):
        names = _data_columns(table)
        names = columns.without_spreads(names) if what == "code" else names
    if not names:
        raise UserError(f"{path} has no column of {what}s.")
    return _from_table(table, what, names)


def _array_file(path: File) -> arrayfile.ArrayFile | None:
    file = Path(path).expanduser()
    if not file.is_file():
        raise UserError(f"There is no file {path}.")
    with file.open("rb") as stream:  # NumPy, a zip archive or a pickle.
        binary = stream.read(6).startswith((b"\x93NUMPY", b"PK\x03\x04", b"\x80"))
    suffix = file.suffix.casefold()
    holds_arrays = suffix in arrayfile.SUFFIXES or (binary and suffix not in (".xlsx", ".ods"))
    return arrayfile.ArrayFile(file) if holds_arrays else None


def _from_arrays(file: arrayfile.ArrayFile, what: str, choice: Choice, alone: bool) -> Columns:
    if isinstance(choice, str) and choice in file.shapes:
        key, choice = choice, ()
    elif not (key := file.find(*_ARRAYS[what], alone=alone) or ""):
        held = "one array" if len(file.shapes) == 1 else some(file.shapes, 20) or "nothing"
        raise UserError(
            f"{file.path} has no array named '{what}s'. It holds: {held}. "
            f"Name the array with --{what}_columns=NAME. {_TWO_FILES}"
        )
    names, names_key = None, f"{what}_names"
    if names_key in file.dtypes and file.dtypes[names_key].hasobject:
        warn(
            f"{names_key} in {file.path} is pickled, so it is not read. Save it with .astype(str)."
        )
    else:
        names = file.names(names_key)
    if what == "factor":
        values = named_columns(file.read(key), names)
    else:
        values = _named_codes(as_codes(file.read(key)), names)
    values = {name: values[name] for name in columns.chosen(choice, list(values)) or values}
    if len(file.shapes) == 1:
        return Columns(values, str(file.path), (), ())
    return Columns(values, f"{key!r} in {file.path}", list(file.shapes), (key, names_key))


def _named_codes(codes: np.ndarray, names: Sequence[str] | None) -> dict[str, np.ndarray]:
    count = codes.shape[1]
    if names is not None and not len(set(names)) == len(names) == count:
        warn(f"code_names does not give {count} different names, so the codes are numbered.")
        names = None
    return dict(zip(names or [f"z{d}" for d in range(count)], codes.T, strict=True))


def _from_table(table: csvfile.Table, what: str, names: list[str]) -> Columns:
    values = list(table.numbers(names).T if what == "code" else map(table.labels, names))
    if len(names) > 1 and _counts_rows(values[0]):
        warn(f"Column {names[0]!r} of {table.path} only counts the rows, so it is left out.")
        names, values = names[1:], values[1:]
    titles = names
    if all(map(str.isdecimal, names)):  # No header, or pandas' default one.
        titles = [f"{'z' if what == 'code' else 'factor_'}{i}" for i in range(len(names))]
    named = dict(zip(titles, values, strict=True))
    return Columns(named, table.path, table.header, names, _images(table))


def _data_columns(table: csvfile.Table) -> list[str]:
    """All but those that say which image a row is, and remarks."""

    def identifies(i: int, name: str) -> bool:
        if name in ("id", "row"):  # A factor too, such as a person's identity, if values repeat.
            return len(table.categories(i)[0]) == len(table)
        if name.removesuffix("s") in ("note", "remark", "comment"):
            return table.numeric_share(i) < 0.5
        unnamed = not name or name.startswith("unnamed: ")
        return name in (*_IMAGE_COLUMNS, "index") or (i == 0 and unnamed)

    return [name for i, name in enumerate(table.header) if not identifies(i, name.casefold())]


def _images(table: csvfile.Table) -> list[str] | None:
    column = table.find(*_IMAGE_COLUMNS, "id")
    if column is None or table.header[column] in _data_columns(table):
        return None
    names = (unicodedata.normalize("NFC", name) for name in table.text(column))
    return [name.replace("\\", "/").removeprefix("./") for name in names]


def _counts_rows(column: np.ndarray) -> bool:
    return len(column) > 20 and column[0] in (0, 1) and bool((np.diff(column) == 1).all())
