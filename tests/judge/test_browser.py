"""The page in headless Chromium."""

import errno
import os
import subprocess
import sys

import pytest

from tests.judge import discs

expect = pytest.importorskip("playwright.sync_api", reason="needs playwright").expect
expect.set_options(timeout=60_000)
MARKUP = "<img src=x onerror=alert(1)> & \"'"


@pytest.fixture
def visit(browser):
    """Opens a tab. No test may cause an error, a dialog or a request to another place."""
    pages, faults = [], []

    def visit(address, **device):
        page = browser.new_page(**device)
        pages.append(page)
        page.on("pageerror", lambda fault: faults.append(str(fault)))
        page.on("console", lambda m: "Failed to load" in m.text or faults.append(m.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        own = address.partition("?")[0], "data:", "blob:"
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        page.goto(address)
        page.wait_for_selector("[data-question]")
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults


def shown(page):
    texts = page.locator(".frame img").evaluate_all("all => all.map(image => image.alt)")
    return [f"images/{text.partition(': ')[2]}" for text in texts]


def then(page, action, *arguments):
    """Acts, waits for the next question, and returns the pair that was on show."""
    view, before = page.locator("#judge-view"), shown(page)
    question = view.get_attribute("data-question")
    action(*arguments)
    expect(view).not_to_have_attribute("data-question", question)
    return before


def press(page, key):
    return then(page, page.keyboard.press, key)


def saved(out):
    return [[row["a"], row["b"], row["relation"]] for row in discs.rows(out)]


def test_keys_answer_and_undo_and_a_reload_changes_nothing(serve, visit, out):
    page = visit(serve().address)
    expect(page.get_by_role("heading", level=1)).to_have_text("Which has more size?")
    keys = {"ArrowLeft": "greater", "ArrowRight": "less", "ArrowDown": "equal", "ArrowUp": "skip"}
    expected = [[*press(page, key), relation] for key, relation in keys.items()]
    page.keyboard.press("s")  # No answer to this question.
    expect(page.get_by_role("status").first).to_contain_text("Saved: skipped")
    before = shown(page)
    page.reload()
    page.wait_for_selector("[data-question]")
    assert (shown(page), saved(out)) == (before, expected)
    press(page, "u")
    press(page, "u")
    assert (shown(page), saved(out)) == (expected[2][:2], expected[:2])
    left, _ = press(page, "Shift+ArrowLeft")
    assert saved(out)[2] == [left, left, "exclude"]
    page.get_by_role("link", name="Review").click()
    page.get_by_role("button", name="Put back").click()
    expect(page.get_by_role("button", name="Back in")).to_be_disabled()
    page.keyboard.press("ArrowLeft")  # The question is not on show.
    assert saved(out) == expected[:2]


def test_a_key_held_down_answers_once_and_keys_in_the_menu_do_not(serve, visit, out):
    page = visit(serve(rank="size,age").address)
    then(page, page.keyboard.down, "ArrowLeft")
    page.keyboard.down("ArrowLeft")
    press(page, "ArrowRight")
    page.get_by_role("combobox").focus()
    press(page, "ArrowDown")
    press(page, "ArrowDown")
    expect(page.get_by_role("heading", level=1)).to_contain_text("age")
    assert [row[2] for row in saved(out)] == ["greater", "less"]


def test_after_a_kill_the_page_says_so_and_the_command_goes_on(visit, folder, out):
    command = [sys.executable, "-m", "weak_disentangle", "judge", str(folder), "--rank=size"]
    command += [f"--out={out}", "--backbone=pixels", "--no_browser", "--port=0", "--judge=judge_1"]
    expected = []
    for _ in range(2):
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                page = visit(server.stdout.readline().strip())
                expect(page.locator("#tally")).to_contain_text(f"{len(expected)} answers on size")
                expected += [[*press(page, "ArrowLeft"), "greater"] for _ in range(3)]
            finally:
                server.kill()
        before = shown(page)
        page.keyboard.press("ArrowRight")
        expect(page.get_by_role("alert")).to_contain_text("not saved. The server is not answering")
        assert (shown(page), saved(out)) == (before, expected)
    assert len({frozenset(row[:2]) for row in expected}) == 6


def test_on_a_full_disk_the_pair_stays_until_it_is_saved(serve, visit, out, monkeypatch):
    page = visit(serve().address)
    expected = [[*press(page, "ArrowLeft"), "greater"]]

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        page.keyboard.press("ArrowRight")
        expect(page.get_by_role("alert")).to_contain_text("No space left on device")
    assert saved(out) == expected
    expected += [[*then(page, page.get_by_role("button", name="Try again").click), "less"]]
    expect(page.get_by_role("alert")).to_be_hidden()
    assert saved(out) == expected


def test_two_tabs_get_other_pairs_and_undo_their_own(serve, visit, out):
    address = serve().address
    one, two, guest = visit(address), visit(address), visit(f"{address}?judge=judge_2")
    pairs = [press(page, "ArrowLeft") for page in (one, two, one, two, guest)]
    assert len(set(map(frozenset, pairs[:4]))) == 4
    press(one, "u")
    assert [row[:2] for row in saved(out)] == [pairs[i] for i in (0, 1, 3, 4)]
    assert [row["judge"] for row in discs.rows(out)] == ["judge_1", "judge_1", "judge_1", "judge_2"]


def test_names_that_hold_markup_stay_text(serve, visit, tmp_path, out):
    names = [f"{i}{MARKUP}.png" for i in range(4)]
    page = visit(serve(images=discs.write(tmp_path / "odd", names), rank=(), judge=MARKUP).address)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Add a factor to begin")
    page.get_by_role("button", name="Add factor").click()
    page.get_by_role("textbox", name="Name").fill("nuisance")
    page.get_by_label("Same or different").check()
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("cannot be called 'nuisance'")
    page.get_by_role("textbox", name="Name").fill(f"={MARKUP}")
    press(page, "Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Do they have the same ={MARKUP}?")
    for key in ("s", "d", "Shift+ArrowRight"):
        press(page, key)
    page.get_by_role("link", name="Review").click()
    expect(page.locator("#left-out")).to_contain_text(MARKUP)
    page.get_by_role("button", name="Put back").click()
    page.get_by_role("link", name="Learned").click()
    expect(page.get_by_role("heading", level=2)).to_contain_text(f"={MARKUP}")
    page.locator(".strip .thumb").first.click()
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    assert page.locator("[onerror]").count() == 0
    assert [(row["relation"], row["factor"], row["judge"]) for row in discs.rows(out)] == [
        (relation, f"'={MARKUP}", MARKUP) for relation in ("same", "different")
    ]


def test_a_phone_answers_by_touch_and_zooms(serve, visit, out):
    phone = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
    page = visit(serve().address, **phone)
    for control in page.locator("button:visible, .frame, nav a").all():
        expect(control).to_be_in_viewport(ratio=0.99)
    assert page.locator(".frame").first.bounding_box()["height"] > 150
    expected = [[*then(page, page.locator(".frame").last.tap), "less"]]
    expected += [[*then(page, page.get_by_role("button", name="About equal").tap), "equal"]]
    assert saved(out) == expected
    page.get_by_role("button", name="Zoom").tap()
    page.get_by_role("button", name="Larger").tap()
    expect(page.locator(".pane img").first).to_have_js_property("width", 2 * 48)


def test_a_mistake_is_changed_in_the_review_and_one_click_gives_the_codes(serve, visit, out):
    rows = [(a, b, "greater") for a in range(12) for b in range(a) if (a, b) != (11, 0)]
    lines = (
        f"images/{a}.png,images/{b}.png,{said},size\n" for a, b, said in [*rows, (11, 0, "less")]
    )
    out.write_text("a,b,relation,factor\n" + "".join(lines))
    page = visit(serve().address)
    page.get_by_role("link", name="Learned").click()
    expect(page.locator(".strip img").last).to_have_attribute("alt", "11.png")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert [list(row) for row in discs.rows(download.value.path())] == [["image", "size"]] * 12
    page.get_by_role("link", name="Review").click()
    card = page.locator("#doubts li").first
    card.get_by_role("button", name="Left").click()
    expect(card).to_contain_text("Changed to: Left. Saved.")
    assert saved(out)[-1] == ["images/11.png", "images/0.png", "greater"]
