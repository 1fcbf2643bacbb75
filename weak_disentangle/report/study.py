"""A run's saved results, arranged by the experiments that the paper makes of them."""

import dataclasses
import functools
import itertools
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from weak_disentangle.report import paper, records
from weak_disentangle.report.records import PROPERTIES, Check, MemberScores, Property, Setting
from weak_disentangle.theory.supervision import KINDS, Supervision

# Appendix H's sweep. The paper's figures pool these, and so do ours. Other settings split them.
GRID = (
    "model.width",
    "model.extra_dense",
    "model.head_bias",
    "optimizer.multiplier",
    "model.pytorch_init",
)
# Each single-factor experiment: its name, and the score that it guarantees.
SINGLE: dict[str, tuple[str, Property]] = {
    "label": ("Restricted labeling", "consistency"),
    "share": ("Share pairing", "consistency"),
    "change": ("Change pairing", "restrictiveness"),
    "rank": ("Rank pairing", "consistency"),
    "intersection": ("Change pair intersection", "restrictiveness"),
}
FULL = {"none": "None", "share": "Share", "change": "Change", "rank": "Rank", "label": "Labels"}
_NO_SETTING = {"seed", *(f"supervision.{kind}" for kind in KINDS)}

Key = TypeVar("Key")
Item = TypeVar("Item")


@dataclasses.dataclass(frozen=True, eq=False)
class Entry:
    """One member: its config, and its part of scores.json."""

    id: str
    status: str
    step: int
    fields: dict[str, Setting]
    supervision: Supervision
    scores: MemberScores

    def value(self, kind: Property, factor: int) -> float | None:
        return self.scores[kind][factor]["value"]

    def metric(self, name: str) -> float | None:
        return self.scores["metrics"][name]["value"] if name in self.scores["metrics"] else None

    def describe(self, settings: Sequence[str]) -> str:
        return describe(self.fields, settings)

    @property
    def discrete(self) -> dict[str, str]:
        """For each metric that was also taken on the codes' discrete form, the name of that."""
        metrics = self.scores["metrics"]
        return {name: f"discrete_{name}" for name in metrics if f"discrete_{name}" in metrics}

    @property
    def checks(self) -> list[Check]:
        return self.scores["guarantees"]["checks"] if self.scores["guarantees"] else []

    @property
    def sound(self) -> bool:
        """Whether it has been scored, and has not diverged."""
        return self.status != "diverged" and self.step > 0

    @property
    def solved(self) -> bool:
        """Whether it was fitted at once, so that steps mean nothing for it."""
        return self.scores.get("complete", False) and "reached" not in self.scores

    @functools.cached_property
    def single(self) -> tuple[str, int] | None:
        """The single-factor experiment that it belongs to (or "both", of figure 12), and i."""
        given = self.scores["supervision"]
        sets = [factors for each in given.values() for factors in each]
        if sets and len(sets[0]) == 1 and all(factors == sets[0] for factors in sets):
            if len(given) == 1:
                return next(iter(given)), sets[0][0]
            if set(given) == {"share", "change"}:
                return "both", sets[0][0]
        if set(given) == {"change"} and len(sets) == 2 and min(map(len, sets)) > 1:
            common = set(sets[0]) & set(sets[1])
            return ("intersection", common.pop()) if len(common) == 1 else None
        return None

    @functools.cached_property
    def full(self) -> str | None:
        """The kind of supervision that it has on every factor, or "none"."""
        given, factors = self.scores["supervision"], range(len(self.scores["consistency"]))
        if len(given) != 1:
            return None if given else "none"
        ((kind, sets),) = given.items()
        return kind if sorted(sets) == [[i] for i in factors] else None


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    record: records.RunRecord
    entries: list[Entry]
    # Members with the very config of an entry: a sweep set an option that their method ignores.
    repeats: Sequence[Entry] = ()

    @classmethod
    def of(cls, record: records.RunRecord, scores: records.RunScores) -> "Study":
        fields = {member["id"]: member["fields"] for member in record["members"]}

        def entry(model: MemberScores) -> Entry:
            given = (tuple(map(tuple, model["supervision"].get(kind, ()))) for kind in KINDS)
            label, share, change, rank = given
            name, supervision = model["id"], Supervision(label, share, change, rank)
            return Entry(name, model["status"], model["step"], fields[name], supervision, model)

        everyone = [entry(model) for model in scores["models"] if model["id"] in fields]
        alike = group(everyone, lambda one: json.dumps(one.fields, sort_keys=True))
        entries = [max(same, key=lambda one: one.step) for same in alike.values()]
        kept = set(entries)
        return cls(record, entries, [one for one in everyone if one not in kept])

    @property
    def names(self) -> list[str]:
        return self.record["data"]["factor_names"]

    @property
    def judged(self) -> bool:
        return is_judged(self.record["data"], self.record["members"][0]["task"]["oracle"])

    @functools.cached_property
    def sound(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.sound]

    @functools.cached_property
    def metrics(self) -> list[str]:
        """Those that some member has a value for."""
        found = (m for e in self.sound for m in e.scores["metrics"] if e.metric(m) is not None)
        return list(dict.fromkeys(found))

    @functools.cached_property
    def varying(self) -> list[str]:
        """The settings in which members differ, besides seed and supervision."""
        swept = dict.fromkeys(name for e in self.entries for name in e.scores["settings"])
        return [
            name
            for name in swept
            if name not in _NO_SETTING
            and len({e.fields[name] for e in self.entries if name in e.fields}) > 1
        ]

    @functools.cached_property
    def measurable(self) -> dict[Property, list[int]]:
        """For c and for r, the factors on which some member has a score, if there are any."""
        found: dict[Property, list[int]] = {}
        for kind, i in itertools.product(PROPERTIES, range(len(self.names))):
            if any(entry.value(kind, i) is not None for entry in self.sound):
                found.setdefault(kind, []).append(i)
        return found

    def mean(self, entry: Entry, kind: Property) -> float | None:
        """Over the measurable factors. A collapsed code counts 0: dropping it would reward it."""
        values = [entry.value(kind, i) for i in self.measurable[kind]]
        return sum(defined(values)) / len(values) if defined(values) else None

    def variants(self) -> dict[str, "Study"]:
        """The members, split by the settings that the paper's figures must not pool."""
        names = [name for name in self.varying if name not in GRID]
        groups = group(self.entries, lambda entry: entry.describe(names))
        return {label: Study(self.record, entries) for label, entries in groups.items()}

    def supervised(self, kind: str, factor: int) -> list[Entry]:
        return [entry for entry in self.sound if entry.single == (kind, factor)]


