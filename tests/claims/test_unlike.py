"""How unlike the judged images a new one is, on arrays."""

import numpy as np
import pytest

from weak_disentangle.backbones import thumbnail
from weak_disentangle.backbones.blocks import Block
from weak_disentangle.probe.unlike import JudgedImages

BLOCKS = (Block("class_1", 600, 1, "class"), *thumbnail.BLOCKS)


def features_of(specimens, rng, spread):
    values = rng.normal(size=(specimens.max() + 1, 1624))[specimens]
    return (values + spread * rng.normal(size=values.shape)).astype(np.float32)


@pytest.mark.parametrize("each, named", [(1, False), (8, True), (8, False)])
def test_new_specimens_are_seldom_flagged_however_often_the_judged_ones_were_shot(each, named):
    rng, specimens = np.random.default_rng(0), np.arange(400) // each
    judged = JudgedImages.of(features_of(specimens, rng, 0.2), BLOCKS, specimens if named else None)
    new = features_of(np.arange(1000), rng, 0.2)
    assert np.mean(judged.unlike(new) > 1) < 0.06
    assert np.mean(judged.unlike(new + 0.8) > 1) > 0.95


def test_images_that_never_vary_give_finite_distances():
    judged = JudgedImages.of(np.zeros((20, 1624), np.float32), BLOCKS, None)
    assert np.isfinite(judged.unlike(np.eye(3, 1624, dtype=np.float32))).all()
