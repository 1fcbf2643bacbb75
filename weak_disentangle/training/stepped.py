"""The driver of members that the engine trains in steps."""

import contextlib
import dataclasses
import functools
import itertools
from typing import Any

import jax

from weak_disentangle import files, storage
from weak_disentangle.engine import cost, hosts, interrupts, memory, runtime, schedule
from weak_disentangle.engine.curves import Curves
from weak_disentangle.engine.loop import Loop, Trainee
from weak_disentangle.engine.members import Member
from weak_disentangle.engine.program import Program, initial_state, state_template
from weak_disentangle.engine.threads import Threads
from weak_disentangle.errors import UserError, warn
from weak_disentangle.runs import results, scoring
from weak_disentangle.runs.checkpoints import Checkpoints
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.training import assessing
from weak_disentangle.training.dry_run import size
from weak_disentangle.training.job import Job, turns
from weak_disentangle.training.progress import Progress


@dataclasses.dataclass
class Stepping:
    job: Job
    folder: RunFolder
    heartbeat: hosts.Heartbeat | None
    owns_process: bool  # A command may die of a signal; a notebook's kernel may not.
    _fallen: set[str] = dataclasses.field(default_factory=set)
    _threads: Threads = dataclasses.field(default_factory=Threads)

    def run(self, members: list[Member], quiet: bool) -> None:
        """Trains those of `members` that are not finished yet, then scores and shows each."""
        reached = self._unfinished(members)
        self._progress = Progress(len(reached) * self.steps, sum(reached.values()), quiet)
        with contextlib.closing(self._progress):
            if reached:
                self._train(members, reached)

    @property
    def steps(self) -> int:
        return self.job.config["steps"]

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
            self._threads.run(
                [
                    functools.partial(self._train_cohort, program(cohort.members[0].shape), cohort)
                    for cohort in turn
                ]
            )

    @storage.retried  # After a device's passing error, it starts again from the checkpoints.
    def _train_cohort(self, program: Program, cohort: schedule.Cohort) -> None:
        trainees = [self._resumed(member) for member in cohort.members]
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

    def _resumed(self, member: Member) -> Trainee:
        folder = self.folder.member(member.id)
        checkpoints = Checkpoints(folder)
        saved = checkpoints.restore(state_template(member))
        step, state = saved or (0, jax.device_get(initial_state(member.shape, member.values)))

        def charge(steps: int, seconds: float) -> None:
            if runtime.on_cpu():  # Elsewhere the CPU only waits.
                cost.add(folder, steps, seconds / max(self._threads.working, 1))

        return Trainee(member, step, state, checkpoints.save, Curves(folder, step), charge)

    # What follows is the loop's `Observer`.

    def compiling(self) -> contextlib.AbstractContextManager[Any]:
        self._progress.doing("compiling")
        return interrupts.fatal() if self.owns_process else contextlib.nullcontext()

    def waiting(self) -> contextlib.AbstractContextManager[Any]:
        return self._threads.waiting()

    def advanced(self, member_steps: int, seconds: float) -> None:
        self._progress.advance(member_steps, seconds / max(self._threads.working, 1))

    def halted(self) -> BaseException | None:
        return self._threads.halted() or (self.heartbeat.lost if self.heartbeat else None)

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


def refuse_too_large(job: Job) -> None:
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


def refuse_fewer_steps(folder: RunFolder, job: Job) -> None:
    steps = job.config["steps"]
    if not folder.exists() or folder.read()["config"]["steps"] <= steps:
        return
    saved = (Checkpoints(folder.member(member.id)).steps() for member in job.stepped)
    if (most := max(itertools.chain(*saved), default=0)) > steps:
        raise UserError(
            f"{folder.name} is already at step {most:,}, beyond steps={steps:,}. "
            "It is untouched. Raise steps, or choose another --workdir."
        )
