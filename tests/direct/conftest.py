"""One small trained model for all the tests here: a square of some colour, somewhere."""

import numpy as np
import pytest

import weak_disentangle as wd

COLOURS = np.uint8([[200, 20, 20], [20, 160, 20], [20, 20, 200]])


@pytest.fixture(scope="session")
def squares():
    """(row 4, colour 3, column 4, 16, 16, 3) uint8, dark on a pale ground."""
    images = np.full((4, 3, 4, 16, 16, 3), 230, np.uint8)
    for row, colour, column in np.ndindex(4, 3, 4):
        top, left = 1 + 3 * row, 1 + 3 * column
        images[row, colour, column, top : top + 5, left : left + 5] = COLOURS[colour]
    return images


@pytest.fixture(scope="session")
def fields(squares, tmp_path_factory):
    file = tmp_path_factory.mktemp("squares") / "squares.npz"
    np.savez(file, images=squares, factor_names=["row", "colour", "column"])
    return {"data": str(file), "image_size": 16, "batch_size": 16, "steps": 400}


@pytest.fixture(scope="session")
def run(fields, tmp_path_factory):
    return wd.train(
        "change:preset=laptop", fields, workdir=tmp_path_factory.mktemp("run"), quiet=True
    )
