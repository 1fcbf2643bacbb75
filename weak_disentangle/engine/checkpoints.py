"""One member's Orbax checkpoints.

Each member has its own, with no device or member axis. So a run resumes on any number of devices
and hosts, grows by seeds, and gives up one member without reading the rest.
"""

import atexit
import contextlib
import logging
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any
from unittest import mock

import jax
import numpy as np
from etils import epath

from weak_disentangle import files, storage
from weak_disentangle.errors import UserError, warn

if TYPE_CHECKING:
    import orbax.checkpoint as ocp

Tree = Any  # A pytree of arrays.

FORMAT = 1
KEPT = 2
_MANIFEST = "manifest.json"  # Written last: the checksum of every other file.


class Checkpoints:
    def __init__(self, member_folder: epath.Path) -> None:
        self.folder = member_folder / "checkpoints"

    def steps(self) -> list[int]:
        """Newest first."""
        names = [path.name for path in self.folder.iterdir()] if self.folder.exists() else []
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)

    def newest(self) -> int:
        """The step of the newest sound checkpoint, or 0."""
        for step in self.steps():
            if self._is_sound(step):
                return step
            if step not in self.steps():
                return self.newest()  # A run that is still training has moved on.
            warn(f"The checkpoint {self.folder / str(step)} is damaged. Using the one before.")
        return 0

    def save(self, step: int, state: Tree) -> None:
        """Saves `state`, and keeps the checkpoint before it."""
        with _orbax_silenced():
            if cause := self._try_to_write(step, state):
                raise UserError(
                    f"Could not save step {step} in {self.folder}: {cause}. Is the disk full? "
                    "The earlier checkpoints are intact: make room and run the command again."
                )
        older = [other for other in self.steps() if other < step]
        damaged = [other for other in self.steps() if other > step]  # Or we would not be here.
        for other in older[KEPT - 1 :] + damaged:
            self._discard(other)

    @storage.retried
    def restore(self, step: int, template: Tree = None) -> Tree:
        """The state at `step`, as NumPy arrays in the structure of `template`.

        With no template it is a flat dict by dotted name, so a flat dict comes back as it was.
        """
        with _on_local_disk(self.folder / str(step)) as folder, _checkpointer() as checkpointer:
            saved = checkpointer.restore(folder / "state")
        if template is None:
            empty = files.read_json(self.folder / str(step) / _MANIFEST).get("empty", {})
            return saved | {name: np.zeros(*like) for name, like in empty.items()}
        wanted, structure = jax.tree.flatten_with_path(template)
        if any(np.shape(saved.get(_name(path), "")) != x.shape for path, x in wanted if x.size):
            raise UserError(f"The checkpoint in {self.folder} does not fit its method's networks.")
        leaves = [saved[_name(path)] if x.size else np.zeros(x.shape) for path, x in wanted]
        return jax.tree.unflatten(
            structure, [np.asarray(v, x.dtype) for v, (_, x) in zip(leaves, wanted, strict=True)]
        )

    @storage.retried
    def _try_to_write(self, step: int, state: Tree) -> str | None:
        """Returns why the disk refused, if it did."""
        final = self.folder / str(step)
        remote = files.is_remote(final)
        arrays = {_name(path): np.asarray(x) for path, x in jax.tree.leaves_with_path(state)}
        # Orbax refuses an empty array, so the manifest holds its shape and type.
        empty = {name: (x.shape, x.dtype.name) for name, x in arrays.items() if not x.size}
        # Orbax only ever sees a local disk, so that a bucket needs nothing but whole-file writes.
        draft = epath.Path(tempfile.mkdtemp()) if remote else self.folder / "draft"
        try:
            _remove(draft)
            draft.mkdir(parents=True)
            with _as_only_process(), _checkpointer() as checkpointer:
                checkpointer.save(draft / "state", {k: x for k, x in arrays.items() if x.size})
            sums = _checksums(draft)
            files.write_json(draft / _MANIFEST, {"format": FORMAT, "crc32": sums, "empty": empty})
            _remove(final)
            if remote:  # With no atomic rename, the manifest alone marks the end of a save.
                _copy([*sums, _MANIFEST], draft, final)
            else:
                draft.rename(final)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as ValueError.
            if isinstance(error, storage.Outage) or storage.is_passing(error):
                raise
            # Writes that were under way cannot be stopped, and may bring the draft back.
            atexit.register(shutil.rmtree, draft, ignore_errors=True)
            return str(error).split(" [")[0].rpartition(": ")[2]
        finally:
            with contextlib.suppress(OSError):
                _remove(draft)
        return None

    def _discard(self, step: int) -> None:
        folder = self.folder / str(step)
        if not files.is_remote(folder):  # A kill must not leave half a checkpoint under its name.
            _remove(self.folder / "discarded")
            folder = folder.rename(self.folder / "discarded")
        _remove(folder)

    @storage.retried
    def _is_sound(self, step: int) -> bool:
        folder = self.folder / str(step)
        try:
            manifest = files.read_json(folder / _MANIFEST)
            version, recorded = manifest["format"], manifest["crc32"]
            sound = version > FORMAT or all(
                zlib.crc32((folder / name).read_bytes()) == crc for name, crc in recorded.items()
            )
        except (FileNotFoundError, UserError, KeyError, TypeError):
            return False
        if version > FORMAT:
            raise UserError(f"{folder} was written by a newer weak_disentangle. Please upgrade.")
        return sound


