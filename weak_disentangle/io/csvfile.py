"""The project's one CSV reader. A file as people really save it reads like a clean one."""

import dataclasses
import functools
import itertools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.io import csvlayout, csvnumbers
from weak_disentangle.io.csvlayout import CsvLayout
from weak_disentangle.io.csvnumbers import MISSING, matches
from weak_disentangle.io.text import counted, fold, some, tidy

MAX_BYTES = 2 << 30
Problem = tuple[int, str]  # A line number, and what is wrong there.
_SHOWN = 20
_INERT = r"^'('*[-=+@\t\r])"  # How a cell such as -5.png is kept from being a formula.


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
    layout: CsvLayout
    header: tuple[str, ...]  # "0", "1", ... if the file has none.
    lines: np.ndarray  # (n,) each row's line in the file, from 1.
    columns: tuple[pa.Array, ...]
    problems: tuple[Problem, ...] = ()  # The rows that a lenient reading left out.
    guessed: str | None = None  # The encoding, if it is a guess. Such a file is never rewritten.
    short: tuple[tuple[int, int], ...] = ()  # The line and the length of each row that was padded.
    left_out: tuple[Problem, ...] = ()  # Lines with text that were taken for no row, and why.
    whole: "Table | None" = None  # The table as read, if this one was made from it.

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def has_header(self) -> bool:
        return self.layout.header is not None

    def find(self, *names: str) -> int | None:
        """The index of the first of `names` that is a column, in any letter case."""
        folded = [name.casefold() for name in self.header]
        return next((folded.index(n.casefold()) for n in names if n.casefold() in folded), None)

    def text(self, column: int | str) -> list[str]:
        return self.columns[self._index(column)].to_pylist()

    def categories(self, column: int | str) -> tuple[list[str], np.ndarray]:
        """The distinct cells in order of appearance, and (n,) each row's index among them."""
        coded = self.columns[self._index(column)].dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy()

    def numeric_share(self, column: int | str) -> float:
        """The fraction of the filled cells that look like numbers; 1 if none is filled."""
        return csvnumbers.numeric_share(self.columns[self._index(column)])

    def matches(self, column: int | str, pattern: str) -> np.ndarray:
        """(n,) whether a regular expression is found in each cell."""
        return matches(self.columns[self._index(column)], pattern)

    def take(self, rows: np.ndarray, columns: Sequence[int] | None = None) -> "Table":
        """The rows that indices or a mask choose, of all columns by default."""
        rows = np.arange(len(self))[rows]
        kept = range(len(self.header)) if columns is None else columns
        return self._derived(
            header=tuple(self.header[i] for i in kept),
            columns=tuple(self.columns[i].take(rows) for i in kept),
            lines=self.lines[rows],
        )

    def with_column(self, name: str, cells: Sequence[str], at: int | None = None) -> "Table":
        """With one more column at the end, or in place of the column `at`."""
        header, columns = list(self.header), list(self.columns)
        place = slice(len(header), None) if at is None else slice(at, at + 1)
        header[place], columns[place] = [name], [pa.array(cells, pa.large_string())]
        return self._derived(header=tuple(header), columns=tuple(columns))

    def _derived(self, **changes: Any) -> "Table":
        return dataclasses.replace(self, whole=self.whole or self, **changes)

    def numbers(
        self, columns: Sequence[int | str] | None = None, *, allow_empty: bool = False
    ) -> np.ndarray:
        """(n, k) finite float64, from all columns by default. Allowed empty cells are NaN."""
        values, problems = self._numbers(columns, allow_empty)
        refuse(self.path, problems)
        return values

    def _numbers(
        self, columns: Sequence[int | str] | None, allow_empty: bool
    ) -> tuple[np.ndarray, list[Problem]]:
        chosen = range(len(self.header)) if columns is None else list(map(self._index, columns))
        values, problems = np.empty((len(self), len(chosen))), []
        for k, i in enumerate(chosen):
            values[:, k], faults = csvnumbers.parse(
                self.columns[i], lambda: self._marks, allow_empty
            )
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
            values, faults = self._numbers([column], allow_empty=True)
            if problems is None:
                refuse(self.path, faults)
            else:
                problems += faults
            for code, count in csvnumbers.missing_codes(values[:, 0]).items():
                warn(
                    f"{self.path}: {self.header[self._index(column)]!r} is {code} in "
                    f"{counted(count, 'cell')}, far from its other values, and is read as that "
                    "number. If it stands for no value, empty those cells, or convert the file "
                    f"with `data import --unknown={code}`."
                )
            return values[:, 0]
        cells, index = self.categories(column)
        words = [fold(unicodedata.normalize("NFKC", tidy(cell))).rstrip(".") for cell in cells]
        spellings: dict[str, str] = {}
        for cell, word in zip(cells, words, strict=True):
            if len(word) == 1 and spellings.setdefault(word, cell[0]) != cell[0]:
                warn(f"{self.path}: {cell!r} and {spellings[word]!r} are read as one value.")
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
        return csvnumbers.decimal_marks((self.whole or self).columns)


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    expect: Collection[str] = (),
    lenient: bool = False,
    allow_empty: bool = False,
    open_quotes: bool = False,
    quotes: bool | None = True,
) -> Table:
    """Reads a CSV file, leaving out titles, blank rows, comments and a pandas index.

    Args:
      path: the file.
      encoding: the file's, unless it is Unicode.
      expect: lower-case column names that mark the header among title rows.
      lenient: pad short rows, and put long ones in `Table.problems`, in place of refusing both.
      allow_empty: accept a header with no rows.
      open_quotes: let a quote that never closes swallow the rest of the file.
      quotes: whether quotes enclose cells, or are mere text. None: as the file's tabs show.
    """
    file = Path(path).expanduser()
    if not file.is_file():
        raise UserError(f"There is no file {path}.")
    if file.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a CSV file.")
    text, guessed = csvlayout.read_lines(file, encoding)
    quotes = not csvlayout.has_bare_quotes(text) if quotes is None else quotes
    layout = csvlayout.find_layout(file, text, expect, quotes)
    found = _Found([], [], [], [])
    if quotes and not open_quotes:
        found.left_out.extend(csvlayout.joined_lines(path, text, layout))
    cells = _cells(_rows(text, layout, lenient, found))
    del text
    lines, problems = found.lines, found.problems
    if len(lines) > 10 and _ends_in_total(cells, layout.width):
        warn(f"{path}: line {lines[-1]} is taken for a total, and left out.")
        found.left_out.append((lines.pop(), "the line is a total"))
        cells = cells[: -layout.width]
    if not lenient or not lines:
        refuse(path, problems)
    if not lines and not allow_empty:
        raise UserError(f"{path} has a header and no rows.")
    names = layout.header or list(map(str, range(layout.width)))
    named = [
        (re.sub(_INERT, r"\1", tidy(name)), cells.take(np.arange(i, len(cells), layout.width)))
        for i, name in enumerate(names)
    ]
    named = [
        (name, cells) for i, (name, cells) in enumerate(named) if not _is_padding(name, cells, i)
    ]
    header, columns = tuple(name for name, _ in named), tuple(cells for _, cells in named)
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise UserError(f"{path} has two columns named {twice[0]!r}. Rename or remove one.")
    numbers, short, left_out = np.array(lines, np.int32), tuple(found.short), tuple(found.left_out)
    return Table(
        str(path), layout, header, numbers, columns, tuple(problems), guessed, short, left_out
    )


