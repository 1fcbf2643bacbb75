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
from weak_disentangle.judgements.importing import doubts, filtering, naming
from weak_disentangle.judgements.importing.answers import Answers
from weak_disentangle.judgements.importing.cells import Unpacked
from weak_disentangle.judgements.importing.comparisons import read_comparisons
from weak_disentangle.judgements.importing.labels import read_labels
from weak_disentangle.judgements.importing.ledger import Ledger
from weak_disentangle.judgements.importing.locating import ImageFolder
from weak_disentangle.judgements.importing.opening import open_table
from weak_disentangle.judgements.importing.recognising import find_roles
from weak_disentangle.judgements.importing.roles import FreeColumns, Roles, advice

Several = str | Sequence[str]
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
    rows_kept: int = 0  # Of those read, the ones that gave something.


def import_table(
    table: str | os.PathLike[str],
    images: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    factor: str | None = None,
    left: str | None = None,
    right: str | None = None,
    answer: Several = (),
    winner: str | None = None,
    loser: str | None = None,
    image_column: str | None = None,
    factor_column: str | None = None,
    judge: str | None = None,
    folder_column: str | None = None,
    count_column: str | None = None,
    asked_column: str | None = None,
    ignore_column: Several = (),
    raters: Several | None = None,
    votes: Mapping[str, str] | None = None,
    keep: Several = (),
    drop: Several = (),
    unknown: Several = (),
    means: Mapping[str, str] | None = None,
    relation: str | None = None,
    majority: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    no_quotes: bool = False,
    skip_missing: bool = False,
    overwrite: bool = False,
) -> Imported:
    """Turns another tool's table of comparisons or labels into a CSV that `train` reads.

    Args:
      table: a CSV or other text table, or an .xlsx workbook.
      images: the folder with the images that its ids, paths or URLs mean.
      out: the CSV to write. Its paths are relative to it.
      factor: what was judged, for rows that do not say.
      left, right, answer, winner, loser, image_column, factor_column, judge: columns, where the
        header does not tell. Give a name; a number from 1; a name built from columns, as
        "{scene}/{method}"; "COLUMN~PATTERN"; or "COLUMN:JSON_PATH". "" says that there is none.
        Several columns of answers or labels are a factor each, or with `factor` a rater each.
      folder_column, count_column, asked_column: the same for the folder of a row's images, how
        often its answer was given, and how `next_pairs` chose it.
      ignore_column: columns that get no role, and of which nothing is said.
      raters: columns with one judge's answers each, as "ann,bob" or "rater*".
      votes: columns that count the votes for an answer, as {"win1": "left", "win2": "right"}.
      keep, drop: conditions on rows, as "phase=main,extra" or "rt<200".
      unknown: answers that stand for no answer, as "-99".
      means: what unusual answers mean, as {"1": "left", "2": "right", "0": "equal"}.
      relation: every row's, for a table of pairs with no answers, as "same".
      majority: give an image its commonest numeric label, and not the mean.
      sheet: of a workbook; the first by default.
      encoding: of a text table that is not Unicode, as in "cp1251".
      no_quotes: read quotes as mere text, so that each line is one row.
      skip_missing: leave out the rows whose images are not found.
      overwrite: replace `out`, even if it is something other than an earlier import.

    Returns:
      What each column was taken for, and what was written, dropped and assumed.
    """
    source, folder, target = (Path(path).expanduser() for path in (table, images, out))
    if target.exists() and source.exists() and target.samefile(source):
        raise UserError(f"{out} is the table that is being imported. Choose another --out.")
    files.check_output(target, _COMMAND, overwrite)
    ledger, local = open_table(source, sheet, encoding, no_quotes), ImageFolder(folder)
    rows_read = len(ledger.table) + len(ledger.table.left_out)
    filtering.drop_further_headers(ledger)

    unpacked, answer_flags = Unpacked(ledger.table), _listed(answer)
    if winner and not loser:  # Beside a left and a right image, the winner is the answer.
        answer_flags, winner = [*answer_flags, winner], None
    flags = {"left": left, "right": right, "winner": winner, "loser": loser, "judge": judge}
    flags |= {"image": image_column, "factor": factor_column, "folder": folder_column}
    flags |= {"count": count_column, "asked": asked_column}
    given = {k: unpacked.column(v) if v else None for k, v in flags.items() if v is not None}
    given |= {k: None for k, v in (("raters", raters), ("votes", votes)) if v is not None}
    roles = _named_roles(unpacked, answer_flags, _listed(raters), votes or {}, factor)
    silenced = [i for text in _listed(ignore_column) for i in unpacked.columns(text)]
    ledger.table = unpacked.table
    named = [*(i for i in given.values() if i is not None), *roles.answers, *roles.votes, *silenced]
    if twice := [i for i in named if named.count(i) > 1 + (i == given.get("folder"))]:
        raise UserError(f"The column {ledger.table.header[twice[0]]!r} is named by two flags.")
    filters = filtering.apply_filters(ledger, _listed(keep), _listed(drop))
    _check_some_are_left(ledger, len(ledger.table))
    find_roles(FreeColumns(ledger.table, unpacked, local, given, named), roles, filters, factor)
    _check_layout(ledger, roles, local, relation)
    filtering.drop_failures(ledger, roles.status)
    _check_some_are_left(ledger, len(ledger.table))

    answers = Answers(ledger, roles, unpacked, local, factor, _listed(unknown), skip_missing)
    doubts.check_columns(answers, labels_are_guessed=not (answer_flags or raters or votes))
    if roles.sides:
        header, rows = read_comparisons(answers, relation, means or {})
    else:
        header, rows = read_labels(answers, majority)
    ledger.refuse_problems()
    answers.drop_the_rest()
    _check_some_are_left(ledger, len(rows))
    if roles.sides:
        doubts.check_ties(answers, rows)

    prefix = f"{path_from(target.parent, folder).rstrip('/')}/".removeprefix("./")
    paths = len(roles.images)
    written = ([*(f"{prefix}{name}" for name in row[:paths]), *row[paths:]] for row in rows)
    files.write_output(target, files.to_csv(header, written), _COMMAND)
    taken = dict.fromkeys(unpacked.sources, "source of another column")
    taken |= dict.fromkeys(filters, "filter") | roles.by_column()
    return Imported(
        out=str(target),
        kind="pairs" if roles.sides else "labels",
        columns={
            name or f"column {i + 1}": taken.get(i, "ignored")
            for i, name in enumerate(ledger.table.header)
        },
        rows_read=rows_read,
        rows_written=len(rows),
        counts=_count_relations(rows) if roles.sides else _count_labels(header, rows),
        dropped=dict(ledger.dropped),
        notes=[*ledger.notes, *(note for i, note in unpacked.notes.items() if i in taken)],
        rows_kept=len(ledger.kept),
    )