def _checkpointer() -> "ocp.Checkpointer":
    """One that waits for no other host."""
    import orbax.checkpoint as ocp  # Slow to import, and a mistake in a command never needs it.

    host = ocp.multihost.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _as_only_process() -> contextlib.AbstractContextManager[object]:
    """Lets one of several hosts save by itself.

    Whatever its options, Orbax writes NumPy arrays on process 0 only, and signals through the
    cluster that the hosts have left. Nothing public changes that: hence its bound in setup.py.
    """
    if jax.process_count() == 1:
        return contextlib.nullcontext()
    private = "orbax.checkpoint._src.multihost.multihost"
    return mock.patch.multiple(private, process_index=lambda: 0, process_count=lambda: 1)


@contextlib.contextmanager
def _orbax_silenced() -> Iterator[None]:
    """When a save fails, each of Orbax's threads and writes prints a traceback of the one error."""
    logger, hook = logging.getLogger("absl"), sys.unraisablehook

    def is_no_error(record: logging.LogRecord) -> bool:
        return record.levelno < logging.ERROR

    def skip_abandoned_writes(raised: "sys.UnraisableHookArgs") -> None:
        if str(raised.exc_value) != "Event loop is closed":
            hook(raised)

    logger.addFilter(is_no_error)
    logging.getLogger("asyncio").addFilter(_is_no_abandoned_write)
    sys.unraisablehook = skip_abandoned_writes
    try:
        yield
    finally:
        logger.removeFilter(is_no_error)
    # Not after a failure: TensorStore's writes outlive it.
    logging.getLogger("asyncio").removeFilter(_is_no_abandoned_write)
    sys.unraisablehook = hook


def _is_no_abandoned_write(record: logging.LogRecord) -> bool:
    """Asyncio reports a write that failed after the first one whenever its task is collected."""
    return not (record.exc_info and ".orbax-checkpoint-tmp" in str(record.exc_info[1]))


@contextlib.contextmanager
def _on_local_disk(folder: epath.Path) -> Iterator[epath.Path]:
    if not files.is_remote(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as local:
        _copy(files.read_json(folder / _MANIFEST)["crc32"], folder, epath.Path(local))
        yield epath.Path(local)


def _copy(names: Iterable[str], source: epath.Path, target: epath.Path) -> None:
    for name in names:
        if name.startswith("/") or ".." in name.split("/"):
            raise UserError(f"{source / _MANIFEST} names {name}, which is outside the checkpoint.")
        files.write_bytes(target / name, (source / name).read_bytes())


def _name(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _checksums(folder: epath.Path, prefix: str = "") -> dict[str, int]:
    sums: dict[str, int] = {}
    for path in folder.iterdir():
        if path.is_dir():
            sums |= _checksums(path, f"{prefix}{path.name}/")
        else:
            sums[prefix + path.name] = zlib.crc32(path.read_bytes())
    return sums


def _remove(folder: epath.Path) -> None:
    if folder.exists():
        folder.rmtree()
