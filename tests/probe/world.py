"""Features with known factors in them, and judges of those."""

import dataclasses

import numpy as np

from weak_disentangle.backbones.blocks import Block
from weak_disentangle.judgements.judgements import DIFFERENT, GREATER, LABEL, LESS, SAME, Judgements
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe import verdict
from weak_disentangle.probe.basis import Basis
from weak_disentangle.probe.joint import JointFit
from weak_disentangle.probe.lookalikes import Groupings
from weak_disentangle.probe.questions.base import JudgedFactor
from weak_disentangle.probe.questions.category import CATEGORY
from weak_disentangle.probe.questions.ordered import ORDERED

COUNT, JUDGED = 500, 350  # The images from JUDGED on are unseen.
BLOCKS = (
    Block("class_1", 24, 1, "class"),
    Block("class_2", 24, 2, "class"),
    Block("pixels", 16, 0, "pixels"),
)

_rng = np.random.default_rng(0)
SIZE, LIGHT = _rng.standard_normal((2, COUNT))
KIND = _rng.integers(6, size=COUNT)
FEATURES = _rng.standard_normal((COUNT, 64)).astype(np.float32)
FEATURES[:, 24:48] += 0.7 * SIZE[:, None] * _rng.standard_normal(24)
FEATURES[:, 24:48] += _rng.standard_normal((6, 24))[KIND]
FEATURES[:, 48:] += LIGHT[:, None] * _rng.standard_normal(16)  # In the pixels alone.
DESIGN = Basis.fit(FEATURES, BLOCKS).design(FEATURES)


def judged(ends, answers, ordered=True, name="size", **columns):
    rows = Judgements.of(ends, answers, [name], **columns)
    return JudgedFactor(name, ORDERED if ordered else CATEGORY, rows)


def changed(factor, **columns):
    return dataclasses.replace(factor, judgements=factor.judgements.replace(**columns))


def joined(*factors):
    rows = Judgements.join([factor.judgements for factor in factors])
    return dataclasses.replace(factors[0], judgements=rows)


def pairs(count, rng, images=JUDGED):
    first = rng.integers(images, size=count)
    return np.stack([first, (first + rng.integers(1, images, size=count)) % images], axis=1)


def ranks(truth, count, seed=0, wrong=0.0, images=JUDGED):
    """The first `wrong` of the answers are reversed."""
    ends = pairs(count, np.random.default_rng(seed), images)
    greater = (truth[ends[:, 0]] > truth[ends[:, 1]]) ^ (np.arange(count) < wrong * count)
    return judged(ends, np.where(greater, GREATER, LESS), True)


def alike(truth, count, seed=0):
    """Random pairs, called same or different."""
    ends = pairs(count, np.random.default_rng(seed))
    return judged(ends, np.where(truth[ends[:, 0]] == truth[ends[:, 1]], SAME, DIFFERENT), False)


def shares(truth, count, seed=0, wrong=0):
    """Pairs called same, of which the first `wrong` are not."""
    asked = alike(truth, 12 * count, seed).judgements
    same, different = (asked.pairs[asked.answers == answer] for answer in (SAME, DIFFERENT))
    ends = np.concatenate([different[:wrong], same[: count - wrong]])
    return judged(ends, np.full(len(ends), SAME), False)


def labels(values, ordered):
    return judged(
        np.repeat(np.arange(len(values)), 2),
        LABEL,
        ordered,
        classes=np.unique(values, return_inverse=True)[1],
    )


def verdict_of(*factors, design=DESIGN, table=None):
    table = table or ImageTable.unnamed(len(design.values))
    groupings = Groupings.of(design, table, np.arange(len(table)))
    return verdict.assess(JointFit(design, (), ()).refit(factors), table, groupings)


def correlation(fit, truth):
    """Of the first code with the truth, on the unseen images."""
    return np.corrcoef(DESIGN.values[JUDGED:] @ fit.weights[:, 0], truth[JUDGED:])[0, 1]
