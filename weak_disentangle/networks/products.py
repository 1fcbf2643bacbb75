"""Matrix products in float32 or bfloat16, and whether this CPU has instructions for the second."""

import functools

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
    precision = "highest" if b.dtype == jnp.float32 else "default"
    return jnp.einsum(
        subscripts, a.astype(b.dtype), b, precision=precision, preferred_element_type=jnp.float32
    )
