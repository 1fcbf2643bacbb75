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
    return [sys.executable, str(HERE / "step_cell.py"), json.dumps(cell)]


def environment(cache: str) -> dict[str, str]:
    path = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
    return os.environ | {"JAX_COMPILATION_CACHE_DIR": cache, "PYTHONPATH": path}


class Side:
    """Processes that work at the same time, and sleep between their turns."""

    def __init__(self, processes: list[subprocess.Popen]) -> None:
        self.processes = processes
        self.ms: list[float] = []

    def warm_up(self) -> None:
        self.facts = self._answers()[0]

    def take_turn(self, seconds: float) -> None:
        for process in self.processes:
            print(seconds, file=process.stdin, flush=True)
        self.ms.append(1 / sum(1 / answer["ms"] for answer in self._answers()))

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


def race(cells: Sequence[Cell], cache: str, rounds: int, seconds: float) -> list[Cell]:
    """Each cell, with its milliseconds in every round. All must run where and how they say."""
    with contextlib.ExitStack() as stack:
        sides = [stack.enter_context(started(cell, cache)) for cell in cells]
        for side in sides:
            side.warm_up()
        if len(platforms := {side.facts["platform"] for side in sides}) > 1:
            raise RuntimeError(f"The sides run on different devices: {sorted(platforms)}.")
        for cell, side in zip(cells, sides, strict=True):
            if side.facts["computes_in"] != cell["precision"]:
                raise RuntimeError(f"{cell} computes in {side.facts['computes_in']}.")
        for turn in range(rounds):
            for side in sides[::-1] if turn % 2 else sides:
                side.take_turn(seconds)
    return [cell | side.facts | {"ms": side.ms} for cell, side in zip(cells, sides, strict=True)]


def outcome(name: str, ours: Sequence[Cell], theirs: Sequence[Cell]) -> str:
    """A line that sets the fastest of `ours` beside the fastest of `theirs`."""
    a, b = (min(rows, key=lambda row: statistics.median(row["ms"])) for rows in (ours, theirs))
    ratios = [torch / jax for jax, torch in zip(a["ms"], b["ms"], strict=True)]
    first, second = (
        f"{statistics.median(row['ms']):.4g} ms in {row['precision']}" for row in (a, b)
    )
    return (
        f"{name}: {first}, PyTorch {second}. {statistics.median(ratios):.2f} times as fast "
        f"({min(ratios):.2f} to {max(ratios):.2f} over {len(ratios)} rounds)."
    )
