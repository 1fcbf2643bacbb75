"""Scream-dSprites: each sprite inverts a fresh, tinted crop of Munch's painting."""

import dataclasses
from pathlib import Path

import numpy as np
from PIL import Image

from weak_disentangle.datasets.dataset import NUISANCE_LATENTS, Dataset, Images, fingerprint
from weak_disentangle.datasets.groups import Array
from weak_disentangle.errors import UserError
from weak_disentangle.io.arrayfile import reading


@dataclasses.dataclass(frozen=True, eq=False)
class Scream:
    painting: np.ndarray  # (rows, columns, 3) uint8, to the scale of the sprites.
    channels = 3
    random = True

    def __call__(self, stored: Array, rows: Array, noise: Array) -> Array:
        xp = stored.__array_namespace__()
        size = stored.shape[1]
        room = np.array(self.painting.shape[:2], np.float32) - size
        corner = (noise[:, :2] * room).astype(np.int32)  # (n, 2): top and left.
        down, across = (corner[:, i, None] + xp.arange(size) for i in range(2))
        crops = xp.asarray(self.painting)[down[:, :, None], across[:, None, :]]
        background = (crops.astype(np.float32) / 255 + noise[:, None, None, 2:5]) / 2
        # Sprites are 0 or 1 at 64 pixels; in between is the anti-aliased edge of a smaller one.
        return background + stored * (1 - 2 * background)


def scream(dsprites: Dataset, painting_file: Path) -> Dataset:
    size = dsprites.images.shape[0]
    with reading(painting_file, "an image"), Image.open(painting_file) as image:
        image.thumbnail((350, 274))
        if min(image.size) <= 64:
            raise UserError(f"{painting_file} is too small to crop. Get the whole painting.")
        scaled = (max(size + 1, round(image.width * size / 64)), round(image.height * size / 64))
        painting = np.asarray(image.convert("RGB").resize(scaled, Image.Resampling.LANCZOS))
    return dataclasses.replace(
        dsprites,
        name="scream",
        images=Images(dsprites.images.stored, dsprites.images.count, Scream(painting)),
        fingerprint=fingerprint(dsprites.fingerprint, painting),
        nuisance_latents=NUISANCE_LATENTS,
        preprocessing={**dsprites.preprocessing, "shape": [size, size, 3]},
    )
