"""A cluster of fakes. The PATH holds them and a few basic tools, so no real gcloud can be run."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
FAKES = Path(__file__).parent / "fakes"
TOOLS = (
    "basename bash cat chmod cksum cp dirname flock grep gzip mkdir mktemp nohup realpath rm sed "
    "setsid sh sleep tail tar touch tr true"
)


class Cluster:
    def __init__(self, folder):
        self.folder, self.project = folder, folder / "my project"
        self.bin = folder / "bin"
        self._make_programs()
        self._make_project()
        self.script()
        for name in ("ssh-keygen", "ssh-add"):
            (folder / name).write_text("3072 SHA256:abc me@here (RSA)\n")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.env = os.environ | {
            "PATH": str(self.bin),
            "FAKE_CLUSTER": str(folder),
            "FAKE_PYTHON": sys.executable,
            "WEAK_DISENTANGLE_COORDINATOR": f"127.0.0.1:{port}",
            "WEAK_DISENTANGLE_NUM_HOSTS": "2",
        }

    def _make_programs(self):
        self.bin.mkdir()
        for tool in TOOLS.split():
            if not (found := shutil.which(tool)):
                pytest.skip(f"the fake workers need {tool}, as Linux has")
            (self.bin / tool).symlink_to(found)
        fakes = {"gcloud": "gcloud", "sbatch": "slurm", "srun": "slurm", "scontrol": "slurm"}
        texts = {
            name: f"#!{sys.executable} -IS\n{(FAKES / f'{fake}.py').read_text()}"
            for name, fake in fakes.items()
        }
        texts["python3"] = (FAKES / "installer.sh").read_text()
        texts["ssh-keygen"] = texts["ssh-add"] = (FAKES / "ssh.sh").read_text()
        texts["python"] = '#!/bin/sh\nexec "$FAKE_PYTHON" "$@"\n'
        for name, text in texts.items():
            (self.bin / name).write_text(text)
            (self.bin / name).chmod(0o755)

    def _make_project(self):
        shutil.copytree(ROOT / "launch", self.project / "launch")
        shutil.copy(FAKES / "train.py", self.project / "main.py")
        for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE", "evaluate.py"):
            (self.project / name).touch()
        for name in ("configs", "weak_disentangle"):
            (self.project / name).mkdir()

    def use_real_project(self):
        self.project = ROOT

    def script(self, *endings):
        """How each host's training ends, attempt by attempt. Later attempts succeed."""
        (self.folder / "endings").write_text(json.dumps(endings))

    def fail(self, name, times=1):
        for i in range(times):
            (self.folder / f"fault.{name}.{i}").touch()

    def start(self, script, *arguments):
        return subprocess.Popen(
            [self.project / "launch" / script, *arguments],
            cwd=self.folder,
            env=self.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, script, *arguments, status=0):
        """Returns the output, having checked the exit status."""
        process = self.start(script, *arguments)
        output = process.communicate(timeout=600)[0]
        assert process.returncode == status, output
        return output

    def records(self, name):
        """ "calls" to the fakes, or the arguments of each start of "host0" or "host1"."""
        file = self.folder / name
        return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []

    def wait_for_training(self):
        deadline = time.monotonic() + 60
        while not (self.records("host0") and self.records("host1")):
            assert time.monotonic() < deadline
            time.sleep(0.02)

    @property
    def has_tpu(self):
        return (self.folder / "state").exists()


@pytest.fixture
def cluster(tmp_path):
    yield Cluster(tmp_path)
    (tmp_path / "finish").touch()  # Ends any stand-in that still waits.


@pytest.fixture
def awkward():
    """Training arguments that a shell would change, were they not quoted."""
    return [
        "--config=configs/match.py:share=0+1,change=3",
        '--config.data=it\'s "my" data; $(touch made) `touch made` $HOME & * \\n\\',
        "--config.note=two\nlines é ~ #!",
        "",
    ]
