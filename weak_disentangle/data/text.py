"""Comparing and ordering names as people type them."""

import re
import unicodedata
from collections.abc import Iterable


def fold(text: str) -> str:
    """Text without the differences of case and accent encoding that saving a file can make."""
    return unicodedata.normalize("NFC", text).casefold()


def tidy(text: str) -> str:
    """Text without the differences of spacing and accent encoding that nobody can see."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def natural_order(text: str) -> tuple[str, str]:
    """A sort key that ignores case and puts 2.png before 10.png."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), fold(text)), text


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few, for a message: "a, b, c and 12 more"."""
    listed = list(map(str, items))
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
