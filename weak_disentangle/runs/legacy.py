"""Reads checkpoints of format 1: a folder with an Orbax tree, and a manifest of its checksums."""

import zlib
from pathlib import Path

import numpy as np

from weak_disentangle import files
from weak_disentangle.errors import UserError

# Orbax wrote the arrays here, and then an index of them one level up. It took that folder's path
# for a pattern, so under a name with brackets the index is empty. Hence the index is not used.
_ARRAYS = {"driver": "ocdbt", "base": "memory://state/ocdbt.process_0/"}
_HEADER = ".zarray"


def read_orbax(folder: Path) -> dict[str, np.ndarray] | None:
    """The arrays by name, or None if the checkpoint is missing or damaged."""
    try:
        manifest = files.read_json(folder / "manifest.json")
        contents = {name: (folder / name).read_bytes() for name in manifest["crc32"]}
    except (FileNotFoundError, UserError, KeyError, TypeError):
        return None
    if {name: zlib.crc32(content) for name, content in contents.items()} != manifest["crc32"]:
        return None
    empty = {name: np.zeros(*like) for name, like in manifest.get("empty", {}).items()}
    arrays = _decode(contents)
    return arrays | empty if arrays else None


def _decode(contents: dict[str, bytes]) -> dict[str, np.ndarray]:
    """From a copy in memory, which serves for a bucket too, and for any character in a path."""
    import tensorstore  # What Orbax stores arrays with. Newer runs never need it.

    context, arrays = tensorstore.Context(), {}
    copy = tensorstore.KvStore.open("memory://", context=context).result()
    for name, content in contents.items():
        copy[name] = content
    keys = tensorstore.KvStore.open(_ARRAYS, context=context).result().list().result()
    for key in map(bytes.decode, keys):
        if key.endswith(_HEADER):
            path = key.removesuffix(_HEADER)
            zarr = {"driver": "zarr", "kvstore": _ARRAYS | {"path": path}}
            stored = tensorstore.open(zarr, context=context).result()
            arrays[path.removesuffix("/")] = stored.read().result()
    return arrays
