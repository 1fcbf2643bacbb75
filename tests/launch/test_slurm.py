import shlex

import pytest

SUBMIT = ("slurm.sh", "--workdir=my run", "--nodes=2")
CONFIG = ("--", "--config=rank")


def test_each_gpu_gets_a_task_with_the_users_arguments(cluster, awkward):
    cluster.run(*SUBMIT, "--gpus_per_node=2", "--sbatch=--comment=a b", "--", *awkward)
    for host in range(4):
        assert cluster.records(f"host{host}") == [[*awkward, "--workdir=my run", "--distributed"]]
    assert {"--comment=a b", "--gpus-per-node=2"} <= set(cluster.records("calls")[0])
    assert {"srun", "--kill-on-bad-exit=0", "--wait=0"} <= set(cluster.records("calls")[1])
    assert (cluster.folder / "my run/scores.json").exists()
    assert not (cluster.folder / "made").exists()


@pytest.mark.parametrize(
    ("endings", "starts", "status"),
    [
        ([[143, 143], [75, "killed"]], 3, 0),  # The time limit, then a dead task.
        ([[75, 75]] * 4, 3, 75),
        ([[1, 1]], 1, 1),
        ([["cancelled", 143]], 1, 143),
    ],
)
def test_the_job_requeues_only_when_that_can_help(cluster, endings, starts, status):
    cluster.script(*endings)
    cluster.run(*SUBMIT, "--requeues=2", *CONFIG, status=status)
    assert len(cluster.records("host1")) == starts


def test_a_dry_run_prints_the_command_that_a_real_one_runs(cluster, awkward):
    printed = cluster.run(*SUBMIT, "--dry_run", "--", *awkward)
    assert not cluster.records("calls")
    cluster.run(*SUBMIT, "--", *awkward)
    assert shlex.split(printed) == cluster.records("calls")[0]


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--nodes=0", "at least 1"), ("--nodes=two", "whole number"), ("--python=absent", "--python")],
)
def test_mistakes_are_found_before_submitting(cluster, flag, message):
    assert message in cluster.run(*SUBMIT, flag, *CONFIG, status=1)
    assert not cluster.records("calls")
