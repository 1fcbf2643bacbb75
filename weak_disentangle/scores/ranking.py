"""Ranking accuracy: how often a factor's code orders two images as the factor does."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from weak_disentangle.data.dataset import Pairs
from weak_disentangle.scores.codes import Lookup
from weak_disentangle.scores.consistency import MIN_PAIRS
from weak_disentangle.scores.score import Score, average, proportion, score, undefined
from weak_disentangle.scores.table import FactorTable


class Comparisons(NamedTuple):
    """Pairs of rows (n, 2) for one factor, the image with the greater value first."""

    fit: np.ndarray  # Choose the code and its direction.
    test: np.ndarray
    images: int  # In `test`. Fewer than twice the pairs if they are reused.


def ranking_accuracy(codes: Lookup, columns: Sequence[int], pairs: Comparisons) -> Score:
    """The accuracy of the best of `columns`, which may rise or fall with the factor."""
    if len(pairs.test) < MIN_PAIRS:
        return undefined(f"there are {len(pairs.test)} comparisons, and {MIN_PAIRS} are needed")
    if not columns:
        return undefined("no code belongs to this factor")
    lean = agreement(codes, pairs.fit)[list(columns)] if len(pairs.fit) else np.zeros(len(columns))
    best = int(np.argmax(np.abs(lean)))
    direction = -1 if lean[best] < 0 else 1
    value = (1 + direction * agreement(codes, pairs.test)[columns[best]]) / 2
    low, high = proportion(value, min(len(pairs.test), pairs.images))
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


def draw_comparisons(table: FactorTable, factor: int, count: int, seed: int) -> Comparisons:
    """From up to `count` labelled images for each part, leaving out ties."""
    known = table.known((factor,))
    drawn = np.random.default_rng([seed, 2]).choice(known, min(2 * count, len(known)), False)
    parts = []
    for part in np.split(drawn, [len(drawn) // 4]):
        # A small table is shuffled again and again, to reach as many comparisons as a large one.
        rng = np.random.default_rng([seed, 3])
        rounds = -(-count // max(len(part), 1)) if len(part) < count // 2 else 1
        half = len(part) // 2 * 2
        pairs = np.concatenate([rng.permutation(part)[:half] for _ in range(rounds)]).reshape(-1, 2)
        values = table.factors[pairs, factor]
        order = np.sign(values[:, 0] - values[:, 1])
        parts.append(np.unique(_greater_first(table.rows[pairs], order), axis=0))
    return Comparisons(parts[0], parts[1], len(np.unique(parts[1])))


def given_comparisons(fit: Pairs | None, test: Pairs | None, factor: int) -> Comparisons:
    parts = []
    for pairs in (fit, test):
        if pairs is None or pairs.order is None:
            parts.append(np.zeros((0, 2), np.int32))
        else:
            chosen = pairs.factors[:, factor]
            parts.append(_greater_first(pairs.rows[chosen], pairs.order[chosen]))
    return Comparisons(parts[0][:2000], parts[1], len(np.unique(parts[1])))


def _greater_first(rows: np.ndarray, order: np.ndarray) -> np.ndarray:
    return np.where(order[:, None] > 0, rows, rows[:, ::-1])[order != 0]
