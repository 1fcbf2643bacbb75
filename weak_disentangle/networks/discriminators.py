"""One discriminator per kind of supervision (tables 3 to 5). Each returns (B,) logits."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from weak_disentangle.networks.body import Body, Hidden
from weak_disentangle.networks.layers import Dense, Flag, Scalar, Style, uniform_start


class _Discriminator(nn.Module):
    style: Style
    width: int
    extra_dense: bool
    head_bias: Flag

    def body(self, x: jax.Array) -> jax.Array:
        return Body(self.style, self.width, self.extra_dense)(x)

    def hidden(self, h: jax.Array, depth: int = 2) -> jax.Array:
        return Hidden(self.style, self.width, depth)(h)

    def head(self, h: jax.Array, outputs: jax.Array | None = None) -> jax.Array:
        features = 1 if outputs is None else len(outputs)
        style = self.style._replace(dtype=jnp.float32)
        return Dense(features, style, spectral=True, outputs=outputs, biased=self.head_bias)(h)


class LabelDiscriminator(_Discriminator):
    """Reads an image x (1, B, H, W, C) with its labels y (B, K), which are 0 where absent."""

    @nn.compact
    def __call__(self, x: jax.Array, y: jax.Array) -> jax.Array:
        joined = jnp.concatenate(
            [self.body(x[0]), self.hidden(y, 2 if self.extra_dense else 1)], axis=-1
        )
        return self.head(self.hidden(joined))[:, 0]


class MatchDiscriminator(_Discriminator):
    """Reads a pair x (2, B, H, W, C), told `which` (B,) of the supervised sets it shares."""

    sets: int  # The room for sets...
    supervised: Scalar  # ...and how many there are, which may be traced.
    differences: bool = False  # Whether it reads the sum and the difference of the two sides.
    embedding_scale: Scalar = 1.0
    gain: Scalar = 1.0

    @nn.compact
    def __call__(self, x: jax.Array, which: jax.Array) -> jax.Array:
        a, b = self.body(x)
        if self.differences:  # A pair differs by little, and that little is all that it teaches.
            a, b = 0.7 * (a + b), 2.1 * (a - b)
        h = self.hidden(jnp.concatenate([a, b], axis=-1))
        # In the authors' code this is a dense layer on the one-hot set, and starts as any other.
        start = uniform_start(self.style, self.supervised, h.shape[-1], gain=self.embedding_scale)
        table = self.param("embedding", start, (self.sets, h.shape[-1]))
        table = table * jax.lax.rsqrt(jnp.square(table).sum(axis=-1, keepdims=True) + 1e-3)
        # A product, since a gather's gradient is a scatter, which GPUs sum in no fixed order.
        v = jax.nn.one_hot(which, self.sets) @ table
        return self.gain * (self.head(h)[:, 0] + (h.astype(jnp.float32) * v).sum(axis=-1))


class RankDiscriminator(_Discriminator):
    """Reads a pair x (2, B, H, W, C) with its order y (B, K): ±1 if ranked, else 0."""

    ranked: (
        jax.Array
    )  # (K,) bool, which may be traced: the head has a column for each ranked factor.

    @nn.compact
    def __call__(self, x: jax.Array, y: jax.Array) -> jax.Array:
        out = self.head(self.hidden(self.body(x)), jnp.append(True, self.ranked))
        o, u = out[..., 0], out[..., 1:]
        return o[0] + o[1] + (y * (u[0] - u[1])).sum(axis=-1)
