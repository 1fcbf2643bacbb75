"""Draws real examples inside the jitted step: first their rows, then their images."""

from __future__ import annotations

import dataclasses

import jax
import jax.numpy as jnp

from weak_disentangle.datasets.dataset import NOISE, Dataset, Images
from weak_disentangle.datasets.groups import Array, pair_rows
from weak_disentangle.supervision.draws import SIDES, Draw
from weak_disentangle.supervision.pools import Plan, Pools, pairs_distinct_rows

Batch = dict[str, Draw]  # By kind.
_KIND_NUMBER = {kind: number for number, kind in enumerate(SIDES)}


@dataclasses.dataclass(frozen=True)
class Sampler:
    """The facts about drawing that are fixed when a step is compiled."""

    kinds: tuple[str, ...]
    batch_size: int
    oracle: bool  # Array pair can be drawn. Otherwise examples come from a user's lists.
    distinct: bool
    images: Images

    @classmethod
    def of(cls, dataset: Dataset, kinds: tuple[str, ...], batch_size: int) -> Sampler:
        distinct = pairs_distinct_rows(dataset)
        return cls(kinds, batch_size, dataset.is_oracle, distinct, dataset.inputs)

    def rows(
        self,
        pools: Pools,
        plans: dict[str, Plan],
        key: jax.Array,
        step: Array | int,
        budget: Array | int = 0,
        noise: Array | float = 0.0,
    ) -> Batch:
        """The row inintegerss of the batch at `step`.

        An example is a function of its number. So a `budget` of examples needs no storage: it is
        a limit on the numbers. With probability `noise` an example is wrong, and stays wrong.
        """
        batch = {}
        for kind in self.kinds:
            stream = jax.random.fold_in(key, _KIND_NUMBER[kind])
            bits = jax.random.bits(jax.random.fold_in(stream, step), (self.batch_size, 2))
            limit = jnp.asarray(0 if kind == "none" else budget, jnp.uint32)
            numbers = jnp.where(limit > 0, bits[:, 0] % jnp.maximum(limit, 1), bits[:, 0])
            count = 4 + max(pools.values.shape[1], 1)
            integers = jax.vmap(_random_integers, (None, 0, None))(stream, numbers, count)
            draw = self._examples(kind, pools, plans.get(kind), integers, noise)
            batch[kind] = draw if self.oracle else _shuffle_sides(kind, draw, bits[:, 1])
        return batch

    def fetch(self, stored: Array, batch: Batch) -> dict[str, Array]:
        """(sides, B, H * W * P) as stored, for a batch of rows, on the device or in NumPy.

        They are flat, since a TPU would pad each small axis in a copy of the whole array.
        """
        return {
            kind: stored[draw.x % len(stored)].reshape(*draw.x.shape, -1)
            for kind, draw in batch.items()
        }

    def finish(self, batch: Batch, stored: dict[str, Array], key: jax.Array) -> Batch:
        """Puts float32 images (sides, B, H, W, C) in the place of rows."""
        finished = {}
        for kind, draw in batch.items():
            rows, flat = draw.x.reshape(-1), stored[kind].reshape(-1, *self.images.stored.shape[1:])
            noise_key = jax.random.fold_in(key, _KIND_NUMBER[kind])
            x = self.images.finish(flat, rows, jax.random.uniform(noise_key, (len(rows), NOISE)))
            finished[kind] = draw._replace(x=x.reshape(*draw.x.shape, *x.shape[1:]))
        return finished

    def _examples(
        self, kind: str, pools: Pools, plan: Plan | None, integers: jax.Array, noise: Array | float
    ) -> Draw:
        """`integers` (B, 4 + K) choose the set, the example, two rows, then mistakes."""
        factors = pools.values.shape[1]
        independent = pools.rows[integers[:, 2:4].T % len(pools.rows)]  # (2, B) rows.
        y = jnp.zeros((len(integers), factors))
        tied = jnp.zeros(y.shape, bool)
        if plan is None:
            nothing = jnp.zeros((len(integers), factors + 1), bool)
            return Draw(independent[:1], nothing, y, tied, jnp.zeros(len(integers), jnp.int32))
        wrong = integers[:, 4:] * 2.0**-31 < noise  # (B, K)
        which = integers[:, 0] % plan.sets
        position = plan.first[which] + integers[:, 1] % plan.length[which]
        mask, every_set = plan.mask[which], jnp.tile(plan.mask.any(axis=0), (len(integers), 1))
        x = independent if self.oracle else pools.pair_rows[position].T
        if kind == "match":
            a, b = (
                pair_rows(pools.groups, position, integers[:, 2], self.distinct)
                if self.oracle
                else x
            )
            return Draw(
                jnp.stack([a, jnp.where(wrong[:, 0], independent[1], b)]), mask, y, tied, which
            )
        if kind == "label":
            labels = jnp.where(wrong, pools.values[independent[1]], pools.values[x[0]])
            known = every_set[:, :-1] & ~jnp.isnan(labels)
            mask = every_set.at[:, :-1].set(known)
            return Draw(x[:1], mask, jnp.where(known, labels, 0), tied, which)
        if self.oracle:  # Such a pair is ranked on every ranked factor.
            mask, order = every_set, pools.values[x[0]] - pools.values[x[1]]
        else:
            order = pools.pair_order[position][:, None]
        y = jnp.where(mask[:, :-1], jnp.where(jnp.where(wrong, -order, order) > 0, 1.0, -1.0), 0.0)
        return Draw(x, mask, y, (order == 0) & mask[:, :-1], which)


def _random_integers(key: jax.Array, example: jax.Array, count: int) -> jax.Array:
    return (jax.random.bits(jax.random.fold_in(key, example), (count,)) >> 1).astype(jnp.int32)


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
