"""Another tool's comparisons, as rows of a, b, relation and factor."""

import re
from collections.abc import Mapping

import numpy as np

from weak_disentangle.errors import UserError, unknown
from weak_disentangle.io.csvnumbers import MISSING
from weak_disentangle.io.text import counted, fold, tidy
from weak_disentangle.judgements.importing import naming
from weak_disentangle.judgements.importing.answers import Answers, Ballot
from weak_disentangle.judgements.importing.locating import Absent
from weak_disentangle.judgements.importing.matching import ends_with
from weak_disentangle.judgements.rows import PAIR_COLUMNS, name_fault

MAX_VOTES = 5_000_000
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
_OTHER_SIDE = {"left": "right", "right": "left", "same": "different", "different": "same"}


def read_comparisons(
    answers: Answers, relation: str | None, means: Mapping[str, str]
) -> tuple[list[str], list[list[object]]]:
    """The header and the rows to write, one a vote. `relation` is every row's, if none is given."""
    ledger, roles, pairs = answers.ledger, answers.roles, answers.images
    given = {_plain(answer): _meaning(meaning) for answer, meaning in means.items()}
    asked = [] if roles.asked is None else [ledger.table.text(roles.asked)]
    has_judges = roles.judge is not None or bool(roles.raters)
    found: list[tuple[int, list[object], int]] = []  # A row, what it gives, and how often.
    for ballot in _with_the_rest(answers):
        if ballot.column in roles.answers:
            meanings = _answers(answers, ballot, given)
        else:
            meanings = _outcomes(answers, _meaning(ballot.cells[0] or relation or "left"))
        for row, meaning in meanings.items():
            line, (a, b) = int(ledger.table.lines[row]), pairs[row]
            if not ballot.counts[row]:
                continue
            if meaning == "skip":
                ledger.dropped["there is no answer"].append(line)
            elif a == b:
                ledger.dropped["an image is compared with itself"].append(line)
            elif fault := name_fault(ballot.factors[row]):
                ledger.complain([row], fault)
            else:
                cells: list[object] = [a, b, _RELATIONS.get(meaning, meaning), ballot.factors[row]]
                cells += [ballot.judges[row]] * has_judges + [each[row] for each in asked]
                found.append((row, cells, ballot.counts[row]))
                ledger.kept.add(line)
    if (total := sum(count for *_, count in found)) > max(MAX_VOTES, len(found)):
        raise UserError(
            f"{ledger.table.path} counts {total:,} votes, and the limit is {MAX_VOTES:,}. Is the "
            "right column taken for the counts? --count_column= with no value says there is none."
        )
    header = [*PAIR_COLUMNS, *["judge"] * has_judges, *["asked"] * len(asked)]
    found.sort(key=lambda each: each[0])
    return header, [cells for _, cells, count in found for _ in range(count)]


def _meaning(word: str) -> str:
    if fold(word) not in _WORDS:
        raise unknown("meaning", word, MEANINGS)
    return _WORDS[fold(word)]


def _with_the_rest(answers: Answers) -> list[Ballot]:
    """Beside a total, the votes that no column counts are for the other side."""
    ballots, roles = answers.ballots(), answers.roles
    if not roles.votes or roles.count is None:
        return ballots
    rest = answers.counts(roles.count) - np.sum([each.counts for each in ballots], axis=0)
    counted_for = set(map(_meaning, roles.votes.values()))
    others = {_OTHER_SIDE[each] for each in counted_for & _OTHER_SIDE.keys()} - counted_for
    wrong = rest < 0 if others else rest != 0
    answers.ledger.complain(np.flatnonzero(wrong), "the votes do not add up to the total")
    if not others:
        return ballots
    cells, counts = [min(others)] * len(rest), rest.clip(0).tolist()
    answers.ledger.notes.append(f"The rest of each total is taken for votes for {min(others)}.")
    return [*ballots, ballots[0]._replace(cells=cells, counts=counts)]


