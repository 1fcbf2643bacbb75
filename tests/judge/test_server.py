"""What is asked, what is learned, and who is let in. All requests go to the test's server."""

import collections
import csv
import io
import itertools
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin, urlsplit

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from tests.judge import discs
from weak_disentangle import UserError, files
from weak_disentangle.backbones import Extractor
from weak_disentangle.errors import Notice
from weak_disentangle.judge import findings, learning, session
from weak_disentangle.probe import choosing


def pair_of(row):
    return frozenset((row["a"], row["b"]))


def test_every_pair_is_asked_once_on_random_sides_but_for_a_few_repeats(serve, tab, out):
    page = serve()
    closed, judge = tab(page), tab(page)
    judge.wait_for_features()
    while judge.question:
        judge.answer()
    rows = discs.rows(out)
    fresh = [pair_of(row) for row in rows if row["asked"] != "repeat"]
    assert len(fresh) == len(set(fresh)) == 66  # With those that the other tab holds.
    assert len(rows) - len(fresh) < 8
    assert 20 < sum(row["relation"] == "greater" for row in rows) < 50
    assert not closed.call("questions")["questions"]
    assert tab(page, judge="judge_2").question


def test_a_restart_goes_on_where_it_was_with_the_files_own_factors(serve, tab, out):
    with serve(share="colour") as page:
        judge = tab(page)
        asked = [judge.answer("skip" if i == 3 else None) for i in range(session.TURN + 2)]
    assert [each["factor"] for each in asked] == ["size"] * session.TURN + ["colour"] * 2
    judge = tab(serve(rank=()))
    assert judge.question["factor"] == "colour"
    assert {each["name"]: each["count"] for each in judge.state["factors"]} == {
        "size": 24,
        "colour": 2,
    }
    judge.undo()
    assert [judge.question[side] for side in ("left", "right")] == [
        asked[-1]["left"],
        asked[-1]["right"],
    ]
    assert len(discs.rows(out)) == session.TURN + 1


def test_an_answer_sent_twice_is_saved_once_and_a_late_other_one_is_refused(serve, tab, out):
    judge = tab(serve())
    question = judge.answer("left")["id"]
    assert judge.post("answer", question=question, answer="left").ok
    assert "answered already" in judge.post("answer", question=question, answer="right").text
    assert [row["relation"] for row in discs.rows(out)] == ["greater"]


def test_judges_at_once_lose_nothing(serve, tab, out):
    page = serve()

    def work(name):
        judge = tab(page, judge=name)
        for _ in range(6):
            judge.answer()
            judge.answer()
            judge.undo()

    with ThreadPoolExecutor() as pool:
        list(pool.map(work, "abcd"))
    assert collections.Counter(row["judge"] for row in discs.rows(out)) == dict.fromkeys("abcd", 6)


def test_an_image_that_is_left_out_is_not_asked_about_until_it_is_put_back(serve, tab, out):
    judge = tab(serve())
    image = judge.answer("exclude_right")["right"]
    while judge.question:
        assert image not in judge.answer("skip").values()
    assert judge.get("api/review").json()["left_out"] == [image]
    judge.call("restore", image=image["number"])
    assert image in judge.call("questions")["questions"][0].values()
    assert "exclude" not in out.read_text()


def test_judging_starts_before_the_features_and_goes_on_if_they_fail(serve, tab, monkeypatch):
    release = threading.Event()

    def download(*_):
        release.wait()
        raise UserError("Cannot download the backbone.")

    monkeypatch.setattr(Extractor, "choose", download)
    judge = tab(serve(backbone=None))
    judge.answer()
    assert judge.state["features"]["done"] == 0
    assert "still being read" in judge.get("codes.csv").text
    with pytest.warns(Notice, match="pairs are random"):
        release.set()
        judge.wait_for_features()
    judge.answer()
    assert "Cannot download" in judge.state["features"]["fault"]


def test_the_model_chooses_most_pairs_and_a_few_are_repeated(serve, tab, tmp_path, out):
    judge = tab(serve(images=discs.numbered(tmp_path / "many", 60)))
    judge.wait_for_features()

    def seen_all():
        judge.answer()
        asked = collections.Counter(row["asked"] for row in discs.rows(out))
        return asked["repeat"] and asked["chosen"] > asked["random"] > choosing.WARM_UP

    discs.wait_for(seen_all)
    *earlier, repeat = discs.rows(out)[: [r["asked"] for r in discs.rows(out)].index("repeat") + 1]
    assert pair_of(repeat) in map(pair_of, earlier[: -session.FORGOTTEN])


