"""Decoding text, and comparing and ordering names as people type them."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from weak_disentangle.errors import UserError

ENCODING_HELP = "of text files that are not UTF-8, as in cp1251"
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")  # The bytes themselves show these.
_GUESSES = ("cp1252", "utf-16-le", "utf-16-be")


def decode(content: bytes, encoding: str | None, errors: str = "strict") -> tuple[str, str | None]:
    """Any bytes of a user's as text, and the encoding that had to be guessed, if one had.

    Unicode is read as Unicode, so that one flag serves old and new files together. Other text is
    in `encoding`, and without one it is guessed to be Western. Raises ValueError if it is not.
    """
    import chardet  # Slow to import.

    found = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=(*_UNICODE, *([encoding] if encoding else _GUESSES)),
        no_match_encoding=encoding or "cp1252",
        compat_names=False,
    )["encoding"]
    if not (codec := found or encoding):
        raise UserError(f"{content[:12]!r} is no text")
    return content.decode(codec, errors), codec if codec in _GUESSES and not encoding else None


def decode_cells(cells: np.ndarray, encoding: str | None = None) -> np.ndarray:
    """An array of bytes as one of text. Any other array is returned as it is."""
    if cells.dtype.kind != "S":
        return cells
    distinct, index = np.unique(cells, return_inverse=True)
    texts = [x if x.isascii() else decode(x, encoding, "replace")[0] for x in distinct.tolist()]
    return np.array(texts, str)[index].reshape(cells.shape)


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
    """A path as valid text. Latin-1 has a letter for every byte, so no two names become one."""
    raw = r"(?<![^/])[^/]*[\udc80-\udcff][^/]*"  # A part that the system could not decode.
    return re.sub(raw, lambda part: decode(os.fsencode(part[0]), "latin-1", "replace")[0], name)


def name_within(folder: Path, path: str) -> str:
    """An image's name in outputs: its path from `folder`, or in full if on another drive."""
    name = path.removeprefix(os.path.join(folder, ""))
    if name == path:
        with contextlib.suppress(ValueError):
            name = os.path.relpath(path, folder)
    return readable(name).replace(os.path.sep, "/")


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few, for a message: "a, b, c and 12 more"."""
    listed = list(map(str, items))
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def is_filled(column: np.ndarray) -> np.ndarray:
    return column != "" if column.dtype.kind == "U" else ~np.isnan(column)
