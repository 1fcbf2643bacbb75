"""Several codes for a factor that images share or do not.

The linear codes of the highest consistency are the leading generalised eigenvectors of the scatter
between different images against the scatter within pairs that share the factor. Cross-validation by
image chooses the features, the ridge and the number of codes.
"""

import dataclasses
import math
import operator
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import scipy  # Its submodules load on first use, and scipy.stats takes a second.
from scipy import linalg, special

from weak_disentangle.judgements.judgements import DIFFERENT, SAME, Judgements
from weak_disentangle.probe.basis import Design, chunks
from weak_disentangle.probe.folds import folds
from weak_disentangle.probe.questions.base import Pair, ring

COUNTS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32])  # Of codes.
RIDGES = (0.3, 3.0, 30.0)  # In mean eigenvalues of the scatter within pairs.
BLOCK_COMPONENTS = 96
MOST_TO_CHOOSE_ON = 4000  # Judgements and labels.
LAPSE = 0.03
BAND = 0.25  # The share of all pairs that the chosen ones are taken from.


class Choice(NamedTuple):
    block: str | None = None  # None: all together.
    ridge: float = RIDGES[1]
    codes: int = 1
    accuracy: float = 0.5  # On held-out pairs, and flattered by having been chosen.
    border: float = 2.0  # The distance at which same and different are equally likely...
    sharpness: float = 2.0  # ...and how fast the odds change with it.

    def same(self, distances: np.ndarray) -> np.ndarray:
        return special.expit(self.sharpness * (self.border - distances))


@dataclasses.dataclass(frozen=True, eq=False)
class CategoryFit:
    design: Design
    judgements: Judgements
    weights: np.ndarray  # (R, codes). Images of one category scatter by about 1 in each code.
    choice: Choice
    doubt: np.ndarray  # (P + L,): the probability of a mistake.
    information: np.ndarray  # (r, r): what the pairs say of a code's weights, in the chosen axes.
    scatter: np.ndarray  # (codes,) the variance among images of one category.
    uncertainty: float = 0.0  # None of these is estimated.
    reliability: float = 1.0
    confounding: float = 0.0

    def root(self) -> np.ndarray:
        """(R, r), whose product with its transpose is the covariance of each code's weights.

        A code is taken as a regression with unit noise on the pairs that share.
        """
        inverse = linalg.inv(linalg.cholesky(self.information)).astype(np.float32)
        return _axes(self.design, self.choice.block) @ inverse

    def without(self, rows: np.ndarray) -> np.ndarray:
        return fit_category(self.design, self.judgements.take(~rows), self).weights


def fit_category(
    design: Design, judgements: Judgements, start: CategoryFit | None = None
) -> CategoryFit:
    """With `start` its choice is kept, which takes a tenth of the time."""
    choice = start.choice if start else _choose(design, judgements)
    axes, paired = _axes(design, choice.block), _labels_as_pairs(judgements)
    x = design.values @ axes
    apart = distances(x @ _directions(x, paired, choice), paired.pairs)
    # A fit draws together even the pairs that it was wrongly told are the same. So where it can
    # be, a pair is doubted by a fit that never saw one of its images.
    for train, test in () if start else _folds(judgements, deals=1):
        unseen = np.isin(paired.pairs, test.images).any(axis=1) & (paired.answers == SAME)
        codes = x @ _directions(x, _labels_as_pairs(train), choice)
        apart[unseen] = np.maximum(apart[unseen], distances(codes, paired.pairs[unseen]))
    agrees = np.where(paired.answers == SAME, choice.same(apart), 1 - choice.same(apart))
    doubt = LAPSE * (1 - agrees) / (LAPSE * (1 - agrees) + (1 - LAPSE) * agrees)
    scatter = _Scatter.of(x, paired, 1 - doubt)
    directions = scatter.directions(choice.ridge)[:, : choice.codes]
    information = max(scatter.shared, 1) * (scatter.within + scatter.ridge(choice.ridge))
    doubt = np.concatenate(
        [doubt[: len(judgements.pairs)], _label_doubt(judgements, paired, doubt)]
    )
    within = np.sum(directions * ((scatter.within + scatter.ridge(RIDGES[0])) @ directions), axis=0)
    weights = (axes @ directions).astype(np.float32)
    return CategoryFit(design, judgements, weights, choice, doubt, information, within)


