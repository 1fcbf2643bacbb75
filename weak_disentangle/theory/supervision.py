"""Which sets of factors are supervised in which way, and how users write that down."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from weak_disentangle.errors import UserError, unknown

if TYPE_CHECKING:
    import numpy as np

FactorSet = tuple[int, ...]  # The paper's index set I, sorted.
MAX_FACTORS = 64
KINDS = ("label", "share", "change", "rank")


@dataclasses.dataclass(frozen=True)
class Supervision:
    """The index sets under each kind of supervision. A rank set holds one factor."""

    label: tuple[FactorSet, ...] = ()
    share: tuple[FactorSet, ...] = ()
    change: tuple[FactorSet, ...] = ()
    rank: tuple[FactorSet, ...] = ()
    # The benchmarks redraw nuisance for every image. A user's change pair differs in nothing else.
    change_shares_nuisance: bool = False

    def describe(self, names: Sequence[str]) -> str:
        """As a user would write it: "share=size change=shape+colour", or "none"."""
        parts = [
            f"{kind}={format_sets(getattr(self, kind), names)}"
            for kind in KINDS
            if getattr(self, kind)
        ]
        return " ".join(parts) or "none"


class Setting(NamedTuple):
    """What a question about guarantees starts from."""

    names: tuple[str, ...]
    nuisance: bool = False
    supervision: Supervision = Supervision()
    classes: "np.ndarray | None" = None  # (N, K): the combinations that occur, if they are known.


def parse_factor(text: str, names: Sequence[str]) -> int:
    """The index of a factor given by name, in any letter case, or by index from 0."""
    text = text.strip()
    if text in names:
        return list(names).index(text)
    folded = [name.casefold() for name in names]
    if folded.count(text.casefold()) == 1:
        return folded.index(text.casefold())
    if text.isdecimal() and int(text) < len(names):
        return int(text)
    if text.casefold() in ("nuisance", "eta", "η"):
        raise UserError("Nuisance variables cannot be labelled, paired or ranked: name a factor.")
    error = unknown("factor", text, names)
    raise UserError(f"{error} Or give an index from 0 to {len(names) - 1}.")


def parse_sets(text: str, names: Sequence[str]) -> tuple[FactorSet, ...]:
    """`0+1` is one set, `0+1/1+2` is two, and `all` is every factor singly.

    A name such as width/height is read whole.
    """
    whole = sorted((name for name in names if set(name) & set("+/")), key=len, reverse=True)
    word = "|".join([*map(re.escape, whole), "[^+/]*"])
    sets: list[FactorSet] = []
    words: list[str] = []
    for found, mark in re.findall(rf"\s*({word})\s*([+/])", f"{text}/", re.IGNORECASE):
        if not found.strip():
            raise UserError(f"{text!r} holds an empty set or factor. Write sets as 0+1/1+2.")
        words.append(found.strip())
        if mark == "/":
            if [each.casefold() for each in words] == ["all"]:
                sets.extend((i,) for i in range(len(names)))
            else:
                sets.append(tuple(sorted({parse_factor(each, names) for each in words})))
            words = []
    return tuple(dict.fromkeys(sets))


def format_sets(sets: Iterable[FactorSet], names: Sequence[str]) -> str:
    """The inverse of `parse_sets`."""
    sets = tuple(sets)
    if len(names) > 1 and sets == tuple((i,) for i in range(len(names))):
        return "all"
    text = "/".join("+".join(names[i] for i in factors) for factors in sets)
    if sets and set("".join(names)) & set("+/") and parse_sets(text, names) != sets:
        return "/".join("+".join(map(str, factors)) for factors in sets)  # As a, b and a+b would.
    return text
