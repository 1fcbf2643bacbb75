import itertools
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from scipy import stats

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def example(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


@pytest.mark.parametrize("name", ["three_generators", "rotation", "zigzag"])
def test_each_example_draws_its_picture(name, tmp_path):
    example(name).main(tmp_path / "picture.png")
    with Image.open(tmp_path / "picture.png") as picture:
        hue, saturation, _ = np.moveaxis(np.asarray(picture.convert("HSV")), 2, 0)
    assert np.ptp(hue[saturation > 128]) > 60  # Both blue and orange were drawn.


def test_figure_2s_generators_draw_the_same_objects_and_score_apart():
    figure = example("three_generators")
    for generator, expected in zip(
        figure.GENERATORS.values(), [(1, 1), (1, 0), (0, 1)], strict=True
    ):
        objects = sorted(generator(*z) for z in figure.LATENTS)
        assert objects == list(itertools.product(range(3), repeat=3))
        assert figure.scores(generator) == pytest.approx(expected, abs=1e-12)


def test_theorem_2s_rotation_is_consistent_and_not_restrictive():
    rotation, rng = example("rotation"), np.random.default_rng(1)
    c, r = rotation.consistency([0], rng), rotation.consistency([1, 2], rng)
    assert c["value"] == 1 and r["value"] == pytest.approx(0, abs=0.01)


def observe(kind, generate, sample, rng, count=20_000):
    """(count, d): what that kind of supervision on the first factor shows of a model."""
    z, other = sample(rng, count), sample(rng, count)
    if kind == "label":
        return np.column_stack([generate(z), z[:, 0]])
    if kind == "share":
        other[:, 0] = z[:, 0]
    return np.column_stack([generate(z), generate(other), z[:, 0] >= other[:, 0]])


@pytest.mark.parametrize("kind", ["label", "share", "rank"])
def test_theorem_2s_rotation_matches_the_supervised_distribution(kind):
    rotation, rng = example("rotation"), np.random.default_rng(2)

    def inconsistent(z):  # The control: the right images, but z2 leaks into the angle.
        return np.column_stack([(z[:, 0] + np.pi * (z[:, 1] > 0)) % (2 * np.pi), z[:, 1:]])

    def smallest_p(generate):  # Projections determine a distribution (Cramér-Wold).
        real, fake = (observe(kind, g, rotation.sample, rng) for g in (lambda s: s, generate))
        directions = rng.normal(size=(20, real.shape[1]))
        return min(stats.ks_2samp(real @ d, fake @ d, method="asymp").pvalue for d in directions)

    assert smallest_p(rotation.generate) > 0.01 / 20
    assert smallest_p(inconsistent) < 1e-9


def test_figure_22s_union_fails_exactly_where_the_support_is_not_connected():
    figure = example("zigzag")
    for (support, _), connected in zip(figure.SUPPORTS, [True, True, False, False], strict=True):
        z, factors = figure.model(support)
        assert sorted(z.tolist()) == sorted(factors.tolist())
        assert figure.is_connected(support) == connected
        assert figure.restrictiveness(support, [0]) == figure.restrictiveness(support, [1]) == 1
        both = figure.restrictiveness(support, [0, 1])
        assert both == 1 if connected else both < 0.2
