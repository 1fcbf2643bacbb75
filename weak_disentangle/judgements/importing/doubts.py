"""Columns that may change what the rows mean. None of them is ignored in silence."""

import collections

import numpy as np

from weak_disentangle.errors import UserError, warn
from weak_disentangle.io.text import some
from weak_disentangle.judgements.importing import naming
from weak_disentangle.judgements.importing.answers import Answers
from weak_disentangle.theory.supervision import MAX_FACTORS

_GROUPS = 8  # A column with more values than this is no division of the rows into kinds.
_COUNTING = "how much each row counts; --count_column repeats rows"
_CHOOSING = "which rows count; --keep and --drop choose rows"
_TRIALS = {"practice", "training", "warmup", "gold", "golden", "catch", "attention", "check"}
_MEANINGS = {  # What a column may say, and words of its name that suggest so.
    _COUNTING: {"weight", "weights", "count", "votes"},
    _CHOOSING: {*_TRIALS, "status", "state", "valid", "rejected", "exclude", "include", "finished"},
    "that sides or scales were turned round; --answer can be built from two columns": {
        *("swap", "swapped", "flip", "flipped", "reverse", "reversed", "inverted", "mirrored"),
        *("counterbalance", "direction", "polarity"),
    },
    "that the values are on several scales; --keep chooses one": {"unit", "units"},
}


def check_columns(answers: Answers, labels_are_guessed: bool) -> None:
    """Refuses a long table that would be read as a wide one, and speaks of the ignored columns."""
    table, roles, notes = answers.ledger.table, answers.roles, answers.ledger.notes
    rows, questions = _repeated(answers)
    guessed = roles.answers if labels_are_guessed and not roles.sides and not roles.raters else []
    dividing = [i for i in guessed if len(guessed) > 1 and _divides(answers, i, rows, questions)]
    if dividing:
        column = min(dividing, key=table.numeric_share)
        raise UserError(f"In {table.path}, {_division(answers, column)}")
    groups, numbers = [], []
    for column in roles.ignored:
        name, (cells, index) = table.header[column], table.categories(column)
        if column in answers.unpacked.packed and guessed:
            warn(f"{name!r} holds several values in a cell, and is ignored. --answer chooses one.")
        if column in answers.unpacked.packed or _says_nothing_new(answers, index):
            continue
        if meaning := _meaning(name, cells):
            warn(
                f"{name!r} is ignored, but it may say {meaning}. It holds {some(map(repr, cells))}."
                f" If it does not matter, pass {naming.flag('ignore_column', name)}."
            )
        elif _divides(answers, column, rows, questions):
            warn(f"{name!r} is ignored, but {_division(answers, column)}")
        elif len(cells) <= min(_GROUPS, len(table) // 2):
            sizes = zip(cells, np.bincount(index), strict=True)
            groups.append(f"  {name}: {some(f'{cell[:30]!r} in {n:,}' for cell, n in sizes)}")
        if not (meaning or naming.is_bookkeeping(name)) and table.matches(column, r"^\d+$").all():
            numbers += [name] if np.mean(np.diff(np.array(cells, float)) == 1) < 0.9 else []
    if groups:
        opening = "These ignored columns divide the rows. All rows are taken to mean the same:"
        notes.append("\n".join([opening, *groups]))
    if roles.sides and roles.count is not None and not roles.votes:
        notes.append(f"Each row is as many votes as {table.header[roles.count]!r} says.")
    elif roles.sides and numbers and not (roles.votes or roles.raters) and roles.judge is None:
        notes.append(f"Each row is one vote. If {some(numbers)} counts them, pass --count_column.")


def _says_nothing_new(answers: Answers, values: np.ndarray) -> bool:
    """Whether a column has one value throughout, or one for each factor, as units should."""
    table, column = answers.ledger.table, answers.roles.factor
    factors = np.zeros(len(table), int) if column is None else table.categories(column)[1]
    both = factors.astype(np.int64) * len(table) + values
    return len(np.unique(both)) == len(np.unique(factors))


def _meaning(name: str, cells: list[str]) -> str | None:
    if len(cells) <= _GROUPS and any(_TRIALS.intersection(naming.words(cell)) for cell in cells):
        return _CHOOSING
    if naming.is_bookkeeping(name):
        return None
    said = set(naming.words(name))
    found = (meaning for meaning, words in _MEANINGS.items() if said & words)
    return _COUNTING if naming.names_counts(name) else next(found, None)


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
    blank = np.all([table.matches(i, "^$") for i in roles.answers or roles.images], axis=0)
    rows = [row for row in answers.images if not blank[row]]
    keys = ((*sorted(answers.images[row]), *(cells[row] for cells in columns)) for row in rows)
    questions = np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)
    repeats = np.bincount(questions)[questions] > 1
    return np.array(rows, int)[repeats], questions[repeats]


def _divides(answers: Answers, column: int, rows: np.ndarray, questions: np.ndarray) -> bool:
    """Whether repeated questions have one row for each of a column's values, as traits or days do.

    An answer is different: judges who are asked the same thing often say the same.
    """
    table = answers.ledger.table
    cells, index = table.categories(column)
    asked, question = np.unique(questions, return_inverse=True)
    if not 2 <= len(cells) <= min(MAX_FACTORS, len(rows) // 2) or 4 * len(rows) < len(table):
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
        f"({some(values)}). If those are factors, pass {naming.flag('factor_column', name)}; if "
        f"judges, {naming.flag('judge', name)}. {naming.flag('keep', name, values[0])} uses one of "
        f"them, and {naming.flag('ignore_column', name)} combines them all."
    )
