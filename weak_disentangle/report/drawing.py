"""A figure is panels, a caption and its numbers. This lays it out, as PNG, PDF and tiles."""

import contextlib
import dataclasses
import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from PIL import Image

from weak_disentangle.errors import warn

# Okabe and Ito's colours. A marker goes with each, so that colour is never the only cue.
BLUE, ORANGE, GREEN, RED, PINK, SKY = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9",
)  # fmt: skip
GREY = "#666666"
MARKS = {
    "none": (GREY, "x"),
    "share": (ORANGE, "s"),
    "change": (BLUE, "o"),
    "rank": (PINK, "^"),
    "label": (RED, "D"),
    "intersection": (SKY, "v"),
    "both": (GREEN, "P"),
    "other": ("#000000", "+"),
}
MOST_PANELS = 12  # Of a figure with one per factor. Its CSV file holds them all.
DPI = 200
_PAD = 0.08  # Inches.
_MOST_DOTS = 100
SPREAD = (
    "A dot is a member, the bar the median, and the box, from five members, the quartiles. "
    f"Beyond {_MOST_DOTS} members, a line spans their range."
)
_WIDER_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Arial Unicode MS")
_STYLE = {
    "text.parse_math": False,  # A factor may be called $x$.
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # Searching for the title's place would double the time of a draw.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
}

Panel = Callable[[Axes], None]


@dataclasses.dataclass(frozen=True)
class Figure:
    name: str  # Of its files.
    title: str
    caption: str
    panels: Sequence[Panel]
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    size: tuple[float, float] = (2.1, 1.7)  # Of one panel's axes, in inches.
    columns: int = 3
    legend: Sequence[tuple[str, str, str]] = ()  # Label, colour and marker.
    beside: "Figure | None" = None  # The paper's, panel for panel.


@dataclasses.dataclass(frozen=True)
class Rendered:
    png: bytes
    pdf: bytes
    tiles: list[Image.Image]  # A panel each, which a page can reflow to any width.
    legend: Image.Image | None


def render(figure: Figure) -> Rendered:
    with _style():
        sheet = matplotlib.figure.Figure(dpi=DPI)
        canvas = FigureCanvasAgg(sheet)
        cells, legend = _lay_out(sheet, figure)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        png, pdf = io.BytesIO(), io.BytesIO()
        image.save(png, "PNG", dpi=(DPI, DPI))
        sheet.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    tiles = [image.crop(cell) for cell in cells]
    return Rendered(png.getvalue(), pdf.getvalue(), tiles, image.crop(legend) if legend else None)


