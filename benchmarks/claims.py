"""Whether `contrast`, `explain` and `encode --unlike` do what docs/claims.md says.

python benchmarks/claims.py made_up
python benchmarks/claims.py --photos=PHOTOS real worth unlike explain speed

PHOTOS holds omi/ and pointing04/, as docs/probe.md describes them. claims_studies.py has the
simulated studies.
"""

import argparse
import functools
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import claims_studies as studies
import numpy as np
import photos_protocol as protocol
import usage
from claims_studies import FEW, StudyDesign
from PIL import Image, ImageFilter
from scipy import stats

import weak_disentangle as wd
from weak_disentangle import backbones, files
from weak_disentangle.judgements.judgements import Judgements, Relation
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe.basis import Basis
from weak_disentangle.probe.contrast import contrasting
from weak_disentangle.probe.probe import Probe

_TEMPORARY = tempfile.TemporaryDirectory()
SCRATCH = Path(_TEMPORARY.name)
ON_OMI = {
    "no difference": StudyDesign(),
    "a difference": StudyDesign(shift=0.6),
    "a camera that goes with the groups": StudyDesign(camera=1.0),
    "a useless model": StudyDesign(shift=0.6, useless=True),
}
ON_POINTING = {
    "15 specimens a group": StudyDesign(**FEW),
    "the same, and a difference": StudyDesign(**FEW, shift=0.8),
    "paired within 15 specimens": StudyDesign(**FEW, paired=True, shift=0.4),
}


def show(designs: Mapping[str, StudyDesign], source: studies.Source, count: int) -> None:
    for name, design in designs.items():
        found = studies.measure(design, source, count)
        print(f"{name}: " + ", ".join(f"{k} {v:.4g}" for k, v in found.items()), flush=True)


def made_up(args: argparse.Namespace) -> None:
    show(studies.DESIGNS, studies.MadeUp(), args.studies)


def features_of(photos: protocol.Photos, backbone: str) -> np.ndarray:
    return backbones.choose(backbone).features([str(photos.folder / x) for x in photos.names])


@functools.cache
def by_two_cameras(folder: Path, backbone: str) -> np.ndarray:
    """(2, N, D) OMI's features, and those of its faces blurred and tinted."""
    photos, paths = protocol.omi(folder), []
    for i, name in enumerate(photos.names):
        blurred = Image.open(folder / name).convert("RGB").filter(ImageFilter.GaussianBlur(1.2))
        paths.append(str(SCRATCH / f"{i}.png"))
        tinted = (np.asarray(blurred) * [1.08, 1.0, 0.85]).clip(0, 255).astype(np.uint8)
        Image.fromarray(tinted).save(paths[-1], compress_level=1)
    return np.stack([features_of(photos, backbone), backbones.choose(backbone).features(paths)])


def real(args: argparse.Namespace) -> None:
    """Studies draw their photographs with replacement, so the set is the population."""

    def reduced(values: np.ndarray) -> np.ndarray:
        rows = values.reshape(-1, values.shape[-1])
        design = Basis.fit(rows, backbones.choose(args.backbone).blocks).design(rows)
        return (design.values @ design.joint_axes[:, :64]).reshape(*values.shape[:-1], -1)

    omi = protocol.omi(args.photos / "omi")
    ratings = np.array([each[:30] for each in omi.ratings["age"]])
    values = reduced(by_two_cameras(omi.folder, args.backbone))
    ranked = np.argsort(omi.truth["age"])[None]
    show(ON_OMI, studies.Photographs(values, ranked, ratings), args.studies)

    heads, rng = protocol.pointing04(args.photos / "pointing04"), np.random.default_rng(0)
    pan = heads.truth["pan"]
    ranked = np.lexsort([rng.random(len(pan)), pan, heads.groups]).reshape(15, -1)
    seen = pan[:, None] + 15 * np.array([-2, -1, -1, 0, 0, 0, 1, 1, 2])  # Off by a step or two.
    values = reduced(features_of(heads, args.backbone))
    show(ON_POINTING, studies.Photographs(np.stack([values] * 2), ranked, seen), args.studies)


