"""The paper's method: a GAN that matches the supervised distribution, and an encoder to invert it.

An example is what the supervision shows: an image with its labels, a match pair with the set that
it shares, or a pair with its order. A fake example is the same draw, made from latents z ~ N(0, I)
and the generator g. With D the discriminator's logit and e the encoder, each network descends

    discriminator   ½ E_real softplus(-D) + ½ E_fake softplus(D)
    generator       E_fake softplus(-D)                            the non-saturating loss
    encoder         E_z -log N(z; e_mean(g(z)), e_scale(g(z))²)    with no gradient to g

Each kind of supervision has its own discriminator, and the generator's losses against them add up.
"""

import dataclasses
import math
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from optax import Params

from weak_disentangle.datasets.groups import Array
from weak_disentangle.errors import UserError
from weak_disentangle.methods.base import Config, Learner, Losses, Method, Task
from weak_disentangle.methods.inversion import fit_nuisance
from weak_disentangle.methods.network import Network, style_of
from weak_disentangle.networks import discriminators
from weak_disentangle.networks.encoder import Encoder, are_features
from weak_disentangle.networks.generator import Generator
from weak_disentangle.networks.layers import Scalar, Style
from weak_disentangle.supervision.draws import SIDES, Draw, draw_latents
from weak_disentangle.supervision.sampler import Batch


class Tuning(NamedTuple):
    """The section `gan`, which speeds up small networks. These defaults are the paper's."""

    centred: bool = False  # Every network works on images less the mean of the real ones.
    differences: bool = False  # The match discriminator reads a pair's sum and difference.
    embedding_scale: Scalar = 1.0  # Of the start of that discriminator's embedding.
    # These multiply outputs, which spectral normalisation keeps from following faint changes.
    match_gain: Scalar = 1.0
    encoder_gain: Scalar = 1.0
    # Nuisance latents, where only some factors are ranked. A small generator needs them to draw
    # every mixture of the others, and the encoder errs on real images that it never drew.
    spare_latents: int = 0


class GanState(NamedTuple):
    generator: Network
    encoder: Network
    discriminators: dict[str, Network]  # By kind.


