"""New images, treated exactly as a run's training images were."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from weak_disentangle.data.io import arrayfile, arrays, imagefiles, pixels
from weak_disentangle.data.io.source import Source
from weak_disentangle.errors import UserError

ImagesOrPath = np.ndarray | str | os.PathLike[str]


def prepare_images(
    images: ImagesOrPath, preprocessing: dict[str, Any], image_shape: Sequence[int] | None = None
) -> tuple[list[str], np.ndarray]:
    """Names and (n, H, W, C) uint8 images, from an image file, a folder, an array or its file.

    A name is a path within the folder, or a row number. `image_shape` (H, W, C) is needed only
    where `preprocessing` is empty, as the scene's is.
    """
    names, batches = prepare_batches(images, preprocessing, image_shape)
    return names, np.concatenate(list(batches))


def prepare_batches(
    images: ImagesOrPath, preprocessing: dict[str, Any], image_shape: Sequence[int] | None = None
) -> tuple[list[str], Iterator[np.ndarray]]:
    """As `prepare_images`, a batch at a time, for more images than memory holds."""
    names, source = _open(images)
    recorded = {**preprocessing, "shape": list(image_shape or preprocessing["shape"])}
    try:
        how = pixels.adapt(recorded, source.surveyed())
    except UserError as error:
        raise UserError(f"In {source.name}: {error}") from None
    return names or list(map(str, range(source.count))), source.converted(how)


def _open(images: ImagesOrPath) -> tuple[list[str] | None, Source]:
    if not isinstance(images, str | os.PathLike):
        return None, arrays.from_array(np.asarray(images))
    path = Path(images).expanduser()
    if not path.exists():
        raise UserError(f"There is no file or folder {images}.")
    if path.is_file() and path.suffix.lower() in arrayfile.SUFFIXES:
        return None, arrays.read_array_file(path, with_factors=False)
    paths = imagefiles.list_images(path) if path.is_dir() else [str(path)]
    inspection = imagefiles.inspect(paths)
    inspection.refuse_unreadable()
    root = path if path.is_dir() else path.parent
    names = [Path(each).relative_to(root).as_posix() for each in paths]
    return names, inspection.source(str(images), paths)
