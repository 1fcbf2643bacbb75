"""A gcloud whose TPU workers are folders on this machine. `ssh` really runs the command in each."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

CLOUD = Path(os.environ["FAKE_CLUSTER"])
STATE = CLOUD / "state"
PLACE = {"zone", "project"}
FLAGS = {  # As in gcloud's reference: anything else is refused.
    "tpu-vm create": {"accelerator-type", "version", "spot"},
    "tpu-vm describe": {"format"},
    "tpu-vm delete": {"quiet"},
    "tpu-vm ssh": {"worker", "command"},
    "tpu-vm scp": {"worker"},
    "queued-resources describe": {"format"},
    "queued-resources delete": {"force", "quiet"},
    "queued-resources create": {
        *("node-id", "accelerator-type", "runtime-version", "spot", "valid-until-duration")
    },
}


def fault(name):
    """Whether the test has arranged this fault; each one happens once."""
    found = sorted(CLOUD.glob(f"fault.{name}.*"))
    if found:
        found[0].unlink()
    return bool(found)


def homes(which):
    if not STATE.exists() or STATE.read_text() != "READY":
        sys.exit("ERROR: the TPU is not ready")
    return sorted((CLOUD / "workers").glob("*" if which == "all" else which))


def create(queued):
    if STATE.exists() or fault("create"):
        sys.exit("ERROR: already exists, or no capacity")
    for i in range(int(os.environ["WEAK_DISENTANGLE_NUM_HOSTS"])):
        (CLOUD / "workers" / str(i)).mkdir(parents=True)
    STATE.write_text("WAITING_FOR_RESOURCES" if queued else "READY")


def describe(queued, field):
    assert field == ("value(state.state)" if queued else "value(state)")
    if fault("login"):
        sys.exit("ERROR: Reauthentication failed.")
    if not STATE.exists():
        sys.exit("ERROR: NOT_FOUND: Resource was not found")
    now = STATE.read_text()
    print({"READY": "ACTIVE", "PREEMPTED": "SUSPENDED"}.get(now, now) if queued else now)
    after = {"WAITING_FOR_RESOURCES": "PROVISIONING", "PROVISIONING": "READY"}
    if now in after:
        STATE.write_text("FAILED" if fault("queue") else after[now])


def delete():
    for base in (CLOUD / "workers").glob("*/weak_disentangle_worker"):
        if (base / "pid").exists() and not (base / "exit").exists():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int((base / "pid").read_text()), signal.SIGKILL)
            subprocess.run(["flock", base / "lock", "true"], check=True)
    shutil.rmtree(CLOUD / "workers")
    STATE.unlink()


def ssh(which, command):
    if fault(command.split()[2]):
        sys.exit(255)
    workers = [
        subprocess.Popen(
            ["sh", "-c", command],
            cwd=home,
            env=os.environ | {"HOME": str(home), "WEAK_DISENTANGLE_HOST_ID": home.name},
        )
        for home in homes(which)
    ]
    sys.exit(any([worker.wait() for worker in workers]))  # noqa: C419  (Wait for all.)


def scp(which, *ends):
    for home in homes(which):
        shutil.copy(*(end if end[0] == "/" else home / end.partition(":")[2] for end in ends))


def storage(verb, *paths):
    *sources, target = (path.replace("gs://", f"{CLOUD}/buckets/") for path in paths)
    for source in sources:
        if verb == "rsync":
            shutil.copytree(source, target, dirs_exist_ok=True)
        else:
            shutil.copy(source, target)


def main(arguments):
    with (CLOUD / "calls").open("a") as log:
        print(json.dumps(arguments), file=log)
    words = [word for word in arguments if not word.startswith("--")]
    flags = dict(word[2:].partition("=")[::2] for word in arguments if word.startswith("--"))
    if words[0] == "storage":
        return storage(*words[1:])
    compute, tpus, resource, verb, *rest = words
    assert (compute, tpus) == ("compute", "tpus") and "zone" in flags
    assert set(flags) <= FLAGS[f"{resource} {verb}"] | PLACE, flags
    queued = resource == "queued-resources"
    return {
        "create": lambda: create(queued),
        "describe": lambda: describe(queued, flags["format"]),
        "delete": delete,
        "ssh": lambda: ssh(flags.get("worker", "0"), flags["command"]),
        "scp": lambda: scp(flags.get("worker", "0"), *rest),
    }[verb]()


main(sys.argv[1:])
