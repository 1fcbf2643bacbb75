"""One row of benchmarks/step.py, in a process of its own so that its peak memory is its own."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import usage

import weak_disentangle as wd
from weak_disentangle.engine import runtime
from weak_disentangle.engine.program import initial_state
from weak_disentangle.methods.gan import Gan
from weak_disentangle.networks import layers
from weak_disentangle.run.batches import iterate
from weak_disentangle.run.job import Job

CONFIGS = {"none": "unsupervised", "label": "label", "match": "share", "rank": "rank"}
Runner = Callable[[int], float]  # steps -> seconds


def timed(call: Callable[[], Any]) -> float:
    began = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - began


def ours(job: Job) -> tuple[Runner, dict[str, Any]]:
    """The engine's own program, in the cohorts that it would choose."""
    feed, first = job.feed, job.members[0]
    program, cohorts = feed.program(first.shape), job.cohorts(job.members)
    layout = cohorts[0].layout
    compiled, shared = program.on(layout), feed.shared_on(layout)
    start = jax.device_get(initial_state(first.shape, first.values))

    def run(steps: int) -> float:
        seconds = 0.0
        for cohort in cohorts if steps else cohorts[:1]:
            lanes = layout.scatter([feed.lane(member) for member in cohort.members])
            state = jax.block_until_ready(layout.scatter([start] * len(cohort.members)))
            began = time.perf_counter()
            for t in range(0, max(steps, 1), program.block):
                stop = min(steps, t + program.block)
                state, _ = compiled(state, lanes, shared, np.int32(t), np.int32(stop), None)
            jax.block_until_ready(state)
            seconds += time.perf_counter() - began
        return seconds

    shown = f"{len(cohorts)}x{layout.devices}x{layout.lanes}"
    return run, {"compile_s": run(0), "layout": shown, "turns": len(cohorts)}


def with_lax(job: Job) -> tuple[Runner, dict[str, Any]]:
    """The same step with `lax` convolutions, and no scan, inside which a CPU never finishes."""
    names = "NHWC", "HWIO", "NHWC"
    layers.convolve = lambda x, kernel: jax.lax.conv_general_dilated(
        x, kernel, (2, 2), "SAME", dimension_numbers=names
    )
    layers.convolve_transposed = lambda x, kernel: jax.lax.conv_transpose(
        x, kernel, (2, 2), "SAME", dimension_numbers=names, transpose_kernel=True
    )
    member, step = job.members[0], job.feed.program(job.members[0].shape).step
    trees = initial_state(member.shape, member.values), job.feed.lane(member)
    if (count := len(job.members)) > 1:
        step = jax.jit(jax.vmap(step, (0, 0, None, None, None)))
        trees = jax.tree.map(lambda x: np.stack([x] * count), trees)
    (start, lane), shared = jax.device_put((trees, job.feed.shared))

    def run(steps: int) -> float:
        state, began = start, time.perf_counter()
        for t in range(steps):
            state, _ = step(state, lane, shared, t, None)
        jax.block_until_ready(state)
        return time.perf_counter() - began

    return run, {"compile_s": timed(lambda: step.lower(start, lane, shared, 0, None).compile())}


def with_torch(job: Job, graphs: int) -> tuple[Runner, dict[str, Any]]:
    import torch_baseline

    member = job.members[0]
    state, ranked = initial_state(member.shape, member.values), member.values["supervision.ranked"]
    return torch_baseline.runner(state, ranked, job.dataset.images.stored, graphs), {}


def check(job: Job) -> float:
    import torch_baseline

    member = job.members[0]
    gan = Gan(member.task, member.shape.config(member.values, "float32"))
    state, ranked = initial_state(member.shape, member.values), member.values["supervision.ranked"]
    return torch_baseline.largest_loss_difference(gan, state, next(iterate(job)), ranked)


def accelerator_peak() -> int | None:
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")


def measure(cell: dict[str, Any]) -> dict[str, Any]:
    how, members = cell["how"], cell["members"]
    fields = {"preset": cell["preset"], "seeds": members, "model.width": cell["width"]}
    runtime.configure(cpu_devices=members if how == "ours" else 1)
    job = Job.prepare(wd.load_config(f"{CONFIGS[cell['kind']]}:factor=3", fields))
    if how == "check":
        return {"loss_difference": check(job)}
    if how.startswith("torch"):
        run, found = with_torch(job, members if how == "torch graph" else 0)
    else:
        run, found = ours(job) if how == "ours" else with_lax(job)
    if not cell["seconds"]:
        return found
    run(1)
    # Each cohort gets the whole time, or many cohorts would measure the cost of a call.
    each = cell["seconds"] / 3 * found.pop("turns", 1)
    steps = max(2, round(each / (run(2) / 2)))
    seconds = statistics.median(run(steps) for _ in range(3))
    device = f"{runtime.describe_devices()}, {runtime.precision('auto')}"
    return found | {
        "ms": 1000 * seconds / steps / members,
        "device": f"{device}, JAX {jax.__version__}",
    }


if __name__ == "__main__":
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    with usage.measured() as used:
        row = measure(json.loads(sys.argv[1]))
    print(json.dumps(row | {"peak_gib": (accelerator_peak() or used.own_peak) / 2**30}))
