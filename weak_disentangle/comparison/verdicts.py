"""Runs on a user's judgements, compared by their verdicts on the pairs that all were tested on.

What limits such a comparison is the number of judgements, and not of seeds. So the intervals are
over the test pairs, and a lead is tested pair by pair.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from weak_disentangle.comparison.estimates import Estimate
from weak_disentangle.comparison.trials import Trial
from weak_disentangle.probe.validation import FEWEST, mean_and_error
from weak_disentangle.scores.score import proportion

ACCURACY = "accuracy"  # Its column. A factor's is "accuracy.NAME".


class Common(NamedTuple):
    """The n test pairs of one factor that every row has."""

    groups: np.ndarray  # (n, 2)
    sides: np.ndarray  # (n,)
    credit: dict[str, np.ndarray]  # By row: (seeds, n).


def is_accuracy(column: str) -> bool:
    return column.partition(".")[0] == ACCURACY


def common_pairs(rows: Mapping[str, Sequence[Trial]]) -> dict[str, Common]:
    """By factor, among the rows that have a verdict, if there are enough pairs to test on."""
    judged = {label: found for label, seeds in rows.items() if (found := _judged(seeds))}
    trials = [trial for seeds in judged.values() for trial in seeds]
    common = {}
    for name in trials[0].tests if trials else ():
        if not all(name in trial.tests for trial in trials):
            continue
        places = {t: {key: n for n, key in enumerate(t.tests[name]["keys"])} for t in trials}
        keys = sorted(set.intersection(*map(set, places.values())))
        if len(keys) < FEWEST:
            continue
        at = {trial: [places[trial][key] for key in keys] for trial in trials}
        credit = {
            label: np.array([np.take(t.tests[name]["credit"], at[t]) for t in seeds])
            for label, seeds in judged.items()
        }
        # If one run declared its specimens, its fewer groups give the honest interval.
        each = (np.array(trial.tests[name]["groups"])[at[trial]] for trial in trials)
        groups = min(each, key=lambda one: len(np.unique(one)))
        sides = np.take(trials[0].tests[name]["sides"], at[trials[0]])
        common[name] = Common(groups, sides, credit)
    return common


def estimates(common: Mapping[str, Common]) -> dict[str, dict[str, Estimate]]:
    """By column and then by row: the accuracy over all the factors, and on each."""
    columns = {f"{ACCURACY}.{name}": [one] for name, one in common.items()}
    columns = {ACCURACY: list(common.values())} | columns if common else {}
    return {column: _estimates(factors) for column, factors in columns.items()}


def cautions(data: str, rows: Mapping[str, Sequence[Trial]]) -> Iterator[str]:
    """What was left out, so that the rows meet on the same pairs."""
    trials = [trial for seeds in rows.values() for trial in _judged(seeds)]
    common = common_pairs(rows)
    for name in dict.fromkeys(name for trial in trials for name in trial.tests):
        most = max(len(trial.tests[name]["keys"]) for trial in trials if name in trial.tests)
        if name not in common:
            yield (
                f"On {data}, the rows have fewer than {FEWEST} test pairs of {name} in common, so "
                "they are not compared on it. Train them on one file, with one held_out."
            )
        elif (count := len(common[name].sides)) < most:
            yield (
                f"On {data}, the accuracy of {name} is on the {count:,} test pairs that every row "
                f"has, of up to {most:,}. So it may differ from that in a run's own verdict."
            )


def _judged(seeds: Sequence[Trial]) -> list[Trial]:
    return [trial for trial in seeds if trial.tests and trial.status == "finished"]


def _estimates(factors: Sequence[Common]) -> dict[str, Estimate]:
    def over_factors(credit: Sequence[np.ndarray]) -> tuple[float, float]:
        """The mean and its error. Averaging the errors is safe however they are correlated."""
        each = zip(factors, credit, strict=True)
        value, error = np.mean([mean_and_error(x.groups, c, x.sides) for x, c in each], axis=0)
        return float(value), float(error)

    found, pairs = {}, sum(len(one.sides) for one in factors)
    means = {row: [x.credit[row].mean(axis=0) for x in factors] for row in factors[0].credit}
    for row, credit in means.items():
        value, error = over_factors(credit)
        worth = min(pairs, value * (1 - value) / error**2) if error else pairs
        low, high = proportion(value, max(int(worth), 1))
        seeds = zip(*(one.credit[row] for one in factors), strict=True)
        values = [over_factors(seed)[0] for seed in seeds]
        found[row] = Estimate(value=value, low=low, high=high, values=values, best=False)

    def leads(row: str, other: str) -> bool:
        gaps = [a - b for a, b in zip(means[row], means[other], strict=True)]
        lead, error = over_factors(gaps)
        spreads = (found[one]["values"] for one in (row, other))
        by_seed = sum(np.var(x, ddof=1) / len(x) for x in spreads if len(x) > 1)
        return bool(error > 0 and lead > 1.96 * np.sqrt(error**2 + by_seed))

    leader, *others = sorted(found, key=lambda row: -found[row]["value"])
    found[leader]["best"] = bool(others) and all(leads(leader, other) for other in others)
    return found
