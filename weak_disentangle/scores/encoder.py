"""Encoder-based scores: the data's own (p*, g*), followed by a learned encoder e."""

from collections.abc import Mapping, Sequence

import numpy as np

from weak_disentangle.datasets.dataset import Dataset, Images
from weak_disentangle.datasets.factors import FactorTable
from weak_disentangle.errors import warn
from weak_disentangle.judgements.pairs import Pairs
from weak_disentangle.scores import align, consistency, labels, pairs, ranking
from weak_disentangle.scores.align import Alignment
from weak_disentangle.scores.codes import Encode, Encodings, Lookup, standardizer, varies
from weak_disentangle.scores.consistency import Measure
from weak_disentangle.scores.metrics.interventions import PRUNED_BELOW
from weak_disentangle.scores.metrics.standard import SCALE_DEPENDENT, standard_metrics
from weak_disentangle.scores.protocol import DEFAULT, RANKING, Progress, Protocol, silent
from weak_disentangle.scores.score import EncoderScores, Score, Undefined
from weak_disentangle.scores.truth import Part, Truth, remember, truth_of
from weak_disentangle.theory.supervision import FactorSet


def score_dataset(
    encode: Encode,
    dataset: Dataset,
    owners: Alignment,
    protocol: Protocol = DEFAULT,
    *,
    part: Part = "all",
    progress: Progress | None = None,
) -> EncoderScores:
    """Scores `encode` on a `part` of the held-out images, or on all if none are held out."""
    draws = protocol.samples, protocol.seed
    truth = remember(dataset, (part, *draws), lambda: _sampled(truth_of(dataset, part), *draws))
    lookups = encodings(encode, dataset.inputs, protocol.seed)
    return score_lookups(lookups, truth, owners, protocol, progress or silent)


def _sampled(truth: Truth, limit: int, seed: int) -> Truth:
    listed = pairs.sample(truth.pairs, limit, seed)
    if "rank" in listed:  # Every comparison counts.
        listed["rank"] = truth.pairs["rank"]
    return Truth(truth.table, listed, pairs.sample(truth.training_pairs, limit, seed))


def encodings(encode: Encode, images: Images, seed: int) -> tuple[Lookup, Lookup]:
    """Codes for the first and the second image of pairs, which never share random nuisance."""
    rng = np.random.default_rng([seed, 5])
    first = Encodings(encode, images, rng)
    return first, Encodings(encode, images, rng) if images.random else first


def score_lookups(
    lookups: tuple[Lookup, Lookup],
    truth: Truth,
    alignment: Alignment,
    protocol: Protocol,
    progress: Progress = silent,
    *,
    every_pair: bool = False,
) -> EncoderScores:
    """Every score, from the labels where there are any, and else from the listed pairs."""
    table, count = truth.table, len(truth.table.names)
    sets = consistency.check_sets(protocol.sets, count)
    probe = _probe(table, protocol)
    probed = lookups[0](table.rows[probe] if len(table) else probe)
    if protocol.standardize:
        lookups = _standardized(lookups, standardizer(probed))
    codes = lookups[0]
    owners = align.given_owners(alignment, probed.shape[1], table)
    if owners is None:
        owners = _best_owners(table, probe, probed, truth.training_pairs or truth.pairs, codes)
    if not protocol.standardize and table.varying:
        _warn_of_scale(probed, owners, protocol.metrics)

    c, r = labels.measures_from(table, owners, lookups, protocol, every_pair)
    if truth.pairs or truth.training_pairs:
        paired = pairs.measures_from(truth.pairs, owners, lookups, count)
        c, r = (_either(c, paired[0]), _either(r, paired[1])) if table.varying else paired
        larger = [s for each in truth.pairs.values() for s in reversed(each.sets()) if len(s) > 1]
        sets = tuple(dict.fromkeys([*sets, *larger]))
    result: EncoderScores = {
        **consistency.tabulate(c, r, count, sets, progress),
        "metrics": standard_metrics(table, codes, protocol, progress),
        "owners": list(owners),
        "unmatched": align.leaks(probed, table.classes[probe], owners) if table.varying else [],
        "protocol": protocol.record(),
    }
    if RANKING in protocol.metrics:
        accuracy = _ranking(truth, codes, owners, protocol)
        result["ranking_accuracy"] = [consistency.attempt(accuracy, (k,)) for k in range(count)]
        result["metrics"][RANKING] = ranking.overall(result["ranking_accuracy"])
    return result


def _probe(table: FactorTable, protocol: Protocol) -> np.ndarray:
    """Indices whose codes settle the match and the scale: on a large table, the pairs' anchors."""
    if len(table) <= 2 * protocol.samples:
        return np.arange(max(len(table), 1))
    return np.random.default_rng([protocol.seed, 0]).integers(len(table), size=protocol.samples)


def _standardized(lookups: tuple[Lookup, Lookup], scale: Lookup) -> tuple[Lookup, Lookup]:
    def first(rows: np.ndarray) -> np.ndarray:
        return scale(lookups[0](rows))

    return first, first if lookups[0] is lookups[1] else lambda rows: scale(lookups[1](rows))


def _best_owners(
    table: FactorTable, probe: np.ndarray, z: np.ndarray, listed: Mapping[str, Pairs], codes: Lookup
) -> tuple[int, ...]:
    if listed and len(table.varying) < len(table.names):
        return pairs.align_by_pairs(listed, codes, len(table.names))
    if not table.varying:
        return (align.SPARE,) * z.shape[1]
    affinity = align.explained_variance(z, table.classes[probe])
    return align.best_owners(affinity, table.varying, varies(z))


def _either(first: Measure, second: Measure) -> Measure:
    def measure(factors: FactorSet) -> Score:
        try:
            return first(factors)
        except Undefined:
            return second(factors)

    return measure


def _ranking(truth: Truth, codes: Lookup, owners: Sequence[int], protocol: Protocol) -> Measure:
    table, draws = truth.table, (protocol.test_points, protocol.seed)

    def measure(factors: FactorSet) -> Score:
        (k,) = factors
        fit = pairs.rows_about(truth.training_pairs, "rank", factors)[:2000]
        test = pairs.rows_about(truth.pairs, "rank", factors)
        if table.kinds[k] == "text":
            if not len(test):
                raise Undefined(f"{table.names[k]} is text, which has no order")
        elif k in table.varying:
            key = ("comparisons", k, *draws)
            fit, test = remember(table, key, lambda: ranking.draw_comparisons(table, k, *draws))
        return ranking.ranking_accuracy(codes, owners, k, fit, test)

    return measure


def _warn_of_scale(codes: np.ndarray, owners: Sequence[int], metrics: Sequence[str]) -> None:
    affected = [name for name in metrics if name in SCALE_DEPENDENT]
    deviation = codes.std(axis=0, dtype=np.float64)[varies(codes) & (np.array(owners) >= 0)]
    if not affected or not len(deviation):
        return
    if np.median(deviation) < PRUNED_BELOW or not 0.2 <= deviation.max() <= 50:
        warn(
            f"The scale of the codes is far from 1, and that alone changes {', '.join(affected)}. "
            "To standardize them first, pass --standardize (standardize=True in Python)."
        )
