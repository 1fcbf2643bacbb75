"""Whether a run's scores have settled."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

Trend = Literal["improving", "falling", "wandering", "stalled", "settled"]
FEWEST_CHECKPOINTS = 3
_LEAST_CHANGE = 0.02  # Of a score, from one end of the window to the other.
_MOST_SCATTER = 0.04  # Any one score's deviation from a straight line.


def trend(scores: Mapping[int, Sequence[float]], least_window: int = 0) -> Trend | None:
    """How the mean and the lowest of some scores went lately. None if it is too early to say.

    Args:
      scores: by step, those that training should raise.
      least_window: in steps. The window is otherwise the last third of training, so that a slow
        rise late in a long run does not pass for a plateau.
    """
    steps = sorted(step for step in scores if step)
    if not steps:
        return None
    start = steps[-1] - max(least_window, steps[-1] / 3)
    first = min(int(np.searchsorted(steps, start, "right")) - 1, len(steps) - FEWEST_CHECKPOINTS)
    if first < 0:
        return None
    x = np.array(steps[first:], float)
    x = (x - x[0]) / (x[-1] - x[0])
    each = np.array([scores[step] for step in steps[first:]], float)
    y = np.column_stack([each.mean(axis=1), each.min(axis=1), each])
    change, level = np.polyfit(x, y, 1)
    if (y - level - np.outer(x, change)).std(axis=0).max() > _MOST_SCATTER:
        return "improving" if change[0] > 2 * _MOST_SCATTER else "wandering"
    if np.abs(change[:2]).max() > _LEAST_CHANGE:
        return "improving" if change[:2].max() > _LEAST_CHANGE else "falling"
    return "settled"
