"""Times `weak-disentangle guarantees`, from the start of the process to its last line.

python benchmarks/calculus.py
"""

import random
import statistics
import subprocess
import sys

import usage

REPEATS = 5


def random_sets(factors: int, count: int, largest: int) -> list[str]:
    rng = random.Random(0)
    drawn: dict[str, None] = {}
    while len(drawn) < count:
        chosen = sorted(rng.sample(range(factors), rng.randint(2, largest)))
        drawn[f"{rng.choice(['share', 'change'])}={'+'.join(map(str, chosen))}"] = None
    return [f"--factors={factors}", *drawn]


CASES = {
    "6 factors, 4 sets": ["--factors=6", "share=0+1", "change=3", "rank=2", "label=4"],
    "100 factors, 1,000 sets of 2 to 5": random_sets(100, 1000, 5),
    "100 factors, 1,000 sets of 2 to 99": random_sets(100, 1000, 99),
    "the same, with nuisance, as JSON": [*random_sets(100, 1000, 99), "--nuisance", "--json"],
    "100 factors, change=all": ["--factors=100", "change=all"],
    "100 factors, 20 sets, a plan for all": [*random_sets(100, 20, 5), "--plan=all"],
}


def measure(arguments: list[str]) -> tuple[float, float]:
    """Wall and CPU seconds of one run."""
    command = [sys.executable, "-m", "weak_disentangle", "guarantees", *arguments]
    with usage.measured() as used:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return used.wall, used.cpu


def main() -> None:
    print(f"| Question (median of {REPEATS}) | Wall, s | CPU, s |\n|---|---|---|")
    for name, arguments in CASES.items():
        walls, cpus = zip(*(measure(arguments) for _ in range(REPEATS)), strict=True)
        print(f"| {name} | {statistics.median(walls):.2f} | {statistics.median(cpus):.2f} |")


if __name__ == "__main__":
    main()
