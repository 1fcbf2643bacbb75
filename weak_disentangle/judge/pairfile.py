"""A CSV of pairs as lines of text, each added, edited or removed without touching the rest."""

import codecs
import contextlib
import csv
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import filelock

from weak_disentangle import files
from weak_disentangle.datasets.load import TABLES
from weak_disentangle.errors import UserError
from weak_disentangle.io import csvfile, csvlayout
from weak_disentangle.io.text import fold, some, tidy
from weak_disentangle.judgements.rows import PAIR_COLUMNS

COLUMNS = (
    *PAIR_COLUMNS,
    *("judge", "time", "asked", "before_review"),
    *("a_side", "seconds", "overlap", "reviewed_by", "answer_id"),
)
_INERT = re.compile(r"^'(?='*[-=+@\t\r])")  # The apostrophe that `files.inert` adds.
Stamp = tuple[int, int, int] | None  # Changes whenever a file does. None if there is no file.


class FileFault(UserError):
    """The file cannot be written now. The same change may succeed later."""


class PairFile:
    """One reading of the file, and the changes made since. A change is on disk before it counts.

    Other lines stay as they are written: titles, comments, other columns, rows about other folders.
    New lines take the file's separator and line ending. Lines are numbered from 1.
    """

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self.stamp = path, stamp_of(path)
        content = path.read_bytes() if self.stamp else b""
        self.table = _read_table(path, encoding) if content.strip() else None
        # A row that spans lines is held at its first. Its others are empty, and keep the count.
        if self.table:
            self._lines = self._adopt(self.table.layout, encoding, content)
        else:
            self._separator = "\t" if path.suffix.lower() == ".tsv" else ","
            self._ending, self._mark, self._header = "\n", b"", list(COLUMNS)
            self._lines = [self._joined(COLUMNS)]
        self._as_on_disk = self._content(self._lines) == content

    def check_encoding(self) -> None:
        if self.table and self.table.guessed:
            raise FileFault(
                f"{self.path} is not UTF-8, and is never rewritten under a guessed encoding. "
                f"{csvlayout.NAME_ENCODING}"
            )

    def cells(self, line: int) -> dict[str, str]:
        """By column, as a reader takes them."""
        return self._named(self._split(self._lines[line - 1]))

    def rows(self) -> list[dict[str, str]]:
        """The cells of every row."""
        body = self._lines[self.table.layout.skip if self.table else 1 :]
        return [self._named(cells) for _, _, cells in csvlayout.parse(body, self._separator)]

    def append(self, *rows: Mapping[str, str]) -> int:
        """Returns the number of the first new line."""
        first, lines = len(self._lines) + 1, []
        for text in (self._edited("", cells) for cells in rows):
            lines += [text, *[""] * (len(re.findall(r"\r\n?|\n", text)) - 1)]
        if self._as_on_disk and (self._mark or "".join(lines).isascii()):
            self._append("".join(lines).encode())
            self._lines += lines
        else:
            self._rewrite(self._lines + lines)
        return first

    def edit(self, changes: Mapping[int, Mapping[str, str]]) -> None:
        """`changes` holds the new cells of each line."""
        lines = self._lines.copy()
        for line, cells in changes.items():
            lines[line - 1] = self._edited(lines[line - 1], cells)
        self._rewrite(lines)

    def remove(self, rows: Sequence[int]) -> list[int]:
        """Removes the rows that begin on these lines. Returns every line that went, in order."""
        gone = set(rows)
        for line in rows:
            while line < len(self._lines) and not self._lines[line]:
                gone.add(line := line + 1)
        self._rewrite([text for line, text in enumerate(self._lines, 1) if line not in gone])
        return sorted(gone)

    def write(self) -> None:
        """Writes a file that is not there: a new one, or one that has been deleted."""
        self.stamp = None
        self._rewrite(self._lines)

    def _adopt(
        self, layout: csvlayout.CsvLayout, encoding: str | None, content: bytes
    ) -> list[str]:
        """Takes over the file's habits, and returns its lines with the columns that they lack."""
        texts, header = csvlayout.read_lines(self.path, encoding)[0], layout.header or []
        self._separator = layout.separator
        self._ending = "\r\n" if texts[0].endswith("\r\n") else "\n"
        # Any name can be written in UTF-8. Excel needs the mark to know that a file is.
        self._mark = b"" if content == "".join(texts).encode() else codecs.BOM_UTF8
        names = [fold(tidy(name)) for name in header]
        singular = {f"{name}s": name for name in COLUMNS if name not in names}
        self._header = [singular.get(name, name) for name in names]
        lacking = [name for name in COLUMNS if name not in self._header]
        self._header += lacking
        lines = texts.copy()
        for before, through, cells in csvlayout.parse(texts, layout.separator):
            text = "".join(texts[before:through])
            if lacking and (through == layout.skip or cells == header):
                text = self._joined([*header, *lacking])
            elif lacking and through > layout.skip:
                text = self._edited(text, {})
            lines[before:through] = [text, *[""] * (through - before - 1)]
        return [text and text.rstrip("\r\n") + self._ending for text in lines]

    def _named(self, cells: Sequence[str]) -> dict[str, str]:
        plain = (_INERT.sub("", cell.strip()) for cell in cells)
        return dict(zip(self._header, plain, strict=False))

    def _split(self, line: str) -> list[str]:
        return next(csv.reader([line], delimiter=self._separator, skipinitialspace=True))

    def _joined(self, cells: Sequence[object]) -> str:
        text = io.StringIO()
        dialect = "unix" if self._separator == " " else "excel"  # The first quotes every cell.
        csv.writer(text, dialect, delimiter=self._separator, lineterminator="\r\n").writerow(cells)
        return text.getvalue().removesuffix("\r\n") + self._ending

    def _edited(self, line: str, changes: Mapping[str, str]) -> str:
        cells: list[object] = [*self._split(line), *[""] * len(self._header)]
        for name in changes.keys() & self._header:
            cells[self._header.index(name)] = files.inert(changes[name])
        return self._joined(cells[: len(self._header)])

    def _content(self, lines: Sequence[str]) -> bytes:
        text = "".join(lines)
        return (self._mark if text.isascii() else codecs.BOM_UTF8) + text.encode()

    def _rewrite(self, lines: list[str]) -> None:
        content = self._content(lines)
        with self._writing():
            files.write_bytes(self.path.resolve(), content, durable=True)
        self._lines, self._as_on_disk = lines, True
        self._mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        self._own(len(content))

    def _append(self, content: bytes) -> None:
        """In one write, which a kill cannot split. What a full disk splits is taken back."""
        with self._writing(), self.path.open("ab", buffering=0) as file:
            size, rest = file.tell(), content
            try:
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                self._own(size)
                raise
        self._own(size + len(content))

    def _own(self, size: int) -> None:
        """Takes the file's latest change for this object's, unless another program's came too."""
        if (stamp := stamp_of(self.path)) and stamp[1] == size:
            self.stamp = stamp

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        self.check_encoding()
        if stamp_of(self.path) != self.stamp:
            raise being_saved(self.path)
        try:
            yield
        except OSError as error:
            raise fault_of(self.path, error) from None


