"""Getting a data set to the devices: whole if it fits, and else a block of steps at a time."""

import concurrent.futures
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.engine import runtime
from weak_disentangle.engine.devices import Layout
from weak_disentangle.engine.members import Member, Shape
from weak_disentangle.engine.program import Lane, Program, Shared, draw_rows
from weak_disentangle.supervision.pools import build_pools
from weak_disentangle.supervision.sampler import Sampler


def should_stream(image_bytes: int, setting: bool | None) -> bool:
    if setting is not None:
        return setting
    # On a CPU the page cache already holds the images, so a second, private copy gains little.
    return image_bytes > (2**29 if runtime.on_cpu() else runtime.device_memory() // 2)


class Feed:
    """The data of a run, as its programs take it."""

    def __init__(
        self,
        dataset: Dataset,
        members: Sequence[Member],
        inputs: Mapping[str, np.ndarray],
        stream: bool | None = None,
    ) -> None:
        self.dataset, self._inputs, self._stream = dataset, dict(inputs), stream
        supervisions = list(dict.fromkeys(member.supervision for member in members))
        self.pools, plans = build_pools(dataset, supervisions)
        self._plans = dict(zip(supervisions, plans, strict=True))
        self._placed: dict[range, Shared] = {}

    @property
    def streams(self) -> bool:
        return should_stream(self.dataset.inputs.stored.nbytes, self._stream)

    @property
    def shared(self) -> Shared:
        # Flat, or a TPU would pad each small axis in a copy of the whole array.
        stored = np.asarray(self.dataset.inputs.stored)
        flat = None if self.streams else stored.reshape(len(stored), -1)
        return Shared(self.pools, flat, self._inputs)

    def shared_on(self, layout: Layout) -> Shared:
        if layout.span not in self._placed:
            for span in [span for span in self._placed if set(span) & set(layout.span)]:
                del self._placed[span]  # One copy of the data on a device at a time.
            self._placed[layout.span] = layout.replicate(self.shared)
        return self._placed[layout.span]

    def forget(self) -> None:
        self._placed.clear()

    def lane(self, member: Member) -> Lane:
        return Lane(member.values, self._plans[member.supervision])

    def sampler(self, shape: Shape) -> Sampler:
        sampler = Sampler.of(self.dataset, shape.task.kinds, shape["batch_size"])
        # JAX's caches keep a compiled function alive, so it must not hold on to the pixels.
        images = self.dataset.inputs
        empty = dataclasses.replace(images, stored=np.array(images.stored[:0]))
        return dataclasses.replace(sampler, images=empty)

    def program(self, shape: Shape) -> Program:
        size = shape.task.image_shape[0]
        precision = runtime.precision(shape["precision"], shape["model.architecture"], size)
        return Program(shape, self.sampler(shape), precision, block=10 if self.streams else 100)

    def stored(
        self, program: Program, layout: Layout, members: Sequence[Member]
    ) -> Callable[[int], Any]:
        """step -> the stored images of that step's block, or None if the devices hold them all."""
        if not self.streams:
            return lambda step: None
        lanes, pools = [self.lane(member) for member in members], jax.device_put(self.pools)
        rows_at = jax.jit(jax.vmap(functools.partial(draw_rows, program.sampler), (None, None, 0)))

        def read(block: int) -> Any:
            steps = np.arange(program.block, dtype=np.int32) + block * program.block
            rows = jax.device_get([rows_at(lane, pools, steps) for lane in lanes])
            return layout.scatter(
                [program.sampler.fetch(self.dataset.inputs.stored, r) for r in rows]
            )

        ahead = prefetched(read)
        return lambda step: ahead(step // program.block)


def prefetched(read: Callable[[int], Any]) -> Callable[[int], Any]:
    """`read`, with `read(n + 1)` started in the background whenever n is asked for."""
    worker = concurrent.futures.ThreadPoolExecutor(1)
    started: dict[int, concurrent.futures.Future[Any]] = {}

    def get(n: int) -> Any:
        wanted = {i: started.get(i) or worker.submit(read, i) for i in (n, n + 1)}
        started.clear()
        started.update(wanted)
        return wanted[n].result()

    return get
