"""What training says while it runs. All of it goes to standard error."""

import sys
from collections.abc import Sequence

from tqdm.auto import tqdm

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.engine.members import Member
from weak_disentangle.runs.scoring import guaranteed

_MOST_STATEMENTS = 12


class Progress:
    """A bar over the member-steps of the whole sweep, with the time left."""

    def __init__(self, total: int, done: int, quiet: bool) -> None:
        self._left, self._steps, self._seconds, self._calls = total - done, 0, 0.0, 0
        self._bar = tqdm(
            total=total,
            initial=done,
            disable=quiet or total == done,
            bar_format="{percentage:3.0f}%|{bar}| {n:,}/{total:,} steps, {elapsed}{postfix}",
            mininterval=0.5 if sys.stderr.isatty() else 30,  # A log should not fill with bars.
            miniters=0,
        )

    def doing(self, activity: str) -> None:
        self._bar.set_postfix_str(activity, refresh=sys.stderr.isatty())

    def advance(self, member_steps: int, seconds: float) -> None:
        self._steps, self._seconds = self._steps + member_steps, self._seconds + seconds
        member_steps = self._take(member_steps)
        pace = self._seconds / max(self._steps, 1)
        text = f"{tqdm.format_interval(self._left * pace)} left, {1000 * pace:.3g} ms a model-step"
        self._bar.update(member_steps)
        # The first call is one step, and too short to time. A log gets the next estimate at once.
        self._calls += 1
        self._bar.set_postfix_str(text if self._calls > 2 else "", refresh=self._calls == 3)

    def skip(self, member_steps: int) -> None:
        self._bar.total -= self._take(member_steps)

    def _take(self, member_steps: int) -> int:
        """No more than are left: steps that a failed device lost are counted twice."""
        taken = min(member_steps, self._left)
        self._left -= taken
        return taken

    def close(self) -> None:
        if self._steps:
            self._bar.set_postfix_str(
                f"{1000 * self._seconds / self._steps:.3g} ms a model-step", False
            )
        self._bar.close()


def state_guarantees(members: Sequence[Member], dataset: Dataset) -> list[str]:
    """A line for each distinct supervision: what holds once the distributions match."""
    names, lines = dataset.factor_names, {}
    for member in members:
        promised = guaranteed(member, names, dataset.nuisance_latents > 0)
        if promised is None:
            continue
        claims = [f"{kind} of {_listed(found, names)}" for kind, found in promised.items() if found]
        supervision = member.supervision.describe(names)
        promise = " and ".join(claims) or "nothing for any single factor"
        lines[supervision] = f"Supervision {supervision} guarantees {promise}."
    stated = list(lines.values())
    if len(stated) > _MOST_STATEMENTS:
        stated[_MOST_STATEMENTS:] = [f"... and {len(stated) - _MOST_STATEMENTS} more."]
    if stated and not dataset.is_grid:
        stated.append("Some rules assume a connected support: see `weak-disentangle guarantees`.")
    return stated


def _listed(factors: list[int], names: tuple[str, ...]) -> str:
    return (
        "every factor" if len(factors) == len(names) > 1 else ", ".join(names[i] for i in factors)
    )
