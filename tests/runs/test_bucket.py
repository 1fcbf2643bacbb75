"""A gs:// run folder, against an in-memory stand-in for the bucket."""

import time
from pathlib import PurePosixPath

import numpy as np
import pytest
import tiny
from etils.epath import backend
from fsspec.implementations.memory import MemoryFileSystem

import weak_disentangle as wd
from weak_disentangle import files
from weak_disentangle.engine.hosts import Heartbeat, wait_until_silent
from weak_disentangle.runs.folder import RunFolder


class Bucket(MemoryFileSystem):
    protocol = "gs"

    @classmethod
    def _strip_protocol(cls, path):
        return "/" + str(path).removeprefix("gs://").strip("/")

    def ls(self, path, detail=True, **kwargs):
        found = [{**one, "name": one["name"].lstrip("/")} for one in super().ls(path, True)]
        return found if detail else [one["name"] for one in found]

    def glob(self, path, **kwargs):
        folder, _, pattern = path.rpartition("/")
        names = self.ls(folder, detail=False) if self.exists(folder) else []
        return [name for name in names if PurePosixPath(name).match(pattern)]

    def mv(self, *args, **kwargs):
        raise AssertionError("a bucket has no atomic rename")


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setattr(backend._FileSystemSpecBackend, "fs", lambda self, path: Bucket())
    monkeypatch.setenv("EPATH_USE_TF", "0")
    yield "gs://bucket/run"
    Bucket.store.clear()
    del Bucket.pseudo_dirs[1:]


def test_a_run_trains_resumes_and_loads_in_a_bucket(bucket, tmp_path):
    tiny.cheap(bucket, steps=10)
    tiny.cheap(bucket, steps=30)
    assert wd.load(bucket).model().checkpoints.steps() == [30, 20]
    assert (
        tiny.weights(wd.load(bucket).model())
        == tiny.weights(tiny.cheap(tmp_path, steps=30).model())
    ).all()
    assert files.read_json(f"{bucket}/scores.json")["models"] == tiny.scores(tmp_path)
    assert "data:image/png" in wd.load(bucket).report().path.read_text()


def test_a_fit_in_a_bucket_is_replaced_with_no_renaming(bucket, tmp_path):
    def fit(seed):
        images = np.random.default_rng(seed).integers(256, size=(6, 7, 8, 8, 1), dtype=np.uint8)
        np.savez(tmp_path / "a.npz", images=images)
        fields = {"method": "probe", "data": tmp_path / "a.npz", "supervision.budget": 40}
        tiny.train(bucket, "rank:factor=0", **fields)
        return tiny.weights(wd.load(bucket).model())

    assert not np.array_equal(fit(0), fit(1))
    assert not [name for name in Bucket.store if ".refit" in name]


def test_a_live_lease_is_refused_and_a_dead_one_lapses(bucket):
    folder = RunFolder(bucket).path
    with Heartbeat(folder, 0, 1, timeout=3).beating(), pytest.raises(wd.UserError, match="in use"):
        wait_until_silent(folder)
    dead = {"state": "running", "time": time.time(), "timeout": 1, "machine": "gone", "pid": 1}
    files.write_json(folder / "hosts/0.json", dead)
    wait_until_silent(folder)
    assert not (folder / "hosts/0.json").exists()
