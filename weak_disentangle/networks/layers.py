"""Layers whose initialisation is data, so that one vmapped program serves the paper's grid."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from weak_disentangle.networks.convolution import convolve, convolve_transposed
from weak_disentangle.networks.products import matmul

# Settings that are traced when members that differ in them share a program. No `if` on these.
Scalar = float | jax.Array
Flag = bool | jax.Array


class Style(NamedTuple):
    """What all the layers of a model have in common."""

    convolutional: bool = True
    pytorch_init: Flag = False  # False is Keras's: Glorot uniform, zero bias.
    dtype: DTypeLike = jnp.float32  # Of activations and products. Weights are always float32.
    centred: bool = False  # Whether images are read, and drawn, as differences from their mean.

    @property
    def architecture(self) -> str:
        return "conv" if self.convolutional else "dense"


def leaky_relu(x: jax.Array) -> jax.Array:
    # As a product: on a CPU, the gradient of a choice between x and 0.2 x compiles to a branch.
    return x * jnp.where(x > 0, 1, 0.2).astype(x.dtype)


def uniform_start(
    style: Style, fan_in: Scalar, fan_out: Scalar, bias: bool = False, gain: Scalar = 1.0
) -> nn.initializers.Initializer:
    """The model's initialiser: Keras's or PyTorch's, as the style says."""
    keras_limit = 0.0 if bias else (6 / (fan_in + fan_out)) ** 0.5
    limit = gain * jnp.where(style.pytorch_init, fan_in**-0.5, keras_limit)
    return lambda key, shape, *_: limit * jax.random.uniform(key, shape, minval=-1.0)


class _Affine(nn.Module):
    features: int
    style: Style
    spectral: bool = False
    init_gain: float = 1.0

    def weights(
        self, shape: tuple[int, ...], fan_in: int, fan_out: Scalar
    ) -> tuple[jax.Array, jax.Array]:
        start = functools.partial(uniform_start, self.style, fan_in, fan_out, gain=self.init_gain)
        kernel = self.param("kernel", start(), shape)
        return kernel, self.param("bias", start(bias=True), (self.features,))

    def normalised(self, kernel: jax.Array) -> jax.Array:
        """The kernel over σ, its largest singular value, after one more power iteration."""
        if not self.spectral:
            return kernel.astype(self.style.dtype)
        matrix = kernel.reshape(-1, kernel.shape[-1])
        u = self.variable(
            "spectral", "u", lambda: jax.random.normal(self.make_rng("params"), matrix.shape[1:])
        )
        v = _direction(matrix @ u.value)
        image = v @ matrix
        new_u = _direction(image)
        if self.is_mutable_collection("spectral"):
            u.value = new_u
        return (kernel * (1 / (image @ new_u))).astype(self.style.dtype)


def _direction(x: jax.Array) -> jax.Array:
    # The gradient flows through σ, and not through the singular vectors.
    return jax.lax.stop_gradient(x * jax.lax.rsqrt(x @ x + 1e-24))


def _biased(y: jax.Array, bias: jax.Array) -> jax.Array:
    # In float32, so that the bias's gradient is too: a CPU sums bfloat16 some 25 times as slowly.
    return (y + bias).astype(y.dtype)


class Dense(_Affine):
    """(..., C) -> (..., features).

    Two masks, which may be traced, let one shape stand for several layers: `outputs` (features,)
    says which columns exist, and `biased` whether the bias does.
    """

    outputs: jax.Array | None = None
    biased: Flag = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        fan_in = x.shape[-1]
        fan_out = self.features if self.outputs is None else self.outputs.sum()
        kernel, bias = self.weights((fan_in, self.features), fan_in, fan_out)
        if self.outputs is not None:
            kernel, bias = jnp.where(self.outputs, kernel, 0), jnp.where(self.outputs, bias, 0)
        y = matmul(x.reshape(-1, fan_in).astype(self.style.dtype), self.normalised(kernel))
        return _biased(y, jnp.where(self.biased, bias, 0)).reshape(*x.shape[:-1], -1)


class Conv(_Affine):
    """(C, 2H, 2W, B) -> (features, H, W, B)."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        inputs = len(x)
        kernel, bias = self.weights((4, 4, inputs, self.features), 16 * inputs, 16 * self.features)
        y = convolve(x.astype(self.style.dtype), self.normalised(kernel))
        return _biased(y, bias[:, None, None, None])


class ConvTranspose(_Affine):
    """(C, H, W, B) -> (features, 2H, 2W, B). Its fan-in counts output channels, as in PyTorch."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        inputs = len(x)
        kernel, bias = self.weights((4, 4, self.features, inputs), 16 * self.features, 16 * inputs)
        y = convolve_transposed(x.astype(self.style.dtype), self.normalised(kernel))
        return _biased(y, bias[:, None, None, None])


class BatchNorm(nn.Module):
    """Normalises each channel of (C, ..., B). In training B holds `sides` batches, end to end."""

    sides: int = 1

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        channels, batch = len(x), x.shape[-1]
        scale = self.param("scale", nn.initializers.ones, (channels,))
        bias = self.param("bias", nn.initializers.zeros, (channels,))
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, (channels,))
        running_var = self.variable("batch_stats", "var", jnp.ones, (channels,))
        flat = x.reshape(channels, -1, self.sides, batch // self.sides).astype(jnp.float32)
        mean, var = running_mean.value[:, None], running_var.value[:, None]
        if self.is_mutable_collection("batch_stats") and not self.is_initializing():
            mean = flat.mean(axis=(1, 3))  # Both moments come from one pass over the activations.
            var = jnp.maximum(jnp.square(flat).mean(axis=(1, 3)) - jnp.square(mean), 0)
            for side in range(self.sides):
                running_mean.value = 0.9 * running_mean.value + 0.1 * mean[:, side]
                running_var.value = 0.9 * running_var.value + 0.1 * var[:, side]
        gain = scale[:, None] * jax.lax.rsqrt(var + 1e-5)  # (C, sides)
        shift = bias[:, None] - mean * gain
        y = flat * gain[:, None, :, None] + shift[:, None, :, None]
        return y.astype(x.dtype).reshape(x.shape)
