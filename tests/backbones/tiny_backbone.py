"""A random DINOv2 that runs in milliseconds, saved as the published ones are."""

import dataclasses
import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from weak_disentangle.backbones.dinov2 import Architecture

TINY = Architecture(
    hidden_size=16, num_hidden_layers=4, num_attention_heads=2, patch_size=2, image_size=10
)


def write(folder, seed=0, **changes) -> str:
    """Writes the backbone, and returns what to pass as `backbone`. It reads 24x24 pixels."""
    model, rng, folder = (
        dataclasses.replace(TINY, **changes),
        np.random.default_rng(seed),
        Path(folder),
    )
    weights = {}
    for name, shape in model.shapes().items():
        is_gain = len(shape) == 1 and not name.endswith("bias")
        weights[name] = rng.normal(1 if is_gain else 0, 0.2, shape).astype(np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    config = {"model_type": "dinov2", **dataclasses.asdict(model)}
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)
