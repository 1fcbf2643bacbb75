"""Rows, intervals, marks and warnings, on hand-made scores."""

import itertools
import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from weak_disentangle.cli.main import main
from weak_disentangle.comparison import verdicts
from weak_disentangle.comparison.estimates import differ, estimate
from weak_disentangle.engine import cost
from weak_disentangle.errors import UserError
from weak_disentangle.scores.consistency import CONSTANT
from weak_disentangle.scores.protocol import Protocol
from weak_disentangle.scores.score import score, undefined
from weak_disentangle.uses.comparing import compare

pytestmark = pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")


def summary(comparison):
    return [(row["data"], row["setting"], row["seeds"]) for row in comparison.rows]


def marked(comparison, metric="mig"):
    return [row["setting"] for row in comparison.rows if row["metrics"][metric]["best"]]


@given(st.lists(st.floats(0, 1), min_size=2, max_size=30).filter(lambda x: np.ptp(x) > 1e-6))
def test_the_interval_of_a_mean_is_scipys(values):
    found = estimate(values, "mean")
    expected = stats.t.interval(0.95, len(values) - 1, np.mean(values), stats.sem(values))
    np.testing.assert_allclose([found["low"], found["high"]], expected, atol=1e-9)


def test_two_means_differ_where_scipys_welch_test_says_so():
    rng = np.random.default_rng(0)
    for _ in range(100):
        a, b = (rng.normal(mean, rng.uniform(0.1, 1), rng.integers(2, 8)) for mean in (0, 1))
        assert differ(a, b, "mean") == (stats.ttest_ind(a, b, equal_var=False).pvalue < 0.05)


@pytest.mark.parametrize(("count", "ends"), [(5, (None, None)), (6, (1, 6)), (10, (2, 9))])
def test_the_interval_of_a_median_is_between_the_tabled_order_statistics(count, ends):
    found = estimate(list(range(count, 0, -1)), "median")
    assert (found["value"], found["low"], found["high"]) == ((count + 1) / 2, *ends)


def test_a_row_counts_its_seeds_and_the_members_that_diverged(seeds):
    (row,) = compare(seeds("a", [0.2, "diverged", 0.4, 0.9])).rows
    assert (row["data"], row["setting"]) == ("scene", "gan, rank=size")
    assert (row["seeds"], row["diverged"], row["unfinished"]) == (3, 1, 0)
    assert row["metrics"]["mig"]["value"] == pytest.approx(0.5)
    assert row["metrics"]["mean_consistency"]["value"] == pytest.approx(0.7)
    (lost,) = compare(seeds("b", ["diverged"] * 2)).rows
    assert (lost["seeds"], lost["diverged"], lost["metrics"]) == (0, 2, {})


def test_one_seed_has_no_interval_and_the_table_says_so(seeds):
    table = compare(seeds("a", [0.9]), seeds("b", [0.1, 0.11, 0.12], method="guided"))
    assert table.rows[0]["metrics"]["mig"]["low"] is None and not marked(table)
    for text in (table.to_markdown(), table.to_latex()):
        assert "With one seed there is no interval" in text


@pytest.mark.parametrize(
    ("leader", "statistic", "best"),
    [
        ([0.80, 0.81, 0.82, 0.83], "mean", True),
        ([0.80, 0.81, 0.82, 0.83], "median", True),
        ([0.80, 0.81, 0.82], "median", False),  # Three against four cannot reach 5%.
        ([0.95, 0.40, 0.90], "mean", False),  # Ahead, within its own spread.
        ([0.80, 0.81, 0.82, "diverged"], "mean", False),
    ],
)
def test_the_best_is_marked_only_where_the_seeds_support_it(seeds, leader, statistic, best):
    folders = [
        seeds("a", [0.5, 0.51, 0.52, 0.53]),
        seeds("b", leader, method="guided"),
        seeds("c", [0.1, 0.2, 0.15, 0.12], method="gvae"),
        seeds("d", [0.99, 0.98, 0.97], data="cars3d"),  # It has no rival on its data.
    ]
    assert marked(compare(folders, statistic=statistic)) == (["guided, rank=size"] if best else [])


