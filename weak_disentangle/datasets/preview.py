"""Contact sheets: one per factor, to check by eye that the data means what its names say."""

import io
import os
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from weak_disentangle import files
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.errors import UserError
from weak_disentangle.judgements.pairs import Pairs

_ROWS, _COLUMNS = 4, 12
_BLANK = -1
_COMMAND = "data preview"
_VERBS = {"share": "shares", "change": "changes", "different": "differs in"}


class Panel(NamedTuple):
    caption: str
    rows: np.ndarray  # (down, across) rows of the data set, or _BLANK.
    headings: tuple[str, ...] = ()  # One per column.


def preview_dataset(
    dataset: Dataset, out: str | os.PathLike[str] = "preview", *, overwrite: bool = False
) -> list[Path]:
    """Writes a contact sheet per factor, or one of the images if there are no factors.

    Args:
      dataset: from `load_dataset`.
      out: the folder to write in.
      overwrite: replace files of those names even if they are no earlier previews.

    Returns:
      The PNG files.
    """
    rng, folder = np.random.default_rng(0), Path(out).expanduser()
    if folder.is_file():
        raise UserError(f"{out} is a file. Name a folder to write the previews in.")
    sheets = {
        folder / f"{k}_{re.sub(r'[^-_0-9A-Za-zÀ-ž]', '_', name)[:60]}.png": (name, parts)
        for k, name in enumerate(dataset.factor_names)
        if (parts := panels(dataset, k, rng))
    }
    if not sheets:
        rows = _lay_out(rng.permutation(dataset.images.count), _ROWS)
        sheets[folder / "images.png"] = dataset.name, [Panel("a random sample", rows)]
    for path in sheets:
        files.check_output(path, _COMMAND, overwrite)
    for path, (title, parts) in sheets.items():
        files.write_output(path, _draw(dataset, title, parts, rng), _COMMAND)
    return list(sheets)


def panels(dataset: Dataset, k: int, rng: np.random.Generator) -> list[Panel]:
    """Factor k through its labels, and through each kind of pair that names it."""
    found = [_by_class(dataset, k, rng)] if dataset.sizes[k] else []
    for kind, pairs in (dataset.judgements | dataset.pairs).items():
        about = pairs.take(rng.permutation(np.flatnonzero(pairs.factors[:, k])))
        found += [panel for panel in _by_pair(kind, about) if (panel.rows != _BLANK).any()]
    return found


def _by_class(dataset: Dataset, k: int, rng: np.random.Generator) -> Panel:
    factors, size = dataset.table.classes, dataset.sizes[k]
    classes = np.linspace(0, size - 1, min(size, _COLUMNS)).round().astype(int)
    rows = np.full((_ROWS, len(classes)), _BLANK)
    others = np.delete(factors, k, axis=1)
    for i, anchor in enumerate(rng.integers(len(factors), size=_ROWS)):
        pool = np.arange(len(factors))
        if dataset.is_grid:
            pool = pool[(others == others[anchor]).all(axis=1)]
        for j, value in enumerate(classes):
            rows[i, j] = rng.choice(pool[factors[pool, k] == value])
    fixed = "; a row keeps the other factors fixed" if dataset.is_grid else ""
    values = (dataset.table.levels[k][i] for i in classes)
    headings = tuple(x[:10] if isinstance(x, str) else f"{x:.4g}" for x in values)
    return Panel(f"a column per class{fixed}", rows, headings)


def _by_pair(kind: str, pairs: Pairs) -> list[Panel]:
    if pairs.order is None:
        return [
            Panel(f"{kind}: each column is a pair that {_VERBS[kind]} it", _columns(pairs.rows))
        ]
    return [
        Panel("rank: in each column, top is greater", _columns(pairs.greater_first())),
        Panel("rank: each column is called equal", _columns(pairs.rows[pairs.order == 0])),
    ]


def _columns(pairs: np.ndarray) -> np.ndarray:
    return _lay_out(pairs.ravel(), 2)


def _lay_out(rows: np.ndarray, down: int) -> np.ndarray:
    cells = np.full(down * _COLUMNS, _BLANK)
    cells[: len(rows)] = rows[: len(cells)]
    return cells.reshape(_COLUMNS, down).T


def _tile(dataset: Dataset, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    images = dataset.images.read(np.maximum(rows, 0).ravel(), rng)
    images = np.broadcast_to(images, (*images.shape[:3], 3))
    framed = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], constant_values=0.75)
    framed[rows.ravel() == _BLANK] = 1
    side = framed.shape[1]
    return (
        framed.reshape(*rows.shape, side, side, 3).swapaxes(1, 2).reshape(len(rows) * side, -1, 3)
    )


def _draw(dataset: Dataset, title: str, parts: list[Panel], rng: np.random.Generator) -> bytes:
    heights = [len(part.rows) for part in parts]
    width = max(6, *(part.rows.shape[1] for part in parts))
    figure = Figure((width + 0.2, sum(heights) + 0.5 * len(parts) + 0.4), layout="constrained")
    figure.suptitle(title, fontweight="bold", parse_math=False)
    grid = figure.subplots(len(parts), squeeze=False, height_ratios=heights)
    for axes, (caption, rows, headings) in zip(grid[:, 0], parts, strict=True):
        extent = (0, rows.shape[1], len(rows), 0)
        axes.imshow(_tile(dataset, rows, rng).clip(0, 1), extent=extent, interpolation="nearest")
        axes.set_title(caption, fontsize=10)
        axes.set_xticks(np.arange(len(headings)) + 0.5, headings, parse_math=False)
        axes.set_yticks([])
        axes.tick_params(length=0)
        axes.set_frame_on(False)
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # Of glyphs that the font lacks.
        figure.savefig(content, format="png", dpi=100)
    return content.getvalue()
