"""The whole GAN step against appendix H, written out again in NumPy and float64.

Each gradient is checked by finite differences, along a random direction for every array.
"""

import itertools

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from scipy.special import expit

from weak_disentangle.methods.gan import Gan

TAPS = list(itertools.product(range(4), repeat=2))


def convolve(x, kernel):
    size, padded = x.shape[1], np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    return sum(padded[:, i : i + size : 2, j : j + size : 2] @ kernel[i, j] for i, j in TAPS)


def convolve_transposed(x, kernel):
    size = 2 * x.shape[1]
    y = np.zeros((len(x), size + 2, size + 2, kernel.shape[2]))
    for i, j in TAPS:
        y[:, i : i + size : 2, j : j + size : 2] += x @ kernel[i, j].T
    return y[:, 1:-1, 1:-1]


def leaky_relu(x):
    return np.maximum(x, 0.2 * x)


def by_path(*trees):
    return {k: np.float64(x) for tree in trees for k, x in flatten_dict(tree, sep="/").items()}


class Net:
    """One network before the step, and what the step under test made of it."""

    def __init__(self, before, after):
        self.before, self.after = before, after
        self.weights, self.buffers = by_path(before.params), by_path(*before.buffers.values())
        self.nudge = {}  # For finite differences. The singular vectors do not follow it.

    def weight(self, name):
        return self.weights[name] + self.nudge.get(name, 0)

    def layers(self, prefix):
        kernels = [name for name in self.weights if name.endswith("/kernel")]
        return sorted(name.removesuffix("/kernel") for name in kernels if name.startswith(prefix))

    def affine(self, name, x):
        kernel = self.weight(f"{name}/kernel")
        if f"{name}/u" in self.buffers:
            matrix = self.weights[f"{name}/kernel"].reshape(-1, kernel.shape[-1])
            v = matrix @ self.buffers[f"{name}/u"]
            v /= np.linalg.norm(v)
            u = self.buffers[f"{name}/u"] = v @ matrix / np.linalg.norm(v @ matrix)
            kernel = kernel / (v @ kernel.reshape(matrix.shape) @ u)
        layer = convolve_transposed if "Transpose" in name else convolve
        return (layer if kernel.ndim == 4 else np.matmul)(x, kernel) + self.weight(f"{name}/bias")

    def stack(self, prefix, x):
        for name in self.layers(prefix):
            x = leaky_relu(self.affine(name, x))
        return x

    def body(self, x):
        return self.stack("Body_0/Hidden", self.stack("Body_0/Conv", x).reshape(len(x), -1))

    def batch_norm(self, i, x):
        name, axes = f"BatchNorm_{i}/", tuple(range(x.ndim - 1))
        for part, value in (("mean", x.mean(axes)), ("var", x.var(axes))):
            self.buffers[name + part] = 0.9 * self.buffers[name + part] + 0.1 * value
        standard = (x - x.mean(axes)) / np.sqrt(x.var(axes) + 1e-5)
        return standard * self.weight(name + "scale") + self.weight(name + "bias")

    def generate(self, h):
        for i, name in enumerate(self.layers("Dense")):
            h = self.batch_norm(i, np.maximum(self.affine(name, h), 0))
        h = h.reshape(-1, 4, 4, 64)
        *hidden, last = self.layers("ConvTranspose")
        for i, name in enumerate(hidden, 2):
            h = self.batch_norm(i, leaky_relu(self.affine(name, h)))
        return expit(self.affine(last, h))

    def fake(self, z):
        """Each side of a pair is a batch of its own."""
        return z._replace(x=np.stack([self.generate(side) for side in z.x]))

    def logits(self, kind, *draws):
        x = np.concatenate([draw.x for draw in draws], axis=1)
        y = np.concatenate([draw.y for draw in draws])
        h = self.body(np.concatenate(x))
        if kind == "rank":
            a, b = np.split(self.affine("Dense_0", self.stack("Hidden_0", h)), 2)
            return a[:, 0] + b[:, 0] + (y * (a - b)[:, 1:]).sum(1)
        if kind == "match":
            h = self.stack("Hidden_0", np.hstack(np.split(h, 2)))
            v = self.weight("embedding")[np.concatenate([draw.which for draw in draws])]
            v = v / np.sqrt((v**2).sum(1, keepdims=True) + 1e-3)
            return self.affine("Dense_0", h)[:, 0] + (h * v).sum(1)
        h = self.stack("Hidden_1", np.hstack([h, self.stack("Hidden_0", y)]))
        return self.affine("Dense_0", h)[:, 0]

    def descend(self, loss, rate, nets):
        """Checks that the tested step had the gradient of `loss`, and takes Adam's step with it."""

        def peek(nudge):
            self.nudge, buffers = nudge, [dict(net.buffers) for net in nets.values()]
            value, self.nudge = loss(), {}
            for net, unmoved in zip(nets.values(), buffers, strict=True):
                net.buffers = unmoved
            return value

        t, mu, nu = self.before.moments
        mu, nu, new_mu = by_path(mu), by_path(nu), by_path(self.after.moments.mu)
        gradients = {name: (new_mu[name] - 0.5 * mu[name]) / 0.5 for name in mu}
        here, rng = peek({}), np.random.default_rng(0)
        for name, g in gradients.items():
            direction = rng.standard_normal(g.shape)
            slope = (peek({name: 1e-9 * direction}) - here) / 1e-9
            tolerance = 0.01 * np.linalg.norm(g) + 1e-6
            assert np.vdot(g, direction) == pytest.approx(slope, abs=tolerance), name
        value = loss()
        for name, g in gradients.items():
            square = (0.999 * nu[name] + 0.001 * g**2) / (1 - 0.999 ** (t + 1))
            change = new_mu[name] / (1 - 0.5 ** (t + 1)) / (np.sqrt(square) + 1e-8)
            self.weights[name] = self.weights[name] - rate * change
        return value


