import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from weak_disentangle.cli.main import main
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.supervision.guarantees import guarantees

ISLANDS = "size,shape,colour\n1,box,red\n1.0,box,blue\n2,ball,red\n2,ball,blue\n"


@pytest.fixture
def ask(capsys):
    def run(*arguments):
        assert main(["guarantees", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_the_command_and_the_function_agree(ask):
    printed = ask("share=0+1", "--factors=6", "change=3", "--nuisance", "rank=2", "label=4")
    assert [printed[key] for key in ("consistent", "restrictive", "disentangled")] == [
        [2, 4],
        [3],
        [],
    ]
    answer = guarantees(6, share=[(0, 1)], change=3, rank="2", label=[np.int64(4)], nuisance=True)
    assert printed == answer.to_dict()


def test_a_kind_may_be_repeated_and_names_take_any_case(ask):
    answer = ask("--factors=Size, shape,colour", "share=size+SHAPE", "Share=1+colour")
    assert answer["consistent"] == [1] and answer["factors"] == ["Size", "shape", "colour"]
    assert ask("--factors=size,")["factors"] == ["size"]


def test_a_data_sets_name_gives_its_factors_and_nuisance(ask):
    assert ask("--factors=shapes3d", "rank=scale")["consistent"] == [3]
    assert ask("--factors=smallnorb")["nuisance"]
    assert not ask("--factors=smallnorb", "--no-nuisance")["nuisance"]


def test_a_file_of_images_and_factors_is_checked_and_is_not_supervision(ask, tmp_path):
    factors = np.array([(0, 0, 0), (0, 0, 1), (1, 1, 0), (1, 1, 1)])
    np.savez(tmp_path / "d.npz", images=np.zeros((4, 16, 16, 3), np.uint8), factors=factors)
    answer = ask(f"--factors={tmp_path}/d.npz", "change=0/1")
    assert answer["consistent"] == [2] and answer["zigzag"][0]["connected"] is False


@pytest.mark.filterwarnings("ignore:.*too few")
def test_a_csv_of_pairs_brings_its_supervision(ask, tmp_path):
    for i in range(4):
        Image.new("RGB", (16, 16), (60 * i, 0, 0)).save(tmp_path / f"{i}.png")
    rows = ["0.png,1.png,share,colour", "1.png,2.png,change,size", "2.png,3.png,greater,size"]
    (tmp_path / "pairs.csv").write_text("\n".join(["a,b,relation,factor", *rows]))
    answer = ask(f"--factors={tmp_path}/pairs.csv", "--nuisance")
    names = answer["factors"]
    assert sorted(names) == ["colour", "size"] and answer["disentangled"] == [0, 1]
    same = guarantees(names, share="colour", change="size", rank="size", nuisance=True)
    assert answer["supervision"] == same.to_dict()["supervision"]
    assert "Change pairs share the nuisance" in str(
        guarantees(tmp_path / "pairs.csv", nuisance=True)
    )


def test_a_table_marks_the_conclusions_that_it_does_not_support(ask, tmp_path):
    table = tmp_path / "factors.csv"
    table.write_text(ISLANDS)
    answer = ask(f"--factors={table}", "change=size/shape")
    assert answer["zigzag"] == [
        {"line": 3, "moves": [[0], [1]], "connected": False, "apart": [0, 2]}
    ]
    assert answer["sets"][2]["consistent"]["zigzag_fails"]
    assert "yes! (line 4)" in str(guarantees(table, change="size/shape"))

    table.write_text(ISLANDS + "1,ball,red\n1,ball,blue\n")
    answer = ask("--factors=colour,Shape,size", "change=size/shape", f"--table={table}")
    assert answer["zigzag"][0]["connected"] and not answer["sets"][0]["consistent"]["zigzag_fails"]


def test_a_value_typed_in_several_ways_is_one_class(ask, tmp_path):
    table = tmp_path / "factors.csv"
    table.write_text("size,shape,colour\n1,box,Rosé\n2,ball,rose\u0301.\n", encoding="utf-8")
    assert ask(f"--factors={table}", "change=0/1")["zigzag"][0]["apart"] == [0, 1]
    table.write_text("size,shape,notes\n1,box,\n2,ball,\n")
    with pytest.raises(UserError, match="column 'notes' is empty"):
        guarantees(table)


def test_rows_with_unknown_factors_are_left_out_but_still_counted():
    table = [(None, "box", 0), (1, "box", 0), (2, "ball", 0), (2, "box", np.nan)]
    with pytest.warns(Notice, match="left out 2 rows"):
        answer = guarantees(3, change=[0, 1], table=table)
    assert answer.to_dict()["zigzag"][0]["apart"] == [1, 2]


def test_a_table_of_continuous_values_cannot_tell():
    table = np.random.default_rng(0).random((50, 3))
    assert "unknown: no two rows" in str(guarantees(3, change=[0, 1], table=table))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--factors=size,shape share=szie", "Did you mean 'size'"),
        ("--factors=3 share=3", "index from 0 to 2"),
        ("--factors=3 share=", "empty set"),
        ("--factors=3 change=0//1", "empty set"),
        ("--factors=3 --ask=", "empty set"),
        ("--factors=3 --nuisance rank=nuisance", "Nuisance variables cannot"),
        ("--factors=3 shar=0", "Did you mean 'share'"),
        ("--factors=3 share", "share=0+1"),
        ("--factors=3 --share=0", "share=0+1"),
        ("--factors=3 --plan=all --can=pairs", "kind of supervision"),
        ("--factors=3 --plan=all --max_set=0", "from 1 up"),
        ("--factors=0", "1 to 1,000 factors"),
        ("--factors=99999999999", "1 to 1,000 factors"),
        ("--factors=a,b,a", "Two factors"),
        ("--factors=a,,b", "cannot name a factor"),
        ("--factors=shapes3", "Did you mean 'shapes3d'"),
        ("--factors=absent.csv", "no file"),
        ("--factors=a,b --table=scene", "one column for each factor"),
    ],
)
def test_a_mistake_gets_a_clear_error(capsys, arguments, message):
    assert main(["guarantees", *arguments.split()]) == 1
    captured = capsys.readouterr()
    assert message in captured.err and not captured.out


@pytest.mark.parametrize(
    "bad", [{"share": [()]}, {"share": -1}, {"rank": 0.5}, {"label": True}, {"table": [1, 2]}]
)
def test_a_mistake_in_python_is_a_user_error(bad):
    with pytest.raises(UserError):
        guarantees(3, **bad)


def test_the_command_does_not_import_jax():
    arguments = ["guarantees", "--factors=scene", "change=0/1", "--plan=all", "--table=scene"]
    command = [sys.executable, "-X", "importtime", "-m", "weak_disentangle", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "weak_disentangle.theory.calculus" in imported and "jax" not in imported
    assert "collect 4 more" in result.stdout


def test_the_manuals_sessions_are_what_the_command_prints(capsys, tmp_path, monkeypatch):
    page = (Path(__file__).resolve().parents[2] / "docs/calculus.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    Path("factors.csv").write_text(ISLANDS)
    sessions = re.findall(r"^\$ weak-disentangle (.*?)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    assert len(sessions) >= 3
    for command, shown in sessions:
        assert main(shlex.split(command)) == 0
        printed = capsys.readouterr().out
        assert all(part in printed for part in shown.split("...\n"))
