"""Metrics that hold one factor fixed and watch which codes move: BetaVAE, FactorVAE and IRS."""

from collections.abc import Callable

import numpy as np

from weak_disentangle.datasets.groups import Groups, pair_rows
from weak_disentangle.scores.codes import varies
from weak_disentangle.scores.metrics.classifiers import fit_logistic
from weak_disentangle.scores.metrics.information import discretize
from weak_disentangle.scores.metrics.sampling import PointSampler
from weak_disentangle.scores.score import Undefined

BATCH = 64
PRUNED_BELOW = 0.05  # FactorVAE ignores codes with a smaller standard deviation.
_NUMBERS = 2**19  # Codes looked up at a time.


def beta_vae(sampler: PointSampler) -> dict[str, float]:
    """Higgins et al. 2017: name the shared factor from the mean |z - z'| of 64 pairs."""
    sampler.need_factors(2)

    def differences(groups: Groups, count: int) -> np.ndarray:
        position = sampler.rng.integers(len(groups.rows), size=(BATCH, count))
        bits = sampler.rng.integers(2**31, size=(BATCH, count), dtype=np.int32)
        first, second = map(
            np.asarray, pair_rows(groups, position, bits, not sampler.table.is_grid)
        )
        return np.abs(sampler.codes(first) - sampler.codes(second)).mean(axis=0, dtype=np.float64)

    features, labels = _examples(sampler, sampler.train_points, differences)
    model = fit_logistic(features, labels)
    return {"beta_vae": model.score(*_examples(sampler, sampler.test_points, differences))}


def factor_vae(sampler: PointSampler) -> dict[str, float]:
    """Kim & Mnih 2018: name the fixed factor from the code that varies least in 64 points."""
    sampler.need_factors(2)
    variance = sampler.points().codes.var(axis=0, ddof=1)
    kept = np.flatnonzero(np.sqrt(variance) >= PRUNED_BELOW)
    if not len(kept):
        return {"factor_vae": 0.0}

    def stillest(groups: Groups, count: int) -> np.ndarray:
        position = sampler.rng.integers(len(groups.rows), size=count)
        bits = sampler.rng.integers(2**31, size=(BATCH, count), dtype=np.int32)
        codes = sampler.codes(np.asarray(pair_rows(groups, position, bits, distinct=False)[1]))
        local = (codes - codes[0]).var(axis=0, ddof=1)  # (count, D)
        return np.argmin(local[:, kept] / variance[kept], axis=1)

    votes = np.zeros((len(kept), len(sampler.table.names)), np.int64)
    np.add.at(votes, _examples(sampler, sampler.train_points, stillest), 1)
    code, label = _examples(sampler, sampler.test_points, stillest)
    return {"factor_vae": float(np.mean(votes.argmax(axis=1)[code] == label))}


def irs(sampler: PointSampler) -> dict[str, float]:
    """Suter et al. 2019: how far a code strays while its factor is fixed, against its range."""
    codes, factors = sampler.points()
    codes = codes[:, varies(codes)]
    if not codes.size:
        return {"irs": 0.0}
    reach = np.abs(codes - codes.mean(axis=0)).max(axis=0)
    strays = [
        np.mean([_stray(codes[column == value]) for value in np.unique(column)], axis=0)
        for column in sampler.by_factor(discretize(factors).T)
    ]
    return {"irs": float(np.average(1 - np.min(strays, axis=0) / reach, weights=reach))}


def _stray(codes: np.ndarray) -> np.ndarray:
    return np.quantile(np.abs(codes - codes.mean(axis=0)), 0.99, axis=0)


def _examples(
    sampler: PointSampler, count: int, describe: Callable[[Groups, int], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """`count` examples, each of a factor picked uniformly: their features and that factor."""
    factors = len(sampler.table.names)
    counts = sampler.rng.multinomial(count, np.full(factors, 1 / factors))
    if not counts.all():
        raise Undefined(f"{count} examples miss a factor: raise train_points and test_points")
    step = max(_NUMBERS // (BATCH * sampler.codes(np.arange(1)).shape[1]), 1)
    features = [
        describe(sampler.groups(k), min(step, total - start))
        for k, total in sampler.by_factor(enumerate(counts))
        for start in range(0, total, step)
    ]
    return np.concatenate(features), np.repeat(np.arange(factors), counts)
