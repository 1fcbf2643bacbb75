"""What the figures, the verdict and the choice of a member say, without drawing much."""

import dataclasses
import io
import re
import subprocess
import sys

import matplotlib.figure
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.report import synthetic
from weak_disentangle import product
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.report import (
    against_paper,
    build,
    comparisons,
    curves,
    drawing,
    guarantees,
    paper,
    single_factor,
    traversals,
)
from weak_disentangle.report.choice import choose
from weak_disentangle.report.study import SINGLE, Study
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.runs.results import gather


@pytest.fixture
def study_of(tmp_path):
    def make(config, overrides=None, **how):
        synthetic.write_run(tmp_path / "run", config, {"image_size": 8, **(overrides or {})}, **how)
        folder = RunFolder(tmp_path / "run")
        return Study.of(folder.read(), gather(folder))

    return make


def by_name(study):
    return {figure.name: figure for figure in build.figures(study)[0]}


def drawn(panel):
    ax = matplotlib.figure.Figure().add_subplot()
    panel(ax)
    return ax


def test_a_heatmap_cell_is_the_median_over_sound_members(study_of):
    study = study_of("studies/single_factor", {"seeds": 3}, states={6: "diverged"})
    found = by_name(study)
    numbers = ["03", "04", "08", "09", "10", "11", "09b"]
    assert list(found) == [f"figure_{number}" for number in numbers]
    for j, count in ((1, 3), (2, 2)):
        members = [e for e in study.entries if e.scores["supervision"] == {"label": [[j]]}]
        values = [e.scores["consistency"][4]["value"] for e in members if e.status == "finished"]
        key = ("label", "consistency", study.names[j], study.names[4])
        (row,) = [row for row in found["figure_03"].rows if row[:4] == key]
        assert row[4:6] == (count, pytest.approx(np.median(values)))
        mesh = drawn(found["figure_03"].panels[0]).collections[0]
        assert mesh.get_array()[4, j] == pytest.approx(np.median(values))
    for kind in SINGLE:
        table = single_factor.heatmap(study, kind)
        assert np.diag(table).min() >= 0.96 > table[~np.eye(6, dtype=bool)].max()
    c, r = (
        [e.value(k, i) for e in study.sound]
        for k, i in (("consistency", 0), ("restrictiveness", 3))
    )
    assert single_factor.correlations(study)[0, 3] == pytest.approx(np.corrcoef(c, r)[0, 1])


def test_figure_7_leaves_out_the_extra_dense_layer(study_of):
    sweep = product({"model.extra_dense": [False, True]}, [{"supervision.rank": "each"}])
    found = by_name(study_of("unsupervised", {"sweep": sweep}))
    assert {row[4] for row in found["figure_03"].rows} == {2}
    assert {row[4] for row in found["figure_07"].rows} == {1}
    assert ("rank", "consistency", "shape", "wall_hue", 0.49) in found["figure_07"].beside.rows


def test_methods_are_compared_and_never_pooled(study_of):
    sweep = product({"method": ["gan", "guided"]}, [{"supervision.rank": "each"}])
    found = by_name(study_of("unsupervised", {"sweep": sweep, "seeds": 2}))
    for name in ("figure_03_1_gan", "figure_03_2_guided"):
        assert {row[4] for row in found[name].rows} == {2}
    groups = [row[0] for row in found["comparison"].rows]
    assert groups.count("guided, rank=scale") == 2 and len(groups) == 24


def test_a_member_that_repeats_another_is_no_further_seed(study_of):
    study = study_of("rank:factor=3", {"seeds": 2})
    scores = {"models": [entry.scores for entry in study.entries]}
    # As the first release wrote a sweep over an option of some other method.
    study.record["members"].append(study.record["members"][0] | {"id": "again"})
    scores["models"].append(scores["models"][0] | {"id": "again"})
    study = Study.of(study.record, scores)
    assert len(comparisons.sweep(study).rows) == 2
    assert guarantees.tally(study).headline.startswith("2 of 2")
    assert choose(study, "again", None)[0].id == "again"


