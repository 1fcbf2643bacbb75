"""Times the data layer on large inputs: a Shapes3D-sized file, long CSV files, photographs.

    python benchmarks/data.py [--only=shapes3d|pairs|numbers|photos|deep] [--dir=SCRATCH]

Each measurement runs in a new process. Private memory is the peak of anonymous resident memory,
which leaves out the page cache (Linux only). Needs 7 GB of disk, which is freed afterwards.
"""

import argparse
import io
import multiprocessing
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import psutil
import tifffile
from PIL import Image

from weak_disentangle.datasets.builtin import scene
from weak_disentangle.datasets.load import load_dataset

ROWS = 1_000_000


def write_shapes3d(path: Path) -> None:
    """The published layout, holding the built-in scene's images: 5.9 GB of pixels.

    Compressed chunks span thousands of images, which is the hard case for memory.
    """
    room = scene.scene(64)
    stored = room.images.stored
    with h5py.File(path, "w") as file:
        steps, starts = [0.1, 0.1, 0.1, 0.5 / 7, 1, 30 / 7], [0, 0, 0, 0.75, 0, -30]
        file["labels"] = room.factors * steps + starts
        shape, chunks = (room.images.count, 64, 64, 3), (15_000, 4, 4, 3)
        images = file.create_dataset("images", shape, np.uint8, chunks=chunks, compression=1)
        for start in range(0, len(images), chunks[0]):
            images[start : start + chunks[0]] = stored[np.arange(start, start + chunks[0]) % 480]


def write_pairs(path: Path, images: int = 20_000) -> None:
    rng = np.random.default_rng(0)
    (path.parent / "img").mkdir()
    for i in range(images):
        Image.fromarray(rng.integers(256, size=(16, 16), dtype=np.uint8)).save(
            path.parent / f"img/{i}.png"
        )
    with path.open("w") as file:
        file.write("a,b,relation,factor\n")
        for a, b, k in rng.integers([images, images, 3], size=(ROWS, 3)).tolist():
            relation = "greater" if a > b else "less" if a < b else "equal"
            file.write(f"img/{a}.png,img/{b}.png,{relation},factor{k}\n")


def write_photos(folder: Path, numbers: range) -> None:
    """Twelve-megapixel JPEG files: one detailed picture, with a number appended to each."""
    rng, content = np.random.default_rng(0), io.BytesIO()
    Image.fromarray(rng.integers(256, size=(300, 400, 3), dtype=np.uint8)).resize(
        (4000, 3000)
    ).save(content, "JPEG", quality=85)
    folder.mkdir(parents=True, exist_ok=True)
    for i in numbers:
        (folder / f"{i}.jpg").write_bytes(content.getvalue() + str(i).encode())


def write_frames(folder: Path, numbers: range) -> None:
    """A thermal camera's 16-bit TIFF files, whose counts lie in a narrow range."""
    folder.mkdir(exist_ok=True)
    for i in numbers:
        counts = np.random.default_rng(i).integers(51_300, 51_500, (120, 160), np.uint16)
        tifffile.imwrite(folder / f"{i}.tif", counts)


def write_judgements(path: Path, images: int, rows: int = 100_000) -> None:
    rng = np.random.default_rng(0)
    a, step = rng.integers(images, size=rows), rng.integers(1, images, size=rows)
    relations = rng.choice(["greater", "less", "equal", "same", "different"], rows)
    lines = (
        f"img/{i}.jpg,img/{j}.jpg,{how},f{i % 3},judge_1\n"
        for i, j, how in zip(a, (a + step) % images, relations, strict=True)
    )
    path.write_text("a,b,relation,factor,judge\n" + "".join(lines))


def write_numbers(path: Path) -> None:
    block = np.random.default_rng(0).normal(size=(ROWS // 100, 15)).tolist()
    text = "".join(",".join(map(repr, row)) + "\n" for row in block)
    path.write_text(",".join(f"code{k}" for k in range(15)) + "\n" + text * 100)


def load(path: Path, size: int) -> None:
    dataset = load_dataset(str(path), size)
    dataset.images.read(np.arange(0, dataset.images.count, dataset.images.count // 64))


def parse(path: Path, numbers: bool) -> None:
    from weak_disentangle.io.csvfile import read_table

    table = read_table(path)
    assert len(table.numbers() if numbers else table) == ROWS


def timed(title: str, work: Callable[..., None], *arguments: object) -> None:
    warnings.simplefilter("ignore")
    wall, cpu = time.perf_counter(), time.process_time()
    work(*arguments)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{title:<52}{wall:8.2f} s{cpu:8.2f} s CPU", end="", flush=True)


def measure(title: str, work: Callable[..., None], *arguments: object) -> None:
    child = multiprocessing.get_context("spawn").Process(
        target=timed, args=(title, work, *arguments)
    )
    child.start()
    watched, peak = psutil.Process(child.pid), 0
    while child.is_alive():
        memory = watched.memory_info()
        peak = max(peak, memory.rss - getattr(memory, "shared", 0))
        time.sleep(0.01)
    if child.exitcode:
        raise SystemExit(f"{title} failed.")
    print(f"{peak / 2**20:8.0f} MiB private", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("shapes3d", "pairs", "numbers", "photos", "deep"))
    parser.add_argument("--dir", help="where to write the scratch files")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.dir) as scratch:
        os.environ["WEAK_DISENTANGLE_CACHE"] = os.path.join(scratch, "cache")
        if args.only in (None, "numbers"):
            write_numbers(path := Path(scratch, "codes.csv"))
            measure("Parse 1,000,000 rows of 15 numbers", parse, path, True)
        if args.only in (None, "pairs"):
            write_pairs(path := Path(scratch, "pairs.csv"))
            measure("Parse 1,000,000 pairs", parse, path, False)
            measure("Load them: check, split, decode 20,000 PNG files", load, path, 16)
            measure("Load them again", load, path, 16)
        if args.only in (None, "photos"):
            write_photos(folder := Path(scratch, "photos", "img"), range(1000))
            write_judgements(path := folder.parent / "pairs.csv", 1000)
            measure("Load 1,000 12 MP JPEG files and 100,000 judgements", load, path, 64)
            write_photos(folder, range(1000, 1010))
            measure("Load them again, with ten more files", load, path, 64)
        if args.only in (None, "deep"):
            for count in (1_000, 10_000):
                write_frames(folder := Path(scratch, f"frames{count}"), range(count))
                measure(
                    f"Load {count:,} 16-bit TIFF files of 160x120 at 120x120", load, folder, 120
                )
        if args.only in (None, "shapes3d"):
            write_shapes3d(path := Path(scratch, "3dshapes.h5"))
            measure("Convert a Shapes3D-sized file", load, path, 64)
            measure("Reopen it and read a batch", load, path, 64)


if __name__ == "__main__":
    main()
