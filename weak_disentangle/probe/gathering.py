"""From a data set to the evidence on each factor."""

import dataclasses
from typing import NamedTuple

import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.datasets.factors import Levels
from weak_disentangle.datasets.groups import pair_rows
from weak_disentangle.judgements.pairs import Pairs
from weak_disentangle.probe.basis import chunks
from weak_disentangle.probe.evidence import DIFFERENT, GREATER, LESS, SAME, Evidence
from weak_disentangle.theory.supervision import Supervision

DRAWN = 1000  # Pairs on each set of known factors, unless the config has a budget.
MOST_DRAWN_LABELS = 5000
UNJUDGED = 2000  # Further images, which show what the features and the codes range over.

Lists = list[tuple[str, Pairs]]  # Each with its kind.


class Gathered(NamedTuple):
    """Here an image is a number below n. The rest of a large data set is never read."""

    rows: np.ndarray  # (n,) each image's row in the data set.
    evidence: dict[int, Evidence]  # By factor, for those that are supervised.


def gather(
    dataset: Dataset,
    supervision: Supervision,
    rows: np.ndarray,
    *,
    budget: int = 0,
    noise: float = 0.0,
    seed: int = 0,
) -> Gathered:
    """What is said of `rows`. Where every factor is known, `budget` examples are drawn on each
    supervised set, and with probability `noise` each is about some other image.
    """
    rng, table = np.random.default_rng(seed), dataset.table.take(rows)
    labels = {}
    for (k,) in supervision.label:
        known = source = table.known((k,))
        if dataset.is_oracle:
            most = budget or (len(known) if dataset.paths else MOST_DRAWN_LABELS)
            known = rng.permutation(known)[:most]
            source = _garbled(known, known, noise, rng)
        labels[k] = rows[known], table.classes[source, k]
    if dataset.is_oracle:
        lists = _draw(dataset, supervision, rows, budget or DRAWN, noise, rng)
    else:
        lists = _listed(dataset, supervision, rows)
    wanted = {*labels, *(k for _, pairs in lists for each in pairs.sets() for k in each)}
    originals = _originals(dataset)
    evidence = {
        k: _about(k, lists, labels.get(k), table.levels[k], originals) for k in sorted(wanted)
    }
    evidence = {k: each for k, each in evidence.items() if len(each)}

    judged = [each.ends.ravel() for each in evidence.values()]
    used = np.unique(np.concatenate([rng.permutation(rows)[:UNJUDGED], *judged]))
    return Gathered(used, {k: _renumbered(each, used) for k, each in evidence.items()})


def _listed(dataset: Dataset, supervision: Supervision, rows: np.ndarray) -> Lists:
    """The user's rows, less those on sets that the config leaves out."""
    allowed, held = np.isin(np.arange(dataset.images.count), rows), dataset.supervision
    left_out = {
        kind: set(getattr(held, kind)) - set(getattr(supervision, kind))
        for kind in ("share", "change", "rank")
    }
    left_out["different"] = left_out["share"] | left_out["rank"]
    return [
        (kind, pairs.about(factors).within(allowed))
        for kind, pairs in (dataset.judgements or dataset.pairs).items()
        for factors in pairs.sets()
        if factors not in left_out[kind]
    ]


def _draw(
    dataset: Dataset,
    supervision: Supervision,
    rows: np.ndarray,
    count: int,
    noise: float,
    rng: np.random.Generator,
) -> Lists:
    """No pair is drawn on labelled factors: it would only repeat what their labels say."""
    table, every = dataset.table.take(rows), np.arange(len(rows))
    factors, lists = len(table.names), []
    for kind in ("share", "change", "rank"):
        for chosen in getattr(supervision, kind):
            if all((k,) in supervision.label for k in chosen):
                continue
            fixed = {"share": chosen, "change": set(range(factors)) - set(chosen), "rank": ()}[kind]
            groups = table.groups(tuple(sorted(fixed)), distinct=True)
            if not len(groups.rows):
                continue
            places, bits = rng.integers([[len(groups.rows)], [2**31]], size=(2, count))
            a, b = map(np.asarray, pair_rows(groups, places, bits, distinct=True))
            order = np.sign(table.classes[a, chosen[0]] - table.classes[b, chosen[0]])
            ends = rows[np.stack([a, _garbled(b, every, noise, rng)], axis=1)]
            lists.append((kind, Pairs.on(chosen, factors, ends, order if kind == "rank" else None)))
    return lists


def _garbled(
    true: np.ndarray, others: np.ndarray, noise: float, rng: np.random.Generator
) -> np.ndarray:
    return np.where(rng.random(len(true)) < noise, rng.choice(others, len(true)), true)


def _originals(dataset: Dataset) -> np.ndarray:
    """(N,) copies that an encoder cannot tell apart are one image, or a fold would leak."""
    rows = np.arange(dataset.images.count)
    if dataset.originals is None:
        return rows
    copies = np.flatnonzero(dataset.originals != rows)
    for part in chunks(len(copies)):
        some, first = copies[part], dataset.originals[copies[part]]
        equal = (dataset.inputs.read(some) == dataset.inputs.read(first)).all(axis=(1, 2, 3))
        rows[some[equal]] = first[equal]
    return rows


def _about(
    k: int,
    lists: Lists,
    labels: tuple[np.ndarray, np.ndarray] | None,
    levels: Levels,
    originals: np.ndarray,
) -> Evidence:
    """A change pair on other factors says that this one is the same."""
    labelled, classes = labels or (np.zeros(0, int), np.zeros(0, int))
    columns: list[tuple[np.ndarray, ...]] = [
        (np.zeros((0, 2), int), *(np.zeros(0, dtype) for dtype in (int, str, bool, bool, int)))
    ]
    for kind, listed in lists:
        pairs = listed if kind == "change" else listed.take(listed.factors[:, k])
        n = len(pairs)
        if pairs.order is None:
            answers = np.where(pairs.factors[:, k] & (kind != "share"), DIFFERENT, SAME)
        else:
            answers = np.select([pairs.order > 0, pairs.order < 0], [GREATER, LESS], SAME)
        judges = np.full(n, "") if pairs.judges is None else pairs.judges
        by_lot = np.ones(n, bool) if pairs.steered is None else ~pairs.steered
        lines = np.zeros(n, int) if pairs.lines is None else pairs.lines
        columns.append((pairs.rows, answers, judges, by_lot, np.full(n, kind == "change"), lines))
    ends, answers, judges, by_lot, matched, lines = map(np.concatenate, zip(*columns, strict=True))
    ends, labelled = originals[ends], originals[labelled]
    words = len(levels) > 0 and isinstance(levels[0], str)
    ordered = bool(np.isin(answers, (GREATER, LESS)).any() or (len(labelled) and not words))
    evidence = Evidence(
        ends, answers, ordered, judges, by_lot, matched, lines, labelled, classes, levels
    )
    if ordered and words:
        evidence = evidence.with_words_as_ties()
    distinct = evidence.pairs[:, 0] != evidence.pairs[:, 1]
    return evidence.take(np.pad(distinct, (0, len(evidence.labelled)), constant_values=True))


def _renumbered(evidence: Evidence, rows: np.ndarray) -> Evidence:
    pairs, labelled = (np.searchsorted(rows, x) for x in (evidence.pairs, evidence.labelled))
    return dataclasses.replace(evidence, pairs=pairs, labelled=labelled)
