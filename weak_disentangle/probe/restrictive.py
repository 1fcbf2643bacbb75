"""Restrictive codes: each leans on the other factors as little as the judgements allow.

Where two factors go together, few pairs show one without the other. A fit then shrinks their
difference more than their sum, so each code takes on some of the other factor. The posterior says
by how much. With C the covariance of the codes, and U the diagonal of the variances that they miss,
the factors have the covariance C + U, and the codes are C (C + U)^-1 times the factors, plus
noise. Undoing that matrix leaves the codes as correlated as the judgements say that they are.

It also adds noise. So a small leak is let be, and so are two factors that may be one.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import linalg, special

from weak_disentangle.probe.questions.ordered import OrderedFit

TOLERATED = 0.07  # The leak that is left in a code.
GAIN = 1.6  # The codes' errors are correlated too, which their separate posteriors do not know.
MOST = 0.42  # Of another code, that is taken from one.
# Shares of a code's variance that it may miss of its factor. Beyond the first, a leak is taken
# to grow no more. Between the others, a code becomes too noisy to correct or to correct with.
MOST_UNCERTAIN, NOISY = 0.35, (0.5, 1.2)
TWINS = 0.5  # Codes that correlate less are not of one factor.
MOST_ROWS = 500  # Of each factor, to weigh that on.


def leaks(fits: Sequence[OrderedFit]) -> np.ndarray:
    """(K, K): row k has how much of each standardised code to take from standardised code k."""
    found = np.zeros((len(fits),) * 2)
    judged = np.unique(np.concatenate([fit.judgements.images.ravel() for fit in fits]))
    values = fits[0].design.values
    codes = (values @ np.hstack([fit.weights for fit in fits]))[judged if len(judged) > 20 else ...]
    codes = (codes - codes.mean(axis=0)) / np.maximum(codes.std(axis=0), 1e-12)
    correlations = codes.T.astype(float) @ codes / len(codes)
    uncertain = np.array([fit.uncertainty for fit in fits])
    clear = np.interp(uncertain, NOISY, (1, 0))
    trust = np.minimum.outer(clear, clear)
    for j, k in itertools.combinations(range(len(fits)), 2):
        if abs(correlations[j, k]) > TWINS and trust[j, k]:
            trust[[j, k], [k, j]] *= _belief_in_two(fits[j], fits[k], correlations[j, k])
    for k, fit in enumerate(fits):
        own = min(1 / max(fit.reliability, 1e-9) - 1, MOST_UNCERTAIN)
        others = np.flatnonzero((np.arange(len(fits)) != k) & (trust[k] > 1e-3))
        among = correlations[np.ix_(others, others)] + np.diag(1.01 / trust[k, others] - 1)
        slopes = np.linalg.solve(among, correlations[k, others])
        leak = slopes * own / (own + max(1 - slopes @ correlations[k, others], 1e-3))
        found[k, others] = np.sign(leak) * np.clip(GAIN * (np.abs(leak) - TOLERATED), 0, MOST)
    return found


def _belief_in_two(first: OrderedFit, second: OrderedFit, correlation: float) -> float:
    """From 0 to 1. The odds needed are those that divided simulated twins from factors at r = 0.8.

    To pull twins apart costs more the fewer the judgements are, and the closer the codes.
    """
    rows = min(len(first.judgements), len(second.judgements))
    needed = np.interp(rows, (0, 300), (1.0, -1.8)) + 60 * max(abs(correlation) - 0.87, 0)
    return float(special.expit(3 * (odds_of_two(first, second, np.sign(correlation)) - needed)))


def odds_of_two(first: OrderedFit, second: OrderedFit, sign: float) -> float:
    """The log of how much likelier the judgements are if two factors have weights that correlate
    less than fully, than if they have the same ones, or with `sign` -1 the opposite.
    """
    (a, b), targets = zip(*(fit.as_gaussian(MOST_ROWS) for fit in (first, second)), strict=True)
    own, cross, targets = (a @ a.T, b @ b.T), sign * a @ b.T, np.concatenate(targets)

    def evidence(correlation: float) -> float:
        kernel = np.block([[own[0], correlation * cross], [correlation * cross.T, own[1]]])
        root = linalg.cholesky(kernel + np.eye(len(kernel)), lower=True, check_finite=False)
        whitened = linalg.solve_triangular(root, targets, lower=True, check_finite=False)
        return -whitened @ whitened / 2 - np.log(root.diagonal()).sum()

    return float(max(map(evidence, (0.3, 0.7))) - evidence(1.0))
