"""What the engine asks of a method."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import optax

from weak_disentangle.networks.layers import Style

Losses = dict[str, jax.Array]
Config = Any  # A member's config, read by attribute. Its floats are traced: see `Method.build`.


@dataclasses.dataclass(frozen=True)
class Task:
    """The shapes of a learning problem. Members that share a program share a task."""

    image_shape: tuple[int, int, int]
    factors: int  # K
    owners: tuple[int, ...]  # The factor of each code; -1 for a spare code.
    nuisance_latents: int
    kinds: tuple[str, ...]  # Of "none", "label", "match", "rank": the keys of every batch.
    sets: int  # `Draw.which` is below this.
    oracle: bool  # False if examples come from a user's lists, which cover some rows only.
    inputs: tuple[tuple[str, tuple[int, ...]], ...] = ()  # Names and shapes of `Method.inputs`.

    @property
    def latent_owners(self) -> tuple[int, ...]:
        """The generator's latents: one per code, then the nuisance."""
        return self.owners + (-1,) * self.nuisance_latents


class Learner(NamedTuple):
    """Pure functions for one member. The engine jits, scans, vmaps and pmaps them."""

    init: Callable[[jax.Array], Any]  # key -> state, a pytree of arrays
    step: Callable[[Any, Any, jax.Array], tuple[Any, Losses]]  # state, batch, key
    encode: Callable[[Any, jax.Array], jax.Array]  # state, (n, H, W, C) -> (n, codes)
    generate: Callable[[Any, jax.Array], jax.Array] | None = None  # state, (n, latents) -> images


@dataclasses.dataclass(frozen=True)
class Method:
    """A way to learn, as `--config.method` names it."""

    # Called inside the compiled program, where every float of the config is a traced scalar, so
    # that members differing only in those share the program. Do arithmetic with them; no `if`.
    build: Callable[[Task, Config], Learner]
    # Config sections of its own, with their defaults: {"mine": {"weight": 1.0}}.
    options: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    # Whether code i is meant for factor i. If not, scoring finds the best match.
    aligned: bool = True
    # Whether it matches the supervised distribution, so that theorem 1 speaks of it.
    matches_distribution: bool = False
    # (task, config) -> None. Raises `UserError`, before any compiling, on what it cannot learn.
    check: Callable[[Task, Config], None] | None = None
    # (dataset, config) -> further NumPy arrays by name. Each step finds them in batch["inputs"].
    # A `Dataset` among them stays on the host. One called "domain" says that the codes are the
    # pixels of an image like its own, which is what `Model.translate` needs.
    inputs: Callable[..., dict[str, Any]] | None = None
    # The options that say where those inputs are, each with the built-in names it also takes.
    # Like `data`, they are the same for a whole run, and may move.
    sources: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    # `Task.inputs` -> the number of codes, where the inputs settle it. No factor owns them.
    codes: Callable[..., int] | None = None
    # (model, dataset, inputs) -> None, or a function from images to a number for each factor.
    # Consistency and restrictiveness are then taken on that, and not on the codes.
    readout: Callable[..., Any] | None = None
    # (model, dataset, inputs) -> further scores by name, for "metrics".
    score: Callable[..., dict[str, Any]] | None = None
    # (model, dataset, inputs) -> pictures by file name, in the place of samples and traversals.
    # Each is a PNG, or a list of (title, images as (rows, columns, H, W, C)).
    show: Callable[..., dict[str, Any]] | None = None


class Network(NamedTuple):
    """A network in training."""

    params: Any
    buffers: Any  # Batch statistics and singular vectors.
    moments: Any  # Adam's.
    average: Any = None  # A running mean of params and buffers, which training never reads.

    @classmethod
    def create(cls, module: nn.Module, key: jax.Array, *example: Any) -> "Network":
        buffers = dict(module.init(key, *example))
        params = buffers.pop("params")
        return cls(params, buffers, optax.scale_by_adam().init(params))

    def forward(self, module: nn.Module, params: Any, *inputs: Any) -> tuple[Any, "Network"]:
        """A training pass with `params`: the output, and the network with its buffers moved on."""
        variables = {"params": params, **self.buffers}
        output, buffers = module.apply(variables, *inputs, mutable=list(self.buffers))
        return output, self._replace(buffers=buffers)

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.params, **self.buffers}

    def apply(self, module: nn.Module, *inputs: Any) -> Any:
        """An evaluation pass: running averages, frozen singular vectors."""
        return module.apply(self.average or self.variables, *inputs)

    def averaged(self, window: int) -> "Network":
        """Brings the mean over about the last `window` steps up to date. With 0 there is none."""
        if not window:
            return self
        weight = 1 / jax.numpy.clip(self.moments.count, 1, window)
        old = self.average or self.variables
        return self._replace(average=optax.incremental_update(self.variables, old, weight))

    def descend(self, gradients: Any, rate: Any, beta1: float = 0.5) -> "Network":
        """One step of Adam."""
        direction, moments = optax.scale_by_adam(beta1).update(gradients, self.moments)
        params = jax.tree.map(lambda p, d: p - rate * d, self.params, direction)
        return self._replace(params=params, moments=moments)


def style_of(config: Config) -> Style:
    model = config.model
    return Style(
        model.architecture == "conv", model.pytorch_init, jax.numpy.dtype(config.precision)
    )