def test_it_learns_finds_the_mistake_and_gives_codes(serve, tab, tmp_path, out, monkeypatch):
    monkeypatch.setattr(learning, "FIRST_STAGE", 7)  # So that these images take several stages,
    monkeypatch.setattr(learning, "SAMPLE", 85)  # and the last ones meet a basis that is final.
    rows = [(99, 5, "less", "size", "random")]
    rows += [(i, i + 1, "greater", "size", "chosen") for i in range(1, 120, 4)]  # Close, and wrong.
    pairs = choosing.random_pairs(np.flatnonzero(np.arange(120) % 4), np.random.default_rng(0))
    for a, b in itertools.islice(pairs, 100):
        rows.append((a, b, "greater" if a > b else "less", "size", "random"))
    for a, b in itertools.islice(pairs, 200):  # A third of these are "same".
        rows.append((a, b, "different" if (a - b) % 3 else "same", "colour", "random"))
    named = ((f"many/{a}.png", f"many/{b}.png", *rest) for a, b, *rest in rows)
    files.write_csv(out, ("a", "b", "relation", "factor", "asked"), named)
    judge = tab(serve(images=discs.numbered(tmp_path / "many", 120)))
    judge.wait_for_features()

    size, colour = (each["lesson"] for each in judge.get("api/learned").json()["factors"])
    assert size["verdict"]["accuracy"]["value"] > 0.9  # The chosen pairs do not count.
    assert colour["verdict"]["accuracy"]["value"] > 0.9
    order = [image["number"] for image in size["strips"][0]]
    assert stats.spearmanr(order, range(120)).statistic > 0.95
    assert all(len({image["number"] % 3 for image in strip}) == 1 for strip in colour["strips"])

    doubt = next(d for d in judge.get("api/review").json()["doubts"] if d["factor"] == "size")
    assert (doubt["left"]["number"], doubt["right"]["number"], doubt["relation"]) == rows[0][:3]
    judge.call("review", row=doubt["row"], relation="greater")
    reviewed = [(r["relation"], r["before_review"]) for r in discs.rows(out) if r["before_review"]]
    assert reviewed == [("greater", "less")]
    assert doubt["row"] not in [d["row"] for d in judge.get("api/review").json()["doubts"]]
    again = judge.get("api/learned").json()["factors"][0]["lesson"]
    assert again["verdict"]["accuracy"] == size["verdict"]["accuracy"]  # A review cannot flatter.

    codes = list(csv.DictReader(io.StringIO(judge.get("codes.csv").text)))
    assert [row["image"] for row in codes] == [f"{i}.png" for i in range(120)]
    assert stats.spearmanr([float(row["size"]) for row in codes], range(120)).statistic > 0.95


@pytest.mark.parametrize(
    ("count", "status", "more", "changed", "stop"),
    [
        (60, "learned", "unlikely", 0.0, False),
        (300, "learned", "unknown", 0.02, True),
        (300, "learned", "unknown", 0.08, False),
        (300, "not learned", "unknown", 0.02, False),
        (600, "not learned", "unlikely", 0.2, True),
    ],
)
def test_the_advice_is_to_stop_only_once_answers_change_little(count, status, more, changed, stop):
    found = {"judgements": count, "status": status, "more": more}
    assert findings.advise(found, changed)["stop"] == stop


@pytest.mark.parametrize("given", ["left", "equal", "same", "different"])
def test_a_single_answer_can_be_shown(serve, tab, given):
    judge = tab(serve(share="colour"), factor="size" if given in ("left", "equal") else "colour")
    judge.wait_for_features()
    judge.answer(given)
    for path in ("api/learned", "api/review", "codes.csv"):
        response = judge.get(path)
        assert response.ok
        assert not re.search(r"\b(nan|inf)", response.text, re.IGNORECASE)


