"""A random DINOv2 and SigLIP 2 that run in milliseconds, saved as the published ones are."""

import dataclasses
import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from weak_disentangle.backbones.dinov2 import Architecture

TINY = Architecture(
    hidden_size=16, num_hidden_layers=4, num_attention_heads=2, patch_size=2, image_size=10
)
WORDS = ["<pad>", "<eos>", "<unk>", "a", "photo", "of", "rough", "smooth", "small", "large", "rock"]


def write(folder, seed=0, **changes) -> str:
    """Writes a DINOv2, and returns what to pass as `backbone`. It reads 24x24 pixels."""
    model = dataclasses.replace(TINY, **changes)
    config = {"model_type": "dinov2", **dataclasses.asdict(model)}
    return save(folder, config, dinov2_shapes(model), seed)


def write_siglip(folder, seed=0, length=16) -> str:
    """Writes a SigLIP 2. It reads 24x24 pixels, and texts of `length` tokens, one a word."""
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2}
    config = {
        "model_type": "siglip",
        "vision_config": sizes | {"num_hidden_layers": 4, "patch_size": 4, "image_size": 24},
        "text_config": sizes
        | {"num_hidden_layers": 2, "vocab_size": len(WORDS), "max_position_embeddings": length},
    }
    mlp = linear("mlp.fc1", 24, 16) | linear("mlp.fc2", 16, 24)
    layer = mlp | linear("layer_norm1", 16) | linear("layer_norm2", 16)
    for part in ("q", "k", "v", "out"):
        layer |= linear(f"self_attn.{part}_proj", 16, 16)
    head = mlp | linear("layernorm", 16) | linear("attention.out_proj", 16, 16)
    head |= {"attention.in_proj_weight": (48, 16), "attention.in_proj_bias": (48,)}
    vision = {
        **linear("embeddings.patch_embedding", 16, 3, 4, 4),
        "embeddings.position_embedding.weight": (36, 16),
        **layers("encoder.layers", 4, layer),
        **linear("post_layernorm", 16),
        **within("head", head | {"probe": (1, 1, 16)}),
    }
    text = {
        "embeddings.token_embedding.weight": (len(WORDS), 16),
        "embeddings.position_embedding.weight": (length, 16),
        **layers("encoder.layers", 2, layer),
        **linear("final_layer_norm", 16),
        **linear("head", 16, 16),
    }
    scalars = {"logit_scale": (1,), "logit_bias": (1,)}
    save(
        folder, config, within("vision_model", vision) | within("text_model", text) | scalars, seed
    )
    Path(folder, "tokenizer.json").write_text(json.dumps(tokenizer()))
    return str(folder)


def tokenizer():
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    text, end = {"Sequence": {"id": "A", "type_id": 0}}, {"id": "<eos>", "type_id": 0}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": i, "content": word, "special": True, **flags} for i, word in enumerate(WORDS[:3])
        ],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [text, {"SpecialToken": end}],
            "pair": [text, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"<eos>": {"id": "<eos>", "ids": [1], "tokens": ["<eos>"]}},
        },
        "model": {
            "type": "WordLevel",
            "vocab": {word: i for i, word in enumerate(WORDS)},
            "unk_token": "<unk>",
        },
    }


def linear(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def within(prefix, shapes):
    return {f"{prefix}.{name}": shape for name, shape in shapes.items()}


def layers(prefix, count, layer):
    return {f"{prefix}.{i}.{name}": shape for i in range(count) for name, shape in layer.items()}


def dinov2_shapes(model):
    width, patch = model.hidden_size, model.patch_size
    hidden = int(width * model.mlp_ratio)
    dense = {f"attention.attention.{part}": (width, width) for part in ("query", "key", "value")}
    unbiased = set() if model.qkv_bias else set(dense)
    dense["attention.output.dense"] = (width, width)
    if model.use_swiglu_ffn:
        hidden = (int(hidden * 2 / 3) + 7) // 8 * 8
        dense |= {"mlp.weights_in": (2 * hidden, width), "mlp.weights_out": (width, hidden)}
    else:
        dense |= {"mlp.fc1": (hidden, width), "mlp.fc2": (width, hidden)}
    layer = {f"{n}.weight": shape for n, shape in dense.items()}
    layer |= {f"{n}.bias": shape[:1] for n, shape in dense.items() if n not in unbiased}
    for vector in ("norm{}.weight", "norm{}.bias", "layer_scale{}.lambda1"):
        layer |= {vector.format(half): (width,) for half in (1, 2)}
    return {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + (model.image_size // patch) ** 2, width),
        **linear("embeddings.patch_embeddings.projection", width, 3, patch, patch),
        **layers("encoder.layer", model.num_hidden_layers, layer),
        **linear("layernorm", width),
    }


def save(folder, config, shapes, seed):
    rng, folder, weights = np.random.default_rng(seed), Path(folder), {}
    for name, shape in shapes.items():
        is_gain = len(shape) == 1 and not name.endswith("bias")
        weights[name] = rng.normal(1 if is_gain else 0, 0.2, shape).astype(np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)
