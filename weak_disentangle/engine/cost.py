"""cost.json: what a member's training took. It is kept out of the scores, which repeat."""

from pathlib import Path

from weak_disentangle import files

FORMAT = 1


def add(member_folder: Path, steps: int, cpu_seconds: float) -> None:
    """Counts some more steps, and their CPU time. A fit that takes no steps replaces the last."""
    before = _read(member_folder) if steps else (0, 0.0)
    total = {"steps": before[0] + steps, "cpu_seconds": round(before[1] + cpu_seconds, 2)}
    files.write_json(member_folder / "cost.json", {"format": FORMAT, **total})


def cpu_seconds(member_folder: Path, steps: int | None) -> float | None:
    """For `steps` in all. Any that were not timed, as before a kill, count at the others' rate."""
    timed, seconds = _read(member_folder)
    return (seconds * steps / timed if steps and timed else seconds) or None


def _read(member_folder: Path) -> tuple[int, float]:
    match files.read_derived(member_folder / "cost.json"):
        case {"steps": int(steps), "cpu_seconds": int(seconds) | float(seconds)}:
            return steps, seconds
    return 0, 0.0
