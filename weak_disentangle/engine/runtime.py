"""Setting JAX up, and saying what it runs on."""

import contextlib
import gc
import os
from pathlib import Path

import jax
import psutil

from weak_disentangle import files
from weak_disentangle.errors import warn
from weak_disentangle.networks import products

_XLA_FLAGS = {
    # Tuning Triton's matrix products takes minutes for these programs; cuBLAS needs none.
    "xla_gpu_enable_triton_gemm": "false",
    # Hosts compile different programs at different times, so they cannot share out the tuning.
    "xla_gpu_shard_autotuning": "false",
}

# A third of the memory mappings that Linux allows a process by default (vm.max_map_count).
_MOST_MAPPINGS = 65_530 // 3
_LARGE_IMAGES = 64  # Pixels a side, as in the paper.


def configure(cpu_devices: int = 1) -> None:
    """Call before JAX first touches a device. Whatever the user has set stays as set."""
    flags = os.environ.get("XLA_FLAGS", "")
    added = [f"--{name}={value}" for name, value in _XLA_FLAGS.items() if name not in flags]
    os.environ["XLA_FLAGS"] = " ".join([flags, *added]).strip()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with contextlib.suppress(OSError):  # Without a writable cache, compile every time.
            folder = files.cache_dir() / "compiled"
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    if jax.config.values["jax_num_cpu_devices"] < 0 and "device_count" not in flags:
        # A member per core beats every core on each member: the matrices are small.
        with contextlib.suppress(RuntimeError):  # JAX has started already.
            jax.config.update("jax_num_cpu_devices", min(cpu_devices, cores()))


def make_room_to_compile() -> None:
    """Lets compiled programs go, if there are many. Those still needed come back from the disk.

    On a CPU, the programs of one shape hold about 2,000 memory mappings for as long as JAX keeps
    them, and XLA crashes the process when Linux refuses it another.
    """
    if psutil.LINUX and Path("/proc/self/maps").read_bytes().count(b"\n") > _MOST_MAPPINGS:
        jax.clear_caches()
        gc.collect()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def precision(setting: str, architecture: str = "dense", image_size: int = 0) -> str:
    """What the field `precision` means on this machine, for networks of that kind."""
    if setting != "auto":
        return setting
    if on_cpu():  # Only large convolutions spend most of their time in products.
        large = architecture == "conv" and image_size >= _LARGE_IMAGES
        return "bfloat16" if large and products.cpu_has_bfloat16() else "float32"
    # Before Ampere, NVIDIA's cards only emulate bfloat16.
    capability = str(getattr(jax.local_devices()[0], "compute_capability", ""))
    return "float32" if capability[:2] in ("5.", "6.", "7.") else "bfloat16"


def device_memory() -> int:
    """The bytes that one device may use."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    if limit:
        return limit
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):  # A container may be allowed less.
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total // jax.local_device_count()


def describe_devices() -> str:
    if on_cpu():
        return f"CPU, {cores()} core{'s' * (cores() > 1)}"
    return f"{jax.local_device_count()} x {jax.local_devices()[0].device_kind}"


def warn_of_unseen_gpu(device_files: Path = Path("/dev")) -> None:
    chosen = (
        os.environ.get("JAX_PLATFORMS") == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    )
    present = any(device_files.glob("nvidia[0-9]*"))
    if present and on_cpu() and not chosen:
        warn(
            "This machine has an NVIDIA GPU that JAX cannot see, so the run uses the CPU. "
            'In the checkout, run: pip install ".[cuda]". That is CUDA 13, which leaves out the '
            'V100 and P100: for those, or a driver before 580, install ".[cuda12]" instead.'
        )
