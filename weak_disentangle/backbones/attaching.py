"""Gives a data set its features."""

import dataclasses
import os
from typing import cast

import numpy as np

from weak_disentangle.backbones import store
from weak_disentangle.backbones.extractor import CHUNK, Extractor
from weak_disentangle.datasets.dataset import Dataset, Features, Json, fingerprint
from weak_disentangle.errors import UserError, warn

MAX_ROWS = 20_000  # Of data that is not files, such as a benchmark's grid, through a network.
_SMALL = 64  # Pixels. A backbone sees little in an image enlarged from fewer.


def attach(
    dataset: Dataset, backbone: str | None = None, features_file: str | None = None
) -> Dataset:
    """The data set with features for every image. Only new images cost time.

    Args:
      backbone: a published name such as "dinov2-small" (the default), "pixels", or a folder.
      features_file: the user's own embeddings, which take the backbone's place.
    """
    if features_file and not dataset.paths:
        raise UserError(
            f"A features file is matched to images by file name, and those of {dataset.name} are "
            "not files. Give a CSV or a folder as the data."
        )
    small = dataset.preprocessing | {"shape": list(dataset.images.shape)}
    extractor = Extractor.choose(backbone, features_file, small, from_files=bool(dataset.paths))
    if extractor.network and dataset.paths:
        values = extractor.of_files(dataset.paths)
    else:
        if extractor.network:
            _check_rows(dataset)
        count = dataset.images.count
        chunks = np.array_split(np.arange(count), range(CHUNK, count, CHUNK))
        batches = (np.rint(255 * dataset.images.read(rows)).astype(np.uint8) for rows in chunks)
        values = extractor.of_pixels(batches, count, dataset.paths, dataset.image_names)
    recipe = extractor.recipe
    source = recipe["sha256"]
    if extractor.embeddings:
        rows = extractor.embeddings.rows_of(dataset.paths, dataset.image_names)
        source = store.digest([store.digest(extractor.embeddings.values[row]) for row in rows])
        recipe["images"] = os.path.commonpath(map(os.path.dirname, dataset.paths))
    return dataclasses.replace(
        dataset,
        features=Features(values, extractor.blocks, cast("dict[str, Json]", recipe)),
        fingerprint=fingerprint(dataset.fingerprint, recipe["version"], recipe["widths"], source),
    )


def _check_rows(dataset: Dataset) -> None:
    count, size = dataset.images.count, dataset.images.shape[0]
    if count > MAX_ROWS:
        raise UserError(
            f"{dataset.name} has {count:,} images, which would take a backbone hours; the limit "
            f"for images that are not files is {MAX_ROWS:,}. Give your photographs as "
            "--config.data=pairs.csv, or learn from its pixels with --config=rank "
            "--config.method=probe."
        )
    if size < _SMALL:
        warn(
            f"The backbone sees {dataset.name} at {size}x{size} pixels. If its images are "
            "larger than that, raise --config.image_size."
        )
