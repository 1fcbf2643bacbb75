"""Writes the tiny run folders of release b2f97c7, and what it computes from them, as an archive.

    git worktree add /tmp/release b2f97c7
    cd /tmp/release && PYTHONPATH=. python PATH/TO/make_b2f97c7.py PATH/TO/b2f97c7.tar.xz

An archive is made once, by the release that it pins, and never again.
"""

import json
import os
import runpy
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import weak_disentangle as wd

TINY = {"image_size": 8, "batch_size": 8, "steps": 10, "checkpoint_every": 10, "log_every": 5}
RUNS = {
    "gan": ("rank:factor=3", {}),
    "guided_csv": ("mixed", {"method": "guided", "data": "own/pairs.csv", "optimizer.average": 0}),
    "vae": ("change", {"method": "gvae", "optimizer.average": 0}),
    "plugin": ("rank", {"method": "linear_ranker"}),
    "joint": ("joint_matching", {}),
}


def write_own_data(folder):
    """Discs of some size and colour, with repeated votes, ties and images that no row names."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[-1:1:12j, -1:1:12j]
    size, colour = rng.integers(5, size=80), rng.integers(3, size=80)
    (folder / "images").mkdir(parents=True)
    for i in range(80):
        image = np.full((12, 12, 3), rng.integers(60), np.uint8)
        image[np.hypot(x, y) < 0.3 + 0.15 * size[i], colour[i]] = 255
        Image.fromarray(image).save(folder / f"images/{i}.png")
    rows = ["a,b,relation,factor"]
    for a, b in (rng.choice(75, 2, replace=False) for _ in range(400)):
        pair = f"images/{a}.png,images/{b}.png"
        rows.append(f"{pair},{('equal', 'greater', 'less')[np.sign(size[a] - size[b])]},size")
        rows += [f"{pair},share,colour"] if colour[a] == colour[b] else []
    (folder / "pairs.csv").write_text("\n".join(rows) + "\n")


def main(archive):
    release, archive = Path.cwd(), Path(archive).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for folder in ("configs", "examples"):  # Users have copies of these.
            shutil.copytree(release / folder, folder, ignore=shutil.ignore_patterns("__*"))
        runpy.run_path("examples/own_method.py")
        write_own_data(Path("own"))
        expected = {}
        for name, (config, overrides) in RUNS.items():
            run = wd.train(config, TINY | overrides, workdir=f"runs/{name}", quiet=True)
            images = np.random.default_rng(0).random((4, *run.image_shape), np.float32)
            shutil.copytree(run.workdir, "resumed")
            longer = wd.train(config, TINY | overrides | {"steps": 12}, workdir="resumed")
            expected[name] = {
                "config": config,
                "overrides": TINY | overrides,
                "codes": run.model().encode(images).tolist(),
                "codes_at_step_12": longer.model().encode(images).tolist(),
                "scores": run.scores,
            }
            shutil.rmtree("resumed")
        Path("expected.json").write_text(json.dumps(expected))
        with tarfile.open(archive, "w:xz") as packed:
            for path in sorted(Path().iterdir()):
                packed.add(path)


if __name__ == "__main__":
    main(sys.argv[1])
