"""Keeps every test on the CPU, off the network and out of the user's cache."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["NO_GCE_CHECK"] = "true"
os.environ["JAX_NUM_CPU_DEVICES"] = "1"
if "PYTEST_XDIST_WORKER" not in os.environ:  # Workers share the cache of compiled programs.
    _CACHE = tempfile.TemporaryDirectory(prefix="weak_disentangle_tests_")
    os.environ["WEAK_DISENTANGLE_CACHE"] = _CACHE.name

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_configure(config):
    if config.option.markexpr == "not slow":  # These tests spend far longer compiling than running.
        os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a trained model go to one worker, which then trains it once."""
    for item in items:
        group = "direct" if item.path.parent.name == "direct" else item.path.stem
        item.add_marker(
            pytest.mark.xdist_group("gan" if "gan_folder" in item.fixturenames else group)
        )


@pytest.fixture(scope="module", autouse=True)
def room_to_compile():
    """Training does this for itself, but many tests compile without it."""
    if runtime := sys.modules.get("weak_disentangle.engine.runtime"):
        runtime.make_room_to_compile()


@pytest.fixture(scope="session")
def shared():
    """The folder of real samples and reference values, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the real data samples, which do not ship with the project")
    return folder


@pytest.fixture(scope="session")
def gan_folder(tmp_path_factory):
    """The folder of a finished `tiny.train`. Copy it before changing it.

    Its name would match nothing if it were taken for a pattern, or for two folders.
    """
    import tiny  # It imports JAX, which many tests do without.

    folder = tmp_path_factory.mktemp("gan") / ("Study [2024]" + "*\\x" * (os.name == "posix"))
    tiny.train(folder)
    return folder


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    found = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if not (path := next(found, None)):
        pytest.skip("needs chromium on PATH")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=flags)
