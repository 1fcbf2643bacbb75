"""How each judge's answers sit with the codes, and who has the scale backwards."""

import dataclasses

import numpy as np

from weak_disentangle.judgements.judgements import GREATER, LESS, Judgements
from weak_disentangle.probe import validation
from weak_disentangle.probe.questions.base import Fit, JudgedFactor
from weak_disentangle.probe.record import JudgeRecord
from weak_disentangle.probe.validation import Trials

FEWEST = 12  # Of a judge's answers, to call them reversed.
SURE = 3.0  # Standard errors below chance.
MAJOR = 0.15  # A judge with this share of the rows may have turned the fit itself.
_MOST_ROWS = 1000


def records(rows: Judgements, trials: Trials, backwards: list[str]) -> list[JudgeRecord]:
    found: list[JudgeRecord] = []
    names, counts = np.unique(rows.judges[rows.judges != ""], return_counts=True)
    for name, count in zip(names.tolist(), counts.tolist(), strict=True):
        credit = trials.credit[trials.judges == name]
        share = float(credit.mean()) if len(credit) >= validation.FEWEST else None
        found.append(
            {"name": name, "judgements": count, "accuracy": share, "reversed": name in backwards}
        )
    return found


def reversed_judges(factor: JudgedFactor, whole: Fit) -> list[str]:
    """Those whom a fit to the other judges contradicts. Of two camps, it names the smaller."""
    rows = factor.judgements
    names, counts = np.unique(rows.judges, return_counts=True)
    if factor.question.kind != "ordered" or len(names) < 2:
        return []
    strict, turned = np.isin(rows.relations, (GREATER, LESS)), np.zeros(len(rows), bool)
    few = np.random.default_rng(0).permutation(len(rows)) < _MOST_ROWS
    major = [rows.judges == name for name in names[counts >= MAJOR * len(rows)]]

    def surprise(own: np.ndarray, weights: np.ndarray) -> float:
        """How many standard errors some rows' agreement with the weights lies below chance."""
        own = own & strict
        if own.sum() < FEWEST:
            return 0.0
        # Clear pairs count for more, and pairs with an image in common for less.
        signal = np.subtract(*(whole.design.values[rows.images[own].T] @ weights[:, 0]))
        votes = np.where((rows.relations == GREATER)[own] ^ turned[own], signal, -signal)
        mean, error = validation.mean_and_error(rows.images[own], votes)
        return -mean / max(error, np.sqrt(np.sum(votes**2)) / len(votes), 1e-12)

    def fit(chosen: np.ndarray) -> Fit:
        swapped = np.where((turned & strict)[:, None], rows.images[:, ::-1], rows.images)
        mended = dataclasses.replace(factor, judgements=rows.replace(images=swapped))
        return mended.fit(whole.design, chosen, whole)

    # One at a time, since a reversed judge makes the others look reversed too.
    for _ in major:
        against = [surprise(own, fit(few & ~own).weights) for own in major]
        if max(against) <= SURE:
            break
        turned ^= major[np.argmax(against)]
    mended = fit(np.ones(len(rows), bool)) if turned.any() else whole
    for own in (rows.judges == name for name in names[counts < MAJOR * len(rows)]):
        if surprise(own, mended.weights) > 1 and surprise(own, mended.without(own)) > SURE:
            turned ^= own
    return [name for name in np.unique(rows.judges[turned ^ (turned.mean() > 0.5)]) if name]