def _outcomes(answers: Answers, meaning: str) -> dict[int, str]:
    """One meaning for all the rows, except those that a column marks as ties."""
    meanings = dict.fromkeys(answers.images, meaning)
    if answers.roles.tie is not None:
        cells = answers.ledger.table.text(answers.roles.tie)
        for row in answers.images:
            tied = naming.TRUTHS.get(fold(cells[row]) or "no")
            if tied is None:
                answers.ledger.complain([row], f"a tie is yes or no, not {cells[row]!r}")
            meanings[row] = "equal" if tied else meaning
    return meanings


def _answers(answers: Answers, ballot: Ballot, given: Mapping[str, str]) -> dict[int, str]:
    """By row, the meaning of its answer: a word, or one of its two images."""
    ledger, cells, usual = answers.ledger, ballot.cells, _vocabulary(answers, ballot.column or 0)
    plain = {cell: _plain(cell) for cell in {cells[row] for row in answers.images}}
    as_word = {cell: usual.get(word) or _side(cell) for cell, word in plain.items()}
    # A column is of one kind. Otherwise a 1 that means "left" would now and then be image 1.
    as_image = {} if all(as_word.values()) else {cell: answers.folder.find(cell) for cell in plain}
    meanings, chose_a_side = {}, set()
    for row, pair in answers.images.items():
        cell = cells[row]
        image = _which(pair, cell, as_image[cell]) if as_image else None
        meaning = given.get(plain[cell]) or image or as_word[cell]
        if meaning is None:
            ledger.complain(
                [row],
                f"the answer {cell[:80]!r} is not a side, a relation or one of the row's images",
                "Say what each such answer means, as in --means=1=left --means=2=right. "
                f"The meanings are: {', '.join(MEANINGS)}.",
            )
            continue
        meanings[row] = meaning
        if meaning in _RELATIONS and plain[cell] not in ("greater", "less", ">", "<"):
            chose_a_side.add(fold(ballot.factors[row]))
    # Offered beside "left" and "right", "same" is a tie.
    ties = [
        row
        for row in meanings
        if plain[cells[row]] == "same"
        and "same" not in given
        and fold(ballot.factors[row]) in chose_a_side
    ]
    if ties:
        ledger.notes.append(f"'same' is taken for a tie in {counted(len(ties), 'row')}.")
    return meanings | dict.fromkeys(ties, "equal")


def _which(pair: list[str], cell: str, image: str | Absent) -> str | None:
    """The side whose image an answer names. A name that many folders hold needs only fit one."""
    if isinstance(image, str) or not image.is_ambiguous:
        return {pair[1]: "right", pair[0]: "left"}.get(str(image))
    fits = [ends_with(each, cell) for each in pair]
    return ("left", "right")[fits[1]] if sum(fits) == 1 else None


def _vocabulary(answers: Answers, column: int) -> dict[str, str]:
    """The usual answers, and those that this table's own header gives a meaning."""
    header, vocabulary = answers.ledger.table.header, dict(_WORDS)
    is_sameness = naming.gist(header[column]) & naming.SAMENESS
    if yes := "same" if is_sameness else naming.side_that_won(header[column]):
        vocabulary |= {w: yes if true else _OTHER_SIDE[yes] for w, true in naming.TRUTHS.items()}
    for side, meaning in zip(answers.roles.images, ("left", "right"), strict=True):
        if not header[side].isdigit():
            vocabulary |= dict.fromkeys((_plain(header[side]), naming.plain(header[side])), meaning)
    return vocabulary


def _side(cell: str) -> str | None:
    """Of an answer such as "Left image" or "Option B"."""
    sides = {"left": "left", "a": "left", "right": "right", "b": "right"}
    sides |= {"arrowleft": "left", "arrowright": "right"}  # A browser's names for the keys.
    said = naming.gist(cell) - {"arrow"}
    return sides.get(*said) if len(said) == 1 and "." not in cell.rstrip(".") else None


def _plain(answer: str) -> str:
    """Also, a number has one spelling: +2, 2.0 and 2 are one answer."""
    text = fold(tidy(answer)).rstrip(".").replace("−", "-")
    return re.sub(r"^\+?(-?\d+)([.,]0+)?$", r"\1", text)
