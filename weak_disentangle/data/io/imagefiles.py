"""Image files: finding them, checking them all, and reading their pixels at full depth."""

import dataclasses
import itertools
import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps
from tqdm import tqdm

from weak_disentangle import files
from weak_disentangle.data.io import cache, pixels
from weak_disentangle.data.io.source import Source
from weak_disentangle.data.text import fold, natural_order  # noqa: F401
from weak_disentangle.errors import UserError

SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".gif")
MAX_PIXELS = 80_000_000
_FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")
_OUTPUT_FOLDERS = ("runs", "preview", "__MACOSX")
_RUN_FILES = {"scores.json", "checkpoints"}
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "I;16L", "F")
_WORKERS = min(8, os.cpu_count() or 1)


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES) and not os.path.basename(name).startswith(".")


def list_images(folder: Path) -> list[str]:
    """The images at any depth, leaving out hidden files and this package's own output."""
    found = []
    for parent, folders, names in os.walk(folder):
        if parent != str(folder) and _RUN_FILES & {*folders, *names}:
            folders.clear()
            continue
        folders[:] = [f for f in folders if f not in _OUTPUT_FOLDERS and not f.startswith(".")]
        found += [os.path.join(parent, name) for name in names if is_image(name)]
    if not found:
        raise UserError(f"There are no images in {folder}. Valid: {', '.join(SUFFIXES)}.")
    return sorted(found, key=natural_order)


def read_image(file: str | IO[bytes], size: int | None = None) -> np.ndarray:
    """(H, W, 1 to 4) pixels, upright. A JPEG far larger than `size` is decoded smaller."""
    return _read(file, size)[0]


def _read(file: str | IO[bytes], size: int | None) -> tuple[np.ndarray, tuple[int, int, int]]:
    """The pixels, and the shape they are stored in."""
    with Image.open(file, formats=_FORMATS) as image:
        width, height = image.size
        if width * height > MAX_PIXELS:
            raise ValueError(f"over the limit of {MAX_PIXELS:,} pixels")
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
            raise ValueError("a stack of several pages; save the one you mean")
        if size:
            image.draft(None, (max(256, 4 * size),) * 2)
        deep = re.fullmatch(r"(RGB[AX]?|LA);16([BLN])", _raw_mode(image))
        values = _read_deep(file, deep[1], deep[2]) if deep else _upright(image)
    if (values.shape[0] > values.shape[1]) != (height > width):
        width, height = height, width
    return values, (height, width, values.shape[2])


def _upright(image: Image.Image) -> np.ndarray:
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    keyed = "transparency" in image.info and image.mode in ("1", "L", "RGB")
    if keyed or image.mode not in _PLAIN_MODES:
        plain = "L" if image.mode in ("1", "L") else "RGB"
        image = image.convert(plain + "A" if image.has_transparency_data else plain)
    return np.atleast_3d(np.asarray(image))


def _raw_mode(image: Any) -> str:
    arguments = image.tile[0][3] if image.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _read_deep(file: str | IO[bytes], channels: str, order: str) -> np.ndarray:
    """16-bit colour, of which Pillow keeps the high bytes: 4 bits of a 12-bit camera's.

    Told the opposite byte order, it gives the low bytes instead.
    """

    def read_as(mode: str) -> np.ndarray:
        image: Any
        with Image.open(file, formats=_FORMATS) as image:
            image.tile = [
                tile._replace(args=(mode, *tile[3][1:]) if isinstance(tile[3], tuple) else mode)
                for tile in image.tile
            ]
            return _upright(image).astype(np.uint16)

    if channels == "LA":
        both = read_as("RGBA")
        return both[..., ::2] << 8 | both[..., 1::2]
    opposite = "L" if order == "B" or (order == "N" and sys.byteorder == "big") else "B"
    return read_as(f"{channels};16{order}") << 8 | read_as(f"{channels};16{opposite}")


@dataclasses.dataclass(frozen=True)
class Inspection:
    """What reading every one of some files found."""

    survey: pixels.Survey
    shape: tuple[int, int, int]  # The commonest.
    unreadable: dict[str, str]  # Why, by path.

    def source(self, name: str, paths: Sequence[str]) -> Source:
        def chunks(size: int) -> Iterator[np.ndarray]:
            return stacks(_each(lambda path: read_image(path, size), paths))

        return Source(name, len(paths), self.shape, chunks, survey=lambda: self.survey)

    def refuse_unreadable(self) -> None:
        if self.unreadable:
            listed = [f"  {path}: {why}" for path, why in list(self.unreadable.items())[:20]]
            title = f"Cannot read {len(self.unreadable)} of the images. Mend or remove them:"
            raise UserError("\n".join([title, *listed]))


def inspect(paths: Sequence[str]) -> Inspection:
    """Decodes every file, so that all the damaged ones can be reported at once."""

    def attempt(path: str) -> Any:
        try:
            return _read(path, 1)
        except Image.UnidentifiedImageError:
            return "not a PNG, JPEG, WebP, TIFF, BMP or GIF image"
        except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
            return str(error)

    survey, unreadable = pixels.Survey(), {}
    shapes: Counter[tuple[int, int, int]] = Counter()
    bar = tqdm(paths, "Checking images", delay=2, leave=False, disable=None)
    for path, result in zip(bar, _each(attempt, paths), strict=True):
        if isinstance(result, str):
            unreadable[path] = result
        elif result[0].dtype.kind == "f" and not np.isfinite(result[0]).all():
            unreadable[path] = "some pixels are NaN or infinite"
        else:
            survey.add(result[0][None])
            shapes[result[1]] += 1
    return Inspection(survey, max(shapes, key=shapes.__getitem__, default=(0, 0, 0)), unreadable)


def inspect_once(paths: Sequence[str]) -> Inspection:
    """`inspect`, through the cache."""

    def build(entry: Path) -> None:
        files.write_json(entry / "inspection.json", dataclasses.asdict(inspect(paths)))

    def read(entry: Path) -> Inspection:
        saved = files.read_json(entry / "inspection.json")
        survey = pixels.Survey(**saved["survey"])
        return Inspection(survey, tuple(saved["shape"]), saved["unreadable"])

    return cache.cached(paths, "inspection", build, read)


def stacks(images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Joins runs of images of one shape and type, which convert faster together."""
    for (shape, _), run in itertools.groupby(images, lambda image: (image.shape, image.dtype)):
        while batch := list(itertools.islice(run, max(1, 2**20 // (shape[0] * shape[1])))):
            yield np.stack(batch)


def _each(read: Callable[[str], Any], paths: Sequence[str]) -> Iterator[Any]:
    """`map`, a few files ahead. Threads pay only for large files, and Pillow's warnings never."""
    large = bool(paths) and os.path.getsize(paths[0]) > 50_000
    with ThreadPoolExecutor(_WORKERS) as pool:
        for start in range(0, len(paths), 2 * _WORKERS):
            with warnings.catch_warnings(action="ignore"):
                batch = list(
                    (pool.map if large else map)(read, paths[start : start + 2 * _WORKERS])
                )
            yield from batch
