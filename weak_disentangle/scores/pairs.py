"""Consistency and restrictiveness from pairs alone, with no factor labels."""

from collections.abc import Mapping, Sequence

import numpy as np

from weak_disentangle.judgements.pairs import Pairs
from weak_disentangle.scores import ranking
from weak_disentangle.scores.align import best_owners
from weak_disentangle.scores.codes import Lookup, standardizer, varies
from weak_disentangle.scores.consistency import Measure, from_pairs, owned
from weak_disentangle.scores.score import Score, Undefined
from weak_disentangle.theory.supervision import FactorSet


def rows_about(pairs: Mapping[str, Pairs], kind: str, factors: FactorSet) -> np.ndarray:
    """(n, 2) the rows of the pairs on a set. A comparison has the greater first, and is no tie."""
    if kind not in pairs:
        return np.zeros((0, 2), np.int32)
    chosen = pairs[kind].about(factors)
    return chosen.greater_first() if kind == "rank" else chosen.rows


def sample(pairs: Mapping[str, Pairs], limit: int, seed: int) -> dict[str, Pairs]:
    """At most `limit` different pairs of each kind and set, without ties."""
    rng, lists = np.random.default_rng([seed, 4]), {}
    for kind, listed in pairs.items():
        parts, count = [], listed.factors.shape[1]
        for factors in reversed(listed.sets()):
            rows = rows_about(pairs, kind, factors)
            rows = np.unique(rows if kind == "rank" else np.sort(rows), axis=0)
            rows = rng.permutation(rows[rows[:, 0] != rows[:, 1]])[:limit]
            order = np.ones(len(rows), np.int8) if kind == "rank" else None
            parts.append(Pairs.on(factors, count, rows, order))
        if any(parts):
            lists[kind] = Pairs.join(parts)
    return lists


def measures_from(
    pairs: Mapping[str, Pairs], owners: Sequence[int], lookups: tuple[Lookup, Lookup], count: int
) -> tuple[Measure, Measure]:
    """c from share pairs and r from change pairs, for data with `count` factors."""

    def measure(kind: str, factors: FactorSet, fixed: FactorSet) -> Score:
        if not len(rows := rows_about(pairs, kind, factors)):
            which = "this factor alone" if len(factors) == 1 else "this set"
            raise Undefined(f"it needs {kind} pairs on {which}, and there are none to score on")
        if not fixed:
            raise Undefined("restrictiveness needs at least one other factor")
        columns = owned(owners, fixed)
        return from_pairs(lookups[0](rows[:, 0])[:, columns], lookups[1](rows[:, 1])[:, columns])

    return (
        lambda factors: measure("share", factors, factors),
        lambda factors: measure("change", factors, tuple(set(range(count)) - set(factors))),
    )


def align_by_pairs(pairs: Mapping[str, Pairs], codes: Lookup, count: int) -> tuple[int, ...]:
    """Matches to each factor the code that stays when it is shared and moves when it changes."""
    seen = codes(np.concatenate([listed.rows.ravel() for listed in pairs.values()]))
    standardize, alive = standardizer(seen), varies(seen)
    affinity, votes = np.zeros((seen.shape[1], count)), np.zeros(count)
    for kind, listed in pairs.items():
        for factors in listed.sets():
            if not len(rows := rows_about(pairs, kind, factors)):
                continue
            z = standardize(codes(rows))
            moved = np.mean((z[:, 0] - z[:, 1]) ** 2, axis=0) / 2
            if kind == "rank":
                evidence = np.abs(ranking.agreement(codes, rows))
            else:
                evidence = 1 - moved if kind == "share" else moved
            affinity[:, list(factors)] += np.where(alive, np.clip(evidence, 0, 1), 0)[:, None]
            votes[list(factors)] += 1
    return best_owners(affinity / np.maximum(votes, 1), np.flatnonzero(votes).tolist(), alive)
