"""The generator g (table 2)."""

import math

import flax.linen as nn
import jax

from weak_disentangle.networks.body import CHANNELS, HIDDEN, PIXEL_GAIN
from weak_disentangle.networks.layers import BatchNorm, ConvTranspose, Dense, Style, leaky_relu


class Generator(nn.Module):
    """z (sides, B, latents) -> images (sides, B, H, W, C) in [0, 1]."""

    style: Style
    image_shape: tuple[int, ...]  # (H, W, C)

    @nn.compact
    def __call__(self, z: jax.Array) -> jax.Array:
        sides, batch, _ = z.shape
        h = BatchNorm()(nn.relu(Dense(HIDDEN, self.style)(z)))
        if self.style.convolutional:
            h = BatchNorm()(nn.relu(Dense(4 * 4 * 64, self.style)(h)))
            h = h.reshape(sides * batch, 4, 4, 64)
            for channels in reversed(CHANNELS[self.image_shape[0]][:-1]):
                h = leaky_relu(ConvTranspose(channels, self.style)(h))
                h = BatchNorm()(h.reshape(sides, -1, channels)).reshape(h.shape)
            logits = ConvTranspose(self.image_shape[-1], self.style)(h)
        else:
            h = BatchNorm()(nn.relu(Dense(HIDDEN, self.style)(h)))
            logits = Dense(math.prod(self.image_shape), self.style, init_gain=PIXEL_GAIN)(h)
        return nn.sigmoid(logits).reshape(sides, batch, *self.image_shape)
