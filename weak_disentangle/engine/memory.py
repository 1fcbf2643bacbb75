"""How much memory a member needs, without compiling anything."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Var

from weak_disentangle.engine import runtime
from weak_disentangle.engine.members import Member
from weak_disentangle.engine.program import state_template, take_step
from weak_disentangle.supervision.draws import SIDES, Draw

_MOST_LANES = 64
# A CPU gains nothing from more lanes, and a step must stay short for Ctrl-C to be quick.
_MOST_CPU_LANES, _MOST_CPU_BYTES = 4, 2**31


class Footprint(NamedTuple):
    state: int  # Bytes, which is also the size of a checkpoint.
    peak: int  # Bytes during a step, the state included.


def footprint(member: Member, streams: bool) -> Footprint:
    """The peak of the traced step's live arrays, with room for the copies that XLA adds."""
    shape, task, size = member.shape, member.task, member.shape["batch_size"]
    state = state_template(member)
    precision = runtime.precision(shape["precision"])
    images = {kind: (SIDES[kind], size, *task.image_shape) for kind in task.kinds}

    def step(state: Any) -> Any:
        y, mask = jnp.zeros((size, task.factors)), jnp.zeros((size, task.factors + 1), bool)
        batch: dict[str, Any] = {
            kind: Draw(jnp.zeros(x), mask, y, y > 0, jnp.zeros(size, int))
            for kind, x in images.items()
        }
        if task.inputs:
            batch["inputs"] = {name: jnp.zeros(dims) for name, dims in task.inputs}
        return take_step(shape.learner(member.values, precision), state, batch, jax.random.key(0))

    held = sum(map(_bytes, jax.tree.leaves(state)))
    streamed = 2 * 10 * sum(map(math.prod, images.values())) if streams else 0  # Two blocks.
    working = _peak(jax.make_jaxpr(step)(state).jaxpr)
    return Footprint(held, held + streamed + int(1.5 * working))


def most_lanes(peak: int, data_bytes: int) -> int:
    """How many members of this `peak` one device can hold beside the data."""
    room = 0.8 * runtime.device_memory() - data_bytes
    if runtime.on_cpu():
        return max(1, min(_MOST_CPU_LANES, int(min(room, _MOST_CPU_BYTES) // peak)))
    return max(1, min(_MOST_LANES, int(room // peak)))


def _peak(jaxpr: Any) -> int:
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
