"""Theorem 1's premise, measured: whether a model matches the supervised distribution.

A fresh linear classifier learns to tell real examples from generated ones, and is tested on others.
With accuracy a, 2a - 1 is a lower bound on the total variation between the two distributions: 0
where they match, and 1 where no generated example could pass for a real one.

It reads each image's codes and leading principal components. So it sees what an image shows, and
not the faint blur by which a deep network would know every generated image, good or bad.

Even so, images that merely look wrong can put that distance near 1. The pairing distance asks only
whether the two sides of a generated example are related as those of a real one are.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.datasets.factors import FactorTable
from weak_disentangle.datasets.groups import pair_rows
from weak_disentangle.scores import consistency
from weak_disentangle.scores.codes import Encode, as_array, batch_size
from weak_disentangle.scores.generator import Generate
from weak_disentangle.scores.score import FactorScores, Score, margin, proportion, score
from weak_disentangle.scores.truth import remember
from weak_disentangle.theory.supervision import KINDS, FactorSet, Supervision

EXAMPLES = 3_000  # Real ones, and as many generated, shared out among the supervised sets.
_FEWEST_EXAMPLES = 500  # Of one set.
_PAIRS = 1_000
FAR = 0.25  # A pairing distance beyond which a model has plainly not learned the supervision.
_COMPONENTS, _COMPONENT_IMAGES, _LARGEST_SIDE = 24, 500, 32
_RIDGE = 0.05
_LEAST_SPREAD = 0.05  # Features are of order 1. In one that hardly varies, rounding would tell.
_STREAM = 8  # Neither training nor the other scores draw from it.


class PremiseScores(TypedDict):
    distance: Score  # 2a - 1
    pairing: Score | None  # None with no supervision.
    inversion: list[Score]  # E (e(g(z)) - z)² for each code. Guessing 0 gets 1.


class Examples(NamedTuple):
    """n examples about one set, real and generated. A ranked pair has the larger first."""

    kind: str
    rows: np.ndarray  # (sides, n)
    latents: np.ndarray  # (sides, n, L)
    labels: np.ndarray | None = None  # (n, 1), standardised. The latents hold them too.


def score_premise(
    generate: Generate,
    encode: Encode,
    latent_owners: Sequence[int],
    dataset: Dataset,
    supervision: Supervision,
    *,
    examples: int = EXAMPLES,
    seed: int = 0,
) -> PremiseScores:
    """How far the model (`generate`, `encode`) is from the data, under `supervision`.

    Every image of `dataset` must have all of its factors, so that any example can be drawn.
    """
    rng, size = np.random.default_rng([seed, _STREAM]), batch_size(dataset.images.shape)
    mean, components = remember(dataset, "components", lambda: _components(dataset))

    def described(images: np.ndarray) -> np.ndarray:
        return np.hstack([(_coarse(images) - mean) @ components, as_array(encode(images))])

    def real(rows: np.ndarray) -> np.ndarray:
        return np.vstack([described(dataset.images.read(x, rng)) for x in _parts(rows, size)])

    def generated(z: np.ndarray) -> np.ndarray:
        return np.vstack([described(as_array(generate(x))) for x in _parts(z, size)])

    right, advantages, errors = [], [], []
    drawn = _draw(dataset, supervision, np.array(latent_owners), examples, rng)
    for kind, rows, latents, labels in drawn:
        both = real(rows.ravel()), generated(latents.reshape(rows.size, -1))
        samples = [features.reshape(*rows.shape, -1) for features in both]  # (sides, n, F)
        codes = samples[1][0, :, components.shape[1] :]
        errors.append(np.square(codes - latents[0, :, : codes.shape[1]]))
        if labels is not None:  # A label stands in for the second side.
            samples = [np.stack([x[0], np.broadcast_to(labels, x[0].shape)]) for x in samples]
        right.append(_told_apart(*map(_features, samples)))
        if kind != "none":
            advantages.append(_home_advantage(*(_against_broken(kind, x) for x in samples)))
    accuracy, count = np.concatenate(right).mean(), sum(map(len, right))
    return PremiseScores(
        distance=score(*(2 * x - 1 for x in (accuracy, *proportion(accuracy, count))), chance=0),
        pairing=_mean(np.concatenate(advantages), chance=0) if advantages else None,
        inversion=[_mean(error, chance=1) for error in np.vstack(errors).T],
    )


def score_on_generated(
    generate: Generate, encode: Encode, latent_owners: Sequence[int], factors: int
) -> FactorScores:
    """The encoder's c and r on generated pairs: what real pairs would get, if the two matched."""
    rng = np.random.default_rng(_STREAM)
    z, fresh = rng.standard_normal((2, _PAIRS, len(latent_owners)), np.float32)
    first = as_array(encode(as_array(generate(z))))

    def measure(shared: FactorSet) -> Score:
        columns = consistency.owned(latent_owners, shared)
        partners = np.where(np.isin(latent_owners, shared), z, fresh)
        second = as_array(encode(as_array(generate(partners))))
        return consistency.from_pairs(first[:, columns], second[:, columns])

    def restrictiveness(changed: FactorSet) -> Score:
        return measure(tuple(k for k in range(factors) if k not in changed))

    return consistency.tabulate(measure, restrictiveness, factors, ())


