"""How well each factor was learned, from judgements about images that the fit never saw."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from weak_disentangle.judgements.judgements import LABEL, NO_REVIEW, Judgements
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe import record, validation, wording
from weak_disentangle.probe.basis import Design
from weak_disentangle.probe.joint import JointFit, in_threads
from weak_disentangle.probe.questions.base import JudgedFactor
from weak_disentangle.probe.record import FactorVerdict, Verdict
from weak_disentangle.probe.validation import Trials, Validation, accuracy
from weak_disentangle.scores.score import Score, undefined

SHARES = (1 / 8, 1 / 4, 1 / 2)  # Of the judgements, for the learning curve.
LEARNED = 0.7  # The accuracy from which a factor is learned, and not just partly.
# Chance must lie this many 95% margins below an accuracy. With nothing to learn, a fluke between
# two folds counts once in each, which doubles the variance. So a test at 1% needs 2.33 √2 / 1.96.
CAUTION = 1.7
FEWEST_AT_RANDOM = 30  # With fewer, the accuracy is also taken on pairs that the page chose.
WORTHWHILE = 0.005  # A gain in accuracy, for twice the judgements.
MISTAKES = 12
DOUBTFUL = 0.2
ALIKE = 0.8  # Two codes of one factor, each from its own judgements, correlate at least so much.


def assess(joint: JointFit, table: ImageTable) -> Verdict:
    factors = in_threads(functools.partial(_assess, joint, table), range(len(joint.factors)))
    numbers = itertools.count()
    for one, fit in zip(factors, joint.fits, strict=True):
        one["codes"] = [next(numbers) for _ in fit.weights.T]
    return conclude(factors, joint.design.values @ np.hstack(joint.weights))


def _assess(joint: JointFit, table: ImageTable, k: int) -> FactorVerdict:
    design, factor, fit, groups = joint.design, joint.factors[k], joint.fits[k], table.specimens
    testable, notes = _testable(factor)
    curve = validation.cross_validate(design, factor, testable, groups, SHARES)
    baseline = None
    if pixels := design.of_pixels():
        baseline = validation.cross_validate(pixels, factor, testable, groups)[-1].trials
    found = describe(factor, curve, baseline, fit.doubt, table)
    found["sentences"] += notes + [wording.NUMBERS_AS_NAMES] * factor.numbers_as_names
    found["blocks"] = _block_shares(design, fit.weights)
    return found


def conclude(factors: list[FactorVerdict], codes: np.ndarray) -> Verdict:
    """`codes` are (N, D)."""
    duplicates: list[record.Duplicate] = []
    learned = [one for one in factors if one["status"] in ("learned", "partly learned")]
    for a, b in itertools.combinations(learned, 2):
        correlation = _correlation(codes[:, a["codes"]], codes[:, b["codes"]])
        if abs(correlation) >= ALIKE:
            names = [a["name"], b["name"]]
            sentence = wording.duplicate(a["name"], b["name"], correlation)
            duplicates.append({"factors": names, "correlation": correlation, "sentence": sentence})
    return {
        "version": record.VERSION,
        "summary": wording.summary(factors),
        "factors": factors,
        "duplicates": duplicates,
    }


def _testable(factor: JudgedFactor) -> tuple[Judgements, list[str]]:
    """First answers to random pairs. Those chosen for being hard would understate the accuracy."""
    rows = factor.judgements.as_first()
    if rows.at_random.all():
        return rows, []
    drawn = rows.take(rows.at_random)
    blind = np.zeros((rows.images.max() + 1, 1))
    trials = validation.try_codes(factor, [(blind, drawn)], np.arange(len(blind)))
    if validation.balanced_count(trials) >= FEWEST_AT_RANDOM:
        return drawn, [wording.at_random(len(drawn.pairs))]
    return rows, [wording.MOSTLY_CHOSEN]


def describe(
    factor: JudgedFactor,
    curve: list[Validation],
    baseline: Trials | None,
    doubt: np.ndarray,
    table: ImageTable,
) -> FactorVerdict:
    name, rows = factor.name, factor.judgements
    trials = curve[-1].trials
    score = accuracy(trials)
    status = _status(score)
    tested, useful = status != "untested", status in ("learned", "partly learned")
    found: FactorVerdict = {
        "name": name,
        "kind": factor.question.kind,
        "codes": [],
        "judgements": len(rows.pairs),
        "labels": len(rows.labelled),
        "images": len(np.unique(rows.images)),
        "tested": len(trials.pairs),
        "status": status,
        "accuracy": score,
        "pixels": undefined("the codes read pixels") if baseline is None else accuracy(baseline),
        "agreement": validation.agreement(factor),
        "more": _outlook(curve, status, len(rows)),
        "curve": [_point(each) for each in curve] if tested and len(curve) > 1 else [],
        "blocks": {},
        "judges": _judges(rows, trials),
        "mistakes": _mistakes(rows, doubt, table.names) if useful else [],
        "headline": "",
        "sentences": [],
    }
    over_pixels = validation.lead(trials, baseline) if baseline and tested else None
    found["headline"] = wording.headline(found, rows)
    found["sentences"] = wording.sentences(found, rows, over_pixels)
    return found


def _status(score: Score) -> record.Status:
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
        return "unlikely" if count >= 500 else "unknown"
    quarter, half, whole = (each.trials for each in curve[-3:])
    gain, error = validation.lead(whole, quarter)
    rising = validation.implied_gain(whole, half) > WORTHWHILE or gain - 2 * error > WORTHWHILE
    return "likely" if rising and whole.credit.mean() < 0.99 else "unlikely"


def _point(found: Validation) -> record.CurvePoint:
    score = accuracy(found.trials)
    value, low, high = (score[key] or 0.0 for key in ("value", "low", "high"))
    return {"judgements": round(found.size), "value": value, "low": low, "high": high}


def _block_shares(design: Design, weights: np.ndarray) -> dict[str, float]:
    """By the standard deviation of what each block adds to the codes."""
    parts = np.array([(design.values[:, b] @ weights[b]).std() for b in design.blocks.values()])
    return dict(zip(design.blocks, (parts / (parts.sum() or 1)).tolist(), strict=True))


def _judges(rows: Judgements, trials: Trials) -> list[record.JudgeRecord]:
    found: list[record.JudgeRecord] = []
    names, counts = np.unique(rows.judges.astype(str), return_counts=True)
    for name, count in zip(names.tolist(), counts.tolist(), strict=True):
        credit = trials.credit[trials.judges == name]
        share = float(credit.mean()) if len(credit) >= validation.FEWEST else None
        if name:
            found.append({"name": name, "judgements": count, "accuracy": share})
    return found


def _mistakes(rows: Judgements, doubt: np.ndarray, names: Sequence[str]) -> list[record.Mistake]:
    """A row that has been reviewed is not asked about again."""
    doubt, found = np.where(rows.before_review == NO_REVIEW, doubt, 0), list[record.Mistake]()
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


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Pearson's for two codes. For groups of codes, the root of Escoufier's RV coefficient."""
    a, b = (x - x.mean(axis=0, dtype=np.float64) for x in (a, b))
    scale = np.linalg.norm(a.T @ a) * np.linalg.norm(b.T @ b)
    cross = a.T @ b
    return float((cross.item() if cross.size == 1 else np.linalg.norm(cross)) / np.sqrt(scale or 1))


def of_codes(*arguments: object) -> Verdict:
    from weak_disentangle.probe import other_codes

    return other_codes.of_codes(*arguments)  # type: ignore[arg-type]
