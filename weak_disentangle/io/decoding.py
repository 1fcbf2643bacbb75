"""From an image file to its pixels at full depth: upright, in sRGB, with the bands asked for."""

import contextlib
import dataclasses
import functools
import os
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
from PIL import Image, ImageFile, ImageOps, JpegImagePlugin, PngImagePlugin

from weak_disentangle.errors import UserError
from weak_disentangle.io import pixels
from weak_disentangle.io.pixels import Recipe
from weak_disentangle.io.raster import MAX_PIXELS, TOO_LARGE, Raster, Space, check_size
from weak_disentangle.io.survey import Survey

MAX_JPEG_PIXELS = 210_000_000  # As stored. It is decoded smaller, to within MAX_PIXELS.
HEIC = (".heic", ".heif")
RAW_SUFFIXES = (
    *(".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".orf", ".rw2"),
    *(".raf", ".pef", ".srw", ".3fr", ".fff", ".iiq", ".erf", ".kdc", ".dcr", ".mos", ".rwl"),
)
BLANK = "every pixel is the same, so the picture is blank."
_COMMON_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")
_NEEDS_PROGRAM = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")  # Pillow only recognises these.
_ONE_PICTURE = ("MPO", "HEIF", "PSD")  # Their further frames are previews, depth maps or layers.
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "I;16L", "F")
ImageSource = str | IO[bytes] | Image.Image


