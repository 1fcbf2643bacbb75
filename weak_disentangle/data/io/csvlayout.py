"""Works out how a CSV file was saved: its encoding, its separator and where its header is."""

import codecs
import csv
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from weak_disentangle.errors import UserError, warn

_SAMPLE = 200  # Lines that decide the layout.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"\x89", b"\x93NUMPY", b"\xff\xd8")
_NUMBER = re.compile(r"[-+−]?([\d.,]*\d[\d.,]*(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


class Layout(NamedTuple):
    encoding: str
    separator: str
    skip: int  # Lines before the first row of data.
    header: list[str] | None
    width: int


def reader(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def is_remark(row: list[str]) -> bool:
    """Whether a row is blank, or a comment on a line of its own."""
    filled = [cell for cell in row if cell.strip()]
    return not filled or (len(filled) == 1 and row[0].startswith("#"))


def find_layout(path: Path, expect: Collection[str]) -> Layout:
    encoding = _encoding(path)
    with path.open(encoding=encoding, newline="") as text:
        lines = list(itertools.islice(text, _SAMPLE))
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0].strip("\r\n"), re.I) if lines else None
    if declared:
        lines[0] = "\n"
    separator = declared[1] if declared else _separator(lines)
    rows = _rows(lines, separator)
    if not rows:
        raise UserError(f"{path} is empty.")
    top = _first_row([row for _, _, row in rows], expect)
    before, after, first = rows[top]
    body = [row for _, _, row in rows[top + 1 :]]
    if _is_header(first, body):
        first[0] = first[0].removeprefix("#").strip()  # As numpy.savetxt writes it.
        if separator == " " and not first[0] and len(first) > max(map(len, body), default=0):
            first = first[1:]
        return Layout(encoding, separator, after, first, len(first))
    above = rows[top - 1][2] if top else []
    if len(above) == len(first) - 1 > 1 and all(above):  # R leaves its row names unnamed.
        return Layout(encoding, separator, before, ["", *above], len(first))
    if separator == "," and len(above) == 1 and re.fullmatch(r"-?\d+,\d+", ",".join(first)):
        raise UserError(
            f"{path}, line {after}: {','.join(first)!r} could be one number or two. "
            "Use decimal points, or give both columns a name."
        )
    return Layout(encoding, separator, before, None, len(first))


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(4096)
        for mark, encoding in _MARKS.items():
            if start.startswith(mark):
                return encoding
        if start.startswith(_NOT_TEXT):
            raise UserError(f"{path} is not a CSV file. From a spreadsheet, save as 'CSV UTF-8'.")
        if start.count(0) > len(start) // 4:
            return "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
        file.seek(0)
        try:
            for _ in codecs.iterdecode(iter(lambda: file.read(1 << 20), b""), "utf-8"):
                pass
        except UnicodeDecodeError:
            if re.search(rb"[\x80-\xff]{4}", start):  # Western text has no such run of accents.
                warn(f"{path} was read as Windows-1252. If names look wrong, save it as UTF-8.")
            return "cp1252"
    return "utf-8-sig"


def _rows(lines: list[str], separator: str) -> list[tuple[int, int, list[str]]]:
    """The rows that say something, less trailing empty cells, with the lines before and through."""
    rows, before = [], 0
    parsed = reader(lines, separator)
    for row in parsed:
        if not is_remark(row):
            cells = [cell.strip() for cell in row]
            while not cells[-1]:
                cells.pop()
            rows.append((before, parsed.line_num, cells))
        before = parsed.line_num
    return rows


def _separator(lines: list[str]) -> str:
    """The one that splits most lines alike. Commas lose ties, since they may be decimal."""

    def agreement(separator: str) -> float:
        widths = [len(row) for row in reader(lines, separator) if not is_remark(row)]
        split = Counter(width for width in widths if width > 1)
        if 2 * split.total() < len(widths) or not split:
            return 0
        return (split.total() + max(split.values())) / len(widths)

    best = max("\t;|,", key=agreement)
    return best if agreement(best) else max(", ", key=agreement)


def _first_row(rows: list[list[str]], expect: Collection[str]) -> int:
    """Skips titles: rows narrower than the table, unless they name an expected column."""
    for i, row in enumerate(rows):
        if len(row) > 1 and any(cell.casefold() in expect for cell in row):
            return i
    width = statistics.median_high(map(len, rows))
    full = (i for i, row in enumerate(rows) if len(row) >= width and 2 * row.count("") <= len(row))
    return next(full, 0)


def _is_header(row: list[str], body: list[list[str]]) -> bool:
    if not all(_NUMBER.fullmatch(cell) for cell in row if cell):
        return True
    # pandas names columns 0, 1, 2... Above whole numbers and with no index, that may be data.
    if row == ["", *map(str, range(len(row) - 1))]:
        return True
    counts = len(row) > 1 and row == list(map(str, range(len(row))))
    return counts and bool(body) and all(re.search(r"[.,]", "".join(cells)) for cells in body)
