"""Another tool's labels, as a row for each image and a column for each factor."""

import collections
import statistics

import numpy as np

from weak_disentangle.errors import UserError
from weak_disentangle.io.imagefiles import is_image
from weak_disentangle.io.text import counted, is_filled
from weak_disentangle.judgements.importing.answers import Answers, Ballot
from weak_disentangle.judgements.importing.ledger import Ledger
from weak_disentangle.judgements.importing.roles import advice
from weak_disentangle.judgements.rows import name_fault
from weak_disentangle.theory.supervision import MAX_FACTORS

Label = float | str
Tally = dict[Label, int]  # How often an image got each label.


def read_labels(answers: Answers, majority: bool) -> tuple[list[str], list[list[object]]]:
    """The header and the rows to write. An image's several labels for one factor are combined."""
    ledger, images, table = answers.ledger, answers.images, answers.ledger.table
    for column in answers.roles.answers:
        if any(is_image(cell) or "://" in cell for cell in table.categories(column)[0][:20]):
            raise UserError(
                f"The column {table.header[column]!r} of {table.path} holds images too, so it is "
                f"no label. {advice(table)}"
            )
    about: dict[str, list[tuple[Ballot, list[int]]]] = collections.defaultdict(list)
    for ballot in answers.ballots():
        rows = collections.defaultdict(list)
        for row in images:
            if ballot.cells[row] and ballot.counts[row]:
                rows[ballot.factors[row]].append(row)
        for name in sorted(rows):
            about[name].append((ballot, rows[name]))
        if not rows and ballot.column in answers.roles.answers:
            name = table.header[ballot.column]
            ledger.notes.append(f"The column {name!r} is empty, and is left out.")
        if len(about) > MAX_FACTORS:
            raise UserError(
                f"{table.path} has more than {MAX_FACTORS} factors, which is the limit. "
                "Choose some with --answer=A,B, or with --keep=COLUMN=A,B."
            )
    tallies = {name: _tally(answers, name, parts) for name, parts in about.items()}
    combined = {name: _combine(ledger, name, t, majority) for name, t in tallies.items() if t}
    listed = dict.fromkeys(images[row][0] for row in images if table.lines[row] in ledger.kept)
    columns = combined.values()
    return ["image", *combined], [[image, *(c.get(image) for c in columns)] for image in listed]


def _tally(
    answers: Answers, factor: str, parts: list[tuple[Ballot, list[int]]]
) -> dict[str, Tally]:
    """By image, its labels for one factor. They are all numbers or all words, whoever gave them."""
    ledger, slips = answers.ledger, len(answers.ledger.problems)
    rows = np.concatenate([rows for _, rows in parts])
    cells = [ballot.cells[row] for ballot, rows in parts for row in rows]
    counts = np.array([ballot.counts[row] for ballot, rows in parts for row in rows])
    values = ledger.table.take(rows, []).with_column(factor, cells).labels(0, ledger.problems)
    if len(ledger.problems) > slips:
        ledger.hints.append("If a cell stands for no value, say so, as in --unknown=missing.")
    filled = is_filled(values)
    if fault := name_fault(factor):
        ledger.complain(rows[filled], fault)
    ledger.kept.update(ledger.table.lines[rows[filled]].tolist())
    tallies: dict[str, Tally] = collections.defaultdict(dict)
    for row, value, count in zip(
        *(x[filled].tolist() for x in (rows, values, counts)), strict=True
    ):
        tally = tallies[answers.images[row][0]]
        tally[value] = tally.get(value, 0) + count
    return tallies


def _combine(
    ledger: Ledger, factor: str, tallies: dict[str, Tally], majority: bool
) -> dict[str, Label | None]:
    """The mean of numbers, unless `majority`; the commonest word; nothing if the vote is tied."""
    labels: dict[str, Label | None] = {image: next(iter(each)) for image, each in tallies.items()}
    if disputed := {image: each for image, each in tallies.items() if len(each) > 1}:
        note = f"{counted(len(disputed), 'image')} had several values of {factor!r}, and got"
        if majority or isinstance(next(iter(labels.values())), str):
            for image, each in disputed.items():
                (first, most), (_, second) = collections.Counter(each).most_common(2)
                labels[image] = first if most > second else None
            tied = sum(labels[image] is None for image in disputed)
            ledger.notes.append(f"{note} the commonest. {tied:,} with a tied vote got none.")
        else:
            for image, each in disputed.items():
                labels[image] = statistics.fmean(list(map(float, each)), list(each.values()))
            ledger.notes.append(f"{note} their mean. If the numbers are classes, pass --majority.")
    return {i: int(x) if isinstance(x, float) and x.is_integer() else x for i, x in labels.items()}
