"""One trained member, as functions of NumPy arrays."""

import collections
import dataclasses
import functools
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import jax
import numpy as np
from PIL import Image

from weak_disentangle.backbones import Backbone, from_recipe
from weak_disentangle.datasets.images import ImagesLike, prepare_batches
from weak_disentangle.engine.members import Member, Shape, Values
from weak_disentangle.engine.program import state_template
from weak_disentangle.errors import UserError, warn
from weak_disentangle.io.pixels import Recipe, is_prepared
from weak_disentangle.methods.base import Learner, Method, State
from weak_disentangle.report.records import DataRecord, Setting
from weak_disentangle.runs.checkpoints import FITTED_STEP, Checkpoints, read_fit
from weak_disentangle.runs.functions import PureModel, pure_model
from weak_disentangle.theory.supervision import Supervision

_PIXELS_PER_CALL = 2**18
_IMAGES_AT_ONCE = 1024


@dataclasses.dataclass(eq=False)
class TrainedModel:
    """A member of a run, whose weights are read on first use. The public `Model` adds its uses."""

    member: Member
    data: DataRecord
    folder: Path  # The member's.
    status: str
    loaded: tuple[int, State] | None = None  # The step and the state, as saved.
    matched: tuple[int, ...] | None = None  # The owners that scoring found.
    moved: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Files, by config field.
    _settled: State = None

    def __repr__(self) -> str:
        return f"<Model {self.id}, {self.status}>"

    @property
    def id(self) -> str:
        return self.member.id

    @property
    def seed(self) -> int:
        return self.member.seed

    @property
    def settings(self) -> dict[str, Setting]:
        """What the sweep sets for this member."""
        return dict(self.member.settings)

    @property
    def method(self) -> Method:
        return self.member.method

    @property
    def step(self) -> int:
        return self._restored()[0]

    @property
    def state(self) -> State:
        """What the learner's functions take."""
        if self._settled is None:
            state, settle = self._restored()[1], self.method.settle
            settled = settle(self.member.task, self.member.config, state) if settle else state
            self._settled = jax.device_put(settled)
        return self._settled

    @property
    def supervision(self) -> Supervision:
        return self.member.supervision

    @property
    def owners(self) -> tuple[int, ...]:
        """The factor of each code, or -1 for a spare code."""
        return self.member.task.owners

    @property
    def latent_owners(self) -> tuple[int, ...]:
        """The factor of each of the generator's latents, or -1. The codes come first."""
        return self.member.task.latent_owners

    @property
    def code_names(self) -> tuple[str, ...]:
        names, seen = [], collections.Counter[int]()
        for owner in self.owners:
            name = self.data["factor_names"][owner] if owner >= 0 else "code"
            several = owner < 0 or self.owners.count(owner) > 1
            names.append(f"{name}_{seen[owner]}" if several else name)
            seen[owner] += 1
        return tuple(names)

    @property
    def learner(self) -> Learner:
        return self.member.shape.learner(self.member.values, "float32")

    @property
    def can_generate(self) -> bool:
        return self.learner.generate is not None

    @property
    def can_infer(self) -> bool:
        """Whether it finds all of an image's latents, and so can reconstruct and edit it."""
        return self.learner.infer is not None

    def encode(self, images: ImagesLike, *, discrete: bool = False) -> np.ndarray:
        """The codes of some images.

        Args:
          images: an array (n, H, W, C) of uint8 or of floats in [0, 1]; a list of paths or of PIL
            images; or the path of an image, a folder or an array file. Other sizes are cropped
            and scaled as the training images were.
          discrete: give the codes' discrete form, for a method that has one.

        Returns:
          (n, codes), in the order of `code_names`.
        """
        return self._apply_to_images("classify" if discrete else "encode", images)

    def uncertainty(self, images: ImagesLike) -> np.ndarray:
        """How sure a `probe` is of its codes.

        Args:
          images: as `encode` takes them.

        Returns:
          (n, codes) standard deviations.
        """
        return self._apply_to_images("uncertainty", images)

    def infer(self, images: ImagesLike) -> np.ndarray:
        """The latents from which `generate` would draw some images, nuisance included.

        Args:
          images: as `encode` takes them.

        Returns:
          (n, latents), in the order of `latent_owners`.
        """
        return self._apply_to_images("infer", images)

    def reconstruct(self, images: ImagesLike) -> np.ndarray:
        """Some images as the generator draws them from their own latents.

        Args:
          images: as `encode` takes them.

        Returns:
          (n, H, W, C) floats in [0, 1].
        """
        return self.generate(self.infer(images))

    def generate(self, z: np.ndarray) -> np.ndarray:
        """The generator's images.

        Args:
          z: (n, latents), drawn from N(0, I) in training. Given the codes alone, nuisance is 0.

        Returns:
          (n, H, W, C) in [0, 1].
        """
        z, latents = np.atleast_2d(np.asarray(z, np.float32)), len(self.latent_owners)
        codes = len(self.owners)
        if z.shape[1:] == (codes,):
            z = np.pad(z, [(0, 0), (0, latents - codes)])
        if self.can_generate and z.shape[1:] != (latents,):
            alone = f", or (n, {codes}) with no nuisance" if codes < latents else ""
            takes = f"(n, {latents}){alone}"
            raise UserError(f"z has the shape {z.shape}, and this model takes {takes}.")
        return self.apply("generate", z)

    def pure(self) -> PureModel:
        """The model for use inside JAX code.

        Returns:
          Its parameters, and `encode` and `generate` as pure functions of them.
        """
        return pure_model(self.learner, self.state, self.member.task)

    # What follows serves the package, and is no part of the public API.

    @property
    def matched_owners(self) -> tuple[int, ...]:
        """As `latent_owners`, with scoring's match where the method has none of its own."""
        if self.method.aligned:
            return self.latent_owners
        if self.matched is None:
            raise UserError(f"{self.id}'s codes are not matched to factors yet. Run `evaluate`.")
        return self.matched + self.latent_owners[len(self.matched) :]

    def latent_names(self, matched: list[int] | None = None) -> list[str]:
        """For pictures. `matched` is the factor that scoring found for each code, or -1."""
        names, factors = list(self.code_names), self.data["factor_names"]
        if not self.method.aligned:
            found = enumerate(matched or [-1] * len(names))
            names = [f"code {i} ({factors[k]})" if k >= 0 else f"code {i}" for i, k in found]
        return names + [f"nuisance {i}" for i in range(len(self.latent_owners) - len(names))]

    @property
    def is_fitted(self) -> bool:
        """Whether it was fitted at once, and so has one state in the place of checkpoints."""
        return self.method.solve is not None

    @property
    def weights_folder(self) -> Path:
        return self.folder / "best" if self.member.fields["keep"] == "best" else self.folder

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.weights_folder)

    def check_codes(self, codes: np.ndarray) -> None:
        """Call before its codes are handed to a user in a file."""
        if not np.isfinite(codes).all():
            raise UserError(
                f"{self.id} diverged: its codes are not finite. Choose another --member."
            )
        self.warn_if_unfinished()

    def warn_if_unfinished(self) -> None:
        if self.status != "finished":
            warn(
                f"{self.id} has not finished training. This is what it gives at step {self.step:,}."
            )

    def prepare(
        self, images: ImagesLike, skip_missing: bool = False
    ) -> tuple[list[str], Iterable[np.ndarray]]:
        """The images' names, and batches of what the encoder reads."""
        if self.extractor is None:
            return as_in_training(
                images, self.data["preprocessing"], self.data["image_shape"], skip_missing
            )
        if isinstance(images, np.ndarray) and images.shape[1:] == self.member.task.image_shape:
            return list(map(str, range(len(images)))), [images]  # Features already.
        names, values = self.extractor.extract(images, skip_missing=skip_missing)
        return names, [values[:, None, None]]

    @functools.cached_property
    def extractor(self) -> Backbone | None:
        """What turns images into the features that the encoder reads, if it reads no pixels."""
        if not (recipe := self.data.get("features")):
            return None
        return from_recipe(recipe, *map(self.moved.get, ("backbone", "features", "encoding")))

    def require(self, function: str) -> None:
        if getattr(self.learner, function) is None:
            raise UserError(f"The method {self.member.fields['method']} {_LACKS[function]}.")

    def apply(self, function: str, x: np.ndarray) -> np.ndarray:
        """One of the learner's functions, on any number of rows."""
        self.require(function)
        shape = self.member.task.image_shape
        size = _PIXELS_PER_CALL // math.prod(shape[:2]) if shape[0] > 1 else _IMAGES_AT_ONCE
        results = []
        for start in range(0, max(len(x), 1), size):  # Padded, so that one program is compiled.
            part = x[start : start + size].astype(np.float32, copy=False)
            padded = np.pad(part, [(0, size - len(part))] + [(0, 0)] * (x.ndim - 1))
            result = _apply(function, self.member.shape, self.member.values, self.state, padded)
            results.append(np.asarray(result)[: len(part)])
        return np.concatenate(results)

    def release(self) -> None:
        """Forgets the weights: a sweep's would not all fit in memory."""
        self.loaded = self._settled = None

    def _apply_to_images(self, function: str, images: ImagesLike) -> np.ndarray:
        self.require(function)
        return np.concatenate([self.apply(function, x) for x in self.prepare(images)[1]])

    def _restored(self) -> tuple[int, State]:
        if self.loaded is None and not self.is_fitted:
            self.loaded = self.checkpoints.restore(state_template(self.member))
        elif self.loaded is None and (arrays := read_fit(self.folder)):
            self.loaded = FITTED_STEP, arrays
        if self.loaded is None:
            raise UserError(f"{self.id} has no sound checkpoint. Train it first.")
        return self.loaded


