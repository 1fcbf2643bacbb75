"""From pixels as stored to square uint8 images, by a recipe that a run records."""

import dataclasses
from collections.abc import Iterable
from typing import Any, TypedDict

import numpy as np
from PIL import Image

from weak_disentangle.errors import UserError, warn

VERSION = 1
FITS = ("crop", "pad", "stretch")
_OVERSHOOT = 0.05  # Resampling leaves floats a little outside their range.
_DEPTHS = (8, 10, 12, 14, 16)
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)  # ITU-R 601.


class Recipe(TypedDict, total=False):
    """How an image as stored becomes an input. A run records it, and `encode` repeats it."""

    version: int
    shape: list[int]  # [size, size, 1 or 3]
    fit: str
    ranges: dict[str, list[int]]  # The values of black and white, by kind of pixel.
    background: int  # What shows through transparency.
    standard_size: int | None  # Smaller images are made from the benchmark's usual ones.


def kind_of(dtype: np.dtype) -> str:
    """Pixels of one kind share one scale throughout a data set."""
    if dtype.kind == "f":
        return "float"
    return "8-bit" if dtype.itemsize == 1 else "16-bit"


@dataclasses.dataclass
class Survey:
    """What must be known of all the images before any one of them can be scaled."""

    extremes: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # By kind.
    fractions: bool = False  # Whether any float is not a whole number.
    colour: bool = False
    opacity: float = 0  # Summed over images with transparency...
    brightness: float = 0  # ...as is this, weighted by opacity.

    def add(self, images: np.ndarray) -> None:
        """Takes in (n, H, W, C) pixels of any type, with 1 to 4 channels."""
        colours, alpha = _split_alpha(images)
        kind, low, high = kind_of(images.dtype), float(colours.min()), float(colours.max())
        if not np.isfinite([low, high]).all():
            raise UserError("some pixels are NaN or infinite. Replace them with numbers.")
        before = self.extremes.get(kind, [low, high])
        self.extremes[kind] = [min(low, before[0]), max(high, before[1])]
        self.fractions = self.fractions or (kind == "float" and bool((colours % 1).any()))
        self.colour = self.colour or bool((colours[..., 1:] != colours[..., :1]).any())
        if alpha is not None and alpha.min() < alpha.max():
            weights = alpha[..., 0] / alpha.max()
            self.opacity += float(weights.sum())
            self.brightness += float((colours.min(axis=-1) * weights).sum())

    def ranges(self) -> dict[str, list[int]]:
        """The values of black and white, for each kind of pixel."""
        return {kind: self.range(kind) for kind in self.extremes}

    def range(self, kind: str) -> list[int]:
        low, high = self.extremes[kind]
        slack = _OVERSHOOT if kind == "float" else 0
        if high <= 1 + slack and low >= -slack and (high > 0 or kind == "float"):
            return [0, 1]
        if kind == "float" and high <= 1 + slack and low >= -1 - slack:
            return [-1, 1]
        if kind == "float" and self.fractions:
            if low >= -255 * slack and 32 <= high <= 255 * (1 + slack):
                return [0, 255]
        elif low >= 0 and high < 2**16:
            return [0, next(2**bits - 1 for bits in _DEPTHS if high < 2**bits)]
        raise UserError(
            f"the pixels run from {low:.4g} to {high:.4g}, so it is ambiguous which values are "
            "black and white. Save them as uint8, or as floats from 0 to 1."
        )

    def background(self) -> int:
        """What shows through transparency: white, unless the objects themselves are."""
        white = max(top for _, top in self.ranges().values())
        return 0 if self.brightness > 0.8 * white * self.opacity else 255


def survey(chunks: Iterable[np.ndarray]) -> Survey:
    """Surveys chunks of one type and shape, and stops once no more can be learned."""
    found = Survey()
    for chunk in chunks:
        found.add(chunk)
        if chunk.dtype == np.uint8 and chunk.shape[-1] % 2 and found.extremes["8-bit"][1] > 1:
            break
    found.colour = chunk.shape[-1] > 2
    return found


def recipe(found: Survey, size: int, fit: str, standard_size: int | None = None) -> dict[str, Any]:
    """`Dataset.preprocessing`: all that `convert` needs."""
    return {
        "version": VERSION,
        "shape": [size, size, 3 if found.colour else 1],
        "fit": fit,
        "ranges": found.ranges(),
        "background": found.background(),
        "standard_size": standard_size,
    }


