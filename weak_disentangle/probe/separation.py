"""What else a code follows: the other factors, and the columns of the table of images.

Everything here is measured on a factor's held-out judgements, by fits that saw none of their
images.
"""

from typing import NamedTuple

import numpy as np

from weak_disentangle.io.text import is_filled
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe import ignoring, validation
from weak_disentangle.probe.basis import Design
from weak_disentangle.probe.record import ColumnCheck
from weak_disentangle.probe.validation import CrossValidation, Trials, mean_and_error
from weak_disentangle.scores.score import Score, undefined

SURE = 2.5  # Standard errors. Folds share their data, so this is a test at about 3%.
EXCESS = 0.08  # A correlation with a column, beyond what the judgements account for, that matters.
SLIGHT = 0.04  # The same, where the features plainly show the column.
CONFOUNDED = 0.62  # The share of a factor's variance that an ignored column can hardly be cut from.


class Preference(NamedTuple):
    value: float
    error: float


NOTHING = Preference(0.0, np.inf)


def accuracy_of(found: CrossValidation, j: int) -> Score:
    """Of factor j's code, on the tested factor's judgements."""
    if not found.folds or j not in found.folds[0].weights:
        return undefined("the two codes hardly correlate, and there are too many to test each")
    restricted = [found.joint.restricted(j, fold.weights) for fold in found.folds]
    return validation.accuracy(
        found.trials(restricted if j == found.k else _aimed(found, restricted))
    )


def preference(found: CrossValidation, j: int) -> Preference:
    """How far the tested factor's judgements side with its own code against factor j's.

    They are regressed on the two codes' sum and difference, and this is the second slope over the
    first. For one factor under two names, the better code wins on both factors' judgements, so
    the two preferences cancel. To ask only whether one code adds to the other would be no test,
    since two noisy copies do.
    """
    if not found.folds or j not in found.folds[0].weights:
        return NOTHING
    own = found.trials(fold.weights[found.k] for fold in found.folds)
    other = found.trials(_aimed(found, [fold.weights[j] for fold in found.folds]))
    a, b = _standard(own.signal), _standard(other.signal)
    b = -b if a @ b < 0 else b
    if validation.balanced_count(own) < validation.FEWEST or np.std(a - b) < 1e-3:
        return NOTHING
    (both, apart), influence = _regress(own, np.c_[a + b, a - b])
    if both <= 0:
        return NOTHING
    error = mean_and_error(own.groups, (influence[:, 1] - apart / both * influence[:, 0]) / both)[1]
    return Preference(float(apart / both), error)


def told_apart(first: Preference, second: Preference) -> float:
    """The z score of two factors' preferences for their own codes."""
    return float((first.value + second.value) / np.hypot(first.error, second.error))


def check_columns(found: CrossValidation, table: ImageTable) -> list[ColumnCheck]:
    """How the code and the judgements follow each column that varies, but the specimens'."""
    trials, joint = found.trials(), found.joint
    if validation.balanced_count(trials) < validation.FEWEST or not trials.signal.std():
        return []
    fit, checks = joint.fits[found.k], list[ColumnCheck]()
    codes = joint.design.values @ joint.weights[found.k]
    code, answers = _standard(trials.signal), _standard(trials.yes)
    for name, column in table.columns.items():
        predicted = _predicted(column, codes)
        if name == table.specimen or predicted is None:
            continue
        through = _standard(found.trials_of(predicted for _ in found.folds).signal)
        (of_code, of_answers, fidelity), influence = _correlations(
            (code, through), (answers, through), (answers, code)
        )
        # A code that follows only its factor meets the column through that factor, and so less
        # than the factor does: by the code's reliability. The judges' own noise cancels in `ratio`.
        reliability, ratio = fit.reliability, of_answers / max(fidelity, 0.05)
        expected = float(np.clip(reliability * ratio, -1, 1))
        changes = influence @ [
            1,
            -reliability / max(fidelity, 0.05),
            expected / max(fidelity, 0.05),
        ]
        excess, error = of_code - expected, mean_and_error(trials.groups, changes)[1]
        suspect = name not in table.ignore and ratio < 1 and of_code > 0.25
        follows = suspect and excess > max(EXCESS, SURE * error)
        if suspect and not follows and (1 - reliability) * of_code > SLIGHT:
            # A few hundred judgements leave that in doubt. But if the features show the column
            # better than the factor could account for, the fit has used it as a clue to the factor.
            with_factor = (expected + 1.5 * error) / np.sqrt(reliability)
            if follows := _visibility(joint.design, predicted[:, 0], found.groups) > with_factor:
                expected = min(expected, float(reliability * of_code))
        ignored, inseparable = name in table.ignore, False
        if ignored:
            inseparable = not _adds_to(found, trials, table, name)
        checks.append(
            {
                "column": name,
                "ignored": ignored,
                "code": max(float(of_code), 0.0),
                "expected": max(expected, 0.0),
                "follows": bool(follows),
                "inseparable": inseparable,
            }
        )
    return checks


