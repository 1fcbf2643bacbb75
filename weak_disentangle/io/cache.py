"""Work done once per set of files: written atomically, and safe when processes race."""

import errno
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import filelock

from weak_disentangle import files
from weak_disentangle.errors import UserError

VERSION = 1  # Raise it when a reader or the layout of an entry changes.
T = TypeVar("T")


def folder() -> Path:
    return files.cache_dir() / f"data-v{VERSION}"


def cached(
    inputs: Sequence[str | Path],
    options: object,
    build: Callable[[Path], None],
    read: Callable[[Path], T],
    within: Path | None = None,
) -> T:
    """`read(entry)`, after `build(entry)` if these files and JSON options have none.

    Files are told apart by path, size and times, so that reopening reads none of them. An entry
    replaces the `earlier` ones for the same options `within` one folder.
    """
    entry = place(inputs, options, within)
    slot = entry.name.partition("-")[0]
    if (found := attempt(read, entry)) is not None:
        return found
    try:
        folder().mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder() / f"{slot}.lock"):
            if (found := attempt(read, entry)) is not None:  # Another process built it meanwhile.
                return found
            draft = folder() / f"{slot}.draft"
            for damaged in (entry, draft):  # What a killed process left.
                shutil.rmtree(damaged, ignore_errors=True)
            replaced = earlier(draft)
            draft.mkdir()
            try:
                build(draft)
                draft.rename(entry)
            finally:
                for stale in replaced if entry.exists() else [draft]:
                    shutil.rmtree(stale, ignore_errors=True)
            return read(entry)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if not full and not str(error.filename).startswith(str(files.cache_dir())):
            raise
        raise UserError(
            f"Cannot write to the cache {folder()}: {error.strerror}. "
            "Make room, or set WEAK_DISENTANGLE_CACHE to another folder."
        ) from None


def place(inputs: Sequence[str | Path], options: object, within: Path | None = None) -> Path:
    """Where the entry is, or will be."""
    paths = [os.path.abspath(path) for path in inputs]
    slot = _digest([str(within or os.path.commonpath(paths)), options])
    return folder() / f"{slot}-{_digest([paths, list(map(stamp, paths))])}"


def earlier(draft: Path) -> list[Path]:
    """The entries that the one being built will replace, and may borrow from."""
    return list(draft.parent.glob(f"{draft.stem}-*"))


def stamp(path: str) -> tuple[int, int, int]:
    """Changes whenever the file does. A link to nothing has a stamp too."""
    status = os.stat(path, follow_symlinks=os.path.exists(path))
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def attempt(read: Callable[[Path], T], entry: Path) -> T | None:
    try:
        return read(entry)
    except (OSError, ValueError, EOFError, KeyError):  # Absent or damaged.
        return None


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
