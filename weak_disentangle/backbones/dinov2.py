"""DINOv2 (Oquab et al. 2023), from the files of transformers' `Dinov2Model`."""

import dataclasses
import math
from typing import ClassVar

import numpy as np

from weak_disentangle.backbones import transformer
from weak_disentangle.backbones.blocks import Block, pooled
from weak_disentangle.backbones.transformer import Read, Transformer, Weights, read_dense, read_norm


@dataclasses.dataclass(frozen=True)
class Architecture:
    """The fields of a model's config.json that matter here, with transformers' defaults.

    Its `repr` is part of the feature cache's key, so a new name or field orphans users' caches.
    """

    hidden_size: int = 768
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    mlp_ratio: float = 4
    patch_size: int = 14
    image_size: int = 224  # What the position embeddings were learned for.
    layer_norm_eps: float = 1e-6
    qkv_bias: bool = True
    use_swiglu_ffn: bool = False

    assumed: ClassVar = {"hidden_act": "gelu", "num_channels": 3}  # Fields with no choice.
    side: ClassVar = 12  # Patches along each side of the input. Time grows with their square.

    @property
    def transformer(self) -> Transformer:
        heads, epsilon = self.num_attention_heads, self.layer_norm_eps
        return Transformer(heads, "swiglu" if self.use_swiglu_ffn else "gelu", epsilon)

    @property
    def blocks(self) -> tuple[Block, ...]:
        """From the layer at each quarter of the depth. The last two give the centre too."""
        depths = sorted({math.ceil(self.num_hidden_layers * q / 4) for q in (1, 2, 3, 4)})
        width = self.hidden_size
        return (
            *(pooled(kind, depth, width) for depth in depths for kind in ("class", "quarters")),
            *(pooled("centre", depth, width) for depth in depths[-2:]),
        )

    def load(self, read: Read, precision: str) -> Weights:
        width, learned = self.hidden_size, self.image_size // self.patch_size
        positions = read("embeddings.position_embeddings", 1, 1 + learned**2, width)[0]
        resize, grid = _bicubic(learned, self.side), positions[1:].reshape(learned, learned, width)
        grid = np.einsum("ia,abw,jb->ijw", resize, grid, resize, optimize=True)
        projection = "embeddings.patch_embeddings.projection"
        ends = {
            "mean": np.array([0.485, 0.456, 0.406]),  # Of ImageNet's pixels.
            "deviation": np.array([0.229, 0.224, 0.225]),
            "patches": transformer.read_patches(read, projection, self.patch_size, width),
            "positions": grid.reshape(-1, width),
            "class": read("embeddings.cls_token", 1, 1, width)[0, 0] + positions[0],
            "norm": read_norm(read, "layernorm", width),
        }
        layers = (self._layer(read, f"encoder.layer.{i}") for i in range(self.num_hidden_layers))
        return transformer.assemble(ends, layers, precision)

    def _layer(self, read: Read, name: str) -> Weights:
        width, hidden = self.hidden_size, int(self.hidden_size * self.mlp_ratio)
        if self.use_swiglu_ffn:
            hidden = (int(hidden * 2 / 3) + 7) // 8 * 8
            up = read_dense(read, f"{name}.mlp.weights_in", width, 2 * hidden)
            down = read_dense(read, f"{name}.mlp.weights_out", hidden, width)
        else:
            up = read_dense(read, f"{name}.mlp.fc1", width, hidden)
            down = read_dense(read, f"{name}.mlp.fc2", hidden, width)
        qkv = (
            read_dense(read, f"{name}.attention.attention.{part}", width, width, self.qkv_bias)
            for part in ("query", "key", "value")
        )

        def scaled(dense: Weights, half: int) -> Weights:
            """With the gain that follows it, which then costs nothing."""
            gain = read(f"{name}.layer_scale{half}.lambda1", width)
            return {key: array * gain for key, array in dense.items()}

        return {
            "norm1": read_norm(read, f"{name}.norm1", width),
            "qkv": transformer.side_by_side(*qkv),
            "mix": scaled(read_dense(read, f"{name}.attention.output.dense", width, width), 1),
            "norm2": read_norm(read, f"{name}.norm2", width),
            "up": up,
            "down": scaled(down, 2),
        }


def _bicubic(old: int, new: int) -> np.ndarray:
    """(new, old): PyTorch's bicubic resampling, whose kernel and edges are not `jax.image`'s."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    neighbours = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    t, a = np.abs(neighbours - centres[:, None]), -0.75
    kernel = np.where(t <= 1, ((a + 2) * t - (a + 3)) * t**2 + 1, a * (((t - 5) * t + 8) * t - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], neighbours.clip(0, old - 1)), kernel)
    return matrix
