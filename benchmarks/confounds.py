"""Whether codes follow their own factor, and whether the verdict knows when they do not.

python benchmarks/confounds.py PHOTOS                   # every part
python benchmarks/confounds.py PHOTOS camera --splits=2

PHOTOS is as for photos.py. The probe is called as a library, on DINOv2-small's features, and codes
are measured on the quarter of the images that it was not given.
"""

import argparse
import dataclasses
import io
import itertools
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import photos_protocol as protocol
from photos_protocol import Photos
from PIL import Image, ImageEnhance, ImageFilter

from weak_disentangle.backbones.blocks import Block
from weak_disentangle.judgements.judgements import GREATER, LESS, Judgements
from weak_disentangle.judgements.table import ImageTable
from weak_disentangle.probe import verdict as verdicts
from weak_disentangle.probe.probe import Probe
from weak_disentangle.probe.record import USEFUL

CLEAR, OTHERS = ("age", "happy", "long-haired"), ("outdoors", "hair-color", "well-groomed")
JUDGEMENTS = 300
NOTHING = Judgements.of([], [], ())
_TEMPORARY = tempfile.TemporaryDirectory()


def unfitted(photos: Photos, images: np.ndarray, table: ImageTable | None = None) -> Probe:
    features, backbone = photos.features()
    return Probe.fit(features[images], backbone.blocks, NOTHING, table)


def table_of(count: int, specimen: str | None = None, ignore=(), **columns) -> ImageTable:
    return dataclasses.replace(
        ImageTable.unnamed(count), columns=columns, specimen=specimen, ignore=ignore
    )


def retaken(photos: Photos, name: str, images, retake) -> Photos:
    """A new set: each of `images`, as `retake` changes it."""
    folder = Path(_TEMPORARY.name, name)
    opened = (Image.open(photos.folder / photos.names[i]).convert("RGB") for i in images)
    return Photos(
        folder, protocol.write_images(folder, list(map(retake, opened))), {}, np.asarray(images), {}
    )


def arbitrary(args: argparse.Namespace) -> None:
    """Arbitrary orders of specimens, each judged 300 times without error on random photographs."""
    faces, rng = protocol.omi(args.photos / "omi"), np.random.default_rng(1)
    heads, sides = protocol.pointing04(args.photos / "pointing04"), itertools.cycle((224, 160, 112))

    def copy(image: Image.Image) -> Image.Image:
        side, saved = next(sides), io.BytesIO()
        image.resize((side, side), Image.Resampling.LANCZOS).save(saved, "JPEG", quality=80)
        return Image.open(saved)

    def burst(image: Image.Image) -> Image.Image:
        left, top = rng.integers(25, size=2)
        moved = image.rotate(rng.uniform(-4, 4), Image.Resampling.BICUBIC).crop(
            (left, top, left + 200, top + 200)
        )
        return ImageEnhance.Brightness(moved).enhance(rng.uniform(0.85, 1.15))

    # The learning curve and the baseline of pixels have no bearing on a status, and are slow.
    shares, verdicts.SHARES = verdicts.SHARES, ()
    copies = retaken(faces, "copies", np.repeat(range(40), 3), copy)
    bursts = retaken(faces, "bursts", np.repeat(range(40, 70), 6), burst)
    some = rng.permutation(len(heads.names))[:300]
    people = table_of(300, "person", person=heads.groups[some])
    for name, probe, specimens in (
        ("40 faces at three sizes", unfitted(copies, np.arange(120)), copies.groups),
        ("30 bursts of six", unfitted(bursts, np.arange(180)), bursts.groups),
        ("15 people, declared", unfitted(heads, some, people), heads.groups[some]),
        ("15 people, not declared", unfitted(heads, some), heads.groups[some]),
    ):
        design = dataclasses.replace(probe.design, pixels=())
        probe = dataclasses.replace(probe, joint=dataclasses.replace(probe.joint, design=design))
        found, specimens = Counter(), np.unique(specimens, return_inverse=True)[1]
        for _ in range(args.orders):
            luck = rng.permutation(specimens.max() + 1)[specimens] + rng.random(len(specimens))
            pairs = protocol.random_pairs(np.arange(len(luck)), JUDGEMENTS, rng)
            rows = Judgements.of(pairs, np.where(np.greater(*luck[pairs].T), GREATER, LESS))
            (factor,) = probe.refit(rows).verdict()["factors"]
            found[factor["status"] + ", with a warning" * bool(factor["warnings"])] += 1
        print(f"{name}: {dict(found)}", flush=True)
    verdicts.SHARES = shares


