"""Ranking accuracy: how often a factor's code orders two images as the factor does.

Comparisons are (n, 2) rows, with the image that has the greater value first.
"""

from collections.abc import Sequence

import numpy as np

from weak_disentangle.datasets.factors import FactorTable
from weak_disentangle.judgements.pairs import Pairs
from weak_disentangle.scores.codes import Lookup
from weak_disentangle.scores.consistency import MIN_PAIRS, owned
from weak_disentangle.scores.score import Score, Undefined, average, proportion, score, undefined


def ranking_accuracy(
    codes: Lookup, owners: Sequence[int], factor: int, fit: np.ndarray, test: np.ndarray
) -> Score:
    """The accuracy on `test` of the factor's code and the direction that do best on `fit`."""
    if len(test) < MIN_PAIRS:
        raise Undefined(f"there are {len(test)} comparisons, and {MIN_PAIRS} are needed")
    columns = owned(owners, (factor,))
    lean = agreement(codes, fit)[columns] if len(fit) else np.zeros(len(columns))
    best = int(np.argmax(np.abs(lean)))
    direction = -1 if lean[best] < 0 else 1
    value = (1 + direction * agreement(codes, test)[columns[best]]) / 2
    low, high = proportion(value, min(len(test), len(np.unique(test))))  # Images may be reused.
    return {**score(value, low, high, chance=0.5, ceiling=1), "direction": direction}


def agreement(codes: Lookup, pairs: np.ndarray) -> np.ndarray:
    """(D,) from -1 to 1: how much more often each code is greater than less in the first image."""
    z = codes(pairs)
    return np.sign(z[:, 0] - z[:, 1]).mean(axis=0, dtype=np.float64)


def overall(per_factor: Sequence[Score]) -> Score:
    """The mean over the factors that can be ranked."""
    defined = [one for one in per_factor if one["value"] is not None]
    if defined:
        return average(defined)
    return undefined(per_factor[0]["why"] if per_factor else "the data has no factors")


def draw_comparisons(table: FactorTable, factor: int, count: int, seed: int) -> list[np.ndarray]:
    """Comparisons to fit and to test on, from up to `count` labelled images each, without ties."""
    known = table.known((factor,))
    values = (table.classes if table.unbinned is None else table.unbinned)[:, factor]
    drawn = np.random.default_rng([seed, 2]).choice(known, min(2 * count, len(known)), False)
    parts = []
    for part in np.split(drawn, [len(drawn) // 4]):
        # A small table is shuffled again and again, to reach as many comparisons as a large one.
        rng = np.random.default_rng([seed, 3])
        rounds = -(-count // max(len(part), 1)) if len(part) < count // 2 else 1
        half = len(part) // 2 * 2
        ends = np.concatenate([rng.permutation(part)[:half] for _ in range(rounds)]).reshape(-1, 2)
        order = np.sign(values[ends[:, 0]] - values[ends[:, 1]])
        pairs = Pairs.on((factor,), len(table.names), table.rows[ends], order)
        parts.append(np.unique(pairs.greater_first(), axis=0))
    return parts
