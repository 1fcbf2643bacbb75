"""The ways in which tools lay out their exports, and the mechanisms that read them."""

import csv
import io
import json

import pytest

from weak_disentangle.cli.main import main
from weak_disentangle.errors import Notice, UserError

pytestmark = pytest.mark.filterwarnings("error::weak_disentangle.errors.Notice")
ONE_WINS, FOUR_WINS, TIE = "1>2", "3<4", "5=6"
SIGNS = {"greater": ">", "less": "<", "equal": "=", "same": "~", "different": "!"}


def text(*rows, **style):
    written = io.StringIO()
    csv.writer(written, **style).writerows(rows)
    return written.getvalue()


def stem(path):
    return path.rpartition("img/")[2].removesuffix(".png")


@pytest.fixture
def pairs(convert):
    """Each vote as "1>2", with any judge and way of asking after it."""

    def run(table, **options):
        rows, run.done = convert(table, **{"factor": "size"} | options)
        return [" ".join([stem(a) + SIGNS[r] + stem(b), *rest]) for a, b, r, _, *rest in rows[1:]]

    return run


@pytest.fixture
def labels(convert):
    def run(table, **options):
        rows, run.done = convert(table, **options)
        return [",".join([stem(image), *rest]) for image, *rest in rows]

    return run


@pytest.fixture
def make_images(tmp_path):
    def make(*names):
        for name in names:
            (tmp_path / "img" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "img" / name).touch()
        return tmp_path / "img"

    return make


@pytest.mark.parametrize(
    "header",
    [
        "id,judgeId,chosen,notChosen",
        "ID,JUDGEID,CHOSEN,NOTCHOSEN",
        "Decision ID,Judge,Script Chosen,Script Not Chosen",
        "id,user,selected_item,unselected_item",
        "id,rater,preferred,non-preferred",
        "id,reviewer,winning_entry,losing_entry",
        "row,judge,candidate_won,candidate_lost",
    ],
)
def test_the_chosen_image_comes_first(pairs, header):
    assert pairs(f"{header}\nd1,j1,7,2\nd2,j2,3,8\n") == ["7>2 j1", "3>8 j2"]


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("image1,image2,win1,win2,tie\n1,2,2,0,0\n3,4,0,1,\n5,6,0,0,1", {}),
        ("a,b,votes_b,votes_a,votes_equal\n1,2,0,2,0\n3,4,1,0,0\n5,6,0,0,1", {}),
        ("img_0,img_1,n_0,n_1,draws\n1,2,2.0,0.0,0\n3,4,0,1,0\n5,6,0,0,1", {}),
        ("left,right,wins,losses,ties\n1,2,2,0,0\n3,4,0,1,0\n5,6,0,0,1", {}),
        ("stim_a,stim_b,left_count,right_count,tie_count\n1,2,2,0,0\n3,4,0,1,0\n5,6,0,0,1", {}),
        ("a,b,winner_a,winner_b,winner_tie\n1,2,1,0,0\n1,2,1,0,0\n3,4,0,1,0\n5,6,0,0,1", {}),
        ("im1,im2,left,right,equal\n1.png,2.png,2,0,0\n3.png,4.png,0,1,0\n5.png,6.png,0,0,1", {}),
        ("a,b,choice,Freq\n1,2,left,2\n1,2,right,0\n3,4,right,1\n5,6,tie,1", {}),
        ("a,b,choice,Anzahl\n1,2,left,2\n3,4,right,1\n5,6,tie,1", {"count_column": "Anzahl"}),
        (
            "a,b,x,y,z\n1,2,2,0,0\n3,4,0,1,0\n5,6,0,0,1",
            {"votes": {"x": "left", "y": "right", "z": "tie"}},
        ),
        (
            "a,b,x,z,all\n1,2,2,0,2\n3,4,0,0,1\n5,6,0,1,1",
            {"votes": {"x": "left", "z": "tie"}, "count_column": "all"},
        ),
    ],
)
def test_counts_become_a_row_a_vote(pairs, table, options):
    assert pairs(table, **options) == [ONE_WINS, ONE_WINS, FOUR_WINS, TIE]


