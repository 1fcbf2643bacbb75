"""Where in an image a factor's code comes from.

A map answers "why is this image high, and not low?". So it sets the image against some from the
other end of the code, which the run's album holds. Against the mean of all, an image near the
middle would show nothing, whatever its code reads.
"""

import collections
import functools
import io
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image
from tqdm import tqdm

from weak_disentangle import files
from weak_disentangle.backbones import attribution, thumbnail
from weak_disentangle.backbones.pretrained import Pretrained
from weak_disentangle.datasets.images import ImagesLike, image_files, prepare_batches
from weak_disentangle.errors import UserError
from weak_disentangle.io.locations import identity
from weak_disentangle.io.pixels import Recipe
from weak_disentangle.io.text import counted
from weak_disentangle.report.album import Album
from weak_disentangle.report.kit import maps
from weak_disentangle.runs.model import TrainedModel, as_in_training
from weak_disentangle.theory.supervision import parse_factor

MOST_IMAGES = 2000
OTHERS = 6  # Images at each end of a code.
SHOWN = 4  # In the report, of each factor.


class Explained(NamedTuple):
    names: list[str]
    codes: np.ndarray  # (n,) Of a factor with several codes: their distance from unlike images.
    maps: np.ndarray  # (n, G, G) what each cell of the squared image adds to the code.
    peaks: np.ndarray  # (n, 2) x and y of the strongest cell, from 0 to 1, from the top left.


