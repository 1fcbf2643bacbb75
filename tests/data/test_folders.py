"""Folders and lists of image files: nothing is skipped in silence, or decoded twice."""

import os
import shutil
import tracemalloc

import numpy as np
import pytest
from data.preparing import prepare_images
from PIL import Image

from weak_disentangle.datasets.load import load_dataset, peek
from weak_disentangle.datasets.overview import describe_dataset
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.io import imagefiles, pixels

RNG = np.random.default_rng(0)


def picture(path, shape=(8, 8, 3), top=256, dtype=np.uint8, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    values = RNG.integers(top, size=shape).astype(dtype)
    Image.fromarray(values).save(path, **options)
    return values


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that are decoded from now on."""
    names, read = [], imagefiles.read

    def counting(path, *arguments):
        names.append(os.path.basename(path))
        return read(path, *arguments)

    monkeypatch.setattr(imagefiles, "read", counting)
    return names


def test_more_formats_and_linked_folders_are_read_once_and_the_rest_counted(tmp_path):
    photos = tmp_path / "photos"
    for name in ("a.png", "b.pgm", "c.avif", "own/d.png", "runs/e.png", "../elsewhere/f.png"):
        picture(photos / name, (8, 8))
    for name, target in {
        "far": "../elsewhere",
        "far2": "../elsewhere",
        "a": "own",
        "up": "..",
    }.items():
        (photos / name).symlink_to(target)
    (photos / "g.CR2").write_bytes(b"raw")
    (photos / "h.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(64))
    with pytest.warns(Notice) as notices:
        names = load_dataset(photos).image_names
    assert names == ("a.png", "b.pgm", "c.avif", "far/f.png", "own/d.png")
    said = " ".join(str(notice.message) for notice in notices)
    assert all(part in said for part in ("Skipped 2 files", "1 .cr2", "folder runs", "h.HEIC"))
    with pytest.warns(Notice):
        assert load_dataset(photos, rules=1).image_names == ("a.png", "own/d.png")


def test_heic_is_read_with_its_extra(tmp_path):
    pytest.importorskip("pillow_heif").register_heif_opener()
    Image.new("RGB", (64, 64), (200, 30, 30)).save(tmp_path / "a.HEIC")
    assert np.abs(load_dataset(tmp_path, 8).images.stored - np.array([200, 30, 30])).max() < 8


def test_a_large_colour_profile_is_no_obstacle(tmp_path):
    values = picture(tmp_path / "a.png", icc_profile=bytes(1_500_000))
    assert np.array_equal(load_dataset(tmp_path).images.stored[0], values)


def test_damaged_files_are_skipped_on_request(tmp_path):
    picture(tmp_path / "good.png")
    (tmp_path / "bad.jpg").write_text("hello")
    (tmp_path / "gone.png").symlink_to("nowhere.png")
    with pytest.raises(UserError, match=r"2 of the images.*skip_missing"):
        load_dataset(tmp_path)
    with pytest.warns(Notice, match="2 of the images, which are skipped"):
        dataset = load_dataset(tmp_path, skip_missing=True)
    with pytest.warns(Notice, match=r"bad\.jpg"):
        names, _ = prepare_images(tmp_path, dataset.preprocessing, skip_missing=True)
    assert names == list(dataset.image_names) == ["good.png"]


def test_only_new_and_changed_files_are_decoded(tmp_path, tmp_path_factory, decoded):
    for i in range(4):
        picture(tmp_path / f"{i}.png", (9, 12))
    load_dataset(tmp_path, 8)
    assert decoded == [f"{i}.png" for i in range(4)]
    decoded.clear()
    (tmp_path / "0.png").unlink()
    picture(tmp_path / "2.png", (10, 10))
    picture(tmp_path / "more/5.png")  # The first in colour.
    grown = load_dataset(tmp_path, 8)
    assert decoded == ["2.png", "5.png"] and grown.images.shape == (8, 8, 3)
    afresh = load_dataset(shutil.copytree(tmp_path, tmp_path_factory.mktemp("copy") / "x"), 8)
    assert afresh.fingerprint == grown.fingerprint


def test_a_brighter_new_file_rescales_the_old_ones(tmp_path):
    picture(tmp_path / "a.png", (8, 8), 1024, np.uint16)
    assert load_dataset(tmp_path, 8).images.stored.max() > 200
    picture(tmp_path / "b.png", (8, 8), 4096, np.uint16)
    assert load_dataset(tmp_path, 8).images.stored[0].max() <= 64


@pytest.mark.parametrize("trained_on", [2, 256])
@pytest.mark.parametrize(("top", "dtype"), [(2, np.uint8), (200, np.uint16)])
@pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
def test_a_dark_image_is_the_same_alone_and_among_others(tmp_path, trained_on, top, dtype):
    picture(tmp_path / "training/a.png", top=trained_on)
    recipe = load_dataset(tmp_path / "training").preprocessing
    picture(tmp_path / "new/dark.png", (8, 8), top, dtype)
    picture(tmp_path / "new/plain.png", (8, 8), np.iinfo(dtype).max, dtype)
    alone, among = (prepare_images(tmp_path / name, recipe)[1] for name in ("new/dark.png", "new"))
    assert np.array_equal(alone[0], among[0])
    if dtype == np.uint8:  # As it would have been in training.
        assert alone.max() == (255 if trained_on == 2 else 1)


def test_lists_of_paths_and_of_pil_images_give_what_the_folder_gives(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture(tmp_path / "a.png", (20, 9, 3), exif=exif)
    picture(tmp_path / "b.png", (8, 8))
    dataset = load_dataset(tmp_path, 8, fit="stretch")
    with Image.open(tmp_path / "a.png") as opened:
        names, images = prepare_images([tmp_path / "b.png", opened], dataset.preprocessing)
        assert opened.size == (9, 20)  # The caller's image is left as it was.
    assert names == [str(tmp_path / "b.png"), "1"]
    assert np.array_equal(images, dataset.images.stored[::-1])
    with pytest.raises(UserError, match=r"none\.pgm"):
        prepare_images([tmp_path / "b.png", tmp_path / "none.pgm"], dataset.preprocessing)


@pytest.mark.parametrize("shape", [(8, 40_000, 3), (40_000, 8, 3)])
def test_padding_a_thin_image_takes_little_memory(tmp_path, shape):
    Image.fromarray(np.full(shape, 77, np.uint8)).save(tmp_path / "strip.png")
    tracemalloc.start()
    stored = load_dataset(tmp_path, 16, fit="pad").images.stored
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (stored == 77).all() and peak < 50e6


@pytest.mark.parametrize(("height", "width"), [(7, 30), (30, 7), (2500, 20)])
def test_padding_equals_padding_the_whole_square(height, width):
    image, side = RNG.integers(256, size=(height, width, 1), dtype=np.uint8), max(height, width)
    margins = [((side - n) // 2, side - n - (side - n) // 2) for n in (height, width)]
    square = np.pad(image, [*margins, (0, 0)], mode="edge")
    padded = prepare_images(Image.fromarray(image[..., 0]), {"shape": [16, 16, 1], "fit": "pad"})[
        1
    ][0]
    assert np.array_equal(padded, pixels.resize(square[None], 16, 16)[0])


def test_a_name_that_is_not_utf8_is_shown_as_text_and_found_again(tmp_path):
    picture(tmp_path / "b.png")
    picture(tmp_path / os.fsdecode(b"caf\xe9.png"))
    assert load_dataset(tmp_path).image_names == ("b.png", "café.png")
    (tmp_path / "l.csv").write_text("image,size\ncafé.png,1\nb.png,2", "utf-8")
    with pytest.warns(Notice, match="too few"):
        assert load_dataset(tmp_path / "l.csv").factors.tolist() == [[1], [0]]


def test_info_gives_the_range_of_sizes(tmp_path):
    for i, shape in enumerate([(8, 10), (30, 40), (8, 10), (20, 10), (9, 12)]):
        picture(tmp_path / f"{i}.png", shape)
    assert describe_dataset(tmp_path)["image_sizes"] == [[10, 8], [12, 9], [40, 30]]


def test_copies_stay_on_one_side_whatever_their_format_and_the_size_asked_for(tmp_path):
    for i in range(30):
        Image.fromarray(picture(tmp_path / f"{i}a.png")).convert("RGBA").save(
            tmp_path / f"{i}b.tif"
        )
    photo = Image.fromarray(picture(tmp_path / "x.png")).resize((1100, 1100))
    photo.save(tmp_path / "y1.jpg")
    photo.save(tmp_path / "y2.jpg", comment="edited")
    with pytest.warns(Notice, match="copies of other images: 31 images"):
        splits = [load_dataset(tmp_path, size, held_out=0.3).held_out for size in (4, 100)]
        splits.append(peek(str(tmp_path), held_out=0.3).held_out)
    held = splits[0]
    assert (np.array(splits) == held).all() and held[:60].sum() >= 14
    assert np.array_equal(held[:60:2], held[1:60:2]) and held[-1] == held[-2]
    leaky = load_dataset(tmp_path, 4, held_out=0.3, rules=1).held_out
    assert not np.array_equal(leaky[:60:2], leaky[1:60:2])


def test_copies_in_an_array_stay_on_one_side(tmp_path):
    np.save(tmp_path / "a.npy", np.tile(RNG.integers(256, size=(20, 8, 8), dtype="u1"), (2, 1, 1)))
    with pytest.warns(Notice, match="copies"):
        held = load_dataset(tmp_path / "a.npy", held_out=0.25).held_out
    assert held.sum() == 10 and np.array_equal(held[:20], held[20:])
