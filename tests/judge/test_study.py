"""A study with several judges: names, undo, quotas, overlap, blind links, history and wording."""

import collections
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.judge import discs
from weak_disentangle import UserError, files
from weak_disentangle.judge import team
from weak_disentangle.judge.app import create_app
from weak_disentangle.judgements.judgements import EQUAL, GREATER, LESS, Judgements
from weak_disentangle.judgements.questions import read_questions

pytestmark = pytest.mark.filterwarnings("ignore::weak_disentangle.errors.Notice")


def ids(out):
    return [row["answer_id"] for row in discs.rows(out)]


def ending(client):
    return client.refresh()["ending"]["title"]


def test_an_undo_removes_the_tabs_own_last_answer_whatever_else_has_happened(serve, tab, out):
    page = serve()
    first, second = tab(page), tab(page)
    given = [each.answer()["id"] for each in (first, second, first, second)]
    assert tab(page).state["undo"] is None
    rows = discs.rows(out)[::-1]  # Another program sorts the rows, and adds a column.
    files.write_csv(out, [*rows[0], "note"], ([*row.values(), ""] for row in rows))
    second.call("undo", id=given[3])
    second.call("undo", id=given[3])  # Sent again, as after a lost reply.
    first.undo()
    assert ids(out) == [given[1], given[0]]
    stranger = tab(page, judge="judge_2")
    assert "nothing was removed" in stranger.post("undo", id=given[0]).text
    assert "nothing was removed" in stranger.post("remove", id=given[0]).text
    assert len(ids(out)) == 2


def test_after_a_restart_an_answer_is_known_by_its_id(serve, tab, out):
    with serve(judges="a") as page:
        judge = tab(page, link="a", tab="t")
        saved, lost = judge.answer("left")["id"], judge.question["id"]
    judge = tab(serve(judges="a"), link="a", tab="t")
    assert judge.post("answer", id=saved, answer="left").ok
    assert "no longer asked" in judge.post("answer", id=lost, answer="left").text
    assert [judge.call("questions", id=each)["saved"] for each in (saved, lost)] == [True, False]
    assert ids(out) == [saved] == [judge.state["undo"]]


def test_once_another_name_has_been_used_a_new_tab_must_say_whose_it_is(serve, tab, out):
    with serve() as page:
        usual = tab(page)
        usual.answer()
        tab(page, judge="guest")
        assert usual.refresh()["judge"] == "judge_1"
    page = serve()
    unnamed = tab(page)
    assert (unnamed.state["judge"], unnamed.state["undo"], unnamed.question) == (None, None, None)
    assert unnamed.state["owner"]["names"] == ["judge_1", "guest"]
    assert "Say who is judging" in unnamed.post("undo", id=ids(out)[0]).text
    assert tab(page, judge="GUEST").state["judge"] == "guest"
    assert "at most 100" in tab(page, judge="x" * 101).state["owner"]["name_fault"]
    page.close()
    assert tab(serve(judge="newcomer")).state["judge"] == "newcomer"


def test_two_tabs_cannot_give_one_judge_a_pair_twice_nor_more_than_the_quota(serve, tab, tmp_path):
    page = serve(images=discs.numbered(tmp_path / "two", 2))
    first, second = tab(page), tab(page)
    first.answer()
    late = second.post("answer", id=second.question["id"], answer="left")
    assert "Another tab" in late.text
    page = serve(out=tmp_path / "other.csv", quota=1)
    first, second = tab(page), tab(page)
    first.answer()
    assert not second.post("answer", id=second.question["id"], answer="left").ok
    assert page.answers == 1


