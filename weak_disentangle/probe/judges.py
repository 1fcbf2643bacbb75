"""How each judge's answers sit with the codes, and who has the scale backwards."""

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
    share = dict(zip(names, counts / len(rows), strict=True))
    suspects, found = [name for name in names[counts >= FEWEST] if name], list[str]()
    few = np.random.default_rng(0).permutation(len(rows)) < _MOST_ROWS

    def surprise(name: str, trusted: Fit) -> float:
        """How many standard errors the judge's agreement lies below chance."""
        fit = trusted
        if share[name] >= MAJOR:
            fit = factor.fit(whole.design, few & ~np.isin(rows.judges, [name, *found]), whole)
        own = rows.take((rows.judges == name) & np.isin(rows.relations, (GREATER, LESS)))
        if len(own) < FEWEST:
            return 0.0
        signal = factor.question.signal(whole.design.values @ fit.weights, own.images)
        # Clear pairs count for more, and pairs with an image in common for less.
        votes = np.where(own.relations == GREATER, signal, -signal)
        mean, error = validation.mean_and_error(own.images, votes)
        return -mean / max(error, np.sqrt(np.sum(votes**2)) / len(votes), 1e-12)

    # One at a time, since a reversed judge makes the others look reversed too.
    while len(found) < len(names) - 1:
        against = {name: surprise(name, whole) for name in suspects if name not in found}
        doubted = [name for name in against if against[name] > SURE]
        found += (minor := [name for name in doubted if share[name] < MAJOR])
        if major := [name for name in doubted if name not in minor]:
            found.append(min(major, key=lambda name: (round(share[name], 1), -against[name])))
        else:
            break
    return sorted(found)
