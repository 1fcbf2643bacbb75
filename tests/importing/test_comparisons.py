"""Other tools' tables of pairs."""

import json
import os

import openpyxl
import pytest
from PIL import Image

from weak_disentangle.cli.main import main
from weak_disentangle.datasets.load import load_dataset
from weak_disentangle.errors import Notice, UserError

HEADER = ["a", "b", "relation", "factor"]
RANKED = [
    ["img/1.png", "img/2.png", "greater", "size"],
    ["img/3.png", "img/4.png", "less", "size"],
    ["img/5.png", "img/6.png", "equal", "size"],
]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("left_id,right_id,winner,category\n1,2,left,size\n3,4,right,size\n5,6,equal,size", {}),
        ("a,b,relation,factor\n1.png,2.png,>,size\n3.png,4.png,less,size\n5,6,Equal,size", {}),
        ("left,right,size\n1,2,L\n3,4,R\n5,6,same", {"answer": "size"}),
        ("image,image2,choice\n1,2,image\n3,4,Image 2\n5,6,tie", {"factor": "size"}),
        ("imgA;imgB;vote\n1;2;Image A\n3;4;b\n5;6;draw", {"factor": "size"}),
        ("photo_1,photo_2,winner\n1,2,1\n3,4,4.png\n5,6,tie", {"factor": "size"}),
        ("Input.url1,Input.url2,Answer.choice\n1,2,left\n3,4,right\n5,6,=", {"factor": "size"}),
        ("a,b,winner,factor\n1.0,2.0,1,Size.\n3.0,4.0,4.0,size\n5,6,tie,size", {}),
        ("right,left,result\n2,1,left\n4,3,right\n6,5,tie", {"factor": "size"}),
        (
            "x,y,z,what\n1,2,1,size\n3,4,2,size\n5,6,0,size",
            {"left": "x", "right": "2", "winner": "z", "factor_column": "what"}
            | {"means": {"1": "left", "2": "right", "0": "equal"}},
        ),
        (
            "1.png,2.png,1.png\n3.png,4.png,4.png\n5.png,6.png,tie",
            {"left": "1", "right": "2", "answer": "3", "factor": "size"},
        ),
    ],
)
def test_each_layout_gives_the_same_pairs(convert, text, options):
    assert convert(text, **options)[0] == [HEADER, *RANKED]


def test_winners_and_losers_keep_their_ties_and_their_workers(convert):
    rows, done = convert("WorkerId,loser,winner,is_tie,ms\nw1,2,1,,9\nw2,6,5,TRUE,9", factor="size")
    assert rows == [[*HEADER, "judge"], [*RANKED[0], "w1"], [*RANKED[2], "w2"]]
    assert list(done.columns.values()) == ["judge", "loser", "winner", "tie", "ignored"]


@pytest.mark.parametrize(
    "text", ["a,b,relation\n1,2,Same\n3,4,different", "img1,img2,is_same\n1,2,1\n3,4,0"]
)
def test_same_and_different(convert, text):
    assert [row[2] for row in convert(text, factor="kind")[0][1:]] == ["same", "different"]


def test_a_list_of_pairs_of_one_kind(convert):
    assert convert("a,b\n1,2", factor="kind", relation="same")[0][1][2:] == ["same", "kind"]


def test_several_columns_of_answers_are_a_factor_each(convert):
    rows, done = convert("left,right,tidy,bright\n1,2,left,right\n3,4,,left", answer="tidy,bright")
    relations = [["greater", "tidy"], ["less", "bright"], ["greater", "bright"]]
    assert [row[2:] for row in rows[1:]] == relations
    assert done.dropped == {"there is no answer": [3]}


def test_a_column_of_factors_wins_over_the_flag_unless_it_is_disowned(convert):
    text = "winner,loser,category\n1,2,cats"
    with pytest.warns(Notice, match="--factor=size is not used"):
        assert convert(text, factor="size")[0][1][3] == "cats"
    assert convert(text, factor="size", factor_column="")[0][1][3] == "size"


@pytest.mark.parametrize(
    "form",
    [
        "https://images.example/set/{}.png?signature=a%2Fb&w=3",
        "https://images.example/thumb?w=3&src=set%2F{}.png",
        "/data/local-files/?d=img/{}.png",
        "/data/upload/7/0a1b2c3d-{}.png",
        r"C:\Users\me\img\{}.PNG",
        "s3://bucket/%3{}.png",
    ],
)
def test_links_and_foreign_paths_lead_to_the_local_file(convert, folder, form):
    text = f"left,right,label\n{form.format(3)},{form.format(4)},{form.format(4)}"
    for images in (folder, folder / "img"):
        assert convert(text, images=images, factor="size")[0][1:] == [RANKED[1]]


