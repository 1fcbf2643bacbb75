"""Compiles training for a TPU v5e without one, and sets the compiler's memory beside the plan's.

    unshare -rn python benchmarks/tpu_compile.py
    unshare -rn python benchmarks/tpu_compile.py --presets=paper --data=shapes3d --kinds=match

It needs the `tpu` extra, in an environment of its own, and no data: each set has its real size and
blank pixels. libtpu looks for a cloud host, so this runs only with no network. A row takes minutes.
"""

import argparse
import dataclasses
import itertools
import os
import sys
from collections.abc import Sequence
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np
import psutil
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import weak_disentangle as wd
from weak_disentangle.datasets import load
from weak_disentangle.datasets.dataset import Dataset, Images
from weak_disentangle.engine import memory, runtime
from weak_disentangle.engine.devices import Layout
from weak_disentangle.engine.program import state_template
from weak_disentangle.settings.fields import PRESETS
from weak_disentangle.supervision.draws import SIDES
from weak_disentangle.training import job

CHIP_BYTES = int(15.75 * 2**30)  # What a v5e leaves to a program.
CONFIGS = {"none": "unsupervised", "label": "label", "match": "share", "rank": "rank:factor=1"}
NO_CLOUD = {
    "TPU_SKIP_MDS_QUERY": "1",
    "TPU_ACCELERATOR_TYPE": "v5litepod-4",
    "TPU_WORKER_HOSTNAMES": "localhost",
    "TPU_WORKER_ID": "0",
}


class Compiled(NamedTuple):
    members: int  # On each chip.
    streams: bool
    planned: int  # Bytes on each chip, as --dry_run counts them.
    needed: int  # As the compiler does.


def blank(name: str, side: int, **options: object) -> Dataset:
    """The named data set's factors, with images that take no memory here."""
    outline = load.outline(name)
    stored = np.broadcast_to(np.uint8(0), (outline.count, side, side, outline.channels))
    grid = np.indices(outline.sizes, np.int32).reshape(len(outline.sizes), -1).T
    factors = np.resize(grid, (outline.count, grid.shape[1]))
    dataset = Dataset(name, Images(stored, outline.count), name, outline.factor_names, factors)
    return dataclasses.replace(dataset, nuisance_latents=outline.nuisance_latents)


def compile_for(chips: Sequence[jax.Device], plan: job.Job, members: int) -> Compiled:
    member, feed = plan.members[0], plan.feed
    held = sum(array.nbytes for array in jax.tree.leaves(feed.shared))
    each = memory.footprint(member, feed.streams).peak
    layout = Layout(len(chips), members or memory.most_lanes(each, held))
    program, mesh = feed.program(member.shape), Mesh(np.array(chips), ("devices",))

    def shapes(tree: object, per_member: bool) -> object:
        places = (layout.devices, layout.lanes) if per_member else ()
        sharding = NamedSharding(mesh, PartitionSpec("devices") if per_member else PartitionSpec())
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((*places, *x.shape), x.dtype, sharding=sharding), tree
        )

    batch_size, pixels = member.shape["batch_size"], np.prod(member.task.image_shape)
    block = {
        kind: jax.ShapeDtypeStruct((program.block, SIDES[kind], batch_size, pixels), np.uint8)
        for kind in member.task.kinds
    }
    with mock.patch("jax.local_devices", lambda: chips):
        mapped = program.on(layout)
    lowered = mapped.lower(
        *shapes((state_template(member), feed.lane(member)), per_member=True),
        *shapes((feed.shared, np.int32(0), np.int32(0)), per_member=False),
        shapes(block if feed.streams else None, per_member=True),
    )
    used = lowered.compile().memory_analysis()
    new_outputs = used.output_size_in_bytes - used.alias_size_in_bytes
    needed = used.argument_size_in_bytes + used.temp_size_in_bytes + new_outputs
    return Compiled(layout.lanes, feed.streams, held + layout.lanes * each, needed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--presets", default=",".join(PRESETS))
    parser.add_argument("--data", default="shapes3d,dsprites,smallnorb,cars3d,mpi3d")
    parser.add_argument("--kinds", default=",".join(CONFIGS))
    parser.add_argument("--members", type=int, default=0, help="on a chip; 0 asks the planner")
    args = parser.parse_args()
    if any(link.isup for name, link in psutil.net_if_stats().items() if name != "lo"):
        parser.error("libtpu would look for a cloud host. Run this under `unshare -rn`.")
    os.environ.update(NO_CLOUD)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    chips = topologies.get_topology_desc("v5e:2x2", "tpu").devices

    print("| Preset | Data | Kind | Members a chip | Images | Planned, GiB | Compiled, GiB |")
    print("|---" * 7 + "|")
    cases = itertools.product(*(one.split(",") for one in (args.presets, args.data, args.kinds)))
    failures = 0
    with (
        mock.patch.multiple(runtime, on_cpu=lambda: False, device_memory=lambda: CHIP_BYTES),
        mock.patch.object(load, "load_dataset", blank),
    ):
        for preset, data, kind in cases:
            config = wd.load_config(CONFIGS[kind], {"preset": preset, "data": data})
            try:
                found = compile_for(chips, job.Job.prepare(config), args.members)
                where = "streamed" if found.streams else "held"
                sizes = f"{found.planned / 2**30:.2f} | {found.needed / 2**30:.2f}"
                outcome = f"{found.members} | {where} | {sizes}"
                failures += found.needed > CHIP_BYTES
            except (wd.UserError, jax.errors.JaxRuntimeError) as error:
                outcome = f"| | | {str(error).splitlines()[0]}"
                failures += not isinstance(error, wd.UserError)  # Some methods need pairs.
            print(f"| {preset} | {data} | {kind} | {outcome} |", flush=True)
    print(f"\nJAX {jax.__version__}. {failures} did not fit.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
