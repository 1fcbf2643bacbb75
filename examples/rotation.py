"""Theorem 2: supervision that makes a factor consistent need not make it restrictive.

The data are an angle s1 and a point (s2, s3) of the unit disc. The generator turns the disc by z1.
A turned disc looks the same, so no label, share pair or ranking of s1 can tell it from the oracle.

    python examples/rotation.py [PICTURE.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from weak_disentangle import score_consistency


def sample(rng, count):
    """(count, 3): a uniform angle, and a uniform point of the disc."""
    angle, bearing = rng.uniform(0, 2 * np.pi, (2, count))
    radius = np.sqrt(rng.random(count))
    return np.stack([angle, radius * np.cos(bearing), radius * np.sin(bearing)], axis=1)


def generate(z):
    """(n, 3) -> (n, 3). The oracle's generator and encoder are both the identity."""
    cos, sin = np.cos(z[:, 0]), np.sin(z[:, 0])
    return np.stack([z[:, 0], cos * z[:, 1] - sin * z[:, 2], sin * z[:, 1] + cos * z[:, 2]], axis=1)


def consistency(fixed, rng, count=100_000):
    """c(fixed), for [0] or [1, 2]: these are independent, so resampling is a fresh draw."""
    z, resampled = sample(rng, count), sample(rng, count)
    resampled[:, fixed] = z[:, fixed]
    both = np.concatenate([z, resampled])
    return score_consistency(generate(both)[:, fixed], shared=both[:, fixed])


def draw(axes, z, angle):
    x = generate(np.column_stack([np.full(len(z), np.radians(angle)), z[:, 1:]]))
    halves = np.where(z[1:, 1] > 0, "#0072B2", "#E69F00")
    axes.scatter(*x[1:, 1:].T, c=halves, s=6, marker="s", linewidths=0, antialiased=False)
    axes.plot(*x[0, 1:], marker="*", markersize=18, color="black", markeredgecolor="white")
    axes.set(title=f"$z_1$ = {angle}°", xlabel="$s_2$", aspect=1, xticks=[], yticks=[])


def main(picture="rotation.png"):
    rng = np.random.default_rng(0)
    c, r = consistency([0], rng), consistency([1, 2], rng)
    for name, score in (("c", c), ("r", r)):
        print(f"{name}(s1) = {score['value']:z.3f} ({score['low']:z.3f} to {score['high']:z.3f})")

    figure = Figure(figsize=(9, 3), layout="constrained")
    panels, z = figure.subplots(1, 4), sample(rng, 900)
    z[0, 1:] = 0.7, 0
    for axes, angle in zip(panels, (0, 60, 120, 180), strict=True):
        draw(axes, z, angle)
    panels[0].set_ylabel("$s_3$")
    figure.suptitle(
        f"The disc stays uniform, but each fixed $(z_2, z_3)$ moves with $z_1$: "
        f"c = {c['value']:z.2f}, r = {r['value']:z.2f}"
    )
    figure.savefig(picture, dpi=90)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
