"""The file: always a CSV of pairs, with nothing of the user's lost."""

import errno
import itertools
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.judge import discs
from weak_disentangle import UserError, load_dataset
from weak_disentangle.io.text import tidy
from weak_disentangle.judge import store as storing
from weak_disentangle.judge.gallery import Gallery
from weak_disentangle.judge.options import Options
from weak_disentangle.judge.pairfile import FileFault
from weak_disentangle.judge.store import AnswerStore
from weak_disentangle.judgements.judgements import EQUAL, EXCLUDE, GREATER, LESS, SKIP
from weak_disentangle.judgements.rows import name_fault

pytestmark = pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
IDS = (f"tab-{number}" for number in itertools.count())


def opened(out, folder, encoding=None):
    return AnswerStore(out, Gallery(folder, Options()), encoding)


def add(store, a=4, b=2, relation=GREATER, factor="size", judge="judge_1"):
    """Returns the new row."""
    store.add(a, b, relation, factor, judge=judge, asked="random", answer_id=next(IDS))
    return len(store.judgements) - 1


def held(store):
    """All that a store knows of its rows."""
    rows = store.judgements
    names = [
        sorted(itertools.compress(map(str.casefold, rows.factor_names), x)) for x in rows.factors
    ]
    columns = rows.images, rows.relations, rows.before_review, rows.judges, rows.asked, rows.lines
    return [names, store.notes["answer_id"].tolist(), *(column.tolist() for column in columns)]


def test_training_reads_the_file_and_honours_what_is_left_out(out, folder):
    store = opened(out, folder)
    for row in ((4, 2, GREATER), (1, 3, LESS), (5, 6, SKIP), (7, 1, GREATER), (7, 7, EXCLUDE)):
        add(store, *row)
    dataset = load_dataset(str(out))
    named = [[dataset.image_names[row] for row in pair] for pair in dataset.votes.images]
    assert named == [["images/4.png", "images/2.png"], ["images/1.png", "images/3.png"]]
    assert "images/7.png" not in dataset.image_names
    assert store.judgements.usable().images.tolist() == [[4, 2], [1, 3]]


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
    store = opened(out, folder, "cp1252")
    assert out.read_bytes() == before
    store.remove([add(store)])
    add(store)
    found = out.read_bytes().decode("utf-8-sig").replace(separator, ",").split(ending)
    assert "\n".join(found[:-2]).split("\n") == [
        "Pilot of May",
        "Weight,B,A,Factors,relation,note,judge,time,asked,before_review,"
        "a_side,seconds,overlap,reviewed_by,answer_id",
        "# first day",
        '-0.5,images/1.png,images/3.png,Size,>,"café',
        'au lait",,,,,,,,,',
        "2,images/1.png,images/4.png,size,<,,,,,,,,,,",
    ]
    assert found[-2].startswith(",images/2.png,images/4.png,size,greater,,judge_1,20")
    assert len(load_dataset(str(out)).votes) == 3
    store.remove([0])  # Which spans two lines.
    assert held(opened(out, folder, "cp1252")) == held(store)
    assert b"lait" not in out.read_bytes()


def test_a_file_is_never_rewritten_under_a_guessed_encoding(serve, tab, out):
    out.write_bytes("a,b,relation,factor\nimages/1.png,images/2.png,less,размер\n".encode("cp1251"))
    before = out.read_bytes()
    with pytest.raises(UserError, match=r"never rewritten under a guessed.*--encoding"):
        serve(rank="размер")
    assert out.read_bytes() == before
    for count in (2, 3):  # The same command again, on what is by then UTF-8.
        with serve(rank="размер", encoding="cp1251") as page:
            tab(page).answer()
        assert [row["factor"] for row in discs.rows(out)] == ["размер"] * count


def test_a_new_file_is_marked_as_utf_8_for_excel_once_it_needs_that(out, folder):
    store = opened(out, folder)
    add(store)
    assert out.read_bytes().startswith(b"a,b,")
    add(store, judge="Zoé")
    add(store)
    assert out.read_bytes().startswith(b"\xef\xbb\xbfa,b,")
    assert held(opened(out, folder)) == held(store)


def test_rows_about_other_folders_are_kept_and_not_used(out, folder):
    discs.numbered(folder.parent / "other", 2)
    out.write_text("a,b,relation,factor\nother/0.png,images/1.png,less,size\n")
    store = opened(out, folder)
    store.remove([add(store)])
    assert not len(store.judgements)
    assert [row["a"] for row in discs.rows(out)] == ["other/0.png"]


def test_what_another_program_saves_meanwhile_is_kept(out, folder):
    store = opened(out, folder)
    add(store)
    with out.open("a") as file:
        file.write("images/0.png,images/1.png,less,size,by hand")
    store.remove([add(store)])
    assert [row["judge"] for row in discs.rows(out)] == ["judge_1", "by hand"]
    out.unlink()
    add(store)
    assert len(discs.rows(out)) == 3
    assert not store.dropped