def test_judges_finish_their_quotas_with_the_stated_share_in_common(serve, tab, tmp_path, out):
    how = {"rank": "size,age", "judges": "a,b,c", "quota": 10, "overlap": 0.3}
    page = serve(images=discs.numbered(tmp_path / "many", 60), **how)
    owner, (a, b, c) = tab(page), (tab(page, link=name) for name in "abc")
    owner.call("study/judge", name="c", quotas={"age": 4})
    b.answer("skip")  # Which counts towards no quota.
    for _ in range(3):
        a.answer("left"), b.answer("right"), a.answer("left"), a.undo(), a.refresh()
    a = tab(page, link="a")  # The first tab is left open, with its pairs.
    for judge in (c, a, b):
        judge.finish()
        assert ending(judge) == "You have finished. Thank you!"
    rows = [row for row in discs.rows(out) if row["relation"] != "skip"]
    counts = collections.Counter((row["judge"], row["factor"]) for row in rows)
    assert counts == {(j, f): 10 for j in "abc" for f in ("size", "age")} | {("c", "age"): 4}
    common = collections.defaultdict(set)
    for row in (row for row in rows if row["overlap"]):
        common[row["factor"], frozenset((row["a"], row["b"]))].add(row["judge"])
        assert row["asked"] == "random"
    found = sorted((factor, "".join(sorted(who))) for (factor, _), who in common.items())
    assert found == [("age", "ab")] * 2 + [("age", "abc")] + [("size", "abc")] * 3
    owner.call("study/protocol", quota=11, overlap=0.3)
    assert len(a.finish()) == 2


def test_the_same_command_keeps_the_pages_changes_and_another_has_its_way(serve, tab, out):
    how = {"judges": "a,b", "quota": 5, "port": None}
    with serve(**how | {"port": 0}) as page:
        owner, links = tab(page), page.links
        owner.call("study/protocol", quota=7, overlap=0.5)
        owner.call("study/revoke", name="b")
        assert owner.http.get(links.pop("b")).status_code == 403
        owner.call("study/factor", name="colour", kind="share")
        owner.call("study/pause", name="size", paused=True)
    with serve(**how) as page:
        assert page.links == links  # The port too.
        study = tab(page).read("study")
        assert (study["quota"], study["overlap"]) == (7, 0.5)
        assert {each["factor"] for each in tab(page, link="a").finish("same")} == {"colour"}
    with serve(quota=9, rank="szie") as page:
        assert tab(page).read("study")["quota"] == 9
    assert [each["name"] for each in tab(serve()).state["factors"]] == ["size", "colour"]
    path = out.with_name("pairs.study.json")
    assert (json.loads(path.read_text())["version"], path.stat().st_mode & 0o077) == (1, 0)


@pytest.mark.parametrize(
    ("content", "message"), [('{"version": 2}', "newer"), ("[]", "damaged"), ("{", "damaged")]
)
def test_a_study_file_that_cannot_be_read_is_refused_and_untouched(serve, out, content, message):
    (path := out.with_name("pairs.study.json")).write_text(content)
    with pytest.raises(UserError, match=message):
        serve()
    assert path.read_text() == content


def test_one_judge_with_no_protocol_gets_no_file_but_the_answers(serve, tab, out):
    tab(serve()).answer()
    assert {path.name for path in out.parent.glob("pairs*")} == {"pairs.csv"}


def test_a_factor_is_worded_by_the_questions_then_reworded_and_renamed(serve, tab, tmp_path, out):
    discs.write(tmp_path, ["tiny.png"])
    questions = tmp_path / "questions.csv"
    header = "factor,low,high,question,low_image,high_image,instructions\n"
    questions.write_text(f"{header}size,a dot,a ball,,tiny.png,images/11.png,Ignore colour.\n")
    how = {"rank": (), "questions": questions, "judges": "a"}
    with serve(**how) as page:
        judge, owner = tab(page, link="a"), tab(page)
        wording = judge.state["factors"][0]["wording"]
        assert wording["question"] == "Which is more like “a ball”?"
        assert wording["instructions"] == "Ignore colour."
        assert judge.get(f"images/{wording['low_images'][0]['id']}/small").ok
        judge.answer("left")
        fields = owner.read("study")["factors"][0]["fields"]
        assert "high end" in owner.post("study/factor", **fields | {"was": "size", "high": ""}).text
        changes = {"was": "size", "name": "area", "question": "Which is larger?"}
        owner.call("study/factor", **fields | changes)
        judge.answer("left")  # The pair that was on show.
    assert [row["factor"] for row in discs.rows(out)] == ["area"] * 2
    (prompt,) = read_questions(out.with_name("pairs.study-questions.csv"))
    assert (prompt.factor, prompt.low, Path(prompt.low_images[0]).name) == (
        "area",
        "a dot",
        "tiny.png",
    )

    def asked():
        with serve(**how) as page:
            return [(f["name"], f["wording"]["question"]) for f in tab(page).state["factors"]]

    assert asked() == [("area", "Which is larger?")]
    questions.write_text(f"{header}size,,,Which is bigger?,,,\n")
    assert asked() == [("area", "Which is bigger?")]


