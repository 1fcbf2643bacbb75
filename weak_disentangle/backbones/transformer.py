"""The transformer that every backbone is, for images and for text, as pure functions of weights.

`dinov2.py` and `siglip.py` bring their published weights into the one layout that is used here:

    dense     {"matrix": (inputs, outputs), "bias": (outputs,)}
    norm      {"gain": (width,), "bias": (width,)}
    layer     {"norm1", "qkv", "mix", "norm2", "up", "down"}; "qkv" is three dense layers in one
    vision    {"mean", "deviation", "patches", "positions", "class", "layers", "norm"}

Products are made in the type of the matrices, float32 or bfloat16. All else is float32.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from weak_disentangle.networks.products import product

Weights = dict[str, Any]
Read = Callable[..., np.ndarray]  # A stored array's name and the sizes it must have -> float32.


@dataclasses.dataclass(frozen=True)
class Transformer:
    """What the shapes of the weights do not say."""

    heads: int
    activation: Literal["gelu", "tanh_gelu", "swiglu"]
    epsilon: float  # Of the norms.


def read_dense(read: Read, name: str, inputs: int, outputs: int, biased: bool = True) -> Weights:
    """PyTorch's `Linear`."""
    bias = read(f"{name}.bias", outputs) if biased else np.zeros(outputs, np.float32)
    return {"matrix": read(f"{name}.weight", outputs, inputs).T, "bias": bias}


def read_norm(read: Read, name: str, width: int) -> Weights:
    return {"gain": read(f"{name}.weight", width), "bias": read(f"{name}.bias", width)}


def read_patches(read: Read, name: str, size: int, width: int) -> Weights:
    """PyTorch's convolution of stride `size`, as a dense layer on a patch's (row, column, RGB)."""
    kernel = read(f"{name}.weight", width, 3, size, size).transpose(2, 3, 1, 0)
    return {"matrix": kernel.reshape(-1, width), "bias": read(f"{name}.bias", width)}


def side_by_side(*layers: Weights) -> Weights:
    """Dense layers with one input, as one. A wide product is faster than several narrow ones."""
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1), *layers)


def assemble(ends: Weights, layers: Iterable[Weights], precision: str) -> Weights:
    """A model's weights as JAX's arrays, with its layers' matrices in that precision.

    The rest stay in float32: rounding the pixels would lose more than all the layers' rounding.
    """

    def place(path: tuple[object, ...], array: np.ndarray, precision: str) -> jax.Array:
        is_matrix = path[-1] == jax.tree_util.DictKey("matrix")
        return jax.device_put(np.asarray(array, precision if is_matrix else np.float32, order="C"))

    def placed(weights: Weights, precision: str) -> Weights:
        return jax.tree.map_with_path(functools.partial(place, precision=precision), weights)

    return placed(ends, "float32") | {"layers": [placed(each, precision) for each in layers]}


def see(
    model: Transformer, weights: Weights, images: jax.Array, depths: Collection[int]
) -> dict[int, jax.Array]:
    """(n, S, S, 3) in [0, 1] -> as `tokens`: the class token if any, then patches row by row."""
    return tokens(model, weights, embed(weights, images), depths)


def tokens(
    model: Transformer, weights: Weights, x: jax.Array, depths: Collection[int]
) -> dict[int, jax.Array]:
    """(n, tokens, width) -> the same after the layer at each depth, through the final norm.

    Each step is compiled on its own, so that all the layers share one program.
    """
    found = {}
    for depth, each in enumerate(weights["layers"], 1):
        x = layer(model, each, x)
        if depth in depths:
            found[depth] = norm(model, weights["norm"], x)
    return found


def pool(model: Transformer, weights: Weights, x: jax.Array) -> jax.Array:
    """(n, tokens, width) -> (n, width): one learned query attends to all the tokens.

    With one query, keys and values are never needed whole. The query is carried back through the
    keys' matrix, and the values' matrix is applied to each head's mean token.
    """
    width = x.shape[-1]
    keys, values = (weights[name].reshape(width, model.heads, -1) for name in ("keys", "values"))
    query = weights["query"].reshape(model.heads, -1) / math.sqrt(width // model.heads)
    attention = jax.nn.softmax(jnp.einsum("ntw,wh->nht", x, (keys * query).sum(axis=-1)))
    mixed = jnp.einsum("nhw,whd->nhd", attention @ x, values).reshape(-1, width)
    y = dense(weights["mix"], mixed + weights["value_bias"])
    return y + _mlp(model, weights, norm(model, weights["norm2"], y))


def dense(weights: Weights, x: jax.Array) -> jax.Array:
    return product("...i,io->...o", x, weights["matrix"]) + weights["bias"]


def unit(x: jax.Array) -> jax.Array:
    return x * jax.lax.rsqrt(jnp.square(x).sum(axis=-1, keepdims=True))


@jax.jit
def embed(weights: Weights, images: jax.Array) -> jax.Array:
    """(n, S, S, 3) in [0, 1] -> (n, tokens, width), which the first layer reads."""
    count, side = len(images), math.isqrt(len(weights["positions"]))
    size = images.shape[1] // side
    images = (images - weights["mean"]) / weights["deviation"]
    patches = images.reshape(count, side, size, side, size, 3).swapaxes(2, 3)
    x = dense(weights["patches"], patches.reshape(count, side * side, -1)) + weights["positions"]
    if weights["class"] is None:
        return x
    return jnp.concatenate([jnp.broadcast_to(weights["class"], x[:, :1].shape), x], axis=1)


@functools.partial(jax.jit, static_argnums=0)
def layer(model: Transformer, weights: Weights, x: jax.Array) -> jax.Array:
    x += _attend(model, weights, norm(model, weights["norm1"], x))
    return x + _mlp(model, weights, norm(model, weights["norm2"], x))


def _attend(model: Transformer, weights: Weights, x: jax.Array) -> jax.Array:
    count, length, width = x.shape
    dtype = weights["qkv"]["matrix"].dtype
    joined = dense(weights["qkv"], x).reshape(count, length, 3, model.heads, -1)
    queries, keys, values = joined.transpose(2, 0, 3, 1, 4)  # Each (n, heads, tokens, head width).
    queries /= math.sqrt(width // model.heads)
    scores = product("nhqd,nhkd->nhqk", queries, keys.astype(dtype))
    # A softmax, whose division waits until there are fewer numbers to divide.
    shares = jnp.exp(scores - jax.lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
    mixed = product("nhqk,nhkd->nhqd", shares, values.astype(dtype)) / shares.sum(-1, keepdims=True)
    return dense(weights["mix"], mixed.swapaxes(1, 2).reshape(x.shape))


def _mlp(model: Transformer, weights: Weights, x: jax.Array) -> jax.Array:
    hidden = dense(weights["up"], x)
    if model.activation == "swiglu":
        gate, value = jnp.split(hidden, 2, axis=-1)
        hidden = jax.nn.silu(gate) * value
    elif model.activation == "tanh_gelu":
        hidden = jax.nn.gelu(hidden, approximate=True)
    else:  # `jax.nn.gelu` computes the exact one through erfc, which is far slower on a CPU.
        hidden *= (1 + jax.lax.erf(hidden / math.sqrt(2))) / 2
    return dense(weights["down"], hidden)


@functools.partial(jax.jit, static_argnums=0)
def norm(model: Transformer, weights: Weights, x: jax.Array) -> jax.Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = jnp.square(centred).mean(axis=-1, keepdims=True)
    return centred * jax.lax.rsqrt(variance + model.epsilon) * weights["gain"] + weights["bias"]
