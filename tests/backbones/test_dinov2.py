"""The network against plain references, and the files that it is read from."""

import json
from pathlib import Path

import numpy as np
import pytest
from backbones import tiny_backbone
from safetensors.numpy import load_file, save_file
from scipy import spatial, special

from weak_disentangle.backbones import choose, dinov2, hub
from weak_disentangle.errors import UserError

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def plain_forward(model, weights, image):
    """One image at the size that the positions were learned for, in float64 and in loops."""
    w = {name: np.asarray(value, np.float64) for name, value in weights.items()}

    def dense(name, x):
        return x @ w[f"{name}.weight"].T + w.get(f"{name}.bias", 0)

    def norm(name, x):
        z = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return z * w[f"{name}.weight"] + w[f"{name}.bias"]

    image, p, name = (
        (image - MEAN) / STD,
        model.patch_size,
        "embeddings.patch_embeddings.projection",
    )
    x = [w["embeddings.cls_token"][0, 0]]
    for i in range(0, len(image), p):
        for j in range(0, len(image), p):
            patch = image[i : i + p, j : j + p]
            x.append(np.einsum("ochw,hwc->o", w[f"{name}.weight"], patch) + w[f"{name}.bias"])
    x = np.array(x) + w["embeddings.position_embeddings"][0]
    for layer in (f"encoder.layer.{i}" for i in range(model.num_hidden_layers)):
        h = norm(f"{layer}.norm1", x)
        parts = [dense(f"{layer}.attention.attention.{n}", h) for n in ("query", "key", "value")]
        heads = zip(*(np.split(part, model.num_attention_heads, 1) for part in parts), strict=True)
        h = np.hstack([special.softmax(q @ k.T / q.shape[1] ** 0.5, 1) @ v for q, k, v in heads])
        x = x + w[f"{layer}.layer_scale1.lambda1"] * dense(f"{layer}.attention.output.dense", h)
        h = norm(f"{layer}.norm2", x)
        if model.use_swiglu_ffn:
            gate, value = np.split(dense(f"{layer}.mlp.weights_in", h), 2, 1)
            h = dense(f"{layer}.mlp.weights_out", gate * special.expit(gate) * value)
        else:
            h = dense(f"{layer}.mlp.fc1", h)
            h = dense(f"{layer}.mlp.fc2", h * special.ndtr(h))
        x = x + w[f"{layer}.layer_scale2.lambda1"] * h
    return norm("layernorm", x)


@pytest.mark.parametrize("changes", [{}, {"use_swiglu_ffn": True, "qkv_bias": False}])
def test_the_forward_pass_equals_a_plain_one(tmp_path, changes):
    chosen = choose(tiny_backbone.write(tmp_path, image_size=24, **changes))
    model, weights = chosen.model, load_file(tmp_path / "model.safetensors")
    images = np.random.default_rng(0).random((4, 24, 24, 3), np.float32)
    tapped = chosen.tokens(chosen.weights, images)
    assert list(tapped) == [1, 2, 3, 4]
    expected = [plain_forward(model, weights, image) for image in images]
    np.testing.assert_allclose(tapped[4], expected, atol=1e-4)


def test_every_published_depth_is_tapped_at_its_quarters():
    models = [dinov2.Architecture(num_hidden_layers=depth) for depth in (12, 24, 40, 2)]
    taps = [tuple(b.depth for b in model.blocks if b.kind == "class") for model in models]
    assert taps == [(3, 6, 9, 12), (6, 12, 18, 24), (10, 20, 30, 40), (1, 2)]


@pytest.fixture
def published():
    try:
        return choose("facebook/dinov2-small", precision="float32")
    except UserError as error:
        if not str(error).startswith("Cannot download"):
            raise
        pytest.skip("needs the weights of dinov2-small, which could not be downloaded")


def waves(size):
    return (0.5 + 0.5 * np.sin(np.arange(size * size * 3) ** 0.5)).reshape(1, size, size, 3)


def test_the_published_weights_give_what_transformers_gave(published):
    features = np.asarray(published.apply(published.weights, waves(168).astype(np.float32)))
    assert features.shape == (1, (4 * 5 + 2) * 384 + 768 + 256)
    class_12 = features[0, 3 * 5 * 384 :]
    from_pytorch = [-2.3496, 0.5969, -2.7724, -2.3061, 3.269, -2.5536]
    np.testing.assert_allclose(class_12[:6], from_pytorch, atol=1e-3)


