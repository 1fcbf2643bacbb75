"""One code for a factor that has a more and a less.

The code is f = z . w, with w ~ N(0, v_b) in block b. A judge sees d = f(a) - f(b) through unit
noise, or lapses and answers as if about two other images. A label is f plus noise of its own.
Expectation propagation gives the posterior of w. Between its sweeps the v_b, the labels' noise and
each judge's rate of lapses move to where the judgements are likeliest.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
import scipy  # Its submodules load on first use, and scipy.stats takes a second.
from scipy import linalg, special

from weak_disentangle.probe.basis import Design, chunks
from weak_disentangle.probe.evidence import DIFFERENT, GREATER, LESS, SAME, Evidence

SWEEPS = 16
WARM_SWEEPS = 6  # With the prior given.
SETTLED = 1 - 2e-5  # The cosine between two sweeps' predictions at which to stop.
DAMPING = 0.7
SPREAD = 1.5  # The code's deviation at the start, and that of the labels, in units of the noise.
POOLING = 0.4  # A block's variance is drawn to the geometric mean of all, as by so many weights.
LAPSES = 0.1  # The rate expected of a judge, with the weight of `TRUST` judgements.
TRUST = 10
WRONG_LABELS = 0.03


@dataclasses.dataclass(frozen=True, eq=False)
class OrderedFit:
    design: Design
    weights: np.ndarray  # (R, 1): the posterior mean.
    variances: np.ndarray  # (blocks,): the prior's.
    lapse: float  # How often an obvious comparison is answered wrongly.
    doubt: np.ndarray  # (P + L,): the probability of a mistake, given everything else.
    evidence: Evidence
    precisions: np.ndarray  # (P + L,): what each judgement and label says, as a Gaussian.

    @property
    def scatter(self) -> np.ndarray:
        """(1,) the variance that a code has besides that of its weights."""
        return np.zeros(1)

    def root(self) -> np.ndarray:
        """(R, R), whose product with its transpose is the posterior covariance of the weights."""
        rows, prior = _rows(self.design, self.evidence), _by_column(self.design, self.variances)
        return _covariance_root(rows, self.precisions, prior)

    def covariance(self) -> np.ndarray:
        root = self.root()
        return root @ root.T

    def probability(self, pairs: np.ndarray) -> np.ndarray:
        """(n, 2) images -> (n,) the probability that a is called greater than b."""
        codes = self.design.values[pairs] @ self.weights[:, 0]
        return self.lapse + (1 - 2 * self.lapse) * special.ndtr(codes[:, 0] - codes[:, 1])


class _Solved(NamedTuple):
    """With A the inverse covariance of the n targets t, and G_b the rows' products in block b."""

    alpha: np.ndarray  # (n,) A t
    diagonal: np.ndarray  # (n,) of A
    squares: np.ndarray  # (blocks,) alpha' G_b alpha
    traces: np.ndarray  # (blocks,) tr(A G_b)


