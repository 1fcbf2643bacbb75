"""The stack that turns an image into features, for the encoder and every discriminator."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from weak_disentangle.networks.convolution import batch_first, batch_last
from weak_disentangle.networks.layers import Conv, Dense, Style, leaky_relu

HIDDEN = 128
DATA = "data"  # The collection that holds `mean_image`.
# Dense layers that touch pixels start near 0, or their random start lingers as speckle.
PIXEL_GAIN = 0.02
# Channels after each halving, down to 4x4. The paper's row is 64; generators read it backwards.
CHANNELS = {
    8: (64,),
    16: (32, 64),
    32: (32, 32, 64),
    64: (32, 32, 64, 64),
    128: (32, 32, 32, 64, 64),
}


def centred(x: jax.Array) -> jax.Array:
    """Pixels as dense networks take them. Spectral normalisation leaves no room to learn a gain."""
    return 4 * x - 2


def mean_image(module: nn.Module, shape: tuple[int, ...]) -> jax.Array:
    """(H, W, C): a buffer of `module`, which training keeps at the mean of the real images."""
    return module.variable(DATA, "mean", jnp.full, shape, 0.5, jnp.float32).value


class Hidden(nn.Module):
    """`depth` spectrally normalised dense layers of 128 x `width`, each with a leaky ReLU."""

    style: Style
    width: int = 1
    depth: int = 1

    @nn.compact
    def __call__(self, h: jax.Array) -> jax.Array:
        for _ in range(self.depth):
            h = leaky_relu(Dense(HIDDEN * self.width, self.style, spectral=True)(h))
        return h


class Body(nn.Module):
    """(..., H, W, C) -> (..., features). Without convolutions, one dense layer stands in."""

    style: Style
    width: int = 1
    extra_dense: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        if self.style.centred:
            x = x + (0.5 - mean_image(self, x.shape[-3:])).astype(x.dtype)
        if self.style.convolutional:
            h = batch_last(x.reshape(-1, *x.shape[-3:]))
            for channels in CHANNELS[x.shape[-2]]:
                h = leaky_relu(Conv(channels * self.width, self.style, spectral=True)(h))
            h = batch_first(h)
        else:
            pixels = centred(x).reshape(*x.shape[:-3], -1)
            h = leaky_relu(Dense(HIDDEN * self.width, self.style, True, PIXEL_GAIN)(pixels))
        h = h.reshape(*x.shape[:-3], -1)
        return Hidden(self.style, self.width)(h) if self.extra_dense else h
