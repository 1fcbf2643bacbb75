"""Finding the nuisance of a real image, for a generator whose encoder never learned it."""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
import optax

_STARTS, _STEPS, _RATE = 32, 40, 0.2
_PIXEL_NOISE = 0.1  # How far a pixel is expected to lie from the generator's. It weighs the prior.


def fit_nuisance(
    generate: Callable[[jax.Array], jax.Array], x: jax.Array, codes: jax.Array, count: int
) -> jax.Array:
    """Images (n, H, W, C) and their `codes` (n, C) -> latents (n, C + count), the codes first.

    The nuisance η minimises ‖g(codes, η) - x‖² / 2σ² + ‖η‖² / 2. That has local minima, so Adam
    starts from the best of some fixed draws from the prior. No image affects another's result.
    """

    def cost(nuisance: jax.Array) -> jax.Array:  # (n, count) -> (n,)
        images = generate(jnp.concatenate([codes, nuisance], axis=1))
        chex.assert_equal_shape([images, x])
        error = jnp.square((images - x) / _PIXEL_NOISE).sum(axis=(1, 2, 3))
        return (error + jnp.square(nuisance).sum(axis=1)) / 2

    starts = jax.random.normal(jax.random.key(0), (_STARTS, count))
    costs = jax.lax.map(lambda start: cost(jnp.tile(start, (len(x), 1))), starts)
    start = starts[costs.argmin(axis=0)]
    adam = optax.adam(optax.cosine_decay_schedule(_RATE, _STEPS), b1=0.5, b2=0.9)

    def step(_: int, carry: tuple[jax.Array, optax.OptState]) -> tuple[jax.Array, optax.OptState]:
        nuisance, moments = carry
        update, moments = adam.update(jax.grad(lambda n: cost(n).sum())(nuisance), moments)
        return nuisance + update, moments

    nuisance, _ = jax.lax.fori_loop(0, _STEPS, step, (start, adam.init(start)))
    return jnp.concatenate([codes, nuisance], axis=1)
