"""Encoder-based scores: the data's own (p*, g*), followed by a learned encoder e."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from weak_disentangle.data.dataset import Dataset
from weak_disentangle.errors import UserError, warn
from weak_disentangle.scores import align, consistency, pairs, ranking
from weak_disentangle.scores.codes import Encode, Encodings, Lookup, standardizer, varies
from weak_disentangle.scores.consistency import Measure
from weak_disentangle.scores.metrics.interventions import PRUNED_BELOW
from weak_disentangle.scores.metrics.standard import SCALE_DEPENDENT, Progress, standard_metrics
from weak_disentangle.scores.protocol import (
    METRICS,
    QUICK_METRICS,
    RANKING,
    Protocol,
    parse_metrics,
)
from weak_disentangle.scores.score import Score, Undefined, undefined
from weak_disentangle.scores.table import FactorTable, table_of
from weak_disentangle.theory.supervision import FactorSet

__all__ = ["METRICS", "QUICK_METRICS", "parse_metrics", "score_dataset"]


def score_dataset(
    encode: Encode,
    dataset: Dataset,
    owners: Sequence[int] | str | None,
    protocol: Protocol = Protocol(),  # noqa: B008
    *,
    progress: Progress | None = None,
    **changes: Any,
) -> dict[str, Any]:
    """Scores `encode` on the held-out images of `dataset`, or on all if none are held out.

    `owners[d]` is the factor of code d, or -1. None, "best" or all -1 asks for the best match,
    and "order" pairs code i with factor i.
    Returns strict JSON: `consistency` and `restrictiveness` per factor, `sets`, `metrics`,
    `owners`, `unmatched`, and `ranking_accuracy` per factor if that metric is chosen.
    """
    protocol = dataclasses.replace(protocol, **changes)
    protocol = dataclasses.replace(protocol, metrics=parse_metrics(protocol.metrics))
    lookups = encodings(encode, dataset, protocol.seed)
    return score_table(table_of(dataset), lookups, owners, protocol, progress, dataset=dataset)


def encodings(encode: Encode, dataset: Dataset, seed: int) -> tuple[Lookup, Lookup]:
    """Codes for the first and the second image of pairs, which never share random nuisance."""
    rng = np.random.default_rng([seed, 5])
    first = Encodings(encode, dataset.images, rng)
    return first, Encodings(encode, dataset.images, rng) if dataset.images.random else first


def score_table(
    table: FactorTable,
    lookups: tuple[Lookup, Lookup],
    owners: Sequence[int] | str | None,
    protocol: Protocol,
    progress: Progress | None,
    *,
    dataset: Dataset | None = None,
    enumerate_pairs: bool = False,
) -> dict[str, Any]:
    """Every score, from the labels in `table` and else from any pairs that `dataset` lists."""
    count, sets = len(table.names), check_sets(protocol.sets, len(table.names))
    probe = _probe(table, protocol)
    probed = lookups[0](table.rows[probe] if len(table) else probe)
    if protocol.standardize:
        lookups = _standardized(lookups, standardizer(probed))
    codes = lookups[0]
    listed = _listed_pairs(dataset, table, protocol, held_out=True)
    owners = align.given_owners(owners, probed.shape[1], table)
    if owners is None:
        fitted = _listed_pairs(dataset, table, protocol, held_out=False) or listed
        owners = _best_owners(table, probe, probed, fitted, codes)
    if not protocol.standardize:
        _warn_of_scale(probed, owners, protocol.metrics if table.varying else ())

    if enumerate_pairs:
        measure = consistency.by_enumeration(table, owners, codes(table.rows))
    else:
        measure = consistency.by_resampling(table, owners, lookups, protocol.samples, protocol.seed)
    if len(owners) < len(table.varying):
        measure = _too_few_codes(len(owners), len(table.varying))
    c, r = consistency.measures_on(table, measure)
    if dataset is not None and dataset.pairs:
        paired = pairs.measures_from(listed, owners, lookups, count)
        c, r = (_either(c, paired[0]), _either(r, paired[1])) if table.varying else paired
        sets = tuple(dict.fromkeys([*sets, *(s for _, s in listed if len(s) > 1)]))

    result = consistency.tabulate(c, r, count, sets)
    result["metrics"] = standard_metrics(table, codes, protocol, progress)
    if RANKING in protocol.metrics:
        result[RANKING] = [_rank(k, table, dataset, codes, owners, protocol) for k in range(count)]
        result["metrics"][RANKING] = ranking.overall(result[RANKING])
    result["owners"] = list(owners)
    result["unmatched"] = align.leaks(probed, table.factors[probe], owners) if table.varying else []
    result["protocol"] = protocol.record()
    return result


def check_sets(sets: Sequence[Sequence[int]], count: int) -> tuple[FactorSet, ...]:
    for factors in sets:
        if not len(factors) or not all(k in range(count) for k in factors):
            raise UserError(f"The set {list(factors)} must hold indices from 0 to {count - 1}.")
    return tuple(tuple(sorted({int(k) for k in factors})) for factors in sets)


def _too_few_codes(codes: int, factors: int) -> Measure:
    def measure(_: FactorSet) -> Score:
        raise Undefined(f"it needs a code for each of the {factors} factors, and has only {codes}")

    return measure


def _probe(table: FactorTable, protocol: Protocol) -> np.ndarray:
    """Indices whose codes settle the match and the scale: on a large table, the pairs' anchors."""
    if len(table) <= 2 * protocol.samples:
        return np.arange(max(len(table), 1))
    return np.random.default_rng([protocol.seed, 0]).integers(len(table), size=protocol.samples)


