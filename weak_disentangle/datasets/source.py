"""What every reader yields, and how that becomes a memory-mapped `Dataset`."""

import contextlib
import dataclasses
import errno
import hashlib
import math
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from weak_disentangle import files
from weak_disentangle.datasets.dataset import NUISANCE_LATENTS, Dataset, Images, fingerprint
from weak_disentangle.datasets.factors import FactorTable
from weak_disentangle.errors import UserError, warn
from weak_disentangle.io import cache, notices, pixels
from weak_disentangle.io.pixels import Recipe
from weak_disentangle.io.rules import RULES
from weak_disentangle.io.survey import Survey, survey

_BATCH_PIXELS = 1 << 22  # Converted at one time.


@dataclasses.dataclass(frozen=True)
class Request:
    """How a data set is wanted."""

    image_size: int | None = None  # None: as stored.
    data_dir: Path | None = None
    fit: str = "crop"
    pixels: bool = True  # False: blank images of the stored shape, at no cost.
    skip_missing: bool = False
    rules: int = RULES
    range: tuple[float, float] | None = None  # The values of black and white. None: the set's own.
    bands: tuple[int, ...] | None = None  # The one or three to use, counted from 1.
    encoding: str | None = None  # Of the CSV files.

    @property
    def reading(self) -> Recipe:
        return pixels.reading(self.bands, self.range, self.rules)

    def side_for(self, stored: Sequence[int]) -> int:
        return self.image_size or (max if self.fit == "pad" else min)(stored[:2])


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    """Opened files, whose labels are read and whose images are not yet."""

    name: str
    count: int
    shape: tuple[int, int, int] = (0, 0, 0)  # As stored.
    # Given the size wanted, yields all images as (n, H, W, C) arrays of any type and size.
    chunks: Callable[[int], Iterable[np.ndarray]] = lambda size: ()
    table: FactorTable | None = None  # In the order of the chunks.
    order: np.ndarray | None = None  # (N,) which image becomes each row. None: as they come.
    nuisance_latents: int = NUISANCE_LATENTS
    standard_size: int | None = None  # Smaller images are made from the benchmark's usual ones.
    alike: bool = True  # Whether all chunks have one type and shape.

    def surveyed(self) -> Survey:
        chunks = self.chunks(1)
        return survey(chunks) if self.alike else Survey.join(map(Survey.of, chunks))

    def in_bands(self, how: Recipe) -> "Source":
        def chunks(size: int) -> Iterator[np.ndarray]:
            return (pixels.choose_bands(chunk, how) for chunk in self.chunks(size))

        return dataclasses.replace(self, chunks=chunks)

    def converted(self, recipe: Recipe) -> Iterator[np.ndarray]:
        """All images, as uint8 batches."""
        size = recipe["shape"][0]
        with tqdm(
            desc=f"Reading {self.name}", total=self.count, delay=2, leave=False, disable=None
        ) as bar:
            for chunk in self.chunks(size):
                step = max(1, _BATCH_PIXELS // max(math.prod(chunk.shape[1:3]), size**2))
                for start in range(0, len(chunk), step):
                    yield pixels.convert(chunk[start : start + step], recipe)
                bar.update(len(chunk))

    def without_pixels(self) -> Dataset:
        blank = Images(np.broadcast_to(np.uint8(0), (self.count, *self.shape)), self.count)
        dataset = Dataset(self.name, blank, "", nuisance_latents=self.nuisance_latents)
        if self.table is None:
            return dataset
        return dataset.labelled(self.table if self.order is None else self.table.take(self.order))


@contextlib.contextmanager
def naming(source: object) -> Iterator[None]:
    """Says where a complaint about pixels arose."""
    try:
        yield
    except UserError as error:
        raise UserError(f"In {source}: {error}") from None


def decode(
    inputs: Sequence[Path],
    read: Callable[[], Source],
    request: Request,
    options: list[str] | None = None,
) -> Dataset:
    """The data in `inputs`, from the cache. `options` is whatever else `read` depends on."""
    if not request.pixels:
        return read().without_pixels()

    def build(entry: Path) -> None:
        source = read().in_bands(request.reading)
        with naming(source.name):
            size, found = request.side_for(source.shape), source.surveyed()
            recipe = pixels.recipe(found, request.reading, size, request.fit, source.standard_size)
            files.write_json(entry / "notices.json", notices.on_training(recipe, {"": found}))
        write_entry(entry, source, recipe, source.converted(recipe))

    def read_aloud(entry: Path) -> Dataset:
        dataset = read_entry(entry)
        for notice in files.read_derived(entry / "notices.json") or ():
            warn(f"{dataset.name}: {notice}")
        return dataset

    key: list[object] = [request.image_size, request.fit, options]
    if request.rules > 2:
        # Later rules read 8-bit arrays as the first did, and a benchmark's entry takes gigabytes.
        older = cache.attempt(read_entry, cache.place(inputs, key))
        alike = older and not (request.range or request.bands or "text" in older.table.kinds)
        if older and alike and list(older.preprocessing["ranges"]) == ["8-bit"]:
            return older
        key.append(request.reading)
    return cache.cached(inputs, key, build, read_aloud)


def read_entry(entry: Path) -> Dataset:
    facts = files.read_json(entry / "dataset.json")
    names, stored = tuple(facts.pop("factor_names")), np.load(entry / "images.npy", mmap_mode="r")
    # Older entries have no levels. A benchmark needs none, and a user's file is read again.
    levels = (
        facts.pop("levels") if names and Path(facts["name"]).suffix else facts.pop("levels", ())
    )
    return Dataset(
        images=Images(stored, len(stored)),
        factor_names=names,
        factors=np.load(entry / "factors.npy") if names else None,
        levels=tuple(levels),
        **facts,
    )


def write_entry(entry: Path, source: Source, recipe: Recipe, batches: Iterable[np.ndarray]) -> None:
    digest = _write_images(entry / "images.npy", source, recipe["shape"], batches)
    dataset = source.without_pixels()
    if dataset.factors is not None:
        np.save(entry / "factors.npy", np.ascontiguousarray(dataset.factors))
    facts = {
        "name": source.name,
        "factor_names": dataset.factor_names,
        "levels": [list(each) for each in dataset.levels],
        "nuisance_latents": source.nuisance_latents,
        "fingerprint": fingerprint(digest, recipe["shape"], dataset.factor_names, dataset.factors),
        "preprocessing": recipe,
    }
    files.write_json(entry / "dataset.json", facts)


def _write_images(
    path: Path, source: Source, image_shape: Sequence[int], batches: Iterable[np.ndarray]
) -> str:
    """Writes an .npy file and returns its digest. A memory map would crash on a full disk."""
    shape, each = (source.count, *image_shape), math.prod(image_shape)
    if math.prod(shape) > shutil.disk_usage(path.parent).free:
        raise OSError(errno.ENOSPC, f"{source.name} needs {math.prod(shape) / 1e9:.1f} GB")
    rows = None if source.order is None else np.argsort(source.order)
    with path.open("w+b") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        start, done = file.tell(), 0
        for batch in map(np.ascontiguousarray, batches):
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
