"""Sweeps grow, no model is trained twice, and a run knows its plugin. All on a cheap method."""

import json
import shutil

import numpy as np
import pytest
import tiny

import weak_disentangle as wd
from weak_disentangle.cli.main import main
from weak_disentangle.errors import Notice
from weak_disentangle.methods.registry import load_plugin
from weak_disentangle.training import growth
from weak_disentangle.training.job import Job

PLUGIN = tiny.ROOT / "examples/own_method.py"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    load_plugin(str(PLUGIN))
    folder = tmp_path_factory.mktemp("data")
    for seed, name in enumerate("ab"):
        images = np.random.default_rng(seed).integers(256, size=(6, 7, 8, 8, 1), dtype=np.uint8)
        np.savez(folder / f"{name}.npz", images=images)
    return folder / "a.npz"


def fields(data, **more):
    return {"data": data, "method": "linear_ranker", "hardware.members_per_device": 1} | more


def train(workdir, data, *sweeps, **more):
    swept = {"sweep": wd.product(*sweeps)} if sweeps else {}
    return tiny.train(workdir, "rank:factor=0", **fields(data, **swept, **more))


def test_a_sweep_grows_by_fields_and_by_values_and_trains_only_the_new(tmp_path, data):
    (first,) = train(tmp_path, data).models
    for rates in ([0.3, 0.1], [0.2, 0.1, 0.3], [0.2]):
        before = tiny.snapshot(tmp_path / "members")
        run = train(tmp_path, data, {"ranker.rate": rates})
        assert before.items() <= tiny.snapshot(tmp_path / "members").items()
    assert [model.settings for model in run.models] == [{"ranker.rate": x} for x in (0.3, 0.1, 0.2)]
    assert run.models[0].id == first.id
    assert {model.status for model in run.models} == {"finished"}
    with pytest.raises(wd.UserError, match="holds another run"):
        train(tmp_path, data, **{"ranker.rate": 0.5})


def test_a_sweep_grows_in_its_default_folder(tmp_path, data, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = train(None, data, {"ranker.rate": [0.1]})
    assert train(None, data, {"ranker.rate": [0.1, 0.2]}).workdir == first.workdir
    assert train(None, data, {"ranker.rate": [0.1, 0.2]}, seed=4).workdir != first.workdir


def test_members_that_differ_only_in_ignored_options_are_trained_once(tmp_path, data):
    with pytest.warns(Notice, match=r"6 of 8 members .*\(model.width, vae.beta\)"):
        run = train(tmp_path, data, {"model.width": [1, 2], "vae.beta": [1, 4]}, seeds=2)
    assert [(model.seed, model.settings) for model in run.models] == [(0, {}), (1, {})]


@pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
@pytest.mark.parametrize(
    ("method", "field", "distinct"),
    [
        ("gan", "model.width", 2),
        ("gan", "vae.beta", 1),
        ("gvae", "vae.beta", 2),
        ("gvae", "optimizer.multiplier", 1),
        ("encoder_only", "guided.reconstruction", 1),
        ("encoder_only", "guided.contrast", 2),
        ("encoder_only", "guided.rank", 1),  # These pairs have no ranks.
    ],
)
def test_what_a_method_ignores_is_found_by_tracing_it(data, method, field, distinct):
    chosen = {"data": data, "method": method, "sweep": wd.product({field: [1, 2]})}
    job = Job.prepare(wd.load_config("change", tiny.TINY | chosen))
    assert len(growth.reconcile(job.members)) == distinct


def test_a_study_has_a_run_for_each_data_set(tmp_path, data, capsys):
    chosen = {name: x for name, x in fields(data).items() if name != "data"}
    flags = ["train", *tiny.arguments(tmp_path, "rank:factor=0", **chosen), "--json"]
    assert main([*flags, f"--sweep=data={data},absent.npz"]) == 1
    assert not list(tmp_path.iterdir())
    assert main([*flags, f"--sweep=data={data},{data.with_name('b.npz')}"]) == 0
    runs = json.loads(capsys.readouterr().out)["runs"]
    assert [run["models"][0]["status"] for run in runs] == ["finished"] * 2
    before = tiny.snapshot(runs[0]["workdir"] + "/members")
    (again,) = wd.train_study("rank:factor=0", [data], tiny.TINY | chosen, workdir=tmp_path)
    assert again.workdir == runs[0]["workdir"]
    assert tiny.snapshot(again.workdir + "/members") == before


def test_one_diverged_member_stops_neither_the_bar_nor_the_others(tmp_path, data, capsys):
    chosen = fields(data, steps=400, checkpoint_every=200, **{"hardware.members_per_device": 2})
    flags = tiny.arguments(tmp_path, "rank:factor=0", **chosen)
    assert main(["train", *flags, "--sweep=ranker.rate=0.001,1e30"]) == 0
    assert [model["status"] for model in tiny.scores(tmp_path)] == ["finished", "diverged"]
    assert "100%" in capsys.readouterr().err


def test_an_edited_plugin_is_named(tmp_path, data, capsys):
    plugin, workdir = shutil.copy(PLUGIN, tmp_path / "mine.py"), tmp_path / "run"
    flags = [f"--plugin={plugin}", *tiny.arguments(workdir, "rank:factor=0", **fields(data))]
    assert main(["train", *flags]) == 0
    assert "mine.py" not in capsys.readouterr().err
    plugin.write_text(plugin.read_text().replace("0.01 *", "0.02 *"))
    before = tiny.snapshot(workdir)
    assert main(["train", *flags]) == 1
    assert "mine.py has changed" in capsys.readouterr().err
    assert tiny.snapshot(workdir) == before
    assert main(["evaluate", f"--plugin={plugin}", f"--workdir={workdir}", "--metrics=none"]) == 0
    assert "mine.py has changed" in capsys.readouterr().err
