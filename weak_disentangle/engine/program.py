"""The compiled program of a group of members: pmap(loop(vmap(draw, then step)))."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

from weak_disentangle.engine.devices import Layout
from weak_disentangle.engine.members import Member, Shape, Values
from weak_disentangle.methods import augment
from weak_disentangle.methods.base import Learner, Losses, State
from weak_disentangle.supervision.pools import Plan, Pools
from weak_disentangle.supervision.sampler import Batch, Sampler

# A member's random streams are functions of its seed and the step, and of nothing else.
_INIT, _ROWS, _IMAGES, _METHOD, _AUGMENT = range(5)


class Shared(NamedTuple):
    """What every member reads."""

    pools: Pools
    stored: chex.Array | None  # (M, H * W * P), or None if images stream from the host.
    inputs: dict[str, Any]


class Lane(NamedTuple):
    """What tells one member of a group from another."""

    values: Values
    plans: dict[str, Plan]


def _stream(values: Values, purpose: int) -> jax.Array:
    return jax.random.fold_in(jax.random.key(values["seed"], impl="threefry2x32"), purpose)


def _init(shape: Shape, values: Values) -> State:
    init = shape.learner(values, "float32").init
    assert init is not None
    with jax.default_matmul_precision("float32"):
        return init(_stream(values, _INIT))


# It runs once a member, so optimising it would cost far more than it saves.
initial_state = jax.jit(
    _init, static_argnums=0, compiler_options={"xla_backend_optimization_level": 0}
)


def state_template(member: Member) -> State:
    """The shapes and types of a member's state."""
    return initial_state.eval_shape(member.shape, member.values)


def draw_rows(sampler: Sampler, lane: Lane, pools: Pools, step: chex.Numeric) -> Batch:
    budget, noise = lane.values["supervision.budget"], lane.values["supervision.noise"]
    return sampler.rows(pools, lane.plans, _stream(lane.values, _ROWS), step, budget, noise)


def draw_images(
    shape: Shape, sampler: Sampler, lane: Lane, rows: Batch, stored: Any, step: chex.Numeric
) -> Batch:
    batch = sampler.finish(rows, stored, jax.random.fold_in(_stream(lane.values, _IMAGES), step))
    key = jax.random.fold_in(_stream(lane.values, _AUGMENT), step)
    return augment.apply(shape["augment"], batch, key)


def take_step(learner: Learner, state: State, batch: Any, key: jax.Array) -> tuple[State, Losses]:
    assert learner.step is not None
    # Otherwise a TPU rounds float32 operands to bfloat16, and a GPU to TF32.
    with jax.default_matmul_precision("float32"):
        return learner.step(state, batch, key)


@dataclasses.dataclass(frozen=True, eq=False)
class Program:
    shape: Shape
    sampler: Sampler
    precision: str
    block: int  # The most steps that one call runs.
    _compiled: dict[Layout, Callable] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def step(self) -> Callable:
        """One step of one member. Jitted, so that it is traced once for all its uses."""

        def step(
            state: State, lane: Lane, shared: Shared, t: chex.Numeric, stored: Any
        ) -> tuple[State, Losses]:
            rows = draw_rows(self.sampler, lane, shared.pools, t)
            if shared.stored is not None:
                stored = self.sampler.fetch(shared.stored, rows)
            batch: dict[str, Any] = draw_images(self.shape, self.sampler, lane, rows, stored, t)
            if shared.inputs:
                batch["inputs"] = shared.inputs
            key = jax.random.fold_in(_stream(lane.values, _METHOD), t)
            return take_step(self.shape.learner(lane.values, self.precision), state, batch, key)

        return jax.jit(step)

    def on(self, layout: Layout) -> Callable:
        """(state, lanes, shared, start, stop, stored) -> state, losses (devices, lanes, block).

        It runs steps start <= t < stop, which lie in one block. The bounds are data, so a call can
        be sized by time with no new compile and no change in results.
        """
        step = jax.vmap(self.step, in_axes=(0, 0, None, None, 0))

        def steps(
            state: State,
            lanes: Lane,
            shared: Shared,
            start: chex.Numeric,
            stop: chex.Numeric,
            streamed: Any,
        ) -> tuple[State, Losses]:
            def advance(state: State, t: chex.Numeric) -> tuple[State, Losses]:
                stored = jax.tree.map(lambda x: x[:, t % self.block], streamed)
                return step(state, lanes, shared, t, stored)

            def body(t: jax.Array, carried: tuple[State, Losses]) -> tuple[State, Losses]:
                state, curves = carried
                state, losses = advance(state, t)
                return state, {k: curves[k].at[:, t % self.block].set(losses[k]) for k in losses}

            _, losses = jax.eval_shape(advance, state, start)
            curves = {k: jnp.zeros((*v.shape, self.block), v.dtype) for k, v in losses.items()}
            return jax.lax.fori_loop(start, stop, body, (state, curves))

        return self._compiled.setdefault(layout, layout.map(steps, (0, 0, None, None, None, 0)))
