"""A table on its way through the importer, and what became of each of its rows."""

import collections
import dataclasses
from collections.abc import Iterable

import numpy as np

from weak_disentangle.errors import UserError
from weak_disentangle.io.csvfile import Problem, Table, listing


@dataclasses.dataclass
class Ledger:
    table: Table  # The rows that are still in.
    problems: list[Problem] = dataclasses.field(default_factory=list)
    hints: list[str] = dataclasses.field(default_factory=list)  # How to mend the problems.
    dropped: dict[str, list[int]] = dataclasses.field(  # Line numbers, by reason.
        default_factory=lambda: collections.defaultdict(list)
    )
    notes: list[str] = dataclasses.field(default_factory=list)  # What was assumed.
    kept: set[int] = dataclasses.field(default_factory=set)  # The lines that gave something.

    def drop(self, rows: np.ndarray, why: str) -> None:
        """Takes out the rows in a mask."""
        if rows.any():
            self.dropped[why] += self.table.lines[rows].tolist()
            self.table = self.table.take(~rows)

    def complain(self, rows: Iterable[int], why: str, hint: str = "") -> None:
        """Notes a problem. All of them are reported together, at the end."""
        found = [(int(self.table.lines[row]), why) for row in rows]
        self.problems += found
        self.hints += [hint] if found and hint else []

    def refuse_problems(self) -> None:
        if self.problems:
            problems = listing(self.table.path, set(self.problems))
            raise UserError("\n".join([problems, *dict.fromkeys(self.hints)]))
