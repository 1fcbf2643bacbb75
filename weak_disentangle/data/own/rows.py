"""The rows of a CSV of pairs or of labels, as arrays. Bad rows are collected, not raised."""

import dataclasses
import unicodedata
from collections.abc import Iterable

import numpy as np

from weak_disentangle.data.io.csvfile import MISSING, Problem, Table
from weak_disentangle.data.io.imagefiles import fold, natural_order
from weak_disentangle.data.own.paths import Finder
from weak_disentangle.errors import UserError, unknown, warn

SHARE, CHANGE, GREATER, LESS, EQUAL = range(5)
RELATIONS = ("share", "change", "greater", "less", "equal")
PAIR_COLUMNS = ("a", "b", "relation", "factor")
IMAGE_COLUMNS = ("image", "file", "filename", "path")
_SYMBOLS = {">": "greater", "<": "less", "=": "equal"}
_REMARKS = ("note", "remark", "comment")  # Columns that are no factor.
_RESERVED = ("image", "nuisance", "all")  # These mean something else in commands and outputs.


@dataclasses.dataclass
class PairRows:
    lines: np.ndarray  # (P,)
    images: np.ndarray  # (P, 2) image numbers.
    relations: np.ndarray  # (P,) indices into RELATIONS.
    sets: np.ndarray  # (P,) indices into `names`.
    names: list[list[str]]  # The factors of each distinct cell, as spelled there.


@dataclasses.dataclass
class LabelRows:
    lines: np.ndarray  # (n,)
    images: np.ndarray  # (n,) image numbers.
    values: np.ndarray  # (n, K) numbers, or indices of words. NaN is unknown.
    names: list[str]
    ordered: list[bool]  # Per factor: numbers have an order, and words have none.


def holds_pairs(table: Table) -> bool:
    """Whether the table is of pairs. If not, it is of labels."""
    missing = [name for name in PAIR_COLUMNS if table.find(name, f"{name}s") is None]
    if not missing or _image_column(table) is not None:
        return not missing
    lacks = f" It lacks: {', '.join(missing)}." if len(missing) < len(PAIR_COLUMNS) else ""
    found = f"the columns {', '.join(table.header)}" if table.has_header else "no header"
    raise UserError(
        f"{table.path} has {found}. A CSV of pairs needs the columns a, b, relation, factor."
        f"{lacks} A CSV of labels needs an image column, and one per factor."
    )


def read_pairs(table: Table, finder: Finder, problems: list[Problem]) -> PairRows:
    a, b, relation, factor = (table.find(name, f"{name}s") or 0 for name in PAIR_COLUMNS)
    images = np.stack([finder.column(table, side, problems) for side in (a, b)], axis=1)

    def note(wrong: np.ndarray, what: str) -> None:
        problems.extend((int(line), what) for line in table.lines[wrong])

    words, index = table.categories(relation)
    codes = [_relation(word) for word in words]
    for i in np.flatnonzero(np.array(codes) < 0)[:1000]:
        note(index == i, str(unknown("relation", words[i], RELATIONS)))
    relations = np.array(codes, np.int8)[index]
    cells, sets = table.categories(factor)
    names = [[_tidy(name) for name in cell.split("+")] for cell in cells]
    faults = [next(filter(None, map(_name_fault, each)), "") for each in names]
    problems += [
        (int(table.lines[row]), faults[sets[row]])
        for row in np.flatnonzero(np.array(list(map(bool, faults)))[sets])
    ]
    itself = (images[:, 0] == images[:, 1]) & (images[:, 0] >= 0)
    note(itself & np.isin(relations, (GREATER, LESS)), "an image is ranked against itself")
    return PairRows(table.lines, images, relations, sets, names)


def read_labels(table: Table, finder: Finder, problems: list[Problem]) -> LabelRows:
    image = _image_column(table) or 0
    images = finder.column(table, image, problems)
    names: list[str] = []
    ordered, columns = [], []
    for i, name in enumerate(table.header):
        if i == image or fold(name).removesuffix("s") in _REMARKS:
            continue
        numeric = table.numeric_share(i) > 0.5
        if numeric:
            values, faults = table.try_numbers([i], allow_empty=True)
            problems += faults
        else:
            values, faults = _words(table, i)[:, None], []
        if not name or (np.isnan(values).all() and not faults):
            why = f"{name!r} is empty" if name else f"{i + 1} has no name"
            warn(f"{table.path}: column {why}, and is left out.")
        elif fault := _name_fault(name):
            raise UserError(f"{table.path}: {fault}.")
        elif fold(name) in map(fold, names):
            raise UserError(f"{table.path} has two columns named {name!r}. Rename or remove one.")
        else:
            names.append(name)
            ordered.append(numeric)
            columns.append(values)
    if not names:
        raise UserError(f"{table.path} has no labels. Add a column for each factor.")
    rows = LabelRows(table.lines, images, np.hstack(columns), names, ordered)
    problems += _conflicts(rows)
    return rows


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """By folded name, the spelling to use: of several, the one with the fewest capitals."""
    ranked = sorted(set(names), key=lambda name: (sum(map(str.isupper, name)), name))
    return {fold(name): name for name in reversed(ranked)}


def _image_column(table: Table) -> int | None:
    found = table.find(*IMAGE_COLUMNS)
    return 0 if found is None and table.header[:1] == ("",) else found  # A data frame's index.


def _relation(word: str) -> int:
    word = _SYMBOLS.get(word, word.casefold())
    return RELATIONS.index(word) if word in RELATIONS else -1


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _name_fault(name: str) -> str | None:
    if not name:
        return "a factor's name is missing"
    if fold(name) in _RESERVED or "+" in name:
        return f"a factor cannot be called {name!r}: rename it"
    return None


def _words(table: Table, column: int) -> np.ndarray:
    """(n,) each word's place in alphabetical order, whatever its case, or NaN."""
    cells, index = table.categories(column)
    words = [fold(unicodedata.normalize("NFKC", _tidy(cell))).rstrip(".") for cell in cells]
    places = {w: i for i, w in enumerate(sorted(set(words) - set(MISSING), key=natural_order))}
    return np.array([places.get(word, np.nan) for word in words], float)[index]


def _conflicts(rows: LabelRows) -> list[Problem]:
    """An image may be listed again, but not with another value."""
    problems = []
    for name, values in zip(rows.names, rows.values.T, strict=True):
        known = np.flatnonzero(~np.isnan(values) & (rows.images >= 0))
        _, first, which = np.unique(rows.images[known], return_index=True, return_inverse=True)
        earlier = known[first[which]]
        differs = values[known] != values[earlier]
        problems += [
            (int(rows.lines[row]), f"this image has another {name!r} on line {rows.lines[other]}")
            for row, other in zip(known[differs], earlier[differs], strict=True)
        ]
    return problems
