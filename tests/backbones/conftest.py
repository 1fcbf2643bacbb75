import matplotlib.cbook
import numpy as np
import pytest
from backbones import tiny_backbone
from PIL import Image


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WEAK_DISENTANGLE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def backbone(tmp_path):
    return tiny_backbone.write(tmp_path / "backbone")


@pytest.fixture
def quarters():
    """size -> (4, size, size, 3) uint8: the quarters of a photograph that comes with Matplotlib."""

    def cut(size):
        with Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg", False)) as image:
            whole = np.asarray(image.resize((2 * size, 2 * size)))
        return whole.reshape(2, size, 2, size, 3).swapaxes(1, 2).reshape(4, size, size, 3)

    return cut


@pytest.fixture
def photos(tmp_path):
    """The paths of ten images, which differ, in a folder of their own."""
    rng = np.random.default_rng(0)
    (tmp_path / "photos").mkdir()
    paths = [str(tmp_path / "photos" / f"{i}.png") for i in range(10)]
    for path in paths:
        Image.fromarray(rng.integers(0, 256, (30, 40, 3), np.uint8)).save(path)
    return paths
