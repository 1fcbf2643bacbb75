"""A member's pictures, saved when its training ends, and the report that is made from a run."""

import concurrent.futures
import contextlib
import dataclasses
import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from etils import epath

from weak_disentangle import files
from weak_disentangle.data.dataset import Dataset
from weak_disentangle.engine.curves import read_curves
from weak_disentangle.engine.members import Member
from weak_disentangle.errors import UserError, warn
from weak_disentangle.methods.hooks import Inputs, Picture, hooks_of
from weak_disentangle.methods.probe import verdict
from weak_disentangle.methods.registry import METHODS
from weak_disentangle.report import album, build, curves, page, pictures, traversals
from weak_disentangle.report.choice import choose
from weak_disentangle.report.drawing import MOST_PANELS
from weak_disentangle.report.records import PROPERTIES, Check, RunRecord, RunScores
from weak_disentangle.report.study import Entry, Study, is_judged, is_own
from weak_disentangle.run import editing, scoring
from weak_disentangle.run.model import Model
from weak_disentangle.run.results import Result
from weak_disentangle.scores.truth import truth_of

if TYPE_CHECKING:
    from weak_disentangle.run.saved import Run

_ROWS_AT_ONCE = 2048
_NO_ALBUM = (
    "This member saved none of your images, and its data or its weights could not be read. If the "
    "data has moved, run the report again with --data."
)


class Report(NamedTuple):
    path: epath.Path  # Of report.html.
    headline: str
    member: str  # The one that the page shows in full.
    figures: list[str]  # The files in figures/, beside the page.


def report(run: "Run", member: str | None = None) -> Report:
    """As `Run.report`."""
    folder, record, scores = run.folder, run.folder.read(), run.scores
    study = Study.of(record, scores)
    if study.judged:  # The theorem is about endless exact supervision, which these lists are not.
        for model in scores["models"]:
            model["guarantees"] = None
    else:
        _add_predictions(record, scores)
    entry, why = choose(study, member, files.read_derived(folder.path / "selection.json"))
    images, missing = _album(run, entry, remake=study.judged and entry.sound)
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
    figures = build.write_report(folder.path, study, chosen, series)
    headline = page.headline(study, chosen)
    return Report(epath.Path(folder.name) / "report.html", headline, entry.id, figures)


def conclude(
    model: Model, dataset: Dataset, inputs: Inputs, scores: Result, folder: epath.Path
) -> Result:
    """Saves a finished member's pictures. Returns the verdict, if a user's judgements give one."""
    own = hooks_of(model.method).show
    drawn = own(model, dataset, inputs) if own else _samples_and_traversals(model, dataset)
    if model.can_infer and dataset.factor_names and dataset.features is None and not own:
        matched = dataclasses.replace(model, matched=tuple(scores.get("owners", model.owners)))
        drawn["edits.png"] = _edits(matched, dataset)
    for name, one in drawn.items():
        files.write_bytes(folder / name, one if isinstance(one, bytes) else pictures.sheet(one))
    if own or not is_own(model.data):
        return {}
    made = _make_album(model, dataset, scores)
    files.write_json(folder / "album.json", made)
    return {"verdict": made["verdict"]} if made["verdict"] else {}


def _make_album(model: Model, dataset: Dataset, scores: Mapping[str, Any]) -> album.Album:
    owners, found = scores.get("owners") or model.owners, scores.get("verdict")
    if model.member.fields["keep"] == "best":  # The other held-out images chose these weights.
        unseen = np.isin(np.arange(dataset.images.count), truth_of(dataset, "reporting").table.rows)
        dataset = dataclasses.replace(dataset, held_out=unseen)
    rows, among = album.candidates(dataset)
    if not found and is_judged(model.data, dataset.is_oracle):
        everything = _codes(model, dataset, np.arange(dataset.images.count))
        found, codes = verdict.of_codes(dataset, everything, owners), everything[rows]
    else:
        codes = _codes(model, dataset, rows)
    categories = {x["name"] for x in (found["factors"] if found else ()) if x["kind"] == "category"}
    arrangements = []
    for k, name in enumerate(dataset.factor_names[: album.MOST_FACTORS]):
        own = codes[:, np.equal(owners, k)]
        if own.shape[1] == 1 and name not in categories:
            arrangements.append(album.in_order(name, own[:, 0], rows))
        elif own.size:
            arrangements.append(album.in_groups(name, own, rows))
    if not dataset.factor_names:
        each = zip(model.code_names[: album.MOST_FACTORS], codes.T, strict=False)
        arrangements = [album.in_order(name, code, rows) for name, code in each]
    return album.Album(
        format=album.FORMAT,
        step=model.step,
        fingerprint=model.data["fingerprint"],
        among=among,
        arrangements=arrangements,
        verdict=found,
        images=album.thumbnails(dataset, arrangements, found),
    )


