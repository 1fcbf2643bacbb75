"""The generator g (table 2)."""

import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from weak_disentangle.networks.body import CHANNELS, HIDDEN, PIXEL_GAIN, mean_image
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

        def pixels(logits: jax.Array, laid_out: Callable[[jax.Array], jax.Array]) -> jax.Array:
            if self.style.centred:  # Logits of 0 then draw the mean image.
                mean = jnp.clip(mean_image(self, self.image_shape), 0.02, 0.98)
                logits += laid_out(jax.scipy.special.logit(mean)).astype(logits.dtype)
            return nn.sigmoid(logits)

        h = dense(HIDDEN, z.reshape(sides * batch, -1))
        if self.style.convolutional:
            h = batch_last(dense(4 * 4 * 64, h).reshape(-1, 4, 4, 64))
            for channels in reversed(CHANNELS[self.image_shape[0]][:-1]):
                h = BatchNorm(sides)(leaky_relu(ConvTranspose(channels, self.style)(h)))
            x = ConvTranspose(self.image_shape[-1], self.style)(h)
            x = batch_first(pixels(x, lambda mean: batch_last(mean[None])))
        else:
            h = dense(HIDDEN, h)
            x = Dense(math.prod(self.image_shape), self.style, init_gain=PIXEL_GAIN)(h)
            x = pixels(x, jnp.ravel)
        return x.reshape(sides, batch, *self.image_shape)
