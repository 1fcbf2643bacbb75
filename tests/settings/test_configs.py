import numpy as np
import pytest
import tiny
from hypothesis import given
from hypothesis import strategies as st

import weak_disentangle as wd
from weak_disentangle.cli.main import main
from weak_disentangle.engine import schedule
from weak_disentangle.settings.fields import PRESETS, flatten, resolve
from weak_disentangle.theory.supervision import Supervision, format_sets, parse_sets
from weak_disentangle.training.planning import DataFacts, list_members

NAMES = ("floor_hue", "wall_hue", "object_hue", "scale", "shape", "orientation")
FACTS = DataFacts("scene", NAMES, (16, 16, 3), 0)


def members(spec, facts=FACTS, **overrides):
    return list_members(flatten(wd.load_config(spec, overrides)), facts)


@given(st.lists(st.frozensets(st.integers(0, 5), min_size=1), min_size=1, unique=True))
def test_sets_survive_being_written_down(sets):
    sets = tuple(tuple(sorted(s)) for s in sets)
    assert parse_sets(format_sets(sets, NAMES), NAMES) == sets


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("rank:factor=Scale", "rank=scale"),
        (
            f"{tiny.ROOT}/configs/share.py:factor=0+1/1+2",
            "share=floor_hue+wall_hue/wall_hue+object_hue",
        ),
        ("match: share = 3, change=3", "share=scale change=scale"),
        ("match", "share=all change=all"),
        ("configs/label.py:factor=all", "label=all"),
        ("unsupervised", "none"),
    ],
)
def test_configs_mean_what_they_say(spec, expected):
    (member,) = members(spec)
    assert member.supervision.describe(NAMES) == expected


def test_presets_fill_only_what_is_left_empty():
    paper = resolve(flatten(wd.load_config("rank", {"preset": "paper", "image_size": "32"})))
    assert (paper["data"], paper["steps"], paper["image_size"]) == ("shapes3d", 500_000, 32)
    standard = resolve(flatten(wd.load_config("rank:preset=standard")))
    assert (standard["steps"], standard["model.architecture"]) == (30_000, "conv")


def test_the_papers_grid_is_32_members_in_four_programs():
    grid = members("rank:factor=3,grid=paper")
    assert len({member.id for member in grid}) == 32
    assert len(schedule.group(grid)) == 4
    assert len(schedule.group(members("rank:factor=each,grid=paper"))) == 4
    assert len(members("rank:factor=3,grid=paper", **{"model.width": 1})) == 16


@pytest.mark.parametrize(
    ("spec", "count"),
    [
        ("single_factor", 30),
        ("single_factor:preset=standard", 30),
        ("single_factor:preset=paper", 864),
        ("share_change", 18),
        ("full:preset=paper", 160),
    ],
)
def test_study_sizes(spec, count):
    assert len(members(spec)) == count


def test_intersections_meet_in_their_factor():
    for i, member in enumerate(members("single_factor")[24:]):
        first, second = member.supervision.change
        assert set(first) & set(second) == {i}


def test_ids_depend_on_a_members_own_settings():
    assert members("rank:factor=3", seeds=3)[2].id == members("rank:factor=scale", seed=2)[0].id
    assert members("share:factor=0+1")[0].id != members("share:factor=0/1")[0].id


