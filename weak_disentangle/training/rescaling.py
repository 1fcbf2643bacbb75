"""The scale of a fit's codes, against that of an earlier fit.

Codes have a mean of 0 and a deviation of 1 over a study's images, so more images move them all.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import linalg

from weak_disentangle.engine.members import Member
from weak_disentangle.errors import UserError, warn
from weak_disentangle.io import shell
from weak_disentangle.io.locations import identity
from weak_disentangle.io.text import fold
from weak_disentangle.methods.base import Solution
from weak_disentangle.runs import results
from weak_disentangle.runs.checkpoints import FITTED_STEP
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.runs.model import TrainedModel
from weak_disentangle.runs.saved import SavedRun
from weak_disentangle.training.job import Job

NOTICED = 0.03  # A change of the mean or the deviation, in deviations, from which it is told.
MOST_IMAGES = 2000
FEWEST_JUDGED = 20
AGREEING = 0.5  # The correlation below which two codes are not taken for one quantity.


class _EarlierRun(SavedRun[TrainedModel]):
    model_type = TrainedModel


class _Codes(NamedTuple):
    """One factor's codes of the same n images, by two fits."""

    k: int
    name: str
    columns: np.ndarray  # Among the new fit's codes.
    new: np.ndarray  # (n, codes)
    old: np.ndarray  # (n, its codes)


def check(job: Job) -> None:
    """Refuses a `scale_like` that cannot be met, before any work."""
    if not (like := job.config["scale_like"]):
        return
    if any(member.fields["method"] != "probe" for member in job.members):
        raise UserError("scale_like is for the method probe, which --config=photos has.")
    if not RunFolder(like).exists():
        raise UserError(f"scale_like is {like}, which is no run folder: it has no run.json.")


def rescale(
    folder: RunFolder, job: Job, member: Member, solution: Solution, anew: bool
) -> Solution:
    """The solution on the scale of the run that `scale_like` names. Without one, it says if the
    scale differs from that of the fit in `folder` that it replaces, and records by how much.

    `anew` is whether the data has changed since that fit.
    """
    like = job.config["scale_like"]
    if member.fields["method"] != "probe" or not (like or folder.exists()):
        return solution
    source = RunFolder(like) if like else folder
    try:
        run = _EarlierRun(source)
        earlier = run.model(member.id if member.id in (m.id for m in run.models) else None)
        new = TrainedModel(
            member, job.data_record, folder.path, "finished", (FITTED_STEP, solution.state)
        )
        factors, judged = _side_by_side(new, earlier, job)
    except UserError as error:
        if like:
            raise UserError(f"The scale of {like} cannot be kept. {error}") from None
        return solution
    if not like:
        return _told(solution, factors, judged, folder)
    if not anew and identity(source.path) == identity(folder.path):  # To undo the last refit's.
        lines = results.read_saved(earlier.folder / "result.json").get("rescaled", {})
        for slope, offset, one in ((*lines[x.name], x) for x in factors if x.name in lines):
            one.old[:] = (one.old - offset) / slope
    state, kept = dict(solution.state), set()
    for one in factors:
        if _keep(state, one._replace(new=one.new[judged], old=one.old[judged])):
            kept.add(one.k)
    for k in sorted(set(member.task.owners) - kept):
        warn(
            f"{job.dataset.factor_names[k]} has a scale of its own: {like} has no such factor, or "
            "codes for it that are too unlike the new ones."
        )
    return solution._replace(state=state, scores={**solution.scores, "scale_like": like})


