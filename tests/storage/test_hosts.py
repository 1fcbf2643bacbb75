"""Hosts as threads that share a folder, and then as two real processes."""

import concurrent.futures
import contextlib
import os
import socket
import subprocess
import sys
import threading
import time

import pytest

from weak_disentangle import files, storage
from weak_disentangle.engine.hosts import Heartbeat, HostLost


@pytest.mark.parametrize("fails", [False, True])
def test_a_host_that_ends_early_waits_for_the_other(tmp_path, fails):
    hosts = [Heartbeat(storage.path(tmp_path), host, 2, timeout=3) for host in range(2)]
    ended = threading.Event()

    def early():
        with hosts[1].beating():
            ended.set()
            if fails:
                raise KeyError("its own error")

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        with pytest.raises(HostLost) if fails else contextlib.nullcontext(), hosts[0].beating():
            other = pool.submit(early)
            ended.wait()
            assert not concurrent.futures.wait([other], timeout=0.8).done
            hosts[0].wait_for_others()
        assert isinstance(other.exception(timeout=30), KeyError if fails else type(None))


def test_nobody_waits_for_a_dead_host(tmp_path):
    survivor = Heartbeat(storage.path(tmp_path), 1, 2, timeout=0.2)
    with pytest.raises(HostLost, match="Host 0 has been silent") as raised, survivor.beating():
        pass
    assert raised.value.exit_status == 75


def test_a_hosts_own_outage_is_not_anothers_silence(tmp_path, monkeypatch):
    beats = iter([{"beat": "a"}] * 3 + [{"state": "done"}])

    def slow_read(path):
        time.sleep(0.15)
        return next(beats)

    monkeypatch.setattr(files, "read_derived", slow_read)
    host = Heartbeat(storage.path(tmp_path), 0, 2, timeout=0.1)
    host.wait_for_others()
    assert host.lost is None


HOST = """
import sys, jax, numpy as np
from weak_disentangle import storage
from weak_disentangle.engine import hosts
from weak_disentangle.runs import checkpoints
address, host, folder = sys.argv[1:]
hosts.Cluster(address, 2, int(host)).join()
assert hosts.agree_and_part(True) and jax.process_index() == int(host)
jax.config.update("jax_compilation_cache_dir", folder + "/compiled")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
saved = checkpoints.Checkpoints(storage.path(folder))
saved.save(1, {"w": jax.jit(lambda x: x + 1)(np.arange(2))})
assert saved.restore()[1]["w"].tolist() == [1, 2]
"""


@pytest.mark.slow
def test_every_host_writes_its_own_checkpoints_and_compile_cache(tmp_path):
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("JAX's CPU collectives listen on the host's name, which is not loopback here")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    env = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    commands = [[sys.executable, "-c", HOST, address, host, tmp_path / host] for host in "01"]
    processes = [subprocess.Popen(command, env=env) for command in commands]
    assert [process.wait(300) for process in processes] == [0, 0]
    assert all(any((tmp_path / host / "compiled").glob("jit__lambda*")) for host in "01")
