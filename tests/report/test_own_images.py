"""The report of a run on a user's own judgements."""

import base64
import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import weak_disentangle as wd
from weak_disentangle.cli.main import main
from weak_disentangle.report import album

SIZE, COUNT = "<b>size", 150
WRONG = f"img/{COUNT - 1}.png,img/0.png,less,{SIZE}"  # The largest disc, below the smallest.


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Disc i has a radius that grows with i, and the colour i % 3. The data is then deleted."""
    folder, rng = tmp_path_factory.mktemp("own") / "data", np.random.default_rng(0)
    (folder / "img").mkdir(parents=True)
    y, x = np.mgrid[-1:1:72j, -1.33:1.33:96j]
    for i in range(COUNT):
        image = np.zeros((72, 96, 3), np.uint8)
        image[np.hypot(x, y) < 0.3 + 0.6 * i / COUNT, i % 3] = 255
        Image.fromarray(image).save(folder / f"img/{i}.png")
    rows = ["a,b,relation,factor", WRONG]
    for a, b in (rng.choice(COUNT, 2, replace=False) for _ in range(200)):
        rows.append(f"img/{a}.png,img/{b}.png,{'greater' if a > b else 'less'},{SIZE}")
        rows.append(f"img/{a}.png,img/{b}.png,{'different' if (a - b) % 3 else 'same'},colour")
    (folder / "pairs.csv").write_text("\n".join(rows) + "\n")
    fields = {"data": str(folder / "pairs.csv"), "backbone": "pixels"}
    run = wd.train("photos", fields, workdir=folder.parent / "run", quiet=True)
    shutil.rmtree(folder)
    return wd.load(run.workdir)


@pytest.fixture(scope="module")
def page(run, browser):
    written, page, faults = run.report(), browser.new_page(), []
    for event in ("console", "pageerror"):
        page.on(event, lambda fault: faults.append(str(fault)))
    page.goto(Path(written.path).as_uri())
    yield page
    assert not faults


def shown(page, selector):
    """The numbers of the discs in each box."""
    names = "all => all.map(box => [...box.querySelectorAll('img')].map(image => image.alt))"
    return [[int(Path(x).stem) for x in box] for box in page.locator(selector).evaluate_all(names)]


def test_it_opens_with_the_verdict_and_says_nothing_of_the_paper(page):
    sections = page.locator("section").evaluate_all("all => all.map(one => one.id)")
    assert sections == ["verdict", "images", "where", "learning", "lookalikes", "mistakes", "kit"]
    assert page.inner_text(".headline").startswith("2 of 2 factors learned.")
    assert page.locator(".factor > p").first.inner_text().startswith(f"{SIZE}: learned.")
    text = "".join(page.locator("header, section:not(#kit)").all_inner_texts())  # The kit cites it.
    assert "guarantee" not in text and "Shu" not in text
    assert "`" not in page.inner_text("body")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_real_images_stand_in_the_order_of_a_code_or_in_groups(page):
    columns = shown(page, ".album > div")
    ordered, groups = columns[: album.COLUMNS], columns[album.COLUMNS :]
    assert (np.diff(np.median(ordered, axis=1)) > 0).all()
    assert all(len({i % 3 for i in group}) == 1 for group in groups)
    assert {group[0] % 3 for group in groups} == {0, 1, 2}
    source = page.locator(".album img").first.get_attribute("src").partition(",")[2]
    assert Image.open(io.BytesIO(base64.b64decode(source))).size == (96, 72)  # Whole, not 16x16.


def test_the_planted_mistake_comes_first_with_its_line(page):
    assert shown(page, ".mistakes figure")[0] == [COUNT - 1, 0]
    assert page.locator(".mistakes figcaption").first.inner_text().startswith("Line 2 says:")


def test_it_reads_at_phone_width(page):
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_notebook_shows_the_verdict_and_the_images(run):
    html = run._repr_html_()
    assert "&lt;b&gt;size: learned" in html and "<b>size" not in html and 'alt="img/' in html


def test_a_released_run_gets_all_of_it_once_its_data_is_found(tmp_path, monkeypatch, capsys):
    with tarfile.open(Path(__file__).parents[1] / "release/b2f97c7.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("weak_disentangle.uses.reporting._traversals", lambda *_: ([], []))
    Path("own").rename("moved")
    (member,) = Path("runs/guided_csv/members").iterdir()
    curves = json.loads((member / "curves.json").read_text())
    for point in curves["points"]:  # The losses' panels are slow to draw.
        point["values"] = {k: x for k, x in point["values"].items() if not k.startswith("loss")}
    (member / "curves.json").write_text(json.dumps(curves))

    def report(*flags):
        assert main(["report", "--workdir=runs/guided_csv", *flags]) == 0
        return Path("runs/guided_csv/report.html").read_text(encoding="utf-8")

    without = report()
    assert capsys.readouterr().out.startswith("1 of 2 factors score above chance on unseen images")
    assert "size: ranking accuracy 0.82 (0.52 to 0.95)" in without and "--data" in without
    assert 'id="learning"' in without and 'id="images"' not in without
    assert "guarantee" not in without.partition("<body>")[2] and 'id="paper"' not in without
    found = report("--data=moved/pairs.csv")
    assert 'alt="images/' in found and "It rests on 400 judgements" in found
    shutil.rmtree("moved")
    assert report() == found


@given(st.lists(st.integers(0, 5), min_size=1, max_size=80))
def test_any_codes_are_arranged_with_no_image_twice(values):
    codes, rows = np.array(values, float), np.arange(len(values)) + 100
    ordered = np.array(album.in_order("a", codes, rows)["columns"]) - 100
    assert (np.diff(codes[ordered.ravel()]) >= 0).all() and len(set(ordered.flat)) == ordered.size
    assert (codes[ordered[0, 0]], codes[ordered[-1, -1]]) == (codes.min(), codes.max())
    grouped = np.concatenate(album.in_groups("a", codes[:, None], rows)["columns"])
    assert len(set(grouped)) == len(grouped) and set(grouped) <= set(rows)