def _side_by_side(
    new: TrainedModel, earlier: TrainedModel, job: Job
) -> tuple[list[_Codes], np.ndarray]:
    """The factors that both have, on some of the images; and which of those were judged."""
    dataset, count = job.dataset, job.dataset.images.count
    rows = np.sort(np.random.default_rng(0).permutation(count)[:MOST_IMAGES])
    judged = np.isin(rows, dataset.votes.images if dataset.votes else [])
    inputs = dataset.inputs.read(rows)
    if _reading(earlier.data) == _reading(new.data):
        old = earlier.apply("encode", inputs)
    elif dataset.paths:
        old = earlier.encode([dataset.paths[row] for row in rows])
    else:
        old = earlier.encode(dataset.images.read(rows))
    codes, keys, found = (
        new.apply("encode", inputs),
        list(map(fold, earlier.data["factor_names"])),
        [],
    )
    for k, name in enumerate(dataset.factor_names):
        ours = np.flatnonzero(np.equal(new.owners, k))
        if len(ours) and fold(name) in keys and keys.index(fold(name)) in earlier.owners:
            theirs = np.equal(earlier.owners, keys.index(fold(name)))
            found.append(_Codes(k, name, ours, codes[:, ours], old[:, theirs]))
    return found, judged | (judged.sum() < FEWEST_JUDGED)


def _reading(data: Mapping) -> list[object]:
    """What two runs must share for the inputs of one to serve the other."""
    recipe = data.get("features") or {}
    how = recipe.get("preprocessing", data["preprocessing"])
    return [
        how.get("shape"),
        how.get("fit"),
        *(recipe.get(x) for x in ("widths", "sha256", "file")),
    ]


def _line(new: np.ndarray, old: np.ndarray) -> tuple[float, float]:
    """The slope and the offset that give `old` (n, 1) the mean and the deviation of `new`."""
    slope = float(new.std() / old.std())
    return slope, float(new.mean() - slope * old.mean())


def _told(
    solution: Solution, factors: list[_Codes], judged: np.ndarray, folder: RunFolder
) -> Solution:
    lines = {}
    for one in factors:
        if (
            one.new.shape[1] == one.old.shape[1] == 1
            and one.new[judged].std() * one.old[judged].std()
        ):
            slope, offset = _line(one.new, one.old)
            if max(abs(slope - 1), abs(offset)) > NOTICED:
                lines[one.name] = _line(one.new[judged], one.old[judged])
    if lines:
        told = "; ".join(
            f"{name}: new = {slope:.2f} old {'-' if offset < 0 else '+'} {abs(offset):.2f}"
            for name, (slope, offset) in lines.items()
        )
        flag = shell.command(f"--config.scale_like={folder.name}", program="").strip()
        warn(
            f"This fit rescales the codes, which are standardised over the images that it has now "
            f"({told}). Do not mix them with earlier ones. To keep the earlier scale, run the "
            f"command again with {flag}"
        )
    return solution._replace(scores={**solution.scores, "rescaled": lines}) if lines else solution


def _keep(state: dict[str, np.ndarray], one: _Codes) -> bool:
    """Moves, turns and stretches a factor's codes in a probe's `state` to lie on the old ones."""
    # A category may now have more codes, or fewer. Further ones are left to lie where they will.
    count, shared = len(one.columns), min(len(one.columns), one.old.shape[1])
    target = np.pad(one.old[:, :shared], [(0, 0), (0, count - shared)])
    new, old = (x - x.mean(axis=0) for x in (one.new, target))
    turn, overlap = linalg.orthogonal_procrustes(new, old)
    sizes = np.linalg.norm(new @ turn[:, :shared]), np.linalg.norm(old)
    # A ranked code grows with its factor, so one that runs against the old one is never flipped.
    if overlap <= AGREEING * sizes[0] * sizes[1] or (count == 1 and turn.item() < 0):
        return False
    stretch = np.float32(sizes[1] / sizes[0])
    change = stretch * turn
    weights, offset, floor = (np.array(state[key]) for key in ("weights", "offset", "floor"))
    weights[:, one.columns] = weights[:, one.columns] @ change
    centred = offset[one.columns] - one.new.mean(axis=0)
    offset[one.columns] = centred @ change + target.mean(axis=0)
    floor[one.columns] = floor[one.columns] @ change**2
    root = f"root_{one.k:02}"
    state |= {"weights": weights, "offset": offset, "floor": floor, root: stretch * state[root]}
    return True
