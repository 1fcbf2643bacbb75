"""Which rows are data: not further headers, not rejected work, and not what a flag leaves out."""

import fnmatch
import re
from collections.abc import Callable, Sequence

import numpy as np

from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.io.csvfile import Table
from weak_disentangle.io.csvnumbers import MISSING
from weak_disentangle.io.imagefiles import is_image
from weak_disentangle.io.text import fold, some
from weak_disentangle.judgements.importing import naming
from weak_disentangle.judgements.importing.ledger import Ledger

_HEADER_ROWS = 3  # At most, below the first.
_STATES = {"status", "state", "approval", "review"}
_FAILURES = {
    *("rejected", "reject", "returned", "timed out", "cancelled", "canceled", "excluded"),
    *("exclude", "invalid", "discarded", "deleted", "tainted", "spam", "survey preview"),
}
_SUCCESSES = {"approved", "accepted", "valid"}


def drop_further_headers(ledger: Ledger) -> None:
    """Surveys put questions, ids or units under the names. Most such cells are unlike data."""
    table = ledger.table
    count = min(_HEADER_ROWS, len(table) - 1) if table.has_header else 0
    top, body = table.take(np.arange(count)), table.take(np.arange(len(table))[count:][:200])
    filled, unlike = np.zeros((2, count), int)
    for i, name in enumerate(table.header):
        is_numeric = body.numeric_share(i) > 0.9 and body.matches(i, r"\d").any()
        is_json = body.matches(i, r"^\{").any()
        for row, cell in enumerate(top.text(i)):
            if is_image(cell):
                filled[row:] += len(table.header) * 2  # The data begins here.
            elif fold(cell) not in MISSING:
                filled[row] += 1
                unlike[row] += (
                    naming.plain(cell) == naming.plain(name)
                    or (is_numeric and not re.match(r"[-+−.,]*\d", cell))
                    or (cell.startswith("{") and not is_json)
                )
    last = max(np.flatnonzero(2 * unlike > filled), default=-1)
    ledger.drop(np.arange(len(table)) <= last, "the row continues the header")


def apply_filters(ledger: Ledger, keep: Sequence[str], drop: Sequence[str]) -> set[int]:
    """Drops the rows that fail any of `keep` or meet any of `drop`, and gives the columns used."""
    used = set()
    for flag, conditions in (("keep", keep), ("drop", drop)):
        for condition in conditions:
            column, meets = _condition(ledger.table, condition)
            used.add(column)
            if not meets.any():
                values = some(map(repr, ledger.table.categories(column)[0]), 8)
                warn(f"No row meets --{flag}={condition}. That column has: {values}.")
            why = f"--{flag}={condition} {'is not met' if flag == 'keep' else 'is met'}"
            ledger.drop(~meets if flag == "keep" else meets, why)
    return used


def marks_failures(table: Table, column: int) -> np.ndarray | None:
    """(n,) the rows that a column such as `status` calls no good. None for any other column."""
    name = table.header[column]
    said = " ".join(word for word in naming.words(name) if word not in ("is", "was"))
    may_mark = said in {*_FAILURES, *_SUCCESSES} or naming.gist(name) & _STATES
    if not may_mark or not table.matches(column, ".").any():
        return None
    cells = set(map(fold, table.categories(column)[0]))
    is_truth = cells <= {*naming.TRUTHS, *MISSING}
    gives_reasons = said in ("reject", "exclude") and "" in cells
    if said in _FAILURES and (is_truth or gives_reasons):
        return _where(table, column, lambda c: naming.TRUTHS.get(fold(c), fold(c) not in MISSING))
    if said in _SUCCESSES and is_truth:
        return _where(table, column, lambda cell: naming.TRUTHS.get(fold(cell)) is False)
    if naming.gist(name) & _STATES:
        failed = _where(table, column, lambda cell: naming.plain(cell) in _FAILURES)
        is_workflow = _where(table, column, lambda cell: fold(cell) in _SUCCESSES).all()
        return failed if failed.any() or is_workflow else None
    return None


def drop_failures(ledger: Ledger, columns: Sequence[int]) -> None:
    for column in columns:
        table, name = ledger.table, ledger.table.header[column]
        if (failed := marks_failures(table, column)) is not None and failed.any():
            ledger.drop(failed, f"{name!r} is {some(table.take(failed).categories(column)[0], 3)}")
            rest = some(map(repr, ledger.table.categories(column)[0]))
            ledger.notes.append(
                f"Rows count where {name!r} is {rest}. "
                f"With {naming.flag('ignore_column', name)}, all do."
            )


def _condition(table: Table, text: str) -> tuple[int, np.ndarray]:
    """The column of COLUMN=A,B or COLUMN<NUMBER or COLUMN>NUMBER, and (n,) which rows meet it."""
    signs = list(re.finditer("[<>]=?|=", text))
    if not signs:
        raise UserError(f"{text!r} is no condition, such as phase=main, or rt<200 in quotes.")
    sign = next((s for s in signs if table.find(text[: s.start()].strip()) is not None), signs[0])
    name, wanted = text[: sign.start()].strip(), text[sign.end() :].strip()
    if (column := table.find(name)) is None:
        raise UserError(f"{table.path}: {unknown('column', name, table.header)}")
    if sign[0] == "=":
        forms = [fold(each.strip()) for each in (wanted, *wanted.split(","))]
        patterns = [re.sub(r"[\[?]", r"[\g<0>]", form) for form in forms]  # Only * is special.

        def fits(cell: str) -> bool:
            spellings = {fold(cell), re.sub(r"(?<=\d)\.0+$", "", fold(cell))}
            return any(fnmatch.fnmatchcase(s, pattern) for s in spellings for pattern in patterns)

        return column, _where(table, column, fits)
    try:
        limit = float(wanted)
    except ValueError:
        raise UserError(f"In {text!r}, {wanted!r} is no number.") from None
    values = table.numbers([column], allow_empty=True)[:, 0]
    beyond = values < limit if "<" in sign[0] else values > limit
    return column, beyond | ((values == limit) & ("=" in sign[0]))


def _where(table: Table, column: int, test: Callable[[str], bool]) -> np.ndarray:
    cells, index = table.categories(column)
    return np.array([test(cell) for cell in cells], bool)[index]
