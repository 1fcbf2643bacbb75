"""The encoder of `direct`: a body, and a linear head for each thing that it says of an image."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from weak_disentangle.networks.attention import Attention
from weak_disentangle.networks.direct_layers import Linear
from weak_disentangle.networks.encoder import read
from weak_disentangle.networks.layers import Style


class ImageDescription(NamedTuple):
    """All that the decoder is told of n images."""

    codes: jax.Array  # (n, codes that a factor owns)
    details: jax.Array  # (n, K, D): more numbers for each factor, which tell many values apart.
    residual: jax.Array  # (n, R): whatever no factor names.


class Reading(NamedTuple):
    description: ImageDescription
    log_variance: jax.Array  # (n, R), of the residual codes.
    centre: jax.Array  # (n, 2): where the encoder looked.


class Reader(nn.Module):
    """Images (n, H, W, C) -> a `Reading`."""

    style: Style
    body: str
    hidden: int
    codes: int
    details: tuple[int, int]  # K and D.
    residual: int

    @nn.compact
    def __call__(self, x: jax.Array) -> Reading:
        if self.body == "attention":
            h, centre = Attention(self.hidden)(x)
        else:
            h, centre = read(x, self.body, self.style), jnp.full((len(x), 2), 0.5)
        factors, width = self.details
        sizes = self.codes, factors * width, self.residual, self.residual
        heads = Linear(sum(sizes))(h.astype(jnp.float32))
        codes, details, residual, spread = jax.lax.split(heads, sizes, axis=1)
        description = ImageDescription(codes, details.reshape(len(x), factors, width), residual)
        return Reading(description, spread - 3, centre)  # Quiet at first, so that they get used.
