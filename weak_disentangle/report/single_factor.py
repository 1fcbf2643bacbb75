"""Figures 3, 4 and 7 to 12: supervision on one factor at a time."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from weak_disentangle.report import drawing, paper
from weak_disentangle.report.drawing import MARKS, MOST_PANELS, Figure, short
from weak_disentangle.report.records import PROPERTIES
from weak_disentangle.report.study import SINGLE, Entry, Study, defined, group

_BOX_PLOTS = {"label": "08", "change": "09", "share": "10", "rank": "11", "intersection": "09b"}
_HEATMAP_TITLES = {3: "One factor supervised", 7: "The same, with no extra dense layer"}
_MOST_ANNOTATED = 12


def figures(study: Study) -> Iterator[Figure]:
    if kinds := experiments(study):
        yield _heatmaps(study, 3)
        plain = Study(study.record, [e for e in study.entries if not e.fields["model.extra_dense"]])
        if len(plain.sound) < len(study.sound) and experiments(plain):
            yield _heatmaps(plain, 7)
        if np.isfinite(correlations(study)).any():
            yield _correlations(study)
        yield from (_box_plots(study, kind) for kind in _BOX_PLOTS if kind in kinds)
    if both := [i for i in range(len(study.names)) if share_change(study, i)]:
        yield _share_change(study, both)


def experiments(study: Study) -> list[str]:
    """The kinds that the run tries on several factors, and has scores for."""
    tried = {entry.single for entry in study.entries if entry.single}
    several = [kind for kind in SINGLE if sum(kind == other for other, _ in tried) > 1]
    return [kind for kind in several if np.isfinite(heatmap(study, kind)).any()]


def heatmap(study: Study, kind: str) -> np.ndarray:
    """[scored factor, supervised factor]: the median over members, or NaN."""
    return _summarised(_cells(study, kind))[0]


def correlations(study: Study) -> np.ndarray:
    """[i, j]: of c(i) with r(j), over the members of the single-factor experiments."""
    entries = [entry for group in _singles(study).values() for entry in group]
    factors = range(len(study.names))
    c, r = ([[e.value(kind, i) for e in entries] for i in factors] for kind in PROPERTIES)
    return np.array([[drawing.correlation(x, y) for y in r] for x in c])


def share_change(study: Study, i: int) -> dict[str, list[Entry]]:
    """The members of figure 12 for factor i that have both scores, if the run tries "both"."""
    if not any(entry.single == ("both", i) for entry in study.entries):
        return {}
    groups = {
        kind: [e for e in study.supervised(kind, i) if None not in _point(e, i)]
        for kind in ("change", "share", "both")
    }
    groups = {kind: entries for kind, entries in groups.items() if entries}
    return groups if len(groups) > 1 else {}


def has_papers_factors(study: Study) -> bool:
    return tuple(study.names) == paper.FACTORS


def _singles(study: Study) -> dict[str, list[Entry]]:
    """The members of each single-factor experiment."""
    groups = group(study.sound, lambda entry: entry.single and entry.single[0])
    return {kind: groups[kind] for kind in SINGLE if kind in groups}


def _point(entry: Entry, i: int) -> list[float | None]:
    return [entry.value(kind, i) for kind in PROPERTIES]


def _cells(study: Study, kind: str) -> list[list[list[float]]]:
    factors = range(len(study.names))
    columns = [study.supervised(kind, j) for j in factors]
    return [[defined(e.value(SINGLE[kind][1], i) for e in x) for x in columns] for i in factors]


def _heatmaps(study: Study, number: int) -> Figure:
    kinds, names = experiments(study), study.names
    cells = {kind: _cells(study, kind) for kind in kinds}
    rows = [
        (kind, SINGLE[kind][1], names[j], names[i], len(x), *np.percentile(x, [50, 25, 75]))
        for kind in kinds
        for i, row in enumerate(cells[kind])
        for j, x in enumerate(row)
        if x
    ]
    header = ("supervision", "score", "supervised_factor", "scored_factor")
    side = min(0.38 * max(len(names), 4), 6)
    return Figure(
        f"figure_{number:02d}",
        f"Figure {number}. {_HEATMAP_TITLES[number]}",
        "A column is the supervised factor, and a row the scored one. The theory predicts that "
        "each row is highest on the diagonal. Grey cells have no score. A cell of several members "
        "holds their median, above their interquartile range.",
        [partial(_heatmap, k, "", names, *_summarised(cells[k])) for k in kinds],
        (*header, "members", "median", "first_quartile", "third_quartile"),
        rows,
        (side, side),
        beside=_published(number, kinds, header, side) if has_papers_factors(study) else None,
    )


def _summarised(cells: list[list[list[float]]]) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's median, and its interquartile range if it has several members. Else NaN."""
    quartiles = [[np.percentile(x or np.nan, [25, 50, 75]) for x in row] for row in cells]
    first, median, third = np.moveaxis(np.reshape(quartiles, (len(cells), len(cells), 3)), -1, 0)
    several = [[len(x) > 1 for x in row] for row in cells]
    return median, np.where(several, third - first, np.nan)


