"""How far reconstructions lie from their originals, and one sample from another."""

import numpy as np

from weak_disentangle.scores.score import Score, margin, score


def mean_squared_error(rebuilt: np.ndarray, true: np.ndarray) -> Score:
    """The mean per coordinate, of (n, ...) arrays. Chance is what the best constant would get."""
    errors = np.square(_flat(rebuilt) - _flat(true)).mean(axis=1)
    half = margin(errors) if len(errors) > 1 else None
    return _around(errors.mean(), half, chance=_flat(true).var(axis=0).mean())


def energy_distance(first: np.ndarray, second: np.ndarray) -> Score:
    """2 E‖a - b‖ - E‖a - a'‖ - E‖b - b'‖ between two samples, (n, ...) and (m, ...).

    It is 0 only where the two are equal (Székely and Rizzo). The ceiling is what a sample of
    `second`'s own distribution would get, on average, in the place of `first`.
    """
    from sklearn.metrics import euclidean_distances  # Slow to import.

    a, b = _flat(first), _flat(second)
    across, within_a, within_b = (euclidean_distances(*pair) for pair in ((a, b), (a, a), (b, b)))
    # Each point's part in the statistic, whose spread gives the interval.
    parts = across.mean(axis=1) - within_a.mean(axis=1), across.mean(axis=0) - within_b.mean(axis=0)
    value = max(parts[0].mean() + parts[1].mean(), 0)
    if min(len(a), len(b)) < 2:
        return score(value)
    floor = within_b.sum() / (len(b) * (len(b) - 1)) * (1 / len(a) + 1 / len(b))
    return _around(value, 2 * np.hypot(margin(parts[0]), margin(parts[1])), ceiling=floor)


def _flat(x: np.ndarray) -> np.ndarray:
    return x.reshape(len(x), -1).astype(np.float64)


def _around(value: float, half: float | None, **marks: float) -> Score:
    interval = () if half is None else (max(value - half, 0), value + half)
    return score(value, *interval, **marks)
