"""Codes by row number. An image is encoded when it is first asked for, and never again."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from weak_disentangle.datasets.dataset import Images
from weak_disentangle.errors import UserError

Encode = Callable[[np.ndarray], ArrayLike]  # (n, H, W, C) float32 in [0, 1] -> (n, D) codes.
Lookup = Callable[[np.ndarray], np.ndarray]  # Row numbers of any shape -> (..., D) codes.

MAX_CODES = 20_000
_MOST_KEPT = 1_600_000_000  # Numbers that an encoder's codes may fill: 6 GiB.
_LARGEST = 1e18  # Beyond this a square overflows float32.


def holds_arrays(values: object) -> bool:
    return isinstance(values, list | tuple) and len(values) > 0 and hasattr(values[0], "shape")


def as_array(values: ArrayLike) -> np.ndarray:
    """A NumPy array from any library's, or from a list of them: one per image, or one per batch."""
    if isinstance(values, list | tuple) and holds_arrays(values):
        parts = [as_array(part) for part in values]
        if len(parts[0].shape) < 2 and len({part.shape for part in parts}) == 1:
            return np.stack(parts)
        # squeeze() takes the first axis from a last batch of one.
        return np.concatenate([x[None] if x.ndim < parts[0].ndim else x for x in parts])
    if hasattr(values, "detach"):  # PyTorch.
        tensor = values.detach().cpu()
        values = tensor.float() if "bfloat16" in str(tensor.dtype) else tensor
    return np.asarray(values)


def as_codes(values: ArrayLike, count: int | None = None) -> np.ndarray:
    """(n, D) floats, or a UserError. `count` is n, if an encoder was given that many images."""
    if isinstance(values, dict) or (isinstance(values, tuple) and count is not None):
        raise UserError(
            f"Codes must be one array, not a {type(values).__name__}. "
            "For a VAE, give the mean alone."
        )
    try:
        codes = as_array(values)
        if codes.dtype.kind == "c":
            raise TypeError("they are complex")
        codes = codes.astype(np.float64 if codes.itemsize > 4 else np.float32, copy=False)
    except (TypeError, ValueError) as error:
        raise UserError(f"Codes must be an array of real numbers: {error}.") from None
    shape = codes.shape
    if count == 1 and codes.squeeze().ndim < 2:  # A batch of one, perhaps after squeeze().
        codes = codes.reshape(1, -1)
    wide_axes = sum(side > 1 for side in codes.shape[1:])  # (n, d, 1, 1) has one, as (n, d) has.
    if not codes.ndim or wide_axes > 1 or not codes.size or count not in (None, len(codes)):
        hint = " For a VAE, give the mean alone." if isinstance(values, list) else ""
        raise UserError(f"Codes must have shape ({count or 'images'}, codes), not {shape}.{hint}")
    codes = codes.reshape(len(codes), -1)
    if codes.shape[1] > MAX_CODES:
        raise UserError(
            f"There are {codes.shape[1]:,} codes per image and the limit is {MAX_CODES:,}. "
            "Give one row per image, and reduce wide codes first, for example by PCA."
        )
    return codes


def check_codes(values: ArrayLike, rows: np.ndarray | None = None) -> np.ndarray:
    """As `as_codes`, and finite. `rows` are the images that were encoded."""
    codes = as_codes(values, None if rows is None else len(rows))
    if not (codes.min() >= -_LARGEST and codes.max() <= _LARGEST):  # A NaN fails this too.
        row, code = np.argwhere(~(np.abs(codes) <= _LARGEST))[0]
        raise UserError(
            f"Codes must be finite (no NaN or infinity) and within ±{_LARGEST:g}, but code {code} "
            f"of row {row if rows is None else rows[row]} is {codes[row, code]}, counting from 0. "
            "Check whether the model diverged."
        )
    return codes


def batch_size(shape: tuple[int, ...]) -> int:
    """A power of two such that a batch of float32 images stays within 16 MiB."""
    fits = max(2**22 // int(np.prod(shape)), 1)
    return min(1 << (fits.bit_length() - 1), 1024)


def lookup_in(codes: np.ndarray) -> Lookup:
    return lambda rows: codes.take(rows, axis=0)


class Encodings:
    """A `Lookup` that fills itself. Where images are random, it keeps one draw of each row."""

    def __init__(self, encode: Encode, images: Images, rng: np.random.Generator):
        self._encode, self._images, self._rng = encode, images, rng
        self._place = np.full(images.count, -1, np.int32)  # Of each row in `_codes`, once encoded.
        self._filled = 0
        self._codes: np.ndarray | None = None

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        missing = np.sort(rows[self._place[rows] < 0])  # In order, for images that lie on disk.
        missing = missing[np.diff(missing, prepend=-1) > 0]
        size = batch_size(self._images.shape)
        for start in range(0, len(missing), size):
            self._fill(missing[start : start + size])
        assert self._codes is not None, "the first lookup must ask for a row"
        return self._codes.take(self._place[rows], axis=0)

    def _fill(self, rows: np.ndarray) -> None:
        codes = check_codes(self._encode(self._images.read(rows, self._rng)), rows)
        if self._codes is None:
            room = min(self._images.count, _MOST_KEPT // codes.shape[1])
            self._codes = np.zeros((room, codes.shape[1]), codes.dtype)
        if codes.shape[1] != self._codes.shape[1]:
            raise UserError(
                f"The encoder gave {self._codes.shape[1]} codes per image and then "
                f"{codes.shape[1]}. It must always return (images, codes)."
            )
        start, self._filled = self._filled, self._filled + len(rows)
        if self._filled > len(self._codes):
            raise UserError(
                f"{codes.shape[1]:,} codes for over {len(self._codes):,} images would exhaust "
                "memory. Lower samples and train_points, or reduce the codes, for example by PCA."
            )
        self._codes[start : self._filled], self._place[rows] = codes, range(start, self._filled)


def row_keys(array: np.ndarray) -> np.ndarray:
    """(n, k) -> (n,) values that are equal where the rows are, and much quicker to sort."""
    return np.ascontiguousarray(array).view(f"V{array.shape[1] * array.itemsize}")[:, 0]


def varies(codes: np.ndarray) -> np.ndarray:
    """(D,) bool. By max > min, since rounding gives a constant code a small variance."""
    return codes.max(axis=0) > codes.min(axis=0)


def standardizer(codes: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The map that gives `codes` mean 0 and deviation 1. A constant code becomes exactly 0."""
    mean, deviation = codes.mean(axis=0, dtype=np.float64), codes.std(axis=0, dtype=np.float64)
    scale = np.divide(1, deviation, np.zeros_like(mean), where=varies(codes) & (deviation > 0))
    return lambda other: (other - mean) * scale
