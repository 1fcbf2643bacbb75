"""From a name or a path to a `Dataset`."""

import dataclasses
import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from weak_disentangle import files
from weak_disentangle.datasets import split, tfds, thumbnails
from weak_disentangle.datasets.benchmarks import published
from weak_disentangle.datasets.catalog import CATALOG, Outline
from weak_disentangle.datasets.dataset import Dataset, fingerprint
from weak_disentangle.datasets.source import Request
from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.io import arrayfile, imagefiles, pixels
from weak_disentangle.io.rules import RULES
from weak_disentangle.io.text import counted, some

MAX_IMAGE_SIZE = 1024
TABLES = (".csv", ".tsv", ".txt", ".tab")
_WORKBOOKS = (".xlsx", ".xls")  # To be told how to convert them.
_PATHS = "an .npz, .npy or .h5 file, a CSV of pairs or labels, or a folder"


def load_dataset(
    source: str | os.PathLike[str],
    image_size: int | None = None,
    *,
    data_dir: str | None = None,
    labels: str | None = None,
    factors: str | None = None,
    held_out: float | None = None,
    fit: str = "crop",
    skip_missing: bool = False,
    range: str | Sequence[float] | None = None,
    bands: str | Sequence[int] | None = None,
    encoding: str | None = None,
    table: str | None = None,
    specimen: str | None = None,
    ignore: str | Sequence[str] | None = None,
    questions: str | None = None,
    rules: int = RULES,
) -> Dataset:
    """Loads a data set, downloading a benchmark if need be.

    Args:
      source: a name, `tfds:NAME`, an array file, a CSV of pairs or labels, or a folder of images.
      image_size: the side of the square images. None: as stored.
      data_dir: where the benchmarks' files, or TFDS's folders, are.
      labels: a CSV of labels, to go with a CSV of pairs.
      factors: the factor features of a TFDS data set, joined with commas.
      held_out: the fraction of images kept from training. None: 0.15 for CSV data, else none.
      fit: how images are made square: "crop", "pad" or "stretch".
      skip_missing: leave out missing and unreadable images, and the rows that name them.
      range: the values of black and white, as in "0,4095". None: chosen from the images.
      bands: the one or three bands to use, counted from 1, as in "4,1,2". None: the colours.
      encoding: that of the CSV files, as in "cp1251", if it is not UTF-8.
      table: a CSV with a row for each image: `image`, and any other columns.
      specimen: the column in which the images of one specimen have one value.
      ignore: the columns that codes must not follow, as in "camera,backdrop".
      questions: a CSV with a row for each factor: `factor`, and its `low` and `high` ends.
      rules: the edition of the rules of reading, as a run records it.

    Returns:
      The images, with their `factor_names`, any `factors` or `pairs`, and the `held_out` mask.
    """
    if image_size is not None and not 1 <= image_size <= MAX_IMAGE_SIZE:
        raise UserError(f"image_size is {image_size}. It must be from 1 to {MAX_IMAGE_SIZE}.")
    if fit not in pixels.FITS:
        raise unknown("fit", fit, pixels.FITS)
    request = Request(
        image_size,
        optional(data_dir),
        fit,
        skip_missing=skip_missing,
        rules=rules,
        range=pixels.parse_range(range),
        bands=pixels.parse_bands(bands),
        encoding=encoding or None,
    )
    described = {"table": table, "specimen": specimen, "ignore": ignore, "questions": questions}
    return _load(str(source), request, labels, factors, held_out, **described)


def peek(
    source: str,
    *,
    data_dir: str | None = None,
    labels: str | None = None,
    factors: str | None = None,
    held_out: float | None = None,
    skip_missing: bool = False,
    range: str | Sequence[float] | None = None,
    bands: str | Sequence[int] | None = None,
    encoding: str | None = None,
    rules: int = RULES,
    **described: Any,
) -> Dataset:
    """As `load_dataset`, but nothing is converted: the images are blank, in their stored shape."""
    request = Request(
        data_dir=optional(data_dir),
        pixels=False,
        skip_missing=skip_missing,
        rules=rules,
        range=pixels.parse_range(range),
        bands=pixels.parse_bands(bands),
        encoding=encoding or None,
    )
    return _load(str(source), request, labels, factors, held_out, **described)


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
    return Outline.of(peek(source, data_dir=data_dir, labels=labels, factors=factors))


def catalog_name(source: str) -> str | None:
    """The entry that `source` names. A name wins over a folder: write ./NAME for that."""
    name = str(source).casefold()
    return name if name in CATALOG else None


def local(path: str) -> Path:
    if files.is_remote(path):
        raise UserError(f"Data is read from local files. Copy or mount {path} first.")
    return Path(path).expanduser().absolute()


def optional(path: str | None) -> Path | None:
    return local(path) if path else None


