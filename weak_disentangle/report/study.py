"""A run's saved results, arranged by the experiments that the paper makes of them."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from weak_disentangle.theory.supervision import KINDS, Supervision

PROPERTIES = ("consistency", "restrictiveness")
# Appendix H's sweep. The paper's figures pool these, and so do ours. Other settings split them.
GRID = (
    "model.width",
    "model.extra_dense",
    "model.head_bias",
    "optimizer.multiplier",
    "model.pytorch_init",
)
# Each single-factor experiment: its name, and the score that it guarantees.
SINGLE = {
    "label": ("Restricted labeling", "consistency"),
    "share": ("Share pairing", "consistency"),
    "change": ("Change pairing", "restrictiveness"),
    "rank": ("Rank pairing", "consistency"),
    "intersection": ("Change pair intersection", "restrictiveness"),
}
FULL = {"none": "None", "share": "Share", "change": "Change", "rank": "Rank", "label": "Labels"}
_NO_SETTING = {"seed", *(f"supervision.{kind}" for kind in KINDS)}

Key = TypeVar("Key")


@dataclasses.dataclass(frozen=True, eq=False)
class Entry:
    """One member."""

    id: str
    status: str
    step: int
    fields: dict[str, Any]  # Its config.
    supervision: Supervision
    scores: dict[str, Any]  # Its part of scores.json.

    def value(self, kind: str, factor: int) -> float | None:
        return self.scores[kind][factor]["value"]

    def metric(self, name: str) -> float | None:
        return self.scores["metrics"].get(name, {}).get("value")

    @property
    def checks(self) -> list[dict[str, Any]]:
        return (self.scores["guarantees"] or {}).get("checks", [])

    @property
    def sound(self) -> bool:
        """Whether it has been scored, and has not diverged."""
        return self.status != "diverged" and self.step > 0

    @functools.cached_property
    def single(self) -> tuple[str, int] | None:
        """The single-factor experiment that it belongs to (or "both", of figure 12), and i."""
        given = self._given
        sets = [factors for each in given.values() for factors in each]
        if len(set(sets)) == 1 and len(sets[0]) == 1:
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
        everything = [(i,) for i in range(len(self.scores["consistency"]))]
        if len(self._given) != 1:
            return None if self._given else "none"
        ((kind, sets),) = self._given.items()
        labelled = kind == "label" and sorted({(i,) for s in sets for i in s}) == everything
        return kind if labelled or sorted(sets) == everything else None

    @property
    def _given(self) -> dict[str, tuple[tuple[int, ...], ...]]:
        return {kind: sets for kind in KINDS if (sets := getattr(self.supervision, kind))}


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    record: dict[str, Any]  # run.json.
    entries: list[Entry]

    @classmethod
    def of(cls, record: dict[str, Any], scores: dict[str, Any]) -> "Study":
        """From the contents of run.json and scores.json."""
        fields = {member["id"]: member["fields"] for member in record["members"]}

        def entry(model: dict[str, Any]) -> Entry:
            sets: Any = {kind: tuple(map(tuple, x)) for kind, x in model["supervision"].items()}
            name, status, step = model["id"], model["status"], model["step"]
            return Entry(name, status, step, fields[name], Supervision(**sets), model)

        return cls(record, [entry(model) for model in scores["models"] if model["id"] in fields])

    @property
    def names(self) -> list[str]:
        return self.record["data"]["factor_names"]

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
    def measurable(self) -> dict[str, list[int]]:
        """For c and for r, the factors on which some member has a score."""
        factors = range(len(self.names))
        return {
            kind: [i for i in factors if any(e.value(kind, i) is not None for e in self.sound)]
            for kind in PROPERTIES
        }

    def mean(self, entry: Entry, kind: str) -> float | None:
        """Over the measurable factors. A collapsed code counts 0: dropping it would reward it."""
        values = [entry.value(kind, i) for i in self.measurable[kind]]
        return sum(defined(values)) / len(values) if defined(values) else None

    def variants(self) -> dict[str, "Study"]:
        """The members, split by the settings that the paper's figures must not pool."""
        names = [name for name in self.varying if name not in GRID]
        groups = group(self.entries, lambda entry: describe(entry, names))
        return {label: Study(self.record, entries) for label, entries in groups.items()}

    def where(self, keep: Callable[[Entry], bool]) -> "Study":
        return Study(self.record, [entry for entry in self.entries if keep(entry)])

    def supervised(self, kind: str, factor: int) -> list[Entry]:
        return [entry for entry in self.sound if entry.single == (kind, factor)]


def describe(entry: Entry, settings: Sequence[str]) -> str:
    """Such as "guided, budget=100". A method's options apply to its own members only."""
    short = [name.partition(".")[2] or name for name in settings]
    words = []
    for name, brief in zip(settings, short, strict=True):
        if name in entry.fields:
            plain = name.startswith(("model.", "optimizer.", "supervision."))
            label = brief if plain and short.count(brief) == 1 else name
            value = setting(entry.fields[name])
            value = "unlimited" if (name, value) == ("supervision.budget", "0") else value
            words.append(value if name == "method" else f"{label}={value}")
    return ", ".join(words)


def setting(value: Any) -> str:
    if isinstance(value, bool) or value is None:
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def group(entries: Iterable[Entry], key: Callable[[Entry], Key]) -> dict[Key, list[Entry]]:
    groups: dict[Key, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(key(entry), []).append(entry)
    return groups


def defined(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]
