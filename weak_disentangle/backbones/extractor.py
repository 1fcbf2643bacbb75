"""From images to rows of features, by a recipe that a run records."""

import dataclasses
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict, cast

import numpy as np
from tqdm import tqdm

from weak_disentangle import files
from weak_disentangle.backbones import thumbnail
from weak_disentangle.backbones.embeddings import Embeddings, read_embeddings
from weak_disentangle.backbones.reading import FilePass
from weak_disentangle.datasets.images import ImagesLike, image_files, prepare_batches
from weak_disentangle.errors import UserError, warn
from weak_disentangle.io import pixels

if TYPE_CHECKING:
    from weak_disentangle.backbones.network import CachedBackbone

VERSION = 1
DEFAULT = "dinov2-small"
PIXELS = "pixels"  # The backbone that is none.
EMBEDDING = "embedding"  # The block that holds a user's own features.
CHUNK = 32  # Images in memory at one time.
_IN_MEMORY = 1 << 28  # Bytes. More features than this are kept on disk, and mapped.


class FeatureRecipe(TypedDict):
    """All that is needed to make the same features of a new image."""

    version: int
    preprocessing: pixels.Recipe
    widths: dict[str, int]  # Of each block, in order.
    backbone: str | None  # A name or a folder. None with a features file.
    sha256: str | None  # Of the backbone's weights.
    file: str | None  # The user's features file,
    columns: list[str]  # the names of its columns, if they have any,
    images: str | None  # and the folder of the images that it was written for.


