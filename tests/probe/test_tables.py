"""The table of images, the questions, and the rows of judgements, as users write them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import weak_disentangle as wd
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.judgements.judgements import EXCLUDE, GREATER, LABEL, SKIP, Judgements

pytestmark = pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
NAMES = ["north/1.png", "north/2.png", "south/1.png", "west/1.png"]


@pytest.fixture
def load(tmp_path):
    for i, name in enumerate(NAMES):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (4, 4), 40 * i).save(tmp_path / name)
    (tmp_path / "pairs.csv").write_text("a,b,relation,factor\nnorth/1.png,south/1.png,less,size\n")

    def load(source="pairs.csv", **options):
        for name in options.keys() & {"table", "questions"}:
            (tmp_path / f"{name}.csv").write_text(options[name], encoding="utf-8")
            options[name] = str(tmp_path / f"{name}.csv")
        return wd.load_dataset(tmp_path / source, 8, **{"held_out": 0} | options)

    return load


def test_the_folder_is_a_column_with_no_table(load):
    table = load(specimen="Folder").image_table
    assert table.column("folder").tolist() == ["north", "north", "south"]
    assert table.specimens.tolist() == [0, 0, 1]


def test_a_table_brings_its_images_and_an_empty_cell_is_unknown(load):
    text = "image;Plant;mass;camera\nwest/1.png;1.10;2,5;A\nnorth/1.png;1.1;;a\nsouth/1.png;;NA;B\n"
    with pytest.warns(Notice, match=r"no row for 1 image \(north/2.png\)"):
        table = load(table=text, specimen="plant", ignore="camera, mass").image_table
    assert list(table.names) == NAMES and table.ignore == ("camera", "mass")
    assert table.column("camera").tolist() == ["A", "", "B", "A"]
    np.testing.assert_array_equal(table.column("mass"), [np.nan, np.nan, np.nan, 2.5])
    assert len(set(table.specimens)) == 4


def test_a_tables_own_folder_wins_and_changes_the_fingerprint(load):
    plain, described = load(), load(table="image,folder\nnorth/1.png,x\nnorth/2.png,y\n")
    assert described.image_table.column("folder").tolist() == ["x", "y", ""]
    assert described.fingerprint == plain.fingerprint
    assert described.full_fingerprint != plain.full_fingerprint


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (
            {"table": "image,site\nnorth/1.png,a\nnorth/9.png,b\n"},
            "line 3: there is no image north/9",
        ),
        (
            {"table": "image,site\nnorth/1.png,a\n./north/1.png,b\n"},
            "line 3: .* already, on line 2",
        ),
        ({"table": "image,site\nnorth/1.png,a\n", "specimen": "sight"}, "column 'sight'.*'site'"),
        ({"table": "photo,site\nnorth/1.png,a\n"}, "needs one called image"),
        ({"ignore": "camera"}, "column 'camera'.*give it as `table`"),
        ({"questions": "factor,low,high\nsize,small,\n"}, "line 2: 'size' has only its low end"),
        ({"questions": "factor,low,high\nsize,big,Big\n"}, "line 2: the two ends"),
        ({"questions": "factor,low,high\nsize,a,b\nSize,c,d\n"}, "line 3: .* already, on line 2"),
        ({"questions": "factor,kind\nsize,rnak\n"}, "line 2: Unknown kind 'rnak'"),
        ({"questions": "factor,kind,low,high\nhue,share,a,b\n"}, "no low end"),
        ({"questions": "factor,low_image,high_image\nsize,x.png,west/1.png\n"}, "no image x.png"),
        ({"questions": "name,low,high\nsize,a,b\n"}, "needs factor"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, options, says):
    with pytest.raises(UserError, match=says):
        load(**options)


def test_a_folder_and_questions_alone_name_the_factors(load):
    text = "factor,low,high,low_image,high_image\nwear,new,worn,,\n"
    text += "age,,,north/1.png,south/1.png|west/1.png\nhue,,,,\n"
    dataset = load(".", questions=text)
    assert dataset.factor_names == ("age", "wear") and dataset.images.count == 4
    assert dataset.prompts[1].high_images == dataset.paths[2:]


def test_other_methods_hold_specimens_out_whole(load):
    rows = "".join(f"{name},{i // 2}\n" for i, name in enumerate(NAMES))
    held = load(".", table=f"image,plant\n{rows}", specimen="plant", held_out=0.5).held_out
    assert held.sum() == 2 and held[0] == held[1]


ROWS = st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(0, 8), st.integers(1, 7))


@given(st.lists(ROWS, max_size=20))
def test_a_factors_rows_are_those_that_speak_of_it_with_the_labels_last(rows):
    a, b, relations, sets = np.array(rows, int).reshape(-1, 4).T
    b = np.where(np.isin(relations, (LABEL, EXCLUDE)), a, b)
    factors = sets[:, None] >> np.arange(3) & 1
    every = Judgements.of(np.c_[a, b], relations, "xyz", factors=factors, lines=np.arange(len(a)))
    own = every.usable().about(1)
    gone = a[relations == EXCLUDE]
    expected = [
        i
        for i, said in enumerate(relations)
        if said < SKIP and (factors[i, 1] or said == 5) and (a[i] != b[i] or said == LABEL)
        if a[i] not in gone and b[i] not in gone
    ]
    assert sorted(own.lines) == expected and (own.answers < 4).all()
    assert (own.relations[len(own.pairs) :] == LABEL).all()


def test_joining_matches_factors_by_name():
    joined = Judgements.join([Judgements.of([0, 1], GREATER, [name]) for name in ("b", "A", "a")])
    assert joined.factor_names == ("b", "A") and joined.factors.sum(axis=0).tolist() == [1, 2]
