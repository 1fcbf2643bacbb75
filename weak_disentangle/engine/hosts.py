"""Several hosts on one run.

They meet through `jax.distributed` and then part: each trains its own members, and beats a pulse
in the run folder. With no collective in flight, a dead host cannot hang the others.
"""

import contextlib
import dataclasses
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import psutil
from etils import epath
from jax.experimental import multihost_utils

from weak_disentangle import files
from weak_disentangle.errors import UserError


class HostLost(UserError):
    exit_status = 75  # EX_TEMPFAIL: a launcher should try again.


@dataclasses.dataclass(frozen=True)
class Cluster:
    """How to meet the other hosts. With no coordinator, JAX detects a TPU pod or a Slurm job."""

    coordinator: str | None = None
    hosts: int | None = None
    host: int | None = None
    timeout: float = 60.0  # Seconds of silence after which a host counts as dead.

    def join(self) -> None:
        jax.config.update("jax_enable_preemption_service", False)  # It would swallow SIGTERM.
        explicit: dict[str, Any] = {
            "coordinator_address": self.coordinator,
            "coordinator_bind_address": self.coordinator,  # Not every interface.
            "num_processes": self.hosts,
            "process_id": self.host,
            "cluster_detection_method": "deactivate",
        }
        try:
            jax.distributed.initialize(
                initialization_timeout=int(max(60, 10 * self.timeout)),
                **(explicit if self.coordinator else {}),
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
    return bool(everyone.all())


class Pulse:
    """This host's sign of life, and its watch on the others'."""

    def __init__(self, workdir: epath.Path, host: int, hosts: int, timeout: float) -> None:
        self._folder, self._host, self._timeout = workdir / "hosts", host, timeout
        self._heard = {other: (None, time.monotonic()) for other in range(hosts) if other != host}
        self._over = threading.Event()
        self.lost: HostLost | None = None

    @contextlib.contextmanager
    def beating(self) -> Iterator[None]:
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

    def wait_for_others(self) -> None:
        while self._heard and not self.lost:
            time.sleep(0.5)
            self._listen()
        if self.lost:
            raise self.lost

    def _keep_beating(self) -> None:
        while not self._over.wait(self._timeout / 12):
            with contextlib.suppress(OSError):  # One missed beat is no death.
                self._beat("running")
                self._listen()

    def _beat(self, state: str) -> None:
        sign = {"state": state, "beat": uuid.uuid4().hex, "time": time.time()}
        sign |= {"machine": socket.gethostname(), "pid": os.getpid(), "timeout": self._timeout}
        files.write_json(self._folder / f"{self._host}.json", sign)

    def _listen(self) -> None:
        # Beats are timed by this host's clock, so the hosts' clocks need not agree.
        for other, (last, when) in list(self._heard.items()):
            sign = files.read_derived(self._folder / f"{other}.json") or {}
            if sign.get("state") == "done":
                del self._heard[other]
            elif sign.get("state") == "stopped":
                self._lose(f"Host {other} has stopped")
            elif sign.get("beat") != last:
                self._heard[other] = sign.get("beat"), time.monotonic()
            elif time.monotonic() - when > self._timeout:
                self._lose(f"Host {other} has been silent for {self._timeout:.0f} s")

    def _lose(self, what: str) -> None:
        self.lost = HostLost(f"{what}, so this one saved and stopped. Run the command to resume.")


def wait_until_silent(workdir: epath.Path) -> None:
    """Refuses a folder in which a pulse still beats, and clears those of the dead."""
    paths = list((workdir / "hosts").glob("*.json")) if (workdir / "hosts").exists() else []
    for path, sign in [(path, files.read_derived(path)) for path in paths]:
        while sign and _may_live(sign):
            time.sleep(1)
            now = files.read_derived(path)
            if not now or now["state"] != "running":
                break
            if now != sign:
                raise UserError(f"{workdir} is in use by process {now['pid']} on {now['machine']}.")
    for path in paths:
        path.unlink(missing_ok=True)


def _may_live(sign: dict[str, Any]) -> bool:
    gone = sign["machine"] == socket.gethostname() and not psutil.pid_exists(sign["pid"])
    return sign["state"] == "running" and not gone and time.time() < sign["time"] + sign["timeout"]
