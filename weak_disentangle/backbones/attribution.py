"""Which parts of an image make a function of its features differ from that of other images.

Each method gives a square map, whose cells add up to about that difference.

A network's features are means of its patch tokens, so a linear code is a sum over the patches,
each set against the same patch of the other images. A class token has no place of its own: it is
followed back through the one layer that wrote it, to the patches that it attended to there.
Gradients through more layers than that were tried, and found a planted mark far less often.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from weak_disentangle.backbones import thumbnail, transformer
from weak_disentangle.backbones.pretrained import Pretrained

STEPS = 8  # Along the straight path from the other images' mean.
CELLS = thumbnail.SIZE  # Along a side of the map, where there are no patches.
Function = Callable[[jax.Array], jax.Array]  # (n, ...) -> (n,)
Trace = dict[str, jax.Array]


def mean_gradient(function: Function, x: jax.Array, start: jax.Array) -> jax.Array:
    """On the way from `start` to `x`, which are one input each. Its product with their difference
    adds up to the function's: these are integrated gradients.
    """
    shares = ((np.arange(STEPS, dtype=np.float32) + 0.5) / STEPS).reshape(-1, *[1] * x.ndim)
    return jax.grad(lambda path: function(path).sum())(start + shares * (x - start)).mean(axis=0)


def over_pixels(function: Function, image: jax.Array, others: jax.Array) -> np.ndarray:
    """For a `function` of images. `image` and the mean of the `others` are (H, W, C)."""
    parts = mean_gradient(function, image, others) * (image - others)
    return _into_cells(np.asarray(parts).sum(axis=-1), min(CELLS, len(image)))


def trace(backbone: Pretrained, image: np.ndarray) -> Trace:
    """What `over_patches` needs of one image (S, S, C). Traces can be averaged."""
    model, weights = backbone.model.transformer, backbone.weights
    found, tokens = {"image": jnp.asarray(image[None])}, {}
    x = transformer.embed(weights, thumbnail.rescale(found["image"], backbone.size))
    for depth, layer in enumerate(weights["layers"], 1):
        before, x = x, transformer.layer(model, layer, x)
        kinds = {block.kind for block in backbone.model.blocks if block.depth == depth}
        if kinds:
            found[f"after {depth}"] = tokens[depth] = transformer.norm(model, weights["norm"], x)
        if "class" in kinds:
            found[f"before {depth}"] = before
    return found | {"features": backbone.pool(weights, tokens, found["image"])}


def over_patches(backbone: Pretrained, function: Function, own: Trace, others: Trace) -> np.ndarray:
    """For a `function` of features. `others` is the mean of their traces."""
    direction = mean_gradient(function, own["features"][0], others["features"][0])
    slopes, side = _slopes(backbone, backbone.weights, own, direction), backbone.model.side
    parts = {key: np.asarray(slopes[key] * (own[key] - others[key]))[0].sum(-1) for key in own}
    tokens = sum(x[-side * side :] for key, x in parts.items() if key not in ("image", "features"))
    return _into_cells(parts["image"], side) + np.reshape(tokens, (side, side))


@functools.partial(jax.jit, static_argnums=0)
def _slopes(
    backbone: Pretrained, weights: transformer.Weights, own: Trace, direction: jax.Array
) -> Trace:
    model = backbone.model.transformer

    def along(given: Trace) -> jax.Array:
        tokens = {block.depth: given[f"after {block.depth}"] for block in backbone.model.blocks}
        for depth in (depth for depth in tokens if f"before {depth}" in given):
            written = transformer.layer(
                model, weights["layers"][depth - 1], given[f"before {depth}"]
            )
            first = transformer.norm(model, weights["norm"], written[:, 0])
            tokens[depth] = tokens[depth].at[:, 0].set(first)
        return backbone.pool(weights, tokens, given["image"])[0] @ direction

    return jax.grad(along)(own)


def _into_cells(values: np.ndarray, cells: int) -> np.ndarray:
    """(S, S) -> (cells, cells) with the same sum. A pixel on a border is shared."""
    edges = np.arange(cells + 1) * len(values) / cells
    shares = np.diff(np.clip(edges[:, None] - np.arange(len(values)), 0, 1), axis=0)
    return shares @ values @ shares.T
