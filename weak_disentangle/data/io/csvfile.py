"""The project's one CSV reader. A file as people really save it reads like a clean one."""

import csv
import dataclasses
import functools
import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weak_disentangle.data.io.csvlayout import Layout, find_layout, is_remark, reader
from weak_disentangle.data.text import counted, fold, some, tidy
from weak_disentangle.errors import UserError, unknown

MAX_BYTES = 2 << 30
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "?", "-")  # In any letter case.
Problem = tuple[int, str]  # A line number, and what is wrong there.
_CHUNK_CELLS = 1 << 17  # Cells held as Python strings at one time.
_SHOWN = 20
_INERT = r"^'('*[-=+@])"  # How a cell such as -5.png is kept from being a spreadsheet's formula.
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"  # % (thousands mark, decimal mark)


def refuse(path: object, problems: Collection[Problem]) -> None:
    """Raises one error for all of a file's problems, if there are any."""
    if problems:
        raise UserError(listing(path, problems))


def listing(path: object, problems: Iterable[Problem]) -> str:
    """A file's problems in line order, as one message."""
    found = sorted(problems)
    listed = [f"  line {line}: {what}" for line, what in found[:_SHOWN]]
    if len(found) > _SHOWN:
        lines = sorted({line for line, _ in found[_SHOWN:]})
        listed.append(f"  and {len(found) - _SHOWN:,} more, on lines {some(lines, _SHOWN)}")
    return "\n".join([f"{path} has {counted(len(found), 'problem')}:", *listed])


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """The cells of a CSV file as trimmed text. A column is given by index or by name."""

    path: str
    header: tuple[str, ...]  # "0", "1", ... if the file has none.
    has_header: bool
    lines: np.ndarray  # (n,) each row's line in the file, from 1.
    columns: tuple[pa.ChunkedArray, ...]
    problems: tuple[Problem, ...] = ()  # The rows that a lenient reading left out.

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, *names: str) -> int | None:
        """The index of the first of `names` that is a column, in any letter case."""
        folded = [name.casefold() for name in self.header]
        return next((folded.index(n.casefold()) for n in names if n.casefold() in folded), None)

    def text(self, column: int | str) -> list[str]:
        return self.columns[self._index(column)].to_pylist()

    def categories(self, column: int | str) -> tuple[list[str], np.ndarray]:
        """The distinct cells in order of appearance, and (n,) each row's index among them."""
        coded = self.columns[self._index(column)].combine_chunks().dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy()

    def numeric_share(self, column: int | str) -> float:
        """The fraction of the filled cells that look like numbers; 1 if none is filled."""
        cells = _blank_missing(self.columns[self._index(column)]).drop_null()
        looks = pc.match_substring_regex(cells, r"^[-+−]?[.,]?\d[\d.,\pZ'’]*([eE][-+]?\d+)?$")
        return pc.sum(looks).as_py() / len(cells) if len(cells) else 1.0

    def numbers(
        self, columns: Sequence[int | str] | None = None, *, allow_empty: bool = False
    ) -> np.ndarray:
        """(n, k) finite float64, from all columns by default. Allowed empty cells are NaN."""
        values, problems = self.try_numbers(columns, allow_empty=allow_empty)
        refuse(self.path, problems)
        return values

    def try_numbers(
        self, columns: Sequence[int | str] | None = None, *, allow_empty: bool = False
    ) -> tuple[np.ndarray, list[Problem]]:
        """As `numbers`, but returns the problems, for a caller that has others to report."""
        chosen = range(len(self.header)) if columns is None else list(map(self._index, columns))
        values, problems = np.empty((len(self), len(chosen))), []
        for k, i in enumerate(chosen):
            values[:, k], faults = self._parse(i, allow_empty)
            for wrong, why in faults:
                rows = np.flatnonzero(wrong)
                cells = self.columns[i].take(rows).to_pylist() if len(rows) else []
                problems += [
                    (int(line), f"{cell[:40]!r} in column {self.header[i]!r} {why}")
                    for line, cell in zip(self.lines[rows], cells, strict=True)
                ]
        return values, problems

    def labels(self, column: int | str, problems: list[Problem] | None = None) -> np.ndarray:
        """(n,) a factor's values: numbers, with NaN for unknown, or else words, with "".

        Typed words are one value whatever their case or final stop. Among numbers a word is a
        slip, which goes to `problems`, or is refused if there is no such list.
        """
        if self.numeric_share(column) > 0.5:
            values, faults = self.try_numbers([column], allow_empty=True)
            refuse(self.path, faults) if problems is None else problems.extend(faults)
            return values[:, 0]
        cells, index = self.categories(column)
        words = [fold(unicodedata.normalize("NFKC", tidy(cell))).rstrip(".") for cell in cells]
        return np.array(["" if word in MISSING else word[:200] for word in words], str)[index]

    def _index(self, column: int | str) -> int:
        if not isinstance(column, str):
            return column
        index = self.header.index(column) if column in self.header else self.find(column)
        if index is None:
            raise UserError(f"{self.path}: {unknown('column', column, self.header)}")
        return index

    @functools.cached_property
    def _marks(self) -> set[str]:
        return _decimal_marks(self.columns)

    def _may_be_grouped(self, i: int, values: np.ndarray) -> bool:
        """Whether every point in column i could be a thousands mark. Most fail the first test."""
        if np.abs(values.round(3) - values).max() > 1e-9:
            return False
        points = self.columns[i].filter(pc.match_substring(self.columns[i], "."))
        return len(points) > 0 and bool(_matches(points, _grouped(",")).all())

    def _parse(self, i: int, allow_empty: bool) -> tuple[np.ndarray, list[tuple[np.ndarray, str]]]:
        """Column i as floats, with masks of the wrong cells and why they are."""
        try:
            values = self.columns[i].cast(pa.float64()).to_numpy()
            if np.isfinite(values).all() and not self._may_be_grouped(i, values):
                return values, []
        except pa.ArrowInvalid:
            pass
        cells = pc.replace_substring(_blank_missing(self.columns[i]), "−", "-")
        cells = pc.replace_substring_regex(cells, r"(\d)[\pZ'’](\d{3})", r"\1\2")
        unsure = np.zeros(len(self), bool)
        doubtful = _matches(cells, ",")
        if not doubtful.any() and not _decimal_marks([cells]) and "," in self._marks:
            doubtful = _matches(cells, r"\.")  # 2.000, in a file with decimal commas.
        if doubtful.any():
            marks = _decimal_marks([cells]) or set(self._marks)
            if len(marks) == 1:
                cells = _with_decimal_points(cells, marks.pop())
            else:
                unsure = doubtful
        sound = pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, None)
        values = sound.cast(pa.float64()).to_numpy()
        excused = unsure | (cells.is_null().to_numpy() & allow_empty)
        return values, [
            (unsure, "is ambiguous: write numbers with a decimal point and no commas"),
            (~np.isfinite(values) & ~excused, "is not a finite number"),
        ]


