"""The rows of a CSV of pairs or of labels, as written. Bad rows are collected, not raised."""

import shlex
from collections.abc import Collection, Iterable

import numpy as np

from weak_disentangle.data.factors import MAX_FACTORS
from weak_disentangle.data.io.csvfile import Problem, Table
from weak_disentangle.data.own.paths import Finder
from weak_disentangle.data.pairs import Pairs
from weak_disentangle.data.text import fold, natural_order, some, tidy
from weak_disentangle.errors import UserError, unknown, warn

PAIR_COLUMNS = ("a", "b", "relation", "factor")
IMAGE_COLUMNS = ("image", "file", "filename", "path")
# The kind of list that each relation goes in, and how it orders a and b.
RELATIONS = {
    "share": ("share", 0),
    "same": ("share", 0),
    "change": ("change", 0),
    "different": ("different", 0),
    "greater": ("rank", 1),
    "less": ("rank", -1),
    "equal": ("rank", 0),
    "skip": ("skip", 0),  # The judge could not say.
    "exclude": ("exclude", 0),  # Image a is no part of the data.
}
_SYMBOLS = {">": "greater", "<": "less", "=": "equal"}
_REMARKS = ("note", "remark", "comment")  # Columns that are no factor.
_RESERVED = ("image", "nuisance", "all")  # These mean something else in commands and outputs.


def holds_pairs(table: Table) -> bool:
    """Whether the table is of pairs. If not, it is of labels."""
    missing = [name for name in PAIR_COLUMNS if table.find(name, f"{name}s") is None]
    if not missing or image_column(table) is not None:
        return not missing
    lacks = f" It lacks: {', '.join(missing)}." if len(missing) < len(PAIR_COLUMNS) else ""
    found = f"the columns {some(table.header, 12)}" if table.has_header else "no header"
    raise UserError(
        f"{table.path} has {found}. A CSV of pairs needs the columns a, b, relation, factor."
        f"{lacks} A CSV of labels needs an image column, and one per factor. {import_hint(table)}"
    )


def import_hint(table: Table) -> str:
    command = f"weak-disentangle data import {shlex.quote(table.path)} --images=FOLDER"
    return f"To convert another tool's table: {command} --out=NEW.csv"


def image_column(table: Table) -> int | None:
    found = table.find(*IMAGE_COLUMNS)
    return 0 if found is None and table.header[:1] == ("",) else found  # A data frame's index.


def read_pairs(
    table: Table, finder: Finder, problems: list[Problem], labelled: Collection[str] = ()
) -> tuple[tuple[str, ...], dict[str, Pairs]]:
    """The factors' names in alphabetical order, and the sound rows by kind. No image is opened.

    The pairs' rows are `finder`'s numbers. A row that ranks several factors gives a pair for each.
    A cell that is the name of a `labelled` factor is not split at its plus signs.
    """
    a, b, relation, factor = (table.find(name, f"{name}s") or 0 for name in PAIR_COLUMNS)
    rows = np.stack([finder.column(table, a), finder.column(table, b)], axis=1)
    words, index = table.categories(relation)
    meanings = [RELATIONS.get(_SYMBOLS.get(word, word.casefold()), ("", 0)) for word in words]
    kinds = np.array([kind for kind, _ in meanings], str)[index]
    order = np.array([sign for _, sign in meanings], np.int8)[index]
    excludes = kinds == "exclude"
    rows[excludes, 1] = rows[excludes, 0]

    cells, sets = table.categories(factor)
    whole = set(map(fold, labelled))
    named = [[c] if fold(c) in whole else list(map(tidy, c.split("+"))) for c in map(tidy, cells)]
    faults = np.array([next(filter(None, map(name_fault, each)), "") for each in named], object)
    faults = np.where(excludes, "", faults[sets])
    faults[(rows[:, 0] == rows[:, 1]) & (order != 0)] = "an image is ranked against itself"
    for i in np.unique(index[kinds == ""])[:1000]:
        faults[index == i] = str(unknown("relation", words[i], RELATIONS))
    problems += zip(table.lines[faults != ""].tolist(), faults[faults != ""], strict=True)

    used = np.unique(sets[(faults == "") & ~excludes])
    spellings = one_spelling(name for i in used for name in named[i])
    keys = sorted(spellings, key=natural_order)
    masks = np.zeros((len(cells), len(keys)), bool)
    for i in used:
        masks[i, [keys.index(fold(name)) for name in named[i]]] = True

    judge, asked = table.find("judge"), table.find("asked")
    judges = None if judge is None else np.array(table.text(judge), object)
    steered = None if asked is None else np.isin(table.text(asked), ("chosen", "repeat"))
    written = Pairs(rows, masks[sets], None, table.lines, judges, steered)
    lists = {kind: written.take((kinds == kind) & (faults == "")) for kind, _ in RELATIONS.values()}
    row, k = np.nonzero(written.factors & ((kinds == "rank") & (faults == ""))[:, None])
    lists["rank"] = written.take(row).replace(
        factors=np.eye(len(keys), dtype=bool)[k], order=order[row]
    )
    return tuple(spellings[key] for key in keys), {k: p for k, p in lists.items() if len(p)}


def read_labels(
    table: Table, finder: Finder, problems: list[Problem]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """(n,) each row's image number, and by factor an (n,) column as `Table.labels` gives it."""
    image = image_column(table) or 0
    images = finder.column(table, image)
    columns: dict[str, np.ndarray] = {}
    for i, name in enumerate(table.header):
        if i == image or fold(name).removesuffix("s") in _REMARKS:
            continue
        faults: list[Problem] = []
        column = table.labels(i, faults)
        problems += faults
        if not name or not (is_filled(column).any() or faults):
            why = f"{name!r} is empty" if name else f"{i + 1} has no name"
            warn(f"{table.path}: column {why}, and is left out.")
        elif fault := name_fault(name):
            raise UserError(f"{table.path}: {fault}.")
        elif fold(name) in map(fold, columns):
            raise UserError(f"{table.path} has two columns named {name!r}. Rename or remove one.")
        else:
            columns[name] = column
            problems += _conflicts(name, column, images, table.lines)
    if not columns:
        raise UserError(f"{table.path} has no labels. Add a column for each factor.")
    return images, columns


def is_filled(column: np.ndarray) -> np.ndarray:
    return ~np.isnan(column) if column.dtype.kind == "f" else column != ""


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """By folded name, the spelling to use: of several, the one with the fewest capitals."""
    ranked = sorted(set(names), key=lambda name: (sum(map(str.isupper, name)), name))
    spellings = {fold(name): name for name in reversed(ranked)}
    if len(spellings) > MAX_FACTORS:
        raise UserError(
            f"There are {len(spellings)} factors ({some(ranked, 3)}), and the limit is "
            f"{MAX_FACTORS}. Does the factor column hold values in place of names?"
        )
    return spellings


def name_fault(name: str) -> str | None:
    """Why a factor cannot have this name, if it cannot."""
    if not name:
        return "a factor's name is missing"
    return f"a factor cannot be called {name!r}: rename it" if fold(name) in _RESERVED else None


def _conflicts(
    name: str, column: np.ndarray, images: np.ndarray, lines: np.ndarray
) -> list[Problem]:
    """An image may be listed again, but not with another value."""
    known = np.flatnonzero(is_filled(column))
    _, first, which = np.unique(images[known], return_index=True, return_inverse=True)
    earlier = known[first[which]]
    differs = column[known] != column[earlier]
    return [
        (int(lines[row]), f"this image has another {name!r} on line {lines[other]}")
        for row, other in zip(known[differs], earlier[differs], strict=True)
    ]
