"""How much memory a member needs, without compiling anything."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, Var

from weak_disentangle.engine import runtime
from weak_disentangle.engine.members import Member, Shape
from weak_disentangle.engine.program import state_template, take_step
from weak_disentangle.supervision.draws import SIDES, Draw

MARGIN = 1.5
_TRACED: dict[Shape, tuple[int, int]] = {}  # The bytes of the state, and of a step's live arrays.
_MOST_LANES = 64
# A CPU gains nothing from more lanes, and a step must stay short for Ctrl-C to be quick.
_MOST_CPU_LANES, _MOST_CPU_BYTES = 4, 2**31


class Footprint(NamedTuple):
    state: int  # Bytes, which is also the size of a checkpoint.
    peak: int  # Bytes during a step, the state included.


def footprint(member: Member, streams: bool) -> Footprint:
    """The peak of the traced step's live arrays, with room for the copies that XLA adds."""
    shape, task = member.shape, member.task
    if shape not in _TRACED:
        size = task.image_shape[0]
        precision = runtime.precision(shape["precision"], shape["model.architecture"], size)
        learner = shape.learner(member.values, precision)
        state = state_template(member)
        step = jax.make_jaxpr(
            lambda s: take_step(learner, s, blank_batch(member), jax.random.key(0))
        )
        _TRACED[shape] = sum(map(_bytes, jax.tree.leaves(state))), _peak(step(state).jaxpr)
    held, working = _TRACED[shape]
    images = shape["batch_size"] * sum(SIDES[kind] for kind in task.kinds)
    streamed = 2 * 10 * images * math.prod(task.image_shape) if streams else 0  # Two blocks.
    return Footprint(held, held + streamed + int(MARGIN * working))


def blank_batch(member: Member) -> dict[str, Any]:
    """Zeros in the shapes of the member's batches, to trace its step with."""
    task, size = member.task, member.shape["batch_size"]
    y, mask = jnp.zeros((size, task.factors)), jnp.zeros((size, task.factors + 1), bool)
    batch: dict[str, Any] = {
        kind: Draw(
            jnp.zeros((SIDES[kind], size, *task.image_shape)), mask, y, y > 0, jnp.zeros(size, int)
        )
        for kind in task.kinds
    }
    if task.inputs:
        batch["inputs"] = {name: jnp.zeros(dims) for name, dims in task.inputs}
    return batch


def most_lanes(peak: int, data_bytes: int) -> int:
    """How many members of this `peak` one device can hold beside the data."""
    room = 0.8 * runtime.device_memory() - data_bytes
    if runtime.on_cpu():
        return max(1, min(_MOST_CPU_LANES, int(min(room, _MOST_CPU_BYTES) // peak)))
    return max(1, min(_MOST_LANES, int(room // peak)))


def _peak(jaxpr: Jaxpr) -> int:
    last_use = {v: i for i, eqn in enumerate(jaxpr.eqns) for v in eqn.invars if isinstance(v, Var)}
    last_use |= {v: len(jaxpr.eqns) for v in jaxpr.outvars if isinstance(v, Var)}
    freed = [0] * (len(jaxpr.eqns) + 1)
    live = peak = 0
    for i, eqn in enumerate(jaxpr.eqns):
        for v in eqn.outvars:
            live += _bytes(v.aval)
            freed[last_use.get(v, i)] += _bytes(v.aval)
        peak, live = max(peak, live), live - freed[i]
    return peak


def _bytes(array: Any) -> int:
    return array.size * array.dtype.itemsize
