"""The rows of a CSV of pairs or of labels, as written. Bad rows are collected, not raised."""

import re
import shlex
from collections.abc import Collection, Iterable

import numpy as np

from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.io import imagefiles
from weak_disentangle.io.csvfile import Problem, Table
from weak_disentangle.io.text import fold, is_filled, natural_order, some, tidy
from weak_disentangle.judgements.pairs import Pairs
from weak_disentangle.judgements.paths import Finder
from weak_disentangle.theory.supervision import MAX_FACTORS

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
_BOOKKEEPING = {  # The last word of a column's name, and what such a column holds.
    r"id|uuid|index|row|annotator|worker|rater|judge": "ids",
    r"time|timestamp|date|datetime|created|updated|at": "times",
}
_TIME = r"\d{4}[-/]\d\d?[-/]\d\d?.*|\d\d?[-/.]\d\d?[-/.]\d{2,4}.*|\d\d?:\d\d.*"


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
    sound = faults == ""
    problems += zip(table.lines[~sound].tolist(), faults[~sound], strict=True)

    used = np.unique(sets[sound & ~excludes])
    spellings = one_spelling(name for i in used for name in named[i])
    keys = sorted(spellings, key=natural_order)
    masks = np.zeros((len(cells), len(keys)), bool)
    for i in used:
        masks[i, [keys.index(fold(name)) for name in named[i]]] = True

    judge, asked = table.find("judge"), table.find("asked")
    judges = None if judge is None else np.array(table.text(judge), object)
    steered = None if asked is None else np.isin(table.text(asked), ("chosen", "repeat"))
    written = Pairs(rows, masks[sets], None, table.lines, judges, steered)
    unranked = dict.fromkeys(kind for kind, _ in RELATIONS.values() if kind != "rank")
    lists = {kind: written.take((kinds == kind) & sound) for kind in unranked}
    row, k = np.nonzero(written.factors & ((kinds == "rank") & sound)[:, None])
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
            if doubt := _doubt(table, i, column):
                warn(f"{table.path}: column {name!r} is taken for a factor, but {doubt}")
            columns[name] = column
            problems += _conflicts(name, column, images, table.lines)
    if not columns:
        raise UserError(f"{table.path} has no labels. Add a column for each factor.")
    return images, columns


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


def _doubt(table: Table, i: int, column: np.ndarray) -> str | None:
    """Why column i of a table of labels seems to be no factor, if it does."""
    cells = [cell for cell in table.categories(i)[0][:100] if cell]
    if 2 * sum(map(imagefiles.is_image, cells)) > len(cells):
        return f"it names images, as a table of pairs would. {import_hint(table)}"
    word = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", table.header[i])[-1].casefold()
    holds = next((what for name, what in _BOOKKEEPING.items() if re.fullmatch(name, word)), None)
    values = np.unique(column[is_filled(column)])
    if all(re.fullmatch(_TIME, cell) for cell in cells):
        holds = "times"
    elif 20 < len(values) == len(column) and (
        column.dtype.kind == "U" or (np.diff(column) == 1).all()
    ):
        holds = "ids"
    return holds and f"it seems to hold {holds}. If it is no factor, remove it or call it notes."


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
