"""Image files: finding them, and reading their pixels at full depth."""

import contextlib
import functools
import itertools
import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
from PIL import Image, ImageFile, ImageOps, PngImagePlugin

from weak_disentangle.errors import UserError, warn
from weak_disentangle.io.rules import RULES
from weak_disentangle.io.text import counted, natural_order, some

MAX_PIXELS = 80_000_000
# Pillow reads these formats whole, so a file that fails is damaged. Rules 1 know no others.
COMMON_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".gif")
_COMMON_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")
_NEEDS_PROGRAM = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")  # Pillow only recognises these.
_HEIC = (".heic", ".heif")
_NOT_DATA = (".csv", ".tsv", "thumbs.db", "desktop.ini")  # Nobody misses these among the images.
_OUTPUT_FOLDERS = ("runs", "preview", "__MACOSX")
_RUN_FILES = {"scores.json", "checkpoints"}
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "I;16L", "F")
_WORKERS = min(8, os.cpu_count() or 1)
T = TypeVar("T")


@functools.cache
def _formats() -> dict[str, str]:
    """By suffix, each format that can be read."""
    PngImagePlugin.MAX_TEXT_CHUNK = 64 << 20  # A colour profile may exceed the usual 1 MiB.
    with contextlib.suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    known = Image.registered_extensions().items()
    return {end: name for end, name in known if name in Image.OPEN and name not in _NEEDS_PROGRAM}


def is_image(path: str, rules: int = RULES) -> bool:
    name, suffix = os.path.splitext(os.path.basename(path).lower())
    if name.startswith("."):
        return False
    return suffix in COMMON_SUFFIXES or (
        rules > 1 and bool(suffix) and (suffix in _formats() or suffix in _HEIC)
    )


def list_images(folder: Path, rules: int = RULES) -> list[str]:
    """The images at any depth, but for hidden files and output. A warning counts what is left."""
    found, skipped = [], Counter[str]()
    for path, output in _walk(str(folder), follow_links=rules > 1):
        if is_image(path, rules) and not output:
            found.append(path)
        elif is_image(path):
            skipped[f"in the output folder {output}" if output else Path(path).suffix] += 1
        elif not output and not path.lower().endswith(_NOT_DATA):
            skipped[Path(path).suffix.lower() or "with no suffix"] += 1
    kinds = some(f"{count:,} {kind}" for kind, count in skipped.most_common())
    left = f" Skipped {counted(skipped.total(), 'file')}: {kinds}." if skipped else ""
    if not found:
        raise UserError(
            f"There are no images in {folder}.{left} Valid: {some(COMMON_SUFFIXES, 9)}, ..."
        )
    if skipped:
        warn(f"{folder} has {counted(len(found), 'image file')}.{left}")
    return sorted(found, key=natural_order)


def _walk(root: str, follow_links: bool) -> Iterator[tuple[str, str | None]]:
    """Each visible file, and the output folder that it is in, if any. No folder comes twice."""
    seen, tops = set(), [root]
    for top in tops:  # Links come last, so that a file goes by its own name where it has one.
        outputs: dict[str, str | None] = {}
        for parent, folders, names in os.walk(top):
            if (real := os.path.realpath(parent)) in seen or (
                parent != root and Path(root).resolve().is_relative_to(real)
            ):
                folders.clear()
                continue
            seen.add(real)
            is_output = os.path.basename(parent) in _OUTPUT_FOLDERS or _RUN_FILES & {
                *folders,
                *names,
            }
            own = os.path.relpath(parent, root) if parent != root and is_output else None
            output = outputs[parent] = outputs.get(os.path.dirname(parent)) or own
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            if follow_links and not output:
                tops += filter(os.path.islink, (os.path.join(parent, name) for name in folders))
            yield from ((os.path.join(parent, n), output) for n in names if not n.startswith("."))


def leave_out(
    unreadable: Mapping[str, str], readable: int, skip_missing: bool, wanted: bool = False
) -> None:
    """Refuses files that are damaged or `wanted`, unless asked to skip. Warns of the others."""
    listed = [f"  {path}: {why}" for path, why in list(unreadable.items())[:20]]
    title = f"Cannot read {len(unreadable):,} of the images"
    if not readable:
        raise UserError("\n".join(["Cannot read any of the images:", *listed]))
    if not skip_missing and any(
        wanted or path.lower().endswith(COMMON_SUFFIXES) for path in unreadable
    ):
        fix = "Mend or remove them, or set skip_missing to go on without them"
        raise UserError("\n".join([f"{title}. {fix}:", *listed]))
    if unreadable:
        warn("\n".join([f"{title}, which are skipped:", *listed[:5]]))


