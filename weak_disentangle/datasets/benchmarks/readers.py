"""The publishers' file layouts. Grid sizes come from the labels, so subsets load too."""

import dataclasses
import gzip
import io
import math
import struct
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from weak_disentangle.datasets.builtin import scene
from weak_disentangle.datasets.factors import FactorTable, grid_classes
from weak_disentangle.datasets.source import Source
from weak_disentangle.errors import UserError
from weak_disentangle.io.arrayfile import ArrayFile, reading

SHAPES3D = scene.FACTOR_NAMES
DSPRITES = ("shape", "scale", "orientation", "x", "y")
SMALLNORB = ("category", "elevation", "azimuth", "lighting")
CARS3D = ("elevation", "azimuth", "object_type")
MPI3D = ("colour", "shape", "size", "camera_height", "background", "horizontal", "vertical")
MPI3D_EDITIONS = {460_800: (4, 4, 2, 3, 3, 40, 40), 1_036_800: (6, 6, 2, 3, 3, 40, 40)}
CAR_FILES = "car_*_mesh.mat"
NORB_FILES = "smallnorb-*-dat.mat*"
STANDARD_SIZE = 64
_NORB_TYPES = {0x1E3D4C55: "u1", 0x1E3D4C54: "<i4"}


def recognise(file: ArrayFile, images: Source, axes: tuple[int, ...]) -> Source | None:
    """The benchmark whose layout an array file has, if any. `axes` precede each image's own."""

    def benchmark(name: str, names: tuple[str, ...], values: np.ndarray) -> Source:
        table = FactorTable.of(names, classes_of(values))
        return dataclasses.replace(images, name=name, table=table, nuisance_latents=0)

    keys = file.shapes.keys()
    if keys & {"factors", "factor_names"}:
        return None
    if "imgs" in keys and "labels" not in keys and len(keys) > 1:
        return benchmark("dsprites", DSPRITES, _dsprites_factors(file, images.count))
    if file.shapes.get("labels") == (images.count, 6) and file.dtypes["labels"].kind == "f":
        values = file.read("labels")  # Not classes: three hues in [0, 1), then a scale near 1.
        if images.shape == (64, 64, 3) and values[:, :3].max() <= 1:
            return benchmark("shapes3d", SHAPES3D, values)
    if axes == (4, 24, 183):
        return benchmark("cars3d", CARS3D, grid_classes(axes))
    if len(keys) == 1 and len(axes) == 1 and axes[0] in MPI3D_EDITIONS:
        return benchmark("mpi3d", MPI3D, grid_classes(MPI3D_EDITIONS[axes[0]]))
    return None


def classes_of(values: np.ndarray) -> np.ndarray:
    """(N, K) classes of a benchmark's labels. Their values are not kept: all are ordered."""
    return FactorTable.literal({str(k): column for k, column in enumerate(values.T)}).classes


def _dsprites_factors(file: ArrayFile, count: int) -> np.ndarray:
    keys = ("latents_classes", "latents/classes", "latents_values", "latents/values")
    key = next((key for key in keys if key in file.shapes), None)
    if key is None or file.shapes[key] not in ((count, 5), (count, 6)):
        found = ", ".join(f"{key} {shape}" for key, shape in file.shapes.items())
        raise UserError(
            f"{file.path} has dSprites' 'imgs', so it needs 'latents_classes' of shape "
            f"({count}, 6), or else 'factors' with a row per image. It holds: {found}."
        )
    return file.read(key)[:, -5:]  # A first of six is colour, which never varies.


def read_cars3d(paths: Sequence[Path]) -> Source:
    """From MATLAB files of one car each, or from the publisher's archive of them."""
    import scipy.io

    cars = _car_files(paths)

    def views(name: str) -> np.ndarray:
        """(elevation, azimuth, H, W, 3): stored with those two last, and the other way round."""
        with reading(name, "a Cars3D file", KeyError, IndexError, scipy.io.matlab.MatReadError):
            stored = scipy.io.loadmat(io.BytesIO(cars[name]), variable_names=["im"])["im"]
            return stored.transpose(4, 3, 0, 1, 2)

    names = sorted(cars, key=lambda name: PurePosixPath(name).name)
    shape = views(names[0]).shape

    def chunks(_: int) -> Iterator[np.ndarray]:
        for name in names:
            if (images := views(name)).shape != shape:
                raise UserError(f"{name} has views of shape {images.shape}, not {shape}.")
            yield images.reshape(-1, *shape[2:])

    factors = grid_classes((len(names), *shape[:2]))[:, [1, 2, 0]]
    order = np.lexsort(factors.T[::-1])
    table = FactorTable.of(CARS3D, factors)
    return Source("cars3d", len(factors), shape[2:], chunks, table, order, 0, STANDARD_SIZE)


