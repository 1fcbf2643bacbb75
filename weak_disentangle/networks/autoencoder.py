"""disentanglement_lib's encoder and decoder, for the VAE baselines."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from weak_disentangle.networks.body import CHANNELS, HIDDEN, centred
from weak_disentangle.networks.convolution import batch_first, batch_last
from weak_disentangle.networks.encoder import read
from weak_disentangle.networks.layers import Conv, ConvTranspose, Dense, Style


class Posterior(nn.Module):
    """Images (n, H, W, C) -> the mean and log variance of q(z | x), each (n, latents)."""

    style: Style
    latents: int
    body: str | None = None  # "conv" and "dense" are built here, without spectral normalisation.

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        body = self.body or self.style.architecture
        if body == "conv":
            depths, h = CHANNELS[x.shape[1]], batch_last(x)
            for channels in depths[:2]:
                h = nn.relu(Conv(channels, self.style)(h))
            h = batch_first(h)
            for channels in depths[2:]:
                h = nn.relu(self._conv_2x2(h, channels))
            h = nn.relu(Dense(256, self.style)(h.reshape(len(x), -1)))
        elif body == "dense":  # As large as the GAN's encoder.
            h = nn.relu(Dense(HIDDEN, self.style)(centred(x).reshape(len(x), -1)))
            h = nn.relu(Dense(HIDDEN, self.style)(h))
        else:
            h = read(x, body, self.style)
        head = Dense(2 * self.latents, self.style._replace(dtype=jnp.float32))
        mean, log_variance = jnp.split(head(h), 2, axis=-1)
        return mean, log_variance

    def _conv_2x2(self, x: jax.Array, channels: int) -> jax.Array:
        n, height, width, _ = x.shape
        cells = x.reshape(n, height // 2, 2, width // 2, -1).swapaxes(2, 3)
        return Dense(channels, self.style)(cells.reshape(n, height // 2, width // 2, -1))


class Decoder(nn.Module):
    """z (n, latents) -> Bernoulli logits (n, H, W, C) in float32."""

    style: Style
    image_shape: tuple[int, ...]  # (H, W, C)

    @nn.compact
    def __call__(self, z: jax.Array) -> jax.Array:
        if self.style.convolutional:
            h = nn.relu(Dense(256, self.style)(z))
            h = batch_last(nn.relu(Dense(4 * 4 * 64, self.style)(h)).reshape(-1, 4, 4, 64))
            for channels in reversed(CHANNELS[self.image_shape[0]][:-1]):
                h = nn.relu(ConvTranspose(channels, self.style)(h))
            logits = batch_first(ConvTranspose(self.image_shape[-1], self.style)(h))
        else:
            h = nn.relu(Dense(HIDDEN, self.style)(nn.relu(Dense(HIDDEN, self.style)(z))))
            logits = Dense(math.prod(self.image_shape), self.style)(h)
        return logits.reshape(-1, *self.image_shape).astype(jnp.float32)