def read_image(file: str | IO[bytes], size: int | None = None) -> np.ndarray:
    """(H, W, 1 to 4) pixels, upright. A JPEG far larger than `size` is decoded smaller."""
    return read_with_shape(file, size)[0]


def try_image(path: str, size: int | None = None) -> np.ndarray | str:
    """As `read_image`, or else why the file cannot be read."""
    try:
        return read_image(path, size)
    except UserError as error:
        return str(error)


def read_with_shape(
    file: str | IO[bytes], size: int | None, rules: int = RULES
) -> tuple[np.ndarray, tuple[int, int, int]]:
    """The pixels, and the shape they are stored in."""
    formats = list(dict.fromkeys([*_COMMON_FORMATS, *_formats().values()]))
    try:
        with Image.open(file, formats=formats if rules > 1 else _COMMON_FORMATS) as image:
            width, height = image.size
            if width * height > MAX_PIXELS:
                raise ValueError(f"over the limit of {MAX_PIXELS:,} pixels")
            if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
                raise ValueError("a stack of several pages; save the one you mean")
            profile = image.info.get("icc_profile") or b""
            if rules == 1 and image.format == "PNG" and len(profile) > 1 << 20:
                raise ValueError("its colour profile was too large when this run began")
            if size:
                image.draft(None, (max(256, 4 * size),) * 2)
            deep = re.fullmatch(r"(RGB[AX]?|LA);16([BLN])", _raw_mode(image))
            values = _read_deep(file, deep[1], deep[2]) if deep else upright(image)
    except Image.UnidentifiedImageError:
        if str(file).lower().endswith(_HEIC) and _HEIC[0] not in _formats():
            raise UserError('HEIC needs an extra: pip install ".[heic]"') from None
        raise UserError("not an image in a format that Pillow reads") from None
    except MemoryError:
        raise
    except Exception as error:  # Each of Pillow's formats fails in ways of its own.
        raise UserError(str(error).strip()) from None
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise UserError("some pixels are NaN or infinite")
    if (values.shape[0] > values.shape[1]) != (height > width):
        width, height = height, width
    return values, (height, width, values.shape[2])


def upright(image: Image.Image) -> np.ndarray:
    """(H, W, 1 to 4) pixels. `image` itself is turned as its EXIF says."""
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    keyed = "transparency" in image.info and image.mode in ("1", "L", "RGB")
    if keyed or image.mode not in _PLAIN_MODES:
        plain = "L" if image.mode in ("1", "L") else "RGB"
        image = image.convert(plain + "A" if image.has_transparency_data else plain)
    return np.atleast_3d(np.asarray(image))


def _raw_mode(image: ImageFile.ImageFile) -> str:
    arguments = image.tile[0][3] if image.tile and image.format in ("PNG", "TIFF") else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _read_deep(file: str | IO[bytes], channels: str, order: str) -> np.ndarray:
    """16-bit colour, of which Pillow keeps the high bytes: 4 bits of a 12-bit camera's.

    Told the opposite byte order, it gives the low bytes instead.
    """

    def read_as(mode: str) -> np.ndarray:
        with Image.open(file, formats=("PNG", "TIFF")) as image:
            image.tile = [
                tile._replace(args=(mode, *tile[3][1:]) if isinstance(tile[3], tuple) else mode)
                for tile in image.tile
            ]
            return upright(image).astype(np.uint16)

    if channels == "LA":
        both = read_as("RGBA")
        return both[..., ::2] << 8 | both[..., 1::2]
    opposite = "L" if order == "B" or (order == "N" and sys.byteorder == "big") else "B"
    return read_as(f"{channels};16{order}") << 8 | read_as(f"{channels};16{opposite}")


def stacks(images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Joins runs of images of one shape and type, which convert faster together."""
    for (shape, _), run in itertools.groupby(images, lambda image: (image.shape, image.dtype)):
        while batch := list(itertools.islice(run, max(1, 2**20 // (shape[0] * shape[1])))):
            yield np.stack(batch)


def each(read: Callable[[str], T], paths: Sequence[str]) -> Iterator[T]:
    """`map`, a few files ahead. Threads pay only for large files, and Pillow's warnings never."""
    _formats()
    with ThreadPoolExecutor(_WORKERS) as pool:
        for start in range(0, len(paths), 4 * _WORKERS):
            batch = paths[start : start + 4 * _WORKERS]
            large = os.path.exists(batch[0]) and os.path.getsize(batch[0]) > 50_000
            with warnings.catch_warnings(action="ignore"):
                results = list((pool.map if large else map)(read, batch))
            yield from results
