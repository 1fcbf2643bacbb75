"""sbatch, srun and scontrol, by the name it is called under. Tasks really start on this machine."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

CLUSTER = Path(os.environ["FAKE_CLUSTER"])
REQUEUED = CLUSTER / "requeued"


def sbatch(flags, script, *arguments):
    """Runs the job to its end, requeues and all, from a copy as Slurm does."""
    spooled = shutil.copy(script, CLUSTER / "slurm_script")
    job = {
        "SLURM_JOB_ID": "7",
        "SLURM_CPUS_PER_TASK": flags["cpus-per-task"],
        "WEAK_DISENTANGLE_NUM_HOSTS": str(int(flags["nodes"]) * int(flags["ntasks-per-node"])),
    }
    while True:
        code = subprocess.run([spooled, *arguments], env=os.environ | job).returncode
        if not REQUEUED.exists():
            return code
        REQUEUED.unlink()
        job["SLURM_RESTART_COUNT"] = str(int(job.get("SLURM_RESTART_COUNT", 0)) + 1)


def srun(flags, *command):
    (CLUSTER / "job_pid").write_text(str(os.getppid()))
    tasks = [
        subprocess.Popen(command, env=os.environ | {"WEAK_DISENTANGLE_HOST_ID": str(i)})
        for i in range(int(os.environ["WEAK_DISENTANGLE_NUM_HOSTS"]))
    ]
    return max(128 - code if code < 0 else code for code in (task.wait() for task in tasks))


def scontrol(flags, *words):
    assert words == ("requeue", "7")
    REQUEUED.touch()


program, words, flags = Path(sys.argv[0]).name, sys.argv[1:], {}
with (CLUSTER / "calls").open("a") as log:
    print(json.dumps([program, *words]), file=log)
while words[0].startswith("--"):
    key, _, flags[key] = words.pop(0)[2:].partition("=")
sys.exit({"sbatch": sbatch, "srun": srun, "scontrol": scontrol}[program](flags, *words))
