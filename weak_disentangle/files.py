"""Writing files so that a reader, a kill or a full disk never meets half of one."""

import codecs
import contextlib
import csv
import errno
import hashlib
import io
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import platformdirs

from weak_disentangle import storage
from weak_disentangle.errors import UserError

# Windows replaces no file that is open, and a virus scanner or a reader opens one for a moment.
_WAITS_FOR_READERS = (0.05, 0.2, 0.5, 1.0)  # Seconds.
_IN_USE = "it is open in another program, such as Excel, or it is read-only"


def cache_dir() -> Path:
    """Where decoded data and compiled programs are kept."""
    chosen = os.environ.get("WEAK_DISENTANGLE_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("weak_disentangle")


def is_remote(path: storage.PathLike) -> bool:
    return "://" in str(path)


@storage.retried
def write_bytes(path: storage.PathLike, content: bytes, *, durable: bool = False) -> None:
    """Replaces `path`, local or gs://, in one step, making its folder if need be.

    A `durable` write has been handed to the disk when this returns, and outlives a crash.
    """
    target = storage.path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_remote(target):
        target.write_bytes(content)  # An object appears whole or not at all.
        return
    draft = _draft_in(target.parent)
    try:
        with draft.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        _replace(draft, target)
    except OSError as error:  # The draft's name means nothing to the user.
        raise OSError(error.errno, error.strerror or str(error), str(target)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    if durable:  # The new name is part of the folder, which Windows and some shares cannot flush.
        with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
            opened.callback(os.close, folder := os.open(target.parent, os.O_RDONLY))
            os.fsync(folder)


def _draft_in(folder: Path) -> Path:
    return folder / f".{uuid.uuid4().hex[:12]}.tmp"  # Short: Windows limits a path's length.


def _replace(draft: Path, target: Path) -> None:
    for seconds in (*_WAITS_FOR_READERS, 0):
        with contextlib.suppress(PermissionError):
            draft.replace(target)
            return
        time.sleep(seconds)
    raise PermissionError(errno.EACCES, f"Cannot replace the file, since {_IN_USE}")


def check_writable(path: storage.PathLike) -> None:
    """Refuses, before the work, a file that could not be written after it. It changes nothing."""
    if is_remote(path):
        return
    target = storage.path(path).absolute()
    folder = next((parent for parent in target.parents if os.path.exists(parent)), target.parent)
    try:
        (draft := _draft_in(folder)).touch()
        draft.unlink()
    except OSError as error:
        raise UserError(
            f"Cannot write in {folder} ({error.strerror}). Choose a folder that you may write in."
        ) from None
    try:
        if target.is_file():
            target.open("r+b").close()
    except PermissionError:
        raise UserError(f"Cannot write {path}: {_IN_USE}. Close it, and try again.") from None


def check_output(path: storage.PathLike, command: str, overwrite: bool = False) -> None:
    """Refuses an existing file, unless `command` wrote it and nobody has changed it since.

    The content cannot tell: a table of codes looks just like a user's table of labels.
    """
    target = storage.path(path)
    if target.is_dir():
        raise UserError(f"{path} is a folder. Name a file to write.")
    check_writable(path)
    if overwrite or not target.exists():
        return
    content = target.read_bytes()
    if content and not _receipt(content, command).exists():
        raise UserError(
            f"{path} exists, and is not as `{command}` left it, so it is untouched. "
            "Choose another --out, or pass --overwrite."
        )


def write_output(path: storage.PathLike, content: bytes, command: str) -> None:
    """Writes a file that has passed `check_output`, so that `command` may replace it next time."""
    write_bytes(path, content)
    with contextlib.suppress(OSError):  # With no cache, the next time needs --overwrite.
        write_bytes(_receipt(content, command), b"")


def _receipt(content: bytes, command: str) -> Path:
    return cache_dir() / "outputs-v1" / hashlib.sha256(command.encode() + content).hexdigest()


def to_json(value: Any) -> str:
    """Strict JSON: a NaN is a bug here, since undefined numbers are None."""
    return json.dumps(value, indent=1, allow_nan=False)


def write_json(path: storage.PathLike, value: Any, *, durable: bool = False) -> None:
    write_bytes(path, (to_json(value) + "\n").encode(), durable=durable)


@storage.retried
def read_json(path: storage.PathLike) -> Any:
    try:
        return json.loads(storage.path(path).read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged: it is not valid JSON ({error}).") from None


def read_derived(path: storage.PathLike) -> Any:
    """JSON that can be made again, so that a missing or damaged file is just None."""
    try:
        return read_json(path)
    except (FileNotFoundError, UserError):
        return None


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """UTF-8 CSV. None is an empty cell; text never becomes a spreadsheet formula.

    Excel garbles é unless the file begins with a byte-order mark. R and pandas skip the mark, but
    Python's `csv` takes it for part of the first name, so only a file that needs it gets it.
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(inert, header))
    writer.writerows(map(inert, row) for row in rows)
    content = text.getvalue().encode(errors="backslashreplace")  # A file's name may not be UTF-8.
    return content if content.isascii() else codecs.BOM_UTF8 + content


def write_csv(
    path: storage.PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    write_bytes(path, to_csv(header, rows))


def inert(cell: object) -> object:
    """`cell`, behind an apostrophe if a spreadsheet would take it for a formula.

    The reader drops one apostrophe there, so a cell that has its own gets one more.
    """
    starts_formula = isinstance(cell, str) and re.match(r"'*[=+\-@\t\r]", cell)
    return f"'{cell}" if starts_formula else cell
