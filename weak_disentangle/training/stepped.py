"""Trains the members of a job that are not finished yet, then scores and shows each."""

import contextlib
import dataclasses
import functools
import sys
from collections.abc import Iterator
from typing import Any

import filelock
import jax

from weak_disentangle import files, storage
from weak_disentangle.engine import hosts, interrupts, memory, runtime, schedule
from weak_disentangle.engine.checkpoints import Checkpoints
from weak_disentangle.engine.curves import Curves
from weak_disentangle.engine.loop import Loop, Trainee
from weak_disentangle.engine.members import Member
from weak_disentangle.engine.program import Program, initial_state
from weak_disentangle.engine.threads import Crew
from weak_disentangle.errors import UserError, warn
from weak_disentangle.runs import identity, results, scoring
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.runs.model import restore
from weak_disentangle.training import assessing, fitted, growth
from weak_disentangle.training.dry_run import count, size
from weak_disentangle.training.job import Job, turns
from weak_disentangle.training.progress import Progress, state_guarantees


@dataclasses.dataclass
class Training:
    job: Job
    folder: RunFolder
    name: str
    cluster: hosts.Cluster | None = None
    quiet: bool = False
    owns_process: bool = False  # A command may die of a signal; a notebook's kernel may not.
    _fallen: set[str] = dataclasses.field(default_factory=set)
    _crew: Crew = dataclasses.field(default_factory=Crew)
    _heartbeat: hosts.Heartbeat | None = None

    @storage.outages()
    def run(self) -> None:
        identity.check(self.folder, self.job)
        runtime.configure(cpu_devices=len(self.job.members))
        if self.cluster:
            self.cluster.join()
        runtime.warn_of_unseen_gpu()
        members = growth.reconcile(
            self.job.members, identity.recorded_members(self.folder, self.job)
        )
        self.job = dataclasses.replace(self.job, members=members)
        _refuse_too_large(self.job)
        with interrupts.raising(), self._opened() as (host, host_count):
            mine = schedule.share_of_host(self.job.stepped, host, host_count)
            reached = self._unfinished(mine)
            total = len(reached) * self.steps
            self._progress = Progress(total, sum(reached.values()), self.quiet)
            with contextlib.closing(self._progress):
                self._train(mine, reached)
            if self._heartbeat and host == 0:
                self._heartbeat.wait_for_others()
            if host == 0:
                results.publish(self.folder)

    @property
    def steps(self) -> int:
        return self.job.config["steps"]

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[int, int]]:
        """Holds the folder. The first host takes it for all."""
        host, host_count = (jax.process_index(), jax.process_count()) if self.cluster else (0, 1)
        job, ready = self.job, False
        with contextlib.ExitStack() as stack:
            try:
                if host == 0:
                    stack.enter_context(_locked(self.folder))
                    identity.check(self.folder, job)
                    self._refuse_fewer_steps()
                self._introduce(host, host_count)
                if host == 0:
                    self._record()
                ready = True
            finally:
                if self.cluster:
                    ready = hosts.agree_and_part(ready)
            if not ready:
                raise UserError(
                    f"The first host could not open {self.folder.name}. See its message."
                )
            if host and not self.folder.exists():
                raise UserError(f"Every host must reach {self.folder.name}. Use a shared folder.")
            identity.check(self.folder, job)  # Is it the same data here?
            if self.cluster or files.is_remote(self.folder.path):
                timeout = (self.cluster or hosts.Cluster()).timeout
                self._heartbeat = hosts.Heartbeat(self.folder.path, host, host_count, timeout)
                stack.enter_context(self._heartbeat.beating())
            yield host, host_count

    def _record(self) -> None:
        """Writes the run's record, and the members that are fitted at once."""
        job, solutions = fitted.solve(self.folder, self.job)
        identity.write(self.folder, job, self.name, runtime.describe_devices())
        for member in job.members:
            if member.id in solutions:
                fitted.save(self.folder, job, member, solutions[member.id])
        results.publish(self.folder)

    def _refuse_fewer_steps(self) -> None:
        if not self.folder.exists() or self.folder.read()["config"]["steps"] <= self.steps:
            return
        saved = (Checkpoints(self.folder.member(member.id)).steps() for member in self.job.members)
        if (most := max(steps[0] if steps else 0 for steps in saved)) > self.steps:
            raise UserError(
                f"{self.folder.name} is already at step {most:,}, beyond steps={self.steps:,}. "
                "It is untouched. Raise steps, or choose another --workdir."
            )

    def _introduce(self, host: int, host_count: int) -> None:
        job, (height, width, _) = self.job, self.job.dataset.images.shape
        which = f" (host {host} of {host_count})" if host_count > 1 else ""
        how = f"of {self.steps:,} steps" if job.stepped else "fitted"
        reads = (
            f"{job.dataset.inputs.shape[-1]:,} features"
            if job.dataset.features
            else f"{height}x{width}"
        )
        lines = [
            f"Run: {self.folder.name}",
            f"{count(len(job.members), 'model')} {how} on {job.dataset.name} "
            f"({job.dataset.images.count:,} images, {reads})",
            f"Device: {runtime.describe_devices()}, {runtime.precision(job.config['precision'])}"
            + which,
            *state_guarantees(job.members, job.dataset),
        ]
        if not self.quiet:
            print("\n".join(lines), file=sys.stderr, flush=True)

    def _unfinished(self, members: list[Member]) -> dict[str, int]:
        """The step that each member still in need of training or of scores has reached."""
        reached = {}
        for member in members:
            folder = self.folder.member(member.id)
            result = results.read_saved(folder / "result.json")
            finished = results.is_finished(result, self.steps)
            if result.get("status") == "diverged" or (finished and files.is_remote(folder)):
                continue  # Checking every checkpoint of a bucket would download them all.
            step = Checkpoints(folder).newest()
            if not finished or (step < self.steps and not result.get("complete")):
                reached[member.id] = step
        return reached

    def _train(self, members: list[Member], reached: dict[str, int]) -> None:
        every = self.job.config["checkpoint_every"]
        cohorts = [
            cohort
            for group in schedule.group(members).values()
            if any(member.id in reached for member in group)
            for whole in self.job.cohorts(group)
            for cohort in schedule.resume(whole, reached, self.steps, every)
        ]
        # A group's cohorts share a program. Older ones are let go, with what they compiled.
        program = functools.lru_cache(jax.local_device_count())(self.job.feed.program)
        for turn in turns(cohorts, self.job.feed.streams):
            runtime.make_room_to_compile()
            self._crew.run(
                [
                    functools.partial(self._train_cohort, program(cohort.members[0].shape), cohort)
                    for cohort in turn
                ]
            )

    @storage.retried  # After a device's passing error, it starts again from the checkpoints.
    def _train_cohort(self, program: Program, cohort: schedule.Cohort) -> None:
        trainees = [self._enrol(member) for member in cohort.members]
        config, feed = self.job.config, self.job.feed
        watched = assessing.is_watched(self.job, cohort.members[0])

        def next_stop(step: int) -> int:
            return assessing.next_checkpoint(step, config["checkpoint_every"], watched)

        # A kill may have come between a checkpoint and its scores.
        self.saved(
            [t for t in trainees if t.step in (0, self.steps, next_stop(max(t.step - 1, 0)))]
        )
        if all(not t.live or t.step >= self.steps for t in trainees):
            return
        try:
            loop = Loop(program, cohort.layout, feed, trainees, self, config["log_every"])
            loop.run(self.steps, next_stop)
            return
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                feed.forget()  # The device may have lost the data too.
                raise
        if cohort.layout.lanes == 1:
            raise UserError(
                "One model does not fit in the device's memory. Free the device, or set "
                "--config.hardware.stream=true, or lower batch_size, image_size or model.width."
            )
        lanes = cohort.layout.lanes // 2
        warn(f"The device ran out of memory. Going on with {lanes} at a time on each.")
        left = [t.member for t in trainees if t.live]
        for smaller in schedule.cut(left, cohort.layout.devices, lanes, cohort.layout.first):
            self._train_cohort(program, smaller)

    def _enrol(self, member: Member) -> Trainee:
        folder = self.folder.member(member.id)
        checkpoints = Checkpoints(folder)
        step, state = restore(member, checkpoints) or (
            0,
            initial_state(member.shape, member.values),
        )
        return Trainee(member, step, jax.device_get(state), checkpoints, Curves(folder, step))

    # What follows is the loop's `Observer`.

    def compiling(self) -> contextlib.AbstractContextManager[Any]:
        self._progress.doing("compiling")
        return interrupts.fatal() if self.owns_process else contextlib.nullcontext()

    def waiting(self) -> contextlib.AbstractContextManager[Any]:
        return self._crew.waiting()

    def advanced(self, member_steps: int, seconds: float) -> None:
        self._progress.advance(member_steps, seconds / max(self._crew.working, 1))

    def halted(self) -> BaseException | None:
        return self._crew.halted() or (self._heartbeat.lost if self._heartbeat else None)

    def saved(self, trainees: list[Trainee]) -> None:
        for trainee in trainees:
            self._progress.doing("scoring")
            id, folder = trainee.member.id, self.folder.member(trainee.member.id)
            result: results.Result = {"status": "diverged", "step": trainee.step}
            if not trainee.diverged:
                try:
                    result = assessing.assess(self.job, folder, trainee)
                except scoring.Unsound:
                    trainee.diverged = True
            if trainee.diverged:
                warn(f"{id} diverged at step {trainee.step:,}, and is not scored.")
            if "fell" in result and id not in self._fallen:
                self._fallen.add(id)
                warn(f"{id}: {results.describe_fall(result['fell'])}")
            if not trainee.live:
                self._progress.skip(self.steps - trainee.step)
            if trainee.step or trainee.diverged:
                files.write_json(folder / "result.json", result)
        if any(trainee.step for trainee in trainees) and jax.process_index() == 0:
            results.publish(self.folder)


def _refuse_too_large(job: Job) -> None:
    """On a CPU, running out of memory is no error to catch: the system kills the process."""
    sharing = jax.local_device_count() if runtime.on_cpu() else 1
    available = runtime.device_memory() * sharing
    for first, *_ in schedule.group(job.stepped).values():
        needs = memory.footprint(first, job.feed.streams).peak
        facts = f"{first.id} needs about {size(needs)} of memory, and there is {size(available)}."
        if needs > memory.MARGIN * available:
            raise UserError(f"{facts} Lower batch_size, image_size or model.width.")
        if needs > available:
            warn(f"{facts} The estimate is generous, so it may just fit.")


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
