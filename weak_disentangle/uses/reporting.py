"""The report that is made from a run."""

import concurrent.futures
import contextlib
import dataclasses
import itertools
import os
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from weak_disentangle import files, storage
from weak_disentangle.engine.curves import read_curves
from weak_disentangle.engine.members import Member
from weak_disentangle.errors import UserError, warn
from weak_disentangle.methods.registry import METHODS
from weak_disentangle.report import album, build, curves, page, pictures, traversals
from weak_disentangle.report.choice import choose
from weak_disentangle.report.records import PROPERTIES, Check, RunRecord, RunScores
from weak_disentangle.report.study import Entry, Study
from weak_disentangle.runs import scoring
from weak_disentangle.runs.saved import SavedRun
from weak_disentangle.uses import publishing
from weak_disentangle.uses.albums import make_album

_NO_ALBUM = (
    "This member saved none of your images, and its data or its weights could not be read. If the "
    "data has moved, run the report again with --data."
)


class Report(NamedTuple):
    path: Path  # Of report.html.
    headline: str
    member: str  # The one that the page shows in full.
    figures: list[str]  # The files in figures/, beside the page.


def report(run: SavedRun, member: str | None = None) -> Report:
    """As `Run.report`."""
    folder, record, scores = run.folder, run.folder.read(), run.scores
    for path in (folder.path / "report.html", *(folder.path / "figures").glob("*.csv")):
        files.check_writable(path)
    study = Study.of(record, scores)
    if study.judged:  # The theorem is about endless exact supervision, which these lists are not.
        for model in scores["models"]:
            model["guarantees"] = None
    else:
        _add_predictions(record, scores)
    entry, why = choose(study, member, files.read_derived(folder.path / "selection.json"))
    images, missing = _album(run, entry, remake=study.judged and entry.sound)
    if study.judged and (changed := run.changed_tables()):
        missing.append(
            f"{' and '.join(map(os.path.basename, changed))} changed after this model learned from "
            "it. The report is about the file as it was, and so names no lines. Train again "
            "to bring it up to date."
        )
        warn(missing[-1])
        for verdict in filter(None, [images and images["verdict"], entry.scores.get("verdict")]):
            for mistake in itertools.chain(*(one["mistakes"] for one in verdict["factors"])):
                mistake["line"] = None
    frames, notes = _traversals(run, entry)
    redrawn = "traversals.png" if frames else ""
    saved, unshown = pictures.saved_in(folder.member(entry.id), skip=redrawn)
    if entry.status == "running" and not saved:
        notes.append("Its samples, beside real images, appear here once it has finished.")
    with concurrent.futures.ThreadPoolExecutor(16 if files.is_remote(folder.path) else 1) as pool:
        ids = [one.id for one in (*study.entries, *study.repeats)]
        found = pool.map(lambda name: curves.series(read_curves(folder.member(name))), ids)
        series = dict(zip(ids, found, strict=True))
    chosen = page.Chosen(entry, why, saved, frames, notes + unshown, images, missing)
    if study.judged and chosen.verdict:
        kit = publishing.write_kit(run, entry, chosen.verdict, images)
        chosen = dataclasses.replace(chosen, kit=kit)
    figures = build.write_report(folder.path, study, chosen, series)
    headline = page.headline(study, chosen)
    return Report(storage.path(folder.name) / "report.html", headline, entry.id, figures)


def _album(run: SavedRun, entry: Entry, remake: bool) -> tuple[album.Album | None, list[str]]:
    """The saved album, or a new one if the data is at hand, and what the page should say of it."""
    path, notes = run.folder.member(entry.id) / "album.json", []
    saved = files.read_derived(path)
    fingerprint = run.record["data"]["fingerprint"]
    expected = {"format": album.FORMAT, "step": entry.step, "fingerprint": fingerprint}
    if len(run.factor_names) > album.MOST_FACTORS:
        notes.append(f"Only the first {album.MOST_FACTORS} factors are shown with images.")
    if isinstance(saved, dict) and all(saved.get(key) == x for key, x in expected.items()):
        return cast(album.Album, saved), notes
    if not remake:
        return None, []
    try:
        model = run.model(entry.id)
        if model.method.show:
            return None, []
        made = make_album(model, run.dataset, entry.scores)
    except (UserError, OSError) as error:
        warn(f"The report has none of your images. {error}")
        return None, [_NO_ALBUM]
    if entry.status == "finished":
        with contextlib.suppress(OSError):  # It can be made again.
            files.write_json(path, made)
    return made, notes


def _add_predictions(record: RunRecord, scores: RunScores) -> None:
    """A member that diverged or is still waiting has guarantees too, though no scores for them."""
    names, nuisance = tuple(scores["factors"]), record["data"]["nuisance"]
    judged = (x["threshold"] for model in scores["models"] if (x := model["guarantees"]))
    threshold = next(judged, scoring.THRESHOLD)
    for saved, model in zip(record["members"], scores["models"], strict=False):
        if model["guarantees"] or model["method"] not in METHODS:
            continue
        if promised := scoring.guaranteed(Member.from_json(saved), names, nuisance):
            checks = [
                Check(score=kind, factor=i, value=None, untrained=None, reached=None)
                for kind in PROPERTIES
                for i in promised[kind]
            ]
            model["guarantees"] = {"threshold": threshold, "checks": checks}


def _traversals(run: SavedRun, entry: Entry) -> tuple[list[traversals.Traversal], list[str]]:
    """The member's generated frames, and what the page should say of any that are missing."""
    missing = "There are no sliders and no animation."
    if not entry.sound:
        why = "diverged" if entry.status == "diverged" else "has no checkpoint yet"
        return [], [f"{missing} It {why}."]
    try:
        model = run.model(entry.id)
        if model.method.show:
            return [], []  # Its own pictures replace traversals: its prior need not be normal.
        if not model.can_generate:
            return [], [f"{missing} The method {entry.fields['method']} learns no generator."]
        names = model.latent_names(entry.scores.get("owners"))
        everything = traversals.traverse(model.generate, names)
        frames = list(itertools.islice(everything, traversals.MOST_LATENTS))
        if not all(np.isfinite(one.images).all() for one in frames):
            raise UserError("Its generator's images are not finite.")
    except Exception as error:  # A plugin's code may raise anything, and the scores still stand.
        note = f"{missing} {error if isinstance(error, UserError) else repr(error)}"
        warn(note)
        return [], [note]
    if len(frames) < len(names):
        return frames, [f"Only the first {len(frames)} of its {len(names)} latents are shown."]
    return frames, []
