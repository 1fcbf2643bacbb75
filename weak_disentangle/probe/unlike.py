"""How unlike the judged images a new one is.

A code is linear, and gives an ordinary number for any image at all. What shows that it was not made
for an image is the Mahalanobis distance from the judged ones, in all the features: a step counts
for more in a direction in which they hardly vary.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from weak_disentangle.backbones.blocks import Block, columns_of
from weak_disentangle.probe.basis import Design, chunks
from weak_disentangle.probe.lookalikes import Likeness

MOST_IMAGES = 2000
FEWEST_IMAGES = 12
WIDTH = 509  # Of a sketch. A prime, so that no two blocks' columns fall together in step.
RIDGE = 10  # The covariance is drawn to a sphere, as by so many images in every direction.
FOLDS = 5
USUAL = 0.975  # The share of images like the judged ones that get at most 1.


class JudgedImages(NamedTuple):
    """Their spread, in a sketch of the features: random signed sums, which keep distances."""

    mean: np.ndarray  # (D,)
    scale: np.ndarray  # (D,) with a random sign. Every block counts equally.
    whitening: np.ndarray  # (WIDTH, WIDTH)
    pixels: np.ndarray  # (2,) where the thumbnail's columns start and stop.
    plainest: np.ndarray  # () the least deviation of a judged thumbnail.

    @classmethod
    def of(
        cls, features: np.ndarray, blocks: Sequence[Block], specimens: np.ndarray | None
    ) -> Self:
        """`features` are (n, D). The unit is set by each image's distance from the other
        `specimens` (n,), since a new image may be of a new one. With none, look-alikes are one.
        """
        whole, count = cls._fit(features, blocks), len(features)
        if specimens is None:
            design = Design(whole.sketch(features), {"sketch": slice(0, WIDTH)})
            specimens = Likeness(design, np.arange(count)).groups()
        if np.bincount(specimens).max() > count / 2:  # The rest would be too few to compare with.
            specimens = np.arange(count)
        folds = np.unique(specimens, return_inverse=True)[1] % FOLDS
        distances = [
            cls._fit(features[folds != fold], blocks).distances(features[folds == fold])
            for fold in np.unique(folds)
        ]
        unit = np.quantile(np.concatenate(distances), USUAL, method="higher") or 1
        return whole._replace(whitening=whole.whitening / np.float32(unit))

    @classmethod
    def _fit(cls, features: np.ndarray, blocks: Sequence[Block]) -> Self:
        columns, deviation = columns_of(blocks), features.std(axis=0)
        scale = np.zeros_like(deviation)
        for block in [block for block in blocks if block.kind != "pixels"] or blocks:
            own = deviation[columns[block.name]]
            if own.any():  # With a floor, so that a column that hardly varies decides nothing.
                floor = np.median(own[own > 0]) / 2
                scale[columns[block.name]] = 1 / np.maximum(own, floor) / np.sqrt(block.width)
        scale *= np.random.default_rng(0).choice([-1, 1], len(scale))
        mean = features.mean(axis=0)
        sketches = _sketch((features - mean) * scale)
        scatter = sketches.T @ sketches
        ridge = RIDGE * np.trace(scatter) / len(sketches) or 1
        root = linalg.cholesky(scatter / ridge + np.eye(WIDTH, dtype=np.float32))
        pixels = np.array([columns["pixels"].start, columns["pixels"].stop])
        plainest = _deviations(features[:, slice(*pixels)]).min()
        return cls(mean, scale, linalg.lapack.strtri(root)[0], pixels, plainest)

    def sketch(self, features: np.ndarray) -> np.ndarray:
        return _sketch((features - self.mean) * self.scale)

    def distances(self, features: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.sketch(features) @ self.whitening, axis=1)

    def unlike(self, features: np.ndarray) -> np.ndarray:
        """(n, D) -> (n,). Above 1, an image lies further out than nearly all the judged ones."""
        found = np.zeros(len(features), np.float32)
        for part in chunks(len(features)):
            # In pixels a blank frame lies near the mean of all images. It gets up to 4 for that.
            deviations = _deviations(features[part, slice(*self.pixels)])
            blank = self.plainest / (2 * deviations + self.plainest / 4 + 1e-6)
            found[part] = np.maximum(self.distances(features[part]), blank)
        return found


def _sketch(values: np.ndarray) -> np.ndarray:
    padded = np.pad(values, [(0, 0), (0, -values.shape[1] % WIDTH)])
    return padded.reshape(len(values), -1, WIDTH).sum(axis=1)


def _deviations(thumbnails: np.ndarray) -> np.ndarray:
    """(n, pixels * 3) -> (n,) how much each varies from place to place."""
    return thumbnails.reshape(len(thumbnails), -1, 3).std(axis=1).mean(axis=1)
