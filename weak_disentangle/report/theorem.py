"""Theorem 1 in one figure: each guaranteed score against the distance from its premise."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from weak_disentangle.report import drawing
from weak_disentangle.report.curves import Series
from weak_disentangle.report.study import Study

_DISTANCES = {
    "distance/pairing": "Distance in pairing",
    "distance/premise": "Distance between whole examples",
}
_COLOURS = {"consistency": drawing.MARKS["share"], "restrictiveness": drawing.MARKS["change"]}
_MOST_PATHS = 60


def figure(study: Study, series: Mapping[str, Series]) -> drawing.Figure | None:
    """A path for each guarantee of each member, over its checkpoints. None if there is none."""
    paths: dict[tuple[str, str, str], np.ndarray] = {}  # (checkpoints, 4): step, score, distances.
    for entry in study.sound:
        for check in entry.checks:
            kind, factor = check["score"], study.names[check["factor"]]
            curves = [dict(series[entry.id].get(x, ())) for x in (f"{kind}/{factor}", *_DISTANCES)]
            if steps := sorted(set.intersection(*map(set, curves))):
                points = [[step, *(curve[step] for curve in curves)] for step in steps]
                paths[entry.id, kind, factor] = np.array(points)
    if not paths:
        return None
    shown = list(paths.items())[:_MOST_PATHS]

    def panel(column: int, title: str, ax: Axes) -> None:
        for (_, kind, _), path in shown:
            (colour, marker), x, y = _COLOURS[kind], path[:, column], path[:, 1]
            ax.plot(x, y, ".-", color=colour, lw=0.6, ms=2.5, alpha=0.5)
            ax.plot(x[0], y[0], "x", color=drawing.GREY, ms=4, mew=0.8)
            ax.plot(x[-1], y[-1], marker, color=colour, ms=4, mec="black", mew=0.4, zorder=3)
        ax.plot(0, 1, "*", color="black", ms=9, zorder=2)
        ax.set(xlabel=title, ylabel="Guaranteed score", xlim=(-0.06, 1.04), ylim=(-0.1, 1.06))

    legend = {kind: _COLOURS[kind] for _, kind, _ in paths}
    some = f" These are the first {len(shown)} of {len(paths)}." if len(shown) < len(paths) else ""
    return drawing.Figure(
        "theorem",
        "The theorem, over training",
        "A model that matches the supervised distribution must score 1: the star. Each path is one "
        f"guarantee of one member, from its first checkpoint to its last, which is outlined.{some}",
        [partial(panel, column, title) for column, title in enumerate(_DISTANCES.values(), 2)],
        ("member", "score", "factor", "step", "value", "pairing_distance", "premise_distance"),
        [(*key, int(step), *rest) for key, path in paths.items() for step, *rest in path.tolist()],
        (2.4, 2.0),
        legend=legend | {"untrained": (drawing.GREY, "x")},
    )
