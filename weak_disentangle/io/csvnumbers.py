"""Numbers as people type them: decimal commas, thousands marks, and codes for "no value"."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "?", "-")  # In any letter case.
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}(%s\d{3})+(%s\d*)?$"  # % (thousands mark, decimal mark)
_CODE = re.compile(r"-?(9+|9+[678]|88+|77+|66+)(\.9+)?|-[1-9]|255|65535|-?3276[78]")


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def numeric_share(cells: pa.Array) -> float:
    """The fraction of the filled cells that look like numbers; 1 if none is filled."""
    filled = _blank_missing(cells).drop_null()
    looks = matches(filled, r"^[-+−]?[.,]?\d[\d.,\pZ'’]*([eE][-+]?\d+)?$")
    return float(looks.mean()) if len(filled) else 1.0


def parse(
    column: pa.Array, file_marks: Callable[[], set[str]], allow_empty: bool
) -> tuple[np.ndarray, list[tuple[np.ndarray, str]]]:
    """A column as floats, with masks of the wrong cells and why they are.

    `file_marks` gives the whole file's decimal marks, where the column's own cells leave a doubt.
    """
    try:
        values = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if np.isfinite(values).all() and not _may_be_grouped(column, values):
            return values, []
    except pa.ArrowInvalid:
        pass
    cells = pc.replace_substring(_blank_missing(column), "−", "-")
    cells = pc.replace_substring_regex(cells, r"(\d)[\pZ'’](\d{3})", r"\1\2")
    unsure = np.zeros(len(column), bool)
    doubtful = matches(cells, ",")
    if not doubtful.any() and not decimal_marks([cells]) and "," in file_marks():
        doubtful = matches(cells, r"\.")  # 2.000, in a file with decimal commas.
    if doubtful.any():
        marks = decimal_marks([cells]) or set(file_marks())
        if len(marks) == 1:
            cells = _with_decimal_points(cells, marks.pop())
        else:
            unsure = doubtful
    sound = pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, None)
    values = sound.cast(pa.float64()).to_numpy(zero_copy_only=False)
    excused = unsure | (cells.is_null().to_numpy(zero_copy_only=False) & allow_empty)
    return values, [
        (unsure, "is ambiguous: write numbers with a decimal point and no commas"),
        (~np.isfinite(values) & ~excused, "is not a finite number"),
    ]


def decimal_marks(columns: Iterable[pa.Array]) -> set[str]:
    """The marks that some cell can only be using as its decimal one. 1,234 proves nothing."""
    marks = set()
    for cells in columns:
        for mark, other in (".,", ",."):
            uses = matches(cells, rf"^[-+]?[\d{other}]*[{mark}]\d+([eE][-+]?\d+)?$")
            if (uses & ~matches(cells, _grouped(other))).any():
                marks.add(mark)
    return marks


def missing_codes(values: np.ndarray) -> dict[str, int]:
    """The values that seem to mean "no value", as -99 does among ratings, with their counts.

    Such a value is spelled like a code, and lies further from the ordinary values than those lie
    from each other. So does the only negative one, as -1 among sizes.
    """
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    is_code = np.zeros(len(distinct), bool)
    for order in (range(len(distinct)), range(len(distinct))[::-1]):  # From each end, inwards.
        for i in order[:4]:
            if not _CODE.fullmatch(f"{distinct[i]:g}"):
                break
            is_code[i] = True
    if len(ordinary := distinct[~is_code]) < 2:
        return {}
    low, high = ordinary[0], ordinary[-1]
    spread = (high - low) * (1 if len(ordinary) > 2 else 2)  # Two values say little of a range.
    is_far = np.maximum(low - distinct, distinct - high) >= max(spread, 4)
    is_alone = (distinct < 0) & (np.sum(distinct < 0) == 1) & (len(ordinary) > 3 or low > 0)
    return {
        f"{distinct[i]:g}": int(counts[i]) for i in np.flatnonzero(is_code & (is_far | is_alone))
    }


def _may_be_grouped(column: pa.Array, values: np.ndarray) -> bool:
    """Whether every point in a column could be a thousands mark. Most fail the first test."""
    if np.abs(values.round(3) - values).max(initial=0) > 1e-9:
        return False
    points = column.filter(pc.match_substring(column, "."))
    return len(points) > 0 and bool(matches(points, _grouped(",")).all())


def _blank_missing(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)), None, cells)


def _grouped(decimal: str) -> str:
    return _GROUPED % ((",", r"\.") if decimal == "." else (r"\.", ","))


def _with_decimal_points(cells: pa.Array, mark: str) -> pa.Array:
    bare = pc.replace_substring(cells, "," if mark == "." else ".", "")
    cells = pc.if_else(pc.match_substring_regex(cells, _grouped(mark)), bare, cells)
    return pc.replace_substring(cells, mark, ".")
