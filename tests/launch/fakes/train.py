"""Stands in for main.py: records its arguments, then ends as the test's script says."""

import json
import os
import signal
import sys
import time
from pathlib import Path

CLUSTER = Path(os.environ["FAKE_CLUSTER"])
host = int(os.environ["WEAK_DISENTANGLE_HOST_ID"])
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))

record = CLUSTER / f"host{host}"
attempt = len(record.read_text().splitlines()) if record.exists() else 0
with record.open("a") as log:
    print(json.dumps(sys.argv[1:]), file=log)
print(f"host {host} is training")

endings = json.loads((CLUSTER / "endings").read_text())
ending = endings[attempt][host] if attempt < len(endings) else 0
if ending == "wait":
    for _ in range(3000):
        if (CLUSTER / "finish").exists():
            break
        time.sleep(0.02)
elif ending == "killed":
    os.kill(os.getpid(), signal.SIGKILL)
elif ending == "cancelled":
    os.kill(int((CLUSTER / "job_pid").read_text()), signal.SIGTERM)
    sys.exit(143)
elif ending == "preempted":
    while not (CLUSTER / "host0").exists():
        time.sleep(0.02)
    (CLUSTER / "state").write_text("PREEMPTED")
    sys.exit(143)
elif ending:
    sys.exit(ending)

if host == 0:
    (flag,) = (word for word in sys.argv if word.startswith("--workdir="))
    workdir = Path(flag.partition("=")[2].replace("gs://", f"{CLUSTER}/buckets/"))
    workdir.mkdir(parents=True, exist_ok=True)
    for name in ("scores.json", "scores.csv", "checkpoint"):
        (workdir / name).write_text(f"attempt {attempt}")
