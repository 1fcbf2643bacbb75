"""Pixels as a file stores them, and how they become upright sRGB."""

import functools
from typing import Literal, NamedTuple

import imagecodecs
import numpy as np

MAX_PIXELS = 80_000_000  # Of one image, as it is decoded.
MAX_BYTES = 1 << 30  # The same, with all its bands.
TOO_LARGE = f"over the limit of {MAX_PIXELS:,} pixels; save it smaller, or cut it into pieces"
Space = Literal["GRAY", "RGB", "CMYK", "Lab"]  # As colour profiles spell them.
CHANNELS: dict[Space, int] = {"GRAY": 1, "RGB": 3, "CMYK": 4, "Lab": 3}
_EXACT_VALUES = 1 << 22
_UNPROFILED = "the colour profile cannot be applied, so the colours are taken for sRGB."


class Raster(NamedTuple):
    values: np.ndarray  # (H, W, C): the channels of `space`, then any others.
    space: Space
    profile: bytes | None = None
    orientation: object = 1  # As in EXIF.
    notes: tuple[str, ...] = ()  # What was assumed, each to follow "In 3 images, ".

    def in_srgb(self) -> "Raster":
        """Grey or RGB at the same depth, with any alpha. Itself, if it is so already."""
        colours, alpha = np.split(self.values, [CHANNELS[self.space]], axis=-1)
        profile = imagecodecs.cms_profile("lab4") if self.space == "Lab" else self.profile
        result, notes = colours, self.notes
        try:
            if profile and _alters(profile, self.space):
                result = _transformed(colours, profile, self.space)
        except (imagecodecs.CmsError, TypeError):
            notes = (*notes, _UNPROFILED)
        if result is colours and self.space == "CMYK":
            full = np.iinfo(colours.dtype).max
            paper = 1 - colours[..., 3:] / np.float32(full)
            result = np.rint((full - colours[..., :3]) * paper).astype(colours.dtype)
        if result is colours:
            return self._replace(notes=notes)
        values = np.concatenate([result, alpha], axis=-1)
        return Raster(values, "GRAY" if self.space == "GRAY" else "RGB", None, self.orientation)

    @property
    def turn(self) -> int:
        """The orientation, from 1 to 8. Some programs store it as text, as a list or as 0."""
        digits = [letter for letter in str(self.orientation) if letter.isdigit()]
        return int(digits[0]) if digits[:1] and digits[0] in "2345678" and len(digits) < 2 else 1

    def upright(self) -> np.ndarray:
        values = self.values.swapaxes(0, 1) if self.turn > 4 else self.values
        down, across = [(1, 1), (1, -1), (-1, -1), (-1, 1)][(self.turn - 1) % 4]
        return values[::down, ::across]


def check_size(pixels: int, size: int = 0) -> None:
    """Refuses, from its header, an image of too many pixels or too great a `size` in bytes."""
    if pixels > MAX_PIXELS:
        raise ValueError(TOO_LARGE)
    if size > MAX_BYTES:
        raise ValueError(f"over the limit of {MAX_BYTES >> 30} GiB decoded; save fewer bands")


@functools.lru_cache(32)
def _alters(profile: bytes, space: Space) -> bool:
    """False for the many spellings of sRGB, which would only add errors of rounding.

    And for a profile of another space, as one of RGB on a grey image, which viewers ignore too.
    """
    imagecodecs.cms_profile_validate(profile)
    if profile[16:20].strip() != space.encode():
        return False
    if space not in ("GRAY", "RGB"):
        return True
    steps = [np.arange(0, 256, 15, dtype=np.uint8)] * CHANNELS[space]
    chart = np.stack(np.meshgrid(*steps), axis=-1).reshape(1, -1, len(steps))
    return bool(np.abs(_transformed(chart, profile, space) - chart.astype(int)).max() > 2)


def _transformed(colours: np.ndarray, profile: bytes, space: Space) -> np.ndarray:
    if colours.dtype not in (np.uint8, np.uint16):
        raise TypeError("a profile does not say which signed or floating value is white")
    # At 16 bits the library's shortcut errs at the edge of the gamut, but is four times as fast.
    exact = colours.itemsize > 1 and colours.size < _EXACT_VALUES
    result = imagecodecs.cms_transform(
        np.ascontiguousarray(colours[..., 0] if space == "GRAY" else colours),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace=space.lower(),
        outcolorspace="rgb",
        planar=False,
        flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE if exact else 0,
    )
    return result[..., 1:2] if space == "GRAY" else result
