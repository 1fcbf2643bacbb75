import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

import weak_disentangle as wd
from weak_disentangle import files
from weak_disentangle.datasets.load import load_dataset
from weak_disentangle.errors import Notice, UserError
from weak_disentangle.supervision.pools import build_pools
from weak_disentangle.theory.supervision import Supervision, format_sets, parse_sets

pytestmark = pytest.mark.filterwarnings("ignore:.*too few")
HEADER = "a,b,relation,factor\n"
ROWS = [
    "café/1.png,café/7.png,share,colour",
    "café/2.png,café/9.png,change,colour+größe",
    "café/3.png,café/4.png,greater,größe",
    "café/5.png,café/4.png,less,größe",
    "café/5.png,café/6.png,equal,größe",
]
CLEAN = HEADER + "\n".join(ROWS)


@pytest.fixture
def load(tmp_path):
    """Loads CSV text over twelve images, of which i.png is row i and has the value 2i."""
    for folder in ("café", "café/runs"):
        (tmp_path / folder).mkdir()
        for i in range(12):
            Image.new("L", (8, 8), 2 * i).save(tmp_path / folder / f"{i}.png")

    def load(text, labels=None, encoding="utf-8", **options):
        (tmp_path / "data.csv").write_bytes(text.encode(encoding))
        if labels:
            (tmp_path / "labels.csv").write_text(labels, "utf-8")
            options["labels"] = str(tmp_path / "labels.csv")
        return load_dataset(str(tmp_path / "data.csv"), 8, **options)

    return load


def comparisons(dataset):
    """As (a, b, sign of a - b), with a < b."""
    pairs = dataset.pairs["rank"]
    signed = zip(pairs.rows.tolist(), pairs.order.tolist(), strict=True)
    return sorted((a, b, s) if a < b else (b, a, -s) for (a, b), s in signed)


def ranks(*rows):
    return HEADER + "".join(f"café/{a}.png,café/{b}.png,{how},size\n" for a, how, b in rows)


def test_pairs_become_rows_sets_and_orders(load):
    dataset = load(CLEAN)
    assert dataset.factor_names == ("colour", "größe") and dataset.nuisance_latents == 2
    assert dataset.images.stored[:, 0, 0, 0].tolist() == list(range(0, 24, 2))  # Unpaired too.
    assert sorted(dataset.pairs["share"].rows[0]) == [1, 7]
    assert comparisons(dataset) == [(3, 4, 1), (4, 5, 1), (5, 6, 0)]
    assert dataset.supervision == Supervision((), ((0,),), ((0, 1),), ((1,),), True)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace(",", ";").replace("/", "\\").replace("\n", "\r\n"), "cp1252"),
        (CLEAN.replace(",", "\t"), "utf-16"),
        ("Study 4,by lab\n\n" + CLEAN.replace(",", " , ").replace("\n", "\n\n"), "utf-8-sig"),
        (CLEAN.replace("café", "CAFÉ").replace("share,colour", "Share,Colour"), "utf-8"),
        (unicodedata.normalize("NFD", CLEAN), "utf-8"),
        (CLEAN.replace("café/", "C:\\Users\\lab\\café\\"), "utf-8"),
        (CLEAN.replace("café/", "./café/"), "utf-8"),
        ("A,B,Relation,Factor\n" + "\n".join(ROWS[::-1] + ROWS), "utf-8"),
        (CLEAN.replace("3.png,café/4.png,greater", "4.png,café/3.png,<"), "utf-8"),
        (CLEAN.replace("colour+größe", "größe + colour"), "utf-8"),
        ("\n".join(",".join([*line.split(",")[::-1], "note"]) for line in CLEAN.split()), "utf-8"),
    ],
)
def test_a_file_saved_another_way_is_the_same_data_with_the_same_split(load, text, encoding):
    clean, other = load(CLEAN, held_out=0.4), load(text, encoding=encoding, held_out=0.4)
    assert (other.fingerprint, other.factor_names) == (clean.fingerprint, clean.factor_names)
    assert np.array_equal(other.held_out, clean.held_out)


def test_the_fingerprint_survives_a_move_and_not_a_change(load, tmp_path, tmp_path_factory):
    fingerprint = load(CLEAN).fingerprint
    moved = shutil.copytree(tmp_path, tmp_path_factory.mktemp("moved") / "x")
    assert load_dataset(str(moved / "data.csv"), 8).fingerprint == fingerprint
    assert load(CLEAN.replace("greater", "less")).fingerprint != fingerprint
    Image.new("L", (8, 8), 99).save(tmp_path / "café/3.png")
    assert load(CLEAN).fingerprint != fingerprint


def test_listing_the_larger_first_leaves_no_trace(load):
    dataset = load(ranks(*((a, "greater", b) for a in range(12) for b in range(a))))
    rows, order = dataset.pairs["rank"].rows, dataset.pairs["rank"].order
    assert np.array_equal(np.sign(rows[:, 0] - rows[:, 1]), order) and abs(order.mean()) < 0.3


