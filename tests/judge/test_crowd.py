"""The next pairs as a CSV."""

import numpy as np
import pytest

from tests.judge import discs
from weak_disentangle import UserError, files, load_dataset
from weak_disentangle.cli.main import main
from weak_disentangle.errors import Notice
from weak_disentangle.judge.crowd import next_pairs


def number(cell):
    return int(cell.removeprefix("images/").removesuffix(".png"))


@pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
def test_a_filled_in_round_trains_and_steers_the_next(tmp_path, out, capsys):
    folder, following = discs.numbered(tmp_path / "images", 60), tmp_path / "next.csv"
    command = ["next-pairs", str(folder), "--backbone=pixels", "--seed=0", f"--out={following}"]
    assert main([*command, "--rank=size", "--count=60"]) == 0
    assert "60 pairs, all drawn at random" in capsys.readouterr().out
    done = discs.rows(following)
    for row in done:
        row["relation"] = "greater" if number(row["a"]) > number(row["b"]) else "less"
    files.write_csv(out, list(done[0]), (list(row.values()) for row in done))
    assert len(load_dataset(str(out)).votes) == 60

    assert main([*command, f"--pairs={out}", "--count=50"]) == 0
    rows = discs.rows(following)
    assert len({frozenset((row["a"], row["b"])) for row in rows + done}) == 110
    gaps = {"chosen": [], "random": []}
    for row in rows:
        gaps[row["asked"]].append(abs(number(row["a"]) - number(row["b"])))
    assert np.mean(gaps["chosen"]) < np.mean(gaps["random"]) / 2  # Close calls teach most.


def test_factors_share_the_count_and_images_get_addresses(tmp_path):
    folder = discs.write(tmp_path / "images", ["a b.png", "c#.png", "d.png"])
    how = {"backbone": "pixels", "out": tmp_path / "next.csv", "url": "https://host.invalid/x/"}
    with pytest.warns(Notice, match="Only 6 pairs are left"):
        rows = next_pairs(folder, rank=["size"], share="colour", count=9, **how)
    assert [row.factor for row in rows] == ["size"] * 3 + ["colour"] * 3
    links = {row[side] for row in discs.rows(how["out"]) for side in ("a_url", "b_url")}
    assert links == {f"https://host.invalid/x/{name}.png" for name in ("a%20b", "c%23", "d")}


def test_pairs_between_groups_are_worded_and_spelled_as_the_tables_are(folder, tmp_path):
    table, questions = tmp_path / "images.csv", tmp_path / "questions.csv"
    files.write_csv(table, ("image", "site"), ((f"images/{i}.png", i % 2) for i in range(12)))
    questions.write_text("factor,question\nsize,Which disc is larger?\n")
    how = {"table": table, "questions": questions, "out": tmp_path / "round" / "next.csv"}
    rows = next_pairs(folder, between="site", count=20, names="table", backbone="pixels", **how)
    assert {(row.asked, row.question) for row in rows} == {
        ("random between=site", "Which disc is larger?")
    }
    assert [(number(row.a) - number(row.b)) % 2 for row in rows] == [1] * 20
    assert next_pairs(folder, count=1, backbone="pixels", **how)[0].a.startswith("../images/")


def test_no_answers_are_overwritten(folder, out):
    out.write_text("a,b,relation,factor\nimages/1.png,images/2.png,less,size\n")
    before = out.read_text()
    for given, message in (
        ({"rank": "size", "out": out}, "it is untouched"),
        ({"pairs": out, "out": out, "overwrite": True}, "holds the judgements so far"),
        ({"pairs": out.with_name("absent.csv")}, "There is no file"),
        ({}, "Name what to ask about"),
        ({"count": 0}, "--count must be"),
    ):
        with pytest.raises(UserError, match=message):
            next_pairs(folder, **{"out": out.with_name("next.csv"), "backbone": "pixels"} | given)
    assert out.read_text() == before
