"""Real images with one factor changed: infer their latents, change that factor's, and generate."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from weak_disentangle import files
from weak_disentangle.datasets.images import ImagesLike
from weak_disentangle.errors import UserError
from weak_disentangle.runs.model import TrainedModel
from weak_disentangle.theory.supervision import parse_factor
from weak_disentangle.uses.translating import png, png_targets

MAX_MOVE = 100.0  # In standard deviations: far past any image.


def edit(
    model: TrainedModel,
    images: ImagesLike,
    factor: str | int,
    by: float | None,
    like: ImagesLike | None,
) -> tuple[list[str], Iterator[np.ndarray]]:
    """The images' names, and batches of their edits. `Model.edit` explains the arguments."""
    model.require("infer")
    if by is not None and like is not None:
        raise UserError(
            "An edit moves a factor `by` an amount or makes it `like` another: not both."
        )
    by = 1.0 if by is None else by
    if not math.isfinite(by) or abs(by) > MAX_MOVE:
        raise UserError(
            f"`by` is in standard deviations, at most {MAX_MOVE:g} either way, not {by}."
        )
    columns = latents_of(model, factor)
    names, batches = model.prepare(images)
    donors = None if like is None else model.infer(like)[:, columns]
    if donors is not None and len(donors) not in (1, len(names)):
        raise UserError(
            f"`like` has {len(donors)} images. Give one, or one for each of the {len(names)}."
        )

    def edited() -> Iterator[np.ndarray]:
        start = 0
        for x in batches:
            z = model.apply("infer", x)
            if donors is None:
                z[:, columns] += by
            else:
                z[:, columns] = donors[np.arange(start, start + len(z)) % len(donors)]
            start += len(z)
            yield model.generate(z)

    return names, edited()


def write_edits(
    model: TrainedModel,
    images: str,
    factor: str | int,
    out: str,
    *,
    by: float | None = None,
    like: ImagesLike | None = None,
    overwrite: bool = False,
) -> int:
    """Writes a PNG for each image in the folder `out`, and returns how many."""
    names, batches = edit(model, images, factor, by, like)
    targets = png_targets(images, names, out, overwrite)
    model.warn_if_unfinished()
    for target, image in zip(targets, itertools.chain.from_iterable(batches), strict=True):
        files.write_bytes(target, png(image))
    return len(names)


def latents_of(model: TrainedModel, factor: str | int) -> np.ndarray:
    """The indices of the latents that stand for `factor`, which is a name or an index."""
    names = model.data["factor_names"]
    if not names:
        raise UserError(f"{model.id} knows no factors, so it has none to edit.")
    index = parse_factor(str(factor), names)
    columns = np.flatnonzero(np.array(model.matched_owners) == index)
    if not len(columns):
        raise UserError(
            f"No code of {model.id} was matched to {names[index]}. Edit another factor."
        )
    return columns
