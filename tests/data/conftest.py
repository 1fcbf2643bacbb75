"""Each test gets an empty cache, and may download from the loopback interface only."""

import pooch
import pytest


@pytest.fixture(autouse=True)
def _isolated(tmp_path_factory, monkeypatch):
    retrieve = pooch.retrieve

    def loopback_only(url, *args, **options):
        if not url.startswith("http://127.0.0.1:"):
            pytest.fail(f"a test tried to download {url}")
        return retrieve(url, *args, **options)

    monkeypatch.setattr(pooch, "retrieve", loopback_only)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("WEAK_DISENTANGLE_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path_factory.mktemp("tfds")))
