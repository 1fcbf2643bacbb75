"""The roles that the columns of another tool's table can have, and the columns that have none."""

import dataclasses
from collections.abc import Callable, Collection, Mapping

import numpy as np

from weak_disentangle.errors import UserError
from weak_disentangle.io import csvnumbers
from weak_disentangle.io.csvfile import Table
from weak_disentangle.io.csvnumbers import MISSING
from weak_disentangle.io.text import fold, some
from weak_disentangle.judgements.importing import naming
from weak_disentangle.judgements.importing.cells import Unpacked
from weak_disentangle.judgements.importing.locating import ImageFolder

_SINGLE = ("folder", "image", "tie", "count", "factor", "judge", "asked")  # One column at most.
_FLAGS = {"judge": "judge", "answer": "answer", "tie": "ignore_column"}  # Others: ROLE_column.


@dataclasses.dataclass
class Roles:
    """Columns, by index. A table of pairs has `sides`, and a table of labels has `image`."""

    sides: tuple[int, int] | None = None
    winner_first: bool = False  # Whether the sides are a winner and a loser.
    image: int | None = None
    folder: int | None = None  # Of the row's images.
    answers: list[int] = dataclasses.field(default_factory=list)  # Judgements, or labels.
    # For those that are one rater's: the judge, and the factor if the name has one.
    raters: dict[int, tuple[str, str]] = dataclasses.field(default_factory=dict)
    votes: dict[int, str] = dataclasses.field(default_factory=dict)  # The answer that each counts.
    count: int | None = None  # How often the row's answer was given; beside `votes`, their total.
    tie: int | None = None
    factor: int | None = None
    judge: int | None = None
    asked: int | None = None
    status: list[int] = dataclasses.field(default_factory=list)  # They mark rejected work.
    ignored: list[int] = dataclasses.field(default_factory=list)  # Although no flag said so.

    @property
    def images(self) -> tuple[int, ...]:
        return self.sides or (self.image or 0,)

    def by_column(self) -> dict[int, str]:
        """What the columns that have a role are taken for."""
        sides = ("winner", "loser") if self.winner_first else ("left image", "right image")
        return {
            **dict.fromkeys(self.status, "filter"),
            **{getattr(self, role): role for role in _SINGLE if getattr(self, role) is not None},
            **dict.fromkeys(self.answers, "answer" if self.sides else "label"),
            **dict.fromkeys(self.raters, "a rater's answers"),
            **{column: f"votes for {answer}" for column, answer in self.votes.items()},
            **dict(zip(self.sides or (), sides, strict=False)),
        }


def advice(table: Table) -> str:
    return (
        f"Its columns are: {some(map(repr, table.header), 40)}. Name them, or give their numbers, "
        "with --left, --right and --answer; with --winner and --loser; or, for labels, with "
        "--image_column."
    )


class FreeColumns:
    """The columns that no flag names. They are handed out one role after another."""

    def __init__(
        self,
        table: Table,
        unpacked: Unpacked,
        folder: ImageFolder,
        given: Mapping[str, int | None],
        named: Collection[int],
    ) -> None:
        """`given` has the flags' columns by role, with None where a flag says there is none."""
        self.table, self.unpacked, self.folder, self.given = table, unpacked, folder, given
        self.names = {i: name for i, name in enumerate(table.header) if i not in named}

    def take(self, *columns: int) -> list[int]:
        for column in columns:
            self.names.pop(column, None)
        return list(columns)

    def claim(
        self,
        role: str,
        *tests: Callable[[str], object],
        prefer: Callable[[int], bool] = lambda column: True,
    ) -> int | None:
        """The column whose name passes the first test that any does.

        Of several, empty ones and those that `prefer` rejects give way. If that leaves a choice,
        the user must make it.
        """
        if role in self.given:
            return self.given[role]
        for fits in tests:
            found = [i for i, name in self.names.items() if fits(name) and self.is_plain(i)]
            for narrow in (prefer, self.sample):
                found = list(filter(narrow, found)) or found
            if len(found) > 1:
                raise UserError(
                    f"In {self.table.path}, any of {some(self.names[i] for i in found)} could be "
                    f"the {role}. Choose with --{_FLAGS.get(role, f'{role}_column')}=COLUMN."
                )
            if found:
                return self.take(*found)[0]
        return None

    def is_plain(self, column: int) -> bool:
        """Whether the file itself has the column, with one value in a cell."""
        return column < len(self.unpacked.written.header) and column not in self.unpacked.packed

    def sample(self, column: int) -> list[str]:
        return [cell for cell in self.table.categories(column)[0][:50] if fold(cell) not in MISSING]

    def mostly(self, column: int, test: Callable[[str], object]) -> bool:
        cells = self.sample(column)
        return 2 * len(list(filter(test, cells))) > len(cells)

    def holds_images(self, column: int) -> bool:
        return self.mostly(column, self.folder.could_be_image)

    def holds_files(self, column: int) -> bool:
        """Whether the cells are names of images that are here. Ids could be any numbers."""
        return self.mostly(column, self.folder.has_file)

    def holds_counts(self, column: int) -> bool:
        """Whether most cells are whole numbers, and do not merely number the rows."""
        first = self.table.take(np.arange(len(self.table))[:200], [column])
        if not self.sample(column) or first.numeric_share(0) <= 0.5:
            return False
        numbers = csvnumbers.parse(first.columns[0], set, allow_empty=True)[0]
        numbers = numbers[np.isfinite(numbers)]  # A slip is reported later, with its line.
        is_rising = len(numbers) >= 10 and np.mean(np.diff(numbers) == 1) > 0.7
        return 2 * int(np.count_nonzero(numbers % 1)) <= len(numbers) and not is_rising

    def holds_truths(self, column: int) -> bool:
        cells = self.sample(column)
        return bool(cells) and all(fold(cell) in naming.TRUTHS for cell in cells)
