"""How well each factor was learned, from judgements about images that the fit never saw."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from weak_disentangle.backbones import thumbnail
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.probe import record, validation, wording
from weak_disentangle.probe.basis import Basis, Design, chunks
from weak_disentangle.probe.evidence import DIFFERENT, GREATER, LESS, SAME, Evidence
from weak_disentangle.probe.fitting import Fit, fit
from weak_disentangle.probe.gathering import gather
from weak_disentangle.probe.record import FactorVerdict, Verdict
from weak_disentangle.probe.validation import Trials, Validation, accuracy
from weak_disentangle.scores.score import Score, undefined

SHARES = (1 / 8, 1 / 4, 1 / 2)  # Of the judgements, for the learning curve.
LEARNED = 0.7  # The accuracy from which a factor is learned, and not just partly.
# Chance must lie this many 95% margins below an accuracy. With nothing to learn, a fluke between
# two folds counts once in each, which doubles the variance. So a test at 1% needs 2.33 √2 / 1.96.
CAUTION = 1.7
FEWEST_BY_LOT = 30  # With fewer, the accuracy is also taken on pairs that the page chose.
WORTHWHILE = 0.005  # A gain in accuracy, for twice the judgements.
MISTAKES = 12
DOUBTFUL = 0.2
ALIKE = 0.8  # Two codes of one factor, each from its own judgements, correlate at least so much.


def assess(
    name: str,
    design: Design,
    evidence: Evidence,
    fitted: Fit | None = None,
    images: Sequence[str] | None = None,
) -> FactorVerdict:
    """Cross-validates one factor. `fitted` is the fit to all of `evidence`; `images` are names."""
    fitted = fitted or fit(design, evidence)
    scored, notes = _choose_scored(evidence)
    curve = validation.cross_validate(design, scored, SHARES)
    baseline = None
    plain = [block for block in design.blocks if block in thumbnail.WIDTHS]
    if 0 < len(plain) < len(design.blocks):
        baseline = validation.cross_validate(design.only(plain), scored)[-1].trials
    found = _describe(name, scored, curve, baseline, fitted.doubt, images, notes)
    found["codes"] = list(range(fitted.weights.shape[1]))
    found["blocks"] = _block_shares(design, fitted.weights)
    return found


def of_codes(dataset: Dataset, codes: np.ndarray, owners: Sequence[int]) -> Verdict:
    """The verdict on any encoder's `codes` (N, D), by the images that `dataset` holds out."""
    rows, gathered = gather(dataset, dataset.supervision, np.arange(dataset.images.count))
    held = np.zeros(len(rows), bool) if dataset.held_out is None else dataset.held_out[rows]
    parts = (thumbnail.blocks(dataset.images.read(rows[part])) for part in chunks(len(rows)))
    small = np.concatenate([np.hstack(part) for part in parts])
    pixels = Basis.fit(small, thumbnail.WIDTHS).design(small)
    factors = []
    for k, evidence in gathered.items():
        columns = [column for column, owner in enumerate(owners) if owner == k]
        if not columns:
            continue
        own = np.asarray(codes[rows][:, columns], np.float32)
        on_codes = Basis.fit(own, {"codes": len(columns)}).design(own)
        train = evidence.take(~held[evidence.ends].any(axis=1))
        test = evidence.take(held[evidence.ends].all(axis=1))
        if evidence.ordered:  # The code may fall as the factor rises.
            own = on_codes.values @ fit(on_codes, train).weights
        trials, baseline = (
            validation.try_codes(each, test, evidence.lacks_different)
            for each in (own, pixels.values @ fit(pixels, train).weights)
        )
        doubt, names = fit(on_codes, evidence).doubt, image_names(dataset, rows)
        only = [Validation(trials, len(train))]
        found = _describe(dataset.factor_names[k], evidence, only, baseline, doubt, names, [])
        factors.append(found | {"codes": columns})
    return conclude(factors, codes[rows], rows)