def _listed(flag: Several | None) -> list[str]:
    """One value, or several. A number will do for its text."""
    values = flag if isinstance(flag, Sequence) and not isinstance(flag, str) else [flag]
    return [str(value) for value in values if value not in (None, "")]


def _named_roles(
    unpacked: Unpacked,
    answers: list[str],
    raters: list[str],
    votes: Mapping[str, str],
    factor: str | None,
) -> Roles:
    """The columns of answers that flags name."""
    if sum(map(bool, (answers, raters, votes))) > 1:
        raise UserError("Give one of --answer, --raters and --votes.")
    columns = [i for text in (*answers, *raters) for i in unpacked.columns(text)]
    roles = Roles(answers=columns, votes={unpacked.column(k): str(v) for k, v in votes.items()})
    if raters or (factor and len(columns) > 1):
        names = {i: unpacked.table.header[i] for i in columns}
        roles.raters = {i: naming.rater_of(name) or (name, "") for i, name in names.items()}
    return roles


def _check_some_are_left(ledger: Ledger, count: int) -> None:
    if not count:
        reasons = "; ".join(f"{why} on lines {some(at)}" for why, at in ledger.dropped.items())
        raise UserError(f"No row of {ledger.table.path} is left: {reasons}.")


def _check_layout(ledger: Ledger, roles: Roles, folder: ImageFolder, relation: str | None) -> None:
    table = ledger.table
    names = [table.header[i] for i in roles.images]
    if table.has_header and all(isinstance(folder.find(name), str) for name in names):
        raise UserError(
            f"{table.path} has no header above line {table.lines[0]}: {names[0]!r} is an image. "
            "Add a first line with the columns' names."
        )
    lacks_answers = not (roles.winner_first or roles.answers or roles.votes)
    if lacks_answers and not roles.sides:
        raise UserError(
            f"{table.path} has no columns of labels. Choose with --answer. {advice(table)}"
        )
    if lacks_answers and not relation:
        raise UserError(
            f"Cannot tell which column of {table.path} holds the answers. {advice(table)} For a "
            "column of each judge's, pass --raters=A,B; for counts, --votes=A=left "
            "--votes=B=right. If all the pairs are of one kind, say which, as in --relation=same."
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
