"""Opens another tool's table: any text that the CSV reader takes, or a sheet of a workbook."""

import csv
import dataclasses
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.io.arrayfile import reading
from weak_disentangle.io.csvfile import Table, read_table, refuse
from weak_disentangle.io.text import counted, some
from weak_disentangle.judgements.importing.ledger import Ledger

MAX_WORKBOOK_BYTES = 1 << 30  # Unpacked.
# Names that mark the header among title rows. "left" and "a" cannot: they are answers too.
_HEADINGS = ("winner", "loser", "relation", "choice", "factor", "left_id", "filename", "image_id")


def open_table(path: Path, sheet: str | None, encoding: str | None, no_quotes: bool) -> Ledger:
    """The table, whose columns are called 1, 2, ... if it has no header, and how it was read."""
    if path.suffix.lower() in (".xlsx", ".xlsm") and path.is_file():
        table = _read_workbook(path, sheet)
    elif sheet:
        raise UserError(f"--sheet chooses a sheet of an .xlsx workbook, and {path} is not one.")
    elif path.suffix.lower() in (".json", ".jsonl", ".xls", ".ods", ".numbers", ".sav"):
        raise UserError(f"{path} is neither a text table nor an .xlsx workbook. Export it as CSV.")
    else:
        quotes = False if no_quotes else None
        table = read_table(path, encoding=encoding, expect=_HEADINGS, lenient=True, quotes=quotes)
    if not table.has_header:
        numbered = tuple(str(i + 1) for i in range(len(table.header)))
        table = dataclasses.replace(table, header=numbered)
    ledger = Ledger(table)
    for line, why in table.left_out:
        ledger.dropped[why].append(line)
    _check_widths(ledger)
    _check_titles(ledger)
    if table.guessed:
        ledger.notes.append(f"The encoding is guessed to be {table.guessed}.")
    if not table.layout.quotes:
        ledger.notes.append("Quotes are read as text, so that each line is one row.")
    return ledger


def _check_widths(ledger: Ledger) -> None:
    """A header may end in columns that no row reaches. One short row has lost a cell somewhere."""
    table = ledger.table
    width, lengths = table.layout.width, {length for _, length in table.short}
    is_uniform = len(table.short) >= len(table) > 1 and len(lengths) == 1 and min(lengths) > 1
    if is_uniform:
        unreached = some(map(repr, (table.layout.header or [])[min(lengths) :]))
        ledger.notes.append(f"Taken to be empty, since every row ends before them: {unreached}.")
    short = [(line, f"{length} cells, where the table has {width}") for line, length in table.short]
    refuse(table.path, [*table.problems, *([] if is_uniform else short)])


def _check_titles(ledger: Ledger) -> None:
    """An attribute list such as CelebA's opens with its number of rows."""
    table, titles = ledger.table, ledger.table.layout.titles
    if titles:
        ledger.notes.append(f"Taken for a title: {counted(len(titles), 'line')} above the table.")
    first = "".join(titles[0]) if titles and table.header[0] == "" else ""
    if first.isdecimal() and int(first[:20]) != len(table):
        warn(f"{table.path} says that it has {int(first[:20]):,} rows, and has {len(table):,}.")


def _read_workbook(path: Path, sheet: str | None) -> Table:
    """By way of a CSV with a line for each row, so that both are read by the same rules."""
    with reading(path, "an .xlsx workbook", KeyError, SyntaxError):
        rows = list(_rows(path, sheet))
    width = max(map(len, rows), default=0)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "sheet.csv")
        with copy.open("w", encoding="utf-8", newline="") as text:
            writer = csv.writer(text, delimiter="\t")
            writer.writerows(row + [""] * (width - len(row)) for row in rows)
        try:
            return dataclasses.replace(read_table(copy, expect=_HEADINGS), path=str(path))
        except UserError as error:
            raise UserError(str(error).replace(str(copy), str(path))) from None


def _rows(path: Path, sheet: str | None) -> Iterator[list[str]]:
    import openpyxl  # Slow to import.

    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise UserError(
                f"{path} unpacks to over {MAX_WORKBOOK_BYTES >> 30} GiB, the limit for a workbook. "
                "Save the sheet as CSV."
            )
    with path.open("rb") as file:
        with warnings.catch_warnings(action="ignore"):  # Of styles that it does not know.
            workbook = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {each.title: each for each in workbook.worksheets}
        if sheet and sheet not in sheets:
            raise unknown("sheet", sheet, sheets)
        first, *others = sheets
        if others and not sheet:
            warn(f"Reading the sheet {first!r} of {path}. --sheet chooses another: {some(others)}.")
        chosen = sheets[sheet or first]
        chosen.reset_dimensions()  # Some writers record a wrong size, which would hide rows.
        for row in chosen.iter_rows(values_only=True):
            yield list(map(_text, row))


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # An id, perhaps.
    return "" if cell is None else " ".join(str(cell).splitlines())
