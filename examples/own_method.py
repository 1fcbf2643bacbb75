"""A method of your own, in one file: a linear encoder that learns from ranked pairs.

python main.py --plugin=examples/own_method.py --config=configs/rank.py \\
    --config.method=linear_ranker --sweep=ranker.rate=0.01,0.1
"""

import math
from typing import Any

import jax
import jax.numpy as jnp

import weak_disentangle as wd


def build(task: Any, config: Any) -> wd.Learner:
    def init(key: jax.Array) -> jax.Array:
        return 0.01 * jax.random.normal(key, (math.prod(task.image_shape), len(task.owners)))

    def encode(weights: jax.Array, images: jax.Array) -> jax.Array:
        return images.reshape(len(images), -1) @ weights

    def loss(weights: jax.Array, pairs: Any) -> jax.Array:
        margin = pairs.y * (encode(weights, pairs.x[0]) - encode(weights, pairs.x[1]))
        return (jax.nn.softplus(-margin) * ~pairs.tied).sum(axis=1).mean()

    def step(weights: jax.Array, batch: Any, key: jax.Array) -> tuple[jax.Array, dict[str, Any]]:
        value, gradient = jax.value_and_grad(loss)(weights, batch["rank"])
        return weights - config.ranker.rate * gradient, {"rank": jnp.asarray(value)}

    return wd.Learner(init, step, encode)


wd.register_method("linear_ranker", wd.Method(build, options={"ranker": {"rate": 0.3}}))
