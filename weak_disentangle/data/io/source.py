"""What every reader yields, and how that becomes a memory-mapped `Dataset`."""

import dataclasses
import errno
import hashlib
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from weak_disentangle import files
from weak_disentangle.data.dataset import NUISANCE_LATENTS, Dataset, Images, fingerprint
from weak_disentangle.data.factors import MAX_FACTORS, UNKNOWN  # noqa: F401
from weak_disentangle.data.io import cache, pixels
from weak_disentangle.errors import UserError

_BATCH_PIXELS = 1 << 22  # Converted at one time.


@dataclasses.dataclass(frozen=True)
class Request:
    """How a data set is wanted."""

    image_size: int | None = None  # None: as stored.
    data_dir: Path | None = None
    fit: str = "crop"
    pixels: bool = True  # False: blank images of the stored shape, at no cost.


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """Opened files, whose labels are read and whose images are not yet."""

    name: str
    count: int
    shape: tuple[int, int, int]  # As stored; the commonest, if they differ.
    # Given the size wanted, yields all images as (n, H, W, C) arrays of any type and size.
    chunks: Callable[[int], Iterable[np.ndarray]]
    factor_names: tuple[str, ...] = ()
    factors: np.ndarray | None = None  # (N, K) classes, in the order of the chunks.
    order: np.ndarray | None = None  # (N,) which image becomes each row. None: as they come.
    nuisance_latents: int = NUISANCE_LATENTS
    standard_size: int | None = None  # Smaller images are made from the benchmark's usual ones.
    survey: Callable[[], pixels.Survey] | None = None  # None: the chunks are all alike.

    def surveyed(self) -> pixels.Survey:
        return self.survey() if self.survey else pixels.survey(self.chunks(1))

    def converted(self, how: dict[str, Any]) -> Iterator[np.ndarray]:
        """All images, as uint8 batches."""
        size = how["shape"][0]
        with tqdm(
            desc=f"Reading {self.name}", total=self.count, delay=2, leave=False, disable=None
        ) as bar:
            for chunk in self.chunks(size):
                step = max(1, _BATCH_PIXELS // max(math.prod(chunk.shape[1:3]), size**2))
                for start in range(0, len(chunk), step):
                    yield pixels.convert(chunk[start : start + step], how)
                bar.update(len(chunk))


def to_classes(values: np.ndarray) -> np.ndarray:
    """(N, K) values -> int32 ranks among each column's distinct values. NaN and "" are unknown."""
    classes = np.full(values.shape, UNKNOWN, np.int32)
    for k, column in enumerate(values.T):
        text = column.dtype.kind in "SU"
        known = np.char.str_len(column) > 0 if text else ~np.isnan(column)
        classes[known, k] = np.unique(column[known], return_inverse=True)[1]
    return classes


def grid_factors(sizes: Sequence[int]) -> np.ndarray:
    """(N, K) classes of a complete grid, last factor fastest."""
    return np.indices(sizes, np.int32).reshape(len(sizes), -1).T


def decode(
    inputs: Sequence[str | Path], read: Callable[[], Source], request: Request, options: Any = None
) -> Dataset:
    """The data in `inputs`, from the cache. `options` is whatever else `read` depends on."""
    if not request.pixels:
        source = read()
        blank = np.broadcast_to(np.uint8(0), (source.count, *source.shape))
        return _dataset(_facts(source), blank, _factors(source))
    key = [request.image_size, request.fit, options]
    return cache.cached(inputs, key, lambda entry: _write(entry, read(), request), _read)


def _facts(source: Source) -> dict[str, Any]:
    return {
        "name": source.name,
        "factor_names": source.factor_names,
        "nuisance_latents": source.nuisance_latents,
        "fingerprint": "",
    }


def _factors(source: Source) -> np.ndarray | None:
    if source.factors is None or source.order is None:
        return source.factors
    return source.factors[source.order]


def _dataset(facts: dict[str, Any], images: np.ndarray, factors: np.ndarray | None) -> Dataset:
    fields = {**facts, "factor_names": tuple(facts["factor_names"])}
    return Dataset(images=Images(images, len(images)), factors=factors, **fields)


def _read(entry: Path) -> Dataset:
    facts = files.read_json(entry / "dataset.json")
    factors = np.load(entry / "factors.npy") if facts["factor_names"] else None
    return _dataset(facts, np.load(entry / "images.npy", mmap_mode="r"), factors)


def _write(entry: Path, source: Source, request: Request) -> None:
    size = request.image_size or (max if request.fit == "pad" else min)(source.shape[:2])
    try:
        how = pixels.recipe(source.surveyed(), size, request.fit, source.standard_size)
    except UserError as error:
        raise UserError(f"In {source.name}: {error}") from None
    digest = _write_images(entry / "images.npy", source, how)
    factors = _factors(source)
    if factors is not None:
        np.save(entry / "factors.npy", np.ascontiguousarray(factors))
    content = fingerprint(digest, how["shape"], source.factor_names, factors)
    facts = {**_facts(source), "fingerprint": content, "preprocessing": how}
    files.write_json(entry / "dataset.json", facts)


def _write_images(path: Path, source: Source, how: dict[str, Any]) -> str:
    """Writes an .npy file and returns its digest. A memory map would crash on a full disk."""
    shape, each = (source.count, *how["shape"]), math.prod(how["shape"])
    if math.prod(shape) > shutil.disk_usage(path.parent).free:
        raise OSError(errno.ENOSPC, f"{source.name} needs {math.prod(shape) / 1e9:.1f} GB")
    rows = None if source.order is None else np.argsort(source.order)
    with path.open("w+b") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        start, done = file.tell(), 0
        for batch in map(np.ascontiguousarray, source.converted(how)):
            if rows is None:
                file.write(batch.data)
            else:
                for row, image in zip(rows[done:], batch, strict=False):
                    file.seek(start + int(row) * each)
                    file.write(image.data)
            done += len(batch)
        if done != source.count:
            raise UserError(f"{source.name} is cut short: {done} of {source.count} images.")
        file.flush()
        os.fsync(file.fileno())
        file.seek(start)
        return hashlib.file_digest(file, "sha256").hexdigest()
