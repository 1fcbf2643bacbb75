"""The CSV of pairs, which is all the state there is. A change is on disk before it counts."""

import codecs
import contextlib
import csv
import dataclasses
import datetime
import io
import itertools
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import filelock

from weak_disentangle import files
from weak_disentangle.datasets.load import TABLES
from weak_disentangle.errors import UserError
from weak_disentangle.io import csvfile, csvlayout
from weak_disentangle.io.text import fold, some, tidy
from weak_disentangle.judge.gallery import Gallery
from weak_disentangle.judgements.paths import Finder
from weak_disentangle.judgements.rows import PAIR_COLUMNS, read_pairs

COLUMNS = (*PAIR_COLUMNS, "judge", "time", "asked", "before_review")
ANSWERS = ("greater", "less", "equal", "same", "different")
_ORDERS = {1: "greater", -1: "less", 0: "equal"}


@dataclasses.dataclass(frozen=True)
class StoredRow:
    a: int  # Numbers in the gallery.
    b: int
    relation: str  # One of `ANSWERS`, or skip, exclude or change.
    factors: tuple[str, ...]  # Folded names. The page writes one.
    judge: str = ""
    asked: str = ""  # chosen, random or repeat. Empty in a row that the page did not write.
    before_review: str = ""  # The relation first given, once the row is confirmed or changed.

    @property
    def is_answer(self) -> bool:
        return self.relation in ANSWERS

    @property
    def pair(self) -> frozenset[int]:
        return frozenset((self.a, self.b))


