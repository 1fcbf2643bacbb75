"""Work done once per set of files: written atomically, and safe when processes race."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import filelock

from weak_disentangle import files
from weak_disentangle.errors import UserError

VERSION = 1  # Raise it when a reader or the layout of an entry changes.
T = TypeVar("T")


def folder() -> Path:
    return files.cache_dir() / f"data-v{VERSION}"


def cached(
    inputs: Sequence[str | Path],
    options: Any,
    build: Callable[[Path], None],
    read: Callable[[Path], T],
) -> T:
    """`read(entry)`, after `build(entry)` if these files and JSON options have no sound entry.

    Files are told apart by path, size and times, so that reopening reads none of them.
    """
    paths = [os.path.abspath(path) for path in inputs]
    slot = _digest([os.path.commonpath(paths), options])
    stats = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(os.stat, paths)]
    entry = folder() / f"{slot}-{_digest([paths, stats])}"
    if (found := _try(read, entry)) is not None:
        return found
    try:
        folder().mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder() / f"{slot}.lock"):
            if (found := _try(read, entry)) is not None:  # Another process built it meanwhile.
                return found
            # Entries for the files as they used to be, and what a killed process left.
            for stale in folder().glob(f"{slot}-*"):
                shutil.rmtree(stale, ignore_errors=True)
            _build(entry, build)
            return read(entry)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if not full and not str(error.filename).startswith(str(files.cache_dir())):
            raise
        raise UserError(
            f"Cannot write to the cache {folder()}: {error.strerror}. "
            "Make room, or set WEAK_DISENTANGLE_CACHE to another folder."
        ) from None


def _build(entry: Path, build: Callable[[Path], None]) -> None:
    draft = entry.with_suffix(".draft")
    draft.mkdir()
    try:
        build(draft)
        draft.rename(entry)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _try(read: Callable[[Path], T], entry: Path) -> T | None:
    try:
        return read(entry)
    except (OSError, ValueError, EOFError, KeyError):  # Absent or damaged.
        return None


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
