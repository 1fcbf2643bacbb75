"""One row of benchmarks/step.py, in a process of its own so that its peak memory is its own."""

import importlib
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import race
import usage

import weak_disentangle as wd
from weak_disentangle.engine import runtime
from weak_disentangle.engine.program import initial_state, state_template
from weak_disentangle.methods.direct.learner import Direct
from weak_disentangle.methods.gan import Gan
from weak_disentangle.networks import layers
from weak_disentangle.training.batches import iterate
from weak_disentangle.training.job import Job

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
    found = {"compile_s": run(0), "layout": shown, "turns": len(cohorts)}
    return run, found | {"platform": jax.default_backend(), "computes_in": product_type(job)}


def product_type(job: Job) -> str:
    """The narrowest type that the traced step multiplies matrices in."""
    member = job.members[0]
    arguments = state_template(member), job.feed.lane(member), job.feed.shared, 0, None
    lines = job.feed.program(member.shape).step.lower(*arguments).as_text().splitlines()
    return (
        "bfloat16" if any("dot_general" in line and "bf16" in line for line in lines) else "float32"
    )


def with_lax(job: Job) -> tuple[Runner, dict[str, Any]]:
    """The same step with `lax` convolutions, and no loop, inside which a CPU never finishes."""
    names = "CHWN", "HWIO", "CHWN"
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


def seen_in_torch(output: Any) -> dict[str, str]:
    platform = "gpu" if output.is_cuda else output.device.type
    return {"platform": platform, "computes_in": str(output.dtype).removeprefix("torch.")}


def torch_device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def with_torch(job: Job, graphs: int) -> tuple[Runner, dict[str, Any]]:
    import torch_baseline
    import torch_direct

    member, stored, device = job.members[0], job.dataset.images.stored, torch_device()
    state, ranked = initial_state(member.shape, member.values), member.values["supervision.ranked"]
    if member.fields["method"] == "direct":
        run, output = torch_direct.runner(state, member.config, stored, len(ranked), device)
    else:
        bfloat16 = job.feed.program(member.shape).precision == "bfloat16"
        run, output = torch_baseline.runner(state, ranked, stored, graphs, device, bfloat16)
    return run, seen_in_torch(output)


def check(job: Job) -> float:
    import torch_baseline
    import torch_direct

    member, real = job.members[0], next(iterate(job))
    built_from = member.task, member.shape.config(member.values, "float32")
    state, ranked = initial_state(member.shape, member.values), member.values["supervision.ranked"]
    if member.fields["method"] == "direct":
        return torch_direct.largest_loss_difference(Direct(*built_from), state, real)
    return torch_baseline.largest_loss_difference(Gan(*built_from), state, real, ranked)


def accelerator_peak() -> int | None:
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_available():
        return torch.cuda.max_memory_allocated()
    return (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")


def job_of(cell: dict[str, Any]) -> Job:
    fields = {"preset": cell["preset"], "seeds": cell["members"], "model.width": cell["width"]}
    config = (
        "change:factor=all" if cell["preset"] == "laptop" else f"{CONFIGS[cell['kind']]}:factor=3"
    )
    return Job.prepare(
        wd.load_config(config, fields | {"precision": cell.get("precision", "auto")})
    )


def prepare(cell: dict[str, Any]) -> tuple[Runner, dict[str, Any]]:
    how = cell["how"]
    if cell.get("processes", 1) > 1:
        importlib.import_module("torch").set_num_threads(1)
    if how.startswith("torch"):
        run, found = with_torch(job_of(cell), cell["members"] if how == "torch graph" else 0)
    else:
        run, found = (ours if how == "ours" else with_lax)(job_of(cell))
    return run, found | {"device": race.machine()}


def stopwatch(run: Runner, members: int, turns: int) -> Callable[[float], float]:
    """About so many seconds of work -> milliseconds a model-step."""
    run(1)
    pace = run(2) / 2

    def time_for(seconds: float) -> float:
        nonlocal pace
        # Each cohort gets the whole time, or many cohorts would measure the cost of a call.
        steps = max(2, round(seconds * turns / pace))
        pace = run(steps) / steps
        return 1000 * pace / members

    return time_for


def measure(cell: dict[str, Any]) -> dict[str, Any]:
    if cell["how"] == "check":
        return {"loss_difference": check(job_of(cell))}
    run, found = prepare(cell)
    if not cell["seconds"]:
        return found
    time_for = stopwatch(run, cell["members"], found.get("turns", 1))
    return found | {"ms": statistics.median(time_for(cell["seconds"] / 3) for _ in range(3))}


def take_turns(cell: dict[str, Any]) -> None:
    """Answers each line of the input, a number of seconds, with a timing. See race.py."""
    run, found = prepare(cell)
    time_for = stopwatch(run, cell["members"], found.get("turns", 1))
    print(json.dumps(found), flush=True)
    for seconds in sys.stdin:
        print(json.dumps({"ms": time_for(float(seconds))}), flush=True)


def main(cell: dict[str, Any]) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    runtime.configure(cpu_devices=cell["members"] if cell["how"] == "ours" else 1)
    if cell.get("in_turns"):
        take_turns(cell)
        return
    with usage.measured() as used:
        row = measure(cell)
    print(json.dumps(row | {"peak_gib": (accelerator_peak() or used.own_peak) / 2**30}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