def test_a_blind_link_is_refused_on_every_owners_route(serve, tab):
    page = serve(judges="a")
    judge, key = tab(page, link="a"), page.links["a"].split("/")[-2]
    rules = create_app(page._session, "key", "localhost").url_map.iter_rules()
    paths = {rule.rule.removeprefix("/<key>/"): rule.methods for rule in rules}
    open_ = {"", "assets/<name>", "images/<image_id>/<any(small, large, full):size>"}
    open_ |= {f"api/{x}" for x in ("questions", "answer", "undo", "history", "change", "remove")}
    assert len(paths.keys() - open_) >= 10
    for path in paths.keys() - open_:
        choices = re.search(r"<any\((.*)\):\w+>", path)
        for choice in choices[1].split(", ") if choices else [""]:
            address = judge.address + re.sub("<.*>", choice, path)
            for method in paths[path]:
                assert judge.http.request(method, address, json={}).status_code == 403, path
    assert key not in page.address
    assert not re.search("#learned|#review|#study", judge.get("").text, re.IGNORECASE)


def test_a_blind_link_shows_no_name_number_metadata_or_other_answer(serve, tab, tmp_path, out):
    (folder := tmp_path / "secret").mkdir()
    for i in range(4):
        exif = Image.Exif()
        exif[0x010E] = "secret site"
        Image.new("RGB", (20, 20), (60 * i, 0, 0)).save(folder / f"secret{i}.jpg", exif=exif)
    page = serve(images=folder, judges="a,b", judge="secret owner")
    a, b, owner = tab(page, link="a", judge="b"), tab(page, link="b"), tab(page)
    theirs, own = b.answer("left"), a.answer("right")
    owner.call("change", id=own["id"], relation="equal")
    assert [row["judge"] for row in discs.rows(out)] == ["b", "a"]
    history = a.call("history", by="b")
    assert [(x["id"], x["relation"], x["first"]) for x in history["answers"]] == [
        (own["id"], "less", "")
    ]
    assert not a.post("change", id=theirs["id"], relation="less").ok
    assert not a.call("questions", id=theirs["id"])["saved"]
    assert not re.search(r'secret|random|chosen|owner|"b"', json.dumps([history, a.refresh()]))
    for size in ("small", "large", "full"):
        picture = a.get(f"images/{own['left']['id']}/{size}").content
        assert Image.open(io.BytesIO(picture)).size == (20, 20)
        assert b"secret" not in picture
    assert b"secret" in owner.get("images/0/full").content
    for other in ("0", theirs["left"]["id"]):
        assert a.get(f"images/{other}/full").status_code == 404
    with out.open("a") as file:
        file.write("secret/secret0.jpg,secret/gone.jpg,less,size\n")
    refusals = [each.post("answer", id=each.question["id"], answer="left") for each in (a, owner)]
    assert [(x.status_code, "gone.jpg" in x.text) for x in refusals] == [(503, False), (503, True)]


def test_any_answer_can_be_changed_and_the_first_is_kept(serve, tab, out):
    judge = tab(serve())
    given = [judge.answer("skip" if i == 1 else "left", seconds=1.5, side="top") for i in range(30)]
    latest = judge.call("history")
    older = judge.call("history", before=latest["answers"][-1]["id"])
    listed = [each["id"] for each in latest["answers"] + older["answers"]]
    assert listed == [each["id"] for each in given[::-1]]
    assert (latest["total"], latest["more"], older["more"]) == (30, True, False)
    for question, relation in ((given[0], "less"), (given[0], "equal"), (given[1], "less")):
        judge.call("change", id=question["id"], relation=relation)
    assert "no answer" in judge.post("change", id=given[0]["id"], relation="same").text
    rows = discs.rows(out)
    assert [(row["relation"], row["before_review"]) for row in rows[:3]] == [
        ("equal", "greater"),
        ("less", ""),
        ("greater", ""),
    ]
    assert (rows[0]["a_side"], rows[0]["seconds"], rows[0]["reviewed_by"]) == (
        "top",
        "1.50",
        "judge_1",
    )


