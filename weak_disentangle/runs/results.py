"""scores.json and scores.csv, gathered from each member's own results.

Training writes a member's result.json and evaluation its evaluation.json, so the two can run at
once, and neither undoes the other's work.
"""

import concurrent.futures
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from weak_disentangle import files
from weak_disentangle.errors import UserError
from weak_disentangle.report.records import PROPERTIES, MemberRecord, MemberScores, RunScores
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.scores.display import Scores
from weak_disentangle.scores.score import undefined
from weak_disentangle.theory.supervision import KINDS, format_sets

FORMAT = 1  # Of scores.json.
Result = dict[str, Any]  # The part of `MemberScores` that training or evaluation has found.
COURSE = ("status", "reached", "complete", "fell")  # What training alone can say.


def read_saved(path: Path, strict: bool = False) -> Result:
    """A result.json or an evaluation.json. It can be made again, so a damaged one is as none."""
    found = files.read_derived(path)
    needed = {"step", "status"} if path.name == "result.json" else {"step"}
    if isinstance(found, dict) and found.get("status") != "diverged":
        needed |= {*PROPERTIES, "metrics"}
    if isinstance(found, dict) and needed <= found.keys():
        return found
    if strict and path.exists():
        raise UserError(f"{path} is damaged. Delete it, then run `train` or `evaluate` again.")
    return {}


def read_result(member_folder: Path, steps: int, strict: bool = False) -> Result:
    """The member's status and step, with the fullest scores that are current."""
    result = read_saved(member_folder / "result.json", strict) or {"status": "running", "step": 0}
    evaluation = read_saved(member_folder / "evaluation.json", strict)
    if result["status"] != "diverged" and evaluation and evaluation["step"] >= result["step"]:
        course = {key: result[key] for key in COURSE if key in result}
        result = course | evaluation
    if result["status"] == "finished" and not is_finished(result, steps):
        result["status"] = "running"  # `steps` has been raised since.
    return result


def is_finished(result: Result, steps: int) -> bool:
    """`step` is that of the scored weights. The best may be from before the step `reached`."""
    if result.get("status") != "finished":
        return False
    reached = result.get("reached") or result["step"]
    return "complete" in result or reached >= steps


def unscored(why: object, factors: int) -> Result:
    nothing = [undefined(why)] * factors
    return {"consistency": nothing, "restrictiveness": nothing, "metrics": {}}


def describe_fall(fell: Mapping[str, float]) -> str:
    return (
        f"its score on held-out images fell from {fell['best']:.2f} at step {fell['best_step']:,} "
        f"to {fell['last']:.2f}, so it is memorising its pairs. --config.keep=best keeps the best."
    )


def gather(folder: RunFolder, strict: bool = False) -> RunScores:
    """The content of scores.json. If `strict`, a damaged result is refused."""
    record = folder.read()
    names = record["data"]["factor_names"]

    def entry(member: MemberRecord) -> Any:
        result = read_result(folder.member(member["id"]), record["config"]["steps"], strict)
        fields, diverged = member["fields"], result["status"] == "diverged"
        why = f"it diverged at step {result['step']}" if diverged else "it has not been scored yet"
        supervision = {kind: member["supervision"][kind] for kind in KINDS}
        return {
            "id": member["id"],
            "seed": fields["seed"],
            "settings": member["settings"],
            "method": fields["method"],
            "supervision": {kind: sets for kind, sets in supervision.items() if sets},
            "status": result["status"],
            "step": result["step"],
            **unscored(why, len(names)),
            "guarantees": None,
        } | result

    with concurrent.futures.ThreadPoolExecutor(16) as pool:  # A bucket answers slowly.
        models = list(pool.map(entry, record["members"]))
    return cast(RunScores, Scores({"format": FORMAT, "factors": names, "models": models}))


def publish(folder: RunFolder) -> RunScores:
    scores = gather(folder)
    files.write_json(folder.path / "scores.json", scores)
    rows = [_row(model, scores["factors"]) for model in scores["models"]]
    header = list(dict.fromkeys(name for row in rows for name in row))
    files.write_csv(folder.path / "scores.csv", header, ([r.get(h) for h in header] for r in rows))
    return scores


def _row(model: MemberScores, names: list[str]) -> dict[str, object]:
    row = {name: model.get(name) for name in ("id", "seed", "status", "step", "method")}
    for kind in KINDS:
        row[f"supervision.{kind}"] = format_sets(
            map(tuple, model["supervision"].get(kind, ())), names
        )
    row |= model["settings"]
    scores = {f"{kind}.{n}": model[kind][i] for kind in PROPERTIES for i, n in enumerate(names)}
    for name, score in (scores | model["metrics"]).items():
        row |= {name: score["value"], f"{name}.low": score["low"], f"{name}.high": score["high"]}
    return row
