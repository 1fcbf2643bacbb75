"""Trains cohorts side by side, each on its own devices and in its own thread.

The threads take turns on the host, and overlap only while they wait for a device. So saving,
scoring and reporting never run twice at once, and need no locks of their own.
"""

import concurrent.futures
import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence

from weak_disentangle.engine import interrupts


class Threads:
    def __init__(self) -> None:
        self._host = threading.Lock()
        self._signals: list[int] = []
        self._failure: BaseException | None = None
        self.working = 0  # How many threads are not done. It is 0 for a task that runs alone.

    def run(self, tasks: Sequence[Callable[[], None]]) -> None:
        """Returns once all have ended. A signal or one task's error halts the others."""
        if len(tasks) == 1:
            tasks[0]()
            return
        self.working, self._failure = len(tasks), None
        with (
            interrupts.deferred() as self._signals,
            concurrent.futures.ThreadPoolExecutor(len(tasks)) as pool,
        ):
            running = {pool.submit(self._work, task) for task in tasks}
            while running:  # Windows delivers no signal during a wait without end.
                running = concurrent.futures.wait(running, timeout=0.2).not_done
        if self._failure:
            raise self._failure

    def halted(self) -> BaseException | None:
        """A reason for every task to save and stop."""
        return interrupts.Interrupted(self._signals[0]) if self._signals else self._failure

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Leaves the host to the others for the length of the block."""
        if not self.working:
            yield
            return
        self._host.release()
        try:
            yield
        finally:
            self._host.acquire()

    def _work(self, task: Callable[[], None]) -> None:
        with self._host:
            try:
                if not self.halted():
                    task()
            except BaseException as error:
                self._failure = self._failure or error
            finally:
                self.working -= 1
