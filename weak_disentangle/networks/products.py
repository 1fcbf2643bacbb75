"""Matrix products in float32 or bfloat16, and whether this CPU has instructions for the second."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

_BFLOAT16 = {"amx-bf16", "avx512bf16"}
_VECTORS = {"avx2", "fma", "avx512f", "neon", "sve"}


@functools.cache
def instructions() -> tuple[str, ...]:
    """Those of this CPU's instructions that decide how fast a product is, by LLVM's names."""
    from llvmlite import binding  # Slow to import.

    try:
        present = {name for name, has in binding.get_host_cpu_features().items() if has}
    except RuntimeError:  # LLVM cannot ask this kind of CPU.
        return ()
    return tuple(sorted(present & (_VECTORS | _BFLOAT16)))


def cpu_has_bfloat16() -> bool:
    return not _BFLOAT16.isdisjoint(instructions())


def product(subscripts: str, a: jax.Array, b: jax.Array) -> jax.Array:
    """`einsum` of two arrays in the type of `b`, with a float32 result.

    XLA uses a CPU's bfloat16 instructions only for a float32 result. Asked for a bfloat16 one, it
    widens both operands, which is slower than never having narrowed them.
    """
    return jnp.einsum(subscripts, a.astype(b.dtype), b, **_options(b))


def contract(a: jax.Array, b: jax.Array, a_axis: int, b_axis: int) -> jax.Array:
    """(..., rows, columns) twice -> their products, summed over one axis of each, -1 or -2.

    The operands and the result have one type. `a` may be copied, so it should be the smaller.
    """
    batch = range(a.ndim - 2)

    def dot(a: jax.Array, b: jax.Array, a_axis: int = a_axis, **options: Any) -> jax.Array:
        summed = [a_axis % a.ndim], [b_axis % b.ndim]
        return jax.lax.dot_general(a, b, (summed, (batch, batch)), **options)

    def on_cpu(a: jax.Array, b: jax.Array) -> jax.Array:
        # XLA's bfloat16 kernels give float32, and need the summed axis of `a` to be its last.
        # XLA folds a transpose in and widens the operands, unless it is made first as a flat array.
        if a_axis != -1:
            a = jax.lax.optimization_barrier(a.mT.ravel()).reshape(a.mT.shape)
        return dot(a, b, -1, **_options(b)).astype(b.dtype)

    if b.dtype != jnp.bfloat16:
        return dot(a, b)
    return jax.lax.platform_dependent(a, b, cpu=on_cpu, default=dot)


def matmul(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """(n, inputs) @ (inputs, outputs). In bfloat16, it and its gradients are `contract`'s."""
    return _narrow_matmul(x, kernel) if kernel.dtype == jnp.bfloat16 else x @ kernel


# Left to itself, autodiff would multiply a float32 gradient by a widened operand.
_narrow_matmul = jax.custom_vjp(lambda x, kernel: contract(x, kernel, -1, -2))
_narrow_matmul.defvjp(
    lambda x, kernel: (_narrow_matmul(x, kernel), (x, kernel)),
    lambda saved, g: (contract(g, saved[1], -1, -1), contract(saved[0], g, -2, -2)),
)


def _options(operand: jax.Array) -> dict[str, Any]:
    precision = "default" if operand.dtype == jnp.bfloat16 else "highest"
    return {"precision": precision, "preferred_element_type": jnp.float32}
