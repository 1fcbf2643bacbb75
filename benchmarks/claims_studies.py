"""Simulated studies of two groups, whose true contrast is known.

Every image has a level of the factor: its group's, plus its specimen's, plus its own. A source
turns levels into features and into a judge's answers, by making them up or by taking the
photograph of that rank.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import special

from weak_disentangle.judgements.judgements import GREATER, LESS, SAME, Judgements
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe.contrast import contrasting, record


@dataclasses.dataclass(frozen=True)
class StudyDesign:
    specimens: int = 200  # In each group.
    images: tuple[int, int] = (1, 1)  # The fewest and the most of a specimen in a group.
    shift: float = 0.0  # Group a's level less group b's, in standard deviations.
    camera: float = 0.5  # The share of group a, and 1 less that of group b, with a second camera.
    paired: bool = False  # Every specimen is in both groups.
    useless: bool = False  # The features are those of other images.
    crossing: int = 300  # Judgements across the groups.
    others: int = 100  # And of any two images.
    by_image: bool = False  # Pairs are drawn image by image, and not specimen by specimen.
    telling_size: bool = False  # In group a, specimens with more are photographed more.
    within_camera: bool = False


class Shots(NamedTuple):
    """Images, before a source has drawn them."""

    levels: np.ndarray
    specimens: np.ndarray
    cameras: np.ndarray  # bool


class MadeUp:
    """Features that show the level through noise, and the specimen and the camera too."""

    def pick(self, shots: Shots, rng: np.random.Generator) -> np.ndarray:
        return shots.levels

    def features(self, shots: Shots, picked: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        own = rng.normal(size=(shots.specimens.max() + 1, 12))[shots.specimens]
        features = 0.3 * (own + rng.normal(size=own.shape))
        features[:, 0] += picked + 0.7 * shots.cameras
        return features

    def seen(self, picked: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.round((picked + 0.5 * rng.normal(size=picked.shape)) / 0.3)  # Some tie.


@dataclasses.dataclass(frozen=True)
class Photographs:
    values: np.ndarray  # (2, N, R) features by the first camera and by the second.
    ranked: np.ndarray  # (people, n) each one's images from least to most. A specimen is of one.
    ratings: np.ndarray  # (N, raters): a judge sees one of these at random.

    def pick(self, shots: Shots, rng: np.random.Generator) -> np.ndarray:
        people, count = self.ranked.shape
        person = rng.integers(people, size=shots.specimens.max() + 1)[shots.specimens]
        return self.ranked[person, (special.ndtr(shots.levels) * (count - 1e-6)).astype(int)]

    def features(self, shots: Shots, picked: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.values[shots.cameras.astype(int), picked]

    def seen(self, picked: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.ratings[picked, rng.integers(self.ratings.shape[1], size=picked.shape)]


Source = MadeUp | Photographs


class Simulated(NamedTuple):
    table: ImageTable
    features: np.ndarray
    rows: Judgements
    within: str | None


def shoot(design: StudyDesign, rng: np.random.Generator) -> tuple[Shots, np.ndarray]:
    """The images, and the unit of each: a specimen in one group. Those of group a come first."""
    count = design.specimens
    traits = rng.normal(size=2 * count)
    if design.paired:  # Most of a specimen's level lasts, and each changes in its own way.
        traits = np.sqrt(0.7) * np.tile(traits[:count], 2) + np.sqrt(0.3) * rng.normal(
            size=2 * count
        )
    in_a, (fewest, most) = np.arange(2 * count) < count, design.images
    luck = rng.random(2 * count)
    if design.telling_size:
        luck = np.where(in_a, special.ndtr(traits), luck)
    units = np.repeat(np.arange(2 * count), (fewest + luck**2 * (most + 1 - fewest)).astype(int))
    levels = (traits[units] + rng.normal(size=len(units))) / np.sqrt(2)
    levels += np.where(in_a[units], 1, -1) * design.shift / 2
    cameras = rng.random(2 * count) < np.where(in_a, design.camera, 1 - design.camera)
    return Shots(levels, units % count if design.paired else units, cameras[units]), units


def truth(design: StudyDesign, source: Source, pairs: int = 500_000) -> float:
    """By judging so many pairs of new specimens."""
    rng = np.random.default_rng(0)
    shots, _ = shoot(dataclasses.replace(design, specimens=pairs, images=(1, 1)), rng)
    a, b = source.seen(source.pick(shots, rng), rng).reshape(2, -1)
    return float(1 + np.sign(a - b).mean()) / 2


def simulate(design: StudyDesign, source: Source, rng: np.random.Generator) -> Simulated:
    shots, units = shoot(design, rng)
    picked, count, in_a = source.pick(shots, rng), len(units), units < design.specimens
    features = source.features(shots, picked, rng)
    # Pairs are drawn here without the product's sampler, so that its faults could not cancel.
    chances = np.ones(count) if design.by_image else 1 / np.bincount(units)[units]
    strata = shots.specimens if design.paired else shots.cameras * design.within_camera
    first = rng.choice(count, design.crossing, p=chances * in_a / (chances @ in_a))
    partners = np.cumsum(chances * ~in_a * (strata == strata[first, None]), axis=1)
    second = np.argmax(partners > rng.random((len(first), 1)) * partners[:, -1:], axis=1)
    crossing = np.stack([first, second], axis=1)[partners[:, -1] > 0]
    pairs = np.concatenate([crossing, rng.integers(count, size=(design.others, 2))])
    a, b = source.seen(picked[pairs], rng).T
    asked = ["random"] * len(crossing) + ["chosen"] * design.others
    rows = Judgements.of(pairs, np.select([a > b, a < b], [GREATER, LESS], SAME), asked=asked)
    columns = {"group": np.where(in_a, "a", "b"), "specimen": shots.specimens.astype(str)}
    within = "specimen" if design.paired else "camera" if design.within_camera else None
    if design.within_camera:
        columns["camera"] = shots.cameras.astype(str)
    table = ImageTable([""] * count, columns, "specimen")
    return Simulated(
        table, rng.permutation(features) if design.useless else features, rows.usable(), within
    )


def analyse(study: Simulated) -> record.Contrast | None:
    """As `contrast` does, with a ridge regression in the place of the probe's slower fit."""
    features, rows = study.features, study.rows
    gaps = features[rows.images[:, 0]] - features[rows.images[:, 1]]
    signs = np.select([rows.relations == GREATER, rows.relations == LESS], [1.0, -1.0])
    ridge = 10 * np.mean(gaps**2) * np.eye(features.shape[1])

    def codes_from(chosen: np.ndarray) -> np.ndarray:
        x = gaps[chosen]
        codes = features @ np.linalg.solve(x.T @ x + ridge, x.T @ signs[chosen])
        return codes / codes.std()

    grouping = contrasting.Grouping.of(study.table, "group", study.within)
    return next(iter(contrasting.contrast(grouping, rows, codes_from)["contrasts"]), None)


