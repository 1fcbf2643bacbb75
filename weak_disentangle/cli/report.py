"""Turns a run, finished or not, into WORKDIR/report.html: one page that opens offline.

It says which guarantees were reached, and draws those of the paper's figures that the results
support. They are also saved in WORKDIR/figures/, as PNG and PDF with their numbers as CSV.
It needs neither the data nor an accelerator.
"""

import argparse
import concurrent.futures
import io
from typing import Any

import jax
from etils import epath
from PIL import Image

from weak_disentangle import files
from weak_disentangle.cli import options
from weak_disentangle.engine.curves import read_curves
from weak_disentangle.engine.members import Member
from weak_disentangle.errors import UserError, warn
from weak_disentangle.methods.registry import METHODS, get_method
from weak_disentangle.report import curves, traversals, verdict
from weak_disentangle.report.build import write_report
from weak_disentangle.report.choice import choose
from weak_disentangle.report.page import Chosen
from weak_disentangle.report.study import Entry, Study
from weak_disentangle.run import scoring
from weak_disentangle.run.folder import RunFolder
from weak_disentangle.run.saved import Run

MOST_PICTURE_BYTES = 3_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser, needs_data=False)
    text = "the member to show in full (default: the best, as chosen without labels)"
    parser.add_argument("--member", metavar="ID", help=text)


def run(args: argparse.Namespace) -> None:
    # Training may be using the accelerator, and JAX would claim most of its memory.
    jax.config.update("jax_platforms", "cpu")
    loaded = options.load_run(args)
    folder = RunFolder(args.workdir)
    record, scores = folder.read(), loaded.scores
    _add_predictions(record, scores)
    study = Study.of(record, scores)
    entry, why = choose(study, args.member, files.read_derived(folder.path / "selection.json"))
    members = folder.path / "members"
    frames, notes = _traversals(loaded, entry)
    pictures, unshown = _pictures(members / entry.id, skip="traversals.png" if frames else "")
    if entry.status == "running" and not pictures:
        notes.append("Its samples, beside real images, appear here once it has finished.")
    with concurrent.futures.ThreadPoolExecutor(16 if files.is_remote(members) else 1) as pool:
        ids = [member.id for member in study.entries]
        found = pool.map(lambda name: curves.series(read_curves(members / name)), ids)
        series = dict(zip(ids, found, strict=True))
    chosen = Chosen(entry, why, pictures, frames, notes + unshown)
    written = write_report(folder.path, study, chosen, series)
    print(verdict.judge(study).headline)
    print(f"Member:  {entry.id}")
    if written:
        print(f"Figures: {epath.Path(folder.name) / 'figures'}")
    print(f"Report:  {epath.Path(folder.name) / 'report.html'}")


def _add_predictions(record: dict[str, Any], scores: dict[str, Any]) -> None:
    """A member that diverged or is still waiting has guarantees too, though no scores for them."""
    names, nuisance = tuple(scores["factors"]), record["data"]["nuisance"]
    saved = {member["id"]: member for member in record["members"]}
    judged = [model["guarantees"] for model in scores["models"] if model["guarantees"]]
    threshold = judged[0]["threshold"] if judged else scoring.THRESHOLD
    for model in scores["models"]:
        if model["guarantees"] or model["method"] not in METHODS or model["id"] not in saved:
            continue
        promised = scoring.guaranteed(Member.from_json(saved[model["id"]]), names, nuisance)
        if promised is not None:
            unknown = dict.fromkeys(("value", "untrained", "reached"))
            checks = [{"score": k, "factor": i, **unknown} for k in promised for i in promised[k]]
            model["guarantees"] = {"threshold": threshold, "checks": checks}


def _traversals(loaded: Run, entry: Entry) -> tuple[list[traversals.Traversal], list[str]]:
    """The member's generated frames, and what the page should say of any that are missing."""
    missing = "There are no sliders and no animation."
    if not entry.sound:
        why = "diverged" if entry.status == "diverged" else "has no checkpoint yet"
        return [], [f"{missing} It {why}."]
    try:
        model, method = loaded.model(entry.id), get_method(entry.fields["method"])
        if method.show:  # Its own pictures replace traversals: its prior need not be normal.
            return [], []
        if not model.can_generate:
            return [], [f"{missing} The method {entry.fields['method']} learns no generator."]
        names = list(model.code_names)
        if not method.aligned:
            owners = entry.scores.get("owners") or [-1] * len(names)
            names = [
                f"code {i}" + (f" ({loaded.factor_names[k]})" if k >= 0 else "")
                for i, k in enumerate(owners)
            ]
        names += [f"nuisance {i}" for i in range(len(model.latent_owners) - len(names))]
        frames = traversals.traverse(model.generate, names)
    except Exception as error:  # A plugin's code may raise anything, and the scores still stand.
        note = f"{missing} {error if isinstance(error, UserError) else repr(error)}"
        warn(note)
        return [], [note]
    cut = f"Only the first {len(frames)} of its {len(names)} latents are shown."
    return frames, [cut] * (len(frames) < len(names))


def _pictures(member: epath.Path, skip: str) -> tuple[dict[str, bytes], list[str]]:
    pictures, notes, room = {}, [], MOST_PICTURE_BYTES
    for path in sorted(member.glob("*.png")) if member.exists() else ():
        if path.name == skip:
            continue
        if path.stat().length > room:
            notes.append(f"{path.name} is too large for the page. It is in the member's folder.")
            continue
        try:
            content = path.read_bytes()
            Image.open(io.BytesIO(content), formats=["PNG"]).verify()
        except (OSError, SyntaxError, Image.DecompressionBombError):
            notes.append(f"{path.name} is damaged, and is left out.")
            continue
        pictures[path.name], room = content, room - len(content)
    return pictures, notes