def conclude(factors: list[FactorVerdict], codes: np.ndarray, rows: np.ndarray) -> Verdict:
    """`codes` (n, D) are those of the data set's `rows`, by which mistakes now name images."""
    for one in factors:
        for mistake in one["mistakes"]:
            mistake["rows"] = rows[mistake["rows"]].tolist()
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


def image_names(dataset: Dataset, rows: np.ndarray) -> list[str]:
    return [dataset.image_names[row] if dataset.image_names else f"image {row}" for row in rows]


def _choose_scored(evidence: Evidence) -> tuple[Evidence, list[str]]:
    """The page chooses pairs for being hard, so they would understate the accuracy."""
    if evidence.scored is None or evidence.scored.all():
        return evidence, []
    counts = np.bincount(evidence.answers[evidence.scored], minlength=4)
    if evidence.ordered:
        testable = counts[GREATER] + counts[LESS]
    else:
        testable = counts[SAME] if evidence.lacks_different else 2 * counts[[SAME, DIFFERENT]].min()
    if testable + len(evidence.labelled) >= FEWEST_BY_LOT:
        return evidence, [wording.by_lot(int(evidence.scored.sum()))]
    return dataclasses.replace(evidence, scored=None), [wording.STEERED]


def _describe(
    name: str,
    evidence: Evidence,
    curve: list[Validation],
    baseline: Trials | None,
    doubt: np.ndarray,
    images: Sequence[str] | None,
    notes: list[str],
) -> FactorVerdict:
    trials = curve[-1].trials
    score = accuracy(trials)
    status = _status(score)
    tested, useful = status != "untested", status in ("learned", "partly learned")
    found: FactorVerdict = {
        "name": name,
        "kind": "ordered" if evidence.ordered else "category",
        "codes": [],
        "judgements": len(evidence.pairs),
        "labels": len(evidence.labelled),
        "images": len(np.unique(evidence.ends)),
        "tested": len(trials.pairs),
        "status": status,
        "accuracy": score,
        "pixels": undefined("the codes read pixels") if baseline is None else accuracy(baseline),
        "agreement": validation.agreement(evidence),
        "more": _outlook(curve, status, len(evidence)),
        "curve": [_point(each) for each in curve] if tested and len(curve) > 1 else [],
        "blocks": {},
        "judges": _judges(evidence, trials),
        "mistakes": _mistakes(name, evidence, doubt, images) if useful else [],
        "headline": "",
        "sentences": [],
    }
    over_pixels = validation.lead(trials, baseline) if baseline and tested else None
    found["headline"] = wording.headline(found, evidence.lacks_different)
    found["sentences"] = wording.sentences(found, evidence, over_pixels) + notes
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


def _judges(evidence: Evidence, trials: Trials) -> list[record.JudgeRecord]:
    if evidence.judges is None:
        return []
    found: list[record.JudgeRecord] = []
    names, counts = np.unique(evidence.judges.astype(str), return_counts=True)
    for name, count in zip(names.tolist(), counts.tolist(), strict=True):
        credit = trials.credit[trials.judges == name]
        share = float(credit.mean()) if len(credit) >= validation.FEWEST else None
        if name:
            found.append({"name": name, "judgements": count, "accuracy": share})
    return found


def _mistakes(
    name: str, evidence: Evidence, doubt: np.ndarray, images: Sequence[str] | None
) -> list[record.Mistake]:
    found: list[record.Mistake] = []
    ends, count = evidence.ends, len(evidence.pairs)
    for i in np.argsort(-doubt, kind="stable")[: min(MISTAKES, np.sum(doubt >= DOUBTFUL))]:
        rows = ends[i].tolist() if i < count else [int(ends[i, 0])]
        names = [images[row] if images else f"image {row}" for row in rows]
        line = int(evidence.lines[i]) if i < count and evidence.lines is not None else 0
        judge = str(evidence.judges[i]) if i < count and evidence.judges is not None else ""
        found.append(
            {
                "line": line or None,
                "rows": rows,
                "images": names,
                "said": wording.said(name, names, evidence, i),
                "judge": judge or None,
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
