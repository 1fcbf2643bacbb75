"""A run in one process: what it leaves, and how it meets faults."""

import json
import shutil
from pathlib import Path

import filelock
import numpy as np
import pytest
import tiny
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import weak_disentangle as wd
from weak_disentangle import files
from weak_disentangle.cli.main import main
from weak_disentangle.engine import loop
from weak_disentangle.errors import Notice

GAN = "members/rank-scale-seed0"
MEMBER = "members/rank-factor_0-seed0"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return Path(tiny.cheap(tmp_path_factory.mktemp("run")).workdir)


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


@pytest.fixture
def gan(gan_folder, tmp_path):
    return shutil.copytree(gan_folder, tmp_path / "gan")


def test_the_folder_holds_scores_pictures_and_curves(gan):
    (model,) = tiny.scores(gan)
    assert (model["status"], model["step"], model["seed"]) == ("finished", 20, 0)
    for score in [*model["consistency"], *model["restrictiveness"], model["metrics"]["mig"]]:
        assert score["low"] <= score["value"] <= score["high"]
    assert [(c["score"], c["factor"]) for c in model["guarantees"]["checks"]] == [
        ("consistency", 3)
    ]
    assert json.loads((gan / "config.json").read_text())["model"]["architecture"] == "dense"
    assert len((gan / "scores.csv").read_text().splitlines()) == 2
    width, height = Image.open(gan / GAN / "traversals.png").size
    assert width > 12 * 64
    assert height > 6 * 3 * 64
    board = EventAccumulator(str(gan / GAN)).Reload()
    assert [event.step for event in board.Scalars("loss/generator")] == [5, 10, 15, 20]
    assert [event.step for event in board.Scalars("consistency/scale")] == [0, 10, 20]


def test_a_loaded_model_encodes_and_generates(gan_folder):
    model = wd.load(gan_folder).model()
    images = model.generate(np.random.default_rng(0).standard_normal((5, 6)))
    assert images.shape == (5, 8, 8, 3)
    codes = model.encode(images)
    np.testing.assert_allclose(model.encode(images[2]), codes[2:3], atol=1e-5)
    as_bytes = np.round(images * 255).astype(np.uint8)
    np.testing.assert_allclose(model.encode(as_bytes), codes, atol=0.02)
    assert model.code_names[3] == "scale"
    with pytest.raises(wd.UserError, match=r"\(n, 6\)"):
        model.generate(np.zeros((1, 5)))


def test_the_eval_binary_repeats_trainings_scores_and_adds_to_them(original, copy):
    flags = f"--workdir={copy}", "--metrics=sap", "--sets=0+1", "--json"
    out, err = tiny.finish(tiny.start(*flags, f"--plugin={tiny.PLUGIN}", script="evaluate.py"))
    (after,), (before,) = json.loads(out)["models"], tiny.scores(original)
    assert after["consistency"] == before["consistency"]
    assert {"mig", "sap"} <= set(after["metrics"])
    assert after["sets"][0]["factors"] == [0, 1]
    assert tiny.scores(copy) == [after]
    assert "absl" not in err


def test_results_depend_on_neither_stops_nor_call_sizes_nor_streaming(
    original, tmp_path, monkeypatch
):
    monkeypatch.setattr(loop, "_SECONDS_PER_CALL", 0)
    tiny.cheap(tmp_path / "raised", steps=7)
    raised = tiny.cheap(tmp_path / "raised", checkpoint_every=9).model()
    unbroken = wd.load(original).model()
    np.testing.assert_array_equal(tiny.weights(raised), tiny.weights(unbroken))
    tiny.assert_alike(
        tiny.cheap(tmp_path / "stream", **{"hardware.stream": True}).model(), unbroken
    )


def test_a_finished_run_is_not_trained_again(gan, capsys):
    before = tiny.snapshot(gan / "members")
    assert main(["train", *tiny.arguments(gan, "rank:factor=scale")]) == 0
    assert tiny.snapshot(gan / "members") == before
    out, err = capsys.readouterr()
    assert "guarantees consistency of scale" in err
    assert "Device: CPU" in err
    assert ["*" in line for line in out.splitlines() if line.startswith(("scale", "shape"))] == [
        1,
        0,
    ]
    assert "traversals.png" in out


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model.width": 2}, "model.width was 1 and is now 2"),
        ({"supervision.rank": "1"}, "supervision.rank was 'factor_0' and is now 'factor_1'"),
        ({"steps": 10}, "already at step 20"),
    ],
)
def test_another_config_is_refused_and_changes_nothing(copy, change, message):
    before = tiny.snapshot(copy)
    with pytest.raises(wd.UserError, match=message):
        tiny.cheap(copy, **change)
    assert tiny.snapshot(copy) == before


def test_another_methods_options_are_no_part_of_a_run(copy):
    with pytest.warns(Notice, match="guided.rank has no effect"):
        assert tiny.cheap(copy, **{"guided.rank": 1}).model().step == 20


