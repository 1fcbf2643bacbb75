"""The HTML page: one file, with its pictures, style and script inside."""

import base64
import dataclasses
import hashlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import jinja2
from PIL import Image
from scipy import special

from weak_disentangle import __version__
from weak_disentangle.io import shell
from weak_disentangle.probe.record import Verdict, closing
from weak_disentangle.report import (
    against_paper,
    guarantees,
    learning,
    overview,
    pictures,
    traversals,
)
from weak_disentangle.report.album import Album
from weak_disentangle.report.drawing import DPI, Figure, Rendered
from weak_disentangle.report.records import Setting, title_of
from weak_disentangle.report.study import Entry, Study, setting
from weak_disentangle.scores.display import data_uri, number

_ZOOM = 112 / DPI  # Screen pixels to a figure's.
_SLIDER_BYTES, _TRAVERSAL_BYTES = 2_000_000, 1_200_000  # For all latents together.
Column = Callable[[Entry], tuple[str, Setting]]  # A cell's text, and what sorts it if a number.


class PaperKit(NamedTuple):
    """What was made for a paper."""

    methods: str
    files: list[str]  # In paper/.
    figures: list[Figure]  # Of what the page shows in other ways, so only their files are written.
    maps: list[Figure]
    notes: list[str]  # What could not be made, and why.


@dataclasses.dataclass(frozen=True)
class Chosen:
    """The member that the page shows in full."""

    entry: Entry
    why: str
    pictures: Mapping[str, bytes]  # The PNG files of its folder.
    traversals: Sequence[traversals.Traversal]
    notes: Sequence[str]  # What could not be shown, and why.
    album: Album | None = None
    missing: Sequence[str] = ()  # What the page lacks of the user's images, and why.
    kit: PaperKit | None = None

    @property
    def verdict(self) -> Verdict | None:
        """That of a user's own judgements. For a run of the first release it is in the album."""
        return self.entry.scores.get("verdict") or (self.album["verdict"] if self.album else None)


def headline(study: Study, chosen: Chosen) -> str:
    if not study.judged:
        return guarantees.tally(study).headline
    if chosen.verdict:
        return chosen.verdict["summary"]
    return learning.brief_verdict(study, chosen.entry)[0]


def render(
    name: str,
    study: Study,
    chosen: Chosen,
    figures: Mapping[str, list[Rendered]],
    gif: bytes | None,
    curves: Mapping[str, object],
    variants_left_out: int,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style, script = (environment.get_template(f"page.{x}").render() for x in ("css", "js"))
    environment.filters |= {"number": number, "metric": title_of, "status": _status}
    environment.filters |= {"uri": data_uri, "plot": _plot, "photograph": _photograph}
    environment.filters["percent"] = "{:.0%}".format
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    room = _SLIDER_BYTES // max(1, len(chosen.traversals))
    grids = [(name, pictures.mosaic(pictures.to_rgb(x))) for name, x in chosen.traversals]
    return environment.get_template("page.html").render(
        name=name,
        version=__version__,
        study=study,
        statuses=Counter(map(_status, study.entries)),
        headline=headline(study, chosen),
        tally=None if study.judged else guarantees.tally(study),
        brief=learning.brief_verdict(study, chosen.entry)[1] if study.judged else [],
        matrix=chosen.verdict and overview.matrix(chosen.verdict),
        closing=closing(chosen.verdict) if chosen.verdict else [],
        states=overview.STATES,
        commands=_commands(chosen),
        setup=against_paper.setup(study),
        findings=against_paper.findings(study),
        figures=figures,
        zoom=_ZOOM,
        traversal_bytes=_TRAVERSAL_BYTES,
        variants_left_out=variants_left_out,
        chosen=chosen,
        sprites=[(name, _photograph(Image.fromarray(grid), room)) for name, grid in grids],
        stops=special.ndtri(traversals.QUANTILES).round(2).tolist(),
        gif=gif,
        columns=_columns(study),
        curves=curves,
        style=style,
        script=script,
        # The browser itself then refuses every other script, and every request.
        policy=f"default-src 'none'; img-src data:; style-src {_hash(style)}; "
        f"script-src {_hash(script)}",
    )


def _commands(chosen: Chosen) -> dict[str, str]:
    """What to do with the codes. The page may be moved, so it does not name its folder."""
    encode = shell.command("encode", "--workdir=RUN", "--images=FOLDER", "--out=codes.csv")
    factors = chosen.verdict["factors"] if chosen.verdict and chosen.entry.solved else []
    ranked = next((one["name"] for one in factors if one["kind"] == "ordered"), None)
    contrast = shell.command("contrast", "--workdir=RUN", f"--factor={ranked}", "--by=COLUMN")
    return {"encode": encode, "contrast": contrast if ranked else ""}


def _status(entry: Entry) -> str:
    return "not scored yet" if entry.status == "running" and not entry.step else entry.status


def _columns(study: Study) -> dict[str, Column]:
    """Those of the table of members, after its id and status."""

    def score(measure: Callable[[Entry], float | None], entry: Entry) -> tuple[str, Setting]:
        return number(measure(entry)), measure(entry)

    def field(name: str, entry: Entry) -> tuple[str, Setting]:
        value = entry.fields.get(name, "")
        return setting(value), value

    def reached(entry: Entry) -> tuple[str, Setting]:
        count, of = sum(bool(check["reached"]) for check in entry.checks), len(entry.checks)
        return (f"{count} of {of}", count / of) if of else ("", None)

    columns: dict[str, Column] = {}
    if not all(entry.solved for entry in study.entries):
        columns["step"] = lambda entry: (f"{entry.step:,}", entry.step)
    if any(entry.checks for entry in study.entries):
        columns["guarantees"] = reached
    for kind in study.measurable:
        columns[f"mean {kind[0]}"] = partial(score, partial(study.mean, kind=kind))
    columns |= {name: partial(score, partial(Entry.metric, name=name)) for name in study.metrics}
    if study.names:
        columns["supervision"] = lambda entry: (entry.supervision.describe(study.names), None)
    return columns | {name: partial(field, name) for name in ("seed", *study.varying)}


def _plot(image: Image.Image) -> str:
    """With 256 colours, at a third of the bytes. The files in figures/ keep every colour."""
    few = image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    return data_uri(pictures.encoded(few, "PNG"))


def _photograph(image: Image.Image, room: int) -> str:
    """Lossless if that fits in `room` bytes, and else the best JPEG that does."""
    if len(content := pictures.encoded(image, "PNG")) <= room:
        return data_uri(content)
    for quality in (92, 80, 60, 40, 20, 8):
        subsampling = "4:4:4" if quality > 70 else "4:2:0"
        content = pictures.encoded(image, "JPEG", quality=quality, subsampling=subsampling)
        if len(content) <= room:
            break
    return data_uri(content, "jpeg")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
