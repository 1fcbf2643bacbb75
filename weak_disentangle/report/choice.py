"""Which member the report shows in full."""

from typing import Any

from weak_disentangle.errors import unknown
from weak_disentangle.report.study import Entry, Study, defined


def choose(study: Study, asked: str | None, selection: Any) -> tuple[Entry, str]:
    """The member, and why it. `selection` is whatever selection.json holds, if anything."""
    entries = {entry.id: entry for entry in (*study.entries, *study.repeats)}
    if asked is not None:
        if asked not in entries:
            raise unknown("member", asked, entries)
        return entries[asked], "Named with --member."
    if len(entries) == 1:
        return study.entries[0], "The run's only member."
    if not study.sound:
        return study.entries[0], "The first member: none has scores."
    if best := _selected(study, selection):
        return entries[best], "The best in selection.json, ranked from pairs alone."
    entry, why = _best(study)
    if selection:
        why += " selection.json is out of date: run weak-disentangle select again."
    return entry, why


def _selected(study: Study, selection: Any) -> str | None:
    """The selection's best, if it ranked the very checkpoints that the run now has."""
    try:
        steps = {member["id"]: member["step"] for member in selection["models"]}
        current = selection["format"] == 1 and all(steps[e.id] == e.step for e in study.sound)
        return next(e.id for e in study.sound if current and e.id == selection["best"])
    except (KeyError, TypeError, StopIteration):
        return None


def _best(study: Study) -> tuple[Entry, str]:
    # A running member's scores are rough, and it has no samples yet.
    field = [entry for entry in study.sound if entry.status == "finished"] or study.sound
    best_of = "The best finished member" if len(field) < len(study.sound) else "The best"
    if kinds := list(study.measurable):
        best = max(field, key=lambda e: sum(defined(study.mean(e, k) for k in kinds)))
        return best, f"{best_of} by mean {' and '.join(kinds)}, which pairs can measure."
    if "ranking_accuracy" in study.metrics:
        best = max(field, key=lambda e: e.metric("ranking_accuracy") or 0)
        return best, f"{best_of} by ranking accuracy, which pairs can measure."
    return max(field, key=lambda e: e.step), "The furthest trained: no score ranks them."
