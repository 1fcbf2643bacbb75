import importlib.util
import io
import json
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image

from weak_disentangle.datasets import tfds
from weak_disentangle.datasets.factors import grid_classes
from weak_disentangle.datasets.load import load_dataset
from weak_disentangle.errors import UserError
from weak_disentangle.io import pixels


@pytest.fixture(scope="module")
def sprites(shared):
    """The images that the TFDS samples were made from, in grid order."""
    images = np.load(shared / "data/dsprites/dsprites_downsampled.npz")["imgs"]
    return images.reshape(3, 6, 10, 16, 16, 64, 64)[:, :, ::2, ::2, ::4].reshape(-1, 64, 64) * 255


@pytest.mark.parametrize("form", ["array_record", "tfrecord"])
def test_real_dsprites_load_pixel_for_pixel(shared, sprites, form):
    root = shared / "data/tfds" / form
    dataset = load_dataset("dsprites", data_dir=str(root))
    assert np.array_equal(dataset.images.stored[..., 0], sprites)
    assert np.array_equal(dataset.factors, grid_classes((3, 6, 5, 8, 4)))
    assert dataset.factor_names == ("shape", "scale", "orientation", "x", "y")
    assert dataset.nuisance_latents == 0
    assert load_dataset("tfds:dsprites", data_dir=str(root)).fingerprint == dataset.fingerprint
    for path in (root, root / "dsprites", root / "dsprites/2.0.0"):
        assert load_dataset(str(path)).fingerprint == dataset.fingerprint


@pytest.mark.parametrize("form", ["array_record", "tfrecord"])
@pytest.mark.parametrize("damage", ["cut", "flip", "remove"])
def test_a_damaged_shard_is_refused(shared, tmp_path, form, damage):
    for path in (shared / "data/tfds" / form / "dsprites/2.0.0").iterdir():
        shutil.copyfile(path, tmp_path / path.name)
    shard = next(tmp_path.glob("*00000-of*"))
    content = shard.read_bytes()
    shard.unlink()
    if damage != "remove":
        shard.write_bytes(content[:5000] + (b"????" + content[5004:]) * (damage == "flip"))
    with pytest.raises(UserError, match="damaged"):
        load_dataset(str(tmp_path))


def write_tfds(folder, images, splits, **labels):
    """A prepared data set, as TFDS lays it out. Encoding images itself would need TensorFlow."""
    writing = pytest.importorskip("array_record.python.array_record_module")
    kinds = tfds._library().features
    from tensorflow_datasets.proto import tf_example_pb2

    folder.mkdir(parents=True)
    shape = images[0].shape if isinstance(images, np.ndarray) else (None, None, 3)
    features = {"image": kinds.Image(shape=shape)}
    for key, values in labels.items():
        scalar = kinds.Text() if isinstance(values[0], str) else kinds.Scalar(np.int64)
        group, _, name = key.rpartition("/")
        features.update({group: {name: scalar}} if group else {name: scalar})
    kinds.FeaturesDict(features).save_config(str(folder))
    name, listed = folder.parent.name, []
    for split, rows in splits.items():
        path = folder / f"{name}-{split}.array_record-00000-of-00001"
        writer = writing.ArrayRecordWriter(str(path), "group_size:1")
        for row in rows:
            example, png = tf_example_pb2.Example(), io.BytesIO()
            Image.fromarray(images[row].squeeze()).save(png, "PNG")
            feature = example.features.feature
            feature["image"].bytes_list.value.append(png.getvalue())
            for key, values in labels.items():
                if isinstance(values[row], str):
                    feature[key].bytes_list.value.append(values[row].encode())
                else:
                    feature[key].int64_list.value.append(values[row])
            writer.write(example.SerializeToString())
        writer.close()
        listed.append({"name": split, "shardLengths": [str(len(rows))]})
    info = {"name": name, "version": folder.name, "fileFormat": "array_record", "splits": listed}
    (folder / "dataset_info.json").write_text(json.dumps(info))


