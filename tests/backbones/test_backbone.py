"""Blocks, recipes and the cache."""

import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest
from backbones import tiny_backbone
from PIL import Image

from weak_disentangle.backbones import attach, choose, from_recipe, hub
from weak_disentangle.backbones.blocks import blocks_of, columns_of
from weak_disentangle.backbones.pretrained import Pretrained, regions
from weak_disentangle.datasets.load import load_dataset
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.networks import products


@pytest.fixture
def batches(monkeypatch):
    """Grows by one with each batch that goes through a network."""
    seen, apply = [], Pretrained.apply
    monkeypatch.setattr(Pretrained, "apply", lambda *args: seen.append(1) or apply(*args))
    return seen


def folder_of(photos):
    return str(Path(photos[0]).parent)


def test_the_blocks_are_the_class_token_the_quarters_and_the_pixels(backbone):
    chosen = choose(backbone)
    images = np.random.default_rng(0).integers(0, 256, (4, 24, 24, 3), np.uint8)
    values = chosen.extract(images)[1]
    block = {name: values[:, columns] for name, columns in columns_of(chosen.blocks).items()}
    assert list(block)[-4:] == ["centre_3", "centre_4", "pixels", "contrast"]
    assert sum(each.shape[1] for each in block.values()) == values.shape[1]

    tokens = chosen.tokens(chosen.weights, images / np.float32(255))
    grid = np.asarray(tokens[2])[:, 1:].reshape(4, 12, 12, 16)
    np.testing.assert_allclose(block["class_2"], tokens[2][:, 0], atol=1e-5)
    top_right = grid[:, :6, 6:].mean(axis=(1, 2))
    np.testing.assert_allclose(block["quarters_2"][:, 16:32], top_right, atol=1e-5)
    middle = np.asarray(tokens[4])[:, 1:].reshape(grid.shape)[:, 3:9, 3:9].mean(axis=(1, 2))
    np.testing.assert_allclose(block["centre_4"], middle, atol=1e-5)
    small = Image.fromarray(images[0]).resize((16, 16), Image.Resampling.LANCZOS)
    assert np.abs(block["pixels"][0] - np.ravel(small) / 255).mean() < 0.005


@pytest.mark.parametrize("name", ["network", "pixels", "file"])
def test_a_released_recipe_tells_its_blocks_too(backbone, tmp_path, name):
    np.savez(tmp_path / "own.npz", names=["a.png"], features=np.ones((1, 3)))
    file = str(tmp_path / "own.npz") if name == "file" else None
    chosen = choose(backbone if name == "network" else "pixels", file)
    assert blocks_of(chosen.recipe) == blocks_of({"widths": chosen.widths}) == chosen.blocks
    assert chosen.text is None


def test_each_region_is_a_mean_and_an_odd_side_shares_its_middle():
    for side in (1, 4, 7, 14):
        for kind in ("centre", "quarters"):
            np.testing.assert_allclose(regions(kind, side).sum(axis=1), 1, atol=1e-6)
    top_right = regions("quarters", 3)[1].reshape(3, 3)
    np.testing.assert_array_equal(4 * top_right, [[0, 1, 1], [0, 1, 1], [0, 0, 0]])


def test_many_chunks_keep_their_order_with_repeats_and_known_images(backbone):
    chosen, rng = choose(backbone), np.random.default_rng(0)
    images = rng.integers(0, 256, (40, 24, 24, 3), np.uint8)
    alone = np.concatenate([chosen.apply(chosen.weights, x / 255) for x in np.split(images, 10)])
    chosen.extract(images[::3])
    order = rng.integers(0, 40, 100)
    np.testing.assert_allclose(chosen.extract(images[order])[1], alone[order], atol=1e-5)


