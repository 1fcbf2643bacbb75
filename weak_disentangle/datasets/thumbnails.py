"""A list of image files as a `Dataset`. Each file is decoded once, and again only if it changes."""

import dataclasses
import hashlib
import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from weak_disentangle import files
from weak_disentangle.datasets import source
from weak_disentangle.datasets.dataset import NUISANCE_LATENTS, Dataset, Images
from weak_disentangle.datasets.source import Request
from weak_disentangle.datasets.split import first_copies
from weak_disentangle.errors import UserError
from weak_disentangle.io import cache, imagefiles, pixels
from weak_disentangle.io.pixels import Recipe, Survey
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
        stored = load_files(name, root, paths, dataclasses.replace(request, pixels=False))[0]
        size = request.side_for(stored.images.shape) or None

    def read(entry: Path) -> tuple[Dataset, dict[str, str]]:
        facts = files.read_json(entry / "files.json")
        kept = tuple(path for path in paths if path not in facts["unreadable"])
        blank = np.broadcast_to(np.uint8(0), (len(kept), *facts["shape"]))
        images = Dataset(name, Images(blank, len(kept)), "")
        dataset = dataclasses.replace(
            source.read_entry(entry) if size and kept else images,
            name=name,
            nuisance_latents=NUISANCE_LATENTS,
            paths=kept,
            image_names=tuple(name_within(root, path) for path in kept),
            originals=facts["originals"] and np.array(facts["originals"]),
            stored_sizes=tuple(map(tuple, facts["sizes"])),
        )
        return dataset, facts["unreadable"]

    def build(entry: Path) -> None:
        _build(entry, name, paths, size, request)

    return cache.cached(paths, [size, request.fit, request.rules], build, read, within=root)


def _build(
    entry: Path, name: str, paths: Sequence[str], size: int | None, request: Request
) -> None:
    """The recipe depends on all the files, but nearly always it is the one that each has alone.

    So thumbnails are made at first sight, and only the exceptions are decoded a second time.
    """
    stamps = {path: f"{path} {cache.stamp(path)}" for path in paths}
    known = dict(item for folder in cache.earlier(entry) for item in _recall(folder))
    new = [path for path in paths if stamps[path] not in known]
    sights = {path: known[stamps[path]][0] for path in paths if stamps[path] in known}
    unreadable, recipes = {}, {}
    with tempfile.TemporaryFile(dir=entry) as spool:  # Large thumbnails would not fit in memory.
        looks = imagefiles.each(lambda path: _look(path, size, request), new)
        bar = tqdm(new, f"Reading {name}", delay=2, leave=False, disable=None)
        for path, look in zip(bar, looks, strict=True):
            if isinstance(look, str):
                unreadable[path] = look
                continue
            sights[path], thumbnail = look
            if thumbnail:
                np.save(spool, thumbnail.pixels)
                recipes[path] = thumbnail.recipe
        spool.seek(0)
        sights = {path: sights[path] for path in paths if path in sights}

        def finished(recipe: Recipe) -> Iterator[np.ndarray]:
            for path, sight in sights.items():
                first = known[stamps[path]][1] if stamps[path] in known else None
                if path in recipes:
                    first = SmallImage(np.load(spool), recipes[path])
                if first and pixels.same_effect(first.recipe, recipe, sight.survey):
                    yield np.broadcast_to(first.pixels[..., : recipe["shape"][2]], recipe["shape"])
                else:
                    yield pixels.convert(imagefiles.read_image(path, size)[None], recipe)[0]

        if size and sights:
            with source.naming(name):
                survey = Survey.join(sight.survey for sight in sights.values())
                recipe = pixels.recipe(survey, size, request.fit)
            batches = imagefiles.stacks(finished(recipe))
            source.write_entry(entry, source.Source(name, len(sights)), recipe, batches)
    listed = {stamps[p]: (s.shape, s.digest, vars(s.survey)) for p, s in sights.items()}
    (entry / "sights.json").write_text(json.dumps(listed))
    files.write_json(
        entry / "files.json", {"unreadable": unreadable, **_summary([*sights.values()])}
    )


def _look(path: str, size: int | None, request: Request) -> tuple[Sight, SmallImage | None] | str:
    try:
        values, shape = imagefiles.read_with_shape(path, size or 1, request.rules)
    except UserError as error:
        return str(error)
    survey = Survey.of(values[None])
    sight = Sight(shape, _digest(path, values, shape, survey), survey)
    try:
        recipe = pixels.recipe(survey, size, request.fit) if size else None
    except UserError:  # Alone, it does not say which value is white.
        recipe = None
    return sight, SmallImage(pixels.convert(values[None], recipe)[0], recipe) if recipe else None


def _digest(path: str, values: np.ndarray, shape: Sequence[int], survey: Survey) -> str:
    """Of the picture, whatever its format, channels and metadata."""
    with open(path, "rb") as file:
        if min(shape[:2]) >= 512 and file.read(2) == b"\xff\xd8":
            # A large JPEG's pixels depend on the size asked for. Its last scan does not.
            return hashlib.sha1(file.read().rpartition(b"\xff\xda")[2]).hexdigest()
    colours, alpha = pixels.split_alpha(values)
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
