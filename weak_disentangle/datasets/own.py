"""A CSV of pairs, a CSV of labels, or one of each, and their images, as a `Dataset`."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from weak_disentangle.datasets import thumbnails, votes
from weak_disentangle.datasets.dataset import Dataset, fingerprint
from weak_disentangle.datasets.factors import FactorTable
from weak_disentangle.datasets.source import Request
from weak_disentangle.errors import UserError, warn
from weak_disentangle.io import csvfile, imagefiles
from weak_disentangle.io.csvfile import Problem, Table
from weak_disentangle.io.text import counted, fold, is_filled, natural_order, some
from weak_disentangle.judgements import rows
from weak_disentangle.judgements.pairs import Pairs
from weak_disentangle.judgements.paths import Finder

_LEFT_OUT = -1  # The row of an image that is named, and no part of the data.


class _Mentions(NamedTuple):
    """Where a file names images."""

    table: Table
    lines: np.ndarray  # (n,)
    images: np.ndarray  # (n, 1 or 2) the finder's numbers.


def load_tables(source: Path, labels: Path | None, request: Request) -> Dataset:
    """Rows and factors are put in a canonical order, so that re-saving a file changes nothing."""
    pair_table, label_table = _tables(source, labels, request.rules)
    finder, problems = Finder(), {t: list(t.problems) for t in (pair_table, label_table) if t}
    mentions: list[_Mentions] = []
    labelled, columns = np.zeros(0, int), dict[str, np.ndarray]()
    paired, lists = tuple[str, ...](), dict[str, Pairs]()
    if label_table:
        labelled, columns = rows.read_labels(label_table, finder, problems[label_table])
        mentions.append(_Mentions(label_table, label_table.lines, labelled[:, None]))
    if pair_table:
        paired, lists = rows.read_pairs(pair_table, finder, problems[pair_table], columns)
    named = np.array(list(finder.numbers), object)
    excluded = set(named[lists["exclude"].rows[:, 0]]) if "exclude" in lists else set()
    lists = {kind: pairs for kind, pairs in lists.items() if kind not in ("skip", "exclude")}
    if pair_table:
        mentions += [_Mentions(pair_table, np.asarray(p.lines), p.rows) for p in lists.values()]

    beside = (path for path in finder.neighbours() if imagefiles.is_image(path, request.rules))
    paths = sorted({*named, *beside} - excluded - finder.missing.keys(), key=natural_order)
    images, unreadable = thumbnails.load_files(source.name, source.parent, paths, request)
    faults = finder.missing | {p: f"cannot read {p}: {why}" for p, why in unreadable.items()}
    why = np.array(["" if path in excluded else faults.get(path, "") for path in named], object)
    _refuse(problems, mentions, why, request.skip_missing and bool(images.paths))
    unnamed = {path: why for path, why in unreadable.items() if path not in finder.numbers}
    imagefiles.leave_out(unnamed, len(images.paths), skip_missing=True)
    if excluded:
        gone = np.array([path in excluded for path in named])
        lost = counted(sum(gone[each.images].any(axis=1).sum() for each in mentions), "row")
        warn(f"{source.name} excludes {counted(len(excluded), 'image')}, and with that {lost}.")

    row_of = {path: row for row, path in enumerate(images.paths)}
    renumber = np.array([row_of.get(path, _LEFT_OUT) for path in named], np.int32)
    lists = _usable({kind: each.replace(rows=renumber[each.rows]) for kind, each in lists.items()})
    columns = {name: _by_image(c, renumber[labelled], len(row_of)) for name, c in columns.items()}
    return _supervised(images, paired, lists, columns)


def _read(path: Path, rules: int) -> Table:
    expect = "relation", "image", "filename"
    return csvfile.read_table(path, expect=expect, lenient=True, open_quotes=rules == 1)


def _tables(source: Path, labels: Path | None, rules: int) -> tuple[Table | None, Table | None]:
    first, second = _read(source, rules), _read(labels, rules) if labels else None
    if not rows.holds_pairs(first):
        if second:
            raise UserError(f"`labels` goes with a CSV of pairs, and {source} holds labels itself.")
        return None, first
    if second and rows.holds_pairs(second):
        raise UserError(f"{labels} holds pairs, not labels. Put all pairs in one file.")
    return first, second


def _refuse(
    problems: Mapping[Table, list[Problem]], mentions: list[_Mentions], why: np.ndarray, skip: bool
) -> None:
    """Reports all bad rows at once. `why` says, by number, what is wrong with each image."""
    messages, lacks_images = [], False
    for table, found in problems.items():
        imageless = {
            (int(each.lines[row]), why[each.images[row, side]])
            for each in mentions
            if each.table is table
            for row, side in np.argwhere(why[each.images] != "")
        }
        if skip and imageless:
            lines, reasons = map(np.unique, zip(*imageless, strict=True))
            warn(
                f"{table.path}: left out {counted(len(lines), 'row')} for want of an image "
                f"({votes.on_lines(lines)}): {some(reasons, 3)}."
            )
        elif imageless:
            lacks_images = True
        if wrong := {*found, *(() if skip else imageless)}:
            messages.append(csvfile.listing(table.path, wrong))
            if len(wrong) >= len(table):  # Nothing fits: it may be another tool's file.
                messages.append(rows.import_hint(table))
    if lacks_images:
        messages.append(
            "Image paths are relative to the CSV file's folder. To go on without the rows whose "
            "images are missing or unreadable, set skip_missing."
        )
    if messages:
        raise UserError("\n".join(messages))


def _usable(lists: Mapping[str, Pairs]) -> dict[str, Pairs]:
    """Without the pairs that have lost an image, and those of one image twice."""
    lists = {kind: p.take((p.rows != _LEFT_OUT).all(axis=1)) for kind, p in lists.items()}
    twice = [np.asarray(p.lines)[p.rows[:, 0] == p.rows[:, 1]] for p in lists.values()]
    if any(map(len, twice)):
        lines = votes.on_lines(np.concatenate(twice))
        warn(f"An image is paired with itself, which is left out: {lines}.")
    return {kind: p.take(p.rows[:, 0] != p.rows[:, 1]) for kind, p in lists.items()}


def _by_image(column: np.ndarray, images: np.ndarray, count: int) -> np.ndarray:
    """A column of labels, with a cell for each image in place of one for each row of the file."""
    result = np.full(count, np.nan if column.dtype.kind == "f" else "", column.dtype)
    known = is_filled(column) & (images != _LEFT_OUT)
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
    written = {
        kind: pairs.replace(factors=np.pad(pairs.factors[:, used], margins))
        for kind, pairs in lists.items()
        if len(pairs)
    }
    pairs = votes.majority(written, names)
    blank, by_key = np.full(images.images.count, np.nan), {fold(n): c for n, c in columns.items()}
    table = FactorTable.literal({spellings[key]: by_key.get(key, blank) for key in keys})
    table = table.interpreted(order=natural_order)
    factors = table.classes if columns else None
    listed = [part for kind, p in pairs.items() for part in (kind, p.rows, p.factors, p.order)]
    dataset = dataclasses.replace(
        images,
        fingerprint=fingerprint(images.fingerprint, keys, factors, *listed),
        factor_names=names,
        factors=factors,
        levels=table.levels,
        pairs=pairs,
        judgements=written,
    )
    votes.warn_of_contradictions(dataset)
    votes.warn_of_scarcity(dataset)
    return dataset
