"""Other people's encoders and files, from Python and from the shell."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weak_disentangle.errors import Notice, UserError
from weak_disentangle.scores.outside import score_codes, score_encoder
from weak_disentangle.scores.protocol import differences

FACTORS = np.indices((3, 4, 5)).reshape(3, -1).T
CODES = (FACTORS @ (np.eye(3) + 0.1) + np.sin(np.arange(180).reshape(60, 3)) / 9).round(4)


@given(st.permutations(range(5)), st.integers(0, 1000))
@settings(max_examples=20)
def test_best_alignment_ignores_the_order_sign_and_scale_of_codes(order, seed):
    rng = np.random.default_rng(seed)
    codes = np.hstack([CODES, rng.normal(size=(60, 1)), np.ones((60, 1))])[:, order]
    result = score_codes(codes * rng.choice([-1e3, -1, 1e-3], 5), FACTORS, metrics="none")
    assert list(result["match"].values()) == [[order.index(k)] for k in range(3)]
    plain = score_codes(CODES, FACTORS, align="order", metrics="none")
    for found, wanted in zip(result["consistency"], plain["consistency"], strict=True):
        assert found == pytest.approx(wanted)


def test_a_leak_in_the_spread_of_an_unmatched_code_shows(grid):
    factors = grid(2, 50, 50)
    hidden = np.random.default_rng(0).normal(size=5000) * (0.02 + factors[:, 0])
    (leak,) = score_codes(np.column_stack([factors, hidden]), factors, metrics="none")["unmatched"]
    assert max(leak["explained_variance"]) < 0.01
    assert leak["information"][0] > 0.3 > 0.01 > leak["information"][1]


def test_text_continuous_and_missing_factors():
    rng = np.random.default_rng(0)
    kind, length = rng.integers(3, size=3000), rng.random(3000)
    factors = {"kind": np.array(["cat", "dog", None])[kind], "length": length}
    result = score_codes(np.stack([length, kind], 1), factors, metrics="ranking_accuracy", bins=10)
    assert result["match"] == {"kind": [1], "length": [0]}
    assert result["binned"]["length"] == pytest.approx(np.arange(1, 10) / 10, abs=0.03)
    assert result["consistency"][1]["value"] == pytest.approx(0.99, abs=0.002)
    assert result["consistency"][1]["ceiling"] == pytest.approx(result["consistency"][1]["value"])
    assert [score["value"] for score in result["ranking_accuracy"]] == [None, 1]


@pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(
    st.sampled_from([4, 31, 45, 300]),
    st.lists(st.sampled_from([1, 2, 3, 25, 10**9]), min_size=1, max_size=3),
    st.lists(st.sampled_from([0, 1e-30, 1, 1e15]), min_size=1, max_size=3),
    st.sampled_from([0, 0.3]),
    st.booleans(),
)
@settings(max_examples=15)
def test_any_small_table_gets_scores_or_reasons(rows, sizes, scales, missing, whole):
    rng = np.random.default_rng(0)
    factors = rng.integers(sizes, size=(rows, len(sizes))).astype(float)
    factors[rng.random(factors.shape) < missing] = np.nan
    codes = rng.normal(size=(rows, len(scales)))
    codes = ((codes.round() if whole else codes) * scales).astype(np.float32)
    try:
        result = score_codes(codes, factors, train_points=200, test_points=200, intervals=False)
    except UserError as error:
        assert "too few" in str(error) or "nothing to score" in str(error)
        return
    json.dumps(result, allow_nan=False)
    for score in (*result["consistency"], *result["restrictiveness"], *result["metrics"].values()):
        assert score["why"] if score["value"] is None else score["value"] <= 1 + 1e-9


def test_spellings_of_one_text_are_merged_or_pointed_out():
    def first_score(*spellings):
        names = np.array(["dark rosé", "b", "c"], object)[FACTORS[:, 0]]
        names[: len(spellings)] = spellings
        return score_codes(CODES, {"a": names}, metrics="none")["consistency"][0]

    assert first_score("dark\trose\u0301", " dark  rosé") == first_score("dark rosé")
    with pytest.warns(Notice, match="two values"):
        first_score("Dark rosé.")


def test_many_whole_classes_are_not_binned(grid):
    assert score_codes(grid(4, 183), grid(4, 183), metrics="none")["binned"] == {}


def test_an_encoder_gets_bounded_channels_first_batches(make_data, grid):
    def encode(images):
        assert images.dtype == np.float32 and images.shape[1:] == (1, 1, 3) and len(images) <= 7
        return images[:, 0, 0, ::-1]

    options = {"channels_first": True, "batch_size": 7, "metrics": "mig", "sets": "a+c"}
    result = score_encoder(encode, make_data(grid(3, 4, 5)), **options)
    assert result["match"] == {"a": [2], "b": [1], "c": [0]}
    assert result["sets"][0]["consistency"]["value"] == 1
    with pytest.raises(UserError, match="no factor labels"):
        score_encoder(encode, make_data(grid(3, 4), 0, factors=None))


def test_scoring_loads_no_jax():
    program = (
        "import sys, weak_disentangle.cli.score, weak_disentangle.scores.generator\n"
        "from weak_disentangle.scores.outside import score_encoder\n"
        "score_encoder(lambda x: x[:, 2, :, 0], 'scene', image_size=8, metrics='mig', samples=99)\n"
        "sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


class Tensor:
    """As much of a PyTorch tensor with a gradient as scoring touches."""

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, "torch.bfloat16"

    def detach(self):
        return self

    cpu = detach

    def float(self):
        return self.values


FORMS = {
    "convolutional": lambda z: z[..., None, None],
    "one token": lambda z: z[:, None],
    "squeezed": lambda z: z.squeeze(),
    "tensor": Tensor,
    "a tensor per image": lambda z: list(map(Tensor, z)),
    "a tensor per batch": lambda z: [
        Tensor(x.squeeze()) for x in np.split(z, range(59, len(z), 59))
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_codes_as_frameworks_give_them(make_data, read, form):
    assert score_codes(FORMS[form](CODES), FACTORS, metrics="none") == score_codes(
        CODES, FACTORS, metrics="none"
    )
    if form != "a tensor per batch":
        data, options = make_data(FACTORS), {"batch_size": 59, "metrics": "none", "samples": 100}
        found = score_encoder(lambda x: FORMS[form](read(x)), data, **options)
        assert found == score_encoder(read, data, **options)


def test_factors_may_come_by_batch_too():
    batches = [Tensor(part) for part in np.split(FACTORS, [32])]
    assert score_codes(CODES, batches, metrics="none") == score_codes(
        CODES, FACTORS, metrics="none"
    )


@pytest.mark.parametrize("batch_size", [1, 2, 3, 60])
def test_a_mean_and_a_variance_are_never_taken_for_codes(make_data, read, batch_size):
    with pytest.raises(UserError, match="mean alone"):
        score_encoder(lambda x: [read(x), read(x)], make_data(FACTORS), batch_size=batch_size)


def test_a_feature_map_is_refused():
    with pytest.raises(UserError, match=r"not \(60, 3, 2, 2\)"):
        score_codes(np.zeros((60, 3, 2, 2)), FACTORS)


@pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
def test_ten_thousand_codes_get_the_quick_scores():
    codes = np.random.default_rng(0).normal(size=(60, 10_000))
    codes[:, [9_999, 5, 5_000]] = FACTORS
    result = score_codes(codes, FACTORS, train_points=100, intervals=False)
    assert list(result["match"].values()) == [[9_999], [5], [5_000]]
    assert result["metrics"]["mig"]["value"] > 0 and result["consistency"][0]["value"] == 1
    assert "by name" in result["metrics"]["sap"]["why"]


def test_an_encoder_cannot_fill_the_memory(make_data, read, monkeypatch):
    monkeypatch.setattr("weak_disentangle.scores.codes._MOST_KEPT", 150)
    with pytest.raises(UserError, match="over 50 images"):
        score_encoder(read, make_data(FACTORS))


def test_progress_names_each_metric_or_every_step():
    names, steps, options = [], [], {"metrics": "mig,irs", "train_points": 1000}
    score_codes(CODES, FACTORS, progress=names.append, **options)
    score_codes(CODES, FACTORS, progress=steps.append, every_step=True, **options)
    assert names == ["mig", "irs"] and steps[-1] == "irs, run 8 of 8, factor 3 of 3"


def test_results_record_their_protocol(make_data, read):
    plain = score_codes(CODES, FACTORS, metrics="none")["protocol"]
    reseeded = score_encoder(read, make_data(FACTORS), metrics="none", seed=1)["protocol"]
    smaller = score_codes(CODES, FACTORS, metrics="none", test_points=500)["protocol"]
    assert differences([plain, reseeded]) == {}
    assert differences([plain, reseeded, smaller]) == {"test_points": [5_000, 500]}
