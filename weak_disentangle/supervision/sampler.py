"""Draws real examples inside the jitted step: first their rows, then their images."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from weak_disentangle.data.dataset import NOISE, Dataset, Images
from weak_disentangle.data.groups import pair_rows
from weak_disentangle.supervision.draws import SIDES, Draw
from weak_disentangle.supervision.pools import Plan, Pools, pairs_distinct_rows

Batch = dict[str, Draw]  # By kind.
_KIND_NUMBER = {kind: number for number, kind in enumerate(SIDES)}


@dataclasses.dataclass(frozen=True)
class Sampler:
    """The facts about drawing that are fixed when a step is compiled."""

    kinds: tuple[str, ...]
    batch_size: int
    oracle: bool  # Any pair can be drawn. Otherwise examples come from a user's lists.
    distinct: bool
    images: Images

    @classmethod
    def of(cls, dataset: Dataset, kinds: tuple[str, ...], batch_size: int) -> "Sampler":
        distinct = pairs_distinct_rows(dataset)
        return cls(kinds, batch_size, dataset.is_oracle, distinct, dataset.images)

    def rows(
        self,
        pools: Pools,
        plans: dict[str, Plan],
        key: jax.Array,
        step: Any,
        budget: Any = 0,
        noise: Any = 0.0,
    ) -> Batch:
        """The row indices of the batch at `step`.

        An example is a function of its ticket. So a `budget` of examples needs no storage: it is
        a limit on the tickets. With probability `noise` an example is wrong, and stays wrong.
        """
        batch = {}
        for kind in self.kinds:
            stream = jax.random.fold_in(key, _KIND_NUMBER[kind])
            bits = jax.random.bits(jax.random.fold_in(stream, step), (self.batch_size, 2))
            limit = jnp.asarray(0 if kind == "none" else budget, jnp.uint32)
            tickets = jnp.where(limit > 0, bits[:, 0] % jnp.maximum(limit, 1), bits[:, 0])
            count = 4 + max(pools.values.shape[1], 1)
            dice = jax.vmap(_roll, (None, 0, None))(stream, tickets, count)
            draw = self._examples(kind, pools, plans.get(kind), dice, noise)
            batch[kind] = draw if self.oracle else _shuffle_sides(kind, draw, bits[:, 1])
        return batch

    def fetch(self, plates: Any, batch: Batch) -> dict[str, Any]:
        """The stored uint8 plates of a batch of rows, from the device or from a NumPy array."""
        return {kind: plates[draw.x % len(plates)] for kind, draw in batch.items()}

    def finish(self, batch: Batch, plates: dict[str, Any], key: jax.Array) -> Batch:
        """Puts float32 images (sides, B, H, W, C) in the place of rows."""
        finished = {}
        for kind, draw in batch.items():
            rows, flat = draw.x.reshape(-1), plates[kind].reshape(-1, *plates[kind].shape[2:])
            noise_key = jax.random.fold_in(key, _KIND_NUMBER[kind])
            x = self.images.finish(flat, rows, jax.random.uniform(noise_key, (len(rows), NOISE)))
            finished[kind] = draw._replace(x=x.reshape(*draw.x.shape, *x.shape[1:]))
        return finished

    def _examples(
        self, kind: str, pools: Pools, plan: Plan | None, dice: jax.Array, noise: Any
    ) -> Draw:
        """`dice` (B, 4 + K) are uniform integers: the set, the example, two rows, then mistakes."""
        factors = pools.values.shape[1]
        strangers = pools.rows[dice[:, 2:4].T % len(pools.rows)]  # (2, B), independent.
        y = jnp.zeros((len(dice), factors))
        tied = jnp.zeros(y.shape, bool)
        if plan is None:
            nothing = jnp.zeros((len(dice), factors + 1), bool)
            return Draw(strangers[:1], nothing, y, tied, jnp.zeros(len(dice), jnp.int32))
        wrong = dice[:, 4:] * 2.0**-31 < noise  # (B, K)
        which = dice[:, 0] % plan.sets
        position = plan.first[which] + dice[:, 1] % plan.length[which]
        mask, every_set = plan.mask[which], jnp.tile(plan.mask.any(axis=0), (len(dice), 1))
        x = strangers if self.oracle else pools.listed.rows[position].T
        if kind == "match":
            a, b = (
                pair_rows(pools.groups, position, dice[:, 2], self.distinct) if self.oracle else x
            )
            return Draw(
                jnp.stack([a, jnp.where(wrong[:, 0], strangers[1], b)]), mask, y, tied, which
            )
        if kind == "label":
            labels = jnp.where(wrong, pools.values[strangers[1]], pools.values[x[0]])
            known = every_set[:, :-1] & ~jnp.isnan(labels)
            mask = every_set.at[:, :-1].set(known)
            return Draw(x[:1], mask, jnp.where(known, labels, 0), tied, which)
        if self.oracle:  # Such a pair is ranked on every ranked factor.
            mask, order = every_set, pools.values[x[0]] - pools.values[x[1]]
        else:
            order = pools.listed.order[position][:, None]
        y = jnp.where(jnp.where(wrong, -order, order) > 0, 1.0, -1.0) * mask[:, :-1]
        return Draw(x, mask, y, (order == 0) & mask[:, :-1], which)


def _roll(key: jax.Array, ticket: jax.Array, count: int) -> jax.Array:
    return (jax.random.bits(jax.random.fold_in(key, ticket), (count,)) >> 1).astype(jnp.int32)


def _shuffle_sides(kind: str, draw: Draw, bits: jax.Array) -> Draw:
    """People list the larger item first, which alone would tell real pairs from generated ones.

    The label turns with the pair, so a pair called equal gets either label.
    """
    if SIDES[kind] == 1:
        return draw
    swap = bits % 2 == 1
    coin = jnp.where(bits // 2 % 2 == 1, 1.0, -1.0)[:, None]
    y = jnp.where(draw.tied, coin, jnp.where(swap[:, None], -draw.y, draw.y))
    return draw._replace(x=jnp.where(swap, draw.x[::-1], draw.x), y=y)