class _Found(NamedTuple):
    """What `_rows` notes as it goes, for the fields of `Table` that have these names."""

    lines: list[int]
    problems: list[Problem]
    short: list[tuple[int, int]]
    left_out: list[Problem]


def _rows(
    text: Sequence[str], layout: CsvLayout, lenient: bool, found: _Found
) -> Iterator[list[str]]:
    """The rows of data, each as wide as the table."""
    width, body = layout.width, text[layout.skip :]
    for before, _, row in csvlayout.parse(body, layout.separator, layout.skip, True, layout.quotes):
        if csvlayout.is_remark(row):
            if any(map(str.strip, row)):
                found.left_out.append((before + 1, "the line is a comment"))
            continue
        if len(row) != width:
            if "".join(row[width:]).strip() or (len(row) < width and not lenient):
                found.problems.append(
                    (before + 1, f"{len(row)} cells, where the table has {width}")
                )
                continue
            if len(row) < width:
                found.short.append((before + 1, len(row)))
            row = (row + [""] * width)[:width]
        if row == layout.header:  # Files joined end to end repeat it.
            found.left_out.append((before + 1, "the line repeats the header"))
        else:
            found.lines.append(before + 1)
            yield row


def _cells(rows: Iterable[list[str]]) -> pa.Array:
    """All cells end to end, trimmed. As Python strings they would take five times the memory."""
    flat, parts = itertools.chain.from_iterable(rows), [pa.array([], pa.large_string())]
    while batch := list(itertools.islice(flat, 1 << 17)):
        part = pc.ascii_rtrim(pa.array(batch, pa.large_string()), "\0")  # Fixed-width padding.
        part = pc.utf8_trim_whitespace(part)
        if pc.any(pc.starts_with(part, "'")).as_py():
            part = pc.replace_substring_regex(part, _INERT, r"\1")
        parts.append(part)
    return pa.concat_arrays(parts)


def _ends_in_total(cells: pa.Array, width: int) -> bool:
    """Whether the last row begins with a word such as Total, which is no value of its column."""
    first = cells[len(cells) - width].as_py()
    is_total = re.fullmatch(r"((grand )?totals?|sum|mean|average):?", first, re.IGNORECASE)
    return bool(is_total) and pc.sum(pc.equal(cells, first)).as_py() == 1


def _is_padding(name: str, cells: pa.Array, position: int) -> bool:
    """Whether a column is unnamed and either empty or a row index in first place."""
    if name and not name.startswith("Unnamed: "):
        return False
    first = position == 0 or bool(name)
    return bool(matches(cells, r"^\d*$" if first else "^$").all())
