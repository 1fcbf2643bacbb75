import struct
import zlib

import numpy as np
import pytest
from data.preparing import prepare_images
from PIL import Image

from weak_disentangle.datasets.load import load_dataset
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.io.imagefiles import read_image

RGB = np.random.default_rng(0).integers(256, size=(8, 8, 3), dtype=np.uint8)
GREY = RGB[..., 0]


def stored(folder, size=None):
    return load_dataset(str(folder), size).images.stored


def deep_png(path, values):
    """Pillow cannot write 16-bit colour."""
    height, width, channels = values.shape
    header = struct.pack(">2I5B", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def deep_tiff(path, values, order, compressed):
    data = values.astype(f"{order}u2").tobytes()
    data = zlib.compress(data) if compressed else data
    tags = {256: 8, 257: 8, 258: 16, 259: 8 if compressed else 1, 262: 2, 273: 122, 277: 3}
    tags |= {278: 8, 279: len(data)}
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, v, 0) for tag, v in tags.items())
    start = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(tags))
    path.write_bytes(start + entries + bytes(4) + data)


def test_formats_and_modes_give_the_same_pixels(tmp_path):
    picture = Image.fromarray(RGB)
    picture.save(tmp_path / "1.PNG")
    picture.save(tmp_path / "2.webp", lossless=True)
    picture.save(tmp_path / "3.tif", compression="tiff_lzw")
    picture.convert("RGBA").save(tmp_path / "4.png")
    picture.convert("CMYK").save(tmp_path / "5.tiff")
    picture.quantize(64).save(tmp_path / "6.png")
    Image.fromarray(GREY).save(tmp_path / "10.png")
    *colour, grey = stored(tmp_path)
    assert len(colour) == 6 and all(np.array_equal(image, RGB) for image in colour)
    assert np.array_equal(grey, np.stack([GREY] * 3, axis=-1))


def test_grey_images_get_one_channel_however_they_were_saved(tmp_path):
    Image.fromarray(GREY).convert("RGB").save(tmp_path / "1.png")
    Image.fromarray(GREY > 127).save(tmp_path / "2.png")
    assert np.array_equal(stored(tmp_path)[..., 0], [GREY, (GREY > 127) * 255])


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "jpg"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    upright = np.zeros((32, 16, 3), np.uint8)
    upright[:16, :8] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / f"a.{suffix}", exif=exif, lossless=True)
    assert np.abs(read_image(str(tmp_path / f"a.{suffix}")) - upright.astype(int)).max() < 8


@pytest.mark.parametrize(("ink", "background"), [(0, 255), (255, 0)])
def test_transparency_shows_a_background_that_does_not_hide_the_object(tmp_path, ink, background):
    inside = GREY > 127
    rgba = np.dstack([np.where(inside, ink, GREY)] * 3 + [inside * 255]).astype(np.uint8)
    Image.fromarray(rgba).save(tmp_path / "1.png")
    keyed = Image.fromarray(inside.astype(np.uint8)).convert("P")
    keyed.putpalette([9, 9, 9, ink, ink, ink])
    keyed.save(tmp_path / "2.png", transparency=0)
    assert np.array_equal(stored(tmp_path)[..., 0], [np.where(inside, ink, background)] * 2)


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_16_bit_colour_png_keeps_every_bit(tmp_path, channels):
    values = np.random.default_rng(0).integers(2**16, size=(8, 9, channels))
    deep_png(tmp_path / "a.png", values)
    assert np.array_equal(read_image(str(tmp_path / "a.png")), values)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compressed", [False, True])
def test_16_bit_colour_tiff_keeps_every_bit(tmp_path, order, compressed):
    values = np.random.default_rng(0).integers(2**12, size=(8, 8, 3))
    deep_tiff(tmp_path / "a.tif", values, order, compressed)
    assert np.array_equal(read_image(str(tmp_path / "a.tif")), values)


def test_12_bits_share_one_scale_which_a_dark_new_image_keeps(tmp_path):
    for name, top in {"bright.png": 4095, "dark.tif": 273}.items():
        Image.fromarray(np.rint(GREY / 255 * top).astype(np.uint16)).save(tmp_path / name)
    dataset = load_dataset(str(tmp_path))
    bright, dark = dataset.images.stored[..., 0]
    assert np.array_equal(bright, GREY) and dark.max() == 17
    names, alone = prepare_images(tmp_path / "dark.tif", dataset.preprocessing)
    assert names == ["dark.tif"] and np.array_equal(alone[0, ..., 0], dark)
    with pytest.warns(Notice, match="clipped"):
        prepare_images(GREY[None].astype(np.uint16) * 257, dataset.preprocessing)


@pytest.mark.parametrize("fit", ["crop", "pad", "stretch"])
def test_new_images_are_treated_exactly_as_the_training_images(tmp_path, fit):
    (tmp_path / "more").mkdir()
    for name, size in {"a.jpg": (900, 600), "b.png": (20, 31), "more/c.webp": (7, 7)}.items():
        Image.fromarray(RGB).resize(size).save(tmp_path / name)
    dataset = load_dataset(str(tmp_path), 16, fit=fit)
    names, images = prepare_images(str(tmp_path), dataset.preprocessing)
    assert names == ["a.jpg", "b.png", "more/c.webp"]
    assert np.array_equal(images, dataset.images.stored)


def test_new_images_may_be_of_another_kind_than_the_training_images(tmp_path):
    np.save(tmp_path / "binary.npy", (GREY[None] > 127).astype(np.uint8))
    recorded = load_dataset(str(tmp_path / "binary.npy")).preprocessing
    for images in (GREY[None], GREY[None] / 255, np.stack([GREY] * 3, axis=-1)):
        assert np.array_equal(prepare_images(images, recorded)[1][0, ..., 0], GREY)
    names, images = prepare_images(GREY[None], {}, (8, 8, 3))
    assert names == ["0"] and np.array_equal(images[0, ..., 2], GREY)


def test_output_folders_and_hidden_files_are_not_data(tmp_path):
    for name in ("a.png", "._a.png", "runs/x/s.png", "mine/s.png", "preview/0.png", ".git/b.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(RGB).save(tmp_path / name)
    (tmp_path / "mine/scores.json").write_text("{}")
    assert len(stored(tmp_path)) == 1


def test_all_unreadable_files_are_reported_together(tmp_path):
    picture = Image.fromarray(RGB)
    picture.save(tmp_path / "good.png")
    picture.save(tmp_path / "stack.tif", save_all=True, append_images=[picture])
    (tmp_path / "cut.png").write_bytes((tmp_path / "good.png").read_bytes()[:100])
    (tmp_path / "text.jpg").write_text("hello")
    with pytest.raises(UserError, match=r"(?s)3 of the images.*cut.png.*several pages.*text.jpg"):
        stored(tmp_path)
