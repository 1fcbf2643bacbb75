"""The table of images: what is known of each one besides its pixels and its judgements."""

import dataclasses
import functools
import os
import posixpath
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.io import csvfile
from weak_disentangle.io.text import counted, fold, is_filled, some, tidy
from weak_disentangle.judgements.paths import Finder
from weak_disentangle.judgements.rows import IMAGE_COLUMNS, image_column

FOLDER = "folder"
MAX_COLUMNS = 200
MAX_IGNORED_VALUES = 200  # Of the ignored columns of words, together. Each costs the fit a column.


class TableRows(NamedTuple):
    """A user's table as it was read, with a row for each image that it names."""

    path: str
    files: list[str]  # Absolute paths.
    columns: dict[str, np.ndarray]  # (n,) numbers with NaN for unknown, or words with "".
    words: dict[str, np.ndarray]  # Every column as words: the specimens 1.1 and 1.10 are two.


@dataclasses.dataclass(frozen=True, eq=False)
class ImageTable:
    """A row for each of N images. An empty cell means that the value is unknown."""

    names: Sequence[str]
    columns: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)  # As `TableRows`.
    specimen: str | None = None  # Images with one value in this column are tested as one.
    ignore: tuple[str, ...] = ()  # The columns that codes must not follow.
    paths: Sequence[str] = ()  # Each image's file, if they have any.

    @classmethod
    def of(
        cls,
        paths: Sequence[str],
        names: Sequence[str],
        rows: TableRows | None = None,
        specimen: str | None = None,
        ignore: str | Sequence[str] | None = None,
    ) -> Self:
        """For the files at `paths`, which the user calls `names`. `ignore` may be "one,two"."""
        columns = _by_image(rows, paths, names, fold(tidy(specimen or ""))) if rows else {}
        if FOLDER not in map(fold, columns):
            columns[FOLDER] = np.array([posixpath.dirname(name) or "." for name in names], str)
        table = cls(tuple(names), columns, paths=tuple(paths))
        wanted = ignore.split(",") if isinstance(ignore, str) else ignore or ()
        where = f"{rows.path}: " if rows else ""
        hint = "" if rows else " Other columns come from a table of images: give it as `table`."
        try:
            specimen = table.name_of(specimen) if specimen else None
            ignored = tuple(dict.fromkeys(map(table.name_of, filter(str.strip, wanted))))
        except UserError as error:
            raise UserError(f"{where}{error}{hint}") from None
        table = dataclasses.replace(table, specimen=specimen, ignore=ignored)
        table.check_roles()
        return table

    @classmethod
    def unnamed(cls, count: int) -> Self:
        return cls([f"image {row}" for row in range(count)])

    def __len__(self) -> int:
        return len(self.names)

    def name_of(self, column: str) -> str:
        """A column's name as the table spells it."""
        for name in (column, *(each for each in self.columns if fold(each) == fold(tidy(column)))):
            if name in self.columns:
                return name
        raise unknown("column", column, self.columns)

    def column(self, name: str) -> np.ndarray:
        return self.columns[self.name_of(name)]

    def take(self, rows: np.ndarray) -> Self:
        columns = {name: column[rows] for name, column in self.columns.items()}
        names, paths = ([x[i] for i in rows] if x else () for x in (self.names, self.paths))
        return dataclasses.replace(self, names=names, columns=columns, paths=paths)

    @functools.cached_property
    def specimens(self) -> np.ndarray:
        """(N,) a number for each image's specimen. An image with none is a specimen of its own."""
        rows = np.arange(len(self))
        if self.specimen is None:
            return rows
        values = self.columns[self.specimen]
        _, first, which = np.unique(values, return_index=True, return_inverse=True)
        return np.unique(np.where(is_filled(values), first[which], rows), return_inverse=True)[1]

    def check_roles(self) -> None:
        words = [self.columns[name] for name in self.ignore if self.columns[name].dtype.kind == "U"]
        if (count := sum(len(np.unique(column)) for column in words)) > MAX_IGNORED_VALUES:
            raise UserError(
                f"The ignored columns have {count:,} different values, and the limit is "
                f"{MAX_IGNORED_VALUES}. A column of individuals belongs in `specimen`."
            )
        for name in self.ignore:
            if len(np.unique(self.columns[name])) < 2:
                warn(f"Column {name!r} is the same for every image, so ignoring it does nothing.")
        if self.specimen and (blank := np.sum(~is_filled(self.columns[self.specimen]))):
            warn(
                f"Column {self.specimen!r} is empty for {counted(blank, 'image')}. Each of those "
                "counts as a specimen of its own."
            )


