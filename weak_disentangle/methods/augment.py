"""Random changes to training images, which the user declares to leave every factor as it is."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from weak_disentangle.errors import UserError, unknown
from weak_disentangle.supervision.sampler import Batch


def _flip(x: jax.Array, chance: float, key: jax.Array) -> jax.Array:
    """Left for right."""
    return jnp.where(jax.random.bernoulli(key, chance, (len(x), 1, 1, 1)), x[:, :, ::-1], x)


def _flip_vertical(x: jax.Array, chance: float, key: jax.Array) -> jax.Array:
    return jnp.where(jax.random.bernoulli(key, chance, (len(x), 1, 1, 1)), x[:, ::-1], x)


def _shift(x: jax.Array, share: float, key: jax.Array) -> jax.Array:
    """By whole pixels, up to `share` of the side each way. The edge is repeated into the gap."""
    reach = math.ceil(share * x.shape[1])
    padded = jnp.pad(x, ((0, 0), (reach, reach), (reach, reach), (0, 0)), "edge")
    corners = jax.random.randint(key, (len(x), 2), 0, 2 * reach + 1)

    def cut(image: jax.Array, corner: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(image, (corner[0], corner[1], 0), x.shape[1:])

    return jax.vmap(cut)(padded, corners)


def _colour(x: jax.Array, strength: float, key: jax.Array) -> jax.Array:
    """Brightness and contrast by up to `strength`, and each channel's gain by half as much."""
    dice = jax.random.uniform(key, (len(x), 1, 1, 2 + x.shape[-1]), minval=-1.0) * strength
    brightness, contrast, tint = jnp.split(dice, (1, 2), axis=-1)
    mean = x.mean(axis=(1, 2, 3), keepdims=True)
    return jnp.clip((mean + (1 + contrast) * (x - mean)) * (1 + brightness + tint / 2), 0, 1)


class Augmentation(NamedTuple):
    change: Callable[[jax.Array, float, jax.Array], jax.Array]  # Of images (n, H, W, C).
    strength: float


AUGMENTATIONS = {
    "flip": Augmentation(_flip, 0.5),
    "flip_vertical": Augmentation(_flip_vertical, 0.5),
    "shift": Augmentation(_shift, 0.06),
    "colour": Augmentation(_colour, 0.2),
}


def parse(text: str) -> list[Augmentation]:
    """The augmentations that `config.augment` names, as in "flip,shift=0.1"."""
    chosen = {}
    for entry in text.lower().replace("color", "colour").split(","):
        name, given, strength = (part.strip() for part in entry.partition("="))
        if not name and not given:
            continue
        if name not in AUGMENTATIONS:
            raise unknown("augmentation", name, AUGMENTATIONS)
        chosen[name] = AUGMENTATIONS[name]
        if given:
            chosen[name] = chosen[name]._replace(strength=_strength(name, strength))
    return [chosen[name] for name in AUGMENTATIONS if name in chosen]


def _strength(name: str, text: str) -> float:
    try:
        if 0 < float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise UserError(
        f"config.augment: the strength of {name} is a number above 0 and up to 1, as in "
        f"{name}={AUGMENTATIONS[name].strength}, not {text!r}."
    )


def apply(text: str, batch: Batch, key: jax.Array) -> Batch:
    """Changes each image of `batch` on its own, as `text` says.

    The changes are nuisance, which no pair shares any longer. If both images of a pair were changed
    alike, a code could be consistent by describing the change.
    """
    if not (augmentations := parse(text)):
        return batch
    changed = {}
    for kind_key, (kind, draw) in zip(
        jax.random.split(key, len(batch)), batch.items(), strict=True
    ):
        x = jnp.reshape(draw.x, (-1, *draw.x.shape[2:]))
        for i, (change, strength) in enumerate(augmentations):
            x = change(x, strength, jax.random.fold_in(kind_key, i))
        mask = jnp.asarray(draw.mask).at[:, -1].set(False)
        changed[kind] = draw._replace(x=x.reshape(draw.x.shape), mask=mask)
    return changed
