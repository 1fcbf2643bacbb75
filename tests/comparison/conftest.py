"""Run folders and saved scores with hand-made numbers. Nothing here imports JAX."""

import json

import pytest

from weak_disentangle.scores.protocol import Protocol
from weak_disentangle.scores.score import score

FACTORS = ["size", "hue"]


def scored(mig, consistency=(0.9, 0.5), **more):
    return {
        "consistency": [score(value) for value in consistency],
        "restrictiveness": [score(None), score(None)],
        "metrics": {"mig": score(mig)},
        "owners": [0, 1],
        "protocol": Protocol().record(),
    } | more


@pytest.fixture
def run(tmp_path):
    def write(name, members, data="scene", **config):
        """`members` are (fields, result). A result is a MIG, a dict, "diverged" or "waiting"."""
        folder, roster = tmp_path / name, []
        config = {"preset": "quick", "method": "gan", "steps": 100, "image_size": 16} | config
        for n, (own, result) in enumerate(members):
            fields = {"method": config["method"], "seed": n, "model.width": 1} | own
            sets = {"label": [], "share": [], "change": [], "rank": [[0]]}
            settings = {key: value for key, value in own.items() if key != "seed"}
            member = {"id": f"m{n}", "settings": settings, "fields": fields, "supervision": sets}
            roster.append(member | {"task": {"owners": [0, 1], "oracle": True}})
            (folder / f"members/m{n}").mkdir(parents=True)
            if result == "waiting":
                continue
            if result == "diverged":
                saved = {"status": "diverged", "step": 7}
            else:
                found = scored(**result) if isinstance(result, dict) else scored(result)
                saved = {"status": "finished", "step": config["steps"]} | found
            (folder / f"members/m{n}/result.json").write_text(json.dumps(saved))
        about = {"name": data.rpartition("/")[2], "fingerprint": data, "sources": {"data": data}}
        about |= {"factor_names": FACTORS, "sizes": [3, 3], "images": 9, "nuisance": False}
        about |= {"image_shape": [config["image_size"]] * 2 + [3], "preprocessing": {}}
        record = {"format": 1, "name": "rank", "config": config, "data": about, "versions": []}
        (folder / "run.json").write_text(json.dumps(record | {"members": roster}))
        return folder

    return write


@pytest.fixture
def seeds(run):
    """A run of one setting, with a seed for each result."""
    return lambda name, results, **how: run(name, [({}, result) for result in results], **how)


@pytest.fixture
def encoder():
    """What `score_encoder` returns."""
    return lambda mig, **more: {"factors": FACTORS, **scored(mig, **more)}