def pose(args: argparse.Namespace) -> None:
    photos = protocol.pointing04(args.photos / "pointing04")
    for seed, specimen in itertools.product(range(args.splits), ("person", None)):
        images, rng = photos.split(seed)[0], np.random.default_rng(seed)
        probe = unfitted(
            photos, images, table_of(len(images), specimen, person=photos.groups[images])
        )
        verdict = probe.refit(photos.judge(("pan", "tilt"), images, JUDGEMENTS, rng)).verdict()
        for factor in verdict["factors"]:
            print(f"specimen={specimen}", factor["headline"], *factor["warnings"], flush=True)


def camera(args: argparse.Namespace) -> None:
    """Half the faces are blurred and tinted: those above the factor's median, nine times in ten."""

    def second_camera(image: Image.Image) -> Image.Image:
        tinted = np.asarray(image.filter(ImageFilter.GaussianBlur(1.2))) * np.array([1.08, 1, 0.85])
        return Image.fromarray(tinted.clip(0, 255).astype(np.uint8))

    photos = protocol.omi(args.photos / "omi")
    first, backbone = photos.features()
    second = retaken(photos, "camera", range(len(first)), second_camera).features()[0]
    for agreement in (0.9, 0.5):
        found = {(): [], ("camera",): []}
        for seed, factor in itertools.product(range(args.splits), photos.truth):
            (images, unseen), truth = photos.split(seed), photos.truth[factor]
            rng = np.random.default_rng([seed, list(photos.truth).index(factor)])
            used = (truth > np.median(truth)) == (rng.random(len(truth)) < agreement)
            features = np.where(used[:, None], second, first)[images]
            rows = photos.judge([factor], images, JUDGEMENTS, rng)
            for ignore, results in found.items():
                table = table_of(len(images), None, ignore, camera=used[images].astype(str))
                probe = Probe.fit(features, backbone.blocks, rows, table)
                before, after = (probe.transform(x[unseen])[:, 0] for x in (first, second))
                either = np.where(np.arange(len(unseen)) % 2, before, after)
                warned = bool(probe.verdict()["factors"][0]["warnings"])
                results.append(
                    (abs(np.mean(after - before)), photos.spearman(either, factor, unseen), warned)
                )
        for ignore, results in found.items():
            shift, spearman, warned = np.mean(results, axis=0)
            print(
                f"agrees {agreement:.0%}, ignore={ignore}: shift {shift:.2f}, "
                f"Spearman {spearman:.3f}, warned {warned:.0%} of {len(results)}",
                flush=True,
            )


def correlated(args: argparse.Namespace) -> None:
    """Two factors on images where they go together, and one factor under two names."""
    faces, heads = (
        protocol.omi(args.photos / "omi"),
        protocol.pointing04(args.photos / "pointing04"),
    )
    for name, photos, pairs in (
        ("age, happy, long-haired", faces, list(itertools.combinations(CLEAR, 2))),
        ("the other three", faces, list(itertools.combinations(OTHERS, 2))),
        ("pan, tilt", heads, [("pan", "tilt")]),
    ):
        features, found, apart, twins = photos.features()[0], {False: [], True: []}, [], []
        for seed, (a, b) in itertools.product(range(args.splits), pairs):
            (images, unseen), rng = photos.split(seed), np.random.default_rng(seed)
            images = photos.going_together(a, b, images)
            empty, r = (
                unfitted(photos, images),
                np.corrcoef(*(photos.truth[x][images] for x in (a, b)))[0, 1],
            )
            for _ in range(2):
                two = empty.refit(photos.judge((a, b), images, JUDGEMENTS, rng))
                one = empty.refit(photos.judge({"first": a, "second": a}, images, JUDGEMENTS, rng))
                for restrictive, results in found.items():
                    codes, twin = (
                        _with(x, restrictive).transform(features[unseen]).T for x in (two, one)
                    )
                    for k, (own, other) in enumerate(((a, b), (b, a))):
                        leak, spearman = (
                            photos.leak(codes[k], own, other, unseen),
                            photos.spearman(codes[k], own, unseen),
                        )
                        results.append(
                            (r, leak, abs(leak), spearman, photos.spearman(twin[k], a, unseen))
                        )
                apart.append(_told_apart(two))
                twins.append(_told_apart(one))
        for restrictive, results in found.items():
            r, leak, size, spearman, twin = np.mean(results, axis=0)
            print(
                f"{name}, r {r:.2f}, restrictive={restrictive}: leak {leak:.2f} (size {size:.2f}), "
                f"Spearman {spearman:.3f}; twins' Spearman {twin:.3f}"
            )
        print(
            f"  told apart: {sum(apart)} of {len(apart)}; twins {sum(twins)} of {len(twins)}",
            flush=True,
        )


