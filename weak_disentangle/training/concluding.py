"""What is saved when a member's training ends: its pictures, and an album of a user's images."""

import dataclasses
from pathlib import Path

import numpy as np

from weak_disentangle import files
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.methods.base import Inputs, Picture
from weak_disentangle.report import album, pictures
from weak_disentangle.report.study import is_own
from weak_disentangle.runs.model import TrainedModel
from weak_disentangle.runs.results import Result
from weak_disentangle.uses import familiar
from weak_disentangle.uses.albums import make_album


def conclude(
    model: TrainedModel,
    dataset: Dataset,
    inputs: Inputs,
    scores: Result,
    folder: Path,
    samples: bool = True,
) -> Result:
    """Saves a finished member's pictures. Returns the verdict, if a user's judgements give one."""
    own = model.method.show
    drawn = own(model, dataset, inputs) if own else {}
    if samples and not own:
        drawn = _samples_and_traversals(model, dataset)
    if model.can_infer and dataset.factor_names and dataset.features is None and not own:
        matched = dataclasses.replace(model, matched=tuple(scores.get("owners", model.owners)))
        drawn["edits.png"] = _edits(matched, dataset)
    for name, one in drawn.items():
        files.write_bytes(folder / name, one if isinstance(one, bytes) else pictures.sheet(one))
    if own or not is_own(model.data):
        return {}
    familiar.save(model, dataset)
    made = make_album(model, dataset, scores)
    files.write_json(folder / "album.json", made)
    return {"verdict": made["verdict"]} if made["verdict"] else {}


def _samples_and_traversals(model: TrainedModel, dataset: Dataset) -> dict[str, Picture]:
    rng, grid = np.random.default_rng(0), (pictures.ROWS, pictures.COLUMNS)
    count, shape = grid[0] * grid[1], (*grid, *dataset.images.shape)
    real = dataset.images.read(rng.integers(dataset.images.count, size=count), rng).reshape(shape)
    if not model.can_generate:
        return {"samples.png": [("real", real)]}
    from weak_disentangle.report import traversals  # Matplotlib is slow to import.

    names = model.latent_names()
    fake = model.generate(rng.standard_normal((count, len(names)))).reshape(shape)
    return {
        "samples.png": [("real", real), ("generated", fake)],
        "traversals.png": list(traversals.traverse(model.generate, names, pictures.COLUMNS)),
    }


def _edits(model: TrainedModel, dataset: Dataset) -> Picture:
    """Real images, unseen ones if there are any, with each factor taken from one other image."""
    rng, names = np.random.default_rng(0), dataset.factor_names[: album.MOST_FACTORS]
    rows = rng.choice(dataset.split_rows(held_out=True), pictures.COLUMNS - 1 + len(names))
    images = dataset.images.read(rows, rng)
    real, others = np.split(images, [pictures.COLUMNS - 1])
    z, donors = np.split(model.infer(images), [len(real)])  # Once: a GAN has to search for them.
    blank = np.ones_like(real[:1])
    lines = [("real", blank, real), ("reconstructed", blank, model.generate(z))]
    for k, name in enumerate(names):
        if k in model.matched_owners:
            edited = model.generate(np.where(np.equal(model.matched_owners, k), donors[k], z))
            lines.append((f"with the {name} of the image on the left", others[k, None], edited))
    return [(title, np.concatenate([first, rest])[None]) for title, first, rest in lines]
