"""Columns made from cells: the values inside JSON, the images inside HTML, and what flags build."""

import ast
import collections
import dataclasses
import fnmatch
import html
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import jmespath

from weak_disentangle.errors import UserError, unknown
from weak_disentangle.io.csvfile import Table
from weak_disentangle.io.imagefiles import COMMON_SUFFIXES
from weak_disentangle.io.text import fold, some

MAX_PARTS = 64  # Columns made from one column of JSON.
_SUFFIX = f"(?:{'|'.join(map(re.escape, COMMON_SUFFIXES))})"
_TAG = re.compile(r"""<img\b[^>]*?\ssrc\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))""", re.IGNORECASE)
_BETWEEN = re.compile(rf"({_SUFFIX})(?:\s*[|;,]\s*|[\s_]+vs\.?[\s_]+|\s+)", re.IGNORECASE)
_FIELD = re.compile(r"\{([^{}]+?)(?::0(\d\d?))?\}")  # {scene}, or {number:04} for 0017.


@dataclasses.dataclass
class Unpacked:
    """A table with the columns that were made from its own. Those keep their numbers."""

    table: Table
    written: Table = dataclasses.field(init=False)  # As the file has it.
    notes: dict[int, str] = dataclasses.field(default_factory=dict)  # For a column that is used.
    sources: set[int] = dataclasses.field(default_factory=set)  # What others were made from.
    keys: dict[int, str] = dataclasses.field(default_factory=dict)  # The JSON key of a value.
    packed: set[int] = dataclasses.field(default_factory=set)  # Several values in a cell.
    extracted: set[int] = dataclasses.field(default_factory=set)  # Blank if nothing was found.
    built: set[int] = dataclasses.field(default_factory=set)  # By a flag.

    def __post_init__(self) -> None:
        self.written = self.table
        for column in range(len(self.table.header)):
            self._open_json(column)
        for column in sorted(set(range(len(self.table.header))) - self.packed):
            self._open_images(column)

    def column(self, text: str) -> int:
        """By name or number; or a new one, from {A}/{B}, COLUMN~PATTERN or COLUMN:JSON_PATH."""
        if (found := _find(self.table, text)) is not None:
            return found
        self.table = self.table.with_column(text, self._build(text))
        self.built.add(len(self.table.header) - 1)
        return len(self.table.header) - 1

    def columns(self, text: str) -> list[int]:
        """Several, as in A,B or rater*. What builds one column may have commas of its own."""
        if self.table.find(text) is not None or _FIELD.search(text) or self._inside(text):
            return [self.column(text)]
        found = []
        for name in map(str.strip, text.split(",")):
            header = enumerate(self.table.header)
            fitting = [i for i, each in header if fnmatch.fnmatchcase(fold(each), fold(name))]
            found += fitting if fitting and "*" in name else [self.column(name)]
        return found

    def _inside(self, text: str) -> tuple[int, str, str] | None:
        """The column, the sign and the rest of COLUMN~PATTERN or COLUMN:JSON_PATH."""
        for sign in re.finditer("[~:]", text):
            if (column := _find(self.table, text[: sign.start()])) is not None:
                return column, sign[0], text[sign.end() :]
        return None

    def _build(self, text: str) -> list[str]:
        if inside := self._inside(text):
            column, sign, rest = inside
            self.sources.add(column)
            try:
                pick = _by_pattern(rest) if sign == "~" else _by_path(rest)
                source = self.written if column < len(self.written.header) else self.table
                cells = _mapped(source, column, pick)
            except (re.error, jmespath.exceptions.JMESPathError) as error:
                kind = "regular expression" if sign == "~" else "JSON path"
                raise UserError(f"The {kind} in {text} cannot be used: {error}") from None
            if not any(cells):
                example = next(filter(None, source.text(column)), "")[:200]
                raise UserError(
                    f"{text} finds nothing in {source.path}. A cell there is: {example}"
                )
            self.extracted.add(len(self.table.header))
            return cells
        if not (fields := _FIELD.findall(text)):
            raise UserError(f"{self.table.path}: {unknown('column', text, self.table.header)}")
        self.sources.update(self.column(name) for name, _ in fields)
        parts = [
            [cell and cell.zfill(int(digits or 0)) for cell in self.table.text(self.column(name))]
            for name, digits in fields
        ]
        form = _FIELD.sub("%s", text.replace("%", "%%"))
        return [form % row if any(row) else "" for row in zip(*parts, strict=True)]

    def _open_json(self, column: int) -> None:
        """One value stands in for its cell. Several become columns, as in answer.rating."""
        table, name = self.table, self.table.header[column]
        if not table.matches(column, r"(?s)^(\[.*\]|\{.*\})$").any():
            return
        cells, index = table.categories(column)
        values = [dict(_leaves(_parsed(cell))) for cell in cells]
        if all(each.get("", "") == cell for each, cell in zip(values, cells, strict=True)):
            return
        paths = list(dict.fromkeys(path for each in values for path in each if path))
        if len(paths) <= 1 and max(map(len, values)) <= 1:
            only = ["".join(each.values()) for each in values]
            self.table = table.with_column(name, [only[i] for i in index], column)
            self.keys[column] = "".join(paths)
            self.notes[column] = (
                f"{name!r} holds JSON, of which {some(paths) or 'the value'} is read."
            )
            return
        self.packed.add(column)
        for path in paths if len(paths) <= MAX_PARTS else ():
            self.keys[len(self.table.header)] = path
            self.extracted.add(len(self.table.header))
            part = [values[i].get(path, "") for i in index]
            self.table = self.table.with_column(f"{name}.{path}", part)

    def _open_images(self, column: int) -> None:
        """An image in HTML stands in for its cell. Two images become columns: shown.1, shown.2."""
        table, name = self.table, self.table.header[column]
        if not table.matches(column, rf"(?is)<img\b|{_SUFFIX}[\s|;,_].*{_SUFFIX}$").any():
            return
        cells, index = table.categories(column)
        named = list(map(_images_in, cells))
        # By distinct cells, so that a fixation cross before every trial counts once.
        counts = collections.Counter(len(each) for each in named if each)
        count = max(counts, key=lambda count: (counts[count], count), default=0)
        if count == 2:
            self.packed.add(column)
            self.sources.add(column)
            self.notes[len(table.header)] = (
                f"Each {name!r} names two images: the first is {name}.1."
            )
        elif count != 1 or not any(map(_TAG.search, cells)):
            return
        for k in range(count):
            part = [named[i][k] if len(named[i]) == count else "" for i in index]
            self.extracted.add(len(self.table.header) if count == 2 else column)
            made = (f"{name}.{k + 1}", part) if count == 2 else (name, part, column)
            self.table = self.table.with_column(*made)


