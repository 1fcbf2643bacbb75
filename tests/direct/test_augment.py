import jax
import numpy as np
import pytest

from weak_disentangle.errors import UserError
from weak_disentangle.methods import augment
from weak_disentangle.supervision.draws import Draw

IMAGE = np.random.default_rng(0).uniform(0.3, 0.7, (8, 8, 3)).astype(np.float32)
BATCH = {"match": Draw(np.tile(IMAGE, (2, 64, 1, 1, 1)), np.ones((64, 3), bool), None, None, None)}


def changed(text):
    return jax.device_get(jax.jit(augment.apply, static_argnums=0)(text, BATCH, jax.random.key(0)))


def test_it_is_off_unless_named():
    assert augment.apply("", BATCH, jax.random.key(0)) is BATCH


@pytest.mark.parametrize(
    ("text", "versions"),
    [
        ("flip", [IMAGE, IMAGE[:, ::-1]]),
        ("flip_vertical=1", [IMAGE[::-1]]),
        (
            "shift=0.1",
            [
                np.pad(IMAGE, ((1, 1), (1, 1), (0, 0)), "edge")[i : i + 8, j : j + 8]
                for i, j in np.ndindex(3, 3)
            ],
        ),
    ],
)
def test_each_gives_exactly_its_versions_of_an_image(text, versions):
    found = changed(text)["match"].x.reshape(-1, 8, 8, 3)
    assert {x.tobytes() for x in found} == {x.tobytes() for x in versions}


def test_the_two_sides_differ_and_no_longer_share_their_nuisance():
    draw = changed("Color=0.9")["match"]
    assert (draw.x[0] != draw.x[1]).any(axis=(1, 2, 3)).all()
    assert 0 <= draw.x.min() < draw.x.max() <= 1
    assert draw.mask[:, :-1].all()
    assert not draw.mask[:, -1].any()


@pytest.mark.parametrize("text", ["flips", "shift=0", "shift=nan", "colour=much", "=1"])
def test_mistakes_are_refused(text):
    with pytest.raises(UserError, match="augment"):
        augment.parse(text)
