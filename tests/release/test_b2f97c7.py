"""Run folders, configs and examples of release b2f97c7 keep working."""

import json
import runpy
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import weak_disentangle as wd
from weak_disentangle.cli.main import main

RUNS = ("gan", "guided_csv", "vae", "plugin", "joint")
QUICK = ("gan", "plugin")


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(Path(__file__).with_name("b2f97c7.tar.xz")) as packed:
        packed.extractall(folder, filter="data")
    return folder


@pytest.fixture
def opened(release, name, monkeypatch, tmp_path):
    """A copy of that run, what the release computed from it, and the images that it used."""
    monkeypatch.chdir(release)
    runpy.run_path("examples/own_method.py")
    workdir = shutil.copytree(f"runs/{name}", tmp_path / name)
    run = wd.load(workdir, data="own/pairs.csv" if name == "guided_csv" else None)
    images = np.random.default_rng(0).random((4, *run.image_shape), np.float32)
    return run, json.loads(Path("expected.json").read_text())[name], images


@pytest.mark.parametrize("name", RUNS)
def test_a_released_run_opens_with_its_scores_codes_and_data(opened):
    run, expected, images = opened
    for now, then in zip(run.scores["models"], expected["scores"]["models"], strict=True):
        assert {key: now[key] for key in then} == then
    np.testing.assert_allclose(run.model().encode(images), expected["codes"], atol=1e-5)
    assert run.dataset.factor_names == run.factor_names  # Other data would be refused.


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in RUNS]
)
def test_a_released_run_reports_and_resumes(opened):
    run, expected, images = opened
    workdir = run.workdir
    assert main(["report", f"--workdir={workdir}"]) == 0
    assert run.model().id in Path(workdir, "report.html").read_text()

    longer = expected["overrides"] | {"steps": 12}
    model = wd.train(expected["config"], longer, workdir=workdir, quiet=True).model()
    assert (model.id, model.step) == (run.model().id, 12)
    # Two more steps move the codes. The same batches and the same arithmetic move them alike.
    moved = np.abs(np.subtract(expected["codes_at_step_12"], expected["codes"])).max()
    np.testing.assert_allclose(model.encode(images), expected["codes_at_step_12"], atol=moved / 20)


def test_copies_of_the_released_configs_load(release):
    copies = sorted((release / "configs").rglob("*.py"))
    assert len(copies) == 13
    for copy in copies:
        name = copy.relative_to(release / "configs").with_suffix("").as_posix()
        assert wd.load_config(str(copy)).to_dict() == wd.load_config(name).to_dict()


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("rotation", "c(s1) = 1.000"),
        ("three_generators", "Disentangled: c(size) = 1.00, r(size) = 1.00"),
        ("zigzag", "Not connected; r(z1) = 1.00, r(z2) = 1.00"),
    ],
)
def test_copies_of_the_released_examples_run(release, name, says, tmp_path, capsys):
    runpy.run_path(str(release / f"examples/{name}.py"))["main"](tmp_path / "picture.png")
    assert says in capsys.readouterr().out