@pytest.mark.slow
def test_the_published_weights_give_the_same_features_in_bfloat16(published, quarters):
    images = quarters(168) / 255
    exact, rounded = (published.apply(published.load(p), images) for p in ("float32", "bfloat16"))
    for ours, theirs in zip(rounded - exact.mean(0), exact - exact.mean(0), strict=True):
        assert 0.999 < 1 - spatial.distance.cosine(ours, theirs) < 1


def assert_equals_transformers(chosen, reference):
    import torch

    size = chosen.size
    images = np.concatenate([waves(size), np.random.default_rng(0).random((2, size, size, 3))])
    pixels = torch.tensor((images - MEAN) / STD, dtype=torch.float32).permute(0, 3, 1, 2)
    with torch.no_grad():
        hidden = reference.eval()(pixels, output_hidden_states=True).hidden_states
        for tap, tokens in chosen.tokens(chosen.weights, images.astype(np.float32)).items():
            np.testing.assert_allclose(tokens, reference.layernorm(hidden[tap]), atol=1e-3, rtol=0)


@pytest.mark.slow
def test_the_published_model_equals_transformers(published):
    transformers = pytest.importorskip("transformers")
    reference = transformers.Dinov2Model.from_pretrained(published.files.folder)
    assert_equals_transformers(published, reference)


@pytest.mark.slow
@pytest.mark.parametrize("swiglu", [False, True])
def test_a_model_that_transformers_saved_equals_it(tmp_path, swiglu):
    transformers = pytest.importorskip("transformers")
    transformers.set_seed(0)
    sizes = {"hidden_size": 24, "num_hidden_layers": 5, "num_attention_heads": 3, "image_size": 70}
    config = transformers.Dinov2Config(**sizes, use_swiglu_ffn=swiglu, initializer_range=0.2)
    classifier = transformers.Dinov2ForImageClassification(config)
    classifier.save_pretrained(tmp_path)
    assert_equals_transformers(choose(str(tmp_path)), classifier.dinov2)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_weights_in_half_precision_and_behind_a_prefix_are_read(backbone, dtype):
    file = Path(backbone, "model.safetensors")
    weights = load_file(file)
    save_file({f"dinov2.{name}": w.astype(dtype) for name, w in weights.items()}, file)
    with hub.locate(str(file)).open() as read:
        for name, weight in weights.items():
            assert read(name, *weight.shape).dtype == np.float32
            np.testing.assert_allclose(read(name, *weight.shape), weight, atol=1e-2)


def cut_short(folder):
    file = folder / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-100])


def with_weight(value):
    def damage(folder):
        weights = load_file(folder / "model.safetensors")
        save_file({**weights, "layernorm.bias": value}, folder / "model.safetensors")

    return damage


def with_config(**changes):
    def damage(folder):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | changes))

    return damage


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut_short, "is damaged.*Copy it again"),
        (lambda folder: (folder / "model.safetensors").write_text("<html>"), "is damaged"),
        (lambda folder: (folder / "model.safetensors").unlink(), "has no model.safetensors"),
        (with_weight(np.full(16, np.nan, np.float32)), "NaN or infinite"),
        (with_weight(np.zeros(8, np.float32)), r"no layernorm.bias of shape \(16,\)"),
        (with_config(num_hidden_layers=5), "no encoder.layer.4"),
        (with_config(model_type="clip"), "type 'clip'.*--config.features"),
        (with_config(hidden_act="relu"), "hidden_act"),
        (with_config(patch_size=[2, 2]), "patch_size must be"),
        (with_config(patch_size=0), "patch_size must be"),
        (lambda folder: (folder / "config.json").write_text("{"), "not valid JSON"),
    ],
)
def test_a_damaged_backbone_is_refused(backbone, damage, message):
    damage(Path(backbone))
    with pytest.raises(UserError, match=message):
        choose(backbone).load("float32")


def test_a_mistyped_backbone_gets_a_hint(tmp_path):
    with pytest.raises(UserError, match="Did you mean 'dinov2-base'"):
        choose("dinov2-bas")
    with pytest.raises(UserError, match="There is no backbone folder"):
        choose(str(tmp_path / "nowhere"))
