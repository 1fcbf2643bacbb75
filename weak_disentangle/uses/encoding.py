"""A table of named codes, with a row per image."""

import csv
import decimal
import os
import statistics

import numpy as np

from weak_disentangle import files
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.datasets.images import ImagesLike, image_files
from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.io.locations import identity
from weak_disentangle.io.text import counted, some
from weak_disentangle.probe.basis import chunks
from weak_disentangle.probe.unlike import USUAL, JudgedImages
from weak_disentangle.runs.model import TrainedModel
from weak_disentangle.uses import familiar, naming

_UNROUNDED = 7  # Significant digits. Nine in ten float32 numbers need at least as many.


def write_codes(
    model: TrainedModel,
    images: ImagesLike,
    out: str | os.PathLike[str],
    discrete: bool,
    uncertainty: bool,
    skip_missing: bool,
    overwrite: bool,
    unlike: bool = False,
    spelling: str | None = None,
) -> int:
    """Writes the CSV, and returns how many images it has."""
    out = os.path.expanduser(out)
    if os.path.isfile(out) and not out.lower().endswith(".csv"):
        raise UserError(f"{out} exists and is not a CSV file. Name one, as codes.csv.")
    files.check_output(out, "encode", overwrite or _holds_only_codes(out, model))
    functions, header = ["classify" if discrete else "encode"], ["image", *model.code_names]
    if uncertainty:
        functions.append("uncertainty")
        header += [f"{name}_sd" for name in model.code_names]
    for function in functions:
        model.require(function)
    respelled = _respelled(model, images, spelling)
    names, batches = model.prepare(images, skip_missing)
    judged, parts, distances = _judged_images(model, required=unlike), [], []
    for x in batches:
        parts.append(np.hstack([model.apply(function, x) for function in functions]))
        distances += list(judged.unlike(familiar.features_of(model, x))) if judged else []
    model.check_codes(codes := np.concatenate(parts))
    names = [respelled.get(name, name) for name in names]
    rows = [[name, *row] for name, row in zip(names, codes, strict=True)]
    if unlike:
        header.append("unlike" if "unlike" not in header else "unlike_the_judged")
        rows = [[*row, distance] for row, distance in zip(rows, distances, strict=True)]
    files.write_output(out, files.to_csv(header, rows), "encode")
    _warn_of_unlike(names, np.array(distances), listed=unlike)
    return len(names)


def of_data(model: TrainedModel, function: str, dataset: Dataset) -> np.ndarray:
    """One of the learner's functions, on every image of the run's data."""
    rows = np.arange(dataset.images.count)
    parts = (dataset.inputs.read(rows[part]) for part in chunks(len(rows)))
    return np.concatenate([model.apply(function, x) for x in parts])


def _respelled(model: TrainedModel, images: ImagesLike, spelling: str | None) -> dict[str, str]:
    """By the name that an image is given, if another spelling is asked for."""
    if spelling is None:
        return {}
    if spelling not in naming.SPELLINGS:
        raise unknown("spelling of names", spelling, naming.SPELLINGS)
    if not (listed := image_files(images)):
        raise UserError(f"--names={spelling} is for image files. These have only their numbers.")
    return dict(zip(listed[0], naming.spelled(listed[1], spelling, model), strict=True))


def _judged_images(model: TrainedModel, required: bool) -> JudgedImages | None:
    try:
        return familiar.load(model) if required or familiar.applies(model) else None
    except UserError as error:
        if required:
            raise
        warn(f"The images were not checked. {error}")
        return None


def _warn_of_unlike(names: list[str], distances: np.ndarray, listed: bool) -> None:
    if count := int(np.sum(distances > 1)):
        furthest = some((names[i] for i in np.argsort(-distances)[:count]), 3)
        marked = "The last column is above 1 for each." if listed else "--unlike marks each."
        warn(
            f"{count:,} of {counted(len(names), 'image')} {'is' if count == 1 else 'are'} unlike "
            f"the judged ones ({furthest}), where {1 - USUAL:.1%} would be by chance. Their codes "
            f"and uncertainties look ordinary, and may mean nothing. {marked}"
        )


def _holds_only_codes(path: str, model: TrainedModel) -> bool:
    """Whether `encode` wrote the file and kept no checksum of it, as the first release did.

    It then has this model's columns, and each number is a float32 spelled to its last digit. People
    round their labels, and other programs write float64. The run's own data never counts.
    """
    sources = filter(None, model.data["sources"].values())
    if identity(path) in map(identity, sources):
        return False
    try:
        with open(path, encoding="utf-8-sig", newline="") as file:
            header, *rows = csv.reader(file)
        cells = [cell for row in rows for cell in row[1:]]
        are_float32 = all(str(np.float32(cell)) == cell for cell in cells)
    except (OSError, ValueError, csv.Error):
        return False
    digits = [len(decimal.Decimal(cell).as_tuple().digits) for cell in cells if are_float32]
    unrounded = bool(digits) and statistics.median(digits) >= _UNROUNDED
    return unrounded and header == list(map(files.inert, ["image", *model.code_names]))


def check_codes(model: TrainedModel, codes: np.ndarray) -> None:
    model.check_codes(codes)
