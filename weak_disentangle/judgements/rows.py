"""The rows of a CSV of pairs or of labels, as written. Bad rows are collected, not raised."""

import re
from collections.abc import Collection, Iterable

import numpy as np

from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.io import imagefiles, shell
from weak_disentangle.io.csvfile import Problem, Table
from weak_disentangle.io.text import fold, is_filled, natural_order, some, tidy
from weak_disentangle.judgements.judgements import (
    EQUAL,
    EXCLUDE,
    GREATER,
    LESS,
    NO_REVIEW,
    RELATIONS,
    Judgements,
)
from weak_disentangle.judgements.paths import Finder
from weak_disentangle.theory.supervision import MAX_FACTORS

PAIR_COLUMNS = ("a", "b", "relation", "factor")
IMAGE_COLUMNS = ("image", "file", "filename", "path")
_SYMBOLS = {">": "greater", "<": "less", "=": "equal"}
_REMARKS = ("note", "remark", "comment")  # Columns that are no factor.
_RESERVED = ("image", "nuisance", "all")  # These mean something else in commands and outputs.
_BOOKKEEPING = {  # The last word of a column's name, and what such a column holds.
    r"id|uuid|index|row|annotator|worker|rater|judge": "ids",
    r"time|timestamp|date|datetime|created|updated|at": "times",
}
_WEIGHS_ROWS = re.compile(r"counts?|votes|weights?|freq(uency)?|.*status", re.IGNORECASE)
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
    command = shell.command("data", "import", table.path, "--images=FOLDER", "--out=NEW.csv")
    return f"To convert another tool's table: {command}"


def image_column(table: Table) -> int | None:
    found = table.find(*IMAGE_COLUMNS)
    return 0 if found is None and table.header[:1] == ("",) else found  # A data frame's index.


def read_judgements(
    table: Table, finder: Finder, problems: list[Problem], labelled: Collection[str] = ()
) -> Judgements:
    """Every sound row in the file's order, with factors in that of the alphabet.

    Images are `finder`'s numbers, and none is opened. A cell that is the name of a `labelled`
    factor is not split at its plus signs.
    """
    for name in filter(_WEIGHS_ROWS.fullmatch, table.header):
        warn(f"{table.path}: {name!r} is not read: every row is one vote. {import_hint(table)}")
    a, b, relation, factor = (table.find(name, f"{name}s") or 0 for name in PAIR_COLUMNS)
    images = np.stack([finder.column(table, a), finder.column(table, b)], axis=1)
    words, index = table.categories(relation)
    relations = _relations(words)[index]
    excludes = relations == EXCLUDE
    images[excludes, 1] = images[excludes, 0]

    cells, sets = table.categories(factor)
    whole = set(map(fold, labelled))
    named = [[c] if fold(c) in whole else list(map(tidy, c.split("+"))) for c in map(tidy, cells)]
    faults = np.array([next(filter(None, map(name_fault, each)), "") for each in named], object)
    faults = np.where(excludes, "", faults[sets])
    ordering = np.isin(relations, (GREATER, LESS))
    faults[(images[:, 0] == images[:, 1]) & ordering] = "an image is ranked against itself"
    for i in np.unique(index[relations < 0])[:1000]:
        faults[index == i] = str(unknown("relation", words[i], RELATIONS))
    sound = faults == ""
    problems += zip(table.lines[~sound].tolist(), faults[~sound], strict=True)

    used = np.unique(sets[sound & ~excludes])
    spellings = one_spelling(name for i in used for name in named[i])
    keys = sorted(spellings, key=natural_order)
    masks = np.zeros((len(cells), len(keys)), bool)
    for i in used:
        masks[i, [keys.index(fold(name)) for name in named[i]]] = True

    judges, asked, earlier = (_notes(table, name) for name in ("judge", "asked", "before_review"))
    before_review = _relations(earlier)
    before_review[before_review > EQUAL] = NO_REVIEW
    return Judgements.of(
        images,
        relations,
        [spellings[key] for key in keys],
        factors=masks[sets] & ~excludes[:, None],
        judges=judges,
        asked=asked,
        before_review=before_review,
        lines=table.lines,
    ).take(sound)


def _relations(words: Iterable[str]) -> np.ndarray:
    """(n,) with -1 for a word that is no relation."""
    return np.array([RELATIONS.get(_SYMBOLS.get(x, x.casefold()), -1) for x in words], np.int8)


def _notes(table: Table, name: str) -> list[str]:
    """The cells of an optional column."""
    column = table.find(name, f"{name}s")
    return [""] * len(table) if column is None else table.text(column)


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
