"""Joint matching's conditionals. Each gives a location, and a factor on the configured scale."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from weak_disentangle.networks.body import CHANNELS, HIDDEN
from weak_disentangle.networks.convolution import batch_first, batch_last
from weak_disentangle.networks.layers import Conv, ConvTranspose, Dense, Style, leaky_relu

FILTERS = 16  # At width 1, after the first halving.


class CodeFeatures(nn.Module):
    """Codes (..., codes) of unit spread -> (..., features).

    The usual start puts every kink at the origin, with gentle slopes, and then takes very long to
    resolve a thin prior. Here the kinks start spread out and steep.
    """

    style: Style
    width: int

    @nn.compact
    def __call__(self, z: jax.Array) -> jax.Array:
        return leaky_relu(3 * Dense(HIDDEN * self.width, self.style._replace(pytorch_init=True))(z))


class ToCodes(nn.Module):
    """Images (n, H, W, C) -> the location and the factor of each code, (n, codes)."""

    style: Style
    width: int
    codes: int

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        if self.style.convolutional:
            h = batch_last(x)
            for channels in CHANNELS[x.shape[1]]:
                h = leaky_relu(Conv(channels * self.width, self.style)(h))
            x = batch_first(h)
        h = x.reshape(len(x), -1)
        for _ in range(2):
            h = leaky_relu(Dense(HIDDEN * self.width, self.style)(h))
        head = Dense(2 * self.codes, self.style._replace(dtype=jnp.float32))
        location, raw = jnp.split(head(h), 2, axis=-1)
        return location, nn.softplus(raw) / math.log(2) + 1e-3


class ToImages(nn.Module):
    """Codes (n, codes) -> images (n, H, W, C) in [0, 1]."""

    style: Style
    width: int
    image_shape: tuple[int, int, int]

    @nn.compact
    def __call__(self, z: jax.Array) -> tuple[jax.Array, float]:
        h = CodeFeatures(self.style, self.width)(z)
        h = leaky_relu(Dense(HIDDEN * self.width, self.style)(h))
        if self.style.convolutional:
            h = batch_last(Dense(4 * 4 * 64 * self.width, self.style)(h).reshape(len(h), 4, 4, -1))
            for channels in reversed(CHANNELS[self.image_shape[0]][:-1]):
                h = ConvTranspose(channels * self.width, self.style)(leaky_relu(h))
            logits = batch_first(ConvTranspose(self.image_shape[-1], self.style)(leaky_relu(h)))
        else:
            logits = Dense(math.prod(self.image_shape), self.style)(h)
        return nn.sigmoid(logits.astype(jnp.float32)).reshape(-1, *self.image_shape), 1.0


class Translator(nn.Module):
    """Images (n, H, W, C) -> (n, H, W, channels), laid out as CycleGAN's generator is.

    It halves the image twice, applies residual blocks, and doubles it twice. The output is not
    squashed: under an L1 cycle a sigmoid saturates on a plain background, and stops learning.
    """

    style: Style
    width: int
    blocks: int
    channels: int

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, float]:
        filters, style = FILTERS * self.width, self.style
        h = leaky_relu(Conv(filters, style)(batch_last(2 * x - 1)))
        h = batch_first(leaky_relu(Conv(2 * filters, style)(h)))
        for _ in range(self.blocks):
            inner = leaky_relu(Dense(2 * filters, style)(neighbourhoods(h)))
            h += Dense(2 * filters, style)(neighbourhoods(inner)) / self.blocks
        h = leaky_relu(ConvTranspose(filters, style)(batch_last(h)))
        h = batch_first(ConvTranspose(self.channels, style)(h))
        return (1 + h.astype(jnp.float32)) / 2, 1.0


def neighbourhoods(x: jax.Array) -> jax.Array:
    """(n, H, W, C) -> (n, H, W, 9C). A dense layer on this is a 3x3, SAME convolution."""
    _, height, width, _ = x.shape
    padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    shifts = [padded[:, i : i + height, j : j + width] for i in range(3) for j in range(3)]
    return jnp.concatenate(shifts, axis=-1)
