"""Members that are fitted at once, and fitted again whenever their data has changed."""

import dataclasses

from weak_disentangle import files
from weak_disentangle.engine.checkpoints import Checkpoints
from weak_disentangle.engine.members import Member
from weak_disentangle.methods.base import Solution
from weak_disentangle.runs import results
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.runs.model import Model
from weak_disentangle.training import concluding
from weak_disentangle.training.job import Job

STEP = 1  # Of a solved member's one checkpoint.


def solve(folder: RunFolder, job: Job) -> tuple[Job, dict[str, Solution]]:
    """The solutions that the folder lacks, and the job with each member's real number of codes.

    It writes nothing, so a fit that fails leaves the earlier one whole.
    """
    current = _current_owners(folder, job)
    members, solutions = [], {}
    for member in job.members:
        if member.method.solve:
            if member.id not in current:
                solutions[member.id] = member.method.solve(member.task, member.config, job.dataset)
            owners = current.get(member.id) or solutions[member.id].owners
            task = dataclasses.replace(member.task, owners=tuple(map(int, owners)))
            member = dataclasses.replace(member, task=task)
        members.append(member)
    return (dataclasses.replace(job, members=members) if job.solves else job), solutions


def _current_owners(folder: RunFolder, job: Job) -> dict[str, list[int]]:
    """By id, for each member that was solved on the data as it is now."""
    if not job.solves or not folder.exists():
        return {}
    record = folder.read()
    if record["data"]["fingerprint"] != job.data_record["fingerprint"]:
        return {}
    return {
        member["id"]: member["task"]["owners"]
        for member in record["members"]
        if results.read_saved(folder.member(member["id"]) / "result.json").get("complete")
        and Checkpoints(folder.member(member["id"])).newest()
    }


def save(folder: RunFolder, job: Job, member: Member, solution: Solution) -> None:
    place, dataset = folder.member(member.id), job.dataset
    Checkpoints(place).save(STEP, solution.state)
    result = results.unscored("the method does not measure it", len(dataset.factor_names))
    result |= {"status": "finished", "step": STEP, "complete": True, "sets": [], "guarantees": None}
    result |= {"owners": list(member.task.owners), **solution.scores}
    model = Model(member, job.data_record, place, "finished", (STEP, solution.state))
    result |= concluding.conclude(model, dataset, job.inputs, result, place)
    files.write_json(place / "result.json", result)