def labels_are_names(design: Design, judgements: Judgements) -> bool:
    """Whether numbered classes, such as people 1 to 15, are plain to see and in no order: classes
    with close numbers look no more alike than others.
    """
    numbers, classes = np.unique(judgements.labels, return_inverse=True)
    if len(numbers) < 4 or len(classes) < 3 * len(numbers):
        return False
    fit = fit_category(design, judgements)
    if fit.choice.accuracy < 0.8:
        return False
    codes = design.values[judgements.labelled] @ fit.weights
    centres = [codes[classes == number].mean(axis=0) for number in range(len(numbers))]
    apart, gaps = map(scipy.spatial.distance.pdist, (centres, np.arange(len(numbers))[:, None]))
    return bool(scipy.stats.spearmanr(apart, gaps).statistic < 0.3)


def distances(codes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return np.linalg.norm(codes[pairs[:, 0]] - codes[pairs[:, 1]], axis=1)


def closer(distance: np.ndarray, same: np.ndarray) -> np.ndarray:
    """(n, ...) for each pair, the share of those with the other answer that it lies rightly to:
    below if it is `same`, and above if not. On either side the mean is the area under the ROC.
    """
    below = scipy.stats.rankdata(distance, axis=0)
    for side in (same, ~same):
        below[side] -= scipy.stats.rankdata(distance[side], axis=0)
    below[same] = 1 - below[same] / np.count_nonzero(~same)
    below[~same] /= np.count_nonzero(same)
    return below


class _Scatter(NamedTuple):
    """Halves of the mean outer product of differences."""

    within: np.ndarray  # (r, r)
    between: np.ndarray  # (r, r)
    shared: float  # How many pairs `within` rests on.

    @classmethod
    def of(cls, x: np.ndarray, judgements: Judgements, weights: np.ndarray) -> "_Scatter":
        """A pair that shares is also set against the variance of its own two images. A change pair
        is not: it is alike in nuisance too, and only other change pairs are its equals.
        """
        same = np.where(judgements.answers == SAME, weights, 0)
        different = np.where(judgements.answers == DIFFERENT, weights, 0)
        free = same
        if different.any():
            free = np.where(judgements.matched, 0, same)
        within, apart = np.zeros((2, x.shape[1], x.shape[1]))
        centre = np.bincount(judgements.pairs.ravel(), np.repeat(free, 2), len(x)) @ x
        centre /= max(2 * free.sum(), 1)
        for part in chunks(len(same)):
            a, b = x[judgements.pairs[part].T] - centre.astype(np.float32)
            within += _outer(a - b, same[part])
            apart += _outer(a - b, different[part]) + _outer(a, free[part]) + _outer(b, free[part])
        if not same.any():
            within = 2 * _outer(x, np.full(len(x), 1 / len(x)))
        count = different.sum() + free.sum()
        return cls(within / 2 / (same.sum() or 1), apart / 2 / (count or 1), float(same.sum()))

    def ridge(self, strength: float) -> np.ndarray:
        # Pairs of identical features leave no scatter within, and that must still be invertible.
        level = np.trace(self.within) + 1e-3 * np.trace(self.between) + 1e-9
        return strength * level / len(self.within) * np.eye(len(self.within))

    def directions(self, strength: float) -> np.ndarray:
        """(r, at most 32), best first. Those that tell little are scaled down."""
        ridge = self.ridge(strength)
        ratios, vectors = linalg.eigh(self.between + ridge, self.within + ridge, check_finite=False)
        ratios, vectors = ratios[::-1][: COUNTS[-1]], vectors[:, ::-1][:, : COUNTS[-1]]
        signs = np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(ratios))])
        vectors = vectors * signs * np.sqrt(np.maximum(1 - 1 / ratios, 1e-6))
        noise = vectors[:, 0] @ (self.within + self.ridge(RIDGES[0])) @ vectors[:, 0]
        return vectors / np.sqrt(noise)


def _directions(x: np.ndarray, paired: Judgements, choice: Choice) -> np.ndarray:
    return _Scatter.of(x, paired, np.ones(len(paired))).directions(choice.ridge)[:, : choice.codes]


