"""Which code stands for which factor, and what the codes left over know."""

from collections.abc import Sequence

import numpy as np

from weak_disentangle.datasets.factors import UNKNOWN, FactorTable
from weak_disentangle.errors import UserError, unknown
from weak_disentangle.scores.codes import standardizer, varies
from weak_disentangle.scores.metrics.information import discretize, entropies, mutual_information
from weak_disentangle.scores.score import Leak

SPARE = -1
# Each code's factor, or SPARE. Or "order": code i is factor i. Or "best", None or all SPARE: match.
Alignment = Sequence[int] | str | None


def explained_variance(codes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """(D, K) the share of each code's variance that each factor explains: that code's c(k).

    Corrected for the number of classes, so that noise scores 0 against any factor.
    """
    shares = np.zeros((codes.shape[1], factors.shape[1]))
    whole = standardizer(codes)(codes)
    for k, column in enumerate(factors.T):
        known = column != UNKNOWN
        _, labels, sizes = np.unique(column[known], return_inverse=True, return_counts=True)
        if not 1 < len(sizes) < len(labels):
            continue
        z = whole if known.all() else standardizer(codes[known])(codes[known])
        between = np.array([np.sum(np.bincount(labels, code) ** 2 / sizes) for code in z.T])
        within = (1 - between / len(z)) * (len(z) - 1) / (len(z) - len(sizes))
        shares[:, k] = np.clip(1 - within, 0, 1)
    return shares


def best_owners(affinity: np.ndarray, wanted: Sequence[int], alive: np.ndarray) -> tuple[int, ...]:
    """Gives each `wanted` factor one code, so that the total `affinity` (D, K) is greatest."""
    from scipy.optimize import linear_sum_assignment

    # Among equals, a code that varies wins, and then the one in the factor's own place.
    in_place = np.eye(*affinity.shape)
    merit = (affinity + np.where(alive, 1e-6, 0)[:, None] + 1e-9 * in_place)[:, list(wanted)]
    owners = [SPARE] * len(affinity)
    for code, column in zip(*linear_sum_assignment(merit, maximize=True), strict=True):
        owners[code] = wanted[column]
    return tuple(owners)


def given_owners(owners: Alignment, codes: int, table: FactorTable) -> tuple[int, ...] | None:
    """Each code's factor as the user fixed it, or None if the best match is to be found."""
    factors = len(table.names)
    if owners is None or (isinstance(owners, str) and owners == "best"):
        return None
    if isinstance(owners, str):
        if owners != "order":
            raise unknown("alignment", owners, ("best", "order"))
        # Too few codes to give one to a constant factor, such as dSprites' colour: skip those.
        order = range(factors) if codes >= factors else table.varying
        return (*order, *(SPARE,) * codes)[:codes]
    valid = all(isinstance(k, int | np.integer) and SPARE <= k < factors for k in owners)
    if len(owners) != codes or not valid:
        raise UserError(
            f"Each of the {codes} codes needs the index of its factor, from 0 to {factors - 1}, "
            f"or -1 if it has none. Got {list(owners)}."
        )
    return tuple(int(k) for k in owners) if max(owners) > SPARE else None


def leaks(codes: np.ndarray, factors: np.ndarray, owners: Sequence[int]) -> list[Leak]:
    """For each code with no factor, how much it depends on each factor. c and r ignore it."""
    spare = [code for code, owner in enumerate(owners) if owner == SPARE]
    if not spare:
        return []
    z = codes[:, spare].astype(np.float64)
    explained, bins, alive = explained_variance(z, factors), discretize(z), varies(z)
    information = np.zeros_like(explained)
    measured = np.zeros(factors.shape[1], bool)
    for k, column in enumerate(factors.T):
        known = column != UNKNOWN
        labels = column[known, None]
        measured[k] = len(np.unique(labels)) > 1
        if measured[k]:
            shuffled = np.random.default_rng(0).permutation(labels)
            found, bias = mutual_information(bins[known], np.hstack([labels, shuffled])).T
            information[:, k] = np.clip((found - bias) / entropies(labels), 0, 1)
    return [
        {
            "code": code,
            "constant": not alive[row],
            "explained_variance": _or_null(explained[row], measured),
            "information": _or_null(information[row], measured),
        }
        for row, code in enumerate(spare)
    ]


def _or_null(values: np.ndarray, measured: np.ndarray) -> list[float | None]:
    return [float(x) if known else None for x, known in zip(values, measured, strict=True)]
