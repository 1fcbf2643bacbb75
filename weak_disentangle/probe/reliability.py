"""How far judges agree with themselves and each other, and how far codes agree with themselves."""

from collections.abc import Callable
from typing import Literal, TypedDict

import numpy as np

from weak_disentangle.io.text import counted
from weak_disentangle.judgements.judgements import DIFFERENT, GREATER, LESS, SAME, Judgements
from weak_disentangle.probe.contrast.intervals import PairMean, estimate
from weak_disentangle.scores.score import Score, score, undefined

FEWEST_REPEATS = 10  # Pairs with two votes or more.
FEWEST_TO_SPLIT = 20  # Rows.
SPLITS = 3
_WHO = {
    "between": "Different judges",
    "within": "Two votes of one judge",
    "overall": "Two votes",
}


class VoteAgreement(TypedDict):
    """Of the votes on pairs that have two or more."""

    pairs: int
    votes: int
    alpha: Score  # Krippendorff's, at the record's level.
    alpha_nominal: float | None  # With a tie as far from "more" as "less" is.
    identical: Score  # How often two votes on a pair are the same. A tie is an answer like others.


class Reliability(TypedDict):
    level: Literal["ordinal", "nominal"]
    overall: VoteAgreement  # Any two votes, whoever gave them.
    within: VoteAgreement  # Two votes of one named judge.
    between: VoteAgreement  # The first vote of each named judge.
    ceiling: Score  # The most accuracy that any code could have against one vote.
    sentences: list[str]


class SplitHalf(TypedDict):
    correlation: float | None  # Of the codes from two halves of the judgements.
    reliability: float | None  # Stepped up to all of them by the Spearman-Brown formula.
    sentences: list[str]


def of_judges(rows: Judgements, ordered: bool) -> Reliability:
    """From the `rows` of one factor, as `Judgements.about` gives them. First answers count."""
    rows = rows.as_first()
    answers = (LESS, SAME, GREATER) if ordered else (SAME, DIFFERENT)
    rows = rows.take(np.isin(rows.relations, answers))
    if not ordered and DIFFERENT not in rows.relations:  # Rows of `share` alone cannot dissent.
        rows = rows.take(slice(0))
    votes = np.argmax(rows.relations[:, None] == answers, axis=1)
    if ordered:  # As if the image with the lower number had been shown first.
        votes = np.where(rows.images[:, 0] < rows.images[:, 1], votes, 2 - votes)
    pairs = np.sort(rows.images, axis=1)
    judges = np.unique(rows.judges.astype(str), return_inverse=True)[1]
    by_judge, named = np.column_stack([pairs, judges]), np.flatnonzero(rows.judges != "")
    firsts = named[np.unique(by_judge[named], axis=0, return_index=True)[1]]

    def agreement(units: np.ndarray, chosen: np.ndarray | slice) -> VoteAgreement:
        return _agreement(*_tally(units[chosen], votes[chosen], len(answers)), ordered)

    # A pair that was chosen for being hard would lower the ceiling, and is not in the accuracy.
    fair = (votes != 1) & (rows.asked != "chosen")
    tallies = [_tally(pairs[x], votes[x], 3) for x in (firsts[fair[firsts]], fair)]
    ceiling = _ceiling(*next((x for x in tallies if len(x[0]) >= FEWEST_REPEATS), tallies[1]))
    found: Reliability = {
        "level": "ordinal" if ordered else "nominal",
        "overall": agreement(pairs, slice(None)),
        "within": agreement(by_judge, named),
        "between": agreement(pairs, firsts),
        "ceiling": ceiling if ordered else undefined("a category's accuracy is not by votes"),
        "sentences": [],
    }
    found["sentences"] = _sentences(found)
    return found


def split_half(
    rows: Judgements, ordered: bool, codes_of: Callable[[np.ndarray], np.ndarray]
) -> SplitHalf:
    """`codes_of` fits to the `rows` that a mask (n,) chooses, and gives every image's codes (N, D).

    Votes on one pair stay in one half. A category's codes are compared by their distances.
    """
    if len(rows) < FEWEST_TO_SPLIT:
        return {"correlation": None, "reliability": None, "sentences": []}
    rng, found = np.random.default_rng(0), []
    distinct, which = np.unique(np.sort(rows.images, axis=1), axis=0, return_inverse=True)
    for _ in range(SPLITS):
        half = (rng.permutation(len(distinct)) % 2 == 0)[which.ravel()]
        one, other = codes_of(half), codes_of(~half)
        if not ordered:
            a, b = rng.integers(len(one), size=(2, 5000))
            one, other = (np.linalg.norm(x[a] - x[b], axis=1) for x in (one, other))
        varied = one.std() > 0 and other.std() > 0
        found.append(np.corrcoef(one.ravel(), other.ravel())[0, 1] if varied else 0.0)
    correlation = float(np.mean(found))
    whole = max(2 * correlation / (1 + abs(correlation)), 0.0)
    sentence = (
        f"Codes from two halves of the judgements correlate by {correlation:.2f}: a split-half "
        f"reliability of {whole:.2f}."
    )
    return {"correlation": correlation, "reliability": whole, "sentences": [sentence]}