def test_smallnorb_joins_its_splits(tmp_path):
    rng, grid = np.random.default_rng(0), grid_classes((2, 3, 2, 2, 2))
    images = rng.integers(256, size=(48, 96, 96, 1), dtype=np.uint8)
    keys = ("label_category", "instance", "label_elevation", "label_azimuth", "label_lighting")
    splits = dict(zip(("train", "test"), rng.permutation(48).reshape(2, -1), strict=True))
    write_tfds(tmp_path / "smallnorb/2.0.0", images, splits, **dict(zip(keys, grid.T, strict=True)))
    dataset = load_dataset("smallnorb", 64, data_dir=str(tmp_path))
    assert np.array_equal(dataset.images.stored, pixels.resize(images, 64, 64))
    assert np.array_equal(dataset.factors, grid[:, [0, 2, 3, 4]])
    assert dataset.nuisance_latents == 2


def test_shapes3d_is_put_back_in_grid_order(tmp_path):
    rng, grid = np.random.default_rng(0), grid_classes((2, 1, 2, 3, 2, 2))
    images = rng.integers(256, size=(48, 64, 64, 3), dtype=np.uint8)
    names = ("floor_hue", "wall_hue", "object_hue", "scale", "shape", "orientation")
    labels = {f"label_{name}": column for name, column in zip(names, grid.T, strict=True)}
    write_tfds(tmp_path / "shapes3d/2.0.0", images, {"train": rng.permutation(48)}, **labels)
    dataset = load_dataset("shapes3d", data_dir=str(tmp_path))
    assert np.array_equal(dataset.images.stored, images) and dataset.factor_names == names


def test_any_image_data_set_loads_once_its_factors_are_named(tmp_path):
    images = [np.full((10 + i, 12, 3), (i, 50, 9), np.uint8) for i in range(4)]
    labels = {"kind": ["dog", "cat", "dog", "cat"], "attributes/age": [3, 9, 1, 3]}
    write_tfds(tmp_path / "pets/1.10.0", images, {"train": range(4)}, **labels)
    write_tfds(tmp_path / "pets/1.9.0", images, {"train": range(2)}, **labels)

    def load(name="pets", **options):
        return load_dataset(f"tfds:{name}", 8, data_dir=str(tmp_path), **options)

    dataset = load(factors="kind, attributes/age")
    assert dataset.factor_names == ("kind", "attributes_age") and dataset.nuisance_latents == 2
    assert dataset.factors.tolist() == [[0, 1], [0, 2], [1, 0], [1, 1]]
    assert dataset.images.stored[:, 0, 0, 0].tolist() == [3, 1, 2, 0]
    assert load("pets:1.9.0", factors="kind").images.count == 2
    with pytest.raises(UserError, match="some of: attributes/age, kind"):
        load()
    with pytest.raises(UserError, match="Did you mean 'kind'"):
        load(factors="kinds")
    with pytest.raises(UserError, match=r"not prepared in .* which has: pets"):
        load("cats")


def test_preparing_checks_the_extra_and_the_name_before_anything_is_built(tmp_path, monkeypatch):
    def broken(*_, **__):
        raise RuntimeError("no builder runs in this test")

    monkeypatch.setattr(tfds._library(), "builder", broken)
    monkeypatch.setattr(tfds, "_installed", lambda _: False)
    with pytest.raises(UserError, match=r'pip install ".\[tfds\]"'):
        tfds.prepare("dsprites", tmp_path)
    monkeypatch.setattr(tfds, "_installed", lambda _: True)
    with pytest.raises(UserError, match="Similar names: dsprites"):
        tfds.prepare("dsprite", tmp_path)
    with pytest.raises(UserError, match="could not prepare dsprites:2"):
        tfds.prepare("dsprites:2.0.0", tmp_path)


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs the tfds extra")
def test_preparing_through_the_stock_builder(tmp_path, monkeypatch):
    grid = grid_classes((1, 2, 1, 1, 2, 2))
    images = np.random.default_rng(0).integers(2, size=(8, 64, 64), dtype=np.uint8)
    with h5py.File(tmp_path / "sprites.hdf5", "w") as file:
        file["imgs"], file["latents/classes"], file["latents/values"] = images, grid, grid / 2
    manager = tfds._library().download.DownloadManager
    monkeypatch.setattr(manager, "download", lambda *_: tmp_path / "sprites.hdf5")
    dataset = load_dataset(str(tfds.prepare("dsprites", tmp_path)))
    assert np.array_equal(dataset.images.stored[..., 0], images * 255)
