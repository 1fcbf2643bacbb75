"""An encoder body that finds a small moving object, and looks at it closely."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from weak_disentangle.networks.direct_layers import Linear, crop, shrink
from weak_disentangle.networks.layers import Style

WINDOW = 0.5  # The share of the image's side that the close-up covers.
_CLOSE, _WHOLE = 24, 16  # The sides of the close-up, at most, and of the view of the whole image.
_GRID = 8  # The side of the attention map.


class Statistics(nn.Module):
    """Images (n, H, W, C) -> the mean training image so far, and the deviation from it."""

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        batches = self.variable("batch_stats", "batches", jnp.zeros, ())
        mean = self.variable("batch_stats", "mean", jnp.zeros, x.shape[1:])
        variance = self.variable("batch_stats", "variance", jnp.ones, ())
        if self.is_mutable_collection("batch_stats") and not self.is_initializing():
            some = x[-8:]  # Over many steps a few of each batch are enough.
            batches.value += 1
            mean.value += (sum(some) / len(some) - mean.value) / batches.value
            spread = jnp.square(some - mean.value).mean()
            variance.value += (spread - variance.value) / batches.value
        return mean.value, jnp.sqrt(variance.value + 1e-6)


class Locator(nn.Module):
    """Says where to look: (n, 2), row first, as shares of the image's side.

    It starts as the centroid of the pixels furthest from the mean image, which is right on a
    steady background. A small network learns to reweigh each cell of a grid by its colours.
    """

    hidden: int = 32

    @nn.compact
    def __call__(self, deviation: jax.Array, whole: jax.Array) -> jax.Array:
        """From the `deviation` (n, H, W, C) from the mean image, and `whole`, a small copy."""
        mass, centroids = _cells(deviation)
        n, cell = len(whole), _WHOLE // _GRID
        patches = whole.reshape(n, _GRID, cell, _GRID, -1).swapaxes(2, 3).reshape(n, _GRID**2, -1)
        h = nn.relu(Linear(self.hidden)(patches))
        learned = Linear(1, gain=0.0)(h)[..., 0]
        trust = self.param("trust", nn.initializers.ones, ())
        attention = nn.softmax(trust * jnp.log(mass) + 4 * learned)
        return jnp.stack([(attention * along).sum(axis=1) for along in centroids], axis=1)


def _cells(deviation: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """Each cell's sum of ‖deviation‖⁴, and the row and column of its centroid, each (n, cells)."""
    n, size, _, channels = deviation.shape
    surprise = jnp.square(sum(jnp.square(deviation[..., c]) for c in range(channels))) + 1e-4
    place = (np.arange(size, dtype=np.float32) + 0.5) / size
    inside = np.eye(_GRID, dtype=np.float32)[(place * _GRID).astype(int)]  # (size, grid)
    weights = np.hstack([inside, inside * place[:, None]])
    moments = jnp.einsum("nhw,wj,hi->nij", surprise, weights, weights)
    mass = moments[:, :_GRID, :_GRID].reshape(n, -1)
    rows, columns = moments[:, _GRID:, :_GRID], moments[:, :_GRID, _GRID:]
    return mass, (rows.reshape(n, -1) / mass, columns.reshape(n, -1) / mass)


class Attention(nn.Module):
    """(n, H, W, C) -> hidden units (n, hidden), and where it looked (n, 2)."""

    hidden: int = 256

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        n, x = len(x), x.astype(jnp.float32)
        mean, spread = Statistics()(x)
        whole = (shrink(x, _WHOLE) - shrink(mean[None], _WHOLE)) * (1 / spread)
        # What differs both from the other images and from the rest of this one.
        tint = whole.mean(axis=(1, 2), keepdims=True)
        deviation = (x - mean) * (1 / spread) - tint
        centre = Locator()(deviation, whole - tint)
        views = _close_up(deviation, centre), whole, 4 * centre - 2
        h = sum(Linear(self.hidden)(view.reshape(n, -1)) for view in views)
        for _ in range(2):  # Layer norm gives an image the same code in training as afterwards.
            h = Linear(self.hidden)(nn.silu(nn.LayerNorm()(h)))
        return nn.silu(nn.LayerNorm()(h)), centre


def _close_up(x: jax.Array, centre: jax.Array) -> jax.Array:
    """The window about `centre`. Its own slope stands in for the dearer gradient of the crop."""
    fixed, samples = jax.lax.stop_gradient(centre), min(_CLOSE, x.shape[1] // 2)
    close = crop(x, fixed, WINDOW, samples)
    if x.shape[-1] > 1:  # One more channel shows the object's outline, whatever its colour.
        size = jnp.sqrt(sum(jnp.square(close[:, :, c, None]) for c in range(x.shape[-1])) + 1e-12)
        outline = 3 * size / (size.max(axis=(1, 3), keepdims=True) + 0.1)
        close = jnp.concatenate([close, outline], axis=2)
    down, across = (centre - fixed).T[..., None, None, None] * (samples / WINDOW)  # Both are 0.
    return close + down * jnp.gradient(close, axis=1) + across * jnp.gradient(close, axis=3)


class AttentionBody(nn.Module):
    """`Attention` as `model.encoder` names it: (n, H, W, C) -> (n, units)."""

    style: Style

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return Attention()(x)[0].astype(self.style.dtype)
