"""Methods that read more than the data set, or that have scores and pictures of their own.

Joint matching is one: it also reads samples of a prior. runs/hooks.py calls these functions.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.methods.base import Config, Method, Shapes
from weak_disentangle.scores.score import Score

Inputs = dict[str, np.ndarray | Dataset]
Picture = bytes | list[tuple[str, np.ndarray]]  # A PNG, or titled (rows, columns, H, W, C) images.


class Trained(Protocol):
    """What the hooks use of a trained model."""

    def encode(self, images: np.ndarray) -> np.ndarray: ...

    def generate(self, z: np.ndarray) -> np.ndarray: ...


@dataclasses.dataclass(frozen=True)
class HookedMethod(Method):
    """A way to learn, as `--config.method` names it. Most need only `build` and `options`.

    Args:
      build, options, aligned, matches_distribution, check, limits: see docs/methods.md.
      inputs: further arrays by name, which each step finds in batch["inputs"]. A `Dataset` among
        them stays on the host. One called "domain" says that the codes are the pixels of an image
        like its own, which is what `Model.translate` needs.
      sources: the options that say where those inputs are, each with the built-in names that it
        also takes. Like `data`, they are the same for a whole run, and may move.
      codes: the number of codes, where the inputs' shapes settle it. No factor owns them.
      readout: None, or a function from images to a number for each factor. Consistency and
        restrictiveness are then taken on that, and not on the codes.
      score: further scores by name, for "metrics".
      show: pictures by file name, in the place of samples and traversals.
    """

    inputs: Callable[[Dataset, Config], Inputs] | None = None
    sources: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    codes: Callable[[Shapes], int] | None = None
    readout: Callable[..., Callable[[np.ndarray], np.ndarray] | None] | None = None
    score: Callable[..., dict[str, Score]] | None = None  # Like the other two, it takes
    show: Callable[..., dict[str, Picture]] | None = None  # (model, dataset, inputs).


def hooks_of(method: Method) -> HookedMethod:
    """`method`, with every hook that it lacks set to None."""
    return method if isinstance(method, HookedMethod) else HookedMethod(method.build)
