"""From votes as people cast them to one canonical list of pairs, and what is odd about it."""

import difflib
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.datasets.factors import UNKNOWN
from weak_disentangle.errors import warn
from weak_disentangle.io.text import counted, fold, some
from weak_disentangle.judgements.pairs import Pairs

FEW = 50  # Pairs and labels on one factor.


def majority(judgements: Mapping[str, Pairs], names: Sequence[str]) -> dict[str, Pairs]:
    """Each distinct pair once, with its commonest answer, whatever the order of the file."""
    decided = {}
    for kind in ("share", "change", "rank"):
        if kind not in judgements:
            continue
        votes = judgements[kind].swapped(np.diff(judgements[kind].rows)[:, 0] < 0)
        if kind == "rank":
            pairs = _count_votes(votes, names)
        else:
            topics = np.unique(votes.factors, axis=0, return_inverse=True)[1].ravel()
            pairs = votes.take(_distinct(topics, votes.rows)[0])
        # Half are swapped, so that which image is first says nothing about it.
        pairs = pairs.swapped(np.random.default_rng(0).random(len(pairs)) < 0.5)
        if len(pairs):
            decided[kind] = pairs.replace(judges=None, chosen=None)
    return decided


def _distinct(topics: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct (topic, a, b) in sorted order, and each row's among those."""
    keys = np.ravel_multi_index((topics, *ends.T), (topics.max() + 1, *(ends.max(axis=0) + 1)))
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def _count_votes(votes: Pairs, names: Sequence[str]) -> Pairs:
    """A comparison with no single commonest answer is left out."""
    assert votes.order is not None and votes.lines is not None
    factor = votes.factors.argmax(axis=1)
    first, which = _distinct(factor, votes.rows)
    tally = np.bincount(3 * which + votes.order + 1, minlength=3 * len(first)).reshape(-1, 3)
    disputed = np.count_nonzero(tally, axis=1) > 1
    decided = (tally == tally.max(axis=1, keepdims=True)).sum(axis=1) == 1
    for k in np.unique(factor[first[disputed]]):
        about = factor[first] == k
        if not (decided & about).any():
            warn(
                f"Every pair has as many votes one way as the other on {names[k]!r}, so there is "
                "no order to learn. If the table that they came from counts its votes, import it "
                "with --count_column=COLUMN."
            )
            continue
        warn(
            f"Rows contradict each other about the {names[k]!r} of the same two images, in "
            f"{counted(np.sum(disputed & about), 'pair')}: "
            f"{on_lines(votes.lines[(disputed & about)[which]])}. `photos` weighs every vote. "
            "Other configs take the commonest answer, and leave out "
            f"{counted(np.sum(~decided & about), 'pair')} whose votes are tied."
        )
    order = (tally.argmax(axis=1) - 1).astype(np.int8)
    return votes.take(first).replace(order=order).take(decided)


def warn_of_contradictions(dataset: Dataset) -> None:
    """Finds rows that cannot all be true: circles such as a > b > c = a, or against labels."""
    from scipy.sparse import coo_array, csgraph

    count, table = dataset.images.count, dataset.table
    for k, name in enumerate(table.names if dataset.pairs else ()):
        (a, b), sign, line = _claims(dataset.pairs, k)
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
                    f"{on_lines(line[circle])}. That is usual in people's judgements: all are kept."
                )
        first, second = table.classes[a, k], table.classes[b, k]
        labelled = np.sign(first - second)
        differs = (labelled == 0) != (sign == 0) if table.kinds[k] == "text" else labelled != sign
        if (wrong := differs & (first != UNKNOWN) & (second != UNKNOWN)).any():
            warn(f"Pairs contradict the labels of {name!r}: {on_lines(line[wrong])}. All are kept.")


def _claims(lists: Mapping[str, Pairs], k: int) -> tuple[np.ndarray, ...]:
    """What the pairs say of factor k: (2, n) images, (n,) signs of a - b, and (n,) lines."""
    parts = []
    for kind, pairs in lists.items():
        about = pairs.take(~pairs.factors[:, k] if kind == "change" else pairs.factors[:, k])
        sign = np.zeros(len(about), np.int8) if about.order is None else about.order
        parts.append((about.rows.T, sign, about.lines))
    return tuple(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))


def warn_of_scarcity(dataset: Dataset, described: Collection[str] = ()) -> None:
    """A factor whose ends are `described` has a code with no judgement at all."""
    counts = sum(dataset.evidence().values(), np.zeros(len(dataset.factor_names), int))
    for name, count in zip(dataset.factor_names, counts, strict=True):
        if count < FEW and fold(name) not in described:
            commoner = [n for n, c in zip(dataset.factor_names, counts, strict=True) if c > count]
            similar = difflib.get_close_matches(name, commoner, n=1, cutoff=0.75)
            hint = f"Did you mean {similar[0]!r}?" if similar else "Aim for several hundred."
            what = "pairs or labels" if dataset.factors is not None else "pairs"
            warn(f"{name!r} has too few {what} to learn it well: {count}. {hint}")


def on_lines(lines: np.ndarray) -> str:
    found = np.unique(lines)
    return f"{'line' if len(found) == 1 else 'lines'} {some(found, 10)}"
