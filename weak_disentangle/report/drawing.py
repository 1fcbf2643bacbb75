"""A figure is panels, a caption and its numbers. This lays it out, as PNG, PDF and tiles."""

import contextlib
import dataclasses
import io
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence

import matplotlib.figure
import matplotlib.style
import numpy as np
import numpy.typing as npt
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.lines import Line2D
from PIL import Image

from weak_disentangle import files
from weak_disentangle.errors import warn
from weak_disentangle.report import pictures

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

Box = tuple[int, int, int, int]  # Left, top, right and bottom, in pixels.


@dataclasses.dataclass(frozen=True)
class Figure:
    name: str  # Of its files.
    title: str
    caption: str
    panels: Sequence[Callable[[Axes], None]]
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    size: tuple[float, float] = (2.1, 1.7)  # Of one panel's axes, in inches.
    columns: int = 3
    legend: Mapping[str, tuple[str, str]] | None = None  # A colour and a marker, by label.
    beside: "Figure | None" = None  # The paper's, panel for panel.


@dataclasses.dataclass(frozen=True)
class Rendered:
    figure: Figure
    png: bytes
    pdf: bytes
    tiles: list[Image.Image]  # A panel each, which a page can reflow to any width.
    legend: Image.Image | None
    beside: "Rendered | None"

    def as_files(self) -> dict[str, bytes]:
        name, numbers = self.figure.name, files.to_csv(self.figure.header, self.figure.rows)
        own = {f"{name}.png": self.png, f"{name}.pdf": self.pdf, f"{name}.csv": numbers}
        return own | (self.beside.as_files() if self.beside else {})


def render(figure: Figure) -> Rendered:
    with style():
        sheet = matplotlib.figure.Figure(dpi=DPI)
        canvas = FigureCanvasAgg(sheet)
        cells, legend = _lay_out(sheet, figure)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        pdf = io.BytesIO()
        sheet.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    png, tiles = pictures.encoded(image, "PNG", dpi=(DPI, DPI)), list(map(image.crop, cells))
    beside = render(figure.beside) if figure.beside else None
    return Rendered(figure, png, pdf.getvalue(), tiles, legend and image.crop(legend), beside)


def _lay_out(sheet: matplotlib.figure.Figure, figure: Figure) -> tuple[list[Box], Box | None]:
    """Grows the sheet around the labels, however long. Returns the boxes of cells and legend."""
    sheet.set_size_inches(figure.size)
    axes = [sheet.add_axes((0, 0, 1, 1)) for _ in figure.panels]
    for ax, panel in zip(axes, figure.panels, strict=True):
        panel(ax)
    extents = np.array([box.extents for ax in axes if (box := ax.get_tightbbox())]) / DPI
    low = np.minimum(extents[:, :2].min(0), 0) - _PAD
    cell = np.ceil((np.maximum(extents[:, 2:].max(0), figure.size) + _PAD - low) * DPI) / DPI
    columns = min(figure.columns, len(axes))
    if len(axes) == 4 and columns == 3:
        columns = 2
    rows, strip = math.ceil(len(axes) / columns), np.zeros(2)
    if figure.legend:
        keys = [Line2D([], [], color=c, marker=m, ls="", ms=5) for c, m in figure.legend.values()]
        key = sheet.legend(keys, figure.legend, loc="lower center", ncols=3, borderaxespad=0.3)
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


def _pixels(left: float, top: float, right: float, bottom: float) -> Box:
    return round(left * DPI), round(top * DPI), round(right * DPI), round(bottom * DPI)


@contextlib.contextmanager
def style() -> Iterator[None]:
    """Our style, whatever matplotlibrc says, and one warning for all that the fonts lack."""
    installed = {font.name for font in font_manager.fontManager.ttflist}
    ours = _STYLE | {"font.family": ["DejaVu Sans", *(f for f in _WIDER_FONTS if f in installed)]}
    with matplotlib.style.context(ours, True), warnings.catch_warnings(record=True) as caught:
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

    def placed(position: npt.ArrayLike, value: npt.ArrayLike) -> tuple[npt.ArrayLike, ...]:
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
            offsets = np.linspace(-0.24, 0.24, len(values) + 2)[1:-1]
            size = 4 if len(values) < 12 else 2
            ax.plot(*placed(n + offsets, values), "o", color=colour, mew=0, ms=size, alpha=0.8)
        if len(values) > 1:
            ax.plot(*placed([n - 0.34, n + 0.34], [median] * 2), color="black", lw=1)
    if across:
        ax.set_ylim(len(groups) - 0.4, -0.6)
    else:
        ax.set_xlim(-0.6, len(groups) - 0.4)
    ax.grid(axis="x" if across else "y", color="#e6e6e6", lw=0.5)
    ax.set_axisbelow(True)


def scatter(ax: Axes, groups: Mapping[str, Sequence[Sequence[float | None]]]) -> None:
    """A dot for each (x, y), marked by the kind of supervision that is its group."""
    size = 2.5 if sum(map(len, groups.values())) > _MOST_DOTS else 4.5
    for kind, points in groups.items():
        colour, marker = MARKS[kind]
        ax.plot(*np.array(points, float).T, marker, color=colour, ms=size, mew=0.5, alpha=0.8)
    ax.locator_params(nbins=5)


def correlation(x: Sequence[float | None], y: Sequence[float | None]) -> float:
    """Pearson's, over the members that have both values, or NaN."""
    pairs = np.array([x, y], float)
    pairs = pairs[:, np.isfinite(pairs).all(0)]
    if pairs.shape[1] < 3 or np.ptp(pairs, axis=1).min() < 1e-12:
        return math.nan
    return float(np.corrcoef(pairs)[0, 1])
