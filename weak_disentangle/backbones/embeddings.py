"""Users' own embeddings: a file with a name and a row of numbers for each image."""

import dataclasses
import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from weak_disentangle.errors import UserError, warn
from weak_disentangle.io import arrayfile
from weak_disentangle.io.text import fold, some
from weak_disentangle.judgements.importing.matching import PathIndex, ends_with

MAX_COLUMNS = 65_536
_NAME_KEYS = ("image", "name", "file", "filename", "file_name", "path", "id")
_VALUE_KEYS = ("feature", "embedding")
# By suffix, the words that mark a file as a list of names. images.csv may be any table of them.
_LISTS = dict.fromkeys((".csv", ".tsv"), frozenset({"name", "filename", "path", "filepath"}))
_LISTS[".txt"] = _LISTS[".csv"] | {"image", "img", "file", "id", "list", "filelist"}
_LAYOUTS = (
    "Save it as np.savez(FILE, names=file_names, features=array), as a bare array with names.txt "
    "beside it, or as a CSV with an image column and a column for each number."
)


@dataclasses.dataclass(frozen=True, eq=False)
class Embeddings:
    path: Path
    names: list[str]
    values: np.ndarray  # (rows, D) numbers.
    columns: tuple[str, ...] = ()  # Their names, if the file gives them any.

    def rows_of(self, paths: Sequence[str], names: Sequence[str]) -> np.ndarray:
        """(n,) the row of each image, given its file and its name as the user writes it."""
        claims = list(map(self.candidates, map(os.path.abspath, paths), names))
        missing = [name for name, rows in zip(names, claims, strict=True) if not rows]
        if missing:
            raise UserError(
                f"{self.path} has no row for {len(missing):,} of the {len(names):,} images: "
                f"{some(missing)}. It has names such as {self.names[0]!r}. Add their rows, or "
                "give another features file."
            )
        for name, rows in zip(names, claims, strict=True):
            if len(rows) > 1 and not (self.values[rows] == self.values[rows[0]]).all():
                raise UserError(
                    f"{self.path} has {len(rows)} different rows that could be {name}: "
                    f"{some([self.names[row] for row in rows])}. Keep one, or add their folders."
                )
        found = np.array([rows[0] for rows in claims], np.int64)
        self._refuse_shared(found, paths, names)
        finite = self._finite[found]
        if unsound := [names[image] for image in np.flatnonzero(~finite).tolist()]:
            raise UserError(
                f"{self.path} has NaN, infinite or empty values for {some(unsound)}. "
                "Compute those rows again, or leave the images out."
            )
        return found

    @functools.cached_property
    def _finite(self) -> np.ndarray:
        return np.isfinite(self.values).all(axis=1)

    @functools.cached_property
    def _index(self) -> PathIndex:
        return PathIndex(self.names)

    def candidates(self, path: str, name: str) -> list[int]:
        """The rows that could be one image's."""

        def fits(written: str) -> bool:
            beside = os.path.join(self.path.parent, written)
            if os.path.isfile(beside) and not ends_with(path, written):
                return os.path.samefile(beside, path)  # old/1.jpg is not new/1.jpg.
            return ends_with(path, written) or ends_with(written, name)

        return [row for row in self._index.nearest(path) if fits(self.names[row])]

    def _refuse_shared(self, rows: np.ndarray, paths: Sequence[str], names: Sequence[str]) -> None:
        first: dict[int, int] = {}
        for image, row in enumerate(rows.tolist()):
            other = first.setdefault(row, image)
            if other != image and not os.path.samefile(paths[other], paths[image]):
                raise UserError(
                    f"In {self.path}, {self.names[row]!r} could be {names[other]} or "
                    f"{names[image]}. Give each image a row, named with its folder and suffix."
                )


def read_embeddings(file: str, encoding: str | None = None) -> Embeddings:
    """From .npz, .npy, HDF5, Parquet or CSV."""
    path = Path(file).expanduser().absolute()
    if not path.is_file():
        raise UserError(f"There is no features file {file}.")
    suffix = path.suffix.lower()
    if suffix in (".pt", ".pth", ".pkl", ".pickle"):
        raise UserError(f"{file} is a pickle, which is unsafe to load. {_LAYOUTS}")
    if suffix == ".parquet":
        found = _read_parquet(path)
    else:
        found = (_read_arrays if suffix in arrayfile.SUFFIXES else _read_csv)(path, encoding)
    names, values = found.names, found.values
    if len(names) != len(values) or not len(names):
        raise UserError(f"{file} has {len(names):,} names and {len(values):,} rows of features.")
    values = values.reshape(len(values), -1)
    if not 1 <= values.shape[1] <= MAX_COLUMNS:
        raise UserError(
            f"{file} has {values.shape[1]:,} features an image. It may have 1 to {MAX_COLUMNS:,}."
        )
    with np.errstate(over="ignore"):  # What becomes infinite is refused by name.
        return dataclasses.replace(found, values=values.astype(np.float32, copy=False))


