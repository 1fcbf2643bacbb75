"""Images like one of them, or like it with more or less of a factor."""

import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from weak_disentangle import files
from weak_disentangle.datasets.images import ImagesLike, image_files, prepare_batches
from weak_disentangle.errors import UserError, warn
from weak_disentangle.io.pixels import Recipe
from weak_disentangle.io.text import fold
from weak_disentangle.runs.model import TrainedModel
from weak_disentangle.theory.supervision import parse_factor

MAX_SHOWN = 48  # On the contact sheet.
_ACROSS = 7
_TILE, _GAP, _CAPTION, _TITLE = 168, 10, 40, 40  # Pixels.


@dataclasses.dataclass(frozen=True, eq=False)
class Found:
    """The images that `find` found, best first."""

    names: list[str]
    rows: np.ndarray  # (m,) their places among the images searched.
    distances: np.ndarray  # (m,) from what was asked for, in standard deviations.
    codes: np.ndarray  # (m, codes)
    sheet: str | None = None  # The contact sheet, if one was written.


class Move(NamedTuple):
    code: int
    by: float  # Standard deviations. Negative for less.


class _Example(NamedTuple):
    name: str
    images: ImagesLike  # It is number `row` of these.
    row: int
    codes: np.ndarray
    is_searched: bool


def find(
    model: TrainedModel,
    images: ImagesLike,
    like: ImagesLike | None,
    more: str | None,
    less: str | None,
    by: float,
    count: int,
    out: str | os.PathLike[str] | None,
    overwrite: bool,
) -> Found:
    """As `Model.find`."""
    if more and less:
        raise UserError("Ask for --more of a factor or for --less of one, not both.")
    if like is None and not (more or less):
        raise UserError("Say what to find: --like=IMAGE, --more=FACTOR or --less=FACTOR.")
    if count < 1 or not 0 < by < math.inf:
        raise UserError(f"--count and --by must be positive, and are {count} and {by}.")
    factor = more or less
    move = Move(_ordered_code(model, factor), by if more else -by) if factor else None
    targets = _targets(out, overwrite) if out else None

    names, codes = _encode(model, images)
    example = None if like is None else _example(model, like, images, names, codes)
    distances = _distances(model, images, codes, example, move)
    rows = np.argsort(distances, kind="stable")[: min(count, int(np.isfinite(distances).sum()))]
    if not len(rows):
        lacking = f"has {'more' if more else 'less'} {factor!r}" if factor else "is there"
        raise UserError(f"Nothing was found: no other image {lacking}.")
    found = Found([names[row] for row in rows], rows, distances[rows], codes[rows])
    if not targets:
        return found
    sheet = _contact_sheet(model, images, found, example, move)
    table = ([n, d, *c] for n, d, c in zip(found.names, found.distances, found.codes, strict=True))
    header = ["image", "distance", *model.code_names]
    files.write_output(targets[0], files.to_csv(header, table), "find")
    files.write_output(targets[1], sheet, "find")
    return dataclasses.replace(found, sheet=str(targets[1]))


def squared_distances(
    codes: np.ndarray, example: np.ndarray, owners: Sequence[int], move: Move | None = None
) -> np.ndarray:
    """(n, codes) and (codes,) -> (n, factors): how far each image is from the moved example.

    Each factor is measured in its own standard deviations, so that one with many codes counts no
    more than one with few. The spare codes count as one factor. Not to have moved at all in the
    direction asked for is to be infinitely far.
    """
    offsets = codes - example
    if move:
        moved = offsets[:, move.code]
        short_of = moved - move.by * codes[:, move.code].std()
        offsets[:, move.code] = np.where(moved * move.by > 0, short_of, np.inf)
    factors = [np.equal(owners, owner) for owner in dict.fromkeys(owners)]
    variances = [codes[:, own].var(axis=0).sum() or 1 for own in factors]
    return np.stack([np.square(offsets[:, own]).sum(axis=1) for own in factors], 1) / variances


def _distances(
    model: TrainedModel,
    images: ImagesLike,
    codes: np.ndarray,
    example: _Example | None,
    move: Move | None,
) -> np.ndarray:
    """(n,) the root mean square over the factors. With no example, from the most extreme image."""
    if example is None:
        assert move
        values = np.sign(move.by) * codes[:, move.code]
        return (values.max() - values) / (values.std() or 1)
    squares = squared_distances(codes, example.codes, model.owners, move)
    if move and len(model.owners) == 1:  # No other code can say what "like it" means.
        squares = np.column_stack([squares, _unlikeness(model, images, example)])
    if example.is_searched:
        squares[example.row] = np.inf
    return np.sqrt(squares.mean(axis=1))


def _unlikeness(model: TrainedModel, images: ImagesLike, example: _Example) -> np.ndarray:
    """(n,) squared distances in what the encoder reads. Their mean is 2, as a code's would be."""
    inputs = (x for batch in model.prepare(example.images)[1] for x in batch)
    wanted = next(x for row, x in enumerate(inputs) if row == example.row)
    squares = [np.square(x - wanted).sum() for batch in model.prepare(images)[1] for x in batch]
    return 2 * np.array(squares) / (np.mean(squares) or 1)