def test_a_large_sweep_is_compared_setting_by_setting(study_of):
    sweep = product({"supervision.budget": [0, 10, 100], "model.width": [1, 2, 3]})
    study = study_of("rank:factor=each", {"sweep": sweep})
    groups = [row[0] for row in comparisons.sweep(study).rows]
    assert groups.count("budget=unlimited") == groups.count("width=3") == 18


def test_the_full_study_has_its_figures_and_the_papers_claim(study_of):
    study = study_of("studies/full", {"seeds": 2})
    found = by_name(study)
    assert list(found) == [f"figure_{n:02d}" for n in (5, 13, 14, 15, 16)]
    assert sorted(found["figure_05"].rows) == sorted(
        (next(iter(e.scores["supervision"]), "none"), e.id, e.scores["metrics"]["mig"]["value"])
        for e in study.entries
    )
    for figure in found.values():
        assert drawn(figure.panels[-1]).lines
    assert "in 6 of 6 comparisons of medians" in [
        ours for _, ours, _ in against_paper.findings(study)
    ]
    assert (
        "Nothing is predicted for 2 of the members: there is no supervision."
        in guarantees.tally(study).notes
    )


def test_figure_12_scores_each_member_on_its_own_factor(study_of):
    figure = by_name(study_of("studies/share_change:factor=scale"))["figure_12"]
    passed = {kind: (name, c > 0.95, r > 0.95) for _, kind, name, c, r in figure.rows}
    assert passed == {
        "share": ("scale", True, False),
        "change": ("scale", False, True),
        "both": ("scale", True, True),
    }
    assert len(drawn(figure.panels[0]).lines) == 3


def test_the_verdict_counts_misses_and_names_exceptions(study_of):
    study = study_of("rank:factor=each")
    entry = study.supervised("rank", 3)[0]
    entry.scores["consistency"][3]["value"] = -0.5
    entry.checks[0].update(value=-0.5, reached=False)
    study.supervised("rank", 5)[0].scores["consistency"][3]["value"] = 0.5
    found = guarantees.tally(study)
    assert (found.state, found.headline) == ("partly", "5 of 6 predicted guarantees reached.")
    ((_, score, cells),) = found.rows
    assert score == "consistency"
    assert [cell.state for cell in cells] == ["reached"] * 3 + ["missed"] + ["reached"] * 2
    assert (
        "Exception: under rank pairing, the consistency of scale is -0.500 where it was "
        "supervised, and 0.500 where orientation was."
    ) in found.notes


def test_differences_from_the_paper_are_named(study_of):
    study = study_of("rank:factor=3", {"steps": paper.STEPS, "model.architecture": "conv"})
    differing = [what for what, _, _, differs in against_paper.setup(study) if differs]
    assert differing == ["data", "image size", "hyperparameter settings"]
    assert against_paper.findings(study)[0][2] == "0.96"


def test_the_papers_heatmaps_have_the_one_exception_that_it_reports():
    found = {
        (number, kind): guarantees.exceptions(table)[1]
        for number, tables in paper.HEATMAPS.items()
        for kind, table in tables.items()
    }
    assert {key: x for key, x in found.items() if x} == {(3, "intersection"): [(2, 0)]}


def test_the_papers_numbers_are_those_of_its_text(shared):
    text = (shared / "papers/shu2020_weakly_supervised_disentanglement.txt").read_text("utf-8")
    printed = re.findall(r"Score at Factor i ((?:-?[\d.]+(?:e-\d+)? ){36})", text)
    ours = [table for tables in paper.HEATMAPS.values() for table in tables.values()]
    np.testing.assert_array_equal(
        [np.array(x.split(), float) for x in printed[:10]], np.reshape(ours, (10, 36))
    )
    matrix = re.search(r"VERSUS RESTRICTIVENESS ((?:-?[\d.]+ ){36})", text)[1]
    assert tuple(map(float, matrix.split()[::7])) == paper.CORRELATIONS


