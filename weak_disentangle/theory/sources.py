"""Where a question's factors come from: a count, names, a data set, or a CSV file.

The data readers are imported only when a question names data, so that the rest start at once.
"""

import numbers
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.theory.supervision import Supervision

if TYPE_CHECKING:
    import numpy as np

    from weak_disentangle.data.dataset import Dataset
    from weak_disentangle.data.io.csvfile import Table

MAX_FACTORS = 1000
_LIST_COLUMNS = ("relation", "factor", "image")  # Any of these marks a CSV of pairs or of labels.


class Source(NamedTuple):
    names: tuple[str, ...]
    nuisance: bool = False
    supervision: Supervision = Supervision()
    table: "np.ndarray | None" = None  # (N, K) classes.


def read_source(factors: Any) -> Source:
    source = _read_source(factors)
    _check_count(len(source.names))
    return source


def _read_source(factors: Any) -> Source:
    if isinstance(factors, Iterable) and not isinstance(factors, str):
        return Source(_check_names(map(str, factors)))
    if not isinstance(factors, str | os.PathLike | numbers.Integral):
        raise UserError(f"factors must be a count, names, a data set or a file, not {factors!r}.")
    text = str(factors).strip()
    if text.removeprefix("-").isdecimal():
        _check_count(int(text))
        return Source(tuple(map(str, range(int(text)))))
    if not text or ("," in text and not os.path.exists(os.path.expanduser(text))):
        return Source(_check_names(text.removesuffix(",").split(",")))

    from weak_disentangle.data import catalog, load

    if known := load.known_factors(text):
        return Source(*known)
    if re.fullmatch(r"[\w -]+", text) and not os.path.exists(text):
        error = unknown("data set", text, catalog.CATALOG)
        raise UserError(f"{error} For a single factor of that name, add a comma: {text},")
    csv = _read_csv(text)
    if csv and csv.find(*_LIST_COLUMNS) is None:
        return Source(csv.header, table=_csv_classes(csv, csv.header))
    dataset = load.peek(text, held_out=0)
    # A list of pairs or labels is supervision. A table of factors only makes it possible.
    supervision = dataset.supervision if csv else Supervision()
    table = dataset.factors if dataset.is_oracle else None
    return Source(dataset.factor_names, dataset.nuisance_latents > 0, supervision, table)


def read_classes(table: Any, names: Sequence[str]) -> "np.ndarray":
    """An array, a CSV file or a data set -> (N, K) classes in the order of `names`; -1: unknown."""
    import numpy as np

    if isinstance(table, str | os.PathLike):
        from weak_disentangle.data import load

        if csv := _read_csv(str(table)):
            return _csv_classes(csv, names)
        return _dataset_classes(load.peek(str(table), held_out=0), names)
    values = np.asarray(table)
    if values.ndim != 2 or values.shape[1] != len(names):
        raise UserError(f"The table's shape is {values.shape}; it must be (rows, {len(names)}).")
    if values.dtype == object:  # Mixed columns, as from a data frame.
        missing = np.equal(values, np.array(None)) | (values != values)
        columns = [_classes(column) for column in values.astype(str).T]
        return _note_unknowns(np.where(missing, -1, np.stack(columns, 1)), "The table")
    return _note_unknowns(np.stack([_classes(column) for column in values.T], 1), "The table")


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_FACTORS:
        raise UserError(f"There must be 1 to {MAX_FACTORS:,} factors, and there are {count:,}.")


def _check_names(given: Iterable[str]) -> tuple[str, ...]:
    names = tuple(name.strip() for name in given)
    _check_count(len(names))
    for name in names:
        if not name or name.casefold() in ("all", "nuisance") or set(name) & set("+/"):
            raise UserError(
                f"{name!r} cannot name a factor: a name is not empty, all or nuisance, and holds "
                "no + or /. (Nuisance has an option of its own.)"
            )
        if names.count(name) > 1:
            raise UserError(f"Two factors are named {name!r}. Rename one.")
    return names


def _read_csv(path: str) -> "Table | None":
    if Path(path).suffix.casefold() not in (".csv", ".tsv", ".txt", ".tab"):
        return None
    from weak_disentangle.data.io.csvfile import read_table

    return read_table(path, expect=_LIST_COLUMNS, lenient=True)


def _csv_classes(csv: "Table", names: Sequence[str]) -> "np.ndarray":
    import numpy as np

    from weak_disentangle.data.io.csvfile import MISSING, refuse

    refuse(csv.path, csv.problems)
    kept = [i for i in range(len(csv.header)) if i != csv.find("image")]
    columns = []
    for place in _match_columns([csv.header[i] for i in kept], names, csv.path):
        if csv.numeric_share(kept[place]) == 1:  # Then 1 and 1.0 are one class.
            columns.append(_classes(csv.numbers([kept[place]], allow_empty=True)[:, 0]))
        else:
            cells, index = csv.categories(kept[place])
            words = np.array([unicodedata.normalize("NFKC", cell).casefold() for cell in cells])
            classes = _classes(np.char.rstrip(words, "."))  # "Red" and "red." are one class.
            columns.append(np.where(np.isin(words, MISSING), -1, classes)[index])
        if columns[-1].max() < 0:
            raise UserError(f"{csv.path}: column {csv.header[kept[place]]!r} is empty. Remove it.")
    return _note_unknowns(np.stack(columns, 1), csv.path)


def _dataset_classes(dataset: "Dataset", names: Sequence[str]) -> "np.ndarray":
    if dataset.factors is None:
        raise UserError(f"{dataset.name} has no table of factors to check connectedness on.")
    columns = _match_columns(dataset.factor_names, names, dataset.name)
    return _note_unknowns(dataset.factors[:, columns], dataset.name)


def _match_columns(header: Sequence[str], names: Sequence[str], where: str) -> list[int]:
    """By name; or in order, if one side's factors are only numbered."""
    for fold in (str, str.casefold):
        folded = list(map(fold, header))
        if all(fold(name) in folded for name in names):
            return [folded.index(fold(name)) for name in names]
    numbered = list(map(str, range(len(names))))
    if len(header) == len(names) and numbered in (list(names), list(header)):
        return list(range(len(names)))
    raise UserError(
        f"{where} has the columns {', '.join(header)}, but the factors are {', '.join(names)}. "
        "Give it one column for each factor, under the same name."
    )


def _classes(values: "np.ndarray") -> "np.ndarray":
    """(N,) values -> (N,) class indices, with -1 for NaN."""
    import numpy as np

    return np.where(values == values, np.unique(values, return_inverse=True)[1], -1)


def _note_unknowns(classes: "np.ndarray", where: str) -> "np.ndarray":
    complete = (classes >= 0).all(axis=1)
    if not complete.any():
        raise UserError(f"{where} has no row in which every factor is known.")
    if not complete.all():
        warn(f"{where}: left out {(~complete).sum():,} rows with an unknown factor.")
    return classes
