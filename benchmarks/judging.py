"""Chosen against random judgements, with simulated judges on two public sets of photographs.

python benchmarks/judging.py OMI_FOLDER POINTING04_FOLDER

Each folder has images/ and labels.csv; photos_protocol.py has the splits and the judge. The chosen
judgements are asked as the page asks them, its random pairs and repeats included, except that the
model is refitted after every ten and not after each. The figure is Spearman's correlation with the
truth on unseen images, averaged over the factors.
"""

import argparse
from pathlib import Path

import numpy as np
import photos_protocol
from scipy import stats

from weak_disentangle import backbones
from weak_disentangle.judgements.judgements import Judgements
from weak_disentangle.probe import choosing
from weak_disentangle.probe.probe import Probe

CHOSEN = (100, 150, 300)
RANDOM = (100, 150, 200, 300, 450, 600, 900, 1400)
REFIT = 10
NAME = "factor"


def chosen(probe: Probe, judge, rng: np.random.Generator) -> Judgements:
    images = np.arange(len(probe.table))
    pairs, answers, drawn = [], [], []
    at_random = choosing.random_pairs(images, rng)
    for n in range(CHOSEN[-1]):
        if n and n % REFIT == 0:
            probe = probe.refit(Judgements.of(pairs, answers, [NAME]))
            plan = probe.choose(NAME, images, np.zeros((0, 2), int), rng)
        how = choosing.how_to_ask("rank", n, rng)
        if how == "repeat":
            pairs.append(drawn[rng.integers(len(drawn))])
        else:
            pairs.append(next(plan if how == "chosen" else at_random))
        if how == "random":
            drawn.append(pairs[-1])
        answers.append(judge(np.array(pairs[-1:]))[0])
    return Judgements.of(pairs, answers, [NAME])


def curves(photos, features, blocks, factors, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The figure after each of `CHOSEN` chosen judgements, and after each of `RANDOM` random."""
    train, unseen = photos.split(seed)
    probe = Probe.fit(features[train], blocks, Judgements.of([], [], [NAME]))
    rng, found = np.random.default_rng(seed), []
    for factor in factors:

        def judge(pairs: np.ndarray, factor: str = factor) -> np.ndarray:
            return photos.compare(factor, train[pairs], rng)

        def figure(judgements: Judgements, count: int, factor: str = factor) -> float:
            codes = probe.refit(judgements.take(slice(count))).transform(features[unseen])
            return stats.spearmanr(codes[:, 0], photos.truth[factor][unseen]).statistic

        pairs = photos_protocol.random_pairs(np.arange(len(train)), RANDOM[-1], rng)
        asked, drawn = chosen(probe, judge, rng), Judgements.of(pairs, judge(pairs), [NAME])
        found.append([*(figure(asked, n) for n in CHOSEN), *(figure(drawn, n) for n in RANDOM)])
    return tuple(np.split(np.mean(found, axis=0), [len(CHOSEN)]))


def worth(figure: float, at_random: np.ndarray) -> str:
    """How many random judgements give `figure`, by interpolation in the logarithm of the count."""
    rising = np.maximum.accumulate(at_random)
    if not rising[0] <= figure <= rising[-1]:
        return f"under {RANDOM[0]}" if figure < rising[0] else f"over {RANDOM[-1]}"
    return f"{np.exp(np.interp(figure, rising, np.log(RANDOM))):.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("omi", type=Path)
    parser.add_argument("pointing04", type=Path)
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args()
    backbone = backbones.choose()
    for name, photos, factors in (
        ("OMI", photos_protocol.omi(args.omi), ("age", "happy", "long-haired")),
        ("Pointing'04", photos_protocol.pointing04(args.pointing04), ("pan", "tilt")),
    ):
        features = backbone.features([str(photos.folder / each) for each in photos.names])
        splits = [curves(photos, features, backbone.blocks, factors, s) for s in range(args.splits)]
        as_asked, at_random = map(np.array, zip(*splits, strict=True))
        means = at_random.mean(axis=0)
        print(f"{name}, random:", *(f"{n}: {x:.3f}" for n, x in zip(RANDOM, means, strict=True)))
        for n, figures in zip(CHOSEN, as_asked.T, strict=True):
            gains = figures - at_random[:, RANDOM.index(n)]
            print(
                f"  {n} chosen: {figures.mean():.3f}, worth {worth(figures.mean(), means)} random. "
                f"Gain by split: {' '.join(f'{gain:+.3f}' for gain in gains)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
