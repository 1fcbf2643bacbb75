"""Theorem 1's premise, measured: whether a model matches the supervised distribution.

A fresh linear classifier learns to tell real examples from generated ones, and is tested on others.
With accuracy a, 2a - 1 is a lower bound on the total variation between the two distributions: 0
where they match, and 1 where no generated example could pass for a real one.

It reads each image's codes and leading principal components. So it sees what an image shows, and
not the faint blur by which a deep network would know every generated image, good or bad.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.datasets.factors import FactorTable
from weak_disentangle.datasets.groups import pair_rows
from weak_disentangle.scores import consistency
from weak_disentangle.scores.codes import Encode, as_array, batch_size
from weak_disentangle.scores.generator import Generate
from weak_disentangle.scores.score import Score, margin, proportion, score
from weak_disentangle.scores.truth import remember
from weak_disentangle.theory.supervision import KINDS, FactorSet, Supervision

EXAMPLES = 3_000  # Real ones, and as many generated, shared out among the supervised sets.
_FEWEST_EXAMPLES = 500  # Of one set.
_COMPONENTS, _COMPONENT_IMAGES, _LARGEST_SIDE = 24, 500, 32
_RIDGE = 0.05
_STREAM = 8  # Neither training nor the other scores draw from it.


class Premise(TypedDict):
    distance: Score  # 2a - 1, from the whole of each example.
    pairing: Score | None  # From how its two sides are related alone. None with no supervision.
    inversion: list[Score]  # E (e(g(z)) - z)² for each code. Guessing 0 gets 1.


class Examples(NamedTuple):
    """n examples about one set, real and generated. A ranked pair has the larger first."""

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
) -> Premise:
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

    whole, related, errors = [], [], []
    drawn = _draw(dataset, supervision, np.array(latent_owners), examples, rng)
    for rows, latents, labels in drawn:
        # Each is (sides, n, features).
        first = real(rows.ravel()).reshape(*rows.shape, -1)
        second = generated(np.vstack(latents)).reshape(*rows.shape, -1)
        codes = second[0, :, components.shape[1] :]
        errors.append(np.square(codes - latents[0, :, : codes.shape[1]]))
        relations = [_relation(sides, labels) for sides in (first, second)]
        looks = [_looks(sides) for sides in (first, second)]
        whole.append(told_apart(*map(np.hstack, zip(looks, relations, strict=True))))
        if relations[0].size:
            related.append(told_apart(*relations))
    return Premise(
        distance=distance(np.concatenate(whole)),
        pairing=distance(np.concatenate(related)) if related else None,
        inversion=[_mean_error(error) for error in np.vstack(errors).T],
    )


def told_apart(real: np.ndarray, generated: np.ndarray) -> np.ndarray:
    """Two samples (n, F) -> for each of their second halves' rows, whether it is classed rightly.

    The classifier is Fisher's linear discriminant with a ridge, fitted on the first halves.
    """
    half = len(real) // 2
    known = np.vstack([real[:half], generated[:half]]).astype(np.float64)
    centre, spread = known.mean(axis=0), known.std(axis=0) + 1e-6
    known = (known - centre) / spread
    covariance = known.T @ known / len(known) + _RIDGE * np.eye(known.shape[1])
    direction = np.linalg.solve(covariance, known[:half].mean(axis=0)) / spread
    looks_real = [(sample[half:] - centre) @ direction > 0 for sample in (real, generated)]
    return np.concatenate([looks_real[0], ~looks_real[1]])


def distance(right: np.ndarray) -> Score:
    accuracy = float(right.mean())
    value, low, high = (2 * x - 1 for x in (accuracy, *proportion(accuracy, len(right))))
    return score(value, low, high, chance=0)


def on_generated_images(
    generate: Generate, encode: Encode, owners: Sequence[int], kept: np.ndarray, shared: FactorSet
) -> Score:
    """The encoder's c(`shared`) on generated pairs, whose latents agree where `kept` (L,) says.

    It is what the encoder would score on real pairs, if the two distributions matched.
    """
    rng = np.random.default_rng(_STREAM)
    z, fresh = rng.standard_normal((2, _FEWEST_EXAMPLES, len(kept)), np.float32)
    codes = [as_array(encode(as_array(generate(x)))) for x in (z, np.where(kept, z, fresh))]

    def measure(factors: FactorSet) -> Score:
        return consistency.from_pairs(*(x[:, consistency.owned(owners, factors)] for x in codes))

    return consistency.attempt(measure, shared)


def _draw(
    dataset: Dataset,
    supervision: Supervision,
    owners: np.ndarray,
    examples: int,
    rng: np.random.Generator,
) -> Iterator[Examples]:
    """The examples that training draws, but with ties of rank broken at random, as latents' are."""
    table: FactorTable = dataset.table
    topics = [(kind, factors) for kind in KINDS for factors in getattr(supervision, kind)]
    count = max(_FEWEST_EXAMPLES, examples // max(len(topics), 1))
    for kind, factors in topics or [("none", ())]:
        rows = rng.integers(len(table), size=(2, count))
        z = rng.standard_normal((2, count, len(owners)), np.float32)
        own = np.isin(owners, factors)
        if kind == "none":
            yield Examples(table.rows[rows[:1]], z[:1])
        elif kind == "label":
            classes = table.classes[:, factors[0]]
            labels = (classes[rows[0], None] - classes.mean()) / (classes.std() or 1)
            labelled = np.where(own, labels.astype(np.float32), z[:1])
            yield Examples(table.rows[rows[:1]], labelled, labels)
        elif kind == "rank":
            real, latent = table.classes[rows, factors[0]], z[:, :, own.argmax(), None]
            rows = np.where(real[0] >= real[1], rows, rows[::-1])
            yield Examples(table.rows[rows], np.where(latent[0] >= latent[1], z, z[::-1]))
        else:
            shared = factors
            if kind == "change":
                shared = tuple(k for k in range(len(table.names)) if k not in factors)
                own = np.where(owners < 0, supervision.change_shares_nuisance, ~own)
            groups = remember(table, ("groups", shared), lambda of=shared: table.groups(of))
            position, bits = rng.integers((len(groups.rows), 2**31), size=(count, 2)).T
            rows = np.stack(pair_rows(groups, position, bits, not table.is_grid))
            yield Examples(table.rows[rows], np.stack([z[0], np.where(own, z[0], z[1])]))


def _looks(sides: np.ndarray) -> np.ndarray:
    """(sides, n, F) -> (n, 2F): with these, a linear classifier sees means and spreads."""
    return np.hstack([sides.mean(axis=0), np.square(sides).mean(axis=0)])


def _relation(sides: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """(sides, n, F) -> how each image differs from its partner, or from its label.

    Each sample is in its own units, so images that merely look wrong do not show here.
    """
    standard = (sides - sides.mean(axis=(0, 1))) / (sides.std(axis=(0, 1)) + 1e-6)
    if labels is None and len(sides) == 1:
        return standard[0, :, :0]
    difference = standard[0] - (standard[1] if labels is None else labels)
    return np.hstack([difference, np.abs(difference), np.square(difference)])


def _components(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The mean (P,) of the real images' coarse pixels, and their principal axes (P, components)."""
    rng = np.random.default_rng(_STREAM)
    rows = rng.integers(dataset.images.count, size=_COMPONENT_IMAGES)
    pixels = _coarse(dataset.images.read(rows, rng))
    centred = pixels - pixels.mean(axis=0)
    _, vectors = np.linalg.eigh(centred @ centred.T)
    axes = centred.T @ vectors[:, -_COMPONENTS:]
    return pixels.mean(axis=0), axes / (np.linalg.norm(axes, axis=0) + 1e-6)


def _coarse(images: np.ndarray) -> np.ndarray:
    """(n, H, W, C) -> (n, P): at most 32 pixels a side."""
    count, side, _, channels = images.shape
    if (shrink := side // _LARGEST_SIDE) > 1:
        cells = images.reshape(count, _LARGEST_SIDE, shrink, -1, shrink, channels)
        images = cells.mean(axis=(2, 4))
    return images.reshape(count, -1)


def _parts(array: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(array, range(size, len(array), size))


def _mean_error(errors: np.ndarray) -> Score:
    mean, half = float(errors.mean()), margin(errors)
    return score(mean, mean - half, mean + half, chance=1, ceiling=0)
