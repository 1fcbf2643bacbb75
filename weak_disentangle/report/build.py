"""Writes a run's report: DIR/figures/ and DIR/report.html."""

import dataclasses
import re
from collections.abc import Mapping

from etils import epath

from weak_disentangle import files
from weak_disentangle.report import comparisons, curves, drawing, page, single_factor, traversals
from weak_disentangle.report.drawing import Figure
from weak_disentangle.report.study import Study

FORMAT = 1
MOST_VARIANTS = 6
_WRITTEN = ".written.json"  # What the last report put in figures/, which the next may remove.


def write_report(
    folder: epath.Path, study: Study, chosen: page.Chosen, series: Mapping[str, curves.Series]
) -> list[str]:
    """Returns the names of the files in figures/."""
    out = folder / "figures"
    written: list[str] = []

    def save(figure: Figure) -> page.Plate:
        rendered = drawing.render(figure)
        files.write_bytes(out / f"{figure.name}.png", rendered.png)
        files.write_bytes(out / f"{figure.name}.pdf", rendered.pdf)
        files.write_csv(out / f"{figure.name}.csv", figure.header, figure.rows)
        written.extend(f"{figure.name}.{suffix}" for suffix in ("png", "pdf", "csv"))
        return page.Plate.of(figure, rendered, save(figure.beside) if figure.beside else None)

    supported, left_out = figures(study)
    plates = {"studies": [save(figure) for figure in supported]}
    member, gif = chosen.entry.id, None
    if series[member]:
        plates["curves"] = [save(curves.figure(series[member], member))]
    if chosen.traversals:
        plates["chosen"] = [save(traversals.figure(chosen.traversals, member))]
        gif = traversals.animation(chosen.traversals)
        files.write_bytes(out / "traversal.gif", gif)
        written.append("traversal.gif")
    content = page.render(
        folder.name, study, chosen, plates, gif, curves.for_page(series, member), left_out
    )
    files.write_bytes(folder / "report.html", content.encode(errors="replace"))
    _remove_stale(out, written)
    return written


def figures(study: Study) -> tuple[list[Figure], int]:
    """Those that the results support, and the number of variants left without theirs.

    Each method, budget or the like is a variant, and gets the paper's figures for itself.
    """
    variants = [
        (label, found)
        for label, part in study.variants().items()
        if (found := [*single_factor.figures(part), *comparisons.figures(part)])
    ]
    supported = []
    for n, (label, found) in enumerate(variants[:MOST_VARIANTS], 1):
        words = re.sub(r"[^a-z0-9]+", "_", label.lower()).strip("_")[:40]
        for one in found:
            name, title = f"{one.name}_{n}_{words}", f"{one.title} ({label})"
            supported.append(dataclasses.replace(one, name=name, title=title) if label else one)
    if (study.varying or not variants) and (comparison := comparisons.sweep(study)):
        supported.append(comparison)
    return supported, len(variants[MOST_VARIANTS:])


def _remove_stale(out: epath.Path, written: list[str]) -> None:
    """An earlier report's figure would pass for a current one. The user's own files stay."""
    before = files.read_derived(out / _WRITTEN)
    for name in before.get("files", ()) if isinstance(before, dict) else ():
        if name not in written and re.fullmatch(r"\w+\.(png|pdf|csv|gif)", str(name)):
            (out / name).unlink(missing_ok=True)
    if written or before:
        files.write_json(out / _WRITTEN, {"format": FORMAT, "files": written})
