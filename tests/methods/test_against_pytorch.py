"""Two whole steps, optimiser included, against the benchmark's independent PyTorch model."""

import importlib

import pytest
import tiny

import weak_disentangle as wd
from weak_disentangle.training.job import Job


@pytest.mark.slow
@pytest.mark.parametrize("config", ["label:factor=3", "change:factor=all", "rank:factor=1/3"])
def test_losses_equal_pytorchs(config, monkeypatch):
    pytest.importorskip("torch", reason="PyTorch comes with the benchmark extra")
    monkeypatch.syspath_prepend(tiny.ROOT / "benchmarks")
    fields = {"preset": "standard", "image_size": 16, "batch_size": 16, "model.extra_dense": True}
    job = Job.prepare(wd.load_config(config, fields))
    assert importlib.import_module("step_cell").check(job) < 1e-3
