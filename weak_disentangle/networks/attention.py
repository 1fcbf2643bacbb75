"""An encoder body that finds a small moving object, and looks at it closely."""

import flax.linen as nn
import jax
import jax.numpy as jnp

GRID = 16  # The side of the attention map, and of the view of the whole image.
CROP = 24  # The side of the close-up, at most.
WINDOW = 0.5  # The share of the image's side that the close-up covers.


def sampling_weights(centre: jax.Array, extent: float, samples: int, pixels: int) -> jax.Array:
    """(n, samples, pixels): linear interpolation along one axis of a window about `centre` (n,).

    Positions and the window's `extent` are shares of the image's side. Outside the image is 0.
    """
    at = centre[:, None] + extent * (_middles(samples) - 0.5)
    reach = max(extent / samples, 1 / pixels)  # Wide enough that no pixel is skipped.
    distance = jnp.abs(at[..., None] - _middles(pixels))
    return nn.relu(1 - distance / reach) / (reach * pixels)


def crop(planes: jax.Array, centre: jax.Array, extent: float, samples: int) -> jax.Array:
    """(n, H, C, W) -> (n, samples, C, samples): the window about `centre` (n, 2), row first."""
    down, across = (sampling_weights(c, extent, samples, planes.shape[1]) for c in centre.T)
    return _transform(planes, down, across)


def paste(window: jax.Array, centre: jax.Array, extent: float, pixels: int) -> jax.Array:
    """(n, S, C, S) -> (n, pixels, C, pixels), 0 outside the window: the adjoint of `crop`."""
    down, across = (sampling_weights(c, extent, window.shape[1], pixels) for c in centre.T)
    return _transform(window, down.mT, across.mT)


def _transform(planes: jax.Array, down: jax.Array, across: jax.Array) -> jax.Array:
    """With channels between the rows and the columns, both products need no transpose."""
    n, height, channels, width = planes.shape
    rows = down @ planes.reshape(n, height, -1)
    return (rows.reshape(n, -1, width) @ across.mT).reshape(n, down.shape[1], channels, -1)


def _middles(count: int) -> jax.Array:
    return (jnp.arange(count) + 0.5) / count


class Deviation(nn.Module):
    """(n, ...) -> its difference from the mean training image, and the typical size of that."""

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        batches = self.variable("batch_stats", "batches", jnp.zeros, ())
        mean = self.variable("batch_stats", "mean", jnp.zeros, x.shape[1:])
        variance = self.variable("batch_stats", "variance", jnp.ones, ())
        if self.is_mutable_collection("batch_stats") and not self.is_initializing():
            batches.value += 1
            flat = x.reshape(len(x), -1)
            # As a product, because XLA's sums over a leading axis are slow on a CPU.
            batch_mean = (jnp.full(len(x), 1 / len(x)) @ flat).reshape(x.shape[1:])
            mean.value += (batch_mean - mean.value) / batches.value
            sample = jnp.square(x[:8] - mean.value).mean()
            variance.value += (sample - variance.value) / batches.value
        return x - mean.value, jnp.sqrt(variance.value + 1e-6)


class Locator(nn.Module):
    """(n, H, C, W) deviations from the mean image -> (n, 2): where to look, row first.

    It starts as the centroid of whatever is most unusual, which is right on a steady background.
    A small network learns to reweigh each cell by its colours and texture.
    """

    hidden: int = 16

    @nn.compact
    def __call__(self, planes: jax.Array) -> jax.Array:
        n, size, channels, _ = planes.shape
        cell = max(size // GRID, 1)
        grid = size // cell
        cells = planes.reshape(n, grid, cell, channels, grid, cell).transpose(0, 1, 4, 3, 2, 5)
        cells = cells.reshape(n, grid * grid, channels, cell * cell)
        surprise = jnp.square(sum(jnp.square(cells[:, :, c]) for c in range(channels))) + 1e-4
        # Each cell's mass and centroid, so that the centre is exact to a fraction of a pixel.
        offsets = (jnp.indices((cell, cell)).reshape(2, -1).T + 0.5) / size
        moments = surprise @ jnp.concatenate([jnp.ones((cell * cell, 1)), offsets], axis=1)
        corners = jnp.indices((grid, grid)).reshape(2, -1).T / grid
        mass, centroids = moments[..., 0], corners + moments[..., 1:] / moments[..., :1]

        patches = cells.reshape(n, grid * grid, -1)
        context = nn.Dense(self.hidden, name="context")(jnp.full(grid * grid, grid**-2) @ patches)
        h = nn.relu(nn.Dense(self.hidden, name="patch")(patches) + context[:, None])
        learned = nn.Dense(1, use_bias=False, kernel_init=nn.initializers.zeros, name="weight")(h)
        trust = self.param("trust", nn.initializers.ones, ())
        attention = nn.softmax(trust * jnp.log(mass) + 4 * learned[..., 0])
        return (attention[..., None] * centroids).sum(axis=1)


class Attention(nn.Module):
    """(n, H, W, C) -> features (n, hidden), and where it looked (n, 2)."""

    hidden: int = 256
    depth: int = 3

    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        n, size = x.shape[:2]
        planes, spread = Deviation()(x.astype(jnp.float32).transpose(0, 1, 3, 2))
        planes = planes / spread
        centre = Locator()(planes)
        close = crop(planes, centre, WINDOW, min(CROP, size // 2))
        whole = crop(planes, jnp.full((n, 2), 0.5), 1.0, min(GRID, size))
        h = (
            nn.Dense(self.hidden, name="close")(close.reshape(n, -1))
            + nn.Dense(self.hidden, use_bias=False, name="whole")(whole.reshape(n, -1))
            + nn.Dense(self.hidden, use_bias=False, name="place")(4 * centre - 2)
        )
        for _ in range(self.depth - 1):
            h = nn.Dense(self.hidden)(nn.silu(nn.LayerNorm()(h)))
        return nn.silu(nn.LayerNorm()(h)), centre
