import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def test_the_scripts_pass_shellcheck():
    program = shutil.which("shellcheck", path=Path(sys.executable).parent)
    if not (program := program or shutil.which("shellcheck")):
        pytest.skip("needs shellcheck, from the test extra")
    command = [program, "--external-sources", *sorted((ROOT / "launch").glob("*.sh"))]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("script", ["tpu_provision.sh", "tpu_run.sh", "tpu_sweep.sh", "slurm.sh"])
def test_help_names_every_option(cluster, script):
    text = (ROOT / "launch" / script).read_text().replace("\\\n", "")
    options = re.findall(r"[a-z_]+", re.search(r'^parse (.*) "\$@"', text, re.MULTILINE)[1])
    shown = cluster.run(script, "--help")
    assert [option for option in [*options, "dry_run"] if f"--{option}" not in shown] == []
