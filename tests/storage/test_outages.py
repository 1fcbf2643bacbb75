"""Errors that pass, from an in-memory bucket and a stand-in for a device."""

import errno
import os
import sys
import time

import jax
import numpy as np
import pytest
from etils.epath import backend, gpath
from fsspec.implementations.memory import MemoryFileSystem

from weak_disentangle import files, storage
from weak_disentangle.engine.hosts import Heartbeat
from weak_disentangle.runs.checkpoints import Checkpoints


class HttpError(Exception):
    """Like gcsfs's, which is no OSError."""

    def __init__(self, code):
        super().__init__(f"Backend Error, {code}")
        self.code = code


@pytest.fixture
def faults(monkeypatch):
    """The errors that the next requests to the bucket meet. None lets one through."""
    waiting = []

    class Bucket(MemoryFileSystem):
        cachable = False

        @classmethod
        def _strip_protocol(cls, path):
            return "/" + str(path).removeprefix("gs://").strip("/")

    def connect(self, path):
        if waiting and (error := waiting.pop(0)):
            raise error
        return Bucket()

    monkeypatch.setattr(backend._FileSystemSpecBackend, "fs", connect)
    monkeypatch.setattr(storage, "WAITS", (0, 0, 0))
    monkeypatch.setenv("EPATH_USE_TF", "0")
    yield waiting
    Bucket.store.clear()
    del Bucket.pseudo_dirs[1:]


def test_a_checkpoint_is_saved_and_read_through_short_outages(faults):
    checkpoints = Checkpoints(storage.path("gs://bucket/run") / "member")
    faults += [HttpError(503), HttpError(429), TimeoutError(), None] * 500
    checkpoints.save(7, {"w": np.arange(3.0)})
    assert checkpoints.newest() == 7
    assert checkpoints.restore()[1]["w"].tolist() == [0, 1, 2]
    assert 0 < len(faults) < 2000


def test_a_long_outage_ends_in_status_75_and_passes_for_no_damage(faults):
    checkpoints = Checkpoints(storage.path("gs://bucket/run"))
    checkpoints.save(7, {"w": np.ones(1)})
    faults += [HttpError(503)] * 100
    for action in (
        checkpoints.newest,
        lambda: checkpoints.save(8, {"w": np.ones(1)}),
        lambda: files.read_derived("gs://bucket/run/result.json"),
        lambda: files.write_json("gs://bucket/run/result.json", {}),
    ):
        with pytest.raises(storage.Outage, match=r"503.*run the command again") as raised:
            action()
        assert raised.value.exit_status == 75
    faults.clear()
    assert checkpoints.newest() == 7


@pytest.mark.parametrize(
    ("error", "message"), [(HttpError(401), "refused"), (ImportError(), r"\[gcs\]")]
)
def test_a_mistake_is_a_plain_error_and_is_not_tried_again(faults, error, message):
    faults += [error, error]
    with pytest.raises(OSError, match=message) as raised:
        storage.path("gs://bucket/run").exists()
    assert len(faults) == 1 and not isinstance(raised.value, storage.Outage)


def test_a_heartbeat_outlives_an_outage(faults):
    folder = storage.path("gs://bucket/run")
    with Heartbeat(folder, 0, 1, timeout=0.12).beating():
        faults += [HttpError(503)] * 20
        deadline = time.monotonic() + 30
        while faults and time.monotonic() < deadline:  # Only the heartbeat's thread takes them.
            time.sleep(0.01)
        assert not faults


def test_a_bucket_is_not_left_to_tensorflow(faults, monkeypatch, tmp_path):
    (tmp_path / "tensorflow.py").write_text("raise AssertionError('TensorFlow was imported')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "tensorflow", raising=False)
    monkeypatch.setattr(gpath, "_is_zonal_gcs_bucket", lambda name: False, raising=False)
    monkeypatch.delenv("EPATH_USE_TF")
    storage.path(tmp_path)
    assert "EPATH_USE_TF" not in os.environ
    assert not storage.path("gs://bucket/run").exists()


@pytest.mark.parametrize(
    ("error", "passing"),
    [
        (jax.errors.JaxRuntimeError("UNAVAILABLE: TPU is unhealthy"), True),
        (RuntimeError("Unable to initialize backend 'tpu': ABORTED: already in use"), True),
        (OSError(errno.ESTALE, "Stale file handle"), True),
        (jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory"), False),
        (jax.errors.JaxRuntimeError("INVALID_ARGUMENT: bad shape"), False),
        (OSError(errno.ENOSPC, "No space left on device"), False),
        (BrokenPipeError(), False),
    ],
)
def test_only_errors_that_may_pass_are_tried_again(faults, error, passing):
    tries = []

    @storage.retried
    def fail():
        tries.append(1)
        raise error

    with pytest.raises(storage.Outage if passing else type(error)):
        fail()
    assert len(tries) == (4 if passing else 1)


def test_gcsfs_says_which_of_its_own_errors_pass():
    retry = pytest.importorskip("gcsfs.retry", reason="gcsfs comes with the gcs extra")
    assert storage.is_passing(retry.HttpError({"code": 503}))
    assert storage.is_passing(retry.ChecksumError())
    assert not storage.is_passing(retry.HttpError({"code": 400}))