def test_a_winner_and_a_loser_may_have_counts(pairs):
    assert pairs("winner,loser,count\n1,2,2\n2,1,1\n3,4,0") == ["1>2", "1>2", "2>1"]
    assert pairs.done.dropped == {"there is no vote": [4]}
    assert len(pairs("winner;loser;count\n1;2;1 500\n3;4;2e1")) == 1520
    assert pairs("winner,loser,winner_votes,loser_votes\n1,2,2,1") == ["1>2", "1>2", "1<2"]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("a,b,x\n1,2,0.7", {"votes": {"x": "left"}}, "line 2: 'x' is no count"),
        ("a,b,win_a,win_b\n1,2,0.7,0.3", {}, "which column .* holds the answers"),
        ("winner,loser,count\n1,2,3\n3,4,-1\n5,6,", {}, "(?s)line 3: 'count' is no.*line 4"),
        ("winner,loser,count\n1,2,3\n3,4,2\n5,6,#DIV/0!", {}, "line 4: '#DIV/0!'"),
        ("winner,loser,count\n1,2,900000000", {}, "the limit is 5,000,000"),
        ("a,b,x,n\n1,2,3,2", {"votes": {"x": "left"}, "count_column": "n"}, "do not add up"),
        ("img0,img1,win1,win2\n1,2,3,2", {}, "--votes=A=left"),  # Which side is 1?
        ("a,b,score_a,score_b\n1,2,3,2", {}, "which column .* holds the answers"),
    ],
)
def test_what_is_no_count_of_votes_is_refused(pairs, table, options, message):
    with pytest.raises(UserError, match=message):
        pairs(table, **options)


@pytest.mark.parametrize(("header", "cell"), [("a,b,choice,n", "{}"), ("a,b,choice,freq", "0.{}")])
def test_trial_numbers_and_fractions_are_no_counts(pairs, header, cell):
    table = header + "".join(f"\n1,2,left,{cell.format(1 + i % 6)}" for i in range(12))
    with pytest.warns(Notice, match="--count_column"):
        assert len(pairs(table)) == 12


def test_columns_of_labels_may_be_named_like_sides(labels):
    assert labels("image,a,b\n1.png,2,3") == ["image,a,b", "1,2,3"]
    assert labels("Nr,Bild,Wert\n7,1.png,3", answer="Wert") == ["image,Wert", "1,3"]


def test_votes_that_are_all_tied_are_called_that(pairs):
    with pytest.warns(Notice, match=r"all tied.*Anzahl.*--count_column"):
        pairs("winner,loser,Anzahl\n1,2,9\n2,1,1\n3,4,8\n4,3,2")


def test_labels_are_weighed_by_their_counts(labels):
    votes = {"n1": "1", "n5": "5"}
    assert labels("image,n1,n5\n1,3,1\n2,0,2", votes=votes, factor="x") == ["image,x", "1,2", "2,5"]
    table = "image,kind,votes\n1,cat,1\n1,dog,4\n2,cat,3"
    assert labels(table, count_column="votes") == ["image,kind", "1,dog", "2,cat"]
    assert labels("image,count\n1,3\n2,0") == ["image,count", "1,3", "2,0"]  # Of animals, say.


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (("rater1", "rater2"), {}),
        (("Annotator A", "Annotator B"), {}),
        (("ann", "bob"), {"answer": "ann,bob"}),
        (("R_x", "R_y"), {"raters": "R_*"}),
    ],
)
def test_a_column_for_each_rater(pairs, labels, names, options):
    table = f"left,right,{','.join(names)}\n1,2,-2.0,+1\n3,4,-2,\n5,6,,0"
    means = {"-2": "left", "1": "right", "0": "equal"}
    expected = [f"1>2 {names[0]}", f"1<2 {names[1]}", f"3>4 {names[0]}", f"5=6 {names[1]}"]
    assert pairs(table, means=means, **options) == expected
    table = f"image,{','.join(names)}\n1,1,2\n2,,5"
    assert labels(table, factor="size", **options) == ["image,size", "1,1.5", "2,5"]


