"""The paper's two scores on photographs, from held-out pairs that match in some factors.

    c(k) = 1 - E|code_k(a) - code_k(b)|^2 over pairs that share k, / the same over any two images
    r(k) = 1 - the same of all other codes, over pairs that share every other factor

A judge's "same" is a match. So is a change pair, and so are two equal labels.
"""

import numpy as np

from weak_disentangle.judgements.judgements import DIFFERENT, SAME
from weak_disentangle.probe import validation
from weak_disentangle.probe.questions.base import ring
from weak_disentangle.probe.validation import CrossValidation, Tested
from weak_disentangle.scores.score import Score, score, undefined


def consistency(found: CrossValidation) -> Score:
    """A tie in a ranking counts as a match, so c is as strict as the judges' ties are close."""
    pairs = [
        np.concatenate(
            [
                fold.rows.pairs[fold.rows.answers == SAME],
                _alike(fold.rows.labelled, fold.rows.labels[:, None]),
            ]
        )
        for fold in found.folds
    ]
    return _score(found, [found.k], pairs, "too few held-out pairs share it")


def restrictiveness(found: CrossValidation) -> Score:
    others = [j for j in range(len(found.joint.factors)) if j != found.k]
    if not others or any(not fold.weights.keys() >= set(others) for fold in found.folds):
        return undefined("there is no other factor" if not others else "there are too many factors")
    pairs = [_changing_only(found, fold, others) for fold in found.folds]
    return _score(found, others, pairs, "too few held-out pairs share every other factor")


def _changing_only(found: CrossValidation, fold: Tested, others: list[int]) -> np.ndarray:
    """(n, 2) the fold's pairs that are known to share all the `others`."""
    rows, count = fold.rows, len(found.groups)
    changed = rows.images[rows.matched & (rows.relations == DIFFERENT)]
    classes = np.full((count, len(others)), -1)
    for i, other in enumerate(found.joint.factors[j].judgements for j in others):
        shared = other.images[other.matched & (other.relations == SAME)]
        changed = changed[np.isin(changed @ [count, 1], shared @ np.array([count, 1]))]
        classes[other.labelled, i] = other.labels
    labelled = rows.labelled[(classes[rows.labelled] >= 0).all(axis=1)]
    return np.concatenate([changed, _alike(labelled, classes[labelled])])


def _alike(images: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(n, 2) pairs of `images` whose rows of `classes` are equal."""
    links = ring(np.lexsort([np.random.default_rng(0).random(len(images)), *classes.T]))
    return images[links[(classes[links[:, 0]] == classes[links[:, 1]]).all(axis=1)]]


def _score(found: CrossValidation, factors: list[int], pairs: list[np.ndarray], why: str) -> Score:
    joint, moved = found.joint, []
    if sum(map(len, pairs)) < validation.FEWEST:
        return undefined(why)
    for fold, (a, b) in zip(found.folds, (each.T for each in pairs), strict=True):
        weights = [joint.restricted(j, fold.weights) for j in factors]
        # Each factor counts alike, however many codes it has.
        units = [np.sqrt((joint.sample @ w).var(axis=0).sum()) or 1 for w in weights]
        scaled = np.hstack([w / unit for w, unit in zip(weights, units, strict=True)])
        gaps = (joint.design.values[a] - joint.design.values[b]) @ scaled
        moved.append(np.square(gaps).sum(axis=1) / (2 * len(factors)))
    mean, error = validation.mean_and_error(
        found.groups[np.concatenate(pairs)], np.concatenate(moved)
    )
    # On the scale of logarithms, since a mean of squares is skewed.
    spread = np.exp(1.96 * error / mean) if mean > 0 else 1
    return score(1 - mean, 1 - mean * spread, 1 - mean / spread, chance=0, ceiling=1)
