"""Runs a job: takes its folder, records it there, and hands each member to its driver."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator

import filelock
import jax

from weak_disentangle import files, storage
from weak_disentangle.engine import hosts, interrupts, runtime, schedule
from weak_disentangle.errors import UserError
from weak_disentangle.io.text import counted
from weak_disentangle.runs import results
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.settings.fields import nest
from weak_disentangle.training import fitted, growth, identity, rescaling, stepped
from weak_disentangle.training.job import Job
from weak_disentangle.training.progress import state_guarantees


@storage.outages()
def run(
    job: Job,
    folder: RunFolder,
    name: str,
    cluster: hosts.Cluster | None,
    quiet: bool,
    owns_process: bool,
) -> None:
    identity.check(folder, job)
    rescaling.check(job)
    runtime.configure(cpu_devices=len(job.members))
    if cluster:
        cluster.join()
    runtime.warn_of_unseen_gpu()
    members = growth.reconcile(job.members, identity.recorded_members(folder, job))
    job = dataclasses.replace(job, members=members)
    stepped.refuse_too_large(job)
    host, host_count = (jax.process_index(), jax.process_count()) if cluster else (0, 1)
    with interrupts.raising(), contextlib.ExitStack() as held:
        with _then_parting(folder, cluster):
            if host == 0:  # The first host takes the folder for all.
                held.enter_context(_locked(folder))
                identity.check(folder, job)
                stepped.refuse_fewer_steps(folder, job)
            if not quiet:
                _introduce(folder, job, host, host_count)
            if host == 0:
                _record_and_fit(folder, job, name)
        if not folder.exists():
            raise UserError(f"Every host must reach {folder.name}. Use a shared folder.")
        identity.check(folder, job)  # Is it the same data on this host?
        heartbeat = None
        if cluster or files.is_remote(folder.path):
            timeout = (cluster or hosts.Cluster()).timeout
            heartbeat = hosts.Heartbeat(folder.path, host, host_count, timeout)
            held.enter_context(heartbeat.beating())
        mine = schedule.share_of_host(job.stepped, host, host_count)
        stepped.Stepping(job, folder, heartbeat, owns_process).run(mine, quiet)
        if host == 0:
            if heartbeat:
                heartbeat.wait_for_others()
            results.publish(folder)


def _record_and_fit(folder: RunFolder, job: Job, name: str) -> None:
    anew = identity.is_outdated(folder, job)
    job, solutions = fitted.solve(folder, job, anew)
    record = identity.record_of(folder, job, name, runtime.describe_devices())
    if anew:
        with folder.replacing(record) as draft:
            fitted.save(draft, job, solutions)
    else:
        folder.write(record)
        fitted.save(folder, job, solutions)
    files.write_json(folder.path / "config.json", nest(job.config))
    results.publish(folder)


@contextlib.contextmanager
def _then_parting(folder: RunFolder, cluster: hosts.Cluster | None) -> Iterator[None]:
    """However the block ends, the other hosts hear of it, so that none waits for ever."""
    ready = False
    try:
        yield
        ready = True
    finally:
        if cluster:
            ready = hosts.agree_and_part(ready)
    if not ready:
        raise UserError(f"The first host could not open {folder.name}. See its message.")


@contextlib.contextmanager
def _locked(folder: RunFolder) -> Iterator[None]:
    """The system frees the lock of a killed process. Buckets and other hosts go by heartbeats."""
    with contextlib.ExitStack() as stack:
        if not files.is_remote(folder.path):
            folder.path.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(folder.path / "run.lock", timeout=0))
            except filelock.Timeout:
                raise UserError(f"{folder.name} is in use by another process.") from None
        hosts.wait_until_silent(folder.path)
        yield


def _introduce(folder: RunFolder, job: Job, host: int, host_count: int) -> None:
    height, width, _ = job.dataset.images.shape
    which = f" (host {host} of {host_count})" if host_count > 1 else ""
    how = f"of {job.config['steps']:,} steps" if job.stepped else "fitted"
    reads = (
        f"{job.dataset.inputs.shape[-1]:,} features"
        if job.dataset.features
        else f"{height}x{width}"
    )
    asked = job.config["precision"], job.config["model.architecture"], height
    precision = f", {runtime.precision(*asked)}" if job.stepped else ""
    lines = [
        f"Run: {folder.name}",
        f"{counted(len(job.members), 'model')} {how} on {job.dataset.name} "
        f"({job.dataset.images.count:,} images, {reads})",
        f"Device: {runtime.describe_devices()}{precision}{which}",
        *state_guarantees(job.members, job.dataset),
    ]
    print("\n".join(lines), file=sys.stderr, flush=True)
