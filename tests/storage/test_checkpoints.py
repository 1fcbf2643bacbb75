import subprocess
import sys

import numpy as np
import pytest

from weak_disentangle import storage
from weak_disentangle.engine.checkpoints import Checkpoints


def test_a_flat_dict_comes_back_as_it_was_with_no_template(tmp_path):
    state = {"a.b": np.ones((2, 3)), "c/d": np.float32(2), "none": np.zeros((0, 3), np.int32)}
    checkpoints = Checkpoints(storage.path(tmp_path))
    checkpoints.save(1, state)
    restored = checkpoints.restore(1)
    assert restored.keys() == state.keys()
    for name, x in state.items():
        np.testing.assert_array_equal(restored[name], x, strict=True)


FULL_DISK = """
import gc, resource, sys, time, numpy as np
from weak_disentangle import UserError, storage
from weak_disentangle.engine.checkpoints import Checkpoints
checkpoints = Checkpoints(storage.path(sys.argv[1]))
checkpoints.save(1, {"w": np.ones(1)})
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
try:
    checkpoints.save(2, {str(i): np.random.rand(10 ** (i % 3), 300) for i in range(100)})
except UserError as error:
    print(error, file=sys.stderr)
gc.collect()
time.sleep(0.3)
"""


def test_a_full_disk_gives_one_message_and_loses_nothing(tmp_path):
    pytest.importorskip("resource", reason="a limit on file sizes stands in for a full disk")
    done = subprocess.run(
        [sys.executable, "-c", FULL_DISK, tmp_path], capture_output=True, text=True
    )
    (message,) = done.stderr.splitlines()
    assert "step 2" in message and "Is the disk full?" in message
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["1"]
    assert Checkpoints(storage.path(tmp_path)).newest() == 1


# Whether a real write is left to the collector is a race, so this leaves one there.
ABANDONED = """
import asyncio
loop = asyncio.new_event_loop()
for cause in ("Error writing draft/state.orbax-checkpoint-tmp/0.0", "the program's own"):
    loop.create_future().set_exception(ValueError(cause))
loop.close()
"""


def test_a_full_disk_hides_abandoned_writes_and_no_other_failed_task(tmp_path):
    pytest.importorskip("resource", reason="a limit on file sizes stands in for a full disk")
    done = subprocess.run(
        [sys.executable, "-c", FULL_DISK + ABANDONED, tmp_path], capture_output=True, text=True
    )
    assert "Error writing" not in done.stderr
    assert "ValueError: the program's own" in done.stderr
