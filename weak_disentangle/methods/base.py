"""What the engine asks of a method."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.scores.score import Score

Losses = dict[str, jax.Array]
Config = Any  # A member's config, read by attribute. Its floats are traced: see `Method.build`.
State = Any  # A pytree of arrays, whose form is each method's own.
Shapes = tuple[tuple[str, tuple[int, ...]], ...]  # Of arrays, by name.
Limits = Mapping[str, tuple[float, float] | tuple[str, ...]]  # By field: a range, or the choices.
Inputs = dict[str, np.ndarray | Dataset]  # What a method reads besides the data set.
Picture = bytes | list[tuple[str, np.ndarray]]  # A PNG, or titled (rows, columns, H, W, C) images.


@dataclasses.dataclass(frozen=True)
class Task:
    """The shapes of a learning problem. Members that share a program share a task."""

    image_shape: tuple[int, int, int]  # What an encoder reads: pixels, or (1, 1, D) features.
    factors: int  # K
    owners: tuple[int, ...]  # The factor of each code; -1 for a spare code.
    nuisance_latents: int
    kinds: tuple[str, ...]  # Of "none", "label", "match", "rank": the keys of every batch.
    sets: int  # `Draw.which` is below this.
    oracle: bool  # False if examples come from a user's lists, which cover some rows only.
    inputs: Shapes = ()  # Of any further arrays in a batch.

    @property
    def latent_owners(self) -> tuple[int, ...]:
        """The generator's latents: one per code, then the nuisance."""
        return self.owners + (-1,) * self.nuisance_latents


class Learner(NamedTuple):
    """Pure functions for one member. The engine jits, loops, vmaps and pmaps them.

    Args:
      init: a key -> the state, a pytree of arrays.
      step: the state, a batch and a key -> the next state, and scalar losses by name.
      encode: the state and inputs (n, *image_shape) -> codes (n, codes).
      generate: the state and latents (n, latents) -> images (n, H, W, C) in [0, 1].
      infer: the state and images -> all of their latents (n, latents), nuisance included.
      uncertainty: the state and inputs -> the standard deviation of each code, (n, codes).
      classify: the state and inputs -> the discrete form of the codes, (n, codes).
    """

    init: Callable[[jax.Array], State] | None  # None, like `step`, for a method that is solved.
    step: Callable[[State, Any, jax.Array], tuple[State, Losses]] | None
    encode: Callable[[State, jax.Array], jax.Array]
    generate: Callable[[State, jax.Array], jax.Array] | None = None
    infer: Callable[[State, jax.Array], jax.Array] | None = None
    uncertainty: Callable[[State, jax.Array], jax.Array] | None = None
    classify: Callable[[State, jax.Array], jax.Array] | None = None


class Solution(NamedTuple):
    """A member that was fitted at once."""

    state: dict[str, np.ndarray]
    owners: tuple[int, ...]  # The data decides how many codes a factor gets.
    scores: Mapping[str, object]  # Its entries in scores.json.


class Trained(Protocol):
    """What a method's own scores and pictures use of a trained model."""

    def encode(self, images: np.ndarray) -> np.ndarray: ...

    def generate(self, z: np.ndarray) -> np.ndarray: ...


@dataclasses.dataclass(frozen=True)
class Method:
    """A way to learn, as `--config.method` names it. Most need only `build` and `options`.

    Args:
      build: called inside the compiled program, where every float of the config is a traced scalar,
        so that members differing only in those share the program. Do arithmetic with them; no `if`.
      options: config sections of its own, with their defaults: {"mine": {"weight": 1.0}}.
      aligned: whether code i is meant for factor i. If not, scoring finds the best match.
      matches_distribution: whether it matches the supervised distribution, so that theorem 1
        speaks of it.
      check: raises `UserError`, before any compiling, on what it cannot learn.
      inputs: further arrays by name, which each step finds in batch["inputs"]. A `Dataset` among
        them stays on the host. One called "domain" says that the codes are the pixels of an image
        like its own, which is what `Model.translate` needs.
      sources: the options that say where those inputs are, each with the built-in names that it
        also takes. Like `data`, they are the same for a whole run, and may move.
      codes: the number of codes, where the inputs' shapes settle it. No factor owns them.
      readout: None, or a function from images to a number for each factor. Consistency and
        restrictiveness are then taken on that, and not on the codes.
      score: further scores by name, for "metrics".
      show: pictures by file name, in the place of samples and traversals. Like `readout` and
        `score`, it takes (model, dataset, inputs).
      limits: of the options.
      solve: fits a member at once, on the host, in the place of `init` and `step`. That is quick,
        so the member is fitted again whenever its data has changed.
      settle: finishes a saved state for use, on the host. Every function but `step` then takes the
        result.
      nuisance_latents: for data with nuisance, in the place of the data's own number.
    """

    build: Callable[[Task, Config], Learner]
    options: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)
    aligned: bool = True
    matches_distribution: bool = False
    check: Callable[[Task, Config], None] | None = None
    inputs: Callable[[Dataset, Config], Inputs] | None = None
    sources: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    codes: Callable[[Shapes], int] | None = None
    readout: Callable[..., Callable[[np.ndarray], np.ndarray] | None] | None = None
    score: Callable[..., dict[str, Score]] | None = None
    show: Callable[..., dict[str, Picture]] | None = None
    _: dataclasses.KW_ONLY
    limits: Limits = dataclasses.field(default_factory=dict)
    solve: Callable[[Task, Config, Dataset], Solution] | None = None
    settle: Callable[[Task, Config, State], State] | None = None
    nuisance_latents: int | None = None