@pytest.mark.parametrize("lines", [0, 1, 2.5, 4])
def test_no_answer_is_written_into_a_file_that_is_half_saved(out, folder, lines):
    store = opened(out, folder)
    for image in range(5):
        add(store, image, 9)
    content = out.read_bytes().replace(b"judge_1", b"edited")
    ends = [0, *itertools.accumulate(map(len, content.splitlines(keepends=True)))]
    cut = ends[int(lines)] + 20 * (lines % 1 > 0)
    with out.open("wb", buffering=0) as file:  # In place, as a spreadsheet may.
        file.write(content[:cut])
        with pytest.raises(FileFault):
            add(store)
        file.write(content[cut:])
    add(store)
    assert [row["judge"] for row in discs.rows(out)] == ["edited"] * 5 + ["judge_1"]
    assert not store.dropped


def test_rows_that_a_stale_copy_was_saved_over_are_kept_until_the_owner_decides(
    out, folder, monkeypatch
):
    monkeypatch.setattr(storing, "STILL_IF_CUT_SHORT", 0)
    store = opened(out, folder)
    add(store, 0, 1)
    stale = out.read_bytes()
    add(store, 2, 3, judge="=later")
    out.write_bytes(stale)
    add(store, 4, 5)
    again = opened(out, folder)  # After a restart.
    assert [row["judge"] for row in again.dropped] == ["=later"]
    again.settle_dropped(restore=True)
    assert again.judgements.images.tolist() == [[0, 1], [4, 5], [2, 3]]
    assert again.judgements.judges[2] == "=later"
    assert not again.dropped_path.exists()


def test_a_failed_write_leaves_the_file_and_the_rows_as_they_were(out, folder, monkeypatch):
    store = opened(out, folder)
    row = add(store)
    before = out.read_bytes(), held(store)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        for change, *what in ((add, store), (store.remove, [row]), (store.change, row, LESS, "")):
            with pytest.raises(FileFault, match="No space"):
                change(*what)
            assert (out.read_bytes(), held(store)) == before
    add(store)
    assert len(discs.rows(out)) == 2


def test_odd_file_names_come_back_and_are_no_formulas(tmp_path):
    names = ["=1+1.png", "#2.png", " 3.png", "-4.png", "~5.png", '6,";\n.png', "'7.png", "é/8.png"]
    store = opened(tmp_path / "pairs.csv", discs.write(tmp_path, names))
    for i in range(len(names)):
        add(store, i, (i + 1) % len(names))
    assert held(opened(store.path, tmp_path)) == held(store)
    assert not any(row["a"].startswith(("=", "-", "#")) for row in discs.rows(store.path))


def test_paths_lead_from_the_file_to_the_images_through_links(folder, tmp_path):
    (tmp_path / "deep" / "down").mkdir(parents=True)
    (tmp_path / "link").symlink_to(tmp_path / "deep" / "down")
    add(opened(tmp_path / "link" / "pairs.csv", folder))
    assert opened(tmp_path / "link" / "pairs.csv", folder).judgements.images.tolist() == [[4, 2]]


def test_answers_are_found_again_when_the_folder_is_spelled_another_way(out, folder, tmp_path):
    """As `judge Images` finds the folder `images` on macOS."""
    add(opened(out, folder))
    (tmp_path / "Images").symlink_to(folder)
    assert opened(out, tmp_path / "Images").judgements.images.tolist() == [[4, 2]]


def test_images_on_another_drive_are_named_in_full(out, folder, monkeypatch):
    def other_drive(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    store = opened(out, folder)
    monkeypatch.setattr(os.path, "relpath", other_drive)
    add(store)
    assert discs.rows(out)[0]["a"] == (folder / "4.png").as_posix()
    assert held(opened(out, folder)) == held(store)


_NAMES = st.text("ab =-@#,;\"'<>|é", min_size=1, max_size=6).map(tidy).filter(bool)


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    return Gallery(discs.numbered(tmp_path_factory.mktemp("images"), 3), Options())


@settings(max_examples=12)
@given(
    st.lists(st.tuples(_NAMES, _NAMES, st.sampled_from(["add", "remove", "change"])), max_size=6)
)
def test_after_any_changes_the_file_holds_what_the_store_does(gallery, steps):
    with tempfile.TemporaryDirectory() as name:
        store = AnswerStore(Path(name) / "pairs.csv", gallery)
        for factor, judge, then in steps:
            if name_fault(factor):
                continue
            row = add(store, 0, 1, LESS, factor, judge)
            if then == "remove":
                store.remove([row // 2])
            elif then == "change":
                store.change(row // 2, EQUAL, judge)
            assert held(AnswerStore(store.path, gallery)) == held(store)
            cells = (cell for row in discs.rows(store.path) for cell in row.values())
            assert not any(cell[:1] in ("=", "-", "@") for cell in cells)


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
