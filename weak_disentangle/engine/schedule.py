"""Who trains together: groups share a program, and are cut into cohorts that fit the devices."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from weak_disentangle.engine.devices import Layout
from weak_disentangle.engine.members import Member, Shape

MOST_IN_A_TURN = 8  # Their programs are all held at once: see `runtime.make_room_to_compile`.


class Cohort(NamedTuple):
    members: list[Member]
    layout: Layout


def group(members: Sequence[Member]) -> dict[Shape, list[Member]]:
    groups: dict[Shape, list[Member]] = {}
    for member in members:
        groups.setdefault(member.shape, []).append(member)
    return groups


def share_of_host(members: Sequence[Member], host: int, hosts: int) -> list[Member]:
    """Deals each group out in turn, so that every host gets its part of the costly ones."""
    return list(itertools.chain(*group(members).values()))[host::hosts]


def cut(members: Sequence[Member], devices: int, most_lanes: int, first: int = 0) -> list[Cohort]:
    """The fewest cohorts that fit, all in one layout, so that the group compiles once."""
    count = -(-len(members) // (devices * most_lanes))
    layout = dataclasses.replace(Layout.fitting(-(-len(members) // count), devices), first=first)
    starts = range(0, len(members), layout.places)
    return [Cohort(list(members[i : i + layout.places]), layout) for i in starts]


def side_by_side(cohorts: Sequence[Cohort], devices: int) -> list[list[Cohort]]:
    """Turns, each of cohorts on different devices. A cohort joins the first turn with room."""
    turns: list[list[Cohort]] = []
    for members, layout in cohorts:
        roomy = (
            turn
            for turn in turns
            if len(turn) < MOST_IN_A_TURN and turn[-1].layout.span.stop + layout.devices <= devices
        )
        if turn := next(roomy, None):
            beside = dataclasses.replace(layout, first=turn[-1].layout.span.stop)
            turn.append(Cohort(members, beside))
        else:
            turns.append([Cohort(members, layout)])
    return turns


def resume(cohort: Cohort, reached: Mapping[str, int], steps: int, interval: int) -> list[Cohort]:
    """What is left of a cohort whose unfinished members have `reached` these steps.

    Rounding depends on the layout, so an interrupted cohort keeps its own: it then ends exactly
    as it would have. Members that are added later start apart, since the rest would only wait.
    """
    left = [member for member in cohort.members if member.id in reached]
    fresh = [member for member in left if reached[member.id] == 0]
    older = [member for member in left if reached[member.id] > 0]
    far_ahead = any(reached[member.id] > min(interval, steps) for member in older)
    if fresh and (far_ahead or len(left) < len(cohort.members)):
        parts = [part for part in (older, fresh) if part]
        return [Cohort(part, Layout.fitting(len(part), cohort.layout.devices)) for part in parts]
    return [Cohort(left, cohort.layout)] if left else []
