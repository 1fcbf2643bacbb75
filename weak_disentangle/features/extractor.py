"""From images to rows of features, by a recipe that a run records."""

import dataclasses
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, cast

import numpy as np
from tqdm import tqdm

from weak_disentangle import files
from weak_disentangle.data.io import imagefiles, pixels
from weak_disentangle.data.io.images import ImagesOrPath, prepare_batches
from weak_disentangle.errors import UserError, warn
from weak_disentangle.features import store, thumbnail
from weak_disentangle.features.embeddings import Embeddings, read_embeddings

if TYPE_CHECKING:
    from weak_disentangle.features.network import Network

VERSION = 1
DEFAULT = "dinov2-small"
PIXELS = "pixels"  # The backbone that is none.
EMBEDDING = "embedding"  # The block that holds a user's own features.
CHUNK = 64  # Images in memory at one time.
_IN_MEMORY = 1 << 28  # Bytes. More features than this are kept on disk, and mapped.


class FeatureRecipe(TypedDict):
    """All that is needed to make the same features of a new image."""

    version: int
    preprocessing: pixels.Recipe
    widths: dict[str, int]  # Of each block, in order.
    backbone: str | None  # A name or a folder. None with a features file.
    sha256: str | None  # Of the backbone's weights.
    file: str | None  # The user's features file...
    images: str | None  # ...and the folder of the images that it was written for.


@dataclasses.dataclass(frozen=True, eq=False)
class Extractor:
    """Makes rows of features: a network's blocks or the user's embedding, then the pixel blocks."""

    preprocessing: pixels.Recipe
    network: "Network | None" = None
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
        from weak_disentangle.features.network import Network  # Imports JAX.

        network = Network.find(backbone or DEFAULT)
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
        if found.embeddings and found.widths != recorded["widths"]:
            raise UserError(
                f"{found.embeddings.path} has {found.widths[EMBEDDING]:,} features an image, and "
                f"this run was trained on {recorded['widths'][EMBEDDING]:,}."
            )
        return (
            found
            if features_file
            else dataclasses.replace(found, embedded_folder=recorded["images"])
        )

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
            "images": self.embedded_folder,
        }

    def check(self, paths: Sequence[str], names: Sequence[str] | None = None) -> None:
        """Refuses, at once, images that a features file has no sound row for."""
        if self.embeddings:
            self.embeddings.rows_of(paths, names or paths)

    def extract(self, images: ImagesOrPath) -> tuple[list[str], np.ndarray]:
        """Names and (n, D) features of a path, a folder, a list of paths or images, or an array."""
        if listed := image_files(images):
            names, paths = listed
            return names, self.of_files(paths, names)
        if self.embeddings:
            raise UserError(
                "This run reads a features file, which is matched by file name. Give the images' "
                "paths, and not their pixels."
            )
        names, batches = prepare_batches(images, self.preprocessing)
        return names, self.of_pixels(batches, len(names))

    def of_files(
        self, paths: Sequence[str], names: Sequence[str] | None = None, progress: bool = True
    ) -> np.ndarray:
        """(n, D) float32. `names` are the paths as the user writes them."""
        chunks = (paths[start : start + CHUNK] for start in range(0, len(paths), CHUNK))
        if not self.network:
            prepared = (np.stack(list(self._prepared(chunk))) for chunk in chunks)
            return self.of_pixels(prepared, len(paths), paths, names, progress)
        known = store.Store("files", self._reading())
        rows = (self._rows_of_files(self.network, known, chunk) for chunk in chunks)
        return self._gather(rows, len(paths), progress)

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
            rows = map(self.network.rows, chunks)
        else:
            rows = (np.hstack(thumbnail.blocks(chunk / np.float32(255))) for chunk in chunks)
        if self.embeddings:
            self._warn_of_strangers(self.embeddings, paths)
            rows = _beside(self.embeddings, self.embeddings.rows_of(paths, names or paths), rows)
        return self._gather(rows, count, progress)

    def _reading(self) -> pixels.Recipe:
        """`preprocessing`, spelled out, so that equal recipes share their entries in the cache."""
        ranges = self.preprocessing.get("ranges", {})
        deep = {kind: scale for kind, scale in ranges.items() if scale != [0, 255]}
        return pixels.adapt(self.preprocessing, pixels.Survey()) | {
            "ranges": deep,
            "version": pixels.VERSION,
        }

    def _rows_of_files(
        self, network: "Network", known: store.Store, paths: Sequence[str]
    ) -> np.ndarray:
        signatures = list(map(store.signature, paths))
        digests = map(known.get, signatures)
        rows = [network.cached(digest.decode()) if digest else None for digest in digests]
        if new := [i for i, row in enumerate(rows) if row is None]:
            images = np.stack(list(self._prepared([paths[i] for i in new])))
            for i, image, row in zip(new, images, network.rows(images), strict=True):
                known.put(signatures[i], store.digest(image).encode())
                rows[i] = row
        return np.stack(cast("list[np.ndarray]", rows))

    def _prepared(self, paths: Sequence[str]) -> Iterator[np.ndarray]:
        """Each file as (S, S, C) uint8."""
        size = self.preprocessing["shape"][0]
        try:
            for stored in (imagefiles.read_image(path, size) for path in paths):
                how = pixels.adapt(self.preprocessing, pixels.survey([stored[None]]))
                yield pixels.convert(stored[None], how)[0]
        except Exception:
            imagefiles.inspect(paths).refuse_unreadable()  # Says which files, and why.
            raise

    def _warn_of_strangers(self, embeddings: Embeddings, paths: Sequence[str]) -> None:
        folder = self.embedded_folder
        if folder and any(not os.path.abspath(p).startswith(folder + os.sep) for p in paths):
            warn(
                f"These images get the rows of {embeddings.path} that have their names, though it "
                f"was written for those in {folder}. If they are other images, give --features."
            )

    def _gather(self, chunks: Iterable[np.ndarray], count: int, progress: bool) -> np.ndarray:
        shape = count, sum(self.widths.values())
        disable = None if progress else True
        with tqdm(
            desc="Features", total=count, unit=" images", delay=2, leave=False, disable=disable
        ) as bar:

            def counted() -> Iterator[np.ndarray]:
                for chunk in chunks:
                    yield chunk
                    bar.update(len(chunk))

            if 4 * shape[0] * shape[1] <= _IN_MEMORY:
                return np.concatenate([np.empty((0, shape[1]), np.float32), *counted()])
            return _on_disk(counted(), shape)


