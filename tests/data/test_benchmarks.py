"""The real samples where there are any, and otherwise files built to the published layouts."""

import gzip
import math
import struct
import tarfile

import h5py
import numpy as np
import pytest
from data.preparing import prepare_images
from PIL import Image

from weak_disentangle.datasets.benchmarks import readers
from weak_disentangle.datasets.catalog import CATALOG
from weak_disentangle.datasets.factors import grid_classes
from weak_disentangle.datasets.load import load_dataset, outline, peek
from weak_disentangle.errors import UserError
from weak_disentangle.io import pixels

SPRITES = "dsprites_ndarray_co1sh3sc6or40x32y32_64x64"


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("grid_official_layout", (3, 6, 10, 16, 16)), ("subset", (3, 6, 40, 32, 32))],
)
def test_real_dsprites_load_pixel_for_pixel(shared, name, sizes):
    path = shared / f"data/dsprites/dsprites_{name}.npz"
    dataset, stored = load_dataset(str(path)), np.load(path)
    assert np.array_equal(dataset.images.stored[..., 0], stored["imgs"] * 255)
    assert np.array_equal(dataset.factors, stored["latents_classes"][:, -5:])
    assert dataset.factor_names == ("shape", "scale", "orientation", "x", "y")
    assert (dataset.sizes, dataset.nuisance_latents) == (sizes, 0)


def test_real_cars_load_pixel_for_pixel_by_every_route(shared, tmp_path):
    mats = shared / "data/cars3d_mat"
    grid = load_dataset(str(shared / "data/cars3d_64.npz"))
    assert (grid.factor_names, grid.sizes) == (readers.CARS3D, (4, 24, 183))
    three = grid.factors[:, 2] < 3
    with tarfile.open(tmp_path / "nips2015-analogy-data.tar.gz", "w:gz", compresslevel=1) as tar:
        for path in sorted(mats.iterdir(), reverse=True):
            tar.add(path, f"data/cars/{path.name}")
    for cars in (
        load_dataset(str(mats), 64),
        load_dataset("cars3d", 64, data_dir=str(mats)),
        load_dataset("cars3d", 64, data_dir=str(tmp_path)),
    ):
        assert np.array_equal(cars.images.stored, grid.images.stored[three])
        assert np.array_equal(cars.factors, grid.factors[three])
    small = load_dataset(str(mats / "car_001_mesh.mat"), 16)
    expected = pixels.resize(grid.images.stored[::183], 16, 16)
    assert np.array_equal(small.images.stored, expected)
    stored = load_dataset(str(mats / "car_001_mesh.mat")).images.stored
    assert np.array_equal(prepare_images(stored, small.preprocessing)[1], expected)


def test_shapes3d_labels_are_values_and_become_classes(tmp_path):
    classes = grid_classes((2, 2, 2, 3, 2, 3))
    images = np.random.default_rng(0).integers(256, size=(len(classes), 64, 64, 3), dtype="u1")
    with h5py.File(tmp_path / "3dshapes.h5", "w") as file:
        file["images"] = images
        file["labels"] = classes * [0.1, 0.1, 0.1, 0.25, 1, 30] + [0, 0, 0, 0.75, 0, -30]
    dataset = load_dataset("shapes3d", data_dir=str(tmp_path))
    assert dataset.factor_names == outline("scene").factor_names
    assert np.array_equal(dataset.factors, classes)
    assert np.array_equal(dataset.images.stored, images)


@pytest.mark.parametrize("sizes", readers.MPI3D_EDITIONS.values())
def test_the_mpi3d_edition_is_told_by_its_length(tmp_path, sizes):
    np.savez(tmp_path / "mpi3d_toy.npz", images=np.zeros((math.prod(sizes), 5, 5, 1), np.uint8))
    dataset = peek("mpi3d", data_dir=str(tmp_path))
    assert dataset.sizes == sizes and dataset.factor_names == readers.MPI3D
    assert dataset.factors[-41].tolist() == [*(size - 1 for size in sizes[:5]), 38, 39]


def test_a_file_that_is_not_the_benchmark_is_not_taken_for_it(tmp_path):
    np.savez(tmp_path / "mpi3d_toy.npz", images=np.zeros((10, 8, 8, 3), np.uint8))
    with pytest.raises(UserError, match="not laid out as mpi3d"):
        load_dataset("mpi3d", data_dir=str(tmp_path))


def write_norb(path, array):
    magic = 0x1E3D4C55 if array.dtype == np.uint8 else 0x1E3D4C54
    sizes = (*array.shape, 1, 1)[: max(3, array.ndim)]
    content = struct.pack(f"<{2 + len(sizes)}i", magic, array.ndim, *sizes) + array.tobytes()
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)


