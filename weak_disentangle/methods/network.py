"""A network in training: its weights, its optimiser's moments, and a running mean to score."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax.typing import VariableDict

from weak_disentangle.datasets.groups import Array
from weak_disentangle.methods.base import Config
from weak_disentangle.networks.body import DATA
from weak_disentangle.networks.layers import Scalar, Style


class Network(NamedTuple):
    """The state of one Flax module. Checkpoints are keyed by these fields' names."""

    params: optax.Params
    buffers: VariableDict  # Batch statistics and singular vectors.
    moments: optax.ScaleByAdamState
    average: VariableDict | None = None  # A running mean of `variables`. Training never reads it.

    @classmethod
    def create(cls, module: nn.Module, key: jax.Array, *example: Array) -> "Network":
        buffers = dict(module.init(key, *example))
        params = buffers.pop("params")
        return cls(params, buffers, optax.scale_by_adam().init(params))

    @property
    def variables(self) -> VariableDict:
        return {"params": self.params, **self.buffers}

    def forward(
        self, module: nn.Module, params: optax.Params, *inputs: Array
    ) -> tuple[Any, "Network"]:
        """A training pass with `params`: the output, and the network with its buffers moved on."""
        variables = {"params": params, **self.buffers}
        output, buffers = module.apply(variables, *inputs, mutable=list(self.buffers))
        return output, self._replace(buffers=buffers)

    def apply(self, module: nn.Module, *inputs: Array) -> Any:
        """An evaluation pass: running averages, frozen singular vectors."""
        return module.apply(self.average or self.variables, *inputs)

    def averaged(self, window: int) -> "Network":
        """Brings the mean over about the last `window` steps up to date. With 0 there is none."""
        if not window:
            return self
        weight = 1 / jnp.clip(self.moments.count, 1, window)
        old = self.average or self.variables
        return self._replace(average=optax.incremental_update(self.variables, old, weight))

    def centred_on(self, mean: Array) -> "Network":
        """Takes the mean (H, W, C) of one more batch of real images into its mean image."""
        if DATA not in self.buffers:
            return self
        weight = 1 / (self.moments.count + 1)
        data = jax.tree.map(lambda old: old + weight * (mean - old), self.buffers[DATA])
        return self._replace(buffers={**self.buffers, DATA: data})

    def descend(self, gradients: optax.Updates, rate: Scalar, beta1: float = 0.5) -> "Network":
        """One step of Adam."""
        direction, moments = optax.scale_by_adam(beta1).update(gradients, self.moments)
        params = jax.tree.map(lambda p, d: p - rate * d, self.params, direction)
        return self._replace(params=params, moments=moments)


def style_of(config: Config) -> Style:
    model = config.model
    return Style(model.architecture == "conv", model.pytorch_init, jnp.dtype(config.precision))