def discriminator_phase(nets, real, z):
    fake = {kind: nets["generator"].fake(z[kind]) for kind in real}

    def cross_entropy(kind):
        def loss():
            on_real, on_fake = np.split(expit(nets[kind].logits(kind, real[kind], fake[kind])), 2)
            return -(np.log(on_real).mean() + np.log(1 - on_fake).mean()) / 2

        return nets[kind].descend(loss, 2e-3, nets)

    def likelihood():
        encoder, first = nets["encoder"], next(iter(real))
        out = encoder.affine("Dense_0", encoder.body(fake[first].x[0]))
        mean, scale = out[:, :3], np.logaddexp(0, out[:, 3:]) + 1e-8
        error = (z[first].x[0, :, :3] - mean) / scale  # The fourth latent is nuisance.
        return (error**2 / 2 + np.log(scale * np.sqrt(2 * np.pi))).sum(1).mean()

    return {
        "discriminator": sum(map(cross_entropy, real)),
        "encoder": nets["encoder"].descend(likelihood, 2e-3, nets),
    }


def generator_phase(nets, real, z):
    def loss():
        logits = [nets[kind].logits(kind, nets["generator"].fake(z[kind])) for kind in real]
        return -sum(np.log(expit(one)).mean() for one in logits)

    return {"generator": nets["generator"].descend(loss, 1e-3, nets)}


def networks_of(state):
    return {"generator": state.generator, "encoder": state.encoder, **state.discriminators}


@pytest.mark.parametrize(
    ("kinds", "size", "phases"),
    [
        (("match", "rank"), 8, (discriminator_phase, generator_phase)),
        (("label",), 16, (generator_phase, discriminator_phase)),
    ],
    ids=["pairs", "labels"],
)
def test_a_step_equals_the_reference(problem, midway, kinds, size, phases):
    task, config, real = problem(kinds, (size, size, 3), "conv")
    gan = Gan(task, config)

    @jax.jit
    def step(state, real, key):
        return gan.step(state, real, key), [gan.latents(real, k) for k in jax.random.split(key)]

    before = midway(gan.init)
    (after, losses), latents = jax.device_get(step(before, real, jax.random.key(0)))
    nets = {name: Net(net, networks_of(after)[name]) for name, net in networks_of(before).items()}
    expected = {}
    for phase, z in zip(phases, latents, strict=True):
        expected |= phase(nets, real, z)
    assert jax.tree.map(float, losses) == pytest.approx(expected, rel=1e-4)
    for net in nets.values():
        assert net.after.moments.count == 4
        for name, x in by_path(net.after.params, *net.after.buffers.values()).items():
            np.testing.assert_allclose(
                x, (net.weights | net.buffers)[name], 1e-4, 2e-6, err_msg=name
            )
