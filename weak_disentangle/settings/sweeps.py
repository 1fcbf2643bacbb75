"""A sweep is a list of overrides, one per member."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from weak_disentangle.errors import UserError
from weak_disentangle.settings.fields import Fields, convert, resolve, run_wide
from weak_disentangle.theory.supervision import KINDS

MOST_MEMBERS = 10_000
PAPER_GRID: dict[str, tuple[Any, ...]] = {  # Appendix H.
    "model.width": (1, 2),
    "model.extra_dense": (False, True),
    "model.head_bias": (False, True),
    "optimizer.multiplier": (1.0, 2.0),
    "model.pytorch_init": (False, True),
}
# Words that stand for a factor, giving one member per factor.
_RELATIVE = {"each": 0, "next": 1, "previous": -1}


def product(*sweeps: Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]) -> list[Fields]:
    """Every combination of some sweeps.

    Args:
      sweeps: each a list of overrides, or a dict of values by field.

    Returns:
      The overrides of each member, for `config.sweep`.

    >>> product({"model.width": [1, 2]}, [{"method": "gan"}])
    [{'model.width': 1, 'method': 'gan'}, {'model.width': 2, 'method': 'gan'}]
    """
    axes: list[list[Mapping[str, Any]]] = []
    for sweep in sweeps:
        if isinstance(sweep, Mapping):
            axes += [[{name: value} for value in values] for name, values in sweep.items()]
        else:
            axes.append(list(sweep) or [{}])
    _check_count(math.prod(map(len, axes)))
    return [{k: v for part in parts for k, v in part.items()} for parts in itertools.product(*axes)]


def expand(given: Fields, factor_names: Sequence[str]) -> list[Fields]:
    """Each member's overrides of the flat config `given`: grid x sweep x `each` x seeds."""
    run = resolve(given)
    # A field of the grid that the user has set stays as set.
    free = {name: values for name, values in PAPER_GRID.items() if given.get(name) is None}
    members = []
    for entry in product(free if run["grid"] == "paper" else {}, run["sweep"]):
        if shared := sorted(run_wide() & set(entry)):
            fix = (
                "Use --sweep=data=A,B, or `train_study`"
                if shared == ["data"]
                else "Make a run for each value"
            )
            raise UserError(f"A config's sweep cannot vary {', '.join(shared)}. {fix}.")
        entry = {name: convert(name, value) for name, value in entry.items()}
        for by_factor in _each_factor(run | entry, factor_names):
            first = (run | entry)["seed"]
            members += [entry | by_factor | {"seed": first + n} for n in range(run["seeds"])]
            _check_count(len(members))
    return members


def is_sweep_of_factors(fields: Fields, names: Sequence[str]) -> bool:
    return any(_each_factor(fields, names))


def _each_factor(fields: Fields, names: Sequence[str]) -> Iterator[Fields]:
    words = {
        name: re.split(r"\s*([+/])\s*", fields[name].strip())
        for name in (f"supervision.{kind}" for kind in KINDS)
    }
    offsets = {word: offset for word, offset in _RELATIVE.items() if word not in names}
    relative = {name: parts for name, parts in words.items() if offsets.keys() & set(parts)}
    if not relative or not names:
        yield {}
        return
    for i in range(len(names)):
        meaning = {word: names[(i + offset) % len(names)] for word, offset in offsets.items()}
        yield {name: "".join(meaning.get(p, p) for p in parts) for name, parts in relative.items()}


def _check_count(count: int) -> None:
    if count > MOST_MEMBERS:
        raise UserError(f"A run holds at most {MOST_MEMBERS:,} members. Split this sweep.")
