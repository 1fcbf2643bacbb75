"""Times this package and PyTorch in turns, so that a machine's slow spells fall on both alike."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
Cell = dict[str, Any]


def command(cell: Cell) -> list[str]:
    return [sys.executable, cell.get("script", str(HERE / "step_cell.py")), json.dumps(cell)]


def environment(cache: str) -> dict[str, str]:
    path = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
    # A limit on threads would hold back PyTorch alone.
    kept = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    return kept | {"JAX_COMPILATION_CACHE_DIR": cache, "PYTHONPATH": path}


class Side:
    """Processes that work at the same time, and sleep between their turns."""

    def __init__(self, processes: list[subprocess.Popen]) -> None:
        self.processes = processes
        self.ms: list[float] = []

    def warm_up(self) -> None:
        self.facts = self._answers()[0]

    def take_turn(self, length: float) -> None:
        """`length` is in the script's own unit: seconds of steps, or images."""
        for process in self.processes:
            print(length, file=process.stdin, flush=True)
        answers = self._answers()
        self.facts |= answers[0]
        self.ms.append(1 / sum(1 / answer["ms"] for answer in answers))

    def _answers(self) -> list[Cell]:
        lines = [process.stdout.readline() for process in self.processes]
        if not all(lines):
            raise RuntimeError(f"This failed: {self.processes[lines.index('')].args[-1]}")
        return [json.loads(line) for line in lines]


@contextlib.contextmanager
def started(cell: Cell, cache: str) -> Iterator[Side]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with contextlib.ExitStack() as stack:  # Closing its input ends a process.
        yield Side(
            [
                stack.enter_context(
                    subprocess.Popen(
                        command(cell | {"in_turns": True}), env=environment(cache), **pipes
                    )
                )
                for _ in range(cell.get("processes", 1))
            ]
        )


def race(
    cells: Sequence[Cell], cache: str, rounds: int, length: float, trial: float = 0
) -> list[Cell]:
    """Each cell, with its milliseconds in every round. All must run where and how they say.

    After a `trial` turn of that length, a cell drops out if another of its `how` is far faster.
    """
    with contextlib.ExitStack() as stack:
        sides = [stack.enter_context(started(cell, cache)) for cell in cells]
        for side in sides:
            side.warm_up()
        if len(platforms := {side.facts["platform"] for side in sides}) > 1:
            raise RuntimeError(f"The sides run on different devices: {sorted(platforms)}.")
        for cell, side in zip(cells, sides, strict=True):
            if side.facts["computes_in"] != cell["precision"]:
                raise RuntimeError(f"{cell} computes in {side.facts['computes_in']}.")
        racing = _after_trial(cells, sides, trial) if trial else sides
        for turn in range(rounds):
            for side in racing[::-1] if turn % 2 else racing:
                side.take_turn(length)
    return [
        cell | side.facts | {"ms": side.ms, "raced": side in racing}
        for cell, side in zip(cells, sides, strict=True)
    ]


def _after_trial(cells: Sequence[Cell], sides: list[Side], length: float) -> list[Side]:
    best: dict[str, float] = {}
    for cell, side in zip(cells, sides, strict=True):
        side.take_turn(length)
        best[cell["how"]] = min(side.ms[0], best.get(cell["how"], side.ms[0]))
    racing = [s for c, s in zip(cells, sides, strict=True) if s.ms[0] < 1.3 * best[c["how"]]]
    for side in racing:
        side.ms.clear()
    return racing


def machine() -> str:
    """The devices, and the CPU's instructions that decide how fast a product is."""
    import jax

    from weak_disentangle.engine import runtime
    from weak_disentangle.networks import products

    listed = ", ".join(products.instructions()) or "unknown"
    return f"{runtime.describe_devices()}, JAX {jax.__version__}. The CPU's instructions: {listed}."


def outcome(name: str, ours: Sequence[Cell], theirs: Sequence[Cell]) -> str:
    """A line that sets the fastest of `ours` beside the fastest of `theirs`."""
    raced = ([row for row in rows if row["raced"]] for rows in (ours, theirs))
    a, b = (min(rows, key=lambda row: statistics.median(row["ms"])) for rows in raced)
    ratios = [torch / jax for jax, torch in zip(a["ms"], b["ms"], strict=True)]
    first, second = (
        f"{statistics.median(row['ms']):.4g} ms in {row['precision']}" for row in (a, b)
    )
    return (
        f"{name}: {first}, PyTorch {second}. {statistics.median(ratios):.2f} times as fast "
        f"({min(ratios):.2f} to {max(ratios):.2f} over {len(ratios)} rounds)."
    )
