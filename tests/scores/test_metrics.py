"""The standard metrics: reference values, equality with scikit-learn, and degenerate inputs."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.feature_selection import mutual_info_classif
from sklearn.metrics import mutual_info_score

from weak_disentangle.errors import Notice, UserError
from weak_disentangle.scores.metrics import boosting
from weak_disentangle.scores.metrics.boosting import boost
from weak_disentangle.scores.metrics.infomec import neighbour_information
from weak_disentangle.scores.metrics.information import discretize, mutual_information
from weak_disentangle.scores.outside import score_codes
from weak_disentangle.scores.protocol import METRICS, parse_metrics

pytestmark = pytest.mark.filterwarnings("error")
CASES = "disentangled rotated nonlinear_extra missing_duplicate consistent_not_restrictive noise"
SMALL = {"train_points": 1000, "test_points": 1000}
seeds = st.integers(0, 2**32 - 1)


def point_estimates(codes, factors, **options):
    result = score_codes(codes, factors, **{**SMALL, "intervals": False, **options})
    json.dumps(result, allow_nan=False)
    return {name: score["value"] for name, score in result["metrics"].items()}


@pytest.fixture
def perfect(grid):
    factors = grid(3, 4, 5)
    return (factors / factors.std(axis=0)).astype(np.float32), factors


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 5))]
)
@pytest.mark.parametrize("case", CASES.split())
def test_reference_values(shared, case, seed):
    expected = json.loads((shared / "golden/expected.json").read_text())[case]
    data = dict(np.load(shared / f"golden/{case}.npz"), align="order", intervals=False, seed=seed)
    result = score_codes(**data, metrics="beta_vae,factor_vae,mig,modularity,explicitness,sap,irs")
    result["metrics"] |= score_codes(**data, metrics="dci", train_points=2000)["metrics"]
    for kind in ("consistency", "restrictiveness"):
        assert [s["value"] for s in result[kind]] == pytest.approx(expected.pop(kind), abs=1e-6)
    for name, wanted in expected.items():
        found = result["metrics"][name]["value"]
        assert found == pytest.approx(wanted["value"], abs=wanted["tolerance"]), name


@pytest.mark.parametrize("classes", [2, 4])
def test_boosting_equals_scikit_learn_up_to_ties(classes):
    rng = np.random.default_rng(0)
    codes = rng.normal(size=(400, 3)).astype(np.float32).astype(float)
    labels = np.digitize(codes @ [1, 0.5, 0] + 0.5 * rng.normal(size=400), [0, 1, 2][: classes - 1])
    train, test = rng.integers(400, size=600), rng.normal(size=(500, 3))
    data = codes[train], labels[train]
    reference, fit = GradientBoostingClassifier(random_state=0).fit(*data), boost(*data, test, rng)
    assert fit.importance == pytest.approx(reference.feature_importances_, abs=0.005)
    assert np.mean(fit.predicted == reference.predict(test)) >= 0.95


@pytest.mark.parametrize("classes", [2, 4])
def test_boosting_equals_scikit_learn_where_no_splits_tie(classes, monkeypatch):
    rng = np.random.default_rng(0)
    codes = rng.integers(12, size=(3000, 3)).astype(float)  # Nodes stay large, and mixed.
    noisy = codes @ [1, 0.5, 0.2] + 3 * rng.normal(size=3000)
    labels = np.digitize(noisy, [6, 9, 12][: classes - 1])
    monkeypatch.setattr(boosting, "ROUNDS", 3)
    reference = GradientBoostingClassifier(n_estimators=3, random_state=0).fit(codes, labels)
    fit = boost(codes, labels, codes, rng)
    assert fit.importance == pytest.approx(reference.feature_importances_, abs=1e-12)
    assert (fit.predicted == reference.predict(codes)).all()


def test_boosting_shares_importance_between_copies_of_a_code():
    labels = np.arange(200) % 5
    codes = np.stack([labels, labels], axis=1).astype(float)
    assert boost(codes, labels, codes, np.random.default_rng(0)).importance.min() > 0.3


@given(seeds, st.integers(2, 40))
@settings(max_examples=20)
def test_estimators_equal_scikit_learn(seed, classes):
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=300)
    z = labels / classes + 0.2 * rng.normal(size=300)
    bins = discretize(z[:, None])
    assert (bins[:, 0] + 1 == np.digitize(z, np.histogram(z, 20)[1][:-1])).all()
    plug_in = mutual_information(bins, labels[:, None])[0, 0]
    assert plug_in == pytest.approx(mutual_info_score(labels, bins[:, 0]))
    few = labels % 5  # In classes of under 22 points scikit-learn's distances are rounded.
    reference = mutual_info_classif(z[:, None], few, n_neighbors=10, random_state=0)[0]
    assert neighbour_information(z, few) == pytest.approx(reference, abs=1e-6)


def test_every_score_has_an_interval_a_chance_level_and_a_ceiling(grid):
    factors = grid(3, 4, 20)[:, ::-1] // [5, 1, 1]
    codes = factors + 0.3 * np.random.default_rng(0).normal(size=factors.shape)
    result = score_codes(codes, factors, **SMALL)
    assert tuple(result["metrics"]) == METRICS
    for name, score in result["metrics"].items():
        assert score["low"] <= score["value"] <= score["high"], name
        assert score["chance"] < score["value"], name
        assert score["ceiling"] > (0.3 if name == "sap" else 0.98), name
    assert result == score_codes(codes, factors, **SMALL)


def test_infomec_tells_modular_from_compact(grid):
    factors = grid(4, 4, 4)
    doubled = point_estimates(np.hstack([factors, factors]), factors, metrics="infomec")
    assert doubled == pytest.approx({"infom": 1, "infoc": 0.4, "infoe": 1}, abs=0.002)
    merged = np.stack([4 * factors[:, 0] + factors[:, 1], factors[:, 2]], axis=1)
    found = point_estimates(merged, factors, metrics="infomec")
    assert found == pytest.approx({"infom": 0.625, "infoc": 1, "infoe": 1}, abs=0.002)


def test_classifiers_cannot_memorise_a_sample():
    rng = np.random.default_rng(0)
    with pytest.warns(Notice, match="small sample"):
        found = point_estimates(rng.random((400, 3)), rng.integers(2, size=(400, 2)), metrics="dci")
    assert found["dci_informativeness"] < 0.6


@pytest.mark.parametrize("level", [0, 0.1])
def test_all_codes_constant(perfect, level):
    found = point_estimates(np.full_like(perfect[0], level), perfect[1])
    assert found.pop("beta_vae") == pytest.approx(1 / 3, abs=0.06)
    assert found.pop("dci_informativeness") == pytest.approx(47 / 180, abs=0.04)
    assert found.pop("explicitness") == found.pop("ranking_accuracy") == 0.5
    assert found == pytest.approx(dict.fromkeys(found, 0), abs=1e-9)


@pytest.mark.parametrize("level", [0, 0.1])
def test_one_extra_constant_code_counts_zero_in_modularity_alone(perfect, level):
    codes, factors = perfect
    before = point_estimates(codes, factors)
    after = point_estimates(np.hstack([codes, np.full((60, 1), level, np.float32)]), factors)
    assert after.pop("modularity") == pytest.approx(0.75 * before.pop("modularity"))
    assert after == pytest.approx(before, abs=0.02)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_non_finite_codes_are_refused(perfect, bad):
    perfect[0][7, 1] = bad
    with pytest.raises(UserError, match="code 1 of row 7"):
        score_codes(*perfect)


def test_one_code(perfect):
    result = score_codes(perfect[0][:, 0], perfect[1], intervals=False, **SMALL)
    missing = {name for name, score in result["metrics"].items() if score["value"] is None}
    assert missing == {"mig", "sap", "dci_completeness", "infoc"}
    assert [score["value"] for score in result["consistency"]] == [1, None, None]
    assert "no code belongs" in result["consistency"][1]["why"]


def test_one_factor(perfect):
    result = score_codes(perfect[0], perfect[1][:, 0], intervals=False, **SMALL)
    missing = {name for name, score in result["metrics"].items() if score["value"] is None}
    assert missing == {"beta_vae", "factor_vae", "modularity", "dci_disentanglement", "infom"}
    assert result["consistency"][0]["value"] == 1
    assert "other factor" in result["restrictiveness"][0]["why"]


@pytest.mark.parametrize("align", ["best", "order"])
def test_a_one_valued_factor_is_left_out(perfect, align):
    codes, factors = perfect
    padded = np.hstack([np.zeros((60, 1), int), factors])
    with pytest.warns(Notice, match="factor_0"):
        assert point_estimates(codes, padded, align=align) == point_estimates(codes, factors)
        result = score_codes(codes, padded, align=align, metrics="none")
    assert [score["value"] for score in result["restrictiveness"]] == [None, 1, 1, 1]


def test_tiny_samples_are_refused_or_flagged(perfect, grid):
    with pytest.raises(UserError, match="train_points"):
        score_codes(*perfect, train_points=20)
    with pytest.raises(UserError, match="too few"):
        score_codes(perfect[0][:23], perfect[1][:23])
    with pytest.warns(Notice, match="small sample"):
        result = score_codes(grid(2, 100), grid(2, 100), metrics="mig,sap", test_points=50)
    assert "test split lacks" in result["metrics"]["sap"]["why"]
    assert result["metrics"]["mig"]["value"] > 0.5


def test_scale_is_warned_of_and_can_be_removed(perfect):
    codes, factors = perfect
    with pytest.warns(Notice, match="standardize"):
        assert point_estimates(codes / 100, factors, metrics="factor_vae")["factor_vae"] == 0
    scaled = point_estimates(codes / 128, factors, standardize=True)
    assert scaled == point_estimates(codes, factors, standardize=True)


def test_parse_metrics():
    assert parse_metrics("all") == METRICS and parse_metrics("none") == ()
    assert parse_metrics(" SAP, mig,infomec") == ("mig", "sap", "infom", "infoc", "infoe")
    with pytest.raises(UserError, match="Did you mean 'mig'"):
        parse_metrics("migg")


def test_an_accuracy_keeps_an_interval_when_its_runs_agree(perfect):
    found = score_codes(*perfect, metrics="beta_vae,factor_vae", **SMALL)["metrics"]
    for score in found.values():
        assert 0.998 < score["low"] < score["value"] == score["high"] == 1
