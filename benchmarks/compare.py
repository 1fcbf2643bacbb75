"""Times `weak-disentangle compare` on 100 run folders with 1,000 members in all.

python benchmarks/compare.py

Nothing is trained. The members are real, and their scores are made up, with every metric.
"""

import functools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import usage

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.report import synthetic
from weak_disentangle.scores.protocol import METRICS

FOLDERS, SEEDS = 100, 10
COMMAND = (  # It fails if JAX is imported.
    "import sys; from weak_disentangle.cli.main import main; "
    "sys.exit(main(sys.argv[1:]) or 'jax' in sys.modules)"
)


def set_rate(rate: float, record: dict) -> None:
    for member in record["members"]:
        member["fields"]["optimizer.learning_rate"] = rate


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        first = Path(scratch, "first")
        synthetic.write_run(first, "rank:factor=all", {"seeds": SEEDS}, metrics=METRICS)
        for n in range(FOLDERS):
            copy = shutil.copytree(first, Path(scratch, "runs", str(n)))
            synthetic.edit(copy / "run.json", functools.partial(set_rate, (n + 1) * 1e-5))
        print("| Output | Wall, s | CPU, s |\n|---|---|---|")
        outputs = {"terminal": [], "--json": ["--json"], "--out": [f"--out={scratch}/table"]}
        for name, flags in outputs.items():
            command = [sys.executable, "-c", COMMAND, "compare", f"{scratch}/runs", *flags]
            with usage.measured() as used:
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            print(f"| {name} | {used.wall:.1f} | {used.cpu:.1f} |")


if __name__ == "__main__":
    main()
