"""Other people's encoders and files, from Python and from the shell."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weak_disentangle.cli.main import main
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.scores.anyone import score_codes, score_encoder

FACTORS = np.indices((3, 4, 5)).reshape(3, -1).T
CODES = (FACTORS @ (np.eye(3) + 0.1) + np.sin(np.arange(180).reshape(60, 3)) / 9).round(4)
ROWS = [["z0", "z1", "z2", "a", "b", "c"]] + [
    [*map(str, z), *map(str, s)] for z, s in zip(CODES, FACTORS, strict=True)
]
CLEAN = "".join(",".join(row) + "\n" for row in ROWS)
SAVED = {
    "clean": CLEAN,
    "european": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and blank rows": "My codes\n\n" + CLEAN.replace("\n", "\n\n"),
    "pandas index": "".join(f"{i - 1 if i else ''},{','.join(r)}\n" for i, r in enumerate(ROWS)),
    "reset index": "".join(f"{i if i else 'index'},{','.join(r)}\n" for i, r in enumerate(ROWS)),
}


@pytest.fixture
def score(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main(["score", "--metrics=mig", "--json", *arguments])
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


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
        "from weak_disentangle.scores.anyone import score_encoder\n"
        "score_encoder(lambda x: x[:, 2, :, 0], 'scene', image_size=8, metrics='mig', samples=99)\n"
        "sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize("form", SAVED)
def test_a_csv_as_people_save_it_scores_like_an_npz(score, tmp_path, form):
    np.savez("all.npz", codes=CODES, factors=FACTORS, factor_names=["a", "b", "c"])
    (tmp_path / "all.csv").write_bytes(SAVED[form].encode())
    assert score("all.csv") == score("all.npz") and score("all.csv")["factors"] == ["a", "b", "c"]


def test_two_files_of_any_kind(score):
    np.savez("all.npz", codes=CODES, factors=FACTORS)
    np.save("codes.npy", CODES)
    np.savetxt("factors.csv", FACTORS, delimiter=",")
    assert score("--codes=codes.npy", "--factors=factors.csv") == score("all.npz")
    assert score("--codes=all.npz", "--factors=all.npz") == score("all.npz")


def test_rows_are_matched_by_image_name(score, tmp_path):
    def write(name, columns, order):
        lines = [",".join([f"{i}.png" if i else "image", *ROWS[i][columns]]) for i in [0, *order]]
        (tmp_path / name).write_text("\n".join(lines))

    write("all.csv", slice(6), range(1, 61))
    write("factors.csv", slice(3, 6), range(1, 61))
    write("codes.csv", slice(3), range(60, 0, -1))
    assert score("--codes=codes.csv", "--factors=factors.csv") == score("all.csv")
    write("codes.csv", slice(3), range(2, 61))
    assert "'1.png'" in score("--codes=codes.csv", "--factors=factors.csv")


def test_mistakes_are_named(score, tmp_path):
    np.savez("keys.npz", mine=CODES, factors=FACTORS)
    np.savez("short.npz", codes=CODES[:50], factors=FACTORS)
    np.savez("pickled.npz", codes=CODES, factors=FACTORS.astype(object))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "short.npz").read_bytes()[:500])
    (tmp_path / "nan.csv").write_text(CLEAN.replace(ROWS[3][0], "nan", 1))
    (tmp_path / "unnamed.csv").write_text(CLEAN.replace("z", "q"))
    for name, message in {
        "keys.npz": "It holds: mine, factors",
        "short.npz": "50 rows of codes and 60",
        "pickled.npz": "pickle",
        "cut.npz": "damaged",
        "nan.csv": "line 4",
        "unnamed.csv": "z0, z1",
        "absent.npz": "no file",
        "--codes=short.npz": "both",
    }.items():
        assert message in score(name)


def test_the_table_shows_the_match_and_keeps_names_as_text(tmp_path, capsys):
    names = ["[red]a", "[/b]", ":smile:"]
    np.savez(tmp_path / "x.npz", codes=CODES[:, [2, 0, 1, 1]], factors=FACTORS, factor_names=names)
    assert main(["score", str(tmp_path / "x.npz"), "--metrics=quick"]) == 0
    printed = capsys.readouterr().out
    starts = [line.split()[:2] for line in printed.splitlines()]
    assert ["[red]a", "z1"] in starts and [":smile:", "z0"] in starts
    assert "unmatched code" in printed and "ceiling" in printed
