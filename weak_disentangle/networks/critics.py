"""Joint matching's critics: `judged` (sides, B, ...) and `given` (B, ...) -> (sides, B, places).

A `blind` critic ignores what is given, as CycleGAN's discriminators do. A critic of images is
spectrally normalised: it can always tell a likelihood's noise from data, so its log ratios would
otherwise grow without end.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

from weak_disentangle.networks.body import HIDDEN, Body
from weak_disentangle.networks.convolution import batch_first, batch_last
from weak_disentangle.networks.layers import Conv, Dense, Style, leaky_relu
from weak_disentangle.networks.translators import FILTERS, CodeFeatures, neighbourhoods


class _Critic(nn.Module):
    style: Style
    width: int
    blind: bool

    def head(self, h: jax.Array, spectral: bool) -> jax.Array:
        return Dense(1, self.style._replace(dtype=jnp.float32), spectral)(h)


class RatioCritic(_Critic):
    """For codes and images, in either role. It gives one log ratio an example."""

    @nn.compact
    def __call__(self, judged: jax.Array, given: jax.Array) -> jax.Array:
        size, spectral = HIDDEN * self.width, judged.ndim == 5
        h = Dense(size, self.style, spectral)(self.features(judged, judged.ndim == 5))
        if not self.blind:
            h += Dense(size, self.style, spectral)(self.features(given, given.ndim == 4))[None]
        h = leaky_relu(Dense(size, self.style, spectral)(leaky_relu(h)))
        return self.head(h, spectral)

    def features(self, x: jax.Array, is_image: bool) -> jax.Array:
        if is_image:
            return Body(self.style, self.width)(x)
        return CodeFeatures(self.style, self.width)(x)


class PatchCritic(_Critic):
    """For two domains of images. Like a PatchGAN, it judges overlapping patches one by one."""

    @nn.compact
    def __call__(self, judged: jax.Array, given: jax.Array) -> jax.Array:
        sides, batch, side = judged.shape[:3]
        if not self.blind:
            judged = jnp.concatenate([judged, jnp.stack([given] * sides)], axis=-1)
        h = batch_last(4 * judged.reshape(sides * batch, *judged.shape[2:]) - 2)
        halvings = 3 if side % 8 == 0 else 2
        for depth in range(halvings):
            h = leaky_relu(Conv(FILTERS * self.width << depth, self.style, spectral=True)(h))
        return self.head(neighbourhoods(batch_first(h)), spectral=True).reshape(sides, batch, -1)
