"""The page in headless Chromium."""

import collections
import contextlib
import errno
import os
import re
import subprocess
import sys

import pytest

from tests.judge import discs
from weak_disentangle.judge import store

expect = pytest.importorskip("playwright.sync_api", reason="needs playwright").expect
expect.set_options(timeout=60_000)
MARKUP = "<img src=x onerror=alert(1)> & \"'"


PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}


@pytest.fixture
def visit(browser):
    """Opens a tab. No test may cause an error, a dialog or a request to another place."""
    contexts, faults = [], []

    def watch(page, address):
        page.on("pageerror", lambda fault: faults.append(str(fault)))
        page.on("console", lambda m: "Failed to load" in m.text or faults.append(m.text))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        own = address.partition("?")[0], "data:", "blob:"
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))

    def visit(address, **device):
        contexts.append(context := browser.new_context(**device))
        context.on("page", lambda page: watch(page, address))
        page = context.new_page()
        page.goto(address)
        page.wait_for_selector("[data-question]")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults


def lose_reply(page, path):
    """The next call to `path` reaches the server, and its reply does not come back."""
    page.route(f"**/api/{path}", lambda route: (route.fetch(), route.abort()), times=1)


def tab_to(page, name):
    """Presses Tab until the control called `name` has the focus, which must be visible."""
    for _ in range(60):
        page.keyboard.press("Tab")
        label, outline = page.evaluate(
            """() => {
              const at = document.activeElement;
              const label = at.ariaLabel ?? (at.labels?.[0] ?? at).textContent;
              return [label, getComputedStyle(at).outlineStyle];
            }"""
        )
        if label.strip().startswith(name) and len(label) < 200:
            assert outline == "solid"
            return
    pytest.fail(f"Tab never reaches {name}.")


def enter(page, name):
    tab_to(page, name)
    page.keyboard.press("Enter")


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


def test_a_key_or_click_counts_once_on_any_keyboard(serve, visit, out):
    page = visit(serve(share="colour").address)
    then(page, page.keyboard.down, "ArrowLeft")
    page.keyboard.down("ArrowLeft")
    press(page, "ArrowRight")
    press(page, "ArrowRight")
    then(page, page.get_by_role("button", name="Undo").dblclick)
    page.get_by_role("button", name="Asking").click()
    then(page, page.get_by_role("button", name="colour").click)
    press(page, "ArrowUp")  # An answer, and no step through the menu.
    for letter, place in (("ы", "KeyS"), ("δ", "KeyD"), ("в", "KeyD"), ("г", "KeyU")):
        then(page, page.dispatch_event, "body", "keydown", {"key": letter, "code": place})
    assert [row[2] for row in saved(out)] == ["greater", "less", "skip", "same", "different"]


def test_three_judges_finish_through_a_reload_a_dropped_reply_and_a_kill(visit, tmp_path, out):
    folder = discs.numbered(tmp_path / "many", 30)
    command = [sys.executable, "-m", "weak_disentangle", "judge", str(folder), "--rank=size"]
    command += [f"--out={out}", "--backbone=pixels", "--no_browser"]
    command += ["--judges=a,b,c", "--quota=8", "--overlap=0.25"]
    keys, given = {"a": "ArrowLeft", "b": "ArrowRight", "c": "ArrowDown"}, {x: [] for x in "abc"}

    def question(name):
        return pages[name].locator("#judge-view").get_attribute("data-question")

    def all_at_once(key=None):
        before = {name: question(name) for name in pages}
        for name, page in pages.items():
            if name == "c":  # On the phone, where taps in quick succession count once.
                page.wait_for_timeout(500)
                page.get_by_role("button", name="Undo" if key else "About equal").tap()
            else:
                page.keyboard.press(key or keys[name])
        for name, page in pages.items():
            expect(page.locator("#judge-view")).not_to_have_attribute("data-question", before[name])
            given[name] = given[name][:-1] if key else [*given[name], before[name]]

    @contextlib.contextmanager
    def running(*more):
        with subprocess.Popen([*command, *more], stdout=subprocess.PIPE, text=True) as server:
            try:
                yield [server.stdout.readline().split()[0] for _ in range(4)]
            finally:
                server.kill()

    with running("--port=0") as (address, *links):
        devices = zip("abc", links, ({}, {}, PHONE), strict=True)
        pages = {name: visit(link, **device) for name, link, device in devices}
        owner = visit(address)
        all_at_once()
        all_at_once()
        on_show = question("a")
        pages["a"].reload()
        expect(pages["a"].locator("#judge-view")).to_have_attribute("data-question", on_show)
        lose_reply(pages["b"], "answer")
        all_at_once()
        lose_reply(pages["c"], "undo")
        all_at_once("u")
        all_at_once()
    for page in (owner, pages["a"]):
        page.keyboard.press("ArrowLeft")
        expect(page.get_by_role("alert")).to_contain_text("not confirmed yet. The server is not")
    with running() as (_, *again):
        assert again == links
        expect(pages["a"].get_by_role("alert")).to_contain_text("was not saved")
        expect(owner.get_by_role("alert")).to_contain_text("Open the one that the server printed")
        all_at_once("u")
        for _ in range(6):
            all_at_once()
        for page in pages.values():
            expect(page.get_by_role("heading", level=1)).to_contain_text("You have finished")
            expect(page.locator("#tally")).to_contain_text("8 of 8")
    rows = discs.rows(out)
    for name, relation in zip("abc", ("greater", "less", "equal"), strict=True):
        own = [row for row in rows if row["judge"] == name]
        assert [row["answer_id"] for row in own] == given[name]
        side = "top" if name == "c" else "left"
        assert {(row["relation"], row["a_side"]) for row in own} == {(relation, side)}
    assert len(rows) == 24
    assert all(0 < float(row["seconds"]) < 600 for row in rows)
    common = collections.Counter(frozenset((r["a"], r["b"])) for r in rows if r["overlap"])
    assert list(common.values()) == [3, 3]


