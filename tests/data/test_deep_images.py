"""One range for a set of deep images; colour profiles; what is said of odd files and folders."""

import io
import struct
import tracemalloc
import warnings

import imagecodecs
import numpy as np
import pytest
import tifffile
from data.preparing import prepare_images
from PIL import Image

from weak_disentangle.cli.main import main
from weak_disentangle.datasets.load import load_dataset
from weak_disentangle.datasets.overview import describe_dataset
from weak_disentangle.datasets.thumbnails import scale_of
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.io import imagefiles, pixels

Y, X = np.mgrid[:16, :16]
# Four frames that grow warmer, from 0 in the first to 255 in the last.
FRAMES = np.stack([X * 5 + Y * 2 + 50 * i for i in range(4)]).astype(np.uint8)
RGB = np.dstack([X * 17, Y * 17, 255 - X * 9]).astype(np.uint8)


def save(folder, frames, **options):
    folder.mkdir(exist_ok=True)
    for i, frame in enumerate(frames):
        tifffile.imwrite(folder / f"{i}.tif", frame, **options)
    return folder


def said(function, *arguments, **options):
    """The result, and all the notices as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Notice)
        result = function(*arguments, **options)
    return result, " ".join(str(each.message) for each in caught if each.category is Notice)


@pytest.mark.parametrize(
    ("dtype", "black", "step"),
    [
        ("u2", 51_300, 1),  # A thermal camera's counts.
        ("i2", -400, 6),  # Metres.
        ("u4", 3_000_000_000, 1),  # Too close together for float32.
        ("f4", 293.25, 1 / 64),  # Kelvin.
        ("f8", -1e-9, 2**-40),
        ("f4", 0, 2**-12),  # A dark scene's reflectance.
    ],
)
def test_a_set_has_one_range_which_new_images_keep(tmp_path, dtype, black, step):
    frames = (black + step * FRAMES.astype(float)).astype(dtype)
    folder = save(tmp_path / "frames", frames)
    for _ in range(2):  # From the cache too.
        dataset, notices = said(load_dataset, folder)
        assert "In every image" in notices
    assert np.array_equal(dataset.images.stored[..., 0], FRAMES)
    recipe = dataset.preprocessing
    assert list(recipe["ranges"].values()) == [[frames.min(), frames.max()]]
    assert describe_dataset(folder)["ranges"] == recipe["ranges"]
    assert scale_of(folder, dataset.paths).items() <= recipe.items()  # What a judge is shown by.
    (_, alone), notices = said(prepare_images, folder / "1.tif", recipe)
    assert np.array_equal(alone[0, ..., 0], FRAMES[1]) and not notices
    hotter = save(tmp_path / "hotter", [frames[0], (frames[3] + 50.0 * step).astype(dtype)])
    with pytest.warns(Notice, match=r"outside that range are clipped, in 1 image \(1.tif\)"):
        _, images = prepare_images(hotter, recipe)
    assert np.array_equal(images[1, ..., 0], np.minimum(FRAMES[3] + 50.0, 255))


def test_images_that_fill_a_usual_range_keep_it_in_silence(tmp_path):
    middling = FRAMES // 2 + 40
    dataset, notices = said(load_dataset, save(tmp_path, middling.astype("u2") * 257))
    assert np.array_equal(dataset.images.stored[..., 0], middling) and not notices


@pytest.mark.parametrize(
    ("dtype", "filler", "where", "tagged"),
    [
        ("u2", 0, (3, 3), False),  # A dead pixel.
        ("u2", 65_535, (3, slice(None)), False),  # A hot line.
        ("u2", 65_535, (slice(4, 9),) * 2, True),
        ("i2", -9999, (slice(4, 9),) * 2, True),
        ("i2", -32_768, (slice(4, 9),) * 2, False),
        ("f4", -9999, (slice(4, 9),) * 2, True),
        ("f4", np.nan, (slice(4, 9),) * 2, False),
        ("f4", -3.4e38, (slice(4, 9),) * 2, False),
    ],
)
def test_dead_pixels_and_holes_do_not_flatten_the_rest(tmp_path, dtype, filler, where, tagged):
    frames, expected = FRAMES.astype(dtype) + 20_000, FRAMES.copy()
    frames[:, *where], expected[:, *where] = filler, 255 * (filler > 0 and not tagged)
    tags = [(42113, "s", 0, str(filler))] * tagged
    dataset, notices = said(load_dataset, save(tmp_path, frames, extratags=tags))
    assert np.array_equal(dataset.images.stored[..., 0], expected)
    assert ("no data" if isinstance(where[0], slice) else "lone pixels") in notices


def test_a_blank_frame_has_no_say_in_the_range(tmp_path):
    frames = [*(FRAMES.astype("u2") + 51_300), np.zeros((16, 16), "u2")]
    dataset, notices = said(load_dataset, save(tmp_path, frames))
    assert np.array_equal(dataset.images.stored[:4, ..., 0], FRAMES)
    assert "1 image (4.tif)" in notices and "blank" in notices


def test_few_levels_of_grey_are_named_with_a_range_that_mends_them(tmp_path):
    frames = FRAMES.astype("i2")
    frames[:, 4:9, 4:9] = -9999  # With no tag to say so.
    _, notices = said(load_dataset, save(tmp_path, frames))
    advice = notices.rpartition("of the 256 levels of grey. If its detail matters, set range=")
    dataset, notices = said(load_dataset, tmp_path, range=advice[2].rstrip("."))
    assert np.abs(dataset.images.stored[:, :4, :, 0] - frames[:, :4]).max() < 12 and not notices


def test_a_given_range_is_for_the_deep_images_if_there_are_any(tmp_path):
    save(tmp_path, FRAMES[:1])
    stretched = np.rint((FRAMES[0] - 20.0).clip(0, 51) * 5)
    assert np.array_equal(load_dataset(tmp_path, range="20,71").images.stored[0, ..., 0], stretched)
    tifffile.imwrite(tmp_path / "deep.tif", FRAMES[0].astype("u2") + 1)
    dataset = load_dataset(tmp_path, range=(21, 72))
    assert np.array_equal(dataset.images.stored[..., 0], [FRAMES[0], stretched])
    floats = prepare_images(FRAMES[:1] + 1.0, dataset.preprocessing)[1]
    assert np.array_equal(floats[0, ..., 0], stretched)


def test_floats_of_a_range_of_their_own_are_never_taken_for_prepared_images():
    images, recipe = FRAMES[..., None] / 2550, {"shape": [16, 16, 1]}
    assert pixels.is_prepared(images, recipe | {"ranges": {"float": [-1, 1]}})
    assert not pixels.is_prepared(images, recipe | {"ranges": {"float": [0, 0.1]}})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"range": "5"}, "black, then a greater"),
        ({"range": "9,1"}, "black, then a greater"),
        ({"range": "0,inf"}, "black, then a greater"),
        ({"range": "300,400"}, "leaves every image blank"),
        ({"bands": "0,1,2"}, "counted from 1"),
        ({"bands": "red"}, "counted from 1"),
        ({"bands": "1,2,4"}, "band 4, of only 3"),
    ],
)
@pytest.mark.parametrize("source", ["images", "images.npy"])
def test_what_loading_refuses_info_refuses_too(tmp_path, options, message, source):
    save(tmp_path / "images", [RGB])
    np.save(tmp_path / "images.npy", RGB[None])
    for function in (load_dataset, describe_dataset):
        with pytest.raises(UserError, match=message):
            function(tmp_path / source, **options)


def test_info_takes_the_range_and_says_it(tmp_path, capsys):
    save(tmp_path, FRAMES.astype("i2") - 99)
    assert main(["data", "info", str(tmp_path), "--range=-100,200", "--bands=1"]) == 0
    assert "black is -100 and white is 200" in capsys.readouterr().out


def test_blank_and_identical_images_are_called_that(tmp_path):
    folder = save(tmp_path / "img", [RGB, RGB, RGB[::-1], RGB * 0])
    _, notices = said(describe_dataset, folder)
    assert "identical copies of other images: 1 image (1.tif of 0.tif)" in notices
    assert "1 image (3.tif), every pixel is the same, so the picture is blank" in notices
    (tmp_path / "pairs.csv").write_text("a,b,relation,factor\nimg/0.tif,img/1.tif,greater,size")
    for picture in (RGB, RGB * 0):
        save(folder, [picture] * 4)
        assert "All 4 images of img are blank or identical" in said(describe_dataset, folder)[1]
        for function in (load_dataset, describe_dataset):
            with pytest.raises(UserError, match="blank or identical"):
                said(function, tmp_path / "pairs.csv")


def test_memory_holds_no_deep_image_for_longer_than_it_is_read(tmp_path):
    def peak(count):
        ramp = np.arange(256 * 256, dtype=np.uint16).reshape(256, 256) // 256 + 51_300
        folder = save(tmp_path / str(count), (ramp + i for i in range(count)), compression="zlib")
        tracemalloc.start()
        said(load_dataset, folder, 256)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    few, many = peak(70), peak(140)
    assert (many - few) / 70 < 8_000  # Bytes for its name and its survey. Its pixels take 131,072.


def test_fits_counts_from_its_zero_and_a_cube_is_a_stack():
    def read(values, **cards):
        cards = {"SIMPLE": "T", "BITPIX": 16, "NAXIS": 2, "NAXIS1": 16, "NAXIS2": 16, **cards}
        header = "".join(f"{key:8}= {value:>20}".ljust(80) for key, value in cards.items()) + "END"
        content = header.ljust(2880).encode() + values[::-1].astype(">i2").tobytes().ljust(2880)
        return imagefiles.read(io.BytesIO(content), None, pixels.reading()).values[..., 0]

    counts = FRAMES[2].astype(int) * 257
    assert np.array_equal(read(counts - 32_768, BZERO=32_768), counts)
    with pytest.raises(UserError, match="a stack"):
        read(FRAMES, NAXIS=3, NAXIS3=4)


# Colour profiles.

SRGB = imagecodecs.cms_profile("srgb")
D65 = [0.3127, 0.3290, 1]
P3 = imagecodecs.cms_profile(
    "rgb", whitepoint=D65, primaries=[0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1], gamma=2.2
)
P3_TO_SRGB = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])


def srgb_of(light):
    light = light.clip(0, 1)
    return 255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tif", "deep.tif"])
def test_a_wide_gamut_is_converted_for_the_model_and_the_judge_alike(tmp_path, name):
    colours = RGB // 2 + 70
    if name == "deep.tif":
        tifffile.imwrite(tmp_path / name, colours.astype("u2") * 257, iccprofile=P3)
    else:
        Image.fromarray(colours).save(tmp_path / name, icc_profile=P3, lossless=True)
    dataset = load_dataset(tmp_path)
    expected = srgb_of((colours / 255) ** 2.2 @ P3_TO_SRGB.T)
    assert np.abs(dataset.images.stored[0] - expected).max() < 2 < np.abs(colours - expected).mean()
    shown = imagefiles.show(dataset.paths[0], None, dataset.preprocessing)
    assert np.array_equal(shown.values, dataset.images.stored[0]) and not shown.plain
    released = load_dataset(tmp_path, rules=2)
    assert np.array_equal(released.images.stored[0], colours)
    assert np.array_equal(prepare_images(tmp_path, released.preprocessing)[1][0], colours)


def test_a_grey_profile_is_applied_and_keeps_one_channel(tmp_path):
    linear = imagecodecs.cms_profile("gray", gamma=1.0)
    Image.fromarray(FRAMES[1]).save(tmp_path / "a.png", icc_profile=linear)
    stored = load_dataset(tmp_path).images.stored
    assert np.abs(stored[0] - srgb_of(FRAMES[1, ..., None] / 255)).max() < 1.5


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
@pytest.mark.parametrize("profile", [None, SRGB], ids=["none", "srgb"])
def test_an_ordinary_file_has_the_pixels_that_it_always_had(tmp_path, name, profile):
    Image.fromarray(RGB).resize((700, 600)).save(tmp_path / name, icc_profile=profile)
    new, old = (load_dataset(tmp_path, 56, rules=rules) for rules in (3, 2))
    assert new.fingerprint == old.fingerprint
    assert imagefiles.show(new.paths[0], None, new.preprocessing).plain


# JPEGs and folders.


def exif(*entries):
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + b"".join(entries) + bytes(4)


TURN = struct.pack("<HHII", 274, 3, 1, 6)


@pytest.mark.parametrize(
    ("tags", "turns"),
    [
        (exif(TURN, struct.pack("<HHI4s", 282, 2, 3, b"72")), -1),  # A resolution as text.
        (
            exif(TURN, struct.pack("<HHI4s", 282, 2, 2, b"7"), struct.pack("<HHII", 296, 3, 1, 2)),
            -1,
        ),
        (exif(TURN, struct.pack("<HHII", 34665, 4, 1, 9999)), -1),  # A link to nowhere.
        (exif(struct.pack("<HHI4s", 274, 2, 2, b"6")), -1),
        (exif(struct.pack("<HHII", 274, 3, 1, 0)), 0),
        (b"Exif\0\0garbage!", 0),
    ],
    ids=lambda value: "",
)
@pytest.mark.filterwarnings("ignore")
def test_an_odd_exif_tag_is_no_obstacle(tags, turns):
    file = io.BytesIO()
    Image.fromarray(RGB[:8]).save(file, "JPEG", exif=tags, quality=100, subsampling=0)
    values = imagefiles.read(io.BytesIO(file.getvalue()), None, pixels.reading()).values
    assert np.abs(values - np.rot90(RGB[:8], turns).astype(int)).max() < 5


def test_a_200_megapixel_jpeg_is_decoded_small(tmp_path):
    file = io.BytesIO()
    Image.new("L", (16, 16), 128).save(file, "JPEG")
    head, marker, _ = file.getvalue().partition(b"\x00\x3f\x00")  # Up to the blocks.
    head = head.replace(struct.pack(">2H", 16, 16), struct.pack(">2H", 12_240, 16_320), 1)
    blocks = b"\x28\xa2\x8a" * (12_240 * 16_320 // 256)  # Each three bytes are four grey blocks.
    (tmp_path / "a.jpg").write_bytes(head + marker + blocks + b"\xff\xd9")
    decoded = imagefiles.read(str(tmp_path / "a.jpg"), 224, pixels.reading())
    assert decoded.shape == (12_240, 16_320, 1) and decoded.values.shape == (1530, 2040, 1)
    assert (decoded.values == 128).all()


def test_a_phones_second_picture_in_a_jpeg_makes_no_stack(tmp_path):
    first, second = Image.fromarray(RGB), Image.fromarray(RGB[::-1])
    first.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[second], quality=95)
    assert np.abs(load_dataset(tmp_path).images.stored[0] - RGB.astype(int)).mean() < 6


def test_a_systems_own_folders_are_left_out_and_counted(tmp_path):
    kept = ["#1 best/a.png", "@home/a.png", "a.png", "recycling/a.png"]
    others = [
        *("@eaDir/a.png/SYNOPHOTO_THUMB_S.png", "@home/@eaDir/a.png/S.png", "#recycle/b.png"),
        *("$RECYCLE.BIN/S-1-5/$R1.png", "__MACOSX/._a.png", ".thumbnails/normal/c.png"),
    ]
    for i, name in enumerate(kept + others):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(RGB + i).save(tmp_path / name)
    with pytest.warns(Notice, match="Skipped 6 files: 2 in the system's folder @eaDir"):
        assert list(load_dataset(tmp_path).image_names) == kept
    assert said(load_dataset, tmp_path, rules=2)[0].images.count == 8
