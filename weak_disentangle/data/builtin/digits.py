"""The handwritten digits that ship with scikit-learn (Alpaydin and Kaynak 1998): no download."""

import numpy as np

from weak_disentangle.data.dataset import NUISANCE_LATENTS, Dataset, Images, fingerprint
from weak_disentangle.data.io import pixels

FACTOR_NAMES, SIZES, COUNT, SHAPE = ("digit",), (10,), 1797, (8, 8, 1)


def digits(image_size: int) -> Dataset:
    from sklearn.datasets import load_digits  # Slow to import.

    stored = load_digits()
    stored = np.rint(stored.images[..., None] * 255 / 16).astype(np.uint8)
    stored = np.ascontiguousarray(pixels.resize(stored, image_size, image_size))
    return Dataset(
        name="digits",
        images=Images(stored, len(stored)),
        fingerprint=fingerprint(stored),
        factor_names=FACTOR_NAMES,
        factors=stored.target[:, None].astype(np.int32),
        nuisance_latents=NUISANCE_LATENTS,
    )
