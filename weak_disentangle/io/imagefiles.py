"""Image files: finding them, and reading them by a recipe."""

import itertools
import os
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, TypeVar

import numpy as np

from weak_disentangle.errors import UserError, warn
from weak_disentangle.io import decoding, pixels
from weak_disentangle.io.decoding import Decoded, ImageSource, read
from weak_disentangle.io.pixels import Recipe
from weak_disentangle.io.rules import RULES
from weak_disentangle.io.survey import Survey
from weak_disentangle.io.text import counted, natural_order, some

# These formats are read whole, so a file that fails is damaged. Rules 1 know no others.
COMMON_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".gif")
_NOT_DATA = (".csv", ".tsv", "thumbs.db", "desktop.ini")  # Nobody misses these among the images.
_OUTPUT_FOLDERS = ("runs", "preview", "__MACOSX")
_RUN_FILES = {"scores.json", "checkpoints"}
# Where operating systems, network drives and photo programs keep thumbnails and deleted files.
_SYSTEM_FOLDER = re.compile(
    r"@(eadir|__thumb|recycle|recently-snapshot|sharebin|sharesnap|synologydrive|tmp|transcode)"
    r"|#(recycle|snapshot)|~snapshot|\$recycle\.bin|recycle[rd]|system volume information"
    r"|found\.\d{3}|lost\+found|lost\.dir|__macosx|network trash folder|temporary items"
    r"|.*\.(lrdata|lrcat-data|photoslibrary|photolibrary|aplibrary)",
    re.IGNORECASE,
)
_MOST_COUNTED = 100_000  # Files in such folders. A drive's snapshots may hold millions.
_WORKERS = min(8, os.cpu_count() or 1)
_AT_ONCE = 1 << 27  # Bytes of files. Decoding one takes several times its size.
T = TypeVar("T")


def is_image(path: str, rules: int = RULES) -> bool:
    name, suffix = os.path.splitext(os.path.basename(path).lower())
    if name.startswith("."):
        return False
    return suffix in COMMON_SUFFIXES or (
        rules > 1 and bool(suffix) and (suffix in decoding.formats() or suffix in decoding.HEIC)
    )


def list_images(folder: Path, rules: int = RULES) -> list[str]:
    """The images at any depth, but for a system's own and output. A warning counts what is left."""
    found, skipped, unvisited = [], Counter[str](), list[str]()
    for path, output in _walk(str(folder), rules, unvisited):
        if is_image(path, rules) and not output:
            found.append(path)
        elif is_image(path):
            skipped[f"in the output folder {output}" if output else Path(path).suffix] += 1
        elif not output and not path.lower().endswith(_NOT_DATA):
            skipped[Path(path).suffix.lower() or "with no suffix"] += 1
    inside = ((top, name) for top in unvisited for *_, names in os.walk(top) for name in names)
    for top, name in itertools.islice(inside, _MOST_COUNTED) if rules > 2 else ():
        if is_image(name.lstrip(".")):
            skipped[f"in the system's folder {os.path.basename(top)}"] += 1
    kinds = some(f"{count:,} {kind}" for kind, count in skipped.most_common())
    left = f" Skipped {counted(skipped.total(), 'file')}: {kinds}." if skipped else ""
    if skipped.keys() & decoding.RAW_SUFFIXES:
        left += " A camera's raw files are not read: export them as TIFF or JPEG."
    if not found:
        raise UserError(
            f"There are no images in {folder}.{left} Valid: {some(COMMON_SUFFIXES, 9)}, ..."
        )
    if skipped:
        warn(f"{folder} has {counted(len(found), 'image file')}.{left}")
    return sorted(found, key=natural_order)


def _walk(root: str, rules: int, unvisited: list[str]) -> Iterator[tuple[str, str | None]]:
    """Each visible file, and the output folder that it is in, if any. No folder comes twice.

    Hidden folders and a system's own are added to `unvisited`.
    """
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
            apart = {
                name
                for name in folders
                if name.startswith(".") or (rules > 2 and _SYSTEM_FOLDER.fullmatch(name))
            }
            unvisited += (os.path.join(parent, name) for name in sorted(apart))
            folders[:] = sorted(set(folders) - apart)
            if rules > 1 and not output:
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


def prepare(source: ImageSource, recipe: Recipe) -> tuple[np.ndarray, Survey]:
    """The uint8 image of the recipe's shape, whatever others it comes with, and what was seen."""
    decoded = read(source, recipe["shape"][0], recipe)
    found = decoded.surveyed()
    return pixels.convert(decoded.values[None], pixels.adapt(recipe, found))[0], found


def show(source: ImageSource, size: int | None, recipe: Recipe) -> Decoded:
    """As the model sees it, but whole: (H, W, 1 or 3) uint8. `size` is as for `read`."""
    decoded = read(source, size, recipe)
    stored = decoded.values[None]
    values = pixels.flatten(stored, pixels.adapt(recipe, Survey.of(stored)))[0]
    is_same = values.dtype == stored.dtype and np.array_equal(values, decoded.values)
    return decoded._replace(values=values, plain=decoded.plain and is_same)


def read_image(file: str | IO[bytes], size: int | None = None) -> np.ndarray:
    """(H, W, 1 to 4) pixels, upright, with no colour profile applied."""
    return read(file, size, {}).values


def stacks(images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Joins runs of images of one shape and type, which convert faster together."""
    for (shape, _), run in itertools.groupby(images, lambda image: (image.shape, image.dtype)):
        while batch := list(itertools.islice(run, max(1, 2**20 // (shape[0] * shape[1])))):
            yield np.stack(batch)


def each(work: Callable[[str], T], paths: Sequence[str]) -> Iterator[T]:
    """`map`, a few files ahead. Threads pay only for large files, and Pillow's warnings never."""
    decoding.formats()
    for start in range(0, len(paths), 4 * _WORKERS):
        batch = paths[start : start + 4 * _WORKERS]
        size = max(os.path.getsize(path) if os.path.exists(path) else 0 for path in batch)
        workers = min(_WORKERS, 1 + _AT_ONCE // max(1, size))
        with ThreadPoolExecutor(workers) as pool, warnings.catch_warnings(action="ignore"):
            results = list((pool.map if size > 50_000 else map)(work, batch))
        yield from results