def test_raters_are_never_taken_for_factors(labels):
    with pytest.raises(UserError, match="--factor=NAME"):
        labels("image,rater1,rater2\n1,1,2")
    table = "image,rater1_size,rater1_kind,size.rater2,kind.rater2\n1,1,cat,3,Cat"
    assert labels(table) == ["image,size,kind", "1,2,cat"]
    assert labels("image,rater1,rater2\n1,1,2", raters="") == ["image,rater1,rater2", "1,1,2"]


TRIALS = "scene,condition_A,condition_B,{}\nbay,p,q,{}\nhill,q,p,{}\n"


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (TRIALS.format("is_A_selected", 1, 0), {}),
        (TRIALS.format("winner", "p", "p"), {}),
        (TRIALS.format("choice", "A", "B").replace("scene", "category"), {"factor": None}),
        (TRIALS.format("choice", "A", "B"), {"folder_column": "scene"}),
        (
            TRIALS.format("winner", "p", "p"),
            {"left": "{scene}/{condition_A}", "right": "{1}/{3}.png"},
        ),
    ],
)
def test_an_image_is_named_by_its_scene_and_its_condition(pairs, make_images, table, options):
    images = make_images("bay/p.png", "bay/q.png", "hill/p.png", "hill/q.png")
    assert pairs(table, images=images, **options) == ["bay/p>bay/q", "hill/q<hill/p"]
    with pytest.raises(UserError, match="line 3: there is no image hill/q"):
        pairs(table, images=images / "bay", **options)


def test_a_name_is_built_from_several_columns(labels, make_images):
    images = make_images("P07_day3.png", "P12_day3.png")
    table = "plant,day,height\n7,3,1.5\n12,3,2.5"
    found = labels(table, images=images, image_column="P{plant:02}_day{day}")
    assert found == ["image,height", "P07_day3,1.5", "P12_day3,2.5"]


@pytest.mark.parametrize("column", ["RelativePath", "Station", "path"])
def test_one_site_s_labels_never_land_on_another_s_images(labels, make_images, column):
    images = make_images(*(f"2024/{site}/{i}.png" for site in "AB" for i in (1, 2)))
    table = f"File,{column},deer\n1.png,2024\\A,0\n2.png,2024\\B,3"
    assert labels(table, images=images) == ["image,deer", "2024/A/1,0", "2024/B/2,3"]
    assert labels(table, images=images / "2024/A", skip_missing=True)[1:] == ["2024/A/1,0"]
    assert labels.done.dropped == {"an image is missing": [3]}


@pytest.mark.parametrize("within", ["A", "A/cam"])
@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("file,RelativePath,deer\n1.png,A/cam,0\n2.png,B/cam,3", {}),
        ("file,site,deer\n1.png,A,0\n2.png,B,3", {}),
        ("file,x,y,deer\n1.png,A,cam,0\n2.png,B,cam,3", {"folder_column": "{x}/{y}"}),
        ("file,deer\nD:/A/cam/1.png,0\nD:/B/cam/2.png,3", {}),
    ],
)
def test_sites_are_told_apart_above_their_cameras(labels, make_images, within, table, options):
    images = make_images(*(f"{site}/cam/{i}.png" for site in "AB" for i in (1, 2)))
    found = labels(table, images=images / within, skip_missing=True, **options)
    assert found == ["image,deer", "A/cam/1,0"]


def test_a_project_may_be_named_like_a_label(labels, make_images):
    images = make_images("leaf/all/1.png", "leaf/all/2.png") / "leaf/all"
    assert labels("image,organ,x\n1,leaf,1\n2,root,2", images=images)[2] == "leaf/all/2,root,2"


def test_a_table_about_thumbnails_may_be_put_on_the_originals(labels, make_images):
    images = make_images("small/1.png", "large/1.png")
    assert labels("image,x\nsmall/1.png,5", images=images / "large")[1] == "large/1,5"