def test_no_image_is_taken_for_another_of_its_name(convert, tmp_path):
    for name in ("cats/1.jpg", "dogs/1.jpg", "dogs/2.jpg", "dogs/3.jpg", "dogs/3.png", "4.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def winner(*cells):
        text = "winner,loser\n" + "".join(f"{cell},cats/1.jpg\n" for cell in cells)
        return convert(text, images=tmp_path, factor="size")[0][1][0]

    assert winner("https://images.example/dogs/1.jpg").endswith("/dogs/1.jpg")
    assert winner("2", "dogs/2.jpg", "/old/dogs/2.jpg").endswith("/dogs/2.jpg")
    for cells, message in [
        (["1.jpg"], "could be any of cats/1.jpg, dogs/1.jpg"),
        (["3"], "could be any of"),
        (["cats/2.jpg"], "there is no image"),
        (["cats/4.jpg"], "there is no image"),
        (["2.png"], "there is no image"),
        (["one/4.jpg", "two/4.jpg"], "would all be taken for 4.jpg"),
    ]:
        with pytest.raises(UserError, match=f"line 2: .*{message}"):
            winner(*cells)


def test_what_is_dropped_is_counted(convert):
    text = "left,right,choice\n1,2,left\n1,77,left\n3,3,left\n4,5,\n,5,left"
    with pytest.raises(UserError, match=r"(?s)line 3: there is no image 77.*line 6.*--skip_miss"):
        convert(text, factor="size")
    rows, done = convert(text, factor="size", skip_missing=True)
    assert rows[1:] == RANKED[:1]
    assert done.dropped == {
        "an image is missing": [3, 6],
        "an image is compared with itself": [4],
        "there is no answer": [5],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("left,right,choice\n1,2,1\n3,4,2", r"(?s)line 3: the answer '2'.*--means"),
        ("left,right,choice\n1,2,left\n3,4,both", "line 3: the answer 'both'"),
        ("left,right,choice,vote\n1,2,left,left", "choice, vote could be the answer"),
        ("left,right,pick\n1,2,left", "which column .* holds the answers"),
        ("x,y,z\n1,2,left", "which columns .* hold images"),
        ("image,other,pick\n1.png,2.png,left", "'other' .* holds images too"),
        ("left,right,choice\n1,2,", "No row .* is left: there is no answer on lines 2"),
    ],
)
def test_nothing_is_guessed(convert, text, message):
    with pytest.raises(UserError, match=message):
        convert(text, factor="size")


def test_a_missing_factor_or_header_is_asked_for(convert):
    with pytest.raises(UserError, match="--factor=NAME"):
        convert("winner,loser\n1,2")
    with pytest.raises(UserError, match="has no header"):
        convert("5,6,left\n3,4,right", left="1", right="2", answer="3", factor="size")


def test_a_workbook_reads_like_its_text_and_has_its_row_numbers(convert, folder):
    workbook = openpyxl.Workbook()
    for row in (["My study"], [], ["left", "right", "winner", "note"], [1, 2.0, "left", "a\nb"]):
        workbook.active.append(row)
    workbook.active.append([3, 4, 4])
    workbook.active.append([5, 77, "left"])
    workbook.create_sheet("empty")
    workbook.save(folder / "book.xlsx")
    with pytest.warns(Notice, match="--sheet chooses another: empty"):
        rows, done = convert(None, "book.xlsx", factor="size", skip_missing=True)
    assert rows[1:] == RANKED[:2] and done.dropped == {"an image is missing": [6]}
    with pytest.raises(UserError, match=r"book\.xlsx is empty"):
        convert(None, "book.xlsx", sheet="empty")
    with pytest.raises(UserError, match=r"not an \.xlsx workbook"):
        convert("winner,loser", "text.xlsx")


def test_the_command_writes_what_the_reader_reads_and_spares_other_files(tmp_path, capsys):
    (tmp_path / "img").mkdir()
    (tmp_path / "deep" / "er").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "deep" / "er")
    for i, name in enumerate(("-5", "a,b", "é")):
        Image.new("L", (8, 8), 100 * i).save(tmp_path / "img" / f"{name}.png")
    table = tmp_path / "votes.csv"
    table.write_text('user,winner,loser\n=me,-5,"a,b"\nyou,"a,b",e\u0301\n', encoding="utf-8")

    def run(out, *flags):
        images = f"--images={tmp_path / 'img'}"
        return main(["data", "import", str(table), images, "--factor=size", f"--out={out}", *flags])

    for out in (tmp_path / "img" / "pairs.csv", tmp_path / "link" / "pairs.csv"):
        assert run(out) == 0
        assert "winner: winner" in capsys.readouterr().out
        with pytest.warns(Notice, match="too few"):
            dataset = load_dataset(str(out), held_out=0)
        votes = dataset.judgements["rank"]
        names = [[os.path.basename(dataset.paths[i]) for i in row] for row in votes.greater_first()]
        assert sorted(zip(votes.judges, names, strict=True)) == [
            ("=me", ["-5.png", "a,b.png"]),
            ("you", ["a,b.png", "é.png"]),
        ]
    assert run(out, "--json") == 0
    assert json.loads(capsys.readouterr().out)["counts"] == {"size": {"greater": 2}}
    out.write_text("an afternoon's work")
    assert run(out) == run(table, "--overwrite") == 1
    assert out.read_text() == "an afternoon's work" and table.read_text().startswith("user")
