"""The one place that knows of devices: `pmap` around `vmap`.

Members never talk to each other, so each host pmaps over its own devices, with no collectives.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


@dataclasses.dataclass(frozen=True)
class Layout:
    """A (devices, lanes) grid of places for members. Spare places repeat the first member."""

    devices: int
    lanes: int
    first: int = 0  # Which of this host's devices it starts at.

    @classmethod
    def fitting(cls, members: int, devices: int) -> "Layout":
        lanes = -(-members // devices)
        return cls(-(-members // lanes), lanes)

    @property
    def places(self) -> int:
        return self.devices * self.lanes

    @property
    def span(self) -> range:
        return range(self.first, self.first + self.devices)

    def map(self, function: Callable[..., Any], in_axes: tuple[int | None, ...]) -> Any:
        """`function` of one device's lanes, on every device. Its first argument is donated."""
        return jax.pmap(function, in_axes=in_axes, devices=_devices(self.span), donate_argnums=0)

    def scatter(self, trees: Sequence[Any]) -> Any:
        """A tree per member -> one tree of (devices, lanes, ...) arrays, each on its device."""

        def stack(*leaves: Any) -> np.ndarray:
            return np.stack(leaves).reshape(self.devices, self.lanes, *np.shape(leaves[0]))

        padded = [*trees, *[trees[0]] * (self.places - len(trees))]
        return jax.device_put(jax.tree.map(stack, *padded), _sharding(self.span, "devices"))

    def gather(self, tree: Any, members: int) -> list[Any]:
        """The inverse of `scatter`: a NumPy tree per member, which outlives the donated arrays."""
        flat = jax.tree.map(lambda x: np.array(x).reshape(self.places, *x.shape[2:]), tree)
        return [jax.tree.map(lambda x, i=i: x[i, ...], flat) for i in range(members)]

    def replicate(self, tree: Any) -> Any:
        """A copy on every device. Otherwise `pmap` would copy the data again at every call."""
        return jax.device_put(tree, _sharding(self.span))


def _devices(span: range) -> list[jax.Device]:
    return jax.local_devices()[span.start : span.stop]


@functools.cache
def _sharding(span: range, *axes: str) -> NamedSharding:
    mesh = Mesh(np.array(_devices(span)), ("devices",))
    return NamedSharding(mesh, PartitionSpec(*axes))
