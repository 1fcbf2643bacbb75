"""What each column of another tool's table is: as a flag says, or else as its name does."""

import dataclasses
import re
from collections.abc import Callable, Collection, Sequence

from weak_disentangle.errors import UserError, unknown
from weak_disentangle.io.csvfile import Table
from weak_disentangle.io.text import fold, some

_PICTURES = {"image", "img", "im", "photo", "picture", "pic", "file", "filename", "path", "url"}
# Words that say nothing of a column's role: "left" is "Input.left_image_url".
FILLERS = _PICTURES | {"id", "name", "item", "stimulus", "option", "input", "output", "data"}
_SIDES = (("left", "right"), ("a", "b"), ("first", "second"), ("0", "1"), ("1", "2"), ("", "2"))
_OUTCOMES = (("winner", "loser"), ("better", "worse"), ("chosen", "rejected"), ("won", "lost"))
_SAMENESS = {"same", "match"}
_ANSWERS = {
    *("relation", "winner", "answer", "choice", "chosen", "label", "response", "result"),
    *("selected", "preferred", "preference", "vote", "outcome", "judgement", "judgment"),
    *("decision", "value", "rating", "score", *_SAMENESS),
}
_FACTORS = {"factor", "category", "attribute", "question", "dimension", "criterion", "trait"}
_JUDGES = {"judge", "worker", "annotator", "rater", "participant", "user", "voter", "observer"}
_TIES = {"tie", "tied", "draw"}
_BOOKKEEPING = {
    "id",
    "time",
    "timestamp",
    "date",
    "created",
    "updated",
    "note",
    "remark",
    "comment",
}


@dataclasses.dataclass(frozen=True)
class Roles:
    """Columns, by index. A table of pairs has `sides`, and a table of labels has `image`."""

    sides: tuple[int, int] | None = None
    winner_first: bool = False  # Whether the sides are a winner and a loser.
    image: int | None = None
    answers: tuple[int, ...] = ()  # Judgements, or labels.
    tie: int | None = None
    factor: int | None = None
    judge: int | None = None

    def describe(self, header: Sequence[str]) -> dict[str, str]:
        """What each column is taken for, in the table's order."""
        sides = ("winner", "loser") if self.winner_first else ("left image", "right image")
        taken = {
            **dict.fromkeys(self.answers, "answer" if self.sides else "label"),
            **dict(zip(self.sides or (), sides, strict=False)),
            **{getattr(self, role): role for role in ("image", "tie", "factor", "judge")},
        }
        return {name or f"column {i + 1}": taken.get(i, "ignored") for i, name in enumerate(header)}