def test_a_tab_is_the_judge_that_its_address_names(serve, visit, out):
    with serve() as server:
        page = visit(server.address)
        press(page, "ArrowLeft")
        page.goto(f"{server.address}?judge=b")
        expect(page.locator("#who")).to_have_text("Judge: b")
        press(page, "ArrowLeft")
        press(page, "u")
        page.keyboard.press("u")
        expect(page.locator("#said")).to_contain_text("nothing to undo")
        with page.expect_popup() as opened:  # Which copies the tab's storage, as Duplicate does.
            page.evaluate("open(location.href)")
        twin = opened.value
        twin.get_by_role("button", name="Judge: b").click()
        twin.get_by_role("combobox", name="Name").fill("c")
        press(twin, "Enter")
        for each in (page, twin, page, twin):
            press(each, "ArrowRight")
    assert [row["judge"] for row in discs.rows(out)] == ["judge_1", "b", "c", "b", "c"]
    page = visit(f"{serve().address}?judge={'x' * 101}")
    expect(page.get_by_role("dialog")).to_contain_text("at most 100 characters")
    expect(page.get_by_role("combobox", name="Name")).to_have_value("c")
    press(page, "Enter")
    press(page, "u")
    assert [row["judge"] for row in discs.rows(out)] == ["judge_1", "b", "c", "b"]


def test_a_study_is_set_up_and_mended_by_keyboard_alone(serve, visit, out):
    server = serve(rank=())
    page = visit(server.address)
    enter(page, "Add factor")
    expect(page.get_by_role("dialog")).to_contain_text("the words only label the page")
    page.keyboard.type("size")
    for field, text in (("Low end", "a dot"), ("High end", "a ball")):
        tab_to(page, field)
        page.keyboard.type(text)
    enter(page, "Question, instructions")
    tab_to(page, "Instructions")
    page.keyboard.type("Ignore the colour.")
    enter(page, "Save")
    expect(page.locator("#briefing")).to_contain_text("Ignore the colour.")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Which is more like “a ball”?")
    press(page, "ArrowLeft")
    enter(page, "History")
    expect(page.locator("#answers li")).to_have_count(1)
    enter(page, "Right")
    expect(page.locator("#answers")).to_contain_text("Changed to: Right")
    enter(page, "Study")
    expect(page.locator("#wordings")).to_contain_text("a dot")
    enter(page, "Add judge")
    for key in ("a", "Tab", "1", "Enter"):  # A name, and a quota for the factor.
        page.keyboard.press(key)
    expect(page.locator("#judges")).to_contain_text("size: 0 of 1")
    expect(page.get_by_label("Link for a")).to_have_value(server.links["a"])
    enter(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_focused()
    assert saved(out)[0][2] == "less"


def test_on_a_full_disk_the_pair_stays_until_it_is_saved(serve, visit, out, monkeypatch):
    page = visit(serve().address)
    expected = [[*press(page, "ArrowLeft"), "greater"]]

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        page.keyboard.press("ArrowRight")
        expect(page.get_by_role("alert")).to_contain_text("No space left on device")
        expected += [[*shown(page), "less"]]
        assert saved(out) == expected[:1]
    expect(page.get_by_role("alert")).to_be_hidden()  # The page tries again by itself.
    assert saved(out) == expected


def test_rows_that_a_spreadsheet_drops_are_put_back_with_one_click(serve, visit, out, monkeypatch):
    monkeypatch.setattr(store, "STILL_IF_CUT_SHORT", 0)
    page = visit(serve().address)
    first, stale = press(page, "ArrowLeft"), out.read_bytes()
    dropped = press(page, "ArrowLeft")
    out.write_bytes(stale)
    last = press(page, "ArrowLeft")
    expect(page.locator("#dropped")).to_contain_text("without 1 row that it had")
    page.get_by_role("button", name="Put them back").click()
    expect(page.locator("#dropped")).to_be_hidden()
    assert [row[:2] for row in saved(out)] == [first, last, dropped]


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
    page.get_by_role("button", name="Download").click()
    expect(page.get_by_role("dialog")).to_contain_text("should not be relied on")
    page.keyboard.press("Escape")
    page.locator(".strip .thumb").first.click()
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    assert page.locator("[onerror]").count() == 0
    assert [(row["relation"], row["factor"], row["judge"]) for row in discs.rows(out)] == [
        (relation, f"'={MARKUP}", MARKUP) for relation in ("same", "different")
    ]


def test_a_phone_answers_by_touch_and_zooms(serve, visit, out):
    page = visit(serve(rank="size,wiltedness", judge="A rather long name").address, **PHONE)
    for control in page.locator("button:visible, .frame, nav a").all():
        expect(control).to_be_in_viewport(ratio=0.99)
        assert control.evaluate("it => it.scrollWidth <= it.clientWidth + 1")
    assert page.locator(".frame").first.bounding_box()["height"] > 150
    expected = [[*then(page, page.locator(".frame").last.tap), "less"]]
    expected += [[*then(page, page.get_by_role("button", name="About equal").tap), "equal"]]
    assert saved(out) == expected
    frame = page.locator(".frame").first.bounding_box()
    page.get_by_role("button", name="Zoom").tap()
    zoomed = page.locator(".pane img").first
    expect(zoomed).to_have_attribute("width", re.compile("."))
    assert (width := zoomed.evaluate("it => it.width")) >= min(frame["width"], frame["height"])
    page.get_by_role("button", name="Larger").tap()
    assert zoomed.evaluate("it => it.width") == pytest.approx(2 * width, abs=1)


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
