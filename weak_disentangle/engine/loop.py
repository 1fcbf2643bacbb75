"""Trains one cohort, from its members' checkpoints to the last step."""

import contextlib
import dataclasses
import time
from collections.abc import Callable
from typing import Any, Protocol

import jax
import numpy as np

from weak_disentangle.engine import interrupts
from weak_disentangle.engine.curves import Curves
from weak_disentangle.engine.devices import Layout
from weak_disentangle.engine.feed import Feed
from weak_disentangle.engine.members import Member
from weak_disentangle.engine.program import Program
from weak_disentangle.methods.base import State

_SECONDS_PER_CALL = 3.0  # How long a signal may have to wait.
_BLOWN_UP = 1e12  # No sound loss comes near this.


@dataclasses.dataclass
class Trainee:
    """A member on its way. Between stretches of training its state lives on the host."""

    member: Member
    step: int
    state: State
    save: Callable[[int, State], None]  # Writes a checkpoint of a step.
    curves: Curves
    charge: Callable[[int, float], None]  # Records some steps, and its share of their CPU time.
    diverged: bool = False
    stopped: bool = False  # Early, by the observer.

    @property
    def live(self) -> bool:
        return not self.diverged and not self.stopped


class Observer(Protocol):
    def compiling(self) -> contextlib.AbstractContextManager[Any]: ...

    def waiting(self) -> contextlib.AbstractContextManager[Any]:
        """Around each wait for the devices."""

    def advanced(self, member_steps: int, seconds: float) -> None: ...

    def saved(self, trainees: list[Trainee]) -> None:
        """These have reached a checkpoint, or diverged before it."""

    def halted(self) -> BaseException | None:
        """A reason to save and stop, such as the death of another host."""


@dataclasses.dataclass
class Loop:
    program: Program
    layout: Layout
    feed: Feed
    trainees: list[Trainee]
    observer: Observer
    log_every: int
    _per_call: int = 1

    def run(self, steps: int, next_stop: Callable[[int], int]) -> None:
        """Trains up to `steps`. `next_stop` gives the checkpoint that follows a step."""
        members = [trainee.member for trainee in self.trainees]
        lanes = self.layout.scatter([self.feed.lane(member) for member in members])
        shared = self.feed.shared_on(self.layout)
        stored = self.feed.stored(self.program, self.layout, members)
        compiled = self.program.on(self.layout)

        def call(state: State, start: int, stop: int) -> tuple[Any, Any]:
            return compiled(state, lanes, shared, np.int32(start), np.int32(stop), stored(start))

        start = min(trainee.step for trainee in self.trainees)
        with self.observer.compiling(), self.observer.waiting():  # A call of no steps.
            jax.block_until_ready(call(self._states(), start, start))
        while live := [t for t in self.trainees if t.live and t.step < steps]:
            # After a kill in mid-save some members are ahead. They wait for the others.
            start = min(t.step for t in live)
            ahead = [t.step for t in live if t.step > start]
            stop = min(steps, next_stop(start), *ahead)
            moving = [t for t in live if t.step == start]
            with interrupts.deferred() as signals:
                self._stretch(call, moving, stop, lambda: bool(signals or self.observer.halted()))
            if reason := self.observer.halted():
                raise reason
            self.observer.saved(moving)

    def _states(self) -> Any:
        return self.layout.scatter([trainee.state for trainee in self.trainees])

    def _stretch(
        self, call: Callable[..., Any], moving: list[Trainee], stop: int, halt: Callable[[], bool]
    ) -> None:
        """Trains `moving` up to `stop`, or until `halt`, and saves them."""
        state, block = self._states(), self.program.block
        first = step = moving[0].step
        clock = time.process_time()
        places = {i: t for i, t in enumerate(self.trainees) if any(t is one for one in moving)}
        while step < stop and not halt() and not all(t.diverged for t in moving):
            edges = (_next_multiple(step, block), _next_multiple(step, self.log_every))
            end = min(stop, step + self._per_call, *edges)
            with self.observer.waiting():
                began = time.perf_counter()
                state, losses = call(state, step, end)
                losses = self.layout.gather(losses, len(self.trainees))
                seconds = time.perf_counter() - began
            self._per_call = max(1, int(_SECONDS_PER_CALL * (end - step) / seconds))
            before = sum(trainee.step for trainee in moving)
            for place, trainee in places.items():
                ran = {k: v[step % block :][: end - step] for k, v in losses[place].items()}
                self._note(trainee, end, ran)
            self.observer.advanced(sum(trainee.step for trainee in moving) - before, seconds)
            step = end
        share = (time.process_time() - clock) / self.layout.places
        states = self.layout.gather(state, len(self.trainees))
        for place, trainee in places.items():
            if step > first:
                _save(trainee, states[place])
                trainee.charge(step - first, share)

    def _note(self, trainee: Trainee, step: int, losses: dict[str, np.ndarray]) -> None:
        if trainee.diverged:
            return  # Its lane runs on, and touches no other.
        trainee.step = step
        for values in losses.values():
            if (unsound := ~(np.abs(values) < _BLOWN_UP)).any():
                trainee.step = min(trainee.step, step - len(values) + int(unsound.argmax()) + 1)
                trainee.diverged = True
        if not trainee.diverged:
            trainee.curves.add_losses(step, losses, self.log_every)


def _save(trainee: Trainee, state: State) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
        trainee.diverged = True
    if not trainee.diverged:  # A diverged member keeps its last sound checkpoint.
        trainee.state = state
        trainee.save(trainee.step, state)
        trainee.curves.end_interval(trainee.step)
    trainee.curves.save()


def _next_multiple(step: int, of: int) -> int:
    return (step // of + 1) * of
