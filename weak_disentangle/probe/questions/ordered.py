"""One code for a factor that has a more and a less.

The code is f = z . w, with w ~ N(0, v_b) in block b. A judge sees d = f(a) - f(b) through unit
noise, or lapses and answers as if about two other images. A label is f plus noise of its own.
Expectation propagation gives the posterior of w. Between its sweeps the v_b, the labels' noise and
each judge's rate of lapses move to where the judgements are likeliest.

Two more blocks may join the design's. The factor's ends give one column, whose weight is expected
to be positive until the judgements say otherwise. Ignored columns are covariates.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Literal

import numpy as np
import scipy  # Its submodules load on first use, and scipy.stats takes a second.
from scipy import linalg, special

from weak_disentangle.judgements.judgements import DIFFERENT, GREATER, LESS, SAME, Judgements
from weak_disentangle.probe import regression
from weak_disentangle.probe.basis import Design, chunks
from weak_disentangle.probe.questions.base import Pair, ring

SWEEPS = 16
WARM_SWEEPS = 6  # With the prior given.
SETTLED = 1 - 2e-5  # The cosine between two sweeps' predictions at which to stop.
DAMPING = 0.7
SPREAD = 1.5  # The code's deviation at the start, and that of the labels, in units of the noise.
POOLING = 0.4  # A block's variance is drawn to the geometric mean of all, as by so many weights.
LAPSES = 0.1  # The rate expected of a judge, with the weight of `TRUST` judgements.
TRUST = 10
WRONG_LABELS = 0.03
UNSEEN = 0.3  # The size expected of the variance that the features do not show.
ENDS = 1.1  # The weight expected of the ends' code, which has a deviation of 1,
ENDS_VARIANCE = 0.1  # and the variance of that weight,
ENDS_TRUST = 3.0  # which is held as by so many weights.


@dataclasses.dataclass(frozen=True, eq=False)
class _Columns:
    """The E columns of the regression: the design's R, the ends' one, and the covariates."""

    design: Design
    ends: np.ndarray | None

    @functools.cached_property
    def extra(self) -> list[np.ndarray]:
        """(N, width) for each further block."""
        ends = [] if self.ends is None else [self.design.values @ self.ends[:, None]]
        return ends + ([self.design.ignored.values] if self.design.ignored else [])

    @functools.cached_property
    def blocks(self) -> list[slice]:
        edges = self.design.values.shape[1] + np.cumsum([0, *(x.shape[1] for x in self.extra)])
        return [*self.design.blocks.values(), *map(slice, edges[:-1], edges[1:])]

    @property
    def prior_mean(self) -> np.ndarray:
        """(E,)"""
        mean = np.zeros(self.blocks[-1].stop, np.float32)
        if self.ends is not None:
            mean[len(self.ends)] = ENDS
        return mean

    def first_variances(self) -> np.ndarray:
        """(blocks,) before any judgement."""
        count, has_ends = len(self.design.blocks), self.ends is not None
        own = [(SPREAD**2 - has_ends * ENDS**2) / count] * count
        return np.array(own + [ENDS_VARIANCE] * has_ends + [1.0] * bool(self.design.ignored))

    def rows(self, judgements: Judgements) -> np.ndarray:
        """(P + L, E): differences of pairs, then labelled images less their mean."""
        rows = np.empty((len(judgements), self.blocks[-1].stop), np.float32)
        for part in chunks(len(rows)):
            a, b = judgements.images[part].T
            rows[part] = np.hstack(
                [x[a] - (a != b)[:, None] * x[b] for x in (self.design.values, *self.extra)]
            )
        if len(labelled := rows[len(judgements.pairs) :]):
            labelled -= labelled.mean(axis=0)
        return rows

    def of_code(self, weights: np.ndarray) -> np.ndarray:
        """(E, ...) -> (R, ...): with the ends folded in, and the covariates dropped."""
        own = weights[: self.design.values.shape[1]]
        return own if self.ends is None else own + np.multiply.outer(self.ends, weights[len(own)])


@dataclasses.dataclass(frozen=True, eq=False)
class OrderedFit:
    columns: _Columns
    judgements: Judgements
    posterior: np.ndarray  # (E,) the mean of the weights.
    variances: np.ndarray  # (blocks,): the prior's.
    lapse: float  # How often an obvious comparison is answered wrongly.
    doubt: np.ndarray  # (P + L,): the probability of a mistake, given everything else.
    # (P + L,) what each row says, as a Gaussian observation less its prior mean.
    targets: np.ndarray
    precisions: np.ndarray
    unknown: float  # The mean posterior variance of an image's code.
    unseen: float = 0.0  # The variance of the factor that the features do not show.

    @property
    def design(self) -> Design:
        return self.columns.design

    @functools.cached_property
    def weights(self) -> np.ndarray:
        return self._code(self.posterior)

    @property
    def scatter(self) -> np.ndarray:
        return np.zeros(1)

    @property
    def uncertainty(self) -> float:
        return self.unknown / max(self._variances[0], 1e-9)

    @property
    def reliability(self) -> float:
        return self._variances[0] / (self._variances[0] + self.unknown + self.unseen)

    @property
    def confounding(self) -> float:
        return self._variances[1] / (sum(self._variances) + self.unknown + self.unseen)

    def root(self) -> np.ndarray:
        rows = self.columns.rows(self.judgements)
        return self.columns.of_code(regression.covariance_root(rows, self.precisions, self._prior))

    def without(self, rows: np.ndarray) -> np.ndarray:
        """The other rows keep their Gaussians, so it takes one linear solve."""
        kept = np.flatnonzero(~rows)
        scaled, targets = self._scaled(kept)
        if len(self.judgements) < len(self._prior):
            gram = self._gram[np.ix_(kept, kept)] + np.eye(len(kept), dtype=np.float32)
            found = linalg.solve(gram, targets, assume_a="pos", check_finite=False) @ scaled
        else:
            gone = self._scaled(np.flatnonzero(rows))[0]
            gram = self._gram - gone.T @ gone + np.eye(len(self._prior))
            found = linalg.solve(gram, targets @ scaled, assume_a="pos", check_finite=False)
        return self._code(self.columns.prior_mean + np.sqrt(self._prior) * found.astype(np.float32))

    def as_gaussian(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """At most so many rows (n, R) and their targets (n,), scaled so that the design's weights
        and the noise are standard normal. What the further blocks explain is taken out.
        """
        kept = np.sort(np.random.default_rng(0).permutation(len(self.judgements))[:most])
        (scaled, targets), width = self._scaled(kept), self.design.values.shape[1]
        further = ((self.posterior - self.columns.prior_mean) / np.sqrt(self._prior))[width:]
        return scaled[:, :width], targets - scaled[:, width:] @ further

    @functools.cached_property
    def _prior(self) -> np.ndarray:
        return regression.by_column(self.columns.blocks, self.variances)

    @functools.cached_property
    def _gram(self) -> np.ndarray:
        """Of the scaled rows or of their columns, whichever are fewer."""
        scaled = self._scaled(slice(None))[0]
        return scaled @ scaled.T if len(scaled) < scaled.shape[1] else scaled.T @ scaled

    def _scaled(self, kept: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        scale = np.sqrt(self.precisions[kept], dtype=np.float32)
        rows = self.columns.rows(self.judgements.take(kept))
        rows *= scale[:, None]
        rows *= np.sqrt(self._prior)
        return rows, scale * self.targets[kept].astype(np.float32)

    @functools.cached_property
    def _variances(self) -> tuple[float, float]:
        """Of the factor as it is fitted, over the judged images: among those that are alike in
        the ignored columns, and with those columns.
        """
        images = np.unique(self.judgements.images) if len(self.judgements) > 10 else slice(None)
        weights = self.columns.of_code(self.posterior)
        code = (self.design.values @ weights)[images]
        if not (ignored := self.design.ignored):
            return float(code.var()), 0.0
        covariates, moves = ignored.values[images], ignored.pattern @ weights
        between = covariates @ (moves + self.posterior[self.columns.blocks[-1]])
        return float((code - covariates @ moves).var()), float(between.var())

    @functools.cached_property
    def _errors(self) -> np.ndarray:
        """(C,) the variances of a regression of the rows on the covariates alone."""
        covariates = self._scaled(slice(None))[0][:, self.columns.blocks[-1]].astype(float)
        return np.linalg.pinv(covariates.T @ covariates, 1e-6, hermitian=True).diagonal()

    def _code(self, posterior: np.ndarray) -> np.ndarray:
        weights, ignored = self.columns.of_code(posterior), self.design.ignored
        if ignored and len(self.judgements):
            effects, values = posterior[self.columns.blocks[-1]], self.design.values
            weights = ignored.corrected(values, weights, effects, self._errors, self.reliability)
        return weights[:, None]


def fit_ordered(
    design: Design,
    judgements: Judgements,
    start: OrderedFit | None = None,
    ends: np.ndarray | None = None,
) -> OrderedFit:
    """With `start` its prior is kept, which takes a third of the time."""
    columns, count, own = _Columns(design, ends), len(judgements.pairs), len(design.blocks)
    variances = start.variances if start else columns.first_variances()
    if not len(judgements):
        none, unknown = np.zeros(0), variances[:own].sum()
        return OrderedFit(
            columns,
            judgements,
            columns.prior_mean,
            variances,
            LAPSES / 2,
            none,
            none,
            none,
            unknown,
        )
    rows = columns.rows(judgements)
    expected = (rows @ columns.prior_mean).astype(float)
    way = regression.FewRows if len(rows) < rows.shape[1] else regression.ManyRows
    solver = way(rows, columns.blocks)
    judges = np.unique(judgements.judges[:count], return_inverse=True)[1]
    lapses = np.full(count, 2 * start.lapse if start else LAPSES)
    labels, label_noise = _standard_ranks(judgements.labels), 1.0

    # Each row stands in the regression as a Gaussian observation: a precision, times a target.
    precisions, shifts = np.zeros(len(rows)), np.zeros(len(rows))
    mean, variance = expected, np.full(len(rows), 2 * variances[:own].sum())
    for sweep in range(WARM_SWEEPS if start else SWEEPS):
        spread = 2 * (variances[:own].sum() + (ends is not None) * ENDS**2)
        slope, curvature, doubt = _answer_terms(
            judgements.answers, mean[:count], variance[:count], lapses, spread
        )
        noise = 1 / curvature - variance[:count]
        step = DAMPING if sweep else 1.0
        precisions[:count] += step * (1 / noise - precisions[:count])
        shifts[:count] += step * ((mean[:count] + slope / curvature) / noise - shifts[:count])
        precisions[count:], shifts[count:] = 1 / label_noise, labels / label_noise

        targets = shifts / precisions - expected
        solved, prior = solver.solve(targets, precisions, variances), variances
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
            variances = _likelier_variances(variances, solved, own, ends is not None)

    moved = regression.by_column(columns.blocks, prior) * (solved.alpha.astype(np.float32) @ rows)
    label_doubt = _label_doubt(labels, mean[count:], variance[count:] + label_noise)
    lapse = float(lapses.mean() if count else LAPSES) / 2
    doubt = np.concatenate([doubt, label_doubt])
    # A pair's variance is that of two images. Pairs chosen for being uncertain would overstate it.
    each, fair = variance / np.where(np.arange(len(rows)) < count, 2, 1), judgements.at_random
    unknown = float(each[fair if fair.sum() >= 10 else ...].mean())
    posterior, unseen = columns.prior_mean + moved, _unseen(judgements.pairs, slope, curvature)
    return OrderedFit(
        columns, judgements, posterior, prior, lapse, doubt, targets, precisions, unknown, unseen
    )


def _unseen(pairs: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> float:
    """What the features miss of an image is in all its pairs, and a judge's noise is not. So this
    is the covariance of the surprises in pairs that hold one image, drawn to 0.
    """
    surprises = np.bincount(pairs.ravel(), np.c_[slope, -slope].ravel())
    weights = np.bincount(pairs.ravel(), np.repeat(curvature, 2))
    products = surprises @ surprises / 2 - slope @ slope
    return max(float(products / (weights @ weights / 2 - curvature @ curvature + UNSEEN**-2)), 0.0)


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


def _likelier_variances(
    variances: np.ndarray, solved: regression.Solved, own: int, has_ends: bool
) -> np.ndarray:
    """MacKay's update: a block's squared weights, over how many of them the data determines.

    The design's `own` blocks come first. The covariates keep their variance.
    """
    squares, determined = variances**2 * solved.squares, variances * solved.traces
    common, found = np.exp(np.log(variances[:own]).mean()), variances.copy()
    found[:own] = (squares[:own] + POOLING * common) / (determined[:own] + POOLING)
    if has_ends:
        found[own] = (squares[own] + ENDS_TRUST * ENDS_VARIANCE) / (determined[own] + ENDS_TRUST)
    return np.clip(found, 1e-4, 1e3)


def information(margin: np.ndarray, variance: np.ndarray, lapse: float) -> np.ndarray:
    """How far an answer about d ~ N(margin, variance) is expected to lower the variance of any g
    that is jointly Gaussian with d, in units of Cov(g, d)^2.

    The answer is "greater" with probability lapse + (1 - 2 lapse) Phi(d). The fall is the variance
    of g's posterior mean, which for two outcomes y is Cov(g, y)^2 / Var(y), and Stein's lemma gives
    Cov(g, y) = Cov(g, d) E[dP/dd].
    """
    u = margin / np.sqrt(1 + variance)
    greater = lapse + (1 - 2 * lapse) * special.ndtr(u)
    slope = (1 - 2 * lapse) * np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi * (1 + variance))
    return slope**2 / (greater * (1 - greater))


class _Ranks:
    """Takes the pair whose answer most lowers the codes' variance, summed over the images."""

    def __init__(self, model: OrderedFit, open_: np.ndarray) -> None:
        root = model.root()
        self.model, self.covariance = model, root @ root.T  # (R, R), of the weights.
        for a, b in open_:
            self._expect(a, b)

    def best(self, watched: np.ndarray, pairs: np.ndarray, rng: object) -> Iterator[Pair]:
        z, (a, b) = self.model.design.values[watched], pairs.T
        candidates = pairs.max() + 1
        codes = z @ self.model.weights[:, 0]
        joint = z @ (self.covariance @ z[:candidates].T)  # (watched, candidates), of the codes.
        taken = np.zeros(len(pairs), bool)
        while not taken.all():
            variance = _of_differences(joint, a, b)
            reach = _of_differences(joint.T @ joint, a, b)  # Sum over images of Cov(code, d)^2.
            worth = reach * information(codes[a] - codes[b], variance, self.model.lapse)
            choice = np.argmax(np.where(taken, -1, worth))
            taken[choice] = True
            pair = int(watched[a[choice]]), int(watched[b[choice]])
            fall = z @ self._expect(*pair)
            joint -= np.outer(fall, fall[:candidates])
            yield pair

    def _expect(self, a: int, b: int) -> np.ndarray:
        """Lowers the covariance as an answer would, by the square of the (R,) vector returned."""
        difference = self.model.design.values[a] - self.model.design.values[b]
        along = self.covariance @ difference
        margin, variance = difference @ self.model.weights[:, 0], difference @ along
        fall = along * np.sqrt(information(margin, variance, self.model.lapse), dtype=np.float32)
        self.covariance -= np.outer(fall, fall)
        return fall