def test_an_error_is_best_when_lowest_and_an_unknown_score_never(encoder):
    def saved(name, x):
        return encoder(0, name=name, metrics={"image_mse": score(x), "mine": score(x)})

    table = compare([saved("a", x) for x in (1, 1.1, 1.2)], [saved("b", x) for x in (0, 0.1, 0.2)])
    assert (marked(table, "image_mse"), marked(table, "mine")) == (["b"], [])


def test_settings_make_rows_and_folders_add_seeds(run):
    first = run("a", [({"model.width": w, "seed": s}, s / 2) for w in (1, 2) for s in (0, 1)])
    second = run("b", [({"model.width": 2, "seed": 2}, 0.6)])
    assert summary(compare(first, second)) == [
        ("scene", "gan, rank=size, width=1", 2),
        ("scene", "gan, rank=size, width=2", 3),
    ]


def test_a_label_among_many_fields_says_only_what_is_unusual(run):
    base = {f"guided.{term}": 5 for term in ("rank", "contrast", "variance", "independence")}
    ablations = run("ablations", [(base, 0.5), *((base | {name: 0}, 0.4) for name in base)])
    assert [row["setting"] for row in compare(ablations).rows] == [
        "gan, rank=size",
        *(f"gan, rank=size, {name}=0" for name in base),
    ]
    cells = [dict(zip(base, x, strict=True)) for x in itertools.product((0, 5), repeat=4)]
    grid = compare(run("grid", [(cell, 0.5) for cell in cells]))
    assert [row["setting"].count("guided.") for row in grid.rows] == [4] * 16


def test_no_member_counts_twice(run, seeds, tmp_path):
    ignored = run("ignored", [({"seed": 0}, 0.5), ({"seed": 0}, 0.5001), ({"seed": 1}, 0.7)])
    table = compare(ignored)
    assert table.rows[0]["metrics"]["mig"]["values"] == [0.5, 0.7]
    assert "an option that their method ignores" in table.warnings[0]
    first = seeds("a", [0.1, 0.2])
    table = compare(first, first / "run.json", shutil.copytree(first, tmp_path / "copy"))
    assert summary(table) == [("scene", "gan, rank=size", 2)]
    assert len(table.warnings) == 1 and "repeats 2 of the members" in table.warnings[0]
    rows = compare(first, seeds("other_results", [0.3, 0.4])).rows
    assert [row["seeds"] for row in rows] == [2, 2] and "other_results" in rows[1]["setting"]


def test_seeds_that_change_nothing_count_once_and_are_never_the_best(seeds, encoder):
    table = compare(seeds("a", [0.9] * 4), seeds("b", [0.5] * 4, method="guided"))
    assert [row["seeds"] for row in table.rows] == [1, 1] and not marked(table)
    assert "3 of the results in" in table.warnings[0]
    assert compare([encoder(0.5, name="pca")] * 3).rows[0]["seeds"] == 1
    collapsed = {"mig": 0.0, "restrictiveness": [undefined(CONSTANT)] * 2}
    (row,) = compare(seeds("c", [collapsed, collapsed, 0.9, "diverged", "diverged"])).rows
    assert (row["metrics"]["mig"]["values"], row["diverged"]) == ([0, 0, 0.9], 2)


@pytest.mark.parametrize("mig", [0.5, 0.503])  # Evaluated on the same draws, or on others.
def test_a_copy_stays_a_copy_once_it_is_evaluated(seeds, tmp_path, mig):
    first = seeds("a", [0.5])
    member = shutil.copytree(first, tmp_path / "copy") / "members/m0"
    result = json.loads((member / "result.json").read_text())
    result["metrics"] = {"mig": score(mig), "sap": score(0.2)}
    (member / "evaluation.json").write_text(json.dumps(result))
    (row,) = compare(first, tmp_path / "copy").rows
    assert (row["seeds"], row["metrics"]["sap"]["value"]) == (1, 0.2)


