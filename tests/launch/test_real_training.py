import json
import socket

import pytest


@pytest.mark.slow
def test_two_workers_train_two_seeds_with_the_real_program(cluster):
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("JAX's CPU collectives listen on the host's name, which is not loopback here")
    cluster.use_real_project()
    tpu, workdir = ("--name=pod", "--zone=z", "--poll=0"), f"--workdir={cluster.folder}/run"
    training = ("--config=configs/rank.py:factor=3", "--config.steps=20", "--config.seeds=2")
    cluster.run("tpu_provision.sh", "create", *tpu, "--type=v4-16")
    try:
        cluster.run("tpu_run.sh", "setup", *tpu)
        cluster.run("tpu_run.sh", "train", *tpu, workdir, "--retries=0", "--", *training)
        cluster.run("tpu_run.sh", "fetch", *tpu, workdir, "--out=results", "--scores_only")
    finally:
        cluster.run("tpu_provision.sh", "delete", *tpu)
    models = json.loads((cluster.folder / "results/scores.json").read_text())["models"]
    found = sorted((model["seed"], model["status"], model["step"]) for model in models)
    assert found == [(0, "finished", 20), (1, "finished", 20)]
