"""`guarantees`: one function from a user's question to the calculus's answer.

NumPy and the data readers are imported only when a question needs them, so the rest start at once.
"""

import numbers
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from weak_disentangle.errors import UserError, unknown
from weak_disentangle.theory.answer import Answer, judge
from weak_disentangle.theory.calculus import derive
from weak_disentangle.theory.supervision import (
    KINDS,
    FactorSet,
    Setting,
    Supervision,
    parse_factor,
    parse_sets,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

MAX_FACTORS = 1000
Sets = str | int | Iterable[str | int | Iterable[str | int]]


def guarantees(
    factors: int | str | os.PathLike[str] | Sequence[str],
    *,
    label: Sets = (),
    share: Sets = (),
    change: Sets = (),
    rank: Sets = (),
    nuisance: bool | None = None,
    change_shares_nuisance: bool | None = None,
    ask: Sets = (),
    plan: Sets = (),
    can: str | Sequence[str] = "share,change",
    max_set: int = 1,
    table: "str | os.PathLike[str] | ArrayLike | None" = None,
    encoding: str | None = None,
) -> Answer:
    """Says what some supervision guarantees, with proofs, and what to collect next.

    Sets are written as on the command line ("size+shape/colour" is two sets, "all" is every factor
    singly), or as a list with one item per set: `[("size", "shape"), "colour"]`, `[0, 1]`.

    Args:
        factors: A count, names, a data set's name or path, or a CSV of pairs or of factors.
        label, share, change, rank: The supervised sets, beyond any in a CSV of pairs.
        nuisance: Whether images vary in more than the factors. By default, as in the data set.
        change_shares_nuisance: Whether a change pair differs in nothing else at all. By default,
            true only for a CSV of pairs.
        ask: Sets to judge, besides each single factor.
        plan: Sets to disentangle with the fewest further pairings.
        can: What a plan may use: kinds, each on any factor or on given sets, as "share,rank=0/2".
        max_set: The most factors that a planned pair may share or change.
        table: An (N, K) array, a CSV or a data set, on which to check zig-zag connectedness.
        encoding: That of CSV files that are not Unicode, as in "cp1251".

    Returns:
        The indices of the `consistent`, `restrictive` and `disentangled` factors. Print it for
        the proofs, or call its `to_dict`.

    >>> guarantees(["size", "shape", "colour"], change="size/shape").consistent
    [2]
    """
    source = _read_setting(factors, encoding)
    _check_count(len(source.names))
    names, given = source.names, source.supervision
    added = zip(KINDS, (label, share, change, rank), strict=True)
    sets = {kind: getattr(given, kind) + _read_sets(s, names) for kind, s in added}
    sets["rank"] = _singly(sets["rank"])
    sets = {kind: tuple(dict.fromkeys(each)) for kind, each in sets.items()}
    if change_shares_nuisance is None:
        change_shares_nuisance = given.change_shares_nuisance
    supervision = Supervision(**sets, change_shares_nuisance=change_shares_nuisance)
    nuisance = source.nuisance if nuisance is None else nuisance
    derived = derive(supervision, names, nuisance)

    targets, (kinds, offers) = _read_sets(plan, names), _read_can(can, names)
    if not isinstance(max_set, numbers.Integral) or max_set < 1:
        raise UserError(f"max_set must be a whole number from 1 up, not {max_set!r}.")
    singles = [(i,) for i in range(len(names))]
    verdicts, lines = judge(derived, [*singles, *_read_sets(ask, names), *targets])

    checks = advice = None
    classes = source.classes
    if table is not None:
        from weak_disentangle.supervision import support

        classes = support.read_classes(table, names, encoding)
    if classes is not None:
        from weak_disentangle.theory import zigzag

        checks = zigzag.check_proof(classes, lines)
    if targets:
        from weak_disentangle.theory import planning

        advice = planning.plan(derived, targets, kinds, offers, max_set)
    return Answer(derived, verdicts, lines, checks, advice, given != Supervision())


def _read_setting(factors: object, encoding: str | None) -> Setting:
    if isinstance(factors, Iterable) and not isinstance(factors, str):
        return Setting(_check_names(map(str, factors)))
    if not isinstance(factors, str | os.PathLike | numbers.Integral):
        raise UserError(f"factors must be a count, names, a data set or a file, not {factors!r}.")
    text = str(factors).strip()
    if text.removeprefix("-").isdecimal():
        _check_count(int(text))
        return Setting(tuple(map(str, range(int(text)))))
    if not text or ("," in text and not os.path.exists(os.path.expanduser(text))):
        return Setting(_check_names(text.removesuffix(",").split(",")))
    from weak_disentangle.supervision import support

    return support.read_setting(text, encoding)


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_FACTORS:
        raise UserError(f"There must be 1 to {MAX_FACTORS:,} factors, and there are {count:,}.")


def _check_names(given: Iterable[str]) -> tuple[str, ...]:
    names = tuple(name.strip() for name in given)
    for name, count in Counter(names).items():
        if not name or name.casefold() in ("all", "nuisance"):
            raise UserError(
                f"{name!r} cannot name a factor: a name is not empty, all or nuisance. "
                "(Nuisance has an option of its own.)"
            )
        if count > 1:
            raise UserError(f"Two factors are named {name!r}. Rename one.")
    return names


def _read_sets(value: Sets | None, names: Sequence[str]) -> tuple[FactorSet, ...]:
    sets: list[FactorSet] = []
    for item in () if value is None else _items(value):
        if isinstance(item, str):
            sets += parse_sets(item, names)
        elif factors := {_read_factor(factor, names) for factor in _items(item)}:
            sets.append(tuple(sorted(factors)))
        else:
            raise UserError(f"{value!r} holds an empty set. Name at least one factor in each.")
    return tuple(dict.fromkeys(sets))


def _items(value: object) -> Iterable[object]:
    return value if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _read_factor(factor: object, names: Sequence[str]) -> int:
    if (
        isinstance(factor, numbers.Integral)
        and not isinstance(factor, bool)
        and 0 <= int(factor) < len(names)
    ):
        return int(factor)
    return parse_factor(str(factor), names)


def _singly(sets: Iterable[FactorSet]) -> tuple[FactorSet, ...]:
    return tuple((i,) for factors in sets for i in factors)


def _read_can(
    can: str | Sequence[str], names: Sequence[str]
) -> tuple[list[str], list[tuple[str, FactorSet]]]:
    """The kinds that can be collected on any factor, and the offers on given sets."""
    kinds, offers = [], []
    for item in can.split(",") if isinstance(can, str) else can:
        word, limited, text = item.partition("=")
        kind = read_kind(word)
        if limited:
            sets = parse_sets(text, names)
            offers += [(kind, s) for s in (_singly(sets) if kind in ("label", "rank") else sets)]
        else:
            kinds.append(kind)
    return kinds, offers


def read_kind(word: str) -> str:
    if (kind := word.strip().casefold()) not in KINDS:
        raise unknown("kind of supervision", word, KINDS)
    return kind
