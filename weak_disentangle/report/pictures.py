"""Samples and latent traversals, enlarged enough to see."""

import io
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
from scipy import special

ROWS, COLUMNS = 3, 12
_CELL, _GAP, _TITLE = 64, 2, 28  # Pixels.


def traversal(
    generate: Callable[[np.ndarray], np.ndarray], latents: int, i: int, columns: int = COLUMNS
) -> np.ndarray:
    """(ROWS, columns, H, W, C): a row fixes the other latents, and a column fixes latent i."""
    z = np.random.default_rng(0).standard_normal((ROWS, 1, latents)).repeat(columns, axis=1)
    z[:, :, i] = special.ndtri(np.linspace(0.01, 0.99, columns))
    images = generate(z.reshape(-1, latents))
    return images.reshape(ROWS, columns, *images.shape[1:])


def sheet(blocks: Sequence[tuple[str, np.ndarray]]) -> bytes:
    """A PNG of titled blocks, one under another, each (rows, columns, H, W, C) in [0, 1]."""
    tiles = [_tile(block) for _, block in blocks]
    size = max(tile.width for tile in tiles), sum(tile.height + _TITLE for tile in tiles)
    page = Image.new("RGB", size, "white")
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 16)
    top = 0
    for (title, _), tile in zip(blocks, tiles, strict=True):
        ImageDraw.Draw(page).text((_GAP, top + 6), " ".join(title.split()), "black", font)
        page.paste(tile, (0, top + _TITLE))
        top += _TITLE + tile.height
    content = io.BytesIO()
    page.save(content, "PNG")
    return content.getvalue()


def _tile(block: np.ndarray) -> Image.Image:
    zoom = max(1, _CELL // block.shape[2])
    pixels = np.round(255 * np.clip(block, 0, 1)).astype(np.uint8)
    pixels = pixels.repeat(zoom, axis=2).repeat(zoom, axis=3).repeat(3 // block.shape[-1], axis=4)
    pixels = np.pad(pixels, ((0, 0), (0, 0), (0, _GAP), (_GAP, 0), (0, 0)), constant_values=255)
    rows, columns, height, width, _ = pixels.shape
    return Image.fromarray(pixels.swapaxes(1, 2).reshape(rows * height, columns * width, 3))
