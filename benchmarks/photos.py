"""How well `--config=photos` learns factors of photographs, and what it costs.

python benchmarks/photos.py PHOTOS                      # every part
python benchmarks/photos.py PHOTOS ranks --counts=300

PHOTOS holds omi/ and pointing04/, each with images/ and labels.csv, and OMI's with ratings.csv.
docs/probe.md describes them, and photos_protocol.py the splits and the simulated judge. Every
figure is from a run on a folder that holds no unseen image, and is the median over the splits.
With --quick the same codes are fitted with no run folder and no verdict, in a tenth of the time.
"""

import argparse
import csv
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import photos_protocol as protocol
import usage
from photos_protocol import Photos, random_pairs
from PIL import Image
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.metrics import roc_auc_score

import weak_disentangle as wd
from weak_disentangle.judgements.judgements import GREATER, LABEL, LESS, RELATIONS, SAME, Judgements
from weak_disentangle.probe.probe import Probe, ProbeOptions

WORDS = {GREATER: "greater", LESS: "less", SAME: "equal"}
HEADER = ("a", "b", "relation", "factor")
OMI, MORE_OMI = ("age", "happy", "long-haired"), ("outdoors", "hair-color", "well-groomed")
POSE = ("pan", "tilt")
BACKBONES = ("dinov2-small", "pixels")
Rows = list[Sequence[object]]
_TEMPORARY = tempfile.TemporaryDirectory()
SCRATCH = Path(_TEMPORARY.name)
_PROBES: dict[tuple, Probe] = {}
_AS_MEASURED = ProbeOptions(numbers="ordered")


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def lay_out(photos: Photos, images: np.ndarray, rows: Rows) -> Path:
    """A user's folder: copies of `images`, and a CSV. Runs on the same images share the folder."""
    folder = SCRATCH / f"{photos.folder.name}-{hash(images.tobytes()):x}"
    if not folder.exists():
        for image in images:
            (folder / photos.names[image]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(photos.folder / photos.names[image], folder / photos.names[image])
    write_csv(folder / "data.csv", rows)
    return folder / "data.csv"


def learn(
    photos: Photos, images: np.ndarray, rows: Rows, unseen: np.ndarray, backbone: str
) -> tuple[dict[str, np.ndarray], dict[str, dict]]:
    """By factor, the codes of the unseen images, and the verdict."""
    fields = {"data": str(lay_out(photos, images, rows)), "backbone": backbone}
    with tempfile.TemporaryDirectory() as workdir:
        run = wd.train("photos", fields, workdir=workdir, quiet=True)
        codes = run.model().encode([photos.folder / photos.names[i] for i in unseen])
        verdicts = {one["name"]: one for one in run.scores["models"][0]["verdict"]["factors"]}
    return {name: codes[:, one["codes"]] for name, one in verdicts.items()}, verdicts


def learn_quickly(
    photos: Photos, images: np.ndarray, rows: Rows, unseen: np.ndarray, backbone: str
) -> tuple[dict[str, np.ndarray], dict[str, dict]]:
    """As `learn`, with no verdict."""
    images = np.sort(images)  # As a run numbers them.
    number, parts = {photos.names[image]: i for i, image in enumerate(images)}, []
    if rows[0] == HEADER:
        for a, b, word, factor in rows[1:]:
            parts.append(Judgements.of([number[a], number[b]], RELATIONS[word], [factor]))
    else:
        names, *columns = zip(*rows, strict=True)
        labelled = np.repeat([number[name] for name in names[1:]], 2)
        for factor, *values in columns:
            classes = np.unique(values, return_inverse=True)[1]
            parts.append(Judgements.of(labelled, LABEL, [factor], classes=classes))
    (features, chosen), judgements = photos.features(backbone), Judgements.join(parts)
    key = photos.folder, images.tobytes(), backbone
    if key not in _PROBES:  # Its basis serves every count of judgements.
        _PROBES[key] = Probe.fit(
            features[images], chosen.blocks, judgements.take(slice(0)), options=_AS_MEASURED
        )
    probe = _PROBES[key].refit(judgements)
    codes = probe.transform(features[unseen])
    return {
        name: codes[:, np.equal(probe.owners, k)] for k, name in enumerate(probe.factor_names)
    }, {}


def comparisons(
    photos: Photos, factors: Sequence[str], images: np.ndarray, count: int, seed: int
) -> Rows:
    rng, rows = np.random.default_rng([seed, count]), [HEADER]
    for factor in factors:
        pairs = random_pairs(images, count, rng)
        for (a, b), answer in zip(pairs, photos.compare(factor, pairs, rng), strict=True):
            rows.append((photos.names[a], photos.names[b], WORDS[answer], factor))
    return rows


def spread(values: Sequence[float]) -> str:
    return f"{np.median(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def rank_table(
    photos: Photos, groups: Sequence[Sequence[str]], count: int, args: argparse.Namespace
) -> None:
    """Spearman's correlation with the truth, and how the verdict compares with new judgements."""
    factors = [factor for group in groups for factor in group]
    for backbone in BACKBONES:
        correlations, checks = np.zeros((args.splits, len(factors))), []
        for seed in range(args.splits):
            images, unseen = photos.split(seed)
            rows = comparisons(photos, factors, images, count, seed)
            codes, verdicts = args.learn(photos, images, rows, unseen, backbone)
            rng = np.random.default_rng(seed)
            for k, factor in enumerate(factors):
                code = codes[factor][:, 0]
                correlations[seed, k] = stats.spearmanr(code, photos.truth[factor][unseen])[0]
                if verdicts:
                    pairs = random_pairs(np.arange(len(unseen)), 5000, rng)
                    answers = photos.compare(factor, unseen[pairs], rng)
                    right = (code[pairs[:, 0]] > code[pairs[:, 1]]) == (answers == GREATER)
                    real, score = right[answers != SAME].mean(), verdicts[factor]["accuracy"]
                    checks.append((score["value"], real, score["low"] <= real <= score["high"]))
        for group in groups:
            chosen = [factors.index(factor) for factor in group]
            each = ", ".join(f"{factors[k]} {np.median(correlations[:, k]):.2f}" for k in chosen)
            mean = spread(correlations[:, chosen].mean(axis=1))
            print(f"{count:5} {backbone:13} {mean}  {each}", flush=True)
        if checks:
            claimed, real, covered = np.mean(checks, axis=0)
            print(f"      verdict {claimed:.3f}, unseen {real:.3f}, in its interval {covered:.0%}")


