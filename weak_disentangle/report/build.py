"""Writes a run's report: DIR/figures/ and DIR/report.html."""

import dataclasses
import itertools
import re
from collections.abc import Mapping
from pathlib import Path

from weak_disentangle import files
from weak_disentangle.report import (
    comparisons,
    curves,
    drawing,
    learning,
    page,
    single_factor,
    theorem,
    traversals,
)
from weak_disentangle.report.drawing import Figure
from weak_disentangle.report.study import Study

FORMAT = 1
MOST_VARIANTS = 6
_WRITTEN = ".written.json"  # What the last report put in figures/, which the next may remove.


def write_report(
    folder: Path, study: Study, chosen: page.Chosen, series: Mapping[str, curves.Series]
) -> list[str]:
    """Returns the names of the files in figures/."""
    member, (supported, left_out) = chosen.entry.id, figures(study)
    sections = {
        "studies": [*supported, *filter(None, [theorem.figure(study, series)])],
        "curves": [curves.figure(series[member], member)] if series[member] else [],
        "chosen": [traversals.figure(chosen.traversals, member)] if chosen.traversals else [],
    }
    if study.judged:
        sections["learning"] = learning.figures(study, chosen.entry, chosen.verdict, series[member])
    if chosen.kit:
        sections |= {"maps": chosen.kit.maps, "kit": chosen.kit.figures}
    drawn = {name: list(map(drawing.render, found)) for name, found in sections.items()}
    contents: dict[str, bytes] = {}
    for rendered in itertools.chain(*drawn.values()):
        contents |= rendered.as_files()
    if chosen.traversals:
        contents["traversal.gif"] = traversals.animation(chosen.traversals)
    gif, lines = contents.get("traversal.gif"), curves.for_page(series, member)
    html = page.render(folder.name, study, chosen, drawn, gif, lines, left_out)
    _replace_figures(folder / "figures", contents)
    files.write_bytes(folder / "report.html", html.encode(errors="replace"))
    return list(contents)


def figures(study: Study) -> tuple[list[Figure], int]:
    """Those that the results support, and the number of variants left without theirs.

    Each method, budget or the like is a variant, and gets the paper's figures for itself.
    """
    variants = [
        (label, found)
        for label, part in study.variants().items()
        if not study.judged
        and (found := [*single_factor.figures(part), *comparisons.figures(part)])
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


def _replace_figures(out: Path, contents: Mapping[str, bytes]) -> None:
    """An earlier report's figure would pass for a current one. The user's own files stay."""
    before = files.read_derived(out / _WRITTEN)
    for name, content in contents.items():
        files.write_bytes(out / name, content)
    for name in before.get("files", ()) if isinstance(before, dict) else ():
        if name not in contents and re.fullmatch(r"\w+\.(png|pdf|csv|gif)", str(name)):
            (out / name).unlink(missing_ok=True)
    if contents or before:
        files.write_json(out / _WRITTEN, {"format": FORMAT, "files": list(contents)})
