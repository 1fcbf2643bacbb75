"""What must be known of a set of images to say which values are black and white."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Self

import numpy as np

from weak_disentangle.errors import UserError
from weak_disentangle.io.rules import RULES

OVERSHOOT = 0.05  # Resampling leaves floats a little outside their range.
USUAL_RANGES = ([0, 1], [-1, 1], *([0, 2**bits - 1] for bits in (8, 10, 12, 14, 16)))
_FILLED = 0.25  # A range suits images that span this much of it: 64 levels of grey.
_SAMPLED = 1 << 16  # Pixels from which the bulk of the values is judged.
_ABSENT = "some pixels hold no data, or NaN. They are shown black."
_VEILED = (
    "the last band is read as alpha, though it makes most pixels translucent, or all clear. If it "
    "is something else, such as infrared, set bands to {} to leave it out."
)
Spans = dict[str, list[float]]  # A low and a high value, by kind of pixel.


def kind_of(dtype: np.dtype) -> str:
    """Pixels of one kind share one scale throughout a data set. "16-bit" is any wider integer."""
    if dtype.kind == "f":
        return "float"
    return "8-bit" if dtype.itemsize == 1 else "16-bit"


def split_alpha(images: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    return (images, None) if images.shape[-1] % 2 else (images[..., :-1], images[..., -1:])


def absent(values: np.ndarray) -> np.ndarray | None:
    """Where there is no data, if anywhere: NaN, or the far end of the type, as maps mark it."""
    if values.dtype.kind == "f":
        found = ~(np.abs(values) < np.float32(1e38))
    elif values.dtype.kind == "i" and values.itemsize > 1:
        least = np.iinfo(values.dtype).min
        found = values == least
        if found.any() and values.min(initial=0, where=~found) < least // 2:
            return None  # The picture itself comes near it.
    else:
        return None
    return found if found.any() else None


@dataclasses.dataclass
class Survey:
    extremes: Spans = dataclasses.field(default_factory=dict)
    fractions: bool = False  # Whether any float is not a whole number.
    boolean: bool = False
    colour: bool = False
    transparent: bool = False
    opacity: float = 0  # Summed over images whose transparency varies...
    brightness: float = 0  # ...as is this, weighted by opacity.
    # Two narrower spans, to which a picture of one value adds nothing. `solid` is without lone
    # pixels and lines, as a sensor's dead and hot ones are. `bulk` is without the outer values.
    solid: Spans = dataclasses.field(default_factory=dict)
    bulk: Spans = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)  # Each follows "In 3 images, ".

    @classmethod
    def of(cls, images: np.ndarray) -> Self:
        """From (n, H, W, C) pixels of any type, with 1 to 4 channels."""
        colours, alpha = split_alpha(images)
        kind, notes = kind_of(images.dtype), []
        if (holes := absent(colours)) is not None:
            if holes.all():
                return cls({kind: [math.inf, -math.inf]}, notes=[_ABSENT])
            known = colours[~holes]
            middle = np.quantile(known[:: 1 + known.size // _SAMPLED], 0.5, method="lower")
            colours, notes = np.where(holes, middle, colours), [_ABSENT]
        low, high = float(colours.min()), float(colours.max())
        found = cls({kind: [low, high]}, kind == "float" and bool((colours % 1).any()), notes=notes)
        found.boolean = images.dtype == bool
        first, *others = np.moveaxis(colours, -1, 0)  # Five times as fast as comparing all at once.
        found.colour = any((other != first).any() for other in others)
        if low < high:
            found.solid[kind] = [low, high] if kind == "8-bit" else _solid(colours) or [low, high]
            found.bulk[kind] = [low, high] if kind == "8-bit" else _bulk(colours)
        if alpha is not None:
            alpha = np.nan_to_num(alpha) if kind == "float" else alpha
            found.transparent = images.dtype != np.uint8 or bool(alpha.min() < 255)
            opaque = 255 if images.dtype == np.uint8 and alpha.max() > 1 else alpha.max()
            if not opaque or np.mean((alpha > 0) & (alpha < opaque)) > 0.5:
                found.notes.append(_VEILED.format("1,2,3" if colours.shape[-1] > 1 else "1"))
            if alpha.min() < alpha.max():
                weights = alpha[..., 0] / alpha.max()
                found.opacity = float(weights.sum())
                found.brightness = float((colours.min(axis=-1) * weights).sum())
        return found

    @classmethod
    def join(cls, surveys: Iterable["Survey"]) -> Self:
        whole = cls()
        for part in surveys:
            _widen(whole.extremes, part.extremes)
            _widen(whole.solid, part.solid)
            _widen(whole.bulk, part.bulk)
            whole.fractions |= part.fractions
            whole.boolean |= part.boolean
            whole.colour |= part.colour
            whole.transparent |= part.transparent
            whole.opacity += part.opacity
            whole.brightness += part.brightness
            whole.notes += [note for note in part.notes if note not in whole.notes]
        return whole

    def ranges(self, rules: int = RULES) -> Spans:
        """The values of black and white, for each kind of pixel."""
        return {kind: self.range(kind, rules) for kind in self.extremes}

    def range(self, kind: str, rules: int = RULES) -> list[float]:
        """The first that the images fill well: the usual range, the extremes, the solid part."""
        usual, (low, high) = self._usual_range(kind), self.extremes[kind]
        if usual and (rules < 3 or kind == "8-bit" or low >= high):
            return usual
        if rules < 3:
            raise UserError(
                f"the pixels run from {low:.4g} to {high:.4g}, so it is ambiguous which values are "
                "black and white. Save them as uint8, or as floats from 0 to 1."
            )
        own = [low, high if high > low else low + max(1, abs(low))]
        solid = self.solid.get(kind, own)
        fitting = (r for r in (usual, own) if r and solid[1] - solid[0] >= _FILLED * (r[1] - r[0]))
        return tidy(next(fitting, solid))

    def _usual_range(self, kind: str) -> list[float] | None:
        low, high = self.extremes[kind]
        slack = OVERSHOOT if kind == "float" else 0
        if high <= 1 + slack and low >= -slack and (high > 0 or kind == "float"):
            return [0, 1]
        if kind == "float" and high <= 1 + slack and low >= -1 - slack:
            return [-1, 1]
        if kind == "float" and self.fractions:
            return [0, 255] if low >= -255 * slack and 32 <= high <= 255 * (1 + slack) else None
        if low >= 0 and high < 2**16:
            return [0, next(white for _, white in USUAL_RANGES[2:] if high <= white)]
        return None


def survey(chunks: Iterable[np.ndarray]) -> Survey:
    """Surveys chunks of one type and shape, and stops once no more can be learned."""
    found = Survey()
    for chunk in chunks:
        found = Survey.join([found, Survey.of(chunk)])
        if chunk.dtype == np.uint8 and chunk.shape[-1] % 2 and found.extremes["8-bit"][1] > 1:
            break
    found.colour = chunk.shape[-1] > 2
    return found


def tidy(span: Iterable[float]) -> list[float]:
    """With whole numbers as integers, so that one range has one spelling."""
    return [int(value) if value % 1 == 0 and abs(value) < 2**53 else value for value in span]


def _widen(spans: Spans, others: Spans) -> None:
    for kind, (low, high) in others.items():
        before = spans.get(kind, [low, high])
        spans[kind] = [min(low, before[0]), max(high, before[1])]


def _solid(colours: np.ndarray) -> list[float] | None:
    """The extremes, but for values far beyond any that a whole block of 2x2 pixels reaches."""
    if min(colours.shape[1:3]) < 2:
        return None

    def blocks(pick: np.ufunc) -> np.ndarray:
        rows = pick(colours[:, 1:], colours[:, :-1])
        return pick(rows[:, :, 1:], rows[:, :, :-1])

    low, high = float(blocks(np.maximum).min()), float(blocks(np.minimum).max())
    if low >= high:
        return None
    margin = 2 * (high - low)
    near = colours[(colours >= np.float64(low - margin)) & (colours <= np.float64(high + margin))]
    return [float(near.min()), float(near.max())]


def _bulk(colours: np.ndarray) -> list[float]:
    """Of the distinct values, so that a filler such as -9999 counts once, however common it is."""
    step = 1 + math.isqrt(colours.size // _SAMPLED)
    distinct = np.unique(colours[:, ::step, ::step])
    outer = math.ceil(len(distinct) / 50) if len(distinct) >= 8 else 0
    return [float(distinct[outer]), float(distinct[-1 - outer])]
