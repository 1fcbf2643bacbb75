"""Which rows an accuracy is taken on."""

import numpy as np

from weak_disentangle.judgements.judgements import Judgements
from weak_disentangle.probe import validation, wording
from weak_disentangle.probe.orders import IMPLIED
from weak_disentangle.probe.questions.base import JudgedFactor

FEWEST_AT_RANDOM = 30  # With fewer, the accuracy is also taken on pairs that the page chose.


def testable(factor: JudgedFactor) -> tuple[Judgements, list[str]]:
    """First answers that stand for random pairs, and what the verdict should say of them."""
    rows = factor.judgements.as_first()
    if (implied := rows.asked == IMPLIED).any():
        return rows.take(implied), [wording.IMPLIED]
    if rows.at_random.all():
        return rows, []
    # Pairs that were chosen for being hard would understate the accuracy.
    drawn, blind = rows.take(rows.at_random), np.zeros((rows.images.max() + 1, 1))
    trials = validation.try_codes(factor, [(blind, drawn)], np.arange(len(blind)))
    if validation.balanced_count(trials) >= FEWEST_AT_RANDOM:
        return drawn, [wording.at_random(len(drawn.pairs))]
    return rows, [wording.MOSTLY_CHOSEN]
