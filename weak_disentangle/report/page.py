"""The HTML page: one file, with its pictures, style and script inside."""

import base64
import dataclasses
import hashlib
import importlib.resources
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
from PIL import Image
from scipy import special

from weak_disentangle import __version__
from weak_disentangle.report import beside, comparisons, traversals, verdict
from weak_disentangle.report.drawing import DPI, Figure, Rendered
from weak_disentangle.report.study import PROPERTIES, Entry, Study, setting

_ZOOM = 112 / DPI  # Screen pixels to a figure's.
_SLIDER_BYTES, _TRAVERSAL_BYTES = 2_000_000, 1_200_000  # For all latents together.


@dataclasses.dataclass(frozen=True)
class Chosen:
    """The member that the page shows in full."""

    entry: Entry
    why: str
    pictures: Mapping[str, bytes]  # The PNG files of its folder.
    traversals: Sequence[traversals.Traversal]
    notes: Sequence[str]  # What could not be shown, and why.


@dataclasses.dataclass(frozen=True)
class Tile:
    source: str
    width: int
    height: int

    @classmethod
    def of(cls, image: Image.Image, room: int = 0) -> "Tile":
        """`room` is the bytes that a tile of generated images may take. A plot needs none."""
        source = _photograph(image, room) if room else _uri(_encoded(_few_colours(image), "PNG"))
        return cls(source, round(image.width * _ZOOM), round(image.height * _ZOOM))


@dataclasses.dataclass(frozen=True)
class Plate:
    """A figure as the page shows it."""

    figure: Figure
    tiles: list[Tile]
    legend: Tile | None
    beside: "Plate | None"

    @classmethod
    def of(cls, figure: Figure, rendered: Rendered, beside: "Plate | None") -> "Plate":
        room = _TRAVERSAL_BYTES // len(rendered.tiles) if figure.name == traversals.NAME else 0
        tiles = [Tile.of(tile, room) for tile in rendered.tiles]
        return cls(figure, tiles, Tile.of(rendered.legend) if rendered.legend else None, beside)


def render(
    name: str,
    study: Study,
    chosen: Chosen,
    plates: Mapping[str, list[Plate]],
    gif: bytes | None,
    curves: dict[str, Any],
    variants_left_out: int,
) -> str:
    assets = importlib.resources.files(__package__) / "assets"
    template, style, script = (
        (assets / f"page.{suffix}").read_text(encoding="utf-8") for suffix in ("html", "css", "js")
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": _number, "uri": _uri, "metric": comparisons.title_of}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    room = _SLIDER_BYTES // max(1, len(chosen.traversals))
    sprites = [
        (one.name, _photograph(Image.fromarray(traversals.mosaic(one.images)), room))
        for one in chosen.traversals
    ]
    return environment.from_string(template).render(
        name=name,
        version=__version__,
        study=study,
        statuses=Counter(map(_status, study.entries)),
        verdict=verdict.judge(study),
        setup=beside.setup(study),
        findings=beside.findings(study),
        plates=plates,
        variants_left_out=variants_left_out,
        chosen=chosen,
        factor_scores=_factor_scores(chosen.entry),
        sprites=sprites,
        stops=special.ndtri(traversals.QUANTILES).round(2).tolist(),
        gif=gif,
        table=_members(study),
        curves=curves,
        style=style,
        script=script,
        # The browser itself then refuses every other script, and every request.
        policy=f"default-src 'none'; img-src data:; style-src {_hash(style)}; "
        f"script-src {_hash(script)}",
    )


def _status(entry: Entry) -> str:
    return "not scored yet" if entry.status == "running" and not entry.step else entry.status


def _members(study: Study) -> dict[str, Any]:
    """The columns' titles, and per member its id, status and (text, sort key) cells."""

    def score(value: float | None) -> tuple[str, Any]:
        return _number(value), value

    def field(entry: Entry, name: str) -> tuple[str, Any]:
        value = entry.fields.get(name)
        return setting(value) * (name in entry.fields), value if type(value) in (
            int,
            float,
        ) else None

    def reached(entry: Entry) -> tuple[str, Any]:
        count, of = sum(bool(check["reached"]) for check in entry.checks), len(entry.checks)
        return (f"{count} of {of}", count / of) if of else ("", None)

    kinds = [kind for kind in PROPERTIES if study.measurable[kind]]
    rows = [
        {
            "id": e.id,
            "status": _status(e),
            "cells": [
                (f"{e.step:,}", e.step),
                *[reached(e)] * bool(study.names),
                *(score(study.mean(e, kind)) for kind in kinds),
                *(score(e.metric(name)) for name in study.metrics),
                *[(e.supervision.describe(study.names), None)] * bool(study.names),
                *(field(e, name) for name in ("seed", *study.varying)),
            ],
        }
        for e in study.entries
    ]
    titles = ["member", "status", "step", *["guarantees"] * bool(study.names)]
    titles += [*(f"mean {kind[0]}" for kind in kinds), *study.metrics]
    titles += [*["supervision"] * bool(study.names), "seed", *study.varying]
    return {"titles": titles, "rows": rows}


def _factor_scores(entry: Entry) -> dict[str, list[dict[str, Any]]]:
    """The scores that a member has for each factor, by the title of their column."""
    scores, generator = entry.scores, entry.scores.get("generator") or {}
    columns = {kind: scores[kind] for kind in PROPERTIES}
    columns |= {f"generator {kind}": generator[kind] for kind in PROPERTIES if kind in generator}
    if any(one["value"] is not None for one in scores.get("ranking_accuracy", ())):
        columns["ranking accuracy"] = scores["ranking_accuracy"]
    return columns


def _number(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:z.{digits}f}"


def _few_colours(image: Image.Image) -> Image.Image:
    """A plot's tile at a third of the bytes. The files in figures/ keep every colour."""
    return image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)


def _photograph(image: Image.Image, room: int) -> str:
    """Lossless if that fits in `room` bytes, and else the best JPEG that does."""
    if len(content := _encoded(image, "PNG")) <= room:
        return _uri(content)
    for quality in (92, 80, 60, 40, 20, 8):
        content = _encoded(image, "JPEG", quality=quality, subsampling=0 if quality > 70 else 2)
        if len(content) <= room:
            break
    return _uri(content, "jpeg")


def _encoded(image: Image.Image, form: str, **options: Any) -> bytes:
    content = io.BytesIO()
    image.save(content, form, **options)
    return content.getvalue()


def _uri(content: bytes, form: str = "png") -> str:
    return f"data:image/{form};base64,{base64.b64encode(content).decode()}"


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