def _draw(
    dataset: Dataset,
    supervision: Supervision,
    owners: np.ndarray,
    examples: int,
    rng: np.random.Generator,
) -> Iterator[Examples]:
    """The examples that training draws, but with ties of rank broken at random, as latents' are."""
    table: FactorTable = dataset.table
    topics: list[tuple[str, FactorSet]] = [
        (kind, factors) for kind in KINDS for factors in getattr(supervision, kind)
    ]
    count = max(_FEWEST_EXAMPLES, examples // max(len(topics), 1))
    for kind, factors in topics or [("none", ())]:
        rows: np.ndarray = rng.integers(len(table), size=(2, count))
        z = rng.standard_normal((2, count, len(owners)), np.float32)
        own = np.isin(owners, factors)
        if kind == "none":
            yield Examples(kind, table.rows[rows[:1]], z[:1])
        elif kind == "label":
            classes = table.classes[:, factors[0]]
            labels = (classes[rows[0], None] - classes.mean()) / (classes.std() or 1)
            labelled = np.where(own, labels.astype(np.float32), z[:1])
            yield Examples(kind, table.rows[rows[:1]], labelled, labels)
        elif kind == "rank":
            real, latent = table.classes[rows, factors[0]], z[:, :, own.argmax(), None]
            rows = np.where(real[0] >= real[1], rows, rows[::-1])
            yield Examples(kind, table.rows[rows], np.where(latent[0] >= latent[1], z, z[::-1]))
        else:
            shared = factors
            if kind == "change":
                shared = tuple(k for k in range(len(table.names)) if k not in factors)
                own = np.where(owners < 0, supervision.change_shares_nuisance, ~own)
            groups = remember(table, ("groups", shared), functools.partial(table.groups, shared))
            position, bits = rng.integers((len(groups.rows), 2**31), size=(count, 2)).T
            rows = np.stack(pair_rows(groups, position, bits, not table.is_grid))
            yield Examples(kind, table.rows[rows], np.stack([z[0], np.where(own, z[0], z[1])]))


def _features(sides: np.ndarray) -> np.ndarray:
    """(sides, n, F) -> (n, features), in which a linear classifier sees spreads and likeness."""
    difference = sides[0] - sides[-1]
    each = sides.mean(axis=0), np.square(sides).mean(axis=0)
    return np.hstack([*each, difference, np.abs(difference), np.square(difference)])


def _told_apart(real: np.ndarray, generated: np.ndarray) -> np.ndarray:
    """Two samples (n, F) -> whether each row of their second halves is classed rightly."""
    half = len(real) // 2
    centre = (real[:half].mean(axis=0) + generated[:half].mean(axis=0)) / 2
    direction = _discriminant(np.vstack([real[:half] - centre, centre - generated[:half]]))
    looks_real = [(sample[half:] - centre) @ direction > 0 for sample in (real, generated)]
    return np.concatenate([looks_real[0], ~looks_real[1]])


def _against_broken(kind: str, sides: np.ndarray) -> np.ndarray:
    """(2, n, F) -> features of true examples, less those of the same images wrongly paired."""
    if kind == "rank":
        return sides[0] - sides[1]
    (a, c), (b, d) = (np.split(side[: len(side) // 2 * 2], 2) for side in sides)
    swapped = np.abs(a - d) + np.abs(c - b) - np.abs(a - b) - np.abs(c - d)
    return np.hstack([swapped, (a - c) * (b - d)])


def _home_advantage(real: np.ndarray, generated: np.ndarray) -> np.ndarray:
    """Each sample teaches a classifier to tell true pairs from broken ones.

    For each row of the second halves: how much better the two do at home than on the other sample.
    """
    half, features = len(real) // 2, real.shape[1]
    advantage = np.zeros(len(real) - half)
    for home, away in ((real, generated), (generated, real)):
        direction = _discriminant(home[:half])
        # Unrelated pairs teach a direction at random, which could do well or badly on the other
        # sample. This statistic is then at most χ², with a degree of freedom for each feature.
        if home[:half].sum(axis=0) @ direction > features + 3 * np.sqrt(2 * features):
            advantage += (np.sign(home[half:] @ direction) - np.sign(away[half:] @ direction)) / 2
    return advantage


def _discriminant(rows: np.ndarray) -> np.ndarray:
    """(n, F) -> the direction in which the rows are most surely positive, as Fisher found it."""
    spread = np.sqrt(np.square(rows, dtype=np.float64).mean(axis=0)) + _LEAST_SPREAD
    scaled = rows / spread
    moments = scaled.T @ scaled / len(rows) + _RIDGE * np.eye(len(spread))
    return np.linalg.solve(moments, scaled.mean(axis=0)) / spread


def _components(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The mean (P,) of the real images' coarse pixels, and their whitened axes (P, components)."""
    rng = np.random.default_rng(_STREAM)
    rows = rng.integers(dataset.images.count, size=_COMPONENT_IMAGES)
    pixels = _coarse(dataset.images.read(rows, rng))
    centred = pixels - pixels.mean(axis=0)
    squares, vectors = (x[..., -_COMPONENTS:] for x in np.linalg.eigh(centred @ centred.T))
    whitening = np.sqrt(len(rows)) / (squares + 1e-4 * squares[-1] + 1e-12)
    return pixels.mean(axis=0), (centred.T @ vectors * whitening).astype(np.float32)


def _coarse(images: np.ndarray) -> np.ndarray:
    """(n, H, W, C) -> (n, P): at most 32 pixels a side."""
    count, side, _, channels = images.shape
    if (shrink := side // _LARGEST_SIDE) > 1:
        cells = images.reshape(count, _LARGEST_SIDE, shrink, -1, shrink, channels)
        images = cells.mean(axis=(2, 4))
    return images.reshape(count, -1)


def _parts(array: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(array, range(size, len(array), size))


def _mean(values: np.ndarray, chance: float) -> Score:
    mean, half = float(values.mean()), margin(values)
    return score(mean, mean - half, mean + half, chance=chance)
