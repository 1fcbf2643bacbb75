"""The paper's method: a GAN that matches the supervised distribution, and an encoder to invert it.

Each kind of supervision has its own discriminator. They share the generator, so kinds combine.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp

from weak_disentangle.methods.base import Config, Learner, Losses, Method, Network, Task, style_of
from weak_disentangle.networks import discriminators
from weak_disentangle.networks.encoder import Encoder
from weak_disentangle.networks.generator import Generator
from weak_disentangle.supervision.draws import SIDES, Draw, draw_latents
from weak_disentangle.supervision.sampler import Batch


class State(NamedTuple):
    generator: Network
    encoder: Network
    discriminators: dict[str, Network]  # By kind.


@dataclasses.dataclass(frozen=True)
class Gan:
    task: Task
    config: Config

    def learner(self) -> Learner:
        return Learner(self.init, self.step, self.encode, self.generate)

    @property
    def generator(self) -> nn.Module:
        return Generator(style_of(self.config), self.task.image_shape)

    @property
    def encoder(self) -> nn.Module:
        return Encoder(style_of(self.config), len(self.task.owners))

    @property
    def generator_rate(self) -> Any:
        return self.config.optimizer.learning_rate

    @property
    def fast_rate(self) -> Any:
        """The learning rate of the discriminators and the encoder."""
        return self.config.optimizer.learning_rate * self.config.optimizer.multiplier

    def discriminator(self, kind: str) -> nn.Module:
        model = self.config.model
        shape = style_of(self.config), model.width, model.extra_dense, model.head_bias
        if kind == "match":
            return discriminators.MatchDiscriminator(*shape, self.task.sets)
        if kind == "rank":
            return discriminators.RankDiscriminator(*shape, self.config.supervision.ranked)
        return discriminators.LabelDiscriminator(*shape)  # No supervision is an empty label.

    def observed(self, kind: str, draw: Draw) -> tuple[jax.Array, jax.Array]:
        """What a discriminator sees of a draw."""
        x = draw.x.astype(style_of(self.config).dtype)
        if kind == "match":
            return x, draw.which
        if kind == "rank" or (self.task.oracle and self.task.factors):
            return x, draw.y
        return x, jnp.concatenate([draw.y, draw.mask], axis=1)  # Tells "unknown" from "average".

    def init(self, key: jax.Array) -> State:
        task = self.task
        generator_key, encoder_key, key = jax.random.split(key, 3)
        z = jnp.zeros((1, 1, len(task.latent_owners)))
        y = jnp.zeros((1, task.factors))
        judges = {}
        for i, kind in enumerate(task.kinds):
            x = jnp.zeros((SIDES[kind], 1, *task.image_shape))
            draw = Draw(x, jnp.zeros((1, task.factors + 1), bool), y, y > 0, jnp.zeros(1, int))
            judges[kind] = Network.create(
                self.discriminator(kind), jax.random.fold_in(key, i), *self.observed(kind, draw)
            )
        generator = Network.create(self.generator, generator_key, z)
        encoder = Network.create(self.encoder, encoder_key, jnp.zeros((1, *task.image_shape)))
        return self.averaged(State(generator, encoder, judges))

    def averaged(self, state: State) -> State:
        window = self.config.optimizer.average
        generator, encoder = state.generator.averaged(window), state.encoder.averaged(window)
        return State(generator, encoder, state.discriminators)

    def step(self, state: State, real: Batch, key: jax.Array) -> tuple[State, Losses]:
        for kind, draw in real.items():
            chex.assert_shape(draw.x, (SIDES[kind], None, *self.task.image_shape))
        phases: list[Callable[..., Any]] = [self.update_critics, self.update_generator]
        if not {"match", "rank"} & set(real):
            phases.reverse()  # With labels the authors' code updates the generator first.
        losses: Losses = {}
        for phase, phase_key in zip(phases, jax.random.split(key), strict=True):
            state, new = phase(state, real, self.latents(real, phase_key))
            losses |= new
        return self.averaged(state), losses

    def latents(self, real: Batch, key: jax.Array) -> Batch:
        return {
            kind: draw_latents(
                kind, jax.random.fold_in(key, i), real[kind], self.task.latent_owners
            )
            for i, kind in enumerate(self.task.kinds)
        }

    def fakes(self, generator: Network, params: Any, z: Batch) -> tuple[Batch, Network]:
        fake = {}
        for kind in self.task.kinds:
            x, generator = generator.forward(self.generator, params, z[kind].x)
            fake[kind] = z[kind]._replace(x=x)
        return fake, generator

    def update_critics(self, state: State, real: Batch, z: Batch) -> tuple[State, Losses]:
        """The discriminators and the encoder learn from one batch of fakes."""
        fake, generator = self.fakes(state.generator, state.generator.params, z)
        judges, losses = {}, {"discriminator": jnp.zeros(())}
        for kind, judge in state.discriminators.items():
            gradient = jax.grad(self.discriminator_loss, has_aux=True)
            gradients, (judge, loss) = gradient(judge.params, judge, kind, real[kind], fake[kind])
            judges[kind] = judge.descend(gradients, self.fast_rate)
            losses["discriminator"] += loss
        kind = self.task.kinds[0]
        gradients, (encoder, parts) = jax.grad(self.encoder_loss, has_aux=True)(
            state.encoder.params, state.encoder, real, fake[kind].x[0], z[kind].x[0]
        )
        return State(generator, encoder.descend(gradients, self.fast_rate), judges), losses | parts

    def update_generator(self, state: State, real: Batch, z: Batch) -> tuple[State, Losses]:
        gradient = jax.grad(self.generator_loss, has_aux=True)
        gradients, (state, losses) = gradient(state.generator.params, state, real, z)
        generator = state.generator.descend(gradients, self.generator_rate)
        return state._replace(generator=generator), losses

    def discriminator_loss(
        self, params: Any, judge: Network, kind: str, real: Draw, fake: Draw
    ) -> tuple[jax.Array, Any]:
        (x, y), (fake_x, fake_y) = self.observed(kind, real), self.observed(kind, fake)
        both = jnp.concatenate([x, fake_x], axis=1), jnp.concatenate([y, fake_y])
        logits, judge = judge.forward(self.discriminator(kind), params, *both)
        loss = nn.softplus(jnp.repeat(jnp.array([-1.0, 1.0]), len(y)) * logits).mean()
        return loss, (judge, loss)

    def generator_loss(
        self, params: Any, state: State, real: Batch, z: Batch
    ) -> tuple[jax.Array, Any]:
        fake, generator = self.fakes(state.generator, params, z)
        judges, loss = {}, jnp.zeros(())
        for kind, judge in state.discriminators.items():
            seen = self.observed(kind, fake[kind])
            logits, judges[kind] = judge.forward(self.discriminator(kind), judge.params, *seen)
            loss += nn.softplus(-logits).mean()
        total = loss + self.generator_penalty(params, state, real, z)
        return total, (State(generator, state.encoder, judges), {"generator": loss})

    def generator_penalty(self, params: Any, state: State, real: Batch, z: Batch) -> Any:
        """Nothing, in the paper: the generator learns from the discriminators alone."""
        return 0.0

    def encoder_loss(
        self, params: Any, encoder: Network, real: Batch, x: jax.Array, z: jax.Array
    ) -> tuple[jax.Array, Any]:
        """In the paper the encoder sees generated images `x` only, never `real`."""
        (mean, scale), encoder = encoder.forward(self.encoder, params, x)
        loss = negative_log_likelihood(z, mean, scale)
        return loss, (encoder, {"encoder": loss})

    def encode(self, state: State, x: jax.Array) -> jax.Array:
        return state.encoder.apply(self.encoder, x)[0]

    def generate(self, state: State, z: jax.Array) -> jax.Array:
        return state.generator.apply(self.generator, z[None])[0]


def negative_log_likelihood(z: jax.Array, mean: jax.Array, scale: jax.Array) -> jax.Array:
    """-log N(z; mean, scale²), summed over codes. It ignores nuisance, which comes last."""
    return -jax.scipy.stats.norm.logpdf(z[..., : mean.shape[-1]], mean, scale).sum(axis=-1).mean()


METHOD = Method(lambda task, config: Gan(task, config).learner(), matches_distribution=True)