def test_bfloat16_is_close_and_either_precision_serves_the_other(backbone, photos, cache, batches):
    exact = choose(backbone, precision="float32").features(photos)
    shutil.rmtree(cache / "features-v1")
    narrow = choose(backbone, precision="bfloat16")
    rounded = narrow.features(photos)
    assert rounded.dtype == np.float32 and 0 < np.abs(rounded - exact).max() < 0.05
    batches.clear()
    np.testing.assert_array_equal(choose(backbone, precision="float32").features(photos), rounded)
    assert not batches

    traced = jax.make_jaxpr(narrow.apply)(narrow.weights, np.zeros((1, 24, 24, 3), np.float32))
    assert "bf16" in str(traced) and not re.search(r"bf16\[[\d,]*\] = dot_general", str(traced))


@pytest.mark.parametrize("has_it", [False, True])
def test_bfloat16_is_chosen_where_it_is_fast(backbone, tmp_path, monkeypatch, has_it):
    monkeypatch.setattr(products, "instructions", lambda: ("avx2", "amx-bf16")[: 1 + has_it])
    wide = choose(tiny_backbone.write(tmp_path / "wide", hidden_size=256, num_hidden_layers=1))
    assert wide.precision == from_recipe(wide.recipe).precision
    assert wide.precision == ("bfloat16" if has_it else "float32")
    released = {key: value for key, value in wide.recipe.items() if key != "precision"}
    assert from_recipe(released).precision == choose(backbone).precision == "float32"


def test_contrast_ignores_exposure_and_survives_a_blank_image():
    image = np.random.default_rng(0).integers(0, 100, (16, 16, 3), np.uint8)
    chosen = choose("pixels")
    values = chosen.extract(np.stack([image, 2 * image + 30, 0 * image]))[1]
    dim, bright, blank = values[:, columns_of(chosen.blocks)["contrast"]]
    np.testing.assert_allclose(dim, bright, atol=0.05)
    assert bright.std() == pytest.approx(1, abs=0.01) and not blank.any()


@pytest.mark.parametrize("fit", ["crop", "pad"])
@pytest.mark.parametrize("network", [True, False])
def test_the_recipe_repeats_the_features_of_training(backbone, photos, cache, fit, network):
    plain = load_dataset(folder_of(photos), 16, fit=fit)
    dataset = attach(plain, backbone if network else "pixels")
    assert dataset.fingerprint != plain.fingerprint
    shutil.rmtree(cache / "features-v1", ignore_errors=True)
    again = from_recipe(json.loads(json.dumps(dataset.features.recipe)))
    assert again.blocks == blocks_of(dataset.features.recipe)
    for images in (photos[7], np.asarray(Image.open(photos[7]))[None]):
        np.testing.assert_allclose(
            again.extract(images)[1][0], dataset.features.values[7], atol=1e-5
        )


def test_images_that_are_not_files_are_enlarged_with_a_warning(backbone, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (70, 8, 8, 1), np.uint8)
    np.save(tmp_path / "images.npy", images)
    with pytest.warns(Notice, match="8x8 pixels"):
        features = attach(load_dataset(str(tmp_path / "images.npy")), backbone).features
    again = from_recipe(features.recipe).extract(images[66:])[1]
    np.testing.assert_array_equal(again, features.values[66:])


def test_a_benchmark_s_many_rows_are_refused_at_once(backbone, tmp_path):
    np.save(tmp_path / "many.npy", np.zeros((20_001, 8, 8, 1), np.uint8))
    with pytest.raises(UserError, match="20,001 images, which would take a backbone hours"):
        attach(load_dataset(str(tmp_path / "many.npy")), backbone)


def test_large_grey_and_oblong_images_give_the_features_of_what_they_show(backbone, tmp_path):
    ramp = Image.linear_gradient("L")
    ramp.resize((4000, 3000)).save(tmp_path / "large.jpg")
    ramp.resize((48, 36)).convert("RGB").save(tmp_path / "small.png")
    ramp.resize((48, 36)).rotate(180).save(tmp_path / "other.png")
    paths = [str(tmp_path / name) for name in ("large.jpg", "small.png", "other.png")]
    large, small, other = choose(backbone).features(paths)
    assert np.linalg.norm(large - small) < 0.05 * np.linalg.norm(large - other)


