"""SigLIP 2's two towers against plain references and transformers, and users' texts."""

from pathlib import Path

import numpy as np
import pytest
from backbones import tiny_backbone
from safetensors.numpy import load_file
from scipy import special

from weak_disentangle.backbones import choose, from_recipe, hub
from weak_disentangle.backbones.blocks import columns_of
from weak_disentangle.errors import UserError

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 24, 24, 3), np.uint8)


@pytest.fixture
def siglip(tmp_path):
    return tiny_backbone.write_siglip(tmp_path / "siglip")


class Plain:
    """The tiny model, one input at a time and in float64."""

    def __init__(self, folder):
        stored = load_file(Path(folder, "model.safetensors"))
        self.w = {name: np.float64(value) for name, value in stored.items()}

    def dense(self, name, x):
        return x @ self.w[f"{name}.weight"].reshape(-1, x.shape[-1]).T + self.w[f"{name}.bias"]

    def norm(self, name, x):
        z = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return z * self.w[f"{name}.weight"] + self.w[f"{name}.bias"]

    def attend(self, *parts):
        heads = zip(*(np.split(part, 2, 1) for part in parts), strict=True)
        return np.hstack([special.softmax(q @ k.T / 8**0.5, 1) @ v for q, k, v in heads])

    def mlp(self, name, x):
        h = self.dense(f"{name}.mlp.fc1", x)
        h = h * (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h**3))) / 2
        return self.dense(f"{name}.mlp.fc2", h)

    def layers(self, tower, x, count):
        x = x + self.w[f"{tower}.embeddings.position_embedding.weight"]
        for name in (f"{tower}.encoder.layers.{i}" for i in range(count)):
            h = self.norm(f"{name}.layer_norm1", x)
            h = self.attend(*(self.dense(f"{name}.self_attn.{part}_proj", h) for part in "qkv"))
            x = x + self.dense(f"{name}.self_attn.out_proj", h)
            x = x + self.mlp(name, self.norm(f"{name}.layer_norm2", x))
        return x

    def patches(self, image, depth):
        image, corners = image.transpose(2, 0, 1) / 127.5 - 1, range(0, 24, 4)
        x = np.array([image[:, i : i + 4, j : j + 4].ravel() for i in corners for j in corners])
        x = self.dense("vision_model.embeddings.patch_embedding", x)
        return self.norm("vision_model.post_layernorm", self.layers("vision_model", x, depth))

    def image(self, image):
        x, head = self.patches(image, 4), "vision_model.head"
        arrays = (np.split(self.w[f"{head}.attention.in_proj_{n}"], 3) for n in ("weight", "bias"))
        inputs = zip((self.w[f"{head}.probe"][0], x, x), *arrays, strict=True)
        y = self.attend(*(h @ matrix.T + bias for h, matrix, bias in inputs))
        y = self.dense(f"{head}.attention.out_proj", y)
        return unit(y + self.mlp(head, self.norm(f"{head}.layernorm", y)))[0]

    def text(self, *words):
        ids = [*map(tiny_backbone.WORDS.index, words), 1] + [0] * (15 - len(words))
        x = self.layers(
            "text_model", self.w["text_model.embeddings.token_embedding.weight"][ids], 2
        )
        return unit(self.dense("text_model.head", self.norm("text_model.final_layer_norm", x)))[-1]


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def blocks(chosen, images):
    values = chosen.extract(images)[1]
    return {name: values[:, columns] for name, columns in columns_of(chosen.blocks).items()}


def test_the_image_tower_equals_a_plain_one(siglip):
    chosen, plain = choose(siglip), Plain(siglip)
    found = blocks(chosen, IMAGES)
    assert [block.depth for block in chosen.blocks] == [2, 2, 3, 3, 4, 4, 4, 0, 0]
    np.testing.assert_allclose(found["embedding"], list(map(plain.image, IMAGES)), atol=1e-5)
    grid = plain.patches(IMAGES[1], 3).reshape(6, 6, 16)
    np.testing.assert_allclose(found["quarters_3"][1, 32:48], grid[3:, :3].mean((0, 1)), atol=1e-5)
    np.testing.assert_allclose(found["centre_3"][1], grid[1:5, 1:5].mean((0, 1)), atol=1e-5)


def test_the_text_tower_equals_a_plain_one_and_texts_stay_text(siglip):
    plain, text = Plain(siglip), from_recipe(choose(siglip).recipe).text
    rough, marked = plain.text("a", "rough", "rock"), plain.text("rock", *["<unk>"] * 3)
    found = text(["a rough rock", "smooth", " A  ROUGH\nRock", "rock <eos>", "a rough rock"])
    np.testing.assert_allclose(
        found, [rough, plain.text("smooth"), rough, marked, rough], atol=1e-5
    )
    assert text([]).shape == (0, 16)


def test_the_text_tower_is_read_only_for_new_texts_and_never_for_images(siglip, monkeypatch):
    chosen, names = choose(siglip), []
    chosen.model.load(lambda name, *shape: names.append(name) or np.ones(shape), "float32")
    assert all(name.startswith("vision_model.") for name in names)
    first = chosen.text(["small", "large"])
    assert "weights" not in vars(chosen)
    monkeypatch.setattr(hub.ModelFiles, "open", None)
    np.testing.assert_array_equal(choose(siglip).text(["large", "small"]), first[::-1])


def test_a_text_past_the_model_s_length_is_refused_and_never_cut(siglip):
    assert len(choose(siglip).text(["rock " * 15])) == 1
    with pytest.raises(UserError, match=r"'rock rock.*too long.*17 tokens, and the limit is 16"):
        choose(siglip).text(["small", "rock " * 16])


def test_without_a_sound_tokenizer_it_reads_no_text(siglip):
    Path(siglip, "tokenizer.json").write_text("<html>")
    with pytest.raises(UserError, match=r"tokenizer\.json is damaged"):
        choose(siglip).text(["small"])
    Path(siglip, "tokenizer.json").unlink()
    assert choose(siglip).text is None


def centred_cosines(found, expected):
    return (unit(found - expected.mean(0)) * unit(expected - expected.mean(0))).sum(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_the_published_model_equals_transformers(precision, quarters):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    try:
        chosen = choose("google/siglip2-base-patch16-224", precision=precision)
    except UserError as error:
        if not str(error).startswith("Cannot download"):
            raise
        pytest.skip("needs the weights of siglip2, which could not be downloaded")
    texts, images = ["a photo of a rough rock.", "un visage âgé", "石"], quarters(224)
    tokenizer = transformers.GemmaTokenizer(tokenizer_file=str(chosen.files.folder / hub.TOKENIZER))
    ids = tokenizer(texts, padding="max_length", padding_side="right", max_length=64).input_ids
    reference = transformers.SiglipModel.from_pretrained(chosen.files.folder)
    found, pixels = blocks(chosen, images), torch.tensor(images).permute(0, 3, 1, 2) / 127.5 - 1
    with torch.no_grad():
        given = reference(torch.tensor(ids), pixels, output_hidden_states=True)
        expected = {"embedding": given.image_embeds}
        for depth in (6, 9, 12):
            x = reference.vision_model.post_layernorm(
                given.vision_model_output.hidden_states[depth]
            )
            expected[f"quarters_{depth}"] = x.reshape(4, 2, 7, 2, 7, -1).mean((2, 4)).flatten(1)
    for name, values in expected.items():
        least = 0.999 if precision == "bfloat16" else 0.99999
        assert centred_cosines(found[name], values.numpy()).min() > least, name
    assert centred_cosines(chosen.text(texts), given.text_embeds.numpy()).min() > 0.99999