def _load(
    source: str,
    request: Request,
    labels: str | None,
    factors: str | None,
    held_out: float | None,
    **described: Any,
) -> Dataset:
    """`described` is what the user says of the images and the factors, besides judging them."""
    if held_out is not None and not 0 <= held_out < 1:
        raise UserError(f"held_out is {held_out}. It is a fraction: at least 0, and less than 1.")
    if not 1 <= request.rules <= RULES:
        raise UserError("This run's data was read by a newer weak-disentangle. Upgrade it.")
    if request.range or request.bands:
        if catalog_name(source):
            raise UserError(f"range and bands are for your own images, and {source} takes neither.")
        if request.rules < 3:
            raise UserError("This run began without range and bands. Train in a new folder.")
    is_table = source.lower().endswith(TABLES + _WORKBOOKS)
    if labels and not is_table:
        raise UserError(f"`labels` goes with a CSV of pairs, and {source} is not one.")
    described = {name: value for name, value in described.items() if value}
    described |= {
        name: _existing_file(described[name], name)
        for name in described.keys() & {"table", "questions"}
    }
    if described and not is_table and (catalog_name(source) or not local(source).is_dir()):
        first = next(iter(described))
        raise UserError(f"`{first}` goes with a CSV or a folder of images. {source} is neither.")
    chosen = [name.strip() for name in re.split("[,+]", factors or "") if name.strip()]
    if prepared := _find_tfds(source, request.data_dir):
        dataset = _interpreted(tfds.load(prepared, request, chosen), request)
    elif chosen:
        raise UserError(f"`factors` names features of a TFDS data set, and {source} is not one.")
    elif name := catalog_name(source):
        dataset = CATALOG[name].load(request)
    elif is_table or described:
        from weak_disentangle.datasets.own import load_tables  # Arrow is slow to import.

        dataset = load_tables(
            _existing(source), _existing(labels) if labels else None, request, **described
        )
        held_out = split.default_fraction(dataset) if held_out is None else held_out
    else:
        dataset = _interpreted(_load_path(_existing(source), request), request)
    if request.rules > 2:  # New images are to be read by these rules, whatever the data was.
        dataset = dataclasses.replace(
            dataset, preprocessing=dataset.preprocessing | request.reading
        )
        _check_differences(dataset, request)
    return _with_split(dataset, held_out or 0, request)


def _check_differences(dataset: Dataset, request: Request) -> None:
    """Files that are copies count as one image, which would leave nothing to compare."""
    images = dataset.images
    if dataset.paths:
        alike = dataset.originals is not None and not dataset.originals.any()
    else:
        seen = request.pixels and not images.painter and images.count > 1
        alike = seen and all(np.array_equal(image, images.stored[0]) for image in images.stored)
    if alike:
        fact = f"All {images.count:,} images of {dataset.name} are blank or identical"
        if dataset.paths and dataset.factor_names:
            raise UserError(f"{fact}, so nothing can be learned. Open one, and export them again.")
        warn(f"{fact}.")


def _interpreted(dataset: Dataset, request: Request) -> Dataset:
    """An array's text labels, which the cache holds literally, as `score_codes` would read them."""
    if request.rules == 1 or not dataset.levels or "text" not in dataset.table.kinds:
        return dataset
    table = dataset.table.interpreted()
    if not np.array_equal(table.classes, dataset.table.classes):
        content = fingerprint(dataset.fingerprint, table.classes)
        dataset = dataclasses.replace(dataset, fingerprint=content)
    return dataset.labelled(table)


def _with_split(dataset: Dataset, fraction: float, request: Request) -> Dataset:
    originals, images = dataset.originals, dataset.images
    if fraction and request.pixels and not dataset.paths and not images.painter:
        originals = split.first_copies(hashlib.sha1(image).digest() for image in images.stored)
    dataset = dataclasses.replace(dataset, originals=originals if request.rules > 1 else None)
    if dataset.originals is not None and (fraction or dataset.originals.any()):
        copies = np.flatnonzero(dataset.originals != np.arange(images.count))
        names = dataset.image_names or np.arange(images.count)
        twins = (f"{names[row]} of {names[dataset.originals[row]]}" for row in copies)
        kept = " Each stays on the same side of the split as its original." if fraction else ""
        warn(
            f"{dataset.name} has identical copies of other images: "
            f"{counted(len(copies), 'image')} ({some(twins, 2)}).{kept}"
        )
    if not fraction or not (mask := split.hold_out(dataset, fraction)).any():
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


def _existing_file(source: str, what: str) -> Path:
    if not (path := local(str(source))).is_file():
        raise UserError(f"There is no file {source}, which was given as `{what}`.")
    return path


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
        paths = imagefiles.list_images(path, request.rules)
    except UserError as error:
        raise UserError(f"{error} {hint}".strip()) from None
    if hint:
        warn(f"{path} is read as images alone, with no factors. {hint}")
    dataset, unreadable = thumbnails.load_files(path.name, path, paths, request)
    imagefiles.leave_out(unreadable, dataset.images.count, request.skip_missing)
    return dataset
