"""New images, treated exactly as a run's training images were, whatever others they come with."""

import math
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from tqdm import tqdm

from weak_disentangle.datasets import arrays
from weak_disentangle.datasets.source import naming
from weak_disentangle.errors import UserError
from weak_disentangle.io import arrayfile, imagefiles, notices, pixels
from weak_disentangle.io.pixels import Recipe
from weak_disentangle.io.survey import Survey
from weak_disentangle.io.text import name_within, readable

_IN_MEMORY = 1 << 28  # Bytes of prepared images, beyond which they wait on disk.
OneImage = str | os.PathLike[str] | Image.Image
ImagesLike = OneImage | Sequence[OneImage] | ArrayLike


def prepare_batches(
    images: ImagesLike,
    preprocessing: Recipe,
    image_shape: Sequence[int] | None = None,
    *,
    skip_missing: bool = False,
) -> tuple[list[str], Iterator[np.ndarray]]:
    """Names, and (n, H, W, C) uint8 batches.

    Args:
      images: an image file, a folder, a PIL image, a list of those, an array, or an array file.
      preprocessing: the recipe that a run recorded.
      image_shape: (H, W, C), needed only where `preprocessing` is empty, as the scene's is.
      skip_missing: leave out files that cannot be read, with a warning, in place of an error.

    Returns:
      Each image's path within its folder, its path as listed, or else its number; and the images.
    """
    recipe: Recipe = {**preprocessing, "shape": list(image_shape or preprocessing["shape"])}
    if (listed := _listed(images)) is not None:
        return _prepare_each(listed, recipe, skip_missing, isinstance(images, str | os.PathLike))
    if isinstance(images, str | os.PathLike):
        source = arrays.read_array_file(Path(images).expanduser(), with_factors=False)
    else:
        source = arrays.from_array(np.asarray(images))
    source = source.in_bands(recipe)
    with naming(source.name):
        survey = source.surveyed()
        notices.on_new(recipe, {"": survey})
        recipe = pixels.adapt(recipe, survey)
    return list(map(str, range(source.count))), source.converted(recipe)


def image_files(images: ImagesLike) -> tuple[list[str], list[str]] | None:
    """Names and paths, if `images` means image files alone. None of them is opened."""
    listed = _listed(images)
    if listed is None or not all(isinstance(image, str) for _, image in listed):
        return None
    return [name for name, _ in listed], [str(path) for _, path in listed]


def _listed(images: ImagesLike) -> list[tuple[str, str | Image.Image]] | None:
    """Each image's name, and its path or itself. None for an array or an array file."""
    kinds = str | os.PathLike | Image.Image
    if isinstance(images, Image.Image):
        return [("0", images)]
    if isinstance(images, str | os.PathLike):
        path = Path(images).expanduser()
        if not path.exists():
            raise UserError(f"There is no file or folder {images}.")
        if path.is_dir():
            return [(name_within(path, each), each) for each in imagefiles.list_images(path)]
        is_array = path.suffix.lower() in arrayfile.SUFFIXES
        return None if is_array else [(readable(path.name), str(path))]
    if isinstance(images, list | tuple) and not images:
        raise UserError("The list of images is empty.")
    if not isinstance(images, Iterable) or not isinstance(next(iter(images), None), kinds):
        return None
    listed: list[tuple[str, str | Image.Image]] = []
    for i, image in enumerate(images):
        if isinstance(image, Image.Image):
            listed.append((str(i), image))
        elif isinstance(image, str | os.PathLike):
            listed.append((readable(os.fspath(image)), os.path.expanduser(image)))
        else:
            raise UserError(f"Image {i} is of type {type(image).__name__}, in a list of files.")
    return listed


def _prepare_each(
    listed: Sequence[tuple[str, str | Image.Image]], recipe: Recipe, skip_missing: bool, found: bool
) -> tuple[list[str], Iterator[np.ndarray]]:
    """Images that were `found` in a folder are not counted on, as those of a list are."""

    def prepare(image: str | Image.Image) -> tuple[np.ndarray, Survey] | str:
        try:
            return imagefiles.prepare(image, recipe)
        except UserError as error:
            return str(error)

    in_memory = (prepare(image) for _, image in listed if not isinstance(image, str))
    on_disk = imagefiles.each(prepare, [image for _, image in listed if isinstance(image, str)])
    names, surveys, unreadable = [], {}, {}
    spool = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 (`batches` closes it.)
    for name, image in tqdm(listed, "Reading images", delay=2, leave=False, disable=None):
        result = next(on_disk if isinstance(image, str) else in_memory)
        if isinstance(result, str):
            unreadable[image if isinstance(image, str) else f"image {name}"] = result
        else:
            names.append(name)
            spool.write(result[0].tobytes())
            surveys[name] = result[1]
    imagefiles.leave_out(unreadable, len(names), skip_missing, wanted=not found)
    with naming("the images"):
        notices.on_new(recipe, surveys)

    def batches() -> Iterator[np.ndarray]:
        each = math.prod(recipe["shape"])
        with spool:
            spool.seek(0)
            while content := spool.read(each * max(1, 2**22 // each)):
                yield np.frombuffer(content, np.uint8).reshape(-1, *recipe["shape"])

    return names, batches()
