"""Finds the local image that a cell means: a path, an id, a URL, or an annotation tool's link."""

import collections
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib import parse

from weak_disentangle.errors import UserError
from weak_disentangle.io.imagefiles import is_image, list_images
from weak_disentangle.io.text import fold, name_within, some
from weak_disentangle.judgements.importing.matching import PathIndex, ends_with, parts

# What Label Studio puts before an uploaded file's name, and pandas after an id such as 17.0.
_DECORATION = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)|(?<=\d)\.0$")


class Absent(NamedTuple):
    why: str


class ImageFolder:
    """The images under a folder. Nothing is fetched, and no image is opened."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise UserError(f"There is no folder {folder}. --images names the images' folder.")
        self.folder = folder
        self.names = [name_within(folder, path) for path in list_images(folder)]
        self._index = PathIndex(self.names)
        self._subfolders = {fold(part) for name in self.names for part in parts(name)[:-1]}

    def locate(self, cells: Iterable[str]) -> dict[str, str | Absent]:
        """Each cell's image, as its path within the folder."""
        found = {cell: self.find(cell) for cell in dict.fromkeys(cells)}
        claims = collections.defaultdict(list)
        for cell, name in found.items():
            if isinstance(name, str):
                claims[name].append(cell)
        for name, rivals in claims.items():
            found |= self._mistaken(name, rivals) if len(rivals) > 1 else {}
        return found

    def find(self, cell: str) -> str | Absent:
        path = _path_in(cell)
        for spelling in dict.fromkeys([path, cell, parse.unquote(path), _DECORATION.sub("", path)]):
            nearest = (self.names[i] for i in self._index.nearest(spelling))
            matches = [name for name in nearest if not self._is_elsewhere(spelling, name)]
            if len(matches) > 1:
                return Absent(f"{cell} could be any of {some(matches)}")
            if matches:
                return matches[0]
        return Absent(f"there is no image {cell} in {self.folder}" if cell else "an image is blank")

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


def _path_in(cell: str) -> str:
    """Without a URL's host, query and escapes; or the file that its query names."""
    if "://" not in cell and "?" not in cell:
        return cell
    address, _, query = re.sub(r"^\w+://[^/]*|#.*", "", cell).partition("?")
    named = [value for _, value in parse.parse_qsl(query) if is_image(value)]
    return named[0] if named and not is_image(address) else parse.unquote(address)
