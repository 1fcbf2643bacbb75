import errno
import shutil
import subprocess
import sys

import numpy as np
import pytest

from weak_disentangle.datasets import arrays, source
from weak_disentangle.datasets.load import load_dataset
from weak_disentangle.errors import UserError
from weak_disentangle.io import cache

IMAGES = np.random.default_rng(0).integers(256, size=(2, 3, 8, 8, 3), dtype=np.uint8)


@pytest.fixture
def path(tmp_path):
    np.savez(tmp_path / "a.npz", images=IMAGES)
    return str(tmp_path / "a.npz")


def entries():
    return [each for each in cache.folder().iterdir() if each.is_dir()]


def test_reopening_maps_the_cache_and_does_not_read_the_file(path, monkeypatch):
    first = load_dataset(path)
    monkeypatch.setattr(arrays, "read_array_file", None)
    again = load_dataset(path)
    assert isinstance(again.images.stored, np.memmap) and again.fingerprint == first.fingerprint


def test_the_fingerprint_follows_content_and_not_path(path, tmp_path):
    first = load_dataset(path)
    assert load_dataset(shutil.copy(path, str(tmp_path / "b.npz"))).fingerprint == first.fingerprint
    np.savez(path, images=IMAGES[::-1])
    changed = load_dataset(path)
    assert changed.fingerprint != first.fingerprint
    assert np.array_equal(changed.images.stored[0], IMAGES[1, 0])
    assert len(entries()) == 2  # The old a.npz has been dropped.
    assert load_dataset(path, held_out=0.5).fingerprint != changed.fingerprint


@pytest.mark.parametrize("name", ["images.npy", "factors.npy", "dataset.json"])
@pytest.mark.parametrize("keep", [0, 150])
def test_a_damaged_entry_is_made_again(path, name, keep):
    fingerprint = load_dataset(path).fingerprint
    damaged = entries()[0] / name
    damaged.write_bytes(damaged.read_bytes()[:keep])
    dataset = load_dataset(path)
    assert dataset.fingerprint == fingerprint and dataset.sizes == (2, 3)
    assert np.array_equal(dataset.images.stored[-1], IMAGES[-1, -1])


def test_a_full_disk_leaves_nothing_behind(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(source.os, "fsync", full)
    with pytest.raises(UserError, match=r"No space left.*WEAK_DISENTANGLE_CACHE"):
        load_dataset(path)
    assert not entries()


BUILD = """
import os, sys, time
from weak_disentangle.io import cache

def build(entry):
    (entry / "value").write_text("half")
    if sys.argv[2] == "die":
        os._exit(9)
    time.sleep(1)
    (entry / "value").write_text(str(os.getpid()))

print(cache.cached([sys.argv[1]], None, build, lambda entry: (entry / "value").read_text()))
"""


def test_racing_processes_build_once_even_after_one_was_killed(path):
    assert subprocess.run([sys.executable, "-c", BUILD, path, "die"]).returncode == 9
    command = [sys.executable, "-c", BUILD, path, "live"]
    racers = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    (builder,) = {int(racer.communicate()[0]) for racer in racers}
    assert builder in [racer.pid for racer in racers] and len(entries()) == 1
