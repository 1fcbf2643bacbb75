"""Which data sets there are, getting them, and what one holds."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from weak_disentangle.datasets import load, tfds
from weak_disentangle.datasets.benchmarks.download import Remote, instructions
from weak_disentangle.datasets.benchmarks.published import download_dir
from weak_disentangle.datasets.catalog import CATALOG, Outline
from weak_disentangle.errors import unknown, warn
from weak_disentangle.io import arrayfile

_GLANCE = 16  # The size at which an array's images are checked.
Counts = dict[str, list[int]]  # By kind of supervision, a count for each factor.


class Listing(TypedDict):
    name: str
    images: int
    factors: list[str]
    available: bool  # Whether it needs no download.
    summary: str


class SupervisionCounts(TypedDict):
    sets: str
    all: Counts
    training: Counts
    held_out: Counts


class Description(TypedDict):
    name: str
    available: bool
    factors: list[str]
    kinds: list[str]  # "ordered", "continuous", "text", or "unknown" where only pairs speak of it.
    sizes: list[int | None]  # Classes. Pairs reveal none.
    images: int
    shape: list[int]  # As stored; the commonest, if they differ.
    image_sizes: list[list[int]]  # The least, median and greatest (width, height) of image files.
    ranges: dict[str, list[float]]  # The values of black and white, by kind of pixel.
    nuisance: bool
    grid: bool
    held_out: int
    supervision: SupervisionCounts | None  # None: any pair can be drawn, or there are no factors.


def list_datasets(data_dir: str | None = None) -> list[Listing]:
    """The data sets that go by a name.

    Args:
      data_dir: where the benchmarks' files are, besides the cache.

    Returns:
      For each, its name, size, factors and summary, and whether it is `available` here.
    """
    return [
        Listing(
            name=name,
            images=entry.outline.count,
            factors=list(entry.outline.factor_names),
            available=not _absent(name, data_dir),
            summary=entry.summary,
        )
        for name, entry in CATALOG.items()
    ]


def fetch_dataset(name: str, data_dir: str | None = None) -> list[Path]:
    """Downloads a named data set, or has TFDS prepare one, unless it is here.

    Args:
      name: one from `list_datasets`, or `tfds:NAME`.
      data_dir: where to put it. By default the cache, or TFDS's own folder.

    Returns:
      Its files, or its TFDS folder. A built-in data set has none.
    """
    folder = load.optional(data_dir)
    if name.startswith("tfds:"):
        root, builder = folder or tfds.default_dir(), name.removeprefix("tfds:")
        return [tfds.find(root, builder) or tfds.prepare(builder, root)]
    if (known := load.catalog_name(name)) is None:
        raise unknown("data set", name, [*CATALOG, "tfds:NAME"])
    return [path for part in CATALOG[known].needs for path in part.fetch(folder)]


def describe_dataset(
    source: str | os.PathLike[str],
    *,
    data_dir: str | None = None,
    labels: str | None = None,
    factors: str | None = None,
    held_out: float | None = None,
    skip_missing: bool = False,
    range: str | Sequence[float] | None = None,
    bands: str | Sequence[int] | None = None,
    encoding: str | None = None,
    table: str | None = None,
    specimen: str | None = None,
    ignore: str | Sequence[str] | None = None,
    questions: str | None = None,
) -> Description:
    """Checks every row and image of a data set, and says what it holds. Downloads nothing.

    Args:
      source, data_dir, labels, factors, held_out, skip_missing, range, bands, encoding, table,
        specimen, ignore, questions: as for `load_dataset`.

    Returns:
      What `data info --json` prints. A benchmark that is not here has its published figures.
    """
    name = load.catalog_name(str(source))
    if name and (absent := _absent(name, data_dir)):
        warn(
            f"{name} is not on this machine, so these are its published figures. "
            f"`weak-disentangle data fetch {name}` downloads it. Or, by hand:\n"
            + instructions(absent, download_dir(load.optional(data_dir)))
        )
        return _described(name, CATALOG[name].outline)
    dataset = load.peek(
        str(source),
        data_dir=data_dir,
        labels=labels,
        factors=factors,
        held_out=held_out,
        skip_missing=skip_missing,
        range=range,
        bands=bands,
        encoding=encoding,
        table=table,
        specimen=specimen,
        ignore=ignore,
        questions=questions,
    )
    recipe = dataset.preprocessing
    if str(source).lower().endswith(arrayfile.SUFFIXES):  # Peeking reads none of their pixels.
        small = load.load_dataset(source, _GLANCE, range=range, bands=bands, encoding=encoding)
        recipe = small.preprocessing

    def counts(side: bool | None) -> Counts:
        return {kind: each.tolist() for kind, each in dataset.evidence(side).items()}

    found = _described(dataset.name, Outline.of(dataset))
    found["available"], found["grid"] = True, dataset.is_grid
    found["kinds"] = list(dataset.table.kinds)
    found["image_sizes"] = list(map(list, dataset.stored_sizes))
    found["ranges"] = recipe.get("ranges", {})
    found["held_out"] = 0 if dataset.held_out is None else int(dataset.held_out.sum())
    if dataset.factor_names and not dataset.is_oracle:
        found["supervision"] = SupervisionCounts(
            sets=dataset.supervision.describe(dataset.factor_names),
            all=counts(None),
            training=counts(False),
            held_out=counts(True) if found["held_out"] else {},
        )
    return found


def _absent(name: str, data_dir: str | None) -> list[Remote]:
    missing = (part for part in CATALOG[name].needs if not part.find(load.optional(data_dir)))
    return [remote for part in missing for remote in part.remotes]


def _described(name: str, outline: Outline) -> Description:
    """As for a benchmark that is not here."""
    return Description(
        name=name,
        available=False,
        factors=list(outline.factor_names),
        kinds=["ordered"] * len(outline.sizes),
        sizes=[size or None for size in outline.sizes],
        images=outline.count,
        shape=list(outline.shape),
        image_sizes=[],
        ranges={},
        nuisance=outline.nuisance_latents > 0,
        grid=True,
        held_out=0,
        supervision=None,
    )