def adapt(recorded: dict[str, Any], found: Survey) -> dict[str, Any]:
    """A recorded recipe, completed for new images, which may be of a kind it never met."""
    if recorded.get("version", VERSION) > VERSION:
        raise UserError("the run's preprocessing is from a newer weak-disentangle. Upgrade it.")
    ranges = {}
    for kind, (low, high) in found.extremes.items():
        # 8-bit pixels speak for themselves: 0 and 1, or 0 to 255.
        known = None if kind == "8-bit" else recorded.get("ranges", {}).get(kind)
        black, white = ranges[kind] = known or found.range(kind)
        slack = _OVERSHOOT * (white - black) if kind == "float" else 0
        facts = f"{kind} pixels run from {low:.4g} to {high:.4g}; in training, black and white "
        facts += f"were {black} and {white}."
        if kind == "float" and (low < black - slack or high > white + slack):
            raise UserError(f"the {facts} Scale the images as those were.")
        if low < black - slack or high > white + slack:
            warn(f"The {facts} Values beyond that are clipped.")
        elif 0 < high <= 1 < white or black < 0 <= low:
            warn(f"The {facts} That scale is used here too.")
    defaults = {"fit": "crop", "background": 255, "standard_size": None}
    return {**defaults, **recorded, "ranges": ranges}


def convert(images: np.ndarray, how: dict[str, Any]) -> np.ndarray:
    """(n, H, W, C) pixels as stored -> (n, *how["shape"]) uint8."""
    size, _, channels = how["shape"]
    colours, alpha = _split_alpha(images)
    result = _to_uint8(colours, *how["ranges"][kind_of(images.dtype)])
    if alpha is not None:
        opacity = _opacity(alpha, how["ranges"][kind_of(images.dtype)])
        result = np.rint(result * opacity + how["background"] * (1 - opacity)).astype(np.uint8)
    if result.shape[-1] > channels:
        result = np.rint(result @ _LUMA).astype(np.uint8)
    result = _square(result, how["fit"])
    if how["standard_size"] and size < how["standard_size"] < result.shape[1]:
        result = resize(result, how["standard_size"], how["standard_size"])
    result = resize(result, size, size)
    return result if result.shape[-1] == channels else np.repeat(result, channels, axis=-1)


def resize(images: np.ndarray, height: int, width: int) -> np.ndarray:
    """Pillow's Lanczos filter on each of (n, H, W, 1 or 3) uint8 images, in two calls for all.

    The filter is separable: the images are narrowed as one column, then shortened as one row.
    (Pillow may take an oblong's sides in the other order, which rounds differently.)
    """
    count, rows, columns, channels = images.shape

    def scaled(sheet: np.ndarray, *size: int) -> np.ndarray:
        picture = Image.fromarray(sheet[..., 0] if channels == 1 else sheet)
        return np.asarray(picture.resize((size[1], size[0]), Image.Resampling.LANCZOS))

    if columns != width:
        column = scaled(images.reshape(-1, columns, channels), count * rows, width)
        images = column.reshape(count, rows, width, channels)
    if rows != height:
        row = scaled(images.swapaxes(0, 1).reshape(rows, -1, channels), height, count * width)
        images = row.reshape(height, count, width, channels).swapaxes(0, 1)
    return images


def _split_alpha(images: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    return (images, None) if images.shape[-1] % 2 else (images[..., :-1], images[..., -1:])


def _to_uint8(values: np.ndarray, black: int, white: int) -> np.ndarray:
    if values.dtype == np.uint8 and white in (1, 255):
        return values if white == 255 else values * np.uint8(255)
    scaled = (values.astype(np.float32) - black) * np.float32(255 / (white - black))
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)


def _opacity(alpha: np.ndarray, scale: list[int]) -> np.ndarray:
    """Alpha in [0, 1]. It may use the whole of its type where the colours do not."""
    black, white = scale
    opaque = np.maximum(alpha.max(axis=(1, 2), keepdims=True), np.float32(white))
    return ((alpha.astype(np.float32) - black) / (opaque - black)).clip(0, 1)


def _square(images: np.ndarray, fit: str) -> np.ndarray:
    _, height, width, _ = images.shape
    if height == width or fit == "stretch":
        return images
    side = min(height, width) if fit == "crop" else max(height, width)
    top, left = abs(height - side) // 2, abs(width - side) // 2
    if fit == "crop":
        return images[:, top : top + side, left : left + side]
    margins = [(0, 0), (top, side - height - top), (left, side - width - left), (0, 0)]
    return np.pad(images, margins, mode="edge")