def _published(number: int, kinds: list[str], header: Sequence[str], side: float) -> Figure:
    tables, names = paper.HEATMAPS[number], paper.FACTORS
    panels = [partial(_heatmap, k, ": the paper", names, tables[k], None) for k in kinds]
    rows = [
        (kind, SINGLE[kind][1], names[j], names[i], value)
        for kind in kinds
        for (i, j), value in np.ndenumerate(tables[kind])
    ]
    name, title = f"figure_{number:02d}_paper", f"Figure {number} of the paper"
    caption = "Beside each is the paper's, on Shapes3D, redrawn from its numbers."
    return Figure(name, title, caption, panels, (*header, "value"), rows, (side, side))


def _heatmap(
    kind: str,
    source: str,
    names: Sequence[str],
    values: np.ndarray,
    ranges: np.ndarray | None,
    ax: Axes,
) -> None:
    _matrix(ax, names, values, ranges)
    title, score = SINGLE[kind]
    ax.set(title=title + source, xlabel="Supervised factor", ylabel=f"{score.capitalize()} of")


def _matrix(
    ax: Axes, names: Sequence[str], values: np.ndarray, ranges: np.ndarray | None, lowest: int = 0
) -> None:
    """Coloured from `lowest` to 1, and with `ranges` in brackets under the values."""
    colours = "RdBu_r" if lowest < 0 else "viridis"
    edges, count = np.arange(len(names) + 1) - 0.5, len(names)
    mesh = ax.pcolormesh(edges, edges, values, cmap=colours, clim=(lowest, 1))
    ax.set(facecolor="#dddddd", ylim=(count - 0.5, -0.5))
    drawing.name_ticks(ax, names)
    ax.set_yticks(range(count), map(short, names))
    ax.tick_params(length=0, labelsize=min(8, 330 / count))
    ax.spines[:].set_visible(False)
    if count > _MOST_ANNOTATED:
        ax.figure.colorbar(mesh, cax=ax.inset_axes((1.02, 0, 0.03, 1)))
        return
    for i, j in np.argwhere(np.isfinite(values)):
        light = np.dot(mesh.to_rgba(values[i, j])[:3], (0.3, 0.59, 0.11)) > 0.5
        write = partial(ax.text, ha="center", va="center", color="black" if light else "white")
        text = f"{values[i, j]:z.2f}".replace("-", "−")
        if ranges is None or np.isnan(ranges[i, j]):
            write(j, i, text, size=7.5, in_layout=False)
        else:
            write(j, i - 0.13, text, size=7.5, in_layout=False)
            write(j, i + 0.25, f"({ranges[i, j]:.2f})", size=5.5, in_layout=False)
    for i in range(count):
        ax.add_patch(Rectangle((i - 0.5, i - 0.5), 1, 1, fill=False, lw=0.8, clip_on=False))


