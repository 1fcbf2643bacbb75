"""Finds trials that are one result seen twice, and so are no further evidence."""

from collections import Counter
from collections.abc import Sequence

from weak_disentangle.comparison.trials import Trial
from weak_disentangle.report.study import group
from weak_disentangle.scores.consistency import CONSTANT


def without_copies(trials: Sequence[Trial]) -> tuple[list[Trial], list[str]]:
    """Each result once, from the copy that has the most scores, and warnings of the others."""
    kept: list[Trial] = []
    copies, seedless = Counter[tuple[str, str]](), Counter[str]()
    for same in group(trials, Trial.setting).values():
        distinct: list[Trial] = []
        for trial in sorted(same, key=lambda one: -len(one.scores)):
            first = next((one for one in distinct if _repeats(trial, one)), None)
            if first is None:
                distinct.append(trial)
            elif trial.seed is not None and trial.seed == first.seed:
                copies[trial.source, first.source] += 1
            else:
                seedless[trial.source] += 1
        kept += [trial for trial in same if trial in distinct]
    warnings = [
        f"{source} repeats {count} of the members of {first}. They count once."
        for (source, first), count in copies.items()
    ]
    return kept, warnings + [
        f"{count} of the results in {source} equal another seed's exactly, so the seed changes "
        "nothing there. They count once."
        for source, count in seedless.items()
    ]


def _repeats(trial: Trial, other: Trial) -> bool:
    """Of two trials of one setting. `other` has at least as many scores."""
    if trial.status != other.status:
        return False
    agree = all(
        score["value"] == other.scores[name]["value"]
        for name, score in trial.scores.items()
        if name in other.scores
    )
    if trial.seed is not None and trial.seed == other.seed:
        trained = None if agree else trial.as_trained()
        return agree or (bool(trained) and trained == other.as_trained())
    # Seeds that diverge or collapse look alike too, and each of them is a failure of its own.
    collapsed = any(score.get("why") == CONSTANT for score in trial.scores.values())
    measured = any(score["value"] is not None for score in trial.scores.values())
    return agree and measured and not collapsed
