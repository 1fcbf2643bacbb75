"""What is asked, what is learned, and who is let in. All requests go to the test's server."""

import collections
import csv
import io
import itertools
import json
import re
import shlex
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin, urlsplit

import numpy as np
import pytest
from PIL import Image
from scipy import stats

from tests.backbones import tiny_backbone
from tests.judge import discs
from weak_disentangle import UserError, backbones, files
from weak_disentangle.cli.main import main
from weak_disentangle.errors import Notice
from weak_disentangle.judge import asking, learning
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
        asked = [judge.answer("skip" if i == 3 else None) for i in range(asking.TURN + 2)]
    assert [each["factor"] for each in asked] == ["size"] * asking.TURN + ["colour"] * 2
    judge = tab(serve(rank=()))
    assert judge.question["factor"] == "colour"
    assert judge.state["owner"]["counts"] == {"size": 24, "colour": 2}
    judge.undo()
    assert [judge.question[side] for side in ("left", "right")] == [
        asked[-1]["left"],
        asked[-1]["right"],
    ]
    assert len(discs.rows(out)) == asking.TURN + 1


def test_an_answer_sent_twice_is_saved_once_and_a_late_other_one_is_refused(serve, tab, out):
    judge = tab(serve())
    question = judge.answer("left")["id"]
    assert judge.post("answer", id=question, answer="left").ok
    assert "answered that pair already" in judge.post("answer", id=question, answer="right").text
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
    assert judge.read("absent")["left_out"] == [image]
    judge.call("restore", image=int(image["id"]))
    assert image in judge.call("questions")["questions"][0].values()
    assert "exclude" not in out.read_text()


def test_judging_starts_before_the_features_and_goes_on_if_they_fail(serve, tab, monkeypatch):
    release = threading.Event()

    def download(*_, **__):
        release.wait()
        raise UserError("Cannot download the backbone.")

    choose = backbones.choose
    monkeypatch.setattr(backbones, "choose", download)
    judge = tab(serve(backbone=None))
    judge.answer()
    assert judge.state["owner"]["features"]["done"] == 0
    assert "still being read" in judge.get("codes.csv").text
    with pytest.warns(Notice, match="pairs are random"):
        release.set()
        judge.wait_for_features()
    judge.answer()
    assert "Cannot download" in judge.state["owner"]["features"]["fault"]
    monkeypatch.setattr(backbones, "choose", lambda _, *x, **how: choose("pixels", *x, **how))
    judge.call("read")
    judge.wait_for_features()
    assert judge.refresh()["owner"]["features"] == {"done": 12, "total": 12, "fault": None}


def test_the_model_chooses_most_pairs_and_a_few_are_repeated(serve, tab, tmp_path, out):
    judge = tab(serve(images=discs.numbered(tmp_path / "many", 60)))
    judge.wait_for_features()

    def seen_all():
        judge.answer()
        asked = collections.Counter(row["asked"] for row in discs.rows(out))
        return asked["repeat"] and asked["chosen"] > asked["random"] > choosing.WARM_UP

    discs.wait_for(seen_all)
    *earlier, repeat = discs.rows(out)[: [r["asked"] for r in discs.rows(out)].index("repeat") + 1]
    assert pair_of(repeat) in map(pair_of, earlier[: -asking.FORGOTTEN])


