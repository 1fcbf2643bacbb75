"""The driver of members that are fitted at once, and again whenever their data has changed."""

import dataclasses

from weak_disentangle import files
from weak_disentangle.engine.members import Member
from weak_disentangle.methods.base import Solution
from weak_disentangle.report.study import is_own
from weak_disentangle.runs import checkpoints, results
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.training import concluding, rescaling
from weak_disentangle.training.job import Job
from weak_disentangle.uses.model import Model


def solve(folder: RunFolder, job: Job, anew: bool) -> tuple[Job, dict[Member, Solution]]:
    """The job with each member's real number of codes, and the solutions that the folder lacks.

    It writes nothing, so a fit that fails leaves the earlier one whole.
    """
    recorded = {} if anew or not folder.exists() else {m["id"]: m for m in folder.read()["members"]}
    members, solutions = {member.id: member for member in job.members}, {}
    for member in job.fitted:
        assert member.method.solve
        if member.id in recorded and _is_whole(folder, member, job):
            solution, owners = None, recorded[member.id]["task"]["owners"]
        else:
            solution = member.method.solve(member.task, member.config, job.dataset)
            owners = solution.owners
        task = dataclasses.replace(member.task, owners=tuple(map(int, owners)))
        members[member.id] = dataclasses.replace(member, task=task)
        if solution:
            fitted = members[member.id]
            solutions[fitted] = rescaling.rescale(folder, job, fitted, solution, anew)
    return dataclasses.replace(job, members=list(members.values())), solutions


def _is_whole(folder: RunFolder, member: Member, job: Job) -> bool:
    place = folder.member(member.id)
    result = results.read_saved(place / "result.json")
    finished = "complete" in result and result.get("scale_like") == job.config["scale_like"]
    return finished and checkpoints.read_fit(place) is not None


def save(folder: RunFolder, job: Job, solutions: dict[Member, Solution]) -> None:
    dataset, step = job.dataset, checkpoints.FITTED_STEP
    for member, solution in solutions.items():
        place = folder.member(member.id)
        checkpoints.save_fit(place, solution.state)
        result = results.unscored("the method does not measure it", len(dataset.factor_names))
        result |= {"status": "finished", "step": step, "complete": True, "sets": []}
        result |= {"guarantees": None, "owners": list(member.task.owners), **solution.scores}
        model = Model(member, job.data_record, place, "finished", (step, solution.state))
        samples = not is_own(job.data_record)  # A user's own images are in the album.
        result |= concluding.conclude(model, dataset, job.inputs, result, place, samples)
        files.write_json(place / "result.json", result, durable=True)
