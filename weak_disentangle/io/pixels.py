"""From pixels as stored to square uint8 images, by a recipe that a run records."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from PIL import Image

from weak_disentangle.errors import UserError
from weak_disentangle.io.rules import RULES
from weak_disentangle.io.survey import (
    USUAL_RANGES,
    Spans,
    Survey,
    absent,
    kind_of,
    split_alpha,
    tidy,
)

VERSION = 1
FITS = ("crop", "pad", "stretch")
_TALLEST = 8192  # Padding a taller image is slow, so it is done lying down.
_STRIP = 1 << 22  # Values that are scaled at one time.
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)  # ITU-R 601.


class Recipe(TypedDict, total=False):
    """How an image as stored becomes an input. A run records it, and `encode` repeats it."""

    version: int
    rules: int  # By which files are decoded.
    bands: list[int]  # The user's choice, counted from 1...
    range: list[float]  # ...and of black and white.
    shape: list[int]  # [size, size, 1 or 3]
    fit: str
    ranges: Spans  # The values of black and white, by kind of pixel.
    background: int  # What shows through transparency.
    standard_size: int | None  # Smaller images are made from the benchmark's usual ones.


def parse_range(given: str | Sequence[float] | None) -> tuple[float, float] | None:
    """The option `range`: the values of black and white."""
    if (values := _numbers(given)) is None:
        return None
    if len(values) != 2 or not values[0] < values[1]:
        raise UserError(
            f"range is {given!r}. Give the value of black, then a greater one for white: 0,4095."
        )
    return values[0], values[1]


def parse_bands(given: str | Sequence[int] | None) -> tuple[int, ...] | None:
    """The option `bands`: the one that is grey, or those that are red, green and blue."""
    if (values := _numbers(given)) is None:
        return None
    if len(values) not in (1, 3) or not all(value >= 1 and value % 1 == 0 for value in values):
        raise UserError(
            f"bands is {given!r}. Give one band for grey, or three for red, green and blue, "
            "counted from 1: 1,2,3."
        )
    return tuple(map(int, values))


def _numbers(given: str | Sequence[float] | None) -> list[float] | None:
    """None if nothing is given, and no numbers if anything else is."""
    if given is None or (isinstance(given, str) and not given.strip()):
        return None
    try:
        values = np.array(given.strip("()[] ").split(",") if isinstance(given, str) else given, "d")
    except (TypeError, ValueError):
        return []
    return values.ravel().tolist() if np.isfinite(values).all() else []


def reading(
    bands: Sequence[int] | None = None, range: Sequence[float] | None = None, rules: int = RULES
) -> Recipe:
    """The part of a recipe that is known before any image is seen."""
    how: Recipe = {"rules": rules}
    if bands:
        how["bands"] = list(bands)
    if range:
        how["range"] = tidy(range)
    return how


def rules_of(how: Recipe) -> int:
    """Recipes began to name their rules with the third edition."""
    return how.get("rules", 2)


def choose_bands(values: np.ndarray, how: Recipe) -> np.ndarray:
    """(..., C) -> (..., 1 or 3) if the recipe names bands. Grey stands for any of R, G and B."""
    bands, count = how.get("bands"), values.shape[-1]
    if not bands or (count == 1 and max(bands) <= 3):
        return values
    if max(bands) > count:
        raise UserError(f"bands asks for band {max(bands)}, of only {count}")
    return values[..., [band - 1 for band in bands]]


def scale(found: Survey, how: Recipe) -> Recipe:
    """`how`, with the range and the background that suit these images."""
    ranges = found.ranges(rules_of(how))
    if "range" in how:  # It is meant for the deep images, if there are any.
        ranges |= dict.fromkeys(sorted(set(ranges) - {"8-bit"}) or ranges, how["range"])
    # White shows through transparency, unless the objects themselves are nearly white.
    black, white = max(ranges.values(), key=lambda span: span[1], default=[0, 255])
    nearly_white = 0.8 * white + 0.2 * max(black, 0)
    background = 0 if found.brightness > nearly_white * found.opacity else 255
    return {**(how if rules_of(how) > 2 else {}), "ranges": ranges, "background": background}


def recipe(
    found: Survey, how: Recipe, size: int, fit: str, standard_size: int | None = None
) -> Recipe:
    return {
        "version": VERSION,
        "shape": [size, size, 3 if found.colour else 1],
        "fit": fit,
        **scale(found, how),
        "standard_size": standard_size,
    }


def same_effect(first: Recipe, second: Recipe, image: Survey) -> bool:
    """Whether two recipes of one size and fit make the same of an image, channels aside."""
    scaled_alike = all(first["ranges"][kind] == second["ranges"][kind] for kind in image.extremes)
    return scaled_alike and (first["background"] == second["background"] or not image.transparent)


def adapt(recorded: Recipe, found: Survey) -> Recipe:
    """A recorded recipe, completed for a new image, which may be of a kind that it never met."""
    if recorded.get("version", VERSION) > VERSION or rules_of(recorded) > RULES:
        raise UserError("the run's preprocessing is from a newer weak-disentangle. Upgrade it.")
    known: Spans = {"8-bit": [0, 255], **recorded.get("ranges", {})}
    ranges = {
        kind: known.get(kind) or recorded.get("range") or found.range(kind, rules_of(recorded))
        for kind in found.extremes
    }
    return {"fit": "crop", "background": 255, "standard_size": None, **recorded, "ranges": ranges}


def is_prepared(images: np.ndarray, recorded: Recipe) -> bool:
    """Whether (n, H, W, C) is as a model takes it. Floats with a range of their own never are."""
    if images.dtype.kind != "f" or list(images.shape[1:]) != list(recorded["shape"]):
        return False
    usual = recorded.get("ranges", {}).get("float", [0, 1]) in USUAL_RANGES
    return bool(usual and images.min(initial=0) >= 0 and images.max(initial=0) <= 1)


def spelled_out(how: Recipe) -> Recipe:
    """Equal for recipes that make the same of every file, whichever defaults they leave unsaid."""
    ranges: Spans = {"8-bit": [0, 255], **how.get("ranges", {})}
    return {**adapt(how, Survey()), "ranges": ranges, "version": VERSION}


def convert(images: np.ndarray, how: Recipe) -> np.ndarray:
    """(n, H, W, C) pixels as stored -> (n, *how["shape"]) uint8."""
    size, _, channels = how["shape"]
    result = flatten(images, how)
    if result.shape[-1] > channels:
        result = np.rint(result @ _LUMA).astype(np.uint8)
    side = (min if how["fit"] == "crop" else max)(result.shape[1:3])
    standard = how["standard_size"] or 0
    first_size = standard if size < standard < side else size
    result = resize(_square(result, how["fit"], first_size), size, size)
    return result if result.shape[-1] == channels else np.repeat(result, channels, axis=-1)


def flatten(images: np.ndarray, how: Recipe) -> np.ndarray:
    """(n, H, W, C) pixels as stored -> (n, H, W, 1 or 3) uint8, with no alpha."""
    colours, alpha = split_alpha(images)
    span: list[float] = [0, 1] if images.dtype == bool else how["ranges"][kind_of(images.dtype)]
    result = _to_uint8(colours, *span)
    if alpha is None:
        return result
    opacity = _opacity(alpha, *(span if span in USUAL_RANGES else [0, 1]))
    return np.rint(result * opacity + how["background"] * (1 - opacity)).astype(np.uint8)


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


def _to_uint8(values: np.ndarray, black: float, white: float) -> np.ndarray:
    if values.dtype == np.uint8 and (black, white) == (0, 255):
        return values
    if values.dtype == np.uint8 and (black, white) == (0, 1):  # An image with more is no mask.
        is_mask = values.max(axis=(1, 2, 3), keepdims=True) <= 1
        return values * np.where(is_mask, 255, 1).astype(np.uint8)
    # A narrow range far from zero needs more digits than float32 has.
    precision: type = np.float32 if [black, white] in USUAL_RANGES else np.float64
    result = np.empty(values.shape, np.uint8)
    step = max(1, _STRIP // values[:, 0].size)
    for top in range(0, values.shape[1], step):
        strip = values[:, top : top + step]
        if values.dtype.kind == "f" and (holes := absent(strip)) is not None:
            strip = np.where(holes, -np.inf, strip)
        scaled = (strip.astype(precision) - black) * precision(255 / (white - black))
        result[:, top : top + step] = np.rint(scaled.clip(0, 255))
    return result


def _opacity(alpha: np.ndarray, black: float, white: float) -> np.ndarray:
    """Alpha in [0, 1]. It may use the whole of its type where the colours do not."""
    alpha = np.nan_to_num(alpha) if alpha.dtype.kind == "f" else alpha
    opaque = np.maximum(alpha.max(axis=(1, 2), keepdims=True), np.float32(white))
    return ((alpha.astype(np.float32) - black) / (opaque - black)).clip(0, 1)


def _square(images: np.ndarray, fit: str, size: int) -> np.ndarray:
    count, height, width, _ = images.shape
    if fit == "crop":
        side = min(height, width)
        top, left = (height - side) // 2, (width - side) // 2
        images = images[:, top : top + side, left : left + side]
    elif fit == "pad" and height > max(width, _TALLEST):
        return _square(images.swapaxes(1, 2), fit, size).swapaxes(1, 2)
    elif fit == "pad" and height != width:
        # The whole square of a thin image would not fit in memory: narrow it a strip at a time.
        side = max(height, width)
        strips = np.array_split(images, min(height, 1 + count * height * side // 2**22), axis=1)
        narrow = [resize(_extend(strip, 2, side), strip.shape[1], size) for strip in strips]
        images = _extend(np.concatenate(narrow, axis=1), 1, side)
    return resize(images, size, size)


def _extend(images: np.ndarray, axis: int, length: int) -> np.ndarray:
    """Repeats both edges, until `axis` has that length."""
    if images.shape[axis] == length:
        return images
    places = np.arange(length) - (length - images.shape[axis]) // 2
    return images.take(places, axis, mode="clip")
