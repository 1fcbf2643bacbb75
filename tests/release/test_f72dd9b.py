"""A user's project, as release f72dd9b left it, keeps working, and so do programs written then."""

import json
import shutil
import tarfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from release import surface

import weak_disentangle as wd
from weak_disentangle.cli.main import main
from weak_disentangle.io.rules import RULES

pytestmark = pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
ARCHIVE = Path(__file__).with_name("f72dd9b.tar.xz")
FITTED = ("photos", "pixels", "features", "imported")
# What a new fit needs beyond the released command, to give the released codes.
AS_RELEASED = {"photos": {}, "pixels": {}, "features": {}, "imported": {}}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    with tarfile.open(ARCHIVE) as packed:
        packed.extractall(folder, filter="data")
    return folder


@pytest.fixture
def released(unpacked, tmp_path, monkeypatch):
    """What the release computed. The test runs in a copy of its project, with its cache."""
    project = shutil.copytree(unpacked, tmp_path.resolve() / "project")
    monkeypatch.chdir(project)
    monkeypatch.setenv("WEAK_DISENTANGLE_CACHE", str(project / "cache"))
    expected = json.loads(Path("expected.json").read_text())
    for path in Path("runs").glob("*/run.json"):  # As if made here: they hold absolute paths.
        path.write_text(path.read_text().replace(expected["made_in"], project.as_posix()))
    return expected


