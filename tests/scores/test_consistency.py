"""Consistency and restrictiveness against closed forms and a plain enumeration."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from weak_disentangle.datasets.factors import UNKNOWN
from weak_disentangle.errors import UserError
from weak_disentangle.judgements.pairs import Pairs
from weak_disentangle.scores.consistency import score_consistency
from weak_disentangle.scores.encoder import score_dataset
from weak_disentangle.scores.outside import score_codes
from weak_disentangle.scores.protocol import METRICS, Protocol

KINDS = ("consistency", "restrictiveness")


def values(result, kind):
    return [score["value"] for score in result[kind]]


def c_and_r(encode, data, owners=(0, 1, 2), **options):
    return score_dataset(encode, data, owners, Protocol((), **options))


def test_perfect(make_data, grid, read):
    result = c_and_r(read, make_data(grid(4, 5, 6)), sets=[(0, 2)])
    assert values(result, "consistency") == values(result, "restrictiveness") == [1, 1, 1]
    assert [result["sets"][0][kind]["low"] for kind in KINDS] == [1, 1]


def test_rotated(make_data, grid, read):
    cos, sin = np.cos(0.5), np.sin(0.5)
    turn = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    result = c_and_r(lambda x: read(x) @ turn, make_data(grid(6, 6, 6)), sets=[(0, 1)])
    assert values(result, "consistency") == pytest.approx([cos**2, cos**2, 1], abs=0.015)
    assert values(result, "restrictiveness") == pytest.approx([1 - sin**2 / 2] * 2 + [1], abs=0.01)
    assert [result["sets"][0][kind]["value"] for kind in KINDS] == [1, 1]


def test_consistent_only(make_data, grid, read):
    def encode(images):  # Theorem 2's counterexample: the first factor rotates the other two.
        s = read(images)
        turned = (s[:, 1] - 2 + 1j * (s[:, 2] - 2)) * np.exp(2j * np.pi * s[:, 0] / 8)
        return np.stack([s[:, 0], turned.real, turned.imag], axis=1)

    result = c_and_r(encode, make_data(grid(8, 5, 5)))
    assert result["consistency"][0]["value"] == 1
    assert result["restrictiveness"][0]["value"] == pytest.approx(0, abs=0.03)


def test_restrictive_only(make_data, grid, read):
    def encode(images):  # The second factor decides the sign of the first code.
        s = read(images)
        return np.stack([(s[:, 0] - 2) * (2 * s[:, 1] - 1), s[:, 1], s[:, 2]], axis=1)

    result = c_and_r(encode, make_data(grid(5, 2, 5)))
    assert result["consistency"][0]["value"] == pytest.approx(0, abs=0.04)
    assert result["restrictiveness"][0]["value"] == 1


def test_constant_is_undefined(make_data, grid):
    result = c_and_r(lambda x: np.full((len(x), 3), 0.1, np.float32), make_data(grid(3, 4, 5)))
    for score in result["consistency"] + result["restrictiveness"]:
        assert score["value"] is None and "constant" in score["why"]


def test_intervals_cover_the_exact_value_19_times_in_20(make_data, grid, read):
    data, mix = make_data(grid(5, 6, 7)), np.eye(3) + 0.4
    exact = score_codes(data.factors @ mix, data.factors, align="order", metrics="none")
    covered = [
        found["low"] <= true["value"] <= found["high"]
        for seed in range(150)
        for result in [c_and_r(lambda x: read(x) @ mix, data, samples=300, seed=seed)]
        for kind in KINDS
        for found, true in zip(result[kind], exact[kind], strict=True)
    ]
    assert 0.92 < np.mean(covered) < 0.98


@given(st.integers(0, 2**32 - 1), st.booleans(), st.sets(st.integers(0, 2), min_size=1, max_size=2))
def test_equals_a_loop_over_all_pairs(seed, complete, shared):
    rng, shared = np.random.default_rng(seed), sorted(shared)
    factors = rng.permutation(list(np.ndindex(3, 4, 4)))[: 48 if complete else 43]
    codes = factors @ rng.normal(size=(3, 3)) + rng.normal(size=factors.shape)
    same = (factors[:, None, shared] == factors[None, :, shared]).all(axis=-1)
    allowed = np.ones_like(same) if complete else ~np.eye(len(same), dtype=bool)
    kept = np.ix_(*[(same & allowed).any(axis=1)] * 2)
    distance = np.sum((codes[:, None, shared] - codes[None, :, shared]) ** 2, axis=-1)[kept]
    near, far = (distance.mean(axis=1, where=m[kept]).mean() for m in (same & allowed, allowed))
    others = [k for k in range(3) if k not in shared]
    found = score_codes(codes, factors, align="order", metrics="none", sets=[shared, others])[
        "sets"
    ]
    assert found[0]["consistency"]["value"] == pytest.approx(1 - near / far)
    assert found[1]["restrictiveness"] == found[0]["consistency"]
    assert found[0]["consistency"].get("exact", False) == complete


def test_chance_is_the_mean_over_shuffles(grid):
    factors, rng = grid(3, 4, 5), np.random.default_rng(0)
    runs = [
        score_codes(rng.permutation(factors), factors, align="order", metrics="none")
        for _ in range(100)
    ]
    scores = [run["restrictiveness"][0] for run in runs]
    assert np.mean([s["value"] for s in scores]) == pytest.approx(scores[0]["chance"], abs=0.02)


def test_correlated_factors_lower_mig_and_not_c_or_r():
    rng = np.random.default_rng(0)
    first = rng.integers(8, size=5000)
    second = np.where(rng.random(5000) < 0.9, first, rng.integers(8, size=5000))
    factors = np.stack([first, second], axis=1)
    result = score_codes(factors, factors, metrics="mig")
    assert values(result, "consistency") == values(result, "restrictiveness") == [1, 1]
    assert result["metrics"]["mig"]["value"] < 0.3 and result["metrics"]["mig"]["ceiling"] < 0.3


@pytest.mark.parametrize("band", [0, 1])
def test_perfect_codes_on_a_narrow_band_of_factors(band):
    rng = np.random.default_rng(0)
    factors = rng.integers(8, size=(2000, 1)) + rng.integers(band + 1, size=(2000, 2))
    result = score_codes(factors, factors, metrics="none")
    assert values(result, "consistency") == values(result, "restrictiveness") == [1, 1]


@pytest.mark.parametrize("copies", [1, 3])
def test_noise_on_scattered_dsprites_is_near_zero(shared, copies):
    factors = np.load(shared / "data/dsprites/dsprites_subset.npz")["latents_classes"]
    codes = np.random.default_rng(0).normal(size=factors.shape)
    result = score_codes(np.repeat(codes, copies, 0), np.repeat(factors, copies, 0), metrics="none")
    assert values(result, "consistency") == pytest.approx([0] * 5, abs=0.02)
    assert values(result, "restrictiveness") == pytest.approx([0] * 5, abs=0.1)


def test_a_grid_drawn_with_replacement_agrees_with_the_grid(grid):
    factors, rng = grid(3, 12, 20), np.random.default_rng(0)
    codes, rows = (factors / factors.std(0)) @ (np.eye(3) + 0.5), rng.integers(720, size=2000)
    exact, drawn = (score_codes(codes[r], factors[r], metrics="none") for r in (slice(None), rows))
    for kind in KINDS:
        assert values(drawn, kind) == pytest.approx(values(exact, kind), abs=0.02)


@pytest.mark.parametrize("samples", [100, 10_000])
def test_rows_alone_in_their_group_do_not_look_consistent(make_data, read, samples):
    rng = np.random.default_rng(0)
    table = np.hstack([rng.integers(40, size=(2000, 3)), rng.integers(256, size=(2000, 3))])
    result = c_and_r(lambda x: read(x)[:, 3:], make_data(table, named=3), samples=samples)
    assert values(result, "restrictiveness") == pytest.approx([0] * 3, abs=0.25)
    sparse = c_and_r(read, make_data(rng.integers(90, size=(200, 3))), samples=samples)
    assert all("too few pairs" in score["why"] for score in sparse["restrictiveness"])


def test_nuisance_in_repeated_rows_counts_against_the_code_it_moves(make_data, grid, read):
    data = make_data(grid(5, 5, 5), named=2)
    result = c_and_r(lambda x: read(x) @ [[1, 0], [0, 1], [1, 0]], data, (0, 1))
    assert values(result, "consistency") == pytest.approx([0.5, 1], abs=0.02)
    assert values(result, "restrictiveness") == pytest.approx([1, 0.5], abs=0.02)


def test_random_nuisance_is_drawn_for_each_image(make_data, grid, read):
    class Jitter:  # Adds as much variance to the first pixel as its factor has.
        channels, random = 1, True

        def __call__(self, stored, rows, noise):
            stored[:, 0, 0, 0] += noise[:, 0] * np.sqrt(3) / 255
            return stored

    result = c_and_r(read, make_data(grid(2, 30, 30), painter=Jitter()), sets=[(0, 1, 2)])
    assert result["consistency"][0]["value"] == pytest.approx(0.5, abs=0.04)
    assert result["sets"][0]["consistency"]["value"] < 1


def test_a_factor_may_own_several_codes_and_spare_ones_are_reported(make_data, grid, read):
    result = c_and_r(lambda x: read(x)[:, [0, 0, 1, 1]], make_data(grid(6, 6)), (0, 1, 1, -1))
    assert values(result, "consistency") == pytest.approx([1, 0.5], abs=0.02)
    (leak,) = result["unmatched"]
    assert leak["code"] == 3 and leak["explained_variance"] == pytest.approx([0, 1])


def test_only_held_out_images_are_encoded_each_once(make_data, grid, read):
    factors, seen = grid(12, 12, 12), []
    held_out = np.random.default_rng(0).random(len(factors)) < 0.7

    def encode(images):
        seen.extend(map(tuple, read(images).round().astype(int)))
        return read(images)

    metrics = [name for name in METRICS if not name.startswith("dci")]
    data = make_data(factors, held_out=held_out)
    score_dataset(encode, data, None, Protocol(metrics, train_points=1000, test_points=1000))
    assert sorted(seen) == sorted(map(tuple, factors[held_out]))


@pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
def test_partial_labels(make_data, grid, read):
    labels = grid(8, 8, 8)
    labels[np.random.default_rng(0).random(labels.shape) < [0.3, 0.3, 1]] = UNKNOWN
    result = score_dataset(read, make_data(grid(8, 8, 8), factors=labels), (0, 1, 2))
    assert values(result, "consistency") == values(result, "ranking_accuracy") == [1, 1, None]
    assert values(result, "restrictiveness") == [None, None, 1]
    assert result["metrics"]["mig"]["value"] > 0.8


@pytest.mark.parametrize("owners", [(2, 0, 1), None])
def test_pairs_alone(make_data, grid, read, owners):
    factors = grid(6, 6, 6)
    rows = np.array(list(itertools.combinations(range(216), 2)), np.int32)
    gap = factors[rows[:, 0]] - factors[rows[:, 1]]
    chosen = {
        "share": gap[:, 0] == 0,
        "change": (gap[:, [0, 2]] == 0).all(axis=1),
        "rank": np.arange(len(rows)) % 7 == 0,
    }
    order = np.sign(gap[:, 2]).astype(np.int8)
    pairs = {
        kind: Pairs(rows, np.eye(3, dtype=bool)[[k] * len(rows)], order).take(keep)
        for k, (kind, keep) in enumerate(chosen.items())
    }
    data = make_data(factors, factors=None, pairs=pairs, held_out=np.arange(216) % 5 < 2)
    result = score_dataset(lambda x: -read(x)[:, [2, 0, 1]], data, owners)
    assert result["owners"] == [2, 0, 1]
    assert values(result, "consistency") == [1, None, None]
    assert values(result, "restrictiveness") == [None, 1, None]
    assert values(result, "ranking_accuracy") == [None, None, 1]
    assert result["ranking_accuracy"][2]["direction"] == -1
    assert "share pairs" in result["consistency"][1]["why"]
    assert "labels" in result["metrics"]["mig"]["why"]


def test_no_factors_at_all(make_data, grid, read):
    result = score_dataset(
        read, make_data(grid(5, 5), 0, factors=None), (-1, -1), Protocol(METRICS)
    )
    assert result["consistency"] == [] and list(result["metrics"]) == list(METRICS)
    assert all(score["value"] is None and score["why"] for score in result["metrics"].values())
    json.dumps(result, allow_nan=False)


@pytest.mark.parametrize(
    ("encode", "owners", "message"),
    [
        (lambda x: np.full((len(x), 2), np.nan), None, "finite"),
        (lambda x: np.zeros((len(x) + 1, 2)), None, "shape"),
        (lambda x: (x[:, 0, :, 0], x[:, 0, :, 0]), None, "mean alone"),
        (lambda x: x[:, 0, :, 0], (0, 1, -1), "Each of the 2 codes"),
        (lambda x: x[:, 0, :, 0], "bset", "Did you mean 'best'"),
    ],
)
def test_bad_encoders_are_refused(make_data, grid, encode, owners, message):
    with pytest.raises(UserError, match=message):
        score_dataset(encode, make_data(grid(5, 5)), owners)


def test_listed_outcomes_score_as_a_table_of_them_does(grid):
    factors = grid(4, 5, 6)
    codes = factors @ (np.eye(3) + 0.4)
    for rows, exact in ((slice(None), True), (slice(101), False)):
        table = score_codes(codes[rows], factors[rows], align="order", metrics="none")
        found = score_consistency(codes[rows, 1:], factors[rows, 1:] / 3, exact=exact)
        assert found == pytest.approx(table["restrictiveness"][0])
    assert "too few pairs" in score_consistency(codes, np.arange(120))["why"]
