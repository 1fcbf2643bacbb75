"""Consistency when two factors are correlated: the scene's scale and orientation.

python benchmarks/correlated.py 0.9 --config=share:factor=all --config.method=guided

It trains on 40,000 images with that correlation. Then it scores on them, and on the whole scene,
where a code that leans on the other factor can no longer hide behind it.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import special

import weak_disentangle as wd

IMAGES, SCALE, ORIENTATION = 40_000, 3, 5


def main(correlation: str, *flags: str) -> None:
    scene, rho = wd.load_dataset("scene", 16), float(correlation)
    normal = np.random.default_rng(0).standard_normal((IMAGES, len(scene.sizes)))
    normal[:, ORIENTATION] = rho * normal[:, SCALE] + (1 - rho**2) ** 0.5 * normal[:, ORIENTATION]
    classes = (special.ndtr(normal) * scene.sizes).astype(int)  # A Gaussian copula.
    rows = np.ravel_multi_index(tuple(classes.T), scene.sizes)
    images = np.uint8(np.round(255 * scene.images.read(rows)))
    with tempfile.TemporaryDirectory() as name:
        data, workdir = Path(name) / "correlated.npz", Path(name) / "run"
        np.savez(data, images=images, factors=classes, factor_names=scene.factor_names)
        train = [sys.executable, "-m", "weak_disentangle", "train", f"--config.data={data}"]
        train += [f"--workdir={workdir}", "--config.model.nuisance_latents=0", "--json", *flags]
        scores = json.loads(subprocess.run(train, check=True, stdout=subprocess.PIPE).stdout)
        for model, own in zip(wd.load(workdir).models, scores["models"], strict=True):
            whole = wd.score_encoder(model.encode, scene, align="order", metrics="none")
            print(rho, model.id, model.settings)
            for where, found in (("its own data", own), ("the whole scene", whole)):
                c = [found["consistency"][i]["value"] for i in (SCALE, ORIENTATION)]
                print(f"  on {where}: c(scale) {c[0]:.3f}, c(orientation) {c[1]:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
