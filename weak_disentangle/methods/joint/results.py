"""What a trained model scores, and its pictures. All of it is on held-out samples."""

import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.methods.base import Picture, Trained
from weak_disentangle.scores.distances import energy_distance, mean_squared_error
from weak_disentangle.scores.oracle import predictor_of
from weak_disentangle.scores.score import Score, Undefined

Inputs = dict[str, Any]  # As `load_inputs` gives them.
_MOST_SAMPLES, _MOST_NUMBERS, _MOST_COMPARED = 10_000, 2**22, 2_000
_SHOWN = 12


def score(model: Trained, dataset: Dataset, inputs: Inputs) -> dict[str, Score]:
    """Both round trips, through the conditionals' locations, and how well each marginal fits."""
    x, z = _images(dataset)[0], _latents(inputs)
    codes, images = model.encode(x), model.generate(z.reshape(len(z), -1))
    return {
        "latent_mse": mean_squared_error(model.encode(images), z),
        "image_mse": mean_squared_error(model.generate(codes), x),
        "prior_distance": energy_distance(codes[:_MOST_COMPARED], z[:_MOST_COMPARED]),
        "data_distance": energy_distance(images[:_MOST_COMPARED], x[:_MOST_COMPARED]),
    }


def readout(model: Trained, dataset: Dataset, inputs: Inputs) -> Callable[..., np.ndarray] | None:
    """Images -> the factors of their translations, as read by a predictor of the second domain."""
    if (domain := inputs.get("domain")) is None:
        return None
    if not dataset.factor_names or not set(dataset.factor_names) <= set(domain.factor_names):
        raise Undefined("the second domain is not labelled with the same factors")
    predictor, _ = predictor_of(domain)
    columns = [domain.factor_names.index(name) for name in dataset.factor_names]
    return lambda x: predictor(model.encode(x).reshape(-1, *domain.images.shape))[:, columns]


def show(model: Trained, dataset: Dataset, inputs: Inputs) -> dict[str, Picture]:
    (x, rows), z = _images(dataset), _latents(inputs)
    if "domain" in inputs:
        return {"translations.png": _translations(model, x[:_SHOWN], z[:_SHOWN])}
    codes = model.encode(x)
    colours = None if dataset.factors is None else dataset.factors[rows, 0]
    round_trip = np.stack([x[:_SHOWN], model.generate(codes[:_SHOWN])])
    return {
        "codes.png": _scatter(
            codes, z[: max(len(codes), 1_000)], colours, dataset.factor_names[:1]
        ),
        "decoded.png": [
            ("images, and their reconstructions", round_trip),
            ("the prior, decoded", _decoded(model, inputs["prior"][:_MOST_SAMPLES])),
        ],
    }


def quantile_grid(z: np.ndarray, side: int) -> np.ndarray:
    """(side, side, K) of the samples z. A grid of even steps would mostly miss a curved prior.

    Columns are quantiles of coordinate 0, and rows quantiles of coordinate 1 within the column.
    """
    z = np.resize(z, (max(len(z), side), z.shape[1]))
    columns = np.array_split(z[np.argsort(z[:, 0], kind="stable")], side)
    levels = (np.arange(side)[::-1] + 0.5) / side
    ranked = (column[np.argsort(column[:, min(1, z.shape[1] - 1)])] for column in columns)
    return np.stack([column[(levels * len(column)).astype(int)] for column in ranked], axis=1)


def _images(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Held-out images in random order, and their rows."""
    rng, most = np.random.default_rng(0), 2 * _MOST_NUMBERS // math.prod(dataset.images.shape)
    rows = rng.permutation(dataset.split_rows(held_out=True))[: min(most, _MOST_SAMPLES)]
    return dataset.images.read(rows, rng), rows


def _latents(inputs: Inputs) -> np.ndarray:
    if "domain" in inputs:  # In another order, lest two aligned domains look paired.
        return np.random.default_rng(1).permutation(_images(inputs["domain"])[0])
    return inputs["held_out"][:_MOST_SAMPLES]


def _translations(model: Trained, x: np.ndarray, z: np.ndarray) -> list[tuple[str, np.ndarray]]:
    there, back = model.encode(x), model.generate(z.reshape(len(z), -1))
    trips = {
        "the data": (x, there, model.generate(there)),
        "the second domain": (z, back, model.encode(back)),
    }

    def in_colour(images: np.ndarray) -> np.ndarray:
        images = images.reshape(len(images), *x.shape[1:3], -1)
        return images.repeat(3 // images.shape[-1], axis=-1)

    return [
        (f"{name}: given, translated, and translated back", np.stack(list(map(in_colour, trip))))
        for name, trip in trips.items()
    ]


def _decoded(model: Trained, z: np.ndarray) -> np.ndarray:
    images = model.generate(quantile_grid(z, _SHOWN).reshape(-1, z.shape[1]))
    return images.reshape(_SHOWN, _SHOWN, *images.shape[1:])


def _scatter(
    codes: np.ndarray, prior: np.ndarray, classes: np.ndarray | None, names: tuple[str, ...]
) -> bytes:
    """The first two codes over the prior's, or two histograms if there is only one."""
    from matplotlib.figure import Figure  # Slow to import.

    figure = Figure((6, 5), dpi=110, layout="constrained")
    axes = figure.subplots()
    if codes.shape[1] == 1:
        edges = np.histogram_bin_edges(np.vstack([codes, prior]), 40).tolist()
        axes.hist(prior[:, 0], edges, density=True, color="0.8", label="prior")
        axes.hist(codes[:, 0], edges, density=True, histtype="step", label="codes")
        axes.set_ylabel("density")
    else:
        axes.scatter(prior[:, 0], prior[:, 1], s=10, c="0.8", linewidths=0, label="prior")
        style: dict[str, Any] = {"s": 9, "linewidths": 0, "label": "codes"}
        if classes is not None and classes.min() >= 0:
            top = 9 if classes.max() < 10 else classes.max()
            palette = "tab10" if top == 9 else "viridis"
            style |= {"c": classes, "cmap": palette, "vmin": -0.5, "vmax": top + 0.5}
        points = axes.scatter(codes[:, 0], codes[:, 1], **style)
        if "c" in style:
            bar = figure.colorbar(points, ticks=range(10) if top == 9 else None)
            bar.set_label(names[0], parse_math=False)
        axes.set_ylabel("code 1")
    axes.set_xlabel("code 0")
    axes.legend(loc="upper left", frameon=False, markerscale=2)
    content = io.BytesIO()
    figure.savefig(content, format="png")
    return content.getvalue()
