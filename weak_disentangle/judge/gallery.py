"""The folder's images, by number: which can be used, and their pictures for a browser."""

import io
import itertools
import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
from PIL import Image

from weak_disentangle.errors import UserError, warn
from weak_disentangle.io import imagefiles, pixels
from weak_disentangle.io.text import name_within

MAX_IMAGES = 100_000
SIDES = {"small": 320, "large": 1600, "full": None}  # The longest side, in pixels.
# Files that browsers show as they are.
_NATIVE = {".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".webp": "image/webp"}
_WARNINGS = 10  # Files that the terminal names. The page lists them all.


class Shown(TypedDict):
    number: int
    name: str


class Picture(NamedTuple):
    content: bytes
    mimetype: str


class Gallery:
    """No file is opened before it is needed, so that a large folder starts at once."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(os.path.abspath(os.path.expanduser(folder)))
        if not self.folder.is_dir():
            raise UserError(f"There is no folder {folder}. Name the one that holds the images.")
        self.paths = imagefiles.list_images(self.folder)
        if len(self.paths) > MAX_IMAGES:
            raise UserError(
                f"{folder} has {len(self.paths):,} images, and the limit is {MAX_IMAGES:,}. "
                "Judge a sample of them: the trained model then encodes the rest."
            )
        self.unusable: dict[int, str] = {}  # Why, by number.
        self._sound: set[int] = set()
        self._survey = pixels.Survey()  # One scale of brightness for all 16-bit and float images.
        self._lock = threading.Lock()
        if len(list(itertools.islice(filter(self.usable, range(len(self))), 2))) < 2:
            found = "".join(f"\n  {why}" for why in list(self.unusable.values())[:_WARNINGS])
            raise UserError(f"{folder} has fewer than two readable images to compare.{found}")

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, number: int) -> str:
        return name_within(self.folder, self.paths[number])

    def shown(self, number: int) -> Shown:
        return {"number": int(number), "name": self.name(number)}

    def cell(self, number: int, table: Path) -> str:
        """The image's path as the CSV file `table` must name it."""
        path, folder = self.paths[number], table.parent
        if not Path(path).is_relative_to(folder):  # ".." leads up from where a link points to.
            path, folder = _place(path), folder.resolve()
        text = name_within(folder, path) if Path(path).drive == folder.drive else path
        # A spreadsheet would run "=1.png", and a reader would trim " 1.png".
        return text if text[0].isalnum() or text[0] in "._" else f"./{text}"

    def numbers(self, paths: Iterable[str]) -> list[int | None]:
        """Each path's number, or None for an image of another folder."""
        known = {_place(path): number for number, path in enumerate(self.paths)}
        return [known.get(_place(path)) for path in paths]

    def usable(self, number: int) -> bool:
        if number not in self._sound and number not in self.unusable:
            self._read(number, 1)
        return number not in self.unusable

    def preprocessing(self, sample: Iterable[int], size: int) -> pixels.Recipe:
        """How the model reads the images, on the scale of brightness that a sample shows."""
        for number in sample:
            self.usable(number)
        with self._lock:
            ranges = {"8-bit": [0, 255], **self._survey.ranges()}
        return {"shape": [size, size, 3], "fit": "pad", "ranges": ranges}

    def picture(self, number: int, size: str) -> Picture | None:
        """The image, no larger than `SIDES[size]`. None if the number is that of no image."""
        side = SIDES[size]
        # A JPEG is decoded at a fraction of its size where that still leaves enough.
        values = self._read(number, (side or 0) // 8 or None) if number < len(self) else None
        if values is None:
            return None
        path, kind = Path(self.paths[number]), pixels.kind_of(values.dtype)
        black, white = self._range(kind, values)
        mimetype = _NATIVE.get(path.suffix.lower())
        if mimetype and white == 255 and (not side or path.stat().st_size < side**2 // 2):
            return Picture(path.read_bytes(), mimetype)
        if values.dtype != np.uint8 or white != 255:
            scaled = (values.astype(np.float32) - black) * (255 / (white - black))
            values = np.rint(scaled.clip(0, 255)).astype(np.uint8)
        image = Image.fromarray(values[..., 0] if values.shape[2] == 1 else values)
        if side:
            image.thumbnail((side, side))
        with Image.open(path) as original:
            content, profile = io.BytesIO(), original.info.get("icc_profile")
        if side and not image.has_transparency_data:
            image.save(content, "JPEG", quality=92, subsampling=0, icc_profile=profile)
            return Picture(content.getvalue(), "image/jpeg")
        image.save(content, "PNG", compress_level=1, icc_profile=profile)
        return Picture(content.getvalue(), "image/png")

    def _range(self, kind: str, values: np.ndarray) -> list[int]:
        """The values of black and white. An 8-bit mask of 0 and 1 speaks for itself."""
        if kind == "8-bit":
            return [0, 1 if values.max() == 1 else 255]
        with self._lock:
            return self._survey.range(kind)

    def _read(self, number: int, size: int | None) -> np.ndarray | None:
        found = imagefiles.try_image(self.paths[number], size)
        if "\\" in self.name(number):
            found = "a CSV of pairs takes the backslash in its name for a folder's"
        elif isinstance(found, np.ndarray) and found.itemsize > 1:
            try:
                pixels.Survey.of(found[None]).ranges()
            except UserError as error:
                found = str(error).rstrip(".")
        with self._lock:
            if isinstance(found, np.ndarray):
                if number not in self._sound and found.itemsize > 1:
                    self._survey = pixels.Survey.join([self._survey, pixels.Survey.of(found[None])])
                self._sound.add(number)
                return found
            if number not in self.unusable:
                self.unusable[number] = f"{self.name(number)}: {found}"
                if len(self.unusable) <= _WARNINGS:
                    warn(f"Cannot read {self.unusable[number]}. It is left out.")
        return None


def _place(path: str) -> str:
    """The same for every route to a file. Two links to one file stay two images."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)
