"""Images in an array: with a table of factors, shaped as a grid, or alone."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from weak_disentangle.datasets.benchmarks import readers
from weak_disentangle.datasets.dataset import NUISANCE_LATENTS
from weak_disentangle.datasets.factors import UNKNOWN, FactorTable
from weak_disentangle.datasets.source import Source
from weak_disentangle.errors import UserError, warn
from weak_disentangle.io.arrayfile import ArrayFile, slabs
from weak_disentangle.io.text import decode_cells
from weak_disentangle.theory.supervision import MAX_FACTORS


def from_array(images: np.ndarray) -> Source:
    """An array in memory, as images alone."""
    return _images("the array", images.shape, images.dtype, functools.partial(slabs, images))[0]


def read_array_file(
    path: Path, *, with_factors: bool = True, encoding: str | None = None
) -> Source:
    """A user's file or a publisher's: what it holds says which."""
    file = ArrayFile(path, encoding)
    key = _image_key(file)
    read = functools.partial(file.slabs, key)
    source, axes = _images(path.name, file.shapes[key], file.dtypes[key], read)
    if not with_factors:
        return source
    if known := readers.recognise(file, source, axes):
        return known
    if labels := file.find("factors", "labels"):
        table = _table(file, labels, source.count, axes)
    elif len(axes) > 1:
        table = FactorTable.grid(_names(file, len(axes)), axes)
    else:
        if others := [k for k, shape in file.shapes.items() if shape[:1] == axes and k != key]:
            warn(f"{path} has no 'factors', so it is read as images alone. It has: {others}.")
        return source
    # Two images with the same factors must differ in something else.
    classes = table.classes
    determined = classes.min() != UNKNOWN and len(np.unique(classes, axis=0)) == len(classes)
    nuisance = 0 if determined else NUISANCE_LATENTS
    return dataclasses.replace(source, table=table, nuisance_latents=nuisance)


def _image_key(file: ArrayFile) -> str:
    if key := file.find("images", "imgs", alone=True):
        return key
    held = ", ".join(f"{key} {shape}" for key, shape in file.shapes.items()) or "no arrays"
    raise UserError(
        f"{file.path} has no array named 'images'. It holds: {held}. Valid: 'images' with "
        "'factors' (a row per image), 'images' shaped as a grid, or dSprites' 'imgs' with "
        "'latents_classes'."
    )


def _images(
    name: str, shape: tuple[int, ...], dtype: np.dtype, read: Callable[[int], Iterable[np.ndarray]]
) -> tuple[Source, tuple[int, ...]]:
    """The images, and the sizes of the axes that come before each image's own."""
    if dtype.kind not in "buif":
        raise UserError(
            f"The images in {name} are of type {dtype}. Save them as one array of uint8, "
            "booleans or floats. For images of several sizes, use a folder of image files."
        )
    layout = _layout(name, shape)
    axes, sizes = shape[: -len(layout)], dict(zip(layout, shape[-len(layout) :], strict=True))
    if sizes.get("C") == 2:
        warn(f"The images in {name} have two channels, which are read as grey and alpha.")

    def chunks(_: int) -> Iterable[np.ndarray]:
        for slab in read(len(layout)):
            yield slab[..., None] if layout == "HW" else np.moveaxis(slab, layout.find("C") + 1, -1)

    return Source(name, math.prod(axes), (sizes["H"], sizes["W"], sizes.get("C", 1)), chunks), axes


def _layout(name: str, shape: tuple[int, ...]) -> str:
    """The order of each image's axes. Only channels can number four or fewer."""
    if len(shape) >= 3 and 0 not in shape and shape[-2] > 4:
        if shape[-1] > 4:
            return "CHW" if len(shape) > 3 and shape[-3] <= 4 else "HW"
        if shape[-3] > 4:
            return "HWC"
    raise UserError(
        f"The images in {name} have shape {shape}, which is empty or leaves it ambiguous which "
        "axes are which. Use (images, height, width, channels), with 1 to 4 channels and sides "
        "of at least 5."
    )


def _table(file: ArrayFile, key: str, count: int, axes: tuple[int, ...]) -> FactorTable:
    values = file.read(key)
    if values.shape[: len(axes)] == axes and values.ndim <= len(axes) + 1:
        values = values.reshape(count, -1)
    if values.ndim != 2 or len(values) != count or not 0 < values.shape[1] <= MAX_FACTORS:
        raise UserError(
            f"{file.path} has {count} images, but {key!r} has shape {values.shape}. "
            f"It needs a row per image and a column per factor, for up to {MAX_FACTORS} factors."
        )
    if names := values.dtype.names:  # A data frame's records name their own columns.
        columns = {name: decode_cells(values[name][:, 0], file.encoding) for name in names}
        table = FactorTable.literal(columns)
    else:
        table = FactorTable.literal(dict(zip(_names(file, values.shape[1]), values.T, strict=True)))
    if "unknown" in table.kinds:
        blank = table.names[table.kinds.index("unknown")]
        raise UserError(f"{file.path} gives no image a value of {blank!r}. Remove that column.")
    return table


def _names(file: ArrayFile, count: int) -> tuple[str, ...]:
    stored = file.names("factor_names")
    if stored is None:
        return tuple(f"factor_{k}" for k in range(count))
    names = tuple(name.strip() for name in stored)
    if len(names) != count or len(set(names) - {""}) != count:
        raise UserError(
            f"{file.path} has {count} factors, but 'factor_names' is {list(names)}. "
            "Give each factor one name of its own."
        )
    return names
