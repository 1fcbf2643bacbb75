"""4x4, stride 2, SAME convolutions and their transposes, as matrix products.

vmap over weights turns a `lax` convolution into a grouped one, which is slow at these channel
counts. A matrix product vmaps into a batched product instead. `windows.py` has the ways to lay the
operands out.

Images are (C, H, W, B) here. With the batch last, every shift and join moves long runs of numbers,
even at three channels.
"""

import jax

from weak_disentangle.networks import windows
from weak_disentangle.networks.products import contract


def batch_last(x: jax.Array) -> jax.Array:
    """(B, H, W, C) -> (C, H, W, B)."""
    return x.swapaxes(0, 3)


def batch_first(x: jax.Array) -> jax.Array:
    """(C, H, W, B) -> (B, H, W, C)."""
    return x.swapaxes(0, 3)


@jax.custom_vjp
def convolve(fine: jax.Array, kernel: jax.Array) -> jax.Array:
    """(C, 2H, 2W, B) and (4, 4, C, O) -> (O, H, W, B)."""
    way = windows.choose(kernel, fine.shape[1] // 2)
    return way.collect(_product(way.matrices(kernel), way.unfold(fine)))


@jax.custom_vjp
def convolve_transposed(coarse: jax.Array, kernel: jax.Array) -> jax.Array:
    """(O, H, W, B) and (4, 4, C, O) -> (C, 2H, 2W, B): the adjoint of `convolve`."""
    way = windows.choose(kernel, coarse.shape[1])
    return way.fold(_product(way.matrices(kernel).mT, way.spread(coarse)))


def _kernel_gradient(fine: jax.Array, coarse: jax.Array, kernel: jax.Array) -> jax.Array:
    """The gradient of ⟨convolve(fine, kernel), coarse⟩."""
    way = windows.choose(kernel, coarse.shape[1])
    inputs, outputs = _flat(way.unfold(fine)), _flat(way.spread(coarse))
    by_matrix = contract(inputs, outputs, -1, -1)  # (P, inputs, outputs)
    return jax.linear_transpose(way.matrices, kernel)(by_matrix)[0]


# Each is the other's gradient. Left to itself, autodiff would transpose the largest arrays.
convolve.defvjp(
    lambda x, kernel: (convolve(x, kernel), (x, kernel)),
    lambda saved, g: (convolve_transposed(g, saved[1]), _kernel_gradient(saved[0], g, saved[1])),
)
convolve_transposed.defvjp(
    lambda x, kernel: (convolve_transposed(x, kernel), (x, kernel)),
    lambda saved, g: (convolve(g, saved[1]), _kernel_gradient(g, *saved)),
)


def _product(matrices: jax.Array, x: jax.Array) -> jax.Array:
    """(P, inputs, outputs) and (P, inputs, H, W, B) -> (P, outputs, H, W, B)."""
    y = contract(matrices, _flat(x), -2, -2)
    return y.reshape(*y.shape[:2], *x.shape[2:])


def _flat(x: jax.Array) -> jax.Array:
    return x.reshape(*x.shape[:2], -1)