def ranks(args: argparse.Namespace) -> None:
    for count in args.counts:
        rank_table(protocol.omi(args.photos / "omi"), [OMI, MORE_OMI], count, args)
        rank_table(protocol.pointing04(args.photos / "pointing04"), [POSE], count, args)


def others(args: argparse.Namespace) -> None:
    sets = [protocol.crops(SCRATCH / "crops")]
    if args.cars:
        sets.append(protocol.cars(SCRATCH / "cars", args.cars))
    for photos in sets:
        rank_table(photos, [list(photos.truth)], 300, args)


def person(args: argparse.Namespace) -> None:
    """Same person or not in series 2, from share pairs of series 1. A twentieth are wrong."""
    photos = protocol.pointing04(args.photos / "pointing04")
    who, series = photos.truth["person"], photos.truth["series"]
    unseen = np.flatnonzero(series == 2)
    for backbone in BACKBONES:
        areas, widths = [], []
        for seed in range(args.splits):
            rng, rows = np.random.default_rng(seed), [HEADER]
            images = rng.permutation(np.flatnonzero(series == 1))[: protocol.MOST_IMAGES]
            for a in rng.choice(images, 300):
                alike = (who[images] == who[a]) == (rng.random() > 0.05)
                b = rng.choice(images[alike & (images != a)])
                rows.append((photos.names[a], photos.names[b], "same", "person"))
            codes = args.learn(photos, images, rows, unseen, backbone)[0]["person"]
            areas.append(roc_auc_score(pdist(who[unseen, None]) == 0, -pdist(codes)))
            widths.append(codes.shape[1])
        print(f"  300 {backbone:13} AUC {spread(areas)}, codes {widths}", flush=True)


