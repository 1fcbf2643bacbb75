"""Columns that may change what the rows mean. None of them is ignored in silence."""

import collections

import numpy as np

from weak_disentangle.errors import UserError, warn
from weak_disentangle.io.text import some
from weak_disentangle.judgements.importing import naming
from weak_disentangle.judgements.importing.answers import Answers
from weak_disentangle.theory.supervision import MAX_FACTORS

_GROUPS = 8  # A column with more values than this is no division of the rows into kinds.
_MEANINGS = {  # What a column may say, and words of its name that suggest so.
    "how much each row counts; --count_column repeats rows": {"weight", *naming.COUNTS},
    "that sides or scales were turned round; see the page on importing": {
        *("swap", "swapped", "flip", "flipped", "reverse", "reversed", "inverted", "mirrored"),
        *("counterbalance", "direction", "polarity"),
    },
    "which rows count; --keep and --drop choose rows": {
        *("status", "state", "valid", "approved", "rejected", "excluded", "exclude", "include"),
        *("practice", "training", "gold", "golden", "catch", "attention", "check", "finished"),
    },
}


def check_columns(answers: Answers, labels_are_guessed: bool) -> None:
    """Refuses a long table that would be read as a wide one, and speaks of the ignored columns."""
    table, roles = answers.ledger.table, answers.roles
    rows, questions = _repeated(answers)
    guessed = roles.answers if labels_are_guessed and not roles.sides and not roles.raters else []
    dividing = [i for i in guessed if len(guessed) > 1 and _divides(answers, i, rows, questions)]
    if dividing:
        column = min(dividing, key=table.numeric_share)
        raise UserError(f"In {table.path}, {_division(answers, column)}")
    groups = []
    for column in roles.ignored:
        name, (cells, index) = table.header[column], table.categories(column)
        if column in answers.unpacked.packed and guessed:
            warn(f"{name!r} holds several values in a cell, and is ignored. --answer chooses one.")
        if len(cells) < 2 or column in answers.unpacked.packed:
            continue
        said = set(naming.words(name))
        meaning = next((what for what, words in _MEANINGS.items() if said & words), None)
        if meaning and not naming.is_bookkeeping(name):
            warn(
                f"{name!r} is ignored, but it may say {meaning}. It holds "
                f"{some(map(repr, cells))}. If it does not matter, pass --ignore_column={name}."
            )
        elif _divides(answers, column, rows, questions):
            warn(f"{name!r} is ignored, but {_division(answers, column)}")
        elif len(cells) <= min(_GROUPS, len(table) // 2):
            sizes = zip(cells, np.bincount(index), strict=True)
            groups.append(f"  {name}: {some(f'{cell[:30]!r} in {n:,}' for cell, n in sizes)}")
    if groups:
        opening = "These ignored columns divide the rows. All rows are taken to mean the same:"
        answers.ledger.notes.append("\n".join([opening, *groups]))


def check_ties(answers: Answers, rows: list[list[object]]) -> None:
    """Where each pair went both ways equally often, the table's counts were probably missed."""
    balance: dict[object, collections.Counter[tuple[str, str]]] = {}
    for a, b, relation, factor, *_ in rows:
        if relation in ("greater", "less"):
            first, second = sorted([str(a), str(b)])
            votes = balance.setdefault(factor, collections.Counter())
            votes[first, second] += 1 if (relation == "greater") == (a == first) else -1
    for factor, votes in balance.items():
        if not any(votes.values()):
            ignored = [answers.ledger.table.header[i] for i in answers.roles.ignored]
            warn(
                f"The votes on {factor!r} are all tied: each pair has as many one way as the other."
                + (
                    f" If a column counts them ({some(ignored)}?), name it with --count_column."
                    if ignored
                    else ""
                )
            )


def _repeated(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose judge answers one question several times, and that question's number."""
    table, roles = answers.ledger.table, answers.roles
    columns = [table.text(i) for i in (roles.factor, roles.judge) if i is not None]
    numbers: dict[tuple[str, ...], int] = {}
    keys = ((*sorted(images), *(c[row] for c in columns)) for row, images in answers.images.items())
    questions = np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)
    repeats = np.bincount(questions)[questions] > 1
    return np.array(list(answers.images), int)[repeats], questions[repeats]


def _divides(answers: Answers, column: int, rows: np.ndarray, questions: np.ndarray) -> bool:
    """Whether repeated questions have one row for each of a column's values, as traits or days do.

    An answer is different: judges who are asked the same thing often say the same.
    """
    table = answers.ledger.table
    cells, index = table.categories(column)
    asked, question = np.unique(questions, return_inverse=True)
    if not 2 <= len(cells) <= min(MAX_FACTORS, len(rows) // 2) or 2 * len(rows) < len(table):
        return False
    tally = np.zeros((len(asked), len(cells)), int)
    np.add.at(tally, (question, index[rows]), 1)
    used = np.count_nonzero(tally, axis=1)
    is_even = (used > 1) & (tally.max(axis=1) * used == tally.sum(axis=1))
    is_whole = table.numeric_share(column) < 0.5 or used.mean() >= 0.8 * len(cells)
    return len(asked) >= 3 and is_even.mean() >= 0.8 and is_whole


def _division(answers: Answers, column: int) -> str:
    table = answers.ledger.table
    name, values = table.header[column], table.categories(column)[0]
    return (
        f"each {'pair' if answers.roles.sides else 'image'} has a row for each {name!r} "
        f"({some(values)}). If those are factors, pass --factor_column={name}; if judges, "
        f"--judge={name}. --keep={name}={values[0]} uses one of them, and --ignore_column={name} "
        "combines them all."
    )
