"""Grids of images, enlarged enough to see."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

ROWS, COLUMNS = 3, 12
_CELL, _GAP, _TITLE = 64, 2, 28  # Pixels.
_MOST_SAVED_BYTES = 3_000_000


def sheet(blocks: Sequence[tuple[str, np.ndarray]]) -> bytes:
    """A PNG of titled blocks, one under another, each (rows, columns, H, W, C) in [0, 1]."""
    tiles = [_tile(block) for _, block in blocks]
    size = max(tile.width for tile in tiles), sum(tile.height + _TITLE for tile in tiles)
    page = Image.new("RGB", size, "white")
    top = 0
    for (title, _), tile in zip(blocks, tiles, strict=True):
        ImageDraw.Draw(page).text((_GAP, top + 6), " ".join(title.split()), "black", font(16))
        page.paste(tile, (0, top + _TITLE))
        top += _TITLE + tile.height
    return encoded(page, "PNG")


def saved_in(member: Path, skip: str = "") -> tuple[dict[str, bytes], list[str]]:
    """The PNG files of the member's folder, and what the page should say of those left out."""
    found, notes, room = {}, [], _MOST_SAVED_BYTES
    for path in sorted(member.glob("*.png")) if member.exists() else ():
        if path.name == skip:
            continue
        if path.stat().st_size > room:
            notes.append(f"{path.name} is too large for the page. It is in the member's folder.")
            continue
        try:
            content = path.read_bytes()
            Image.open(io.BytesIO(content), formats=["PNG"]).verify()
        except (OSError, SyntaxError, Image.DecompressionBombError):
            notes.append(f"{path.name} is damaged, and is left out.")
            continue
        found[path.name], room = content, room - len(content)
    return found, notes


def to_rgb(images: np.ndarray) -> np.ndarray:
    """(..., C) in [0, 1] -> (..., 3) uint8."""
    pixels = np.round(255 * np.clip(images, 0, 1)).astype(np.uint8)
    return pixels.repeat(3 // pixels.shape[-1], axis=-1)


def mosaic(images: np.ndarray) -> np.ndarray:
    """(rows, columns, H, W, 3) -> (rows H, columns W, 3)."""
    rows, columns, height, width, _ = images.shape
    return images.swapaxes(1, 2).reshape(rows * height, columns * width, 3)


def font(size: int) -> ImageFont.FreeTypeFont:
    from matplotlib import font_manager  # Slow to import.

    return ImageFont.truetype(font_manager.findfont("DejaVu Sans"), size)


def encoded(image: Image.Image, form: str, **options: object) -> bytes:
    content = io.BytesIO()
    image.save(content, form, **options)
    return content.getvalue()


def _tile(block: np.ndarray) -> Image.Image:
    zoom = max(1, _CELL // block.shape[2])
    pixels = to_rgb(block).repeat(zoom, axis=2).repeat(zoom, axis=3)
    gaps = (0, 0), (0, 0), (0, _GAP), (_GAP, 0), (0, 0)
    return Image.fromarray(mosaic(np.pad(pixels, gaps, constant_values=255)))
