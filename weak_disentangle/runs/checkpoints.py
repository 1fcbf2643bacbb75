"""A member's weights on disk: safetensors files of arrays by name. See docs/runs.md.

Each member has its own, with no device or member axis. So a run resumes on any number of devices
and hosts, grows by seeds, and gives up one member without reading the rest.
"""

import contextlib
import json
import re
import zlib
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy

from weak_disentangle import files, storage
from weak_disentangle.errors import UserError, warn
from weak_disentangle.runs import legacy

Tree = Any  # A pytree of arrays.
Arrays = dict[str, np.ndarray]

FORMAT = 2
KEPT = 2
FITTED_STEP = 1  # What `Model.step` and scores.json say of a fit. Programs take 0 for "untrained".
_SUFFIX = ".safetensors"
_FIT = f"fit{_SUFFIX}"
_OURS = re.compile(r"\d+(\.safetensors)?|\.\w+\.tmp")  # Checkpoints, and drafts of killed saves.


class Checkpoints:
    """The newest states of a member that is trained in steps."""

    def __init__(self, member_folder: Path) -> None:
        self.folder = member_folder / "checkpoints"

    def steps(self) -> list[int]:
        """Newest first."""
        paths = self.folder.iterdir() if self.folder.exists() else ()
        names = {path.name.removesuffix(_SUFFIX) for path in paths}
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)

    def newest(self) -> int:
        """The step of the newest sound checkpoint, or 0."""
        found = self.restore()
        return found[0] if found else 0

    def restore(self, template: Tree = None) -> tuple[int, Tree] | None:
        """The newest sound step, and its NumPy arrays: in the form of `template`, or by name."""
        for step in self.steps():
            file, orbax = self._paths(step)
            if (arrays := read_arrays(file) or legacy.read_orbax(orbax)) is not None:
                return step, arrays if template is None else self._arranged(arrays, template)
            if step not in self.steps():
                return self.restore(template)  # A run that is still training has moved on.
            warn(
                f"The checkpoint of step {step} in {self.folder} is damaged. Using the one before."
            )
        return None

    def save(self, step: int, state: Tree) -> None:
        """Saves `state`, and keeps the checkpoint before it. Any after it were damaged."""
        file, _ = self._paths(step)
        write_arrays(file, state)
        before = [other for other in self.steps() if other < step][: KEPT - 1]
        kept = {file.name, *(path.name for other in before for path in self._paths(other))}
        for path in self.folder.iterdir():
            if path.name not in kept and _OURS.fullmatch(path.name):
                with contextlib.suppress(PermissionError):  # Windows keeps what is being read.
                    storage.remove(path)

    def _paths(self, step: int) -> tuple[Path, Path]:
        """In this format, and in format 1."""
        return self.folder / f"{step}{_SUFFIX}", self.folder / str(step)

    def _arranged(self, arrays: Arrays, template: Tree) -> Tree:
        def take(path: jax.tree_util.KeyPath, like: jax.ShapeDtypeStruct) -> np.ndarray:
            found = arrays.get(name_of(path)) if like.size else np.zeros(like.shape)
            if found is None or found.shape != like.shape:
                raise UserError(
                    f"The checkpoint in {self.folder} does not fit its method's networks."
                )
            return np.asarray(found, like.dtype)

        return jax.tree.map_with_path(take, template)


def save_fit(member_folder: Path, state: Tree) -> None:
    """Saves the one state of a member that is fitted at once."""
    write_arrays(member_folder / _FIT, state)


def read_fit(member_folder: Path) -> Arrays | None:
    return read_arrays(member_folder / _FIT) or legacy.read_orbax(member_folder / "checkpoints/1")


def has_weights(member_folder: Path) -> bool:
    return bool(Checkpoints(member_folder).steps()) or (member_folder / _FIT).exists()


def write_arrays(file: Path, state: Tree) -> None:
    """Writes the file in one step, and returns only once it has been read back."""
    leaves = jax.tree.leaves_with_path(state)
    arrays = {name_of(path): np.asarray(leaf, order="C") for path, leaf in leaves}
    # NumPy's names for the types, since safetensors' own reader for NumPy knows no bfloat16.
    types = json.dumps({name: array.dtype.name for name, array in arrays.items()})
    metadata = {"format": str(FORMAT), "crc32": _checksum(arrays), "types": types}
    try:
        files.write_bytes(file, safetensors.numpy.save(arrays, metadata), durable=True)
        if read_arrays(file) is None:
            raise OSError("it does not read back as it was written")
    except storage.Outage:
        raise
    except OSError as error:
        raise UserError(
            f"Could not save {file}: {error.strerror or error}. "
            "What was saved before is intact. If the disk is full, make room, and try again."
        ) from None


def read_arrays(file: Path) -> Arrays | None:
    """None if the file is missing or damaged."""
    try:
        content = file.read_bytes()
        header = content[8 : 8 + int.from_bytes(content[:8], "little")]
        metadata = json.loads(header)["__metadata__"]
        if int(metadata["format"]) <= FORMAT:
            types = json.loads(metadata["types"])
            arrays = {
                name: np.frombuffer(one["data"], jnp.dtype(types[name])).reshape(one["shape"])
                for name, one in safetensors.deserialize(content)
            }
            return arrays if _checksum(arrays) == metadata["crc32"] else None
    except (FileNotFoundError, ValueError, KeyError, TypeError, safetensors.SafetensorError):
        return None
    raise UserError(f"{file} was written by a newer weak_disentangle. Please upgrade.")


def name_of(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _checksum(arrays: Arrays) -> str:
    crc = 0
    for name, array in sorted(arrays.items()):
        crc = zlib.crc32(f"{name} {array.dtype.name} {array.shape}".encode(), crc)
        crc = zlib.crc32(array.tobytes(), crc)
    return str(crc)
