"""The Gaussian encoder e (table 1)."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from weak_disentangle.networks.body import Body
from weak_disentangle.networks.layers import Dense, Style


class Encoder(nn.Module):
    """Images (..., H, W, C) -> the mean and the scale of each code, (..., codes) in float32."""

    style: Style
    codes: int
    # Spectral normalisation bounds how fast a code can change with the pixels. This scales the
    # bound, for factors that change few pixels. It may be traced.
    gain: Any = 1.0

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        h = Body(self.style, extra_dense=True)(x)
        # Codes are compared with each other, so the last layer keeps full precision.
        head = Dense(2 * self.codes, self.style._replace(dtype=jnp.float32), spectral=True)
        mean, raw_scale = jnp.split(self.gain * head(h), 2, axis=-1)
        return mean, nn.softplus(raw_scale) + 1e-8
