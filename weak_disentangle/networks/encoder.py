"""The Gaussian encoder e (table 1), and the bodies that `model.encoder` can name."""

from typing import Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp

from weak_disentangle.errors import UserError
from weak_disentangle.networks.body import Body, Hidden
from weak_disentangle.networks.layers import BatchNorm, Dense, Scalar, Style


class MakeBody(Protocol):
    """Makes a module from inputs (n, ...) to hidden units (n, units), under the given name."""

    def __call__(self, style: Style, *, name: str) -> nn.Module: ...


def _conv(style: Style, *, name: str) -> nn.Module:
    return Body(style._replace(convolutional=True), extra_dense=True, name=name)


def _dense(style: Style, *, name: str) -> nn.Module:
    return Body(style._replace(convolutional=False), extra_dense=True, name=name)


BODIES: dict[str, MakeBody] = {"conv": _conv, "dense": _dense}  # Each reads images (n, H, W, C).


class FeatureBody(nn.Module):
    """Features (n, D), each in its own units -> (n, 128)."""

    style: Style

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return Hidden(self.style, depth=2)(BatchNorm()(x[None])[0])


def read(x: jax.Array, body: str | None, style: Style) -> jax.Array:
    """Images (n, H, W, C) or features (n, D) -> (n, units), inside a module's compact method.

    With no `body` named, images get that of `model.architecture`, and features dense layers.
    """
    make = BODIES[body or ("conv" if style.convolutional else "dense")]
    if x.ndim == 2:
        if body not in (None, "dense"):
            raise UserError(f"model.encoder={body} reads pixels. With features, leave it unset.")
        make = FeatureBody
    return make(style, name="Body_0")(x)  # The name that checkpoints know it by.


class Encoder(nn.Module):
    """Images (n, H, W, C) or features (n, D) -> each code's mean and scale, (n, codes) float32."""

    style: Style
    codes: int
    # Spectral normalisation bounds how fast a code can change with the pixels. This scales the
    # bound, for factors that change few pixels.
    gain: Scalar = 1.0
    body: str | None = None

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        h = read(x, self.body, self.style)
        # Codes are compared with each other, so the last layer keeps full precision.
        head = Dense(2 * self.codes, self.style._replace(dtype=jnp.float32), spectral=True)
        mean, raw_scale = jnp.split(self.gain * head(h), 2, axis=-1)
        return mean, nn.softplus(raw_scale) + 1e-8