def fit_ordered(design: Design, evidence: Evidence, start: OrderedFit | None = None) -> OrderedFit:
    """With `start` its prior is kept, which takes a third of the time."""
    count, blocks = len(evidence.pairs), len(design.blocks)
    variances = start.variances if start else np.full(blocks, SPREAD**2 / blocks)
    if not len(evidence):
        weights, nothing = np.zeros((design.values.shape[1], 1), np.float32), np.zeros(0)
        return OrderedFit(design, weights, variances, LAPSES / 2, nothing, evidence, nothing)
    rows = _rows(design, evidence)
    regression = _FewRows(rows, design) if len(rows) < rows.shape[1] else _ManyRows(rows, design)
    named = np.zeros(count) if evidence.judges is None else evidence.judges
    judges = np.unique(named, return_inverse=True)[1]
    lapses = np.full(count, 2 * start.lapse if start else LAPSES)
    labels, label_noise = _standard_ranks(evidence.labels), 1.0

    # Each row stands in the regression as a Gaussian observation: a precision, times a target.
    precisions, shifts = np.zeros(len(rows)), np.zeros(len(rows))
    mean, variance = np.zeros(len(rows)), np.full(len(rows), 2 * variances.sum())
    for sweep in range(WARM_SWEEPS if start else SWEEPS):
        slope, curvature, doubt = _answer_terms(
            evidence.answers, mean[:count], variance[:count], lapses, 2 * variances.sum()
        )
        noise = 1 / curvature - variance[:count]
        step = DAMPING if sweep else 1.0
        precisions[:count] += step * (1 / noise - precisions[:count])
        shifts[:count] += step * ((mean[:count] + slope / curvature) / noise - shifts[:count])
        precisions[count:], shifts[count:] = 1 / label_noise, labels / label_noise

        solved, prior = regression.solve(shifts / precisions, precisions, variances), variances
        # What all the other rows say of each: the cavity, or leave-one-out, distribution.
        before, mean = mean, shifts / precisions - solved.alpha / solved.diagonal
        variance = np.maximum(1 / solved.diagonal - 1 / precisions, 0)

        if sweep >= WARM_SWEEPS // 2 and _cosine(before, mean) > SETTLED:
            break
        if len(labels):
            ratio = np.sum(solved.alpha[count:] ** 2) / solved.diagonal[count:].sum()
            label_noise = max(label_noise * ratio, 1e-3 * SPREAD**2)
        if sweep and count:
            lapses = _lapse_rates(doubt, judges)
        if not start:
            variances = _likelier_variances(variances, solved)

    weights = _by_column(design, prior) * (solved.alpha.astype(np.float32) @ rows)
    label_doubt = _label_doubt(labels, mean[count:], variance[count:] + label_noise)
    lapse = float(lapses.mean() if count else LAPSES) / 2
    doubt = np.concatenate([doubt, label_doubt])
    return OrderedFit(design, weights[:, None], prior, lapse, doubt, evidence, precisions)


def _rows(design: Design, evidence: Evidence) -> np.ndarray:
    """(P + L, R): differences of pairs, then labelled images less their mean."""
    rows = design.values[evidence.ends[:, 0]]
    differences, labelled = np.split(rows, [len(evidence.pairs)])
    for part in chunks(len(differences)):
        differences[part] -= design.values[evidence.pairs[part, 1]]
    if len(labelled):
        labelled -= labelled.mean(axis=0)
    return rows


def _cosine(a: np.ndarray, b: np.ndarray) -> float:
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1))


def _standard_ranks(labels: np.ndarray) -> np.ndarray:
    """Ranks, so that a skewed unit or a misplaced decimal point does no harm."""
    if len(np.unique(labels)) < 2:
        return np.zeros(len(labels))
    return SPREAD * scipy.stats.zscore(scipy.stats.rankdata(labels))


