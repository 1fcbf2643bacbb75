"""From rows as people write them to one canonical list of pairs, and what is odd about it."""

import difflib
from collections.abc import Sequence

import numpy as np

from weak_disentangle.data.dataset import Dataset, Pairs
from weak_disentangle.data.io.imagefiles import fold
from weak_disentangle.data.own.rows import CHANGE, GREATER, LESS, SHARE, PairRows
from weak_disentangle.data.pairs import evidence
from weak_disentangle.errors import warn

FEW = 50  # Pairs and labels on one factor.


def to_pairs(
    rows: PairRows, names: Sequence[str]
) -> tuple[dict[str, Pairs], dict[str, np.ndarray]]:
    """Each kind's distinct pairs, whatever the order of the file, and a line number for each."""
    keys = list(map(fold, names))
    masks = np.array([[key in map(fold, cell) for key in keys] for cell in rows.names])
    masks, renumbered = np.unique(masks, axis=0, return_inverse=True)
    sets = renumbered.ravel()[rows.sets]
    distinct = rows.images[:, 0] != rows.images[:, 1]
    if not distinct.all():
        warn(f"An image is paired with itself, which is left out: {_on(rows.lines[~distinct])}.")
    ends = np.sort(rows.images, axis=1)
    pairs, lines = {}, {}
    for kind, relation in (("share", SHARE), ("change", CHANGE)):
        chosen = np.flatnonzero(distinct & (rows.relations == relation))
        kept = chosen[_distinct(sets[chosen], ends[chosen])[0]]
        pairs[kind], lines[kind] = Pairs(ends[kept], masks[sets[kept]]), rows.lines[kept]
    ranked = distinct & (rows.relations >= GREATER)
    pairs["rank"], lines["rank"] = _rank_pairs(rows, masks[sets] & ranked[:, None], names)
    return {kind: _either_way(each) for kind, each in pairs.items() if len(each)}, lines


def _distinct(topics: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct (topic, a, b) in sorted order, and each row's among those."""
    order = np.lexsort([ends[:, 1], ends[:, 0], topics])
    new = np.diff(np.column_stack([topics, ends])[order], axis=0, prepend=-1).any(axis=1)
    which = np.empty(len(order), np.int64)
    which[order] = np.cumsum(new) - 1
    return order[new], which


def _rank_pairs(
    rows: PairRows, masks: np.ndarray, names: Sequence[str]
) -> tuple[Pairs, np.ndarray]:
    """One pair per factor compared. Repeats vote, and a pair with no winner is left out."""
    row, factor = np.nonzero(masks)
    images, relations = rows.images[row], rows.relations[row]
    sign = (relations == GREATER).astype(np.int8) - (relations == LESS)
    sign = np.where(images[:, 0] < images[:, 1], sign, -sign)
    ends = np.sort(images, axis=1)
    first, which = _distinct(factor, ends)
    votes = np.bincount(3 * which + sign + 1, minlength=3 * len(first)).reshape(-1, 3)
    disputed = np.count_nonzero(votes, axis=1) > 1
    for k in np.unique(factor[first[disputed]]):
        warn(
            f"Rows contradict each other about the {names[k]!r} of the same two images: "
            f"{_on(rows.lines[row[disputed[which] & (factor == k)]])}. "
            "The commonest answer is used, and none if there is a tie."
        )
    decided = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) == 1
    kept, order = first[decided], (votes.argmax(axis=1)[decided] - 1).astype(np.int8)
    one_hot = np.eye(len(names), dtype=bool)[factor[kept]]
    return Pairs(ends[kept], one_hot, order), rows.lines[row[kept]]


def _either_way(pairs: Pairs) -> Pairs:
    """Swaps half of the pairs, so that which image is first says nothing about it."""
    swap = np.random.default_rng(0).random(len(pairs)) < 0.5
    order = None if pairs.order is None else np.where(swap, -pairs.order, pairs.order)
    return Pairs(np.where(swap[:, None], pairs.rows[:, ::-1], pairs.rows), pairs.factors, order)


def warn_of_contradictions(
    dataset: Dataset, lines: dict[str, np.ndarray], ordered: Sequence[bool]
) -> None:
    """Finds rows that cannot all be true: circles such as a > b > c = a, or against labels."""
    from scipy.sparse import coo_array, csgraph

    count = dataset.images.count
    for k, name in enumerate(dataset.factor_names if dataset.pairs else ()):
        (a, b), sign, line = _claims(dataset, lines, k)
        if sign.any():
            # An arrow says "at least": both ways if equal. No strict one may lie on a cycle.
            tails = np.concatenate([a[sign >= 0], b[sign <= 0]])
            heads = np.concatenate([b[sign >= 0], a[sign <= 0]])
            graph = coo_array((np.ones(len(tails), bool), (tails, heads)), (count, count))
            cycle = csgraph.connected_components(graph, connection="strong")[1]
            impossible = (cycle[a] == cycle[b]) & (sign != 0)
            if impossible.any():
                circle = np.isin(cycle[a], cycle[a[impossible]]) & (cycle[a] == cycle[b])
                warn(
                    f"Rows contradict each other about {name!r}, as a > b > c = a would: "
                    f"{_on(line[circle])}. All are kept, since a few wrong ones do little harm."
                )
        if dataset.factors is not None:
            first, second = dataset.factors[a, k], dataset.factors[b, k]
            labelled = np.sign(first - second)
            differs = labelled != sign if ordered[k] else (labelled == 0) != (sign == 0)
            if (wrong := differs & (first >= 0) & (second >= 0)).any():
                warn(f"Pairs contradict the labels of {name!r}: {_on(line[wrong])}. All are kept.")


def _claims(dataset: Dataset, lines: dict[str, np.ndarray], k: int) -> tuple[np.ndarray, ...]:
    """What the pairs say of factor k: (2, n) images, (n,) signs of a - b, and (n,) lines."""
    parts = []
    for kind, pairs in dataset.pairs.items():
        about = ~pairs.factors[:, k] if kind == "change" else pairs.factors[:, k]
        sign = np.zeros(len(pairs), np.int8) if pairs.order is None else pairs.order
        parts.append((pairs.rows[about].T, sign[about], lines[kind][about]))
    return tuple(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))


def warn_of_scarcity(dataset: Dataset) -> None:
    counts = sum(evidence(dataset).values(), np.zeros(len(dataset.factor_names), int))
    for name, count in zip(dataset.factor_names, counts, strict=True):
        if count < FEW:
            commoner = [n for n, c in zip(dataset.factor_names, counts, strict=True) if c > count]
            similar = difflib.get_close_matches(name, commoner, n=1, cutoff=0.75)
            hint = f"Did you mean {similar[0]!r}?" if similar else "Aim for several hundred."
            what = "pairs or labels" if dataset.factors is not None else "pairs"
            warn(f"{name!r} has too few {what} to learn it well: {count}. {hint}")


def _on(lines: np.ndarray) -> str:
    found = np.unique(lines)
    more = f" and {len(found) - 10:,} more" if len(found) > 10 else ""
    return f"line{'s' * (len(found) > 1)} {', '.join(map(str, found[:10]))}{more}"