def test_only_the_key_the_host_and_the_page_itself_get_in(serve, tab, out):
    page = serve()
    judge, port = tab(page), urlsplit(page.address).port
    assert urlsplit(page.address).hostname == "127.0.0.1"
    assert urlsplit(serve(out=out.with_name("b.csv")).address).path != urlsplit(page.address).path
    for path in ("", "assets/page.js", "images/0/full", "api/learned", "api/review", "codes.csv"):
        for key in ("", "0" * 32 + "/", "é/"):
            assert judge.http.get(urljoin(page.address, f"/{key}{path}")).status_code == 403
        assert judge.get(path, headers={"Host": f"other.invalid:{port}"}).status_code == 403
    answer = {"question": judge.question["id"], "answer": "left"}
    for origin in ("http://other.invalid", "null", f"http://127.0.0.1:{port + 1}"):
        assert judge.post("answer", {"Origin": origin}, **answer).status_code == 403
    assert judge.post("answer", {"Content-Type": "text/plain"}, **answer).status_code == 415
    assert not discs.rows(out)
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert judge.post("answer", tunnel, **answer).ok
    assert "default-src 'self'" in judge.get("").headers["Content-Security-Policy"]


def test_images_are_served_by_number_alone(serve, tab, folder):
    judge = tab(serve())
    assert judge.get("images/3/full").content == (folder / "3.png").read_bytes()
    for path in ("images/12/full", "images/-1/full", "images/3.png", "assets/..%2fapp.py"):
        assert judge.get(path).status_code == 404


@pytest.mark.parametrize(
    ("path", "fields", "message"),
    [
        ("answer", {"question": "1", "answer": "left"}, "needs 'question'"),
        ("answer", {"question": 1, "answer": "same"}, "no answer to a question about 'size'"),
        ("factors", {"factor": "a+b", "kind": "rank"}, "cannot be called"),
        ("factors", {"factor": "Size", "kind": "share"}, "already a factor to rank"),
        ("questions", {"judge": "\ud800"}, "plain text"),
        ("review", {"row": 99, "relation": "less"}, "has changed"),
    ],
)
def test_a_bad_request_is_explained(serve, tab, path, fields, message):
    response = tab(serve()).post(path, **fields)
    assert (response.status_code, message in response.text) == (400, True)


def test_deep_images_share_one_scale_and_large_ones_zoom_in_full(serve, tab, tmp_path):
    (folder := tmp_path / "lab").mkdir()
    for name, level in (("0.tif", 4000), ("1.tif", 200)):
        Image.fromarray(np.full((8, 8), level, np.uint16)).save(folder / name)
    Image.new("RGB", (2000, 10), "red").save(folder / "2.bmp")
    judge = tab(serve(images=folder))

    def picture(path):
        return Image.open(io.BytesIO(judge.get(f"images/{path}").content))

    assert [picture(f"{i}/full").getpixel((0, 0)) for i in (0, 1)] == [249, 12]
    assert [picture(f"2/{size}").width for size in ("small", "large", "full")] == [320, 1600, 2000]


def test_an_unreadable_image_is_named_and_never_asked_about(serve, tab, folder):
    (folder / "5.png").write_bytes(b"no image")
    with pytest.warns(Notice, match=r"Cannot read 5\.png"):
        judge = tab(serve())
        judge.wait_for_features()
    while judge.question:
        assert {"number": 5, "name": "5.png"} not in judge.answer("skip").values()
    assert judge.get("api/review").json()["unusable"][0].startswith("5.png: ")
    assert judge.get("images/5/full").status_code == 404


def test_a_second_server_on_the_file_is_refused_until_the_first_stops(serve, out):
    page = serve()
    (link := out.with_name("link.csv")).symlink_to(out)
    for path in (out, link):
        with pytest.raises(UserError, match="Another `judge` is already writing"):
            serve(out=path)
    page.close()
    serve(port=urlsplit(page.address).port)


def test_mistakes_at_the_start_are_explained_and_write_nothing(serve, tmp_path, out, monkeypatch):
    (tmp_path / "empty").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as busy:
        for given, message in (
            ({"images": tmp_path / "empty"}, "There are no images in"),
            ({"images": tmp_path / "absent"}, "There is no folder"),
            ({"images": discs.numbered(tmp_path / "one", 1)}, "fewer than two readable images"),
            ({"port": busy.getsockname()[1]}, r"Port \d+ is already in use"),
            ({"out": tmp_path / "one" / "0.png"}, "is no CSV of pairs"),
            ({"out": tmp_path / "pairs.xlsx"}, "is no CSV of pairs"),
            ({"share": "Size"}, "already a factor to rank"),
            ({"rank": "image"}, "cannot be called 'image'"),
            ({"features": tmp_path / "absent.npz"}, "absent.npz"),
        ):
            with pytest.raises(UserError, match=message):
                serve(**given)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It listens."))
    with pytest.raises(UserError, match="means every address"):
        serve(host="0.0.0.0")
    assert not out.exists()