def _standardized(lookups: tuple[Lookup, Lookup], scale: Lookup) -> tuple[Lookup, Lookup]:
    def first(rows: np.ndarray) -> np.ndarray:
        return scale(lookups[0](rows))

    return first, first if lookups[0] is lookups[1] else lambda rows: scale(lookups[1](rows))


def _listed_pairs(
    dataset: Dataset | None, table: FactorTable, protocol: Protocol, held_out: bool
) -> pairs.PairLists:
    if dataset is None or not dataset.pairs:
        return {}
    limit, seed = protocol.samples, protocol.seed
    key = ("listed", held_out, limit, seed)
    return table.remember(key, lambda: pairs.by_set(dataset.split_pairs(held_out), limit, seed))


def _best_owners(
    table: FactorTable, probe: np.ndarray, z: np.ndarray, listed: pairs.PairLists, codes: Lookup
) -> tuple[int, ...]:
    if listed and len(table.varying) < len(table.names):
        return pairs.align_by_pairs(listed, codes, len(table.names))
    if not table.varying:
        return (align.SPARE,) * z.shape[1]
    affinity = align.explained_variance(z, table.factors[probe])
    return align.best_owners(affinity, table.varying, varies(z))


def _either(first: Measure, second: Measure) -> Measure:
    def measure(factors: FactorSet) -> Score:
        try:
            return first(factors)
        except Undefined:
            return second(factors)

    return measure


def _rank(
    factor: int,
    table: FactorTable,
    dataset: Dataset | None,
    codes: Lookup,
    owners: Sequence[int],
    protocol: Protocol,
) -> Score:
    if factor in table.unordered:
        return undefined(f"{table.names[factor]} is text, which has no order")

    def comparisons() -> ranking.Comparisons:
        if factor in table.varying or dataset is None:
            return ranking.draw_comparisons(table, factor, protocol.test_points, protocol.seed)
        fit, test = (dataset.split_pairs(held_out).get("rank") for held_out in (False, True))
        return ranking.given_comparisons(fit, test, factor)

    key = ("comparisons", factor, protocol.test_points, protocol.seed)
    columns = [code for code, owner in enumerate(owners) if owner == factor]
    return ranking.ranking_accuracy(codes, columns, table.remember(key, comparisons))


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
