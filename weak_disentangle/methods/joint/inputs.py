"""The implicit prior, as the steps take it: samples of vectors, or a second domain of images."""

import math

import numpy as np

from weak_disentangle.datasets import load, samples
from weak_disentangle.datasets.builtin import banana
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.errors import UserError, warn
from weak_disentangle.methods.base import Config, Inputs, Shapes

BANANA = "banana"
_BANANA_SAMPLES = 50_000
_DOMAIN_BYTES = 2**30  # The second domain lies on the device, whole.


def load_inputs(dataset: Dataset, config: Config) -> Inputs:
    """`prior` to train on and its `units`; and to score on, `held_out` vectors or a `domain`."""
    source = config.joint.prior
    if not source:
        raise UserError(f"joint.prior is empty. Give {BANANA}, a file of samples, or images.")
    if source == BANANA:
        z = banana.sample(np.random.default_rng(0), _BANANA_SAMPLES)
        return _vectors(z, config.held_out) | {"is_banana": np.ones(())}
    try:
        if samples.holds_vectors(source, config.encoding):
            return _vectors(samples.read_samples(source, config.encoding), config.held_out)
        shared = "data_dir", "held_out", "fit", "skip_missing", "encoding", "rules"
        options = {name: getattr(config, name) for name in shared}
        return _images(load.load_dataset(source, config.image_size, **options))
    except UserError as error:
        raise UserError(f"In joint.prior: {error}") from None


def latent_shape(inputs: Shapes) -> tuple[int, ...]:
    """(K,) for vectors, and (H, W, C) for images."""
    return dict(inputs)["prior"][1:]


def count_codes(inputs: Shapes) -> int:
    return math.prod(latent_shape(inputs))


def _vectors(z: np.ndarray, held_out: float | None) -> Inputs:
    z = np.random.default_rng(0).permutation(z)
    test, train = np.split(z, [min(int(len(z) * (held_out or 0)), len(z) - 2)])
    spread = np.where(np.ptp(train, axis=0) > 0, train.std(axis=0, dtype=np.float64), 1)
    units = np.stack([train.mean(axis=0, dtype=np.float64), spread]).astype(np.float32)
    return {"prior": train, "units": units, "held_out": test if len(test) else train}


def _images(domain: Dataset) -> Inputs:
    rng, shape = np.random.default_rng(0), domain.images.shape
    rows, most = domain.split_rows(held_out=False), _DOMAIN_BYTES // math.prod(shape)
    if len(rows) > most:
        warn(f"Training uses {most:,} random images of the {len(rows):,} in {domain.name}: 1 GiB.")
        rows = np.sort(rng.choice(rows, most, replace=False))
    prior = np.empty((len(rows), *shape), np.uint8)
    for start in range(0, len(rows), 256):
        prior[start : start + 256] = np.rint(255 * domain.images.read(rows[start:][:256], rng))
    units = np.stack([np.zeros(shape, np.float32), np.ones(shape, np.float32)])
    return {"prior": prior, "units": units, "domain": domain}
