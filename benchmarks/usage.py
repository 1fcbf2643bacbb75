"""The time and memory that work takes, on any system: Windows has no `resource` module."""

import contextlib
import dataclasses
import os
import threading
import time
from collections.abc import Iterator

import psutil

# A look costs milliseconds, so long work is looked at less often. A briefer peak may be missed.
_SECONDS_PER_LOOK = (0.05,) * 200 + (0.5,)


@dataclasses.dataclass
class Usage:
    wall: float = 0.0  # Seconds.
    cpu: float = 0.0  # Seconds, of this process and of those it started.
    peak: int = 0  # Resident bytes of the largest process that it started.
    own_peak: int = 0  # Resident bytes of this process.


@contextlib.contextmanager
def measured() -> Iterator[Usage]:
    """Measures the block. The figures are complete once it has ended."""
    used, over, me = Usage(), threading.Event(), psutil.Process()
    seconds_by_child: dict[int, float] = {}

    def look() -> None:
        used.own_peak = max(used.own_peak, me.memory_info().rss)
        for child in me.children(recursive=True):
            with contextlib.suppress(psutil.Error):  # It has just ended.
                used.peak = max(used.peak, child.memory_info().rss)
                seconds_by_child[child.pid] = sum(child.cpu_times()[:2])

    def watch() -> None:
        waits = iter(_SECONDS_PER_LOOK)
        while not over.wait(next(waits, _SECONDS_PER_LOOK[-1])):
            look()

    watcher = threading.Thread(target=watch, daemon=True)
    before, began = os.times(), time.perf_counter()
    watcher.start()
    try:
        yield used
    finally:
        used.wall, after = time.perf_counter() - began, os.times()
        over.set()
        watcher.join()
        look()
        own, children = sum(after[:2]) - sum(before[:2]), sum(after[2:4]) - sum(before[2:4])
        # Windows keeps no account of ended children, so there the last look at each must do.
        used.cpu = own + (sum(seconds_by_child.values()) if os.name == "nt" else children)