def _with(probe: Probe, restrictive: bool) -> Probe:
    return dataclasses.replace(
        probe, joint=dataclasses.replace(probe.joint, restrictive=restrictive)
    )


def _told_apart(probe: Probe) -> bool:
    return any(pair["told_apart"] for pair in probe.verdict()["pairs"])


def _made_up(rng: np.random.Generator) -> tuple[Probe, np.ndarray, np.ndarray, float]:
    """600 images of 48 features, with a factor of some plainness. Then 1,000 new images."""
    truth, noise = rng.standard_normal(1600), rng.uniform(0.3, 1.2)
    features = rng.standard_normal((1600, 48)) + rng.standard_normal(
        (1600, 6)
    ) @ rng.standard_normal((6, 48))
    features += rng.uniform(0.3, 0.9) * np.outer(truth, rng.standard_normal(48))
    columns = {
        "noise": rng.standard_normal(600),
        "groups": rng.integers(30, size=600).astype(str),
        "measured": truth[:600] + 0.3 * rng.standard_normal(600),
        "site": (truth[:600] + rng.standard_normal(600) > 0).astype(str),
    }
    blocks = [Block("made up", 48, 1, "embedding")]
    return (
        Probe.fit(features[:600], blocks, NOTHING, table_of(600, **columns)),
        features[600:],
        truth,
        noise,
    )


def _noisy(
    truth: np.ndarray, noise: float, count: int, rng: np.random.Generator, name: str = "size"
) -> Judgements:
    pairs = protocol.random_pairs(np.arange(len(truth)), count, rng)
    greater = np.subtract(*truth[pairs].T) > noise * rng.standard_normal(count)
    return Judgements.of(
        pairs, np.where(greater, GREATER, LESS), [name], judges=rng.choice([*"abcd"], count)
    )


def alarms(args: argparse.Namespace) -> None:
    """On made-up features: twins, four sound judges, and columns that no feature shows."""
    rng, found = np.random.default_rng(2), Counter()
    for _ in range(args.studies):
        probe, _, truth, noise = _made_up(rng)
        parts = [
            _noisy(
                truth[:600], noise * rng.uniform(0.6, 1.4), rng.choice([100, 300, 600]), rng, name
            )
            for name in "xy"
        ]
        verdict = probe.refit(Judgements.join(parts)).verdict()
        found["twins told apart"] += any(pair["told_apart"] for pair in verdict["pairs"])
        factor = verdict["factors"][0]
        found["a judge called reversed"] += any(judge["reversed"] for judge in factor["judges"])
        found["look-alikes blamed"] += factor.get("lookalikes", {}).get("drops", False)
        found.update({f"follows {x['column']}": int(x["follows"]) for x in factor["columns"]})
    print(f"Of {args.studies} studies:", dict(found))


def advice(args: argparse.Namespace) -> None:
    """On made-up features: what twice the judgements then gain, and the interval's coverage."""
    rng, gains, covered = np.random.default_rng(3), {}, []
    for _ in range(args.studies):
        probe, new, truth, noise = _made_up(rng)
        count = rng.choice([60, 150, 400, 1000, 2500])
        rows, test = (
            _noisy(truth[:600], noise, 2 * count, rng),
            _noisy(truth[600:], noise, 20_000, rng),
        )
        fits = probe.refit(rows.take(slice(count))), probe.refit(rows)
        codes = (fit.transform(new)[:, 0] for fit in fits)
        now, then = (
            np.mean(np.greater(*code[test.images].T) == (test.relations == GREATER))
            for code in codes
        )
        (factor,) = fits[0].verdict()["factors"]
        gains.setdefault(factor["next_step"]["action"], []).append(100 * (then - now))
        if factor["status"] in (*USEFUL, "not learned"):
            covered.append(factor["accuracy"]["low"] <= now <= factor["accuracy"]["high"])
    for action, each in gains.items():
        mean, much = np.mean(each), np.mean(np.greater(each, 1))
        print(f"{action}: {len(each)} studies, mean gain {mean:.1f} points, over 1 in {much:.0%}")
    print(
        f"The interval held the accuracy on new images in {np.mean(covered):.0%} of {len(covered)}"
    )


def main() -> None:
    parts = {f.__name__: f for f in (arbitrary, pose, camera, correlated, alarms, advice)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photos", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--orders", type=int, default=100, help="for `arbitrary`")
    parser.add_argument("--studies", type=int, default=200, help="for `alarms` and `advice`")
    args = parser.parse_args()
    for part in args.parts or parts:
        print(f"== {part}", flush=True)
        parts[part](args)


if __name__ == "__main__":
    main()
