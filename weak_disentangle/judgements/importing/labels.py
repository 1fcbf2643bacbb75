"""Another tool's labels, as a row for each image and a column for each factor."""

import collections
import statistics

import numpy as np

from weak_disentangle.errors import UserError
from weak_disentangle.io.imagefiles import is_image
from weak_disentangle.io.text import counted, is_filled
from weak_disentangle.judgements.importing.ledger import Ledger
from weak_disentangle.judgements.importing.locating import ImageFolder
from weak_disentangle.judgements.importing.roles import advice
from weak_disentangle.judgements.rows import name_fault
from weak_disentangle.theory.supervision import MAX_FACTORS

Label = float | str


def read_labels(
    ledger: Ledger, folder: ImageFolder, factor: str | None, majority: bool, skip_missing: bool
) -> tuple[list[str], list[list[object]]]:
    """The header and the rows to write. An image's several labels for one factor are combined."""
    table, roles = ledger.table, ledger.roles
    if not roles.answers:
        raise UserError(f"{table.path} has no columns of labels. {advice(table)}")
    for column in roles.answers:
        if any(is_image(cell) or "://" in cell for cell in table.categories(column)[0][:20]):
            raise UserError(
                f"The column {table.header[column]!r} of {table.path} holds images too, so it is "
                f"no label. {advice(table)}"
            )
    images = ledger.images([roles.image or 0], folder, skip_missing)
    rows, labelled = np.array(list(images), int), np.zeros(len(table), bool)
    combined: dict[str, dict[str, Label | None]] = {}  # By factor, then by image.
    for column in roles.answers:
        factors = np.array(ledger.factors(column, factor), object)
        values = table.labels(column, ledger.problems)
        filled = rows[is_filled(values)[rows]]
        labelled[filled] = True
        for name in sorted(set(factors[filled])):
            about = filled[factors[filled] == name]
            if fault := name_fault(name):
                ledger.problems += [(int(line), fault) for line in table.lines[about]]
            votes = collections.defaultdict(list)
            for row, value in zip(about.tolist(), values[about].tolist(), strict=True):
                votes[images[row][0]].append(value)
            combined[name] = _combine(ledger, name, votes, majority)
        if len(combined) > MAX_FACTORS:
            raise UserError(
                f"{table.path} has more than {MAX_FACTORS} factors, which is the limit. "
                "Choose some with --answer=A,B."
            )
        if not len(filled):
            ledger.notes.append(f"The column {table.header[column]!r} is empty, and is left out.")
    if (blank := rows[~labelled[rows]]).size:
        ledger.dropped["there is no label"] = table.lines[blank].tolist()
    listed = dict.fromkeys(images[row][0] for row in rows[labelled[rows]].tolist())
    columns = combined.values()
    return ["image", *combined], [[image, *(c.get(image) for c in columns)] for image in listed]


def _combine(
    ledger: Ledger, factor: str, votes: dict[str, list[Label]], majority: bool
) -> dict[str, Label | None]:
    """The mean of numbers, unless `majority`; the commonest word; nothing if the vote is tied."""
    labels: dict[str, Label | None] = {image: each[0] for image, each in votes.items()}
    if disputed := {image: v for image, v in votes.items() if len(v) > 1 and len(set(v)) > 1}:
        note = f"{counted(len(disputed), 'image')} had several values of {factor!r}, and got"
        if majority or isinstance(next(iter(labels.values())), str):
            modes = {image: statistics.multimode(each) for image, each in disputed.items()}
            labels |= {image: m[0] if len(m) == 1 else None for image, m in modes.items()}
            tied = sum(len(each) > 1 for each in modes.values())
            ledger.notes.append(f"{note} the commonest. {tied:,} with a tied vote got none.")
        else:
            labels |= {image: statistics.fmean(map(float, v)) for image, v in disputed.items()}
            ledger.notes.append(f"{note} their mean. If the numbers are classes, pass --majority.")
    return {i: int(x) if isinstance(x, float) and x.is_integer() else x for i, x in labels.items()}