def test_every_state_without_a_pair_says_what_to_do(serve, tab, tmp_path, out):
    page = serve(images=discs.numbered(tmp_path / "three", 3), rank=(), judges="a")
    owner, judge = tab(page), tab(page, link="a")
    assert [ending(owner), ending(judge)] == [
        "Add a factor to begin",
        "There is nothing to judge yet",
    ]
    owner.call("study/factor", name="size", kind="rank")
    owner.call("study/pause", name="size", paused=True)
    assert [ending(owner), ending(judge)] == ["Every factor is paused", "The study is paused"]
    owner.call("study/pause", name="size", paused=False)
    assert len(judge.finish("exclude_left")) == 2
    assert [ending(owner), ending(judge)] == ["Too few images are left to compare"] * 2
    assert [owner.state["ending"]["view"], judge.state["ending"]["view"]] == ["review", "history"]
    page.close()
    page = serve(images=tmp_path / "three", rank=())
    owner, judge = tab(page), tab(page, link="a")
    judge.call("remove", id=judge.call("history")["answers"][0]["id"])
    owner.call("restore", image=int(owner.read("absent")["left_out"][0]["id"]))
    assert len(owner.finish()) == 3
    assert ending(owner) == "You have judged every pair"


def test_a_file_that_excel_holds_is_named_and_the_answer_can_be_sent_again(
    serve, tab, out, monkeypatch
):
    judge, opening = tab(serve()), Path.open

    def locked(path, mode="r", **how):
        if path == out and "r" not in mode:
            raise PermissionError(13, "Permission denied")
        return opening(path, mode, **how)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", locked)
        refusal = judge.post("answer", id=judge.question["id"], answer="left")
    assert (refusal.status_code, "open in Excel" in refusal.text) == (503, True)
    assert [judge.answer("left")["id"]] == ids(out)


def test_the_table_of_judges(serve, tab, out):
    rows = [(1, 2, "less", "a", 1), (2, 1, "greater", "a", 2), (3, 4, "equal", "a", 9)]
    rows += [(2, 1, "greater", "b", 4), (4, 3, "less", "b", ""), (1, 2, "greater", "c", "")]
    rows += [(i, 0, "greater", "c", "") for i in range(1, 12)]
    cells = ((f"images/{a}.png", f"images/{b}.png", *x, "size", "random") for a, b, *x in rows)
    files.write_csv(out, ("a", "b", "relation", "judge", "seconds", "factor", "asked"), cells)
    a, b, c, d = tab(serve(judges="d", quota=20)).read("study")["judges"]
    assert [x["progress"] for x in (a, d)] == [
        [{"factor": "size", "done": n, "quota": 20}] for n in (3, 0)
    ]
    assert [x["seconds"] for x in (a, b, c)] == [2, 4, None]
    assert [x["self"]["value"] for x in (a, b)] == [1, None]
    assert [(x["others"]["value"], x["others"]["count"]) for x in (a, b, c)] == [
        (0.25, 2),
        (0.25, 2),
        (0, 1),
    ]
    assert [x["first"]["biased"] for x in (a, b, c, d)] == [False, False, True, False]
    assert [bool(x["key"]) for x in (a, d)] == [False, True]


def test_a_fair_judge_is_seldom_said_to_favour_a_side():
    rng = np.random.default_rng(0)

    def flagged(first):
        said = rng.choice([GREATER, LESS, EQUAL], 200, p=[0.9 * first, 0.9 * (1 - first), 0.1])
        return team.side_bias(Judgements.of(np.zeros((200, 2)), said, asked="random"))["biased"]

    assert np.mean([flagged(0.5) for _ in range(400)]) <= 0.02
    assert np.mean([flagged(0.65) for _ in range(50)]) > 0.8


def test_pairs_between_groups_are_random_and_marked(serve, tab, tmp_path, out):
    table = tmp_path / "images.csv"
    cells = ((f"images/{i}.png", "ns"[i % 2], i % 3) for i in range(12))
    files.write_csv(table, ("image", "site", "camera"), cells)
    with pytest.raises(UserError, match="Did you mean 'site'"):
        serve(table=table, between="sight")
    asked = tab(serve(table=table, between="Site", within="camera", overlap=0.5)).finish()
    pairs = [discs.numbers(question) for question in asked]
    assert len(set(map(frozenset, pairs))) == len(pairs) == 12
    assert all((a - b) % 2 and not (a - b) % 3 for a, b in pairs)
    assert {a % 2 for a, _ in pairs} == {0, 1}  # Either group may be on the left.
    assert {row["asked"] for row in discs.rows(out)} == {"random between=site within=camera"}
