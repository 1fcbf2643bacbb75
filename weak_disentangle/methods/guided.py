"""The paper's GAN with an encoder that also learns from the real pairs, and that encoder alone."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from weak_disentangle.errors import UserError
from weak_disentangle.methods import guidance
from weak_disentangle.methods.base import Config, Learner, Losses, Method, Network, Task, style_of
from weak_disentangle.methods.gan import Gan, State, negative_log_likelihood
from weak_disentangle.networks.encoder import Encoder
from weak_disentangle.supervision.sampler import Batch

_GENERATOR = {"reconstruction": 3000.0, "generator_multiplier": 5.0}
OPTIONS = {"guided": guidance.WEIGHTS | _GENERATOR | {"inverse": 0.1, "gain": 3.0}}


class Guided(Gan):
    @property
    def encoder(self) -> nn.Module:
        """It infers the nuisance too, without which no real image could be reconstructed."""
        return Encoder(style_of(self.config), len(self.task.latent_owners), self.config.guided.gain)

    @property
    def generator_rate(self) -> Any:
        """Pairs put a factor's values in any order, so its image is a jagged function of a code."""
        return self.config.optimizer.learning_rate * self.config.guided.generator_multiplier

    def encoder_loss(
        self, params: Any, encoder: Network, real: Batch, x: jax.Array, z: jax.Array
    ) -> tuple[jax.Array, Any]:
        images = jnp.concatenate([x, guidance.stack_images(real).astype(x.dtype)])
        (mean, scale), encoder = encoder.forward(self.encoder, params, images)
        inverse = negative_log_likelihood(z, mean[: len(x)], scale[: len(x)])
        loss, terms = guidance.guide(real, mean[len(x) :], self.task.owners, self.config.guided)
        loss = self.config.guided.inverse * guidance.capped(inverse) + loss
        return loss, (encoder, terms | {"encoder": inverse})

    def generator_penalty(self, params: Any, state: State, real: Batch, z: Batch) -> Any:
        """The generator must turn a real image's codes back into it: Tiao et al.'s NELL.

        Their other cycle, NELP, does not serve: the generator learns to fool the encoder.
        """
        kind = "match" if "match" in real else self.task.kinds[-1]
        x = real[kind].x[:1]
        if kind == "match":
            both, _ = self.encoder.apply(state.encoder.variables, jnp.concatenate(real[kind].x))
            both = both.reshape(2, -1, both.shape[-1])
            codes = guidance.borrow_shared(both, real[kind].mask, self.task.latent_owners)[None]
        else:
            codes, _ = self.encoder.apply(state.encoder.variables, x[0])
            codes = codes[None]
        # A discrete factor's codes lie in clusters. Jitter makes the generator fill the gaps.
        again, _ = state.generator.forward(self.generator, params, codes + 0.05 * z[kind].x[:1])
        return self.config.guided.reconstruction * jnp.square(again - x).mean()

    def encode(self, state: State, x: jax.Array) -> jax.Array:
        return super().encode(state, x)[:, : len(self.task.owners)]


def encoder_only(task: Task, config: Config) -> Learner:
    module = Encoder(style_of(config), len(task.owners), config.guided.gain)
    window = config.optimizer.average

    def init(key: jax.Array) -> Network:
        return Network.create(module, key, jnp.zeros((1, *task.image_shape))).averaged(window)

    def step(encoder: Network, real: Batch, key: jax.Array) -> tuple[Network, Losses]:
        def loss(params: Any) -> tuple[jax.Array, Any]:
            (codes, _), moved = encoder.forward(module, params, guidance.stack_images(real))
            total, terms = guidance.guide(real, codes, task.owners, config.guided)
            return total, (moved, terms)

        gradients, (moved, terms) = jax.grad(loss, has_aux=True)(encoder.params)
        rate = config.optimizer.learning_rate * config.optimizer.multiplier
        return moved.descend(gradients, rate).averaged(window), terms

    return Learner(init, step, lambda encoder, x: encoder.apply(module, x)[0])


def _needs_supervision(task: Task, config: Config) -> None:
    if task.kinds == ("none",):
        raise UserError(f"The method {config.method} learns from pairs or labels, and has none.")


GUIDED = Method(
    lambda task, config: Guided(task, config).learner(), OPTIONS, matches_distribution=True
)
ENCODER_ONLY = Method(encoder_only, OPTIONS, check=_needs_supervision)
