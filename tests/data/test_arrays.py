import h5py
import numpy as np
import pytest
from data.preparing import prepare_images
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from weak_disentangle.datasets.load import load_dataset, outline
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.io import arrayfile, pixels

RGB = np.random.default_rng(0).integers(256, size=(12, 8, 8, 3), dtype=np.uint8)
GREY = RGB[..., :1]


@pytest.fixture
def load(tmp_path):
    def load(size=None, fit="crop", **arrays):
        np.savez(tmp_path / "a.npz", **arrays)
        return load_dataset(str(tmp_path / "a.npz"), size, fit=fit)

    return load


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (RGB, RGB),
        (RGB.transpose(0, 3, 1, 2), RGB),
        (np.asfortranarray(RGB), RGB),
        (RGB.astype(np.int64), RGB),
        (RGB.astype(np.float32), RGB),
        (RGB * 0.9999, RGB),
        (RGB / 255, RGB),
        ((RGB / 255).astype(np.float16), RGB),
        (RGB / 127.5 - 1, RGB),
        ((RGB - 128.5) / 40, RGB),
        (RGB.astype(np.uint16) + 51_300, RGB),
        (RGB.astype(np.int16) * 6 - 400, RGB),
        (np.where(RGB > 0, RGB / 255, np.nan), RGB),
        (np.rint(RGB / 255 * 4095).astype(">u2"), RGB),
        (RGB.astype(np.uint16) * 257, RGB),
        (GREY[..., 0], GREY),
        (GREY.transpose(0, 3, 1, 2), GREY),
        (GREY > 127, (GREY > 127) * 255),
        ((GREY > 127).astype(np.uint8), (GREY > 127) * 255),
        (np.concatenate([RGB, np.full_like(GREY, 255)], axis=-1), RGB),
    ],
)
def test_every_way_of_storing_pixels_gives_the_same_images(load, stored, expected):
    dataset = load(images=stored)
    np.testing.assert_array_equal(dataset.images.stored, expected)
    np.testing.assert_array_equal(prepare_images(stored, dataset.preprocessing)[1], expected)
    assert dataset.factor_names == ()


def test_two_channels_are_grey_and_alpha(load):
    alpha = (RGB[..., 1:2] > 127).astype(np.uint8) * 255
    with pytest.warns(Notice, match="grey and alpha"):
        dataset = load(images=np.concatenate([GREY, alpha], axis=-1))
    np.testing.assert_array_equal(dataset.images.stored, np.where(alpha, GREY, 255))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": np.zeros((5, 3, 8, 3), np.uint8)}, "ambiguous which axes"),
        ({"images": np.zeros((5, 64), np.uint8)}, r"shape \(5, 64\)"),
        ({"images": RGB[:0]}, "empty"),
        ({"images": np.array([{}, []], object)}, "type object"),
        ({"x": RGB, "y": RGB}, r"no array named 'images'. It holds: x \(12"),
        ({"images": RGB, "factors": np.zeros((11, 2))}, "12 images, but 'factors' has shape"),
        ({"images": RGB, "factors": np.zeros((12, 2), object)}, "pickle"),
        ({"images": RGB, "factors": np.zeros((12, 2)), "factor_names": ["a"]}, "2 factors"),
        ({"imgs": GREY, "other": np.zeros(3)}, "latents_classes"),
    ],
)
def test_what_is_malformed_or_ambiguous_is_refused_by_name(load, arrays, message):
    with pytest.raises(UserError, match=message):
        load(**arrays)


@pytest.mark.parametrize("content", [b"", b"<html>404</html>", b"PK\x03\x04 and no more"])
def test_a_damaged_file_is_named(tmp_path, content):
    (tmp_path / "a.npz").write_bytes(content)
    with pytest.raises(UserError, match=r"a\.npz is damaged"):
        load_dataset(str(tmp_path / "a.npz"))


def test_wrong_names_and_options_list_what_is_valid(tmp_path):
    with pytest.raises(UserError, match=r"Did you mean 'dsprites'\? Valid: scene"):
        load_dataset("dsprite")
    with pytest.raises(UserError, match=r"no file or folder .*none\.npz"):
        load_dataset(str(tmp_path / "none.npz"))
    with pytest.raises(UserError, match="Valid: crop, pad, stretch"):
        load_dataset("scene", 8, fit="zoom")
    with pytest.raises(UserError, match="fraction"):
        load_dataset("scene", 8, held_out=20)
    with pytest.raises(UserError, match="goes with a CSV of pairs"):
        load_dataset("scene", 8, labels="labels.csv")


def test_a_table_of_values_becomes_classes_in_value_order(load):
    values = np.array([[0.5, -1], [np.nan, 7], [-2.0, 7]] * 4)
    dataset = load(images=RGB, factors=values, factor_names=["size", "tilt"])
    assert dataset.factor_names == ("size", "tilt")
    assert dataset.factors[:3].tolist() == [[1, 0], [-1, 1], [0, 1]]
    assert dataset.nuisance_latents == 2 and not dataset.is_oracle


def test_an_incomplete_table_is_an_oracle_without_nuisance(load):
    dataset = load(images=RGB, factors=np.stack([np.arange(12) // 2, np.arange(12) % 5], axis=1))
    assert dataset.is_oracle and not dataset.is_grid and dataset.nuisance_latents == 0


@pytest.mark.parametrize("slab_bytes", [100, 700, 1 << 20])
def test_a_grid_reads_alike_from_every_format_and_in_any_slabs(
    load, tmp_path, monkeypatch, slab_bytes
):
    monkeypatch.setattr(arrayfile, "_SLAB_BYTES", slab_bytes)
    monkeypatch.setattr(arrayfile, "_MAX_SLAB_BYTES", slab_bytes)
    grid = RGB.reshape(2, 6, 8, 8, 3)
    np.save(tmp_path / "a.npy", grid)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("images", data=grid, chunks=(1, 4, 2, 2, 1))
        file["factor_names"] = ["factor_0", "factor_1"]
    first = load(images=grid)
    np.testing.assert_array_equal(first.images.stored, RGB)
    assert first.factors.tolist() == [[i, j] for i in range(2) for j in range(6)]
    for name in ("a.npy", "a.h5"):
        assert load_dataset(str(tmp_path / name)).fingerprint == first.fingerprint
    assert outline(str(tmp_path / "a.h5")).sizes == (2, 6)


@given(st.integers(1, 40), st.sampled_from([0, 0, 3]), st.sampled_from([1, 3]), st.integers(1, 48))
def test_resizing_a_batch_equals_pillow_on_each_image(width, extra, channels, size):
    height = width + extra
    images = np.random.default_rng(0).integers(256, size=(3, height, width, channels), dtype="u1")
    for image, resized in zip(images, pixels.resize(images, size, size), strict=True):
        picture = Image.fromarray(image[..., 0] if channels == 1 else image)
        if extra:  # Pillow's releases differ in which side of an oblong they scale first.
            picture = picture.resize((size, height), Image.Resampling.LANCZOS)
        expected = np.atleast_3d(picture.resize((size, size), Image.Resampling.LANCZOS))
        np.testing.assert_array_equal(resized, expected)


def test_crop_keeps_the_centre_and_pad_keeps_everything(load):
    wide = RGB[:, :6]
    np.testing.assert_array_equal(load(images=wide).images.stored, wide[:, :, 1:7])
    np.testing.assert_array_equal(load(fit="pad", images=wide).images.stored[:, 1:7], wide)
    stretched = load(8, fit="stretch", images=wide).images.stored
    np.testing.assert_array_equal(stretched, pixels.resize(wide, 8, 8))
