"""The handwritten digits that ship with scikit-learn (Alpaydin and Kaynak 1998): no download."""

import numpy as np

from weak_disentangle.datasets.dataset import NUISANCE_LATENTS, Dataset, Images, fingerprint
from weak_disentangle.io import pixels

FACTOR_NAMES, SIZES, COUNT, SHAPE = ("digit",), (10,), 1797, (8, 8, 1)


def digits(image_size: int) -> Dataset:
    from sklearn.datasets import load_digits  # Slow to import.

    ink, digit = load_digits(return_X_y=True)
    stored = np.rint(ink.reshape(-1, *SHAPE) * 255 / 16).astype(np.uint8)
    stored = np.ascontiguousarray(pixels.resize(stored, image_size, image_size))
    return Dataset(
        name="digits",
        images=Images(stored, len(stored)),
        fingerprint=fingerprint(stored),
        factor_names=FACTOR_NAMES,
        factors=digit[:, None].astype(np.int32),
        nuisance_latents=NUISANCE_LATENTS,
    )
