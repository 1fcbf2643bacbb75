"""Another tool's comparisons, as rows of a, b, relation and factor."""

from collections.abc import Mapping

from weak_disentangle.errors import unknown
from weak_disentangle.io.csvfile import MISSING
from weak_disentangle.io.text import counted, fold, tidy
from weak_disentangle.judgements.importing.ledger import Ledger
from weak_disentangle.judgements.importing.locating import ImageFolder
from weak_disentangle.judgements.importing.roles import asks_sameness, gist, words
from weak_disentangle.judgements.rows import PAIR_COLUMNS, name_fault

# What an answer can mean. The left image is a, so "left" is the relation `greater`.
MEANINGS = ("left", "right", "equal", "same", "different", "change", "skip")
_RELATIONS = {"left": "greater", "right": "less"}
_WORDS = {
    **{meaning: meaning for meaning in MEANINGS},
    **dict.fromkeys(("l", "a", "first", "greater", ">"), "left"),
    **dict.fromkeys(("r", "b", "second", "less", "<"), "right"),
    **dict.fromkeys(("tie", "tied", "draw", "="), "equal"),
    **dict.fromkeys(("share", "match"), "same"),
    **dict.fromkeys((*MISSING, "skipped", "unsure", "unknown"), "skip"),
}
_TRUTHS = {
    **dict.fromkeys(("1", "1.0", "yes", "y", "true"), True),
    **dict.fromkeys(("0", "0.0", "-1", "no", "n", "false"), False),
}


def read_comparisons(
    ledger: Ledger,
    folder: ImageFolder,
    factor: str | None,
    relation: str | None,
    means: Mapping[str, str],
    skip_missing: bool,
) -> tuple[list[str], list[list[object]]]:
    """The header and the rows to write. `relation` is every row's, if no column gives one."""
    table, roles = ledger.table, ledger.roles
    for meaning in [*means.values(), *([relation] if relation else [])]:
        if _WORDS.get(fold(meaning), "") not in MEANINGS:
            raise unknown("meaning", meaning, MEANINGS)
    pairs = ledger.images(roles.sides or (), folder, skip_missing)
    judges = [] if roles.judge is None else [table.text(roles.judge)]
    rows: list[tuple[int, list[object]]] = []
    for column in roles.answers or (None,):
        factors = ledger.factors(column, factor)
        if column is None:
            meanings = _outcomes(ledger, pairs, _WORDS[fold(relation or "left")])
        else:
            meanings = _answers(ledger, column, pairs, factors, folder, means)
        for row, meaning in meanings.items():
            line, (a, b) = int(table.lines[row]), pairs[row]
            if meaning == "skip":
                ledger.dropped["there is no answer"].append(line)
            elif a == b:
                ledger.dropped["an image is compared with itself"].append(line)
            elif fault := name_fault(factors[row]):
                ledger.problems.append((line, fault))
            else:
                written = [a, b, _RELATIONS.get(meaning, meaning), factors[row]]
                rows.append((row, [*written, *(each[row] for each in judges)]))
    header = [*PAIR_COLUMNS, *(["judge"] if judges else [])]
    return header, [cells for _, cells in sorted(rows, key=lambda each: each[0])]


def _outcomes(ledger: Ledger, pairs: dict[int, list[str]], meaning: str) -> dict[int, str]:
    """One meaning for all the rows, except those that a column marks as ties."""
    meanings = dict.fromkeys(pairs, meaning)
    if ledger.roles.tie is not None:
        cells = ledger.table.text(ledger.roles.tie)
        for row in pairs:
            tied = _TRUTHS.get(fold(cells[row]) or "no")
            if tied is None:
                ledger.problems.append(
                    (int(ledger.table.lines[row]), f"a tie is yes or no, not {cells[row]!r}")
                )
            meanings[row] = "equal" if tied else meaning
    return meanings


def _answers(
    ledger: Ledger,
    column: int,
    pairs: dict[int, list[str]],
    factors: list[str],
    folder: ImageFolder,
    means: Mapping[str, str],
) -> dict[int, str]:
    """By row, the meaning of its answer: a word, or one of its two images."""
    table, cells = ledger.table, ledger.table.text(column)
    given = {_plain(answer): _WORDS[fold(meaning)] for answer, meaning in means.items()}
    usual = _vocabulary(ledger, column)
    as_image = {cell: folder.find(cell) for cell in set(cells)}
    as_word = {cell: usual.get(_plain(cell)) or _side(cell) for cell in as_image}
    # A column is of one kind. Otherwise a 1 that means "left" would now and then be image 1.
    if all(word for word in as_word.values()):
        as_image = {}
    meanings, chose_a_side = {}, set()
    for row, (a, b) in pairs.items():
        cell = cells[row]
        image = {b: "right", a: "left"}.get(str(as_image.get(cell)))
        meaning = given.get(_plain(cell)) or image or as_word[cell]
        if meaning is None:
            why = f"the answer {cell[:80]!r} is not a side, a relation or one of the row's images"
            ledger.problems.append((int(table.lines[row]), why))
            ledger.hints.append(
                "Say what each such answer means, as in --means=1=left --means=2=right. "
                f"The meanings are: {', '.join(MEANINGS)}."
            )
            continue
        meanings[row] = meaning
        if meaning in _RELATIONS and _plain(cell) not in ("greater", "less", ">", "<"):
            chose_a_side.add(fold(factors[row]))
    # Offered beside "left" and "right", "same" is a tie.
    ties = [
        row
        for row in meanings
        if _plain(cells[row]) == "same"
        and "same" not in given
        and fold(factors[row]) in chose_a_side
    ]
    if ties:
        ledger.notes.append(f"'same' is taken for a tie in {counted(len(ties), 'row')}.")
    return meanings | dict.fromkeys(ties, "equal")


def _vocabulary(ledger: Ledger, column: int) -> dict[str, str]:
    """The usual answers, and those that this table's own header gives a meaning."""
    header, vocabulary = ledger.table.header, dict(_WORDS)
    if asks_sameness(header[column]):
        vocabulary |= {word: "same" if yes else "different" for word, yes in _TRUTHS.items()}
    for side, meaning in zip(ledger.roles.sides or (), ("left", "right"), strict=True):
        if not header[side].isdigit():
            vocabulary |= dict.fromkeys(
                (_plain(header[side]), " ".join(words(header[side]))), meaning
            )
    return vocabulary


def _side(cell: str) -> str | None:
    """Of an answer such as "Left image" or "Option B"."""
    sides = {"left": "left", "a": "left", "right": "right", "b": "right"}
    if "." in cell.rstrip(".") or len(gist(cell)) != 1:
        return None
    return sides.get(*gist(cell))


def _plain(answer: str) -> str:
    return fold(tidy(answer)).rstrip(".")
