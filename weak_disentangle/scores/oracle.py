"""A stand-in for the oracle encoder e*: a small network that reads the factors from an image.

It sees two coarse views, the whole image and a close-up of whatever stands out, and it trains on
blurred and noisy ones too, since that is how generated images look.
"""

import dataclasses
from collections.abc import Callable
from typing import NotRequired, TypedDict

import numpy as np
from scipy import special

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.datasets.factors import UNKNOWN
from weak_disentangle.scores.codes import batch_size
from weak_disentangle.scores.score import Undefined
from weak_disentangle.scores.truth import remember

MIN_LABELLED = 200
_VIEW, _COMPONENTS, _HIDDEN = 16, 256, 384
_EXAMPLES, _TESTS = 48_000, 2_000
_BATCH, _EPOCHS, _RATE = 256, 10, 4e-3

Network = Callable[[np.ndarray], np.ndarray]  # (n, components) -> (n, all classes) logits.


class OracleQuality(TypedDict):
    """Which oracle was used. A predictor's lists are per factor, on images that it never saw."""

    kind: str | None  # "given" or "predictor". If None, `why` says why there is none.
    why: NotRequired[str]
    held_out_images: NotRequired[int]
    accuracy: NotRequired[list[float | None]]
    r2: NotRequired[list[float | None]]
    r2_blurred: NotRequired[list[float | None]]


@dataclasses.dataclass(frozen=True)
class Predictor:
    mean: np.ndarray  # (F,) of the views.
    basis: np.ndarray  # (F, components), which whitens them.
    network: Network
    sizes: tuple[int, ...]
    spread: np.ndarray  # (K,) the deviation of each factor's class index.

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """(n, H, W, C) -> (n, K): each factor's expected class, in units of its deviation."""
        expected = [p @ np.arange(p.shape[1]) for p in self.chances(_views(images))]
        return np.stack(expected, axis=1) / self.spread

    def chances(self, views: np.ndarray) -> list[np.ndarray]:
        """For each factor, (n, classes)."""
        logits = self.network((views - self.mean) @ self.basis)
        return [special.softmax(x, 1) for x in np.split(logits, np.cumsum(self.sizes)[:-1], 1)]


def predictor_of(dataset: Dataset) -> tuple[Predictor, OracleQuality]:
    """As `fit_predictor`, once for each data set."""
    return remember(dataset, "predictor", lambda: fit_predictor(dataset))


