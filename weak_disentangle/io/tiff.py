"""TIFF files: which of their pages is the picture, and what its samples mean."""

import itertools
import logging
import math
from collections.abc import Iterator
from typing import IO

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TIFF, TiffFile, TiffPage

from weak_disentangle.io.raster import CHANNELS, Raster, Space, check_size

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
RAW = "a camera's raw file, of which only a preview can be read; export it as TIFF or JPEG"
_MOST_PAGES = 64  # A picture with all its overviews, masks or channels has fewer.
_SPACES: dict[int, Space] = {
    PHOTOMETRIC.MINISWHITE: "GRAY",
    PHOTOMETRIC.MINISBLACK: "GRAY",
    PHOTOMETRIC.PALETTE: "RGB",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.YCBCR: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "Lab",
    PHOTOMETRIC.ICCLAB: "Lab",
}
_SET_BANDS = "set bands to the one that is grey or the three that are red, green and blue"

# It logs each odd tag. What matters is raised, and reported under the file's name.
logging.getLogger("tifffile").addFilter(lambda record: record.levelno > logging.ERROR)


def read(file: IO[bytes], every_band: bool) -> Raster:
    """The picture with its alpha, or with `every_band` for the user to choose from."""
    # Micro-Manager's series would span all the files of an acquisition.
    with TiffFile(file, is_mmstack=False, is_ndtiff=False) as tiff:
        pages, notes = _pictures(tiff, every_band)
        page = pages[0]
        check_size(page.imagelength * page.imagewidth, page.nbytes * len(pages))
        space, dtype = _SPACES.get(page.photometric), np.dtype(page.dtype or complex)
        is_plain = space in ("GRAY", "RGB") and dtype.kind in "buif"
        if not space or not (is_plain or dtype in (np.uint8, np.uint16)):
            raise ValueError("its samples are of a kind that is not read; save it as grey or RGB")
        if _is_left_to_pillow(page):
            with Image.open(file, formats=["TIFF"]) as image:  # It turns the picture upright too.
                image.seek([each.offset for each in tiff.pages].index(page.offset))
                return Raster(np.asarray(image.convert("RGB")), "RGB", page.iccprofile, 1, notes)
        values = np.concatenate([_samples(tiff, each) for each in pages], axis=-1)
        raster = Raster(values, space, page.iccprofile, page.tags.valueof(274, 1), notes)
        return raster if every_band else _colours_and_alpha(raster, page)


def _is_left_to_pillow(page: TiffPage) -> bool:
    """tifffile makes RGB of YCbCr only inside a codec such as JPEG, and decodes no JPEG planes."""
    if page.compression == COMPRESSION.JPEG:
        return page.photometric != PHOTOMETRIC.MINISBLACK and page.shaped[0] > 1
    is_coded = page.compression in TIFF.IMAGE_COMPRESSIONS and page.compression != COMPRESSION.OJPEG
    return page.photometric == PHOTOMETRIC.YCBCR and not is_coded


def _pictures(tiff: TiffFile, every_band: bool) -> tuple[list[TiffPage], tuple[str, ...]]:
    """The page that is the picture, or a page for each of its channels; and what was assumed."""
    pages = [page.aspage() for page in itertools.islice(tiff.pages, _MOST_PAGES + 1)]
    below = (sub for page in pages if page.subifds for sub in page.pages or ())
    pages += [page.aspage() for page in itertools.islice(below, _MOST_PAGES)]
    if not pages:
        raise ValueError("a TIFF file with no picture; it may have been cut short")
    tiff.filehandle.seek(8)
    sensor = any(page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW) for page in pages)
    if sensor or pages[0].is_dng or tiff.filehandle.read(3) == b"CR\2":
        raise ValueError(RAW)
    pages.sort(key=lambda page: int(page.imagelength) * int(page.imagewidth), reverse=True)
    whole = [page for page in pages if not page.is_reduced and not page.is_mask]
    if not whole:
        return pages[:1], ("the file holds only a preview or an overview, which is used.",)
    whole = [whole[0], *_other_pictures(tiff, *whole)]
    # These programs may write a whole stack behind one page's header.
    hidden = tiff.is_imagej or tiff.is_stk or tiff.is_shaped
    if len(whole) > 1 or whole[0].imagedepth > 1 or (hidden and _slices(tiff, whole[0]) > 1):
        series = tiff.series[0]
        if series.axes != "CYX" or not 1 < len(whole) == len(series.pages):
            raise ValueError("a stack of several pages or slices; save the one you mean")
        if not every_band:
            raise ValueError(f"a stack of {len(whole)} channels; {_SET_BANDS}")
        return [page.aspage() for page in series.pages if page], ()
    return whole, ()