@dataclasses.dataclass(frozen=True)
class Gan:
    task: Task
    config: Config

    def learner(self) -> Learner:
        return Learner(self.init, self.step, self.encode, self.generate, infer=self.infer)

    @property
    def tuning(self) -> Tuning:
        return Tuning(**vars(self.config.gan))

    @property
    def style(self) -> Style:
        return style_of(self.config)._replace(centred=self.tuning.centred)

    @property
    def generator(self) -> nn.Module:
        return Generator(self.style, self.task.image_shape)

    @property
    def encoder(self) -> nn.Module:
        codes, body = len(self.task.owners), self.config.model.encoder
        return Encoder(self.style, codes, self.tuning.encoder_gain, body)

    @property
    def generator_rate(self) -> Scalar:
        return self.config.optimizer.learning_rate

    def discriminator(self, kind: str) -> nn.Module:
        model, tuning = self.config.model, self.tuning
        shape = self.style, model.width, model.extra_dense, model.head_bias
        if kind == "match":
            return discriminators.MatchDiscriminator(
                *shape,
                sets=self.task.sets,
                supervised=self.config.supervision.matched,
                differences=tuning.differences,
                embedding_scale=tuning.embedding_scale,
                gain=tuning.match_gain,
            )
        if kind == "rank":
            return discriminators.RankDiscriminator(*shape, self.config.supervision.ranked)
        return discriminators.LabelDiscriminator(*shape)  # No supervision is an empty label.

    def observed(self, kind: str, draw: Draw) -> tuple[Array, Array]:
        """What a discriminator sees of a draw: its images, and what is said about them."""
        chex.assert_shape(draw.x, (SIDES[kind], len(draw.y), *self.task.image_shape))
        x = draw.x.astype(self.style.dtype)
        if kind == "match":
            return x, draw.which
        if kind == "rank" or (self.task.oracle and self.task.factors):
            return x, draw.y
        return x, jnp.concatenate([draw.y, draw.mask], axis=1)  # Tells "unknown" from "average".

    def init(self, key: jax.Array) -> GanState:
        task = self.task
        generator_key, encoder_key, key = jax.random.split(key, 3)
        z = jnp.zeros((1, 1, len(task.latent_owners)))
        y = jnp.zeros((1, task.factors))
        by_kind = {}
        for i, kind in enumerate(task.kinds):
            x = jnp.zeros((SIDES[kind], 1, *task.image_shape))
            draw = Draw(x, jnp.zeros((1, task.factors + 1), bool), y, y > 0, jnp.zeros(1, int))
            by_kind[kind] = Network.create(
                self.discriminator(kind), jax.random.fold_in(key, i), *self.observed(kind, draw)
            )
        generator = Network.create(self.generator, generator_key, z)
        encoder = Network.create(self.encoder, encoder_key, jnp.zeros((1, *task.image_shape)))
        return self.averaged(GanState(generator, encoder, by_kind))

    def averaged(self, state: GanState) -> GanState:
        window = self.config.optimizer.average
        generator, encoder = state.generator.averaged(window), state.encoder.averaged(window)
        return GanState(generator, encoder, state.discriminators)

    def centred_on(self, state: GanState, mean: Array) -> GanState:
        by_kind = {kind: one.centred_on(mean) for kind, one in state.discriminators.items()}
        return GanState(state.generator.centred_on(mean), state.encoder.centred_on(mean), by_kind)

    def step(self, state: GanState, real: Batch, key: jax.Array) -> tuple[GanState, Losses]:
        """Two phases, each on latents of its own."""
        if self.tuning.centred:
            state = self.centred_on(state, real[self.task.kinds[0]].x.mean(axis=(0, 1)))
        phases = [self.update_discriminators_and_encoder, self.update_generator]
        if not {"match", "rank"} & set(real):
            phases.reverse()  # With labels the authors' code updates the generator first.
        losses: Losses = {}
        for phase, phase_key in zip(phases, jax.random.split(key), strict=True):
            state, new = phase(state, real, self.latents(real, phase_key))
            losses |= new
        return self.averaged(state), losses

    def latents(self, real: Batch, key: jax.Array) -> Batch:
        """For each kind, z (sides, B, latents), supervised as the real examples are."""
        return {
            kind: draw_latents(
                kind, jax.random.fold_in(key, i), real[kind], self.task.latent_owners
            )
            for i, kind in enumerate(self.task.kinds)
        }

    def fakes(self, generator: Network, params: Params, z: Batch) -> tuple[Batch, Network]:
        fake = {}
        for kind in self.task.kinds:
            x, generator = generator.forward(self.generator, params, z[kind].x)
            fake[kind] = z[kind]._replace(x=x)
        return fake, generator

    def update_discriminators_and_encoder(
        self, state: GanState, real: Batch, z: Batch
    ) -> tuple[GanState, Losses]:
        """They all learn from one batch of fakes. The encoder takes the first kind's first side."""
        fake, generator = self.fakes(state.generator, state.generator.params, z)
        rate, by_kind, total = fast_rate(self.config), {}, jnp.zeros(())
        for kind, discriminator in state.discriminators.items():
            gradient = jax.value_and_grad(self.discriminator_loss, has_aux=True)
            (loss, discriminator), gradients = gradient(
                discriminator.params, discriminator, kind, real[kind], fake[kind]
            )
            by_kind[kind] = discriminator.descend(gradients, rate)
            total += loss
        kind = self.task.kinds[0]
        gradients, (encoder, losses) = jax.grad(self.encoder_loss, has_aux=True)(
            state.encoder.params, state.encoder, real, fake[kind].x[0], z[kind].x[0]
        )
        state = GanState(generator, encoder.descend(gradients, rate), by_kind)
        return state, {"discriminator": total} | losses

    def update_generator(self, state: GanState, real: Batch, z: Batch) -> tuple[GanState, Losses]:
        gradient = jax.grad(self.generator_loss, has_aux=True)
        gradients, (state, losses) = gradient(state.generator.params, state, real, z)
        generator = state.generator.descend(gradients, self.generator_rate)
        return state._replace(generator=generator), losses

    def discriminator_loss(
        self, params: Params, discriminator: Network, kind: str, real: Draw, fake: Draw
    ) -> tuple[jax.Array, Network]:
        (x, y), (fake_x, fake_y) = self.observed(kind, real), self.observed(kind, fake)
        both = jnp.concatenate([x, fake_x], axis=1), jnp.concatenate([y, fake_y])
        logits, discriminator = discriminator.forward(self.discriminator(kind), params, *both)
        chex.assert_shape(logits, (2 * len(y),))
        is_real = jnp.arange(len(logits)) < len(y)
        return nn.softplus(jnp.where(is_real, -logits, logits)).mean(), discriminator

    def generator_loss(
        self, params: Params, state: GanState, real: Batch, z: Batch
    ) -> tuple[jax.Array, tuple[GanState, Losses]]:
        fake, generator = self.fakes(state.generator, params, z)
        by_kind, loss = {}, jnp.zeros(())
        for kind, discriminator in state.discriminators.items():
            logits, by_kind[kind] = discriminator.forward(
                self.discriminator(kind), discriminator.params, *self.observed(kind, fake[kind])
            )
            loss += nn.softplus(-logits).mean()
        total = loss + self.generator_penalty(params, state, real, z)
        return total, (GanState(generator, state.encoder, by_kind), {"generator": loss})

    def generator_penalty(self, params: Params, state: GanState, real: Batch, z: Batch) -> Scalar:
        """Nothing, in the paper: the generator learns from the discriminators alone."""
        return 0.0

    def encoder_loss(
        self, params: Params, encoder: Network, real: Batch, x: jax.Array, z: jax.Array
    ) -> tuple[jax.Array, tuple[Network, Losses]]:
        """In the paper the encoder sees generated images x = g(z) only, never `real`."""
        (mean, scale), encoder = encoder.forward(self.encoder, params, x)
        loss = negative_log_likelihood(z, mean, scale)
        return loss, (encoder, {"encoder": loss})

    def encode(self, state: GanState, x: jax.Array) -> jax.Array:
        """Images (n, H, W, C) -> (n, codes)."""
        mean, _ = state.encoder.apply(self.encoder, x)
        return mean[:, : len(self.task.owners)]

    def generate(self, state: GanState, z: jax.Array) -> jax.Array:
        """Latents (n, latents) -> images (n, H, W, C). Nuisance that is left out is 0."""
        if z.shape[-1] == len(self.task.owners):
            z = jnp.pad(z, [(0, 0), (0, self.task.nuisance_latents)])
        chex.assert_shape(z, (None, len(self.task.latent_owners)))
        return state.generator.apply(self.generator, z[None])[0]

    def infer(self, state: GanState, x: jax.Array) -> jax.Array:
        """Images -> (n, latents). The nuisance that the encoder does not give is searched for."""
        known, _ = state.encoder.apply(self.encoder, x)
        missing = len(self.task.latent_owners) - known.shape[1]
        if not missing:
            return known
        return fit_nuisance(lambda z: self.generate(state, z), x, known, missing)


def fast_rate(config: Config) -> Scalar:
    """The learning rate of the discriminators and the encoder."""
    return config.optimizer.learning_rate * config.optimizer.multiplier


def negative_log_likelihood(z: jax.Array, mean: jax.Array, scale: jax.Array) -> jax.Array:
    """-log N(z; mean, scale²), summed over codes. It ignores nuisance, which comes last."""
    z = z[:, : mean.shape[1]]
    chex.assert_equal_shape([z, mean, scale])  # (B, codes)
    return -jax.scipy.stats.norm.logpdf(z, mean, scale).sum(axis=1).mean()


def needs_pixels(task: Task, config: Config) -> None:
    if are_features(task.image_shape):
        raise UserError(
            f"The method {config.method} makes images, so it cannot learn from features. "
            "Use probe or encoder_only, or leave backbone and features unset."
        )


METHOD = Method(
    lambda task, config: Gan(task, config).learner(),
    {"gan": {name: type(value) for name, value in Tuning()._asdict().items()}},  # By preset.
    matches_distribution=True,
    check=needs_pixels,
    limits={f"gan.{x}": (0, math.inf) for x in ("embedding_scale", "match_gain", "encoder_gain")}
    | {"gan.spare_latents": (0, 256)},
)