def _codes(model: Model, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    parts = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
    return np.concatenate([model.apply("encode", dataset.inputs.read(part)) for part in parts])


def _album(run: "Run", entry: Entry, remake: bool) -> tuple[album.Album | None, list[str]]:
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
        if hooks_of(model.method).show:
            return None, []
        made = _make_album(model, run.dataset, entry.scores)
    except (UserError, OSError) as error:
        warn(f"The report has none of your images. {error}")
        return None, [_NO_ALBUM]
    if entry.status == "finished":
        with contextlib.suppress(OSError):  # It can be made again.
            files.write_json(path, made)
    return made, notes


def _samples_and_traversals(model: Model, dataset: Dataset) -> dict[str, Picture]:
    rng, grid = np.random.default_rng(0), (pictures.ROWS, pictures.COLUMNS)
    count, shape = grid[0] * grid[1], (*grid, *dataset.images.shape)
    real = dataset.images.read(rng.integers(dataset.images.count, size=count), rng).reshape(shape)
    if not model.can_generate:
        return {"samples.png": [("real", real)]}
    names = _latent_names(model)
    fake = model.generate(rng.standard_normal((count, len(names)))).reshape(shape)
    return {
        "samples.png": [("real", real), ("generated", fake)],
        "traversals.png": list(traversals.traverse(model.generate, names, pictures.COLUMNS)),
    }


def _edits(model: Model, dataset: Dataset) -> Picture:
    """Real images, unseen ones if there are any, with each factor taken from one other image."""
    rng, names = np.random.default_rng(0), dataset.factor_names[:MOST_PANELS]
    rows = rng.choice(dataset.split_rows(held_out=True), pictures.COLUMNS - 1 + len(names))
    real, others = np.split(dataset.images.read(rows, rng), [pictures.COLUMNS - 1])
    blank = np.ones_like(real[:1])
    lines = [("real", blank, real), ("reconstructed", blank, model.reconstruct(real))]
    for k, (name, other) in enumerate(zip(names, others[:, None], strict=True)):
        if k in model.matched_owners:
            edited = np.concatenate(list(editing.edit(model, real, name, None, other)[1]))
            lines.append((f"with the {name} of the image on the left", other, edited))
    return [(title, np.concatenate([first, rest])[None]) for title, first, rest in lines]


def _latent_names(model: Model, matched: list[int] | None = None) -> list[str]:
    """`matched` is the factor that scoring found for each code, or -1."""
    names, factors = list(model.code_names), model.data["factor_names"]
    if not model.method.aligned:
        found = enumerate(matched or [-1] * len(names))
        names = [f"code {i} ({factors[k]})" if k >= 0 else f"code {i}" for i, k in found]
    return names + [f"nuisance {i}" for i in range(len(model.latent_owners) - len(names))]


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


def _traversals(run: "Run", entry: Entry) -> tuple[list[traversals.Traversal], list[str]]:
    """The member's generated frames, and what the page should say of any that are missing."""
    missing = "There are no sliders and no animation."
    if not entry.sound:
        why = "diverged" if entry.status == "diverged" else "has no checkpoint yet"
        return [], [f"{missing} It {why}."]
    try:
        model = run.model(entry.id)
        if hooks_of(model.method).show:
            return [], []  # Its own pictures replace traversals: its prior need not be normal.
        if not model.can_generate:
            return [], [f"{missing} The method {entry.fields['method']} learns no generator."]
        names = _latent_names(model, entry.scores.get("owners"))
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
