import contextlib
import itertools

import pytest
import requests

from tests.judge import discs
from weak_disentangle.judge import store
from weak_disentangle.judge.serving import judge_images


class Client:
    """One tab, without a browser: on the owner's link, or on the `link` of the judge so named."""

    numbers = itertools.count()

    def __init__(self, page, judge="", factor="", link=None, tab=None):
        self.address, self.http = page.links[link] if link else page.address, requests.Session()
        self.http.trust_env = False  # No proxy.
        self.visitor = {"tab": tab or str(next(self.numbers)), "judge": judge, "factor": factor}
        self.refresh()

    def get(self, path, **how):
        return self.http.get(self.address + path, **how)

    def read(self, path):
        response = self.get(f"api/{path}")
        assert response.ok, response.text
        return response.json()

    def post(self, path, headers=None, **fields):
        body = self.visitor | fields
        return self.http.post(f"{self.address}api/{path}", json=body, headers=headers)

    def call(self, path, **fields):
        response = self.post(path, **fields)
        assert response.ok, response.text
        return response.json()

    def refresh(self):
        self.state = self.call("questions")
        return self.state

    @property
    def question(self):
        return next(iter(self.state["questions"]), None)

    def answer(self, given=None, **more):
        question = self.question
        given = given or discs.truth(question)
        self.state = self.call("answer", id=question["id"], answer=given, **more)
        return question

    def finish(self, given="left"):
        """Answers until no question is left, and returns them all."""
        self.refresh()
        return [self.answer(given) for _ in iter(lambda: bool(self.question), False)]

    def undo(self):
        self.state = self.call("undo", id=self.state["undo"])

    def wait_for_features(self):
        def done():
            features = self.call("questions")["owner"]["features"]
            return features["fault"] or features["done"] == features["total"]

        discs.wait_for(done)


@pytest.fixture(autouse=True)
def no_long_waits(monkeypatch):
    monkeypatch.setattr(store, "STILL", 0.01)


@pytest.fixture
def folder(tmp_path):
    return discs.numbered(tmp_path / "images", 12)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "pairs.csv"


@pytest.fixture
def serve(folder, out):
    """Starts a server on a free port of the loopback address."""
    usual = {"images": folder, "out": out, "rank": "size", "judge": "judge_1", "backbone": "pixels"}
    with contextlib.ExitStack() as running:
        yield lambda **given: running.enter_context(
            judge_images(**usual | {"port": 0, "browser": False, "seed": 0} | given)
        )


@pytest.fixture
def tab():
    return Client
