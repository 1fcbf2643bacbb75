"""What became of the rows that were not simply copied."""

import collections
import dataclasses
import unicodedata
from collections.abc import Sequence

from weak_disentangle.errors import UserError, warn
from weak_disentangle.io.csvfile import Problem, Table, listing
from weak_disentangle.io.text import fold, tidy
from weak_disentangle.judgements.importing.locating import Absent, ImageFolder
from weak_disentangle.judgements.importing.roles import Roles, is_generic
from weak_disentangle.judgements.rows import name_fault


@dataclasses.dataclass
class Ledger:
    """A table on its way through the importer."""

    table: Table
    roles: Roles
    problems: list[Problem] = dataclasses.field(default_factory=list)
    hints: list[str] = dataclasses.field(default_factory=list)  # How to mend the problems.
    dropped: dict[str, list[int]] = dataclasses.field(  # Line numbers, by reason.
        default_factory=lambda: collections.defaultdict(list)
    )
    notes: list[str] = dataclasses.field(default_factory=list)  # What was assumed.

    def images(
        self, columns: Sequence[int], folder: ImageFolder, skip_missing: bool
    ) -> dict[int, list[str]]:
        """By row, the images in those columns, for the rows that have them all."""
        cells = list(map(self.table.text, columns))
        found = folder.locate(cell for column in cells for cell in column)
        rows = {}
        for row, line in enumerate(self.table.lines.tolist()):
            images = [found[column[row]] for column in cells]
            if not (absent := [image for image in images if isinstance(image, Absent)]):
                rows[row] = list(map(str, images))
            elif skip_missing:
                self.dropped["an image is missing"].append(line)
            else:
                self.problems.append((line, absent[0].why))
        if self.problems:
            self.hints.append("Check --images, or pass --skip_missing to leave such rows out.")
        return rows

    def factors(self, answer: int | None, default: str | None) -> list[str]:
        """Each row's factor, for a column of answers: from a column, the flag, or its own name."""
        table, column = self.table, self.roles.factor
        name = "" if answer is None else table.header[answer]
        if len(self.roles.answers) > 1:
            if not table.has_header:
                raise UserError(
                    f"{table.path} has no header above line {table.lines[0]} to name its factors. "
                    "Add one, or choose a column with --answer=NUMBER --factor=NAME."
                )
            if column is not None or default:
                raise UserError(
                    f"{table.path} has several columns of answers, each named after its factor, so "
                    "it takes no --factor or factor column. --answer=COLUMN chooses one of them."
                )
            default = name
        elif column is None and not default and table.has_header:
            default = None if self.roles.sides and is_generic(name) else name
        if column is None and not default:
            raise UserError(
                f"{table.path} does not say what was judged. Name it with --factor=NAME, or its "
                "column with --factor_column=COLUMN."
            )
        if default and (fault := name_fault(tidy(default))):
            raise UserError(f"{table.path}: {fault}.")
        cells = [""] * len(table) if column is None else table.text(column)
        if column is not None and default and all(cells):
            warn(
                f"--factor={default} is not used: the column {table.header[column]!r} names every "
                "row's factor. If it does not, add --factor_column= with no value."
            )
        return _spelled_alike([cell or default or "" for cell in cells])

    def refuse_problems(self) -> None:
        if self.problems:
            problems = listing(self.table.path, set(self.problems))
            raise UserError("\n".join([problems, *dict.fromkeys(self.hints)]))


def _spelled_alike(names: list[str]) -> list[str]:
    """Typed names are one whatever their case or final stop. The commonest spelling stands."""
    first: dict[str, str] = {}
    spelling = {}
    for name, _ in collections.Counter(names).most_common():
        key = fold(unicodedata.normalize("NFKC", tidy(name))).rstrip(".")
        spelling[name] = first.setdefault(key, tidy(name))
    return [spelling[name] for name in names]
