"""What a config would train, and what that needs. Nothing is compiled, downloaded or written."""

import math
from collections.abc import Iterator

from ml_collections import ConfigDict

from weak_disentangle.datasets import load
from weak_disentangle.engine import memory, runtime, schedule
from weak_disentangle.engine.feed import should_stream
from weak_disentangle.io.text import counted
from weak_disentangle.runs.checkpoints import KEPT
from weak_disentangle.settings.fields import flatten, resolve
from weak_disentangle.training import growth
from weak_disentangle.training.job import Job, cut, published_facts, turns
from weak_disentangle.training.planning import by_driver, list_members

_OTHER_FILES = 2**20  # A member's pictures, curves and scores, about.


def describe_plan(config: ConfigDict) -> Iterator[str]:
    given = flatten(config)
    fields = resolve(given)
    facts = published_facts(fields)
    if facts and facts.factor_names and facts.name != "scene":
        members = list_members(given, facts)
        data_bytes = load.outline(facts.name).count * math.prod(facts.image_shape)
    else:
        job = Job.prepare(config)
        members, data_bytes = job.members, job.dataset.inputs.stored.nbytes
    runtime.configure(cpu_devices=len(members))
    members, fitted = by_driver(growth.reconcile(members))
    for member in fitted:
        yield f"{member.id}: fitted at once, with no steps."
    if not members:
        return
    groups = list(schedule.group(members).values())
    streams = should_stream(data_bytes, fields["hardware.stream"])
    held, disk, peak = 0 if streams else data_bytes, 0, 0
    planned: list[schedule.Cohort] = []
    for number, group in enumerate(groups, 1):
        needs = memory.footprint(group[0], streams)
        cohorts = cut(group, fields, held, streams)
        planned += cohorts
        layout, shape = cohorts[0].layout, group[0].shape
        disk += len(group) * (KEPT * needs.state + _OTHER_FILES)
        peak = max(peak, held + layout.lanes * needs.peak)
        yield (
            f"Group {number}: {counted(len(group), 'member')}; {shape['method']} on "
            f"{'+'.join(shape.task.kinds)}, {shape['model.architecture']}, "
            f"width {shape['model.width']}{', extra dense' if shape['model.extra_dense'] else ''}; "
            f"{size(needs.peak)} each; {counted(len(cohorts), 'turn')} of "
            f"{counted(layout.devices, 'device')} x {layout.lanes}"
        )
        for member in group:
            settings = (f"{name}={value}" for name, value in member.settings.items())
            yield " ".join([" ", member.id, *settings])
    yield (
        f"{counted(len(members), 'member')} in {counted(len(groups), 'group')} "
        f"(one compiled program each), {fields['steps']:,} steps each, "
        f"on {runtime.describe_devices()}."
    )
    if (needed := len(turns(planned, streams))) < len(planned):
        yield f"Small groups train side by side: {counted(needed, 'turn')} in all."
    yield (
        f"Memory: about {size(peak)} per device. Data: {size(data_bytes)}, "
        f"{'streamed from the cache' if streams else 'on the device'}. Disk: about {size(disk)}."
    )


def size(byte_count: int) -> str:
    return (
        f"{byte_count / 2**30:.1f} GiB" if byte_count >= 2**30 else f"{byte_count / 2**20:.0f} MiB"
    )
