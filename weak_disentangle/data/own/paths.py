"""Finds the file that a CSV cell means, though it was typed on another system."""

import os
import re

import numpy as np

from weak_disentangle.data.io import imagefiles
from weak_disentangle.data.io.csvfile import Problem, Table
from weak_disentangle.data.io.imagefiles import fold

_ABSOLUTE = re.compile(r"([A-Za-z]:)?/")


class Finder:
    """Numbers the image files that cells name, relative to one folder or another."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}  # By path.
        self._listings: dict[str, tuple[set[str], dict[str, list[str]]]] = {}
        self._moved_from: list[str] | None = None

    def column(self, table: Table, column: int, problems: list[Problem]) -> np.ndarray:
        """(n,) each row's image number, or -1 where `problems` now says why there is none."""
        folder = os.path.dirname(os.path.abspath(table.path))
        cells, index = table.categories(column)
        paths = [self._find(folder, cell) if cell else None for cell in cells]
        numbers = [self.numbers.setdefault(p, len(self.numbers)) if p else -1 for p in paths]
        found = np.array(numbers, np.int32)[index]
        for row in np.flatnonzero(found < 0):
            cell = cells[index[row]]
            what = f"there is no image {cell}" if cell else f"{table.header[column]!r} is empty"
            problems.append((int(table.lines[row]), what))
        return found

    def neighbours(self) -> list[str]:
        """The unnamed images in the folders of the named ones, and in none below those."""
        folders = {os.path.dirname(path) for path in self.numbers}
        beside = (
            os.path.join(folder, name)
            for folder in folders
            for name in self._listing(folder)[0]
            if imagefiles.is_image(name)
        )
        return [path for path in beside if path not in self.numbers and os.path.isfile(path)]

    def _find(self, folder: str, cell: str) -> str | None:
        text = os.path.expanduser(cell.replace("\\", "/"))
        parts = [part for part in text.split("/") if part not in ("", ".")]
        if not _ABSOLUTE.match(text):
            # An apostrophe is how a name such as -1.png is kept from being a formula.
            escaped = text.startswith("'") and self._find(folder, text[1:])
            return self._walk(folder, parts) or escaped or None
        if os.path.isfile(text):
            return os.path.abspath(text)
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
        return path if os.path.isfile(path) else None

    def _listing(self, folder: str) -> tuple[set[str], dict[str, list[str]]]:
        if folder not in self._listings:
            names = os.listdir(folder) if os.path.isdir(folder) else []
            folded: dict[str, list[str]] = {}
            for name in names:
                text = os.fsencode(name).decode(errors="replace")  # Whatever the locale is.
                folded.setdefault(fold(text), []).append(name)
            self._listings[folder] = set(names), folded
        return self._listings[folder]
