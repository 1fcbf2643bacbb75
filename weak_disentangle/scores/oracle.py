"""A stand-in for the oracle encoder e*: a small network that reads the factors from an image.

It sees two coarse views, the whole image and a close-up of whatever stands out, and it trains on
blurred and noisy ones too, since that is how generated images look.
"""

import dataclasses
import itertools
from typing import Any

import numpy as np
from scipy import special

from weak_disentangle.data.dataset import UNKNOWN, Dataset
from weak_disentangle.scores.codes import batch_size
from weak_disentangle.scores.score import Undefined

MIN_LABELLED = 200
_VIEW, _COMPONENTS, _HIDDEN = 16, 256, 384
_EXAMPLES, _TESTS = 48_000, 2_000
_BATCH, _EPOCHS, _RATE = 256, 10, 4e-3

Layers = list[tuple[np.ndarray, np.ndarray]]  # Kernels and biases.


@dataclasses.dataclass(frozen=True)
class Predictor:
    mean: np.ndarray  # (F,) of the views.
    basis: np.ndarray  # (F, components), which whitens them.
    layers: Layers
    sizes: tuple[int, ...]
    spread: np.ndarray  # (K,) the deviation of each factor's class index.

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """(n, H, W, C) -> (n, K): each factor's expected class, in units of its deviation."""
        expected = [p @ np.arange(p.shape[1]) for p in self.chances(_views(images))]
        return np.stack(expected, axis=1) / self.spread

    def chances(self, views: np.ndarray) -> list[np.ndarray]:
        """For each factor, (n, classes)."""
        return _softmaxes(_forward(self.layers, (views - self.mean) @ self.basis)[-1], self.sizes)


def fit_predictor(dataset: Dataset) -> tuple[Predictor, dict[str, Any]]:
    """The predictor, and how well it reads each factor of labelled images that it never saw."""
    factors = dataset.factors
    labelled = np.flatnonzero([] if factors is None else (factors != UNKNOWN).any(axis=1))
    if factors is None or len(labelled) < MIN_LABELLED:
        raise Undefined(f"it needs an oracle encoder, or {MIN_LABELLED} labelled images to fit one")
    rng = np.random.default_rng(0)
    test, train = np.split(rng.permutation(labelled), [min(_TESTS, len(labelled) // 10)])
    train = np.resize(train, min(_EXAMPLES, 20 * len(train)))  # Each copy is degraded afresh.
    pilot = _read(dataset, train[:6000], rng, blur=None)
    mean, basis = _whitening(pilot)
    parts = np.array_split(train, -(-len(train) // 4000))
    features = np.vstack([(_read(dataset, rows, rng, blur=None) - mean) @ basis for rows in parts])
    sizes = tuple(max(size, 1) for size in dataset.sizes)
    spread = np.array([np.std(s[s != UNKNOWN]) if s.max() > 0 else 0 for s in factors.T])
    layers = _train(features, factors[train], sizes, rng)
    predictor = Predictor(mean, basis, layers, sizes, np.where(spread > 0, spread, 1))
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


def _forward(layers: Layers, features: np.ndarray) -> list[np.ndarray]:
    """The input, each hidden layer, and the logits."""
    outputs = [features]
    for kernel, bias in layers[:-1]:
        outputs.append(np.maximum(outputs[-1] @ kernel + bias, 0))
    return [*outputs, outputs[-1] @ layers[-1][0] + layers[-1][1]]


def _softmaxes(logits: np.ndarray, sizes: tuple[int, ...]) -> list[np.ndarray]:
    parts = np.split(logits, np.cumsum(sizes)[:-1], axis=1)
    # The floor keeps gradients clear of denormal numbers, which are slow.
    return [special.softmax(np.maximum(x - x.max(axis=1)[:, None], -18), axis=1) for x in parts]


def _train(
    features: np.ndarray, factors: np.ndarray, sizes: tuple[int, ...], rng: np.random.Generator
) -> Layers:
    """Adam on the summed cross-entropy of the factors that are labelled."""
    widths = itertools.pairwise((features.shape[1], _HIDDEN, _HIDDEN, sum(sizes)))
    layers = [
        (rng.standard_normal((a, b), np.float32) / a**0.5, np.zeros(b, np.float32))
        for a, b in widths
    ]
    weights = list(itertools.chain(*layers))
    first, second = ([np.zeros_like(w) for w in weights] for _ in range(2))
    order = np.concatenate([rng.permutation(len(features)) for _ in range(_EPOCHS)])
    batches = np.array_split(order, max(len(order) // _BATCH, 400))
    for step, batch in enumerate(batches, 1):
        rate = _RATE * min(step / 50, 1) * (1 - step / len(batches)) * (1 - 0.99**step) ** 0.5
        gradients = _gradients(layers, features[batch], factors[batch], sizes)
        for w, m, v, g in zip(weights, first, second, gradients, strict=True):
            g += 1e-4 * w  # Decay, which also keeps the moments of idle units from going denormal.
            m += 0.1 * (g - m)
            v += 0.01 * (g * g + 1e-16 - v)
            w -= rate * m / (np.sqrt(v) + 1e-6)
    return layers


def _gradients(
    layers: Layers, features: np.ndarray, factors: np.ndarray, sizes: tuple[int, ...]
) -> list[np.ndarray]:
    *inputs, logits = _forward(layers, features)
    errors = [
        (p - (s[:, None] == np.arange(p.shape[1]))) * (s[:, None] != UNKNOWN)
        for p, s in zip(_softmaxes(logits, sizes), factors.T, strict=True)
    ]
    error, gradients = np.hstack(errors) / len(features), []
    for (kernel, _), below in zip(layers[::-1], inputs[::-1], strict=True):
        gradients += [error.sum(axis=0), below.T @ error]
        if below is not features:
            error = error @ kernel.T * (below > 0)
    return gradients[::-1]
