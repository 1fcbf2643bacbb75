"""A comparison of groups for a paper: its figures, and its methods and results in words."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from weak_disentangle import __version__
from weak_disentangle.io.text import counted
from weak_disentangle.probe.contrast.record import Contrasts
from weak_disentangle.report import drawing
from weak_disentangle.report.drawing import BLUE, GREY, ORANGE, Figure, short
from weak_disentangle.report.kit.citations import cite
from weak_disentangle.report.kit.methods import listing

_BOUNDS = ("value", "low", "high")


def intervals(found: Contrasts, name: str) -> Figure:
    contrasts = found["contrasts"]
    marks = {"codes and judgements": (BLUE, "o"), "judgements alone": (ORANGE, "s")}
    joint, alone = (
        np.array([[dict(x)[key] for key in _BOUNDS] for x in each], float)
        for each in (contrasts, [one["alone"] for one in contrasts])
    )

    def panel(ax: Axes) -> None:
        places = np.arange(len(contrasts))
        for shift, bounds, (colour, marker) in zip(
            (-1, 1), (joint, alone), marks.values(), strict=True
        ):
            ax.hlines(places + 0.14 * shift, bounds[:, 1], bounds[:, 2], color=colour, lw=1.4)
            ax.plot(bounds[:, 0], places + 0.14 * shift, marker, color=colour, ms=4.5)
        ax.axvline(0.5, color=GREY, ls=":", lw=1)
        ax.set_yticks(places, [f"{short(x['a'])} against {short(x['b'])}" for x in contrasts])
        reach = min(0.5, np.abs(np.concatenate([joint, alone]) - 0.5).max() + 0.05)
        ax.set(xlim=(0.5 - reach, 0.5 + reach), ylim=(len(places) - 0.5, -0.5))
        ax.set(xlabel=f"Pairs in which the first has more {short(found['factor'], 30)}")
        ax.xaxis.set_major_formatter(PercentFormatter(1))

    return Figure(
        name,
        f"{found['factor']} by {found['by']}",
        " ".join(found["sentences"]),
        [panel],
        ("a", "b", *_BOUNDS, "p", *(f"alone_{key}" for key in _BOUNDS), "judgements"),
        [
            (one["a"], one["b"], *ours, one["p"], *theirs, one["judgements"])
            for one, ours, theirs in zip(contrasts, joint.tolist(), alone.tolist(), strict=True)
        ],
        size=(3.0, 0.3 + 0.4 * len(contrasts)),
        legend=marks,
    )


def codes(found: Contrasts, by_group: Mapping[str, Mapping[str, float]], name: str) -> Figure:
    """`by_group` has each specimen's mean code."""

    def panel(ax: Axes) -> None:
        values = [list(specimens.values()) for specimens in by_group.values()]
        drawing.spread(ax, values, [BLUE] * len(values), across=True)
        ax.set_yticks(range(len(values)), [f"{short(k)} ({len(x):,})" for k, x in by_group.items()])
        ax.set(xlabel=f"A specimen's mean code for {short(found['factor'], 30)}")

    return Figure(
        name,
        f"The codes by {found['by']}",
        "The codes describe the groups and test nothing: they are not corrected for any bias.",
        [panel],
        ("group", "specimen", "code"),
        [(group, *each) for group, specimens in by_group.items() for each in specimens.items()],
        size=(3.0, 0.3 + 0.45 * len(by_group)),
    )


def paragraphs(found: Contrasts) -> str:
    """Methods, results and limits, as plain text."""
    factor, by, within = found["factor"], found["by"], found["within"]
    groups = listing(
        [
            f"{x['name']} ({counted(x['specimens'], 'specimen')}, {counted(x['images'], 'image')})"
            for x in found["groups"]
        ]
    )
    judgements = counted(sum(one["judgements"] for one in found["contrasts"]), "judgement")
    methods = [
        f"We compared {factor} by {by}, between {groups}.",
        f"The estimate is the probability that an image of a random specimen of one group is "
        f"judged to have more {factor} than one of the other"
        + (f" with the same {within}" if within else "")
        + ", a tie counting half. Specimens were weighted equally.",
        f"It combines the codes of all images with {judgements} of random pairs across the groups, "
        f"by prediction-powered inference ({cite('angelopoulos2023prediction')}): the judgements "
        "correct any bias of the codes, and each pair was predicted by codes fitted without it. "
        "First answers were used, before any review.",
        f"Intervals are at {found['level']:.0%}, from a variance clustered by both specimens of a "
        f"pair ({cite('aronow2015cluster')}), with corrections for few specimens.",
    ]
    if found["comparisons"] > 1:
        methods.append(
            f"Intervals and p-values are Bonferroni-corrected for {found['comparisons']} "
            "comparisons."
        )
    methods.append(f"We used {cite('weak_disentangle')} {__version__}.")
    results = [f"{one['headline']} {one['sentences'][0]}" for one in found["contrasts"]]
    results += [f"{x['a']} and {x['b']} were not compared. {x['why']}" for x in found["unanswered"]]
    notes = ["Notes", *found["sentences"][1:], *found["warnings"]]
    sections = ["Methods", " ".join(methods)], ["Results", *results], notes
    return "\n\n".join("\n".join(section) for section in sections) + "\n"
