"""A list of image files as a `Dataset`. Each file is decoded once, and again only if it changes."""

import dataclasses
import hashlib
import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from weak_disentangle import files
from weak_disentangle.datasets import source
from weak_disentangle.datasets.dataset import NUISANCE_LATENTS, Dataset, Images
from weak_disentangle.datasets.source import Request
from weak_disentangle.datasets.split import first_copies
from weak_disentangle.errors import UserError, warn
from weak_disentangle.io import cache, imagefiles, notices, pixels
from weak_disentangle.io.decoding import BLANK
from weak_disentangle.io.pixels import Recipe
from weak_disentangle.io.survey import USUAL_RANGES, Survey, split_alpha
from weak_disentangle.io.text import name_within


class Sight(NamedTuple):
    """What decoding one file found."""

    shape: Sequence[int]  # (H, W, C) as stored.
    digest: str  # Equal for copies.
    survey: Survey


class SmallImage(NamedTuple):
    pixels: np.ndarray  # (size, size, 1 or 3) uint8
    recipe: Recipe  # The one that made it, which need not be the one for all the files.


def load_files(
    name: str, root: Path, paths: Sequence[str], request: Request
) -> tuple[Dataset, dict[str, str]]:
    """The files that can be read, named from `root`, and by path why the others cannot."""
    size = request.image_size if request.pixels else None
    if request.pixels and size is None:
        size = request.side_for(_load(name, root, paths, None, request)[0].images.shape) or None
    dataset, unreadable, said = _load(name, root, paths, size, request)
    for notice in said:
        warn(notice)
    return dataset, unreadable


def scale_of(
    root: Path,
    paths: Sequence[str],
    range: str | Sequence[float] | None = None,
    bands: str | Sequence[int] | None = None,
) -> Recipe:
    """The recipe that training would record for these files, but for a shape and a fit."""
    options = pixels.parse_range(range), pixels.parse_bands(bands)
    request = Request(pixels=False, range=options[0], bands=options[1])
    return load_files(root.name, root, paths, request)[0].preprocessing


def _load(
    name: str, root: Path, paths: Sequence[str], size: int | None, request: Request
) -> tuple[Dataset, dict[str, str], list[str]]:
    """Also what the user should hear. With no `size` the images are checked, and left blank."""

    def read(entry: Path) -> tuple[Dataset, dict[str, str], list[str]]:
        facts = files.read_json(entry / "files.json")
        kept = tuple(path for path in paths if path not in facts["unreadable"])
        blank = np.broadcast_to(np.uint8(0), (len(kept), *facts["shape"]))
        images = Dataset(name, Images(blank, len(kept)), "", preprocessing=facts.get("scale", {}))
        dataset = dataclasses.replace(
            source.read_entry(entry) if size and kept else images,
            name=name,
            nuisance_latents=NUISANCE_LATENTS,
            paths=kept,
            image_names=tuple(name_within(root, path) for path in kept),
            originals=facts["originals"] and np.array(facts["originals"]),
            stored_sizes=tuple(map(tuple, facts["sizes"])),
        )
        return dataset, facts["unreadable"], facts.get("notices", [])

    def build(entry: Path) -> None:
        _build(entry, name, paths, size, request)

    options = [size, request.fit, request.reading if request.rules > 2 else request.rules]
    return cache.cached(paths, options, build, read, within=root)


