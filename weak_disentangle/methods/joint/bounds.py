"""Lower bounds on f-divergences, from a critic's log ratios T = log r.

    D_f ≥ E+[f'(r)] - E-[f*(f'(r))]

"+" marks samples of the ratio's numerator and "-" of its denominator. The bound is tight where r
is the true ratio, whatever f is, so either bound trains a critic to estimate the same T.
"""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

OfLogRatio = Callable[[jax.Array], jax.Array]
KNEE = 10.0


def tempered(t: jax.Array) -> jax.Array:
    """T up to `KNEE`, and logarithmic beyond it, so that exp T grows only linearly.

    The result is just another critic, so the bound still holds; and unlike a clip, it leaves a
    gradient by which a critic that has overshot comes back.
    """
    return jnp.where(t > KNEE, KNEE + jnp.log1p(nn.relu(t - KNEE)), t)


class Divergence(NamedTuple):
    derivative: OfLogRatio  # f'(r)
    conjugate: OfLogRatio  # f*(f'(r))
    log_ratio: OfLogRatio = lambda t: t  # T, from the output of the critic's network.

    def bound(self, plus: jax.Array, minus: jax.Array) -> jax.Array:
        """What a critic maximises, given its T on each side."""
        return self.derivative(plus).mean() - self.conjugate(minus).mean()


BOUNDS = {
    # f(u) = u log u
    "kl": Divergence(lambda t: 1 + t, jnp.exp, tempered),
    # f(u) = u log u - (u + 1) log(u + 1), whose discriminator is D = sigmoid(-T)
    "gan": Divergence(nn.log_sigmoid, nn.softplus),
}

# What the conditionals minimise on their own samples. Only the last is the KL divergence.
GENERATOR_LOSSES: dict[str, OfLogRatio] = {
    "minimax": nn.log_sigmoid,  # A = log(1 - D)
    "non_saturating": nn.softplus,  # B = -log D
    "kl": lambda t: t,  # C = A + B
}
