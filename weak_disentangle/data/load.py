"""From a name or a path to a `Dataset`."""

import dataclasses
import re
from pathlib import Path

from weak_disentangle import files
from weak_disentangle.data import split
from weak_disentangle.data.benchmarks import published
from weak_disentangle.data.catalog import CATALOG, Outline
from weak_disentangle.data.dataset import Dataset
from weak_disentangle.data.io import arrayfile, imagefiles, pixels, tfds
from weak_disentangle.data.io.source import Request, decode, fingerprint
from weak_disentangle.errors import UserError, unknown, warn

MAX_IMAGE_SIZE = 1024
_TABLES = (".csv", ".tsv", ".txt", ".tab", ".xlsx", ".xls")  # The last two to be told why not.
_PATHS = "an .npz, .npy or .h5 file, a CSV of pairs or labels, or a folder"


def load_dataset(
    source: str,
    image_size: int | None = None,
    *,
    data_dir: str | None = None,
    labels: str | None = None,
    factors: str | None = None,
    held_out: float | None = None,
    fit: str = "crop",
) -> Dataset:
    """Loads a data set by name, by path, or as `tfds:NAME`, downloading a benchmark if need be.

    Args:
      image_size: the side of the square images. None: as stored.
      data_dir: where the benchmarks' files, or TFDS's folders, are.
      labels: a CSV of labels, to go with a CSV of pairs.
      factors: the factor features of a TFDS data set, joined with commas.
      held_out: the fraction of images kept from training. None: 0.15 for CSV data, else none.
      fit: how images are made square: "crop", "pad" or "stretch".
    """
    if image_size is not None and not 1 <= image_size <= MAX_IMAGE_SIZE:
        raise UserError(f"image_size is {image_size}. It must be from 1 to {MAX_IMAGE_SIZE}.")
    if fit not in pixels.FITS:
        raise unknown("fit", fit, pixels.FITS)
    request = Request(image_size, local(data_dir) if data_dir else None, fit)
    return _load(str(source), request, labels, factors, held_out)


def peek(
    source: str,
    *,
    data_dir: str | None = None,
    labels: str | None = None,
    factors: str | None = None,
    held_out: float | None = None,
) -> Dataset:
    """As `load_dataset`, but nothing is converted: the images are blank, in their stored shape."""
    request = Request(data_dir=local(data_dir) if data_dir else None, pixels=False)
    return _load(str(source), request, labels, factors, held_out)


def outline(
    source: str,
    *,
    data_dir: str | None = None,
    labels: str | None = None,
    factors: str | None = None,
) -> Outline:
    """A data set's factors and size. A name needs no files: it gives the published figures."""
    if (name := catalog_name(source)) and not factors:
        return CATALOG[name].outline
    found = peek(source, data_dir=data_dir, labels=labels, factors=factors)
    images = found.images
    return Outline(
        found.factor_names, found.sizes, images.count, images.shape, found.nuisance_latents
    )


def known_factors(name: str) -> tuple[tuple[str, ...], bool] | None:
    """A named data set's factors, and whether it has nuisance. None if that is not a name."""
    if (key := catalog_name(name)) is None:
        return None
    return CATALOG[key].outline.factor_names, CATALOG[key].outline.nuisance_latents > 0


def catalog_name(source: str) -> str | None:
    """The entry that `source` names. A name wins over a folder: write ./NAME for that."""
    name = str(source).casefold()
    return name if name in CATALOG else None


def local(path: str) -> Path:
    if files.is_remote(path):
        raise UserError(f"Data is read from local files. Copy or mount {path} first.")
    return Path(path).expanduser().absolute()


def _load(
    source: str, request: Request, labels: str | None, factors: str | None, held_out: float | None
) -> Dataset:
    if held_out is not None and not 0 <= held_out < 1:
        raise UserError(f"held_out is {held_out}. It is a fraction: at least 0, and less than 1.")
    is_table = source.lower().endswith(_TABLES)
    if labels and not is_table:
        raise UserError(f"`labels` goes with a CSV of pairs, and {source} is not one.")
    chosen = [name.strip() for name in re.split("[,+]", factors or "") if name.strip()]
    if prepared := _find_tfds(source, request.data_dir):
        dataset = tfds.load(prepared, request, chosen)
    elif chosen:
        raise UserError(f"`factors` names features of a TFDS data set, and {source} is not one.")
    elif name := catalog_name(source):
        dataset = CATALOG[name].load(request)
    elif is_table:
        from weak_disentangle.data.own.tables import load_tables  # Arrow is slow to import.

        dataset = load_tables(_existing(source), _existing(labels) if labels else None, request)
        held_out = split.default_fraction(dataset) if held_out is None else held_out
    else:
        dataset = _load_path(_existing(source), request)
    if not held_out or not (mask := split.hold_out(dataset, held_out)).any():
        return dataset
    content = fingerprint(dataset.fingerprint, mask)
    return dataclasses.replace(dataset, held_out=mask, fingerprint=content)


def _find_tfds(source: str, data_dir: Path | None) -> Path | None:
    if not source.startswith("tfds:"):
        return None if catalog_name(source) or not source else tfds.at(local(source))
    root = data_dir or tfds.default_dir()
    if found := tfds.find(root, source.removeprefix("tfds:")):
        return found
    there = sorted({str(each.parent.relative_to(root)) for each in tfds.versions(root, 3)})
    raise UserError(
        f"{source} is not prepared in {root}, which has: {', '.join(there) or 'nothing'}. "
        f"Set data_dir, or prepare it with: weak-disentangle data fetch {source}"
    )


def _existing(source: str) -> Path:
    path = local(source)
    if source and path.exists():
        return path
    if re.fullmatch(r"[\w-]*", source):
        raise UserError(f"{unknown('data set', source, CATALOG)} Or give tfds:NAME, or {_PATHS}.")
    raise UserError(
        f"There is no file or folder {source} (looked for {path}). "
        f"Give {_PATHS}, or one of: {', '.join(CATALOG)}."
    )


def _load_path(path: Path, request: Request) -> Dataset:
    if benchmark := published.files_at(path):
        return published.load_files(benchmark, request)
    if path.is_file():
        if path.suffix.lower() not in arrayfile.SUFFIXES:
            raise UserError(f"{path} is not a kind of file that holds a data set. Give {_PATHS}.")
        return published.load_files([path], request)
    inside = sorted(p for p in path.iterdir() if p.suffix.lower() in (".csv", *arrayfile.SUFFIXES))
    hint = f"To use {inside[0].name}, give its path as the data." if inside else ""
    try:
        paths = imagefiles.list_images(path)
    except UserError as error:
        raise UserError(f"{error} {hint}".strip()) from None
    if hint:
        warn(f"{path} is read as images alone, with no factors. {hint}")
    inspection = imagefiles.inspect_once(paths)
    inspection.refuse_unreadable()
    dataset = decode(paths, lambda: inspection.source(path.name, paths), request)
    names = (Path(each).relative_to(path).as_posix() for each in paths)
    return dataclasses.replace(dataset, paths=tuple(paths), image_names=tuple(names))
