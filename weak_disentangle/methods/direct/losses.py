"""The losses that `direct` adds to those of methods/guidance.py."""

import jax
import jax.numpy as jnp
import numpy as np

_ENOUGH_VALUES = 1280  # Details are not pushed apart further than would tell this many apart.


def which_changed(codes: jax.Array, shared: jax.Array) -> jax.Array:
    """-log of the share of a pair's difference that lies in the codes that may differ.

    `codes` is (2, B, codes) and `shared` (B, codes). This pays a code for responding to its
    factor, which contrast does not once the easy factors tell the batch's images apart.
    """
    a, b = codes
    difference = jnp.square(a - b) / (codes.var(axis=(0, 1)) + 1e-6) + 0.01
    free = jnp.where(shared, 0, difference).sum(axis=1)
    share = jnp.where(shared.all(axis=1), 1, free / difference.sum(axis=1))
    return -jnp.log(share).mean()


def detail_loss(details: jax.Array, shared: jax.Array) -> jax.Array:
    """(K,): for each factor, partners close together and all other images far apart.

    `details` is (2, B, K, D) and `shared` (B, K). These are Wang and Isola's alignment and
    uniformity. Where pairs share m factors, a detail that describes another of them still agrees
    in all but 1/m of the pairs. With a weight above m on alignment, that leak does not pay.
    """
    a, b = details
    within = jnp.where(shared, jnp.square(a - b).sum(axis=-1), 0).sum(axis=0)
    alignment = within / jnp.maximum(shared.sum(axis=0), 1)
    points = jnp.concatenate([a, b]).swapaxes(0, 1)  # (K, 2B, D)
    lengths = jnp.square(points).sum(axis=-1)
    distances = lengths[:, :, None] + lengths[:, None] - 2 * points @ points.mT
    example = np.tile(np.arange(len(a)), 2)
    equal = (example[:, None] == example) & shared.T[:, example, None]
    unequal = ~(equal | np.eye(len(example), dtype=bool))
    # The limit keeps clear of denormal numbers, which are slow.
    closeness = jnp.where(unequal, jnp.exp(-jnp.minimum(distances, 30)), 0).mean(axis=-1)
    uniformity = jnp.log(closeness + 1 / _ENOUGH_VALUES).mean(axis=-1)
    return (shared.sum(axis=1).mean() + 0.4) * alignment + uniformity


def clipped_error(painted: jax.Array, x: jax.Array) -> jax.Array:
    """The mean squared error after clipping to [0, 1], whose gradient passes through the clip.

    Overshooting pure white costs nothing, and a wrong pixel is corrected however far out it is.
    """
    clipped = painted + jax.lax.stop_gradient(jnp.clip(painted, 0, 1) - painted)
    return jnp.square(clipped - x).mean()