def test_a_site_that_is_not_here_at_all_is_missing(labels, make_images):
    table = "File,Station,deer\n1.png,A,0\n1.png,B,3"
    assert labels(table, images=make_images("A/1.png"), skip_missing=True)[1:] == ["A/1,0"]
    with pytest.raises(UserError, match="would all be taken for"):
        labels("File,Folder,deer\n1.png,C,0\n1.png,B,3")


def test_a_label_may_name_a_folder_and_disagree_with_it(labels, make_images):
    images = make_images("cat/1.png", "dog/2.png")
    table = "image,kind,size\n1.png,cat,1\n2.png,cat,2"
    assert labels(table, images=images) == ["image,kind,size", "cat/1,cat,1", "dog/2,cat,2"]
    make_images("dog/1.png")
    assert labels("image,kind\n1,cat\n1,dog", images=images)[1:] == ["cat/1,cat", "dog/1,dog"]


@pytest.mark.parametrize(
    "form",
    [
        '<img src="img/{}.png"> <img src="img/{}.png">',
        "<div><IMG width=9 src='{}.png?a=1&amp;b=2'/><p>or</p><img class=x src={}.png></div>",
        '["img/{}.png","img/{}.png"]',
        "['{}.png', '{}.png']",
        '{{"left": "{}.png", "right": "{}.png"}}',
        '["<img src=\\"{}.png\\">", "<img src=\\"{}.png\\">"]',
        "{}.png|{}.png",
        "{}.png vs {}.png",
    ],
)
def test_both_images_in_one_cell_among_rows_that_are_no_trials(pairs, form):
    cross = ["+", "null"]
    rows = [
        ["<p>Which?</p>", " "],
        cross,
        [form.format(1, 2), "f"],
        cross,
        [form.format(3, 4), "j"],
    ]
    table = text(["stimulus", "response"], *rows)
    assert pairs(table, means={"f": "left", "j": "right"}) == [ONE_WINS, FOUR_WINS]
    assert pairs.done.dropped == {"no pair of images is named": [2, 3, 5]}


def test_a_pattern_takes_a_name_out_of_a_cell(pairs, labels):
    table = "pair,key\n1_vs_2,ArrowLeft\nbreak,\n3_vs_4,arrowright"
    found = pairs(table, left=r"pair~^(\d{1,3})_", right=r"pair~\d+$", answer="key")
    assert found == [ONE_WINS, FOUR_WINS]
    table = text(["stimulus", "response"], ["<p>Hello</p>", "0"], ["<img src='1.png'>", "4"])
    assert labels(table, factor="size") == ["image,size", "1,4"]
    with pytest.raises(UserError, match="regular expression in stimulus~\\("):
        labels(table, image_column="stimulus~(")
    with pytest.raises(UserError, match="finds nothing"):
        labels(table, image_column="stimulus~xyz")


@pytest.mark.parametrize(
    ("name", "answer", "options"),
    [
        ("comparison", lambda side: [{"selected": side}], {}),
        ("response", lambda side: {"Q0": side}, {}),
        ("annotations", lambda side: [{"task": "T0", "task_label": "Which?", "value": side}], {}),
        (
            "Answer.taskAnswers",
            lambda side: [{"size": {s: s == side for s in ("left", "right")}}],
            {},
        ),
        ("out", lambda side: {"ms": 9, "said": [side]}, {"answer": "out.said"}),
        (
            "annotations",
            lambda side: [{"task": "T1", "value": side}, {"task": "T0", "value": "left"}],
            {"answer": "annotations:[?task=='T1'].value"},
        ),
    ],
)
@pytest.mark.parametrize("written", [json.dumps, repr])
def test_an_answer_inside_json(pairs, name, answer, options, written):
    subjects = [{str(70 + a): {"retired": None, "img1": a, "img2": a + 1}} for a in (1, 3)]
    cells = [
        map(written, row) for row in zip(subjects, map(answer, ("left", "right")), strict=True)
    ]
    assert pairs(text(["subject_data", name], *cells), **options) == [ONE_WINS, FOUR_WINS]


