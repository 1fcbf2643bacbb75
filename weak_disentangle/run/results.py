"""scores.json and scores.csv, gathered from each member's own results.

Training writes a member's result.json and evaluation its evaluation.json, so the two can run at
once, and neither undoes the other's work.
"""

import concurrent.futures
from typing import Any

from etils import epath

from weak_disentangle import files
from weak_disentangle.run.folder import FORMAT, RunFolder
from weak_disentangle.run.scoring import PROPERTIES, Scores
from weak_disentangle.scores.score import undefined
from weak_disentangle.theory.supervision import KINDS, format_sets


def read_result(member_folder: epath.Path, steps: int) -> Scores:
    """The member's status and step, with the fullest scores that are current."""
    result = files.read_derived(member_folder / "result.json") or {"status": "running", "step": 0}
    evaluation = files.read_derived(member_folder / "evaluation.json")
    if result["status"] != "diverged" and evaluation and evaluation["step"] >= result["step"]:
        result = {"status": result["status"]} | evaluation
    if result["status"] == "finished" and result["step"] < steps:
        result["status"] = "running"  # `steps` has been raised since.
    return result


def gather(folder: RunFolder) -> dict[str, Any]:
    """The content of scores.json."""
    record = folder.read()
    names = record["data"]["factor_names"]

    def entry(member: dict[str, Any]) -> dict[str, Any]:
        result = read_result(folder.path / "members" / member["id"], record["config"]["steps"])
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
            **{kind: [undefined(why)] * len(names) for kind in PROPERTIES},
            "metrics": {},
            "guarantees": None,
        } | result

    with concurrent.futures.ThreadPoolExecutor(16) as pool:  # A bucket answers slowly.
        models = list(pool.map(entry, record["members"]))
    return {"format": FORMAT, "factors": names, "models": models}


def publish(folder: RunFolder) -> dict[str, Any]:
    scores = gather(folder)
    files.write_json(folder.path / "scores.json", scores)
    rows = [_row(model, scores["factors"]) for model in scores["models"]]
    header = list(dict.fromkeys(name for row in rows for name in row))
    files.write_csv(folder.path / "scores.csv", header, ([r.get(h) for h in header] for r in rows))
    return scores


def _row(model: dict[str, Any], names: list[str]) -> dict[str, Any]:
    row = {name: model[name] for name in ("id", "seed", "status", "step", "method")}
    for kind in KINDS:
        row[f"supervision.{kind}"] = format_sets(
            map(tuple, model["supervision"].get(kind, ())), names
        )
    row |= model["settings"]
    scores = {f"{kind}.{n}": model[kind][i] for kind in PROPERTIES for i, n in enumerate(names)}
    for name, score in (scores | model["metrics"]).items():
        row |= {name: score["value"], f"{name}.low": score["low"], f"{name}.high": score["high"]}
    return row
