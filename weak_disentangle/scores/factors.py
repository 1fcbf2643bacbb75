"""From factors as users hold them (named, text, continuous, with gaps) to a table of classes."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from weak_disentangle.data.dataset import UNKNOWN
from weak_disentangle.errors import UserError, warn
from weak_disentangle.scores.codes import as_array
from weak_disentangle.scores.table import FactorTable

MAX_FACTORS = 64
MAX_CLASSES = 1000
_MAX_FRACTIONAL_CLASSES = 100


def factor_table(
    factors: Any, names: Sequence[str] | None, bins: int
) -> tuple[FactorTable, dict[str, list[float]]]:
    """The table, and for each continuous factor the edges between its bins."""
    if not isinstance(bins, int | np.integer) or not 2 <= bins <= MAX_CLASSES:
        raise UserError(f"bins must be a whole number from 2 to {MAX_CLASSES}, not {bins}.")
    columns = named_columns(factors, names)
    classes, truths, unordered, binned = [], [], [], {}
    for k, (name, column) in enumerate(columns.items()):
        values, known = _values(name, column)
        levels, index = np.unique(values[known], return_inverse=True)
        truth = index
        if values.dtype.kind == "U":
            unordered.append(k)
            levels, merged = _text_classes(name, levels, len(index))
            truth = index = merged[index]
        elif _is_continuous(levels, len(index), bins):
            truth = values[known]
            edges = np.unique(np.quantile(truth, np.arange(1, bins) / bins))
            index, binned[name] = np.searchsorted(edges, truth), edges.tolist()
        if len(levels) < 2:
            warn(f"Factor {name!r} takes {'only one' if len(levels) else 'no'} value: left out.")
        classes.append(np.full(len(column), UNKNOWN, np.int32))
        truths.append(np.full(len(column), truth.mean() if len(truth) else 0, np.float64))
        classes[-1][known], truths[-1][known] = index, truth
    unbinned = np.stack(truths, axis=1) if binned else None
    rows = np.arange(len(classes[0]))
    table = FactorTable(tuple(columns), rows, np.stack(classes, axis=1), tuple(unordered), unbinned)
    if not table.varying:
        raise UserError("No factor takes more than one value, so there is nothing to score.")
    return table, binned


def named_columns(factors: Any, names: Sequence[str] | None) -> dict[str, np.ndarray]:
    """Columns by name, from an array, a record array, a dictionary or a data frame."""
    if isinstance(factors, Mapping) or hasattr(factors, "columns"):
        keys = list(factors if isinstance(factors, Mapping) else factors.columns)
        columns = [as_array(factors[key]) for key in keys]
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


def _rows(factors: Any) -> np.ndarray:
    # In a list of rows, NumPy would turn numbers into text if any cell were text.
    return np.array(factors, object) if isinstance(factors, list | tuple) else as_array(factors)


def _values(name: str, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column as numbers, or else as text, and which of its cells are filled."""
    if column.dtype.kind in "biu":
        return column.astype(np.int64), np.ones(len(column), bool)
    if column.dtype.kind == "S":
        column = np.char.decode(column, errors="replace")
    if column.dtype.kind in "OUT":
        text = np.char.strip(np.array(column.tolist(), str))
        known = ~np.isin(text, ["", "None", "nan", "<NA>"] if column.dtype.kind == "O" else [""])
        try:
            column = np.where(known, text, "nan").astype(np.float64)
        except ValueError:
            return text, known
    if column.dtype.kind != "f":
        raise UserError(f"Factor {name!r} must hold numbers or text, not {column.dtype}.")
    if np.isinf(column).any():
        raise UserError(f"Factor {name!r} is infinite in row {np.isinf(column).argmax()}, from 0.")
    return column.astype(np.float64), ~np.isnan(column)


def _is_continuous(levels: np.ndarray, rows: int, bins: int) -> bool:
    """Cars3D's 183 cars and dSprites' 40 angles are classes. A measured length is not."""
    if len(levels) > rows / 2 and len(levels) > min(bins, 20):
        return True
    whole = bool((levels == np.round(levels)).all())
    most = MAX_CLASSES if whole else min(_MAX_FRACTIONAL_CLASSES, rows / 5)
    return len(levels) > max(most, bins)


def _text_classes(name: str, levels: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Merges `levels` that differ only in spacing or Unicode form: the classes, and each one's."""
    if len(levels) > MAX_CLASSES or (len(levels) > 20 and len(levels) == rows):
        raise UserError(
            f"Factor {name!r} is text with {len(levels):,} different values in {rows:,} rows, like "
            f"an identifier. Remove it, or merge its values into at most {MAX_CLASSES:,} classes."
        )
    tidy = [" ".join(unicodedata.normalize("NFKC", level).split()) for level in levels]
    classes, merged = np.unique(tidy, return_inverse=True)
    spellings: dict[str, str] = {}
    for level in classes.tolist():
        # "a" and "A" may well be two classes, so this is for the user to settle.
        other = spellings.setdefault(re.sub(r"[\s.,;_*]", "", level.casefold()), level)
        if other != level:
            warn(f"Factor {name!r} has both {other!r} and {level!r}. They count as two values.")
            break
    return classes, merged
