"""The paper's GAN with an encoder that also learns from the real pairs, and that encoder alone."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from optax import Params

from weak_disentangle.errors import UserError
from weak_disentangle.methods import guidance
from weak_disentangle.methods.base import Config, Learner, Losses, Method, Task
from weak_disentangle.methods.gan import (
    Gan,
    GanState,
    Tuning,
    fast_rate,
    needs_pixels,
    negative_log_likelihood,
)
from weak_disentangle.methods.network import Network, style_of
from weak_disentangle.networks.encoder import Encoder, are_features
from weak_disentangle.networks.layers import Scalar
from weak_disentangle.supervision.sampler import Batch

_GENERATOR = {"reconstruction": 3000.0, "generator_multiplier": 5.0}
OPTIONS = {"guided": guidance.WEIGHTS | _GENERATOR | {"inverse": 0.1, "gain": 3.0}}
_LIMITS = {f"guided.{name}": (0, math.inf) for name in OPTIONS["guided"]}


def _encoder(config: Config, codes: int) -> nn.Module:
    return Encoder(style_of(config), codes, config.guided.gain, config.model.encoder)


class Guided(Gan):
    @property
    def tuning(self) -> Tuning:
        """Its weights were chosen with the paper's networks."""
        return Tuning()

    @property
    def encoder(self) -> nn.Module:
        """It infers the nuisance too, without which no real image could be reconstructed."""
        return _encoder(self.config, len(self.task.latent_owners))

    @property
    def generator_rate(self) -> Scalar:
        """Pairs put a factor's values in any order, so its image is a jagged function of a code."""
        return self.config.optimizer.learning_rate * self.config.guided.generator_multiplier

    def encoder_loss(
        self, params: Params, encoder: Network, real: Batch, x: jax.Array, z: jax.Array
    ) -> tuple[jax.Array, tuple[Network, Losses]]:
        images = jnp.concatenate([x, guidance.stack_images(real).astype(x.dtype)])
        (mean, scale), encoder = encoder.forward(self.encoder, params, images)
        inverse = negative_log_likelihood(z, mean[: len(x)], scale[: len(x)])
        loss, terms = guidance.guide(real, mean[len(x) :], self.task.owners, self.config.guided)
        loss = self.config.guided.inverse * guidance.capped(inverse) + loss
        return loss, (encoder, terms | {"encoder": inverse})

    def generator_penalty(self, params: Params, state: GanState, real: Batch, z: Batch) -> Scalar:
        """The generator must turn a real image's codes back into it: Tiao et al.'s NELL.

        Their other cycle, NELP, does not serve: the generator learns to fool the encoder.
        """
        kind = "match" if "match" in real else self.task.kinds[-1]
        draw, variables = real[kind], state.encoder.variables
        if kind == "match":
            both, _ = self.encoder.apply(variables, guidance.stack_images({kind: draw}))
            both = both.reshape(*draw.x.shape[:2], -1)  # (2, B, latents)
            codes = guidance.borrow_shared(both, draw.mask, self.task.latent_owners)
        else:
            codes, _ = self.encoder.apply(variables, draw.x[0])
        # A discrete factor's codes lie in clusters. Jitter makes the generator fill the gaps.
        jittered = codes + 0.05 * z[kind].x[0]
        again, _ = state.generator.forward(self.generator, params, jittered[None])
        return self.config.guided.reconstruction * jnp.square(again - draw.x[:1]).mean()


def encoder_only(task: Task, config: Config) -> Learner:
    module, window = _encoder(config, len(task.owners)), config.optimizer.average

    def init(key: jax.Array) -> Network:
        return Network.create(module, key, jnp.zeros((1, *task.image_shape))).averaged(window)

    def step(encoder: Network, real: Batch, key: jax.Array) -> tuple[Network, Losses]:
        def loss(params: Params) -> tuple[Scalar, tuple[Network, Losses]]:
            (codes, _), moved = encoder.forward(module, params, guidance.stack_images(real))
            total, terms = guidance.guide(real, codes, task.owners, config.guided)
            return total, (moved, terms)

        gradients, (moved, terms) = jax.grad(loss, has_aux=True)(encoder.params)
        return moved.descend(gradients, fast_rate(config)).averaged(window), terms

    return Learner(init, step, lambda encoder, x: encoder.apply(module, x)[0])


def needs_supervision(task: Task, config: Config) -> None:
    if task.kinds == ("none",):
        raise UserError(f"The method {config.method} learns from pairs or labels, and has none.")


def _check_encoder_only(task: Task, config: Config) -> None:
    needs_supervision(task, config)
    if are_features(task.image_shape) and (body := config.model.encoder) not in (None, "dense"):
        raise UserError(f"model.encoder={body} reads pixels. With features, leave it unset.")


GUIDED = Method(
    lambda task, config: Guided(task, config).learner(),
    OPTIONS,
    limits=_LIMITS,
    matches_distribution=True,
    check=needs_pixels,
)
ENCODER_ONLY = Method(encoder_only, OPTIONS, limits=_LIMITS, check=_check_encoder_only)