def labels(args: argparse.Namespace) -> None:
    """The true value of every judged image: about the most that these features allow."""
    for load, factors in ((protocol.omi, OMI), (protocol.pointing04, POSE)):
        photos, found = load(args.photos / load.__name__), []
        for seed in range(args.splits):
            images, unseen = photos.split(seed)
            rows = [(photos.names[i], *(photos.truth[f][i] for f in factors)) for i in images]
            codes, _ = args.learn(
                photos, images, [("image", *factors), *rows], unseen, BACKBONES[0]
            )
            each = [stats.spearmanr(codes[f][:, 0], photos.truth[f][unseen])[0] for f in factors]
            found.append(np.mean(each))
        print(f"{len(images):5} labels of {', '.join(factors)}: {spread(found)}", flush=True)


def arbitrary(args: argparse.Namespace) -> None:
    """A hundred arbitrary orders of a few images, each judged without error 300 times."""
    photos, rng = protocol.omi(args.photos / "omi"), np.random.default_rng(10)
    for count in (20, 60):
        statuses = Counter()
        for _ in range(5):
            images, rows = rng.choice(len(photos.names), count, replace=False), [HEADER]
            for order in range(20):
                places = np.sort(random_pairs(np.arange(count), 300, rng))
                for pair in rng.permutation(images)[places]:
                    rows.append((*(photos.names[i] for i in pair), "less", f"order {order}"))
            verdicts = learn(photos, images, rows, images, BACKBONES[0])[1]
            statuses.update(one["status"] for one in verdicts.values())
        print(f"{count} images:", dict(statuses))


def timed_run(what: str, data: Path, *flags: str) -> None:
    """The command as a user runs it, with a cache of its own."""
    command = [sys.executable, "-m", "weak_disentangle", "train", "--config=photos", *flags]
    command += [f"--config.data={data}", f"--workdir={data.parent / 'run'}"]
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    environment["WEAK_DISENTANGLE_CACHE"] = str(data.parent / ".cache")
    with usage.measured() as used:
        subprocess.run(command, env=environment, check=True)
    print(f"{what}: {used.wall:.1f} s, {used.cpu:.1f} s of CPU, {used.peak / 2**30:.2f} GiB")


def speed(args: argparse.Namespace) -> None:
    photos, images = protocol.omi(args.photos / "omi"), np.arange(1000)
    rows = comparisons(photos, OMI, images, 300, 0)
    data = lay_out(photos, images, rows[:-30])
    timed_run("1,000 photographs, three factors", data)
    write_csv(data, rows)
    timed_run("A refit with 30 rows more", data)


def scale(args: argparse.Namespace) -> None:
    """Random embeddings of 384 numbers, tiny images, and a comparison for each, or more."""
    rng = np.random.default_rng(0)
    for count in args.rows:
        rows = max(count, 30_000)
        features = rng.standard_normal((count, 384), np.float32)
        names = [f"images/{i}.png" for i in range(count)]
        truth = {"size": features @ rng.standard_normal(384)}
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "images").mkdir()
            for each, pixels in zip(names, rng.integers(256, size=(count, 4, 4)), strict=True):
                Image.fromarray(np.uint8(pixels)).save(folder / each)
            np.savez(folder / "features.npz", names=names, features=features)
            photos = Photos(folder, names, truth, np.arange(count), {})
            write_csv(folder / "data.csv", comparisons(photos, ["size"], np.arange(count), rows, 0))
            flag = f"--config.features={folder / 'features.npz'}"
            timed_run(f"{count:,} images and {rows:,} judgements", folder / "data.csv", flag)


def main() -> None:
    parts = {f.__name__: f for f in (ranks, person, others, labels, arbitrary, speed, scale)}

    def numbers(text: str) -> list[int]:
        return [int(word) for word in text.split(",")]

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--counts", type=numbers, default=[100, 300, 1000], help="per factor")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--rows", type=numbers, default=[10_000, 100_000], help="for `scale`")
    parser.add_argument("--cars", type=Path, help="Cars3D, for `others`")
    parser.add_argument(
        "--quick", dest="learn", action="store_const", const=learn_quickly, default=learn
    )
    args = parser.parse_args()
    for part in args.parts or parts:
        print(f"== {part}", flush=True)
        parts[part](args)


if __name__ == "__main__":
    main()
