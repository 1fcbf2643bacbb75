"""Other tools' tables of labels."""

import pytest

from weak_disentangle.errors import Notice, UserError


@pytest.mark.parametrize(
    "text",
    [
        "2\nRound Shiny \n1.png -1  1\n2.png  1 -1\n",
        "Round Shiny\nimg/1.png -1 1\nimg/2.png 1 -1\n",
        "image_id,Round,Shiny\n1.png,-1,1\n2.png,1,-1\n",
        "id,Round,Shiny\n1,-1,1\n2,1,-1\n",
        "id,image,Round,Shiny,lead_time,annotator\n7,/data/x/1.png,-1,1,3.5,1\n8,2,1,-1,2.5,1\n",
        "file,attribute,value\n1,Round,-1\n2,Shiny,-1\n1,Shiny,1\n2,Round,1\n",
    ],
)
def test_each_layout_gives_the_same_labels(convert, text):
    expected = [["image", "Round", "Shiny"], ["img/1.png", "-1", "1"], ["img/2.png", "1", "-1"]]
    assert convert(text, "table.txt")[0] == expected


def test_a_list_that_is_cut_short_is_noticed(convert):
    with pytest.warns(Notice, match="says that it has 3 rows, and has 2"):
        convert("3\nRound Shiny\n1.png -1 1\n2.png 1 -1\n")


def test_a_list_with_no_header_takes_its_factor_from_the_flag(convert):
    text = "1.png 2880\n2.png 2937\n"
    assert convert(text, factor="who")[0][:2] == [["image", "who"], ["img/1.png", "2880"]]
    with pytest.raises(UserError, match="--factor=NAME"):
        convert(text)
    with pytest.raises(UserError, match="no header above line 1"):
        convert("1.png 1 -1\n2.png 1 1\n")


def test_several_workers_labels_are_combined_and_the_account_says_how(convert):
    text = "image,worker,size,kind\n1,a,1,Cat\n1,b,1,cat\n1,c,4,dog\n2,a,2,cat\n2,b,3,dog\n3,a,,\n"
    rows, done = convert(text)
    assert rows[1:] == [["img/1.png", "2", "cat"], ["img/2.png", "2.5", ""]]
    assert "their mean" in done.notes[0] and "1 with a tied vote" in done.notes[1]
    assert done.dropped == {"there is no label": [7]}
    rows, _ = convert(text, majority=True, answer="size")
    assert rows[1:] == [["img/1.png", "1"], ["img/2.png", ""]]


def test_a_slip_among_numbers_is_refused_by_its_line(convert):
    with pytest.raises(UserError, match="line 4: 'tall'"):
        convert("image,size\n1,1\n2,2\n3,tall\n")
