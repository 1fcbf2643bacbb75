"""From a data set to what the probe is given."""

import dataclasses
from typing import NamedTuple

import numpy as np

from weak_disentangle import backbones
from weak_disentangle.backbones.blocks import Block, blocks_of
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.datasets.groups import pair_rows
from weak_disentangle.errors import UserError
from weak_disentangle.judgements.judgements import KINDS, LABEL, Judgements
from weak_disentangle.judgements.pairs import Pairs
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe.probe import DEFAULTS, UNJUDGED, Probe, ProbeOptions
from weak_disentangle.theory.supervision import Supervision

DRAWN = 1000  # Pairs on each set of known factors, unless the config has a budget.
MOST_DRAWN_LABELS = 5000


class Gathered(NamedTuple):
    """Here an image is a number below n. The rest of a large benchmark is never read."""

    rows: np.ndarray  # (n,) each image's row in the data set.
    judgements: Judgements
    table: ImageTable


def fit_dataset(
    dataset: Dataset, gathered: Gathered | None = None, options: ProbeOptions = DEFAULTS
) -> Probe:
    """By default, to all that is said of all its images. With no features it reads the pixels."""
    rows, judgements, table = gathered or gather(dataset, dataset.supervision)
    text = None
    if dataset.features is None:
        values = dataset.images.read(rows).reshape(len(rows), -1)
        blocks: tuple[Block, ...] = (Block("pixels", values.shape[1], 0, "pixels"),)
    else:
        values, blocks = dataset.features.values, blocks_of(dataset.features.recipe)
        values = values if len(rows) == len(values) else values[rows]
        if any(prompt.low for prompt in dataset.prompts):
            text = backbones.from_recipe(dataset.features.recipe).text
    kinds = zip(dataset.factor_names, dataset.table.kinds, strict=True)
    measured = frozenset(name for name, kind in kinds if kind == "continuous")
    options = dataclasses.replace(options, measured=measured)
    probe = Probe.fit(values, blocks, judgements, table, dataset.prompts, text, options)
    if not probe.factor_names:
        worded = any(prompt.low for prompt in dataset.prompts)
        hint = " Words alone need --config.backbone=siglip2." if worded else ""
        raise UserError(
            f"{dataset.name} has no judgement or label that probe can learn from.{hint}"
        )
    return probe


def gather(
    dataset: Dataset,
    supervision: Supervision,
    rows: np.ndarray | None = None,
    *,
    budget: int = 0,
    noise: float = 0.0,
    seed: int = 0,
) -> Gathered:
    """What is said of `rows`. Where every factor is known, `budget` examples are drawn on each
    supervised set, and with probability `noise` each is about some other image.
    """
    rows = np.arange(dataset.images.count) if rows is None else rows
    rng, table, names = np.random.default_rng(seed), dataset.table.take(rows), dataset.factor_names
    parts = [Judgements.of([], [], names, levels=table.levels)]
    for (k,) in supervision.label:
        known = source = table.known((k,))
        if dataset.is_oracle:
            most = budget or (len(known) if dataset.paths else MOST_DRAWN_LABELS)
            known = rng.permutation(known)[:most]
            source = _garbled(known, known, noise, rng)
        images, classes = np.tile(rows[known, None], 2), table.classes[source, k]
        parts.append(Judgements.of(images, LABEL, names[k : k + 1], classes=classes))
    if dataset.is_oracle:
        parts += _draw(dataset, supervision, rows, budget or DRAWN, noise, rng)
    elif dataset.votes:
        parts.append(_listed(dataset.votes, dataset.supervision, supervision))
    judgements = Judgements.join(parts)
    if not dataset.paths:
        rows = np.union1d(rng.permutation(rows)[:UNJUDGED], judgements.images)
    numbers = np.full(dataset.images.count, -1)
    numbers[rows] = np.arange(len(rows))
    described = dataset.image_table.take(rows) if dataset.image_table else None
    unnamed = ImageTable([f"image {row}" for row in rows])
    return Gathered(rows, judgements.renumbered(numbers), described or unnamed)


def _listed(votes: Judgements, held: Supervision, wanted: Supervision) -> Judgements:
    """The user's rows, less those on sets that the config leaves out."""
    left_out = {
        kind: set(getattr(held, kind)) - set(getattr(wanted, kind))
        for kind in ("share", "change", "rank")
    }
    left_out["different"] = left_out["share"] | left_out["rank"]
    factors = votes.factors.copy()
    for kind, sets in left_out.items():
        of_kind = np.isin(votes.relations, KINDS[kind])
        for each in sets:
            mask = np.isin(np.arange(factors.shape[1]), each)
            # A row that ranks several factors speaks of each singly.
            about = of_kind & ((kind == "rank") | (votes.factors == mask).all(axis=1))
            factors[about] &= ~mask
    return votes.replace(factors=factors).take(factors.sum(axis=1) > 0)


def _draw(
    dataset: Dataset,
    supervision: Supervision,
    rows: np.ndarray,
    count: int,
    noise: float,
    rng: np.random.Generator,
) -> list[Judgements]:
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
            pairs = Pairs.on(chosen, factors, ends, order if kind == "rank" else None)
            lists.append(Judgements.of_pairs(kind, pairs, table.names))
    return lists


def _garbled(
    true: np.ndarray, others: np.ndarray, noise: float, rng: np.random.Generator
) -> np.ndarray:
    return np.where(rng.random(len(true)) < noise, rng.choice(others, len(true)), true)
