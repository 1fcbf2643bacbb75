"""One member's loss and score curves, as curves.json and as TensorBoard events."""

import contextlib
import io
import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

import numpy as np
from tensorboard.compat.proto import event_pb2, summary_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

from weak_disentangle import files

_EVENTS = "events.out.tfevents."


class Point(TypedDict):
    step: int
    time: float
    values: dict[str, float]  # Such as {"loss/generator": 0.7}.


class Curves:
    def __init__(self, member_folder: Path, step: int) -> None:
        """The curves up to `step`. Later points came from training that was lost."""
        self.folder = member_folder
        self.points = [point for point in read_curves(member_folder) if point["step"] <= step]
        self._written = 0
        self._sums: dict[str, float] = {}
        self._count = 0

    def add_losses(self, step: int, losses: Mapping[str, np.ndarray], every: int) -> None:
        """Takes the losses of the steps that end at `step`, and logs their mean `every` steps."""
        for name, values in losses.items():
            self._sums[name] = self._sums.get(name, 0.0) + float(values.sum(dtype=np.float64))
        self._count += max(map(len, losses.values()), default=0)
        if step % every == 0:
            self.end_interval(step)

    def end_interval(self, step: int) -> None:
        if self._count:
            self.add(step, {f"loss/{name}": x / self._count for name, x in self._sums.items()})
        self._sums, self._count = {}, 0

    def add(self, step: int, values: Mapping[str, float | None]) -> None:
        finite = {k: round(v, 6) for k, v in values.items() if v is not None and math.isfinite(v)}
        if any(p["step"] == step and p["values"].keys() == finite.keys() for p in self.points[-2:]):
            return  # A checkpoint that is scored again, on resuming.
        self.points.append({"step": step, "time": round(time.time(), 1), "values": finite})

    def save(self) -> None:
        """Adds an event file for the new points, since a bucket cannot append to one."""
        files.write_json(self.folder / "curves.json", {"format": 1, "points": self.points})
        if not self._written:
            for stale in list(self.folder.glob(f"{_EVENTS}*")):
                with contextlib.suppress(PermissionError):  # On Windows, TensorBoard holds it.
                    stale.unlink()
        if new := self.points[self._written :]:
            name = f"{_EVENTS}{int(time.time())}.{self._written:09d}"
            files.write_bytes(self.folder / name, _events(new))
        self._written = len(self.points)


def read_curves(member_folder: Path) -> list[Point]:
    return (files.read_derived(member_folder / "curves.json") or {}).get("points", [])


def _events(points: list[Point]) -> bytes:
    content = io.BytesIO()
    writer = RecordWriter(content)
    writer.write(
        event_pb2.Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString()
    )
    for point in points:
        values = [
            summary_pb2.Summary.Value(tag=k, simple_value=v) for k, v in point["values"].items()
        ]
        summary = summary_pb2.Summary(value=values)
        event = event_pb2.Event(wall_time=point["time"], step=point["step"], summary=summary)
        writer.write(event.SerializeToString())
    return content.getvalue()
