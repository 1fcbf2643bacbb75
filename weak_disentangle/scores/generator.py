"""Generator-based scores: a learned (p, g), followed by an oracle encoder e*."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from weak_disentangle.data.dataset import Dataset
from weak_disentangle.errors import UserError
from weak_disentangle.scores import align, consistency
from weak_disentangle.scores.codes import Encode, as_array, batch_size, check_codes
from weak_disentangle.scores.encoder import check_sets, score_dataset
from weak_disentangle.scores.metrics.information import discretize
from weak_disentangle.scores.oracle import fit_predictor
from weak_disentangle.scores.protocol import Protocol
from weak_disentangle.scores.score import Score, Undefined
from weak_disentangle.scores.table import FactorTable, table_of
from weak_disentangle.theory.supervision import FactorSet

Generate = Callable[[np.ndarray], Any]  # (n, L) latents -> (n, H, W, C) images in [0, 1].
_CEILING_SAMPLES = 2000


def score_generator(
    generate: Generate,
    latent_owners: Sequence[int],
    dataset: Dataset,
    *,
    oracle: Encode | None = None,
    sets: Sequence[FactorSet] = (),
    samples: int = Protocol.samples,
    seed: int = Protocol.seed,
) -> dict[str, Any]:
    """Whether holding z_I fixed holds the factors s_I of the generated image fixed, z ~ N(0, I).

    `latent_owners[l]` is the factor of latent l, or -1 for one that is always redrawn; all -1 asks
    for the best match. `oracle` maps images to (n, K) factors. Without one, a predictor is fitted
    to the labels, once per data set. Each ceiling is what the oracle scores on real images.
    """
    Protocol(samples=samples, seed=seed)
    table, count = table_of(dataset), len(dataset.factor_names)
    sets = check_sets(sets, count)
    given = align.given_owners(latent_owners, len(latent_owners), table)
    try:
        read, about = (oracle, {"kind": "given"}) if oracle else _predictor(dataset, table)
    except Undefined as error:
        return _unscored(str(error), count, sets)

    def factors_of(z: np.ndarray) -> np.ndarray:
        size = batch_size(dataset.images.shape)
        batches = np.split(z, range(size, len(z), size))
        return np.concatenate([_read(read, generate, batch, dataset) for batch in batches])

    rng = np.random.default_rng([seed, 6])
    z, fresh = rng.standard_normal((2, samples, len(latent_owners)), np.float32)
    first = factors_of(z)
    if oracle:  # A user's oracle may know factors that the data set has no labels for.
        table = FactorTable(table.names, np.arange(2), np.indices((2, count))[0])
    owners = given or _best_owners(z, first, table)

    def measure(shared: FactorSet) -> Score:
        kept = np.isin(np.arange(z.shape[1]), consistency.owned(owners, shared))
        second = factors_of(np.where(kept, z, fresh))
        return consistency.from_pairs(first[:, list(shared)], second[:, list(shared)])

    result = consistency.tabulate(*consistency.measures_on(table, measure), count, sets)
    _set_ceilings(result, _on_real_images(read, dataset, sets, remember=not oracle))
    return {**result, "owners": list(owners), "oracle": about}


def _predictor(dataset: Dataset, table: FactorTable) -> tuple[Encode, dict[str, Any]]:
    predictor, about = table.remember("predictor", lambda: fit_predictor(dataset))
    return predictor, dict(about)


def _read(oracle: Encode, generate: Generate, z: np.ndarray, dataset: Dataset) -> np.ndarray:
    images, wanted = as_array(generate(z)), (len(z), *dataset.images.shape)
    if images.shape != wanted:
        raise UserError(f"The generator must give images of shape {wanted}, not {images.shape}.")
    if not np.isfinite(images).all():
        raise UserError("The generator gave pixels that are not finite. Did the model diverge?")
    factors = check_codes(oracle(images.astype(np.float32, copy=False)), np.arange(len(z)))
    if factors.shape[1] != len(dataset.factor_names):
        raise UserError(
            f"The oracle must give one number for each of the {len(dataset.factor_names)} "
            f"factors, not {factors.shape[1]}."
        )
    return factors


def _best_owners(z: np.ndarray, factors: np.ndarray, table: FactorTable) -> tuple[int, ...]:
    affinity = align.explained_variance(factors, discretize(z)).T
    return align.best_owners(affinity, table.varying, np.ones(z.shape[1], bool))


def _on_real_images(
    oracle: Encode, dataset: Dataset, sets: Sequence[FactorSet], remember: bool
) -> dict[str, Any]:
    def compute() -> dict[str, Any]:
        return score_dataset(
            oracle, dataset, "order", metrics=(), sets=sets, samples=_CEILING_SAMPLES
        )

    return table_of(dataset).remember(("oracle", *sets), compute) if remember else compute()


def _set_ceilings(result: dict[str, Any], real: dict[str, Any]) -> None:
    for kind in ("consistency", "restrictiveness"):
        ours, theirs = ([*x[kind], *(one[kind] for one in x["sets"])] for x in (result, real))
        for found, best in zip(ours, theirs, strict=False):  # Pair data may add sets of its own.
            if found["value"] is not None:
                found["ceiling"] = best["value"]


def _unscored(why: str, count: int, sets: Sequence[FactorSet]) -> dict[str, Any]:
    def measure(_: FactorSet) -> Score:
        raise Undefined(why)

    return {
        **consistency.tabulate(measure, measure, count, sets),
        "oracle": {"kind": None, "why": why},
    }
