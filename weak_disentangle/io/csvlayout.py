"""Works out how a CSV file was saved: its separator, its quotes and where its header is."""

import csv
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from weak_disentangle.errors import UserError, warn
from weak_disentangle.io.imagefiles import COMMON_SUFFIXES
from weak_disentangle.io.text import decode

NAME_ENCODING = (
    "Save it as 'CSV UTF-8', or name its encoding, as in --encoding=cp1252 for Western Windows or "
    "--encoding=cp1251 for Cyrillic (--config.encoding for `train`)."
)
_NO_QUOTES = "If this file's quotes are mere text, convert it with `data import --no_quotes`."
_SAMPLE = 200  # Lines that decide the layout.
_NUMBER = re.compile(r"[-+−]?([\d.,]*\d[\d.,]*(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
csv.field_size_limit(2**31 - 1)  # With the wrong separator, a row of 10,000 codes is one cell.


class CsvLayout(NamedTuple):
    separator: str
    skip: int  # Lines before the first row of data.
    header: list[str] | None
    width: int
    quotes: bool  # Whether quotes enclose cells.
    titles: list[list[str]]  # The rows above the table.


def read_lines(path: Path, encoding: str | None = None) -> tuple[list[str], str | None]:
    """A file's lines with their endings, and the encoding that had to be guessed, if one had."""
    try:
        text, guessed = decode(path.read_bytes(), encoding)
    except ValueError as error:
        raise UserError(
            f"{path} is not a CSV file, or not in {encoding or 'UTF-8'}: {error}. {NAME_ENCODING}"
        ) from None
    if guessed:
        warn(f"{path} is not UTF-8, so it is guessed to be {guessed}. {NAME_ENCODING}")
    return re.findall(r"[^\r\n]+\r?\n?|\r\n?|\n", text), guessed


def parse(
    lines: Iterable[str], separator: str, start: int = 0, remarks: bool = False, quotes: bool = True
) -> Iterator[tuple[int, int, list[str]]]:
    """Each row that says something, after the numbers of the lines before it and through it."""
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
    )
    before = start
    for row in reader:
        if remarks or not is_remark(row):
            yield before, start + reader.line_num, row
        before = start + reader.line_num


def find_layout(
    path: Path, lines: Sequence[str], expect: Collection[str], quotes: bool
) -> CsvLayout:
    lines = list(lines[:_SAMPLE])
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*', lines[0].strip("\r\n"), re.I) if lines else None
    if declared:
        lines[0] = "\n"
    separator = declared[1] if declared else _separator(lines, quotes)
    parsed = parse(lines, separator, quotes=quotes)
    rows = [(before, through, _trimmed(row)) for before, through, row in parsed]
    if not rows:
        raise UserError(f"{path} is empty.")
    top = _first_row([row for _, _, row in rows], expect)
    before, after, first = rows[top]
    body = [row for _, _, row in rows[top + 1 :]]
    above = rows[top - 1][2] if top else []
    fewest = 1 if separator == " " and _is_file(first[0]) else 2  # Names that are no mere title.
    header: list[str] | None = None
    if _is_header(first, body):
        header, before = [first[0].removeprefix("#").strip(), *first[1:]], after  # numpy.savetxt.
        if separator == " " and not header[0] and len(header) > max(map(len, body), default=0):
            header = header[1:]
    elif len(above) == len(first) - 1 >= fewest and all(above):  # R leaves its row names unnamed.
        header, top = ["", *above], top - 1
    elif separator == "," and len(above) == 1 and re.fullmatch(r"-?\d+,\d+", ",".join(first)):
        raise UserError(
            f"{path}, line {after}: {','.join(first)!r} could be one number or two. "
            "Use decimal points, or give both columns a name."
        )
    titles = [row for _, _, row in rows[:top]]
    if any(len(row) > 1 for row in titles):
        warn(f"{path}: all before line {rows[top][0] + 1} is taken for a title, and left out.")
    return CsvLayout(separator, before, header, len(header or first), quotes, titles)


def has_bare_quotes(lines: Sequence[str]) -> bool:
    """Whether tabs divide every line alike, although some cell opens a quote and leaves it open."""
    tabs = {line.count("\t") for line in lines if line.strip()}
    opens = re.compile(r'(^|\t) *"([^"\t]|"")*+(\t|$)').search
    return len(tabs) == 1 and tabs != {0} and any(map(opens, lines))


def joined_lines(path: object, lines: Sequence[str], layout: CsvLayout) -> list[tuple[int, str]]:
    """A cell may span lines. But a stray quote makes one cell of all the rows up to the next."""
    if not any('"' in line for line in lines):
        return []
    lines = [*lines, "\n"]  # So that an open quote on the last line spans lines, as any other does.
    joined = []
    for before, through, _ in parse(lines, layout.separator, remarks=True):
        if len(span := lines[before:through]) == 1:
            continue
        try:
            next(csv.reader(span, delimiter=layout.separator, skipinitialspace=True, strict=True))
        except csv.Error:
            raise UserError(
                f"{path}, line {before + 1}: a quote opens here and is never closed. Close or "
                f"remove it. {_NO_QUOTES}"
            ) from None
        if all(line.count(layout.separator) >= max(1, layout.width - 1) for line in span):
            warn(
                f"{path}: quotes make one row of lines {before + 1} to {through}. Is one stray? "
                + _NO_QUOTES
            )
            why = "quotes make the line part of a cell above"
            joined += [(line, why) for line in range(before + 2, through + 1)]
    return joined


def is_remark(row: list[str]) -> bool:
    """Whether a row is blank, or a comment or a Markdown fence on a line of its own."""
    if row and row[0].strip()[:1] not in ("", "#", "`"):  # As nearly every row shows at once.
        return False
    filled = [cell for cell in row if cell.strip()]
    return not filled or (len(filled) == 1 and row[0].startswith(("#", "```")))


def _is_file(cell: str) -> bool:
    return cell.lower().endswith(COMMON_SUFFIXES)  # Not the rare ones: mean.rgb names a column.


def _trimmed(row: list[str]) -> list[str]:
    cells = (cell.strip() for cell in reversed(row))
    return list(itertools.dropwhile(lambda cell: not cell, cells))[::-1]


def _separator(lines: list[str], quotes: bool) -> str:
    """The one that splits most lines alike. Commas lose ties, since they may be decimal."""

    def agreement(separator: str) -> float:
        widths = [len(row) for _, _, row in parse(lines, separator, quotes=quotes)]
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
    if any(map(_is_file, row)):  # A file's name is no column's.
        return False
    if not all(_NUMBER.fullmatch(cell) for cell in row if cell):
        return True
    # pandas names columns 0, 1, 2... Above whole numbers and with no index, that may be data.
    if row == ["", *map(str, range(len(row) - 1))]:
        return True
    counts = len(row) > 1 and row == list(map(str, range(len(row))))
    return counts and bool(body) and all(re.search(r"[.,]", "".join(cells)) for cells in body)
