"""Comparing and ordering names as people type them."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np


def fold(text: str) -> str:
    """Text without the differences of case and accent encoding that saving a file can make."""
    return unicodedata.normalize("NFC", text).casefold()


def tidy(text: str) -> str:
    """Text without the differences of spacing and accent encoding that nobody can see."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def natural_order(text: str) -> tuple[str, str]:
    """A sort key that ignores case and puts 2.png before 10.png."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), fold(text)), text


def readable(name: str) -> str:
    """A file's name as valid text, whatever the locale. Bytes that are not UTF-8 are Latin-1."""
    text = os.fsencode(name).decode(errors="surrogateescape")
    return re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), text)


def name_within(folder: Path, path: str) -> str:
    """A file's path from `folder`, as a user writes it in a CSV."""
    inside = path.removeprefix(os.path.join(folder, ""))
    return readable(os.path.relpath(path, folder) if inside == path else inside).replace(
        os.sep, "/"
    )


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few, for a message: "a, b, c and 12 more"."""
    listed = list(map(str, items))
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def is_filled(column: np.ndarray) -> np.ndarray:
    return column != "" if column.dtype.kind == "U" else ~np.isnan(column)
