"""From an image's features to the few hundred numbers that codes are linear in.

No judgement is read here, so one basis serves every factor and every fold.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from weak_disentangle.backbones.blocks import Block, columns_of
from weak_disentangle.probe.ignoring import Ignored

COMPONENTS = 1280  # Shared equally among the blocks.
MOST_COMPONENTS = 768  # Of one block.
PIXEL_COMPONENTS = 128  # Of a block of pixels beside better ones.
JOINT_COMPONENTS = 192
LAST_LAYERS = (12, 3)  # The variance of the last layer's blocks and the one before. Others have 1.
SAMPLE = 1500  # Images that the components are taken from.
CHUNK = 2048  # Rows in memory at a time.


@dataclasses.dataclass(frozen=True, eq=False)
class Design:
    """Every image in the basis. Blocks are centred, and their mean total variance is about 1."""

    values: np.ndarray  # (N, R) float32
    blocks: dict[str, slice]  # Columns, in order. Within a block the variance falls.
    pixels: tuple[str, ...] = ()  # The blocks that need no network.
    ignored: Ignored | None = None  # What codes must not follow.

    @functools.cached_property
    def joint_axes(self) -> np.ndarray:
        """(R, r): the leading principal axes of all blocks together."""
        sample = self.values[_sample(len(self.values))]
        return linalg.eigh(sample.T @ sample, driver="evd")[1][:, ::-1][:, :JOINT_COMPONENTS]

    def of_pixels(self) -> "Design | None":
        """The blocks of pixels alone, if there are others too."""
        if not 0 < len(self.pixels) < len(self.blocks):
            return None
        parts = {name: self.values[:, self.blocks[name]] for name in self.pixels}
        blocks = spans({name: part.shape[1] for name, part in parts.items()})
        design = Design(np.hstack(list(parts.values())), blocks, self.pixels)
        return design.ignoring(self.ignored.values) if self.ignored else design

    def ignoring(self, covariates: np.ndarray) -> "Design":
        """With codes that do not follow `covariates` (N, C)."""
        if not covariates.shape[1]:
            return self
        ignored = Ignored.of(covariates, self.values, _sample(len(self.values)))
        return dataclasses.replace(self, ignored=ignored)


class Basis(NamedTuple):
    """The leading principal components of each standardised block of features."""

    mean: Any  # (D,)
    axes: dict[str, Any]  # By block, in the order of the features: (its width, its components).
    pixels: tuple[str, ...] = ()  # As a design's.

    @classmethod
    def fit(
        cls, features: np.ndarray, blocks: Sequence[Block], rows: np.ndarray | None = None
    ) -> "Basis":
        """`features` (N, D) may be memory-mapped. The axes are those of its `rows`."""
        rows = np.arange(len(features)) if rows is None else rows
        sample = np.asarray(features[rows[_sample(len(rows))]], np.float32)
        mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
        pixels = tuple(block.name for block in blocks if block.kind == "pixels")
        counts = {block.name: min(COMPONENTS // len(blocks), MOST_COMPONENTS) for block in blocks}
        if len(pixels) < len(blocks):
            counts |= dict.fromkeys(pixels, PIXEL_COMPONENTS)
        scales = _scales(blocks)
        axes = {
            name: scales[name] * _principal_axes(sample[:, columns] - mean[columns], counts[name])
            for name, columns in columns_of(blocks).items()
        }
        return cls(mean, axes, pixels)

    def project(self, features: Any) -> list[Any]:
        """(n, D) -> each block's (n, components), in NumPy or JAX."""
        centred = features - self.mean
        columns = spans({name: len(axes) for name, axes in self.axes.items()})
        return [centred[:, columns[name]] @ axes for name, axes in self.axes.items()]

    def design(self, features: np.ndarray) -> Design:
        blocks = spans({name: axes.shape[1] for name, axes in self.axes.items()})
        values = np.empty((len(features), max(b.stop for b in blocks.values())), np.float32)
        for part in chunks(len(features)):
            values[part] = np.hstack(self.project(np.asarray(features[part], np.float32)))
        return Design(values, blocks, self.pixels)


def spans(widths: Mapping[str, int]) -> dict[str, slice]:
    ends = np.cumsum(list(widths.values())).tolist()
    return {name: slice(end - widths[name], end) for name, end in zip(widths, ends, strict=True)}


def chunks(count: int) -> list[slice]:
    return [slice(first, first + CHUNK) for first in range(0, count, CHUNK)]


def _scales(blocks: Sequence[Block]) -> dict[str, float]:
    """Each block's standard deviation, which is how much is expected of it before any judgement.

    What people name tends to be plainest in a network's last layers.
    """
    depths = sorted({block.depth for block in blocks if block.kind != "pixels"}, reverse=True)
    deepest = dict(zip(depths, LAST_LAYERS, strict=False))
    variances = np.array([deepest.get(block.depth, 1) for block in blocks])
    scales = np.sqrt(variances / variances.mean()).tolist()
    return {block.name: scale for block, scale in zip(blocks, scales, strict=True)}


def _sample(count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:SAMPLE])


def _principal_axes(centred: np.ndarray, count: int) -> np.ndarray:
    """(n, width) -> (width, at most `count`). A block that never varies gets one axis of zeros."""
    deviation = centred.std(axis=0, dtype=np.float64)
    if not deviation.any():
        return np.zeros((centred.shape[1], 1), np.float32)
    # A floor, so that a column that hardly varies is not blown up to the size of the others.
    floor = 0.1 * np.median(deviation[deviation > 0])
    scale = 1 / np.maximum(deviation, floor, dtype=np.float32)
    x = centred * scale
    wide = x.shape[1] > len(x)
    power, vectors = linalg.eigh(x @ x.T if wide else x.T @ x, driver="evd")
    kept = np.flatnonzero(power > 1e-5 * power[-1])[::-1][:count]
    axes = x.T @ vectors[:, kept] / np.sqrt(power[kept]) if wide else vectors[:, kept]
    return scale[:, None] * axes / np.sqrt(power[kept].sum() / len(x))