def worth(args: argparse.Namespace) -> None:
    """With the probe itself, on all of OMI in two groups that differ in camera."""
    omi, rng = protocol.omi(args.photos / "omi"), np.random.default_rng(0)
    second = rng.random(len(omi.names)) < 0.5
    features = by_two_cameras(omi.folder, args.backbone)[second.astype(int), np.arange(len(second))]
    table = ImageTable(omi.names, {"camera": second.astype(str)})
    grouping, blocks = (
        contrasting.Grouping.of(table, "camera"),
        backbones.choose(args.backbone).blocks,
    )
    unfitted = Probe.fit(features, blocks, Judgements.of([], [], ()))
    for others in (0, 300):
        found: dict[str, list[tuple[float, ...]]] = {factor: [] for factor in omi.ratings}
        for factor in list(found) * args.repeats:
            crossing = [rng.choice(np.flatnonzero(side), 300) for side in (second, ~second)]
            earlier = protocol.random_pairs(np.arange(len(second)), others, rng)
            pairs = np.concatenate([np.stack(crossing, axis=1), earlier])
            asked, lines = ["random"] * 300 + ["chosen"] * others, np.arange(len(pairs)) + 2
            rows = Judgements.of(pairs, omi.compare(factor, pairs, rng), asked=asked, lines=lines)
            codes_from = contrasting.refitting(unfitted.refit(rows), rows)
            (one,) = contrasting.contrast(grouping, rows, codes_from)["contrasts"]
            widths = [x["high"] - x["low"] for x in (one["alone"], one)]
            perfect = stats.zscore(omi.truth[factor])
            (best,) = contrasting.contrast(grouping, rows, lambda _, x=perfect: x)["contrasts"]
            ratios = one["worth"] / 300, (widths[0] / widths[1]) ** 2, best["worth"] / 300
            found[factor].append(ratios)
        print(f"300 pairs across the groups and {others} others:")
        print("  worth; ratio of squared widths; worth with the mean rating as the code")
        for factor, values in (found | {"mean": np.concatenate(list(found.values()))}).items():
            print(
                "  {}: {:.2f}; {:.2f}; {:.2f}".format(factor, *np.mean(values, axis=0)), flush=True
            )


def lay_out(photos: protocol.Photos, images: np.ndarray, factor: str, count: int = 300) -> Path:
    """A user's folder with copies of `images`. Returns its CSV of `count` random comparisons."""
    folder, rng = Path(tempfile.mkdtemp(dir=SCRATCH)), np.random.default_rng(0)
    for name in (photos.names[i] for i in images):
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(photos.folder / name, folder / name)
    pairs = protocol.random_pairs(images, count, rng)
    said = (Relation(x).word.replace("same", "equal") for x in photos.compare(factor, pairs, rng))
    rows = [
        (photos.names[a], photos.names[b], x, factor) for (a, b), x in zip(pairs, said, strict=True)
    ]
    files.write_csv(folder / "pairs.csv", ("a", "b", "relation", "factor"), rows)
    return folder / "pairs.csv"


def train(data: Path, backbone: str, **fields: str) -> wd.Run:
    fields |= {"data": str(data), "backbone": backbone}
    return wd.train("photos", fields, workdir=data.parent / "run", quiet=True)


def unlike(args: argparse.Namespace) -> None:
    omi, heads = protocol.omi(args.photos / "omi"), protocol.pointing04(args.photos / "pointing04")
    blanks = [Image.new("RGB", (224, 224), (grey,) * 3) for grey in (0, 128, 255)]
    for split in (1, 2):
        judged, unseen = omi.split(split)
        model = train(lay_out(omi, judged, "age"), args.backbone).model()
        tried = {
            "unseen OMI": [omi.folder / omi.names[i] for i in unseen],
            "Pointing'04": [heads.folder / name for name in heads.names],
            "blank frames": blanks,
        }
        shares = (f"{name} {np.mean(model.unlike(x) > 1):.1%}" for name, x in tried.items())
        print("flagged: " + ", ".join(shares), flush=True)


