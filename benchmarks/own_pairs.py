"""Learning from a user's own comparisons: dSprites as PNG files and a CSV, judged on unseen images.

python benchmarks/own_pairs.py DSPRITES --images=2000 --pairs=5000 --factors=x
python benchmarks/own_pairs.py DSPRITES --images=3000 --pairs=2000 --factors=x,y --wrong=0.1

Further flags, such as --config.method=guided, go to training.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import stats

import weak_disentangle as wd

UNSEEN = 1000


def export(dataset, rows: np.ndarray, folder: Path) -> None:
    folder.mkdir()
    for i, image in enumerate(dataset.images.read(rows)):
        Image.fromarray(np.uint8(255 * image[..., 0])).save(folder / f"{i:05}.png")


def comparisons(values: np.ndarray, args: argparse.Namespace, rng: np.random.Generator) -> str:
    """As people write them: the larger first, some called equal, and a share of them wrong."""
    lines = ["a,b,relation,factor"]
    for n in range(args.pairs):
        k = n % len(args.factors)
        a, b = sorted(rng.choice(len(values), 2, replace=False), key=lambda i: -values[i, k])
        relation = "equal" if values[a, k] == values[b, k] else "greater"
        if rng.random() < args.wrong:
            a, b, relation = b, a, "greater"
        lines.append(f"images/{a:05}.png,images/{b:05}.png,{relation},{args.factors[k]}")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="dsprites, or a file of it")
    parser.add_argument("--images", type=int, default=2000)
    parser.add_argument("--pairs", type=int, default=5000)
    parser.add_argument("--factors", type=lambda text: text.split(","), default=["x"])
    parser.add_argument("--wrong", type=float, default=0.0)
    parser.add_argument("--export_seed", type=int, default=0)
    args, flags = parser.parse_known_args()
    dataset, rng = wd.load_dataset(args.data), np.random.default_rng(args.export_seed)
    rows = rng.choice(dataset.images.count, args.images + UNSEEN, replace=False)
    values = dataset.factors[rows][:, [dataset.factor_names.index(name) for name in args.factors]]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        export(dataset, rows[:-UNSEEN], folder / "images")
        export(dataset, rows[-UNSEEN:], folder / "unseen")
        (folder / "pairs.csv").write_text(comparisons(values[:-UNSEEN], args, rng))
        train = [sys.executable, "-m", "weak_disentangle", "train", "--config=mixed", "--json"]
        train += [f"--config.data={folder / 'pairs.csv'}", f"--workdir={folder / 'run'}", *flags]
        began = time.perf_counter()
        scores = json.loads(subprocess.run(train, check=True, stdout=subprocess.PIPE).stdout)
        print(f"Training took {time.perf_counter() - began:.0f} s.")
        for model, entry in zip(wd.load(folder / "run").models, scores["models"], strict=True):
            codes = dict(zip(model.code_names, model.encode(folder / "unseen").T, strict=True))
            found = [
                f"{name} {stats.spearmanr(codes[name], truth).statistic:.3f}"
                for name, truth in zip(args.factors, values[-UNSEEN:].T, strict=True)
            ]
            accuracy = entry["metrics"]["ranking_accuracy"]["value"]
            print(model.id, model.settings, "rank correlation:", *found, f"accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
