"""A CSV of pairs, a CSV of labels, or one of each, and their images, as a `Dataset`."""

import dataclasses
from pathlib import Path

import numpy as np

from weak_disentangle.data.dataset import Dataset
from weak_disentangle.data.io import csvfile, imagefiles
from weak_disentangle.data.io.csvfile import Problem, Table
from weak_disentangle.data.io.imagefiles import fold, natural_order
from weak_disentangle.data.io.source import MAX_FACTORS, Request, decode, fingerprint, to_classes
from weak_disentangle.data.own import judgements, rows
from weak_disentangle.data.own.paths import Finder
from weak_disentangle.data.own.rows import LabelRows, PairRows
from weak_disentangle.errors import UserError, warn


def load_tables(source: Path, labels: Path | None, request: Request) -> Dataset:
    """Rows and factors are put in a canonical order, so that re-saving a file changes nothing."""
    pair_table, label_table = _tables(source, labels)
    finder = Finder()
    problems = {table: list(table.problems) for table in (pair_table, label_table) if table}
    paired = rows.read_pairs(pair_table, finder, problems[pair_table]) if pair_table else None
    labelled = rows.read_labels(label_table, finder, problems[label_table]) if label_table else None
    paths = sorted([*finder.numbers, *finder.neighbours()], key=natural_order)
    inspection = imagefiles.inspect_once(paths) if paths else None
    unreadable = inspection.unreadable if inspection else {}
    for table, found in ((pair_table, paired), (label_table, labelled)):
        if table and found:
            problems[table] += _unreadable(found, finder, unreadable)
    _refuse(problems)
    assert inspection  # With no image at all, every row was a problem.
    if unreadable:
        warn(f"Unreadable images that no row names are left out: {', '.join([*unreadable][:5])}.")
        paths = [path for path in paths if path not in unreadable]
    row_of = {path: row for row, path in enumerate(paths)}
    renumber = np.array([row_of[path] for path in finder.numbers], np.int32)
    for found in (paired, labelled):
        if found:
            found.images = renumber[found.images]
    names = _factor_names(paired, labelled)
    images = decode(paths, lambda: inspection.source(source.name, paths), request)
    return _supervise(dataclasses.replace(images, name=source.name), names, paired, labelled)


def _tables(source: Path, labels: Path | None) -> tuple[Table | None, Table | None]:
    def read(path: Path) -> Table:
        return csvfile.read_table(path, expect=("relation", "image", "filename"), lenient=True)

    first, second = read(source), read(labels) if labels else None
    if not rows.holds_pairs(first):
        if second:
            raise UserError(f"`labels` goes with a CSV of pairs, and {source} holds labels itself.")
        return None, first
    if second and rows.holds_pairs(second):
        raise UserError(f"{labels} holds pairs, not labels. Put all pairs in one file.")
    return first, second


def _unreadable(found: PairRows | LabelRows, finder: Finder, why: dict[str, str]) -> list[Problem]:
    bad = {n: f"cannot read {p}: {why[p]}" for p, n in finder.numbers.items() if p in why}
    images = found.images.reshape(len(found.lines), -1)
    places = zip(*np.nonzero(np.isin(images, list(bad))), strict=True)
    return [(int(found.lines[row]), bad[images[row, side]]) for row, side in places]


def _refuse(problems: dict[Table, list[Problem]]) -> None:
    messages = []
    for table, found in problems.items():
        try:
            csvfile.refuse(table.path, set(found))
        except UserError as error:
            messages.append(str(error))
    if messages:
        if any(what.startswith("there is no") for found in problems.values() for _, what in found):
            messages.append("Image paths are relative to the CSV file's folder.")
        raise UserError("\n".join(messages))


def _factor_names(paired: PairRows | None, labelled: LabelRows | None) -> tuple[str, ...]:
    """Those of the pairs in alphabetical order, then the other columns of labels in theirs."""
    in_pairs = [name for cell in paired.names for name in cell] if paired else []
    in_labels = labelled.names if labelled else []
    spelling = rows.one_spelling([*in_pairs, *in_labels])
    keys = dict.fromkeys([*sorted(map(fold, in_pairs), key=natural_order), *map(fold, in_labels)])
    if len(keys) > MAX_FACTORS:
        raise UserError(
            f"There are {len(keys)} factors ({', '.join([*keys][:3])}, ...), and the limit is "
            f"{MAX_FACTORS}. Does the factor column hold values in place of names?"
        )
    return tuple(spelling[key] for key in keys)


def _supervise(
    images: Dataset, names: tuple[str, ...], paired: PairRows | None, labelled: LabelRows | None
) -> Dataset:
    keys = list(map(fold, names))
    pairs, lines = judgements.to_pairs(paired, names) if paired else ({}, {})
    factors, ordered = None, [False] * len(names)
    if labelled:
        values = np.full((images.images.count, len(names)), np.nan)
        for j, name in enumerate(labelled.names):
            k, known = keys.index(fold(name)), ~np.isnan(labelled.values[:, j])
            values[labelled.images[known], k] = labelled.values[known, j]
            ordered[k] = labelled.ordered[j]
        factors = to_classes(values)
    if not pairs and factors is None:
        raise UserError(f"{images.name} has no usable pair: each is disputed, or of one image.")
    listed = [part for kind, p in pairs.items() for part in (kind, p.rows, p.factors, p.order)]
    dataset = dataclasses.replace(
        images,
        fingerprint=fingerprint(images.fingerprint, keys, factors, *listed),
        factor_names=names,
        factors=factors,
        pairs=pairs,
    )
    judgements.warn_of_contradictions(dataset, lines, ordered)
    judgements.warn_of_scarcity(dataset)
    return dataset
