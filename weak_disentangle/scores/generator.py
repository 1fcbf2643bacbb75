"""Generator-based scores: a learned (p, g), followed by an oracle encoder e*."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.datasets.factors import FactorTable
from weak_disentangle.errors import UserError
from weak_disentangle.scores import align, consistency, labels
from weak_disentangle.scores.codes import Encode, as_array, batch_size, check_codes
from weak_disentangle.scores.display import Scores
from weak_disentangle.scores.encoder import score_dataset
from weak_disentangle.scores.metrics.information import discretize
from weak_disentangle.scores.oracle import OracleQuality, predictor_of
from weak_disentangle.scores.protocol import Protocol
from weak_disentangle.scores.score import FactorScores, Score, Undefined
from weak_disentangle.scores.truth import remember, truth_of
from weak_disentangle.theory.supervision import FactorSet

Generate = Callable[[np.ndarray], ArrayLike]  # (n, L) latents -> (n, H, W, C) images in [0, 1].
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
) -> Scores:
    """Scores whether holding z_I fixed holds the factors s_I of the generated image fixed.

    Args:
      generate: from (n, L) latents, drawn from N(0, I), to (n, H, W, C) images in [0, 1].
      latent_owners: the factor of each latent, or -1 for one that is always redrawn. All -1 asks
        for the best match.
      dataset: the data that the generator learned, from `load_dataset`.
      oracle: from images to (n, K) factors. Without one, a predictor is fitted to the labels.
      sets: index sets to score besides the single factors, such as [(0, 1)].
      samples: how many pairs estimate each score.
      seed: of the draws.

    Returns:
      Strict JSON: `consistency` and `restrictiveness` per factor, `sets`, `owners`, `oracle` and
      `protocol`. Each ceiling is what the oracle scores on real images.
    """
    protocol = Protocol(samples=samples, seed=seed)
    heading = {"factors": list(dataset.factor_names), "protocol": protocol.record()}
    table, count = truth_of(dataset).table, len(dataset.factor_names)
    sets = consistency.check_sets(sets, count)
    given = align.given_owners(latent_owners, len(latent_owners), table)
    try:
        read, about = (oracle, OracleQuality(kind="given")) if oracle else predictor_of(dataset)
    except Undefined as error:
        about = OracleQuality(kind=None, why=str(error))

        def unscored(_: FactorSet) -> NoReturn:
            raise Undefined(about["why"])

        result = consistency.tabulate(unscored, unscored, count, sets)
        return Scores(**heading, **result, oracle=about)

    def factors_of(z: np.ndarray) -> np.ndarray:
        size = batch_size(dataset.images.shape)
        batches = np.split(z, range(size, len(z), size))
        return np.concatenate([_read(read, generate, batch, dataset) for batch in batches])

    rng = np.random.default_rng([seed, 6])
    z, fresh = rng.standard_normal((2, samples, len(latent_owners)), np.float32)
    first = factors_of(z)
    if oracle:  # A user's oracle may know factors that the data set has no labels for.
        table = FactorTable.of(table.names, np.indices((2, count))[0])
    owners = given or _best_owners(z, first, table)

    def measure(shared: FactorSet) -> Score:
        kept = np.isin(np.arange(z.shape[1]), consistency.owned(owners, shared))
        second = factors_of(np.where(kept, z, fresh))
        return consistency.from_pairs(first[:, list(shared)], second[:, list(shared)])

    def on_real_images() -> FactorScores:
        pixels = dataclasses.replace(dataset, features=None) if dataset.features else dataset
        return score_dataset(read, pixels, "order", Protocol((), _CEILING_SAMPLES, sets=sets))

    result = consistency.tabulate(*labels.measures_on(table, measure), count, sets)
    real = on_real_images() if oracle else remember(dataset, ("oracle", *sets), on_real_images)
    # Listed pairs may add sets of their own, at the end.
    for found, best in zip(_in_order(result), _in_order(real), strict=False):
        if found["value"] is not None:
            found["ceiling"] = best["value"]
    return Scores(**heading, **result, owners=list(owners), oracle=about.copy())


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


def _in_order(scores: FactorScores) -> list[Score]:
    of_sets = [one for s in scores["sets"] for one in (s["consistency"], s["restrictiveness"])]
    return [*scores["consistency"], *scores["restrictiveness"], *of_sets]