def fault_of(path: Path, error: OSError) -> FileFault:
    if isinstance(error, PermissionError):  # As Windows says of a file that is open in Excel.
        return FileFault(
            f"Cannot use {path}. If it is open in Excel or another program, close it there. "
            "If it or its folder is read-only, allow writing."
        )
    return FileFault(f"Cannot write {path}: {error.strerror}. Mend that, and judging goes on.")


def being_saved(path: Path) -> FileFault:
    return FileFault(f"Another program is saving {path}. Judging goes on once it has finished.")


def stamp_of(path: Path) -> Stamp:
    with contextlib.suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


@contextlib.contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Makes this process the file's one judging page, until the block or the process ends."""
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a CSV of pairs, such as pairs.csv.")
    if path.suffix.lower() not in TABLES:
        raise UserError(f"{path} is no CSV of pairs. Name a .csv file, such as pairs.csv.")
    real = path.resolve()
    lock = filelock.FileLock(real.with_name(f".{real.name}.lock"), thread_local=False)
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another `judge` is already writing {path}. Open its page, where several "
            "judges can work at once, or stop it, or choose another --out."
        ) from None
    except OSError as error:
        raise UserError(
            f"Cannot write in {real.parent}: {error.strerror}. Choose another --out."
        ) from None
    try:
        if real.exists() and not os.access(real, os.W_OK):
            raise UserError(f"{path} is read-only. Allow writing, or choose another --out.")
        yield
    finally:
        lock.release()


def _read_table(path: Path, encoding: str | None) -> csvfile.Table:
    advice = "It is untouched. Mend it, or name another file."
    try:
        table = csvfile.read_table(
            path, encoding=encoding, expect=("relation",), lenient=True, allow_empty=True
        )
    except UserError as error:
        raise UserError(f"{path} is no CSV of pairs: {error} {advice}") from None
    if any(table.find(name, f"{name}s") is None for name in PAIR_COLUMNS):
        raise UserError(
            f"{path} is no CSV of pairs, which has the columns {', '.join(PAIR_COLUMNS)}: "
            f"it has {some(table.header, 8) if table.has_header else 'no header'}. {advice}"
        )
    return table
