"""A user's pairs, labels, table of images and questions, and their images, as a `Dataset`."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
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
from weak_disentangle.io.rules import RULES
from weak_disentangle.io.text import counted, fold, is_filled, natural_order, some
from weak_disentangle.judgements import rows
from weak_disentangle.judgements.judgements import EXCLUDE, NO_REVIEW, SKIP, Judgements
from weak_disentangle.judgements.paths import Finder
from weak_disentangle.judgements.questions import Prompt, read_questions
from weak_disentangle.judgements.table import ImageTable, read_image_table

_LEFT_OUT = -1  # The row of an image that is named, and no part of the data.


class _Mentions(NamedTuple):
    """Where a file names images."""

    table: Table
    lines: np.ndarray  # (n,)
    images: np.ndarray  # (n, 1 or 2) the finder's numbers.


def load_tables(
    source: Path,
    labels: Path | None,
    request: Request,
    table: Path | None = None,
    specimen: str | None = None,
    ignore: str | Sequence[str] | None = None,
    questions: Path | None = None,
) -> Dataset:
    """`source` is a CSV of pairs or of labels, or a folder of images that nobody has judged yet.

    Rows and factors are put in a canonical order, so that re-saving a file changes nothing.
    """
    is_folder, finder = source.is_dir(), Finder()
    pair_table, label_table = (None, None) if is_folder else _tables(source, labels, request)
    problems = {t: list(t.problems) for t in (pair_table, label_table) if t is not None}
    mentions: list[_Mentions] = []
    labelled, columns, written = (
        np.zeros(0, int),
        dict[str, np.ndarray](),
        Judgements.of([], [], ()),
    )
    if label_table is not None:
        labelled, columns = rows.read_labels(label_table, finder, problems[label_table])
        mentions.append(_Mentions(label_table, label_table.lines, labelled[:, None]))
    if pair_table is not None:
        written = rows.read_judgements(pair_table, finder, problems[pair_table], columns)
        said = written.take(~np.isin(written.relations, (SKIP, EXCLUDE)))
        mentions.append(_Mentions(pair_table, said.lines, said.images))
    described = None
    if table:
        described = read_image_table(table, finder, request.encoding, request.skip_missing)
    prompts = read_questions(questions, request.encoding) if questions else ()

    named = np.array(list(finder.numbers), object)
    excluded = set(named[written.excluded])
    inside = map(str, imagefiles.list_images(source, request.rules)) if is_folder else ()
    paths = images_of(finder, excluded, prompts, request.rules, inside)
    root = source if is_folder else source.parent
    images, unreadable = thumbnails.load_files(source.name, root, paths, request)
    faults = finder.missing | {p: f"cannot read {p}: {why}" for p, why in unreadable.items()}
    why = np.array(["" if path in excluded else faults.get(path, "") for path in named], object)
    _refuse(problems, mentions, why, request.skip_missing and bool(images.paths))
    judged = {path for each in mentions for path in named[np.unique(each.images)]}
    unjudged = {path: why for path, why in unreadable.items() if path not in judged}
    imagefiles.leave_out(unjudged, len(images.paths), request.skip_missing or not is_folder)
    if excluded:
        gone = np.array([path in excluded for path in named])
        lost = counted(sum(gone[each.images].any(axis=1).sum() for each in mentions), "row")
        warn(f"{source.name} excludes {counted(len(excluded), 'image')}, and with that {lost}.")

    row_of = {path: row for row, path in enumerate(images.paths)}
    renumber = np.array([row_of.get(path, _LEFT_OUT) for path in named], np.int32)
    columns = {name: _by_image(c, renumber[labelled], len(row_of)) for name, c in columns.items()}
    dataset = _supervised(
        images, _usable(written.renumbered(renumber)), columns, prompts, pair_table
    )
    known = ImageTable.of(images.paths, images.image_names, described, specimen, ignore)
    notes = _notes(dataset, known, bool(table), prompts, request.rules)
    return dataclasses.replace(dataset, image_table=known, prompts=prompts, notes=notes)


def images_of(
    finder: Finder,
    excluded: Collection[str],
    prompts: Iterable[Prompt] = (),
    rules: int = RULES,
    others: Iterable[str] = (),
) -> list[str]:
    """The files of a study, in the order of their rows: those that its tables name, the images
    beside those, the questions' examples, and `others`.
    """
    beside = (path for path in finder.neighbours() if imagefiles.is_image(path, rules))
    examples = (path for each in prompts for path in (*each.low_images, *each.high_images))
    found = {*finder.numbers, *beside, *examples, *others} - {*excluded, *finder.missing}
    return sorted(found, key=natural_order)


def _notes(
    dataset: Dataset, table: ImageTable, described: bool, prompts: Sequence[Prompt], rules: int
) -> tuple[str, ...]:
    """Nothing for a study that the first releases could read, so its fingerprint stays theirs."""
    parts: list[list[object]] = []
    if rules > 2 and dataset.votes and (dataset.votes.before_review != NO_REVIEW).any():
        parts.append([dataset.votes.before_review])
    if described or table.specimen or table.ignore:
        parts.append([table.specimen, table.ignore, list(table.columns), *table.columns.values()])
    for each in prompts:
        examples = [
            np.flatnonzero(np.isin(dataset.paths, x)) for x in (each.low_images, each.high_images)
        ]
        parts.append([each.factor, each.kind, each.low, each.high, *examples])
    return tuple(fingerprint(*part) for part in parts)


def _tables(
    source: Path, labels: Path | None, request: Request
) -> tuple[Table | None, Table | None]:
    def read(path: Path) -> Table:
        return csvfile.read_table(
            path,
            expect=("relation", "image", "filename"),
            lenient=True,
            open_quotes=request.rules == 1,
            encoding=request.encoding,
        )

    first, second = read(source), read(labels) if labels else None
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


def _usable(written: Judgements) -> Judgements:
    twice = (written.images[:, 0] == written.images[:, 1]) & (written.relations < SKIP)
    if twice.any():
        lines = votes.on_lines(written.lines[twice])
        warn(f"An image is paired with itself, which is left out: {lines}.")
    return written.usable()


def _by_image(column: np.ndarray, images: np.ndarray, count: int) -> np.ndarray:
    """A column of labels, with a cell for each image in place of one for each row of the file."""
    result = np.full(count, np.nan if column.dtype.kind == "f" else "", column.dtype)
    known = is_filled(column) & (images != _LEFT_OUT)
    result[images[known]] = column[known]
    return result


def factor_names(
    written: Judgements, prompts: Iterable[Prompt] = (), labelled: Collection[str] = ()
) -> tuple[str, ...]:
    """The factors that have rows or ends in alphabetical order, then the labels' in theirs."""
    judged = list(itertools.compress(written.factor_names, written.factors.sum(axis=0)))
    known = set(map(fold, (*judged, *labelled)))
    judged += [each.factor for each in prompts if each.has_ends and fold(each.factor) not in known]
    spellings = rows.one_spelling([*judged, *labelled])
    keys = dict.fromkeys([*sorted(map(fold, judged), key=natural_order), *map(fold, labelled)])
    return tuple(spellings[key] for key in keys)


def _supervised(
    images: Dataset,
    written: Judgements,
    columns: Mapping[str, np.ndarray],
    prompts: Sequence[Prompt],
    pair_table: Table | None,
) -> Dataset:
    names = factor_names(written, prompts, columns)
    if not names and pair_table is not None:
        raise UserError(f"{images.name} has no usable pair: each is skipped, or of one image.")
    if not names:
        return images
    keys, written = list(map(fold, names)), written.with_factors(names)
    # A fingerprint tells a column that the file lacks from one that is empty.
    optional = {"judges": "judge", "chosen": "asked"}
    lacking = {
        key: None for key, x in optional.items() if pair_table and pair_table.find(x) is None
    }
    lists = {kind: each.replace(**lacking) for kind, each in written.by_kind().items()}
    pairs = votes.majority(lists, names)
    blank, by_key = np.full(images.images.count, np.nan), {fold(n): c for n, c in columns.items()}
    table = FactorTable.literal({name: by_key.get(fold(name), blank) for name in names})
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
        judgements=lists,
        votes=written,
    )
    votes.warn_of_contradictions(dataset)
    votes.warn_of_scarcity(dataset, {fold(each.factor) for each in prompts if each.has_ends})
    return dataset