def test_all_problems_are_reported_together_by_line(load, tmp_path):
    (tmp_path / "café/11.png").write_text("not an image")
    rows = [
        "café/1.png,café/99.png,share,colour",
        "",
        "café/1.png,café/2.png,bigger,size",
        "café/1.png,café/2.png,share",
        "café/1.png,café/2.png,share,colour,size",
        "café/1.png,café/1.png,less,size",
        "café/11.png,,share,colour",
    ]
    with pytest.raises(UserError) as error:
        load(HEADER + "\n".join(rows), labels="image,size\nnone.png,1\ncafé/1.png,2\ncafé/2.png,x")
    for expected in (
        "data.csv has 7 problems",
        "line 2: there is no image café/99.png",
        "line 4: Unknown relation 'bigger'",
        "line 5: a factor's name is missing",
        "line 6: 5 cells",
        "line 7: an image is ranked against itself",
        "line 8: 'b' is empty",
        "line 8: cannot read",
        "labels.csv has 2 problems",
        "line 4: 'x' in column 'size' is not a finite number",
    ):
        assert expected in str(error.value)


def test_a_missing_column_is_named(load):
    with pytest.raises(UserError, match="It lacks: relation"):
        load(CLEAN.replace("relation", "kind"))


def test_an_unreadable_image_that_no_row_names_is_left_out(load, tmp_path):
    (tmp_path / "café/0.png").write_bytes(b"")
    with pytest.warns(Notice, match="0.png"):
        assert comparisons(load(CLEAN))[0] == (2, 3, 1)


def test_repeats_vote(load):
    text = ranks(
        *[(1, "greater", 2), (2, "less", 1), (1, "less", 2)],
        *[(3, "greater", 4), (4, "greater", 3)],
        *[(5, "less", 6), (5, "less", 6)],
    )
    with pytest.warns(Notice, match="contradict.*lines 2, 3, 4, 5, 6\\."):
        assert comparisons(load(text)) == [(1, 2, 1), (5, 6, -1)]


@pytest.mark.parametrize("closing", ["greater,size", "equal,size", "share,size", "change,colour"])
def test_circles_are_warned_of(load, closing):
    text = ranks((8, "less", 1), (1, "greater", 2), (2, "greater", 3))
    with pytest.warns(Notice, match="contradict each other about 'size'.*lines 3, 4, 5\\."):
        load(f"{text}café/3.png,café/1.png,{closing}")


def test_consistent_and_plentiful_pairs_draw_no_warning(load, recwarn):
    load(ranks(*((a, "greater", b) for a in range(12) for b in range(a))))
    assert not recwarn


def test_a_rare_factor_is_warned_of_as_a_likely_typo(load):
    text = ranks(*((a, "greater", b) for a in range(12) for b in range(a)))
    with pytest.warns(Notice, match=r"'sise' has too few pairs .*: 1\. Did you mean 'size'"):
        load(text + "café/1.png,café/2.png,less,sise")


def test_labels_may_be_numbers_or_words_and_may_be_missing(load):
    dataset = load(
        "Image;weight;shape\ncafé/2.png;10,5;Cube\ncafé/0.png;9;ball\ncafé/1.png;NA;cube"
    )
    assert dataset.factor_names == ("weight", "shape")
    assert dataset.factors[:4].tolist() == [[0, 0], [-1, 1], [1, 1], [-1, -1]]
    with pytest.raises(UserError, match="line 3: this image has another 'size' on line 2"):
        load("image,size\ncafé/1.png,1\ncafé/1.png,2")


def test_column_order_remarks_and_stray_stops_change_neither_labels_nor_split(load):
    clean = load("image,u,v\ncafé/1.png,1,\ncafé/2.png,,cube\ncafé/3.png,2,cube", held_out=0.5)
    text = "v,Notes,image,u\n,ok,café/1.png,1\ncube.,,café/2.png,\ncube,,café/3.png,2"
    other = load(text, held_out=0.5)
    assert np.array_equal(other.factors[:, ::-1], clean.factors)
    assert np.array_equal(other.held_out, clean.held_out)


def test_labels_combine_with_pairs(load):
    labels = "image,shape,Größe\ncafé/3.png,cube,1\ncafé/4.png,,2\ncafé/0.png,ball"
    with pytest.warns(Notice, match="contradict the labels of 'größe': line 4"):
        dataset = load(CLEAN, labels)
    assert dataset.factor_names == ("colour", "größe", "shape")
    assert dataset.factors[[0, 3, 4]].tolist() == [[-1, -1, 0], [-1, 0, 1], [-1, 1, -1]]
    assert dataset.supervision.label == ((1,), (2,))