class Explainer:
    """Of one factor, against some `others` (m, S, S, C) that show what its codes range over."""

    def __init__(self, model: TrainedModel, k: int, others: np.ndarray) -> None:
        self._model, self._columns = model, np.flatnonzero(np.equal(_owners(model), k))
        if not len(self._columns):
            raise UserError(f"{model.id} has no code for {model.data['factor_names'][k]}.")
        self._network = model.extractor if isinstance(model.extractor, Pretrained) else None
        self._others, codes = zip(*map(self._trace, others), strict=True)
        self._codes = np.array(codes)

    def __call__(self, image: np.ndarray) -> tuple[float, np.ndarray]:
        """(S, S, C) in [0, 1] -> its code, and its map."""
        own, codes = self._trace(image)
        if single := len(codes) == 1:
            remoteness = self._codes[:, 0] * (1 if codes[0] < self._codes.mean() else -1)
        else:
            remoteness = np.linalg.norm(self._codes - codes, axis=1)
        far = np.argsort(remoteness)[len(remoteness) // 2 :]
        others = {key: np.mean([self._others[i][key] for i in far], axis=0) for key in own}
        away = codes - self._codes[far].mean(axis=0)
        distance = float(np.linalg.norm(away))
        direction = np.ones(1, np.float32) if single else away / (distance or 1)

        def code(x: jax.Array) -> jax.Array:
            return self._encode(x) @ direction

        if self._network:
            cells = attribution.over_patches(self._network, code, own, others)
        else:
            cells = attribution.over_pixels(code, own["image"][0], others["image"][0])
        return float(codes[0]) if single else distance, cells

    def _trace(self, image: np.ndarray) -> tuple[attribution.Trace, np.ndarray]:
        if self._network:
            trace = attribution.trace(self._network, image)
            return trace, np.asarray(self._encode(trace["features"]))[0]
        return {"image": jnp.asarray(image[None])}, np.asarray(self._encode(image[None]))[0]

    def _encode(self, x: jax.Array | np.ndarray) -> jax.Array:
        """A network's features, or else images -> the factor's codes."""
        return self._compiled(self._model.state, x)[:, self._columns]

    @functools.cached_property
    def _compiled(self) -> jax.stages.Wrapped:
        encode, has_features = self._model.learner.encode, self._model.extractor is not None

        def of_inputs(state: object, x: jax.Array) -> jax.Array:
            if has_features and not self._network:
                x = jnp.concatenate(thumbnail.blocks(x), axis=1)
            return encode(state, x[:, None, None] if has_features else x)

        return jax.jit(of_inputs)


def explain(
    model: TrainedModel,
    images: ImagesLike,
    factor: str,
    out: str | os.PathLike[str] | None,
    overwrite: bool,
) -> Explained:
    """As `Model.explain`."""
    recipe, k = _recipe(model), parse_factor(factor, model.data["factor_names"])
    factor, listed = model.data["factor_names"][k], image_files(images)
    _check_count(len(listed[0]) if listed else 0)
    names, batches = as_in_training(images, recipe, recipe["shape"])
    _check_count(len(names))
    targets = _targets(out, names, factor, listed[1] if listed else [], overwrite) if out else []
    inputs: Iterator[np.ndarray] = itertools.chain.from_iterable(batches)

    album = files.read_derived(model.folder / "album.json")
    if rows := _spread(album, factor):
        others = album_images(album, rows, recipe)
    elif len(others := np.array(list(itertools.islice(inputs, 2 * OTHERS)))) < 2:
        raise UserError(
            "A map sets an image against others, and this run has saved none. Give a folder of "
            "images, or run `report` once, with the run's data at hand."
        )
    else:
        inputs = itertools.chain(others, inputs)
    explainer, found = Explainer(model, k, others), []
    cards: list[Image.Image] = []
    model.warn_if_unfinished()
    each = zip(names, inputs, strict=True)
    for n, (name, image) in enumerate(tqdm(each, "Maps", len(names), False, delay=2, disable=None)):
        one = maps.Mapped(name, image, *explainer(image))
        found.append((one.code, one.cells, one.peak))
        if targets:
            if (
                listed and len(image) < maps.SIDE / 2
            ):  # The file has more to show than the model saw.
                larger = prepare_batches([listed[1][n]], recipe, [maps.SIDE, maps.SIDE, 3])[1]
                one = one._replace(picture=next(larger)[0] / 255)
            card = maps.card(one, factor)
            _write(targets[n], card)
            cards += [card][: maps.MOST_ON_SHEET - len(cards)]
    explained = Explained(names, *map(np.array, zip(*found, strict=True)))
    if targets:
        _write(targets[-3], maps.sheet(cards))
        table = zip(names, explained.codes.astype("f4"), *explained.peaks.T.round(3), strict=True)
        header = "image", "code", "peak_x", "peak_y"
        files.write_output(targets[-2], files.to_csv(header, table), "explain")
        np.save(content := io.BytesIO(), explained.maps.astype(np.float32))
        files.write_output(targets[-1], content.getvalue(), "explain")
    return explained


def of_album(model: TrainedModel, album: Album, factor: str) -> list[tuple[int, float, np.ndarray]]:
    """The row, the code and the map of a few images, from lowest to highest. It needs no data."""
    recipe, rows = _recipe(model), _spread(album, factor)
    if not rows:
        return []
    images = album_images(album, rows, recipe)
    explainer = Explainer(model, model.data["factor_names"].index(factor), images)
    shown = np.linspace(0, len(rows) - 1, SHOWN).round().astype(int)
    return [(rows[i], *explainer(images[i])) for i in shown]


def album_images(album: Album, rows: Sequence[int], recipe: Recipe) -> np.ndarray:
    """(n, S, S, C) in [0, 1]. The recipe's bands and range of values were applied long ago."""
    plain: Recipe = {"shape": recipe["shape"], "fit": recipe.get("fit", "crop")}
    plain["background"] = recipe.get("background", 0)
    _, batches = prepare_batches([maps.album_picture(album, row) for row in rows], plain)
    return np.concatenate(list(batches)) / np.float32(255)


def _recipe(model: TrainedModel) -> Recipe:
    """How the images that the codes are made from are prepared."""
    if file := (model.data.get("features") or {}).get("file"):
        raise UserError(
            f"This run's codes read the embeddings in {file}, and nothing says which part of an "
            "image those come from. Maps need a run with a backbone, as --config=photos has."
        )
    if model.extractor:
        return model.extractor.preprocessing
    return model.data["preprocessing"] | {"shape": list(model.data["image_shape"])}


def _owners(model: TrainedModel) -> tuple[int, ...]:
    return model.matched_owners[: len(model.owners)]


def _check_count(count: int) -> None:
    if count > MOST_IMAGES:
        raise UserError(
            f"`explain` was given {counted(count, 'image')}, and the limit is {MOST_IMAGES:,}. "
            "A few dozen show what a code reads: copy some to a folder of their own."
        )


def _spread(album: Album | None, factor: str) -> list[int]:
    """Rows of the album, in order: from both ends of a ranked factor, or one of each group."""
    found = [x for x in (album["arrangements"] if album else ()) if x["name"] == factor]
    if not found or len(columns := found[0]["columns"]) < 2:
        return []
    if not found[0]["ordered"]:
        return [column[0] for column in columns]
    third = max(1, len(columns) // 3)
    return [
        row for column in (*columns[:third], *columns[-third:]) for row in column[: OTHERS // 3]
    ]


def _targets(
    out: str | os.PathLike[str], names: list[str], factor: str, paths: list[str], overwrite: bool
) -> list[Path]:
    """A picture for each image; then the sheet, the table and the array."""
    folder = Path(out).expanduser()
    if folder.is_file():
        raise UserError(f"{out} is a file. --out takes a folder.")
    if identity(folder) in map(identity, set(map(os.path.dirname, paths))):
        raise UserError(f"{out} holds the images, and the maps would be taken for more of them.")
    title, *stems = (
        re.sub(r"[^\w-]+", "_", text).strip("_")[-50:]
        for text in (factor, *(os.path.splitext(name)[0] for name in names))
    )
    counts = collections.Counter(stem.casefold() for stem in stems)
    stems = [x if counts[x.casefold()] == 1 else f"{x}.{n}" for n, x in enumerate(stems)]
    targets = [folder / f"{title}_map_{stem}.png" for stem in stems]
    targets += [folder / f"{title}_maps.{ending}" for ending in ("png", "csv", "npy")]
    for target in targets:
        files.check_output(target, "explain", overwrite)
    return targets


def _write(path: Path, image: Image.Image) -> None:
    image.save(content := io.BytesIO(), "PNG")
    files.write_output(path, content.getvalue(), "explain")
