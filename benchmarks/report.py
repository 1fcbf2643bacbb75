"""Times `weak-disentangle report` on the 864 members of the paper's single-factor study.

python benchmarks/report.py

Nothing is trained. The members are real, and their scores and curves are made up, at full size:
every metric, and losses logged 500 times. The chosen member has untrained 64x64 networks.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import usage

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.report import synthetic
from weak_disentangle import files
from weak_disentangle.report import pictures
from weak_disentangle.scores.protocol import METRICS


def write_study(folder: Path) -> tuple[int, str]:
    """The number of members, and the one that has weights."""
    config = "studies/single_factor:preset=paper"
    members = synthetic.write_run(folder, config, {"data": "scene"}, metrics=METRICS, points=500)
    synthetic.write_weights(folder, members[0], 500_000)
    noise = np.random.default_rng(0).random((pictures.ROWS, pictures.COLUMNS, 64, 64, 3))
    samples = pictures.sheet([("real", noise), ("generated", noise[::-1])])
    files.write_bytes(folder / "members" / members[0].id / "samples.png", samples)
    return len(members), members[0].id


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "study"
        count, member = write_study(folder)
        command = [sys.executable, "-m", "weak_disentangle", "report", f"--workdir={folder}"]
        command.append(f"--member={member}")
        cold = os.environ | {"WEAK_DISENTANGLE_CACHE": f"{scratch}/cache"}
        with usage.measured() as used:
            subprocess.run(command, check=True, env=cold, stdout=sys.stderr)
        page = (folder / "report.html").stat().st_size / 1e6
        figures = sum(path.stat().st_size for path in (folder / "figures").iterdir()) / 1e6
    print("| Members | Wall, s | CPU, s | Page, MB | figures/, MB |\n|---|---|---|---|---|")
    print(f"| {count} | {used.wall:.0f} | {used.cpu:.0f} | {page:.1f} | {figures:.1f} |")


if __name__ == "__main__":
    main()
