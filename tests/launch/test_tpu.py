import os
import shlex
import signal

import pytest

TPU = ("--name=pod", "--zone=z", "--poll=0")
RUN = (*TPU, "--workdir=gs://bucket/run")
SWEEP = ("tpu_sweep.sh", *RUN, "--type=v5litepod-16", "--out=my results")
TRAIN = ("tpu_run.sh", "train", *RUN)
CONFIG = ("--", "--config=rank")


@pytest.fixture
def ready(cluster):
    cluster.run("tpu_provision.sh", "create", *TPU, "--type=v4-16")
    cluster.run("tpu_run.sh", "setup", *TPU)
    return cluster


def verbs(cluster):
    calls = [call[3] for call in cluster.records("calls") if call[0] == "compute"]
    return [verb for verb in calls if verb in ("create", "delete")]


def test_a_sweep_runs_the_users_arguments_on_every_worker_and_cleans_up(cluster, awkward):
    output = cluster.run(*SWEEP, "--project=mine", "--", *awkward)
    expected = [[*awkward, "--workdir=gs://bucket/run", "--distributed"]]
    assert cluster.records("host0") == cluster.records("host1") == expected
    assert "host 0 is training" in output and "host 1 is training" in output
    assert sorted(os.listdir(cluster.folder / "my results")) == [
        *("checkpoint", "scores.csv", "scores.json")
    ]
    assert all("--project=mine" in c for c in cluster.records("calls") if c[0] == "compute")
    assert not cluster.has_tpu


@pytest.mark.parametrize("queued", [(), ("--queued", "--valid_for=6h")])
def test_a_preempted_tpu_is_replaced_and_training_resumes(cluster, queued):
    cluster.script([75, "preempted"])
    cluster.run(*SWEEP, "--spot", "--scores_only", "--retries=1", *queued, *CONFIG)
    assert verbs(cluster) == ["create", "delete", "create", "delete"]
    create = next(call for call in cluster.records("calls") if "create" in call)
    assert "--spot" in create and ("--valid-until-duration=6h" in create) == bool(queued)
    assert sorted(os.listdir(cluster.folder / "my results")) == ["scores.csv", "scores.json"]
    assert (cluster.folder / "my results/scores.json").read_text() == "attempt 1"


def test_a_mistake_on_one_worker_is_not_retried_and_stops_the_bill(cluster):
    cluster.script([75, 1])
    assert "would fail again" in cluster.run(*SWEEP, *CONFIG, status=1)
    assert len(cluster.records("host0")) == 1 and not cluster.has_tpu


def test_a_failed_install_stops_the_bill(cluster):
    cluster.fail("install")
    assert "Setup failed" in cluster.run(*SWEEP, *CONFIG, status=1)
    assert verbs(cluster) == ["create", "delete"]


def test_a_sweep_leaves_alone_a_tpu_that_it_did_not_create(ready):
    assert "--adopt" in ready.run(*SWEEP, *CONFIG, status=1)
    assert "billed" in ready.run(*SWEEP, "--adopt", "--keep", *CONFIG)
    assert verbs(ready) == ["create"] and len(ready.records("host1")) == 1


def test_a_dead_worker_is_retried_up_to_the_limit(ready):
    ready.script([75, "killed"], [143, 75], [75, 75])
    assert "Giving up" in ready.run(*TRAIN, "--retries=1", *CONFIG, status=75)
    assert len(ready.records("host0")) == 2
    ready.run(*TRAIN, "--retries=1", *CONFIG)
    assert len(ready.records("host0")) == 4


def test_a_failed_start_is_not_mistaken_for_the_last_success(ready):
    ready.run(*TRAIN, *CONFIG)
    ready.fail("start")
    ready.fail("follow", times=2)
    ready.run(*TRAIN, *CONFIG)
    assert len(ready.records("host0")) == 2


def test_training_outlives_the_launcher_and_is_not_disturbed(ready):
    ready.script(["wait", "wait"])
    launcher = ready.start(*TRAIN, *CONFIG)
    ready.wait_for_training()
    os.killpg(launcher.pid, signal.SIGTERM)
    assert "Training goes on" in launcher.communicate()[0]

    assert "other arguments" in ready.run(*SWEEP, "--adopt", "--", "--config=share", status=3)
    assert ready.has_tpu

    watcher = ready.start(*TRAIN, *CONFIG)
    assert "is training" in watcher.stdout.readline()
    (ready.folder / "finish").touch()
    watcher.communicate()
    assert watcher.returncode == 0 and len(ready.records("host0")) == 1


