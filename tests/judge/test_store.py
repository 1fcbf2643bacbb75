"""The file: always a CSV of pairs, with nothing of the user's lost."""

import errno
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.judge import discs
from weak_disentangle import UserError, load_dataset
from weak_disentangle.io.text import fold, tidy
from weak_disentangle.judge.gallery import Gallery
from weak_disentangle.judge.store import AnswerStore, StoredRow
from weak_disentangle.judgements.rows import name_fault

pytestmark = pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
ROW = StoredRow(4, 2, "greater", ("size",), "judge_1", "random")


def opened(out, folder):
    store = AnswerStore(out, Gallery(folder))
    store.spellings.setdefault("size", "size")
    return store


def test_training_reads_the_file_and_honours_what_is_left_out(out, folder):
    store = opened(out, folder)
    for a, b, relation in ((4, 2, "greater"), (1, 3, "less"), (5, 6, "skip"), (7, 1, "greater")):
        store.add(StoredRow(a, b, relation, ("size",), "judge_1", "random"))
    store.add(StoredRow(7, 7, "exclude", ("size",), "judge_1", "random"))
    dataset = load_dataset(str(out))
    ranks = dataset.judgements["rank"].greater_first()
    named = [[dataset.image_names[row] for row in pair] for pair in ranks]
    assert sorted(named) == [["images/3.png", "images/1.png"], ["images/4.png", "images/2.png"]]
    assert "images/7.png" not in dataset.image_names
    assert len(store.about("size")) == 2


@pytest.mark.parametrize(
    ("separator", "ending", "encoding"),
    [
        (",", "\n", "utf-8"),
        (";", "\r\n", "cp1252"),
        ("\t", "\r\n", "utf-16"),
        (",", "\n", "utf-8-sig"),
    ],
)
def test_an_existing_file_keeps_its_columns_titles_and_dialect(
    out, folder, separator, ending, encoding
):
    lines = ["Pilot of May", "Weight,B,A,Factors,relation,note", "# first day"]
    lines += [
        '-0.5,images/1.png,images/3.png,Size,>,"café\nau lait"',
        "2,images/1.png,images/4.png,size,<",
    ]
    out.write_bytes(ending.join(lines).replace(",", separator).encode(encoding))
    before = out.read_bytes()
    store = opened(out, folder)
    assert out.read_bytes() == before
    store.remove(store.add(ROW))
    store.add(ROW)
    found = out.read_bytes().decode("utf-8-sig").replace(separator, ",").split(ending)
    assert "\n".join(found[:-2]).split("\n") == [
        "Pilot of May",
        "Weight,B,A,Factors,relation,note,judge,time,asked,before_review",
        "# first day",
        '-0.5,images/1.png,images/3.png,Size,>,"café',
        'au lait",,,,',
        "2,images/1.png,images/4.png,size,<,,,,,",
    ]
    assert found[-2].startswith(",images/2.png,images/4.png,size,greater,,judge_1,20")
    assert list(opened(out, folder).rows.values()) == list(store.rows.values())
    assert len(load_dataset(str(out)).judgements["rank"]) == 3


def test_rows_about_other_folders_are_kept_and_not_used(out, folder):
    discs.numbered(folder.parent / "other", 2)
    out.write_text("a,b,relation,factor\nother/0.png,images/1.png,less,size\n")
    store = opened(out, folder)
    store.remove(store.add(ROW))
    assert not store.rows
    assert [row["a"] for row in discs.rows(out)] == ["other/0.png"]


def test_what_another_program_saves_meanwhile_is_kept(out, folder):
    store = opened(out, folder)
    store.add(ROW)
    with out.open("a") as file:
        file.write("images/0.png,images/1.png,less,size,by hand")
    store.refresh()
    store.remove(store.add(ROW))
    assert [row["judge"] for row in discs.rows(out)] == ["judge_1", "by hand"]
    out.unlink()
    store.refresh()
    store.add(ROW)
    assert len(discs.rows(out)) == 3


def test_a_failed_write_leaves_the_file_and_the_rows_as_they_were(out, folder, monkeypatch):
    store = opened(out, folder)
    serial, before = store.add(ROW), out.read_bytes()

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        for change, *what in (
            (store.add, ROW),
            (store.remove, serial),
            (store.review, serial, "less"),
        ):
            with pytest.raises(OSError, match="No space"):
                change(*what)
            assert (out.read_bytes(), store.rows) == (before, {serial: ROW})
    store.add(ROW)
    assert len(discs.rows(out)) == 2


def test_odd_file_names_come_back_and_are_no_formulas(tmp_path):
    names = ["=1+1.png", "#2.png", " 3.png", "-4.png", "~5.png", '6,";\n.png', "'7.png", "é/8.png"]
    store = opened(tmp_path / "pairs.csv", discs.write(tmp_path, names))
    for i in range(len(names)):
        store.add(StoredRow(i, (i + 1) % len(names), "less", ("size",)))
    assert list(opened(store.path, tmp_path).rows.values()) == list(store.rows.values())
    assert not any(row["a"].startswith(("=", "-", "#")) for row in discs.rows(store.path))


def test_paths_lead_from_the_file_to_the_images_through_links(folder, tmp_path):
    (tmp_path / "deep" / "down").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "deep" / "down")
    opened(tmp_path / "link" / "pairs.csv", folder).add(ROW)
    assert list(opened(tmp_path / "link" / "pairs.csv", folder).rows.values()) == [ROW]


_NAMES = st.text("ab =-@#,;\"'<>|é", min_size=1, max_size=6).map(tidy).filter(bool)


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    return Gallery(discs.numbered(tmp_path_factory.mktemp("images"), 3))


@settings(max_examples=12)
@given(
    st.lists(st.tuples(_NAMES, _NAMES, st.sampled_from(["add", "remove", "review"])), max_size=6)
)
def test_after_any_changes_the_file_holds_what_the_store_does(gallery, steps):
    with tempfile.TemporaryDirectory() as name:
        store = AnswerStore(Path(name) / "pairs.csv", gallery)
        for factor, judge, then in steps:
            if name_fault(factor):
                continue
            store.spellings.setdefault(fold(factor), factor)
            serial = store.add(StoredRow(0, 1, "less", (fold(factor),), judge, "chosen"))
            if then == "remove":
                store.remove(serial)
            elif then == "review":
                store.review(serial, "equal")
            again = AnswerStore(store.path, gallery)
            assert list(again.rows.values()) == list(store.rows.values())
            assert again.times_asked == store.times_asked
            assert not any(
                cell[:1] in ("=", "-", "@")
                for row in discs.rows(store.path)
                for cell in row.values()
            )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"image,size\nimages/1.png,3\n", "is no CSV of pairs, which has the columns a, b"),
        (b"Dear diary\n", "is no CSV of pairs"),
        (b"\x89PNG\0\0\xff\x81" * 9, "is no CSV of pairs"),
        (
            b"a,b,relation,factor\nimages/1.png,images/2.png,bigger,size\n",
            "line 2: Unknown relation",
        ),
        (b"a,b,relation,factor\nimages/1.png,gone.png,less,size\n", "line 2: there is no image"),
    ],
)
def test_a_file_that_is_no_csv_of_pairs_is_refused_and_untouched(out, folder, content, message):
    out.write_bytes(content)
    with pytest.raises(UserError, match=message):
        opened(out, folder)
    assert out.read_bytes() == content
