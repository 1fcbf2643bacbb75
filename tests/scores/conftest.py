"""Data whose images are their own factors, so that an encoder is a formula."""

import numpy as np
import pytest

from weak_disentangle.datasets.dataset import Dataset, Images


@pytest.fixture
def grid():
    return lambda *sizes: np.indices(sizes, np.int32).reshape(len(sizes), -1).T


@pytest.fixture
def make_data():
    """Makes a Dataset whose image of a row is that row of `values`, one pixel per number."""

    def make(values, named=None, painter=None, **fields):
        named = values.shape[1] if named is None else named
        images = Images(values.astype(np.uint8)[:, None, :, None], len(values), painter)
        fields = {"factors": values[:, :named].astype(np.int32), **fields}
        return Dataset("toy", images, "toy", tuple("abcdef"[:named]), **fields)

    return make


@pytest.fixture
def read():
    """The perfect encoder of such data."""
    return lambda images: images[:, 0, :, 0] * 255
