"""The Gaussian encoder e (table 1), and the bodies that `model.encoder` can name."""

import math
from collections.abc import Callable
from typing import Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp

from weak_disentangle.errors import UserError, unknown
from weak_disentangle.networks.attention import AttentionBody
from weak_disentangle.networks.body import Body, Hidden
from weak_disentangle.networks.layers import BatchNorm, Dense, Scalar, Style


class MakeBody(Protocol):
    """Makes a module from inputs (n, ...) to hidden units (n, units), under the given name."""

    def __call__(self, style: Style, *, name: str) -> nn.Module: ...


def _conv(style: Style, *, name: str) -> nn.Module:
    return Body(style._replace(convolutional=True), extra_dense=True, name=name)


def _dense(style: Style, *, name: str) -> nn.Module:
    return Body(style._replace(convolutional=False), extra_dense=True, name=name)


# Each reads images (n, H, W, C).
BODIES: dict[str, MakeBody] = {"conv": _conv, "dense": _dense, "attention": AttentionBody}


class OwnBody(nn.Module):
    """A user's network, which knows nothing of styles: images (n, H, W, C) -> (n, units)."""

    network: Callable[[], nn.Module]
    style: Style

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return self.network()(x.astype(jnp.float32))


def get_body(name: str) -> MakeBody:
    if name not in BODIES:
        error = unknown("model.encoder", name, BODIES)
        raise UserError(f"{error} For an encoder of your own, pass --plugin=FILE.py.")
    return BODIES[name]


class FeatureBody(nn.Module):
    """Features (n, 1, 1, D), each in its own units -> (n, 128)."""

    style: Style

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return Hidden(self.style, depth=2)(BatchNorm()(x.reshape(len(x), -1).T).T)


def are_features(shape: tuple[int, ...]) -> bool:
    """Whether an input is a vector, (1, 1, D) or (D,), and no image."""
    return math.prod(shape[:-1]) == 1


def read(x: jax.Array, body: str | None, style: Style) -> jax.Array:
    """Images (n, H, W, C) or features (n, 1, 1, D) -> (n, units), inside a compact module.

    With no `body` named, images get that of `model.architecture`. Features get dense layers.
    """
    make: MakeBody = (
        FeatureBody if are_features(x.shape[1:]) else get_body(body or style.architecture)
    )
    return make(style, name="Body_0")(x)  # The name that checkpoints know it by.


class Encoder(nn.Module):
    """Inputs, as `read` takes them -> the mean and the scale of each code, (n, codes) float32."""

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
