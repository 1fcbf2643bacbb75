"""Two public sets of photographs, their splits, and a simulated judge.

A quarter of the images is unseen (of the people, for Pointing'04), and at most 1,000 others are
judged. An OMI judgement compares one person's rating of each image. A Pointing'04 judgement
follows the true angle, and a tenth are reversed.
"""

import csv
import dataclasses
from pathlib import Path

import numpy as np

from weak_disentangle.methods.probe.evidence import GREATER, LESS, SAME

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
            seen = np.array([[rng.choice(self.ratings[factor][i]) for i in pair] for pair in pairs])
        else:
            seen = self.truth[factor][pairs]
            seen = np.where(rng.random((len(pairs), 1)) < REVERSED, -seen, seen)
        return np.select([seen[:, 0] > seen[:, 1], seen[:, 0] < seen[:, 1]], [GREATER, LESS], SAME)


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


def _labels(folder: Path) -> tuple[list[str], dict[str, np.ndarray]]:
    rows = _rows(folder / "labels.csv")
    columns = [name for name in rows[0] if name != "image"]
    truth = {name: np.array([row[name] for row in rows], float) for name in columns}
    return [row["image"] for row in rows], truth


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))