def _find(table: Table, name: str) -> int | None:
    if name in table.header:
        return table.header.index(name)
    if (found := table.find(name)) is not None:
        return found
    return int(name) - 1 if name.isdecimal() and 1 <= int(name) <= len(table.header) else None


def _mapped(table: Table, column: int, function: Callable[[str], str]) -> list[str]:
    cells, index = table.categories(column)
    results = list(map(function, cells))
    return [results[i] for i in index]


def _by_pattern(pattern: str) -> Callable[[str], str]:
    """What the pattern's first brackets match, or all of it if it has none."""
    compiled = re.compile(pattern, re.DOTALL)
    group = min(1, compiled.groups)
    return lambda cell: (found[group] or "").strip() if (found := compiled.search(cell)) else ""


def _by_path(path: str) -> Callable[[str], str]:
    compiled = jmespath.compile(path)

    def pick(cell: str) -> str:
        whole = _parsed(cell)
        found = compiled.search(whole)
        if found is None and isinstance(whole, list) and len(whole) == 1:
            found = compiled.search(whole[0])
        values = [value for _, value in _leaves(found)]
        return json.dumps(values, ensure_ascii=False) if len(values) > 1 else "".join(values)

    return pick


def _parsed(cell: str) -> Any:
    """A list or an object, in JSON or as Python prints it. Any other cell is itself."""
    for parse in (json.loads, ast.literal_eval) if cell.startswith(("[", "{")) else ():
        try:
            return parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return cell


def _leaves(value: Any, path: tuple[str, ...] = (), depth: int = 0) -> Iterator[tuple[str, str]]:
    """Each plain value by its path. A lone item, or one under its id, adds nothing to the path."""
    if isinstance(value, list):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict) and depth < 20:
        for key, inner in value.items():
            is_wrapper = len(value) == 1 and str(key).isdecimal()
            yield from _leaves(inner, path if is_wrapper else (*path, str(key)), depth + 1)
    elif value is not None:
        yield ".".join(path), str(value).strip()


def _images_in(cell: str) -> list[str]:
    """The sources of a cell's HTML images, or else the file names that it lists."""
    if tags := _TAG.findall(cell):
        return [html.unescape("".join(forms)) for forms in tags]
    names = _BETWEEN.sub("\\1\0", cell).split("\0")
    return names if all(fold(name).endswith(COMMON_SUFFIXES) for name in names) else []