def image_files(images: ImagesOrPath) -> tuple[list[str], list[str]] | None:
    if not isinstance(images, str | os.PathLike):
        return None
    path = Path(images).expanduser()
    if path.is_dir():
        paths = imagefiles.list_images(path)
        return [Path(each).relative_to(path).as_posix() for each in paths], paths
    return ([path.name], [str(path)]) if imagefiles.is_image(path.name) and path.exists() else None


def read_recipe(recipe: Mapping[str, object]) -> FeatureRecipe:
    if recipe.get("version") != VERSION:
        raise UserError("This run's features are from a newer weak-disentangle. Upgrade it.")
    return cast(FeatureRecipe, recipe)


def _beside(
    embeddings: Embeddings, rows: np.ndarray, chunks: Iterable[np.ndarray]
) -> Iterator[np.ndarray]:
    done = 0
    for chunk in chunks:
        yield np.hstack([embeddings.values[rows[done : done + len(chunk)]], chunk])
        done += len(chunk)


def _on_disk(chunks: Iterable[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """A map of a file that has no name, so that it goes when the process does."""
    folder, size = files.cache_dir(), 4 * shape[0] * shape[1]
    folder.mkdir(parents=True, exist_ok=True)
    if size > shutil.disk_usage(folder).free:
        raise UserError(
            f"The features of {shape[0]:,} images need {size / 1e9:.1f} GB in {folder}. Make room, "
            "or set WEAK_DISENTANGLE_CACHE to another folder."
        )
    with tempfile.TemporaryFile(dir=folder) as file:
        for chunk in chunks:
            file.write(chunk.tobytes())
        file.flush()
        return np.memmap(file, np.float32, "r", shape=shape)
