"""The baselines: β-VAE, and the pair VAEs of Locatello et al. 2020.

A pair VAE replaces the two posteriors by their average on the coordinates that the pair shares.
GVAE and ML-VAE are told which those are. Their adaptive forms guess.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from weak_disentangle.datasets.groups import Array
from weak_disentangle.errors import UserError
from weak_disentangle.methods.base import Config, Learner, Losses, Method, Task
from weak_disentangle.methods.gan import needs_pixels
from weak_disentangle.methods.network import Network, style_of
from weak_disentangle.networks.autoencoder import Decoder, Posterior
from weak_disentangle.supervision.sampler import Batch


class Gaussian(NamedTuple):
    mean: jax.Array  # (sides, B, latents)
    log_variance: jax.Array


Average = Callable[[Gaussian], Gaussian]  # Over the two sides.


def arithmetic(q: Gaussian) -> Gaussian:
    """GVAE's."""
    return Gaussian(q.mean.mean(axis=0), nn.logsumexp(q.log_variance, axis=0) - jnp.log(2.0))


def by_precision(q: Gaussian) -> Gaussian:
    """ML-VAE's. As in disentanglement_lib, the variance is twice that of the product."""
    mean = (nn.softmax(-q.log_variance, axis=0) * q.mean).sum(axis=0)
    return Gaussian(mean, jnp.log(2.0) - nn.logsumexp(-q.log_variance, axis=0))


def guess_shared(q: Gaussian) -> jax.Array:
    """(B, latents): where 2 KL(q1 ‖ q2) is below the middle of its range in that pair."""
    (m1, m2), (log_v1, log_v2) = q
    ratio = log_v1 - log_v2
    delta = jnp.exp(ratio) + jnp.square(m2 - m1) * jnp.exp(-log_v2) - 1 - ratio
    return delta < (delta.min(axis=1, keepdims=True) + delta.max(axis=1, keepdims=True)) / 2


def tie(q: Gaussian, shared: Array, average: Average) -> Gaussian:
    return Gaussian(*(jnp.where(shared, one, two) for one, two in zip(average(q), q, strict=True)))


def kl_from_prior(q: Gaussian) -> jax.Array:
    return 0.5 * (jnp.square(q.mean) + jnp.exp(q.log_variance) - q.log_variance - 1).sum(-1).mean()


def reconstruction(logits: jax.Array, x: Array) -> jax.Array:
    """Summed over pixels and channels, and averaged over images."""
    chex.assert_equal_shape([logits, x])  # (n, H, W, C)
    return optax.sigmoid_binary_cross_entropy(logits, x).sum(axis=(-3, -2, -1)).mean()


class VaeState(NamedTuple):
    encoder: Network
    decoder: Network


def build(average: Average | None, adaptive: bool, task: Task, config: Config) -> Learner:
    latents, window = len(task.latent_owners), config.optimizer.average
    encoder = Posterior(style_of(config), latents, config.model.encoder)
    decoder = Decoder(style_of(config), task.image_shape)

    def init(key: jax.Array) -> VaeState:
        first, second = jax.random.split(key)
        return VaeState(
            Network.create(encoder, first, jnp.zeros((1, *task.image_shape))).averaged(window),
            Network.create(decoder, second, jnp.zeros((1, latents))).averaged(window),
        )

    def loss(
        params: tuple[optax.Params, optax.Params], state: VaeState, real: Batch, key: jax.Array
    ) -> tuple[jax.Array, tuple[VaeState, Losses]]:
        """The negative ELBO with its KL weighted by β, summed over the kinds of supervision."""
        (encoder_params, decoder_params), (encoding, decoding) = params, state
        terms = {"reconstruction": jnp.zeros(()), "kl": jnp.zeros(())}
        for i, (kind, draw) in enumerate(real.items()):
            x = draw.x.reshape(-1, *task.image_shape)
            flat, encoding = encoding.forward(encoder, encoder_params, x)
            q = Gaussian(*(part.reshape(*draw.x.shape[:2], latents) for part in flat))
            if average and kind == "match":
                told = draw.mask[:, np.array(task.latent_owners)]
                q = tie(q, guess_shared(q) if adaptive else told, average)
            noise = jax.random.normal(jax.random.fold_in(key, i), q.mean.shape)
            z = (q.mean + jnp.exp(q.log_variance / 2) * noise).reshape(-1, latents)
            logits, decoding = decoding.forward(decoder, decoder_params, z)
            terms["reconstruction"] += reconstruction(logits, x)
            terms["kl"] += kl_from_prior(q)
        total = terms["reconstruction"] + config.vae.beta * terms["kl"]
        return total, (VaeState(encoding, decoding), terms)

    def step(state: VaeState, real: Batch, key: jax.Array) -> tuple[VaeState, Losses]:
        params = state.encoder.params, state.decoder.params
        gradients, (state, terms) = jax.grad(loss, has_aux=True)(params, state, real, key)
        rate = config.vae.learning_rate
        moved = (net.descend(g, rate, beta1=0.9) for net, g in zip(state, gradients, strict=True))
        return VaeState(*(net.averaged(window) for net in moved)), terms

    def infer(state: VaeState, x: jax.Array) -> jax.Array:
        mean, _ = state.encoder.apply(encoder, x)
        return mean

    return Learner(
        init,
        step,
        encode=lambda state, x: infer(state, x)[:, : len(task.owners)],
        generate=lambda state, z: nn.sigmoid(state.decoder.apply(decoder, z)),
        infer=infer,
    )


def _needs_match_pairs(task: Task, config: Config) -> None:
    needs_pixels(task, config)
    if "match" not in task.kinds or {"rank", "label"} & set(task.kinds):
        raise UserError(
            f"The method {config.method} learns from share and change pairs, and from no ranks or "
            "labels. Use the config `change`, `share` or `match`."
        )


def _method(average: Average | None, adaptive: bool = False) -> Method:
    return Method(
        functools.partial(build, average, adaptive),
        {"vae": {"beta": 1.0, "learning_rate": float}},  # The rate comes from the preset.
        limits={"vae.beta": (0, math.inf), "vae.learning_rate": (0, math.inf)},
        aligned=average is not None and not adaptive,
        check=_needs_match_pairs if average else needs_pixels,
    )


METHODS = {
    "beta_vae": _method(None),
    "gvae": _method(arithmetic),
    "mlvae": _method(by_precision),
    "ada_gvae": _method(arithmetic, adaptive=True),
    "ada_mlvae": _method(by_precision, adaptive=True),
}
