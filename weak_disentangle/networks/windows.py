"""Three equal ways to make matrix products of a 4x4, stride 2 convolution.

Cut the padded fine image (C, 2H, 2W, B) into 2x2 cells, (4C, H+1, W+1, B). Each coarse pixel then
meets a 2x2 window of cells, and each corner of the window has a block of the kernel.
"""

from collections.abc import Sequence
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np

_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))


class Way(Protocol):
    """The convolution is collect(matrices(kernel)ᵀ @ unfold(fine)), with P products at once."""

    def matrices(self, kernel: jax.Array) -> jax.Array:
        """(4, 4, C, O) -> (P, inputs, outputs)."""

    def unfold(self, fine: jax.Array) -> jax.Array:
        """(C, 2H, 2W, B) -> (P, inputs, rows, columns, B)."""

    def fold(self, inputs: jax.Array) -> jax.Array:
        """The adjoint of `unfold`."""

    def collect(self, outputs: jax.Array) -> jax.Array:
        """(P, outputs, rows, columns, B) -> (O, H, W, B)."""

    def spread(self, coarse: jax.Array) -> jax.Array:
        """The adjoint of `collect`."""


def choose(kernel: jax.Array, height: int) -> Way:
    """The way with the smallest arrays in between, for a coarse image of this height."""
    _, _, fine, coarse = kernel.shape
    if 16 * fine <= 4 * coarse:
        return JoinBefore()
    if kernel.dtype == jnp.float32 and height % _TILE == 0:  # bfloat16 has no digits to spare.
        return Winograd()
    return AddAfter()


class JoinBefore:
    """Joins each window's cells, and multiplies by the whole kernel."""

    def matrices(self, kernel: jax.Array) -> jax.Array:
        return _blocks(kernel).reshape(1, -1, kernel.shape[-1])

    def unfold(self, fine: jax.Array) -> jax.Array:
        return _join(_to_cells(fine), _CORNERS)[None]

    def fold(self, inputs: jax.Array) -> jax.Array:
        return _from_cells(_add(_pad(inputs[0]), _CORNERS[::-1]))

    def collect(self, outputs: jax.Array) -> jax.Array:
        return outputs[0]

    def spread(self, coarse: jax.Array) -> jax.Array:
        return coarse[None]


class AddAfter:
    """Multiplies each cell by all four blocks, and adds the parts up over each window."""

    def matrices(self, kernel: jax.Array) -> jax.Array:
        return _blocks(kernel).transpose(2, 0, 1, 3).reshape(1, -1, 4 * kernel.shape[-1])

    def unfold(self, fine: jax.Array) -> jax.Array:
        return _to_cells(fine)[None]

    def fold(self, inputs: jax.Array) -> jax.Array:
        return _from_cells(inputs[0])

    def collect(self, outputs: jax.Array) -> jax.Array:
        return _add(outputs[0], _CORNERS)

    def spread(self, coarse: jax.Array) -> jax.Array:
        # Seen from a cell, the four coarse pixels around it come in the opposite order.
        return _join(_pad(coarse), _CORNERS[::-1])[None]


# Winograd's F(4, 2), from the points 0, 1, -1, 2 and ∞. For five values d and two weights g,
# _OUT @ ((_WEIGHTS @ g) * (_IN @ d)) is the four sums g[0] d[k] + g[1] d[k + 1].
_TILE = 4
_IN = np.array(
    [[2, -1, -2, 1, 0], [0, -2, -1, 1, 0], [0, 2, -3, 1, 0], [0, -1, 0, 1, 0], [0, 2, -1, -2, 1]]
)
_WEIGHTS = np.array([[3, 0], [-3, -3], [-1, 1], [1, 2], [0, 6]]) / 6
_OUT = np.array([[1, 1, 1, 1, 0], [0, 1, -1, 2, 0], [0, 1, 1, 4, 0], [0, 1, -1, 8, 1]])


