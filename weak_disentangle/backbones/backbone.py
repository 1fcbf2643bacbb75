"""From images to rows of features, by a recipe that a run records."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
from tqdm import tqdm

from weak_disentangle import files
from weak_disentangle.backbones import thumbnail
from weak_disentangle.backbones.blocks import Block
from weak_disentangle.datasets.dataset import Dataset, Features, Json
from weak_disentangle.datasets.images import ImagesLike, image_files, prepare_batches
from weak_disentangle.errors import UserError
from weak_disentangle.io import pixels

VERSION = 1
PIXELS = "pixels"  # The name of the backbone that has no network.
CHUNK = 32  # Images that are prepared at one time.
_IN_MEMORY = 1 << 28  # Bytes. More features than this are kept on disk, and mapped.


class FeatureRecipe(TypedDict):
    """All that is needed to make the same features of a new image.

    The keys that are not required are absent from the first release's recipes.
    """

    version: int
    preprocessing: pixels.Recipe
    widths: dict[str, int]  # Of each block, in order.
    blocks: NotRequired[list[dict[str, Any]]]  # As `blocks_of` reads them.
    backbone: str | None  # A name or a folder. None with a features file.
    sha256: str | None  # Of the backbone's weights.
    precision: NotRequired[str]  # Of its products, as it was asked for.
    file: str | None  # The user's features file,
    encoding: NotRequired[str | None]  # that of its text, if it was named,
    columns: list[str]  # the names of its columns, if they have any,
    images: str | None  # the folder of the images that it was written for,
    rows: NotRequired[dict[str, str]]  # and marks of each row that was trained on, by its name.


class Backbone:
    """Describes each image by a row of features, which is blocks of columns.

    This class gives the pixel blocks alone. `Pretrained` puts a network's blocks before them, and
    `Precomputed` the user's own embeddings.
    """

    blocks: tuple[Block, ...] = thumbnail.BLOCKS
    # Texts -> (n, width), of length 1, in the space of the block of the kind "embedding".
    text: Callable[[Sequence[str]], np.ndarray] | None = None

    def __init__(self, preprocessing: pixels.Recipe) -> None:
        self.preprocessing = preprocessing

    @property
    def widths(self) -> dict[str, int]:
        return {block.name: block.width for block in self.blocks}

    @property
    def recipe(self) -> FeatureRecipe:
        return {
            "version": VERSION,
            "preprocessing": self.preprocessing,
            "widths": self.widths,
            "blocks": [block._asdict() for block in self.blocks],
            "backbone": PIXELS,
            "sha256": None,
            "file": None,
            "columns": [],
            "images": None,
        }

    def check(self, paths: Sequence[str], names: Sequence[str] | None = None) -> None:
        """Refuses at once the images that could get no features, whatever they show."""

    def features(
        self, paths: Sequence[str], names: Sequence[str] | None = None, progress: bool = True
    ) -> np.ndarray:
        """(n, D) float32, or an error. `names` are the paths as the user writes them."""
        _, batches = prepare_batches(list(paths), self.preprocessing)
        return self._gather(self.of_pixels(batches, paths, names or paths), len(paths), progress)

    def extract(
        self, images: ImagesLike, *, skip_missing: bool = False
    ) -> tuple[list[str], np.ndarray]:
        """Names and (n, D) features of anything that `prepare_batches` takes."""
        listed = image_files(images)
        names, batches = prepare_batches(images, self.preprocessing, skip_missing=skip_missing)
        paths = list(map(dict(zip(*listed, strict=True)).__getitem__, names)) if listed else []
        return names, self._gather(self.of_pixels(batches, paths, names), len(names))

    def describe(self, dataset: Dataset) -> tuple[Features, str | None]:
        """The features of all its images, and a digest of whatever else they depend on."""
        count = dataset.images.count
        chunks = np.array_split(np.arange(count), range(CHUNK, count, CHUNK))
        batches = (np.rint(255 * dataset.images.read(rows)).astype(np.uint8) for rows in chunks)
        values = self._gather(self.of_pixels(batches, dataset.paths, dataset.image_names), count)
        return self._with_recipe(values), self.recipe["sha256"]

    def _with_recipe(self, values: np.ndarray) -> Features:
        return Features(values, cast("dict[str, Json]", self.recipe))

    def of_pixels(
        self, batches: Iterable[np.ndarray], paths: Sequence[str], names: Sequence[str]
    ) -> Iterator[np.ndarray]:
        """Prepared uint8 batches (b, S, S, C) -> each image's (D,). Arrays have no `paths`."""
        for chunk in in_chunks(batches):
            yield from np.hstack(thumbnail.blocks(chunk / np.float32(255)))

    def _gather(self, rows: Iterable[np.ndarray], most: int, progress: bool = True) -> np.ndarray:
        """(n, D) float32. Many rows go to a file with no name, which ends with the process."""
        disable, width = None if progress else True, sum(self.widths.values())
        rows = tqdm(rows, "Features", most, leave=False, unit=" images", delay=2, disable=disable)
        folder, size = files.cache_dir(), 4 * most * width
        if size <= _IN_MEMORY:
            return np.fromiter(rows, (np.float32, width))
        folder.mkdir(parents=True, exist_ok=True)
        if size > shutil.disk_usage(folder).free:
            raise UserError(
                f"The features of {most:,} images need {size / 1e9:.1f} GB in {folder}. Make room, "
                "or set WEAK_DISENTANGLE_CACHE to another folder."
            )
        with tempfile.TemporaryFile(dir=folder) as file:
            file.writelines(row.tobytes() for row in rows)
            file.flush()
            return np.memmap(file, np.float32, "r").reshape(-1, width)


def in_chunks(batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    return (batch[i : i + CHUNK] for batch in batches for i in range(0, len(batch), CHUNK))


def read_recipe(recipe: Mapping[str, object]) -> FeatureRecipe:
    if recipe.get("version") != VERSION:
        raise UserError("This run's features are from a newer weak-disentangle. Upgrade it.")
    return cast(FeatureRecipe, recipe)
