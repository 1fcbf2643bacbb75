"""The arrays in an .npz, .npy or HDF5 file, read a slab at a time and never unpickled."""

import contextlib
import lzma
import math
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from weak_disentangle.errors import UserError
from weak_disentangle.io.text import decode_cells

if TYPE_CHECKING:
    import h5py

SUFFIXES = (".npz", ".npy", ".h5", ".hdf5")
MAX_BYTES = 2 << 30  # Of an array that is read whole.
_BFLOAT16 = np.dtype("V2")  # As numpy.save writes it.
_SLAB_BYTES = 1 << 25
_MAX_SLAB_BYTES = 1 << 29  # What HDF5's own chunks may raise a slab to.
_DAMAGE = (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


@contextlib.contextmanager
def reading(path: object, what: str, *also: type[Exception]) -> Iterator[None]:
    """Turns a library's complaint about a damaged file into a message that names the file."""
    damage: tuple[type[Exception], ...] = (*_DAMAGE, *also)
    try:
        yield
    except (UserError, PermissionError):
        raise
    except damage as error:
        raise UserError(
            f"{path} is damaged, cut short or not {what} ({error}). Get or save it again."
        ) from None


class ArrayFile:
    """Knows each array's shape and type without reading it. An .npy file holds "images"."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self.encoding = path, encoding
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.dtypes: dict[str, np.dtype] = {}
        with path.open("rb") as file:
            start = file.read(6)
        if start.startswith(b"\x80"):
            raise self._pickled()
        self._format = "npz" if start[:2] == b"PK" else "npy" if start == b"\x93NUMPY" else "h5"
        with self._reading():
            self._list_hdf5() if self._format == "h5" else self._list_numpy()

    def find(self, *keys: str, alone: bool = False) -> str | None:
        """The first of `keys` that is here. If `alone`, a file's only array will do too."""
        only = list(self.shapes) if alone and len(self.shapes) == 1 else []
        return next((key for key in (*keys, *only) if key in self.shapes), None)

    def names(self, key: str) -> list[str] | None:
        """An array of text as a list, if it is here."""
        if key not in self.shapes:
            return None
        return list(map(str, np.ravel(self.read(key)).tolist()))

    def read(self, key: str) -> np.ndarray:
        if math.prod(self.shapes[key]) * self.dtypes[key].itemsize > MAX_BYTES:
            raise UserError(f"{key!r} in {self.path} is over the limit of {MAX_BYTES >> 30} GiB.")
        return decode_cells(self._read(key), self.encoding)

    def _read(self, key: str) -> np.ndarray:
        with self._reading():
            if self._format == "h5":
                with _hdf5(self.path) as file:
                    data = file[key]
                    return np.array(data[()], bytes) if data.dtype == object else data[()]
            with self._member(key) as stream:
                array = np.lib.format.read_array(stream, allow_pickle=False)
        if array.dtype == _BFLOAT16:  # The upper half of a float32.
            return (array.view("<u2").astype(np.uint32) << 16).view(np.float32)
        return array

    def slabs(self, key: str, item_axes: int) -> Iterator[np.ndarray]:
        """The array as (n, *item) slabs in C order, an item being its last `item_axes` axes."""
        with self._reading():
            if self._format == "h5":
                with _hdf5(self.path) as file:
                    yield from slabs(file[key], item_axes)
                return
            with self._member(key) as stream:
                shape, fortran, dtype = _header(stream)
                if fortran:  # No image is contiguous in such a file.
                    yield from slabs(self._read(key), item_axes)
                    return
                item, count = shape[-item_axes:], math.prod(shape[:-item_axes])
                each = math.prod(item) * dtype.itemsize
                step = max(1, _SLAB_BYTES // each)
                for start in range(0, count, step):
                    n = min(step, count - start)
                    yield np.frombuffer(stream.read(n * each), dtype).reshape(n, *item)

    def _pickled(self) -> UserError:
        return UserError(
            f"{self.path} is a pickle, as torch.save writes, which is unsafe to load. Save each "
            "array with numpy.savez(path, name=tensor.detach().cpu().float().numpy())."
        )

    def _reading(self) -> contextlib.AbstractContextManager[None]:
        return reading(self.path, "an .npz, .npy or HDF5 file")

    @contextlib.contextmanager
    def _member(self, key: str) -> Iterator[IO[bytes]]:
        if key in self.dtypes and self.dtypes[key].hasobject:
            raise UserError(
                f"{key!r} in {self.path} is a pickle of Python objects, which is unsafe to load. "
                "Save it as an array of numbers or of strings."
            )
        if self._format == "npy":
            with self.path.open("rb") as stream:
                yield stream
        else:
            with zipfile.ZipFile(self.path) as archive, archive.open(f"{key}.npy") as member:
                yield member

    def _list_numpy(self) -> None:
        keys = ["images"]
        if self._format == "npz":
            with zipfile.ZipFile(self.path) as archive:
                keys = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
                if any(name.endswith("/data.pkl") for name in archive.namelist()):
                    raise self._pickled()
        for key in keys:
            with self._member(key) as stream:
                self.shapes[key], _, self.dtypes[key] = _header(stream)

    def _list_hdf5(self) -> None:
        def note(key: str, node: "h5py.Dataset | h5py.Group") -> None:
            if getattr(node, "shape", None) is not None:
                self.shapes[key], self.dtypes[key] = node.shape, node.dtype

        with _hdf5(self.path) as file:
            file.visititems(note)


def slabs(array: "np.ndarray | h5py.Dataset", item_axes: int) -> Iterator[np.ndarray]:
    """As `ArrayFile.slabs`, for anything that can be sliced."""
    shape, item = array.shape, array.shape[-item_axes:]
    if len(shape) == item_axes:
        yield np.asarray(array)[None]
        return
    spans = [math.prod(shape[i + 1 :]) * array.dtype.itemsize for i in range(len(shape))]
    last = len(shape) - item_axes - 1
    axis = next((i for i in range(last) if spans[i] <= _MAX_SLAB_BYTES), last)
    # HDF5 inflates a whole chunk to read any of it, and the publishers' span thousands of images.
    depth = chunks[axis] if (chunks := getattr(array, "chunks", None)) else 1
    step = max(1, _SLAB_BYTES // spans[axis] // depth) * depth
    step = max(1, min(step, _MAX_SLAB_BYTES // spans[axis]))
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield np.asarray(array[(*outer, slice(start, start + step))]).reshape(-1, *item)


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(stream) == (1, 0):
        return np.lib.format.read_array_header_1_0(stream)
    return np.lib.format.read_array_header_2_0(stream)


def _hdf5(path: Path) -> "h5py.File":
    import h5py

    return h5py.File(path, "r", locking=False)  # Locks fail on many network file systems.