class Winograd:
    """Adds afterwards across the image. Down it, a tile of 4 rows takes 5 products instead of 8."""

    def matrices(self, kernel: jax.Array) -> jax.Array:
        mixed = jnp.stack(_mix(_WEIGHTS, list(_blocks(kernel))))  # (5, 2, 4C, O)
        return mixed.swapaxes(1, 2).reshape(len(mixed), -1, 2 * kernel.shape[-1])

    def unfold(self, fine: jax.Array) -> jax.Array:
        channels, height, width, batch = fine.shape
        cut = _pad(fine).reshape(channels, height // 2 + 1, 2, width // 2 + 1, 2, batch)
        rows = [
            _every_tile(cut, k, height // 2).transpose(2, 4, 0, 1, 3, 5) for k in range(_TILE + 1)
        ]
        mixed = jnp.stack(_mix(_IN, rows))
        return mixed.reshape(len(mixed), 4 * channels, *mixed.shape[4:])

    def fold(self, inputs: jax.Array) -> jax.Array:
        *_, tiles, columns, batch = inputs.shape
        cut = inputs.reshape(len(inputs), 2, 2, -1, tiles, columns, batch)
        # The upper and the lower pixels of each of a tile's five rows of cells, (C, tiles, 2W, B).
        upper, lower = (
            _mix(_IN.T, [_interleave(one[i])[:, :, 1:-1] for one in cut]) for i in range(2)
        )
        # The last row of one tile is the first of the next.
        top = lower[0] + _pad(lower[-1], columns=0)[:, :-2]
        bottom = upper[-1] + _pad(upper[0], columns=0)[:, 2:]
        inner = [pixels[k] for k in range(1, _TILE) for pixels in (upper, lower)]
        return _untile([top, *inner, bottom])

    def collect(self, outputs: jax.Array) -> jax.Array:
        half = outputs.shape[1] // 2
        return _untile(_mix(_OUT, [one[:half, :, :-1] + one[half:, :, 1:] for one in outputs]))

    def spread(self, coarse: jax.Array) -> jax.Array:
        padded = _pad(coarse, rows=0)
        both = jnp.concatenate([padded[:, :, 1:], padded[:, :, :-1]])
        height = coarse.shape[1]
        return jnp.stack(_mix(_OUT.T, [_every_tile(both, k, height) for k in range(_TILE)]))


def _mix(matrix: np.ndarray, arrays: Sequence[jax.Array]) -> list[jax.Array]:
    """matrix @ arrays, spelled out so that it fuses with the copies around it."""
    rows = [[float(c) * x for c, x in zip(row, arrays, strict=True) if c] for row in matrix]
    return [sum(rest, first) for first, *rest in rows]


def _every_tile(x: jax.Array, row: int, height: int) -> jax.Array:
    return jax.lax.slice_in_dim(x, row, row + height - _TILE + 1, _TILE, axis=1)


def _untile(rows: Sequence[jax.Array]) -> jax.Array:
    """Each row of every tile, (C, tiles, W, B) -> (C, H, W, B)."""
    channels, _, width, batch = rows[0].shape
    return jnp.stack(rows, axis=2).reshape(channels, -1, width, batch)


def _interleave(x: jax.Array) -> jax.Array:
    """Even and odd columns, (2, C, H, W, B) -> (C, H, 2W, B)."""
    return jnp.moveaxis(x, 0, 3).reshape(*x.shape[1:3], -1, x.shape[-1])


def _blocks(kernel: jax.Array) -> jax.Array:
    """(4, 4, C, O) -> (2, 2, 4C, O): the window's row and column, then the place in the cell."""
    _, _, fine, coarse = kernel.shape
    return kernel.reshape(2, 2, 2, 2, fine, coarse).swapaxes(1, 2).reshape(2, 2, -1, coarse)


def _pad(x: jax.Array, rows: int = 1, columns: int = 1) -> jax.Array:
    return jnp.pad(x, ((0, 0), (rows, rows), (columns, columns), (0, 0)))


def _to_cells(x: jax.Array) -> jax.Array:
    """(C, 2H, 2W, B) -> (4C, H+1, W+1, B). A CPU joins slices faster than it transposes."""
    channels, height, width, batch = x.shape
    cut = _pad(x).reshape(channels, height // 2 + 1, 2, width // 2 + 1, 2, batch)
    return jnp.concatenate([cut[:, :, i, :, j] for i, j in _CORNERS])


def _from_cells(cells: jax.Array) -> jax.Array:
    """(4C, H+1, W+1, B) -> (C, 2H, 2W, B)."""
    _, height, width, batch = cells.shape
    cut = cells.reshape(2, 2, -1, height, width, batch).transpose(2, 3, 0, 4, 1, 5)
    return cut.reshape(-1, 2 * height, 2 * width, batch)[:, 1:-1, 1:-1]


def _corner(x: jax.Array, i: int, j: int) -> jax.Array:
    return x[:, i : x.shape[1] - 1 + i, j : x.shape[2] - 1 + j]


def _join(x: jax.Array, corners: Sequence[tuple[int, int]]) -> jax.Array:
    """(C, H+1, W+1, B) -> (4C, H, W, B): the corners of each window, one after another."""
    return jnp.concatenate([_corner(x, *at) for at in corners])


def _add(x: jax.Array, corners: Sequence[tuple[int, int]]) -> jax.Array:
    """(4C, H+1, W+1, B) -> (C, H, W, B): the sum over each window of part k at corner k."""
    a, b, c, d = (_corner(part, *at) for part, at in zip(jnp.split(x, 4), corners, strict=True))
    return (a + b) + (c + d)
