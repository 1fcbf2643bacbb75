"""However a TIFF stores a picture, that picture is read; what is no one picture is refused."""

import io
import struct
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from weak_disentangle.datasets.load import load_dataset
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.io import imagefiles, pixels

Y, X = np.mgrid[:32, :48]
RGB = np.dstack([X * 255 // 47, Y * 255 // 31, (X + 2 * Y) * 255 // 109]).astype(np.uint8)
GREY = RGB[..., 2]
SEEDED = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def tiff(*pages, **options):
    """A file of pages, each an array and its options."""
    file = io.BytesIO()
    with tifffile.TiffWriter(file, **options) as writer:
        for values, each in pages:
            writer.write(values, **{"metadata": None, **each})
    return file.getvalue()


def read(content, bands=None):
    return imagefiles.read(io.BytesIO(content), None, pixels.reading(bands))


def seen(content, bands=None):
    """The 8-bit picture."""
    return imagefiles.show(io.BytesIO(content), None, pixels.reading(bands)).values.squeeze()


def near(picture, expected, within):
    return (
        picture.shape == expected.shape and np.abs(picture - expected.astype(int)).max() <= within
    )


def stored_as(picture, dtype):
    """Black and white at the ends of an integer type, or at 0 and 1."""
    if np.dtype(dtype).kind == "f":
        return (picture / 255).astype(dtype)
    limits = np.iinfo(dtype)
    step = (limits.max - limits.min) // 255
    return (picture.astype(object) * step + limits.min).astype(dtype)


@SEEDED
@given(
    dtype=st.sampled_from(["u1", "u2", "u4", "i1", "i2", "i4", "f2", "f4", "f8"]),
    colours=st.sampled_from(["minisblack", "miniswhite", "rgb"]),
    extra=st.sampled_from([None, "unassalpha", "assocalpha"]),
    planar=st.booleans(),
    layout=st.sampled_from([{}, {"rowsperstrip": 5}, {"tile": (16, 32)}]),
    compression=st.sampled_from([None, "lzw", "zlib", "packbits", "zstd", "lzma"]),
    predictor=st.booleans(),
    order=st.sampled_from("<>"),
    big=st.booleans(),
    orientation=st.integers(1, 8),
    overview=st.sampled_from([None, "before", "after", "below"]),
    seed=st.integers(0, 99),
)
def test_every_type_layout_compression_and_byte_order_gives_the_same_picture(
    dtype, colours, extra, planar, layout, compression, predictor, order, big, orientation,
    overview, seed,
):  # fmt: skip
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(9, 40, 2), 3 if colours == "rgb" else 1)
    picture = rng.integers(256, size=shape, dtype=np.uint8)
    picture[0, :2, 0] = 0, 255
    values = stored_as(255 - picture if colours == "miniswhite" else picture, dtype)
    options = {"photometric": colours, "compression": compression, **layout}
    options["predictor"] = predictor and compression in ("lzw", "zlib", "zstd")
    options["extratags"] = [(274, "H", 1, orientation)]
    if extra:
        values = np.dstack([values, stored_as(np.full(shape[:2], 255), dtype)])
        options["extrasamples"] = [extra]
    if values.shape[2] > 1:
        options["planarconfig"] = "separate" if planar else "contig"
    values = (np.moveaxis(values, -1, 0) if planar else values).squeeze()
    small = (GREY[:4, :4], {"subfiletype": 1})
    pages = {
        None: [(values, options)],
        "before": [small, (values, options)],
        "after": [(values, options), small],
        "below": [(values, options | {"subifds": 1}), small],
    }[overview]
    turns = [None, 0, 3, 1, 5, 4, 6, 2]  # Pillow's transpositions, by EXIF's orientation.
    upright = Image.fromarray(picture.squeeze())
    upright = upright.transpose(turns[orientation - 1]) if orientation > 1 else upright
    assert np.array_equal(seen(tiff(*pages, byteorder=order, bigtiff=big)), upright)


def by_pillow(image, **options):
    file = io.BytesIO()
    image.save(file, "TIFF", **options)
    return file.getvalue()


def lab(picture):
    srgb, space = imagecodecs.cms_profile("srgb"), imagecodecs.cms_profile("lab4")
    deep = picture.astype(np.uint16) * 257
    return imagecodecs.cms_transform(deep, srgb, space, colorspace="rgb", outcolorspace="lab")


PALETTE = np.stack([np.arange(256), 255 - np.arange(256), np.arange(256) // 2]).astype(np.uint16)
HALF = np.dstack([RGB // 2, np.full_like(GREY, 128)])
INKS = np.dstack([255 - RGB, np.zeros_like(GREY)])
SIGN = np.array([0, 0x8000, 0x8000], np.uint16)


@pytest.mark.parametrize(
    ("content", "expected", "within"),
    [
        (tiff((GREY, {"colormap": PALETTE * 257})), PALETTE.T[GREY], 0),
        (tiff((GREY, {"colormap": PALETTE})), PALETTE.T[GREY], 0),  # Filled in with 8 bits.
        (tiff((GREY > 99, {"photometric": "minisblack"})), (GREY > 99) * 255, 0),
        (tiff((GREY > 99, {"photometric": "miniswhite"})), (GREY <= 99) * 255, 0),
        (by_pillow(Image.fromarray(GREY > 99), compression="group4"), (GREY > 99) * 255, 0),
        (tiff((GREY // 17, {"bitspersample": 4})), GREY // 17 * 17, 0),
        (tiff((GREY.astype("u2") * 16, {"bitspersample": 12})), GREY, 1),
        (tiff((INKS, {"photometric": "separated"})), RGB, 0),
        (tiff((INKS.astype("u2") * 257, {"photometric": "separated"})), RGB, 0),
        (tiff((lab(RGB) ^ SIGN, {"photometric": "cielab"})), RGB, 2),
        (tiff((lab(RGB), {"photometric": "icclab"})), RGB, 2),
        (tiff((RGB, {"compression": "jpeg", "compressionargs": {"level": 98}})), RGB, 9),
        (tiff((RGB, {"compression": "webp"})), RGB, 0),
        (by_pillow(Image.fromarray(RGB), compression="jpeg", quality=98), RGB, 9),
        (by_pillow(Image.fromarray(RGB).convert("YCbCr")), RGB, 3),
        (by_pillow(Image.fromarray(RGB).convert("YCbCr"), compression="tiff_lzw"), RGB, 3),
        (tiff((HALF, {"extrasamples": ["assocalpha"]})), RGB // 2 + 127, 1),
    ],
    ids=lambda value: "",
)
def test_palettes_inks_and_other_colour_spaces_become_rgb(content, expected, within):
    assert near(seen(content), expected, within)


SMALL = np.asarray(Image.fromarray(RGB).reduce(4))
SLIDE = {"description": "Aperio Image Library\n48x32|AppMag = 20", "tile": (16, 16)}


@pytest.mark.parametrize(
    "content",
    [
        tiff((SMALL, {"subfiletype": 1, "subifds": 1}), (RGB, {})),  # As scanners write them.
        tiff((RGB, {}), (SMALL, {})),  # A thumbnail that is not marked.
        tiff((RGB, {}), (GREY > 0, {"subfiletype": 4, "photometric": "mask"})),
        tiff((RGB, SLIDE), (SMALL, {}), (SMALL[::-1], {"description": "label"})),
        tiff((RGB, {"metadata": {}, "subifds": 1}), (SMALL, {"subfiletype": 1}), ome=True),
        tiff((RGB, {"metadata": {}}), imagej=True),
        tiff((RGB[None], {"metadata": {}})),
    ],
    ids=lambda value: "",
)
def test_thumbnails_overviews_and_masks_are_passed_over(content):
    assert np.array_equal(seen(content), RGB)


def test_a_slice_that_kept_its_stacks_description_is_one_picture():
    text = "ImageJ=1.54\nimages=5\nslices=5\n"
    assert np.array_equal(seen(tiff((GREY, {"description": text}))), GREY)


FIVE = np.stack([GREY + i for i in range(5)])


def animation(form):
    file, (first, *rest) = io.BytesIO(), map(Image.fromarray, FIVE)
    first.save(file, form, save_all=True, append_images=rest, lossless=True)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        tiff((FIVE, {})),
        tiff((np.tile(GREY[:4, :5], (200, 1, 1)), {})),
        tiff((RGB, {}), (SMALL[::-1], {})),  # A smaller page, of something else.
        tiff((RGB, {}), (SMALL, {"subfiletype": 1}), (RGB[::-1], {})),
        tiff((GREY, {"subifds": 1}), (GREY[::-1], {})),
        tiff((FIVE, {"metadata": {"axes": "ZYX"}}), ome=True),
        tiff((FIVE, {"metadata": {"axes": "TYX"}}), imagej=True),
        tiff((FIVE, {"metadata": {"axes": "ZYX"}, "truncate": True}), imagej=True),
        tiff((FIVE, {"metadata": {"axes": "CYX"}, "truncate": True}), imagej=True),
        tiff((FIVE, {"metadata": {}, "truncate": True})),
        tiff((FIVE, {"volumetric": True, "tile": (16, 16)})),
        *map(animation, ("GIF", "PNG", "WEBP")),
    ],
    ids=lambda value: "",
)
@pytest.mark.parametrize("bands", [None, [1]])
def test_a_stack_is_refused_however_it_is_stored(content, bands):
    with pytest.raises(UserError, match="a stack"):
        read(content, bands)


@pytest.mark.parametrize(
    "content",
    [
        tiff((FIVE, {"metadata": {"axes": "CYX"}}), ome=True),
        tiff((FIVE, {"metadata": {"axes": "CYX"}}), imagej=True),
        tiff((FIVE, {"photometric": "minisblack", "planarconfig": "separate"})),
        tiff((np.dstack(FIVE), {"photometric": "minisblack", "planarconfig": "contig"})),
    ],
    ids=lambda value: "",
)
def test_many_channels_need_a_choice_of_bands(content):
    with pytest.raises(UserError, match=r"5 (bands|channels); set bands"):
        read(content)
    assert np.array_equal(read(content, [5, 1, 2]).values, np.dstack(FIVE[[4, 0, 1]]))
    with pytest.raises(UserError, match="band 6, of only 5"):
        read(content, [6])


@pytest.mark.parametrize(
    ("extra", "notice"), [("unassalpha", "set bands to 1,2,3"), ("unspecified", "are left out")]
)
def test_an_infrared_band_is_named_and_can_be_left_out_or_used(tmp_path, extra, notice):
    infrared = 50 + GREY // 3
    infrared[0] = 255  # Some of it is saturated.
    (tmp_path / "a.tif").write_bytes(tiff((np.dstack([RGB, infrared]), {"extrasamples": [extra]})))
    with pytest.warns(Notice, match=notice):
        load_dataset(tmp_path)
    for bands, expected in {"1,2,3": RGB, "4": infrared[..., None]}.items():
        dataset = load_dataset(tmp_path, bands=bands)
        assert np.array_equal(dataset.images.stored[0], expected[:, 8:40])
        again = imagefiles.prepare(str(tmp_path / "a.tif"), dataset.preprocessing)[0]
        assert np.array_equal(again, dataset.images.stored[0])


SENSOR = (GREY.astype("u2"), {"photometric": "cfa"})
PLAIN = tiff((SMALL, {}))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.dng", PLAIN),
        ("a.NEF", PLAIN),
        ("dng.tif", tiff((SMALL, {"extratags": [(50706, "B", 4, b"\1\4\0\0")]}))),
        ("nef.tif", tiff((SMALL, {"subfiletype": 1, "subifds": 1}), SENSOR)),
        ("cr2.tif", PLAIN[:4] + struct.pack("<I", 16) + b"CR\2\0" + bytes(4) + PLAIN[8:]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_raw_files_preview_is_not_taken_for_its_picture(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match="raw file"):
        imagefiles.read(str(tmp_path / name), None, pixels.reading())
    with pytest.raises(UserError, match="raw file"):
        load_dataset(tmp_path)


def test_a_lone_preview_is_called_that():
    assert "only a preview" in read(tiff((SMALL, {"subfiletype": 1}))).notes[0]


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "jpeg", "packbits"])
def test_a_file_that_is_cut_short_is_refused(compression):
    content = tiff((RGB, {"compression": compression}))
    for length in (6, 30, len(content) - 100):
        with pytest.raises(UserError):
            read(content[:length])


def forged(content, **tags):
    """With a header that claims more than the file holds."""
    file = io.BytesIO(content)
    with tifffile.TiffFile(file) as opened:
        for name, value in tags.items():
            opened.pages.first.tags[name].overwrite(value, dtype="I")
    return file.getvalue()


def test_rows_that_the_file_lacks_are_not_made_up():
    with pytest.raises(UserError, match="cut short"):
        read(forged(tiff((RGB, {"compression": "lzw", "rowsperstrip": 8})), ImageLength=64))


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_each_limit_refuses_from_the_header_within_little_memory(tmp_path):
    bands = {"photometric": "minisblack", "planarconfig": "contig", "compression": "zlib"}
    jpeg = io.BytesIO()
    Image.fromarray(GREY).save(jpeg, "JPEG")
    files = {
        "wide.tif": forged(tiff((GREY, {})), ImageWidth=90_000, ImageLength=90_000),
        "bands.tif": forged(tiff((np.zeros((8, 8, 200), "f4"), bands)), ImageWidth=8_000_000),
        "tile.tif": forged(
            tiff((GREY, {"tile": (64, 64), "compression": "zlib"})), TileWidth=2**25
        ),
        "huge.jpg": jpeg.getvalue().replace(struct.pack(">2H", 32, 48), b"\xea\x60" * 2, 1),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    program = """
import resource, sys
from weak_disentangle.io import imagefiles, pixels, tiff
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200_000_000,) * 2)
for path in sys.argv[1:]:
    try:
        imagefiles.read(path, 64, pixels.reading([1]))
    except ValueError as error:
        print(error)
"""
    command = [sys.executable, "-c", program, *(str(tmp_path / name) for name in files)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(lines) == len(files) and all("over the limit" in line for line in lines)


def test_a_run_that_began_under_older_rules_keeps_even_its_misread_pixels():
    def released(content):
        return imagefiles.read(io.BytesIO(content), None, {"version": 1}).values.squeeze()

    deep = RGB.astype("u2") * 16
    planes = {"photometric": "rgb", "planarconfig": "separate", "compression": "lzw"}
    assert np.array_equal(released(tiff((deep, {"compression": "lzw"}))), deep)
    assert np.array_equal(released(tiff((np.moveaxis(deep, -1, 0), planes))), (deep >> 8) * 257)
    negative = deep[..., 0]
    assert np.array_equal(released(tiff((negative, {"photometric": "miniswhite"}))), negative)
    assert np.array_equal(released(animation("PNG")), FIVE[0])
    with pytest.raises(UserError, match="a stack"):  # It was left out, and stays out.
        released(tiff((RGB, {}), (SMALL, {"subfiletype": 1})))
