"""Which pairs to ask about: those that teach most, and a share of others that test the model."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from weak_disentangle.probe.questions.base import Chooser, Pair

# The share of questions drawn at random: only these count in the accuracy. A shared factor needs
# more, since it is tested on its rarer answer, and gains less from the choice.
RANDOM = {"rank": 0.2, "share": 0.5}
REPEATS = 0.04  # The share that are asked again, to measure agreement.
WARM_UP = 10  # A factor's first questions are random: they show the judge its range.
WATCHED = 800  # Images whose uncertainty stands for that of all...
CANDIDATES = 400  # ...and those among them that pairs are made of,
ROUND = 16  # for this many pairs. Then others are drawn.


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
    chooser: Chooser, images: np.ndarray, asked: np.ndarray, rng: np.random.Generator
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
        for pair in itertools.islice(chooser.best(watched, np.argwhere(allowed), rng), ROUND):
            spent.append(pair)
            yield pair