def is_own(data: records.DataRecord) -> bool:
    """Whether the data is the user's: given by its path, and none of the paper's benchmarks."""
    return os.path.isabs(data["sources"]["data"] or "") and data["name"] not in paper.DATA


def is_judged(data: records.DataRecord, oracle: bool) -> bool:
    """Whether it comes with the user's lists of pairs or labels.

    An array with every factor of every image is trained as a benchmark is, on endless pairs.
    """
    source = (data["sources"]["data"] or "").lower()
    listed = not oracle or source.endswith((".csv", ".tsv", ".txt", ".tab"))
    return is_own(data) and bool(data["factor_names"]) and listed


def describe(fields: Mapping[str, Setting], settings: Sequence[str]) -> str:
    """Such as "guided, budget=100". A method's options apply to its own members only."""
    short = [name.partition(".")[2] or name for name in settings]
    words = []
    for name, brief in zip(settings, short, strict=True):
        if name in fields:
            plain = name.startswith(("model.", "optimizer.", "supervision."))
            label = brief if plain and short.count(brief) == 1 else name
            value = setting(fields[name])
            value = "unlimited" if (name, value) == ("supervision.budget", "0") else value
            words.append(value if name == "method" else f"{label}={value}")
    return ", ".join(words)


def setting(value: Setting) -> str:
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def group(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def defined(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]