def _build(
    entry: Path, name: str, paths: Sequence[str], size: int | None, request: Request
) -> None:
    """The recipe depends on all the files, but nearly always it is the one that each has alone.

    So thumbnails are made at first sight, and only the exceptions are decoded a second time.
    """
    stamps = {path: f"{path} {cache.stamp(path)}" for path in paths}
    known = dict(item for folder in cache.earlier(entry) for item in _recall(folder))
    recalled = {path: known[stamps[path]] for path in paths if stamps[path] in known}
    new = [path for path in paths if path not in recalled]
    sights = {path: sight for path, (sight, _) in recalled.items()}
    recipes = {path: small.recipe for path, (_, small) in recalled.items() if small}
    unreadable = {}
    with tempfile.TemporaryFile(dir=entry) as spool:  # Large thumbnails would not fit in memory.
        looks = imagefiles.each(lambda path: _look(path, size, request), new)
        for path, look in zip(_counting(new, name), looks, strict=True):
            if isinstance(look, str):
                unreadable[path] = look
                continue
            sights[path], thumbnail = look
            if thumbnail:
                np.save(spool, thumbnail.pixels)
                recipes[path] = thumbnail.recipe
        spool.seek(0)
        sights = {path: sights[path] for path in paths if path in sights}
        surveys = {path: sight.survey for path, sight in sights.items()}
        with source.naming(name):
            together = Survey.join(surveys.values())
            scale = pixels.scale(together, request.reading)
            said = notices.on_training(scale, surveys)
        flat = {sight.digest for sight in sights.values() if BLANK in sight.survey.notes}
        if len(flat) == len(sights) > 2:  # A set of patches, each of another colour, is meant so.
            said = [notice for notice in said if BLANK not in notice]

        def finished(recipe: Recipe) -> Iterator[np.ndarray]:
            sound = {p for p in recipes if pixels.same_effect(recipes[p], recipe, surveys[p])}
            again = imagefiles.each(
                lambda path: _convert(imagefiles.read(path, size, request.reading).values, recipe),
                [path for path in sights if path not in sound],
            )
            for path in _counting(list(sights), name):
                if path in recipes:
                    earlier = recalled[path][1] if path in recalled else None
                    first = earlier.pixels if earlier else np.load(spool)
                if path in sound:
                    yield np.broadcast_to(first[..., : recipe["shape"][2]], recipe["shape"])
                else:
                    yield next(again)

        if size and sights:
            recipe = pixels.recipe(together, request.reading, size, request.fit)
            batches = imagefiles.stacks(finished(recipe))
            source.write_entry(entry, source.Source(name, len(sights)), recipe, batches)
    with (entry / "sights.json").open("w") as file:
        json.dump({stamps[p]: (s.shape, s.digest, vars(s.survey)) for p, s in sights.items()}, file)
    facts = {"unreadable": unreadable, "scale": scale, "notices": said}
    files.write_json(entry / "files.json", facts | _summary([*sights.values()]))


def _counting(paths: list[str], name: str) -> Iterable[str]:
    return tqdm(paths, f"Reading {name}", delay=2, leave=False, disable=None)


def _convert(values: np.ndarray, recipe: Recipe) -> np.ndarray:
    return pixels.convert(values[None], recipe)[0]


def _look(path: str, size: int | None, request: Request) -> tuple[Sight, SmallImage | None] | str:
    try:
        decoded = imagefiles.read(path, size or 1, request.reading)
    except UserError as error:
        return str(error)
    survey = decoded.surveyed()
    sight = Sight(decoded.shape, _digest(path, decoded.values, decoded.shape, survey), survey)
    try:
        recipe = pixels.recipe(survey, request.reading, size, request.fit) if size else None
    except UserError:  # Alone, it does not say which value is white.
        recipe = None
    expected = (*USUAL_RANGES, request.reading.get("range"))  # The set's own is seldom one file's.
    if not recipe or any(span not in expected for span in recipe["ranges"].values()):
        return sight, None
    return sight, SmallImage(_convert(decoded.values, recipe), recipe)


def _digest(path: str, values: np.ndarray, shape: Sequence[int], survey: Survey) -> str:
    """Of the picture, whatever its format, channels and metadata."""
    with open(path, "rb") as file:
        if min(shape[:2]) >= 512 and file.read(2) == b"\xff\xd8":
            # A large JPEG's pixels depend on the size asked for. Its last scan does not.
            return hashlib.sha1(file.read().rpartition(b"\xff\xda")[2]).hexdigest()
    colours, alpha = split_alpha(values)
    digest = hashlib.sha1(repr(shape[:2]).encode())
    digest.update((colours if survey.colour else colours[..., 0]).tobytes())
    digest.update(alpha.tobytes() if alpha is not None and survey.transparent else b"")
    return digest.hexdigest()


def _recall(entry: Path) -> Iterator[tuple[str, tuple[Sight, SmallImage | None]]]:
    """By stamp, what an earlier entry knows of each file."""
    listed = files.read_derived(entry / "sights.json") or {}
    made = cache.attempt(source.read_entry, entry)
    for row, (stamp, (shape, digest, survey)) in enumerate(listed.items()):
        thumbnail = SmallImage(made.images.stored[row], made.preprocessing) if made else None
        yield stamp, (Sight(shape, digest, Survey(**survey)), thumbnail)


def _summary(sights: Sequence[Sight]) -> dict[str, object]:
    shapes = Counter(tuple(sight.shape) for sight in sights)
    sizes = sorted(((w, h) for h, w, _ in shapes.elements()), key=lambda size: size[0] * size[1])
    originals = first_copies(sight.digest for sight in sights)
    return {
        "shape": max(shapes, key=shapes.__getitem__, default=(0, 0, 0)),
        "sizes": [sizes[0], sizes[len(sizes) // 2], sizes[-1]] if sizes else [],
        "originals": None if originals is None else originals.tolist(),
    }
