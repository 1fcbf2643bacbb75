"""What each row says: about which images and factor, by whom, and how many times."""

import collections
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from weak_disentangle.errors import UserError, warn
from weak_disentangle.io.csvnumbers import MISSING
from weak_disentangle.io.text import counted, fold, tidy
from weak_disentangle.judgements.importing import naming
from weak_disentangle.judgements.importing.cells import Unpacked
from weak_disentangle.judgements.importing.ledger import Ledger
from weak_disentangle.judgements.importing.locating import Absent, ImageFolder
from weak_disentangle.judgements.importing.roles import Roles
from weak_disentangle.judgements.rows import name_fault

_MAX_COUNT = 10**9


class Ballot(NamedTuple):
    """One answer from each row. A column of answers, of a rater's or of votes gives one."""

    column: int | None  # None for a winner and a loser, whose order is the answer.
    cells: list[str]
    factors: list[str]
    judges: list[str]
    counts: list[int]


class Answers:
    """The rows that are left, with their images found."""

    def __init__(
        self,
        ledger: Ledger,
        roles: Roles,
        unpacked: Unpacked,
        folder: ImageFolder,
        factor: str | None,
        unknown: Sequence[str],
        skip_missing: bool,
    ) -> None:
        self.ledger, self.roles, self.unpacked, self.folder = ledger, roles, unpacked, folder
        self._factor = factor
        self._unknown = {_spelled(each) for text in unknown for each in (text, *text.split(","))}
        self._drop_rows_without_images()
        self.images = self._find_images(skip_missing)  # By row, for the rows that have them all.

    def ballots(self) -> list[Ballot]:
        table, roles = self.ledger.table, self.roles
        judges = [""] * len(table) if roles.judge is None else table.text(roles.judge)
        counts = [1] * len(table) if roles.count is None else self.counts(roles.count).tolist()
        ballots = []
        for column, answer in roles.votes.items():
            factors, votes = self._factors(None), self.counts(column).tolist()
            ballots.append(Ballot(column, [answer] * len(table), factors, judges, votes))
        for column in roles.answers:
            rater = [roles.raters[column][0]] * len(table) if column in roles.raters else judges
            ballots.append(
                Ballot(column, self._cells(column), self._factors(column), rater, counts)
            )
        return ballots or [Ballot(None, [""] * len(table), self._factors(None), judges, counts)]

    def counts(self, column: int) -> np.ndarray:
        """(n,) a column of whole numbers, or of yes and no. An empty cell of votes is none."""
        table = self.ledger.table
        name, (cells, index) = table.header[column], table.categories(column)
        if any(cell.isalpha() and fold(cell) in naming.TRUTHS for cell in cells):
            truths = [naming.TRUTHS.get(fold(cell), -bool(cell)) for cell in cells]
            values = np.array(truths, float)[index]
        else:
            rows = np.array(list(self.images), int)
            values = np.zeros(len(table))
            values[rows] = table.take(rows, [column]).numbers(allow_empty=True)[:, 0]
        values = np.nan_to_num(values, nan=-1 if column == self.roles.count else 0)
        wrong = (values < 0) | (values > _MAX_COUNT) | (values % 1 != 0)
        self.ledger.complain(
            (row for row in np.flatnonzero(wrong).tolist() if row in self.images),
            f"{name!r} is no count of votes",
            f"A count is a whole number from 0. If {name!r} is none, pass "
            f"{naming.flag('ignore_column', name)}.",
        )
        return np.where(wrong, 0, values).astype(int)

    def drop_the_rest(self) -> None:
        """Accounts for the rows that gave nothing, and of which nothing has been said."""
        ledger = self.ledger
        told = ledger.kept.union(*ledger.dropped.values())
        if rest := [line for line in ledger.table.lines.tolist() if line not in told]:
            ledger.dropped["there is no vote" if self.roles.sides else "there is no label"] = rest

    def _drop_rows_without_images(self) -> None:
        """Such rows, as an experiment's instructions, are no trials. But a label needs an image."""
        table, roles = self.ledger.table, self.roles
        is_extracted = self.unpacked.extracted.issuperset(roles.images)
        columns = roles.images if roles.sides or is_extracted else (*roles.images, *roles.answers)
        blank = rf"(?i)^({'|'.join(each.replace('?', '[?]') for each in MISSING)})$"
        empty = np.all([table.matches(column, blank) for column in columns], axis=0)
        self.ledger.drop(empty, f"no {'pair of images' if roles.sides else 'image'} is named")

    def _find_images(self, skip_missing: bool) -> dict[int, list[str]]:
        ledger, table, roles = self.ledger, self.ledger.table, self.roles
        cells = list(map(table.text, roles.images))
        by_folder = any(i in self.unpacked.built and "}/" in table.header[i] for i in roles.images)
        if roles.folder is not None:
            folders, by_folder = table.text(roles.folder), True
            cells = [list(map(_within, folders, column)) for column in cells]
        self.folder.renamed.clear()
        found = self.folder.locate((cell for column in cells for cell in column), by_folder)
        if renamed := self.folder.renamed:
            example = " as ".join(reversed(next(iter(renamed.items()))))
            ledger.notes.append(
                f"{counted(len(renamed), 'image')} got a new name on upload: {example}."
            )
        rows = {}
        for row, line in enumerate(table.lines.tolist()):
            images = [found[column[row]] for column in cells]
            if not (absent := [image for image in images if isinstance(image, Absent)]):
                rows[row] = list(map(str, images))
            elif skip_missing:
                ledger.dropped["an image is missing"].append(line)
            else:
                hint = "Check --images, or pass --skip_missing to leave such rows out."
                if absent[0].is_ambiguous:
                    hint = 'Say which folder: --folder_column=COLUMN, or "{A}/{B}" for two columns.'
                ledger.complain([row], absent[0].why, hint)
        return rows

    def _cells(self, column: int) -> list[str]:
        """A column of answers, with those that stand for no answer made blank."""
        table = self.ledger.table
        cells, index = table.categories(column)
        if column in self.unpacked.packed:
            name = table.header[column]
            parts = [each for each in table.header if each.startswith(f"{name}.")]
            raise UserError(
                f"Cells of {name!r} in {table.path} hold several values. Choose one with --answer: "
                f"{', '.join(parts[:20]) or f'{name}:JSON_PATH'}."
            )
        is_unknown = np.array([_spelled(cell) in self._unknown for cell in cells], bool)
        if count := int(is_unknown[index].sum()):
            note = f"--unknown empties {counted(count, 'cell')} of {table.header[column]!r}."
            self.ledger.notes.append(note)
        return np.where(is_unknown, "", np.array(cells, object))[index].tolist()

    def _factors(self, answer: int | None) -> list[str]:
        """Each row's factor, for a column of answers: from a column, the flag, or its own name."""
        table, roles, column, default = (
            self.ledger.table,
            self.roles,
            self.roles.factor,
            self._factor,
        )
        name = "" if answer is None or answer in self.unpacked.built else table.header[answer]
        name = re.sub(r"(?i)^answer\.", "", name)  # As crowd platforms mark them.
        if answer in roles.raters:
            default = default or roles.raters[answer][1]
        elif len(roles.answers) > 1:
            if not table.has_header:
                raise UserError(
                    f"{table.path} has no header above line {table.lines[0]} to name its factors. "
                    "Add one, or choose a column with --answer=NUMBER --factor=NAME."
                )
            if column is not None or default:
                raise UserError(
                    f"{table.path} has several columns of answers, each named after its factor, so "
                    "it takes no --factor or factor column. --answer=COLUMN chooses one of them, "
                    "and --raters=A,B says that they are judges."
                )
            default = name
        elif column is None and not default and table.has_header:
            default = None if roles.sides and naming.is_generic(name) else name
        if column is None and not default:
            raise UserError(
                f"{table.path} does not say what was judged. Name it with --factor=NAME, or its "
                "column with --factor_column=COLUMN."
            )
        if default and (fault := name_fault(tidy(default))):
            raise UserError(f"{table.path}: {fault}.")
        cells = [""] * len(table) if column is None else table.text(column)
        if column is not None and self._factor and all(cells):
            warn(
                f"--factor={default} is not used: the column {table.header[column]!r} names every "
                "row's factor. If it does not, add --factor_column= with no value."
            )
        return _spelled_alike([cell or default or "" for cell in cells])


def _within(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else name


def _spelled(cell: str) -> str | float:
    """So that -99 and -99.0 are one value, and so are None and none."""
    try:
        return float(cell.replace("−", "-").replace(",", "."))
    except ValueError:
        return fold(cell.strip())


def _spelled_alike(names: list[str]) -> list[str]:
    """Typed names are one whatever their case or final stop. The commonest spelling stands."""
    first: dict[str, str] = {}
    spelling = {}
    for name, _ in collections.Counter(names).most_common():
        key = fold(unicodedata.normalize("NFKC", tidy(name))).rstrip(".")
        spelling[name] = first.setdefault(key, tidy(name))
    return [spelling[name] for name in names]