def _outer(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = rows[weights > 0] * np.sqrt(weights[weights > 0, None], dtype=np.float32)
    return scaled.T @ scaled


def _axes(design: Design, block: str | None) -> np.ndarray:
    """(R, r): the directions among which codes are sought. None moves with an ignored column."""
    if block is None:
        axes = design.joint_axes
    else:
        first, last = design.blocks[block].start, design.blocks[block].stop
        axes = np.eye(
            design.values.shape[1], min(last - first, BLOCK_COMPONENTS), -first, np.float32
        )
    if design.ignored:
        moving = linalg.orth((design.ignored.pattern @ axes).T, rcond=1e-4)
        axes = axes - axes @ moving @ moving.T
    return axes


class _Trial(NamedTuple):
    choice: Choice
    distances: np.ndarray  # (n,) of held-out pairs.
    credit: np.ndarray  # (n,) from `closer`.


def _folds(rows: Judgements, deals: int) -> Iterator[tuple[Judgements, Judgements]]:
    """Rows to fit, and rows to test on. Pairs that were chosen for being hard only train."""
    drawn = rows.take(rows.at_random)
    for train, test in folds(rows.images, drawn.images, deals):
        yield rows.take(train), drawn.take(test)


def _choose(design: Design, judgements: Judgements) -> Choice:
    """All blocks together, unless one alone is clearly better."""
    few = judgements.take(np.random.default_rng(0).permutation(len(judgements)) < MOST_TO_CHOOSE_ON)
    tests = [
        (_labels_as_pairs(train), CATEGORY.as_pairs(test, few))
        for train, test in _folds(few, deals=2)
    ]
    tests = [(train, test) for train, test in tests if len(np.unique(test.answers)) == 2]
    if not tests:
        return Choice()
    same = np.concatenate([test.answers == SAME for _, test in tests])
    merit = operator.attrgetter("choice.accuracy")
    best = max(_try(design, None, RIDGES, tests), key=merit)
    if len(design.blocks) > 1:
        alone = [one for name in design.blocks for one in _try(design, name, RIDGES[1:2], tests)]
        rival = max(_try(design, max(alone, key=merit).choice.block, RIDGES, tests), key=merit)
        gain = rival.credit - best.credit
        if gain[same].mean() > max(0.01, 1.5 * _standard_error(gain, same)):
            best = rival
    return _calibrated(best, same)


def _try(
    design: Design,
    block: str | None,
    ridges: tuple[float, ...],
    tests: list[tuple[Judgements, Judgements]],
) -> list[_Trial]:
    """For each ridge, the fewest codes that do about as well as any number."""
    x = design.values @ _axes(design, block)
    scatters = [_Scatter.of(x, train, np.ones(len(train))) for train, _ in tests]
    sames = [test.answers == SAME for _, test in tests]
    counts, trials = COUNTS[x.shape[1] >= COUNTS], []
    for ridge in ridges:
        found = []
        for scatter, (_, test) in zip(scatters, tests, strict=True):
            moved = (x[test.pairs[:, 0]] - x[test.pairs[:, 1]]) @ scatter.directions(ridge)
            found.append(np.sqrt(np.cumsum(moved**2, axis=1)[:, counts - 1]))
        credit = np.concatenate(list(map(closer, found, sames)))
        area = credit[np.concatenate(sames)].mean(axis=0)
        k = np.argmax(1 - area <= 1.01 * (1 - area.max()))
        choice = Choice(block, ridge, int(counts[k]), float(area[k]))
        trials.append(_Trial(choice, np.concatenate(found)[:, k], credit[:, k]))
    return trials


def _standard_error(credit: np.ndarray, same: np.ndarray) -> float:
    """DeLong's."""
    return float(np.sqrt(sum(credit[side].var() / side.sum() for side in (same, ~same))))


def _calibrated(trial: _Trial, same: np.ndarray) -> Choice:
    """Fits the probability of "same" to held-out distances, with both answers weighted alike."""
    unit = trial.distances.mean() or 1.0

    def choice(point: np.ndarray) -> Choice:
        return trial.choice._replace(border=point[0] * unit, sharpness=point[1] / unit)

    def loss(point: np.ndarray) -> float:
        p = LAPSE + (1 - 2 * LAPSE) * choice(point).same(trial.distances)
        return -np.log(p[same]).mean() - np.log(1 - p[~same]).mean()

    return choice(scipy.optimize.minimize(loss, [1.0, 3.0], bounds=[(0, 5), (0, 20)]).x)


def _label_doubt(judgements: Judgements, paired: Judgements, doubt: np.ndarray) -> np.ndarray:
    """(L,) the mean doubt of the pairs in which a label puts its image with others of its class."""
    links = np.flatnonzero(paired.answers == SAME)
    links = links[links >= len(judgements.pairs)]
    ends, size = paired.pairs[links].ravel(), judgements.labelled.max(initial=0) + 1
    total = np.bincount(ends, np.repeat(doubt[links], 2), size)
    return (total / np.bincount(ends, minlength=size).clip(1))[judgements.labelled]


def lacks_different(judgements: Judgements) -> bool:
    """Whether pairs that share a category have only random ones to be told from."""
    return int(np.sum(judgements.answers == DIFFERENT)) + len(judgements.labelled) < 20


def _labels_as_pairs(judgements: Judgements) -> Judgements:
    rng, labels = np.random.default_rng(0), judgements.labels
    at_random = ring(rng.permutation(len(labels)))
    # Of many classes, random pairs would seldom share one.
    by_class = ring(np.lexsort([rng.random(len(labels)), labels]))
    same = by_class[np.equal(*labels[by_class].T)]
    different = at_random[np.not_equal(*labels[at_random].T)]
    answers = np.repeat([SAME, DIFFERENT], [len(same), len(different)])
    return judgements.with_pairs(judgements.labelled[np.concatenate([same, different])], answers)


class _Categories:
    """Takes pairs from around the border between same and different, no image twice in a round.

    With many categories those are the closest pairs, which finds the rare "same". The band is wide:
    pairs right on the border, or the very closest, only confirm what the model believes.
    """

    def __init__(self, model: CategoryFit) -> None:
        self.model = model
        fair = model.judgements.take(model.judgements.at_random).answers
        # A file of `share` rows alone says nothing of how common they are.
        self.same = float(np.mean(fair == SAME)) if DIFFERENT in fair else 0.0

    def best(
        self, watched: np.ndarray, pairs: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Pair]:
        codes = self.model.design.values[watched] @ self.model.weights
        by_distance = pairs[np.argsort(distances(codes, pairs))]
        first = int(np.clip(self.same - BAND / 2, 0, 1 - BAND) * len(pairs))
        band = by_distance[first : first + math.ceil(BAND * len(pairs))]
        used: set[int] = set()
        for a, b in watched[rng.permutation(band)].tolist():
            if used.isdisjoint((a, b)):
                used |= {a, b}
                yield a, b


class Category:
    """Are they the same?"""

    kind: Literal["ordered", "category"] = "category"
    chance, yes, no = 0.5, SAME, DIFFERENT

    def fit(
        self, design: Design, judgements: Judgements, start: CategoryFit | None, ends: object
    ) -> CategoryFit:
        return fit_category(design, judgements, start)

    def probability(self, fit: CategoryFit, pairs: np.ndarray) -> np.ndarray:
        """Were both answers equally common."""
        return fit.choice.same(distances(fit.design.values @ fit.weights, pairs))

    def as_pairs(self, judgements: Judgements, whole: Judgements | None = None) -> Judgements:
        """Where nobody said `different`, random pairs of the images stand in for that."""
        paired = _labels_as_pairs(judgements)
        if whole is None or not lacks_different(whole):
            return paired
        images = np.random.default_rng(0).permutation(np.unique(judgements.images))
        return paired.with_pairs(ring(images), DIFFERENT)

    def signal(self, codes: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        return -distances(codes, pairs)

    def credit(self, signal: np.ndarray, yes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The codes must put pairs called same closer than those called different. With one
        answer alone there is nothing to compare, and the credit is NaN.
        """
        both = 0 < yes.sum() < len(yes)
        return closer(-signal, yes) if both else np.full(len(yes), np.nan), yes

    def choose(self, fit: CategoryFit, open_: np.ndarray) -> _Categories:
        return _Categories(fit)


CATEGORY = Category()