def read_table(
    path: str | os.PathLike[str], *, expect: Collection[str] = (), lenient: bool = False
) -> Table:
    """Reads a CSV file, leaving out titles, blank rows, comments and a pandas index.

    `expect` holds lower-case column names that mark the header among title rows. Ragged rows are
    refused, unless `lenient`: then short ones are padded and long ones go to `Table.problems`.
    """
    file = Path(path).expanduser()
    if not file.is_file():
        raise UserError(f"There is no file {path}.")
    if file.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a CSV file.")
    problems: list[Problem] = []
    try:
        layout = find_layout(file, expect)
        chunks = [_to_arrow(*chunk, layout) for chunk in _chunks(file, layout, lenient, problems)]
    except UnicodeError:
        raise UserError(f"{path} is in an unknown encoding. Save it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        raise UserError(f"{path} is not valid CSV ({error}). Is a quote left open?") from None
    if not lenient or not chunks:
        refuse(path, problems)
    if not chunks:
        raise UserError(f"{path} has a header and no rows.")
    lines = np.concatenate([lines for lines, _ in chunks])
    columns = [pa.chunked_array(parts) for parts in zip(*(c for _, c in chunks), strict=True)]
    names = layout.header or list(map(str, range(layout.width)))
    names = [re.sub(_INERT, r"\1", tidy(name)) for name in names]
    kept = [i for i, name in enumerate(names) if not _is_padding(name, columns[i], i)]
    header = tuple(names[i] for i in kept)
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise UserError(f"{path} has two columns named {twice[0]!r}. Rename or remove one.")
    columns = [columns[i] for i in kept]
    return Table(str(path), header, bool(layout.header), lines, tuple(columns), tuple(problems))


def _chunks(
    file: Path, layout: Layout, lenient: bool, problems: list[Problem]
) -> Iterator[tuple[list[int], list[str]]]:
    """Yields line numbers and their rows' cells, end to end. Ragged rows go to `problems`."""
    width, lines, cells = layout.width, [], []
    with file.open(encoding=layout.encoding, newline="") as text:
        for _ in range(layout.skip):
            next(text)
        rows, done = reader(text, layout.separator), layout.skip
        for row in rows:
            line, done = done + 1, layout.skip + rows.line_num
            if len(row) != width or row[0][:1] in " #\t\xa0":  # "" is in every string.
                if is_remark(row):
                    continue
                if "".join(row[width:]).strip() or (len(row) < width and not lenient):
                    problems.append((line, f"{len(row)} cells, where the table has {width}"))
                    continue
                row = (row + [""] * width)[:width]
            if row == layout.header:  # Files joined end to end repeat it.
                continue
            lines.append(line)
            cells += row
            if len(cells) >= _CHUNK_CELLS:
                yield lines, cells
                lines, cells = [], []
    if lines:
        yield lines, cells


def _to_arrow(lines: list[int], cells: list[str], layout: Layout) -> tuple[np.ndarray, list]:
    columns = (pa.array(cells[i :: layout.width], pa.string()) for i in range(layout.width))
    trimmed = map(pc.utf8_trim_whitespace, columns)
    return np.array(lines, np.int32), [
        pc.replace_substring_regex(c, _INERT, r"\1") for c in trimmed
    ]


def _is_padding(name: str, cells: pa.ChunkedArray, position: int) -> bool:
    """Whether a column is unnamed and either empty or a row index in first place."""
    if name and not name.startswith("Unnamed: "):
        return False
    first = position == 0 or bool(name)
    return bool(_matches(cells, r"^\d*$" if first else "^$").all())


def _matches(cells: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy()


def _blank_missing(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)), None, cells)


def _grouped(decimal: str) -> str:
    return _GROUPED % ((",", r"\.") if decimal == "." else (r"\.", ","))


def _decimal_marks(columns: Iterable[pa.ChunkedArray]) -> set[str]:
    """The marks that some cell can only be using as its decimal one. 1,234 proves nothing."""
    marks = set()
    for cells in columns:
        for mark, other in (".,", ",."):
            uses = _matches(cells, rf"^[-+]?[\d{other}]*[{mark}]\d+([eE][-+]?\d+)?$")
            if (uses & ~_matches(cells, _grouped(other))).any():
                marks.add(mark)
    return marks


def _with_decimal_points(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    bare = pc.replace_substring(cells, "," if mark == "." else ".", "")
    cells = pc.if_else(pc.match_substring_regex(cells, _grouped(mark)), bare, cells)
    return pc.replace_substring(cells, mark, ".")
