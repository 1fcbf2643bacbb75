"""The learner's own loss and step, on problems whose answers are known."""

from types import SimpleNamespace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from weak_disentangle.datasets.builtin import banana
from weak_disentangle.engine.members import as_attributes
from weak_disentangle.methods.joint.bounds import BOUNDS
from weak_disentangle.methods.joint.learner import JointMatching, Modules
from weak_disentangle.methods.network import Network
from weak_disentangle.networks.critics import RatioCritic
from weak_disentangle.networks.layers import Style
from weak_disentangle.settings.fields import flatten, resolve
from weak_disentangle.settings.loading import load_config

KEY = jax.random.key(0)


class Linear(nn.Module):
    size: int
    learns_scale: bool = False

    @nn.compact
    def __call__(self, given):
        log_factor = self.param("log_factor", nn.initializers.zeros, ())
        return nn.Dense(self.size)(given), jnp.exp(log_factor * self.learns_scale)


class Quadratic(nn.Module):
    """Holds every log ratio of Gaussians."""

    @nn.compact
    def __call__(self, judged, given):
        given = jnp.broadcast_to(given, (len(judged), *given.shape))
        v = jnp.concatenate([judged, given, jnp.ones_like(judged[..., :1])], axis=-1)
        form = self.param("form", nn.initializers.zeros, (v.shape[-1],) * 2)
        return jnp.einsum("sbi,ij,sbj->sb", v, form, v)


def model_of(config, x_size, z_size, critic, overrides):
    modules = Modules(
        Linear(z_size, learns_scale=True), Linear(x_size), {"reverse": critic, "forward": critic}
    )
    fields = resolve(flatten(load_config(config, overrides)))
    return JointMatching(modules, (x_size,), (z_size,), as_attributes(fields))


def affine(params, given):
    return given @ params["Dense_0"]["kernel"] + params["Dense_0"]["bias"]


def assert_trees_close(first, second):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-3, 1e-4), first, second)


@pytest.mark.parametrize("bound", BOUNDS)
def test_a_trained_critic_recovers_the_log_ratio_and_the_kl_of_gaussians(bound):
    # x ~ N(0, 1), q(z|x) = N(0.6 x + 0.3, 0.6²) and p*(z) = N(0, 1).
    module = RatioCritic(Style(convolutional=False), 1, blind=False)
    overrides = {"joint.bound": bound, "optimizer.multiplier": 1.0, "optimizer.learning_rate": 3e-4}
    model, rng = model_of("joint_matching", 1, 1, module, overrides), np.random.default_rng(0)
    x, noise, prior = rng.standard_normal((3, 1000, 128, 1), np.float32)
    z = 0.6 * x + 0.3 + 0.6 * noise

    @jax.jit
    def train(judged, x):
        def step(critic, batch):
            critic = model.update_critic("reverse", critic, *batch)[0]
            return critic, critic.params

        first = Network.create(module, KEY, judged[0], x[0])
        critic, history = jax.lax.scan(step, first, (judged, x))
        critic = critic._replace(params=jax.tree.map(lambda p: p[500:].mean(axis=0), history))
        return model.log_ratio(
            "reverse", critic, judged[:50, 0].reshape(1, -1, 1), x[:50].reshape(-1, 1)
        )

    found = np.ravel(train(np.stack([z, prior], axis=1), x))
    true = np.ravel(stats.norm.logpdf(z, 0.6 * x + 0.3, 0.6) - stats.norm.logpdf(z))[: len(found)]
    kl = (0.6**2 + 0.6**2 + 0.3**2 - 1) / 2 - np.log(0.6)
    assert np.mean((found - true) ** 2) < 0.03 * true.var()
    assert found.mean() == pytest.approx(kl, abs=0.04)


@pytest.mark.parametrize(
    "overrides",
    [
        {"joint.bound": "kl"},
        pytest.param({"joint.bound": "gan"}, marks=pytest.mark.slow),
        pytest.param({"joint.directions": "reverse"}, marks=pytest.mark.slow),
    ],
    ids=["kl", "gan", "avb"],
)
def test_a_linear_gaussian_model_reaches_its_exact_posterior(overrides):
    rng, true, tau = np.random.default_rng(0), np.array([[1.2, -0.5]]), 1.0
    prior, hidden = rng.standard_normal((2, 100_000, 1), np.float32)
    x = hidden @ true + 0.5 + tau * rng.standard_normal((len(hidden), 2))
    settings = {"likelihood_scale": tau, "posterior_scale": 1.0, "critic_weight": 1.0}
    settings = {"joint": settings, "optimizer": {"learning_rate": 3e-3, "multiplier": 2.0}}
    model = model_of("joint_matching", 2, 1, Quadratic(), settings | overrides)

    @jax.jit
    def train(x, prior):
        def step(state, key):
            rows = jax.random.randint(jax.random.fold_in(key, 7), (256,), 0, len(x))
            inputs = {"prior": prior, "units": jnp.array([[0.0], [1.0]])}
            batch = {"none": SimpleNamespace(x=x[None, rows]), "inputs": inputs}
            return model.step(state, batch, key)

        return jax.lax.scan(step, model.init(KEY), jax.random.split(KEY, 3_000))[0].average

    learned = train(x, prior)
    w = np.asarray(learned["likelihood"]["Dense_0"]["kernel"])
    assert np.allclose(w * np.sign(w[0, 0]), true, atol=0.05)  # The sign of z is free.
    variance = 1 / (1 + (w @ w.T).item() / tau**2)
    exact = variance * (x - learned["likelihood"]["Dense_0"]["bias"]) @ w.T / tau**2
    assert np.sqrt(np.mean((affine(learned["posterior"], x) - exact) ** 2)) < 0.04
    assert np.exp(learned["posterior"]["log_factor"]) == pytest.approx(variance**0.5, abs=0.03)


