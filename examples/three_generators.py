"""Figure 2: consistency and restrictiveness are different things.

Three generators draw the same 27 objects. In each, is the latent z1 the factor "size"?

    python examples/three_generators.py [PICTURE.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from weak_disentangle import score_consistency

LATENTS = np.indices((3, 3, 3)).reshape(3, -1).T  # (27, 3): every (z1, z2, z3).
GENERATORS = {  # From the latents to the (size, shape, colour) that the oracle would measure.
    "Disentangled": lambda z1, z2, z3: (z1, z2, z3),
    "Consistent only": lambda z1, z2, z3: (z1, (z2 + z1) % 3, (z3 + z1) % 3),
    "Restrictive only": lambda z1, z2, z3: ((z1 + z2) % 3, z2, z3),
}


def consistency(generator, fixed):
    """c(fixed), exactly: hold those latents, resample the rest, and watch those factors."""
    factors = np.stack(generator(*LATENTS.T), axis=1)
    return score_consistency(factors[:, fixed], shared=LATENTS[:, fixed], exact=True)["value"]


def scores(generator):
    """c(size), and r(size), which is the consistency of everything else."""
    return consistency(generator, [0]), consistency(generator, [1, 2])


def draw(axes, generator):
    rows = [(0, 0), (1, 2), (2, 1)]
    for y, (z2, z3) in enumerate(rows):
        for z1 in range(3):
            size, shape, colour = generator(z1, z2, z3)
            paint = ("#0072B2", "#E69F00", "#009E73")[colour]
            axes.plot(z1, y, marker="os^"[shape], markersize=10 + 12 * size, color=paint)
    axes.set_xticks(range(3), [f"$z_1$ = {z1}" for z1 in range(3)])
    axes.set_yticks(range(3), [f"$z_2, z_3$ = {z2}, {z3}" for z2, z3 in rows])
    axes.set(xlim=(-0.5, 2.5), ylim=(2.5, -0.5))
    axes.tick_params(length=0)


def main(picture="three_generators.png"):
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (name, generator) in zip(panels, GENERATORS.items(), strict=True):
        c, r = scores(generator)
        result = f"c(size) = {c:z.2f}, r(size) = {r:z.2f}"
        print(f"{name}: {result}")
        draw(axes, generator)
        axes.set_title(f"{name}\n{result}")
    figure.savefig(picture, dpi=90)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