@dataclasses.dataclass(frozen=True, eq=False)
class Extractor:
    """Makes rows of features: a network's blocks or the user's embedding, then the pixel blocks."""

    preprocessing: pixels.Recipe
    network: "CachedBackbone | None" = None
    embeddings: Embeddings | None = None
    embedded_folder: str | None = None  # Where the images of `embeddings` are, if that is known.

    @classmethod
    def choose(
        cls,
        backbone: str | None = None,
        features_file: str | None = None,
        preprocessing: pixels.Recipe | None = None,
        *,
        from_files: bool = True,
    ) -> "Extractor":
        """Checks the choice, and downloads the backbone if need be. A file wins over a backbone.

        `preprocessing` is a data set's. A network reads image files at its own size instead.
        """
        how = preprocessing or {"shape": [thumbnail.SIZE, thumbnail.SIZE, 3], "fit": "pad"}
        if features_file:
            return cls(how, embeddings=read_embeddings(features_file))
        if backbone == PIXELS:
            return cls(how)
        from weak_disentangle.backbones.network import CachedBackbone  # Imports JAX.

        network = CachedBackbone.find(backbone or DEFAULT)
        if from_files:
            how = how | {"shape": [network.size, network.size, 3], "standard_size": None}
        return cls(how, network)

    @classmethod
    def from_recipe(
        cls,
        recipe: Mapping[str, object],
        backbone: str | None = None,
        features_file: str | None = None,
    ) -> "Extractor":
        """The extractor that a run was trained with.

        Args:
          backbone: where the same weights are now, if their folder has moved.
          features_file: the embeddings of the new images, if the run's own file lacks them.
        """
        recorded = read_recipe(recipe)
        if features_file and not recorded["file"]:
            raise UserError(
                f"This run reads images through the backbone {recorded['backbone']}, so it takes "
                "no features file."
            )
        found = cls.choose(
            backbone or recorded["backbone"],
            features_file or recorded["file"],
            recorded["preprocessing"],
            from_files=False,
        )
        if found.recipe["sha256"] != recorded["sha256"]:
            raise UserError(
                f"The weights of {found.recipe['backbone']} are not those that this run was "
                f"trained with, whose SHA-256 is {recorded['sha256']}. Restore them."
            )
        if found.embeddings:
            _check_columns(found.embeddings, recorded)
        folder = None if features_file else recorded["images"]
        return dataclasses.replace(found, embedded_folder=folder)

    @property
    def widths(self) -> dict[str, int]:
        if self.embeddings:
            return {EMBEDDING: self.embeddings.values.shape[1], **thumbnail.WIDTHS}
        return {**(self.network.widths if self.network else {}), **thumbnail.WIDTHS}

    @property
    def blocks(self) -> dict[str, slice]:
        """Each block's columns."""
        ends = itertools.accumulate(self.widths.values())
        return {
            name: slice(end - width, end)
            for (name, width), end in zip(self.widths.items(), ends, strict=True)
        }

    @property
    def recipe(self) -> FeatureRecipe:
        without_network = None if self.embeddings else PIXELS
        return {
            "version": VERSION,
            "preprocessing": self.preprocessing,
            "widths": self.widths,
            "backbone": self.network.backbone.name if self.network else without_network,
            "sha256": self.network.backbone.sha256 if self.network else None,
            "file": str(self.embeddings.path) if self.embeddings else None,
            "columns": list(self.embeddings.columns) if self.embeddings else [],
            "images": self.embedded_folder,
        }

    def check(self, paths: Sequence[str], names: Sequence[str] | None = None) -> None:
        """Refuses, at once, images that a features file has no sound row for."""
        if self.embeddings:
            self.embeddings.rows_of(paths, names or paths)

    def extract(
        self, images: ImagesLike, *, skip_missing: bool = False
    ) -> tuple[list[str], np.ndarray]:
        """Names and (n, D) features of anything that `prepare_batches` takes."""
        listed = image_files(images)
        if self.network and listed:
            is_list = not isinstance(images, str | os.PathLike)
            reading, values = self._through(self.network, listed[1], progress=True)
            reading.finish(len(values), skip_missing, wanted=is_list)
            named = zip(*listed, strict=True)
            return [name for name, path in named if path not in reading.unreadable], values
        if self.embeddings and not listed:
            raise UserError(
                "This run reads a features file, which is matched by file name. Give the images' "
                "paths, and not their pixels."
            )
        names, batches = prepare_batches(images, self.preprocessing, skip_missing=skip_missing)
        paths = list(map(dict(zip(*listed, strict=True)).__getitem__, names)) if listed else []
        return names, self.of_pixels(batches, len(names), paths, names)

    def of_files(
        self, paths: Sequence[str], names: Sequence[str] | None = None, progress: bool = True
    ) -> np.ndarray:
        """(n, D) float32, or an error. `names` are the paths as the user writes them."""
        if not self.network:
            _, batches = prepare_batches(list(paths), self.preprocessing)
            return self.of_pixels(batches, len(paths), paths, names, progress)
        reading, values = self._through(self.network, paths, progress)
        reading.finish(len(values), skip_missing=False, wanted=True)
        return values

    def of_pixels(
        self,
        batches: Iterable[np.ndarray],
        count: int,
        paths: Sequence[str] = (),
        names: Sequence[str] | None = None,
        progress: bool = True,
    ) -> np.ndarray:
        """Prepared uint8 batches (b, S, S, C) of `count` images in all -> (count, D) float32."""
        chunks = (batch[i : i + CHUNK] for batch in batches for i in range(0, len(batch), CHUNK))
        if self.network:
            parts: Iterable[np.ndarray] = map(self.network.rows, chunks)
        else:
            parts = (np.hstack(thumbnail.blocks(chunk / np.float32(255))) for chunk in chunks)
        rows = (row for part in parts for row in part)
        if self.embeddings:
            self._warn_of_strangers(self.embeddings, paths)
            own, order = self.embeddings.values, self.embeddings.rows_of(paths, names or paths)
            rows = (np.concatenate([own[i], row]) for i, row in zip(order, rows, strict=True))
        return _gather(rows, count, sum(self.widths.values()), progress)

    def _through(
        self, network: "CachedBackbone", paths: Sequence[str], progress: bool
    ) -> tuple[FilePass, np.ndarray]:
        reading = FilePass(network, self.preprocessing)
        chunks = (paths[start : start + CHUNK] for start in range(0, len(paths), CHUNK))
        rows = (row for chunk in chunks for row in reading.rows(chunk))
        return reading, _gather(rows, len(paths), sum(self.widths.values()), progress)

    def _warn_of_strangers(self, embeddings: Embeddings, paths: Sequence[str]) -> None:
        folder = self.embedded_folder
        if folder and any(not os.path.abspath(p).startswith(folder + os.sep) for p in paths):
            warn(
                f"These images get the rows of {embeddings.path} that have their names, though it "
                f"was written for those in {folder}. If they are other images, give --features."
            )


def read_recipe(recipe: Mapping[str, object]) -> FeatureRecipe:
    if recipe.get("version") != VERSION:
        raise UserError("This run's features are from a newer weak-disentangle. Upgrade it.")
    return cast(FeatureRecipe, recipe)


def _check_columns(embeddings: Embeddings, recorded: FeatureRecipe) -> None:
    width, trained = embeddings.values.shape[1], recorded["widths"][EMBEDDING]
    if width != trained:
        raise UserError(
            f"{embeddings.path} has {width:,} features an image, and this run was trained on "
            f"{trained:,}."
        )
    for name, expected in zip(embeddings.columns, recorded["columns"], strict=False):
        if name.casefold() != expected.casefold():
            raise UserError(
                f"{embeddings.path} has the column {name!r} where training had {expected!r}. "
                "Give the same columns in the same order."
            )


def _gather(rows: Iterable[np.ndarray], most: int, width: int, progress: bool) -> np.ndarray:
    """(n, width) float32. Many rows go to a file with no name, which ends with the process."""
    disable = None if progress else True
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
