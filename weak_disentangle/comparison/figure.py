"""The comparison as a figure: a panel for each metric, and a line for each row."""

import io
from collections.abc import Sequence

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes

from weak_disentangle.comparison.rows import Row
from weak_disentangle.comparison.verdicts import is_accuracy
from weak_disentangle.report import drawing
from weak_disentangle.report.records import title_of
from weak_disentangle.report.study import group

MOST_ROWS, MOST_METRICS = 60, 6


def draw(rows: Sequence[Row], metrics: Sequence[str], statistic: str) -> tuple[bytes, bytes]:
    """As PNG and PDF."""
    shown, names = rows[:MOST_ROWS], metrics[:MOST_METRICS]
    caption = f"Dots are seeds. The {statistic} has its 95% interval, and the best a star."
    if any(map(is_accuracy, names)):
        caption += "\nAn accuracy's interval is over the test pairs."
    if len(shown) < len(rows) or len(names) < len(metrics):
        caption += f"\nThe first {len(shown)} rows and {len(names)} metrics: the table has all."
    lines: list[Row | str] = []  # A data set's name heads its rows.
    for data, block in group(shown, lambda row: row["data"]).items():
        lines += [data, *block]
    png, pdf = io.BytesIO(), io.BytesIO()
    with drawing.style():
        columns = max(len(names), 1)
        sheet = matplotlib.figure.Figure((1.9 * columns, 0.22 * len(lines)))
        margins = {"left": 0, "right": 1, "bottom": 0, "top": 1, "wspace": 0.15}
        axes = sheet.subplots(1, columns, squeeze=False, gridspec_kw=margins)[0]
        for ax, name in zip(axes, names, strict=False):
            _panel(ax, lines, name)
        axes[0].set_yticks(range(len(lines)), map(_label, lines))
        for line, label in zip(lines, axes[0].get_yticklabels(), strict=True):
            label.set_fontweight("bold" if isinstance(line, str) else "normal")
        axes[0].annotate(caption, (0, 0), (0, -24), "axes fraction", "offset points", va="top")
        box = sheet.get_tightbbox().padded(0.1)
        sheet.savefig(png, format="png", dpi=150, bbox_inches=box)
        sheet.savefig(pdf, format="pdf", bbox_inches=box, metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue()


def _label(line: Row | str) -> str:
    if isinstance(line, str):
        return drawing.short(line, 60)
    lost = f" ({line['diverged']} diverged)" if line["diverged"] else ""
    return drawing.short(line["setting"], 60) + lost


def _panel(ax: Axes, lines: Sequence[Row | str], name: str) -> None:
    """One call for each kind of mark, since Matplotlib takes a millisecond a call."""
    headings = [y for y, line in enumerate(lines) if isinstance(line, str)]
    ax.hlines(headings, 0, 1, "#f3f3f3", lw=15, transform=ax.get_yaxis_transform(), zorder=0)
    found = {
        y: line["metrics"][name]
        for y, line in enumerate(lines)
        if not isinstance(line, str) and name in line["metrics"]
    }
    dots = [
        (value, y + 0.6 * (n / (len(one["values"]) + 1) - 0.5))
        for y, one in found.items()
        for n, value in enumerate(one["values"], 1)
    ]
    ax.plot(*np.reshape(dots, (-1, 2)).T, "o", color=drawing.SKY, ms=3, mew=0)
    numbers = [(y, x["value"], x["low"], x["high"], x["best"]) for y, x in found.items()]
    y, value, low, high, best = np.array(numbers, float).reshape(-1, 5).T
    ax.hlines(y, low, high, "black", lw=1)
    ax.plot(value[best == 0], y[best == 0], "|", color="black", ms=8)
    ax.plot(value[best == 1], y[best == 1], "*", color=drawing.RED, ms=8)
    ax.set(title=drawing.short(title_of(name), 28), ylim=(len(lines) - 0.5, -0.5), yticks=[])
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=3)
    ax.grid(axis="x", color="#e6e6e6", lw=0.5)
    ax.set_axisbelow(True)
