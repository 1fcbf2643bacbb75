"""The chosen member's generated images: figures 17 to 21, the sliders' frames and the GIF."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from PIL import Image, ImageDraw
from scipy import special

from weak_disentangle.report import pictures
from weak_disentangle.report.drawing import MOST_PANELS, Figure, short

STOPS = 2 * pictures.COLUMNS - 1  # Every other one is a column of the paper's figures.
QUANTILES = np.linspace(0.01, 0.99, STOPS)
MOST_LATENTS = 24
NAME = "figure_17"
_CELL, _GAP, _TITLE, _ACROSS = 128, 4, 24, 6  # The GIF's layout, in pixels and in cells.
_MOST_GIF_BYTES = 1_000_000  # Beyond this, every other frame goes.


class Traversal(NamedTuple):
    name: str
    images: np.ndarray  # (ROWS, stops, H, W, C) in [0, 1]. A row fixes the other latents.


def traverse(
    generate: Callable[[np.ndarray], np.ndarray], names: Sequence[str], stops: int = STOPS
) -> Iterator[Traversal]:
    """`names` has one entry for each of the generator's latents."""
    start = np.random.default_rng(0).standard_normal((pictures.ROWS, 1, len(names)))
    for i, name in enumerate(names):
        z = start.repeat(stops, axis=1)
        z[:, :, i] = special.ndtri(np.linspace(0.01, 0.99, stops))
        images = generate(z.reshape(-1, len(names)))
        yield Traversal(name, images.reshape(pictures.ROWS, stops, *images.shape[1:]))


def figure(traversals: Sequence[Traversal], member: str) -> Figure:
    shown = traversals[:MOST_PANELS]

    def panel(traversal: Traversal, ax: Axes) -> None:
        extent = (0, pictures.COLUMNS, pictures.ROWS, 0)
        pixels = pictures.mosaic(pictures.to_rgb(traversal.images[:, ::2]))
        ax.imshow(pixels, interpolation="none", extent=extent)
        ax.vlines(range(1, pictures.COLUMNS), 0, pictures.ROWS, "white", lw=0.8)
        ax.hlines(range(1, pictures.ROWS), 0, pictures.COLUMNS, "white", lw=0.8)
        ax.set_title(short(traversal.name, 50), loc="left")
        ax.set_axis_off()

    return Figure(
        NAME,
        "Figures 17 to 21. Traversals",
        "Along a row, one latent moves from its 0.01 to its 0.99 quantile and the others stay. "
        "It is consistent if its factor is the same down each column, and restrictive if "
        "nothing else changes along a row.",
        [partial(panel, traversal) for traversal in shown],
        ("member", "latent", "column", "quantile", "z"),
        [
            (member, traversal.name, column, round(q, 6), round(special.ndtri(q), 6))
            for traversal in shown
            for column, q in enumerate(QUANTILES[::2])
        ],
        (3.84, 0.96),  # 64 pixels to an image.
        columns=2,
    )


def animation(traversals: Sequence[Traversal]) -> bytes:
    """A GIF in which each latent sweeps there and back, in a column of its own."""
    shown = traversals[: 2 * _ACROSS]
    frames = [_frame(shown, stop) for stop in range(STOPS)]
    # A palette a frame: one for all is too small for a sweep through the hues.
    frames = [frame.quantize(256, dither=Image.Dither.NONE) for frame in frames]
    content = _gif(frames, 80)
    return content if len(content) <= _MOST_GIF_BYTES else _gif(frames[::2], 160)


def _gif(frames: list[Image.Image], milliseconds: int) -> bytes:
    rest = frames[1:] + frames[-2:0:-1]
    return pictures.encoded(
        frames[0], "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0
    )


def _frame(traversals: Sequence[Traversal], stop: int) -> Image.Image:
    blocks = -(-len(traversals) // _ACROSS)
    rows, across, pitch = 2 // blocks, -(-len(traversals) // blocks), _CELL + _GAP
    height = _TITLE + rows * pitch
    frame = Image.new("RGB", (across * pitch + _GAP, blocks * height), "white")
    font = pictures.font(14)
    for n, traversal in enumerate(traversals):
        left, top = _GAP + n % across * pitch, n // across * height
        titles = (short(traversal.name, longest) for longest in range(24, 3, -1))
        title = next(title for title in titles if font.getlength(title) <= _CELL)
        ImageDraw.Draw(frame).text((left + _CELL / 2, top + 13), title, "black", font, "mm")
        for row in range(rows):
            cell = Image.fromarray(pictures.to_rgb(traversal.images[row, stop]))
            cell = cell.resize((_CELL, _CELL), Image.Resampling.NEAREST)
            frame.paste(cell, (left, top + _TITLE + row * pitch))
    return frame