def test_stop_ends_training_without_a_restart(ready):
    ready.script(["wait", "wait"])
    launcher = ready.start(*TRAIN, *CONFIG)
    ready.wait_for_training()
    ready.run("tpu_run.sh", "stop", *TPU)
    assert "was stopped" in launcher.communicate()[0]
    assert launcher.returncode == 130 and len(ready.records("host1")) == 1


def test_setup_copies_data_and_keeps_the_environment(ready):
    (ready.folder / "-my data").mkdir()
    (ready.folder / "-my data/pairs.csv").write_text("a,b")
    ready.run("tpu_run.sh", "setup", *TPU, "--copy=-my data/", "--extras=tpu,test")
    for home in (ready.folder / "workers").iterdir():
        assert (home / "weak_disentangle_worker/source/-my data/pairs.csv").read_text() == "a,b"
        installs = (home / "installs").read_text().splitlines()
        assert [line.split()[0] for line in installs] == ["-m", "venv", "pip", "pip"]
        assert installs[-1].endswith("./source[tpu,test]")


def test_a_run_folder_on_the_workers_is_fetched(ready):
    workdir = f"--workdir={ready.folder}/it's a run"
    assert "all workers share" in ready.run("tpu_run.sh", "train", *TPU, workdir, *CONFIG)
    ready.run("tpu_run.sh", "fetch", *TPU, workdir, "--out=here")
    assert (ready.folder / "here/checkpoint").read_text() == "attempt 0"


@pytest.mark.parametrize(
    ("fault", "flags", "message", "done"),
    [
        ("login", [], "Reauthentication", []),
        ("create", [], "--queued waits", ["create"]),
        ("queue", ["--queued"], "never became ready", ["create"]),
    ],
)
def test_provisioning_reports_why_it_failed(cluster, fault, flags, message, done):
    cluster.fail(fault)
    output = cluster.run("tpu_provision.sh", "create", *TPU, "--type=v6e-8", *flags, status=1)
    assert message in output and verbs(cluster) == done


def test_a_dry_run_prints_commands_that_read_back_and_runs_none(cluster, awkward):
    (cluster.bin / "gcloud").unlink()
    words = shlex.split(cluster.run(*SWEEP, "--queued", "--dry_run", "--", *awkward))
    (start,) = (word for word in words if word.startswith("--command=") and " start " in word)
    assert shlex.split(start)[4:-2] == awkward
    assert {"create", "--runtime-version=v2-alpha-tpuv5-lite", "delete", "rsync"} <= set(words)
    assert not (cluster.folder / "my results").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "after --"),
        (["--config=rank"], "Unknown option '--config'"),
        (["--type", "v4-8"], "--type=VALUE"),
        (["--spot=false"], "takes no value"),
        (["--type=v9-8", *CONFIG], "give --version"),
        (["--name=My Pod", *CONFIG], "lower-case"),
        (["--workdir=/tmp/run", *CONFIG], "gs://"),
        (["--retries=many", *CONFIG], "whole number"),
        (["--copy=absent", *CONFIG], "no file or folder"),
        (["--valid_for=1h", *CONFIG], "needs --queued"),
        ([*CONFIG, "--workdir=x"], "before the --"),
    ],
)
def test_mistakes_are_found_before_anything_is_created(cluster, arguments, message):
    assert message in cluster.run(*SWEEP, *arguments, status=1)
    assert not cluster.records("calls")


@pytest.mark.parametrize(
    ("program", "listing"),
    [("ssh-keygen", None), ("ssh-add", None), ("ssh-add", "256 SHA256:other me@here (ED25519)")],
    ids=["no key", "no agent", "another key"],
)
def test_a_key_missing_from_the_agent_is_found_before_anything_is_billed(cluster, program, listing):
    (cluster.folder / program).unlink()
    if listing:
        (cluster.folder / program).write_text(listing)
    assert "ssh-add ~/.ssh/google_compute_engine" in cluster.run(*SWEEP, *CONFIG, status=1)
    assert not cluster.records("calls")


def test_only_several_workers_need_the_agent(cluster):
    (cluster.folder / "ssh-add").unlink()
    create = "tpu_provision.sh", "create", *TPU
    assert "ssh-agent" not in cluster.run(*create, "--type=v5litepod-8")
    assert "ssh-agent" in cluster.run(*create, "--type=v5litepod-16")
