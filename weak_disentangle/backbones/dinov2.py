"""DINOv2 (Oquab et al. 2023): a vision transformer, as pure functions of its published weights.

The weights keep the names and layouts of transformers' `Dinov2Model` files.
"""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np

Weights = dict[str, np.ndarray | jax.Array]

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)  # Of ImageNet's pixels.
_STD = np.array([0.229, 0.224, 0.225], np.float32)
_POSITIONS = "embeddings.position_embeddings"


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The fields of a model's config.json that matter here, with transformers' defaults."""

    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    mlp_ratio: float = 4
    patch_size: int = 14
    image_size: int = 224  # What the position embeddings were learned for.
    layer_norm_eps: float = 1e-6
    qkv_bias: bool = True
    use_swiglu_ffn: bool = False

    @property
    def taps(self) -> tuple[int, ...]:
        """The layers whose outputs become features: one at each quarter of the depth."""
        return tuple(sorted({math.ceil(self.num_hidden_layers * q / 4) for q in (1, 2, 3, 4)}))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of every weight that is used, by name."""
        width, patch = self.hidden_size, self.patch_size
        hidden = int(width * self.mlp_ratio)
        dense = {
            f"attention.attention.{part}": (width, width) for part in ("query", "key", "value")
        }
        unbiased = set() if self.qkv_bias else set(dense)
        dense["attention.output.dense"] = (width, width)
        if self.use_swiglu_ffn:
            hidden = (int(hidden * 2 / 3) + 7) // 8 * 8
            dense |= {"mlp.weights_in": (2 * hidden, width), "mlp.weights_out": (width, hidden)}
        else:
            dense |= {"mlp.fc1": (hidden, width), "mlp.fc2": (width, hidden)}
        layer: dict[str, tuple[int, ...]] = {f"{n}.weight": shape for n, shape in dense.items()}
        layer |= {f"{n}.bias": shape[:1] for n, shape in dense.items() if n not in unbiased}
        for vector in ("norm{}.weight", "norm{}.bias", "layer_scale{}.lambda1"):
            layer |= {vector.format(half): (width,) for half in (1, 2)}
        return {
            "embeddings.cls_token": (1, 1, width),
            _POSITIONS: (1, 1 + (self.image_size // patch) ** 2, width),
            "embeddings.patch_embeddings.projection.weight": (width, 3, patch, patch),
            "embeddings.patch_embeddings.projection.bias": (width,),
            **{
                f"encoder.layer.{index}.{name}": shape
                for index in range(self.num_hidden_layers)
                for name, shape in layer.items()
            },
            "layernorm.weight": (width,),
            "layernorm.bias": (width,),
        }


def tokens(model: Architecture, weights: Weights, images: jax.Array) -> dict[int, jax.Array]:
    """(n, S, S, 3) in [0, 1] -> (n, 1 + patches, width) after each tap, through the final norm.

    The class token comes first, then the patches row by row. Each step is compiled on its own, so
    that all the layers share one program.
    """
    x = _embed(model, _within(weights, "embeddings."), images)
    tapped = {}
    for index in range(model.num_hidden_layers):
        x = _layer(model, _within(weights, f"encoder.layer.{index}."), x)
        if index + 1 in model.taps:
            tapped[index + 1] = _norm(model, _within(weights, "layernorm."), x)
    return tapped


def _within(weights: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


@functools.partial(jax.jit, static_argnums=0)
def _embed(model: Architecture, weights: Weights, images: jax.Array) -> jax.Array:
    count, size, patch = images.shape[0], images.shape[1], model.patch_size
    side, width = size // patch, model.hidden_size
    patches = ((images - _MEAN) / _STD).reshape(count, side, patch, side, patch, 3)
    patches = patches.transpose(0, 1, 3, 5, 2, 4).reshape(count, side * side, 3 * patch * patch)
    projection = _within(weights, "patch_embeddings.projection.")
    x = _dense({**projection, "weight": projection["weight"].reshape(width, -1)}, patches)

    positions, learned = weights["position_embeddings"][0], model.image_size // patch
    resize = _bicubic(learned, side)
    grid = jnp.einsum("ia,abw,jb->ijw", resize, positions[1:].reshape(learned, learned, -1), resize)
    class_token = jnp.broadcast_to(weights["cls_token"] + positions[:1], (count, 1, width))
    return jnp.concatenate([class_token, x + grid.reshape(-1, width)], axis=1)


def _bicubic(old: int, new: int) -> np.ndarray:
    """(new, old): PyTorch's bicubic resampling, whose kernel and edges are not `jax.image`'s."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    neighbours = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    t, a = np.abs(neighbours - centres[:, None]), -0.75
    kernel = np.where(t <= 1, ((a + 2) * t - (a + 3)) * t**2 + 1, a * (((t - 5) * t + 8) * t - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], neighbours.clip(0, old - 1)), kernel)
    return matrix


@functools.partial(jax.jit, static_argnums=0)
def _layer(model: Architecture, weights: Weights, x: jax.Array) -> jax.Array:
    normed = _norm(model, _within(weights, "norm1."), x)
    x += weights["layer_scale1.lambda1"] * _attend(model, _within(weights, "attention."), normed)
    normed = _norm(model, _within(weights, "norm2."), x)
    return x + weights["layer_scale2.lambda1"] * _mlp(model, _within(weights, "mlp."), normed)


def _attend(model: Architecture, weights: Weights, x: jax.Array) -> jax.Array:
    head_width = model.hidden_size // model.num_attention_heads

    def heads(part: str) -> jax.Array:  # (n, heads, tokens, head_width)
        projected = _dense(_within(weights, f"attention.{part}."), x)
        return projected.reshape(*x.shape[:2], model.num_attention_heads, head_width).swapaxes(1, 2)

    scores = (heads("query") / math.sqrt(head_width)) @ heads("key").swapaxes(2, 3)
    mixed = jax.nn.softmax(scores) @ heads("value")
    return _dense(_within(weights, "output.dense."), mixed.swapaxes(1, 2).reshape(x.shape))


def _mlp(model: Architecture, weights: Weights, x: jax.Array) -> jax.Array:
    if model.use_swiglu_ffn:
        gate, value = jnp.split(_dense(_within(weights, "weights_in."), x), 2, axis=-1)
        return _dense(_within(weights, "weights_out."), jax.nn.silu(gate) * value)
    hidden = _dense(_within(weights, "fc1."), x)
    # The exact GELU. `jax.nn.gelu` computes it through erfc, which is far slower on a CPU.
    hidden *= (1 + jax.lax.erf(hidden / math.sqrt(2))) / 2
    return _dense(_within(weights, "fc2."), hidden)


def _dense(weights: Weights, x: jax.Array) -> jax.Array:
    return x @ weights["weight"].T + weights.get("bias", 0)


@functools.partial(jax.jit, static_argnums=0)
def _norm(model: Architecture, weights: Weights, x: jax.Array) -> jax.Array:
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = jnp.square(centred).mean(axis=-1, keepdims=True)
    scaled = centred * jax.lax.rsqrt(variance + model.layer_norm_eps)
    return scaled * weights["weight"] + weights["bias"]