_LACKS = {
    "generate": "learns no generator",
    "infer": "cannot infer all of a generator's latents. `direct` and `guided` can",
    "uncertainty": "gives its codes no uncertainty. `probe` does",
    "classify": "has no discrete codes. `direct` has",
}


def as_in_training(
    images: ImagesLike, preprocessing: Recipe, shape: list[int], skip_missing: bool = False
) -> tuple[list[str], Iterable[np.ndarray]]:
    """Names, and batches of floats in [0, 1] that are made by a recorded recipe."""
    first = images[0] if isinstance(images, list | tuple) and images else images
    if not isinstance(first, str | os.PathLike | Image.Image):
        images = np.asarray(images)
        images = images[None] if list(images.shape) == list(shape) else images
        if is_prepared(images, {**preprocessing, "shape": list(shape)}):
            return list(map(str, range(len(images)))), [images]
    names, batches = prepare_batches(images, preprocessing, shape, skip_missing=skip_missing)
    return names, (batch / np.float32(255) for batch in _regrouped(batches))


def _regrouped(batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Files of mixed sizes arrive one by one, and each call of a model costs a whole batch."""
    images = itertools.chain.from_iterable(batches)
    while group := list(itertools.islice(images, _IMAGES_AT_ONCE)):
        yield np.stack(group)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _apply(function: str, shape: Shape, values: Values, state: State, x: jax.Array) -> jax.Array:
    # Scores should not depend on the precision of the machine that takes them.
    with jax.default_matmul_precision("float32"):
        return getattr(shape.learner(values, "float32"), function)(state, x)
