"""The verdict and the album as figures for a paper. The page shows the same as text and tables."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from PIL import Image, ImageOps

from weak_disentangle.probe.record import FactorVerdict, Verdict
from weak_disentangle.report import drawing
from weak_disentangle.report.album import Album, Arrangement
from weak_disentangle.report.drawing import BLUE, GREEN, GREY, MOST_PANELS, ORANGE, Figure, short
from weak_disentangle.report.kit.maps import album_picture
from weak_disentangle.scores.score import Score, score

_MARKS = {"accuracy": (BLUE, "o"), "pixels alone": (ORANGE, "s"), "ceiling": (GREEN, "D")}
_TILE = 128  # Pixels.


def of_verdict(verdict: Verdict, images: Album | None) -> list[Figure]:
    tested = [x for x in verdict["factors"] if x["accuracy"]["value"] is not None]
    found = [_accuracies(tested)] if tested else []
    if len(crossed := [x for x in tested if len(x.get("other_codes", ())) > 1][:MOST_PANELS]) > 1:
        found.append(_matrix(crossed))
    return [*found, _by_code(images)] if images and images["arrangements"] else found


def measures(factor: FactorVerdict) -> Iterator[tuple[str, Score]]:
    """Every figure of one factor that has a value, by name."""
    found = {"accuracy": factor["accuracy"], "pixels alone": factor["pixels"]}
    if reliability := factor.get("reliability"):
        found["ceiling"] = reliability["ceiling"]
        for who in ("between", "within", "overall"):
            agreement = reliability[who]
            found |= {
                f"alpha {who}": agreement["alpha"],
                f"agreement {who}": agreement["identical"],
            }
    if halves := factor.get("split_half"):
        found["split-half correlation"] = score(halves["correlation"])
        found["split-half reliability"] = score(halves["reliability"])
    return ((name, one) for name, one in found.items() if one["value"] is not None)


def _accuracies(factors: list[FactorVerdict]) -> Figure:
    shown = [dict(measures(factor)) for factor in factors[: 2 * MOST_PANELS]]
    marks = {name: mark for name, mark in _MARKS.items() if any(name in x for x in shown)}

    def panel(ax: Axes) -> None:
        for row, found in enumerate(shown):
            for n, (name, (colour, marker)) in enumerate(marks.items()):
                if one := found.get(name):
                    y = row + 0.22 * (n - (len(marks) - 1) / 2)
                    ax.plot(np.array([one["low"], one["high"]]), [y, y], color=colour, lw=1.2)
                    ax.plot(np.array(one["value"]), y, marker, color=colour, ms=4)
        ax.axvline(0.5, color=GREY, ls=":", lw=1)
        ax.set_yticks(range(len(shown)), [short(x["name"]) for x in factors[: len(shown)]])
        ax.set(ylim=(len(shown) - 0.5, -0.5), xlabel="Agreement with held-out judgements")
        ax.set_xlim(right=1.01)
        ax.xaxis.set_major_formatter(PercentFormatter(1, 0))

    return Figure(
        "accuracy",
        "Accuracy and reliability",
        "Each code's accuracy on held-out pairs, with its 95% interval. The ceiling is the most "
        "that any code could reach, given how well the judges agree. The dotted line is chance.",
        [panel],
        ("factor", "measure", "value", "low", "high"),
        [
            (x["name"], name, y["value"], y["low"], y["high"])
            for x in factors
            for name, y in measures(x)
        ],
        size=(3.0, 0.3 + 0.45 * len(shown)),
        legend=marks,
    )


def _matrix(factors: list[FactorVerdict]) -> Figure:
    names = [factor["name"] for factor in factors]
    values = np.array([[x["other_codes"][code]["value"] for x in factors] for code in names], float)

    def panel(ax: Axes) -> None:
        ax.imshow(np.abs(values - 0.5), cmap="Blues", vmin=0, vmax=0.5, aspect="auto")
        for (row, column), value in np.ndenumerate(values):
            colour, text = "white" if abs(value - 0.5) > 0.3 else "black", f"{value:.0%}"
            ax.text(column, row, text * (not np.isnan(value)), c=colour, ha="center", va="center")
        drawing.name_ticks(ax, names)
        ax.set_yticks(range(len(names)), list(map(short, names)))
        ax.set(xlabel="Held-out judgements of", ylabel="The code for")

    return Figure(
        "codes_against_factors",
        "Each code against each factor",
        "How often each code agrees with the held-out judgements of each factor. Chance is 50%.",
        [panel],
        ("code", "judgements_of", "value", "low", "high"),
        [
            (code, factor["name"], one["value"], one["low"], one["high"])
            for factor in factors
            for code, one in factor["other_codes"].items()
        ],
        size=(0.5 * len(names) + 0.3,) * 2,
    )


def _by_code(images: Album) -> Figure:
    def panel(one: Arrangement, ax: Axes) -> None:
        rows = zip(*one["columns"], strict=False)
        tiles = [[_square(album_picture(images, image)) for image in row] for row in rows]
        ax.imshow(np.vstack([np.hstack(row) for row in tiles]))
        ax.set_xticks(_TILE * (np.arange(len(one["headings"])) + 0.5), one["headings"], fontsize=7)
        ax.set(title=short(one["name"], 60), yticks=[], frame_on=False)

    return Figure(
        "images_by_code",
        "Images, by their codes",
        "For a ranked factor, images at even quantiles of its code. For a shared one, groups.",
        [partial(panel, one) for one in images["arrangements"][: MOST_PANELS // 2]],
        ("factor", "column", "heading", "image"),
        [
            (one["name"], n, heading, images["images"][str(row)]["name"])
            for one in images["arrangements"]
            for n, (heading, rows) in enumerate(
                zip(one["headings"], one["columns"], strict=True), 1
            )
            for row in rows
        ],
        size=(6.0, 1.8),
        columns=1,
    )


def _square(picture: Image.Image) -> np.ndarray:
    return np.asarray(ImageOps.pad(picture.convert("RGB"), (_TILE, _TILE), color="white"))