def test_json_never_becomes_a_text_label(labels):
    table = text(["image", "size"], [1, '[{"rating":3}]'], [2, ""], [3, '[{"rating":10}]'])
    assert labels(table) == ["image,size", "1,3", "3,10"]
    table = text(["image", "size"], [1, '{"rating":3,"of":5}'], [2, '{"rating":4,"of":5}'])
    with pytest.raises(UserError, match=r"--answer.*size\.rating"):
        labels(table)
    assert labels(table, answer="size.rating", factor="size") == ["image,size", "1,3", "2,4"]
    table = text(["image", "kind", "size"], [1, "cat", 1], [2, '{"choices":["cat","dog"]}', 2])
    with pytest.warns(Notice, match="'kind' holds several values"):
        assert labels(table) == ["image,size", "1,1", "2,2"]


def test_the_next_pairs_come_back_from_a_crowd_with_how_they_were_asked(pairs):
    inputs = ["a", "b", "relation", "factor", "asked", "question", "a_url", "b_url"]
    header = ["HITId", "WorkerId", "AssignmentStatus", *(f"Input.{name}" for name in inputs)]
    rows = [
        [
            *(f"H{a}", "W1", status, f"img/{a}.png", f"img/{a + 1}.png", "", "size", asked),
            *("Which?", *(f"https://images.example/{i}.png" for i in (a, a + 1)), side),
        ]
        for a, status, asked, side in [
            (1, "Approved", "random", "left"),
            (7, "Rejected", "chosen", "junk"),
            (3, "Submitted", "chosen", "right"),
        ]
    ]
    table = text([*header, "Answer.choice", "Approve", "Reject"], *rows)
    assert pairs(table, factor=None) == ["1>2 W1 random", "3<4 W1 chosen"]
    assert pairs.done.dropped == {"'AssignmentStatus' is Rejected": [3]}
    with pytest.raises(UserError, match="line 3: 11 cells, where the table has 14"):
        pairs(table.replace(",junk", ""))


def test_a_crowd_s_labels_are_its_answers_alone(labels):
    table = "Title,Reward,WorkerId,Input.image_url,Answer.size\nRate,$0.05,W1,1.png,3"
    assert labels(table) == ["image,size", "1,3"]


@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("Status", "AWAITING REVIEW", "TIMED-OUT"),
        ("review_state", "accepted", "rejected"),
        ("was_cancelled", "False", "True"),
        ("_tainted", "false", "true"),
        ("Reject", "", "did not look"),
        ("approved", "1", "0"),
    ],
)
def test_rejected_work_is_dropped_and_counted(pairs, labels, column, good, bad):
    table = f"a,b,choice,{column}\n1,2,left,{good}\n3,4,right,{bad}"
    assert pairs(table) == [ONE_WINS] and [*pairs.done.dropped.values()] == [[3]]
    assert pairs(table, ignore_column=column) == [ONE_WINS, FOUR_WINS]
    assert labels(f"image,size,{column}\n1,5,{good}\n2,6,{bad}") == ["image,size", "1,5"]


def test_a_lone_column_of_verdicts_is_the_label(labels):
    assert labels("image,status\n1,accepted\n2,rejected")[1:] == ["1,accepted", "2,rejected"]


def test_filters_choose_rows(pairs):
    table = "a,b,choice,phase,rt\n1,2,left,Main,900\n7,8,?!,warm-up,900\n3,4,right,main 2,80.5"
    assert pairs(table, keep="phase=main*") == [ONE_WINS, FOUR_WINS]
    assert pairs(table, drop=["phase=warm-up,break", "rt<200"]) == [ONE_WINS]
    assert [*pairs.done.dropped.values()] == [[3], [4]] and pairs.done.columns["rt"] == "filter"
    with pytest.warns(Notice, match="No row meets"), pytest.raises(UserError, match="No row of"):
        pairs(table, keep="phase=test")
    with pytest.raises(UserError, match="Unknown column 'phaze'"):
        pairs(table, keep="phaze=main")


@pytest.mark.parametrize("column", ["weight", "sides_swapped", "is_practice", "_golden"])
def test_a_column_that_may_change_the_meaning_is_warned_of(pairs, column):
    table = f"a,b,choice,{column}\n1,2,left,1\n3,4,right,0"
    with pytest.warns(Notice, match=f"'{column}' is ignored, but it may say"):
        pairs(table)
    pairs(table, ignore_column=column)


