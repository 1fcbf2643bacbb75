"""SigLIP 2 (Tschannen et al. 2025), from the files of transformers' `SiglipModel`.

It has two towers, for images and for text, whose embeddings share one space. The classes hold the
fields of each tower's part of config.json that matter here, with transformers' defaults.
"""

import dataclasses
import math
from typing import ClassVar

import numpy as np

from weak_disentangle.backbones import transformer
from weak_disentangle.backbones.blocks import EMBEDDING, Block, pooled
from weak_disentangle.backbones.transformer import Read, Transformer, Weights, read_dense, read_norm


@dataclasses.dataclass(frozen=True)
class Tower:
    hidden_size: int = 768
    intermediate_size: int = 3072
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    layer_norm_eps: float = 1e-6

    assumed: ClassVar = {"hidden_act": "gelu_pytorch_tanh", "num_channels": 3}

    @property
    def transformer(self) -> Transformer:
        return Transformer(self.num_attention_heads, "tanh_gelu", self.layer_norm_eps)

    def _with_layers(self, ends: Weights, read: Read, tower: str, precision: str) -> Weights:
        names = (f"{tower}.encoder.layers.{i}" for i in range(self.num_hidden_layers))
        return transformer.assemble(ends, (self._layer(read, name) for name in names), precision)

    def _layer(self, read: Read, name: str) -> Weights:
        width = self.hidden_size
        qkv = (read_dense(read, f"{name}.self_attn.{part}_proj", width, width) for part in "qkv")
        return {
            "norm1": read_norm(read, f"{name}.layer_norm1", width),
            "qkv": transformer.side_by_side(*qkv),
            "mix": read_dense(read, f"{name}.self_attn.out_proj", width, width),
            "norm2": read_norm(read, f"{name}.layer_norm2", width),
            **self._mlp(read, name),
        }

    def _mlp(self, read: Read, name: str) -> Weights:
        return {
            "up": read_dense(read, f"{name}.mlp.fc1", self.hidden_size, self.intermediate_size),
            "down": read_dense(read, f"{name}.mlp.fc2", self.intermediate_size, self.hidden_size),
        }


@dataclasses.dataclass(frozen=True)
class ImageTower(Tower):
    """Its `repr` is part of the feature cache's key, as `dinov2.Architecture`'s is."""

    patch_size: int = 16
    image_size: int = 224

    @property
    def side(self) -> int:
        """Patches along each side of the input."""
        return self.image_size // self.patch_size

    @property
    def blocks(self) -> tuple[Block, ...]:
        """From the layers at half, three quarters and all of the depth, and then the embedding."""
        depths = sorted({math.ceil(self.num_hidden_layers * q / 4) for q in (2, 3, 4)})
        width = self.hidden_size
        return (
            *(pooled(kind, depth, width) for depth in depths for kind in ("quarters", "centre")),
            Block(EMBEDDING, width, depths[-1], "embedding"),
        )

    def load(self, read: Read, precision: str) -> Weights:
        width, first = self.hidden_size, "vision_model.embeddings"
        patches = transformer.read_patches(read, f"{first}.patch_embedding", self.patch_size, width)
        ends = {
            "mean": np.array(0.5),
            "deviation": np.array(0.5),
            "patches": patches,
            "positions": read(f"{first}.position_embedding.weight", self.side**2, width),
            "class": None,
            "norm": read_norm(read, "vision_model.post_layernorm", width),
            "pool": self._pool(read, "vision_model.head"),
        }
        return self._with_layers(ends, read, "vision_model", precision)

    def _pool(self, read: Read, name: str) -> Weights:
        """The keys' bias is left out: it adds the same to every score."""
        width = self.hidden_size
        matrices = read(f"{name}.attention.in_proj_weight", 3 * width, width)
        queries, keys, values = np.split(matrices, 3)
        query_bias, _, value_bias = np.split(read(f"{name}.attention.in_proj_bias", 3 * width), 3)
        return {
            "query": queries @ read(f"{name}.probe", 1, 1, width)[0, 0] + query_bias,
            "keys": keys.T,
            "values": values.T,
            "value_bias": value_bias,
            "mix": read_dense(read, f"{name}.attention.out_proj", width, width),
            "norm2": read_norm(read, f"{name}.layernorm", width),
            **self._mlp(read, name),
        }


@dataclasses.dataclass(frozen=True)
class TextTower(Tower):
    vocab_size: int = 32_000
    max_position_embeddings: int = 64  # The length that every text is padded to.

    def embed(self, read: Read, ids: np.ndarray, outputs: int) -> np.ndarray:
        """(n, length) tokens -> (n, outputs), of length 1. The weights are let go afterwards."""
        width, depth, first = self.hidden_size, self.num_hidden_layers, "text_model.embeddings"
        # The whole vocabulary is half of the file, so only the rows of these tokens are read.
        used, places = np.unique(ids, return_inverse=True)
        rows = read(f"{first}.token_embedding.weight", self.vocab_size, width, rows=used.tolist())
        positions = read(f"{first}.position_embedding.weight", ids.shape[1], width)
        ends = {
            "norm": read_norm(read, "text_model.final_layer_norm", width),
            "head": read_dense(read, "text_model.head", width, outputs),
        }
        weights = self._with_layers(ends, read, "text_model", "float32")
        embeddings = []
        for text in places.reshape(ids.shape):  # One at a time, so that one program serves.
            x = transformer.tokens(
                self.transformer, weights, (rows[text] + positions)[None], [depth]
            )
            # As in training, the padding is not masked, and the last place sums the text up.
            embeddings.append(transformer.unit(transformer.dense(weights["head"], x[depth][0, -1])))
        return np.stack(embeddings)