class AnswerStore:
    """A file's rows about the gallery's images, each under a serial number.

    Lines that it does not change stay as they are written: titles, comments, other columns, rows
    about other folders. New lines take the file's separator and line ending.
    """

    def __init__(self, path: str | os.PathLike[str], gallery: Gallery) -> None:
        self.path, self.gallery = Path(os.path.abspath(os.path.expanduser(path))), gallery
        if self.path.is_dir():
            raise UserError(f"{path} is a folder. Name a CSV of pairs, such as pairs.csv.")
        self._serials = itertools.count()
        self.spellings: dict[str, str] = {}  # Of the factors, by folded name.
        self._load()

    @contextlib.contextmanager
    def locked(self) -> Iterator[Self]:
        """Makes this the file's one writer, until the block or the process ends."""
        if self.path.suffix.lower() not in TABLES:
            raise UserError(f"{self.path} is no CSV of pairs. Name a .csv file, such as pairs.csv.")
        real = self.path.resolve()
        real.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(real.with_name(f".{real.name}.lock"), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"Another `judge` is already writing {self.path}. Open its page, where several "
                "judges can work at once, or stop it, or choose another --out."
            ) from None
        try:
            if real.exists() and not os.access(real, os.W_OK):
                raise UserError(
                    f"{self.path} is read-only. Allow writing, or choose another --out."
                )
            yield self
        finally:
            lock.release()

    def refresh(self) -> None:
        """Reads the file again if another program has saved it. A deleted one is written anew."""
        if self._stamp() != self._seen:
            if self.path.exists():
                self._load()
            else:
                self._as_on_disk = False

    def create(self) -> None:
        """Writes the header of a new file, which shows at the start that it can be written."""
        if not self.path.exists():
            self._rewrite(self._lines)

    def add(self, row: StoredRow) -> int:
        cells = {
            "a": self.gallery.cell(row.a, self.path),
            "b": self.gallery.cell(row.b, self.path),
            "relation": row.relation,
            "factor": "+".join(self.spellings[key] for key in row.factors),
            "judge": row.judge,
            "time": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
            "asked": row.asked,
        }
        serial, line = next(self._serials), self._edited("", cells)
        if self._as_on_disk:
            self._append(line)
            self._lines[serial] = line
        else:
            self._rewrite(self._lines | {serial: line})
        self._keep(serial, row)
        return serial

    def remove(self, *serials: int) -> None:
        self._rewrite({each: line for each, line in self._lines.items() if each not in serials})
        for serial in serials:
            self._count(self.rows.pop(serial), -1)

    def review(self, serial: int, relation: str) -> None:
        """Confirms or changes an answer, and keeps the first one beside it."""
        row = self.rows[serial]
        cells = {"relation": relation, "before_review": row.before_review or row.relation}
        self._rewrite(self._lines | {serial: self._edited(self._lines[serial], cells)})
        self.rows[serial] = dataclasses.replace(
            row, relation=relation, before_review=cells["before_review"]
        )

    def about(self, factor: str) -> dict[int, StoredRow]:
        """The answers on one factor, but for those about an image that is left out."""
        return {
            serial: row
            for serial, row in self.rows.items()
            if factor in row.factors and row.is_answer and row.a != row.b
            if not (self.left_out[row.a] or self.left_out[row.b])
        }

    def absent(self) -> list[int]:
        """The images that are left out, or known to be unusable."""
        return [*+self.left_out, *self.gallery.unusable]

    def _keep(self, serial: int, row: StoredRow) -> None:
        self.rows[serial] = row
        self._count(row, 1)

    def _count(self, row: StoredRow, step: int) -> None:
        if row.relation == "exclude":
            self.left_out[row.a] += step
            return
        for factor in row.factors:
            self.times_asked[row.judge, factor, row.pair] += step
            self.questions[row.judge, factor] += step
            if row.is_answer:
                self.answers[factor] += step

    def _load(self) -> None:
        seen = self._stamp()
        content = self.path.read_bytes() if seen else b""
        if content.strip():
            table = _read_table(self.path)
            found = self._read_rows(table)  # The last step that may refuse.
            lines = self._read_lines(table.layout, content)
        else:
            self._separator = "\t" if self.path.suffix.lower() == ".tsv" else ","
            self._ending, self._mark, self._header = "\n", b"", list(COLUMNS)
            found, lines = {}, {1: self._line(COLUMNS)}
        self.rows: dict[int, StoredRow] = {}
        self.times_asked: Counter[tuple[str, str, frozenset[int]]] = Counter()
        self.questions: Counter[tuple[str, str]] = Counter()  # By judge and factor, skips too.
        self.answers: Counter[str] = Counter()  # By factor.
        self.left_out: Counter[int] = Counter()  # By image.
        self._lines: dict[int, str] = {}
        for (number, line), serial in zip(lines.items(), self._serials, strict=False):
            self._lines[serial] = line
            if number in found:
                self._keep(serial, found[number])
        self._seen, self._as_on_disk = seen, self._content(self._lines) == content

    def _read_rows(self, table: csvfile.Table) -> dict[int, StoredRow]:
        """By line number."""
        finder, problems = Finder(), list(table.problems)
        names, lists = read_pairs(table, finder, problems)
        paths = list(finder.numbers)
        excused = set(lists["exclude"].rows[:, 0]) if "exclude" in lists else set()
        numbers = self.gallery.numbers(paths)
        notes = {
            name: dict(zip(table.lines, table.text(column), strict=True))
            for name in ("judge", "asked", "before_review")
            if (column := table.find(name, f"{name}s")) is not None
        }
        keys, rows = list(map(fold, names)), dict[int, StoredRow]()
        for kind, pairs in lists.items():
            assert pairs.lines is not None
            for i, (line, ends) in enumerate(zip(pairs.lines, pairs.rows, strict=True)):
                if excused.isdisjoint(ends):
                    absent = (paths[end] for end in ends if paths[end] in finder.missing)
                    problems += [(int(line), finder.missing[path]) for path in absent]
                a, b = (numbers[end] for end in ends)
                if a is None or b is None:
                    continue
                relation = (
                    _ORDERS[pairs.order[i]] if kind == "rank" and pairs.order is not None else kind
                )
                earlier = rows[line].factors if line in rows else ()
                factors = (*earlier, *itertools.compress(keys, pairs.factors[i]))
                more = {name: tidy(cells[line]) for name, cells in notes.items()}
                rows[line] = StoredRow(
                    a, b, "same" if kind == "share" else relation, factors, **more
                )
        csvfile.refuse(table.path, set(problems))
        self.spellings |= zip(keys, names, strict=True)
        return rows

    def _read_lines(self, layout: csvlayout.CsvLayout, content: bytes) -> dict[int, str]:
        """Each row or other line by its first line's number, with the columns that it lacks."""
        texts, header = csvlayout.read_lines(self.path)[0], layout.header or []
        self._separator = layout.separator
        self._ending = "\r\n" if texts[0].endswith("\r\n") else "\n"
        # Any name can be written in UTF-8. Excel needs the mark to know that a file is.
        self._mark = b"" if content == "".join(texts).encode() else codecs.BOM_UTF8
        self._header = [fold(tidy(name)) for name in header]
        lacking = [name for name in COLUMNS if {name, f"{name}s"}.isdisjoint(self._header)]
        self._header += lacking
        lines = dict(enumerate(texts, 1))
        for before, through, cells in csvlayout.parse(texts, layout.separator):
            text = "".join(lines.pop(number) for number in range(before + 1, through + 1))
            if lacking and (through == layout.skip or cells == header):
                text = self._line([*header, *lacking])
            elif lacking and through > layout.skip:
                text = self._edited(text, {})
            lines[before + 1] = text
        return {number: lines[number].rstrip("\r\n") + self._ending for number in sorted(lines)}

    def _line(self, cells: Sequence[object]) -> str:
        text = io.StringIO()
        dialect = "unix" if self._separator == " " else "excel"  # The first quotes every cell.
        csv.writer(text, dialect, delimiter=self._separator, lineterminator="\r\n").writerow(cells)
        return text.getvalue().removesuffix("\r\n") + self._ending

    def _edited(self, line: str, changes: Mapping[str, str]) -> str:
        written = next(csv.reader([line], delimiter=self._separator, skipinitialspace=True))
        cells: list[object] = [*written, *[""] * len(self._header)]
        for name, value in changes.items():
            column = self._header.index(name if name in self._header else f"{name}s")
            cells[column] = files.inert(value)
        return self._line(cells[: len(self._header)])

    def _content(self, lines: Mapping[int, str]) -> bytes:
        return self._mark + "".join(lines.values()).encode()

    def _rewrite(self, lines: dict[int, str]) -> None:
        files.write_bytes(self.path.resolve(), self._content(lines), durable=True)
        self._lines, self._seen, self._as_on_disk = lines, self._stamp(), True

    def _append(self, line: str) -> None:
        """In one write, which a kill cannot split. What a full disk splits is taken back."""
        with self.path.open("ab", buffering=0) as file:
            size, rest = file.tell(), line.encode()
            try:
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise
            finally:
                self._seen = self._stamp()

    def _stamp(self) -> tuple[int, ...] | None:
        with contextlib.suppress(FileNotFoundError):
            status = self.path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns
        return None


def _read_table(path: Path) -> csvfile.Table:
    advice = "It is untouched. Name another file."
    try:
        table = csvfile.read_table(path, expect=("relation",), lenient=True, allow_empty=True)
    except UserError as error:
        raise UserError(f"{path} is no CSV of pairs: {error} {advice}") from None
    if any(table.find(name, f"{name}s") is None for name in PAIR_COLUMNS):
        raise UserError(
            f"{path} is no CSV of pairs, which has the columns {', '.join(PAIR_COLUMNS)}: "
            f"it has {some(table.header, 8) if table.has_header else 'no header'}. {advice}"
        )
    return table
