"""How `direct` trains, and what a trained model computes. See docs/direct.md."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from weak_disentangle.datasets.groups import Array
from weak_disentangle.methods import guidance, vae
from weak_disentangle.methods.base import Config, Learner, Losses, Task
from weak_disentangle.methods.direct import losses
from weak_disentangle.methods.direct.codebook import REMEMBERED_PAIRS, Codebook, Memory
from weak_disentangle.methods.network import Network, style_of
from weak_disentangle.networks.decoder import WindowDecoder
from weak_disentangle.networks.direct import ImageDescription, Reader, Reading
from weak_disentangle.supervision.sampler import Batch

_HIDDEN = 256
_CODE_JITTER, _DETAIL_JITTER = 0.02, 0.05  # So that the decoder does not rely on faint traces.


class Coverage(NamedTuple):
    """What the examples so far have been about."""

    apart: jax.Array  # (K, K + 1) bool: a pair has shared factor i and not j. Nuisance is last.
    ordered: jax.Array  # (K,) bool: ranked or labelled.

    def after(self, real: Batch) -> "Coverage":
        apart, ordered = self
        for kind, draw in real.items():
            if kind == "match":
                apart |= (draw.mask[:, :-1, None] & ~draw.mask[:, None]).any(axis=0)
            else:
                ordered |= draw.mask[:, :-1].any(axis=0)
        return Coverage(apart, ordered)

    def isolated(self, nuisance: bool) -> jax.Array:
        """(K,) bool: the shared sets intersect in this factor alone, so its details are its own."""
        factors = len(self.apart)
        others = np.arange(factors)[:, None] != np.arange(factors + 1)
        others[:, -1] = nuisance
        return self.apart.any(axis=1) & (self.apart | ~others).all(axis=1)


class DirectState(NamedTuple):
    encoder: Network
    decoder: Network
    coverage: Coverage
    memory: Memory


class Settled(NamedTuple):
    """A model that is ready for use."""

    encoder: Network
    decoder: Network
    isolated: jax.Array  # (K,) bool
    codebook: Codebook


def learning_rate(progress: jax.Array) -> jax.Array:
    """A share of the peak: up over 3% of the steps, and down to 0 over the last 80%."""
    return jnp.clip(jnp.minimum(progress / 0.03, (1 - progress) / 0.8), 0, 1)


@dataclasses.dataclass(frozen=True)
class Direct:
    task: Task
    config: Config

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """The factor of each code that has one. Spare codes and nuisance are the residual."""
        return np.array([owner for owner in self.task.owners if owner >= 0])

    @property
    def remembered(self) -> int:
        """How many examples of each kind a step adds to the memory."""
        return min(self.config.batch_size, REMEMBERED_PAIRS // len(self.task.kinds))

    @property
    def encoder(self) -> Reader:
        model, codes = self.config.model, len(self.owners)
        return Reader(
            style_of(self.config),
            body=model.encoder or "attention",
            hidden=_HIDDEN * model.width,
            codes=codes,
            details=(self.task.factors, self.config.direct.details),
            residual=len(self.task.latent_owners) - codes,
        )

    @property
    def decoder(self) -> WindowDecoder:
        return WindowDecoder(self.task.image_shape, self.config.model.width)

    def learner(self) -> Learner:
        return Learner(
            self.init,
            self.step,
            self.classify if self.config.direct.discrete else self.encode,
            self.generate,
            self.infer,
            classify=self.classify,
        )

    def init(self, key: jax.Array) -> DirectState:
        first, second = jax.random.split(key)
        factors, x = self.task.factors, jnp.zeros((1, *self.task.image_shape))
        encoder = Network.create(self.encoder, first, x)
        shapes = jax.eval_shape(lambda: encoder.apply(self.encoder, x).description)
        decoder = Network.create(self.decoder, second, *map(jnp.zeros_like, shapes))
        pairs = len(self.task.kinds) * self.remembered
        memory = Memory.empty(pairs, len(self.owners), factors, self.config.direct.details)
        coverage = Coverage(jnp.zeros((factors, factors + 1), bool), jnp.zeros(factors, bool))
        return DirectState(encoder, decoder, coverage, memory)

    def step(self, state: DirectState, real: Batch, key: jax.Array) -> tuple[DirectState, Losses]:
        state = state._replace(coverage=state.coverage.after(real))
        params = state.encoder.params, state.decoder.params
        gradients, (encoder, seen, terms) = jax.grad(self.loss, has_aux=True)(
            params, state, real, key
        )
        done, options = state.encoder.moments.count, self.config.direct
        share = learning_rate((done + 0.5) / self.config.steps)
        rate = self.config.optimizer.learning_rate * share
        # The encoder comes to rest sooner, so that the decoder and the memory can catch up.
        encoder_rate = rate * options.encoder_multiplier * jnp.sqrt(share)
        return state._replace(
            encoder=encoder.descend(gradients[0], encoder_rate, beta1=0.9),
            decoder=state.decoder.descend(gradients[1], rate * options.decoder_multiplier, 0.9),
            memory=state.memory.add(done, *_as_pairs(real, seen, self.remembered)),
        ), terms

    def loss(
        self,
        params: tuple[optax.Params, optax.Params],
        state: DirectState,
        real: Batch,
        key: jax.Array,
    ) -> tuple[jax.Array, tuple[Network, dict[str, Reading], Losses]]:
        weights, images = self.config.direct, guidance.stack_images(real)
        reading, encoder = state.encoder.forward(self.encoder, params[0], images)
        total, terms = guidance.guide(real, reading.description.codes, self.task.owners, weights)
        isolated = self._isolated(state)
        reading = reading._replace(description=_only_details_of(isolated, reading.description))
        seen = _by_kind(reading, real)
        own, misplacement = self._decoding(params[1], state, real, seen, key)
        if "match" in real:
            pairs, shared = seen["match"].description, jnp.asarray(real["match"].mask)[:, :-1]
            own["which"] = losses.which_changed(pairs.codes, shared[:, self.owners])
            own["detail"] = losses.detail_loss(pairs.details, shared).sum()
        total += sum(getattr(weights, name) * term for name, term in own.items())
        return total + misplacement, (encoder, seen, terms | own)

    def _decoding(
        self,
        params: optax.Params,
        state: DirectState,
        real: Batch,
        seen: dict[str, Reading],
        key: jax.Array,
    ) -> tuple[Losses, jax.Array]:
        """The terms of reconstructing B first images, drawn evenly from the kinds.

        Also the loss that puts the decoder's window where the encoder looked.
        """
        count = -(-self.config.batch_size // len(real))
        chosen = [
            (draw.x[0], self._first_of(seen[kind], draw.mask if kind == "match" else None))
            for kind, draw in real.items()
        ]
        x, reading = jax.tree.map(lambda *xs: jnp.concatenate([x[:count] for x in xs]), *chosen)
        codes, details, residual = reading.description
        # Where supervision settles what a code means, reconstruction would only make it leak.
        settled = (self._isolated(state) | state.coverage.ordered)[self.owners]
        codes = jnp.where(settled, jax.lax.stop_gradient(codes), codes)
        noise = optax.tree.random_like(key, reading.description)
        noisy = (
            codes + _CODE_JITTER * noise.codes,
            details + _DETAIL_JITTER * noise.details,
            residual + jnp.exp(reading.log_variance / 2) * noise.residual,
        )
        (painted, centre), _ = state.decoder.forward(self.decoder, params, *noisy)
        terms = {"reconstruction": losses.clipped_error(painted, x)}
        if residual.shape[1]:
            terms["kl"] = vae.kl_from_prior(vae.Gaussian(residual, reading.log_variance))
        return terms, jnp.square(centre - jax.lax.stop_gradient(reading.centre)).mean()

    def _first_of(self, sides: Reading, mask: "Array | None") -> Reading:
        """The first image's reading, but with the partner's for all that `mask` (B, K + 1) shares.

        The decoder is so trained on just what an edit gives it: parts of different images.
        """
        if mask is None:
            return jax.tree.map(lambda x: x[0], sides)
        shared = jnp.asarray(mask)
        nuisance = shared[:, -1:]
        borrowed = ImageDescription(shared[:, self.owners], shared[:, :-1, None], nuisance)
        masks = Reading(borrowed, nuisance, centre=jnp.array(False))
        return jax.tree.map(lambda borrow, x: jnp.where(borrow, x[1], x[0]), masks, sides)

    def _isolated(self, state: DirectState) -> jax.Array:
        return state.coverage.isolated(self.task.nuisance_latents > 0)

    def settle(self, state: DirectState) -> Settled:
        codebook = Codebook.of(state.memory, int(state.encoder.moments.count), self.owners)
        return Settled(state.encoder, state.decoder, self._isolated(state), codebook)

    def encode(self, model: Settled, x: jax.Array) -> jax.Array:
        seen = self._describe(model, x)
        return jnp.hstack([seen.codes, seen.residual])[:, : len(self.task.owners)]

    def classify(self, model: Settled, x: jax.Array) -> jax.Array:
        return self._latents(model, x, model.codebook.discrete)[:, : len(self.task.owners)]

    def infer(self, model: Settled, x: jax.Array) -> jax.Array:
        return self._latents(model, x, self._keys(model))

    def generate(self, model: Settled, z: jax.Array) -> jax.Array:
        named, residual = jnp.split(z, [len(self.owners)], axis=1)
        codes, details = model.codebook.look_up(named, self._keys(model), self.owners)
        painted, _ = model.decoder.apply(self.decoder, codes, details, residual)
        return jnp.clip(painted, 0, 1)

    def _describe(self, model: Settled, x: jax.Array) -> ImageDescription:
        return _only_details_of(model.isolated, model.encoder.apply(self.encoder, x).description)

    def _keys(self, model: Settled) -> jax.Array:
        return model.codebook.discrete if self.config.direct.discrete else model.codebook.codes

    def _latents(self, model: Settled, x: jax.Array, keys: jax.Array) -> jax.Array:
        """The `keys` of the remembered values that `x` shows, then its residual codes."""
        seen = self._describe(model, x)
        nearest = model.codebook.recognise(seen.codes, seen.details, self.owners)
        return jnp.hstack([jnp.take_along_axis(keys, nearest, axis=0), seen.residual])


def _only_details_of(factors: jax.Array, description: ImageDescription) -> ImageDescription:
    return description._replace(details=jnp.where(factors[:, None], description.details, 0))


def _by_kind(reading: Reading, real: Batch) -> dict[str, Reading]:
    """Undoes `stack_images`: each array becomes (sides, B, ...)."""
    found, start = {}, 0
    for kind, draw in real.items():
        sides, batch = draw.x.shape[:2]
        rows = start + np.arange(sides * batch).reshape(sides, batch)
        found[kind] = jax.tree.map(lambda x, rows=rows: x[rows], reading)
        start += sides * batch
    return found


def _as_pairs(real: Batch, seen: dict[str, Reading], count: int) -> tuple[jax.Array, ...]:
    """A slot of `Memory`, with `count` examples of each kind. A lone image pairs with itself."""
    codes, details, equal = [], [], []
    for kind, draw in real.items():
        sides = np.array([0, -1])
        codes.append(seen[kind].description.codes[sides, :count])
        details.append(seen[kind].description.details[sides, :count])
        equal.append((draw.mask[:, :-1] if kind == "match" else draw.tied)[:count])
    return jnp.concatenate(codes, axis=1), jnp.concatenate(details, axis=1), jnp.concatenate(equal)
