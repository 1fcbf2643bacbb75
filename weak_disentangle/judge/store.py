"""The record of answers: the CSV of pairs, and its rows about the gallery as `Judgements`."""

import datetime
import hashlib
import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np

from weak_disentangle import files
from weak_disentangle.errors import UserError, collected_notices
from weak_disentangle.io import csvfile
from weak_disentangle.io.text import fold, tidy
from weak_disentangle.judge.gallery import Gallery
from weak_disentangle.judge.pairfile import (
    FileFault,
    PairFile,
    Stamp,
    being_saved,
    fault_of,
    stamp_of,
)
from weak_disentangle.judgements.judgements import NO_REVIEW, SKIP, Judgements, Relation
from weak_disentangle.judgements.paths import Finder
from weak_disentangle.judgements.rows import read_judgements

# Seconds for which a file that another program has changed must lie still before it is believed.
STILL = 0.3
STILL_IF_CUT_SHORT = 5.0  # A file that lacks its last rows may be half saved.
_NOTES = ("answer_id", "overlap", "seconds")
Cells = Mapping[str, str]


class AnswerStore:
    """Each row has an id, which lasts through a restart and through another program's save.

    Attributes:
      judgements: the rows about the gallery's images, by their numbers there, in the file's order.
      notes: the same rows' other cells that the page needs, by column.
      dropped: rows that were in the file until another program saved it without them.
      changes: a count that rises whenever the rows do anything but grow.
    """

    def __init__(
        self, path: str | os.PathLike[str], gallery: Gallery, encoding: str | None = None
    ) -> None:
        self.given, self.gallery = Path(path).expanduser(), gallery
        self.path = Path(os.path.abspath(self.given))
        if self.path.is_dir():
            raise UserError(f"{path} is a folder. Name a CSV of pairs, such as pairs.csv.")
        self.encoding, self.changes = encoding, 0
        try:
            self.file = PairFile(self.path, encoding)
        except OSError as error:
            raise fault_of(self.path, error) from None
        self.judgements, self.notes = self._read(self.file)
        self.dropped_path = self.path.with_name(f"{self.path.stem}.dropped.csv")
        self.dropped: Sequence[Cells] = []
        if self.dropped_path.is_file():
            self.dropped = PairFile(self.dropped_path, None).rows()
        self._noticed: tuple[Stamp, float] = self.file.stamp, 0.0
        self._refusal: tuple[Stamp, FileFault, float] | None = None  # And until when it holds.

    def refresh(self) -> None:
        """Catches up with another program's save, or raises a `FileFault` until it can.

        A program that saves in place empties the file first, and then writes it piece by piece.
        """
        if (stamp := stamp_of(self.path)) == self.file.stamp:
            return
        if self._refusal and self._refusal[0] == stamp and time.monotonic() < self._refusal[2]:
            raise self._refusal[1]
        if self._noticed[0] != stamp:
            self._noticed = stamp, time.monotonic()
            time.sleep(STILL)
        if stamp_of(self.path) != stamp:
            raise being_saved(self.path)
        if stamp is None:
            self.file.write()
            return
        try:
            with collected_notices():
                file = PairFile(self.path, self.encoding)
            file.check_encoding()
            found = self._read(file)
        except OSError as error:
            raise fault_of(self.path, error) from None
        except UserError as error:
            fault = FileFault(
                f"{self.path.name} was changed. Mend it, and judging goes on. {error}"
            )
            self._refusal = stamp, fault, np.inf
            raise fault from None
        before = self.file.rows()
        dropped = _lacking([*self.dropped, *before], file.rows())
        if not file.table and before:
            fault = FileFault(
                f"{self.path} is empty. If no program is saving it, delete it: it is then written "
                "anew, with every answer."
            )
            self._refusal = stamp, fault, np.inf
            raise fault
        believed = self._noticed[1] + STILL_IF_CUT_SHORT
        cut_short = before and dropped and dropped[-1] is before[-1] and time.monotonic() < believed
        if cut_short or stamp_of(self.path) != stamp:
            self._refusal = stamp, being_saved(self.path), believed
            raise self._refusal[1]
        self._keep_dropped(dropped)
        self._adopt(file, *found)

    def add(self, a: int, b: int, relation: Relation, factor: str, **cells: str) -> None:
        """`cells` are those of the other columns, such as judge and asked."""
        self.refresh()
        folder = self.path.parent
        line = self.file.append(
            cells
            | {"a": self.gallery.cell(a, folder), "b": self.gallery.cell(b, folder)}
            | {"relation": relation.word, "factor": factor}
            | {"time": datetime.datetime.now().astimezone().isoformat(timespec="seconds")}
        )
        judge, asked = cells.get("judge", ""), cells.get("asked", "")
        about = [] if relation == Relation.EXCLUDE else [factor]
        row = Judgements.of([a, b], relation, about, lines=line, judges=judge, asked=asked)
        self.judgements = Judgements.join([self.judgements, row])
        for name, column in self.notes.items():
            self.notes[name] = np.append(column, np.array([cells.get(name, "")], object))

    def find(self, answer_id: str) -> int | None:
        """The row with this id."""
        rows = np.flatnonzero(self.notes["answer_id"] == answer_id)
        return int(rows[0]) if len(rows) else None

    def cells(self, row: int) -> Cells:
        return self.file.cells(self.judgements.lines[row])

    def remove(self, rows: Sequence[int] | np.ndarray) -> None:
        """Like `change`, this takes rows that were found since the last `refresh`."""
        gone = self.file.remove(self.judgements.lines[rows].tolist())
        kept = np.delete(np.arange(len(self.judgements)), rows)
        rest = self.judgements.take(kept)
        rest = rest.replace(lines=rest.lines - np.searchsorted(gone, rest.lines))
        self._adopt(self.file, rest, {name: column[kept] for name, column in self.notes.items()})

    def change(self, row: int, relation: Relation, judge: str) -> None:
        """Confirms or changes an answer, and keeps the first one beside it. A skip was none."""
        said, first = self.judgements.relations.copy(), self.judgements.before_review.copy()
        if first[row] == NO_REVIEW and said[row] != SKIP:
            first[row] = said[row]
        said[row] = relation
        before = "" if first[row] == NO_REVIEW else Relation(first[row]).word
        cells = {"relation": relation.word, "before_review": before, "reviewed_by": judge}
        self.file.edit({self.judgements.lines[row]: cells})
        changed = self.judgements.replace(relations=said, before_review=first)
        self._adopt(self.file, changed, self.notes)

    def rename(self, old: str, new: str) -> None:
        """Renames a factor in every row, those about other folders too."""
        self.refresh()
        table, changes = PairFile(self.path, self.encoding).table, {}
        for line in table.lines.tolist() if table else ():
            names = [tidy(name) for name in self.file.cells(line)["factor"].split("+")]
            if fold(old) in map(fold, names):
                changes[line] = {
                    "factor": "+".join(new if fold(n) == fold(old) else n for n in names)
                }
        if changes:
            self.file.edit(changes)
        self._read_again()

    def settle_dropped(self, restore: bool) -> None:
        """Puts the dropped rows back at the file's end, or lets them go."""
        self.refresh()
        if restore and self.dropped:
            self.file.append(*self.dropped)
            self._read_again()
        self._keep_dropped([])

    def on(self, factor: str) -> np.ndarray:
        """(n,) bool: the rows about a factor, skips too."""
        return self.judgements.with_factors([factor]).factors[:, 0]

    def is_answer(self) -> np.ndarray:
        """(n,) bool: the rows that answer a question of the page's."""
        return self.judgements.relations <= Relation.EQUAL

    def absent(self) -> set[int]:
        """The images that are left out, or known to be unusable."""
        return {*self.judgements.excluded.tolist(), *self.gallery.unusable}

    def _adopt(self, file: PairFile, judgements: Judgements, notes: dict[str, np.ndarray]) -> None:
        self.file, self.judgements, self.notes = file, judgements, notes
        self.changes += 1

    def _read_again(self) -> None:
        file = PairFile(self.path, self.encoding)
        self._adopt(file, *self._read(file))

    def _keep_dropped(self, rows: Sequence[Cells]) -> None:
        """On disk too, so that they outlive the server."""
        if rows:
            header = list(dict.fromkeys(name for row in rows for name in row if name))
            cells = ([row.get(name, "") for name in header] for row in rows)
            files.write_bytes(self.dropped_path, files.to_csv(header, cells), durable=True)
        elif self.dropped:
            self.dropped_path.unlink(missing_ok=True)
        self.dropped = rows

    def _read(self, file: PairFile) -> tuple[Judgements, dict[str, np.ndarray]]:
        if not (table := file.table):
            return Judgements.of([], [], ()), {name: np.zeros(0, object) for name in _NOTES}
        finder, problems = Finder(), list(table.problems)
        written = read_judgements(table, finder, problems)
        paths = list(finder.numbers)
        lost = np.array([path in finder.missing for path in paths], bool)[written.images]
        lost[np.isin(written.images, written.excluded).any(axis=1)] = False
        for row, side in np.argwhere(lost):
            why = finder.missing[paths[written.images[row, side]]]
            problems.append((int(written.lines[row]), why))
        csvfile.refuse(table.path, set(problems))
        judgements = written.renumbered(self.gallery.numbers(paths))
        rows = np.searchsorted(table.lines, judgements.lines)

        def column(name: str) -> np.ndarray:
            cells = [""] * len(table) if table.find(name) is None else table.text(name)
            return np.array(cells, object)[rows]

        notes = {name: column(name) for name in _NOTES}
        notes["answer_id"] = _ids(judgements, notes["answer_id"], column("time"))
        return judgements, notes


