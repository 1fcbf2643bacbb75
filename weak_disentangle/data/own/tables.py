"""A CSV of pairs, a CSV of labels, or one of each, and their images, as a `Dataset`."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from weak_disentangle.data.dataset import Dataset, fingerprint
from weak_disentangle.data.factors import FactorTable
from weak_disentangle.data.io import csvfile, imagefiles
from weak_disentangle.data.io.csvfile import Problem, Table
from weak_disentangle.data.io.source import Request, decode
from weak_disentangle.data.own import judgements, rows
from weak_disentangle.data.own.paths import Finder
from weak_disentangle.data.pairs import Pairs
from weak_disentangle.data.text import counted, fold, natural_order, some
from weak_disentangle.errors import UserError, warn

_LEFT_OUT = -1  # The row of an image that is named, and no part of the data.


def load_tables(source: Path, labels: Path | None, request: Request) -> Dataset:
    """Rows and factors are put in a canonical order, so that re-saving a file changes nothing."""
    pair_table, label_table = _tables(source, labels)
    finder = Finder()
    problems = {table: list(table.problems) for table in (pair_table, label_table) if table}
    uses: dict[Table, list[tuple[np.ndarray, np.ndarray]]] = {}  # (n,) lines, (n, sides) images.
    labelled, columns, paired, lists = np.zeros(0, int), {}, (), {}
    if label_table:
        labelled, columns = rows.read_labels(label_table, finder, problems[label_table])
        uses[label_table] = [(label_table.lines, labelled[:, None])]
    if pair_table:
        paired, lists = rows.read_pairs(pair_table, finder, problems[pair_table], columns)
        lists.pop("skip", None)
    named = np.array(list(finder.numbers), object)
    excluded = set(named[lists.pop("exclude").rows[:, 0]]) if "exclude" in lists else set()
    if pair_table:
        uses[pair_table] = [(each.lines, each.rows) for each in lists.values()]

    beside = filter(imagefiles.is_image, map(str, finder.neighbours()))
    paths = sorted({*named, *beside} - excluded - finder.missing.keys(), key=natural_order)
    inspection = imagefiles.inspect_once(paths) if paths else None
    unreadable = inspection.unreadable if inspection else {}
    faults = finder.missing | {p: f"cannot read {p}: {why}" for p, why in unreadable.items()}
    why = np.array([None if path in excluded else faults.get(path) for path in named], object)
    for table, used in uses.items():
        problems[table] += [
            (int(lines[row]), why[images[row, side]])
            for lines, images in used
            for row, side in np.argwhere(why[images].astype(bool))
        ]
    _refuse(problems)
    if not inspection:
        raise UserError(f"{source} leaves no image to learn from.")
    if unreadable:
        warn(f"Unreadable images that no row names are left out: {some(unreadable)}.")
        paths = [path for path in paths if path not in unreadable]
    images = decode(paths, lambda: inspection.source(source.name, paths), request)
    names = (Path(os.path.relpath(path, source.parent)).as_posix() for path in paths)
    images = dataclasses.replace(
        images, name=source.name, paths=tuple(paths), image_names=tuple(names)
    )

    row_of = {path: row for row, path in enumerate(paths)}
    renumber = np.array([row_of.get(path, _LEFT_OUT) for path in named], np.int32)
    if excluded:
        gone = [(renumber[x] == _LEFT_OUT).any(axis=1) for used in uses.values() for _, x in used]
        warn(
            f"{source.name} excludes {counted(len(excluded), 'image')}, and with that "
            f"{counted(sum(each.sum() for each in gone), 'row')}."
        )
    lists = _usable({kind: each.replace(rows=renumber[each.rows]) for kind, each in lists.items()})
    columns = {name: _by_image(c, renumber[labelled], len(paths)) for name, c in columns.items()}
    return _supervised(images, paired, lists, columns)


def read_list(path: Path) -> Table:
    """A CSV of pairs or of labels."""
    return csvfile.read_table(path, expect=("relation", "image", "filename"), lenient=True)


def _tables(source: Path, labels: Path | None) -> tuple[Table | None, Table | None]:
    first, second = read_list(source), read_list(labels) if labels else None
    if not rows.holds_pairs(first):
        if second:
            raise UserError(f"`labels` goes with a CSV of pairs, and {source} holds labels itself.")
        return None, first
    if second and rows.holds_pairs(second):
        raise UserError(f"{labels} holds pairs, not labels. Put all pairs in one file.")
    return first, second


def _refuse(problems: Mapping[Table, list[Problem]]) -> None:
    messages = [csvfile.listing(t.path, set(found)) for t, found in problems.items() if found]
    if any(what.startswith("there is no") for found in problems.values() for _, what in found):
        messages.append("Image paths are relative to the CSV file's folder.")
    if messages:
        raise UserError("\n".join(messages))


def _usable(lists: Mapping[str, Pairs]) -> dict[str, Pairs]:
    """Without the pairs that have lost an image, and those of one image twice."""
    lists = {kind: p.take((p.rows != _LEFT_OUT).all(axis=1)) for kind, p in lists.items()}
    twice = [line for p in lists.values() for line in p.lines[p.rows[:, 0] == p.rows[:, 1]]]
    if twice:
        warn(f"An image is paired with itself, which is left out: {judgements.on_lines(twice)}.")
    return {kind: p.take(p.rows[:, 0] != p.rows[:, 1]) for kind, p in lists.items()}


def _by_image(column: np.ndarray, images: np.ndarray, count: int) -> np.ndarray:
    """A column of labels, with a cell for each image in place of one for each row of the file."""
    result = np.full(count, np.nan if column.dtype.kind == "f" else "", column.dtype)
    known = rows.is_filled(column) & (images != _LEFT_OUT)
    result[images[known]] = column[known]
    return result


def _supervised(
    images: Dataset,
    paired: Sequence[str],
    lists: Mapping[str, Pairs],
    columns: Mapping[str, np.ndarray],
) -> Dataset:
    """The factors are those of the pairs in alphabetical order, then the labels' in theirs."""
    used = [k for k in range(len(paired)) if any(p.factors[:, k].any() for p in lists.values())]
    spellings = rows.one_spelling([*(paired[k] for k in used), *columns])
    keys = list(dict.fromkeys([*(fold(paired[k]) for k in used), *map(fold, columns)]))
    names = tuple(spellings[key] for key in keys)
    if not names:
        raise UserError(f"{images.name} has no usable pair: each is skipped, or of one image.")
    margins = [(0, 0), (0, len(keys) - len(used))]
    votes = {
        kind: pairs.replace(factors=np.pad(pairs.factors[:, used], margins))
        for kind, pairs in lists.items()
        if len(pairs)
    }
    pairs = judgements.majority(votes, names)
    blank, by_key = np.full(images.images.count, np.nan), {fold(n): c for n, c in columns.items()}
    table = FactorTable.from_columns({spellings[key]: by_key.get(key, blank) for key in keys})
    factors = table.classes if columns else None
    listed = [part for kind, p in pairs.items() for part in (kind, p.rows, p.factors, p.order)]
    dataset = dataclasses.replace(
        images,
        fingerprint=fingerprint(images.fingerprint, keys, factors, *listed),
        factor_names=names,
        factors=factors,
        levels=table.levels,
        pairs=pairs,
        judgements=votes,
    )
    judgements.warn_of_contradictions(dataset)
    judgements.warn_of_scarcity(dataset)
    return dataset