@pytest.mark.parametrize(
    ("cycle", "generator_loss", "per_coordinate"),
    [("l1", "minimax", False), ("l2", "minimax", False), ("l1", "non_saturating", True)],
)
def test_the_limit_is_cyclegan(cycle, generator_loss, per_coordinate):
    tau, t, d, k = 0.5, 0.8, 5, 3
    settings = {"likelihood_scale": tau, "posterior_scale": t, "generator_loss": generator_loss}
    settings |= {"per_coordinate": per_coordinate, "critic_weight": 1.0}
    module = RatioCritic(Style(convolutional=False), 1, load_config("cyclegan").joint.blind)
    model = model_of(f"cyclegan:cycle={cycle}", d, k, module, {"joint": settings})
    rng = np.random.default_rng(0)
    x, z = (rng.standard_normal((7, size), np.float32) for size in (d, k))

    # Zhu et al.'s losses, from here to `both`. A discriminator is given nothing else to see.
    def discriminator(weights, images):
        return nn.sigmoid(-module.apply({"params": weights}, images[None], None))

    def adversarial(weights, real, fake):
        fooled = discriminator(weights, fake)
        return jnp.log(discriminator(weights, real)).mean() + jnp.log(1 - fooled).mean()

    def fooling(weights, fake):
        fooled = discriminator(weights, fake)
        return (jnp.log(1 - fooled) if generator_loss == "minimax" else -jnp.log(fooled)).mean()

    def consistency(error, scale):
        size = error.shape[1]
        if cycle == "l1":
            total = jnp.abs(error).sum(axis=1).mean() / scale + size * np.log(2 * scale)
        else:
            total = jnp.square(error).sum(axis=1).mean() / (2 * scale**2)
            total += size / 2 * np.log(2 * np.pi * scale**2)
        return total / size if per_coordinate else total

    def cyclegan(params, critics):
        m, mu = params["posterior"], params["likelihood"]
        return (
            consistency(x - affine(mu, affine(m, x)), tau)
            + consistency(z - affine(m, affine(mu, z)), t)
            + fooling(critics["reverse"].params, affine(m, x))
            + fooling(critics["forward"].params, affine(mu, z))
        )

    @jax.jit
    def both():
        state = model.init(KEY)
        params = state.average
        inputs = {"prior": jnp.array(z[:1]), "units": state.units}  # Every z drawn is z[0].
        batch = {"none": SimpleNamespace(x=x[None]), "inputs": inputs}
        stepped, losses = model.step(state, batch, KEY)
        ours = [jax.value_and_grad(lambda p: model.loss(p, state, x, z, KEY)[0])(params)]
        theirs = [jax.value_and_grad(cyclegan)(params, state.critics)]
        for way, name, real, fake in (
            ("reverse", "latent", z[:1], affine(params["posterior"], x)),
            ("forward", "observed", x, affine(params["likelihood"], z[:1])),
        ):
            # After one step with β1 = 0.5, Adam's first moment is half the gradient it descended.
            ascent = jax.tree.map(lambda m: -2 * m, stepped.critics[way].moments.mu)
            ours.append((losses[f"{name}_bound"], ascent))
            theirs.append(jax.value_and_grad(adversarial)(state.critics[way].params, real, fake))
        return ours, theirs

    assert_trees_close(*both())


@pytest.mark.parametrize(("family", "moment"), [("gaussian", 1), ("laplace", 2)])
def test_noise_in_the_posterior_adds_its_variance_to_nell(family, moment):
    x = np.random.default_rng(0).standard_normal((50_000, 2), np.float32)

    def nell(degenerate):
        settings = {"posterior": family, "posterior_scale": 0.5, "likelihood_scale": 1.0}
        settings |= {"degenerate": degenerate, "directions": "reverse"}
        model = model_of("joint_matching", 2, 2, Quadratic(), {"joint": settings})
        state = jax.jit(model.init)(KEY)
        terms = jax.jit(model.loss)(state.average, state, x, x, KEY)[1]
        assert set(terms) == set(state.critics) == {"reverse"}
        return jax.device_get(
            (terms["reverse"].cycle, state.average["likelihood"]["Dense_0"]["kernel"])
        )

    (noisy, kernel), (limit, _) = nell(False), nell(True)
    assert noisy - limit == pytest.approx(moment * 0.5**2 * np.sum(kernel**2) / 2, rel=0.05)


def test_the_vae_takes_the_exact_kl_in_the_priors_own_units():
    model = model_of("joint_matching:objective=vae", 2, 2, None, {"joint.posterior_scale": 0.2})
    x = np.random.default_rng(0).standard_normal((64, 2), np.float32)
    centre, spread = units = np.array([[0.0, -2.0], [1.0, 1.7]], np.float32)
    state = jax.jit(model.init)(KEY)._replace(units=units)
    terms = jax.jit(model.loss)(state.average, state, x, x, KEY)[1]["reverse"]
    z, mean = (centre + spread * u for u in (terms.drawn, affine(state.average["posterior"], x)))
    log_q = stats.norm.logpdf(z, mean, 0.2 * spread).sum(axis=1)
    assert not state.critics
    np.testing.assert_allclose(terms.divergence, np.mean(log_q - banana.log_density(z)), 1e-4)
