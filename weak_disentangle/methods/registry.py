"""The methods that `--config.method` can name."""

import hashlib
import inspect
import runpy
from pathlib import Path
from typing import TypedDict

from weak_disentangle.errors import UserError, unknown
from weak_disentangle.methods import gan, guided, vae
from weak_disentangle.methods import probe as probe
from weak_disentangle.methods.base import Method
from weak_disentangle.methods.direct import method as direct
from weak_disentangle.methods.joint import method as joint

METHODS: dict[str, Method] = {
    "gan": gan.METHOD,
    "guided": guided.GUIDED,
    "encoder_only": guided.ENCODER_ONLY,
    "direct": direct.METHOD,
    "probe": probe.METHOD,
    **vae.METHODS,
    "joint_matching": joint.METHOD,
}
_BUILT_IN = frozenset(METHODS)


class Plugin(TypedDict):
    """The file that a user's method came from, as it was when the method was registered."""

    file: str
    sha256: str
    loaded: bool  # By --plugin. A script that registers a method holds much else besides.


PLUGINS: dict[str, Plugin] = {}  # By method. One from a notebook's cell has no file.


def register_method(name: str, method: Method) -> None:
    """Adds a method of your own. Call it before loading the config.

    Args:
      name: what `config.method` calls it.
      method: its functions and options.
    """
    if name in _BUILT_IN:
        raise UserError(f"{name!r} is a built-in method. Register yours under another name.")
    METHODS[name] = method
    PLUGINS.pop(name, None)
    build = getattr(method.build, "func", method.build)  # It may be a partial.
    if inspect.isfunction(build) and Path(file := build.__code__.co_filename).is_file():
        PLUGINS[name] = _plugin(file, loaded=False)


def load_plugin(path: str) -> None:
    """Runs a Python file that registers methods. A run folder never causes this: the user does."""
    if not Path(path).is_file():
        raise UserError(f"The plugin {path} does not exist.")
    before = dict(METHODS)
    runpy.run_path(path)
    added = [name for name, method in METHODS.items() if before.get(name) is not method]
    PLUGINS.update(dict.fromkeys(added, _plugin(path, loaded=True)))


def _plugin(path: str, loaded: bool) -> Plugin:
    checksum = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return Plugin(file=str(Path(path).resolve()), sha256=checksum, loaded=loaded)


def get_method(name: str) -> Method:
    if name not in METHODS:
        error = unknown("method", name, METHODS)
        raise UserError(f"{error} For a method of your own, pass --plugin=FILE.py.")
    return METHODS[name]
