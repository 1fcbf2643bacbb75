"""The layers that the attention encoder and the decoder of `direct` share, made for a CPU."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

_DAMPING = 0.1  # Of the whitening, as a share of the mean eigenvalue.
_MOST_ROWS = 256  # With more rows than this and than inputs, the inputs' matrix is the smaller.


@jax.custom_vjp
def whitened_product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """(n, in) @ (in, out). In the place of the kernel's gradient xᵀg it gives (xᵀx + λI)⁻¹ xᵀg.

    That is the step the layer would take if its inputs were white. Pixels and hidden units are
    strongly correlated, so the true gradient moves a few directions and starves the rest.
    """
    return x @ kernel


def _backward(saved: tuple[jax.Array, jax.Array], g: jax.Array) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    if len(x) <= max(x.shape[1], _MOST_ROWS):
        step = x.T @ (_damped_inverse(x @ x.T) @ g)  # The same, by the push-through identity.
    else:
        some = x[::7]  # Enough to estimate from. An odd stride meets every cell of a grid.
        step = _damped_inverse(some.T @ some) @ (x.T @ g)
    return jnp.einsum("no,io->ni", g, kernel), step  # `kernel.T` would be copied.


def _damped_inverse(gram: jax.Array) -> jax.Array:
    mean_eigenvalue = jnp.trace(gram) / len(gram) + 1e-12
    return jnp.linalg.inv(gram / mean_eigenvalue + _DAMPING * jnp.eye(len(gram)))


whitened_product.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _backward)


class Linear(nn.Module):
    """(..., in) -> (..., features), starting at `gain` times LeCun's scale."""

    features: int
    gain: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        inputs = x.shape[-1]
        start = nn.initializers.normal(self.gain * inputs**-0.5)
        kernel = self.param("kernel", start, (inputs, self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        y = whitened_product(x.reshape(-1, inputs), kernel) + bias
        return y.reshape(*x.shape[:-1], self.features)


def shrink(x: jax.Array, side: int) -> jax.Array:
    """(n, H, W, C) -> (n, side, side, C), each pixel the mean of the area that it covers."""
    n, size, _, channels = x.shape
    if size % side:
        return jax.image.resize(x, (n, side, side, channels), "linear")
    cell = size // side
    bands = x.reshape(n * side, cell, size * channels)
    rows = sum(bands[:, i] for i in range(cell))
    pooling = np.kron(np.repeat(np.eye(side), cell, axis=0), np.eye(channels)) / cell**2
    return jnp.matmul(rows, pooling.astype(np.float32)).reshape(n, side, side, channels)


def crop(x: jax.Array, centre: jax.Array, extent: float, samples: int) -> jax.Array:
    """(n, H, W, C) -> (n, samples, C, samples): the square about `centre` (n, 2), row first.

    `centre` and `extent` are shares of the image's side. Outside the image is 0.
    """
    n, size, _, channels = x.shape
    down, across = (_interpolation(along, extent, samples, size) for along in centre.T)
    rows = (down @ x.reshape(n, size, -1)).reshape(n, samples, size, channels)
    columns = rows.swapaxes(2, 3).reshape(n, -1, size) @ across.mT
    return columns.reshape(n, samples, channels, samples)


def paste(window: jax.Array, centre: jax.Array, extent: float, size: int) -> jax.Array:
    """(n, S, C, S) -> (n, size, size, C), with 0 around the window: the adjoint of `crop`."""
    n, samples, channels, _ = window.shape
    down, across = (_interpolation(along, extent, samples, size) for along in centre.T)
    columns = (window.reshape(n, -1, samples) @ across).reshape(n, samples, channels, size)
    return (down.mT @ columns.swapaxes(2, 3).reshape(n, samples, -1)).reshape(n, size, size, -1)


def _interpolation(centre: jax.Array, extent: float, samples: int, pixels: int) -> jax.Array:
    """(n, samples, pixels): the weight of each pixel in each sample, along one axis."""
    at = centre[:, None] + extent * (_middles(samples) - 0.5)
    reach = max(extent / samples, 1 / pixels)  # Wide enough that no pixel is skipped.
    distance = jnp.abs(at[..., None] - _middles(pixels))
    return nn.relu(1 - distance * (1 / reach)) * (1 / (reach * pixels))


def _middles(count: int) -> np.ndarray:
    return (np.arange(count, dtype=np.float32) + 0.5) / count
