"""4x4, stride 2, SAME convolutions and their transposes, as matrix products.

vmap over weights turns a `lax` convolution into a grouped one, which is slow at these channel
counts. A matrix product vmaps into a batched product instead.

Cut the padded fine image into 2x2 cells. Each coarse pixel then meets a 2x2 window of cells, so
either the windows are joined before the product, or the product's four parts are added after it.
The two are equal; each layer takes the one with the smaller intermediate array.
"""

import jax
import jax.numpy as jnp

_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))


def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """(B, 2H, 2W, C) and (4, 4, C, O) -> (B, H, W, O)."""
    _, _, fine, coarse = kernel.shape
    cells, blocks = _to_cells(x), _blocks(kernel)  # (B, H+1, W+1, 4C), (4, 4C, O)
    if _fine_is_narrow(fine, coarse):
        return _product(_join(cells), blocks.reshape(-1, coarse))
    return _add(_product(cells, blocks.transpose(1, 0, 2).reshape(4 * fine, -1)))


def convolve_transposed(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """(B, H, W, C) and (4, 4, O, C) -> (B, 2H, 2W, O): the adjoint of `convolve`."""
    _, _, fine, coarse = kernel.shape
    # Seen from a cell, the four coarse pixels around it come in the opposite order.
    blocks = _blocks(kernel)[::-1].transpose(0, 2, 1)  # (4, C, 4O)
    if _fine_is_narrow(fine, coarse):
        cells = _add(_pad(_product(x, blocks.transpose(1, 0, 2).reshape(coarse, -1))))
    else:
        cells = _product(_join(_pad(x)), blocks.reshape(-1, 4 * fine))
    return _from_cells(cells)


def _fine_is_narrow(fine: int, coarse: int) -> bool:
    return 16 * fine <= 4 * coarse


def _blocks(kernel: jax.Array) -> jax.Array:
    """(4, 4, fine, coarse) -> (corner of the window, place in the cell and channel, coarse)."""
    _, _, fine, coarse = kernel.shape
    split = kernel.reshape(2, 2, 2, 2, fine, coarse)
    return split.transpose(0, 2, 1, 3, 4, 5).reshape(4, 4 * fine, coarse)


def _product(x: jax.Array, matrix: jax.Array) -> jax.Array:
    return (x.reshape(-1, x.shape[-1]) @ matrix).reshape(*x.shape[:-1], -1)


def _pad(x: jax.Array) -> jax.Array:
    return jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))


def _to_cells(x: jax.Array) -> jax.Array:
    batch, height, width, _ = x.shape
    rows = _pad(x).reshape(batch, height // 2 + 1, 2, width // 2 + 1, -1)
    return rows.transpose(0, 1, 3, 2, 4).reshape(batch, height // 2 + 1, width // 2 + 1, -1)


def _from_cells(cells: jax.Array) -> jax.Array:
    batch, height, width, _ = cells.shape
    rows = cells.reshape(batch, height, width, 2, -1).transpose(0, 1, 3, 2, 4)
    return rows.reshape(batch, 2 * height, 2 * width, -1)[:, 1:-1, 1:-1]


def _corner(x: jax.Array, i: int, j: int) -> jax.Array:
    return x[:, i : x.shape[1] - 1 + i, j : x.shape[2] - 1 + j]


def _join(x: jax.Array) -> jax.Array:
    """(B, H+1, W+1, C) -> (B, H, W, 4C): the four corners of each window, side by side."""
    return jnp.concatenate([_corner(x, i, j) for i, j in _CORNERS], axis=-1)


def _add(x: jax.Array) -> jax.Array:
    """(B, H+1, W+1, 4C) -> (B, H, W, C): the sum over each window of part k at corner k."""
    parts = jnp.split(x, 4, axis=-1)
    a, b, c, d = (_corner(part, *at) for part, at in zip(parts, _CORNERS, strict=True))
    return (a + b) + (c + d)