def _correlations(study: Study) -> Figure:
    groups, names, matrix = _singles(study), study.names, correlations(study)

    def overview(ax: Axes) -> None:
        _matrix(ax, names, matrix, None, lowest=-1)
        ax.set(title="Correlation", xlabel="Restrictiveness of", ylabel="Consistency of")

    def scatter(i: int, ax: Axes) -> None:
        tail = f": correlation {matrix[i, i]:.2f}" if np.isfinite(matrix[i, i]) else ""
        _scatter(groups, i, short(names[i]) + tail, ax)

    side = min(0.38 * max(len(names), 5), 4.6)
    return Figure(
        "figure_04",
        "Figure 4. Consistency against restrictiveness",
        "A dot is a member. Neither score implies the other, so what correlation there is comes "
        "from the networks' inductive bias.",
        [overview, *(partial(scatter, i) for i in range(min(len(names), MOST_PANELS - 1)))],
        ("member", "supervision", "factor", *PROPERTIES, "correlation"),
        [
            (e.id, kind, name, *_point(e, i), None if np.isnan(matrix[i, i]) else matrix[i, i])
            for kind, entries in groups.items()
            for e in entries
            for i, name in enumerate(names)
        ],
        (side, side),
        columns=4,
        legend={kind: MARKS[kind] for kind in groups},
    )


def _scatter(groups: dict[str, list[Entry]], i: int, title: str, ax: Axes) -> None:
    drawing.scatter(ax, {kind: [_point(e, i) for e in found] for kind, found in groups.items()})
    ax.set(title=title, xlabel="Consistency", ylabel="Restrictiveness")


def _box_plots(study: Study, kind: str) -> Figure:
    (title, score), names, cells = SINGLE[kind], study.names, _cells(study, kind)
    lowest = min(0.9, *(value for row in cells for cell in row for value in cell))
    margin = 0.05 * (1 - lowest)

    def panel(i: int, ax: Axes) -> None:
        colours = [drawing.RED if j == i else drawing.GREY for j in range(len(names))]
        drawing.spread(ax, cells[i], colours)
        drawing.name_ticks(ax, names)
        ax.axvspan(i - 0.5, i + 0.5, color="#f3f3f3", lw=0, zorder=0)
        ax.set(title=short(names[i]), xlabel=f"{title} on", ylabel=score.capitalize())
        ax.set_ylim(lowest - margin, 1 + margin)

    number = _BOX_PLOTS[kind]
    remark = " The paper has no such figure for intersections." if kind == "intersection" else ""
    return Figure(
        f"figure_{number}",
        f"Figure {number.lstrip('0')}. {title} guarantees {score}",
        "Each panel scores one factor. The theory predicts that the members supervised on that "
        f"factor, in red on the shaded band, score highest. {drawing.SPREAD}{remark}",
        [partial(panel, i) for i in range(min(len(names), MOST_PANELS))],
        ("member", "supervised_factor", "scored_factor", score),
        [
            (entry.id, supervised, name, entry.value(score, i))
            for j, supervised in enumerate(names)
            for entry in study.supervised(kind, j)
            for i, name in enumerate(names)
        ],
        (max(2.1, 0.16 * len(names)), 1.3),
    )


def _share_change(study: Study, factors: list[int]) -> Figure:
    groups, names = {i: share_change(study, i) for i in factors}, study.names
    return Figure(
        "figure_12",
        "Figure 12. Share pairs, change pairs, and both",
        "A dot is a member, scored on the factor that it was supervised on. Share pairs guarantee "
        "consistency, change pairs restrictiveness, and both together the top right corner.",
        [partial(_scatter, groups[i], i, short(names[i])) for i in factors[:MOST_PANELS]],
        ("member", "supervision", "factor", *PROPERTIES),
        [
            (entry.id, kind, names[i], *_point(entry, i))
            for i in factors
            for kind, entries in groups[i].items()
            for entry in entries
        ],
        legend={kind: MARKS[kind] for kind in ("change", "share", "both")},
    )
