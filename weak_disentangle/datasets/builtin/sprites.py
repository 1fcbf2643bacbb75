"""The built-in pair of domains: white sprites on black, and the same sprites painted."""

import dataclasses
import itertools
import math

import numpy as np

from weak_disentangle.datasets.dataset import Dataset, Images
from weak_disentangle.datasets.factors import grid_classes
from weak_disentangle.datasets.groups import Array

FACTOR_NAMES = ("shape", "scale", "x", "y")
SIZES = (3, 6, 16, 16)
_STRIPES = 4
_SEA = np.array([[0.10, 0.25, 0.55], [0.15, 0.55, 0.60]], np.float32)  # Between stripes, and on.
_FIRE = np.array([[0.90, 0.25, 0.10], [1.00, 0.65, 0.15]], np.float32)


class Paint:
    """Turns any white-on-black images into a barred orange figure on slanting blue stripes."""

    channels = 3
    random = False

    def __call__(
        self, stored: Array, rows: "Array | None" = None, noise: "Array | None" = None
    ) -> Array:
        side = stored.shape[1]
        y, x = (np.indices((side, side, 1), np.float32)[:2] + 0.5) / side
        ground, figure = _stripes(_SEA, x + y), _stripes(_FIRE, 2 * y)
        return (1 - stored) * ground + stored * figure


def sprites(image_size: int) -> Dataset:
    return Dataset(
        name="sprites",
        images=Images(_outlines(image_size), math.prod(SIZES)),
        fingerprint=f"sprites-1-{image_size}",
        factor_names=FACTOR_NAMES,
        factors=grid_classes(SIZES),
    )


def painted_sprites(image_size: int) -> Dataset:
    plain = sprites(image_size)
    return dataclasses.replace(
        plain,
        name="painted_sprites",
        images=dataclasses.replace(plain.images, painter=Paint()),
        fingerprint=f"painted-{plain.fingerprint}",
    )


def _stripes(colours: np.ndarray, across: np.ndarray) -> np.ndarray:
    share = (1 + np.sin(2 * np.pi * _STRIPES * across)) / 2
    return colours[0] + share * (colours[1] - colours[0])


def _outlines(size: int) -> np.ndarray:
    """(4608, size, size, 1) uint8: a square, a disc or a triangle, with edges one pixel soft."""
    pixels = (np.arange(size, dtype=np.float32) + 0.5) / size
    places = np.linspace(0.25, 0.75, SIZES[2], dtype=np.float32)
    offsets = pixels - places[:, None]
    x, y = offsets[:, None, None, :], offsets[None, :, :, None]  # Axes: x, y, row, column.
    gauges = (  # Each is the radius of the shape whose outline passes through the point.
        np.maximum(np.abs(x), np.abs(y)) + 0.01,
        np.hypot(x, y),
        np.maximum(y, (3**0.5 * np.abs(x) - y) / 2) * 1.5,
    )
    radii = np.linspace(0.1, 0.2, SIZES[1], dtype=np.float32)
    stored = [
        np.rint(255 * np.clip(0.5 + size * (radius - gauge), 0, 1)).astype(np.uint8)
        for gauge, radius in itertools.product(gauges, radii)
    ]
    return np.stack(stored).reshape(-1, size, size, 1)
