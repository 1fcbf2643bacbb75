"""The methods and encoders that a config can name, and how users add their own."""

import functools
import hashlib
import inspect
import runpy
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypedDict

import flax.linen as nn
import jax
import jax.numpy as jnp

from weak_disentangle.errors import UserError, unknown
from weak_disentangle.methods import gan, guided, vae
from weak_disentangle.methods import probe as probe
from weak_disentangle.methods.base import Method
from weak_disentangle.methods.direct import method as direct
from weak_disentangle.methods.joint import method as joint
from weak_disentangle.networks.encoder import BODIES, OwnBody, are_features, get_body
from weak_disentangle.networks.layers import Style

METHODS: dict[str, Method] = {
    "gan": gan.METHOD,
    "guided": guided.GUIDED,
    "encoder_only": guided.ENCODER_ONLY,
    "direct": direct.METHOD,
    "probe": probe.METHOD,
    **vae.METHODS,
    "joint_matching": joint.METHOD,
}
_BUILT_IN, _BUILT_IN_ENCODERS = frozenset(METHODS), frozenset(BODIES)
_ENCODER = "the encoder "
_TRIAL_IMAGES = 7  # No other axis is likely to have this size.


class Plugin(TypedDict):
    """The file that a user's method or encoder came from, as it was when that was registered."""

    file: str
    sha256: str
    loaded: bool  # By --plugin. A script that registers a method holds much else besides.


PLUGINS: dict[str, Plugin] = {}  # By `parts_of`'s names. One from a notebook's cell has no file.


def register_method(name: str, method: Method) -> None:
    """Adds a method of your own. Call it before loading the config.

    Args:
      name: what `config.method` calls it.
      method: its functions and options.
    """
    if name in _BUILT_IN:
        raise UserError(f"{name!r} is a built-in method. Register yours under another name.")
    METHODS[name] = method
    _note_file(name, method.build)


def register_encoder(name: str, module: Callable[[], nn.Module]) -> None:
    """Adds a network of your own, for any method to train. Call it before loading the config.

    Args:
      name: what `config.model.encoder` calls it.
      module: a Flax module's class, or a function that makes the module. That maps images
        (n, H, W, C) in [0, 1] to (n, units). The method adds the layer from units to codes.
    """
    if name in _BUILT_IN_ENCODERS:
        raise UserError(f"{name!r} is a built-in encoder. Register yours under another name.")
    if isinstance(module, nn.Module) or not callable(module):
        raise UserError(
            f"register_encoder takes a Flax module's class, not a {type(module).__name__}. "
            "To give the class arguments, pass functools.partial(YourModule, width=64)."
        )
    BODIES[name] = functools.partial(OwnBody, module)
    _note_file(_ENCODER + name, module)


def check_encoder(name: str | None, image_shape: tuple[int, ...]) -> None:
    """Refuses a user's encoder that does not map images to (n, units). It only traces shapes."""
    if name is None or name in _BUILT_IN_ENCODERS or are_features(image_shape):
        return
    body, images = get_body(name)(Style(), name="body"), (_TRIAL_IMAGES, *image_shape)

    def as_in_training_and_then_in_use() -> object:
        x = jnp.zeros(images)
        variables = body.init(jax.random.key(0), x)
        body.apply(variables, x, mutable=[kind for kind in variables if kind != "params"])
        return body.apply(variables, x)

    try:
        units = jax.eval_shape(as_in_training_and_then_in_use)
    except Exception as error:  # The network is the user's, and so is the mistake.
        raise UserError(
            f"The encoder {name} fails on images of the shape {images}. {type(error).__name__}: "
            f"{textwrap.shorten(str(error), 300)} It gets the images alone, and no random keys. "
            "`self.is_mutable_collection('batch_stats')` tells a batch norm that it is training."
        ) from error
    shape = jax.tree.map(lambda array: array.shape, units)
    is_matrix = isinstance(units, jax.ShapeDtypeStruct) and units.ndim == 2
    if not is_matrix or shape[0] != _TRIAL_IMAGES or not shape[1]:
        raise UserError(
            f"The encoder {name} turns images of the shape {images} into {shape}. It must give one "
            f"array of the shape ({_TRIAL_IMAGES}, units): flatten or pool all but the first axis."
        )


def parts_of(fields: Mapping[str, object]) -> list[str]:
    """The names in `PLUGINS` that a member's code would have: its method's, and its encoder's."""
    encoder = fields.get("model.encoder")
    return [str(fields["method"]), *([f"{_ENCODER}{encoder}"] if encoder else [])]


def load_plugin(path: str) -> None:
    """Runs a Python file that registers things. A run folder never causes this: the user does."""
    if not Path(path).is_file():
        raise UserError(f"The plugin {path} does not exist.")
    before = _registered()
    runpy.run_path(path)
    added = [name for name, part in _registered().items() if before.get(name) is not part]
    PLUGINS.update(dict.fromkeys(added, _plugin(path, loaded=True)))


def _registered() -> dict[str, object]:
    return {**METHODS, **{_ENCODER + name: body for name, body in BODIES.items()}}


def _note_file(name: str, code: object) -> None:
    PLUGINS.pop(name, None)
    code = getattr(code, "func", code)  # It may be a partial.
    function = inspect.unwrap(code.__call__) if inspect.isclass(code) else code
    if inspect.isfunction(function) and Path(file := function.__code__.co_filename).is_file():
        PLUGINS[name] = _plugin(file, loaded=False)


def _plugin(path: str, loaded: bool) -> Plugin:
    checksum = hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return Plugin(file=str(Path(path).resolve()), sha256=checksum, loaded=loaded)


def get_method(name: str) -> Method:
    if name not in METHODS:
        error = unknown("method", name, METHODS)
        raise UserError(f"{error} For a method of your own, pass --plugin=FILE.py.")
    return METHODS[name]