def test_on_a_users_lists_a_config_takes_the_rows_of_its_kind():
    listed = Supervision(share=((0, 1),), rank=((2,),), change_shares_nuisance=True)
    facts = DataFacts("pairs", ("a", "b", "c"), (16, 16, 3), 2, listed, has_unpaired=True)
    assert members("rank", facts)[0].task.kinds == ("rank", "none")
    assert members("match", facts)[0].supervision.share == ((0, 1),)
    assert members("mixed", facts)[0].supervision == listed
    with pytest.raises(wd.UserError, match="no change examples"):
        members("change", facts)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--config=rank:factor=size"], ["size", "floor_hue"]),
        (["--config=rank:factor=9,preset=paper"], ["'9'", "0 to 5"]),
        (["--config=rank:factor=0,1"], ["NAME=VALUE"]),
        (["--config=rank:factr=3"], ["Did you mean 'factor'"]),
        (["--config=rank:preset=huge"], ["quick, standard, laptop, paper"]),
        (["--config=rnk"], ["Did you mean 'rank'"]),
        (["--config.stpes=3"], ["Did you mean 'steps'", "checkpoint_every"]),
        (["--config.steps=many"], ["whole number"]),
        (["--config.steps=0"], ["between 1"]),
        (["--config.image_size=48"], ["16, 32, 64, 128"]),
        (["--config.optimizer.learning_rate=nan"], ["finite"]),
        (["--config.data=dsprite"], ["dsprites", "cars3d"]),
        (["--config.data=absent.npz"], ["absent.npz"]),
        (["--config.data=broken.npz"], ["broken.npz"]),
        (["--config.method=gvae"], ["share and change pairs"]),
        (["--config.model.codes=3"], ["need 6 codes"]),
        (["--config.model.codes_per_factor=scale=2"], ["one line"]),
        (["--config=full", "--config.supervision.rank=1"], ["sweep sets"]),
        (["--sweep=steps=1,2"], ["cannot vary steps"]),
        (["--config=single_factor", "--config.seeds=1000"], ["10,000 members"]),
        (["--steps=3"], ["--config.FIELD=VALUE"]),
        (["--sweep=model.width=1", "--sweep=model.width=2"], ["model.width twice"]),
        (["--workdir=runs/a", "--workdir=runs/b"], ["--workdir is given twice"]),
        (["--config.augment=flop"], ["Did you mean 'flip'"]),
        (
            [
                "--config=rank:preset=standard",
                "--config.image_size=128",
                "--config.model.width=8",
                "--config.batch_size=4096",
            ],
            ["GiB of memory", "Lower batch_size"],
        ),
        (["--host_id=1"], ["go together"]),
    ],
)
def test_mistakes_are_named_and_leave_nothing_behind(flags, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.npz").write_text("<html>")
    assert main(["train", *flags]) == 1
    message = capsys.readouterr().err
    assert all(word in message for word in words), message
    assert not (tmp_path / "runs").exists()


def test_a_dry_run_needs_no_data_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "--config=rank:factor=3,preset=paper,grid=paper", "--dry_run"]) == 0
    out = capsys.readouterr().out
    assert "32 members in 4 groups" in out
    assert "Data: 5.5 GiB" in out
    assert np.sum(["-seed0" in line for line in out.splitlines()]) == 32
    assert not list(tmp_path.iterdir())


def test_a_preset_fills_the_method_and_the_batch_unless_they_are_set(monkeypatch):
    monkeypatch.setitem(PRESETS, "other", PRESETS["quick"] | {"method": "gvae", "batch_size": 8})
    config = wd.load_config("change", {"preset": "other"})
    assert (config.method, config.batch_size) == ("gan", 64)  # As programs have always read them.
    assert [resolve(flatten(config))[name] for name in ("method", "batch_size")] == ["gvae", 8]
    config.update(method="gan", batch_size=64)
    assert [resolve(flatten(config))[name] for name in ("method", "batch_size")] == ["gan", 64]


def test_a_typo_in_a_config_file_gets_one_short_line(tmp_path, capsys):
    text = "import weak_disentangle as wd\ndef get_config():\n  c = wd.default_config()\n"
    (tmp_path / "mine.py").write_text(text + "  c.stpes = 3\n")
    assert main(["train", f"--config={tmp_path}/mine.py"]) == 1
    message = capsys.readouterr().err
    assert message.endswith(
        "line 4, failed: there is no config field 'stpes'. Did you mean 'steps'?\n"
    )
