"""Why dSprites' shape and orientation are hard: take away one suspected cause at a time.

python benchmarks/dsprites_shape.py DSPRITES [--only=conv,hearts] [--config.seeds=3]

Each trial trains an encoder alone, by default on change pairs of every factor.
Further flags go to training.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import weak_disentangle as wd

SHAPE, HEART, X, Y = 0, 2, 3, 4
TWO = {"model.codes_per_factor": "shape=2,orientation=2"}
CIRCLE = {"model.codes_per_factor": "orientation=2"}
CONV = {"image_size": 32, "model.architecture": "conv"}
SHARE, LABEL = ({"supervision.change": "", f"supervision.{k}": "all"} for k in ("share", "label"))
GAIN = {"guided.gain": 30}
# name -> (the factors held fixed, config fields)
TRIALS = {
    "quick": ((), {}),
    "two_codes": ((), TWO),
    "32_pixels": ((), {"image_size": 32}),
    "gain": ((), {"image_size": 32} | GAIN),
    "centred": ((X, Y), {}),
    "centred_two_codes": ((X, Y), TWO),
    "hearts": ((SHAPE,), {}),
    "hearts_two_codes": ((SHAPE,), CIRCLE),
    "share": ((), SHARE),
    "label": ((), LABEL),
    "longer": ((), {"steps": 50_000}),
    "conv": ((), CONV),
    "conv_gain": ((), CONV | GAIN),
    "conv_gain_label": ((), CONV | GAIN | LABEL),
    "conv_gain_share_two_codes": ((), CONV | GAIN | SHARE | TWO),
}


def export(dataset, fixed: tuple[int, ...], path: Path) -> None:
    """Saves the images in which each fixed factor has one value: a heart, or the middle."""
    keep = np.ones(dataset.images.count, bool)
    for k in fixed:
        keep &= dataset.factors[:, k] == (HEART if k == SHAPE else dataset.sizes[k] // 2)
    free, rows = [k for k in range(len(dataset.sizes)) if k not in fixed], np.flatnonzero(keep)
    np.savez(
        path,
        images=np.uint8(255 * dataset.images.read(rows)),
        factors=dataset.factors[rows][:, free],
        factor_names=[dataset.factor_names[k] for k in free],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="dsprites, or a file of it")
    parser.add_argument("--only", type=lambda text: text.split(","), default=list(TRIALS))
    args, flags = parser.parse_known_args()
    for name in args.only:
        fixed, fields = TRIALS[name]
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder) / "subset.npz" if fixed else args.data
            if fixed:
                export(wd.load_dataset(args.data), fixed, data)
            train = [sys.executable, "-m", "weak_disentangle", "train", "--config=change", "--json"]
            train += [f"--workdir={folder}/run"]
            fields = {"data": data, "method": "encoder_only"} | fields
            train += [*(f"--config.{key}={value}" for key, value in fields.items()), *flags]
            scores = json.loads(subprocess.run(train, check=True, stdout=subprocess.PIPE).stdout)
        for model in scores["models"]:
            found = zip(scores["factors"], model["consistency"], strict=True)
            print(name, model["id"], *(f"c({k}) {c['value']:.3f}" for k, c in found), flush=True)


if __name__ == "__main__":
    main()
