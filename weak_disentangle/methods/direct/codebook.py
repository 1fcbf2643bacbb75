"""The way between a factor's code, which is one number, and the details that the decoder needs.

Training remembers how the encoder described its last few thousand images. A latent then stands for
the remembered value whose code is nearest. So every latent gives a value that really occurs,
however the codes cluster, and one number can name any of hundreds of categories.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from weak_disentangle.methods.direct.categories import find_categories

REMEMBERED_PAIRS = 1536
_FEWEST_PAIRS = 30  # To find categories from.


class Memory(NamedTuple):
    """The pairs of the last few steps, in a ring with a slot for each step."""

    codes: jax.Array  # (slots, 2, P, codes)
    details: jax.Array  # (slots, 2, P, K, D)
    equal: jax.Array  # (slots, P, K) bool: the pair is known to share the factor.

    @classmethod
    def empty(cls, pairs: int, codes: int, factors: int, details: int) -> "Memory":
        slots = -(-REMEMBERED_PAIRS // pairs)
        return cls(
            jnp.zeros((slots, 2, pairs, codes)),
            jnp.zeros((slots, 2, pairs, factors, details)),
            jnp.zeros((slots, pairs, factors), bool),
        )

    def add(self, step: jax.Array, *slot: jax.Array) -> "Memory":
        at = step % len(self.codes)
        return Memory(*(ring.at[at].set(new) for ring, new in zip(self, slot, strict=True)))


class Codebook(NamedTuple):
    """M remembered images. `owners` (codes,) is always the factor of each code."""

    codes: jax.Array  # (M, codes)
    details: jax.Array  # (M, K, D)
    discrete: jax.Array  # (M, codes): one value for all images of a category.
    categories: jax.Array  # (K,) how many each factor has; 0 if no pairs tell.

    @classmethod
    def of(cls, memory: Memory, steps: int, owners: np.ndarray) -> "Codebook":
        """Runs on the host."""
        codes, details, equal = (np.asarray(ring)[: max(steps, 1)] for ring in memory)
        codes, details = (np.concatenate([*x[:, 0], *x[:, 1]]) for x in (codes, details))
        equal = np.concatenate(equal)  # Pair i is the images i and i + len(equal).
        discrete, counts = codes.copy(), np.zeros(equal.shape[1], np.int32)
        for k, shares in enumerate(equal.T):
            points = np.hstack([codes[:, owners == k], details[:, k]])
            if shares.sum() >= _FEWEST_PAIRS and np.isfinite(points).all():
                pairs = np.flatnonzero(shares)[:, None] + [0, len(equal)]
                categories = find_categories(points, pairs)
                discrete[:, owners == k] = _evenly_spaced(codes[:, owners == k], categories)
                counts[k] = categories.max() + 1
        return cls(*map(jnp.asarray, (codes, details, discrete, counts)))

    def recognise(self, codes: jax.Array, details: jax.Array, owners: np.ndarray) -> jax.Array:
        """(n, codes): for each code, the remembered image that is most alike in its factor."""
        nearest = []
        for k in range(details.shape[1]):
            known = jnp.hstack([self.codes[:, owners == k], self.details[:, k]])
            seen = jnp.hstack([codes[:, owners == k], details[:, k]])
            nearest.append((jnp.square(known).sum(axis=1) - 2 * seen @ known.T).argmin(axis=1))
        return jnp.stack(nearest, axis=1)[:, owners]

    def look_up(
        self, z: jax.Array, keys: jax.Array, owners: np.ndarray
    ) -> tuple[jax.Array, jax.Array]:
        """The codes and details of the images whose `keys` (M, codes) are nearest `z` (n, codes).

        Each factor is looked up on its own. Images with equal keys are averaged.
        """
        codes, details = jnp.zeros_like(z), []
        for k in range(self.details.shape[1]):
            columns = np.flatnonzero(owners == k)
            distance = jnp.abs(z.T[columns, :, None] - keys.T[columns, None]).sum(axis=0)
            nearest = distance == distance.min(axis=1, keepdims=True)
            weights = nearest / nearest.sum(axis=1, keepdims=True)
            codes = codes.at[:, columns].set(weights @ self.codes[:, columns])
            details.append(weights @ self.details[:, k])
        return codes, jnp.stack(details, axis=1)


def _evenly_spaced(codes: np.ndarray, categories: np.ndarray) -> np.ndarray:
    """(M, c) -> the rank of each image's category by its mean code, scaled to unit variance."""
    sizes = np.bincount(categories)
    means = np.stack([np.bincount(categories, column) / sizes for column in codes.T], axis=1)
    ranks = means.argsort(axis=0).argsort(axis=0)
    return ((ranks - ranks.mean()) / (ranks.std() or 1))[categories]
