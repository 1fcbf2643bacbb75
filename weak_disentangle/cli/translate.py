"""Carries images from one domain of a `cyclegan` run to the other, and writes a PNG for each.

  weak-disentangle translate --workdir=DIR --images=new_horses/ --out=as_zebras/
  weak-disentangle translate --workdir=DIR --images=new_zebras/ --out=as_horses/ --reverse

The images are cropped and scaled exactly as that domain's training images were.
"""

import argparse
import collections
import io
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from etils import epath
from PIL import Image

from weak_disentangle import files
from weak_disentangle.data.io import imagefiles
from weak_disentangle.data.io.images import prepare_batches
from weak_disentangle.errors import UserError, warn

_BATCH = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workdir", required=True, help="the run folder")
    add("--images", required=True, help="an image, a folder of them, or an .npz, .npy or .h5 file")
    add("--out", default="translated", help="the folder to write to (%(default)s)")
    add("--reverse", action="store_true", help="from the second domain, joint.prior, to the data")
    add("--member", help="the id of a member of a sweep (default: the first)")
    add("--overwrite", action="store_true", help="replace files that are in --out already")


def run(args: argparse.Namespace) -> None:
    out = epath.Path(args.out if files.is_remote(args.out) else os.path.expanduser(args.out))
    if not files.is_remote(out) and ((out.exists() and not out.is_dir()) or _is_picture(out)):
        raise UserError(f"--out takes a folder, and {args.out} names a file.")
    from weak_disentangle import api  # JAX is slow to import, and --help has no need of it.

    model = api.load(args.workdir).model(args.member)
    second = model._second_domain()
    source = second if args.reverse else model._data
    if model.status != "finished":
        warn(f"{model.id} has not finished training. It translates as at step {model.step:,}.")
    names, batches = prepare_batches(args.images, source["preprocessing"], source["image_shape"])
    targets = [out / name for name in output_names(names)]
    _refuse_to_replace(targets, names, args)
    images = (
        image
        for batch in _regrouped(batches)
        for image in model.translate(batch / np.float32(255), reverse=args.reverse)
    )
    for target, image in zip(targets, images, strict=True):
        files.write_bytes(target, _png(image))
    print(f"Wrote {len(names):,} image{'s' * (len(names) > 1)} from {model.id} to {args.out}")


def output_names(names: Sequence[str]) -> list[str]:
    """a.jpg becomes a.png, unless two would then clash: in that case all become a.jpg.png."""
    short = [str(PurePosixPath(name).with_suffix(".png")) for name in names]
    clash = max(collections.Counter(map(imagefiles.fold, short)).values()) > 1
    return [f"{name}.png" for name in names] if clash else short


def _is_picture(path: epath.Path) -> bool:
    return imagefiles.is_image(path.name) and not path.is_dir()


def _refuse_to_replace(
    targets: Sequence[epath.Path], names: Sequence[str], args: argparse.Namespace
) -> None:
    existing = [target for target in targets if target.exists()]
    given = Path(args.images).expanduser()
    originals = {(given / name if given.is_dir() else given).resolve() for name in names}
    if any(Path(str(target)).resolve() in originals for target in existing):
        raise UserError("The translations would replace the images themselves. Change --out.")
    if existing and not args.overwrite:
        raise UserError(f"{existing[0]} exists. Choose another --out, or pass --overwrite.")


def _regrouped(batches: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Files of mixed sizes arrive one by one, and the model pads each call to a whole batch."""
    images = itertools.chain.from_iterable(batches)
    while group := list(itertools.islice(images, _BATCH)):
        yield np.stack(group)


def _png(image: np.ndarray) -> bytes:
    pixels, content = np.rint(255 * image).astype(np.uint8), io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(content, "PNG")
    return content.getvalue()
