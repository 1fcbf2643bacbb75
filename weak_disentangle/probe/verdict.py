"""How well each factor was learned, from judgements about images that the fit never saw."""

import dataclasses
import functools
import itertools
from typing import NamedTuple

import numpy as np

from weak_disentangle.judgements.judgements import Judgements
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe import advice, judges, matched, record, reliability, separation, wording
from weak_disentangle.probe.basis import Design
from weak_disentangle.probe.describing import describe, status_of
from weak_disentangle.probe.joint import JointFit, in_threads
from weak_disentangle.probe.lookalikes import Groupings
from weak_disentangle.probe.questions.base import JudgedFactor
from weak_disentangle.probe.record import USEFUL, FactorVerdict, Verdict
from weak_disentangle.probe.separation import Preference
from weak_disentangle.probe.testable import testable
from weak_disentangle.probe.validation import (
    FEWEST_GROUPS,
    CrossValidation,
    Trials,
    accuracy,
    cross_validate,
    lead,
    mean_and_error,
    try_codes,
)

SHARES = (1 / 8, 1 / 4, 1 / 2)  # Of the judgements, for the learning curve.
ALIKE = 0.8  # Two codes of one factor, each from its own judgements, correlate at least so much.
DROP = 0.05  # In accuracy, that matters once look-alikes are kept apart.
ALL_PAIRS = 12  # Of more factors, only those whose codes correlate by `RELATED` are set against
RELATED = 0.4  # each other.
_SHOWN = 6  # Sets of look-alikes, and images of each.
_MOST_TO_SPLIT = 5000  # Rows. Halves of more agree almost perfectly.


class _Assessed(NamedTuple):
    verdict: FactorVerdict
    notes: list[str]
    preferences: dict[int, Preference]  # Against each other factor.


def assess(joint: JointFit, table: ImageTable, groupings: Groupings) -> Verdict:
    codes = [joint.design.values @ fit.weights for fit in joint.fits]
    correlations = np.array([[correlation(a, b) for b in codes] for a in codes])
    related = (np.abs(correlations) > RELATED) | (len(codes) <= ALL_PAIRS)
    one = functools.partial(_assess, joint, joint.design.of_pixels(), table, groupings, related)
    assessed = in_threads(one, range(len(codes)))

    pairs: list[record.FactorPair] = []
    useful = [k for k, each in enumerate(assessed) if each.verdict["status"] in USEFUL]
    for j, k in itertools.combinations(useful, 2):
        if related[j, k]:
            z = separation.told_apart(assessed[j].preferences[k], assessed[k].preferences[j])
            names, apart = [joint.factors[i].name for i in (j, k)], z > separation.SURE
            value = float(correlations[j, k])
            sentence = wording.pair(names, value, apart, abs(value) >= ALIKE)
            pairs.append(
                {
                    "factors": names,
                    "correlation": value,
                    "sentence": sentence,
                    "z": z,
                    "told_apart": apart,
                }
            )
    numbers = itertools.count()
    for (found, notes, _), factor, fit in zip(assessed, joint.factors, joint.fits, strict=True):
        found["codes"] = [next(numbers) for _ in fit.weights.T]
        advice.put_in_words(found, factor.judgements, table, pairs, notes)
    verdict = conclude([each.verdict for each in assessed], table, pairs)
    if (sets := groupings.sets()) and not table.specimen:
        rows, count = [each[:_SHOWN].tolist() for each in sets[:_SHOWN]], sum(map(len, sets))
        verdict["lookalikes"] = {
            "images": count,
            "sets": len(sets),
            "rows": rows,
            "names": [[table.names[row] for row in each] for each in rows],
            "sentence": wording.lookalikes(
                count, len(sets), [table.names[i] for i in rows[0]], groupings.kinds is not None
            ),
        }
    return verdict


def conclude(
    factors: list[FactorVerdict], table: ImageTable, pairs: list[record.FactorPair]
) -> Verdict:
    return {
        "version": record.VERSION,
        "summary": wording.summary(factors, table),
        "factors": factors,
        "duplicates": [x for x in pairs if not x["told_apart"] and abs(x["correlation"]) >= ALIKE],
        "pairs": pairs,
        "specimen": table.specimen,
        "ignored": list(table.ignore),
    }


def correlation(a: np.ndarray, b: np.ndarray) -> float:
    """Pearson's for two codes. For groups of codes, the root of Escoufier's RV coefficient."""
    a, b = (x - x.mean(axis=0, dtype=np.float64) for x in (a, b))
    scale = np.linalg.norm(a.T @ a) * np.linalg.norm(b.T @ b)
    cross = a.T @ b
    return float((cross.item() if cross.size == 1 else np.linalg.norm(cross)) / np.sqrt(scale or 1))


