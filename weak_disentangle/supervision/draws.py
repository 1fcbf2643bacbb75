"""A batch of weakly supervised examples, and the generator's answer to the same questions."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from weak_disentangle.datasets.groups import Array

SIDES = {"none": 1, "label": 1, "match": 2, "rank": 2}  # Images per example, by kind.


class Draw(NamedTuple):
    """B examples of one kind. Share and change pairs are both of the kind "match"."""

    x: Array  # (sides, B, ...): row indices, latents or images, as the pipeline goes on.
    # (B, K + 1) bool: the factors that are labelled, shared or ranked. The last column stands
    # for everything that is not a factor, so an owner of -1 indexes it.
    mask: Array
    y: Array  # (B, K): standardised labels, or +1 where s_i > s'_i and else -1. 0 outside the mask.
    tied: Array  # (B, K) bool: ranked, and equal.
    which: Array  # (B,) int32: which of the supervised sets the example is about.


def draw_latents(kind: str, key: jax.Array, real: Draw, owners: tuple[int, ...]) -> Draw:
    """Supervises z ~ N(0, I) as `real` supervises the data. `owners` maps latents to factors."""
    batch, factors = real.y.shape
    z = jax.random.normal(key, (SIDES[kind], batch, len(owners)))
    supervised = real.mask[:, np.array(owners)]  # (B, latents)
    if kind == "label":
        z = jnp.where(supervised, real.y[:, np.array(owners)], z[0])[None]
    elif kind == "match":
        z = jnp.stack([z[0], jnp.where(supervised, z[0], z[1])])
    elif kind == "rank":
        first = np.array([owners.index(i) for i in range(factors)])
        order = jnp.where(z[0][:, first] > z[1][:, first], 1.0, -1.0)
        return real._replace(
            x=z, y=jnp.where(real.mask[:, :-1], order, 0.0), tied=jnp.zeros_like(real.tied)
        )
    return real._replace(x=z)
