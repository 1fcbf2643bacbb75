"""The kit for a paper that `report` writes: DIR/paper/, and its figures among DIR/figures/."""

import contextlib
import hashlib
import warnings
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from weak_disentangle import files
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.errors import Notice, UserError, warn
from weak_disentangle.io.text import fold, is_filled
from weak_disentangle.judgements.judgements import NO_REVIEW
from weak_disentangle.methods.probe import fit_as_configured
from weak_disentangle.probe.record import Verdict
from weak_disentangle.report.album import Album
from weak_disentangle.report.drawing import Figure
from weak_disentangle.report.kit import citations, figures, maps, methods
from weak_disentangle.report.page import PaperKit
from weak_disentangle.report.study import Entry
from weak_disentangle.runs.model import TrainedModel
from weak_disentangle.runs.saved import SavedRun
from weak_disentangle.uses import explaining, naming
from weak_disentangle.uses.encoding import of_data

FORMAT = 1
MOST_MAPPED = 6  # Factors.
_WRITTEN = ".written.json"  # The SHA-256 of each file in paper/, as `report` left it.
Cell = str | float | None


class _SavedMap(NamedTuple):
    row: int  # Of the album.
    code: float
    cells: list[list[float]]


class _Saved(TypedDict):
    """The content of a member's kit.json: what takes time, the data or the backbone to make."""

    made_for: list[object]
    table: NotRequired[list[list[Cell]]]  # With its header.
    asked: NotRequired[dict[str, int]]
    maps: NotRequired[dict[str, list[_SavedMap]]]


def write_kit(run: SavedRun, entry: Entry, verdict: Verdict, album: Album | None) -> PaperKit:
    """Writes the text and the tables. The figures are returned, to be drawn with the page's."""
    path, notes = run.folder.member(entry.id) / "kit.json", []
    made_for = [
        FORMAT,
        entry.step,
        run.record["data"]["fingerprint"],
        entry.scores.get("scale_like"),
    ]
    before = files.read_derived(path)
    current = isinstance(before, dict) and before.get("made_for") == made_for
    saved: _Saved = before.copy() if current else {"made_for": made_for}
    try:
        model = run.model(entry.id)
    except UserError as error:  # Such as a plugin's, without its file.
        model, album, notes = None, None, [f"There is no table of images, and no maps. {error}"]
    if model and "table" not in saved:
        try:
            with warnings.catch_warnings(action="ignore", category=Notice):  # Training gave them.
                saved["table"], saved["asked"] = _table(run, model), _asked(run.dataset)
        except (UserError, OSError) as error:
            notes.append(f"There is no table of images, which needs the data. {error}")
    if model and album and "maps" not in saved:
        try:
            names = [factor["name"] for factor in verdict["factors"]][:MOST_MAPPED]
            found = {name: explaining.of_album(model, album, name) for name in names}
            saved["maps"] = {
                name: [_SavedMap(row, code, cells.round(5).tolist()) for row, code, cells in each]
                for name, each in found.items()
                if each
            }
        except Exception as error:  # A plugin's encoder may have no gradient, and the rest stands.
            why = error if isinstance(error, UserError | OSError) else repr(error)
            notes.append(f"There are no maps of where the codes come from. {why}")
    if saved != before and entry.status == "finished":
        with contextlib.suppress(OSError):  # It can be made again.
            files.write_json(path, saved)

    text = methods.paragraphs(run.record, entry, verdict, saved.get("asked", {}))
    table = saved.get("table")
    contents = {
        "methods.txt": text.encode(),
        "references.bib": citations.bibtex(text).encode(),
        "images.csv": files.to_csv(list(map(str, table[0])), table[1:]) if table else None,
    }
    _replace(run.folder.path / "paper", contents)
    mapped = [_maps(run, album, saved["maps"])] if album and saved.get("maps") else []
    written = [name for name, content in contents.items() if content]
    return PaperKit(text, written, figures.of_verdict(verdict, album), mapped, notes)


