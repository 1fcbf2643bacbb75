"""KL[Q ‖ P] + KL[P ‖ Q] between the joints P = p*(z) p(x|z) and Q = q*(x) q(z|x).

    reverse    NELBO  = NELL + E_q*(x) KL[q(z|x) ‖ p*(z)]      NELL = E_Q[-log p(x|z)]
    forward    NAPLBO = NELP + E_p*(z) KL[p(x|z) ‖ q*(x)]      NELP = E_P[-log q(z|x)]

Each is the other with x and z exchanged, so both are one function here. The data q* and the prior
p* are known by samples alone, so a critic estimates each KL term.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.scipy import stats

from weak_disentangle.methods.joint.bounds import GENERATOR_LOSSES

Options = Any  # The config's section `joint`.
Critic = Callable[[jax.Array, jax.Array], jax.Array]  # judged (sides, B, ...), given (B, ...) -> T


class Family(NamedTuple):
    """A location-scale family with independent coordinates."""

    noise: Callable[..., jax.Array]  # key, shape
    log_density: Callable[..., jax.Array]  # value, location, scale


FAMILIES = {
    "gaussian": Family(jax.random.normal, stats.norm.logpdf),
    "laplace": Family(jax.random.laplace, stats.laplace.logpdf),
}


class Conditional(NamedTuple):
    """The posterior q(z|x) or the likelihood p(x|z)."""

    family: Family
    parameters: Callable[[jax.Array], tuple[jax.Array, jax.Array]]  # given -> location, scale

    def sample(self, given: jax.Array, key: jax.Array, degenerate: bool) -> jax.Array:
        location, scale = self.parameters(given)
        return location if degenerate else location + scale * self.family.noise(key, location.shape)

    def log_density(self, value: jax.Array, given: jax.Array) -> jax.Array:
        """(B, coordinates)."""
        return self.family.log_density(value, *self.parameters(given)).reshape(len(value), -1)


class Terms(NamedTuple):
    """One direction of the objective."""

    cycle: jax.Array  # NELL or NELP.
    divergence: jax.Array  # The generator's loss, which stands for the KL term.
    drawn: jax.Array  # (B, ...) from the conditional: the critic's "+" samples.

    def loss(self, options: Options) -> jax.Array:
        return options.cycle_weight * self.cycle + options.critic_weight * self.divergence


def direction(
    given: jax.Array,
    there: Conditional,
    back: Conditional,
    critic: Critic,
    key: jax.Array,
    options: Options,
) -> Terms:
    """The reverse terms for (x, posterior, likelihood); the forward ones for (z, the two swapped).

    With degenerate conditionals the noise is gone and the scales stay, as the weights of
    CycleGAN's cycle losses: L2 for Gaussians and L1 for Laplace distributions.
    """
    drawn = there.sample(given, key, options.degenerate)
    surprise = -back.log_density(given, drawn)
    cycle = surprise.mean() if options.per_coordinate else surprise.sum(axis=1).mean()
    divergence = GENERATOR_LOSSES[options.generator_loss](critic(drawn[None], given)).mean()
    return Terms(cycle, divergence, drawn)


def exact_critic(posterior: Conditional, log_prior: Callable[[jax.Array], jax.Array]) -> Critic:
    """log q(z|x) - log p*(z), for a prior whose density is known. The NELBO is then a VAE's."""
    return lambda z, x: (posterior.log_density(z[0], x).sum(axis=1) - log_prior(z[0]))[None]