def _assess(
    joint: JointFit,
    pixels: Design | None,
    table: ImageTable,
    groupings: Groupings,
    related: np.ndarray,
    k: int,
) -> _Assessed:
    factor, fit, others = joint.factors[k], joint.fits[k], np.flatnonzero(related[k]).tolist()
    rows, notes = testable(factor)
    held, lookalikes = _held_out(joint, k, rows, groupings, others)
    curve = held.curve(SHARES)
    plain = dataclasses.replace(factor, ends=None)
    baseline = _alone(pixels, plain, rows, held.groups) if pixels else None
    found = describe(factor, curve, baseline, fit.doubt, table, judges.reversed_judges(factor, fit))
    found["blocks"] = _block_shares(joint.design, joint.weights[k])
    if lookalikes:
        found["lookalikes"] = lookalikes
    if factor.ends is not None:
        found["ends"] = _check_ends(
            held, factor.ends, _alone(joint.design, plain, rows, held.groups)
        )

    # Chosen pairs count from here on: some were chosen to tell this factor from another.
    if not (everything := factor.judgements.as_first()).at_random.all() and len(rows) < len(
        everything
    ):
        broad = cross_validate(joint, k, everything, held.groups, others=others, quick=True)
    else:
        broad = held
    found["columns"], found["confounding"] = separation.check_columns(held, table), fit.confounding
    if found["status"] in USEFUL and any(check["inseparable"] for check in found["columns"]):
        found["status"] = "not learned"
    if found["status"] not in USEFUL:
        found["mistakes"], found["doubtful"] = [], 0
    elif len(factor.judgements) <= _MOST_TO_SPLIT:
        found["split_half"] = reliability.split_half(
            factor.judgements,
            factor.question.kind == "ordered",
            lambda half: joint.sample @ factor.fit(joint.design, half, fit).weights,
        )
    found["other_codes"] = {
        x.name: separation.accuracy_of(held, j) for j, x in enumerate(joint.factors)
    }
    found["consistency"] = matched.consistency(broad)
    found["restrictiveness"] = matched.restrictiveness(broad)
    preferences = {j: separation.preference(broad, j) for j in others if j != k}
    return _Assessed(
        found, notes + [wording.NUMBERS_AS_NAMES] * factor.numbers_as_names, preferences
    )


def _held_out(
    joint: JointFit, k: int, rows: Judgements, groupings: Groupings, others: list[int]
) -> tuple[CrossValidation, record.LookalikeCheck | None]:
    """The cross-validation that the headline rests on, and what look-alikes would add to it."""
    factor = joint.factors[k]
    full = functools.partial(cross_validate, joint, k, rows, shares=SHARES, others=others)
    quick = functools.partial(cross_validate, joint, k, rows, quick=True)
    judged, ordered = np.unique(factor.judgements.images), factor.question.kind == "ordered"
    # Images that share a category look alike for that reason, so only their copies are kept apart.
    groups = groupings.lookalikes if ordered else groupings.copies
    held = full(groups)
    if groupings.declared:
        return held, None
    trials, count = held.trials(), len(np.unique(groups[judged]))
    together = quick(np.arange(len(groups))).trials() if count < 0.95 * len(judged) else trials
    if count < FEWEST_GROUPS <= len(judged) and not (ordered and _mean(trials) < 0.9):
        # A few distinct looks, as of a factor with five steps, are no specimens if a fit puts
        # each in its place without seeing it.
        return full(np.arange(len(groups))), None
    check = _compared(together, trials, 1.0)
    if ordered and status_of(accuracy(trials)) in USEFUL and groupings.kinds is not None:
        strict = quick(groupings.kinds).trials()
        if (stricter := _compared(together, strict, separation.SURE))["drops"] and stricter[
            "apart"
        ]["value"]:
            check = stricter
            if status_of(check["apart"]) == "not learned" and _mean(strict) < 0.65:
                held = full(groupings.kinds)
                check["apart"] = accuracy(held.trials())
    return held, check if check["drops"] or together is not trials else None


def _compared(together: Trials, apart: Trials, sure: float) -> record.LookalikeCheck:
    """A drop must be `sure` standard errors. It is taken on the pairs that both tested, if there
    are enough, since folds of kinds favour pairs of similar images, which are harder.
    """
    loose, strict = accuracy(together), accuracy(apart)
    drops = status_of(loose) in USEFUL and strict["value"] is None
    if status_of(loose) in USEFUL and not drops:
        keys = (x.pairs.astype(np.int64) @ [2**32, 2] + x.yes for x in (together, apart))
        _, first, second = np.intersect1d(*keys, return_indices=True)
        fall, error = mean_and_error(apart.groups, _mean(together) - apart.credit, apart.sides)
        if len(first) >= 40:
            fall, error = lead(apart.take(second), together.take(first))
            fall = -fall
        drops = min(fall, _mean(together) - _mean(apart)) > DROP and fall > sure * error
    return {"together": loose, "apart": strict, "drops": drops}


def _mean(trials: Trials) -> float:
    return float(trials.credit.mean()) if len(trials.credit) else 1.0


def _alone(design: Design, factor: JudgedFactor, rows: Judgements, groups: np.ndarray) -> Trials:
    """Of one factor, fitted by itself in another way, on the same folds."""
    unfitted = factor.fit(design, np.zeros(len(factor.judgements), bool))
    return cross_validate(JointFit(design, (factor,), (unfitted,)), 0, rows, groups).trials()


def _check_ends(held: CrossValidation, ends: np.ndarray, without: Trials) -> record.EndsCheck:
    factor = held.joint.factors[held.k]
    code = held.joint.design.values @ ends[:, None]
    # Their code is fitted to no judgement, so it can be tested on every pair.
    alone = accuracy(try_codes(factor, [(code, testable(factor)[0])], held.groups))
    check: record.EndsCheck = {"alone": alone, "without": accuracy(without), "effect": "untested"}
    if alone["low"] is not None and alone["high"] is not None:
        gains = _mean(held.trials()) > _mean(without) or check["without"]["value"] is None
        helped = "helped" if alone["low"] > 0.5 and gains else "did nothing"
        check["effect"] = "backwards" if alone["high"] < 0.5 else helped  # type: ignore[typeddict-item]
    return check


def _block_shares(design: Design, weights: np.ndarray) -> dict[str, float]:
    """By the standard deviation of what each block adds to the codes."""
    parts = np.array([(design.values[:, b] @ weights[b]).std() for b in design.blocks.values()])
    return dict(zip(design.blocks, (parts / (parts.sum() or 1)).tolist(), strict=True))
