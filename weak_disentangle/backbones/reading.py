"""Image files on their way to a network: only those that the cache does not know are opened."""

from collections.abc import Sequence

import numpy as np

from weak_disentangle.backbones import store
from weak_disentangle.datasets.source import naming
from weak_disentangle.errors import UserError
from weak_disentangle.io import imagefiles, notices, pixels

# A prepared image's digest, and then the bytes of its features if they are known, or else itself.
Entry = tuple[str, bytes | np.ndarray]


def look_up(image: np.ndarray, rows: store.Store) -> Entry:
    digest = store.digest(image)
    return digest, rows.get(digest) or image


class FilePass:
    """One pass over some files. What is wrong with them is told once, at its end."""

    def __init__(self, preprocessing: pixels.Recipe, rows: store.Store) -> None:
        self.unreadable: dict[str, str] = {}  # Why, by path.
        self._how, self._rows = preprocessing, rows
        self._surveys: dict[str, pixels.Survey] = {}
        self._digests = store.Store("files", pixels.spelled_out(preprocessing))

    def read(self, paths: Sequence[str]) -> list[Entry]:
        """One for each file that can be read, in order."""
        signatures = {path: store.signature(path) for path in paths}
        found: dict[str, Entry] = {}
        for path, signature in signatures.items():
            digest = (self._digests.get(signature) or b"").decode()
            if digest and (row := self._rows.get(digest)):
                found[path] = digest, row
        new = [path for path in signatures if path not in found]
        for path, prepared in zip(new, imagefiles.each(self._prepare, new), strict=True):
            if prepared:
                found[path] = look_up(prepared[0], self._rows)
                self._surveys[path] = prepared[1]
                # A file that earns a warning is opened again next time, and earns it again.
                if notices.is_unremarkable(self._how, prepared[1]):
                    self._digests.put(signatures[path], found[path][0].encode())
        return [found[path] for path in paths if path in found]

    def finish(self, readable: int, skip_missing: bool, wanted: bool) -> None:
        if self.unreadable:
            imagefiles.leave_out(self.unreadable, readable, skip_missing, wanted)
        with naming("the images"):
            notices.on_new(self._how, self._surveys)

    def _prepare(self, path: str) -> tuple[np.ndarray, pixels.Survey] | None:
        try:
            return imagefiles.prepare(path, self._how)
        except UserError as error:
            self.unreadable[path] = str(error)
            return None
