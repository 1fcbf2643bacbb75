"""The images that a run was taught with, kept beside its weights to tell which new ones differ."""

import contextlib
import warnings

import numpy as np

from weak_disentangle import files
from weak_disentangle.backbones import thumbnail
from weak_disentangle.backbones.blocks import blocks_of
from weak_disentangle.datasets.dataset import Dataset, fingerprint
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.probe import unlike
from weak_disentangle.probe.basis import chunks
from weak_disentangle.probe.unlike import JudgedImages
from weak_disentangle.report.study import is_own
from weak_disentangle.runs.checkpoints import read_arrays, write_arrays
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.runs.model import TrainedModel
from weak_disentangle.runs.saved import SavedRun

FILE = "judged-1.safetensors"  # The number is that of its format.


def applies(model: TrainedModel) -> bool:
    """A benchmark's images are all of one kind, and a handful show no kind at all."""
    return is_own(model.data) and model.data["images"] >= unlike.FEWEST_IMAGES


def save(model: TrainedModel, dataset: Dataset) -> None:
    if applies(model):
        write_arrays(model.folder / FILE, _describe(model, dataset)._asdict())


def load(model: TrainedModel) -> JudgedImages:
    """A run of an earlier release saved none. Its data is read for them once, into the cache."""
    if not applies(model):
        raise UserError(
            f"To tell which images are unlike its own, a run needs {unlike.FEWEST_IMAGES} or more "
            f"images of yours. This one learned from {model.data['name']}."
        )
    cached = files.cache_dir() / "judged" / f"{fingerprint(model.data['fingerprint'])}-{FILE}"
    if arrays := read_arrays(model.folder / FILE) or read_arrays(cached):
        return JudgedImages(**arrays)
    # A file of features that was given is that of the new images.
    moved = {field: path for field, path in model.moved.items() if field != "features"}
    try:
        with warnings.catch_warnings(action="ignore", category=Notice):  # Training gave them.
            dataset = SavedRun(RunFolder(model.folder.parent.parent), moved).dataset
    except (UserError, OSError):
        raise UserError(
            "To tell which images are unlike the judged ones, this run needs its data, which has "
            f"changed or is gone: {model.data['sources']['data']}. Train it again."
        ) from None
    found = _describe(model, dataset)
    with contextlib.suppress(OSError):
        write_arrays(cached, found._asdict())
    return found


def features_of(model: TrainedModel, inputs: np.ndarray) -> np.ndarray:
    """A batch of what the encoder reads -> (n, D). Pixels are described by their thumbnails."""
    if model.data.get("features"):
        return inputs.reshape(len(inputs), -1)
    return np.hstack(thumbnail.blocks(np.asarray(inputs, np.float32)))


def _describe(model: TrainedModel, dataset: Dataset) -> JudgedImages:
    judged = np.count_nonzero(dataset.table.classes >= 0, axis=1) > 0
    if dataset.votes:
        judged[dataset.votes.images] = True
    rows = np.flatnonzero(judged | (judged.sum() < unlike.FEWEST_IMAGES))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[: unlike.MOST_IMAGES])
    parts = [features_of(model, dataset.inputs.read(rows[part])) for part in chunks(len(rows))]
    blocks = blocks_of(dataset.features.recipe) if dataset.features else thumbnail.BLOCKS
    table = dataset.image_table
    specimens = table.specimens[rows] if table and table.specimen else None
    return JudgedImages.of(np.concatenate(parts), blocks, specimens)