def test_the_choice_goes_by_flag_then_selection_then_scores(study_of):
    study = study_of("studies/full", states={4: "diverged"})
    none, best = study.entries[0], study.entries[2]
    for kind in ("consistency", "restrictiveness"):
        for score in best.scores[kind]:
            score["value"] = 1.0
    steps = [{"id": e.id, "step": e.step} for e in study.entries]
    selection = {"format": 1, "best": none.id, "models": steps}
    assert choose(study, None, None)[0] is best
    assert choose(study, None, selection)[0] is none
    assert choose(study, best.id, selection)[0] is best
    steps[1]["step"] -= 1
    for stale in (selection, selection | {"models": []}, ["damaged"]):
        entry, why = choose(study, None, stale)
        assert entry is best and "out of date" in why
    running = dataclasses.replace(best, status="running")
    assert choose(Study(study.record, [running, none]), None, None)[0] is none
    best.scores["consistency"][0]["value"] = None  # A collapsed code must not help.
    assert choose(study, None, None)[0] is not best
    with pytest.raises(UserError, match="Did you mean 'rank-all-seed0'"):
        choose(study, "rank-all-seed", None)


def test_names_are_drawn_as_typed_whatever_the_users_style():
    def panel(name):
        return drawing.Figure("f", "", "", [lambda ax: ax.set_title(name)], (), (), (0.2, 0.2))

    with matplotlib.rc_context({"text.usetex": True}):
        assert drawing.render(panel(r"$\nonsense{$")).pdf.startswith(b"%PDF")
        dollars, plain = (drawing.render(panel(x)).tiles[0].width for x in ("$mmmm$", "mmmm"))
    assert dollars > plain + 20
    with pytest.warns(Notice, match="fonts lack") as caught:
        drawing.render(panel("\U00013000\U00013001"))
    assert len(caught) == 1


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=300), st.integers(3, 50))
def test_thinning_keeps_the_ends_the_order_and_the_range(values, most):
    curve = np.c_[np.arange(len(values)), values]
    thinned = curves.thin(curve, most)
    assert len(thinned) == min(most, len(curve))
    np.testing.assert_array_equal(thinned[[0, -1]], curve[[0, -1]])
    assert (np.diff(thinned[:, 0]) > 0).all()
    assert min(values) - 1e-6 <= thinned[:, 1].min() <= thinned[:, 1].max() <= max(values) + 1e-6


def test_the_pages_curves_stay_within_their_budget(monkeypatch):
    monkeypatch.setattr(curves, "_ALL_POINTS", 300)
    many = {str(n): {"loss/a": np.c_[np.arange(100), np.ones(100)]} for n in range(60)}
    kept = curves.for_page(many, "59")["members"]
    assert len(kept.pop("59")[0][2]) == 100
    assert 250 < sum(len(member[0][2]) for member in kept.values()) <= 300


def test_the_animation_sweeps_each_latent_there_and_back():
    def generate(z):  # Grey images whose brightness is latent 1.
        return np.ones((1, 8, 8, 1)) * (0.5 + z[:, 1, None, None, None] / 5)

    gif = Image.open(io.BytesIO(traversals.animation([*traversals.traverse(generate, ["a", "b"])])))
    levels = []
    for n in range(gif.n_frames):
        gif.seek(n)
        levels.append([gif.convert("L").getpixel((x, 80)) for x in (60, 200)])
    still, moving = np.array(levels).T
    assert np.ptp(still) == 0 and len(moving) == 2 * traversals.STOPS - 2
    assert (np.diff(moving[: traversals.STOPS]) > 0).all()
    np.testing.assert_array_equal(moving[1:], moving[:0:-1])


def test_drawing_needs_no_jax():
    code = "import sys, weak_disentangle.report.build; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
