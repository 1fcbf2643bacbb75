"""Consistency and restrictiveness from pairs alone, with no factor labels."""

from collections.abc import Mapping, Sequence

import numpy as np

from weak_disentangle.data.dataset import Pairs
from weak_disentangle.scores import ranking
from weak_disentangle.scores.align import best_owners
from weak_disentangle.scores.codes import Lookup, standardizer, varies
from weak_disentangle.scores.consistency import Measure, from_pairs, owned
from weak_disentangle.scores.score import Score, Undefined
from weak_disentangle.theory.supervision import FactorSet

PairLists = Mapping[tuple[str, FactorSet], np.ndarray]  # (kind, I) -> (n, 2) rows.


def by_set(pairs: Mapping[str, Pairs], limit: int, seed: int) -> PairLists:
    """At most `limit` different pairs of each kind and set. In a rank pair the first is greater."""
    lists = {}
    rng = np.random.default_rng([seed, 4])
    for kind, listed in pairs.items():
        for mask in np.unique(listed.factors, axis=0):
            factors = tuple(int(k) for k in np.flatnonzero(mask))
            if kind == "rank":
                rows = ranking.given_comparisons(None, listed, factors[0]).test
            else:
                rows = np.sort(listed.rows[(listed.factors == mask).all(axis=1)], axis=1)
            rows = np.unique(rows[rows[:, 0] != rows[:, 1]], axis=0)
            if len(rows):
                lists[kind, factors] = rng.permutation(rows)[:limit]
    return lists


def measures_from(
    lists: PairLists, owners: Sequence[int], lookups: tuple[Lookup, Lookup], count: int
) -> tuple[Measure, Measure]:
    """c from share pairs and r from change pairs, for data with `count` factors."""

    def measure(kind: str, factors: FactorSet, fixed: FactorSet) -> Score:
        if (kind, factors) not in lists:
            which = "this factor alone" if len(factors) == 1 else "this set"
            raise Undefined(f"it needs {kind} pairs on {which}, and there are none to score on")
        if not fixed:
            raise Undefined("restrictiveness needs at least one other factor")
        rows, columns = lists[kind, factors], owned(owners, fixed)
        return from_pairs(lookups[0](rows[:, 0])[:, columns], lookups[1](rows[:, 1])[:, columns])

    return (
        lambda factors: measure("share", factors, factors),
        lambda factors: measure("change", factors, tuple(set(range(count)) - set(factors))),
    )


def align_by_pairs(lists: PairLists, codes: Lookup, count: int) -> tuple[int, ...]:
    """Matches to each factor the code that stays when it is shared and moves when it changes."""
    sample = codes(np.concatenate([rows.ravel() for rows in lists.values()]))
    standardize, alive = standardizer(sample), varies(sample)
    affinity, votes = np.zeros((sample.shape[1], count)), np.zeros(count)
    for (kind, factors), rows in lists.items():
        z = standardize(codes(rows))
        moved = np.mean((z[:, 0] - z[:, 1]) ** 2, axis=0) / 2
        if kind == "rank":
            evidence = np.abs(ranking.agreement(codes, rows))
        else:
            evidence = 1 - moved if kind == "share" else moved
        affinity[:, list(factors)] += (np.clip(evidence, 0, 1) * alive)[:, None]
        votes[list(factors)] += 1
    return best_owners(affinity / np.maximum(votes, 1), np.flatnonzero(votes).tolist(), alive)
