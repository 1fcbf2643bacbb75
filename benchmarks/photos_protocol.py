"""Sets of photographs with known attributes, their splits, and a simulated judge.

A quarter of the images is unseen (of the people, for Pointing'04), and at most 1,000 others are
judged. An OMI judgement compares one person's rating of each image. Any other follows the true
value, and a tenth are reversed.
"""

import csv
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from scipy import stats
from sklearn.datasets import load_sample_images

import weak_disentangle as wd
from weak_disentangle import backbones
from weak_disentangle.judgements.judgements import GREATER, LESS, SAME, Judgements

MOST_IMAGES = 1000
REVERSED = 0.1


@dataclasses.dataclass(frozen=True)
class Photos:
    folder: Path
    names: list[str]  # (N,) paths within the folder.
    truth: dict[str, np.ndarray]  # By column of labels.csv, (N,).
    groups: np.ndarray  # (N,) a split keeps each group whole.
    ratings: dict[str, list[np.ndarray]]  # By factor, each image's single ratings. May be empty.

    def split(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The images to judge, and the unseen ones."""
        rng = np.random.default_rng(seed)
        groups = rng.permutation(np.unique(self.groups))
        unseen = np.isin(self.groups, groups[: round(len(groups) / 4)])
        return rng.permutation(np.flatnonzero(~unseen))[:MOST_IMAGES], np.flatnonzero(unseen)

    def compare(self, factor: str, pairs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(n, 2) images -> (n,) answers."""
        if self.ratings:
            seen = np.reshape([rng.choice(self.ratings[factor][i]) for i in pairs.flat], (-1, 2))
        else:
            seen = self.truth[factor][pairs]
            seen = np.where(rng.random((len(pairs), 1)) < REVERSED, -seen, seen)
        return np.select([seen[:, 0] > seen[:, 1], seen[:, 0] < seen[:, 1]], [GREATER, LESS], SAME)

    def judge(
        self,
        factors: Sequence[str] | Mapping[str, str],
        images: np.ndarray,
        count: int,
        rng: np.random.Generator,
    ) -> Judgements:
        """`count` random pairs of `images` for each factor, numbered by their place in `images`.

        A mapping judges each of its values under the name of its key.
        """
        parts = []
        for name in factors:
            pairs = random_pairs(np.arange(len(images)), count, rng)
            factor = factors[name] if isinstance(factors, Mapping) else name
            parts.append(Judgements.of(pairs, self.compare(factor, images[pairs], rng), [name]))
        return Judgements.join(parts)

    def features(self, backbone: str = "dinov2-small") -> tuple[np.ndarray, backbones.Backbone]:
        return _features(self.folder, tuple(self.names), backbone)

    def spearman(self, code: np.ndarray, factor: str, images: np.ndarray) -> float:
        return float(stats.spearmanr(code, self.truth[factor][images]).statistic)

    def going_together(self, a: str, b: str, images: np.ndarray) -> np.ndarray:
        """The 45% of `images` whose ranks on two factors are closest: r is about 0.8 there."""
        first, second = (stats.rankdata(self.truth[factor][images]) for factor in (a, b))
        return images[np.argsort(abs(first - second), kind="stable")[: int(0.45 * len(images))]]

    def leak(self, code: np.ndarray, own: str, other: str, images: np.ndarray) -> float:
        """b / a in the regression code ~ a own + b other, with both factors standardised."""
        truth = [stats.zscore(self.truth[factor])[images] for factor in (own, other)]
        a, b, _ = np.linalg.lstsq(np.c_[*truth, np.ones(len(images))], code)[0]
        return float(b / a)


@functools.cache
def _features(
    folder: Path, names: tuple[str, ...], name: str
) -> tuple[np.ndarray, backbones.Backbone]:
    backbone = backbones.choose(name)
    return backbone.features([str(folder / each) for each in names]), backbone


def random_pairs(images: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 2), never an image with itself."""
    first = rng.integers(len(images), size=count)
    second = (first + rng.integers(1, len(images), size=count)) % len(images)
    return images[np.stack([first, second], axis=1)]


def omi(folder: Path) -> Photos:
    names, truth = _labels(folder)
    given = {
        (row["attribute"], row["image"]): np.array(row["ratings"].split(), float)
        for row in _rows(folder / "ratings.csv")
    }
    ratings = {factor: [given[factor, name] for name in names] for factor in truth}
    return Photos(folder, names, truth, np.arange(len(names)), ratings)


def pointing04(folder: Path) -> Photos:
    names, truth = _labels(folder)
    return Photos(folder, names, truth, truth["person"], {})


def crops(folder: Path, count: int = 400) -> Photos:
    """Writes pieces of scikit-learn's two photographs, each changed in ways that name no object."""
    rng, sources = np.random.default_rng(0), load_sample_images().images
    ranges = {"blur": (0, 3), "exposure": (0.5, 1.3), "saturation": (0, 1.5), "light": (-0.6, 0.6)}
    truth = {name: rng.uniform(*ends, count) for name, ends in ranges.items()}
    images = []
    for blur, exposure, saturation, light in zip(*truth.values(), strict=True):
        source = sources[rng.integers(len(sources))]
        top, left = rng.integers(np.array(source.shape[:2]) - 224)
        piece = source[top : top + 224, left : left + 224]
        lit = piece * exposure * (1 + light * np.linspace(-1, 1, 224)[:, None])
        image = Image.fromarray(lit.clip(0, 255).astype(np.uint8))
        images.append(
            ImageEnhance.Color(image)
            .enhance(saturation)
            .filter(ImageFilter.GaussianBlur(float(blur)))
        )
    return Photos(folder, write_images(folder, images), truth, np.arange(count), {})


def cars(folder: Path, source: Path, count: int = 400) -> Photos:
    """Writes some of Cars3D's renderings. A split keeps each car whole."""
    dataset = wd.load_dataset(str(source))
    rows = np.random.default_rng(0).choice(dataset.images.count, count, replace=False)
    images = [Image.fromarray(np.uint8(np.rint(255 * x))) for x in dataset.images.read(rows)]
    elevation, _, car = dataset.factors[rows].T
    return Photos(folder, write_images(folder, images), {"elevation": elevation}, car, {})


def write_images(folder: Path, images: list[Image.Image]) -> list[str]:
    folder.mkdir()
    for i, image in enumerate(images):
        image.save(folder / f"{i}.png")
    return [f"{i}.png" for i in range(len(images))]


def _labels(folder: Path) -> tuple[list[str], dict[str, np.ndarray]]:
    rows = _rows(folder / "labels.csv")
    columns = [name for name in rows[0] if name != "image"]
    truth = {name: np.array([row[name] for row in rows], float) for name in columns}
    return [row["image"] for row in rows], truth


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
