"""What a run's members draw from, prepared once on the host as plain arrays.

A pool holds the examples about one index set. Members share the pools, and each has a `Plan`
that names its own. So which factors are supervised is data, and a sweep can vmap over it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from weak_disentangle.data.dataset import Dataset
from weak_disentangle.data.groups import Groups, group_rows
from weak_disentangle.errors import UserError
from weak_disentangle.theory.supervision import FactorSet, Supervision, format_sets

Topic = tuple[str, FactorSet]  # What a pool is about, such as ("share", (0, 1)).


class Listed(NamedTuple):
    """A user's pairs, or labelled images (each paired with itself)."""

    rows: Any  # (total, 2) int32
    order: Any  # (total,) int8: how a compares with b.


class Pools(NamedTuple):
    rows: Any  # (N,) int32: the rows that training may see.
    values: Any  # (all rows, K) float32: standardised class indices, NaN where unknown.
    groups: Groups  # Every pool of an oracle, end to end.
    listed: Listed  # Every pool of a user's lists, end to end.


class Plan(NamedTuple):
    """One member's pools of one kind. The first three arrays are padded to `capacity` sets."""

    first: Any  # (S,) int32: where each pool starts.
    length: Any  # (S,) int32
    mask: Any  # (S, K + 1) bool: see `Draw.mask`.
    sets: Any  # () int32: how many of the S there are.


def topics(supervision: Supervision) -> dict[str, list[Topic]]:
    """The supervised sets, by the kind of step they need."""
    by_kind = {
        "label": [("label", (i,)) for i in sorted(set().union(*supervision.label))],
        "match": [(how, s) for how in ("share", "change") for s in getattr(supervision, how)],
        "rank": [("rank", (i,)) for i in sorted(set().union(*supervision.rank))],
    }
    return {kind: found for kind, found in by_kind.items() if found}


def capacity(supervision: Supervision, factors: int) -> int:
    """Room for sets. It is the same for most members, and depends on no other member."""
    room = max(2 * factors, 1)
    return room * max(1, -(-len(supervision.share + supervision.change) // room))


def build_pools(
    dataset: Dataset, supervisions: Sequence[Supervision]
) -> tuple[Pools, list[dict[str, Plan]]]:
    """The shared pools, and a plan by kind for each of `supervisions`."""
    rows = dataset.split_rows(held_out=False)
    wanted = {t for s in supervisions for found in topics(s).values() for t in found}
    groups = [Groups(*np.zeros((3, 1), np.int32))]  # A first entry, so that no array is empty.
    listed = [Listed(np.zeros((1, 2), np.int32), np.zeros(1, np.int8))]
    spans: dict[Topic, tuple[int, int]] = {}
    for topic in sorted(wanted):
        if not dataset.is_oracle:
            first = sum(len(pool.rows) for pool in listed)
            listed.append(_list_pool(dataset, rows, topic))
            spans[topic] = first, len(listed[-1].rows)
        elif topic[0] in ("share", "change"):
            first = sum(len(pool.rows) for pool in groups)
            pool = _group_pool(dataset, rows, topic)
            groups.append(Groups(rows[pool.rows], pool.start + first, pool.size))
            spans[topic] = first, len(pool.rows)
        else:
            spans[topic] = 0, len(rows)
        if spans[topic][1] == 0:
            name = format_sets([topic[1]], dataset.factor_names)
            raise UserError(
                f"{dataset.name} has no {topic[0]} examples about {name} to train on. "
                "Add some, or supervise another factor."
            )
    pools = Pools(
        rows,
        _standardised(dataset, rows),
        Groups(*map(np.concatenate, zip(*groups, strict=True))),
        Listed(*map(np.concatenate, zip(*listed, strict=True))),
    )
    return pools, [_plans(s, spans, len(dataset.factor_names)) for s in supervisions]


def pairs_distinct_rows(dataset: Dataset) -> bool:
    """On a complete grid a changed factor may redraw its old value, as in the paper."""
    return not dataset.is_grid or dataset.held_out is not None


def _group_pool(dataset: Dataset, rows: np.ndarray, topic: Topic) -> Groups:
    how, factors = topic
    assert dataset.factors is not None
    shared = [i for i in range(len(dataset.factor_names)) if (i in factors) == (how == "share")]
    return group_rows(dataset.factors[rows], shared, pairs_distinct_rows(dataset))


def _list_pool(dataset: Dataset, rows: np.ndarray, topic: Topic) -> Listed:
    how, factors = topic
    pairs = dataset.split_pairs(held_out=False).get(how)
    found = rows[:0]
    if pairs is not None:
        about = np.isin(np.arange(len(dataset.factor_names)), factors)
        pairs = pairs.take((pairs.factors == about).all(axis=1))
        order = np.zeros(len(pairs), np.int8) if pairs.order is None else pairs.order
        return Listed(pairs.rows.astype(np.int32), order.astype(np.int8))
    if how == "label" and dataset.factors is not None:
        found = rows[dataset.factors[rows, factors[0]] >= 0]
    return Listed(np.stack([found, found], axis=1), np.zeros(len(found), np.int8))


def _standardised(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    values = np.full((dataset.images.count, len(dataset.factor_names)), np.nan, np.float32)
    for i, column in enumerate(() if dataset.factors is None else dataset.factors.T):
        seen = column[rows][column[rows] >= 0]
        if len(seen):
            values[:, i] = np.where(column >= 0, (column - seen.mean()) / (seen.std() or 1), np.nan)
    return values


def _plans(
    supervision: Supervision, spans: dict[Topic, tuple[int, int]], factors: int
) -> dict[str, Plan]:
    room = capacity(supervision, factors)
    plans = {}
    for kind, found in topics(supervision).items():
        first, length = np.zeros(room, np.int32), np.ones(room, np.int32)
        mask = np.zeros((room, factors + 1), bool)
        for slot, (how, chosen) in enumerate(found):
            first[slot], length[slot] = spans[how, chosen]
            mask[slot, list(chosen)] = True
            if how == "change":
                mask[slot] = ~mask[slot]
                mask[slot, -1] = supervision.change_shares_nuisance
        plans[kind] = Plan(first, length, mask, np.int32(len(found)))
    return plans
