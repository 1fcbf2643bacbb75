"""Times a backbone on this machine, from image files to features, with an empty cache.

    python benchmarks/backbone.py [--images=200] [--size=1024x768] [--backbone=dinov2-small]

The images are made-up JPEG files, since the time does not depend on what they show. The weights
are downloaded, if need be, before the clock starts.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import usage
from PIL import Image

from weak_disentangle.backbones import DEFAULT, Extractor
from weak_disentangle.engine import runtime


def write_photographs(folder: Path, count: int, width: int, height: int) -> list[str]:
    """Smooth colours with some grain, which take about as long to decode as photographs do."""
    rng = np.random.default_rng(0)
    grain = rng.integers(0, 12, (height, width, 3), np.uint8)
    paths = [str(folder / f"{i}.jpg") for i in range(count)]
    for path in paths:
        colours = Image.fromarray(rng.integers(0, 240, (12, 16, 3), np.uint8))
        smooth = np.asarray(colours.resize((width, height), Image.Resampling.BILINEAR))
        Image.fromarray(smooth + grain).save(path, quality=90)
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=200)
    parser.add_argument("--size", default="1024x768")
    parser.add_argument("--backbone", default=DEFAULT)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WEAK_DISENTANGLE_CACHE"] = f"{folder}/cache"
        paths = write_photographs(Path(folder), args.images, *map(int, args.size.split("x")))
        Extractor.choose(args.backbone)
        print(f"{args.backbone}, {args.images} images of {args.size}, {runtime.describe_devices()}")
        for name in ("first pass", "from the cache"):
            with usage.measured() as used:
                Extractor.choose(args.backbone).of_files(paths)
            each, peak = 1000 * used.wall / args.images, used.own_peak / 2**30
            print(f"{name}: {used.wall:.2f} s, {each:.1f} ms an image, {peak:.2f} GiB at most")


if __name__ == "__main__":
    main()