def test_a_folder_in_use_is_refused(copy):
    with filelock.FileLock(copy / "run.lock"), pytest.raises(wd.UserError, match="in use"):
        tiny.cheap(copy, steps=30)
    assert tiny.scores(copy)[0]["step"] == 20


def test_a_newer_format_is_refused(copy):
    files.write_json(copy / "run.json", files.read_json(copy / "run.json") | {"format": 99})
    with pytest.raises(wd.UserError, match="newer"):
        wd.load(copy)


def test_default_folders_follow_the_config_and_the_content_of_the_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    images = np.random.default_rng(0).integers(256, size=(6, 7, 8, 8, 1), dtype=np.uint8)
    np.savez("a.npz", images=images)
    first = tiny.cheap(None, data="a.npz").workdir
    shutil.move("a.npz", "b.npz")
    with pytest.raises(wd.UserError, match="--data"):
        wd.load(first).evaluate("none")
    assert wd.load(first, data="b.npz").evaluate("none", quiet=True)["models"][0]["step"] == 20
    assert tiny.cheap(None, data="b.npz", steps=30).workdir == first
    assert tiny.cheap(None, data="b.npz", seed=1).workdir != first
    np.savez("b.npz", images=images[::-1])
    with pytest.raises(wd.UserError, match=r"the data \(b.npz\) differs"):
        tiny.cheap(first, data="b.npz", steps=30)


def test_a_damaged_checkpoint_gives_way_to_the_one_before(gan_folder, gan):
    newest = gan / GAN / "checkpoints/20.safetensors"
    content = bytearray(newest.read_bytes())
    content[len(content) // 2] ^= 1
    newest.write_bytes(content)
    with pytest.warns(Notice, match="damaged"):
        (model,) = wd.load(gan).evaluate("none", samples=200, threshold=0.01, quiet=True)["models"]
    assert (model["status"], model["step"]) == ("running", 10)
    assert model["guarantees"]["threshold"] == 0.01
    with pytest.warns(Notice, match="damaged"):
        tiny.train(gan)
    assert tiny.scores(gan) == tiny.scores(gan_folder)


def test_a_full_disk_loses_no_checkpoint(copy, monkeypatch):
    before = tiny.snapshot(copy / MEMBER / "checkpoints")
    tiny.fill_disk(monkeypatch, lambda path: path.suffix == ".safetensors")
    with pytest.raises(wd.UserError, match="No space left"):
        tiny.cheap(copy, steps=30)
    assert tiny.snapshot(copy / MEMBER / "checkpoints") == before
    monkeypatch.undo()
    assert tiny.cheap(copy, steps=30).model().step == 30


def test_a_diverged_model_is_never_scored(tmp_path, capsys):
    assert main(["train", *tiny.cheap_arguments(tmp_path, **{"cheap.rate": 1e30})]) == 1
    assert "diverged" in capsys.readouterr().err
    (model,) = wd.load(tmp_path).evaluate(quiet=True)["models"]
    assert model["status"] == "diverged"
    assert {score["value"] for score in model["consistency"]} == {None}
    with pytest.raises(wd.UserError, match="diverged"):
        wd.load(tmp_path).model()


@pytest.mark.parametrize("path", [["members"], ["config", "steps"], ["data", "factor_names"]])
def test_a_record_with_a_key_missing_is_called_damaged(copy, path):
    record = part = files.read_json(copy / "run.json")
    for key in path[:-1]:
        part = part[key]
    del part[path[-1]]
    files.write_json(copy / "run.json", record)
    for use in (wd.load, tiny.cheap):
        with pytest.raises(wd.UserError, match=f"run.json is damaged: .* has no {path[-1]}"):
            use(copy)


@pytest.mark.parametrize("key", ["status", "metrics"])
def test_a_result_with_a_key_missing_is_made_again(original, copy, key):
    result = files.read_json(copy / MEMBER / "result.json")
    files.write_json(copy / MEMBER / "result.json", {k: v for k, v in result.items() if k != key})
    assert wd.load(copy).scores["models"][0]["status"] == "running"
    assert tiny.cheap(copy).scores["models"] == tiny.scores(original)


def test_encode_replaces_its_own_codes_and_no_other_file(original, tmp_path, capsys):
    np.save(tmp_path / "x.npy", np.zeros((2, 8, 8, 3), np.uint8))
    (pairs := tmp_path / "pairs.csv").write_text("a,b,relation,factor\n")
    flags = ["encode", f"--workdir={original}", f"--images={tmp_path}/x.npy"]
    assert main([*flags, f"--out={pairs}"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert pairs.read_text() == "a,b,relation,factor\n"
    assert [main([*flags, f"--out={tmp_path}/codes.csv"]) for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("name", ["scores.csv", "report.html"])
def test_a_folder_with_a_users_file_in_the_way_is_refused(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(wd.UserError, match=f"holds {name} but no run.json"):
        tiny.cheap(tmp_path)
    assert tiny.snapshot(tmp_path) == {tmp_path / name: b"mine"}
