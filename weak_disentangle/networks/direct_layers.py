"""The layers that the attention encoder and the decoder of `direct` share, made for a CPU."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np


@jax.custom_vjp
def product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """(n, in) @ (in, out), with the kernel's gradient in the kernel's own layout.

    Under vmap JAX computes its transpose, and Adam then reads it across the cache lines, which
    costs more than the products.
    """
    return x @ kernel


def _product_backward(
    saved: tuple[jax.Array, jax.Array], gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = saved
    return gradient @ kernel.T, x.T @ gradient


product.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _product_backward)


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
        return (product(x.reshape(-1, inputs), kernel) + bias).reshape(*x.shape[:-1], -1)


class Perceptron(nn.Module):
    """(n, hidden) before any activation -> (n, hidden), through `depth` more layers.

    Layer norm, unlike batch norm, gives an image the same code in training as afterwards.
    """

    hidden: int
    depth: int

    @nn.compact
    def __call__(self, h: jax.Array) -> jax.Array:
        for _ in range(self.depth):
            h = Linear(self.hidden)(nn.silu(nn.LayerNorm()(h)))
        return nn.silu(nn.LayerNorm()(h))


def shrink(x: jax.Array, side: int) -> jax.Array:
    """(n, H, W, C) -> (n, side, side, C), each pixel the mean of the area that it covers."""
    n, size, _, channels = x.shape
    if size % side:
        return jax.image.resize(x, (n, side, side, channels), "linear")
    cell = size // side
    bands = x.reshape(n * side, cell, size * channels)
    rows = sum(bands[:, i] for i in range(cell))
    pooling = np.kron(np.repeat(np.eye(side), cell, axis=0), np.eye(channels)) / cell**2
    return (rows @ pooling.astype(np.float32)).reshape(n, side, side, channels)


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
