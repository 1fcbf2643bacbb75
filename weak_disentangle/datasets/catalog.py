"""The data sets that go by a name. To add one, add an entry to `CATALOG`."""

import dataclasses
import math
from collections.abc import Callable
from typing import Self

from weak_disentangle.datasets.benchmarks import published, readers
from weak_disentangle.datasets.benchmarks.published import Published
from weak_disentangle.datasets.benchmarks.scream import scream
from weak_disentangle.datasets.builtin import digits, scene, sprites
from weak_disentangle.datasets.dataset import NUISANCE_LATENTS, Dataset
from weak_disentangle.datasets.source import Request


@dataclasses.dataclass(frozen=True)
class Outline:
    """What is known of a data set without its pixels."""

    factor_names: tuple[str, ...]
    sizes: tuple[int, ...]
    count: int
    shape: tuple[int, int, int]  # As stored.
    nuisance_latents: int = 0

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        count, shape = dataset.images.count, dataset.images.shape
        return cls(dataset.factor_names, dataset.sizes, count, shape, dataset.nuisance_latents)

    @property
    def channels(self) -> int:
        """How many the loaded images have: an alpha channel is blended away."""
        return 3 if self.shape[2] > 2 else 1


@dataclasses.dataclass(frozen=True)
class Named:
    summary: str
    outline: Outline
    load: Callable[[Request], Dataset]
    needs: tuple[Published, ...] = ()


def _grid(names: tuple[str, ...], sizes: tuple[int, ...], side: int, channels: int) -> Outline:
    return Outline(names, sizes, math.prod(sizes), (side, side, channels))


def _benchmark(summary: str, outline: Outline, files: Published) -> Named:
    return Named(summary, outline, files.load, (files,))


def _scream(request: Request) -> Dataset:
    painting = published.PAINTING.fetch(request.data_dir)[0]
    return scream(published.DSPRITES.load(request), painting)


_ROOM = _grid(scene.FACTOR_NAMES, scene.SIZES, 64, 3)
_SPRITES = _grid(readers.DSPRITES, (3, 6, 40, 32, 32), 64, 1)
_SHAPES = _grid(sprites.FACTOR_NAMES, sprites.SIZES, 64, 1)
_ARM = _grid(readers.MPI3D, (6, 6, 2, 3, 3, 40, 40), 64, 3)

CATALOG = {
    "scene": Named(
        "an object in a room, built in",
        _ROOM,
        lambda request: scene.scene(request.image_size or 64),
    ),
    "shapes3d": _benchmark("Shapes3D (Burgess and Kim 2018)", _ROOM, published.SHAPES3D),
    "dsprites": _benchmark("dSprites (Matthey et al. 2017)", _SPRITES, published.DSPRITES),
    "scream": Named(
        "dSprites on crops of The Scream",
        dataclasses.replace(_SPRITES, shape=(64, 64, 3), nuisance_latents=NUISANCE_LATENTS),
        _scream,
        (published.DSPRITES, published.PAINTING),
    ),
    "smallnorb": _benchmark(
        "SmallNORB (LeCun et al. 2004)",
        Outline(readers.SMALLNORB, (5, 9, 18, 6), 48_600, (96, 96, 1), NUISANCE_LATENTS),
        published.SMALLNORB,
    ),
    "cars3d": _benchmark(
        "Cars3D (Reed et al. 2015)", _grid(readers.CARS3D, (4, 24, 183), 128, 3), published.CARS3D
    ),
    "mpi3d": _benchmark("MPI3D, toy (Gondal et al. 2019)", _ARM, published.MPI3D_TOY),
    "mpi3d_realistic": _benchmark("MPI3D, realistic renders", _ARM, published.MPI3D_REALISTIC),
    "mpi3d_real": _benchmark("MPI3D, photographs", _ARM, published.MPI3D_REAL),
    "digits": Named(
        "scikit-learn's handwritten digits, built in",
        Outline(digits.FACTOR_NAMES, digits.SIZES, digits.COUNT, digits.SHAPE, NUISANCE_LATENTS),
        lambda request: digits.digits(request.image_size or digits.SHAPE[0]),
    ),
    "sprites": Named(
        "white shapes on black, built in",
        _SHAPES,
        lambda request: sprites.sprites(request.image_size or 64),
    ),
    "painted_sprites": Named(
        "the same shapes in colours and stripes, built in",
        dataclasses.replace(_SHAPES, shape=(64, 64, 3)),
        lambda request: sprites.painted_sprites(request.image_size or 64),
    ),
}
