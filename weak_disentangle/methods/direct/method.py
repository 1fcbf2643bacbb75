"""`direct` as the registry holds it: its options, what it refuses, and its own scores."""

import contextlib
import functools
import math
import typing

import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.methods import gan, guidance, guided
from weak_disentangle.methods.base import Config, Inputs, Method, Task
from weak_disentangle.methods.direct.learner import Direct, Settled
from weak_disentangle.scores.encoder import score_dataset
from weak_disentangle.scores.protocol import MIN_POINTS, Protocol
from weak_disentangle.scores.score import Score, Undefined, score

_WEIGHTS = guidance.WEIGHTS | {
    "rank": 40.0,
    "which": 30.0,
    "detail": 5.0,
    "reconstruction": 1200.0,
    "kl": 0.03,
}
_RATES = {"encoder_multiplier": 4.0, "decoder_multiplier": 6.0}
OPTIONS = _WEIGHTS | _RATES | {"details": 16, "discrete": False}
_SCORED_IMAGES = 512
_MIG_ALONE = Protocol(("mig",), samples=MIN_POINTS, intervals=False)


class DirectModel(typing.Protocol):
    """What `own_scores` uses of a trained model."""

    @property
    def state(self) -> Settled: ...

    @property
    def owners(self) -> tuple[int, ...]: ...

    def encode(self, images: np.ndarray, *, discrete: bool) -> np.ndarray: ...

    def reconstruct(self, images: np.ndarray) -> np.ndarray: ...


def decibels(made: np.ndarray, true: np.ndarray) -> float:
    """The peak signal-to-noise ratio of images in [0, 1], from the error pooled over all."""
    return -10 * math.log10(max(np.square(made - true).mean(dtype=np.float64), 1e-10))


def own_scores(model: DirectModel, dataset: Dataset, inputs: Inputs) -> dict[str, Score]:
    """How well held-out images are reconstructed, and what the discrete codes are like."""
    rng, rows = np.random.default_rng(0), dataset.split_rows(held_out=True)
    x = dataset.images.read(rng.permutation(rows)[:_SCORED_IMAGES], rng)
    counts = zip(dataset.factor_names, model.state.codebook.categories.tolist(), strict=True)
    found = {f"categories_{name}": score(count) for name, count in counts if count}
    if found and dataset.factors is not None:
        with contextlib.suppress(Undefined):  # Then the codes' own scores say why.
            discrete = functools.partial(model.encode, discrete=True)
            scores = score_dataset(discrete, dataset, model.owners, _MIG_ALONE)
            found["discrete_mig"] = scores["metrics"]["mig"]
    return {"reconstruction_db": score(decibels(model.reconstruct(x), x))} | found


def _check(task: Task, config: Config) -> None:
    gan.needs_pixels(task, config)
    guided.needs_supervision(task, config)


METHOD = Method(
    lambda task, config: Direct(task, config).learner(),
    {"direct": OPTIONS},
    check=_check,
    limits={f"direct.{name}": (0, math.inf) for name in _WEIGHTS | _RATES}
    | {"direct.details": (1, 64)},
    settle=lambda task, config, state: Direct(task, config).settle(state),
    nuisance_latents=16,
    score=own_scores,
)