def fit_predictor(dataset: Dataset) -> tuple[Predictor, OracleQuality]:
    """The predictor, and how well it reads each factor of labelled images that it never saw."""
    table = dataset.table.binned()
    factors = table.classes
    if len(labelled := np.flatnonzero((factors != UNKNOWN).any(axis=1))) < MIN_LABELLED:
        raise Undefined(f"it needs an oracle encoder, or {MIN_LABELLED} labelled images to fit one")
    rng = np.random.default_rng(0)
    test, train = np.split(rng.permutation(labelled), [min(_TESTS, len(labelled) // 10)])
    train = np.resize(train, min(_EXAMPLES, 20 * len(train)))  # Each copy is degraded afresh.
    mean, basis = _whitening(_read(dataset, train[:6000], rng, blur=None))
    parts = np.array_split(train, -(-len(train) // 4000))
    features = np.vstack([(_read(dataset, rows, rng, blur=None) - mean) @ basis for rows in parts])
    sizes = tuple(max(len(levels), 1) for levels in table.levels)
    spread = np.array([np.std(s[s != UNKNOWN]) if s.max() > 0 else 0 for s in factors.T])
    network = _train(features, factors[train], sizes, rng)
    predictor = Predictor(mean, basis, network, sizes, np.where(spread > 0, spread, 1))
    sharp, blurred = (predictor.chances(_read(dataset, test, rng, blur)) for blur in (0.0, 1.0))
    accuracy, r2 = _quality(sharp, factors[test])
    return predictor, {
        "kind": "predictor",
        "held_out_images": len(test),
        "accuracy": accuracy,
        "r2": r2,
        "r2_blurred": _quality(blurred, factors[test])[1],
    }


def _quality(chances: list[np.ndarray], factors: np.ndarray) -> tuple[list, list]:
    """Per factor, how often the likeliest class is right, and the R² of the expected class."""
    accuracy: list[float | None] = [None] * len(chances)
    r2 = accuracy.copy()
    for k, column in enumerate(factors.T):
        p, true = chances[k][column != UNKNOWN], column[column != UNKNOWN]
        if len(np.unique(true)) > 1:
            accuracy[k] = float(np.mean(p.argmax(axis=1) == true))
            r2[k] = float(1 - np.mean((p @ np.arange(p.shape[1]) - true) ** 2) / true.var())
    return accuracy, r2


def _read(
    dataset: Dataset, rows: np.ndarray, rng: np.random.Generator, blur: float | None
) -> np.ndarray:
    """The views of `rows`. A `blur` of None draws one for each image, and adds faint noise."""
    size, parts = batch_size(dataset.images.shape), []
    for some in np.split(rows, range(size, len(rows), size)):
        amount = np.maximum(rng.uniform(-0.6, 1.2, len(some)), 0) if blur is None else blur
        views = _views(dataset.images.read(some, rng), amount)
        if blur is None:
            strength = (0.06 * rng.random((len(some), 1)) ** 2).astype(np.float32)
            views += strength * (rng.random(views.shape, np.float32) - 0.5)
        parts.append(views)
    return np.vstack(parts)


def _views(images: np.ndarray, blur: np.ndarray | float = 0.0) -> np.ndarray:
    """(n, H, W, C) -> (n, F). `blur` is a Gaussian's deviation, in 24ths of the image's side."""
    count = len(images)
    middle = np.full((count, 2), 0.5)
    whole = _resample(images, middle, 1.0, blur)
    background = (whole[:, 0] + whole[:, -1]).mean(axis=1)[:, None, None] / 2
    salience = np.sum((whole - background) ** 2, axis=-1) + 1e-6
    places = (np.arange(_VIEW) + 0.5) / _VIEW
    centre = np.stack([salience.sum(axis=2) @ places, salience.sum(axis=1) @ places], axis=1)
    centre /= salience.sum(axis=(1, 2))[:, None]
    close = _resample(images, centre, 0.45, blur)
    parts = whole.reshape(count, -1), close.reshape(count, -1), 8 * centre
    return np.hstack(parts, dtype=np.float32)


def _resample(
    images: np.ndarray, centre: np.ndarray, extent: float, blur: np.ndarray | float
) -> np.ndarray:
    """A square of side `extent` about `centre` (n, 2), as (n, _VIEW, _VIEW, C) Gaussian means."""
    count, height, width, channels = images.shape
    offsets = extent * ((np.arange(_VIEW) + 0.5) / _VIEW - 0.5)
    kernels = []
    for axis, side in enumerate((height, width)):
        deviation = np.hypot(0.4 * max(extent / _VIEW, 1 / side), np.reshape(blur, (-1, 1, 1)) / 24)
        at = np.clip(centre[:, axis, None] + offsets, 0, 1).astype(np.float32)[..., None]
        pixels = (np.arange(side, dtype=np.float32) + 0.5) / side
        weights = np.exp(np.maximum((at - pixels) ** 2 * np.float32(-0.5 / deviation**2), -20))
        kernels.append(weights / weights.sum(axis=-1, keepdims=True))
    rows = (kernels[0] @ images.reshape(count, height, -1)).reshape(count, _VIEW, width, channels)
    columns = kernels[1] @ rows.swapaxes(1, 2).reshape(count, width, -1)
    return columns.reshape(count, _VIEW, _VIEW, channels).swapaxes(1, 2)


def _whitening(views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the leading components, the faint ones raised only part of the way."""
    mean = views.mean(axis=0)
    centred = views - mean
    variance, basis = np.linalg.eigh(centred.T @ centred / len(views))
    variance, basis = np.maximum(variance[-_COMPONENTS:], 0), basis[:, -_COMPONENTS:]
    return mean, basis / np.sqrt(variance + 2e-3 * variance.max() + 1e-8)


def _train(
    features: np.ndarray, factors: np.ndarray, sizes: tuple[int, ...], rng: np.random.Generator
) -> Network:
    """Adam on the summed cross-entropy of the factors that are labelled."""
    import flax.linen as nn  # Here, so that every other score starts without JAX.
    import jax
    import optax

    order = np.concatenate([rng.permutation(len(features)) for _ in range(_EPOCHS)])
    steps = max(len(order) // _BATCH, 400)
    layers = nn.Dense(_HIDDEN), nn.relu, nn.Dense(_HIDDEN), nn.relu, nn.Dense(sum(sizes))
    network = nn.Sequential(layers)
    predict = jax.jit(network.apply)
    rate = optax.linear_schedule(_RATE, 0, steps)
    optimizer = optax.chain(
        optax.add_decayed_weights(1e-4),
        optax.adam(rate, b2=0.99, eps=1e-6),
        optax.scale_by_schedule(optax.linear_schedule(0, 1, 50)),  # Warm-up.
    )

    def loss(weights: optax.Params, x: jax.Array, labels: jax.Array) -> jax.Array:
        logits = jax.numpy.split(predict(weights, x), np.cumsum(sizes)[:-1], axis=1)
        each = map(optax.softmax_cross_entropy_with_integer_labels, logits, labels.clip(0).T)
        return jax.numpy.stack(list(each), axis=1).sum(where=labels != UNKNOWN) / len(x)

    @jax.jit
    def step(weights: optax.Params, state: optax.OptState, *batch: jax.Array) -> tuple:
        updates, state = optimizer.update(jax.grad(loss)(weights, *batch), state, weights)
        return optax.apply_updates(weights, updates), state

    # An accelerator's memory is for the model being scored, unless JAX may use nothing else.
    backend = "cpu" if "cpu" in (jax.config.values["jax_platforms"] or "cpu") else None
    with jax.default_device(device := jax.local_devices(backend=backend)[0]):
        weights = jax.jit(network.init)(jax.random.key(0), features[:1])
        weights, state = jax.device_put((weights, optimizer.init(weights)), device)
    for batch in np.resize(order, (steps, len(order) // steps)):
        weights, state = step(weights, state, features[batch], factors[batch])
    return lambda x: np.asarray(predict(weights, x))
