"""What data says to a question about guarantees: its factors, and which combinations occur."""

import os
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from weak_disentangle.datasets import load
from weak_disentangle.datasets.catalog import CATALOG
from weak_disentangle.datasets.factors import UNKNOWN, FactorTable
from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.theory.supervision import Setting, Supervision

_LIST_COLUMNS = ("relation", "factor", "image")  # Any of these marks a CSV of pairs or of labels.


def read_setting(source: str, encoding: str | None = None) -> Setting:
    """From a data set's name or path, or a CSV of pairs, of labels or of factors alone."""
    if name := load.catalog_name(source):
        return Setting(
            CATALOG[name].outline.factor_names, CATALOG[name].outline.nuisance_latents > 0
        )
    if re.fullmatch(r"[\w -]+", source) and not os.path.exists(source):
        error = unknown("data set", source, CATALOG)
        raise UserError(f"{error} For a single factor of that name, add a comma: {source},")
    is_csv = source.lower().endswith(load.TABLES)
    if is_csv and (names := _factor_columns(source, encoding)):
        return Setting(names, classes=read_classes(source, names, encoding))
    dataset = load.peek(source, held_out=0, encoding=encoding)
    # A list of pairs or labels is supervision. A table of factors only makes it possible.
    supervision = dataset.supervision if is_csv else Supervision()
    classes = dataset.factors if dataset.is_oracle else None
    return Setting(dataset.factor_names, dataset.nuisance_latents > 0, supervision, classes)


def read_classes(
    table: str | os.PathLike[str] | ArrayLike, names: Sequence[str], encoding: str | None = None
) -> np.ndarray:
    """An array, a CSV file or a data set -> (N, K) classes in the order of `names`."""
    if not isinstance(table, str | os.PathLike):
        where, values = "The table", np.asarray(table)
        if values.ndim != 2 or values.shape[1] != len(names):
            raise UserError(
                f"The table's shape is {values.shape}; it must be (rows, {len(names)})."
            )
        classes = FactorTable.from_columns(dict(zip(names, values.T, strict=True))).classes
    elif (where := str(table)).lower().endswith(load.TABLES):
        classes = _csv_classes(where, names, encoding)
    elif (dataset := load.peek(where, held_out=0, encoding=encoding)).factors is None:
        raise UserError(f"{where} has no table of factors to check connectedness on.")
    else:
        classes = dataset.table.classes[:, _match_columns(dataset.factor_names, names, where)]
    complete = (classes != UNKNOWN).all(axis=1)
    if not complete.any():
        raise UserError(f"{where} has no row in which every factor is known.")
    if not complete.all():
        warn(f"{where}: left out {(~complete).sum():,} rows with an unknown factor.")
    return classes


def _factor_columns(path: str, encoding: str | None) -> tuple[str, ...]:
    """The header of a CSV of factors alone. Empty if it lists images."""
    from weak_disentangle.io.csvfile import read_table  # Arrow is slow to import.

    csv = read_table(path, encoding=encoding, expect=_LIST_COLUMNS, lenient=True)
    return csv.header if csv.find(*_LIST_COLUMNS) is None else ()


def _csv_classes(path: str, names: Sequence[str], encoding: str | None) -> np.ndarray:
    from weak_disentangle.io.csvfile import read_table, refuse

    csv = read_table(path, encoding=encoding, expect=_LIST_COLUMNS, lenient=True)
    refuse(path, csv.problems)
    kept = [i for i in range(len(csv.header)) if i != csv.find("image")]
    places = _match_columns([csv.header[i] for i in kept], names, path)
    columns = (csv.labels(kept[place]) for place in places)
    table = FactorTable.from_columns(dict(zip(names, columns, strict=True)))
    if "unknown" in table.kinds:
        raise UserError(
            f"{path}: column {names[table.kinds.index('unknown')]!r} is empty. Remove it."
        )
    return table.classes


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