def test_practice_trials_mixed_units_and_possible_counts_are_spoken_of(pairs, labels):
    with pytest.warns(Notice, match="'block kind' is ignored.*'--ignore_column=block kind'"):
        pairs("a,b,choice,block kind\n1,2,left,Practice\n3,4,right,main")
    table = "image,trait,value,unit\n1,tall,5,cm\n2,mass,7,g\n"
    assert labels(table)[0] == "image,mass,tall"
    with pytest.warns(Notice, match="several scales"):
        labels(table + "3,tall,50,mm")
    pairs("winner,loser,Anzahl\n1,2,30\n3,4,7")
    assert pairs.done.notes == ["Each row is one vote. If Anzahl counts them, pass --count_column."]


def test_an_answer_built_from_two_columns_undoes_a_swap(pairs):
    means = {"left/0": "left", "right/0": "right", "left/1": "right", "right/1": "left"}
    table = "a,b,choice,swapped\n1,2,left,0\n3,4,left,1"
    assert pairs(table, answer="{choice}/{swapped}", means=means) == [ONE_WINS, FOUR_WINS]


def test_ignored_columns_that_divide_the_rows_are_shown_with_their_values(pairs):
    pairs("a,b,choice,task\n1,2,left,big\n3,4,right,big\n5,6,left,old\n7,8,left,old")
    assert "task: 'big' in 2, 'old' in 2" in pairs.done.notes[0]


def long_table(header):
    rows = [(i, name, i * scale) for i in (1, 2, 3) for name, scale in (("tall", 1), ("wide", 50))]
    return text(header.split(","), *((*row, "2024-05-01", "s1") for row in rows))


WIDE = ["image,tall,wide", "1,1,50", "2,2,100", "3,3,150"]


@pytest.mark.parametrize("names", ["trait,value", "variable,value", "Question,Response"])
def test_a_long_table_has_a_factor_for_each_trait(labels, names):
    assert labels(long_table(f"image,{names},timestamp,person")) == WIDE


def test_traits_under_an_unknown_name_are_never_averaged_in_silence(labels):
    table = long_table("image,Merkmal,Wert,date,notes")
    with pytest.raises(UserError, match="--factor_column=Merkmal"):
        labels(table)
    assert labels(table, factor_column="Merkmal") == WIDE
    with pytest.warns(Notice, match=r"a row for each 'Merkmal' \(tall, wide\)"):
        labels(table, answer="Wert")
    with pytest.warns(Notice, match="a row for each 'date'"):
        labels(long_table("image,date,height,time,notes"))


def test_judges_who_disagree_are_not_taken_for_traits(labels):
    rows = [(i, kind, i) for i in range(6) for kind in ("cat", "cat" if i % 2 else "dog")]
    assert labels(text(["image", "kind", "size"], *rows))[1:3] == ["0,,0", "1,cat,1"]


def test_each_trait_of_a_long_table_has_its_own_type(labels):
    table = "image;trait;value\n1;mass;2.000\n1;colour;Red\n2;mass;3.500\n2;colour;red\n2;tall;0,5"
    assert labels(table) == ["image,colour,mass,tall", "1,red,2000,", "2,red,3500,0.5"]


@pytest.mark.parametrize("code", ["-99", "999", "-1", "9", "-9999.0", "88"])
def test_a_code_for_no_value_is_named_and_left_to_the_user(labels, code):
    table = "image,rater,size\n" + "".join(f"{i},a,{i}\n" for i in range(1, 6)) + f"1,b,{code}"
    with pytest.warns(Notice, match=f"is {float(code):g} in 1 cell.*--unknown={float(code):g}"):
        assert labels(table)[1] == f"1,{(1 + float(code)) / 2:g}"
    assert labels(table, unknown=f"{float(code):g}")[1] == "1,1"
    assert labels.done.dropped == {"there is no label": [7]}


