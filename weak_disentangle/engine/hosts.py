"""Several hosts on one run.

They meet through `jax.distributed` and then part: each trains its own members, and writes a
heartbeat in the run folder. With no collective in flight, a dead host cannot hang the others.
"""

import contextlib
import dataclasses
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypedDict

import jax
import numpy as np
import psutil
from jax.experimental import multihost_utils

from weak_disentangle import files, storage
from weak_disentangle.errors import UserError


class HostLost(UserError):
    exit_status = storage.TRY_AGAIN


@dataclasses.dataclass(frozen=True)
class Cluster:
    """How to meet the other hosts. With no coordinator, JAX detects a TPU pod or a Slurm job."""

    coordinator: str | None = None
    hosts: int | None = None
    host: int | None = None
    timeout: float = 60.0  # Seconds of silence after which a host counts as dead.

    def join(self) -> None:
        jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
        try:
            with storage.outages():  # A host that is late may be there next time.
                jax.distributed.initialize(
                    self.coordinator,
                    self.hosts if self.coordinator else None,
                    self.host if self.coordinator else None,
                    cluster_detection_method="deactivate" if self.coordinator else None,
                    initialization_timeout=int(max(60, 10 * self.timeout)),
                    coordinator_bind_address=self.coordinator,  # Not every interface.
                )
        except (ValueError, RuntimeError) as error:
            raise UserError(
                f"Could not join the other hosts: {error} Outside a TPU pod or a Slurm job, "
                "give --coordinator, --num_hosts and --host_id."
            ) from None


def agree_and_part(ready: bool) -> bool:
    """Whether every host is ready. This is the last thing the hosts do together."""
    everyone = multihost_utils.process_allgather(np.array([ready]))
    jax.distributed.shutdown()
    # Only process 0 writes JAX's compile cache, and no public setting changes that. Each host has
    # its own programs and perhaps its own disk. `jax.process_index()` does not read this.
    from jax._src import distributed  # Private, so a change in it can only break this path.

    distributed.global_state.process_id = 0
    return bool(everyone.all())


class Beat(TypedDict):
    """The contents of hosts/HOST.json."""

    state: str  # "running", then "done" or "stopped".
    beat: str  # New each time.
    time: float
    machine: str
    pid: int
    timeout: float


class Heartbeat:
    """This host's sign of life, and its watch on the others'."""

    def __init__(self, workdir: Path, host: int, hosts: int, timeout: float) -> None:
        self._folder, self._host, self._timeout = workdir / "hosts", host, timeout
        self._interval = timeout / 12
        # The hosts still at work: the last beat of each, and the seconds of silence since.
        self._working = {other: ("", 0.0) for other in range(hosts) if other != host}
        self._listened, self._listening = time.monotonic(), threading.Lock()
        self._over = threading.Event()
        self.lost: HostLost | None = None

    @contextlib.contextmanager
    def beating(self) -> Iterator[None]:
        """Beats while this host works. However that ends, it then waits for the others' end.

        libtpu supervises a slice, and may abort every process in it when one exits.
        """
        self._beat("running")
        thread = threading.Thread(target=self._keep_beating, daemon=True)
        thread.start()
        outcome = "stopped"
        try:
            yield
            outcome = "done"
        finally:
            self._over.set()
            thread.join()
            with contextlib.suppress(OSError):  # Silence says the same, only later.
                self._beat(outcome)
                self._listen_while(lambda: bool(self._working))
        if self.lost:
            raise self.lost

    def wait_for_others(self) -> None:
        """Returns when the others are done, and raises as soon as one is lost."""
        self._listen_while(lambda: bool(self._working) and not self.lost)
        if self.lost:
            raise self.lost

    def _keep_beating(self) -> None:
        while not self._over.wait(self._interval):
            with contextlib.suppress(OSError):  # One missed beat is no death.
                self._beat("running")
                self._listen()

    def _beat(self, state: str) -> None:
        beat = Beat(
            state=state,
            beat=uuid.uuid4().hex,
            time=time.time(),
            machine=socket.gethostname(),
            pid=os.getpid(),
            timeout=self._timeout,
        )
        files.write_json(self._folder / f"{self._host}.json", beat)

    def _listen_while(self, condition: Callable[[], bool]) -> None:
        while condition():
            time.sleep(min(1, self._interval))
            self._listen()

    def _listen(self) -> None:
        with self._listening:
            # Silence is timed by this host's clock, so the hosts' clocks need not agree. Time in
            # which it could not listen does not count: the same outage may have hushed the others.
            before, self._listened = self._listened, time.monotonic()
            passed = min(self._listened - before, self._interval)
            for other, (last, silence) in list(self._working.items()):
                beat = files.read_derived(self._folder / f"{other}.json") or {}
                if beat.get("state") == "done":
                    del self._working[other]
                elif beat.get("state") == "stopped":
                    self._lose(other, "has stopped")
                elif beat.get("beat", last) != last:
                    self._working[other] = beat["beat"], 0.0
                elif silence + passed > self._timeout:
                    self._lose(other, f"has been silent for {self._timeout:.0f} s")
                else:
                    self._working[other] = last, silence + passed

    def _lose(self, other: int, why: str) -> None:
        self.lost = self.lost or HostLost(
            f"Host {other} {why}, so this one saved and stopped. Run the command to resume."
        )
        del self._working[other]


def wait_until_silent(workdir: Path) -> None:
    """Refuses a folder in which a heartbeat goes on, and clears those of the dead."""
    paths = list((workdir / "hosts").glob("*.json")) if (workdir / "hosts").exists() else []
    for path, beat in [(path, files.read_derived(path)) for path in paths]:
        while beat and _may_live(beat):
            time.sleep(1)
            now = files.read_derived(path)
            if not now or now["state"] != "running":
                break
            if now != beat:
                raise UserError(f"{workdir} is in use by process {now['pid']} on {now['machine']}.")
    for path in paths:
        path.unlink(missing_ok=True)


def _may_live(beat: Beat) -> bool:
    gone = beat["machine"] == socket.gethostname() and not psutil.pid_exists(beat["pid"])
    return beat["state"] == "running" and not gone and time.time() < beat["time"] + beat["timeout"]
