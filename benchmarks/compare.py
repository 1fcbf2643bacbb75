"""Times `weak-disentangle compare` on 100 run folders with 1,000 members in all.

python benchmarks/compare.py

Nothing is trained. The members are real, and their scores are made up, with every metric.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.report import synthetic
from weak_disentangle.scores.protocol import METRICS

FOLDERS, SEEDS = 100, 10
COMMAND = (
    "import sys; from weak_disentangle.cli.main import main; "
    "sys.exit(main(sys.argv[1:]) or 'jax' in sys.modules)"
)


def measure(*arguments: str) -> tuple[float, float]:
    """Wall and CPU seconds. It fails if JAX is imported."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-c", COMMAND, "compare", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for n in range(FOLDERS):
            fields = {"seeds": SEEDS, "optimizer.learning_rate": (n + 1) * 1e-5}
            synthetic.write_run(f"{scratch}/runs/{n}", "rank:factor=all", fields, metrics=METRICS)
        print("| Output | Wall, s | CPU, s |\n|---|---|---|")
        outputs = {"terminal": [], "--json": ["--json"], "--out": [f"--out={scratch}/table"]}
        for name, flags in outputs.items():
            wall, cpu = measure(f"{scratch}/runs", *flags)
            print(f"| {name} | {wall:.1f} | {cpu:.1f} |")


if __name__ == "__main__":
    main()
