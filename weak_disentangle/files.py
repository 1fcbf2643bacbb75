"""Writing files so that a reader, a kill or a full disk never meets half of one."""

import csv
import io
import json
import os
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import platformdirs
from etils import epath

from weak_disentangle.errors import UserError


def cache_dir() -> Path:
    """Where decoded data and compiled programs are kept."""
    chosen = os.environ.get("WEAK_DISENTANGLE_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("weak_disentangle")


def is_remote(path: epath.PathLike) -> bool:
    return "://" in str(path)


def write_bytes(path: epath.PathLike, content: bytes) -> None:
    """Replaces `path`, local or gs://, in one step, making its folder if need be."""
    target = epath.Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_remote(target):
        target.write_bytes(content)  # An object appears whole or not at all.
        return
    draft = Path(target).with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def to_json(value: Any) -> str:
    """Strict JSON: a NaN is a bug here, since undefined numbers are None."""
    return json.dumps(value, indent=1, allow_nan=False)


def write_json(path: epath.PathLike, value: Any) -> None:
    write_bytes(path, (to_json(value) + "\n").encode())


def read_json(path: epath.PathLike) -> Any:
    try:
        return json.loads(epath.Path(path).read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged: it is not valid JSON ({error}).") from None


def read_derived(path: epath.PathLike) -> Any:
    """JSON that can be made again, so that a missing or damaged file is just None."""
    try:
        return read_json(path)
    except (FileNotFoundError, UserError):
        return None


def write_csv(path: epath.PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Writes UTF-8 CSV. None is an empty cell; text never becomes a spreadsheet formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, header))
    writer.writerows(map(_inert, row) for row in rows)
    write_bytes(path, text.getvalue().encode())


def _inert(cell: Any) -> Any:
    starts_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if starts_formula else cell
