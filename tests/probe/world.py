"""Features with known factors in them, and judges of those."""

import numpy as np

from weak_disentangle.probe.basis import Basis
from weak_disentangle.probe.evidence import DIFFERENT, GREATER, LESS, SAME, Evidence

COUNT, JUDGED = 500, 350  # The images from JUDGED on are unseen.
BLOCKS = {"class_1": 24, "class_2": 24, "pixels": 16}

_rng = np.random.default_rng(0)
SIZE, LIGHT = _rng.standard_normal((2, COUNT))
KIND = _rng.integers(6, size=COUNT)
FEATURES = _rng.standard_normal((COUNT, sum(BLOCKS.values()))).astype(np.float32)
FEATURES[:, 24:48] += 0.7 * SIZE[:, None] * _rng.standard_normal(24)
FEATURES[:, 24:48] += _rng.standard_normal((6, 24))[KIND]
FEATURES[:, 48:] += LIGHT[:, None] * _rng.standard_normal(16)  # In the pixels alone.
DESIGN = Basis.fit(FEATURES, BLOCKS).design(FEATURES)
NO_PAIRS = np.zeros((0, 2), int), np.zeros(0, int)


def pairs(count, rng, images=JUDGED):
    first = rng.integers(images, size=count)
    return np.stack([first, (first + rng.integers(1, images, size=count)) % images], axis=1)


def ranks(truth, count, seed=0, wrong=0.0, images=JUDGED):
    """The first `wrong` of the answers are reversed."""
    ends = pairs(count, np.random.default_rng(seed), images)
    greater = (truth[ends[:, 0]] > truth[ends[:, 1]]) ^ (np.arange(count) < wrong * count)
    return Evidence(ends, np.where(greater, GREATER, LESS), True)


def alike(truth, count, seed=0):
    """Random pairs, called same or different."""
    ends = pairs(count, np.random.default_rng(seed))
    return Evidence(ends, np.where(truth[ends[:, 0]] == truth[ends[:, 1]], SAME, DIFFERENT), False)


def shares(truth, count, seed=0, wrong=0):
    """Pairs called same, of which the first `wrong` are not."""
    asked = alike(truth, 12 * count, seed)
    same, different = (asked.pairs[asked.answers == answer] for answer in (SAME, DIFFERENT))
    ends = np.concatenate([different[:wrong], same[: count - wrong]])
    return Evidence(ends, np.full(len(ends), SAME), False)


def labels(values, ordered):
    return Evidence(*NO_PAIRS, ordered, labelled=np.arange(len(values)), labels=values)


def correlation(fit, truth):
    """Of the first code with the truth, on the unseen images."""
    return np.corrcoef(DESIGN.values[JUDGED:] @ fit.weights[:, 0], truth[JUDGED:])[0, 1]