def _ordered_code(model: TrainedModel, factor: str) -> int:
    k = parse_factor(factor, model.data["factor_names"])
    own = [code for code, owner in enumerate(model.owners) if owner == k]
    if len(own) != 1:
        has = f"{len(own)} codes, which tell kinds apart" if own else "no code in this run"
        raise UserError(
            f"{factor!r} has {has}, so there is no more or less of it. That needs ranked pairs "
            "or numeric labels. --like alone finds similar images."
        )
    if (k,) not in (*model.supervision.rank, *model.supervision.label):
        warn(f"{factor!r} was never ranked or labelled, so its more and less may be swapped.")
    return own[0]


def _targets(out: str | os.PathLike[str], overwrite: bool) -> tuple[Path, Path]:
    table = Path(out).expanduser()
    if table.suffix.lower() == ".png":
        raise UserError(f"--out names the CSV, as in {table.stem}.csv. The sheet goes beside it.")
    files.check_output(table, "find", overwrite)
    files.check_output(table.with_suffix(".png"), "find", overwrite)
    return table, table.with_suffix(".png")


def _encode(model: TrainedModel, images: ImagesLike) -> tuple[list[str], np.ndarray]:
    names, batches = model.prepare(images)
    codes = np.concatenate([model.apply("encode", x) for x in batches])
    model.check_codes(codes)
    return names, codes


def _example(
    model: TrainedModel, like: ImagesLike, images: ImagesLike, names: list[str], codes: np.ndarray
) -> _Example:
    """`like` is an image, or else the name of one of those searched."""
    name = os.fspath(like) if isinstance(like, str | os.PathLike) else None
    if name is not None and os.path.isfile(path := os.path.expanduser(name)):
        listed = zip(*(image_files(images) or ((), ())), strict=True)
        name = next((n for n, each in listed if n in names and os.path.samefile(each, path)), None)
    elif name is not None and name not in names:
        # macOS lists é as two characters, and on Windows a name is typed with backslashes.
        typed = name
        name = {fold(each): each for each in names}.get(fold(typed).replace("\\", "/"))
        if name is None:
            raise UserError(f"--like={typed} is neither a file nor a name such as {names[0]}.")
    if name is not None:
        return _Example(name, images, names.index(name), codes[names.index(name)], True)
    own_names, own = _encode(model, like)
    if len(own) != 1:
        raise UserError(f"--like takes one image, and was given {len(own):,}.")
    return _Example(own_names[0], like, 0, own[0], False)


def _contact_sheet(
    model: TrainedModel,
    images: ImagesLike,
    found: Found,
    example: _Example | None,
    move: Move | None,
) -> bytes:
    from weak_disentangle.report.pictures import (
        encoded,
        font,  # Matplotlib is slow to import.
    )

    def caption(name: str, codes: np.ndarray) -> str:
        short = name if len(name) <= 22 else f"…{name[-21:]}"
        return short + (
            f"\n{model.code_names[move.code][:15]} {codes[move.code]:.3g}" if move else ""
        )

    tiles = _tiles(model, images, found.names[:MAX_SHOWN])
    captions = list(map(caption, found.names, found.codes))
    change = move and f"{'more' if move.by > 0 else 'less'} {model.code_names[move.code]}"
    title = f"In order: the first has {change} than any other"
    if example:
        tiles = [*_tiles(model, example.images, [example.name]), *tiles]
        captions = [caption(example.name, example.codes), *captions]
        title = "Like the framed image" + (f", with {change}" if move else "")

    width, height = _TILE + _GAP, _TILE + _CAPTION
    size = _GAP + _ACROSS * width, _TITLE + math.ceil(len(tiles) / _ACROSS) * height
    page = Image.new("RGB", size, "white")
    pen, small = ImageDraw.Draw(page), font(12)
    pen.text((_GAP, _GAP), title, "black", font(16))
    if example:
        pen.rectangle((_GAP - 4, _TITLE - 4, width + 3, _TITLE + _TILE + 3), "darkorange")
    for place, (tile, text) in enumerate(zip(tiles, captions, strict=False)):
        left, top = _GAP + place % _ACROSS * width, _TITLE + place // _ACROSS * height
        page.paste(Image.fromarray(tile), (left, top))
        pen.text((left, top + _TILE + 5), text, "black", small, spacing=2)
    return encoded(page, "PNG")


def _tiles(model: TrainedModel, images: ImagesLike, names: Sequence[str]) -> list[np.ndarray]:
    """Those images, squared as the model sees them, at the size of a tile."""
    how: Recipe = {**model.data["preprocessing"], "shape": [_TILE, _TILE, 3], "standard_size": None}
    if listed := image_files(images):
        paths = dict(zip(*listed, strict=True))
        return list(np.concatenate(list(prepare_batches([paths[n] for n in names], how)[1])))
    # An array may be too long to enlarge whole, so its images are shown at the model's size.
    all_names, batches = prepare_batches(images, how, model.data["image_shape"])
    each = zip(all_names, (image for batch in batches for image in batch), strict=True)
    small = {name: image.copy() for name, image in each if name in names}
    enlarged = prepare_batches(np.stack([small[n] for n in names]), {"shape": how["shape"]})[1]
    return list(np.concatenate(list(enlarged)))