class Decoded(NamedTuple):
    values: np.ndarray  # (H, W, 1 to 4): grey or RGB, then any alpha.
    shape: tuple[int, int, int]  # At full size.
    notes: tuple[str, ...] = ()  # What was assumed, each to follow "In 3 images, ".
    plain: bool = False  # Whether any viewer shows these very pixels, given the file.

    def surveyed(self) -> Survey:
        found, values = Survey.of(self.values[None]), self.values
        blank = all((part == values[0, 0]).all() for part in (values[len(values) // 2], values))
        return dataclasses.replace(found, notes=[*found.notes, *self.notes, *[BLANK] * blank])


class _Jpeg(JpegImagePlugin.JpegImageFile):
    """Opens without Pillow's limit on size, since the largest JPEGs are never decoded whole."""

    def _read_dpi_from_exif(self) -> None:
        """Nothing here needs a resolution, and some odd ones would stop Pillow."""


@functools.cache
def formats() -> dict[str, str]:
    """By suffix, each format that can be read."""
    PngImagePlugin.MAX_TEXT_CHUNK = 64 << 20  # A colour profile may exceed the usual 1 MiB.
    with contextlib.suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    known = Image.registered_extensions().items()
    return {end: name for end, name in known if name in Image.OPEN and name not in _NEEDS_PROGRAM}


def read(source: ImageSource, size: int | None, how: Recipe) -> Decoded:
    """By the rules and bands of `how`. A JPEG far larger than `size` is decoded smaller."""
    rules, bands = pixels.rules_of(how), how.get("bands")
    with _explained(source):
        if rules < 3:
            return _read_as_released(source, size, rules)
        stored, (height, width), plain = _raster(source, size, bool(bands))
        raster = stored._replace(values=pixels.choose_bands(stored.values, how))
        if not bands or (bands == [1, 2, 3] and raster.space == "RGB"):
            raster = raster.in_srgb()
    values = raster.upright()
    height, width = (width, height) if raster.turn > 4 else (height, width)
    plain = plain and raster.values is stored.values and raster.turn == 1
    return Decoded(values, (height, width, values.shape[2]), raster.notes, plain)


@contextlib.contextmanager
def _explained(source: ImageSource) -> Iterator[None]:
    try:
        yield
    except Image.UnidentifiedImageError:
        if str(source).lower().endswith(HEIC) and HEIC[0] not in formats():
            raise UserError('HEIC needs an extra: pip install ".[heic]"') from None
        raise UserError("not an image in a format that Pillow reads") from None
    except Image.DecompressionBombError:
        raise UserError(TOO_LARGE) from None
    except MemoryError:
        raise
    except Exception as error:  # Each format fails in ways of its own.
        why = str(error).strip()
        is_plain = isinstance(error, OSError | UserError) or type(error) is ValueError
        raise UserError(why if is_plain else f"damaged, or of a rare kind ({why})") from None


def _raster(
    source: ImageSource, size: int | None, every_band: bool
) -> tuple[Raster, tuple[int, ...], bool]:
    """Also the height and width as stored, and whether viewers take its numbers as they are."""
    from weak_disentangle.io import tiff  # tifffile is slow to import.

    if isinstance(source, Image.Image):
        return _from_pillow(source.copy()), source.size[::-1], False
    if isinstance(source, str):
        if source.lower().endswith(RAW_SUFFIXES):
            raise ValueError(tiff.RAW)
        with open(source, "rb") as file:
            return _raster(file, size, every_band)
    signature = source.read(4)
    source.seek(0)
    if signature in tiff.SIGNATURES:
        raster = tiff.read(source, every_band)
        return raster, raster.values.shape[:2], False
    is_jpeg = signature.startswith(b"\xff\xd8\xff")
    with _Jpeg(source) if is_jpeg else _open(source) as image:
        width, height = image.size
        if image.format not in _ONE_PICTURE and getattr(image, "is_animated", False):
            raise ValueError("a stack of several frames, as an animation is; save the one you mean")
        if is_jpeg and width * height > MAX_JPEG_PIXELS:
            raise ValueError(f"over the limit of {MAX_JPEG_PIXELS:,} pixels; save it smaller")
        largest = max(1, min(width, height) // (2 if width * height > MAX_PIXELS else 1))
        if size or is_jpeg:
            image.draft(None, (min(largest, _side(size) if size else largest),) * 2)
        check_size(image.width * image.height)
        deep = _deep_channels(image)
        raster = _from_fits(image, source) if image.format == "FITS" else _from_pillow(image)
        if deep:
            space: Space = "GRAY" if deep == "LA" else "RGB"
            raster = raster._replace(values=_deep_png(source, deep), space=space)
        tinted = "srgb" not in image.info and {"gamma", "chromaticity"} & set(image.info)
        return raster, (height, width), image.format in ("JPEG", "PNG", "WEBP") and not tinted


def _open(file: str | IO[bytes]) -> ImageFile.ImageFile:
    return Image.open(file, formats=list(dict.fromkeys([*_COMMON_FORMATS, *formats().values()])))


def _side(size: int) -> int:
    """The least side at which a JPEG is decoded, so that shrinking it to `size` loses nothing."""
    return max(256, 4 * size)


def _from_pillow(image: Image.Image) -> Raster:
    image.load()
    values = np.asarray(image) if image.mode == "CMYK" else _as_array(image)
    space: Space = "CMYK" if image.mode == "CMYK" else "RGB" if values.shape[2] > 2 else "GRAY"
    raster = Raster(values, space, image.info.get("icc_profile"))
    try:
        return raster._replace(orientation=image.getexif().get(274, 1))
    except Exception:  # The picture is sound, whatever is wrong with what is said of it.
        return raster._replace(notes=("the EXIF tags are damaged, so no rotation is applied.",))


def _from_fits(image: ImageFile.ImageFile, file: IO[bytes]) -> Raster:
    """Pillow overlooks a third axis, that 16 bits are signed, and the zero that they count from."""
    file.seek(0)
    cards = dict(re.findall(rb"(NAXIS3|BZERO) *= *([-+.\dE]+)", file.read(image.tile[0].offset)))
    if float(cards.get(b"NAXIS3", 1)) > 1:
        raise ValueError("a stack of several planes; save the one you mean")
    values = _as_array(image)
    if values.itemsize == 2:
        values = values.astype(np.int16) + np.int32(float(cards.get(b"BZERO", 0)))
    return Raster(values, "GRAY")


def _as_array(image: Image.Image) -> np.ndarray:
    """(H, W, 1 to 4)."""
    keyed = "transparency" in image.info and image.mode in ("1", "L", "RGB")
    if keyed or image.mode not in _PLAIN_MODES:
        plain = "L" if image.mode in ("1", "L") else "RGB"
        image = image.convert(plain + "A" if image.has_transparency_data else plain)
    return np.atleast_3d(np.asarray(image))


def _deep_channels(image: ImageFile.ImageFile) -> str | None:
    """Those of a PNG or TIFF in 16-bit colour, of which Pillow keeps only the high bytes."""
    arguments = image.tile[0][3] if image.tile and image.format in ("PNG", "TIFF") else ""
    mode = str(arguments[0] if isinstance(arguments, tuple) else arguments)
    return deep[1] if (deep := re.fullmatch(r"(RGB[AX]?|LA);16[BLN]", mode)) else None


def _deep_png(file: str | IO[bytes], channels: str) -> np.ndarray:
    """Told the opposite byte order, Pillow gives the low bytes instead."""

    def read_as(mode: str) -> np.ndarray:
        with Image.open(file, formats=["PNG"]) as image:
            image.tile = [tile._replace(args=mode) for tile in image.tile]
            return _as_array(image).astype(np.uint16)

    if channels == "LA":
        both = read_as("RGBA")
        return both[..., ::2] << 8 | both[..., 1::2]
    return read_as(f"{channels};16B") << 8 | read_as(f"{channels};16L")


def _read_as_released(source: ImageSource, size: int | None, rules: int) -> Decoded:
    """Rules 1 and 2, mistakes and all, so that a run keeps the pixels that it began with."""
    if isinstance(source, Image.Image):
        values = _as_array(ImageOps.exif_transpose(source.copy()))
        return Decoded(values, (*values.shape[:2], values.shape[2]))
    with _open(source) if rules > 1 else Image.open(source, formats=_COMMON_FORMATS) as image:
        width, height = image.size
        check_size(width * height)
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
            raise ValueError("a stack of several pages; save the one you mean")
        profile = image.info.get("icc_profile") or b""
        if rules == 1 and image.format == "PNG" and len(profile) > 1 << 20:
            raise ValueError("its colour profile was too large when this run began")
        if size:
            image.draft(None, (_side(size),) * 2)
        if channels := _deep_channels(image):
            turn = image.getexif().get(274, 1)
            deep = (_deep_png if image.format == "PNG" else _deep_tiff)(source, channels)
            values = Raster(deep, "RGB", orientation=turn).upright()
        else:
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            values = _as_array(image)
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise ValueError("some pixels are NaN or infinite")
    if (values.shape[0] > values.shape[1]) != (height > width):
        width, height = height, width
    return Decoded(values, (height, width, values.shape[2]))


def _deep_tiff(file: str | IO[bytes], channels: str) -> np.ndarray:
    """As rules 1 and 2 read 16-bit colour. Of separate planes they had the high bytes, twice."""
    import tifffile

    if not isinstance(file, str | os.PathLike):
        file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        page = tiff.pages.first
        values = page.asarray()
    if page.planarconfig == tifffile.PLANARCONFIG.SEPARATE:
        values = (np.moveaxis(values, 0, -1) >> 8) * np.uint16(257)
    return values[..., : 4 if channels == "RGBA" else 3]
