"""Images carried between the two domains of a `cyclegan` run."""

import collections
import io
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from weak_disentangle import files, storage
from weak_disentangle.datasets.images import ImagesLike
from weak_disentangle.errors import UserError
from weak_disentangle.io import imagefiles
from weak_disentangle.io.text import fold
from weak_disentangle.runs.model import TrainedModel, as_in_training


def translate(
    model: TrainedModel, images: ImagesLike, reverse: bool
) -> tuple[list[str], Iterator[np.ndarray]]:
    """The images' names, and batches of their translations. A translation's pixels are codes."""
    if not (domain := model.data.get("domain")):
        raise UserError(
            f"{model.id} has learned no second domain of images, so it cannot translate. "
            "Train with the config `cyclegan`."
        )
    if reverse:
        names, batches = as_in_training(images, domain["preprocessing"], domain["image_shape"])
        return names, (model.generate(x.reshape(len(x), -1)) for x in batches)
    names, batches = model.prepare(images)
    return names, (model.apply("encode", x).reshape(-1, *domain["image_shape"]) for x in batches)


def write_translations(
    model: TrainedModel, images: str, out: str, reverse: bool, overwrite: bool
) -> int:
    """Writes a PNG for each image in the folder `out`, and returns how many."""
    names, batches = translate(model, images, reverse)
    model.warn_if_unfinished()
    targets = png_targets(images, names, out, overwrite)
    for target, image in zip(targets, itertools.chain.from_iterable(batches), strict=True):
        files.write_bytes(target, png(image))
    return len(names)


def png_targets(images: str, names: Sequence[str], out: str, overwrite: bool) -> list[Path]:
    """A file in the folder `out` for each of `names`, which are found at the path `images`."""
    folder = storage.path(out)
    is_file = not folder.is_dir() and (folder.exists() or imagefiles.is_image(folder.name))
    if is_file and not files.is_remote(folder):
        raise UserError(f"--out takes a folder, and {out} names a file.")
    targets = [folder / name for name in output_names(names)]
    existing = [target for target in targets if target.exists()]
    given = Path(images).expanduser()
    originals = {(given / name if given.is_dir() else given).resolve() for name in names}
    if any(Path(str(target)).resolve() in originals for target in existing):
        raise UserError("The results would replace the images themselves. Change --out.")
    if existing and not overwrite:
        raise UserError(f"{existing[0]} exists. Choose another --out, or pass --overwrite.")
    for target in existing or targets[:1]:
        files.check_writable(target)
    return targets


def output_names(names: Sequence[str]) -> list[str]:
    """a.jpg becomes a.png, unless two would then clash: in that case all become a.jpg.png."""
    short = [str(PurePosixPath(name).with_suffix(".png")) for name in names]
    clash = max(collections.Counter(map(fold, short)).values()) > 1
    return [f"{name}.png" for name in names] if clash else short


def png(image: np.ndarray) -> bytes:
    pixels, content = np.rint(255 * image).astype(np.uint8), io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(content, "PNG")
    return content.getvalue()
