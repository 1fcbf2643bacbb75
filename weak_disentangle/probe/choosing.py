"""Which pairs to ask about: those that teach most, and a share of others that test the model."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from weak_disentangle.probe.basis import Design
from weak_disentangle.probe.categories import CategoryFit, distances
from weak_disentangle.probe.evidence import DIFFERENT, SAME, Evidence
from weak_disentangle.probe.fitting import fit
from weak_disentangle.probe.ordered import OrderedFit

# The share of questions drawn at random: only these count in the accuracy. A shared factor needs
# more, since it is tested on its rarer answer, and gains less from the choice.
RANDOM = {"rank": 0.2, "share": 0.5}
REPEATS = 0.04  # The share that are asked again, to measure agreement.
WARM_UP = 10  # A factor's first questions are random: they show the judge its range.
WATCHED = 800  # Images whose uncertainty stands for that of all...
CANDIDATES = 400  # ...and those among them that pairs are made of,
ROUND = 16  # for this many pairs. Then others are drawn.
BAND = 0.25  # The share of all pairs that those of a shared factor are taken from.

Pair = tuple[int, int]


def how_to_ask(kind: str, answers: int, rng: np.random.Generator) -> str:
    """Whether the next question, after so many, is "chosen", "random" or a "repeat"."""
    luck = rng.random()
    if answers < WARM_UP or luck < RANDOM[kind]:
        return "random"
    return "repeat" if luck < RANDOM[kind] + REPEATS else "chosen"


def random_pairs(images: np.ndarray, rng: np.random.Generator) -> Iterator[Pair]:
    """Every pair of `images` (n,) once, in random order."""
    count, drawn = len(images) * (len(images) - 1) // 2, set[int]()
    while len(drawn) < count:
        if (k := int(rng.integers(count))) not in drawn:
            drawn.add(k)
            i = (1 + math.isqrt(1 + 8 * k)) // 2  # Pair k lies in row i of the lower triangle.
            yield int(images[i]), int(images[k - i * (i - 1) // 2])


def informative(
    design: Design,
    evidence: Evidence,
    images: np.ndarray,
    open_: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[Pair]:
    """New pairs of `images` (n,), best first, each allowing for those before it.

    `open_` (m, 2) are pairs that were asked and have no answer, yet or ever. They count as if they
    had one, so that neither two tabs nor a judge who skips get more of the same.
    """
    model = fit(design, evidence)
    chooser = (
        _Ranks(model, open_) if isinstance(model, OrderedFit) else _Categories(model, evidence)
    )
    spent = [*evidence.pairs.tolist(), *open_.tolist()]
    while True:
        watched = rng.permutation(images)[:WATCHED]
        places = {image: i for i, image in enumerate(watched[:CANDIDATES].tolist())}
        allowed = np.triu(np.ones((len(places),) * 2, bool), 1)
        for a, b in spent:
            if a in places and b in places:
                allowed[places[a], places[b]] = allowed[places[b], places[a]] = False
        if not allowed.any():
            return
        for pair in itertools.islice(chooser.best(watched, np.argwhere(allowed), rng), ROUND):
            spent.append(pair)
            yield pair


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
        self.model, self.covariance = model, model.covariance()  # (R, R), of the weights.
        for a, b in open_:
            self._expect(a, b)

    def best(self, watched: np.ndarray, pairs: np.ndarray, _: object) -> Iterator[Pair]:
        """`pairs` (C, 2) are places among the first of `watched`."""
        z, (a, b) = self.model.design.values[watched], pairs.T
        codes = z @ self.model.weights[:, 0]
        joint = z @ (self.covariance @ z[:CANDIDATES].T)  # (watched, candidates), of the codes.
        taken = np.zeros(len(pairs), bool)
        while not taken.all():
            variance = _of_differences(joint, a, b)
            reach = _of_differences(joint.T @ joint, a, b)  # Sum over images of Cov(code, d)^2.
            worth = reach * information(codes[a] - codes[b], variance, self.model.lapse)
            choice = np.argmax(np.where(taken, -1, worth))
            taken[choice] = True
            pair = int(watched[a[choice]]), int(watched[b[choice]])
            fall = z @ self._expect(*pair)
            joint -= np.outer(fall, fall[:CANDIDATES])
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


class _Categories:
    """Takes pairs from around the border between same and different, no image twice in a round.

    With many categories those are the closest pairs, which finds the rare "same". The band is wide:
    pairs right on the border, or the very closest, only confirm what the model believes.
    """

    def __init__(self, model: CategoryFit, evidence: Evidence) -> None:
        self.model = model
        fair = evidence.answers if evidence.scored is None else evidence.answers[evidence.scored]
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