def marks() -> Iterator[tuple[str, tuple[slice, slice], Callable[[np.ndarray, float], None]]]:
    """Each draws a value from 0 to 1 into one corner, of 56 by 56 pixels, of an image of 224."""
    first, last = slice(None, 56), slice(168, None)

    def grey(corner: np.ndarray, value: float) -> None:
        corner[8:36, 8:36] = 255 * value

    def present(corner: np.ndarray, value: float) -> None:
        if value > 0.5:
            corner[22:50, 22:50] = 255, 0, 0

    def ruler(corner: np.ndarray, value: float) -> None:
        corner[36:48, 4 : 12 + int(40 * value)] = 255, 255, 0

    yield "a square's brightness", (first, first), grey
    yield "a red square, there or not", (last, last), present
    yield "a ruler's length", (last, first), ruler


def explain(args: argparse.Namespace) -> None:
    """The mark alone gives the factor away. Of 250 faces, 50 are unseen."""
    omi, rng = protocol.omi(args.photos / "omi"), np.random.default_rng(1)
    for title, corner, draw in marks():
        folder, values = Path(tempfile.mkdtemp(dir=SCRATCH)), rng.random(250)
        names = [f"{i}.png" for i in range(len(values))]
        for name, face, value in zip(names, omi.names[500:], values, strict=False):
            image = np.array(Image.open(omi.folder / face).convert("RGB"))
            draw(image[corner], value)
            Image.fromarray(image).save(folder / name, compress_level=1)
        truth = {"marked": np.round(values) if "or not" in title else values}
        photos = protocol.Photos(folder, names, truth, np.arange(len(names)), {})
        model = train(lay_out(photos, np.arange(200), "marked"), args.backbone).model()
        with usage.measured() as used:
            found = model.explain([folder / name for name in names[200:]], "marked")
        inside = np.zeros((224, 224), bool)
        inside[corner] = True
        x, y = (224 * found.peaks.T).astype(int)
        follows = np.corrcoef(found.codes, truth["marked"][200:])[0, 1]
        print(
            f"{title}: the peak is in its corner in {inside[y, x].mean():.0%}; the code follows it "
            f"by {follows:.2f}; {used.cpu / len(x):.2f} CPU s an image",
            flush=True,
        )


def speed(args: argparse.Namespace) -> None:
    """Of the whole command, with the features in the cache."""
    omi = protocol.omi(args.photos / "omi")
    data = lay_out(omi, np.arange(1000), "age", 600)
    table = data.with_name("images.csv")
    files.write_csv(table, ("image", "site"), zip(omi.names, "ns" * 500, strict=False))
    run = train(data, args.backbone, table=str(table))
    command = "-m", "weak_disentangle", "contrast", f"--workdir={run.workdir}"
    for flags in ([], [f"--out={SCRATCH / 'out'}"]):
        with usage.measured() as used:
            words = [sys.executable, *command, "--factor=age", "--by=site", *flags]
            subprocess.run(words, check=True, capture_output=True)
        print(f"contrast {'--out' * len(flags)}: {used.wall:.1f} s, {used.cpu:.1f} CPU s")


def main() -> None:
    parts = {f.__name__: f for f in (made_up, real, worth, unlike, explain, speed)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--photos", type=Path, help="for all but `made_up`")
    parser.add_argument("--backbone", default=backbones.DEFAULT)
    parser.add_argument("--studies", type=int, default=1000, help="of each design")
    parser.add_argument("--repeats", type=int, default=4, help="of each factor, for `worth`")
    args = parser.parse_args()
    if not args.photos and args.parts != ["made_up"]:
        parser.error("all parts but made_up need --photos")
    for part in args.parts:
        print(f"== {part}", flush=True)
        parts[part](args)


if __name__ == "__main__":
    main()
