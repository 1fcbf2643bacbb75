"""A model's encoder as one ONNX file, backbone and all."""

import dataclasses
import importlib.util
import json
import os
from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from weak_disentangle import __version__, files
from weak_disentangle.backbones import thumbnail
from weak_disentangle.backbones.backbone import read_recipe
from weak_disentangle.backbones.blocks import EMBEDDING
from weak_disentangle.backbones.pretrained import Pretrained
from weak_disentangle.backbones.transformer import Weights
from weak_disentangle.errors import UserError
from weak_disentangle.io.pixels import Recipe
from weak_disentangle.runs.model import TrainedModel

FORMAT = 1  # Of the file's inputs, outputs and metadata.
TOLERANCE = 1e-3  # Of the largest code, or of 1 if that is less.
_SQUARING = {
    "crop": "Crop the largest square from its centre",
    "pad": "Pad it to a square, equally on both sides, by repeating its edge pixels",
    "stretch": "Stretch it to a square",
}


@dataclasses.dataclass(frozen=True)
class Exported:
    """What `export` wrote."""

    out: str
    inputs: dict[str, tuple[int, ...]]  # Each float32 (n, *shape), by name.
    outputs: tuple[str, ...]  # Each float32 (n, codes).
    codes: tuple[str, ...]  # The names of their columns.
    preprocessing: str  # How to make the inputs, in words.
    difference: float  # The largest between onnxruntime's outputs and JAX's, on random inputs.


@dataclasses.dataclass(frozen=True)
class _Front:
    """All that comes before the method's own encoder."""

    preprocessing: Recipe
    inputs: dict[str, tuple[int, ...]]
    read: Callable[..., jax.Array]  # Weights and inputs -> what the encoder reads.
    weights: Weights


def export(
    model: TrainedModel, out: str | os.PathLike[str], uncertainty: bool, overwrite: bool
) -> Exported:
    """Writes the file, once onnxruntime has given the same codes from it as JAX does."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
        raise UserError('`export` needs its extra. In the checkout, run: pip install ".[onnx]"')
    from weak_disentangle.export import onnx_graph, onnx_rules

    out = os.path.expanduser(out)
    files.check_output(out, "export", overwrite)
    if uncertainty:
        model.require("uncertainty")
    pure, front = model.pure(), _front(model)
    heads = {"codes": pure.encode}
    if uncertainty and pure.uncertainty:
        heads["uncertainty"] = pure.uncertainty

    def encoder(
        weights: tuple[Weights, dict[str, jax.Array]], *inputs: jax.Array
    ) -> list[jax.Array]:
        x = front.read(weights[0], *inputs)
        return [head(weights[1], x) for head in heads.values()]

    weights = front.weights, pure.params
    written = onnx_graph.convert(encoder, weights, front.inputs, list(heads), onnx_rules.RULES)
    written.producer_name, written.producer_version = "weak-disentangle", __version__
    written.doc_string = _in_words(front)
    metadata = {"format": FORMAT, "codes": model.code_names, "preprocessing": front.preprocessing}
    for key, value in metadata.items():
        written.metadata_props.add(key=key, value=json.dumps(value))
    content = written.SerializeToString()

    rng = np.random.default_rng(0)
    trial = {name: rng.random((2, *shape), np.float32) for name, shape in front.inputs.items()}
    expected = np.stack(jax.jit(encoder)(weights, *trial.values()))
    model.check_codes(expected)
    difference = float(np.abs(np.stack(run_onnx(content, trial)) - expected).max())
    if not difference <= TOLERANCE * max(1, np.abs(expected).max()):
        raise UserError(
            f"As ONNX, this encoder's codes differ by {difference:.2g}, so nothing was written. "
            "An image's codes must not depend on the others in its batch, nor on 16-bit rounding."
        )
    files.write_output(out, content, "export")
    return Exported(
        out, front.inputs, tuple(heads), model.code_names, written.doc_string, difference
    )


def run_onnx(content: bytes, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    import onnxruntime

    try:
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        return session.run(None, inputs)
    except Exception as error:  # Its errors have no base class of their own.
        raise UserError(f"onnxruntime cannot run this encoder: {error}") from None


def _front(model: TrainedModel) -> _Front:
    if not (recorded := model.data.get("features")):
        shape = model.data["image_shape"]
        how: Recipe = {"fit": "crop", **model.data["preprocessing"], "shape": shape}
        return _Front(how, {"images": tuple(shape)}, lambda _, images: images, {})
    recipe = read_recipe(recorded)
    how = {"fit": "crop", **recipe["preprocessing"]}
    inputs = {"images": tuple(how["shape"])}
    if recipe["file"]:
        inputs[EMBEDDING] = (recipe["widths"][EMBEDDING],)
    network = cast(Pretrained, model.extractor) if recipe["sha256"] else None

    def read(weights: Weights, images: jax.Array, *embedding: jax.Array) -> jax.Array:
        images = jnp.round(255 * images) / 255  # Features are of 8-bit pixels, in `encode` too.
        blocks = [network.apply(weights, images)] if network else thumbnail.blocks(images)
        return jnp.concatenate([*embedding, *blocks], axis=1)[:, None, None]

    return _Front(how, inputs, read, network.load("float32") if network else {})


def _in_words(front: _Front) -> str:
    how = front.preprocessing
    size, _, channels = how["shape"]
    colours = "RGB" if channels == 3 else "grey (0.299 R + 0.587 G + 0.114 B)"
    deep = [
        f", taking {kind} {lo} to {hi} as 0 to 255"
        for kind, (lo, hi) in how.get("ranges", {}).items()
        if kind != "8-bit" or [lo, hi] == how.get("range")
    ]
    bands = how.get("bands")
    reading = f", and keep only its bands {bands}, counted from 1" if bands else ""
    if "rules" in how and bands in (None, [1, 2, 3]):
        reading += ", and convert any colour profile to sRGB"
    background = "black" if how.get("background") == 0 else "white"
    first = how.get("standard_size") or 0
    by_way_of = f", by way of {first}x{first} if it is larger" if first > size else ""
    steps = [
        f"Turn the image upright by its EXIF tag{reading}.",
        f"Make it 8-bit {colours}{''.join(deep)}, with {background} behind any transparency.",
        f"{_SQUARING[how['fit']]}.",
        f"Resize it to {size}x{size} with Pillow's Lanczos filter{by_way_of}.",
        f"Divide by 255, and give float32 (n, {size}, {size}, {channels}) as `images`.",
    ]
    if EMBEDDING in front.inputs:
        width = front.inputs[EMBEDDING][0]
        steps.append(
            f"Give its own features, as in training, as `{EMBEDDING}`: float32 (n, {width})."
        )
    return "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
