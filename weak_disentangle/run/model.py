"""One trained member, as functions of NumPy arrays."""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

from weak_disentangle.data.io.images import prepare_batches
from weak_disentangle.engine.checkpoints import Checkpoints
from weak_disentangle.engine.members import Member, Shape
from weak_disentangle.engine.program import state_template
from weak_disentangle.errors import UserError
from weak_disentangle.theory.supervision import Supervision

_PIXELS_PER_CALL = 2**18


@dataclasses.dataclass(eq=False)
class Model:
    """A member of a run. Get one from `Run.model`; its weights are read on first use."""

    _member: Member
    _data: dict[str, Any]  # As run.json records it.
    _checkpoints: Checkpoints
    status: str
    _loaded: tuple[int, Any] | None = None  # The step and the state.

    def __repr__(self) -> str:
        return f"<Model {self.id}, {self.status}>"

    @property
    def id(self) -> str:
        return self._member.id

    @property
    def seed(self) -> int:
        return self._member.seed

    @property
    def settings(self) -> dict[str, Any]:
        """What the sweep sets for this member."""
        return dict(self._member.settings)

    @property
    def step(self) -> int:
        return self._weights()[0]

    @property
    def supervision(self) -> Supervision:
        return self._member.supervision

    @property
    def owners(self) -> tuple[int, ...]:
        """The factor of each code, or -1 for a spare code."""
        return self._member.task.owners

    @property
    def latent_owners(self) -> tuple[int, ...]:
        """The factor of each of the generator's latents, or -1. The codes come first."""
        return self._member.task.latent_owners

    @property
    def code_names(self) -> tuple[str, ...]:
        names, seen = [], collections.Counter[int]()
        for owner in self.owners:
            name = self._data["factor_names"][owner] if owner >= 0 else "code"
            several = owner < 0 or self.owners.count(owner) > 1
            names.append(f"{name}_{seen[owner]}" if several else name)
            seen[owner] += 1
        return tuple(names)

    @property
    def can_generate(self) -> bool:
        return self._member.shape.learner(self._member.values, "float32").generate is not None

    def encode(self, images: Any) -> np.ndarray:
        """Images -> (n, codes).

        Takes an array (n, H, W, C) of uint8 or of floats in [0, 1], or the path of an image, a
        folder or an array file. Other sizes are cropped and scaled as the training images were.
        """
        return np.concatenate([self._call("encode", x) for x in _prepared(images, self._data)])

    def translate(self, images: Any, *, reverse: bool = False) -> np.ndarray:
        """Images of the data -> (n, H, W, C) in [0, 1] of the second domain, or the reverse."""
        domain = self._second_domain()
        if not reverse:
            return self.encode(images).reshape(-1, *domain["image_shape"])
        flat = (x.reshape(len(x), len(self.owners)) for x in _prepared(images, domain))
        return np.concatenate([self._call("generate", z) for z in flat])

    def generate(self, z: Any) -> np.ndarray:
        """Latents (n, latents), drawn from N(0, I) in training -> (n, H, W, C) in [0, 1]."""
        z, latents = np.atleast_2d(np.asarray(z, np.float32)), len(self.latent_owners)
        if not self.can_generate:
            raise UserError(f"The method {self._member.fields['method']} learns no generator.")
        if z.shape[1:] != (latents,):
            raise UserError(f"z has the shape {z.shape}, and this model takes (n, {latents}).")
        return self._call("generate", z)

    def _second_domain(self) -> dict[str, Any]:
        if not self._data.get("domain"):
            raise UserError(
                f"{self.id} has learned no second domain of images, so it cannot translate. "
                "Train with the config `cyclegan`."
            )
        return self._data["domain"]

    def _weights(self) -> tuple[int, Any]:
        if self._loaded is None:
            self._loaded = restore(self._member, self._checkpoints)
        if self._loaded is None:
            raise UserError(f"{self.id} has no sound checkpoint. Train it first.")
        return self._loaded

    def _call(self, function: str, x: np.ndarray) -> np.ndarray:
        step, state = self._weights()
        self._loaded = step, jax.device_put(state)
        run = functools.partial(
            _apply, function, self._member.shape, self._member.values, self._loaded[1]
        )
        return _in_batches(run, x, _PIXELS_PER_CALL // self._member.task.image_shape[0] ** 2)

    def _release(self) -> None:
        """Forgets the weights: a sweep's would not all fit in memory."""
        self._loaded = None


def restore(member: Member, checkpoints: Checkpoints) -> tuple[int, Any] | None:
    """The newest sound step and state, if there is one."""
    template = state_template(member)
    while step := checkpoints.newest():
        try:
            return step, checkpoints.restore(step, template)
        except Exception:
            if step in checkpoints.steps():
                raise  # Otherwise training has moved on meanwhile, and there is a newer one.
    return None


def _prepared(images: Any, domain: dict[str, Any]) -> Iterable[np.ndarray]:
    """Batches of floats in [0, 1], made as the training images of `domain` were."""
    shape = tuple(domain["image_shape"])
    if not isinstance(images, str | os.PathLike):
        images = np.asarray(images)
        images = images[None] if images.shape == shape else images
        floats = images.shape[1:] == shape and images.dtype.kind == "f"
        if floats and images.min(initial=0) >= 0 and images.max(initial=0) <= 1:
            return [images]
    _, batches = prepare_batches(images, domain["preprocessing"], shape)
    return (batch / np.float32(255) for batch in batches)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply(function: str, shape: Shape, values: dict[str, Any], state: Any, x: Any) -> jax.Array:
    # Scores should not depend on the precision of the machine that takes them.
    with jax.default_matmul_precision("float32"):
        return getattr(shape.learner(values, "float32"), function)(state, x)


def _in_batches(run: Callable[[np.ndarray], Any], x: np.ndarray, size: int) -> np.ndarray:
    """Pads to one batch size, so that there is one program to compile."""
    results = []
    for start in range(0, max(len(x), 1), size):
        part = x[start : start + size].astype(np.float32, copy=False)
        padded = np.pad(part, [(0, size - len(part))] + [(0, 0)] * (x.ndim - 1))
        results.append(np.asarray(run(padded))[: len(part)])
    return np.concatenate(results)
