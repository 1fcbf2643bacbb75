"""Real images arranged by their codes, saved with a member so that its report needs no data."""

import concurrent.futures
import functools
import warnings
from collections.abc import Iterator, Sequence
from typing import TypedDict

import numpy as np
from PIL import Image
from scipy.cluster import vq

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.errors import UserError
from weak_disentangle.io import imagefiles, pixels
from weak_disentangle.probe.record import Verdict
from weak_disentangle.report import pictures
from weak_disentangle.scores.display import data_uri, number

FORMAT = 1
COLUMNS, ROWS = 10, 3
MOST_FACTORS = 24
_SIDE = 192  # Pixels, along an image's longer edge.
_MOST_CANDIDATES = 2_000


class Arrangement(TypedDict):
    name: str  # A factor's, or a code's.
    ordered: bool  # If not, each column is a group.
    columns: list[list[int]]  # Rows of the data set.
    headings: list[str]


class Thumbnail(TypedDict):
    name: str
    source: str  # A data: address.


class Album(TypedDict):
    """The content of album.json."""

    format: int
    step: int
    fingerprint: str  # Of the run's data.
    among: str  # Which images were arranged: "held out", "unjudged" or "all".
    arrangements: list[Arrangement]
    verdict: Verdict | None
    images: dict[str, Thumbnail]  # By row.


def candidates(dataset: Dataset) -> tuple[np.ndarray, str]:
    """The rows to arrange: those that taught the codes least, if there are enough of them."""
    judged = dataset.table.classes.max(axis=1, initial=-1) >= 0
    for pairs in (*dataset.judgements.values(), *dataset.pairs.values()):
        judged[pairs.rows] = True
    pools = {"held out": dataset.held_out, "unjudged": ~judged if judged.any() else None}
    enough = (name for name, x in pools.items() if x is not None and x.sum() >= 2 * COLUMNS * ROWS)
    among = next(enough, "all")
    rows = np.arange(len(judged))[pools.get(among, slice(None))]
    return np.sort(np.random.default_rng(0).permutation(rows)[:_MOST_CANDIDATES]), among


def in_order(name: str, code: np.ndarray, rows: np.ndarray) -> Arrangement:
    """`code` is (n,). Columns stand at even quantiles, from the lowest images to the highest."""
    order, count = np.argsort(code, kind="stable"), min(COLUMNS, len(rows))
    depth = min(ROWS, len(rows) // count)
    starts = np.linspace(0, len(rows) - depth, count).round().astype(int)
    columns = order[starts[:, None] + np.arange(depth)]  # (count, depth)
    headings = [number(value, 2) for value in np.median(code[columns], axis=1)]
    return Arrangement(name=name, ordered=True, columns=rows[columns].tolist(), headings=headings)


def in_groups(name: str, codes: np.ndarray, rows: np.ndarray) -> Arrangement:
    """`codes` are (n, D). A column is the image nearest a k-means centre, and its neighbours."""
    count = min(COLUMNS, len(np.unique(codes, axis=0)), max(1, len(rows) // ROWS))
    with warnings.catch_warnings(action="ignore"):  # Of an empty cluster, whose centre will do.
        centres, _ = vq.kmeans2(codes.astype(float), count, minit="++", seed=0)
    free, columns = np.arange(len(rows)), []
    for centre in centres[np.argsort(centres[:, 0])]:
        first = free[np.linalg.norm(codes[free] - centre, axis=1).argmin()]
        group = free[np.linalg.norm(codes[free] - codes[first], axis=1).argsort()[:ROWS]]
        columns.append(rows[group].tolist())
        free = np.setdiff1d(free, group)
    headings = [f"group {n}" for n in range(1, count + 1)]
    return Arrangement(name=name, ordered=False, columns=columns, headings=headings)


def thumbnails(
    dataset: Dataset, arrangements: Sequence[Arrangement], verdict: Verdict | None
) -> dict[str, Thumbnail]:
    """Of every image that the arrangements name, and the verdict's mistakes and look-alikes."""
    rows = sorted(set(_named_rows(arrangements, verdict)))
    with concurrent.futures.ThreadPoolExecutor(4) as pool:  # Photographs are slow to decode.
        found = pool.map(functools.partial(_thumbnail, dataset), rows)
        return dict(zip(map(str, rows), found, strict=True))


def _thumbnail(dataset: Dataset, row: int) -> Thumbnail:
    image = _from_file(dataset.paths[row], dataset.preprocessing) if dataset.paths else None
    image = image or Image.fromarray(pictures.to_rgb(dataset.images.read(np.array([row]))[0]))
    form = "png" if max(image.size) <= 64 else "jpeg"  # JPEG would smear so few pixels.
    name = dataset.image_names[row] if dataset.image_names else f"image {row}"
    return Thumbnail(name=name, source=data_uri(pictures.encoded(image, form, quality=80), form))


def _named_rows(arrangements: Sequence[Arrangement], verdict: Verdict | None) -> Iterator[int]:
    for arrangement in arrangements:
        yield from (row for column in arrangement["columns"] for row in column)
    for factor in verdict["factors"][:MOST_FACTORS] if verdict else ():
        yield from (row for mistake in factor["mistakes"] for row in mistake["rows"])
    if verdict and "lookalikes" in verdict:
        yield from (row for rows in verdict["lookalikes"]["rows"] for row in rows)


def _from_file(path: str, recipe: pixels.Recipe) -> Image.Image | None:
    """The whole image, on the scale of brightness that training used. None if it has gone."""
    try:
        values = imagefiles.show(path, _SIDE // 4, recipe).values
    except (UserError, OSError):
        return None
    image = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values).convert("RGB")
    image.thumbnail((_SIDE, _SIDE), Image.Resampling.LANCZOS)
    return image
