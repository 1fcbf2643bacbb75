"""From an image's features to the few hundred numbers that codes are linear in.

No judgement is read here, so one basis serves every factor and every fold.
"""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from weak_disentangle.backbones import thumbnail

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

    @functools.cached_property
    def joint_axes(self) -> np.ndarray:
        """(R, r): the leading principal axes of all blocks together."""
        sample = self.values[_sample(len(self.values))]
        return linalg.eigh(sample.T @ sample, driver="evd")[1][:, ::-1][:, :JOINT_COMPONENTS]

    def only(self, names: Sequence[str]) -> "Design":
        parts = {name: self.values[:, self.blocks[name]] for name in names}
        widths = {name: part.shape[1] for name, part in parts.items()}
        return Design(np.hstack(list(parts.values())), spans(widths))


class Basis(NamedTuple):
    """The leading principal components of each standardised block of features."""

    mean: Any  # (D,)
    axes: dict[str, Any]  # By block, in the order of the features: (its width, its components).

    @classmethod
    def fit(
        cls, features: np.ndarray, blocks: Mapping[str, int], rows: np.ndarray | None = None
    ) -> "Basis":
        """`features` (N, D) may be memory-mapped. `blocks` gives the width of each, in order."""
        rows = np.arange(len(features)) if rows is None else rows
        sample = np.asarray(features[rows[_sample(len(rows))]], np.float32)
        mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
        counts = dict.fromkeys(blocks, min(COMPONENTS // len(blocks), MOST_COMPONENTS))
        if blocks.keys() - thumbnail.WIDTHS:
            counts |= dict.fromkeys(thumbnail.WIDTHS, PIXEL_COMPONENTS)
        scales = _scales(list(blocks))
        axes = {
            name: scales[name] * _principal_axes(sample[:, columns] - mean[columns], counts[name])
            for name, columns in spans(blocks).items()
        }
        return cls(mean, axes)

    def project(self, features: Any) -> list[Any]:
        """(n, D) -> each block's (n, components), in NumPy or JAX."""
        centred = features - self.mean
        columns = spans({name: len(axes) for name, axes in self.axes.items()})
        return [centred[:, columns[name]] @ axes for name, axes in self.axes.items()]

    def design(self, features: np.ndarray, rows: np.ndarray | None = None) -> Design:
        rows = np.arange(len(features)) if rows is None else rows
        blocks = spans({name: axes.shape[1] for name, axes in self.axes.items()})
        values = np.empty((len(rows), max(b.stop for b in blocks.values())), np.float32)
        for part in chunks(len(rows)):
            values[part] = np.hstack(self.project(np.asarray(features[rows[part]], np.float32)))
        return Design(values, blocks)


def spans(widths: Mapping[str, int]) -> dict[str, slice]:
    ends = np.cumsum(list(widths.values())).tolist()
    return {name: slice(end - widths[name], end) for name, end in zip(widths, ends, strict=True)}


def chunks(count: int) -> list[slice]:
    return [slice(first, first + CHUNK) for first in range(0, count, CHUNK)]


def _scales(names: Sequence[str]) -> dict[str, float]:
    """Each block's standard deviation, which is how much is expected of it before any judgement.

    What people name tends to be plainest in a network's last layers. Blocks of one layer have one
    ending, as in class_12 and quarters_12.
    """
    layers = {name: name.rpartition("_")[2] for name in names if name not in thumbnail.WIDTHS}
    deepest = dict(zip(reversed(dict.fromkeys(layers.values())), LAST_LAYERS, strict=False))
    variances = np.array([deepest.get(layers.get(name, ""), 1) for name in names])
    return dict(zip(names, np.sqrt(variances / variances.mean()).tolist(), strict=True))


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
