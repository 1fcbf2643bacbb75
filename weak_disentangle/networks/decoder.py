"""The decoder of `direct`: it paints the whole frame, and a window that it can move."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from weak_disentangle.networks.attention import WINDOW
from weak_disentangle.networks.direct import ImageDescription
from weak_disentangle.networks.direct_layers import Linear, paste

_GRID = 8  # The frame is painted in this many cells a side, all by one small network.
_FREQUENCIES = np.array([2, 4, 8], np.float32)  # Of the waves along each code.
_WAVES = 32  # Through each factor's details.


class WindowDecoder(nn.Module):
    """A description -> images (n, H, W, C), not yet clipped, and the window's centre (n, 2)."""

    image_shape: tuple[int, ...]
    width: int = 1

    @nn.compact
    def __call__(
        self, codes: jax.Array, details: jax.Array, residual: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        features = _features(ImageDescription(codes, details, residual))
        n, (size, _, channels) = len(features), self.image_shape
        centre = 0.5 + Linear(2, gain=0.1)(nn.silu(Linear(64)(features)))
        h = Linear(256 * self.width)(features)
        for _ in range(2):  # Products suit factors that interact, such as an object and its pose.
            gate, value = jnp.split(Linear(2 * h.shape[-1])(nn.LayerNorm()(h)), 2, axis=-1)
            h += nn.silu(gate) * value
        h = nn.LayerNorm()(h)

        cell = -(-size // _GRID)
        cells = Linear(_GRID**2 * 32 * self.width)(h).reshape(n, _GRID**2, -1)
        cells = Linear(cell * cell * channels, gain=0.1)(nn.relu(Linear(96 * self.width)(cells)))
        frame = cells.reshape(n, _GRID, _GRID, cell, -1).swapaxes(2, 3)
        frame = frame.reshape(n, _GRID * cell, _GRID * cell, channels)[:, :size, :size]

        side = round(WINDOW * size)
        window = Linear(side * side * channels, gain=0.1)(Linear(64 * self.width)(h))
        window = window.reshape(n, side, channels, side)
        pasted = paste(window, jax.lax.stop_gradient(centre), WINDOW, size)
        return 0.5 + frame + pasted, centre


def _features(description: ImageDescription) -> jax.Array:
    """(n, F), with waves that make near values look different.

    Pairs put a factor's values in any order, so an image is jagged in its codes and details.
    """
    codes, details, _ = jax.lax.stop_gradient(description)
    directions = np.random.RandomState(0).standard_normal((details.shape[-1], _WAVES))  # Frozen.
    angles = codes[..., None] * _FREQUENCIES, details @ np.float32(0.7 * directions)
    waves = [wave(angle) / 2 for angle in angles for wave in (jnp.sin, jnp.cos)]
    return jnp.hstack([jax.vmap(jnp.ravel)(part) for part in (*description, *waves)])
