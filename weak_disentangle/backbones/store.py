"""The cache of features: a small file per image, so that racing or killed processes lose nothing.

It has two levels. A file's path, size and times lead to the digest of its prepared pixels, so a
known file is never opened. That digest leads to the features, so a copy, a renamed file or an array
of the same image is never computed again.
"""

import hashlib
import json
import os
import zlib
from pathlib import Path

import numpy as np

from weak_disentangle import files
from weak_disentangle.errors import warn

VERSION = 1  # Raise it when the features of an image, or the layout of an entry, change.


def digest(value: object) -> str:
    """Of an array, or of anything that JSON can hold."""
    if isinstance(value, np.ndarray):
        content = repr((value.shape, value.dtype.str)).encode() + value.tobytes()
    else:
        content = json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:32]


def signature(path: str) -> str:
    """Changes when the file does."""
    if not os.path.exists(path):
        return digest(path)  # Reading it will say so.
    status = os.stat(path)
    return digest([os.path.abspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns])


class Store:
    """Bytes by digest, within one `scope`: whatever else they depend on."""

    def __init__(self, kind: str, scope: object) -> None:
        self.folder = files.cache_dir() / f"features-v{VERSION}" / f"{kind}-{digest(scope)[:16]}"
        self._writable = True

    def get(self, key: str) -> bytes | None:
        """None if the entry is absent or damaged."""
        try:
            entry = self._path(key).read_bytes()
        except OSError:
            return None
        return entry[4:] if entry[4:] and entry[:4] == _checksum(entry[4:]) else None

    def put(self, key: str, content: bytes) -> None:
        if not self._writable:
            return
        try:
            files.write_bytes(self._path(key), _checksum(content) + content)
        except OSError as error:
            self._writable = False
            warn(
                f"Cannot write to the cache {self.folder.parent}: {error.strerror}. Features will "
                "be computed again next time. Make room, or set WEAK_DISENTANGLE_CACHE."
            )

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key[2:]


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4, "little")
