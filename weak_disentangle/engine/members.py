"""A member is one model of a run. A single run is a sweep of one."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

import chex
import numpy as np

from weak_disentangle.methods.base import Config, Learner, Method, Task
from weak_disentangle.methods.registry import get_method
from weak_disentangle.networks.encoder import BODIES, MakeBody
from weak_disentangle.settings.fields import Fields, defaults_of, is_traced, nest, run_wide, used_by
from weak_disentangle.theory.supervision import Supervision

Values = dict[str, chex.Array]  # The fields that a program is vmapped over.


@dataclasses.dataclass(frozen=True)
class Shape:
    """What members must have in common to share one compiled program."""

    task: Task
    fields: tuple[tuple[str, Any], ...]
    # A method or an encoder that is registered anew, as in a notebook, is compiled anew.
    build: Callable[[Task, Config], Learner]
    body: MakeBody | None = None

    def __getitem__(self, name: str) -> Any:
        return dict(self.fields)[name]

    def config(self, values: Values, precision: str) -> Config:
        return as_attributes({**dict(self.fields), **values, "precision": precision})

    def learner(self, values: Values, precision: str) -> Learner:
        return self.build(self.task, self.config(values, precision))


@dataclasses.dataclass(frozen=True, eq=False)
class Member:
    id: str
    settings: Fields  # What the sweep sets for this member.
    fields: Fields  # Its whole config, less what is the same for the run.
    supervision: Supervision
    task: Task
    steps: int  # The run's, for a method's schedule. A later command may raise it.

    @property
    def seed(self) -> int:
        return self.fields["seed"]

    @property
    def method(self) -> Method:
        return get_method(self.fields["method"])

    @functools.cached_property
    def values(self) -> Values:
        types = {float: np.float32, int: np.int32, bool: np.bool_}
        values: Values = {
            name: np.asarray(value, types[type(value)])
            for name, value in self.fields.items()
            if is_traced(name, value)
        }
        ranked = np.isin(np.arange(self.task.factors), [i for (i,) in self.supervision.rank])
        matched = len(self.supervision.share + self.supervision.change)
        return values | {
            "steps": np.asarray(self.steps, np.int32),
            "supervision.ranked": ranked,
            "supervision.matched": np.asarray(matched, np.int32),
        }

    @functools.cached_property
    def shape(self) -> Shape:
        # The task already holds what the supervision means for shapes.
        fields = {
            name: value
            for name, value in self.fields.items()
            if name not in self.values and not name.startswith("supervision.")
        }
        body = BODIES.get(fields["model.encoder"])
        return Shape(self.task, tuple(sorted(fields.items())), self.method.build, body)

    @property
    def config(self) -> Config:
        """The config with plain numbers, for code that runs outside the program."""
        return as_attributes(self.fields | {"steps": self.steps})

    def to_json(self) -> Any:
        return {name: x for name, x in dataclasses.asdict(self).items() if name != "steps"}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], steps: int = 1) -> "Member":
        # Fields that are newer than the run take the defaults of the first edition.
        fields = own_fields(defaults_of({}) | saved["fields"])
        supervision, task = (
            {name: _tuples(value) for name, value in saved[part].items()}
            for part in ("supervision", "task")
        )
        described = Supervision(**supervision), Task(**task)
        return cls(saved["id"], saved["settings"], fields, *described, steps)


def own_fields(fields: Fields) -> Fields:
    """The fields that bear on one member: no run-wide ones, and no other method's options."""
    common, used = run_wide(), used_by({fields["method"]}, fields)
    return {name: value for name, value in used.items() if name not in common}


def as_attributes(fields: Fields) -> Config:
    return _namespace(nest(fields))


def _namespace(nested: dict[str, Any]) -> SimpleNamespace:
    return SimpleNamespace(
        **{name: _namespace(v) if isinstance(v, dict) else v for name, v in nested.items()}
    )


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
