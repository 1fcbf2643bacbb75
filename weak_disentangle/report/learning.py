"""What was learned from a user's own judgements: the learning curve, and a verdict without data."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, NullLocator, PercentFormatter

from weak_disentangle.probe.record import FactorVerdict, Verdict
from weak_disentangle.report import drawing
from weak_disentangle.report.curves import Series
from weak_disentangle.report.drawing import BLUE, GREY, MOST_PANELS, ORANGE, Figure, short
from weak_disentangle.report.records import PROPERTIES, title_of
from weak_disentangle.report.study import Entry, Study
from weak_disentangle.scores.score import Score

NAME = "learning_curve"
_KINDS = ("ranking_accuracy", *PROPERTIES)


def figures(study: Study, entry: Entry, verdict: Verdict | None, series: Series) -> list[Figure]:
    """Over the number of judgements where the method measured that, and else over training."""
    if factors := [one for one in (verdict["factors"] if verdict else ()) if one["curve"]]:
        return [_over_judgements(factors)]
    curves = [(kind, name) for name in study.names for kind in _KINDS if f"{kind}/{name}" in series]
    return [_over_steps(curves, series, entry.step)] if curves else []


def brief_verdict(study: Study, entry: Entry) -> tuple[str, list[str]]:
    """A headline and a sentence for each score, from scores.json alone."""
    if not entry.sound:
        why = "training diverged" if entry.status == "diverged" else "it has no checkpoint yet"
        return f"Nothing was learned: {why}.", []
    images = "the training images" if study.record["config"]["held_out"] == 0 else "unseen images"
    above, sentences = set(), []
    for k, name in enumerate(study.names):
        scores = list(_defined(entry, k))
        for kind, score, chance in scores:
            low, high = score["low"], score["high"]
            interval = "" if low is None else f" ({low:.2f} to {high:.2f})"
            found = f"{name}: {title_of(kind).lower()} {score['value']:.2f}{interval}"
            sentences.append(f"{found}, where chance is {chance} and the best is 1.")
            if low is not None and low > chance:
                above.add(name)
        if not scores:
            sentences.append(f"{name}: too few judgements could be tested.")
    return f"{len(above)} of {len(study.names)} factors score above chance on {images}.", sentences


def _defined(entry: Entry, k: int) -> Iterator[tuple[str, Score, float]]:
    """Factor k's scores, each with its chance level."""
    if (ranked := entry.scores.get("ranking_accuracy")) and ranked[k]["value"] is not None:
        yield "ranking_accuracy", ranked[k], 0.5
    for kind in PROPERTIES:
        if entry.value(kind, k) is not None:
            yield kind, entry.scores[kind][k], 0


def _over_judgements(factors: Sequence[FactorVerdict]) -> Figure:
    def panel(factor: FactorVerdict, ax: Axes) -> None:
        points = [(x["judgements"], x["value"], x["low"], x["high"]) for x in factor["curve"]]
        counts, value, low, high = np.array(points).T
        ax.fill_between(counts, low, high, color=BLUE, alpha=0.15, lw=0)
        ax.plot(counts, value, "o-", color=BLUE, ms=3.5, lw=1.2)
        if (pixels := factor["pixels"]["value"]) is not None:
            ax.plot(counts[-1], pixels, "s", color=ORANGE, ms=4.5)
        ax.axhline(0.5, color=GREY, ls=":", lw=1)
        ax.set(title=short(factor["name"], 30), xscale="log", ylim=(min(0.45, low.min()), 1.01))
        ax.set(xlabel="Judgements and labels" if factor["labels"] else "Judgements")
        ax.set(ylabel="Accuracy on unseen images")
        ax.set_xticks(counts, [f"{count:,.0f}" for count in counts])
        ax.xaxis.set_minor_locator(NullLocator())
        ax.yaxis.set_major_formatter(PercentFormatter(1, 0))

    marks = {"the codes": (BLUE, "o"), "pixels alone": (ORANGE, "s")}
    return Figure(
        NAME,
        "Would more judgements help?",
        "The accuracy when the fit is given fewer of the judgements, with its 95% interval. While "
        "the line still rises at its right end, more will help. The dotted line is chance.",
        [partial(panel, factor) for factor in factors[:MOST_PANELS]],
        ("factor", "judgements", "accuracy", "low", "high"),
        [
            (factor["name"], point["judgements"], point["value"], point["low"], point["high"])
            for factor in factors
            for point in factor["curve"]
        ],
        legend=marks if any(one["pixels"]["value"] is not None for one in factors) else None,
    )


def _over_steps(curves: Sequence[tuple[str, str]], series: Series, step: int) -> Figure:
    def panel(kind: str, name: str, ax: Axes) -> None:
        ax.plot(*series[f"{kind}/{name}"].T, "o-", color=BLUE, ms=3, lw=1.2)
        ax.axhline(0.5 if kind == "ranking_accuracy" else 0, color=GREY, ls=":", lw=1)
        ax.axvline(step, color=drawing.RED, lw=0.8)
        ax.set(title=short(name, 30), xlabel="Step", ylabel=title_of(kind))
        ax.set_ylim(top=1.02)
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))

    return Figure(
        NAME,
        "Would more training help?",
        "Scores at each checkpoint, on the held-out images if there are any. A line that falls "
        "means that the model has begun to memorise its judgements. The dotted line is chance, and "
        "the red one marks the weights that this page shows.",
        [partial(panel, *curve) for curve in curves[:MOST_PANELS]],
        ("factor", "score", "step", "value"),
        [(name, kind, int(x), y) for kind, name in curves for x, y in series[f"{kind}/{name}"]],
    )