def _car_files(paths: Sequence[Path]) -> dict[str, bytes]:
    if paths[0].suffix == ".mat":
        return {path.as_posix(): path.read_bytes() for path in paths}
    cars = {}
    with reading(paths[0], "a tar archive", tarfile.TarError), tarfile.open(paths[0]) as archive:
        for member in archive:  # Read in place: nothing is extracted.
            wanted = member.isfile() and PurePosixPath(member.name).match(CAR_FILES)
            if wanted and (stream := archive.extractfile(member)):
                cars[member.name] = stream.read()
    if not cars:
        raise UserError(f"{paths[0]} holds no Cars3D files ({CAR_FILES}). Unpack it first.")
    return cars


def norb_files(images: Sequence[Path]) -> list[Path]:
    """The dat, cat and info file of each split, given the dat files. Any may be gunzipped."""
    found = []
    for stem in sorted({str(path).rpartition("-dat.mat")[0] for path in images}):
        for part in ("dat", "cat", "info"):
            choices = [Path(f"{stem}-{part}.mat{suffix}") for suffix in ("", ".gz")]
            if not any(path.is_file() for path in choices):
                raise UserError(f"SmallNORB needs {choices[1]} too. Put it beside the others.")
            found.append(next(path for path in choices if path.is_file()))
    return found


def read_smallnorb(paths: Sequence[Path]) -> Source:
    """Both splits as one grid, from `norb_files`. The toy's instance is nuisance."""
    labels = []
    for images, *tables in zip(paths[::3], paths[1::3], paths[2::3], strict=True):
        with reading(images, "a SmallNORB file", struct.error), _open_norb(images) as stream:
            _, shape = _norb_header(stream)
        category, info = (np.concatenate(list(_norb_slabs(path))) for path in tables)
        if len(shape) != 4 or (category.shape, info.shape) != ((shape[0],), (shape[0], 4)):
            raise UserError(f"{images} does not match its cat and info files. Get all three again.")
        labels.append(np.column_stack([category, info]))
    classes = classes_of(np.concatenate(labels))  # Category, instance, and the other factors.

    def chunks(_: int) -> Iterator[np.ndarray]:
        for path in paths[::3]:
            yield from (stereo[:, 0, :, :, None] for stereo in _norb_slabs(path))

    return Source(
        "smallnorb",
        len(classes),
        (shape[2], shape[3], 1),
        chunks,
        FactorTable.of(SMALLNORB, np.delete(classes, 1, axis=1)),
        np.lexsort(classes.T[::-1]),
        standard_size=STANDARD_SIZE,
    )


def _open_norb(path: Path) -> gzip.GzipFile | IO[bytes]:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"  # Browsers unzip files and keep their names.
    return gzip.open(path) if zipped else path.open("rb")


def _norb_header(stream: gzip.GzipFile | IO[bytes]) -> tuple[np.dtype, tuple[int, ...]]:
    """Despite the suffix this is not MATLAB's format. At least three sizes are always stored."""
    magic, rank = struct.unpack("<2i", stream.read(8))
    if magic not in _NORB_TYPES or not 1 <= rank <= 4:
        raise ValueError("unknown header")
    sizes = struct.unpack(f"<{max(3, rank)}i", stream.read(4 * max(3, rank)))
    return np.dtype(_NORB_TYPES[magic]), sizes[:rank]


def _norb_slabs(path: Path) -> Iterator[np.ndarray]:
    with reading(path, "a SmallNORB file", struct.error), _open_norb(path) as stream:
        dtype, (count, *item) = _norb_header(stream)
        for start in range(0, count, 1024):
            n = min(1024, count - start)
            content = stream.read(n * math.prod(item) * dtype.itemsize)
            yield np.frombuffer(content, dtype).reshape(n, *item)
        stream.read(1)  # Reaching the end makes gzip check its CRC.