def _lay_out(sheet: matplotlib.figure.Figure, figure: Figure) -> tuple[list[Any], Any]:
    """Grows the sheet around the labels, however long. Returns the boxes of cells and legend."""
    sheet.set_size_inches(figure.size)
    axes = [sheet.add_axes((0, 0, 1, 1)) for _ in figure.panels]
    for ax, panel in zip(axes, figure.panels, strict=True):
        panel(ax)
    boxes: list[Any] = [ax.get_tightbbox() for ax in axes]
    extents = np.array([box.extents for box in boxes]) / DPI
    low = np.minimum(extents[:, :2].min(0), 0) - _PAD
    cell = np.ceil((np.maximum(extents[:, 2:].max(0), figure.size) + _PAD - low) * DPI) / DPI
    columns = min(figure.columns, len(axes))
    if len(axes) == 4 and columns == 3:
        columns = 2
    rows, strip = math.ceil(len(axes) / columns), np.zeros(2)
    if figure.legend:
        handles = [Line2D([], [], color=c, marker=m, ls="", ms=5) for _, c, m in figure.legend]
        labels = [label for label, _, _ in figure.legend]
        key = sheet.legend(handles, labels, loc="lower center", ncols=3, borderaxespad=0.3)
        strip = np.array(key.get_window_extent().size) / DPI + _PAD
    size = np.array([max(columns * cell[0], strip[0]), rows * cell[1] + strip[1]])
    size = np.ceil(size * DPI) / DPI
    sheet.set_size_inches(*size)
    cells = []
    for n, ax in enumerate(axes):
        left, top = cell * (n % columns, n // columns)
        corner = np.array([left, size[1] - top - cell[1]]) - low
        ax.set_position(tuple(np.r_[corner / size, figure.size / size]))
        cells.append(_pixels(left, top, left + cell[0], top + cell[1]))
    margin = (size[0] - strip[0]) / 2
    legend = _pixels(margin, rows * cell[1], size[0] - margin, size[1] - 1 / DPI)
    return cells, legend if figure.legend else None


def _pixels(*inches: float) -> tuple[int, ...]:
    return tuple(round(x * DPI) for x in inches)


@contextlib.contextmanager
def _style() -> Iterator[None]:
    """Our style, whatever matplotlibrc says, and one warning for all that the fonts lack."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    fonts = {"font.family": ["DejaVu Sans", *(f for f in _WIDER_FONTS if f in installed)]}
    styles: Any = ["default", _STYLE, fonts]
    with matplotlib.style.context(styles), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    if any("missing from" in str(warning.message) for warning in caught):
        warn(
            "The fonts lack some letters of the names, which the figures show as boxes. For "
            "Chinese, Japanese or Korean, install Noto Sans CJK. The page and CSV files are right."
        )


def short(text: str, longest: int = 22) -> str:
    """A user's name as one line that fits an axis. Names often differ at their ends."""
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    half = longest // 2
    return text if len(text) <= longest else f"{text[:half]}…{text[half - longest + 1 :]}"


def name_ticks(ax: Axes, names: Sequence[str]) -> None:
    labels = [short(name) for name in names]
    ax.set_xticks(range(len(names)), labels, rotation=40, ha="right", rotation_mode="anchor")


def spread(
    ax: Axes, groups: Sequence[Sequence[float]], colours: Sequence[str], across: bool = False
) -> None:
    """Group n at position n, drawn as `SPREAD` says."""

    def placed(position: Any, value: Any) -> tuple[Any, Any]:
        return (value, position) if across else (position, value)

    for n, (values, colour) in enumerate(zip(groups, colours, strict=True)):
        if not len(values):
            continue
        first, median, third = np.percentile(values, [25, 50, 75])
        if len(values) >= 5:
            box = placed(n + np.array([-0.34, 0.34, 0.34, -0.34]), [first, first, third, third])
            ax.fill(*box, facecolor=colour, edgecolor=colour, alpha=0.25, lw=0.6)
        if len(values) > _MOST_DOTS:
            ax.plot(*placed([n, n], [min(values), max(values)]), color=colour, lw=0.8)
        else:
            offsets, size = (
                np.linspace(-0.24, 0.24, len(values) + 2)[1:-1],
                2 + 2 * (len(values) < 12),
            )
            ax.plot(*placed(n + offsets, values), "o", color=colour, mew=0, ms=size, alpha=0.8)
        if len(values) > 1:
            ax.plot(*placed([n - 0.34, n + 0.34], [median] * 2), color="black", lw=1)
    if across:
        ax.set_ylim(len(groups) - 0.4, -0.6)
    else:
        ax.set_xlim(-0.6, len(groups) - 0.4)
    ax.grid(axis="x" if across else "y", color="#e6e6e6", lw=0.5)
    ax.set_axisbelow(True)


def correlation(x: Sequence[float | None], y: Sequence[float | None]) -> float | None:
    """Pearson's, over the members that have both values."""
    pairs = np.array([x, y], float)
    pairs = pairs[:, np.isfinite(pairs).all(0)]
    if pairs.shape[1] < 3 or np.ptp(pairs, axis=1).min() < 1e-12:
        return None
    return float(np.corrcoef(pairs)[0, 1])
