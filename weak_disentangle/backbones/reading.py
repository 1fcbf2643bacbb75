"""Image files through a network, opening only those that the cache does not know."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from weak_disentangle.backbones import store
from weak_disentangle.datasets.source import naming
from weak_disentangle.errors import UserError
from weak_disentangle.io import imagefiles, pixels

if TYPE_CHECKING:
    from weak_disentangle.backbones.network import CachedBackbone


class FilePass:
    """One pass over some files. What is wrong with them is told once, at its end."""

    def __init__(self, network: "CachedBackbone", preprocessing: pixels.Recipe) -> None:
        self.unreadable: dict[str, str] = {}  # Why, by path.
        self._network, self._how = network, preprocessing
        self._surveys: list[pixels.Survey] = []
        # Spelled out, so that recipes that mean the same share their entries.
        ranges = {"8-bit": [0, 255], **preprocessing.get("ranges", {})}
        filled = pixels.adapt(preprocessing, pixels.Survey())
        self._digests = store.Store(
            "files", {**filled, "ranges": ranges, "version": pixels.VERSION}
        )

    def rows(self, paths: Sequence[str]) -> list[np.ndarray]:
        """(D,) for each file that can be read, in order."""
        signatures = {path: store.signature(path) for path in paths}
        found = {}
        for path, signature in signatures.items():
            digest = self._digests.get(signature)
            if digest and (row := self._network.cached(digest.decode())) is not None:
                found[path] = row
        new = [path for path in signatures if path not in found]
        prepared = zip(new, imagefiles.each(self._prepare, new), strict=True)
        if images := {path: image for path, image in prepared if image is not None}:
            for path, image in images.items():
                self._digests.put(signatures[path], store.digest(image).encode())
            found |= zip(images, self._network.rows(np.stack([*images.values()])), strict=True)
        return [found[path] for path in paths if path in found]

    def finish(self, readable: int, skip_missing: bool, wanted: bool) -> None:
        if self.unreadable:
            imagefiles.leave_out(self.unreadable, readable, skip_missing, wanted)
        with naming("the images"):
            pixels.check_scale(self._how, self._surveys)

    def _prepare(self, path: str) -> np.ndarray | None:
        try:
            stored = imagefiles.read_image(path, self._how["shape"][0])[None]
            survey = pixels.Survey.of(stored)
            image = pixels.convert(stored, pixels.adapt(self._how, survey))[0]
        except UserError as error:
            self.unreadable[path] = str(error)
            return None
        self._surveys.append(survey)
        return image
