"""The methods that `--config.method` can name."""

import runpy
from pathlib import Path

from weak_disentangle.errors import UserError, unknown
from weak_disentangle.methods import gan, guided, vae
from weak_disentangle.methods.base import Method
from weak_disentangle.methods.joint import method as joint

METHODS: dict[str, Method] = {
    "gan": gan.METHOD,
    "guided": guided.GUIDED,
    "encoder_only": guided.ENCODER_ONLY,
    **vae.METHODS,
    "joint_matching": joint.METHOD,
}
_BUILT_IN = frozenset(METHODS)


def register_method(name: str, method: Method) -> None:
    """Adds a method of your own. Call it before loading the config.

    Args:
      name: what `config.method` calls it.
      method: its functions and options.
    """
    if name in _BUILT_IN:
        raise UserError(f"{name!r} is a built-in method. Register yours under another name.")
    METHODS[name] = method


def load_plugin(path: str) -> None:
    """Runs a Python file that registers methods. A run folder never causes this: the user does."""
    if not Path(path).is_file():
        raise UserError(f"The plugin {path} does not exist.")
    runpy.run_path(path)


def get_method(name: str) -> Method:
    if name not in METHODS:
        error = unknown("method", name, METHODS)
        raise UserError(f"{error} For a method of your own, pass --plugin=FILE.py.")
    return METHODS[name]
