"""Real processes, really killed."""

import signal

import pytest
import tiny

import weak_disentangle as wd

KILLER = """
import os, pathlib, signal
replace = pathlib.Path.replace
def replace_or_die(draft, target):
    if target.name == "20.safetensors":
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(draft, target)
pathlib.Path.replace = replace_or_die
"""


def test_sigkill_in_the_middle_of_a_save_changes_no_score(tmp_path):
    (tmp_path / "killer.py").write_text(KILLER)
    process = tiny.start(
        *tiny.cheap_arguments(tmp_path / "killed"), f"--plugin={tmp_path}/killer.py"
    )
    tiny.cheap(tmp_path / "unbroken")
    tiny.finish(process, -signal.SIGKILL)
    assert tiny.scores(tmp_path / "killed")[0]["status"] == "running"
    assert list(tmp_path.glob("killed/members/*/checkpoints/.*.tmp"))
    tiny.cheap(tmp_path / "killed")
    assert tiny.scores(tmp_path / "killed") == tiny.scores(tmp_path / "unbroken")
    assert not list(tmp_path.glob("killed/members/*/checkpoints/.*.tmp"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_first_and_a_live_run_can_be_scored(tmp_path, number):
    fields = {"steps": 10**9, "checkpoint_every": 10**9, "log_every": 100}
    tiny.cheap(tmp_path, **fields | {"steps": 10})
    process = tiny.start(*tiny.cheap_arguments(tmp_path, **fields))
    try:
        said = ""
        while "left" not in said:  # The bar estimates the time left once steps are running.
            assert process.poll() is None, said
            said += process.stderr.read(1)
        (live,) = wd.load(tmp_path).evaluate("none", samples=200, quiet=True)["models"]
        with pytest.raises(wd.UserError, match="in use"):
            tiny.cheap(tmp_path, **fields)
        process.send_signal(number)
        assert "resume" in tiny.finish(process, 128 + number)[1]
    finally:
        process.kill()
    assert (live["status"], live["step"]) == ("running", 10)
    assert wd.load(tmp_path).model().step > 10
