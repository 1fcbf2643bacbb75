"""`--config=photos` from files to codes."""

import csv
import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
from backbones import tiny_backbone
from PIL import Image
from probe import world
from probe.world import COUNT, FEATURES, JUDGED, KIND, LIGHT, SIZE

import weak_disentangle as wd
from weak_disentangle.errors import UserError
from weak_disentangle.judgements.judgements import DIFFERENT, GREATER, LESS, SAME
from weak_disentangle.judgements.questions import Prompt
from weak_disentangle.probe import other_codes
from weak_disentangle.probe.factors import list_factors
from weak_disentangle.runs.data import backbone_for
from weak_disentangle.settings.fields import flatten, resolve

pytestmark = pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
NAMES = [f"{'images' if i < JUDGED else 'new'}/{i}.png" for i in range(COUNT)]
HEADER = ["a", "b", "relation", "factor", "judge"]
WORDS = {GREATER: "greater", LESS: "less", SAME: "same", DIFFERENT: "different"}


def rows_of(evidence, factor, judge="judge_1"):
    pairs = zip(evidence.judgements.pairs, evidence.judgements.answers, strict=True)
    return [[NAMES[a], NAMES[b], WORDS[answer], factor, judge] for (a, b), answer in pairs]


def write(path, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return str(path)


def factors_of(run):
    return {one["name"]: one for one in run.scores["models"][0]["verdict"]["factors"]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The images show LIGHT alone. A features file holds the other factors."""
    root, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for name, light in zip(NAMES, LIGHT, strict=True):
        (root / name).parent.mkdir(exist_ok=True)
        pixels = 128 + 25 * light + 8 * rng.standard_normal((3, 4))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(root / name)
    np.savez(root / "features.npz", names=NAMES, features=FEATURES[:, :48])
    return root


def train(folder, name, rows, **fields):
    fields = {"features": str(folder / "features.npz"), "image_size": 8, **fields}
    fields["data"] = write(folder / f"{name}.csv", rows)
    return wd.train("photos", fields, workdir=folder / "runs" / name, quiet=True)


@pytest.fixture(scope="module")
def run(folder):
    rows = rows_of(world.ranks(SIZE, 200, wrong=0.08), "size")
    rows += rows_of(world.ranks(-SIZE, 200, 1), "smallness", "judge_2")
    rows += rows_of(world.ranks(LIGHT, 100), "light")
    return train(folder, "mixed", [HEADER, *rows, *rows_of(world.alike(KIND, 400), "kind")])


def test_codes_of_new_images_follow_the_factors(run, folder):
    model = run.model()
    codes = dict(zip(model.code_names, model.encode(folder / "new").T, strict=True))
    assert np.corrcoef(codes["size"], SIZE[JUDGED:])[0, 1] > 0.85
    assert np.corrcoef(codes["light"], LIGHT[JUDGED:])[0, 1] > 0.9
    assert {"kind_0", "kind_1", "kind_2"} <= set(codes)
    judged = model.encode(folder / "images")[:, model.code_names.index("size")]
    assert (judged.mean(), judged.std()) == pytest.approx((0, 1), abs=1e-3)


def test_the_uncertainty_is_about_the_size_of_the_error(run, folder):
    model, column = run.model(), run.model().code_names.index("size")
    deviations = model.uncertainty(folder / "new")
    error = model.encode(folder / "new")[:, column] - SIZE[JUDGED:]
    assert deviations.shape == (COUNT - JUDGED, len(model.owners)) and (deviations > 0).all()
    assert 0.5 < np.std(error / deviations[:, column]) < 2


def test_scores_hold_the_cross_validated_accuracy_and_the_verdict(run):
    scores, factors = run.scores["models"][0], factors_of(run)
    assert {one["status"] for one in factors.values()} == {"learned"}
    ranked = [factors[name]["accuracy"]["value"] for name in ("size", "smallness", "light")]
    assert scores["metrics"]["ranking_accuracy"]["value"] == pytest.approx(np.mean(ranked))
    (duplicate,) = scores["verdict"]["duplicates"]
    assert duplicate["factors"] == ["size", "smallness"] and duplicate["correlation"] < -0.8


def test_mistakes_name_their_lines_images_and_judge(run, folder):
    lines = (folder / "mixed.csv").read_text().splitlines()
    mistakes = factors_of(run)["size"]["mistakes"][:4]
    assert len(mistakes) == 4 and sum(one["line"] <= 17 for one in mistakes) >= 3
    for one in mistakes:
        assert set(one["images"]) == set(lines[one["line"] - 1].split(",")[:2])
        assert one["images"] == [NAMES[row] for row in one["rows"]] and one["judge"] == "judge_1"


def test_the_same_command_refits_after_rows_are_added(folder):
    rows = [HEADER, *rows_of(world.ranks(SIZE, 10), "size")]
    assert factors_of(train(folder, "growing", rows))["size"]["status"] == "untested"
    rows += rows_of(world.ranks(SIZE, 90, 1), "size") + rows_of(world.ranks(LIGHT, 60), "light")
    again = factors_of(train(folder, "growing", rows))
    assert (again["size"]["judgements"], again["light"]["status"]) == (100, "learned")


def test_labels_may_be_measurements_numbered_classes_or_words(folder):
    rows = [[NAMES[i], np.exp(SIZE[i]), KIND[i], "abcdef"[KIND[i]]] for i in range(120)]
    rows[0][3] = "abcdef"[KIND[0] - 1]
    factors = factors_of(train(folder, "labels", [["image", "weight", "id", "word"], *rows]))
    assert [one["kind"] for one in factors.values()] == ["ordered", "category", "category"]
    assert all(one["accuracy"]["value"] > 0.8 for one in factors.values())
    assert "probe.numbers=ordered" in " ".join(factors["id"]["sentences"])
    said = [one["said"] for one in factors["word"]["mistakes"]]
    assert f"images/0.png is labelled {rows[0][3]} for word" in said


def test_a_backbone_reads_the_images(folder, tmp_path):
    rows = [HEADER, *rows_of(world.ranks(LIGHT, 80, images=60), "light")]
    run = train(folder, "backbone", rows, features=None, backbone=tiny_backbone.write(tmp_path))
    code = run.model().encode([folder / name for name in NAMES[-30:]])[:, 0]
    assert np.corrcoef(code, LIGHT[-30:])[0, 1] > 0.9


def test_a_folder_and_words_alone_give_untested_codes(folder, tmp_path):
    questions = write(tmp_path / "q.csv", [("factor", "low", "high"), ("wear", "smooth", "rough")])
    fields = {"data": str(folder / "new"), "questions": questions}
    with pytest.raises(UserError, match="Words alone need"):
        wd.train("photos", fields | {"backbone": "pixels"}, workdir=tmp_path / "none", quiet=True)
    fields["backbone"] = tiny_backbone.write_siglip(tmp_path)
    run = wd.train("photos", fields, workdir=tmp_path / "run", quiet=True)
    assert factors_of(run)["wear"]["status"] == "untested"
    assert run.model().encode(folder / "new").std() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("given", "low", "chosen"),
    [
        ({}, "smooth", "siglip2"),
        ({}, "", "dinov2-small"),
        ({"backbone": "dinov2-small"}, "smooth", "dinov2-small"),
    ],
)
def test_words_change_the_default_backbone_and_no_other(given, low, chosen):
    fields = resolve(flatten(wd.override(wd.load_config("photos", given), {"seed": 1})))
    assert backbone_for(fields, SimpleNamespace(prompts=[Prompt("wear", low=low)])) == chosen


def test_a_table_is_checked_and_ignored_and_new_images_need_none(folder):
    cells = [
        (name, i // 5, ("dim", "bright")[int(LIGHT[i] > 0)])
        for i, name in enumerate(NAMES[:JUDGED])
    ]
    table = write(folder / "images.csv", [("image", "plant", "lamp"), *cells])
    rows, fields = [HEADER, *rows_of(world.ranks(SIZE, 150), "size")], {"table": table}
    assert not factors_of(train(folder, "table", rows, **fields))["size"]["columns"][1]["ignored"]
    run = train(folder, "table", rows, **fields, specimen="plant", ignore="lamp")  # A refit.
    size = factors_of(run)["size"]
    assert "new specimens" in size["headline"] and size["columns"][0]["ignored"]
    assert np.corrcoef(run.model().encode(folder / "new")[:, 0], SIZE[JUDGED:])[0, 1] > 0.8


def test_every_kind_of_row_speaks_of_each_factor(folder):
    a, b, c = NAMES[:3]
    rows = [
        [a, b, "share", "colour+shape"],
        [a, c, "change", "size"],
        [b, c, "different", "colour"],
        [a, b, "greater", "size"],
        [a, b, "less", "size"],
        [b, c, "equal", "size"],
    ]
    dataset = wd.load_dataset(write(folder / "kinds.csv", [HEADER[:4], *rows]), held_out=0)
    found = {name: dataset.votes.about(k) for k, name in enumerate(dataset.factor_names)}
    by_line = {
        name: dict(zip(one.lines.tolist(), one.answers.tolist(), strict=True))
        for name, one in found.items()
    }
    assert by_line["colour"] == {2: SAME, 3: SAME, 4: DIFFERENT}
    assert by_line["shape"] == {2: SAME, 3: SAME}
    assert {by_line["size"].pop(5), by_line["size"].pop(6)} == {GREATER, LESS}
    assert by_line["size"] == {3: DIFFERENT, 7: SAME}
    kinds = [one.question.kind for one in list_factors(world.DESIGN, dataset.votes)]
    assert kinds == ["category", "category", "ordered"]


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """Three known factors, each the brightness of a patch."""
    classes = np.indices((6, 6, 6)).reshape(3, -1).T
    images = np.zeros((len(classes), 8, 8), np.uint8)
    for k in range(3):
        images[:, 2 * k : 2 * k + 2] = 40 * classes[:, k, None, None]
    path = tmp_path_factory.mktemp("grid") / "grid.npz"
    np.savez(path, images=images, factors=classes)
    return {"data": str(path), "image_size": 8, "supervision.budget": 150}, images, classes


@pytest.mark.parametrize(
    "config",
    ["rank:factor=1", "share:factor=1", pytest.param("change:factor=all", marks=pytest.mark.slow)],
)
def test_known_factors_are_learned_from_drawn_pairs(grid, config, tmp_path):
    fields, images, classes = grid
    model = wd.train(config, {**fields, "method": "probe"}, workdir=tmp_path, quiet=True).model()
    code = model.encode(images)[:, model.owners.index(1)]
    assert abs(np.corrcoef(code, classes[:, 1])[0, 1]) > 0.98


def test_nothing_to_learn_from_is_refused(grid, tmp_path):
    with pytest.raises(UserError, match="learns from judgements or labels"):
        wd.train("unsupervised", {**grid[0], "method": "probe"}, workdir=tmp_path, quiet=True)


def test_votes_that_all_cancel_out_are_refused_as_that(folder):
    rows = [[*NAMES[:2], said, "size", ""] for said in ("greater", "less")]
    with pytest.warns(match="as many votes"), pytest.raises(UserError, match="cancel out"):
        train(folder, "tied", [HEADER, *rows])


def test_any_encoders_codes_get_a_verdict_on_the_held_out_images(folder):
    rows = rows_of(world.ranks(SIZE, 400), "size") + rows_of(world.shares(KIND, 400), "kind")
    dataset = wd.load_dataset(write(folder / "other.csv", [HEADER, *rows]), image_size=8)
    held = np.arange(JUDGED) >= 200
    dataset = dataclasses.replace(dataset, held_out=held)
    memorised = np.where(held, LIGHT[:JUDGED], KIND[:JUDGED])
    kind, size = other_codes.of_codes(dataset, np.c_[-SIZE[:JUDGED], memorised], (1, 0))["factors"]
    assert (size["accuracy"]["value"], size["codes"]) == (1, [0])
    assert size["pixels"]["value"] < 0.7
    assert kind["status"] == "not learned"
