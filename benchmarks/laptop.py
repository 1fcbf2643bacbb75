"""Every figure of docs/direct.md: `preset=laptop` on each data set, trained by the real command.

python benchmarks/laptop.py --dsprites=FILE --cars3d=FILE --scream_dir=DIR --pointing=LABELS.csv
    [--only=cars3d,scene] [--seeds=0,1,2] [--out=runs/laptop]

Each run keeps its folder, and its figures in figures/NAME.json, so the script resumes. Further
flags go to training. `--scream_dir` is a `data_dir` with dSprites and the painting. `--pointing`
has the columns image, person, series, tilt and pan.
"""

import argparse
import colorsys
import csv
import functools
import json
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import usage

import weak_disentangle as wd
from weak_disentangle.methods.direct.method import decibels

HELD_OUT = {"held_out": 0.2}
ADA = {"method": "ada_gvae", "model.codes": 10}
ADA_BETAS = (1, 4, 16)
UNSEEN_PEOPLE = ("13", "14", "15")


class Bench:
    def __init__(self, args: argparse.Namespace, flags: list[str]) -> None:
        self.args, self.flags, self.out = args, flags, Path(args.out).absolute()
        (self.out / "figures").mkdir(parents=True, exist_ok=True)

    def run(self, name: str, config: str, fields: dict, *measures) -> dict:
        """Trains once, and returns the run's scores with what each of `measures` finds."""
        saved = self.out / "figures" / f"{name}.json"
        if not saved.exists():
            saved.write_text(json.dumps(self.train(name, config, fields)))
        found = json.loads(saved.read_text())
        for measure in measures:
            if measure.__name__ not in found:
                found[measure.__name__] = measure(wd.load(self.out / name), self.args)
                saved.write_text(json.dumps(found))
        print(name, json.dumps(rounded(found)), flush=True)
        return found

    def train(self, name: str, config: str, fields: dict) -> dict:
        command = [sys.executable, "-m", "weak_disentangle", "train"]
        command += [f"--config={config}:factor=all,preset=laptop", f"--workdir={self.out / name}"]
        command += [*(f"--config.{key}={value}" for key, value in fields.items()), *self.flags]
        with usage.measured() as used:
            subprocess.run(command, stdout=sys.stderr, check=True)
        scores = json.loads((self.out / name / "scores.json").read_text())
        (model,) = scores["models"]
        return {
            "steps": model["step"],
            "seconds": used.wall,
            "cpu_seconds": used.cpu,
            "peak_gib": used.peak / 2**30,
            "c": dict(zip(scores["factors"], values(model["consistency"]), strict=True)),
            **{key: one["value"] for key, one in model["metrics"].items()},
        }

    def over_seeds(self, name: str, config: str, fields: dict, *measures) -> None:
        runs = [
            self.run(f"{name}-{seed}", config, fields | {"seed": seed}, *measures)
            for seed in self.args.seeds
        ]
        print(name, "median", json.dumps(rounded(median(runs))), flush=True)

    def dsprites(self) -> None:
        self.over_seeds("dsprites", "change", {"data": self.args.dsprites} | HELD_OUT, continuous)

    def share(self) -> None:
        self.run("share", "share", {"data": self.args.dsprites} | HELD_OUT)

    def rank(self) -> None:
        self.run("rank", "rank", {"data": self.args.dsprites} | HELD_OUT)

    def cars3d(self) -> None:
        self.over_seeds("cars3d", "change", {"data": self.args.cars3d}, continuous, discrete, swaps)

    def scene(self) -> None:
        self.run("scene", "change", {"data": "scene"}, generator)

    def scream(self) -> None:
        self.run("scream", "change", {"data": "scream", "data_dir": self.args.scream_dir})

    def ten_codes(self) -> None:
        fields = {"data": self.args.cars3d, "model.codes": 10}
        self.run("ten_codes", "change", fields, continuous, discrete)

    def ada_gvae(self) -> None:
        """β is chosen by MIG, on another seed and a quarter of the steps."""
        fields = ADA | {"data": self.args.cars3d, "steps": self.args.ada_steps}
        trial = fields | {"steps": self.args.ada_steps // 4, "seed": 10}
        migs = {
            beta: self.run(f"ada_trial-{beta}", "change", trial | {"vae.beta": beta})["mig"]
            for beta in ADA_BETAS
        }
        self.run("ada_gvae", "change", fields | {"vae.beta": max(migs, key=migs.get)}, continuous)

    def recoloured(self) -> None:
        """dSprites with each sprite in a dark colour of its own, on cream, and factors shuffled."""
        if not (file := self.out / "recoloured.npz").exists():
            sprites, order = wd.load_dataset(self.args.dsprites), [4, 2, 0, 3, 1]
            hues = np.random.default_rng(0).random(sprites.images.count)
            colours = np.uint8([colorsys.hsv_to_rgb(hue, 0.9, 160) for hue in hues])
            cream = np.uint8([245, 230, 200])
            np.savez_compressed(
                file,
                images=np.where(sprites.images.stored > 0, colours[:, None, None], cream),
                factors=sprites.factors[:, order],
                factor_names=[sprites.factor_names[k] for k in order],
            )
        self.run("recoloured", "change", {"data": file} | HELD_OUT)

    def pointing(self) -> None:
        """Pan and tilt are the factors. Who is in the picture is left to the residual codes."""
        folder = self.out / "heads"  # Of copies, so that no unseen person lies beside them.
        if not (labels := folder / "labels.csv").exists():
            folder.mkdir(exist_ok=True)
            rows = [("image", "pan", "tilt")]
            for i, row in enumerate(photographs(self.args)):
                if row["person"] not in UNSEEN_PEOPLE:
                    copy = shutil.copyfile(row["image"], folder / f"{i}{row['image'].suffix}")
                    rows.append((copy.name, row["pan"], row["tilt"]))
            with labels.open("w", newline="") as file:
                csv.writer(file).writerows(rows)
        self.run("pointing", "share", {"data": labels, "held_out": 0.1}, turns)


ROWS = (
    *("dsprites", "share", "rank", "cars3d", "scene", "scream"),
    *("recoloured", "pointing", "ten_codes", "ada_gvae"),
)


def standard_metrics(run: wd.Run, encode) -> dict:
    how = {"metrics": "mig,dci,factor_vae", "intervals": False}
    aligned = run.model().method.aligned
    scores = wd.score_encoder(
        encode, run.dataset, align=run.model().owners if aligned else "best", **how
    )
    found = {key: one["value"] for key, one in scores["metrics"].items()}
    return found | {"lowest_c": min(values(scores["consistency"]))}


def continuous(run: wd.Run, args: argparse.Namespace) -> dict:
    return standard_metrics(run, run.model().encode)


def discrete(run: wd.Run, args: argparse.Namespace) -> dict:
    return standard_metrics(run, functools.partial(run.model().encode, discrete=True))


def generator(run: wd.Run, args: argparse.Namespace) -> dict:
    model = run.model()
    scores = wd.score_generator(model.generate, model.latent_owners, run.dataset, samples=2000)
    return dict(zip(run.dataset.factor_names, values(scores["consistency"]), strict=True))


def swaps(run: wd.Run, args: argparse.Namespace) -> dict:
    """dB of an image with one factor taken from another, against the true image of that mix."""
    model, dataset = run.model(), run.dataset
    row_of = np.zeros(dataset.sizes, int)
    row_of[tuple(dataset.factors.T)] = np.arange(dataset.images.count)
    first, second = np.random.default_rng(0).integers(dataset.images.count, size=(2, 1000))
    x, donors = dataset.images.read(first), dataset.images.read(second)
    found = {"reconstructed": decibels(model.reconstruct(x), x)}
    for k, name in enumerate(dataset.factor_names):
        mixed = dataset.factors[first]
        mixed[:, k] = dataset.factors[second, k]
        true = dataset.images.read(row_of[tuple(mixed.T)])
        found[name] = decibels(model.edit(x, name, like=donors), true)
    return found


def photographs(args: argparse.Namespace) -> list[dict]:
    labels = Path(args.pointing).absolute()
    with labels.open(newline="") as file:
        return [row | {"image": labels.parent / row["image"]} for row in csv.DictReader(file)]


def turns(run: wd.Run, args: argparse.Namespace) -> dict:
    """dB against the true photograph, of heads turned 60° to match another person's."""
    model = run.model()
    shots = {
        (row["person"], row["series"], int(row["tilt"]), int(row["pan"])): row["image"]
        for row in photographs(args)
    }

    def read(keys) -> np.ndarray:
        files = [shots[key] for key in keys]
        return np.concatenate(list(model.prepare(files)[1]))

    found = {}
    for group, unseen in (("trained_people", False), ("unseen_people", True)):
        cases = [
            (person, series, tilt, goal)
            for person, series, tilt, pan in shots
            if pan == 0 and abs(tilt) <= 30 and (person in UNSEEN_PEOPLE) == unseen
            for goal in (-60, 60)
        ]
        x, true = read([(*case[:3], 0) for case in cases]), read(cases)
        donors = read([("2" if p == "1" else "1", "1", 0, goal) for p, _, _, goal in cases])
        found[group] = {
            "edited": decibels(model.edit(x, "pan", like=donors), true),
            "unedited": decibels(x, true),
            "reconstructed_unedited": decibels(model.reconstruct(x), true),
            "true_reconstructed": decibels(model.reconstruct(true), true),
        }
    return found


def values(scores: list[dict]) -> list[float]:
    return [one["value"] for one in scores]


def median(runs: list):
    if isinstance(runs[0], dict):
        return {key: median([run[key] for run in runs]) for key in runs[0]}
    return None if None in runs else statistics.median(runs)


def rounded(found):
    if isinstance(found, dict):
        return {key: rounded(value) for key, value in found.items()}
    return found and round(found, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--dsprites", default="dsprites")
    parser.add_argument("--cars3d", default="cars3d")
    parser.add_argument("--scream_dir")
    parser.add_argument("--pointing")
    parser.add_argument("--ada_steps", type=int, default=1200, help="to match ten_codes' time")
    parser.add_argument("--out", default="runs/laptop")
    parser.add_argument("--only", type=lambda text: text.split(","), default=ROWS)
    parser.add_argument("--seeds", type=lambda text: text.split(","), default=(0, 1, 2))
    args, flags = parser.parse_known_args()
    if unknown := set(args.only) - set(ROWS):
        parser.error(f"--only takes {', '.join(ROWS)}, not {', '.join(unknown)}")
    bench = Bench(args, flags)
    for row in args.only:
        if row == "pointing" and not args.pointing:
            print("pointing is skipped: it needs --pointing.")
        else:
            getattr(bench, row)()


if __name__ == "__main__":
    main()
