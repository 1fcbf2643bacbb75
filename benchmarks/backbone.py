"""Milliseconds an image from files to features, with an empty cache, in turns with transformers.

    python benchmarks/backbone.py [--backbone=dinov2-small] [--images=96] [--size=1024x768]

Each side is tried in float32 and bfloat16, and races in whichever is not clearly the slower. The
images are made-up JPEG files, since the time does not depend on what they show. The weights are
downloaded, if need be, before the clock starts.
"""

import argparse
import importlib.util
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import race
import usage
from PIL import Image
from race import Cell

Pass = Callable[[list[str]], Any]  # Image files -> their features.
BATCH = 8  # Images at a time in transformers.
TRIAL = 4  # Images to warm up with, and again to try a precision with.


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


def ours(cell: Cell) -> tuple[Pass, Cell]:
    import jax

    from weak_disentangle import backbones

    chosen = backbones.choose(cell["backbone"], precision=cell["precision"])
    computes_in = str(chosen.weights["layers"][0]["up"]["matrix"].dtype)
    return chosen.features, {"platform": jax.default_backend(), "computes_in": computes_in}


def with_transformers(cell: Cell) -> tuple[Pass, Cell]:
    """Its model and image processor, at our size. It too decodes large JPEGs small, in threads."""
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device, dtype = (
        "cuda" if torch.cuda.is_available() else "cpu",
        getattr(torch, cell["precision"]),
    )
    model = transformers.AutoModel.from_pretrained(cell["folder"], dtype=dtype)
    model = getattr(model, "vision_model", model).to(device)
    # The plainest processor, which resizes and normalises. DINOv2's own also crops.
    processor = transformers.SiglipImageProcessor(
        size=dict.fromkeys(("height", "width"), cell["size"])
    )

    def read(paths: list[str]) -> torch.Tensor:
        images = list(map(Image.open, paths))
        for image in images:
            image.draft(None, (4 * cell["size"],) * 2)
        return processor(images, return_tensors="pt").pixel_values.to(device, dtype)

    @torch.inference_mode()
    def features(paths: list[str]) -> list[torch.Tensor]:
        with ThreadPoolExecutor(1) as reader:
            batches = reader.map(read, (paths[i : i + BATCH] for i in range(0, len(paths), BATCH)))
            return [model(x, output_hidden_states=True).pooler_output.cpu() for x in batches]

    computes_in = str(model.dtype).removeprefix("torch.")
    return features, {"platform": device.replace("cuda", "gpu"), "computes_in": computes_in}


def take_turns(cell: Cell) -> None:
    """Answers each line of the input, a number of images, with a timing. See race.py."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WEAK_DISENTANGLE_CACHE"] = cache
        with usage.measured() as start:
            features, facts = (ours if cell["how"] == "ours" else with_transformers)(cell)
            features(cell["paths"][:TRIAL])
        print(json.dumps(facts | {"start_s": start.cpu}), flush=True)
        for count in map(int, sys.stdin):
            shutil.rmtree(Path(cache, "features-v1"), ignore_errors=True)
            with usage.measured() as used:
                features(cell["paths"][:count])
            peak = max(start.own_peak, used.own_peak) / 2**30
            answer = {"ms": 1000 * used.wall / count, "cpu_ms": 1000 * used.cpu / count}
            answer["peak_gib"] = peak
            if cell["how"] == "ours":
                began = time.perf_counter()
                features(cell["paths"][:count])
                answer["cached_ms"] = 1000 * (time.perf_counter() - began) / count
            print(json.dumps(answer), flush=True)


def main() -> None:
    from weak_disentangle import backbones

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backbone", default=backbones.DEFAULT)
    parser.add_argument("--images", type=int, default=96, help="in each turn")
    parser.add_argument("--size", default="1024x768")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    sides = ["ours", "transformers"] if importlib.util.find_spec("transformers") else ["ours"]
    chosen = backbones.choose(args.backbone)
    print(f"{args.backbone}, {args.images} images of {args.size}. {race.machine()}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        paths = write_photographs(Path(folder), args.images, *map(int, args.size.split("x")))
        shared = {"backbone": args.backbone, "folder": str(chosen.files.folder)}
        shared |= {"size": chosen.size, "images": folder, "count": len(paths), "script": __file__}
        cells = [
            shared | {"how": how, "precision": precision}
            for how in sides
            for precision in ("float32", "bfloat16")
        ]
        rows = race.race(cells, f"{folder}/compiled", args.rounds, args.images, trial=TRIAL)
    for row in rows:
        cached = f", {row['cached_ms']:.1f} ms from the cache" if "cached_ms" in row else ""
        print(
            f"{row['how']:<13}{row['precision']:<9}{np.median(row['ms']):7.1f} ms an image"
            f"{'' if row['raced'] else ' (trial only)'}, {row['cpu_ms']:.0f} CPU ms, "
            f"{row['peak_gib']:.2f} GiB, "
            f"{row['start_s']:.0f} CPU s to start{cached}"
        )
    if "transformers" in sides:
        print(race.outcome("From files to features", rows[:2], rows[2:]))
    else:
        print('transformers is not installed: pip install ".[benchmark]"', file=sys.stderr)


if __name__ == "__main__":
    if sys.argv[1:] and sys.argv[1].startswith("{"):
        cell = json.loads(sys.argv[1])
        take_turns(cell | {"paths": [f"{cell['images']}/{i}.jpg" for i in range(cell["count"])]})
    else:
        main()
