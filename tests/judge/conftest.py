import contextlib
import itertools

import pytest
import requests

from tests.judge import discs
from weak_disentangle.judge.serving import judge_images


class Client:
    """One tab, without a browser."""

    numbers = itertools.count()

    def __init__(self, page, judge="", factor=""):
        self.address, self.http = page.address, requests.Session()
        self.http.trust_env = False  # No proxy.
        self.visitor = {"tab": str(next(self.numbers)), "judge": judge, "factor": factor}
        self.state = self.call("questions")

    def get(self, path, **how):
        return self.http.get(self.address + path, **how)

    def post(self, path, headers=None, **fields):
        body = self.visitor | fields
        return self.http.post(f"{self.address}api/{path}", json=body, headers=headers)

    def call(self, path, **fields):
        response = self.post(path, **fields)
        assert response.ok, response.text
        return response.json()

    @property
    def question(self):
        return next(iter(self.state["questions"]), None)

    def answer(self, given=None):
        question = self.question
        self.state = self.call(
            "answer", question=question["id"], answer=given or discs.truth(question)
        )
        return question

    def undo(self):
        self.state = self.call("undo", row=self.state["undo"])

    def wait_for_features(self):
        def done():
            features = self.call("questions")["features"]
            return features["fault"] or features["done"] == features["total"]

        discs.wait_for(done)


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