def test_it_learns_finds_the_mistake_and_gives_codes(serve, tab, tmp_path, out, monkeypatch):
    monkeypatch.setattr(learning, "FIRST_STAGE", 7)  # So that these images take several stages.
    rows = [(99, 5, "less", "size", "random")]
    rows += [(i, i + 1, "greater", "size", "chosen") for i in range(1, 120, 4)]  # Close, and wrong.
    pairs = choosing.random_pairs(np.flatnonzero(np.arange(120) % 4), np.random.default_rng(0))
    for a, b in itertools.islice(pairs, 100):
        rows.append((a, b, "greater" if a > b else "less", "size", "random"))
    for a, b in itertools.islice(pairs, 200):  # A third of these are "same".
        rows.append((a, b, "different" if (a - b) % 3 else "same", "colour", "random"))
    for i, (a, b) in enumerate(itertools.islice(pairs, 20)):
        rows.append((a, b, ("greater", "less")[i % 2], "luck", "random"))
    confirmed = (98, 6, "less", "size", "chosen", "less")  # As wrong as the first row.
    named = ((f"many/{a}.png", f"many/{b}.png", *rest) for a, b, *rest in [*rows, confirmed])
    files.write_csv(out, ("a", "b", "relation", "factor", "asked", "before_review"), named)
    judge = tab(serve(images=discs.numbered(tmp_path / "many", 120)))
    judge.wait_for_features()

    learned = judge.read("learned")
    colour, _, size = learned["verdict"]["factors"]
    assert size["accuracy"]["value"] > 0.9  # The chosen pairs do not count.
    assert colour["accuracy"]["value"] > 0.9
    strips = {
        k: [[int(x["id"]) for x in strip] for strip in v] for k, v in learned["strips"].items()
    }
    assert stats.spearmanr(strips["size"][0], range(120)).statistic > 0.95
    assert all(len({image % 3 for image in strip}) == 1 for strip in strips["colour"])

    _, luck, size = judge.read("review")["factors"]
    assert (luck["usable"], luck["doubts"]) == (False, [])
    doubt = size["doubts"][0]
    assert (*discs.numbers(doubt), doubt["relation"]) == rows[0][:3]
    assert confirmed[:2] not in map(discs.numbers, size["doubts"])

    codes = list(csv.DictReader(io.StringIO(judge.get("codes.csv").text)))
    assert [row["image"] for row in codes] == [f"{i}.png" for i in range(120)]
    assert stats.spearmanr([float(row["size"]) for row in codes], range(120)).statistic > 0.95


@pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")
def test_one_file_gives_one_verdict_and_one_set_of_codes(serve, tab, tmp_path, out):
    """On the page, after a restart, and from the command that the page gives, with `encode`."""
    folder, rng = discs.numbered(tmp_path / "many", 45), np.random.default_rng(0)
    for i in range(3):  # Copies of images 0, 1 and 2.
        shutil.copy(folder / f"{i}.png", folder / f"{45 + i}.png")
    rows = [(7, 7, "exclude", "size", "random", "")]
    for i, (a, b) in enumerate(itertools.islice(choosing.random_pairs(np.arange(48), rng), 200)):
        said, other = ("greater", "less")[:: 1 if a % 45 > b % 45 else -1]
        size = said, "size", "chosen" if i % 3 == 0 else "random", other if i % 7 == 0 else ""
        colour = "different" if (a - b) % 3 else "same", "colour", "random", ""
        rows.append((a, b, *(size if i % 2 else colour)))
    named = ((f"many/{a}.png", f"many/{b}.png", *rest) for a, b, *rest in rows)
    files.write_csv(out, ("a", "b", "relation", "factor", "asked", "before_review"), named)
    table = tmp_path / "images.csv"
    files.write_csv(table, ("image", "animal"), ((f"many/{i}.png", i % 45 // 2) for i in range(48)))

    def shown(page, answers):
        judge = tab(page)
        judge.wait_for_features()
        for _ in range(answers):
            judge.answer()
        return judge.read("learned")["verdict"], judge.get("codes.csv").content

    how = {"images": folder, "table": table, "specimen": "animal"}
    with serve(**how) as page:
        verdict, codes = shown(page, 3)
    with serve(**how) as page:
        assert shown(page, 0) == (verdict, codes)
    workdir, encoded = f"--workdir={tmp_path / 'run'}", tmp_path / "codes.csv"
    assert main([*shlex.split(page.train_command)[1:], workdir]) == 0
    assert main(["encode", workdir, f"--images={folder}", f"--out={encoded}"]) == 0
    (member,) = json.loads((tmp_path / "run" / "scores.json").read_text())["models"]
    assert member["verdict"] == verdict
    ours, theirs = (
        list(csv.reader(x.decode().splitlines())) for x in (codes, encoded.read_bytes())
    )
    assert (ours[0], [row[0] for row in ours]) == (theirs[0], [row[0] for row in theirs])
    values = (np.array([row[1:] for row in each[1:]], float) for each in (ours, theirs))
    np.testing.assert_allclose(*values, atol=1e-4)


@pytest.mark.slow
def test_a_new_factors_words_give_codes_before_any_answer(serve, tab, tmp_path):
    backbone = tiny_backbone.write_siglip(tmp_path / "siglip")
    judge = tab(serve(rank=(), backbone=backbone))
    judge.wait_for_features()
    assert judge.state["owner"]["reads_text"]
    ends = {"name": "size", "kind": "rank", "low": "a small rock", "high": "a large rock"}
    assert "tokens" in judge.post("study/factor", **ends | {"low": "small " * 20}).text
    judge.call("study/factor", **ends)
    judge.call("study/factor", **ends | {"name": "tiny", "low": ends["high"], "high": ends["low"]})
    strips = judge.read("learned")["strips"]
    assert strips["size"][0] == strips["tiny"][0][::-1]
    judge.refresh()
    judge.answer()
    codes = list(csv.DictReader(io.StringIO(judge.get("codes.csv").text)))
    assert (list(codes[0]), len(codes)) == (["image", "size", "tiny"], 12)


def test_a_new_factors_ends_order_the_images_and_choose_its_pairs(serve, tab, tmp_path, out):
    judge = tab(serve(images=discs.numbered(tmp_path / "many", 40), rank=()))
    judge.wait_for_features()
    assert not judge.state["owner"]["reads_text"]
    judge.call("study/factor", name="size", kind="rank", low_image="1.png", high_image="37.png")
    learned = judge.read("learned")
    assert learned["verdict"]["factors"][0]["status"] == "untested"
    order = [int(image["id"]) for image in learned["strips"]["size"][0]]
    assert stats.spearmanr(order, range(40)).statistic > 0.8

    def one_is_chosen():
        judge.refresh()
        judge.answer("skip")
        return discs.rows(out)[-1]["asked"] == "chosen"

    discs.wait_for(one_is_chosen)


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
    for path in ("", "assets/owner.js", "images/0/full", "api/learned", "api/review", "codes.csv"):
        for key in ("", "0" * 32 + "/", "é/"):
            assert judge.http.get(urljoin(page.address, f"/{key}{path}")).status_code == 403
        assert judge.get(path, headers={"Host": f"other.invalid:{port}"}).status_code == 403
    answer = {"id": judge.question["id"], "answer": "left"}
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


def test_a_bad_request_is_explained_and_changes_nothing(serve, tab):
    judge = tab(serve())
    before = judge.read("study")
    for path, fields, message in (
        ("answer", {"id": 1, "answer": "left"}, "needs 'id'"),
        ("answer", {"answer": "same"}, "no answer to a question about 'size'"),
        ("study/factor", {"name": "a+b", "kind": "rank"}, "cannot be called"),
        ("study/factor", {"name": "Size", "kind": "share"}, "already a factor to rank"),
        ("study/factor", {"name": "x", "kind": "rank", "low_image": "../pairs.csv"}, "no readable"),
        ("study/judge", {"name": "\ud800"}, "plain text"),
        ("study/judge", {"name": "a", "quotas": {"size": 1.5}}, "whole number"),
        ("study/remove", {"name": "size"}, "Pause it"),
        ("change", {"relation": "less"}, "no longer in the file"),
    ):
        response = judge.post(path, **{"id": judge.question["id"]} | fields)
        assert (response.status_code, message in response.text) == (400, True), response.text
    assert judge.read("study") == before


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
        assert {"id": "5", "name": "5.png"} not in judge.answer("skip").values()
    assert judge.read("absent")["unusable"][0].startswith("5.png: ")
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
            ({"overlap": 10}, "share from 0 to 1"),
            ({"quota": -1}, "whole number"),
            ({"specimen": "animal"}, "Unknown column"),
            ({"rank": "image"}, "cannot be called 'image'"),
            ({"features": tmp_path / "absent.npz"}, "absent.npz"),
        ):
            with pytest.raises(UserError, match=message):
                serve(**given)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It listens."))
    with pytest.raises(UserError, match="means every address"):
        serve(host="0.0.0.0")
    assert not out.exists()