def test_a_row_shows_its_cost_and_whether_it_had_settled(seeds):
    def ended(mig, trend, step):
        return {"mig": mig, "trend": trend, "step": step, "complete": True, "reached": step}

    slow = seeds("a", [ended(0.1, "settled", 60), ended(0.2, "stalled", 100)])
    quick = seeds("b", [ended(0.3, "settled", 40)], method="guided", steps=200)
    cost.add(slow / "members/m0", 20, 100.0)
    cost.add(slow / "members/m0", 10, 50.0)  # The other 30 steps were not timed.
    table = compare(slow, quick, metrics="mig")
    assert [[cell.text for cell in line[-3:]] for line in table.lines(["mig"])] == [
        ["Steps", "CPU time", "Settled"],
        ["80", "5.0 min", "1 of 2; 1 stalled"],
        ["40", "", "yes"],
    ]
    assert table.to_frame()["settled"].tolist() == [1, 1]
    assert "differ in steps" in table.warnings[0] and "has not settled" in table.notes[-1]
    assert not compare(quick, seeds("c", [ended(0.4, "settled", 70)])).warnings


def judged(credit, pairs, first=0):
    """The scores of a run whose verdict tested `pairs`, numbered from `first`."""
    keys = [f"pair {first + n}" for n in range(len(credit))]
    tests = {"keys": keys, "groups": pairs, "credit": credit, "sides": [0] * len(credit)}
    return {"mig": None, "verdict": {"factors": [{"name": "size", "tests": tests}]}}


def test_verdicts_compare_on_the_test_pairs_that_they_share(seeds):
    pairs = np.arange(400).reshape(200, 2).tolist()
    # The first run is perfect on 100 pairs that the second never met, and behind on the rest.
    everything = seeds("a", [judged([1] * 100 + [1] * 70 + [0] * 30, pairs)] * 3, method="probe")
    half = seeds("b", [judged([1] * 80 + [0] * 20, pairs[100:], first=100)], method="direct")
    table = compare(everything, half, metrics="accuracy,accuracy.size")
    first, second = (row["metrics"]["accuracy"] for row in table.rows)
    assert (first["value"], second["value"]) == (0.7, 0.8)
    assert first["high"] > second["low"] and marked(table, "accuracy") == ["direct, rank=size"]
    assert "on the 100 test pairs that every row has, of up to 200" in table.warnings[1]
    apart = seeds("c", [judged([1] * 50, pairs[:50], first=500)], method="guided")
    assert "not compared on it" in compare(everything, apart).warnings[-1]


def test_equally_good_verdicts_are_seldom_marked_and_their_intervals_cover():
    rng, marks, covered = np.random.default_rng(0), [], []
    for _ in range(300):  # Each code errs on an image in all of that image's pairs.
        pairs = rng.integers([0, 1], 60, size=(200, 2)).cumsum(axis=1) % 60
        truth = rng.normal(size=60)
        codes = truth + 0.7 * rng.normal(size=(2, 60))
        credit = np.diff(codes[:, pairs])[..., 0] * np.diff(truth[pairs])[:, 0] > 0
        rows = {"a": credit[:1] * 1.0, "b": credit[1:] * 1.0}
        found = verdicts.estimates({"size": verdicts.Common(pairs, np.zeros(200), rows)})[
            "accuracy"
        ]
        marks.append(any(one["best"] for one in found.values()))
        covered.append(found["a"]["low"] <= 1 - np.arctan(0.7) / np.pi <= found["a"]["high"])
    assert np.mean(marks) <= 0.07 and np.mean(covered) >= 0.92


def test_files_of_one_name_are_different_data(seeds):
    folders = [seeds(name, [0.5], data=f"/data/{name}/pairs.csv") for name in ("rocks", "leaves")]
    assert [row["data"] for row in compare(folders).rows] == ["rocks/pairs.csv", "leaves/pairs.csv"]


def test_a_collapsed_code_counts_zero_and_a_missing_score_is_counted(seeds):
    folder = seeds("a", [{"mig": None, "consistency": (None, 0.8)}, {"mig": 0.5}])
    table = compare(folder, metrics="lowest_consistency,consistency.hue,mig")
    found = [one["values"] for one in table.rows[0]["metrics"].values()]
    assert found == [[0.0, 0.5], [0.8, 0.5], [0.5]] and "0.500 (n=1)" in table.to_markdown()
    with pytest.raises(UserError, match="Did you mean 'mig'"):
        compare(folder, metrics="migg")


