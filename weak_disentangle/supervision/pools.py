"""What a run's members draw from, prepared once on the host as plain arrays.

A pool holds the examples about one index set. Members share the pools, and each has a `Plan`
that names its own. So which factors are supervised is data, and a sweep can vmap over it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.datasets.factors import UNKNOWN, FactorTable
from weak_disentangle.datasets.groups import Array, Groups
from weak_disentangle.errors import UserError, warn
from weak_disentangle.judgements.pairs import Pairs
from weak_disentangle.theory.supervision import FactorSet, Supervision, format_sets

Topic = tuple[str, FactorSet]  # What a pool is about, such as ("share", (0, 1)).


class Pools(NamedTuple):
    rows: Array  # (N,) int32: the rows that training may see.
    values: Array  # (all rows, K) float32: standardised class indices, NaN where unknown.
    groups: Groups  # Every pool of an oracle, end to end.
    pair_rows: Array  # (total, 2) int32: every pool of a user's lists, end to end...
    pair_order: Array  # (total,) int8: ...and how a compares with b.


class Plan(NamedTuple):
    """One member's pools of one kind. The first three arrays are padded to `capacity` sets."""

    first: Array  # (S,) int32: where each pool starts.
    length: Array  # (S,) int32
    mask: Array  # (S, K + 1) bool: see `Draw.mask`.
    sets: Array  # () int32: how many of the S there are.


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
    table = dataset.table.take(dataset.split_rows(held_out=False))
    rows, count = table.rows.astype(np.int32), len(table.names)
    wanted = {t for s in supervisions for found in topics(s).values() for t in found}
    # A first entry in each, so that no array is empty.
    groups = [Groups(*np.zeros((3, 1), np.int32))]
    listed = [Pairs.on((), count, np.zeros((1, 2), np.int32), np.zeros(1, np.int8))]
    spans: dict[Topic, tuple[int, int]] = {}
    for topic in sorted(wanted):
        how, factors = topic
        if not dataset.is_oracle:
            listed.append(_listed(dataset, table, topic))
            spans[topic] = sum(map(len, listed[:-1])), len(listed[-1])
        elif how in ("share", "change"):
            first = sum(len(pool.rows) for pool in groups)
            shared = tuple(i for i in range(count) if (i in factors) == (how == "share"))
            pool = table.groups(shared, pairs_distinct_rows(dataset))
            groups.append(Groups(rows[pool.rows], pool.start + first, pool.size))
            spans[topic] = first, len(pool.rows)
        else:
            spans[topic] = 0, len(rows)
        if spans[topic][1] == 0:
            raise UserError(
                f"{dataset.name} has no {how} examples about {format_sets([factors], table.names)} "
                "to train on. Add some, or supervise another factor."
            )
    _warn_of_assumptions(dataset, wanted)
    pairs = Pairs.join(listed)
    pools = Pools(
        rows,
        _standardised(dataset.table.classes, table.classes),
        Groups(*map(np.concatenate, zip(*groups, strict=True))),
        pairs.rows.astype(np.int32),
        np.asarray(pairs.order, np.int8),
    )
    return pools, [_plans(s, spans, count) for s in supervisions]


def pairs_distinct_rows(dataset: Dataset) -> bool:
    """On a complete grid a changed factor may redraw its old value, as in the paper."""
    return not dataset.is_grid or dataset.held_out is not None


def _listed(dataset: Dataset, training: FactorTable, topic: Topic) -> Pairs:
    """A user's pairs on a topic, or their labelled images, each paired with itself."""
    how, factors = topic
    rows, order = np.zeros((0, 2), np.int32), None
    if how == "label":
        rows = training.rows[training.known(factors), None].repeat(2, axis=1)
    elif pairs := dataset.split_pairs(held_out=False).get(how):
        rows, order = pairs.about(factors).rows, pairs.about(factors).order
    order = np.zeros(len(rows), np.int8) if order is None else order
    return Pairs.on(factors, len(training.names), rows, order)


def _warn_of_assumptions(dataset: Dataset, wanted: set[Topic]) -> None:
    table = dataset.table
    for k, name in enumerate(table.names):
        ranked = ("rank", (k,)) in wanted and dataset.is_oracle
        labelled = ("label", (k,)) in wanted and len(table.levels[k]) > 2
        if table.kinds[k] == "text" and (ranked or labelled):
            order = " < ".join(map(str, table.levels[k][:10])) + (
                " < ..." if table.levels[k][10:] else ""
            )
            warn(
                f"{name!r} is text, so it is put in alphabetical order: {order}. To give another "
                "order, write numbers in its place, such as 1, 2, 3."
            )


def _standardised(classes: np.ndarray, training: np.ndarray) -> np.ndarray:
    values = np.full(classes.shape, np.nan, np.float32)
    for i, column in enumerate(classes.T):
        if len(seen := training[training[:, i] != UNKNOWN, i]):
            scaled = (column - seen.mean()) / (seen.std() or 1)
            values[:, i] = np.where(column != UNKNOWN, scaled, np.nan)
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
        plans[kind] = Plan(first, length, mask, np.array(len(found), np.int32))
    return plans
