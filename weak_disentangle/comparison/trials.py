"""A trial is one seed of one setting: a member of a run, or an outside encoder's saved scores."""

import dataclasses
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from weak_disentangle.probe.record import Tests
from weak_disentangle.report.records import Setting
from weak_disentangle.report.study import Study
from weak_disentangle.scores.display import tidy
from weak_disentangle.scores.protocol import ProtocolRecord
from weak_disentangle.scores.score import Score
from weak_disentangle.theory.supervision import KINDS

# The same for all members of a run, and so not among their own fields.
_RUN_WIDE = ("image_size", "steps", "held_out", "fit", "factors", "backbone", "features")
_NO_SETTING = {"seed", *(f"supervision.{kind}" for kind in KINDS)}
_DISTANCES = (("premise", "distance"), ("pairing", "pairing"))  # A column's name, and its key.


@dataclasses.dataclass(frozen=True, eq=False)
class Trial:
    source: str  # The folder or file, as the user wrote it.
    data: str  # The data set's name.
    method: str  # With its supervision, or else the name of an outside encoder.
    status: str  # "finished", "diverged" or "running"
    scores: dict[str, Score]  # By column, as in scores.csv: "mig", "consistency.size".
    factors: Sequence[str]
    codes: int
    protocols: list[ProtocolRecord]  # Those of its scores. The first release recorded none.
    fields: dict[str, Setting]  # All else that makes its setting. Seeds agree in these.
    swept: frozenset[str] = frozenset()
    seed: int | None = None  # An outside encoder's is unknown.
    data_path: str | None = None
    version: str = ""  # The data's fingerprint.
    member: str | None = None  # Its id in its run.
    steps: int | None = None  # Those that it trained for.
    cpu_seconds: float | None = None
    trend: str | None = None  # How its scores were going when it ended.
    tests: Mapping[str, Tests] = dataclasses.field(default_factory=dict)  # By factor.
    # Its scores as training left them. `evaluate` changes the others, and so cannot hide a copy.
    as_trained: Callable[[], object] = lambda: None

    def setting(self) -> str:
        """Equal for the seeds of one setting on one data set."""
        return json.dumps([self.data, self.version, self.method, self.fields], sort_keys=True)


def of_run(source: str, study: Study) -> Iterator[Trial]:
    data, config = study.record["data"], study.record["config"]
    run_wide = {name: config.get(name) for name in _RUN_WIDE}
    tasks = {member["id"]: member["task"] for member in study.record["members"]}
    plugins = study.record.get("plugins", {})
    # A member from before a field existed has the value that its run now records.
    known: dict[str, dict[str, Setting]] = {}
    for entry in study.entries:
        known.setdefault(entry.scores["method"], {}).update(
            {k: config.get(k) for k in entry.fields}
        )
    for entry in study.entries:
        result, supervision = entry.scores, entry.supervision.describe(study.names)
        fields = run_wide | known[result["method"]] | entry.fields
        own = result["method"], f"the encoder {fields.get('model.encoder')}"
        if used := [plugins[name]["sha256"][:8] for name in own if name in plugins]:
            fields["plugin"] = "+".join(dict.fromkeys(used))  # Two versions are two methods.
        if entry.solved:
            fields["steps"] = None
        if data.get("features"):  # The encoder reads those, and not the small images.
            fields["image_size"] = None
        yield Trial(
            source,
            data["name"],
            result["method"] if supervision == "none" else f"{result['method']}, {supervision}",
            entry.status,
            _by_column(result, study.names),
            study.names,
            codes=len(result.get("owners") or tasks[entry.id]["owners"]),
            protocols=_protocols(result, study.names),
            fields={k: v for k, v in fields.items() if k not in _NO_SETTING and k != "method"},
            swept=frozenset(result["settings"]),
            seed=result["seed"],
            data_path=data["sources"].get("data"),
            version=data["fingerprint"],
            member=entry.id,
            steps=None if entry.solved else result.get("reached", entry.step),
            trend=result.get("trend"),
            tests={one["name"]: one["tests"] for one in _verdicts(result) if "tests" in one},
        )


def of_encoder(source: str, name: str, result: Mapping[str, Any]) -> Trial:
    """From what `score_encoder` or `score_codes` returned."""
    names, codes = result["factors"], len(result.get("owners", ()))
    return Trial(
        source,
        result.get("data") or f"unnamed ({', '.join(names)})",
        name,
        "finished",
        _by_column(result, names),
        names,
        codes=codes,
        protocols=_protocols(result, names),
        fields={"image_size": result.get("image_size"), "codes": codes},
    )


def _verdicts(result: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return (result.get("verdict") or {}).get("factors", [])


def _by_column(result: Mapping[str, Any], names: Sequence[str]) -> dict[str, Score]:
    scores = {f"{name}.{factor}" if factor else name: x for name, factor, x in tidy(result, names)}
    if premise := result.get("premise"):
        scores |= {f"{name}_distance": premise[key] for name, key in _DISTANCES if premise[key]}
    for name, score in scores.items():
        if score["value"] is not None and not math.isfinite(score["value"]):
            raise ValueError(f"{name} is {score['value']}")
    return scores


def _protocols(result: Mapping[str, Any], names: Sequence[str]) -> list[ProtocolRecord]:
    """A score that an earlier `evaluate` took keeps the protocol that it was taken under."""
    older = [one.score.get("protocol") for one in tidy(result, names)]
    return [record for record in (result.get("protocol"), *older) if record]
