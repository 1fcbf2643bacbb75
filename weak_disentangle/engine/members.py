"""A member is one model of a run. A single run is a sweep of one."""

import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from weak_disentangle.methods.base import Config, Learner, Task
from weak_disentangle.methods.registry import get_method
from weak_disentangle.settings.fields import Fields, nest, resolve, run_wide, used_by
from weak_disentangle.theory.supervision import KINDS, Supervision

# Besides every float, these are numbers in a program, and no part of its shape.
_VALUES = ("seed", "model.head_bias", "model.pytorch_init", "supervision.budget")


@dataclasses.dataclass(frozen=True)
class Shape:
    """What members must have in common to share one compiled program."""

    task: Task
    fields: tuple[tuple[str, Any], ...]

    def __getitem__(self, name: str) -> Any:
        return dict(self.fields)[name]

    def config(self, values: Mapping[str, Any], precision: str) -> Config:
        return as_attributes({**dict(self.fields), **values, "precision": precision})

    def learner(self, values: Mapping[str, Any], precision: str) -> Learner:
        return get_method(self["method"]).build(self.task, self.config(values, precision))


@dataclasses.dataclass(frozen=True, eq=False)
class Member:
    id: str
    settings: Fields  # What the sweep sets for this member.
    fields: Fields  # Its whole config, less what is the same for the run.
    supervision: Supervision
    task: Task

    @property
    def seed(self) -> int:
        return self.fields["seed"]

    @functools.cached_property
    def values(self) -> dict[str, np.ndarray]:
        """The settings that a program is vmapped over."""
        types = {float: np.float32, int: np.int32, bool: np.bool_}
        values: dict[str, np.ndarray] = {
            name: np.asarray(value, types[type(value)])
            for name, value in self.fields.items()
            if isinstance(value, float) or name in _VALUES
        }
        ranked = np.isin(np.arange(self.task.factors), [i for (i,) in self.supervision.rank])
        return values | {"supervision.ranked": ranked}

    @functools.cached_property
    def shape(self) -> Shape:
        # The task already holds what the supervision means for shapes.
        fields = {
            name: value
            for name, value in self.fields.items()
            if name not in self.values and not name.startswith("supervision.")
        }
        return Shape(self.task, tuple(sorted(fields.items())))

    @property
    def config(self) -> Config:
        """The config with plain numbers, for code that runs outside the program."""
        return as_attributes(self.fields)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Member":
        # Fields that are newer than the run take their defaults.
        fields = own_fields(resolve({}) | saved["fields"])
        supervision, task = (
            {name: _tuples(value) for name, value in saved[part].items()}
            for part in ("supervision", "task")
        )
        return cls(saved["id"], saved["settings"], fields, Supervision(**supervision), Task(**task))


def own_fields(fields: Fields) -> Fields:
    """The fields that bear on one member: no run-wide ones, and no other method's options."""
    common, used = run_wide(), used_by({fields["method"]}, fields)
    return {name: value for name, value in used.items() if name not in common}


def member_id(description: str, settings: Fields, seed: int) -> str:
    """Readable, safe as a folder name, and a function of the member's own settings alone."""
    words = slug(f"{settings.get('method', '')} {description}")
    supervised = {f"supervision.{kind}" for kind in KINDS}
    rest = {name: value for name, value in settings.items() if name not in supervised}
    # Where the words lose something, such as 0+1 against 0/1, a digest tells members apart.
    exact = re.fullmatch(r"[a-z0-9_= ]{1,40}", description) and set(rest) <= {"method"}
    return f"{words}{'' if exact else '-' + digest([description, rest], 6)}-seed{seed}"


def slug(text: str, longest: int | None = 60) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:longest].strip("-")


def digest(value: Any, length: int) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def as_attributes(fields: Fields) -> Config:
    return _namespace(nest(fields))


def _namespace(nested: dict[str, Any]) -> SimpleNamespace:
    return SimpleNamespace(
        **{name: _namespace(v) if isinstance(v, dict) else v for name, v in nested.items()}
    )


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