def _slices(tiff: TiffFile, page: TiffPage) -> int:
    return 1 if tiff.is_ome else max(series.size for series in tiff.series) // page.size


def _other_pictures(tiff: TiffFile, picture: TiffPage, *others: TiffPage) -> Iterator[TiffPage]:
    """Without the thumbnails and overviews that are not marked as such, or a slide's label."""
    is_slide, large = tiff.is_svs or tiff.is_ndpi or tiff.is_qpi, None
    for page in others:
        if 2 * max(page.shaped[2:4]) > 1 + max(picture.shaped[2:4]):
            yield page
        elif not is_slide and not page.is_subifd:
            small, large = _sketch(tiff, page), _sketch(tiff, picture) if large is None else large
            if small @ large <= 0.9 * np.linalg.norm(small) * np.linalg.norm(large):
                yield page


def _sketch(tiff: TiffFile, page: TiffPage) -> np.ndarray:
    """(64,) the page's brightness at 8x8, less its mean."""
    grey = np.nan_to_num(_samples(tiff, page)[..., :3].mean(axis=-1, dtype=np.float32))
    sketch = np.asarray(Image.fromarray(grey).resize((8, 8), Image.Resampling.BOX), float).ravel()
    return sketch - sketch.mean()


def _samples(tiff: TiffFile, page: TiffPage) -> np.ndarray:
    """(H, W, C) numbers that grow with brightness, or with ink."""
    check_size(page.imagelength * page.imagewidth, page.nbytes)
    check_size(0, math.prod(page.chunks) * page.bitspersample // 8 if page.is_tiled else 0)
    pieces = list(zip(page.dataoffsets, page.databytecounts, strict=False))
    is_packed = page.compression != COMPRESSION.NONE or not page.is_contiguous
    lost = len(pieces) < math.prod(page.chunked) or max(map(sum, pieces)) > tiff.filehandle.size
    if is_packed and lost:  # tifffile, or a codec, would make up the rest.
        raise ValueError("the file is cut short")
    values = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (planes, H, W, samples)
    values = np.moveaxis(values, 0, 2).reshape(*values.shape[1:3], -1)
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = page.colormap.T  # Of 16 bits, though some programs fill in only 8.
        palette = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
        return np.concatenate([palette.take(values[..., 0], 0), values[..., 1:]], axis=-1)
    if page.photometric == PHOTOMETRIC.CIELAB:  # a* and b* are signed.
        values[..., 1:3] ^= 1 << (page.bitspersample - 1)
    absent = values == page.nodata if "GDAL_NODATA" in page.tags and values.itemsize > 1 else False
    if isinstance(page.bitspersample, int) and page.bitspersample < 8:
        values = values * np.uint8(255 // (2**page.bitspersample - 1))
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        white = {"f": 1, "i": -1}.get(values.dtype.kind, 2 ** max(8, page.bitspersample) - 1)
        values[..., 0] = white - values[..., 0]
    if values.dtype == np.int8:  # So that they are scaled like other signed images.
        values = values.astype(np.int16)
    if np.any(absent):  # Marked as `survey.absent` knows them.
        if values.dtype.kind == "f":
            return np.where(absent, np.nan, values)
        wide = np.iinfo(np.int32 if values.itemsize < 4 else np.int64)
        return np.where(absent, wide.min, values.astype(wide.dtype))
    return values


def _colours_and_alpha(raster: Raster, page: TiffPage) -> Raster:
    values, space, notes = raster.values, raster.space, raster.notes
    count = values.shape[-1]
    # With no word on it, one sample beyond the colours is alpha.
    extras = page.extrasamples or (EXTRASAMPLE.UNASSALPHA,) * (count == CHANNELS[space] + 1)
    alphas = [count - len(extras) + i for i, extra in enumerate(extras) if extra]
    others = count - len(alphas[:1])
    if space == "GRAY" and others == 3:
        space, notes = "RGB", (*notes, "three bands of no stated colour are taken for RGB.")
    elif space == "GRAY" and others > 1:
        raise ValueError(f"a TIFF of {count} bands; {_SET_BANDS}, as in 1,2,3")
    elif others > CHANNELS[space]:
        notes = (*notes, f"bands beyond the colours are left out. To use them, {_SET_BANDS}.")
    if (kept := [*range(CHANNELS[space]), *alphas[:1]]) != list(range(count)):
        values = values[..., kept]
    if EXTRASAMPLE.ASSOCALPHA in extras and values.dtype.kind != "i":  # It scaled the colours.
        full = 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max
        opacity = np.where(values[..., -1:] > 0, values[..., -1:] / np.float32(full), 1)
        colours = values[..., :-1] / opacity
        values[..., :-1] = colours if full == 1 else np.rint(colours.clip(max=full))
    return raster._replace(values=values, space=space, notes=notes)
