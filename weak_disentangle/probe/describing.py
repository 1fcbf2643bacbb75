"""From one factor's tested pairs to the figures of its verdict."""

import hashlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from weak_disentangle.judgements.judgements import LABEL, NO_REVIEW, Judgements
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe import judges, record, reliability, validation, wording
from weak_disentangle.probe.orders import IMPLIED
from weak_disentangle.probe.questions.base import JudgedFactor
from weak_disentangle.probe.record import DOUBTFUL, USEFUL, FactorVerdict
from weak_disentangle.probe.validation import Trials, Validation, accuracy
from weak_disentangle.scores.score import Score, undefined

LEARNED = 0.7  # The accuracy from which a factor is learned, and not just partly.
# Chance must lie this many 95% margins below an accuracy. With nothing to learn, a fluke between
# two folds counts once in each, which doubles the variance. So a test at 1% needs 2.33 √2 / 1.96.
CAUTION = 1.7
WORTHWHILE = 0.005  # A gain in accuracy, for twice the judgements.
TOO_EARLY = 100  # With fewer judgements, a flat curve says nothing.
HOPELESS = 500  # With so many, a factor that is not learned is unlikely to be.
MISTAKES = 12
MOST_TESTS = 2000  # That the verdict lists.


def describe(
    factor: JudgedFactor,
    curve: list[Validation],
    baseline: Trials | None,
    doubt: np.ndarray,
    table: ImageTable,
    backwards: Sequence[str] = (),
) -> FactorVerdict:
    """All but the sentences. The `curve` ends with the fits to every training row."""
    rows, trials = factor.judgements, curve[-1].trials
    score, agreement = (
        accuracy(trials),
        reliability.of_judges(rows.take(rows.asked != IMPLIED), factor.question.kind == "ordered"),
    )
    status = status_of(score)
    # A row that has been reviewed is not asked about again.
    given = rows.asked != IMPLIED
    doubt = np.where(given & (rows.before_review == NO_REVIEW) & (status in USEFUL), doubt, 0)
    found: FactorVerdict = {
        "name": factor.name,
        "kind": factor.question.kind,
        "codes": [],
        "judgements": len(rows.pairs) - int(np.sum(~given)),
        "labels": len(rows.labelled),
        "images": len(np.unique(rows.images)),
        "tested": len(trials.pairs),
        "status": status,
        "accuracy": score,
        "pixels": undefined("the codes read pixels") if baseline is None else accuracy(baseline),
        "agreement": agreement["overall"]["identical"],
        "reliability": agreement,
        "more": _outlook(curve, status, len(rows)),
        "curve": list(map(_point, curve)) if status != "untested" and len(curve) > 1 else [],
        "blocks": {},
        "judges": judges.records(rows, trials, list(backwards)),
        "mistakes": _mistakes(rows, doubt, table.names),
        "doubtful": int(np.sum(doubt >= DOUBTFUL)),
        "headline": "",
        "sentences": [],
    }
    if status != "untested":
        found["tests"] = _tests(trials, table.names)
        if baseline:
            found["sentences"] = [
                wording.pixels(found["pixels"], *validation.lead(trials, baseline))
            ]
    if table.specimen:
        specimens = table.specimens[trials.pairs]
        found["specimens"] = len(np.unique(table.specimens[rows.images]))
        found["within_specimens"] = accuracy(trials.take(specimens[:, 0] == specimens[:, 1]))
    return found


def status_of(score: Score) -> record.Status:
    value, low = score["value"], score["low"]
    if value is None or low is None:
        return "untested"
    if value - CAUTION * (value - low) <= 0.5:
        return "not learned"
    return "learned" if value >= LEARNED else "partly learned"


def _outlook(curve: list[Validation], status: record.Status, count: int) -> record.Outlook:
    """By what the last doublings of the judgements gained."""
    if status == "untested" or len(curve) < 3:
        return "unknown"
    if status == "not learned":
        return "unlikely" if count >= HOPELESS else "unknown"
    quarter, half, whole = (each.trials for each in curve[-3:])
    gain, error = validation.lead(whole, quarter)
    rising = validation.implied_gain(whole, half) > WORTHWHILE or gain - 2 * error > WORTHWHILE
    return "likely" if (rising or count < TOO_EARLY) and whole.credit.mean() < 0.99 else "unlikely"


def _point(found: Validation) -> record.CurvePoint:
    score = accuracy(found.trials)
    value, low, high = (score[key] or 0.0 for key in ("value", "low", "high"))
    return {"judgements": round(found.size), "value": value, "low": low, "high": high}


def _mistakes(rows: Judgements, doubt: np.ndarray, names: Sequence[str]) -> list[record.Mistake]:
    found: list[record.Mistake] = []
    for i in np.argsort(-doubt, kind="stable")[: min(MISTAKES, np.sum(doubt >= DOUBTFUL))]:
        images = rows.images[i, : 1 if rows.relations[i] == LABEL else 2].tolist()
        found.append(
            {
                "line": int(rows.lines[i]) or None,
                "rows": images,
                "images": [names[image] for image in images],
                "said": wording.said(rows, i, names),
                "judge": rows.judges[i] or None,
                "probability": float(doubt[i]),
            }
        )
    return found


def _tests(trials: Trials, names: Sequence[str]) -> record.Tests:
    """A judgement has the same key in every run on its file, whatever rows are added."""
    seen, keys = Counter[str](), []
    for (a, b), yes, judge in zip(trials.pairs, trials.yes, trials.judges, strict=True):
        said = ascii((names[a], names[b], bool(yes), str(judge)))
        keys.append(hashlib.sha1(f"{said}{seen[said]}".encode()).hexdigest()[:10])
        seen[said] += 1
    kept = trials.take(np.argsort(keys)[:MOST_TESTS])
    return {
        "keys": sorted(keys)[:MOST_TESTS],
        "groups": kept.groups.tolist(),
        "credit": kept.credit.round(4).tolist(),
        "sides": kept.sides.astype(int).tolist(),
    }
