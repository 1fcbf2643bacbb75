"""What the name of a column says about it."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping

from weak_disentangle.io import shell
from weak_disentangle.io.text import fold

PICTURES = {"image", "img", "im", "photo", "picture", "pic", "file", "filename", "path", "url"}
# Words that say nothing of a column's role: "left" is "Input.left_image_url".
FILLERS = PICTURES | {"id", "name", "item", "stimulus", "option", "input", "output", "data", "is"}
SIDES = (("left", "right"), ("a", "b"), ("first", "second"), ("0", "1"), ("1", "2"), ("", "2"))
OUTCOMES = ("winner", "loser")  # As `outcome_words` spells them.
SAMENESS = {"same", "match"}
ANSWERS = {
    *("relation", "winner", "answer", "choice", "chosen", "label", "response", "result"),
    *("selected", "preferred", "preference", "vote", "outcome", "judgement", "judgment"),
    *("decision", "value", "rating", "score", *SAMENESS),
}
FACTORS = {"factor", "category", "attribute", "question", "dimension", "criterion", "trait"}
MEASURES = {"variable", "measure", "measurement", "feature", "property", "parameter", "metric"}
JUDGES = {"judge", "worker", "annotator", "rater", "participant", "user", "voter", "observer"}
OTHER_JUDGES = {"scorer", "coder", "grader", "labeler", "labeller", "reviewer", "respondent"}
TIES = {"tie", "ties", "tied", "draw", "draws"}
COUNTS = {"count", "counts", "n", "freq", "frequency", "times", "wins", "votes"}
AMOUNTS = COUNTS | {"num", "number", "of", "total"}  # Words that may go with those.
FOLDERS = {"folder", "subfolder", "dir", "subdir", "directory", "relative"}
TRUTHS = {
    **dict.fromkeys(("1", "1.0", "yes", "y", "true"), True),
    **dict.fromkeys(("0", "0.0", "-1", "no", "n", "false"), False),
}
WINS = {
    *("winner", "winning", "win", "wins", "won", "better", "best", "chose", "chosen"),
    *("selected", "preferred", "picked"),
}
_LOSSES = {"loser", "losing", "loss", "losses", "lost", "worse", "worst", "rejected"}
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
_RATER = re.compile(rf"\b({'|'.join(JUDGES | OTHER_JUDGES)}|expert|reader) (\d+|[a-z])\b")
_RUN_TOGETHER = re.compile(
    rf"^({'|'.join(JUDGES | PICTURES)}|left|right|winner|loser|assignment|relative)"
    r"(id|name|url|image|img|path|status)$"
)


def flag(name: str, *values: str) -> str:
    """For a message, ready to paste: names of columns often have spaces."""
    return shell.quote("=".join([f"--{name}", *values]))


def words(name: str) -> list[str]:
    """Of leftImage_2: left, image and 2. Of WORKERID: worker and id."""
    found = re.findall(r"[^\W\d_]+|\d+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))
    return " ".join(_RUN_TOGETHER.sub(r"\1 \2", word) for word in found).split()


def outcome_words(name: str) -> list[str]:
    """As `words`, with "winner" for such as "chosen", and "loser" for such as "not chosen"."""
    wins = "|".join(WINS)
    text = re.sub(rf"\b((not ?|non ?|un)({wins})|{'|'.join(_LOSSES)})\b", "loser", plain(name))
    return re.sub(rf"\b({wins})\b", "winner", text).split()


def plain(name: str) -> str:
    return " ".join(words(name))


def gist(name: str) -> set[str]:
    return set(words(name)) - FILLERS


def among(usual: Collection[str]) -> Callable[[str], bool]:
    """A test for the names that say nothing but some of these words."""
    return lambda name: bool(gist(name)) and gist(name) <= set(usual)


def is_generic(name: str) -> bool:
    """Whether a column of answers is called "choice" or the like, and not after its factor."""
    return gist(name) <= ANSWERS or name.isdigit() or bool(side_that_won(name))


def is_bookkeeping(name: str) -> bool:
    return any(word.removesuffix("s") in _BOOKKEEPING for word in words(name))


def names_pictures(name: str) -> bool:
    return not gist(name) and bool(PICTURES & set(words(name)))


def names_counts(name: str) -> bool:
    return among(AMOUNTS | WINS)(name) and bool(gist(name) & COUNTS)


def twins(names: Mapping[int, str], first: str, second: str) -> Iterator[tuple[int, int]]:
    """The pairs of columns whose names differ in just these words, as left_id and right_id do."""
    spell = outcome_words if first in OUTCOMES else words
    spelled = {tuple(spell(name)): i for i, name in reversed(list(names.items()))}
    for j, name in names.items():
        other = tuple(filter(None, (first if word == second else word for word in spell(name))))
        if second in spell(name) and other in spelled and not name.isdigit():
            yield spelled[other], j


def side_that_won(name: str) -> str | None:
    """The side that a yes stands for, in a column such as is_A_selected or right_won."""
    sides = {"left": "left", "a": "left", "first": "left"}
    sides |= {"right": "right", "b": "right", "second": "right"}
    rest = gist(name) - WINS - {"was"}
    return sides.get(*rest) if len(rest) == 1 and gist(name) & WINS else None


def rater_of(name: str) -> tuple[str, str] | None:
    """Of rater2_leaf_size: the judge "rater2" and the factor "leaf_size". The latter may be ""."""
    if not (found := _RATER.search(plain(name))) or is_bookkeeping(name):
        return None
    judge = re.search(rf"{found[1]}[\W_]*{found[2]}", name, re.IGNORECASE)
    if not judge:
        return None
    factor = (name[: judge.start()] + name[judge.end() :]).strip(" _.-:")
    return judge[0], "" if is_generic(factor) else factor
