"""What a factor's two ends in words are worth, with SigLIP 2 on One Million Impressions.

python benchmarks/words.py PHOTOS

PHOTOS is as for photos.py. The figure is Spearman's correlation on the unseen quarter of the
images: the mean over six attributes, fitted together, and over the splits.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import photos_protocol as protocol

from weak_disentangle.judgements.judgements import Judgements
from weak_disentangle.judgements.questions import Prompt
from weak_disentangle.probe.probe import Probe

# Written once, before any result was seen.
ENDS = {
    "age": ("a young person", "an old person"),
    "happy": ("an unhappy person", "a happy person"),
    "long-haired": ("a person with short hair", "a person with long hair"),
    "outdoors": ("a person indoors", "a person outdoors"),
    "hair-color": ("a person with light hair", "a person with dark hair"),
    "well-groomed": ("a scruffy person", "a well-groomed person"),
}
USELESS = ("a person looking left", "a person looking right")
WORDS = {
    "the words": [Prompt(name, "rank", *ends) for name, ends in ENDS.items()],
    "no words": [],
    "reversed words": [Prompt(name, "rank", *ends[::-1]) for name, ends in ENDS.items()],
    "useless words": [Prompt(name, "rank", *USELESS) for name in ENDS],
}


def unfitted(photos: protocol.Photos, images: np.ndarray) -> Probe:
    features, backbone = photos.features("siglip2")
    nothing = Judgements.of([], [], ())
    return Probe.fit(features[images], backbone.blocks, nothing, text=backbone.text)


def curves(photos: protocol.Photos, seeds: range, counts: list[int]) -> None:
    features, found = photos.features("siglip2")[0], {}
    for seed in seeds:
        images, unseen = photos.split(seed)
        empty = unfitted(photos, images)
        for count in counts:
            rows = photos.judge(list(ENDS), images, count, np.random.default_rng([seed, count]))
            for name, prompts in WORDS.items():
                if prompts or count:
                    codes = empty.refit(rows, prompts).transform(features[unseen]).T
                    each = [photos.spearman(*x, unseen) for x in zip(codes, ENDS, strict=True)]
                    found.setdefault(name, {}).setdefault(count, []).append(each)
    for name, by_count in found.items():
        print(f"{name:15}", *(f"{n}: {np.mean(x):.3f}" for n, x in by_count.items()), flush=True)
    for count, each in found["the words"].items():
        print(
            f"{count:4}",
            *(f"{n} {x:.2f}" for n, x in zip(ENDS, np.mean(each, axis=0), strict=True)),
        )


def leaks(photos: protocol.Photos, seeds: range) -> None:
    """As `correlated` in confounds.py, with words."""
    features = photos.features("siglip2")[0]
    for factors in (list(ENDS)[:3], list(ENDS)[3:]):
        found = []
        for seed, pair in itertools.product(seeds, itertools.combinations(factors, 2)):
            (images, unseen), rng = photos.split(seed), np.random.default_rng(seed)
            images = photos.going_together(*pair, images)
            empty, prompts = unfitted(photos, images), [Prompt(x, "rank", *ENDS[x]) for x in pair]
            for _ in range(2):
                codes = (
                    empty.refit(photos.judge(pair, images, 300, rng), prompts)
                    .transform(features[unseen])
                    .T
                )
                for code, (own, other) in zip(codes, (pair, pair[::-1]), strict=True):
                    leak = photos.leak(code, own, other, unseen)
                    found.append((leak, abs(leak), photos.spearman(code, own, unseen)))
        leak, size, spearman = np.mean(found, axis=0)
        print(
            f"{', '.join(factors)}: leak {leak:.2f} (size {size:.2f}), Spearman {spearman:.3f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument(
        "--first", type=int, default=0, help="the first split; the defaults were chosen from 100 on"
    )
    args = parser.parse_args()
    photos, seeds = protocol.omi(args.photos / "omi"), range(args.first, args.first + args.splits)
    curves(photos, seeds, [0, 10, 30, 100, 300])
    leaks(photos, seeds)


if __name__ == "__main__":
    main()
