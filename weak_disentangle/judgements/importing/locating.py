"""Finds the local image that a cell means: a path, an id, a URL, or an annotation tool's link."""

import collections
import functools
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib import parse

import numpy as np

from weak_disentangle.errors import UserError
from weak_disentangle.io.imagefiles import is_image, list_images
from weak_disentangle.io.text import fold, name_within, some
from weak_disentangle.judgements.importing.matching import PathIndex, ends_with, parts

# Label Studio puts an id before an uploaded file's name. Its early versions put one after.
_UPLOAD = re.compile(r"(?:.*/)?[0-9a-f]{8}-(.+)|(?:.*/)?upload/(?:\d+/)?([^/]+)_[^\W_]{7}(\.\w+)")


class Absent(NamedTuple):
    why: str
    is_ambiguous: bool = False


class ImageFolder:
    """The images under a folder. Nothing is fetched, and no image is opened."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise UserError(f"There is no folder {folder}. --images names the images' folder.")
        self.folder = folder
        self.names = [name_within(folder, path) for path in list_images(folder)]
        self._index = PathIndex(self.names)
        self._subfolders = {fold(part) for name in self.names for part in parts(name)[:-1]}
        self._place = Path(os.path.abspath(folder))
        self._own_names = set(map(fold, self._place.parts[-2:]))  # Its own, and its parent's.
        self.renamed: dict[str, str] = {}  # By cell, the images found under an upload's name.

    def locate(self, cells: Iterable[str], by_folder: bool = False) -> dict[str, str | Absent]:
        """Each cell's image, as its path within the folder.

        `by_folder` says that the cells' folders tell images apart, and so must be matched.
        """
        found = {cell: self.find(cell) for cell in dict.fromkeys(cells)}
        places = {cell: parts(fold(cell))[-2:-1] for cell in found}
        if by_folder and any(self._is_here(*place) for place in places.values() if place):
            for cell, name in found.items():
                if isinstance(name, str):
                    own = {*self._own_names, *parts(fold(name))[:-1]}
                    found[cell] = name if own.issuperset(places[cell]) else self._absent(cell)
        found |= {cell: self._absent(cell) for cell in self._beside(found, by_folder)}
        claims = collections.defaultdict(list)
        for cell, name in found.items():
            if isinstance(name, str):
                claims[name].append(cell)
        for name, rivals in claims.items():
            found |= self._mistaken(name, rivals) if len(rivals) > 1 else {}
        return found

    def find(self, cell: str) -> str | Absent:
        path = _path_in(cell)
        for spelling in dict.fromkeys([path, cell, parse.unquote(path), _without_point(path)]):
            nearest = (self.names[i] for i in self._index.nearest(spelling))
            if matches := [name for name in nearest if not self._is_elsewhere(spelling, name)]:
                return _only(cell, matches)
        upload = _UPLOAD.fullmatch(name := parse.unquote(path).replace("\\", "/"))
        name = "".join(filter(None, upload.groups())) if upload else name
        uploads = self._by_upload_name.get(_as_uploaded(fold(name.rpartition("/")[2])), {})
        if not (matches := [each for each in uploads if not self._is_elsewhere(name, each)]):
            return self._absent(cell)
        if len(matches) == 1:
            self.renamed[cell] = matches[0]
        return _only(cell, matches)

    def could_be_image(self, cell: str) -> bool:
        """Whether a cell names an image file, here or not, or is the id of one that is here."""
        return is_image(_path_in(cell)) or self._has(cell)

    def has_file(self, cell: str) -> bool:
        return is_image(_path_in(cell)) and self._has(cell)

    def _has(self, cell: str) -> bool:
        found = self.find(cell)
        return isinstance(found, str) or found.is_ambiguous

    def is_chosen_by(
        self, column: tuple[list[str], np.ndarray], images: Sequence[list[str]], is_named: bool
    ) -> bool:
        """Whether a column holds the folder of each row's images, by its cells or `is_named` so.

        It is enough that it settles which of several files is meant. Otherwise it may be a label
        that happens to name a folder, and it must agree with where the images are.
        """
        values, index = column
        ends = [parts(fold(value))[-1:] for value in values]
        is_here = [bool(end) and self._is_here(*end) for end in ends]
        if not is_named and not any(is_here):
            return False
        uses = {
            (k, cell) for cells in images for k, cell in zip(index.tolist(), cells, strict=True)
        }
        agrees = True
        for k, cell in sorted(uses, key=lambda use: use[1])[:2000]:
            if is_here[k] and cell:
                alone, inside = self.find(cell), self.find(f"{values[k]}/{cell}")
                if isinstance(alone, Absent) and alone.is_ambiguous and isinstance(inside, str):
                    return True
                agrees &= isinstance(inside, str) or isinstance(alone, Absent)
        recurs = len(uses) > len({cell for _, cell in uses}) and not all(is_here)
        # The folder's parent is often the project's, and only by chance named like a label.
        above = self._place.parent
        cousins = (os.path.isdir(above.parent / value) for value in values[:100] if value)
        has_cousins = [fold(above.name)] in ends and sum(cousins) > 1
        is_one_of_several = len(values) > 1 and ([fold(self._place.name)] in ends or has_cousins)
        return agrees and ((is_named and any(is_here)) or recurs or is_one_of_several)

    def _beside(self, found: Mapping[str, str | Absent], by_folder: bool) -> list[str]:
        """The cells that name a folder beside one of ours: b/cam/1.jpg is not a/cam/1.jpg.

        A table may name where all its images once were, so that counts only if others say a/cam.
        """
        named, departures = set(), {}
        for cell, name in found.items():
            if isinstance(name, str) and (written := parts(_path_in(cell))[:-1]):
                local = (*self._place.parts, *parts(name)[:-1])
                while written and local and fold(written[-1]) == fold(local[-1]):
                    named.add(local)
                    written, local = written[:-1], local[:-1]
                if written and local:
                    departures[cell] = local, written[-1]
        return [
            cell
            for cell, (local, other) in departures.items()
            if local in named and (by_folder or os.path.isdir(os.path.join(*local[:-1], other)))
        ]

    def _is_here(self, folder: str) -> bool:
        return folder in self._own_names or folder in self._subfolders

    def _absent(self, cell: str) -> Absent:
        return Absent(f"there is no image {cell} in {self.folder}" if cell else "an image is blank")

    @functools.cached_property
    def _by_upload_name(self) -> dict[str, dict[str, None]]:
        """The images by the names that they may get when uploaded. macOS sends accents apart."""
        found: dict[str, dict[str, None]] = collections.defaultdict(dict)
        for name in self.names:
            for form in ("NFC", "NFD"):
                file = unicodedata.normalize(form, fold(parts(name)[-1]))
                found[_as_uploaded(file)][name] = None
        return found

    def _is_elsewhere(self, path: str, name: str) -> bool:
        """cats/1.jpg is not dogs/1.jpg, if there is a folder of cats here too."""
        written, local = parts(fold(path))[:-1], parts(fold(name))[:-1]
        while written and local and written[-1] == local[-1]:
            del written[-1], local[-1]
        has_all_folders = not local and "/" in name
        return bool(written) and written[-1] in self._subfolders and not has_all_folders

    def _mistaken(self, name: str, cells: list[str]) -> dict[str, Absent]:
        """one/1.jpg and two/1.jpg are two images, so they cannot both be the 1.jpg that is here."""
        paths = {cell: _path_in(cell).removesuffix(".0") for cell in cells}
        longest = max(paths.values(), key=lambda path: len(parts(path)))
        if all(ends_with(longest, path) for path in paths.values()):
            return {}
        whole = f"{self.folder.absolute().name}/{name}"
        sure = name if "/" in name else whole
        return {
            cell: Absent(f"{some(cells, 3)} differ, and would all be taken for {name}")
            for cell, path in paths.items()
            if not ends_with(path, sure) and not ends_with(whole, path)
        }


def _only(cell: str, matches: list[str]) -> str | Absent:
    return (
        matches[0] if len(matches) == 1 else Absent(f"{cell} could be any of {some(matches)}", True)
    )


def _as_uploaded(name: str) -> str:
    """Web applications make IMG_1_2.jpg of IMG 1 (2).jpg."""
    return "".join(re.findall(r"[\w.-]", name.replace(" ", "_")))


def _without_point(path: str) -> str:
    """pandas writes the id 17 as 17.0."""
    return re.sub(r"(?<=\d)\.0$", "", path)


def _path_in(cell: str) -> str:
    """Without a URL's host, query and escapes; or the file that its query names."""
    if "://" not in cell and "?" not in cell:
        return cell
    address, _, query = re.sub(r"^\w+://[^/]*|#.*", "", cell).partition("?")
    named = [value for _, value in parse.parse_qsl(query) if is_image(value)]
    return named[0] if named and not is_image(address) else parse.unquote(address)
