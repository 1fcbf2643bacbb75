"""Factors as users hold them in Python: an array, a list of rows, a dictionary or a data frame."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from weak_disentangle.datasets.factors import MAX_CLASSES, FactorTable
from weak_disentangle.errors import UserError, warn
from weak_disentangle.scores.codes import as_array, holds_arrays
from weak_disentangle.theory.supervision import MAX_FACTORS

Factors = ArrayLike | Mapping[str, ArrayLike]


def factor_table(factors: Factors, names: Sequence[str] | None, bins: int) -> FactorTable:
    """The table to score against, with continuous factors in bins."""
    table = FactorTable.from_columns(named_columns(factors, names), bins).binned(bins)
    for k, (name, size) in enumerate(zip(table.names, table.sizes, strict=True)):
        rows = len(table.known((k,)))
        if table.kinds[k] == "text" and (size > MAX_CLASSES or 20 < size == rows):
            raise UserError(
                f"Factor {name!r} is text with {size:,} different values in {rows:,} rows, like "
                f"an identifier. Remove it, or merge them into at most {MAX_CLASSES:,} classes."
            )
        if size < 2:
            warn(f"Factor {name!r} takes {'only one' if size else 'no'} value: left out.")
    if not table.varying:
        raise UserError("No factor takes more than one value, so there is nothing to score.")
    return table


def named_columns(factors: Factors, names: Sequence[str] | None) -> dict[str, np.ndarray]:
    if hasattr(factors, "columns"):  # A data frame, of any library.
        frame = cast(Mapping[str, ArrayLike], factors)
        keys, columns = list(factors.columns), [as_array(frame[key]) for key in factors.columns]
    elif isinstance(factors, Mapping):
        keys, columns = list(factors), [as_array(column) for column in factors.values()]
    elif (array := _rows(factors)).dtype.names:
        keys = list(array.dtype.names)
        columns = [array[key] for key in keys]
    elif array.ndim in (1, 2):
        columns = list((array[:, None] if array.ndim == 1 else array).T)
        keys = list(range(len(columns)))
    else:
        raise UserError(f"Factors must have shape (images, factors), not {array.shape}.")
    if not 1 <= len(columns) <= MAX_FACTORS:
        raise UserError(
            f"There are {len(columns):,} factors, and 1 to {MAX_FACTORS} can be scored. "
            "Give one row per image and one column per factor."
        )
    if any(column.shape != (len(columns[0]),) for column in columns):
        raise UserError("Every factor needs exactly one value per image.")
    if names is None:
        numbered = [str(key) for key in keys] == [str(k) for k in range(len(keys))]
        names = [f"factor_{key}" if numbered else str(key) for key in keys]
    if len(set(names)) != len(names) or len(names) != len(columns):
        raise UserError(f"{len(columns)} factors need as many different names, not {list(names)}.")
    return dict(zip(map(str, names), columns, strict=True))


def _rows(factors: ArrayLike) -> np.ndarray:
    if isinstance(factors, list | tuple) and not holds_arrays(factors):
        return np.array(factors, object)  # Else numbers would turn into text if any cell were text.
    return as_array(factors)
