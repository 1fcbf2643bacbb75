"""Maps of where a code comes from, drawn over their images."""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from PIL import Image, ImageDraw

from weak_disentangle.report import pictures
from weak_disentangle.report.album import Album
from weak_disentangle.report.drawing import BLUE, RED, Figure, short

SIDE = 256  # Pixels.
KEY = "Orange raises the code and blue lowers it, against images from its other end."
MOST_ON_SHEET = 24
_GAP, _CAPTION, _ACROSS = 8, 24, 3


class Mapped(NamedTuple):
    name: str
    picture: np.ndarray  # (S, S, 1 or 3) in [0, 1], squared as the model sees it.
    code: float
    cells: np.ndarray  # (G, G) what each adds to the code.

    @property
    def peak(self) -> tuple[float, float]:
        """The middle of the strongest cell, as shares of the width and the height."""
        row, column = divmod(int(np.abs(self.cells).argmax()), len(self.cells))
        return (column + 0.5) / len(self.cells), (row + 0.5) / len(self.cells)


def overlay(one: Mapped) -> Image.Image:
    """The picture in pale grey, so that every colour is the map's."""
    cells = Image.fromarray((one.cells / (np.abs(one.cells).max() or 1)).astype(np.float32))
    smooth = np.asarray(cells.resize((SIDE, SIDE), Image.Resampling.BICUBIC)).clip(-1, 1)[..., None]
    grey = 0.35 + 0.6 * np.asarray(_enlarged(one.picture).convert("L"))[..., None] / 255
    colour, strength = np.where(smooth > 0, to_rgb(RED), to_rgb(BLUE)), 0.9 * np.abs(smooth)
    return Image.fromarray(pictures.to_rgb(grey + strength * (colour - grey)))


def card(one: Mapped, factor: str) -> Image.Image:
    """The picture, its map, and a line beneath."""
    page = Image.new("RGB", (2 * SIDE + _GAP, SIDE + _CAPTION), "white")
    page.paste(_enlarged(one.picture), (0, 0))
    page.paste(overlay(one), (SIDE + _GAP, 0))
    pen, font = ImageDraw.Draw(page), pictures.font(13)
    pen.text((2, SIDE + 4), short(one.name, 30), "black", font)
    pen.text((SIDE + _GAP, SIDE + 4), f"{short(factor)} {one.code:.2f}", "black", font)
    return page


def sheet(cards: Sequence[Image.Image]) -> Image.Image:
    width, height = cards[0].width + 2 * _GAP, cards[0].height + _GAP
    rows = math.ceil(len(cards) / _ACROSS)
    page = Image.new("RGB", (min(_ACROSS, len(cards)) * width, _CAPTION + rows * height), "white")
    ImageDraw.Draw(page).text((_GAP, 4), KEY, "black", pictures.font(12))
    for n, each in enumerate(cards):
        page.paste(each, (_GAP + n % _ACROSS * width, _CAPTION + n // _ACROSS * height))
    return page


def album_picture(album: Album, row: int) -> Image.Image:
    content = base64.b64decode(album["images"][str(row)]["source"].partition(",")[2])
    return Image.open(io.BytesIO(content), formats=["PNG", "JPEG"])


def figure(by_factor: Mapping[str, Sequence[Mapped]]) -> Figure:
    """A row for each factor."""

    def panel(factor: str, one: Mapped, ax: Axes) -> None:
        ax.imshow(overlay(one))
        ax.set_title(f"{short(factor, 18)} {one.code:.1f}")
        ax.set_axis_off()

    every = [(factor, one) for factor, maps in by_factor.items() for one in maps]
    return Figure(
        "maps",
        "Where the codes come from",
        f"{KEY} If the colour lies on a ruler, a label or the background, the code reads that. "
        "The command explain draws these for any image.",
        [partial(panel, *each) for each in every],
        ("factor", "image", "code", "row", "column", "adds"),
        [
            (factor, one.name, one.code, *place, value)
            for factor, one in every
            for place, value in np.ndenumerate(one.cells)
        ],
        size=(1.4, 1.4),
        columns=max(map(len, by_factor.values())),
    )


def _enlarged(picture: np.ndarray) -> Image.Image:
    blocky = len(picture) <= 64  # Smoothing would smear so few pixels.
    how = Image.Resampling.NEAREST if blocky else Image.Resampling.LANCZOS
    return Image.fromarray(pictures.to_rgb(picture)).resize((SIDE, SIDE), how)
