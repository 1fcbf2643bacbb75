"""Training's own batches, for other people's training loops."""

import functools
import itertools
from collections.abc import Iterator

import jax
import numpy as np

from weak_disentangle.engine.feed import prefetched
from weak_disentangle.engine.program import draw_images, draw_rows
from weak_disentangle.supervision.sampler import Batch
from weak_disentangle.training.job import Job


def iterate(job: Job) -> Iterator[Batch]:
    """The batches of the job's first member, step by step, as NumPy arrays."""
    member, cpu = job.members[0], jax.devices("cpu")[0]
    sampler = job.feed.sampler(member.shape)
    lane, pools = jax.device_put((job.feed.lane(member), job.feed.pools), cpu)
    rows_at = jax.jit(functools.partial(draw_rows, sampler))
    images_at = jax.jit(functools.partial(draw_images, member.shape, sampler))

    def read(step: int) -> Batch:
        rows = jax.device_get(rows_at(lane, pools, step))
        stored = sampler.fetch(job.dataset.inputs.stored, rows)
        return jax.tree.map(np.array, images_at(lane, rows, stored, step))

    return map(prefetched(read), itertools.count())
