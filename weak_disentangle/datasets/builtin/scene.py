"""The built-in scene: an object in a room, with six factors, drawn in seconds at any size.

Geometry depends on (scale, shape, orientation) alone, so it is drawn once, as 480 outlines that
say how much floor, wall and object each pixel shows. The three hues are mixed in at each draw.
"""

import colorsys
import itertools
import math

import numpy as np

from weak_disentangle.datasets.dataset import Dataset, Images
from weak_disentangle.datasets.factors import grid_classes
from weak_disentangle.datasets.groups import Array

FACTOR_NAMES = ("floor_hue", "wall_hue", "object_hue", "scale", "shape", "orientation")
SIZES = (10, 10, 10, 8, 4, 15)
_OUTLINES = math.prod(SIZES[3:])
# (floor, wall or object; hue; RGB). The object is paler, so it stands out against its own hue.
_COLOURS = np.array(
    [[colorsys.hsv_to_rgb(hue / 10, depth, 1.0) for hue in range(10)] for depth in (0.9, 0.9, 0.6)],
    np.float32,
)


class _Paint:
    channels = 3
    random = False

    def __call__(self, stored: Array, rows: Array, noise: Array) -> Array:
        xp = stored.__array_namespace__()
        hues = rows // _OUTLINES
        chosen = xp.stack([hues // 100, hues // 10 % 10, hues % 10], axis=1)
        colours = xp.asarray(_COLOURS)[xp.arange(3), chosen]  # (n, surfaces, RGB)
        if xp is np:  # NumPy is quick at the product, and XLA at the same sum written out.
            return np.minimum(stored.reshape(len(rows), -1, 3) @ colours, 1).reshape(stored.shape)
        floor, wall, solid = (stored[..., i, None] * colours[:, None, None, i] for i in range(3))
        return xp.minimum(floor + wall + solid, 1.0)


def scene(image_size: int) -> Dataset:
    factors = grid_classes(SIZES)
    return Dataset(
        name="scene",
        images=Images(_outlines(image_size), len(factors), _Paint()),
        fingerprint=f"scene-1-{image_size}",
        factor_names=FACTOR_NAMES,
        factors=factors,
    )


def _outlines(size: int) -> np.ndarray:
    """(480, size, size, 3) uint8: the lit share of floor, wall and object, anti-aliased."""
    samples = max(2, 128 // size)
    y, x = (np.indices((size * samples,) * 2, np.float32) + 0.5) / (size * samples) - 0.5
    # The object spans 28% to 66% of the frame: a narrower range is invisible at 16 pixels.
    radii = np.linspace(0.14, 0.33, SIZES[3], dtype=np.float32)
    angles = np.radians(np.linspace(-30, 30, SIZES[5], dtype=np.float32))
    rooms = [_room(x, y, angle) for angle in angles]
    stored = []
    for radius, shape, view in itertools.product(radii, range(SIZES[4]), range(SIZES[5])):
        inside, light = _solid(shape, x / radius, (y - 0.08) / radius, angles[view])
        fine = np.concatenate([rooms[view] * ~inside, (inside * light)[None]])
        rows = fine.reshape(3, size, samples, -1).mean(axis=2)
        stored.append(rows.reshape(3, size, size, samples).mean(axis=3).transpose(1, 2, 0))
    return np.round(np.stack(stored) * 255).astype(np.uint8)


def _room(x: np.ndarray, y: np.ndarray, angle: float) -> np.ndarray:
    """(2, H, W): floor and wall. The room's corner slides across the frame as the camera turns."""
    across = x - 0.75 * angle
    floor = y > 0.02 + 0.3 * np.abs(across)
    return np.stack([floor * 0.6, ~floor * np.where(across < 0, 0.6, 0.4)]).astype(np.float32)


def _solid(shape: int, x: np.ndarray, y: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """The outline and lighting of a cube, cylinder, sphere or cut cone.

    Each outline has an area of 3.6, so that scale means the same for every shape.
    """
    if shape == 0:
        return np.maximum(np.abs(x), np.abs(y)) < 0.95, np.where(x < angle, 1.0, 0.8)
    light = np.clip(1 - 0.2 * (x - angle + 0.3) ** 2, 0.5, 1)
    if shape == 1:
        rim = 0.3 * np.sqrt(np.clip(1 - (x / 0.75) ** 2, 0, 1))
        return (np.abs(x) < 0.75) & (np.abs(y) < 0.965 + rim), light
    if shape == 2:
        return x**2 + y**2 < 1.146, light
    return (np.abs(y) < 1) & (np.abs(x) < 0.9 + 0.4 * y), light