def _maps(run: SavedRun, album: Album, saved: dict[str, list[_SavedMap]]) -> Figure:
    def mapped(row: int, code: float, cells: list[list[float]]) -> maps.Mapped:
        side = max(maps.album_picture(album, row).size)
        (picture,) = explaining.album_images(
            album, [row], run.preprocessing | {"shape": [side, side, 3]}
        )
        return maps.Mapped(album["images"][str(row)]["name"], picture, code, np.array(cells))

    return maps.figure({name: [mapped(*one) for one in each] for name, each in saved.items()})


def _replace(folder: Path, contents: dict[str, bytes | None]) -> None:
    """A file that has been edited stays. One that is outdated, and cannot be made now, goes."""
    before = files.read_derived(folder / _WRITTEN)
    written = before if isinstance(before, dict) else {}
    for name, content in contents.items():
        path = folder / name
        there = path.read_bytes() if path.exists() else None
        digest, new = (hashlib.sha256(x or b"").hexdigest() for x in (there, content))
        if there not in (None, content) and digest != written.get(name):
            if new != written.get(name):
                warn(f"{path} is out of date, and stays since you have edited it. Move it away.")
            continue
        if content is None:
            path.unlink(missing_ok=True)
        elif content != there:
            files.write_bytes(path, content)
        written[name] = new
    files.write_json(folder / _WRITTEN, written)


def _asked(dataset: Dataset) -> dict[str, int]:
    if not dataset.votes:
        return {}
    rows = {"chosen": dataset.votes.asked == "chosen"}
    rows["reviewed"] = dataset.votes.before_review != NO_REVIEW
    return {name: int(mask.sum()) for name, mask in rows.items()}


def _table(run: SavedRun, model: TrainedModel) -> list[list[Cell]]:
    """A row for each image: its name, its own columns, and what the run makes of it."""
    dataset, described = run.dataset, run.dataset.image_table
    codes = of_data(model, "encode", dataset)
    found = {"": codes}
    if model.learner.uncertainty:
        found["_sd"] = of_data(model, "uncertainty", dataset)
    if model.member.fields["method"] == "probe" and dataset.paths:
        found["_out_of_fold"] = _out_of_fold(model, dataset, codes)
    ours = {
        f"{name}{ending}": np.char.mod("%.6g", values[:, n]).astype(float)
        for n, name in enumerate(model.code_names)
        for ending, values in found.items()
    }
    about = {}
    if dataset.votes:
        about["times_judged"] = np.bincount(dataset.votes.images.ravel(), minlength=len(codes))
    if dataset.held_out is not None and dataset.held_out.any():
        about["held_out"] = dataset.held_out.astype(int)
    names = naming.spelled(dataset.paths, "table", model) or range(len(codes))
    columns, taken = {"image": np.array(names)}, {"image", *map(fold, ours)}
    for name, values in [*(described.columns.items() if described else ()), *about.items()]:
        while fold(name) in taken:  # As a measured age beside the code for age.
            name += "_column"
        taken.add(fold(name))
        columns[name] = values
    columns |= ours
    return [list(columns), *map(list, zip(*map(_cells, columns.values()), strict=True))]


def _out_of_fold(model: TrainedModel, dataset: Dataset, codes: np.ndarray) -> np.ndarray:
    """On the scale of the run's `codes`, which may be an earlier run's."""
    probe = fit_as_configured(model.member.config, dataset)[0]
    numbers = np.array([dataset.factor_names.index(name) for name in probe.factor_names])
    anew, apart = (
        np.pad(x, [(0, 0), (0, 1)], constant_values=1) for x in (probe.codes, probe.out_of_fold())
    )
    found = np.empty_like(codes)
    for k in set(model.owners):
        theirs, ours = np.append(numbers[list(probe.owners)] == k, True), np.equal(model.owners, k)
        found[:, ours] = apart[:, theirs] @ np.linalg.lstsq(anew[:, theirs], codes[:, ours])[0]
    return found


def _cells(column: np.ndarray) -> list[Cell]:
    """Empty where unknown, and 2023 and not 2023.0."""
    cells = zip(column.tolist(), is_filled(column), strict=True)
    return [
        None if not known else int(x) if isinstance(x, float) and x.is_integer() else x
        for x, known in cells
    ]