@pytest.mark.parametrize(
    ("config", "result", "words"),
    [
        ({"image_size": 64}, {}, "differ in image size: 16"),
        ({"steps": 200}, {}, "differ in steps: 100"),
        ({}, {"owners": [0, 1, -1]}, "differ in code size: 2"),
        ({}, {"protocol": Protocol(samples=500).record()}, "protocol: samples is 10000 or 500"),
        ({"held_out": 0.2}, {}, "share of images held out"),
    ],
)
def test_it_warns_of_rows_that_are_not_alike(seeds, config, result, words):
    first, alike = seeds("a", [0.5]), seeds("b", [0.5], method="guided")
    assert not compare(first, alike).warnings
    unlike = seeds("c", [{"mig": 0.5, **result}], method="gvae", **config)
    (warning,) = compare(first, unlike).warnings
    assert words in warning


def test_outside_encoders_stand_beside_runs(seeds, encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seeds("study/scene", [0.5, 0.6])
    for n in range(3):
        Path(f"study/vit_seed{n}.json").write_text(json.dumps(encoder(n / 10, data="scene")))
    Path("study/notes.json").write_text("[]")
    named = [encoder(0.9, data="scene", name="mine"), encoder(0.8, data="scene", name="mine")]
    assert summary(compare("study", named, encoder(0.1))) == [
        ("scene", "gan, rank=size", 2),
        ("scene", "study/vit", 3),
        ("scene", "mine", 2),
        ("unnamed (size, hue)", "encoder 4", 1),
    ]


def test_a_run_still_training_is_named(seeds):
    table = compare(seeds("a", [0.5, "waiting", {"mig": 0.1, "status": "running", "step": 50}]))
    (row,) = table.rows
    assert (row["seeds"], row["unfinished"], row["metrics"]["mig"]["value"]) == (1, 2, 0.5)
    assert "still training, or was stopped: 2 of its 3 members" in table.warnings[0]
    with pytest.raises(UserError, match=r"nothing to compare yet.*b is still training"):
        compare(seeds("b", ["waiting"]))


@pytest.mark.parametrize("content", ['{"factors": ["a"', "[1]", "{}", "", "VALUE", "NAN"])
def test_a_damaged_file_of_scores_is_named(tmp_path, encoder, capsys, content):
    wrong = {"VALUE": "high", "NAN": float("nan")}
    if content in wrong:
        content = json.dumps(encoder(0, metrics={"mig": {"value": wrong[content]}}))
    (tmp_path / "mine.json").write_text(content)
    assert main(["compare", str(tmp_path / "mine.json")]) == 1
    assert "mine.json is damaged" in capsys.readouterr().err


def test_a_damaged_run_or_no_run_is_named(seeds, tmp_path):
    with pytest.raises(UserError, match="is not a run folder"):
        compare(tmp_path)
    with pytest.raises(UserError, match="There is no folder or file"):
        compare(tmp_path / "typo")
    folder = seeds("a", [0.5, 0.6])
    (folder / "scores.json").write_text('{"format"')
    assert "scores.json is damaged" in compare(folder).warnings[0]
    (folder / "members/m1/result.json").write_text('{"status"')
    with pytest.raises(UserError, match=r"m1/result\.json is damaged"):
        compare(folder)


def test_released_runs_compare_without_jax(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "release/b2f97c7.tar.xz") as packed:
        packed.extractall(tmp_path, [x for x in packed if x.name.endswith(".json")], filter="data")
    shutil.rmtree(tmp_path / "runs/vae/members")  # Its scores.json then serves.
    code = (
        "import sys; from weak_disentangle.cli.main import main; "
        "sys.exit(main(sys.argv[1:]) or 'jax' in sys.modules)"
    )
    command = [sys.executable, "-c", code, "compare", tmp_path / "runs", "--json"]
    done = subprocess.run([*command, f"--out={tmp_path}/out"], capture_output=True, check=True)
    rows = {row["setting"].split(",")[0]: row for row in json.loads(done.stdout)["rows"]}
    assert set(rows) == {"gan", "guided", "gvae", "linear_ranker", "joint_matching"}
    (model,) = json.loads((tmp_path / "expected.json").read_text())["vae"]["scores"]["models"]
    assert rows["gvae"]["metrics"]["mig"]["value"] == model["metrics"]["mig"]["value"]