def _answer_terms(
    answers: np.ndarray, mean: np.ndarray, variance: np.ndarray, lapses: np.ndarray, spread: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For d ~ N(mean, variance): the slope and minus the curvature of log P(answer) in the mean,
    and the probability that the answer is a lapse. `spread` is the variance of d at random.
    """
    total = 1 + variance
    u = mean / np.sqrt(total)
    bell = np.exp(-(u**2) / 2)
    density = bell / np.sqrt(2 * np.pi)
    # Each answer's probability, its first and second derivatives in u, and its chance.
    tie, chance_tie = bell / np.sqrt(total), np.full_like(u, 1 / np.sqrt(1 + spread))
    half = np.full_like(u, 0.5)
    terms = {
        GREATER: (special.ndtr(u), density, -u * density, half),
        LESS: (special.ndtr(-u), -density, u * density, half),
        SAME: (tie, -u * tie, (u**2 - 1) * tie, chance_tie),
        DIFFERENT: (1 - tie, u * tie, (1 - u**2) * tie, 1 - chance_tie),
    }
    p, first, second, chance = np.choose(answers, [np.array(terms[a]) for a in sorted(terms)])
    likelihood = (1 - lapses) * p + lapses * chance
    slope = (1 - lapses) * first / likelihood
    # A doubtful answer curves the wrong way. It keeps its slope, and next to no precision.
    curvature = np.clip(slope**2 - (1 - lapses) * second / likelihood, 0.01, 1)
    return slope / np.sqrt(total), curvature / total, lapses * chance / likelihood


def _lapse_rates(doubt: np.ndarray, judges: np.ndarray) -> np.ndarray:
    """(P,) the rate of each row's judge, drawn to that of all."""
    common = (doubt.sum() + TRUST * LAPSES) / (len(doubt) + TRUST)
    return ((np.bincount(judges, doubt) + TRUST * common) / (np.bincount(judges) + TRUST))[judges]


def _label_doubt(labels: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    # The log of the odds that a label is any at random, and not the one predicted.
    surprise = (
        (labels - mean) ** 2 / variance - (labels / SPREAD) ** 2 + np.log(variance / SPREAD**2)
    ) / 2
    return special.expit(special.logit(WRONG_LABELS) + surprise)


def _likelier_variances(variances: np.ndarray, solved: _Solved) -> np.ndarray:
    """MacKay's update: a block's squared weights, over how many of them the data determines."""
    squares, determined = variances**2 * solved.squares, variances * solved.traces
    common = np.exp(np.log(variances).mean())
    return np.clip((squares + POOLING * common) / (determined + POOLING), 1e-4, 1e3)


def _by_column(design: Design, variances: np.ndarray) -> np.ndarray:
    widths = [block.stop - block.start for block in design.blocks.values()]
    return np.repeat(variances, widths).astype(np.float32)


def _inverse_root(gram: np.ndarray) -> np.ndarray:
    """The upper triangular U with U U' = (I + gram)^-1."""
    factor = linalg.cholesky(gram + np.eye(len(gram)), overwrite_a=True, check_finite=False)
    return linalg.lapack.dtrtri(factor, overwrite_c=True)[0]


def _covariance_root(rows: np.ndarray, precisions: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """(R, R) float32, whose product with its transpose is the covariance of the weights."""
    gram, deviation = np.zeros((len(prior), len(prior))), np.sqrt(prior)
    for part in chunks(len(rows)):
        scaled = rows[part] * np.sqrt(precisions[part, None], dtype=np.float32) * deviation
        gram += scaled.T @ scaled
    return (deviation[:, None] * _inverse_root(gram)).astype(np.float32)


class _FewRows:
    """Bayesian regression by way of the n x n products of the rows."""

    def __init__(self, rows: np.ndarray, design: Design) -> None:
        self.grams = np.stack([rows[:, b] @ rows[:, b].T for b in design.blocks.values()])

    def solve(self, targets: np.ndarray, precisions: np.ndarray, variances: np.ndarray) -> _Solved:
        scale = np.sqrt(precisions, dtype=np.float32)[:, None]
        kernel = np.tensordot(variances.astype(np.float32), self.grams, 1)
        root = scale * _inverse_root(scale * kernel * scale.T).astype(np.float32)
        inverse = root @ root.T
        alpha = root @ (targets.astype(np.float32) @ root)
        traces = np.tensordot(self.grams, inverse, 2)
        return _Solved(alpha, np.diag(inverse).astype(float), self.grams @ alpha @ alpha, traces)


class _ManyRows:
    """The same by way of the R x R covariance of the weights, in time that is linear in n."""

    def __init__(self, rows: np.ndarray, design: Design) -> None:
        self.rows, self.design = rows, design

    def solve(self, targets: np.ndarray, precisions: np.ndarray, variances: np.ndarray) -> _Solved:
        rows, prior = self.rows, _by_column(self.design, variances)
        root = _covariance_root(rows, precisions, prior)
        weights = root @ ((precisions * targets).astype(np.float32) @ rows @ root)
        uncertain = [np.square(rows[part] @ root).sum(axis=1) for part in chunks(len(rows))]
        diagonal = precisions * np.maximum(1 - precisions * np.concatenate(uncertain), 1e-4)
        firsts = [block.start for block in self.design.blocks.values()]
        squares = np.add.reduceat((weights / prior) ** 2, firsts)
        traces = np.add.reduceat((1 - np.square(root).sum(axis=1) / prior) / prior, firsts)
        return _Solved(precisions * (targets - rows @ weights), diagonal, squares, traces)