def test_known_files_are_not_opened_and_no_weights_are_loaded(backbone, photos, monkeypatch):
    first = choose(backbone).features(photos)
    dataset = load_dataset(folder_of(photos), 16, fit="pad")
    monkeypatch.setattr(Image, "open", None)
    monkeypatch.setattr(hub.ModelFiles, "open", None)
    np.testing.assert_array_equal(attach(dataset, backbone).features.values, first)


def test_only_new_content_is_computed(backbone, photos, tmp_path, batches):
    chosen = choose(backbone)
    first = chosen.features(photos)
    copies = [shutil.copy(path, tmp_path) for path in photos]
    batches.clear()
    np.testing.assert_array_equal(chosen.features(copies), first)
    assert not batches
    Image.open(photos[0]).rotate(180).save(photos[0])
    changed = (chosen.features(photos) != first).any(axis=1)
    assert len(batches) == 1 and changed.tolist() == [True] + [False] * 9


def test_other_weights_share_no_entries_and_do_not_pass_for_a_run_s(backbone, photos):
    chosen = choose(backbone)
    first, moved = chosen.features(photos), shutil.copytree(backbone, backbone + "2")
    tiny_backbone.write(backbone, seed=1)
    assert not np.allclose(choose(backbone).features(photos), first)
    with pytest.raises(UserError, match="not those that this run was trained with"):
        from_recipe(chosen.recipe)
    np.testing.assert_array_equal(from_recipe(chosen.recipe, moved).features(photos), first)
    with pytest.raises(UserError, match="newer weak-disentangle"):
        from_recipe({**chosen.recipe, "version": 2})


def test_an_interrupted_pass_resumes(backbone, photos, batches, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        apply = Pretrained.apply

        def interrupted(*args):
            if np.array_equal(args[-1][0], args[-1][2]):  # The last batch, filled up with repeats.
                raise KeyboardInterrupt
            return apply(*args)

        patch.setattr(Pretrained, "apply", interrupted)
        choose(backbone).features(photos)
    assert len(choose(backbone).features(photos)) == 10
    assert len(batches) == 3


def test_damaged_entries_are_made_again(backbone, photos, cache):
    first = choose(backbone).features(photos)
    entries = [path for path in (cache / "features-v1").rglob("*") if path.is_file()]
    for i, entry in enumerate(entries):
        content = entry.read_bytes()
        entry.write_bytes([b"", content[:-4], bytes(len(content))][i % 3])
    np.testing.assert_array_equal(choose(backbone).features(photos), first)


def test_passes_that_race_agree(backbone, photos):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: choose(backbone).features(photos), range(3))
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-6)


def test_a_cache_that_cannot_be_written_costs_only_a_warning(backbone, photos, cache):
    cache.mkdir(exist_ok=True)
    (cache / "features-v1").write_text("in the way")
    with pytest.warns(Notice, match="Cannot write to the cache"):
        assert len(choose(backbone).features(photos)) == 10


def test_many_features_stay_on_disk(photos, monkeypatch):
    chosen = choose("pixels")
    in_memory = chosen.features(photos * 10)
    monkeypatch.setattr("weak_disentangle.backbones.backbone._IN_MEMORY", 0)
    mapped = chosen.features(photos * 10)
    assert isinstance(mapped, np.memmap)
    np.testing.assert_array_equal(mapped, in_memory)


def test_an_unreadable_file_is_named(backbone, photos):
    Path(photos[3]).write_text("not an image")
    with pytest.raises(UserError, match=r"3\.png"):
        choose(backbone).features(photos)
    for chosen in map(choose, (backbone, "pixels")):
        with pytest.warns(Notice, match=r"(?s)skipped.*3\.png"):
            names, values = chosen.extract(folder_of(photos), skip_missing=True)
        assert names[3] == "4.png"
        np.testing.assert_allclose(values[3], chosen.features([photos[4]])[0], atol=1e-6)


def test_pixels_need_no_jax(photos):
    code = (
        "import sys; from weak_disentangle import backbones; "
        "backbones.choose('pixels').extract(sys.argv[1]); sys.exit('jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, photos[0]], check=True)
