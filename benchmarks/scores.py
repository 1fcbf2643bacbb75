"""Times the scores, and measures their memory.

    python benchmarks/scores.py [metrics dci dci_cars million wide encoder] [--cases=FOLDER]

With no part named, all run. A case is an .npz with `codes` and `factors`; without --cases, two are
made up. scikit-learn takes minutes on `dci_cars`: --rounds=10 times a tenth of its 100 rounds.
"""

import argparse
import functools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import usage
from sklearn.ensemble import GradientBoostingClassifier

from weak_disentangle.datasets.builtin.scene import scene
from weak_disentangle.scores.encoder import score_dataset
from weak_disentangle.scores.metrics.dci import purity
from weak_disentangle.scores.outside import score_codes
from weak_disentangle.scores.protocol import METRICS, Protocol

Case = tuple[np.ndarray, np.ndarray]  # Codes and factors.


def timed(work: Callable[[], Any]) -> tuple[Any, float, str]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return result, cpu, f"{cpu:.2f} s CPU ({wall:.2f} s wall)"


def made_up(sizes: tuple[int, ...], width: int) -> Case:
    """A complete grid, with slightly mixed and noisy codes."""
    rng = np.random.default_rng(0)
    factors = np.indices(sizes, np.int32).reshape(len(sizes), -1).T
    mix = np.eye(len(sizes), width) + 0.1 * rng.normal(size=(len(sizes), width))
    codes = factors / factors.std(axis=0) @ mix + 0.05 * rng.normal(size=(len(factors), width))
    return codes.astype(np.float32), factors


def metrics(cases: dict[str, Case]) -> None:
    chosen = [name for name in METRICS if not name.startswith("dci")]
    for name, case in cases.items():
        work = functools.partial(score_codes, *case, metrics=chosen, intervals=False)
        print(f"{name}: all but DCI, point estimates: {timed(work)[2]}")


def dci(cases: dict[str, Case], rounds: int) -> None:
    score_codes(*made_up((2, 2), 2), metrics="dci", intervals=False)  # Compiles, or loads.
    for name, case in cases.items():
        work = functools.partial(score_codes, *case, metrics="dci", intervals=False)
        result, ours, our_time = timed(work)
        reference, theirs, their_time = timed(functools.partial(scikit_learn_dci, *case, rounds))
        found = np.round([score["value"] for score in result["metrics"].values()], 3)
        print(f"{name}: DCI {found} in {our_time}")
        print(f"  scikit-learn, {rounds} rounds: {reference} in {their_time}")
        print(f"  {theirs * 100 / rounds / ours:.1f} times as long per round")


def scikit_learn_dci(codes: np.ndarray, factors: np.ndarray, rounds: int) -> np.ndarray:
    rng = np.random.default_rng([0, 1, 0])  # The points that score_codes draws from a grid.
    train, test = rng.choice(len(codes), 10_000), rng.choice(len(codes), 5_000)
    models = [
        GradientBoostingClassifier(n_estimators=rounds).fit(codes[train], s[train])
        for s in factors.T
    ]
    importance = np.stack([model.feature_importances_ for model in models], axis=1)
    accuracy = [m.score(codes[test], s[test]) for m, s in zip(models, factors.T, strict=True)]
    found = purity(importance, "factors"), purity(importance.T, "codes"), np.mean(accuracy)
    return np.round(np.array(found, float), 3)


def million() -> None:
    codes, factors = made_up((10,) * 6, 10)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/grid.npz", codes=codes, factors=factors)
        header = ",".join([*(f"z{d}" for d in range(10)), *"abcdef"])
        rows = np.random.default_rng(0).integers(len(codes), size=len(codes))
        table = np.hstack([codes, factors])[rows]
        np.savetxt(f"{folder}/sample.csv", table, "%.6g", ",", header=header, comments="")
        for name in ("grid.npz", "sample.csv"):
            print(f"a million rows, {name}: {scored(f'{folder}/{name}')}")


def wide() -> None:
    codes, factors = made_up((10, 10, 20), 10_000)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(f"{folder}/wide.npz", codes=codes, factors=factors)
        print(f"2,000 rows of 10,000 codes: {scored(f'{folder}/wide.npz')}")


def scored(file: str) -> str:
    command = [sys.executable, "-m", "weak_disentangle", "score", "--json", "--no_intervals", file]
    with usage.measured() as used:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return f"{used.cpu:.0f} s CPU, {used.peak / 2**30:.2f} GiB"


def encoder() -> None:
    data, seen = scene(16), []
    weights = np.random.default_rng(0).standard_normal((16 * 16 * 3, 6), np.float32)

    def encode(images: np.ndarray) -> np.ndarray:
        seen.append(len(images))
        return images.reshape(len(images), -1) @ weights

    forms = {"end of training": Protocol(), "checkpoint": Protocol((), samples=1000)}
    for name, protocol in forms.items():
        work = functools.partial(score_dataset, encode, data, range(6), protocol)
        work()  # Later members reuse the pairs and the ceilings.
        seen.clear()
        print(f"scene at 16x16, {name}: {timed(work)[2]}, {sum(seen):,} images encoded")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--cases", type=Path)
    args = parser.parse_args()
    cases = {"five factors": made_up((3, 4, 6, 8, 5), 5), "spare codes": made_up((6, 7, 7, 8), 7)}
    if args.cases:
        archives = {path.stem: np.load(path) for path in sorted(args.cases.glob("*.npz"))}
        cases = {name: (x["codes"], x["factors"]) for name, x in archives.items()}
    parts = {
        "metrics": lambda: metrics(cases),
        "dci": lambda: dci(cases, args.rounds),
        "dci_cars": lambda: dci(
            {"Cars3D's factors, 10 codes": made_up((4, 24, 183), 10)}, args.rounds
        ),
        "million": million,
        "wide": wide,
        "encoder": encoder,
    }
    if set(args.parts) - set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    for part in args.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
