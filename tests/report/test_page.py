"""The page in headless Chromium, on an unfinished sweep whose names are full of markup."""

import csv
import shutil

import pytest

from tests.report import synthetic
from weak_disentangle.cli.main import main

NAMES = ["<script>alert(1)<\\script>", "$\\cost{$ in \"quotes\" & 'more'", "@{{ 7 * 7 }}<!--"]
SPARE = [f"nuisance {k}" for k in range(6)]  # The quick GAN has these beside one ranked factor.
TITLE = "<img src=x onerror=alert(2)> $'\""
LOSS = "</script><script>alert(3)</script>"
_ROWS = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page") / TITLE
    data = synthetic.write_data(folder.parent / "<b>.npz", NAMES)
    overrides = {"data": data, "image_size": 8, "seeds": 4, "seed": 8}
    states = {1: "diverged", 2: "running", 3: "waiting"}
    members = synthetic.write_run(folder, "rank:factor=each", overrides, states=states)
    synthetic.write_weights(folder, members[0], 8000)
    synthetic.edit(
        folder / "members" / members[1].id / "curves.json",
        lambda curves: curves["points"][-1]["values"].update({f"loss/{LOSS}": 1e30}),
    )
    assert main(["report", f"--workdir={folder}", f"--member={members[0].id}"]) == 0
    return folder


@pytest.fixture
def page(browser, folder, tmp_path):
    """The page, moved away from its run. No test may cause an error, a dialog or a request."""
    address = shutil.copy(folder / "report.html", tmp_path / "alone.html").as_uri()
    page, faults, requests = browser.new_page(), [], []
    for event in ("console", "pageerror"):
        page.on(event, lambda fault: faults.append(str(fault)))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert not faults
    assert [url for url in requests if not url.startswith("data:")] == [address]


def members(page):
    return page.locator("#members tbody tr").evaluate_all(_ROWS)


def test_the_verdict_comes_first_and_every_picture_loads(page):
    assert page.locator("section").first.get_attribute("id") == "verdict"
    assert (
        page.inner_text(".headline") == "10 of 12 predicted guarantees reached. 2 cannot be judged."
    )
    assert "Training has not finished" in page.inner_text("#verdict")
    assert page.locator("#members .diverged td").nth(1).inner_text() == "diverged"
    assert page.locator("#figure_03 img").count() == 1
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_names_stay_text(page, folder):
    assert page.text_content("h1") == TITLE
    assert page.locator("#verdict thead th").all_text_contents()[1:] == NAMES
    assert page.locator(".slider label").all_text_contents() == NAMES + SPARE
    assert page.locator(".charts h3").all_text_contents()[:3] == NAMES
    assert page.locator("script").count() == 2 and page.locator("header b").count() == 0
    with open(folder / "figures/figure_03.csv", newline="") as file:
        scored = {row["scored_factor"] for row in csv.DictReader(file)}
    assert scored == {*NAMES[:2], f"'{NAMES[2]}"}  # No spreadsheet formula.


def test_the_table_sorts_by_number_with_empty_cells_last(page):
    titles = page.locator("#members th").all_text_contents()
    for title, empty in (("mig", 2), ("seed", 0)):
        for descending in (False, True):
            page.locator("#members button").nth(titles.index(title)).click()
            cells = [row[titles.index(title)] for row in members(page)]
            values = [float(cell) for cell in cells[: 12 - empty]]
            assert values == sorted(values, reverse=descending) and values[0] != values[-1]
            assert cells[12 - empty :] == [""] * empty
    page.get_by_role("button", name="status").click()
    assert members(page)[0][1] == "diverged"


def test_a_slider_moves_its_own_images(page):
    def shown():
        return page.locator("canvas").evaluate_all("all => all.map(one => one.toDataURL())")

    before = shown()
    page.locator(".slider input").nth(1).press("End")
    assert [k for k, (a, b) in enumerate(zip(before, shown(), strict=True)) if a != b] == [1]
    assert page.locator(".slider output").nth(1).inner_text() == "z = 2.33"
    page.locator(".slider input").nth(1).fill("11")
    assert shown() == before


def test_a_member_in_the_table_leads_to_its_curves(page):
    page.locator("#members .diverged a").click()
    assert page.input_value("#training select") == members(page)[1][0]
    assert f"{LOSS} loss" in page.locator(".charts h3").all_text_contents()
    page.select_option("#training select", index=3)
    assert page.inner_text(".charts") == "This member has no curves yet."


def test_it_reads_at_phone_width(page):
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.eval_on_selector("#verdict .scroll", "box => box.scrollWidth <= box.clientWidth")
    scales = "all => all.map(image => image.width / image.getAttribute('width'))"
    assert min(page.locator(".tiles img").evaluate_all(scales)) > 0.65
