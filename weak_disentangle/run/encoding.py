"""A table of named codes, with a row per image."""

import os
from typing import TYPE_CHECKING

import numpy as np

from weak_disentangle import files
from weak_disentangle.data.io.images import ImagesOrPath
from weak_disentangle.errors import UserError, warn

if TYPE_CHECKING:
    from weak_disentangle.run.model import Model


def write_codes(
    model: "Model", images: ImagesOrPath, out: str | os.PathLike[str], overwrite: bool
) -> int:
    """Writes the CSV, and returns how many images it has."""
    out = os.path.expanduser(out)
    files.check_output(out, "encode", overwrite)
    names, batches = model.prepare(images)
    codes = np.concatenate([model.apply("encode", x) for x in batches])
    if not np.isfinite(codes).all():
        raise UserError(f"{model.id} diverged: its codes are not finite. Choose another --member.")
    if model.status != "finished":
        warn(f"{model.id} has not finished training. These are its codes at step {model.step:,}.")
    rows = ([name, *row] for name, row in zip(names, codes, strict=True))
    files.write_output(out, files.to_csv(["image", *model.code_names], rows), "encode")
    return len(names)