@pytest.mark.parametrize("suffix", [".mat", ".mat.gz"])
def test_smallnorb_joins_its_splits_by_label_with_the_instance_as_nuisance(tmp_path, suffix):
    rng = np.random.default_rng(0)
    labels = grid_classes((2, 3, 2, 3, 2))  # Category, instance, elevation, azimuth, lighting.
    stereo = rng.integers(256, size=(len(labels), 2, 96, 96), dtype=np.uint8)
    stored = (labels * [1, 1, 1, 2, 1]).astype("<i4")
    splits = {"5x46789x9x18x6x2x96x96-training": [1], "5x01235x9x18x6x2x96x96-testing": [0, 2]}
    for stem, instances in splits.items():
        rows = rng.permutation(np.flatnonzero(np.isin(labels[:, 1], instances)))
        parts = {"dat": stereo[rows], "cat": stored[rows, 0], "info": stored[rows, 1:]}
        for part, array in parts.items():
            write_norb(tmp_path / f"smallnorb-{stem}-{part}{suffix}", array)
    dataset = load_dataset("smallnorb", 64, data_dir=str(tmp_path))
    assert np.array_equal(dataset.factors, labels[:, [0, 2, 3, 4]])
    assert dataset.is_grid and dataset.nuisance_latents == 2
    expected = [Image.fromarray(x).resize((64, 64), Image.Resampling.LANCZOS) for x in stereo[:, 0]]
    assert np.array_equal(dataset.images.stored[..., 0], expected)
    assert load_dataset(str(tmp_path), 64).fingerprint == dataset.fingerprint
    images = next(tmp_path.glob("*training-dat*"))
    assert load_dataset(str(images), 64).images.count == 24
    images.write_bytes(images.read_bytes()[:-5000])
    with pytest.raises(UserError, match=r"training-dat.* is damaged"):
        load_dataset(str(tmp_path), 64)
    next(tmp_path.glob("*testing-cat*")).unlink()
    with pytest.raises(UserError, match=r"needs .*testing-cat"):
        load_dataset(str(tmp_path), 64)


@pytest.fixture
def scream_dir(tmp_path):
    rng = np.random.default_rng(0)
    with h5py.File(tmp_path / f"{SPRITES}.hdf5", "w") as file:
        file["imgs"] = rng.integers(2, size=(8, 64, 64), dtype=np.uint8)
        file["latents/classes"] = grid_classes((1, 2, 1, 1, 2, 2))
    (tmp_path / "scream").mkdir()
    painting = rng.integers(256, size=(400, 300, 3), dtype=np.uint8)
    Image.fromarray(painting).save(tmp_path / "scream/scream.jpg")
    return tmp_path


def test_scream_follows_the_published_recipe(scream_dir):
    dataset = load_dataset("scream", 64, data_dir=str(scream_dir))
    assert (dataset.sizes, dataset.nuisance_latents) == ((2, 1, 1, 2, 2), 2)
    with Image.open(scream_dir / "scream/scream.jpg") as image:
        image.thumbnail((350, 274))
        painting = np.asarray(image) / 255
    noise = np.random.default_rng(1).random((8, 5), np.float32)
    noise[0, :2], noise[1, :2] = 0, np.nextafter(np.float32(1), np.float32(0))
    plates = np.asarray(dataset.images.stored)
    for image, plate, u in zip(
        dataset.images.finish(plates, np.arange(8), noise), plates, noise, strict=True
    ):
        top, left = (int(float(u[i]) * (painting.shape[i] - 64)) for i in range(2))
        background = (painting[top : top + 64, left : left + 64] + u[2:]) / 2
        np.testing.assert_allclose(image, np.where(plate, 1 - background, background), atol=1e-6)


@pytest.mark.parametrize("size", [8, 128])
def test_scream_is_the_same_under_jit_at_any_size(scream_dir, size):
    import jax

    images = load_dataset("scream", size, data_dir=str(scream_dir)).images
    inputs = np.asarray(images.stored), np.arange(8), np.random.default_rng(0).random((8, 5), "f")
    expected = images.finish(*inputs)
    assert expected.shape == (8, size, size, 3) and expected.dtype == np.float32
    assert expected.min() >= 0 and expected.max() <= 1
    np.testing.assert_allclose(jax.jit(images.finish)(*inputs), expected, atol=1e-6)


def test_named_data_is_outlined_without_its_files():
    assert (outline("shapes3d").count, outline("scream").channels) == (480_000, 3)
    for name in CATALOG:
        assert len(outline(name).sizes) == len(outline(name).factor_names)
        assert outline(name).count % math.prod(outline(name).sizes) == 0 or name == "digits"
