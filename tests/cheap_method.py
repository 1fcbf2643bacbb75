"""A plugin for tests of bookkeeping, which compiles in a moment and yet depends on everything.

Its weights follow each batch, each key and an optimiser's state, so a run that resumes wrongly or
mixes up its members ends with other weights.
"""

import math

import jax
import jax.numpy as jnp

import weak_disentangle as wd


def build(task, config):
    def init(key):
        weights = 0.1 * jax.random.normal(key, (math.prod(task.image_shape), len(task.owners)))
        return {"weights": weights, "velocity": jnp.zeros_like(weights)}

    def encode(state, images):
        return images.reshape(len(images), -1) @ state["weights"] / config.cheap.divisor

    def step(state, batch, key):
        def loss(weights):
            pairs, at = batch["rank"], {"weights": weights}
            margin = pairs.y * (encode(at, pairs.x[0]) - encode(at, pairs.x[1]))
            return jax.nn.softplus(jax.random.uniform(key, margin.shape) - margin).mean()

        value, gradient = jax.value_and_grad(loss)(state["weights"])
        velocity = 0.9 * state["velocity"] - config.cheap.rate * gradient
        return {"weights": state["weights"] + velocity, "velocity": velocity}, {"rank": value}

    return wd.Learner(init, step, encode)


# Members that differ in a whole number, such as `divisor`, do not share a program.
wd.register_method("cheap", wd.Method(build, options={"cheap": {"rate": 0.1, "divisor": 1}}))