def _read_arrays(path: Path, encoding: str | None) -> Embeddings:
    stored = arrayfile.ArrayFile(path)
    keys = list(stored.shapes)
    numeric = [key for key in keys if stored.dtypes[key].kind in "fiub"]
    text = [key for key in keys if key not in numeric and len(stored.shapes[key]) == 1]
    lists = [key for key in keys if len(stored.shapes[key]) == 1]
    if name_key := _choose(path, "names", _named(lists, _NAME_KEYS) or text):
        tables = [key for key in numeric if len(stored.shapes[key]) > 1]
        if value_key := _choose(path, "features", _named(tables, _VALUE_KEYS) or tables):
            names = [n if isinstance(n, bytes) else str(n) for n in stored.read(name_key).tolist()]
            return Embeddings(path, list(map(os.fsdecode, names)), stored.read(value_key))
    elif len(numeric) == len(keys) == 1 and (beside := _list_beside(path)):
        values = np.atleast_1d(stored.read(keys[0]))
        return Embeddings(path, _read_names(beside, len(values), encoding), values)
    elif len(numeric) == len(keys) > 1 and len(set(stored.shapes.values())) == 1:
        # An array under each file name.
        return Embeddings(path, keys, np.stack([stored.read(key) for key in keys]))
    raise UserError(f"{path} does not hold both file names and a table of features. {_LAYOUTS}")


def _list_beside(path: Path) -> Path | None:
    """The file beside a bare array that lists its rows' images, going by what the files are called.

    Of several, it is the one that shares most words with the array: val_names.txt for val.npy.
    """

    def words(file: Path) -> set[str]:
        return {word.removesuffix("s") for word in re.findall(r"[^\W_]+", fold(file.stem))}

    shared = {
        file: len(words(file) & words(path))
        for file in sorted(path.parent.iterdir())
        if file.suffix.lower() in _LISTS
        and not file.name.startswith(".")
        and (file.stem == path.stem or words(file) & _LISTS[file.suffix.lower()])
    }
    best = [file for file, count in shared.items() if count == max(shared.values())]
    if len(best) > 1:
        raise UserError(
            f"Any of {some(file.name for file in best)} could name the rows of {path}. "
            f"Call the right one {path.stem}.txt."
        )
    return best[0] if best else None


def _read_names(path: Path, count: int, encoding: str | None) -> list[str]:
    from weak_disentangle.io import csvfile, csvlayout  # Arrow is slow to import.

    if path.suffix.lower() == ".txt":  # A name may have commas and spaces in it.
        names = [line.strip() for line in csvlayout.read_lines(path, encoding)[0] if line.strip()]
    else:
        table = csvfile.read_table(path, expect=_NAME_KEYS, encoding=encoding)
        names = table.text(_name_column(table.header))
    if len(names) != count:
        raise UserError(
            f"{path} has {len(names):,} names, and the features beside it have {count:,} rows. "
            "It must name each row's image, one a line and in the same order."
        )
    warn(f"The rows of features are taken to be the images that {path} lists, in its order.")
    return names


def _name_column(header: Sequence[str]) -> int:
    named = _named(header, _NAME_KEYS)
    return header.index(named[0]) if named else 0


def _read_parquet(path: Path) -> Embeddings:
    import pyarrow as pa  # Slow to import.
    from pyarrow import parquet

    with arrayfile.reading(path, "a Parquet file"):
        table = parquet.read_table(path)
    types = dict(zip(table.column_names, table.schema.types, strict=True))
    text = [key for key, t in types.items() if pa.types.is_string(t) or pa.types.is_large_string(t)]
    name_key = _choose(path, "names", _named(list(types), _NAME_KEYS) or text)
    lists = [key for key, t in types.items() if pa.types.is_nested(t) and key != name_key]
    floats = [key for key, t in types.items() if pa.types.is_floating(t) and key != name_key]
    if not name_key or not (lists or floats):
        raise UserError(f"{path} does not hold both file names and features. {_LAYOUTS}")
    names = list(map(str, table[name_key].to_pylist()))
    if value_key := _choose(path, "features", _named(lists, _VALUE_KEYS) or lists):
        with arrayfile.reading(path, f"a table of equally long lists in {value_key!r}", TypeError):
            return Embeddings(path, names, np.stack(table[value_key].to_numpy(), dtype=np.float32))
    _warn_of_unused(path, [key for key in types if key not in (name_key, *floats)])
    values = np.column_stack([table[key].to_numpy() for key in floats])
    return Embeddings(path, names, values, tuple(floats))


def _read_csv(path: Path, encoding: str | None) -> Embeddings:
    from weak_disentangle.io.csvfile import read_table  # Arrow is slow to import.

    table = read_table(path, expect=_NAME_KEYS, encoding=encoding)
    name_column = _name_column(table.header)
    others = [i for i in range(len(table.header)) if i != name_column]
    unnamed = [i for i in others if table.header[i].casefold() not in (*_NAME_KEYS, "label")]
    numeric = [i for i in unnamed if table.numeric_share(i) > 0.5]
    if not numeric:
        raise UserError(f"{path} has no columns of numbers. {_LAYOUTS}")
    _warn_of_unused(path, [table.header[i] for i in others if i not in numeric])
    columns = tuple(table.header[i] for i in numeric) if table.has_header else ()
    values = table.numbers(numeric, allow_empty=True)
    return Embeddings(path, table.text(name_column), values, columns)


def _named(keys: Sequence[str], usual: Sequence[str]) -> list[str]:
    """The keys that are the first of the `usual` words to occur, or its plural."""
    matches = ([key for key in keys if key.casefold().removesuffix("s") == word] for word in usual)
    return next(filter(None, matches), [])


def _choose(path: Path, what: str, candidates: Sequence[str]) -> str | None:
    if len(candidates) > 1:
        raise UserError(
            f"In {path}, any of {some(candidates)} could be the {what}. Call one {what!r}."
        )
    return candidates[0] if candidates else None


def _warn_of_unused(path: Path, columns: Sequence[str]) -> None:
    if columns:
        warn(f"In {path}, these columns are not taken for features: {some(columns)}.")
