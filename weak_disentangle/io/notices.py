"""What a user should hear about images: what was assumed of them, and what their range loses."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from weak_disentangle.errors import UserError, warn
from weak_disentangle.io import pixels
from weak_disentangle.io.pixels import Recipe
from weak_disentangle.io.survey import OVERSHOOT, USUAL_RANGES, Survey
from weak_disentangle.io.text import counted, readable, some

_FEW_LEVELS = 16
KINDS = {"8-bit": "8-bit", "16-bit": "integer", "float": "float"}
Surveys = Mapping[str, Survey]  # By path. An array has one, under an empty name.


def on_training(how: Recipe, images: Surveys) -> list[str]:
    """About a set of images, and the recipe that was chosen for it."""
    if pixels.rules_of(how) < 3:
        return []
    found, together = list(_assumptions(images)), Survey.join(images.values())
    for kind, (low, high) in together.extremes.items():
        black, white = span = how["ranges"][kind]
        facts = f"{KINDS[kind]} pixels run from {shown(low)} to {shown(high)}"
        if span == how.get("range") and low < high and (high <= black or low >= white):
            raise UserError(f"the {facts}, so range={_as_option(span)} leaves every image blank.")
        if span not in (*USUAL_RANGES, how.get("range")):
            lone = ", and lone pixels beyond are clipped" if low < black or high > white else ""
            found.append(
                f"The {facts}. In every image {shown(black)} is black and {shown(white)} is "
                f"white{lone}. To choose others, set range=BLACK,WHITE."
            )
        if bulks := [image.bulk[kind] for image in images.values() if kind in image.bulk]:
            levels = 1 + 255 * np.median(np.diff(np.clip(bulks, black, white))) / (white - black)
            # Stray images aside.
            lows, highs = np.sort(bulks, axis=0).T
            better = lows[len(lows) // 10], highs[-1 - len(lows) // 10]
            if levels < _FEW_LEVELS and 0 < 2 * (better[1] - better[0]) < white - black:
                found.append(
                    f"With {shown(black)} as black and {shown(white)} as white, most of a "
                    f"typical image has only {round(levels)} of the 256 levels of grey. "
                    f"If its detail matters, set range={_as_option(better)}."
                )
    return found


def on_new(recorded: Recipe, images: Surveys) -> None:
    """Warns of what was assumed of new images, and of any that the run's range does not suit."""
    for message in _assumptions(images):
        warn(message)
    together = Survey.join(images.values())
    for kind, (low, high) in together.extremes.items():
        alike = {name: image for name, image in images.items() if kind in image.extremes}
        spans = sorted({tuple(pixels.adapt(recorded, i)["ranges"][kind]) for i in alike.values()})
        black, white = spans[0]
        beyond = [name for name, image in alike.items() if _is_beyond(recorded, image)]
        facts = f"{KINDS[kind]} pixels run from {shown(low)} to {shown(high)}"
        trained = f"{facts}; in training, black and white were {shown(black)} and {shown(white)}."
        if not _is_known(recorded, kind) and (spans[1:] or [black, white] not in USUAL_RANGES):
            warn(
                f"The {facts}, and training had none such. So each image is scaled by itself: "
                f"{some(spans, 3)}. Save them as the training images were saved."
            )
        elif beyond and pixels.rules_of(recorded) < 3 and kind == "float":
            raise UserError(f"the {trained} Scale the images as those were.")
        elif beyond:
            warn(f"The {trained} Values outside that range are clipped, in {_named(beyond)}.")
        elif (0 < high <= 1 < white / 2 and not together.boolean) or (
            (black, white) == (-1, 1) and low >= 0
        ):
            warn(f"The {trained} That scale is used here too.")


def is_unremarkable(recorded: Recipe, image: Survey) -> bool:
    """Whether `on_new` has nothing to say of this image."""
    known = all(_is_known(recorded, kind) for kind in image.extremes)
    return known and not image.notes and not _is_beyond(recorded, image)


def _as_option(span: tuple[float, float] | list[float]) -> str:
    return ",".join(map(shown, span))


def _is_known(recorded: Recipe, kind: str) -> bool:
    return kind in ("8-bit", *recorded.get("ranges", ())) or "range" in recorded


def _is_beyond(recorded: Recipe, image: Survey) -> bool:
    for kind, span in pixels.adapt(recorded, image)["ranges"].items():
        (low, high), (black, white) = image.extremes[kind], span
        slack = OVERSHOOT * (white - black) if kind == "float" and span in USUAL_RANGES else 0
        is_mask = kind == "8-bit" and span == [0, 1]  # A brighter image is read as no mask.
        if not is_mask and (low < black - slack or high > white + slack):
            return True
    return False


def _assumptions(images: Surveys) -> Iterator[str]:
    about = defaultdict(list)
    for name, image in images.items():
        for note in image.notes:
            about[note].append(name)
    return (f"In {_named(names, len(images))}, {note}" for note, names in about.items())


def _named(names: list[str], among: int = 0) -> str:
    if names == [""]:
        return "the array"
    every = "all " if len(names) == among > 1 else ""
    listed = some((readable(os.path.basename(name)) for name in names), 2)
    return f"{every}{counted(len(names), 'image')} ({listed})"


def shown(value: float) -> str:
    return f"{value:.0f}" if value % 1 == 0 and abs(value) < 1e15 else f"{value:.7g}"
