"""From pixels as stored to square uint8 images, by a recipe that a run records."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Self, TypedDict

import numpy as np
from PIL import Image

from weak_disentangle.errors import UserError, warn
from weak_disentangle.io.text import some

VERSION = 1
FITS = ("crop", "pad", "stretch")
_OVERSHOOT = 0.05  # Resampling leaves floats a little outside their range.
_TALLEST = 8192  # Padding a taller image is slow, so it is done lying down.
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


def kind_of(dtype: np.dtype) -> str:
    """Pixels of one kind share one scale throughout a data set."""
    if dtype.kind == "f":
        return "float"
    return "8-bit" if dtype.itemsize == 1 else "16-bit"


@dataclasses.dataclass
class Survey:
    """What must be known of a data set's images to choose its recipe."""

    extremes: dict[str, list[float]] = dataclasses.field(default_factory=dict)  # By kind.
    fractions: bool = False  # Whether any float is not a whole number.
    boolean: bool = False
    colour: bool = False
    transparent: bool = False
    opacity: float = 0  # Summed over images whose transparency varies...
    brightness: float = 0  # ...as is this, weighted by opacity.

    @classmethod
    def of(cls, images: np.ndarray) -> Self:
        """From (n, H, W, C) pixels of any type, with 1 to 4 channels."""
        colours, alpha = split_alpha(images)
        kind, low, high = kind_of(images.dtype), float(colours.min()), float(colours.max())
        if not np.isfinite([low, high]).all():
            raise UserError("some pixels are NaN or infinite. Replace them with numbers.")
        found = cls({kind: [low, high]}, kind == "float" and bool((colours % 1).any()))
        found.boolean = images.dtype == bool
        found.colour = bool((colours[..., 1:] != colours[..., :1]).any())
        if alpha is not None:
            found.transparent = images.dtype != np.uint8 or bool(alpha.min() < 255)
            if alpha.min() < alpha.max():
                weights = alpha[..., 0] / alpha.max()
                found.opacity = float(weights.sum())
                found.brightness = float((colours.min(axis=-1) * weights).sum())
        return found

    @classmethod
    def join(cls, surveys: Iterable["Survey"]) -> Self:
        whole = cls()
        for part in surveys:
            for kind, (low, high) in part.extremes.items():
                before = whole.extremes.get(kind, [low, high])
                whole.extremes[kind] = [min(low, before[0]), max(high, before[1])]
            whole.fractions |= part.fractions
            whole.boolean |= part.boolean
            whole.colour |= part.colour
            whole.transparent |= part.transparent
            whole.opacity += part.opacity
            whole.brightness += part.brightness
        return whole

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
        found = Survey.join([found, Survey.of(chunk)])
        if chunk.dtype == np.uint8 and chunk.shape[-1] % 2 and found.extremes["8-bit"][1] > 1:
            break
    found.colour = chunk.shape[-1] > 2
    return found


def recipe(found: Survey, size: int, fit: str, standard_size: int | None = None) -> Recipe:
    return {
        "version": VERSION,
        "shape": [size, size, 3 if found.colour else 1],
        "fit": fit,
        "ranges": found.ranges(),
        "background": found.background(),
        "standard_size": standard_size,
    }


def same_effect(first: Recipe, second: Recipe, image: Survey) -> bool:
    """Whether two recipes of one size and fit make the same of an image, channels aside."""
    scaled_alike = all(first["ranges"][kind] == second["ranges"][kind] for kind in image.extremes)
    return scaled_alike and (first["background"] == second["background"] or not image.transparent)


def adapt(recorded: Recipe, found: Survey) -> Recipe:
    """A recorded recipe, completed for a new image, which may be of a kind that it never met."""
    if recorded.get("version", VERSION) > VERSION:
        raise UserError("the run's preprocessing is from a newer weak-disentangle. Upgrade it.")
    known = {"8-bit": [0, 255], **recorded.get("ranges", {})}
    ranges = {kind: known.get(kind) or found.range(kind) for kind in found.extremes}
    return {"fit": "crop", "background": 255, "standard_size": None, **recorded, "ranges": ranges}


def check_scale(recorded: Recipe, images: Sequence[Survey]) -> None:
    """Says so if new images seem not to be on the scale at which `adapt` reads them."""
    together = Survey.join(images)
    for kind, (low, high) in together.extremes.items():
        alike = (image for image in images if kind in image.extremes)
        scales = sorted({tuple(adapt(recorded, image)["ranges"][kind]) for image in alike})
        black, white = scales[0]
        slack = _OVERSHOOT * (white - black) if kind == "float" else 0
        beyond = low < black - slack or high > white + slack
        facts = f"{kind} pixels run from {low:.4g} to {high:.4g}"
        trained = f"{facts}; in training, black and white were {black} and {white}."
        if len(scales) > 1:
            warn(
                f"The {facts}, and training had none such. So each image is scaled by itself, and "
                f"they differ: {some(scales)}. Save them as the training images were saved."
            )
        elif beyond and kind == "float":
            raise UserError(f"the {trained} Scale the images as those were.")
        elif beyond and kind != "8-bit":
            warn(f"The {trained} Values beyond that are clipped.")
        elif (0 < high <= 1 < white and not together.boolean) or black < 0 <= low:
            warn(f"The {trained} That scale is used here too.")


def prepare(image: np.ndarray, recorded: Recipe) -> np.ndarray:
    """(H, W, C) pixels as stored -> uint8 of the recipe's shape, from this image alone."""
    return convert(image[None], adapt(recorded, Survey.of(image[None])))[0]


def convert(images: np.ndarray, how: Recipe) -> np.ndarray:
    """(n, H, W, C) pixels as stored -> (n, *how["shape"]) uint8."""
    size, _, channels = how["shape"]
    colours, alpha = split_alpha(images)
    black, white = (0, 1) if images.dtype == bool else how["ranges"][kind_of(images.dtype)]
    result = _to_uint8(colours, black, white)
    if alpha is not None:
        opacity = _opacity(alpha, black, white)
        result = np.rint(result * opacity + how["background"] * (1 - opacity)).astype(np.uint8)
    if result.shape[-1] > channels:
        result = np.rint(result @ _LUMA).astype(np.uint8)
    side = (min if how["fit"] == "crop" else max)(result.shape[1:3])
    standard = how["standard_size"] or 0
    first_size = standard if size < standard < side else size
    result = resize(_square(result, how["fit"], first_size), size, size)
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


def split_alpha(images: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    return (images, None) if images.shape[-1] % 2 else (images[..., :-1], images[..., -1:])


def _to_uint8(values: np.ndarray, black: int, white: int) -> np.ndarray:
    if values.dtype == np.uint8 and white == 255:
        return values
    if values.dtype == np.uint8:  # Masks of 0 and 1. An image with more is no mask.
        is_mask = values.max(axis=(1, 2, 3), keepdims=True) <= 1
        return values * np.where(is_mask, 255, 1).astype(np.uint8)
    scaled = (values.astype(np.float32) - black) * np.float32(255 / (white - black))
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)


def _opacity(alpha: np.ndarray, black: int, white: int) -> np.ndarray:
    """Alpha in [0, 1]. It may use the whole of its type where the colours do not."""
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
    places = np.arange(length) - (length - images.shape[axis]) // 2
    return images.take(places, axis, mode="clip")
