"""The paper's GAN with an encoder that also learns from the real pairs, and that encoder alone."""

from typing import Any

import jax
import jax.numpy as jnp

from weak_disentangle.errors import UserError
from weak_disentangle.methods import guidance
from weak_disentangle.methods.base import Config, Learner, Losses, Method, Network, Task
from weak_disentangle.methods.gan import Gan, State, negative_log_likelihood
from weak_disentangle.supervision.sampler import Batch

OPTIONS = {"guided": guidance.WEIGHTS | {"generator": 0.1, "inverse": 1.0}}


class Guided(Gan):
    def encoder_loss(
        self, params: Any, encoder: Network, real: Batch, x: jax.Array, z: jax.Array
    ) -> tuple[jax.Array, Any]:
        images = jnp.concatenate([x, guidance.stack_images(real).astype(x.dtype)])
        (mean, scale), encoder = encoder.forward(self.encoder, params, images)
        inverse = negative_log_likelihood(z, mean[: len(x)], scale[: len(x)])
        loss, terms = guidance.guide(real, mean[len(x) :], self.task.owners, self.config.guided)
        return self.config.guided.inverse * inverse + loss, (encoder, terms | {"encoder": inverse})

    def generator_penalty(self, state: State, fake: Batch, z: Batch) -> Any:
        """Tiao et al.'s NELP: the generator must make images whose codes are their latents."""
        kind = self.task.kinds[0]
        mean, scale = self.encoder.apply(state.encoder.variables, fake[kind].x[0])
        return self.config.guided.generator * negative_log_likelihood(z[kind].x[0], mean, scale)


def encoder_only(task: Task, config: Config) -> Learner:
    module, window = Gan(task, config).encoder, config.optimizer.average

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
