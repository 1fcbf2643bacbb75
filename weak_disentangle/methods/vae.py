"""The baselines: β-VAE, and the pair VAEs of Locatello et al. 2020.

A pair VAE replaces the two posteriors by their average on the coordinates that the pair shares.
GVAE and ML-VAE are told which those are. Their adaptive forms guess.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from weak_disentangle.errors import UserError
from weak_disentangle.methods.base import Config, Learner, Losses, Method, Network, Task, style_of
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


def tie(q: Gaussian, shared: jax.Array, average: Average) -> Gaussian:
    return Gaussian(*(jnp.where(shared, one, two) for one, two in zip(average(q), q, strict=True)))


def kl_from_prior(q: Gaussian) -> jax.Array:
    return 0.5 * (jnp.square(q.mean) + jnp.exp(q.log_variance) - q.log_variance - 1).sum(-1).mean()


def reconstruction(logits: jax.Array, x: jax.Array) -> jax.Array:
    """Summed over pixels and channels, and averaged over images."""
    return optax.sigmoid_binary_cross_entropy(logits, x).sum(axis=(-3, -2, -1)).mean()


class State(NamedTuple):
    encoder: Network
    decoder: Network


def build(average: Average | None, adaptive: bool, task: Task, config: Config) -> Learner:
    latents, window = len(task.latent_owners), config.optimizer.average
    encoder = Posterior(style_of(config), latents)
    decoder = Decoder(style_of(config), task.image_shape)

    def init(key: jax.Array) -> State:
        first, second = jax.random.split(key)
        return State(
            Network.create(encoder, first, jnp.zeros((1, *task.image_shape))).averaged(window),
            Network.create(decoder, second, jnp.zeros((1, latents))).averaged(window),
        )

    def loss(params: Any, real: Batch, key: jax.Array) -> tuple[jax.Array, Losses]:
        terms = {"reconstruction": jnp.zeros(()), "kl": jnp.zeros(())}
        for i, (kind, draw) in enumerate(real.items()):
            x = draw.x.reshape(-1, *task.image_shape)
            flat: Any = encoder.apply({"params": params.encoder}, x)
            q = Gaussian(*(part.reshape(*draw.x.shape[:2], latents) for part in flat))
            if average and kind == "match":
                told = draw.mask[:, np.array(task.latent_owners)]
                q = tie(q, guess_shared(q) if adaptive else told, average)
            noise = jax.random.normal(jax.random.fold_in(key, i), q.mean.shape)
            z = (q.mean + jnp.exp(q.log_variance / 2) * noise).reshape(-1, latents)
            logits: Any = decoder.apply({"params": params.decoder}, z)
            terms["reconstruction"] += reconstruction(logits, x)
            terms["kl"] += kl_from_prior(q)
        return terms["reconstruction"] + config.vae.beta * terms["kl"], terms

    def step(state: State, real: Batch, key: jax.Array) -> tuple[State, Losses]:
        params = State(state.encoder.params, state.decoder.params)
        gradients, terms = jax.grad(loss, has_aux=True)(params, real, key)
        rate = config.vae.learning_rate
        moved = (net.descend(g, rate, beta1=0.9) for net, g in zip(state, gradients, strict=True))
        return State(*(net.averaged(window) for net in moved)), terms

    return Learner(
        init,
        step,
        encode=lambda state, x: state.encoder.apply(encoder, x)[0][:, : len(task.owners)],
        generate=lambda state, z: nn.sigmoid(state.decoder.apply(decoder, z)),
    )


def _needs_match_pairs(task: Task, config: Config) -> None:
    if "match" not in task.kinds or {"rank", "label"} & set(task.kinds):
        raise UserError(
            f"The method {config.method} learns from share and change pairs, and from no ranks or "
            "labels. Use the config `change`, `share` or `match`."
        )


def _method(average: Average | None, adaptive: bool = False) -> Method:
    return Method(
        functools.partial(build, average, adaptive),
        {"vae": {"beta": 1.0, "learning_rate": float}},  # The rate comes from the preset.
        aligned=average is not None and not adaptive,
        check=_needs_match_pairs if average else None,
    )


METHODS = {
    "beta_vae": _method(None),
    "gvae": _method(arithmetic),
    "mlvae": _method(by_precision),
    "ada_gvae": _method(arithmetic, adaptive=True),
    "ada_mlvae": _method(by_precision, adaptive=True),
}
