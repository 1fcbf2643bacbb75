"""Training curves: every member's for the page, thinned to fit, and one member's as a figure."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from weak_disentangle.engine.curves import Point
from weak_disentangle.report import drawing
from weak_disentangle.report.drawing import MOST_PANELS, Figure, short
from weak_disentangle.report.records import PROPERTIES

Series = dict[str, np.ndarray]  # By name, such as "loss/generator": (points, 2), step and value.
_MOST_POINTS, _FEWEST_POINTS = 200, 8  # Of one curve.
_ALL_POINTS = 400_000  # Of a page, at about 7 bytes each.


def series(points: Sequence[Point]) -> Series:
    """From the points of curves.json."""
    found: dict[str, list[tuple[int, float]]] = {}
    for point in points:
        for name, value in point["values"].items():
            found.setdefault(name, []).append((point["step"], value))
    curves = {name: np.array(pairs, float) for name, pairs in found.items()}
    return {name: x for name, c in curves.items() if len(x := c[np.isfinite(c[:, 1])])}


def thin(curve: np.ndarray, most: int) -> np.ndarray:
    """At most `most` points: the two ends as they are, and means of neighbours between."""
    if len(curve) <= most:
        return curve
    inner = curve[1:-1]
    starts = np.linspace(0, len(inner), most - 1).astype(int)
    means = np.add.reduceat(inner, starts[:-1]) / np.diff(starts)[:, None]
    return np.concatenate([curve[:1], means, curve[-1:]])


def for_page(curves: Mapping[str, Series], chosen: str) -> dict[str, object]:
    """Per member, a list of [index into "names", index into "steps", values]."""
    lengths = np.array([len(curve) for member in curves.values() for curve in member.values()])
    most = _MOST_POINTS
    while most > _FEWEST_POINTS and np.minimum(lengths, most).sum() > _ALL_POINTS:
        most -= 4
    names: dict[str, int] = {}
    steps: dict[tuple[int, ...], int] = {}
    members: dict[str, object] = {}
    left = _ALL_POINTS
    for member in sorted(curves, key=lambda name: name != chosen):
        limit = _MOST_POINTS if member == chosen else most
        kept = {name: thin(curve, limit) for name, curve in curves[member].items()}
        if members and (left := left - sum(map(len, kept.values()))) < 0:
            break
        members[member] = [
            [
                names.setdefault(name, len(names)),
                steps.setdefault(tuple(curve[:, 0].round().astype(int).tolist()), len(steps)),
                [float(f"{value:.4g}") for value in curve[:, 1].tolist()],
            ]
            for name, curve in kept.items()
        ]
    return {"names": list(names), "steps": list(steps), "members": members}


def figure(curves: Series, member: str) -> Figure:
    """A panel for each loss, and one for each factor with its two scores."""
    marks = {"consistency": drawing.MARKS["share"], "restrictiveness": drawing.MARKS["change"]}
    panels: dict[str, dict[str, np.ndarray]] = {}
    for name, curve in curves.items():
        kind, _, rest = name.partition("/")
        panels.setdefault(rest if kind in PROPERTIES else f"{rest} {kind}", {})[kind] = curve

    def panel(title: str, ax: Axes) -> None:
        for kind, curve in panels[title].items():
            colour, marker = marks.get(kind, (drawing.GREY, "" if len(curve) > 1 else "o"))
            ax.plot(*curve.T, color=colour, marker=marker, ms=3, lw=1)
        ax.set(title=short(title, 30), xlabel="Step")
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        ax.locator_params(nbins=5)

    scored = any(name.startswith(PROPERTIES) for name in curves)
    return Figure(
        "curves",
        "Training curves",
        "",
        [partial(panel, title) for title in list(panels)[: 2 * MOST_PANELS]],
        ("member", "curve", "step", "value"),
        [(member, name, int(x), y) for name, curve in curves.items() for x, y in curve.tolist()],
        (2.1, 1.3),
        legend=marks if scored else None,
    )
