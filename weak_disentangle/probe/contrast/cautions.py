"""What a comparison of two groups cannot correct, as far as the table of images shows it."""

from collections.abc import Collection, Iterator

import numpy as np
from scipy import special

from weak_disentangle.io.text import some
from weak_disentangle.judgements.table import FOLDER, ImageTable
from weak_disentangle.probe.contrast.groups import MOST_GROUPS, Crossing, Partition
from weak_disentangle.probe.contrast.intervals import PairMean, estimate

DRAWN = 20_000  # Pairs on which a column is looked at.
TELLING = 0.64  # From here a column is said to coincide: for a number, half a standard deviation.
SURE = 0.99
UNLIKELY = 1e-5  # The chance below which judged pairs are not taken for a random sample.


def coinciding(
    table: ImageTable, skipped: Collection[str], crossing: Crossing, specimens: np.ndarray
) -> Iterator[tuple[str, float]]:
    """The columns that tell the two groups apart, and in what share of pairs each does."""
    pairs = crossing.draw(DRAWN, np.random.default_rng(0))
    for name in (name for name in table.columns if name not in skipped):
        column, parts = table.columns[name], Partition.by(table, name).of_image
        if name == FOLDER and not np.intersect1d(*parts[pairs.T]).size:
            continue  # The images were filed by group.
        values = column if column.dtype.kind == "f" else _leaning(parts, crossing, specimens)
        signs = np.nan_to_num(np.sign(values[pairs[:, 0]] - values[pairs[:, 1]]))
        signs[parts[pairs[:, 0]] == parts[pairs[:, 1]]] = 0
        if column.dtype.kind == "f" and signs.mean() < 0:
            signs = -signs
        if (1 + signs.mean()) / 2 >= TELLING:
            found = estimate(
                PairMean(pairs, np.full(len(pairs), 1 / len(pairs)), (1 + signs) / 2), specimens
            )
            if found.interval(SURE)[0] > 0.5:
                yield name, found.value


def _leaning(parts: np.ndarray, crossing: Crossing, specimens: np.ndarray) -> np.ndarray:
    """(N,) how much commoner an image's word is in the first group, among the other specimens.

    Its own specimen is left out, or a column of names would tell any two groups apart.
    """
    own = np.unique(specimens * (parts.max() + 2) + parts + 1, return_inverse=True)[1]
    first, second = (
        np.maximum(np.bincount(parts + 1, x)[parts + 1] - np.bincount(own, x)[own], 0) / x.sum()
        for x in (crossing.first, crossing.second)
    )
    return np.where(parts >= 0, (first - second) / (first + second + 1e-9), np.nan).round(6)


def not_at_random(
    table: ImageTable, skipped: Collection[str], crossing: Crossing, judged: np.ndarray
) -> Iterator[str]:
    """Signs that the `judged` pairs (n, 2) were not drawn from all that cross the groups."""
    judged, drawn = np.unique(judged, axis=0), crossing.draw(DRAWN, np.random.default_rng(0))
    every = crossing.listed[0]
    evenly = every[np.random.default_rng(0).integers(len(every), size=len(drawn))]
    for name in (name for name in table.columns if name not in skipped):
        parts = Partition.by(table, name)
        if table.columns[name].dtype.kind == "f" and len(parts.names) > MOST_GROUPS:
            continue
        # Pairs may have been drawn by specimen or by image: only what neither explains counts.
        seen, expected = parts.of_image[judged], parts.of_image[np.stack([drawn, evenly])]
        shared, chance = np.sum(seen[:, 0] == seen[:, 1]), expected[..., 0] == expected[..., 1]
        chance = max(chance.mean(axis=1).max(), 1 / DRAWN)
        if shared > len(seen) / 2 and special.bdtrc(shared - 1, len(seen), chance) < UNLIKELY:
            yield (
                f"{shared / len(seen):.0%} of the judged pairs share their {name}, and "
                f"{chance:.0%} of random ones would. If they were paired so, pass --within={name}."
            )
        counts = [np.bincount(x.ravel() + 1, minlength=len(parts.names) + 1)[1:] for x in expected]
        shares = np.min(counts, axis=0) / expected[0].size
        absent = np.setdiff1d(np.flatnonzero((1 - shares) ** len(seen) < UNLIKELY), seen)
        if len(absent) and name != table.specimen:
            yield (
                f"No judged pair has an image whose {name} is "
                f"{some((parts.names[k] for k in absent), 3)}. If those were added after the "
                "judging, nothing corrects their codes: mark the rows so far as `chosen` in the "
                "column `asked`, and judge new pairs with --between."
            )