def _visibility(design: Design, values: np.ndarray, groups: np.ndarray) -> float:
    """The correlation of `values` (N,) with what the features predict of them for unseen groups."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(values))[:1000]
    z, targets, predicted = design.values[rows], _standard(values[rows]), np.zeros(len(rows))
    kernel, fold_of = z @ z.T, rng.permutation(groups.max() + 1)[groups[rows]] % 4
    for test in (fold_of == fold for fold in range(4)):
        seen = kernel[np.ix_(~test, ~test)] + ignoring.RIDGE * len(rows) * np.eye(np.sum(~test))
        predicted[test] = kernel[np.ix_(test, ~test)] @ np.linalg.solve(seen, targets[~test])
    return float(np.mean(_standard(predicted) * targets))


def _adds_to(found: CrossValidation, trials: Trials, table: ImageTable, name: str) -> bool:
    """False if a column accounts for the judgements, and the code adds nothing to it."""
    question, covariates = (
        found.joint.factors[found.k].question,
        ignoring.covariates(table, (name,)),
    )
    gaps = covariates[trials.pairs[:, 0]] - covariates[trials.pairs[:, 1]]
    if question.kind == "category":
        gaps = np.linalg.norm(gaps, axis=1, keepdims=True)
    gaps, answers = gaps - gaps.mean(axis=0), _standard(trials.yes)
    slopes, _, rank, _ = np.linalg.lstsq(gaps, np.c_[answers, trials.signal], rcond=1e-4)
    explained, rest = (gaps @ slopes[:, 0]).var(), trials.signal - gaps @ slopes[:, 1]
    if explained < 0.15 + 2 * rank / len(answers):  # So many covariates would fit that by chance.
        return True
    value, error = mean_and_error(trials.groups, _standard(rest) * (answers - gaps @ slopes[:, 0]))
    return value > SURE * error


def _aimed(found: CrossValidation, weights: list[np.ndarray]) -> list[np.ndarray]:
    """Another factor's weights in each fold. A category's codes have no high end, so they are
    turned to come as near as they can to the tested factor's.
    """
    joint = found.joint
    if weights[0].shape[1] == 1:
        return weights
    aimed = []
    for theirs, fold in zip(weights, found.folds, strict=True):
        codes, targets = joint.sample @ theirs, joint.sample @ fold.weights[found.k]
        aimed.append(theirs @ np.linalg.lstsq(codes, targets, rcond=1e-4)[0])
    return aimed


def _predicted(column: np.ndarray, codes: np.ndarray) -> np.ndarray | None:
    """(N, d) what a column alone says of each image's codes. None if it says nothing."""
    known, codes = is_filled(column), codes - codes.mean(axis=0)
    if len(np.unique(column[known])) < 2:
        return None
    if not ignoring.has_classes(column):
        values = np.where(known, column - column[known].mean(), 0)[:, None]
        return values * (values.T @ codes) / np.sum(values**2)
    classes = np.unique(column, return_inverse=True)[1]
    counts = np.bincount(classes)[classes, None]
    sums = np.stack([np.bincount(classes, code) for code in codes.T], axis=1)[classes]
    # An image's own code is left out, or a column of ids would predict every code.
    return np.where(known[:, None], (sums - codes) / counts, 0) if counts.max() > 1 else None


def _standard(values: np.ndarray) -> np.ndarray:
    values = values.astype(float)
    return (values - values.mean()) / (values.std() or 1) if len(values) else values


def _regress(trials: Trials, signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes (m,) of the answers on centred `signals` (T, m), and each pair's influence."""
    answers = _standard(trials.yes)
    inverse = np.linalg.pinv(signals.T @ signals / len(signals))
    slopes = inverse @ signals.T @ answers / len(signals)
    return slopes, (signals * (answers - signals @ slopes)[:, None]) @ inverse


def _correlations(*pairs: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """(m,) those of pairs of standardised columns, and (T, m) each row's influence on them."""
    a, b = (np.stack(side, axis=1) for side in zip(*pairs, strict=True))
    values = np.mean(a * b, axis=0)
    return values, a * b - values / 2 * (a**2 + b**2)
