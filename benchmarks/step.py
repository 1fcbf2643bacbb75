"""Milliseconds per model-step beside PyTorch, then a table with compile time and peak memory.

    python benchmarks/step.py                    the paper's networks at 64x64x3, 64 pairs
    python benchmarks/step.py --preset=laptop    `direct`
    python benchmarks/step.py --preset=quick     the small dense networks, with no PyTorch

A layout is turns x devices x lanes. It needs no data and no network.
It takes the most important rows first, and the table stops at --minutes.
"""

import argparse
import concurrent.futures
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import race
from race import Cell

from weak_disentangle.engine import runtime


def beside_pytorch(args: argparse.Namespace, gpu: bool, cache: str) -> list[Cell]:
    """Prints how many times as fast as PyTorch each case is, and returns every round's time."""
    rows: list[Cell] = []

    def timed(*changes: Cell) -> list[Cell]:
        one = {"preset": args.preset, "kind": "match", "members": 1, "width": 1}
        cells = [one | {"precision": "float32"} | change for change in changes]
        rows.extend(found := race.race(cells, cache, args.rounds, 0.5 if gpu else 3))
        return found

    def say(name: str, ours: list[Cell], theirs: list[Cell]) -> None:
        print(race.outcome(name, ours, theirs), flush=True)

    ours, eager, half = {"how": "ours"}, {"how": "torch eager"}, {"precision": "bfloat16"}
    if args.preset != "standard":
        a, b = timed(ours, eager)
        say("One model", [a], [b])
    elif gpu:
        a, b, c = timed(ours | half | {"members": 16}, eager | half, half | {"how": "torch graph"})
        say("16 members, against one eager model", [a], [b])
        say("16 members, against one CUDA graph", [a], [c])
    else:
        a, a_half, b, b_half = timed(ours, ours | half, eager, eager | half)
        say("One model", [a], [b])
        say("One model, each at its fastest precision", [a, a_half], [b, b_half])
        a, b = timed(ours | {"members": runtime.cores()}, eager | {"processes": runtime.cores()})
        say("A sweep, against a process a core", [a], [b])
    return rows


def cells(args: argparse.Namespace, gpu: bool, torch: bool) -> list[Cell]:
    counts = [int(count) for count in args.members.split(",")]
    kinds = args.kinds.split(",")
    kind, many = kinds[0], 16 if gpu and 16 in counts else counts[0]
    rows = [("check", kind, 1, 1)] * torch + [("ours", kind, many, 1)]
    if args.preset == "standard":
        rows += [("torch graph", kind, 8, 1)] * (gpu and torch)
        rows += [("lax", kind, 1, 1), ("ours", kind, many, 2), ("lax", kind, many, 1)]
    if args.preset == "laptop":
        kinds = [kind]
    rows += [("ours", kind, count, 1) for count in counts]
    rows += [("ours", other, count, 1) for count in (many, *counts) for other in kinds]
    names = "how", "kind", "members", "width"
    return [dict(zip(names, row, strict=True), preset=args.preset) for row in dict.fromkeys(rows)]


def run(cell: Cell, seconds: float, cache: str, deadline: float) -> Cell:
    """Measures for about `seconds`, or with 0 only compiles."""
    try:
        done = subprocess.run(
            race.command(cell | {"seconds": seconds}),
            env=race.environment(cache),
            capture_output=True,
            text=True,
            timeout=max(0.0, deadline - time.monotonic()),
        )
    except subprocess.TimeoutExpired:
        return {"failed": "out of time"}
    if done.returncode:
        return {"failed": (done.stderr.strip().splitlines() or ["killed"])[-1][:200]}
    return json.loads(done.stdout.splitlines()[-1])


def line(row: Cell) -> str:
    def number(name: str, digits: int) -> str:
        return f"{row[name]:.{digits}f}" if row.get(name) is not None else ""

    note = row.get("failed") or row.get("layout", "")
    if "loss_difference" in row:
        note = f"PyTorch's losses differ by at most {row['loss_difference']:.1e}, relatively"
    return (
        f"{row['how']:<12}{row['kind']:<6}{row['members']:>8}{row['width']:>6}{number('ms', 2):>10}"
        f"{number('cold_s', 1):>8}{number('cached_s', 1):>9}{number('peak_gib', 2):>9}  {note}"
    )


def main() -> int:
    gpu = shutil.which("nvidia-smi") is not None and any(Path("/dev").glob("nvidia[0-9]*"))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--preset", default="standard", choices=["standard", "laptop", "quick"])
    parser.add_argument("--members", default="1,4,16,64")
    parser.add_argument("--kinds", default="match,rank,label,none")
    parser.add_argument("--minutes", type=float, default=7.5)
    parser.add_argument("--rounds", type=int, default=5, help="of turns with PyTorch; 0 for none")
    parser.add_argument("--out", type=Path, help="a JSON file for the rows")
    args = parser.parse_args()
    if not (torch := bool(importlib.util.find_spec("torch"))):
        print('PyTorch is not installed: pip install ".[benchmark]"', file=sys.stderr)
    torch = torch and args.preset != "quick"
    deadline, rows = time.monotonic() + 60 * args.minutes, []
    todo = cells(args, gpu, torch) if args.minutes else []
    # A GPU's host has cores to spare. They compile the later rows while the first is compiled.
    workers = max(1, (os.cpu_count() or 1) // 4)
    with (
        tempfile.TemporaryDirectory() as cache,
        concurrent.futures.ThreadPoolExecutor(workers) as pool,
    ):
        if torch and args.rounds:
            with tempfile.TemporaryDirectory() as own_cache:  # The table's compiles start cold.
                rows += beside_pytorch(args, gpu, own_cache)
        if todo:
            print("how         kind   members width  ms/model  cold s cached s peak GiB  layout")
        for start in range(0, len(todo), batch := 2 * workers if gpu else 1):
            group = todo[start : start + batch]
            twice = [cell["how"] in ("ours", "lax") and (gpu or start <= torch) for cell in group]
            colds = [
                pool.submit(run, cell, 0, cache, deadline) if again else None
                for cell, again in zip(group, twice, strict=True)
            ]
            concurrent.futures.wait(filter(None, colds))  # Nothing else runs during a timing.
            for cell, cold in zip(group, colds, strict=True):
                row = cell | run(cell, 1.5 if gpu else 4, cache, deadline)
                row["cached_s" if cold else "cold_s"] = row.pop("compile_s", None)
                rows.append(row | ({"cold_s": cold.result().get("compile_s")} if cold else {}))
                print(line(rows[-1]), flush=True)
    if args.out:
        args.out.write_text(json.dumps(rows, indent=1))
    print(next((row["device"] for row in rows if "device" in row), "Nothing was measured."))
    return int(any(row.get("loss_difference", 0) > 1e-2 for row in rows))


if __name__ == "__main__":
    sys.exit(main())