def measure(design: StudyDesign, source: Source, studies: int, seed: int = 0) -> dict[str, float]:
    rng, true = np.random.default_rng(seed), truth(design, source, min(500 * studies, 500_000))
    found = [x for _ in range(studies) if (x := analyse(simulate(design, source, rng)))]
    joint, alone = (
        np.array([[x["value"], x["low"], x["high"]] for x in each]).T
        for each in (found, [x["alone"] for x in found])
    )
    widths = (joint[2] - joint[1]) / (alone[2] - alone[1])
    return {
        "studies": len(found),
        "truth": true,
        "bias": joint[0].mean() - true,
        "covers": np.mean((joint[1] <= true) & (true <= joint[2])),
        "alone covers": np.mean((alone[1] <= true) & (true <= alone[2])),
        "margin": np.mean(joint[2] - joint[1]) / 2,
        "error": 1.96 * joint[0].std(),
        "width": widths.mean(),
        "widest": np.quantile(widths, 0.99),
        "worth": np.mean([x["worth"] / x["judgements"] for x in found]),
        "bias of codes": np.mean([x["codes_alone"] for x in found]) - true,
    }


FEW = {"specimens": 15, "images": (4, 12)}
DESIGNS = {
    "no difference": StudyDesign(),
    "a difference": StudyDesign(shift=0.6),
    "a large difference": StudyDesign(shift=2.5),
    "a camera that goes with the groups": StudyDesign(camera=0.9),
    "the same, within cameras": StudyDesign(camera=0.9, shift=0.6, within_camera=True),
    "a useless model": StudyDesign(shift=0.6, useless=True),
    "30 judgements": StudyDesign(shift=0.6, crossing=30, specimens=100),
    "15 specimens a group": StudyDesign(**FEW),
    "the same, and a difference": StudyDesign(**FEW, shift=0.8, camera=0.9),
    "4 specimens a group": StudyDesign(specimens=4, images=(4, 12), shift=0.6),
    "paired within 15 specimens": StudyDesign(**FEW, paired=True, shift=0.4),
    "paired within 100 specimens": StudyDesign(100, (1, 4), paired=True, shift=0.4),
    "specimens with more are photographed more": StudyDesign(
        50, (1, 10), by_image=True, telling_size=True
    ),
}