def _ids(judgements: Judgements, written: np.ndarray, times: np.ndarray) -> np.ndarray:
    """A row with no id of its own is known by what a review does not change."""
    ids, seen = [], Counter[str]()
    sets = np.packbits(judgements.factors, axis=1).tolist()
    facts = zip(judgements.images.tolist(), sets, judgements.judges, times, strict=True)
    for own, fact in zip(written, facts, strict=True):
        name = own or hashlib.sha1(repr(fact).encode()).hexdigest()[:16]
        ids.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    return np.array(ids, object)


def _lacking(before: Sequence[Cells], now: Sequence[Cells]) -> list[Cells]:
    """The rows of `before` that are gone. One that was only edited, or lost its id, is not."""

    def images(row: Cells) -> frozenset[str]:
        return frozenset(fold(PureWindowsPath(row.get(side, "")).name) for side in "ab")

    ids = {row.get("answer_id") for row in before} & {row.get("answer_id") for row in now}
    ids -= {None, ""}
    unclaimed = Counter(images(row) for row in now if row.get("answer_id") not in ids)
    lacking = []
    for row in (row for row in before if row.get("answer_id") not in ids):
        unclaimed[images(row)] -= 1
        if unclaimed[images(row)] < 0:
            lacking.append(row)
    return lacking