@pytest.mark.parametrize("values", [(-1, 0, 1), (-1, 1), (1, 5, 9), (0, 40, 99), (-2, -1, 0, 1, 2)])
def test_an_ordinary_scale_has_no_such_code(labels, values):
    labels("image,size\n" + "".join(f"{i},{value}\n" for i, value in enumerate(values)))


@pytest.mark.parametrize("remarks", [('"', '"'), ('"big one', ""), ('"a', '5" nail')])
def test_quotes_between_tabs_lose_no_line(labels, remarks):
    table = "image\tsize\tremarks\n1\t1\t{}\n2\t2\t\n3\t3\t{}\n".format(*remarks)
    assert labels(table) == ["image,size", "1,1", "2,2", "3,3"]
    assert "Quotes are read as text" in labels.done.notes[0]


def test_lines_that_quotes_swallow_are_never_called_kept(labels):
    table = 'image,size,remarks\n1,1,"\n2,2,\n3,3,"\n4,4,\n'
    with pytest.warns(Notice, match="--no_quotes"):
        assert labels(table) == ["image,size", "1,1", "4,4"]
    done = labels.done
    assert (done.rows_read, done.rows_kept, [*done.dropped.values()]) == (4, 2, [[3, 4]])
    assert len(labels(table, no_quotes=True)) == 5


@pytest.mark.parametrize(
    "more",
    [
        [["Response ID", "How large?", "image"], ['{"ImportId":"x","zone":"UTC"}'] * 3],
        [["", "cm", ""]],
        [["response id", "Wie groß?", "Bild"]],
    ],
)
def test_further_rows_of_header_are_dropped_and_counted(labels, more):
    table = text(["ResponseId", "Q1", "image"], *more, ["R_a", 5, "1.png"], ["R_b", 7, "2.png"])
    assert labels(table, answer="Q1", factor="size") == ["image,size", "1,5", "2,7"]
    assert labels.done.dropped == {"the row continues the header": [2, 3][: len(more)]}


def test_a_slip_in_the_first_row_is_no_header(labels):
    with pytest.raises(UserError, match=r"(?s)line 2: 'tall'.*--unknown"):
        labels("image,size\n1,tall\n2,2\n3,3\n4,4\n5,5")


def test_renamed_uploads_are_matched(labels, make_images):
    images = make_images("IMG 1 (2).png", "Caf\u00e9 & co.png", "x (1).png", "x 1.png")
    for cell, name in [
        ("/data/upload/3/0a1b2c3d-IMG_1_2.png", "IMG 1 (2)"),
        ("0a1b2c3d-IMG_1_2.png", "IMG 1 (2)"),
        ("/data/upload/IMG_1_2_ZoqW18z.png", "IMG 1 (2)"),
        ("/data/upload/3/0a1b2c3d-Caf%C3%A9__co.png", "Café & co"),
        ("/data/upload/3/0a1b2c3d-Cafe__co.png", "Café & co"),  # From macOS.
    ]:
        assert labels(f"image,size\n{cell},1", images=images)[1] == f"{name},1"
        assert "new name on upload" in labels.done.notes[0]
    with pytest.raises(UserError, match="could be any of x"):
        labels("image,size\n/data/upload/3/0a1b2c3d-x_1.png,1", images=images)


def test_the_command_says_what_it_kept_dropped_and_assumed(folder, tmp_path, capsys):
    rows = "a,b,x,y,этап\n1,2,2,1,тест\n3,4,0,0,тест\n5,6,1,1,проба\n# The end\n"
    (tmp_path / "t.csv").write_text(rows, "cp1251")
    flags = ["--votes=x=left", "--votes=y=right", "--drop=этап=проба", "--encoding=cp1251"]
    flags += ["--factor=размер", f"--images={folder / 'img'}", f"--out={tmp_path / 'a b.csv'}"]
    assert main(["data", "import", str(tmp_path / "t.csv"), *flags]) == 0
    printed = capsys.readouterr().out
    for said in ("Read 4 rows", "votes for left: x", "Kept 1 row", "размер: 2 greater, 1 less"):
        assert said in printed
    assert printed.count("Dropped 1 where") == 3
