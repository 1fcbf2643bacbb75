"""Milliseconds per model-step, compile time and peak memory, beside `lax` and PyTorch.

    python benchmarks/step.py                  the paper's networks at 64x64x3, 64 pairs
    python benchmarks/step.py --preset=quick   the small dense networks

A layout is turns x devices x lanes. It needs no network and no data.
It takes the most important rows first and stops at --minutes.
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
from typing import Any

HERE = Path(__file__).resolve().parent
Cell = dict[str, Any]


def cells(args: argparse.Namespace, gpu: bool) -> list[Cell]:
    counts = [int(count) for count in args.members.split(",")]
    kinds = args.kinds.split(",")
    kind, many = kinds[0], 16 if gpu and 16 in counts else counts[0]
    rows = [("ours", kind, many, 1)]
    if args.preset != "quick":
        if importlib.util.find_spec("torch"):
            rows += [("torch graph", kind, 1, 1), ("torch graph", kind, 8, 1)] * gpu
            rows += [("torch eager", kind, 1, 1), ("check", kind, 1, 1)]
        else:
            print('PyTorch is not installed: pip install ".[benchmark]"', file=sys.stderr)
        rows += [("lax", kind, 1, 1), ("ours", kind, many, 2), ("lax", kind, many, 1)]
    rows += [("ours", kind, count, 1) for count in counts]
    rows += [("ours", other, count, 1) for count in (many, *counts) for other in kinds]
    names = "how", "kind", "members", "width"
    return [dict(zip(names, row, strict=True), preset=args.preset) for row in dict.fromkeys(rows)]


def run(cell: Cell, seconds: float, cache: str, deadline: float) -> Cell:
    """Measures for about `seconds`, or with 0 only compiles."""
    path = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
    try:
        done = subprocess.run(
            [sys.executable, HERE / "step_cell.py", json.dumps(cell | {"seconds": seconds})],
            env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache, "PYTHONPATH": path},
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
    parser.add_argument("--preset", default="standard", choices=["standard", "quick"])
    parser.add_argument("--members", default="1,4,16,64")
    parser.add_argument("--kinds", default="match,rank,label,none")
    parser.add_argument("--minutes", type=float, default=7.5)
    parser.add_argument("--out", type=Path, help="a JSON file for the rows")
    args = parser.parse_args()
    deadline, todo, rows = time.monotonic() + 60 * args.minutes, cells(args, gpu), []
    print("how         kind   members width  ms/model  cold s cached s peak GiB  layout")
    # A GPU's host has cores to spare. They compile the later rows while the first is compiled.
    workers = max(1, (os.cpu_count() or 1) // 4)
    with (
        tempfile.TemporaryDirectory() as cache,
        concurrent.futures.ThreadPoolExecutor(workers) as pool,
    ):
        for start in range(0, len(todo), batch := 2 * workers if gpu else 1):
            group = todo[start : start + batch]
            twice = [cell["how"] in ("ours", "lax") and (gpu or not start) for cell in group]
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
