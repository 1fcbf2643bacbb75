"""The generator g (table 2)."""

import math

import flax.linen as nn
import jax

from weak_disentangle.networks.body import CHANNELS, HIDDEN, PIXEL_GAIN
from weak_disentangle.networks.convolution import batch_first, batch_last
from weak_disentangle.networks.layers import BatchNorm, ConvTranspose, Dense, Style, leaky_relu


class Generator(nn.Module):
    """z (sides, B, latents) -> images (sides, B, H, W, C) in [0, 1]."""

    style: Style
    image_shape: tuple[int, ...]  # (H, W, C)

    @nn.compact
    def __call__(self, z: jax.Array) -> jax.Array:
        sides, batch, _ = z.shape

        def dense(features: int, h: jax.Array) -> jax.Array:
            return BatchNorm(sides)(nn.relu(Dense(features, self.style)(h)).T).T

        h = dense(HIDDEN, z.reshape(sides * batch, -1))
        if self.style.convolutional:
            h = batch_last(dense(4 * 4 * 64, h).reshape(-1, 4, 4, 64))
            for channels in reversed(CHANNELS[self.image_shape[0]][:-1]):
                h = BatchNorm(sides)(leaky_relu(ConvTranspose(channels, self.style)(h)))
            x = batch_first(nn.sigmoid(ConvTranspose(self.image_shape[-1], self.style)(h)))
        else:
            h = dense(HIDDEN, h)
            x = nn.sigmoid(Dense(math.prod(self.image_shape), self.style, init_gain=PIXEL_GAIN)(h))
        return x.reshape(sides, batch, *self.image_shape)