def read_image_table(
    path: str | os.PathLike[str],
    finder: Finder,
    encoding: str | None = None,
    skip_missing: bool = False,
) -> TableRows:
    """Image paths are relative to the table's folder. No image is opened."""
    table = csvfile.read_table(path, expect=IMAGE_COLUMNS, lenient=True, encoding=encoding)
    if (image := image_column(table)) is None:
        raise UserError(
            f"{path} has the columns {some(table.header, 12)}. A table of images needs one called "
            "image, with each image's path from the table's folder."
        )
    if len(table.header) > MAX_COLUMNS:
        raise UserError(f"{path} has {len(table.header):,} columns. The limit is {MAX_COLUMNS}.")
    problems, numbers = list(table.problems), finder.column(table, image)
    files, lines = np.array(list(finder.numbers), object)[numbers], table.lines.tolist()
    there = np.array([file not in finder.missing for file in files])
    first_lines: dict[str, int] = {}
    for file, line, found in zip(files, lines, there, strict=True):
        if not found and not skip_missing:
            problems.append((line, finder.missing[file]))
        elif found and (earlier := first_lines.setdefault(file, line)) != line:
            problems.append((line, f"this image has a row already, on line {earlier}"))
    columns, words = dict[str, np.ndarray](), dict[str, np.ndarray]()
    for i, name in enumerate(table.header):
        if name and i != image:
            if fold(name) in map(fold, columns):
                raise UserError(f"{path} has two columns named {name!r}. Rename or remove one.")
            values, words[name] = _numbers(table, i), _words(table, i)[there]
            columns[name] = words[name] if values is None else values[there]
    if problems:
        hint = "" if there.all() else "\nImage paths are relative to the table's folder."
        raise UserError(csvfile.listing(path, problems) + hint)
    if not there.all():
        warn(f"{path}: left out {counted(np.sum(~there), 'row')} for want of an image.")
    return TableRows(str(path), files[there].tolist(), columns, words)


def _numbers(table: csvfile.Table, i: int) -> np.ndarray | None:
    """A column is of numbers only if all its cells are: ids such as 17 and 17b are words."""
    if table.numeric_share(i) <= 0.5:
        return None
    faults: list[csvfile.Problem] = []
    numbers = table.labels(i, faults)
    if faults:
        line, why = min(faults)
        warn(f"{table.path}, line {line}: {why}. So that column is read as names, with no order.")
    return None if faults else numbers


def _words(table: csvfile.Table, i: int) -> np.ndarray:
    """Words that differ only in case or spacing are one, spelled as it first appears."""
    cells, index = table.categories(i)
    spellings = dict.fromkeys(csvfile.MISSING, "")
    return np.array([spellings.setdefault(fold(c), c[:200]) for c in map(tidy, cells)], str)[index]


def _by_image(
    rows: TableRows, paths: Sequence[str], names: Sequence[str], specimen: str
) -> dict[str, np.ndarray]:
    row_of = {file: row for row, file in enumerate(rows.files)}
    places = np.array([row_of.get(path, -1) for path in paths], int)
    if lacking := [names[i] for i in np.flatnonzero(places < 0).tolist()]:
        warn(
            f"{rows.path} has no row for {counted(len(lacking), 'image')} ({some(lacking, 3)}). "
            "Their cells count as empty."
        )
    columns = rows.columns | {name: x for name, x in rows.words.items() if fold(name) == specimen}
    return {
        name: np.append(column, np.nan if column.dtype.kind == "f" else "")[places]
        for name, column in columns.items()
    }
