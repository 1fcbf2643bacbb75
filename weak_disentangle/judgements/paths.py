"""Finds the file that a CSV cell means, though it was typed on another system."""

import os
import re

import numpy as np

from weak_disentangle.io.csvfile import Table
from weak_disentangle.io.locations import identity
from weak_disentangle.io.text import fold, readable

_ABSOLUTE = re.compile(r"([A-Za-z]:)?/")


class Finder:
    """Numbers the image files that cells name, relative to one folder or another."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}  # By path. A file that is not there has a number too...
        self.missing: dict[str, str] = {}  # ...and here, by path, what to tell the user.
        self._listings: dict[str, tuple[set[str], dict[str, list[str]]]] = {}
        self._spellings: dict[str, str] = {}  # Of the paths found, by their folded form.
        self._moved_from: list[str] | None = None

    def column(self, table: Table, column: int) -> np.ndarray:
        """(n,) each row's image number."""
        folder = os.path.dirname(os.path.abspath(table.path))
        cells, index = table.categories(column)
        numbers = []
        for cell in cells:
            path = self.find(folder, cell)
            if path is None and cell:
                path = os.path.normpath(os.path.join(folder, cell.replace("\\", "/"))) + "\0"
                self.missing[path] = f"there is no image {cell}"
            elif path is None:
                path = f"{table.header[column]}\0"
                self.missing[path] = f"{table.header[column]!r} is empty"
            numbers.append(self.numbers.setdefault(path, len(self.numbers)))
        return np.array(numbers, np.int32)[index]

    def neighbours(self) -> list[str]:
        """The unnamed files in the folders of the named ones, and in none below those."""
        folders = sorted({os.path.dirname(p) for p in self.numbers if p not in self.missing})
        beside = (os.path.join(each, name) for each in folders for name in self._listing(each)[0])
        files = (self._as_known(p) for p in beside if p not in self.numbers and os.path.isfile(p))
        return [path for path in dict.fromkeys(files) if path not in self.numbers]

    def find(self, folder: str, cell: str) -> str | None:
        """The absolute path of the file that `cell` names from `folder`, if there is one."""
        text = os.path.expanduser(cell.replace("\\", "/")).replace(os.path.sep, "/")
        parts = [part for part in text.split("/") if part not in ("", ".")]
        if not _ABSOLUTE.match(text):
            # The reader drops the apostrophe of '-1.png, which a file's name may really have.
            return self._walk(folder, parts) or self._walk(folder, f"'{text}".split("/"))
        if os.path.isfile(text):
            return self._as_known(os.path.abspath(text))
        # The data has moved, perhaps from Windows. All of it must have come from one folder, or
        # two different files could be taken for one.
        for depth in range(1, len(parts)):
            old = list(map(fold, parts[:depth]))
            if self._moved_from in (None, old) and (found := self._walk(folder, parts[depth:])):
                self._moved_from = old
                return found
        return None

    def _walk(self, path: str, parts: list[str]) -> str | None:
        for part in parts:
            if part == "..":
                path = os.path.dirname(os.path.realpath(path))
                continue
            names, folded = self._listing(path)
            matches = [part] if part in names else folded.get(fold(part), [])
            if len(matches) != 1:
                return None
            path = os.path.join(path, matches[0])
        return self._as_known(path) if os.path.isfile(path) else None

    def _as_known(self, path: str) -> str:
        """The first spelling of a file's path. On macOS and Windows, Photos/ is also photos/."""
        first = self._spellings.setdefault(fold(path), path)
        return first if first == path or identity(first) == identity(path) else path

    def _listing(self, folder: str) -> tuple[set[str], dict[str, list[str]]]:
        if folder not in self._listings:
            names = os.listdir(folder) if os.path.isdir(folder) else []
            folded: dict[str, list[str]] = {}
            for name in names:
                folded.setdefault(fold(readable(name)), []).append(name)
            self._listings[folder] = set(names), folded
        return self._listings[folder]