def words(name: str) -> list[str]:
    """Of leftImage_2: left, image and 2."""
    return re.findall(r"[^\W\d_]+|\d+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def gist(name: str) -> set[str]:
    return set(words(name)) - FILLERS - {"is"}


def is_generic(name: str) -> bool:
    """Whether a column of answers is called "choice" or the like, and not after its factor."""
    return gist(name) <= _ANSWERS or name.isdigit()


def asks_sameness(name: str) -> bool:
    return bool(gist(name) & _SAMENESS)


def find_roles(table: Table, flags: dict[str, str | None], answers: Sequence[str]) -> Roles:
    """`flags` names columns for left, right, winner, loser, image, factor and judge; "" is none."""
    given = {role: _column(table, name) for role, name in flags.items() if name}
    chosen = [_column(table, name) for each in answers for name in _split(table, each)]
    taken = [*given.values(), *chosen]
    if twice := [i for i in taken if taken.count(i) > 1]:
        raise UserError(f"The column {table.header[twice[0]]!r} is named by two flags.")
    free = {i: name for i, name in enumerate(table.header) if i not in taken}

    def claim(role: str, fits: Callable[[str], object], flag: str) -> int | None:
        if flags.get(role) is not None:
            return given.get(role)
        found = [i for i, name in free.items() if fits(name)]
        if len(found) > 1:
            raise UserError(
                f"In {table.path}, any of {some(free[i] for i in found)} could be the {role}. "
                f"Choose with --{flag}=COLUMN."
            )
        if not found:
            return None
        del free[found[0]]
        return found[0]

    sides, winner_first = _find_sides(given, free, bool(chosen))
    judge = claim("judge", _among(_JUDGES), "judge")
    if sides:
        factor = claim("factor", _among(_FACTORS), "factor_column")
        if winner_first:
            tie = claim("tie", _among(_TIES), "answer")
            return Roles(sides, True, tie=tie, factor=factor, judge=judge)
        answer = None if chosen else claim("answer", _among(_ANSWERS), "answer")
        chosen = chosen or ([] if answer is None else [answer])
        return Roles(sides, answers=tuple(chosen), factor=factor, judge=judge)

    image = claim("image", _names_pictures, "image_column")
    if image is None and free.get(0, "-").casefold() in ("", "id", "name", "1"):
        image = 0
        del free[0]
    if image is None:
        raise UserError(f"Cannot tell which columns of {table.path} hold images. {advice(table)}")
    labels = chosen or [i for i, name in free.items() if not _is_bookkeeping(name)]
    # A column of factors' names goes with one of values. Otherwise "category" is a label.
    values = [i for i in labels if is_generic(table.header[i])]
    factor = given.get("factor")
    if len(values) == 1 and len(labels) <= 2:
        factor = claim("factor", _among(_FACTORS - {"category"}), "factor_column")
    answers_left = tuple(i for i in labels if i != factor)
    return Roles(image=image, answers=answers_left, factor=factor, judge=judge)


def advice(table: Table) -> str:
    return (
        f"Its columns are: {some(map(repr, table.header), 20)}. Name them, or give their numbers, "
        "with --left, --right and --answer; with --winner and --loser; or, for labels, with "
        "--image_column."
    )


def _find_sides(
    given: dict[str, int], free: dict[int, str], has_answers: bool
) -> tuple[tuple[int, int] | None, bool]:
    """The two columns of images, which leave `free`, and whether they are winner and loser."""
    if ("left" in given) != ("right" in given) or ("loser" in given and "winner" not in given):
        raise UserError("--left goes with --right, and --loser with --winner.")
    if "loser" in given:
        if has_answers or "left" in given:
            raise UserError("--winner and --loser say it all: leave out --left, --right, --answer.")
        return (given["winner"], given["loser"]), True
    if "left" in given or "image" in given:
        return ((given["left"], given["right"]) if "left" in given else None), False
    for names in (*_SIDES, *(() if has_answers else _OUTCOMES)):
        if sides := _twins(free, *names):
            for side in sides:
                del free[side]
            return sides, names in _OUTCOMES
    return None, False


def _twins(free: dict[int, str], first: str, second: str) -> tuple[int, int] | None:
    """Two columns whose names differ in one word, as left_id and right_id do."""
    spelled = {tuple(words(name)): i for i, name in reversed(free.items())}
    for i, name in free.items():
        if gist(name) == {second}:
            other = tuple(filter(None, (first if w == second else w for w in words(name))))
            if other in spelled and not name.isdigit():
                return spelled[other], i
    return None


def _among(usual: Collection[str]) -> Callable[[str], bool]:
    return lambda name: bool(gist(name)) and gist(name) <= set(usual)


def _is_bookkeeping(name: str) -> bool:
    return any(word.removesuffix("s") in _BOOKKEEPING for word in words(name))


def _names_pictures(name: str) -> bool:
    return not gist(name) and bool(_PICTURES & set(words(name)))


def _split(table: Table, names: str) -> list[str]:
    return [names] if table.find(names) is not None else [n.strip() for n in names.split(",")]


def _column(table: Table, name: str) -> int:
    if (found := table.find(name)) is not None:
        return found
    if name.isdecimal() and 1 <= int(name) <= len(table.header):
        return int(name) - 1
    raise UserError(f"{table.path}: {unknown('column', name, table.header)}")
