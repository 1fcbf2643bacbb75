"""Whether a run's scores have settled."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

Trend = Literal["improving", "falling", "wandering", "stalled", "settled"]
FEWEST_CHECKPOINTS = 3
_LEAST_CHANGE = 0.02  # Of a score, from one end of the window to the other.
_MOST_SCATTER = 0.03  # Its deviation from a straight line.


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
    y = np.array([[np.mean(scores[step]), np.min(scores[step])] for step in steps[first:]])
    change, level = np.polyfit(x, y, 1)
    if np.abs(change).max() > _LEAST_CHANGE:
        return "improving" if change.max() > _LEAST_CHANGE else "falling"
    scatter = (y - level - np.outer(x, change)).std(axis=0)
    return "wandering" if scatter.max() > _MOST_SCATTER else "settled"