def _of_differences(products: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """From the products <x_i, x_j>, each pair's |x_a - x_b|^2."""
    squares = products.diagonal()
    return np.maximum(squares[a] + squares[b] - 2 * products[a, b], 0)


class Ordered:
    """Which has more?"""

    kind: Literal["ordered", "category"] = "ordered"
    chance, yes, no = 0.5, GREATER, LESS

    def fit(
        self,
        design: Design,
        judgements: Judgements,
        start: OrderedFit | None,
        ends: np.ndarray | None,
    ) -> OrderedFit:
        return fit_ordered(design, judgements, start, ends)

    def probability(self, fit: OrderedFit, pairs: np.ndarray) -> np.ndarray:
        gaps = self.signal(fit.design.values @ fit.weights, pairs)
        return fit.lapse + (1 - 2 * fit.lapse) * special.ndtr(gaps)

    def as_pairs(self, judgements: Judgements, whole: Judgements | None = None) -> Judgements:
        links = ring(np.random.default_rng(0).permutation(len(judgements.labels)))
        first, second = judgements.labels[links].T
        answers = np.select([first > second, first < second], [GREATER, LESS], SAME)
        return judgements.with_pairs(judgements.labelled[links], answers)

    def signal(self, codes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return codes[pairs[:, 0], 0] - codes[pairs[:, 1], 0]

    def credit(self, signal: np.ndarray, yes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The code must put the greater image higher."""
        return (1 + np.sign(np.where(yes, signal, -signal))) / 2, np.zeros(len(yes), bool)

    def choose(self, fit: OrderedFit, open_: np.ndarray) -> _Ranks:
        return _Ranks(fit, open_)


ORDERED = Ordered()
