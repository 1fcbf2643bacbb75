"""Losses that teach an encoder from the real examples directly. See docs/methods.md."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from weak_disentangle.datasets.groups import Array
from weak_disentangle.methods.base import Config, Losses
from weak_disentangle.networks.layers import Scalar
from weak_disentangle.supervision.draws import Draw
from weak_disentangle.supervision.sampler import Batch

WEIGHTS = {
    "rank": 10.0,
    "label": 10.0,
    "contrast": 3.0,
    "consistency": 5.0,
    "variance": 5.0,
    "independence": 5.0,
}


def stack_images(real: Batch) -> jax.Array:
    """Every image of every kind, (n, H, W, C), so that the encoder makes one pass."""
    return jnp.concatenate([draw.x.reshape(-1, *draw.x.shape[2:]) for draw in real.values()])


def guide(
    real: Batch, codes: jax.Array, owners: tuple[int, ...], weights: Config
) -> tuple[Scalar, Losses]:
    """The weighted loss and its terms, given the `codes` of `stack_images(real)`.

    Each term takes a `Draw` with codes (sides, B, codes) in the place of images, and with a column
    of `mask`, `y` and `tied` for each code.
    """
    chex.assert_shape(
        codes, (sum(draw.x.shape[0] * draw.x.shape[1] for draw in real.values()), None)
    )
    named = np.array([owner for owner in owners if owner >= 0], int)
    codes = codes[:, : len(named)]  # No pair says anything of a spare code.
    terms = spread(codes)
    start = 0
    for kind, draw in real.items():
        sides, batch = draw.x.shape[:2]
        e = codes[start : start + sides * batch].reshape(sides, batch, -1)
        start += sides * batch
        per_code = Draw(e, draw.mask[:, named], draw.y[:, named], draw.tied[:, named], draw.which)
        if kind == "rank":
            terms["rank"] = rank_loss(per_code)
        elif kind == "label":
            terms["label"] = label_loss(per_code)
        elif kind == "match":
            terms |= {"contrast": contrast(per_code), "consistency": inconsistency(per_code)}
    return sum(getattr(weights, name) * term for name, term in terms.items()), terms


def rank_loss(pairs: Draw) -> jax.Array:
    """Logistic loss of each ranked code's order. Ties are left out."""
    a, b = pairs.x
    losses = nn.softplus(-4 * pairs.y * (a - b))
    return losses.sum(axis=1, where=pairs.mask & ~pairs.tied).mean()


def label_loss(labelled: Draw) -> jax.Array:
    return jnp.square(labelled.x[0] - labelled.y).sum(axis=1, where=labelled.mask).mean()


def contrast(pairs: Draw) -> jax.Array:
    """Cross-entropy of finding each image's partner in the batch, by their shared codes."""
    a, b = pairs.x
    distances = jnp.square(a[:, None] - b[None]).sum(axis=-1, where=pairs.mask[:, None])  # (B, B)
    return -jnp.diagonal(nn.log_softmax(-5 * distances)).mean()


def inconsistency(pairs: Draw) -> jax.Array:
    """Σ_k log(ρ_k + 0.05), where ρ_k is the batch's estimate of 1 - c(k)."""
    a, b = pairs.x
    sharing = pairs.mask.sum(axis=0)
    within = jnp.square(a - b).sum(axis=0, where=pairs.mask) / jnp.maximum(sharing, 1)
    rho = within / (2 * jnp.concatenate([a, b]).var(axis=0) + 1e-6)
    return jnp.log(rho + 0.05).sum(where=sharing > 0)


def spread(codes: jax.Array) -> Losses:
    """Keeps codes from collapsing, or copying each other. Together: 2 KL from N(0, I)."""
    mean = codes.mean(axis=0)
    centred = codes - mean
    variance = jnp.square(centred).mean(axis=0) + 1e-6
    unit = centred * jax.lax.rsqrt(variance)
    correlation = unit.T @ unit / len(codes) + 1e-4 * jnp.eye(len(variance))
    return {
        "variance": (jnp.square(mean) + variance - 1 - jnp.log(variance)).sum(),
        "independence": -2 * jnp.log(jnp.diagonal(jnp.linalg.cholesky(correlation))).sum(),
    }


def borrow_shared(codes: jax.Array, mask: Array, owners: tuple[int, ...]) -> jax.Array:
    """A pair's codes (2, B, L) -> the first's (B, L), with each shared factor's from the second.

    Given an image's own codes, a generator reads one factor from faint traces in another's code.
    The partner's code has the wrong traces.
    """
    chex.assert_shape(codes, (2, len(mask), len(owners)))
    owner = np.array(owners)
    return jnp.where(mask[:, owner] & (owner >= 0), codes[1], codes[0])


def capped(loss: jax.Array, limit: float = 100.0) -> jax.Array:
    """`loss`, scaled down with its gradient so that it stays within `limit`.

    Early on, a likelihood's scale can pass near 0. Adam remembers that one gradient, and stalls.
    """
    return loss * jax.lax.stop_gradient(limit / jnp.maximum(loss, limit))
