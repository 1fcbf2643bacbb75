"""A fitted run in a user's project, which is renamed, copied, edited and short of room."""

import json
import ntpath
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
from PIL import Image

import weak_disentangle as wd
from weak_disentangle.errors import Notice
from weak_disentangle.io import locations
from weak_disentangle.training import study

pytestmark = pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
COUNT = 24
NEW_FACTOR = [f"img/{i}.png,img/{i + 5}.png,greater,dark" for i in range(12)]


def fit(workdir=None, **fields):
    fields = {"data": "pairs.csv", "backbone": "pixels"} | fields
    return wd.train("photos", fields, workdir=workdir, quiet=True)


def add_rows(*rows):
    with open("pairs.csv", "a") as file:
        file.writelines(f"{row}\n" for row in rows)


def judgements(run):
    return [one["judgements"] for one in run.scores["models"][0]["verdict"]["factors"]]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Ever lighter images, and comparisons of them. Line 2 is a mistake."""
    folder, rng = tmp_path_factory.mktemp("original"), np.random.default_rng(0)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        Path("img").mkdir()
        for i in range(COUNT):
            pixels = 10 * i + rng.integers(8, size=(8, 8))
            Image.fromarray(pixels.astype(np.uint8)).save(f"img/{i}.png")
        pairs = [(a, b) for a in range(COUNT) for b in range(a % 3, a, 3)][:79]
        add_rows("a,b,relation,factor", "img/1.png,img/23.png,greater,light")
        add_rows(*(f"img/{a}.png,img/{b}.png,greater,light" for a, b in pairs))
        return folder, fit().workdir


@pytest.fixture
def workdir(original, tmp_path, monkeypatch):
    """That of the run in a copy of the project, where the test is."""
    monkeypatch.chdir(shutil.copytree(original[0], tmp_path / "Study [2024]"))
    return original[1]


def test_a_copy_of_a_project_reads_its_own_csv_and_refits_in_its_own_folder(workdir, original):
    assert Path(wd.load(workdir).dataset.paths[0]).is_relative_to(Path.cwd())
    add_rows("img/9.png,img/2.png,greater,light")
    with pytest.raises(wd.UserError, match=r"Study .2024..pairs.csv is not the data"):
        wd.load(workdir).evaluate("none")
    assert (fit().workdir, judgements(wd.load(workdir))) == (workdir, [81])
    assert judgements(wd.load(original[0] / workdir)) == [80]


def test_a_study_in_a_renamed_project_keeps_its_folders(workdir, monkeypatch):
    def plan():
        return study.plan(wd.load_config("photos"), ["pairs.csv"], "photos", "study")[0][1]

    fit(before := plan())
    monkeypatch.chdir(shutil.copytree(".", "../renamed"))
    assert plan() == before


def test_a_run_that_moves_alone_finds_its_data_where_it_was(workdir, original, tmp_path):
    run = wd.load(shutil.move(workdir, tmp_path / "alone"))
    assert Path(run.dataset.paths[0]).is_relative_to(original[0])


def test_data_on_another_drive_is_recorded_in_full(workdir, monkeypatch):
    monkeypatch.setattr(locations.os.path, "relpath", lambda *_: ntpath.relpath("D:/a", "C:/b"))
    fit(workdir)
    table = os.path.abspath("pairs.csv")
    assert json.loads(Path(workdir, "run.json").read_text())["data"]["relative"] == {table: table}
    assert wd.load(workdir).dataset.images.count == COUNT


def test_scores_that_are_open_in_excel_are_found_before_a_refit(workdir, monkeypatch):
    add_rows(*NEW_FACTOR)
    before, open_path = tiny.snapshot(workdir), Path.open

    def open_unless_scores(path, *args, **options):
        if path.name == "scores.csv":
            raise PermissionError
        return open_path(path, *args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_unless_scores)
        for work in (fit, lambda: fit(workdir), wd.load(workdir).evaluate):
            with pytest.raises(wd.UserError, match=r"scores\.csv: it is open"):
                work()
    assert tiny.snapshot(workdir) == before


def test_another_csv_is_another_run(workdir):
    add_rows("img/9.png,img/2.png,greater,light")
    with pytest.raises(wd.UserError, match="holds another run"):
        fit(workdir, data=shutil.copy("pairs.csv", "other.csv"))


def test_the_report_names_no_lines_of_a_csv_that_has_changed(workdir):
    def page():
        return wd.load(workdir).report().path.read_text(encoding="utf-8")

    assert "Line 2 " in page()
    header, *rows = Path("pairs.csv").read_text().splitlines()
    Path("pairs.csv").write_text("\n".join([header, *reversed(rows)]))
    with pytest.warns(Notice, match="pairs.csv changed after"):
        said = page()
    assert "pairs.csv changed after" in said and "Line 2 " not in said
    run = fit()
    assert not run.changed_tables()
    assert run.scores["models"][0]["verdict"]["factors"][0]["mistakes"][0]["line"] == 81


@pytest.mark.parametrize(
    ("refused", "factors"),
    [
        (".refit/members/*/fit.safetensors", 1),
        (".refit/members/*/result.json", 1),
        (".refit/run.json", 1),
        ("runs/*/members/*/fit.safetensors", 2),
        ("runs/*/run.json", 2),
    ],
)
def test_a_full_disk_in_a_refit_leaves_a_whole_model(workdir, monkeypatch, refused, factors):
    """The earlier one until the new one is saved, and then the new one."""
    before = wd.load(workdir).model().encode("img")
    add_rows(*NEW_FACTOR)
    with monkeypatch.context() as patch:
        tiny.fill_disk(patch, lambda path: path.match(refused))
        with pytest.raises((wd.UserError, OSError), match="No space left"):
            fit()
    run = wd.load(workdir)
    assert (run.model().status, len(judgements(run))) == ("finished", factors)
    assert run.model().encode("img").shape == (COUNT, factors)
    if factors == 1:
        np.testing.assert_array_equal(run.model().encode("img"), before)
    assert sorted(judgements(fit())) == [12, 80]
    assert not Path(workdir, ".refit").exists()


def test_encode_replaces_the_first_releases_codes_and_no_labels(workdir):
    """That release kept no checksums, and wrote its float32 numbers in full."""
    model, numbers = wd.load(workdir).model(), np.random.default_rng(0).standard_normal(COUNT)

    def table(values, header="image,light"):
        lines = [header, *(f"{i}.png,{value!s}" for i, value in enumerate(values))]
        Path("codes.csv").write_text("\n".join(lines) + "\n")
        return Path("codes.csv").read_bytes()

    for labels in (numbers, numbers.round(2), numbers.round(6), range(COUNT), "ab" * 12, ()):
        before = table(labels)
        with pytest.raises(wd.UserError, match="untouched"):
            model.write_codes("img", "codes.csv")
        assert Path("codes.csv").read_bytes() == before
    table(np.float32(numbers), "image,weight")
    with pytest.raises(wd.UserError, match="untouched"):
        model.write_codes("img", "codes.csv")
    before = table(np.float32(numbers))
    model.data["sources"]["labels"] = os.path.abspath("codes.csv")
    with pytest.raises(wd.UserError, match="untouched"):
        model.write_codes("img", "codes.csv")
    assert wd.load(workdir).model().write_codes("img", "codes.csv") == COUNT
    assert Path("codes.csv").read_bytes() != before
