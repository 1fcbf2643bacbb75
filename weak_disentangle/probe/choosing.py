"""Which pairs to ask about: those that teach most, and a share of others that test the model."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np

from weak_disentangle.probe.joint import JointFit
from weak_disentangle.probe.questions.base import Chooser, Pair

# The share of questions drawn at random: only these count in the accuracy. A shared factor needs
# more, since it is tested on its rarer answer, and gains less from the choice.
RANDOM = {"rank": 0.2, "share": 0.5}
REPEATS = 0.04  # The share that are asked again, to measure agreement.
WARM_UP = 10  # A factor's first questions are random: they show the judge its range.
WATCHED = 800  # Images whose uncertainty stands for that of all...
CANDIDATES = 400  # ...and those among them that pairs are made of,
ROUND = 16  # for this many pairs. Then others are drawn.
ALIKE = 0.8  # The share of rounds whose pairs are alike in the ignored columns,
SEPARATING = 0.5  # and of those that would separate two factors which are not told apart.
ENTANGLED = 0.5  # The correlation of two codes from which that is in doubt.

Wanted = Callable[[np.ndarray], np.ndarray]  # (n,) images -> (n, n) bool: the pairs wanted.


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
    chooser: Chooser,
    images: np.ndarray,
    asked: np.ndarray,
    rng: np.random.Generator,
    alike: Wanted | None = None,
    apart: Wanted | None = None,
) -> Iterator[Pair]:
    """Pairs of `images` (n,) that are not among `asked` (m, 2), best first."""
    spent = asked.tolist()
    while True:
        watched = rng.permutation(images)[:WATCHED]
        places = {image: i for i, image in enumerate(watched[:CANDIDATES].tolist())}
        allowed = np.triu(np.ones((len(places),) * 2, bool), 1)
        for a, b in spent:
            if a in places and b in places:
                allowed[places[a], places[b]] = allowed[places[b], places[a]] = False
        if not allowed.any():
            return
        for prefer, share in ((alike, ALIKE), (apart, SEPARATING)):
            if prefer and rng.random() < share:
                wanted = allowed & prefer(watched[:CANDIDATES])
                allowed = wanted if wanted.any() else allowed
        for pair in itertools.islice(chooser.best(watched, np.argwhere(allowed), rng), ROUND):
            spent.append(pair)
            yield pair


def separating(joint: JointFit, k: int) -> Wanted | None:
    """Pairs that factor k's code and its nearest rival's put furthest from each other, if there
    is such a rival. The chooser then takes those among them whose answer is least certain: to ask
    only where the codes disagree most would confirm their own errors.
    """
    ordered = [j for j, factor in enumerate(joint.factors) if factor.question.kind == "ordered"]
    if k not in ordered or len(ordered) < 2:
        return None
    codes = joint.design.values @ np.hstack([joint.fits[j].weights for j in ordered])
    codes = (codes - codes.mean(axis=0)) / np.maximum(codes.std(axis=0), 1e-12)
    correlations = codes.T @ codes[:, ordered.index(k)] / len(codes)
    correlations[ordered.index(k)] = 0
    if abs(correlations[rival := np.abs(correlations).argmax()]) < ENTANGLED:
        return None
    unshared = codes[:, rival] - correlations[rival] * codes[:, ordered.index(k)]

    def prefer(images: np.ndarray) -> np.ndarray:
        gaps = np.abs(unshared[images, None] - unshared[images])
        return gaps >= np.quantile(gaps, 0.8)

    return prefer
