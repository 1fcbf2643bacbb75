"""Figure 22: without zig-zag connectedness, R(z1) and R(z2) do not give R(z1+z2).

(z1, z2) is uniform on the coloured cells, and z3 is a coin. The generator copies z, but flips z3
on the orange cells. That keeps R(z1) and R(z2) only if no step in z1 or z2 alone changes colour.

    python examples/zigzag.py [PICTURE.png]
"""

import sys

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from weak_disentangle import guarantees, score_consistency

SUPPORTS = [  # Rows are z2, from the top; "b" is blue and "o" orange. Then a path to draw.
    ("...bb ..bbb .bbb. bbb.. bb...", [(0, 0), (0, 1), (2, 1), (2, 3), (4, 3), (4, 4)]),
    ("...bb ...bb ..... bb..b bb...", [(0, 0), (0, 1), (4, 1), (4, 4)]),
    ("...oo ...oo ..... bb... bb...", []),
    ("..ooo ..ooo ..ooo bb... bb...", []),
]


def cells(support):
    """[z2, z1]: 0 outside the support, 1 for blue, 2 for orange."""
    return np.array([[".bo".index(cell) for cell in row] for row in support.split()[::-1]])


def model(support):
    """The latents (n, 3), all equally likely, and the factors (n, 3) generated from them."""
    grid = cells(support)
    z = np.array([(z1, z2, z3) for z2, z1 in np.argwhere(grid) for z3 in (0, 1)])
    flipped = grid[z[:, 1], z[:, 0]] == 2
    return z, np.column_stack([z[:, :2], z[:, 2] ^ flipped])


def restrictiveness(support, changed):
    """r(changed), exactly: the consistency of the other latents."""
    z, factors = model(support)
    fixed = [i for i in range(3) if i not in changed]
    return score_consistency(factors[:, fixed], shared=z[:, fixed], exact=True)["value"]


def is_connected(support):
    answer = guarantees(["z1", "z2", "z3"], change="z1/z2", table=model(support)[0])
    return all(check["connected"] for check in answer.to_dict()["zigzag"])


def main(picture="zigzag.png"):
    figure = Figure(figsize=(9, 3.1), layout="constrained")
    panels, colours = figure.subplots(1, 4), ListedColormap(["white", "#56B4E9", "#E69F00"])
    for axes, (support, path) in zip(panels, SUPPORTS, strict=True):
        one, two, both = (restrictiveness(support, changed) for changed in ([0], [1], [0, 1]))
        verdict = "Connected" if is_connected(support) else "Not connected"
        lines = [verdict, f"r(z1) = {one:z.2f}, r(z2) = {two:z.2f}", f"r(z1+z2) = {both:z.2f}"]
        print("; ".join(lines))
        axes.imshow(cells(support), colours, vmin=0, vmax=2, origin="lower")
        axes.plot(*zip(*path, strict=True), marker="o", color="black")
        axes.set(xlabel="$z_1$", xticks=[], yticks=[])
        axes.set_title("\n".join(lines), fontsize=11)
    panels[0].set_ylabel("$z_2$")
    figure.savefig(picture, dpi=90)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
