"""The premise's score on models whose answer is known, and the trend of made-up curves."""

import numpy as np
import pytest
from scipy import special

from weak_disentangle.datasets.load import load_dataset
from weak_disentangle.scores.premise import FAR, score_on_generated, score_premise
from weak_disentangle.scores.trend import trend
from weak_disentangle.theory.supervision import Supervision

SIZES, OWNERS = (8, 6, 10), (0, 1, 2)
SUPERVISIONS = {
    "none": Supervision(),
    "share": Supervision(share=((0,),)),
    "change": Supervision(change=((0,), (1,), (2,))),
    "rank": Supervision(rank=((0,),)),
    "label": Supervision(label=((0,),)),
}


def draw(classes):
    """(n, 3) -> (n, 8, 8, 1): a band of grey for each factor."""
    bands = (20 * classes + 30).astype(np.uint8)[:, [0, 0, 0, 1, 1, 1, 2, 2]]
    return np.tile(bands[:, :, None, None], (1, 1, 8, 1))


def oracle(z):
    """The true generator, on Gaussian latents."""
    return draw(np.minimum(special.ndtr(z) * SIZES, np.subtract(SIZES, 1)).astype(int)) / 255.0


def labelled_oracle(z):
    """As `oracle`, where the first latent is a standardised label."""
    classes = np.round(z[:, 0] * np.arange(8).std() + 3.5)
    return oracle(np.column_stack([special.ndtri((classes + 0.5) / 8), z[:, 1:]]))


def encode(images):
    classes = (images[:, [0, 3, 6], 0, 0] * 255 - 30) / 20
    return special.ndtri(np.clip((classes + 0.5) / SIZES, 0.01, 0.99))


def swapped(z):
    """Its images are perfect, and its first latent draws the wrong factor."""
    return oracle(z[:, [1, 0, 2]])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    classes = np.indices(SIZES).reshape(3, -1).T
    path = tmp_path_factory.mktemp("premise") / "bands.npz"
    np.savez(path, images=draw(classes), factors=classes)
    return load_dataset(str(path), 8)


@pytest.mark.parametrize("kind", SUPERVISIONS)
def test_the_oracle_is_at_chance_against_itself_and_the_interval_covers(data, kind):
    generate = labelled_oracle if kind == "label" else oracle
    found = [
        score_premise(generate, encode, OWNERS, data, SUPERVISIONS[kind], examples=500, seed=seed)
        for seed in range(40)
    ]
    assert (found[0]["pairing"] is None) == (kind == "none")
    for name in ("distance", "pairing")[: 1 if kind == "none" else 2]:
        assert abs(np.mean([one[name]["value"] for one in found])) < 0.02
        assert np.mean([one[name]["low"] <= 0 <= one[name]["high"] for one in found]) >= 0.85


@pytest.mark.parametrize("kind", SUPERVISIONS)
def test_an_untrained_generator_is_far(data, kind):
    weights = np.random.default_rng(0).normal(size=(3, 64))

    def untrained(z):
        return special.expit(0.05 * z @ weights).reshape(-1, 8, 8, 1)

    found = score_premise(untrained, encode, OWNERS, data, SUPERVISIONS[kind])
    assert found["distance"]["low"] > 0.8 and found["inversion"][0]["value"] > 0.5


@pytest.mark.parametrize("kind", ["share", "change", "rank", "label"])
def test_perfect_images_in_unrelated_pairs_are_far(data, kind):
    rng = np.random.default_rng(0)
    found = score_premise(
        lambda z: oracle(rng.standard_normal(z.shape)), encode, OWNERS, data, SUPERVISIONS[kind]
    )
    assert min(found["distance"]["low"], found["pairing"]["low"]) > FAR


def test_change_pairs_that_keep_one_of_two_shared_factors_are_partly_paired(data):
    found = score_premise(swapped, encode, OWNERS, data, SUPERVISIONS["change"])
    assert found["distance"]["low"] > FAR and 0.1 < found["pairing"]["low"] < FAR


@pytest.mark.parametrize("kind", ["share", "rank", "label"])
def test_perfect_images_in_pairs_about_the_wrong_factor_are_far(data, kind):
    found = score_premise(swapped, encode, OWNERS, data, SUPERVISIONS[kind])
    assert min(found["distance"]["low"], found["pairing"]["low"]) > FAR
    blind = score_premise(
        swapped, lambda x: np.zeros((len(x), 3)), OWNERS, data, SUPERVISIONS[kind]
    )
    assert blind["distance"]["low"] > FAR and blind["pairing"]["low"] > 0.1  # From pixels alone.
    unpaired = score_premise(swapped, encode, OWNERS, data, Supervision())
    assert abs(unpaired["distance"]["value"]) < 0.06


def test_images_that_only_look_wrong_leave_the_pairing_at_chance(data):
    speckle = 0.05 * (np.indices((8, 8, 1)).sum(axis=0) % 2)
    for kind in ("share", "rank"):
        found = score_premise(
            lambda z: oracle(z) + speckle, encode, OWNERS, data, SUPERVISIONS[kind]
        )
        assert found["distance"]["low"] > 0.5 and abs(found["pairing"]["value"]) < 0.1


def test_generated_pairs_show_whether_the_encoder_inverts_the_generator():
    right, wrong = (score_on_generated(g, encode, OWNERS, 3) for g in (oracle, swapped))
    assert [one["value"] for one in right["consistency"] + right["restrictiveness"]] == [1] * 6
    values = [one["value"] for one in wrong["consistency"]]
    np.testing.assert_allclose(values, [0, 0, 1], atol=0.1)


def curve(function, steps=12):
    return {1000 * n: [function(n)] for n in range(steps + 1)}


@pytest.mark.parametrize(
    ("scores", "window", "expected"),
    [
        (curve(lambda n: 1 - 0.5**n), 0, "settled"),
        (curve(lambda n: 1 - 0.5**n), 11_000, "improving"),
        (curve(lambda n: 1 - 0.5**n), 12_000, None),
        (curve(lambda n: 0.9, steps=2), 0, None),
        (curve(lambda n: 0.002 * n, steps=60), 2000, "improving"),  # Slowly, late in a long run.
        (curve(lambda n: 1 - 0.02 * n), 0, "falling"),
        (curve(lambda n: 0.5 + 0.1 * (n % 2)), 0, "wandering"),
        ({1000 * n: [0.5, *[0.8] * 9, 0.7 + 0.2 * (n % 2)] for n in range(13)}, 0, "wandering"),
        ({1000 * n: [1] * 11 + [0.03 * n] for n in range(12)}, 0, "improving"),  # One of many.
    ],
)
def test_the_trend_of_a_curve(scores, window, expected):
    assert trend(scores, window) == expected