def disagreements(counts: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, float]:
    """Krippendorff's observed disagreement in each unit (U,), and the one expected by chance.

    `counts` (U, V) are the votes for each value. Alpha is 1 - observed / expected, with the
    observed averaged over units in proportion to their votes.
    """
    votes, totals = counts.sum(axis=1), counts.sum(axis=0)
    observed = np.einsum("uc,ck,uk->u", counts, distances, counts) / (votes * (votes - 1))
    return observed, float(totals @ distances @ totals / (votes.sum() * (votes.sum() - 1)))


def _tally(units: np.ndarray, votes: np.ndarray, values: int) -> tuple[np.ndarray, np.ndarray]:
    """For the units that have two votes or more: their images (U, 2), and counts (U, values)."""
    distinct, which = np.unique(units, axis=0, return_inverse=True)
    counts = np.zeros((len(distinct), values))
    np.add.at(counts, (which.ravel(), votes), 1)
    repeated = counts.sum(axis=1) > 1
    return distinct[repeated, :2], counts[repeated]


def _agreement(pairs: np.ndarray, counts: np.ndarray, ordered: bool) -> VoteAgreement:
    none = undefined(f"fewer than {FEWEST_REPEATS} pairs were judged twice")
    found: VoteAgreement = {
        "pairs": len(pairs),
        "votes": int(counts.sum()),
        "alpha": none,
        "alpha_nominal": None,
        "identical": none,
    }
    if len(pairs) < FEWEST_REPEATS:
        return found
    values = np.arange(counts.shape[1])
    nominal = 1.0 - np.eye(len(values))
    # Which image comes first is arbitrary, so every pair counts both ways round. "More" and "less"
    # are then equally common, and the ordinal distance from either to a tie is a quarter.
    both = np.concatenate([counts, counts[:, ::-1]]) if ordered else counts
    distances = np.subtract.outer(values, values) ** 2 / 4 if ordered else nominal

    differing, by_chance = disagreements(both, nominal)
    found["identical"] = _mean(pairs, counts, 1 - differing[: len(pairs)])
    if not by_chance:
        found["alpha"] = undefined("every vote is the same")
        return found
    found["alpha_nominal"] = 1 - (1 - (found["identical"]["value"] or 0)) / by_chance
    observed, expected = disagreements(both, distances)
    apart = _mean(pairs, counts, observed[: len(pairs)])
    ends = np.array([apart["value"], apart["high"], apart["low"]], float)
    found["alpha"] = score(*np.maximum(1 - ends / expected, -1), chance=0, ceiling=1)
    return found


def _mean(pairs: np.ndarray, counts: np.ndarray, values: np.ndarray) -> Score:
    """Over the votes, with an interval that lets pairs with an image in common err together."""
    images, ends = np.unique(pairs, return_inverse=True)
    terms = PairMean(ends.reshape(-1, 2), counts.sum(axis=1) / counts.sum(), values)
    found = estimate(terms, np.arange(len(images)))
    return score(found.value, *found.interval())


def _ceiling(pairs: np.ndarray, counts: np.ndarray) -> Score:
    """If a pair gets "more" with probability p, two votes agree with p² + (1 - p)², and a code at
    best with max(p, 1 - p). Over pairs, the second is at most (1 + sqrt(2 * the first - 1)) / 2.
    """
    if len(pairs) < FEWEST_REPEATS:
        return undefined(f"fewer than {FEWEST_REPEATS} pairs were put in order twice")
    same = _mean(pairs, counts, 1 - disagreements(counts, 1 - np.eye(3))[0])
    ends = np.array([same["value"], same["low"], same["high"]], float)
    return score(*(1 + np.sqrt(np.maximum(2 * ends - 1, 0))) / 2, chance=0.5, ceiling=1)


def _sentences(found: Reliability) -> list[str]:
    named = [("between", found["between"]), ("within", found["within"])]
    shown = [(who, x) for who, x in named if x["identical"]["value"] is not None]
    sentences = []
    for who, one in shown or [("overall", found["overall"])]:
        if one["identical"]["value"] is None:
            continue
        ties = ", ties included" if found["level"] == "ordinal" else ""
        text = f"{_WHO[who]} agree {one['identical']['value']:.0%} of the time"
        text += f" on {counted(one['pairs'], 'repeated pair')}{ties}"
        if (alpha := one["alpha"])["value"] is not None:
            text += f": Krippendorff's alpha is {alpha['value']:.2f}"
            text += f" ({alpha['low']:.2f} to {alpha['high']:.2f})"
        sentences.append(f"{text}.")
    if (top := found["ceiling"])["value"] is not None:
        sentences.append(
            f"The judges' agreement puts the ceiling of any code's accuracy at {top['value']:.0%} "
            f"({100 * (top['low'] or 0):.0f} to {top['high']:.0%})."
        )
    return sentences
