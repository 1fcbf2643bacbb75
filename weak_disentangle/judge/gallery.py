"""The folder's images, by number: which can be used, and their pictures for a browser."""

import contextlib
import functools
import io
import itertools
import os
import threading
from collections.abc import Hashable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from weak_disentangle.datasets import thumbnails
from weak_disentangle.errors import UserError, warn
from weak_disentangle.io import imagefiles, pixels
from weak_disentangle.io.locations import identity, path_from
from weak_disentangle.io.text import name_within, readable
from weak_disentangle.judge.options import AnyPath, Options
from weak_disentangle.judgements.paths import Finder
from weak_disentangle.judgements.table import ImageTable, read_image_table

MAX_IMAGES = 100_000
SIDES = {"small": 320, "large": 1600, "full": None}  # The longest side, in pixels.
# Files that browsers show as they are.
_NATIVE = {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".webp": "image/webp"}
_WARNINGS = 10  # Files that the terminal names. The page lists them all.


class Picture(NamedTuple):
    content: bytes
    mimetype: str


class Gallery:
    """No file is opened before it is needed, so that a large folder starts at once."""

    def __init__(self, folder: AnyPath, options: Options) -> None:
        self.folder = Path(os.path.abspath(os.path.expanduser(folder)))
        if not self.folder.is_dir():
            raise UserError(f"There is no folder {folder}. Name the one that holds the images.")
        self.paths = imagefiles.list_images(self.folder)
        if len(self.paths) > MAX_IMAGES:
            raise UserError(
                f"{folder} has {len(self.paths):,} images, and the limit is {MAX_IMAGES:,}. "
                "Judge a sample of them: the trained model then encodes the rest."
            )
        self._by_path = {path: number for number, path in enumerate(self.paths)}
        self._examples: list[str] = []  # Numbered after the folder's own images.
        self.unusable: dict[int, str] = {}  # Why, by number.
        self._sound: set[int] = set()
        self._options, self._has_scale = options, False
        self._recipe = pixels.reading(pixels.parse_bands(options.bands))
        self._lock, self._scaling = threading.Lock(), threading.Lock()
        if pixels.parse_range(options.range):
            self._find_scale()
        if len(list(itertools.islice(filter(self.usable, range(len(self))), 2))) < 2:
            found = "".join(f"\n  {why}" for why in list(self.unusable.values())[:_WARNINGS])
            raise UserError(f"{folder} has fewer than two readable images to compare.{found}")

    def __len__(self) -> int:
        return len(self.paths)

    def path(self, number: int) -> str:
        return self.paths[number] if number < len(self) else self._examples[number - len(self)]

    def name(self, number: int) -> str:
        return name_within(self.folder, self.path(number))

    def cell(self, number: int, folder: Path | None) -> str:
        """The image's path as a CSV file in `folder` must name it. With none, in full."""
        path = self.paths[number]
        text = path_from(folder, path) if folder else readable(Path(path).as_posix())
        # A spreadsheet would run "=1.png", and a reader would trim " 1.png".
        return text if text[0].isalnum() or text[0] in "._/" else f"./{text}"

    def numbers(self, paths: Iterable[str]) -> np.ndarray:
        """Each path's number, or -1 for an image of another folder."""

        def number(path: str) -> int:
            if path in self._by_path:
                return self._by_path[path]
            return self._by_identity.get(identity(path), -1)

        return np.array(list(map(number, paths)), int)

    def table(self) -> ImageTable:
        """A row for each image and each example, in the order of their numbers."""
        options, rows = self._options, None
        if options.table:
            rows = read_image_table(options.table, Finder(), options.encoding)
            # The table may spell the folder in another way.
            found = zip(rows.files, self.numbers(rows.files), strict=True)
            rows = rows._replace(files=[self.paths[n] if n >= 0 else path for path, n in found])
        paths = [*self.paths, *self._examples]
        names = list(map(self.name, range(len(paths))))
        return ImageTable.of(paths, names, rows, options.specimen, options.ignore)

    def example(self, path: str) -> int:
        """The number of an image that shows a factor's end, which may lie outside the folder."""
        if (number := int(self.numbers([path])[0])) >= 0:
            return number
        with self._lock:
            if path not in self._examples:
                self._examples.append(path)
            return len(self) + self._examples.index(path)

    def find(self, names: str) -> tuple[str, ...]:
        """The paths of the images that are named from the folder, with | between them."""
        finder, paths = Finder(), []
        for name in filter(None, map(str.strip, names.split("|"))):
            path = finder.find(str(self.folder), name)
            known = path and (self.numbers([path])[0] >= 0 or path in self._examples)
            # The page serves no file that the command did not name.
            if not path or not known or not self.usable(self.example(path)):
                raise UserError(f"The folder {self.folder.name} has no readable image {name}.")
            paths.append(path)
        return tuple(paths)

    def usable(self, number: int) -> bool:
        """Opens the file, the first time."""
        if number not in self._sound and number not in self.unusable:
            with self._reading(number):
                if "\\" in self.name(number):
                    raise UserError("a CSV of pairs takes the backslash in its name for a folder's")
                stored = imagefiles.read(self.path(number), 1, self._recipe).values
                # Deep, with alpha, or a mask of 0 and 1, which would otherwise be shown black.
                if stored.itemsize > 1 or stored.shape[2] % 2 == 0 or stored.max() == 1:
                    self._find_scale()
                self._sound.add(number)
        return number not in self.unusable

    def preprocessing(self, sample: Iterable[int], size: int) -> pixels.Recipe:
        """How the model reads the images. The sample shows whether any are deep."""
        for number in sample:
            self.usable(number)
        return self._recipe | {"shape": [size, size, 3], "fit": "pad"}

    def picture(self, number: int, size: str, bare: bool = False) -> Picture | None:
        """What the model sees, no larger than `SIDES[size]`. None if there is no such image.

        A `bare` one is never the file itself, whose metadata may give its name, date and camera.
        """
        if number >= len(self) + len(self._examples) or not self.usable(number):
            return None
        side, path = SIDES[size], Path(self.path(number))
        with self._reading(number):
            # A JPEG is decoded at a fraction of its size where that still leaves enough.
            shown = imagefiles.show(str(path), (side or 0) // 8 or None, self._recipe)
            mimetype = _NATIVE.get(path.suffix.lower())
            is_light = not side or path.stat().st_size < side**2 // 2
            if mimetype and shown.plain and is_light and not bare:
                return Picture(path.read_bytes(), mimetype)
            image = Image.fromarray(
                shown.values.squeeze(2) if shown.values.shape[2] == 1 else shown.values
            )
            if side:
                image.thumbnail((side, side))
            content = io.BytesIO()
            if side and (mimetype == "image/jpeg" or not is_light):
                image.save(content, "JPEG", quality=92, subsampling=0)
                return Picture(content.getvalue(), "image/jpeg")
            image.save(content, "PNG", compress_level=1)
            return Picture(content.getvalue(), "image/png")
        return None

    @functools.cached_property
    def _by_identity(self) -> dict[Hashable, int]:
        """For a path in another spelling: through a link, or in other capitals on macOS."""
        return {identity(path): number for number, path in enumerate(self.paths)}

    def _find_scale(self) -> None:
        """Images share one scale and one background, as in training. This reads them all."""
        with self._scaling:
            if not self._has_scale:
                how = self._options.range, self._options.bands
                self._recipe = thumbnails.scale_of(self.folder, self.paths, *how)
                self._has_scale = True

    @contextlib.contextmanager
    def _reading(self, number: int) -> Iterator[None]:
        """An image that fails in the block is left out from then on."""
        try:
            yield
        except (UserError, OSError) as error:
            why = f"{self.name(number)}: {str(error).rstrip('.')}"
            if self.unusable.setdefault(number, why) is why and len(self.unusable) <= _WARNINGS:
                warn(f"Cannot read {why}. It is left out.")
