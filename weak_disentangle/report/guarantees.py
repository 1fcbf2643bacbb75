"""Which guarantees the calculus predicted, and which of them training reached."""

import dataclasses
import statistics
from collections import Counter
from collections.abc import Iterator

import numpy as np

from weak_disentangle.report import misses, single_factor
from weak_disentangle.report.records import Check
from weak_disentangle.report.study import SINGLE, Entry, Study, defined

_MOST_ROWS, _MOST_EXPLAINED = 100, 4


@dataclasses.dataclass(frozen=True)
class Cell:
    """One guarantee, over the members for which it was predicted."""

    state: str  # "reached", "partly", "missed" or "unknown"
    median: float | None
    reached: int
    members: int
    untrained: float | None
    trivial: bool  # The untrained encoders were past the threshold already.


@dataclasses.dataclass(frozen=True)
class Tally:
    state: str  # As a cell's.
    headline: str
    notes: list[str]
    rows: list[tuple[str, str, list[Cell | None]]]  # Supervision, score, and a cell per factor.


def tally(study: Study) -> Tally:
    checks = [check for entry in study.entries for check in entry.checks]
    counts = Counter(check["reached"] for check in checks)
    if not checks:
        return Tally("unknown", "No guarantee was predicted.", [*_unpredicted(study)], [])
    thresholds = sorted({x["threshold"] for e in study.entries if (x := e.scores["guarantees"])})
    headline = f"{counts[True]:,} of {len(checks):,} predicted guarantees reached."
    notes = [
        "The calculus predicts a score of 1 once the model matches the supervised distribution. "
        f"A guarantee counts as reached from {' or '.join(map(str, thresholds))}, for each member."
    ]
    if counts[False]:
        notes.append(
            f"{counts[False]:,} fell short. A miss means that training has not matched the "
            "distributions, or that the encoder does not invert the generator."
        )
        notes += _causes(study)
    if counts[None]:
        headline += f" {counts[None]:,} cannot be judged."
        notes.append(
            "A guarantee cannot be judged where the member diverged or has no scores yet, or "
            "where the score is undefined."
        )
    rows = list(_rows(study, thresholds[-1]))
    if len(rows) > _MOST_ROWS:
        notes.append(f"The table has the first {_MOST_ROWS} of {len(rows)} rows.")
    notes += [*_diagonals(study), *_unpredicted(study)]
    return Tally(_state(checks), headline, notes, rows[:_MOST_ROWS])


def exceptions(table: np.ndarray) -> tuple[int, list[tuple[int, int]]]:
    """How many rows of a heatmap can be judged, and (row, column) where a cell rivals the diagonal.

    A tie is an exception, as it is for the paper's one, in figure 3.
    """
    rows = [i for i, row in enumerate(table) if np.isfinite(row[i]) and np.isfinite(row).sum() > 1]
    others = np.where(np.eye(len(table), dtype=bool), np.nan, table)
    rivals = [(i, int(np.nanargmax(others[i]))) for i in rows]
    return len(rows), [(i, j) for i, j in rivals if table[i, j] >= table[i, i]]


def _causes(study: Study) -> Iterator[str]:
    """Why the first few members that missed a guarantee did so."""
    missed = [e for e in study.entries if any("cause" in check for check in e.checks)]
    for entry in missed[:_MOST_EXPLAINED]:
        sentences = " ".join(misses.explain(entry.scores, study.names))
        yield sentences if len(study.entries) == 1 else f"{entry.id}: {sentences}"


def _state(checks: list[Check]) -> str:
    outcomes = {check["reached"] for check in checks}
    if True in outcomes:
        return "reached" if len(outcomes) == 1 else "partly"
    return "missed" if False in outcomes else "unknown"


def _rows(study: Study, threshold: float) -> Iterator[tuple[str, str, list[Cell | None]]]:
    for variant, part in study.variants().items():
        found: dict[tuple[str, str], dict[int, list[Check]]] = {}
        for entry in part.entries:
            for check in entry.checks:
                label = ", ".join(filter(None, [variant, _label(entry, check, study.names)]))
                row = found.setdefault((label, check["score"]), {})
                row.setdefault(check["factor"], []).append(check)
        for (label, score), row in found.items():
            factors = range(len(study.names))
            yield label, score, [_cell(row[i], threshold) if i in row else None for i in factors]


def _label(entry: Entry, check: Check, names: list[str]) -> str:
    """Members supervised on one factor each share a row, with a cell for that factor."""
    if entry.single and entry.single[1] == check["factor"]:
        kind = entry.single[0]
        return (SINGLE[kind][0] if kind in SINGLE else "Share and change") + " on that factor"
    return entry.supervision.describe(names)


def _cell(checks: list[Check], threshold: float) -> Cell:
    after, before = defined(c["value"] for c in checks), defined(c["untrained"] for c in checks)
    median, untrained = (statistics.median(x) if x else None for x in (after, before))
    reached = sum(bool(check["reached"]) for check in checks)
    trivial = untrained is not None and untrained >= threshold
    return Cell(_state(checks), median, reached, len(checks), untrained, trivial)


def _diagonals(study: Study) -> Iterator[str]:
    names = study.names
    for variant, part in study.variants().items():
        judged, faults = 0, []
        for kind in single_factor.experiments(part):
            table, (title, score) = single_factor.heatmap(part, kind), SINGLE[kind]
            count, beaten = exceptions(table)
            judged += count
            faults += [
                f"Exception: under {title.lower()}, the {score} of {names[i]} is "
                f"{table[i, i]:.3f} where it was supervised, and {table[i, j]:.3f} where "
                f"{names[j]} was."
                for i, j in beaten
            ]
        if judged:
            yield (
                f"{f'With {variant}, in' if variant else 'In'} {judged - len(faults)} of {judged} "
                "rows of the heatmaps, a factor scores highest where it was the one supervised."
            )
            yield from faults


def _unpredicted(study: Study) -> Iterator[str]:
    if not study.names:
        yield "This run has no named factors, so the calculus does not speak of it."
        return
    reasons = Counter(_why_none(entry) for entry in study.entries if not entry.checks)
    for why, count in reasons.items():
        whom = "" if count == len(study.entries) else f" for {count} of the members"
        yield f"Nothing is predicted{whom}: {why}."


def _why_none(entry: Entry) -> str:
    if entry.full == "none":
        return "there is no supervision"
    if entry.fields.get("supervision.noise"):
        return "the theorem assumes supervision without noise"
    if entry.scores["guarantees"] is None:
        return f"the method {entry.fields['method']} is not known to match distributions"
    return "the supervision guarantees no single factor"