def test_pairs_are_drawn_from_labels_only_if_every_image_has_them(load, tmp_path):
    def share_pairs(labelled):
        load("image,size\n" + "\n".join(f"café/{i}.png,{i % 3}" for i in range(labelled)))
        fields = {"data": str(tmp_path / "data.csv"), "image_size": 8, "held_out": 0.0}
        return next(wd.batches("share:factor=all", fields))["match"].x

    first, second = np.rint(255 * share_pairs(12)[..., 0, 0, 0] / 2) % 3
    assert np.array_equal(first, second)
    with pytest.raises(UserError, match="no share examples"):
        share_pairs(9)


def test_every_vote_is_kept_with_its_judge_and_line(load):
    rows = [
        "1,2,>,size,judge_1",
        "2,1,<,size,judge_2",
        "1,2,less,size,judge_3",
        "3,4,Same,kind,judge_1",
    ]
    rows += ["3,5,different,kind,judge_2", "6,7,skip,weight,judge_2"]
    text = "a,b,relation,factor,judge\n"
    text += "\n".join("café/{}.png,café/{}.png,{},{},{}".format(*row.split(",")) for row in rows)
    with pytest.warns(Notice, match="in 1 pair: lines 2, 3, 4.*leave out 0 pairs"):
        dataset = load(text, held_out=0)
        repeated = load(text + "\ncafé/3.png,café/4.png,same,kind,judge_2", held_out=0)
    votes = dataset.judgements["rank"]
    assert dataset.factor_names == ("kind", "size") and list(dataset.pairs) == ["share", "rank"]
    assert votes.rows.tolist() == [[1, 2], [2, 1], [1, 2]] and votes.order.tolist() == [1, -1, -1]
    assert votes.judges.tolist() == ["judge_1", "judge_2", "judge_3"] and votes.lines.tolist() == [
        2,
        3,
        4,
    ]
    assert dataset.judgements["different"].rows.tolist() == [[3, 5]]
    assert dataset.image_names[3] == "café/3.png"
    assert repeated.fingerprint == dataset.fingerprint
    assert repeated.full_fingerprint != dataset.full_fingerprint


def test_an_excluded_image_goes_with_its_rows_even_if_it_is_gone(load, tmp_path):
    (tmp_path / "café/9.png").unlink()
    text = ranks((1, "less", 2), (2, "less", 9), (3, "less", 4))
    with pytest.warns(Notice, match="excludes 2 images, and with that 2 rows"):
        dataset = load(text + "café/9.png,,exclude,\ncafé/3.png,café/3.png,exclude,size")
    assert dataset.images.count == 10 and comparisons(dataset) == [(1, 2, -1)]


def test_rows_without_their_image_are_skipped_on_request(load, tmp_path):
    (tmp_path / "café/11.png").write_text("not an image")
    text = ranks((1, "less", 2), (2, "less", 99), (11, "less", 4))
    with pytest.raises(UserError, match="set skip_missing"):
        load(text)
    with pytest.warns(Notice, match=r"left out 2 rows .*lines 3, 4"):
        assert comparisons(load(text, skip_missing=True)) == [(1, 2, -1)]


@pytest.mark.parametrize(
    ("name", "cells", "says"),
    [
        ("worker_id", ("4", "7"), "hold ids"),
        ("when", ("2024-01-02 10:00", "2024-01-03 11:00"), "hold times"),
        ("other", ("café/3.png", "café/4.png"), "names images.*data import"),
    ],
)
def test_a_column_of_labels_that_is_no_factor_is_warned_of(load, name, cells, says):
    with pytest.warns(Notice, match=f"column '{name}' is taken for a factor, but .*{says}"):
        load(f"image,size,{name}\ncafé/1.png,1,{cells[0]}\ncafé/2.png,2,{cells[1]}")


@pytest.mark.parametrize("text", ["winner,loser\n1.png,2.png", HEADER + "1,2,left,size"])
def test_another_tool_s_table_is_pointed_to_the_importer(load, text):
    with pytest.raises(UserError, match="data import"):
        load(text)


def test_names_that_look_like_formulas_read_back_and_can_be_chosen(load, tmp_path):
    for name in ("-5.png", "'=6.png"):
        Image.new("L", (8, 8), 200 + len(name)).save(tmp_path / name)
    rows = [("-5.png", 1, 2), ("'=6.png", 2, 1)]
    dataset = load(files.to_csv(("image", "=1+1", "width/height"), rows).decode())
    assert dataset.factor_names == ("=1+1", "width/height")
    assert dataset.image_names == ("'=6.png", "-5.png") and dataset.factors[1].tolist() == [0, 1]
    assert parse_sets("Width/Height/=1+1+width/height", dataset.factor_names) == ((1,), (0, 1))
    assert format_sets([(0, 1), (2,)], ["a", "b", "a+b"]) == "0+1/2"


def test_the_order_given_to_words_is_shown(load):
    words = ["small", "medium", "large"] * 4
    dataset = load("image,size\n" + "".join(f"café/{i}.png,{x}\n" for i, x in enumerate(words)))
    with pytest.warns(Notice, match="large < medium < small. To give another order"):
        build_pools(dataset, [Supervision(rank=((0,),))])
