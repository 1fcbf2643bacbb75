"""A run small enough for tests. Tests keep to these shapes, to share compiled programs."""

import errno
import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np

import weak_disentangle as wd
from weak_disentangle import files
from weak_disentangle.methods.registry import METHODS, load_plugin

ROOT = Path(__file__).resolve().parents[1]
PLUGIN = ROOT / "tests/cheap_method.py"
CONFIG = "rank:factor=3"
TINY = {"image_size": 8, "batch_size": 8, "steps": 20, "checkpoint_every": 10, "log_every": 5}


def train(workdir, config=CONFIG, **overrides):
    return wd.train(config, TINY | overrides, workdir=workdir, quiet=True)


def arguments(workdir, config=CONFIG, **overrides):
    flags = [f"--config.{name}={value}" for name, value in (TINY | overrides).items()]
    return [f"--config={config}", *([f"--workdir={workdir}"] if workdir else []), *flags]


def cheap(workdir, **overrides):
    """A run of a second or so, for tests that are about folders and not about learning."""
    return train(workdir, "rank:factor=0", **_cheap_fields() | overrides)


def cheap_arguments(workdir, **overrides):
    return [
        f"--plugin={PLUGIN}",
        *arguments(workdir, "rank:factor=0", **_cheap_fields() | overrides),
    ]


def _cheap_fields():
    if "cheap" not in METHODS:
        load_plugin(str(PLUGIN))
    if not (data := files.cache_dir() / "cheap.npz").exists():
        images = np.random.default_rng(0).integers(256, size=(6, 7, 8, 8, 1), dtype=np.uint8)
        np.savez(content := io.BytesIO(), images=images)
        files.write_bytes(data, content.getvalue())
    return {"method": "cheap", "data": str(data)}


def start(*args, script="main.py", **env):
    return subprocess.Popen(
        [sys.executable, str(ROOT / script), *map(str, args)],
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    out, err = process.communicate(timeout=600)
    assert process.returncode == status, err
    assert "Traceback" not in err
    return out, err


def wait_for(process, folder, pattern, count=1):
    deadline = time.monotonic() + 600
    while len(list(Path(folder).glob(pattern))) < count:
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline, f"{pattern} never appeared"
        time.sleep(0.005)


def scores(workdir):
    return json.loads((Path(workdir) / "scores.json").read_text())["models"]


def weights(model):
    """Every parameter and buffer, without Adam's moments."""
    leaves = jax.tree.leaves_with_path(model.state)
    kept = [x for path, x in leaves if "moments" not in jax.tree_util.keystr(path)]
    return np.concatenate([np.ravel(x) for x in kept])


def assert_alike(model, other):
    """Equal up to rounding. Adam magnifies the rounding of a gradient near 0, hence a quantile."""
    difference = np.abs(weights(model) - weights(other))
    assert model.step == other.step
    assert np.quantile(difference, 0.99) < 1e-5
    assert difference.mean() < 1e-5


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def fill_disk(monkeypatch, is_refused):
    """From now on, writing a file fails if `is_refused(path)`."""
    write = files.write_bytes

    def write_or_fail(path, content, **how):
        if is_refused(Path(path)):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, content, **how)

    monkeypatch.setattr(files, "write_bytes", write_or_fail)
