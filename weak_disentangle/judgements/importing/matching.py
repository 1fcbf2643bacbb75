"""Which of some paths a name means, when the two were written by different tools or machines."""

import collections
import os
from collections.abc import Sequence

from weak_disentangle.io.imagefiles import is_image
from weak_disentangle.io.text import fold


def parts(path: str) -> list[str]:
    """The folders and the file name, whichever system's slashes divide them."""
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]


def ends_with(path: str, ending: str) -> bool:
    """Whether `ending` is the last whole parts of `path`, letter case and image suffix aside."""
    whole, end = _key(path), _key(ending)
    return whole[-len(end) :] == end


class PathIndex:
    """Matches a name to the paths whose endings agree with it furthest."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        self._keys = list(map(_key, paths))
        self._by_ending: dict[int, dict[tuple[str, ...], list[int]]] = {}  # By its length.

    def nearest(self, name: str) -> list[int]:
        """Indices of the best matches: none if no file has that name, several if it is ambiguous.

        An id such as 17 matches 17.png, but 17.jpg does not.
        """
        key, suffix, best = _key(name), _suffix(name), []
        for length in range(1, len(key) + 1):
            found = self._ending(length).get(key[-length:], [])
            if not found:
                break
            best = found
            if len(found) == 1:
                break
        best = [i for i in best if not suffix or _suffix(self._paths[i]) in ("", suffix)]
        # Between a.png, A.png and more/a.png, what was written is what is meant.
        whole = [i for i in best if key[-len(self._keys[i]) :] == self._keys[i]] or best
        return [i for i in whole if parts(self._paths[i])[-1] == parts(name)[-1]] or whole

    def _ending(self, length: int) -> dict[tuple[str, ...], list[int]]:
        if length not in self._by_ending:
            self._by_ending[length] = collections.defaultdict(list)
            for i, key in enumerate(self._keys):
                self._by_ending[length][key[-length:]].append(i)
        return self._by_ending[length]


def _suffix(path: str) -> str:
    name = "".join(parts(path)[-1:])
    return os.path.splitext(name)[1].lower() if is_image(name) else ""


def _key(path: str) -> tuple[str, ...]:
    return tuple(parts(fold(path).removesuffix(_suffix(path))))
