"""An encoder body that finds a small moving object, and looks at it closely."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from weak_disentangle.networks.direct_layers import Linear, Perceptron, crop, shrink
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
        patches -= patches.mean(axis=1, keepdims=True)  # What stands out within this image.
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
    depth: int = 3

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        n, size = x.shape[:2]
        x = x.astype(jnp.float32)
        mean, spread = Statistics()(x)
        deviation = (x - mean) * (1 / spread)
        whole = shrink(deviation, _WHOLE)
        centre = Locator()(deviation, whole)
        # The locator learns from what the codes make of `centre`, which costs far less.
        close = crop(deviation, jax.lax.stop_gradient(centre), WINDOW, min(_CLOSE, size // 2))
        views = jnp.concatenate([close.reshape(n, -1), whole.reshape(n, -1)], axis=1)
        h = Linear(self.hidden)(jax.lax.stop_gradient(views)) + Linear(self.hidden)(4 * centre - 2)
        return Perceptron(self.hidden, self.depth - 1)(h), centre


class AttentionBody(nn.Module):
    """`Attention` as `model.encoder` names it: (n, H, W, C) -> (n, units)."""

    style: Style

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return Attention()(x)[0].astype(self.style.dtype)
