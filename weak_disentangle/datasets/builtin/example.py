"""The tutorial's data: images of the built-in scene, and pairs as a person would list them."""

import itertools
import os
from pathlib import Path

import numpy as np
from PIL import Image

from weak_disentangle import files
from weak_disentangle.datasets.builtin import scene
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.errors import UserError

IMAGES, NEW_IMAGES, PAIRS = 1500, 200, 2000  # The last is for each of two factors.
_COLOUR, _SIZE = 2, 3
_SHAPES, _VIEWS = scene.SIZES[4:]


def write_example(folder: str | os.PathLike[str]) -> Path:
    """Writes the tutorial's images/ and pairs.csv to train on, and new/ to encode.

    Args:
      folder: a new or empty one.

    Returns:
      The path of pairs.csv.
    """
    folder = Path(folder).expanduser()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} already exists and is not empty. Name a new folder.")
    room, rng = scene.scene(64), np.random.default_rng(0)
    truth = rng.integers(scene.SIZES, size=(IMAGES + NEW_IMAGES, len(scene.SIZES)))
    truth[:, :2] = 1, 6  # One room, so that a first run is short. Shape and view still vary.
    truth[:, _COLOUR] = rng.choice([0, 3, 5, 8], len(truth))
    truth = _without_copies(truth)
    old, new = truth[:IMAGES], truth[IMAGES:]
    names = [f"images/{name}" for name in _write_images(folder / "images", room, old)]
    pairs = []
    for a in rng.integers(IMAGES, size=PAIRS):
        b = (a + rng.integers(1, IMAGES)) % IMAGES
        relation = ("equal", "greater", "less")[np.sign(old[a, _SIZE] - old[b, _SIZE])]
        pairs.append((names[a], names[b], relation, "size"))
    for a in rng.integers(IMAGES, size=PAIRS):
        alike = np.flatnonzero(old[:, _COLOUR] == old[a, _COLOUR])
        pairs.append((names[a], names[rng.choice(alike[alike != a])], "share", "colour"))
    shuffled = [pairs[i] for i in rng.permutation(len(pairs))]
    files.write_csv(folder / "pairs.csv", ("a", "b", "relation", "factor"), shuffled)
    unseen = zip(_write_images(folder / "new", room, new), *new.T[[_COLOUR, _SIZE]], strict=True)
    files.write_csv(folder / "new" / "truth.csv", ("image", "colour", "size"), unseen)
    return folder / "pairs.csv"


def _without_copies(truth: np.ndarray) -> np.ndarray:
    """Gives a repeated row another view or shape, and once those run out, the next floor."""
    rows: dict[tuple[int, ...], None] = {}
    for floor, *kept, shape, view in truth.tolist():
        options = itertools.product(
            range(floor, 10), range(shape, shape + _SHAPES), range(view, view + _VIEWS)
        )
        candidates = ((f, *kept, s % _SHAPES, v % _VIEWS) for f, s, v in options)
        rows[next(row for row in candidates if row not in rows)] = None
    return np.array(list(rows))


def _write_images(folder: Path, room: Dataset, factors: np.ndarray) -> list[str]:
    folder.mkdir(parents=True)
    rows = np.ravel_multi_index(tuple(factors.T), scene.SIZES)
    names = [f"{i:04}.png" for i in range(len(rows))]
    for name, image in zip(names, room.images.read(rows), strict=True):
        Image.fromarray(np.rint(image * 255).astype(np.uint8)).save(folder / name)
    return names
