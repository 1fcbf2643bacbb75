"""A score: a value, its 95% interval, and what shuffled codes and the true factors would get."""

import math
from collections.abc import Sequence
from typing import NotRequired, TypedDict

import numpy as np
from scipy import special

from weak_disentangle.scores.protocol import ProtocolRecord


class Score(TypedDict):
    value: float | None
    low: float | None
    high: float | None
    chance: float | None
    ceiling: float | None
    why: NotRequired[str]  # If the value is None.
    exact: NotRequired[bool]  # True if every pair of a complete grid was used.
    direction: NotRequired[int]  # Of a ranking accuracy: -1 if the code falls as its factor rises.
    protocol: NotRequired[ProtocolRecord]  # If it was taken earlier, under another protocol.


class SetScores(TypedDict):
    factors: list[int]
    consistency: Score
    restrictiveness: Score


class Leak(TypedDict):
    """How much a code that belongs to no factor depends on each of them."""

    code: int
    constant: bool
    explained_variance: list[float | None]  # The share of the code's variance, per factor.
    information: list[float | None]  # The share of each factor's entropy that the code reveals.


class FactorScores(TypedDict):
    """c and r of each factor, and of further index sets."""

    consistency: list[Score]
    restrictiveness: list[Score]
    sets: list[SetScores]


class EncoderScores(FactorScores):
    metrics: dict[str, Score]
    ranking_accuracy: NotRequired[list[Score]]  # Per factor, if that metric was chosen.
    owners: list[int]  # The factor of each code, or -1.
    unmatched: list[Leak]
    protocol: ProtocolRecord


class Undefined(Exception):
    """A score has no value on this input. The message becomes its `why`."""


def score(
    value: float | None,
    low: float | None = None,
    high: float | None = None,
    *,
    chance: float | None = None,
    ceiling: float | None = None,
) -> Score:
    value, low, high, chance, ceiling = (
        None if x is None else float(x) for x in (value, low, high, chance, ceiling)
    )
    return Score(value=value, low=low, high=high, chance=chance, ceiling=ceiling)


def undefined(why: object) -> Score:
    return {**score(None), "why": str(why)}


def margin(samples: np.ndarray, count: float | None = None) -> float:
    """Half of Student's 95% interval for the mean of `samples`, worth `count` independent ones."""
    count = len(samples) if count is None else count
    return float(special.stdtrit(count - 1, 0.975) * np.std(samples, ddof=1) / math.sqrt(count))


def proportion(value: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval, which keeps some width when every trial succeeds."""
    weight = 1.96**2 / count
    centre = (value + weight / 2) / (1 + weight)
    half = math.sqrt(weight * value * (1 - value) + weight**2 / 4) / (1 + weight)
    return max(0.0, min(value, centre - half)), min(1.0, max(value, centre + half))


def average(scores: Sequence[Score]) -> Score:
    """The mean of defined scores. Averaging their bounds is safe however they are correlated."""
    numbers = [[x["value"], x["low"], x["high"], x["chance"], x["ceiling"]] for x in scores]
    means = np.mean(np.array(numbers, float), axis=0)  # NaN where any is None.
    value, low, high, chance, ceiling = (None if np.isnan(x) else x for x in means)
    return score(value, low, high, chance=chance, ceiling=ceiling)
