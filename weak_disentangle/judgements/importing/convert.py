"""`data import`: from another tool's table to a CSV of pairs or of labels."""

import collections
import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from weak_disentangle import files
from weak_disentangle.errors import UserError
from weak_disentangle.io.locations import path_from
from weak_disentangle.io.text import some
from weak_disentangle.judgements.importing.comparisons import read_comparisons
from weak_disentangle.judgements.importing.labels import read_labels
from weak_disentangle.judgements.importing.ledger import Ledger
from weak_disentangle.judgements.importing.locating import ImageFolder
from weak_disentangle.judgements.importing.opening import open_table
from weak_disentangle.judgements.importing.roles import advice, find_roles

_COMMAND = "data import"


@dataclasses.dataclass(frozen=True)
class Imported:
    """What `import_table` did."""

    out: str
    kind: str  # "pairs" or "labels".
    columns: dict[str, str]  # What each column was taken for.
    rows_read: int
    rows_written: int
    counts: dict[str, dict[str, int]]  # By factor: of each relation, or of labelled images.
    dropped: dict[str, list[int]]  # Line numbers, by reason.
    notes: list[str]  # What else was assumed.


def import_table(
    table: str | os.PathLike[str],
    images: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    factor: str | None = None,
    left: str | None = None,
    right: str | None = None,
    answer: str | Sequence[str] = (),
    winner: str | None = None,
    loser: str | None = None,
    image_column: str | None = None,
    factor_column: str | None = None,
    judge: str | None = None,
    means: Mapping[str, str] | None = None,
    relation: str | None = None,
    majority: bool = False,
    sheet: str | None = None,
    skip_missing: bool = False,
    overwrite: bool = False,
) -> Imported:
    """Turns another tool's table of comparisons or labels into a CSV that `train` reads.

    Args:
      table: a CSV or other text table, or an .xlsx workbook.
      images: the folder with the images that its ids, paths or URLs mean.
      out: the CSV to write. Its paths are relative to it.
      factor: what was judged, for rows that do not say.
      left, right, answer, winner, loser, image_column, factor_column, judge: columns, by name or
        by number from 1, where the header does not tell. "" says that there is none. Several
        columns of answers or labels are a factor each.
      means: what unusual answers mean, as {"1": "left", "2": "right", "0": "equal"}.
      relation: every row's, for a table of pairs with no answers, as "same".
      majority: give an image its commonest numeric label, and not the mean.
      sheet: of a workbook; the first by default.
      skip_missing: leave out the rows whose images are not found.
      overwrite: replace `out`, even if it is something other than an earlier import.

    Returns:
      What each column was taken for, and what was written, dropped and assumed.
    """
    source, folder, target = (Path(path).expanduser() for path in (table, images, out))
    if target.exists() and source.exists() and target.samefile(source):
        raise UserError(f"{out} is the table that is being imported. Choose another --out.")
    files.check_output(target, _COMMAND, overwrite)
    opened = open_table(source, sheet)
    answers = [answer] if isinstance(answer, str) else list(answer)
    if winner and not loser:  # Beside a left and a right image, the winner is the answer.
        answers, winner = [*answers, winner], None
    flags = {"left": left, "right": right, "winner": winner, "loser": loser, "judge": judge}
    roles = find_roles(opened, flags | {"image": image_column, "factor": factor_column}, answers)
    ledger, local = Ledger(opened, roles), ImageFolder(folder)
    _check_layout(ledger, local, relation)
    if roles.sides:
        header, rows = read_comparisons(ledger, local, factor, relation, means or {}, skip_missing)
    else:
        header, rows = read_labels(ledger, local, factor, majority, skip_missing)
    ledger.refuse_problems()
    if not rows:
        reasons = "; ".join(f"{why} on lines {some(at)}" for why, at in ledger.dropped.items())
        raise UserError(f"No row of {table} is left: {reasons}.")

    prefix = f"{path_from(target.parent, folder).rstrip('/')}/".removeprefix("./")
    paths = 2 if roles.sides else 1
    written = ([*(f"{prefix}{name}" for name in row[:paths]), *row[paths:]] for row in rows)
    files.write_output(target, files.to_csv(header, written), _COMMAND)
    return Imported(
        out=str(target),
        kind="pairs" if roles.sides else "labels",
        columns=roles.describe(opened.header),
        rows_read=len(opened),
        rows_written=len(rows),
        counts=_count_relations(rows) if roles.sides else _count_labels(header, rows),
        dropped=dict(ledger.dropped),
        notes=ledger.notes,
    )


def _check_layout(ledger: Ledger, folder: ImageFolder, relation: str | None) -> None:
    table, roles = ledger.table, ledger.roles
    names = [table.header[i] for i in roles.sides or (roles.image or 0,)]
    if table.has_header and all(isinstance(folder.find(name), str) for name in names):
        raise UserError(
            f"{table.path} has no header above line {table.lines[0]}: {names[0]!r} is an image. "
            "Add a first line with the columns' names."
        )
    lacks_answers = bool(roles.sides) and not roles.winner_first and not roles.answers
    if lacks_answers and not relation:
        raise UserError(
            f"Cannot tell which column of {table.path} holds the answers. {advice(table)} If all "
            "the pairs are of one kind, say which, as in --relation=same."
        )
    if relation and not lacks_answers:
        raise UserError(f"--relation is for pairs with no answers, and {table.path} has its own.")


def _count_relations(rows: list[list[object]]) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = collections.defaultdict(dict)
    tally = collections.Counter((str(row[3]), str(row[2])) for row in rows)
    for (factor, relation), count in sorted(tally.items()):
        counts[factor][relation] = count
    return dict(counts)


def _count_labels(header: list[str], rows: list[list[object]]) -> dict[str, dict[str, int]]:
    return {
        name: {"labelled": sum(row[i] is not None for row in rows)}
        for i, name in enumerate(header[1:], 1)
    }