def assert_holds(now, then):
    """`now` may have further keys, at any depth."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value)
    elif isinstance(then, list):
        for one, other in zip(now, then, strict=True):
            assert_holds(one, other)
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then)


def assert_same_codes(model, then, atol):
    assert list(model.code_names) == then["code_names"]
    for folder, codes in then["codes"].items():
        np.testing.assert_allclose(model.encode(folder), codes, atol=atol)


@pytest.mark.parametrize("name", [*FITTED, "direct"])
def test_a_released_run_opens_with_its_scores_codes_and_data(released, name):
    then = released["runs"][name]
    run = wd.load(then["workdir"])
    model = run.model()
    assert_holds(run.scores, then["scores"])
    assert (model.id, model.step) == (then["id"], then["scores"]["models"][0]["step"])
    assert_same_codes(model, then, atol=1e-4)
    if name in FITTED:
        np.testing.assert_allclose(model.uncertainty("new"), then["uncertainty"], atol=1e-4)
    assert run.dataset.factor_names == run.factor_names  # Other data would be refused.


def test_a_released_run_on_photographs_is_reported(released):
    then = released["runs"]["pixels"]
    assert not wd.load(then["workdir"]).changed_tables()
    Path("judged.csv").write_text("\n".join(Path("judged.csv").read_text().splitlines()[:-1]))
    assert wd.load(then["workdir"]).changed_tables() == [str(Path("judged.csv").absolute())]
    assert main(["report", f"--workdir={then['workdir']}"]) == 0
    assert "data:image/" in Path(then["workdir"], "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", FITTED)
def test_the_released_command_keeps_its_codes_while_its_data_is_the_same(released, name):
    then = released["runs"][name]
    run = wd.train(then["config"], then["overrides"], workdir=then["workdir"], quiet=True)
    assert_holds(run.scores, then["scores"])
    assert_same_codes(run.model(), then, atol=1e-4)


@pytest.mark.parametrize("name", FITTED)
def test_a_new_fit_on_a_released_csv_gives_the_released_codes(released, name):
    then = released["runs"][name]
    overrides = then["overrides"] | AS_RELEASED[name]
    model = wd.train(then["config"], overrides, workdir="anew", quiet=True).model()
    assert model.id == then["id"]
    assert_same_codes(model, then, atol=5e-3)


def test_a_released_run_is_refitted_in_place_after_a_row_is_added(released):
    then, rows = released["runs"]["imported"], Path("imported.csv").read_text().splitlines()
    Path("imported.csv").write_text("\n".join([*rows, rows[1], ""]))
    run = wd.train(then["config"], then["overrides"], workdir=then["workdir"], quiet=True)
    assert run.scores["models"][0]["verdict"]["factors"][0]["judgements"] == 101
    codes = run.model().encode("images")
    assert 0.99 < np.corrcoef(codes[:, 0], np.ravel(then["codes"]["images"]))[0, 1] < 1


def test_a_released_project_that_was_renamed_is_refitted_in_its_default_folder(
    released, monkeypatch
):
    then, rows = released["runs"]["imported"], Path("imported.csv").read_text().splitlines()
    project = Path.cwd()
    monkeypatch.chdir(project.parent)
    monkeypatch.chdir(project.rename(project.with_name("Study [2024]")))
    assert Path(wd.load(then["workdir"]).dataset.paths[0]).is_relative_to(Path.cwd())
    Path("imported.csv").write_text("\n".join([*rows, rows[1], ""]))
    run = wd.train(then["config"], then["overrides"], quiet=True)
    assert Path(run.workdir) == Path(then["workdir"])
    assert run.scores["models"][0]["verdict"]["factors"][0]["judgements"] == 101


def test_a_checkpoint_that_the_release_could_not_read_under_brackets_opens(released):
    """There Orbax wrote the arrays, and no index of them."""
    then = released["runs"]["imported"]
    workdir = Path(then["workdir"]).rename("Study [2024]")
    (manifest,) = workdir.glob("members/*/checkpoints/1/manifest.json")
    content = json.loads(manifest.read_text())
    for name in [x for x in content["crc32"] if x.startswith(("state/d/", "state/manifest"))]:
        del content["crc32"][name]
        (manifest.parent / name).unlink()
    manifest.write_text(json.dumps(content))
    assert_same_codes(wd.load(workdir).model(), then, atol=1e-4)


def test_the_released_command_finds_its_stepped_run(released):
    then = released["runs"]["direct"]
    run = wd.train(then["config"], then["overrides"], quiet=True)
    assert Path(run.workdir) == Path(then["workdir"])
    assert_holds(run.scores, then["scores"])


@pytest.mark.slow
def test_the_released_command_resumes_its_stepped_run(released):
    then = released["runs"]["direct"]
    run = wd.train(then["config"], then["overrides"] | {"steps": 12}, quiet=True)
    assert (Path(run.workdir), run.model().step) == (Path(then["workdir"]), 12)
    # Two more steps move the codes. The same batches and the same arithmetic move them alike.
    moved = np.abs(np.subtract(then["codes_at_step_12"], then["codes"]["new"])).max()
    np.testing.assert_allclose(run.model().encode("new"), then["codes_at_step_12"], atol=moved / 20)


def test_the_released_cache_of_features_is_read(released):
    """Its rows are replaced by zeros here, so every image that it knows gets the same code."""
    for path in Path("cache/features-v1").glob("rows-*/*/*"):
        zeros = bytes(path.stat().st_size - 4)
        path.write_bytes(zlib.crc32(zeros).to_bytes(4, "little") + zeros)
    codes = wd.load(released["runs"]["photos"]["workdir"]).model().encode("images")
    assert np.ptp(codes) < 1e-5


def test_the_page_opens_the_released_judgements_and_leaves_them_as_they_are(released):
    before = Path("judged.csv").read_bytes()
    how = {"backbone": "pixels", "port": 0, "browser": False}
    with wd.judge_images("images", out="judged.csv", **how) as page:
        assert page.answers == released["answers"]
    assert Path("judged.csv").read_bytes() == before


def test_the_released_import_gives_the_same_rows(released):
    wd.import_table("survey.csv", "images", "again.csv", factor="size")
    assert Path("again.csv").read_bytes() == Path("imported.csv").read_bytes()


def test_released_commands_run_again_over_their_outputs(released, capsys):
    workdir, comparison = released["runs"]["photos"]["workdir"], released["comparison"]
    before = np.genfromtxt("codes.csv", delimiter=",", names=True, dtype=None, encoding="utf-8")
    assert main([*comparison["line"].split(), "--json", "--out=table"]) == 0
    now = json.loads(capsys.readouterr().out)
    for key in ("format", "rows", "metrics", "statistic"):
        assert_holds(now[key], comparison["printed"][key])
    assert main(["encode", f"--workdir={workdir}", "--images=new", "--out=codes.csv"]) == 0
    after = np.genfromtxt("codes.csv", delimiter=",", names=True, dtype=None, encoding="utf-8")
    assert after["image"].tolist() == before["image"].tolist()
    np.testing.assert_allclose(after["size"], before["size"], atol=1e-4)


def test_copies_of_the_released_configs_load(released):
    copies = sorted(Path("configs").rglob("*.py"))
    assert len(copies) == 14
    for copy in copies:
        name = copy.relative_to("configs").with_suffix("").as_posix()
        assert wd.load_config(str(copy)).method == wd.load_config(name).method


def test_every_released_call_still_binds(released):
    """Parameters keep their names, places and defaults. New ones are optional."""
    now = surface.signatures()
    # The default of `rules` is the current edition, whose changes correct misread images.
    assert now["load_dataset"]["rules"]["default"] == RULES
    now["load_dataset"]["rules"]["default"] = 2
    for name, then in released["signatures"].items():
        parameters = now[name]
        if then is None:
            continue
        by_place = [key for key, one in then.items() if one["kind"] == "POSITIONAL_OR_KEYWORD"]
        assert list(parameters)[: len(by_place)] == by_place, name
        for key, one in then.items():
            assert parameters[key]["kind"] in (one["kind"], "POSITIONAL_OR_KEYWORD"), (name, key)
            assert one["default"] in (parameters[key]["default"], "(required)"), (name, key)
        new = [one for key, one in parameters.items() if key not in then]
        assert all(one["default"] != "(required)" or "VAR" in one["kind"] for one in new), name


def test_every_released_config_field_keeps_its_default(released):
    assert_holds(surface.config_fields(), released["config_fields"])


def test_every_released_command_line_still_parses(released):
    now = surface.flags()
    for command, then in released["flags"].items():
        for flag, one in then.items():
            found = now[command][flag]
            assert found["nargs"] in (one["nargs"], *{None: "?", "+": "*"}.get(one["nargs"], ""))
            assert one["required"] or found["default"] == one["default"], (command, flag)
            assert found["repeats"] or not one["repeats"], (command, flag)
            assert not found["choices"] or set(one["choices"]) <= set(found["choices"]), flag
        required = {flag for flag, one in now[command].items() if one["required"]}
        assert required <= {flag for flag, one in then.items() if one["required"]}, command
