"""The priors, the built-in domains, the networks and the distances."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from weak_disentangle.datasets.builtin import banana
from weak_disentangle.datasets.load import load_dataset, outline
from weak_disentangle.datasets.samples import holds_vectors, read_samples
from weak_disentangle.methods.joint.results import quantile_grid
from weak_disentangle.networks.critics import PatchCritic, RatioCritic
from weak_disentangle.networks.layers import Style
from weak_disentangle.networks.translators import neighbourhoods
from weak_disentangle.scores.distances import energy_distance, mean_squared_error
from weak_disentangle.uses.translating import output_names

SAMPLES = arrays(float, st.integers(1, 12), elements=st.integers(-50, 50).map(float))


def test_the_banana_has_its_published_moments_and_density():
    z = banana.sample(np.random.default_rng(0), 400_000).astype(float)
    assert np.allclose(z.mean(axis=0), [0, -2], atol=0.01)
    assert np.allclose(np.cov(z.T), [[1, 0.95], [0.95, 3]], atol=0.04)
    assert -banana.log_density(z).mean() == pytest.approx(1.674, abs=0.005)
    unbent = np.stack([z[:9, 0], z[:9, 1] + z[:9, 0] ** 2 + 1], axis=1)
    normal = stats.multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]])
    assert np.allclose(banana.log_density(z[:9]), normal.logpdf(unbent))


@pytest.mark.parametrize("name", ["digits", "sprites", "painted_sprites"])
def test_built_in_data_is_as_outlined(name):
    dataset, known = load_dataset(name), outline(name)
    assert (dataset.images.count, dataset.images.shape) == (known.count, known.shape)
    images = dataset.images.read(np.arange(0, known.count, 50))
    assert dataset.sizes == known.sizes and images.min() >= 0 and 0.9 < images.max() <= 1


def test_sprites_show_their_factors():
    dataset = load_dataset("sprites", 16)
    masks = dataset.images.stored[..., 0].astype(float)
    area, at = masks.sum(axis=(1, 2)), np.arange(16)
    assert np.corrcoef(masks.sum(axis=1) @ at / area, dataset.factors[:, 2])[0, 1] > 0.999
    assert np.corrcoef(masks.sum(axis=2) @ at / area, dataset.factors[:, 3])[0, 1] > 0.999
    assert (np.diff(area.reshape(dataset.sizes), axis=1) > 0).all()


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n0.25,4\n",
        "u,v\r\n1.5,-2\r\n\r\n0.25,4",
        "u;v\n1,5;-2\n0,25;4",
        ",u,v\n0,1.5,-2\n1,.25,4",
    ],
)
def test_a_csv_of_samples_reads_however_it_was_saved(tmp_path, text):
    (tmp_path / "z.csv").write_text(text, encoding="utf-8-sig")
    assert holds_vectors(str(tmp_path / "z.csv"))
    assert read_samples(str(tmp_path / "z.csv")).tolist() == [[1.5, -2], [0.25, 4]]


def test_files_of_vectors_are_told_from_files_of_images(tmp_path):
    np.save(tmp_path / "line.npy", np.arange(3))
    np.savez(tmp_path / "named.npz", samples=np.eye(2), other=np.ones(5))
    np.savez(tmp_path / "images.npz", images=np.zeros((2, 8, 8)), factors=np.eye(2))
    (tmp_path / "labels.csv").write_text("image,size\na.png,1\nb.png,2\n")
    assert read_samples(str(tmp_path / "line.npy")).tolist() == [[0], [1], [2]]
    assert read_samples(str(tmp_path / "named.npz")).tolist() == [[1, 0], [0, 1]]
    vectors = {path.name for path in tmp_path.iterdir() if holds_vectors(str(path))}
    assert vectors == {"line.npy", "named.npz"}


def test_neighbourhoods_make_a_3x3_convolution():
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(s, np.float32) for s in ((2, 5, 4, 3), (3, 3, 3, 6)))
    layout = ("NHWC", "HWIO", "NHWC")
    expected = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)
    assert np.allclose(jax.jit(neighbourhoods)(x) @ kernel.reshape(27, 6), expected, atol=1e-4)


@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize(("kind", "given"), [(RatioCritic, (2,)), (PatchCritic, (8, 8, 3))])
def test_only_a_blind_critic_ignores_what_is_given(kind, given, blind):
    critic = kind(Style(convolutional=False), 1, blind)
    judged, given = jnp.ones((2, 3, 8, 8, 1)), np.ones((3, *given), np.float32)
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(critic.init, jax.random.key(0), judged, given)
    weights = jax.tree.map(lambda x: rng.standard_normal(x.shape, np.float32), shapes)
    apply = jax.jit(critic.apply)
    first, second = apply(weights, judged, given), apply(weights, judged, -given)
    assert first.shape[:2] == (2, 3) and np.array_equal(first, second) == blind


@given(SAMPLES, SAMPLES)
def test_energy_distance_equals_scipys_on_a_line(a, b):
    found = energy_distance(a[:, None], b[:, None])["value"]
    assert found == pytest.approx(stats.energy_distance(a, b) ** 2, abs=1e-6)


def test_energy_distance_has_an_honest_interval_and_ceiling():
    rng = np.random.default_rng(0)
    same, shifted = (
        [
            energy_distance(rng.normal(shift, size=(200, 1)), rng.normal(size=(150, 1)))
            for _ in range(200)
        ]
        for shift in (0, 1)
    )
    assert np.mean([s["value"] for s in same]) == pytest.approx(same[0]["ceiling"], rel=0.2)
    true = 2 * stats.foldnorm(2**-0.5, scale=2**0.5).mean() - 4 / np.pi**0.5
    assert 0.9 <= np.mean([s["low"] < true < s["high"] for s in shifted]) <= 0.99


def test_squared_error_is_a_mean_per_coordinate():
    true = np.array([[0.0, 0.0], [2.0, 4.0]])
    found = mean_squared_error(true + np.array([1, 3]), true)
    assert (found["value"], found["chance"]) == (5, 2.5)
    assert mean_squared_error(true[:1], true[1:])["low"] is None


@given(st.integers(2, 200), st.integers(1, 3))
def test_the_decoded_grid_holds_samples_of_the_prior_in_order(count, width):
    z = np.random.default_rng(count).standard_normal((count, width))
    grid = quantile_grid(z, 5)
    assert grid.shape == (5, 5, width) and np.isin(grid, z).all()
    assert (np.diff(grid[..., 0], axis=1) >= 0).all()
    assert (np.diff(grid[..., min(1, width - 1)], axis=0) <= 0).all()


def test_translations_never_share_a_name():
    assert output_names(["a.jpg", "sub/a.b.png", "3"]) == ["a.png", "sub/a.b.png", "3.png"]
    assert output_names(["a.jpg", "A.png"]) == ["a.jpg.png", "A.png.png"]
