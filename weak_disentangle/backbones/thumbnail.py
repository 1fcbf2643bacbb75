"""The blocks of features that need no network: an image's own pixels, small."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np
from PIL import Image

from weak_disentangle.backbones.blocks import Block

if TYPE_CHECKING:
    import jax

Array = TypeVar("Array", np.ndarray, "jax.Array")

SIZE = 16
WIDTHS = {"pixels": SIZE * SIZE * 3, "contrast": SIZE * SIZE}
BLOCKS = tuple(Block(name, width, 0, "pixels") for name, width in WIDTHS.items())
_FLAT = 0.01  # A standard deviation below this is noise, and is not magnified.


def blocks(images: Array) -> list[Array]:
    """(n, S, S, C) in [0, 1] -> the blocks of `WIDTHS`, in NumPy or JAX.

    "pixels" is the thumbnail in colour. "contrast" is in grey, with mean 0 and variance 1, so that
    it shows where the light falls and not how much there is.
    """
    small = rescale(images, SIZE).reshape(images.shape[0], SIZE * SIZE, 3)
    grey = small.mean(axis=2)
    centred = grey - grey.mean(axis=1, keepdims=True)
    deviation = ((centred * centred).mean(axis=1, keepdims=True) + _FLAT**2) ** 0.5
    return [small.reshape(images.shape[0], WIDTHS["pixels"]), centred / deviation]


def rescale(images: Array, size: int) -> Array:
    """(n, S, S, 1 or 3) -> (n, size, size, 3), by Lanczos' filter as two matrix products."""
    _, old, _, channels = images.shape
    if old != size:
        identity = Image.fromarray(np.eye(old, dtype=np.float32))
        matrix = np.asarray(identity.resize((size, old), Image.Resampling.LANCZOS))  # (old, size)
        narrowed = images.transpose(0, 3, 1, 2) @ matrix
        images = (narrowed.swapaxes(2, 3) @ matrix).transpose(0, 3, 2, 1)
    return images if channels == 3 else images * np.ones(3, np.float32)
