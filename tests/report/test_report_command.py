"""`weak-disentangle report` on runs in every state."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import weak_disentangle as wd
from tests.report import synthetic
from weak_disentangle.cli.main import main
from weak_disentangle.report import pictures
from weak_disentangle.training import concluding


@pytest.fixture
def data(tmp_path):
    return {"data": synthetic.write_data(tmp_path / "data.npz", ["a", "b"]), "image_size": 8}


def report(folder, *flags):
    assert main(["report", f"--workdir={folder}", *flags]) == 0
    return " ".join((folder / "report.html").read_text(encoding="utf-8").split())


def test_a_real_run_needs_neither_its_data_nor_an_accelerator(tmp_path):
    data, folder = synthetic.write_data(tmp_path / "data.npz", ["a", "b"], 8), tmp_path / "run"
    flags = [f"--config.data={data}", "--config.steps=20", "--config.image_size=8"]
    assert main(["train", "--config=rank:factor=b", f"--workdir={folder}", *flags]) == 0
    os.remove(data)
    command = [sys.executable, "-m", "weak_disentangle", "report", f"--workdir={folder}"]
    environment = os.environ | {"JAX_PLATFORMS": "tpu"}  # There is none, so using it would fail.
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("0 of 2 predicted guarantees reached.")
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert page.count('type="range"') == 8 and "Real beside generated" in page
    (model,) = json.loads((folder / "scores.json").read_text())["models"]
    assert f"✗\n            {model['consistency'][1]['value']:z.3f}" in page
    starts = {"figure_17.png": b"\x89PNG", "figure_17.pdf": b"%PDF", "traversal.gif": b"GIF8"}
    assert {name: (folder / "figures" / name).read_bytes()[:4] for name in starts} == starts
    with open(folder / "figures/curves.csv", newline="") as file:
        assert "loss/generator" in {row["curve"] for row in csv.DictReader(file)}


@pytest.mark.parametrize(
    ("state", "words"), [("waiting", "It has no checkpoint yet"), ("diverged", "It diverged")]
)
def test_members_without_scores_still_show_what_was_predicted(tmp_path, data, state, words):
    synthetic.write_run(tmp_path, "share:factor=each", data, states={0: state, 1: state})
    page = report(tmp_path)
    # Of two factors, the consistency of one is the restrictiveness of the other.
    assert "0 of 4 predicted guarantees reached" in page and "4 cannot be judged" in page
    assert words in page and 'type="range"' not in page


def test_a_plugins_run_without_the_plugin_or_factors_shows_its_pictures(tmp_path, data, capsys):
    (member,) = synthetic.write_run(tmp_path, "unsupervised", data, metrics=["cycle_error"])
    folder = tmp_path / "members" / member.id

    def strip(record):
        record["data"]["factor_names"] = []
        record["members"][0]["fields"]["method"] = "mine"

    synthetic.edit(tmp_path / "run.json", strip)
    synthetic.edit(folder / "result.json", lambda r: r.update(consistency=[], restrictiveness=[]))
    (folder / "curves.json").write_text("{")
    (folder / "cycles.png").write_bytes(pictures.sheet([("x", np.zeros((1, 1, 8, 8, 1)))]))
    (folder / "torn.png").write_bytes((folder / "cycles.png").read_bytes()[:60])
    (folder / "huge.png").write_bytes(bytes(3_000_001))
    page = report(tmp_path)
    assert "--plugin" in capsys.readouterr().err
    assert "no named factors" in page and "Cycle error" in page and 'id="paper"' not in page
    assert 'alt="cycles.png"' in page
    assert "torn.png is damaged" in page and "huge.png is too large" in page


def test_edits_take_each_factor_from_another_real_image(tmp_path, data, monkeypatch):
    """A model whose latents are an image's first two pixels, and whose images are those two."""

    def apply(_, function, x):
        if function == "generate":
            return np.repeat(x, 8 * 4 * 3, axis=1).reshape(-1, 8, 8, 3)
        return np.array(x[:, 0, :2, 0])

    (member,) = synthetic.write_run(tmp_path, "change:factor=all", data | {"method": "gvae"})
    synthetic.write_weights(tmp_path, member, 5000)
    run, sheets, folder = wd.load(tmp_path), {}, tmp_path / "members" / member.id
    monkeypatch.setattr(wd.Model, "apply", apply)
    monkeypatch.setattr(pictures, "sheet", lambda blocks: sheets.update(blocks) or b"")
    concluding.conclude(run.model(), run.dataset, {}, {}, folder)
    assert (folder / "edits.png").exists()
    other, *edited = sheets["with the b of the image on the left"][0]
    for image, real in zip(edited, sheets["real"][0, 1:], strict=True):
        assert (image[0, 0, 0], image[-1, 0, 0]) == (real[0, 0, 0], other[0, 1, 0])


def test_discrete_codes_scores_stand_beside_the_continuous_ones(tmp_path, data):
    fields = data | {"method": "encoder_only"}
    (member,) = synthetic.write_run(
        tmp_path, "rank:factor=a", fields, metrics=["mig", "discrete_mig"]
    )
    (tmp_path / "members" / member.id / "curves.json").unlink()
    metrics = wd.load(tmp_path).scores["models"][0]["metrics"]
    (row,) = re.findall(r'<th scope="row">MIG.*?</tr>', report(tmp_path))
    shown = re.findall(r"<td>([\d.]+) <small>", row)
    assert shown == [f"{one['value']:.3f}" for one in metrics.values()]


def test_a_generator_whose_images_are_not_finite_gets_no_sliders(tmp_path, data, monkeypatch):
    synthetic.write_run(tmp_path, "rank:factor=a", data)
    monkeypatch.setattr(wd.Model, "generate", lambda _, z: np.full((len(z), 8, 8, 3), np.nan))
    assert "images are not finite" in report(tmp_path)


def test_a_method_without_a_generator_says_so(tmp_path, data, capsys):
    (member,) = synthetic.write_run(tmp_path, "rank:factor=a", data | {"method": "encoder_only"})
    (tmp_path / "members" / member.id / "curves.json").unlink()
    page = report(tmp_path)
    assert "encoder_only learns no generator" in page and "No guarantee was predicted" in page
    assert not capsys.readouterr().err


def test_only_the_reports_own_stale_figures_are_removed(tmp_path, data):
    (member,) = synthetic.write_run(tmp_path, "rank:factor=a", data)
    report(tmp_path)
    assert (tmp_path / "figures/curves.pdf").exists()
    (tmp_path / "figures/figure_99.png").write_text("mine")
    (tmp_path / "kept.csv").write_text("mine")
    synthetic.edit(tmp_path / "figures/.written.json", lambda x: x["files"].append("../kept.csv"))
    shutil.rmtree(tmp_path / "members" / member.id)
    report(tmp_path)
    assert [path.name for path in (tmp_path / "figures").glob("[!.]*")] == ["figure_99.png"]
    assert (tmp_path / "kept.csv").exists()


def test_mistakes_are_named_and_write_nothing(tmp_path, data, capsys):
    assert main(["report", f"--workdir={tmp_path}"]) == 1
    assert "is not a run folder" in capsys.readouterr().err
    synthetic.write_run(tmp_path, "rank:factor=a", data)
    assert main(["report", f"--workdir={tmp_path}", "--member=rank-a"]) == 1
    assert "Did you mean 'rank-a-seed0'" in capsys.readouterr().err
    assert not (tmp_path / "report.html").exists() and not (tmp_path / "figures").exists()
