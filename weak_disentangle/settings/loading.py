"""From `rank:factor=3` and overrides to a config.

ml-collections' own flags read `sys.argv` and answer mistakes with tracebacks, so this does not.
"""

import inspect
import re
import runpy
import textwrap
import traceback
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from weak_disentangle.errors import UserError, suggestion, unknown
from weak_disentangle.settings.fields import (
    as_default,
    convert,
    declared,
    default_config,
    flatten,
    is_default,
)

_PACKAGE = Path(__file__).resolve().parents[1]
# configs/ installs inside the package, and stands beside it in a checkout.
_BUNDLED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def load_config(spec: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """Loads a config, as `--config` does.

    Args:
      spec: a file or the name of a bundled config, with any arguments after a colon.
      overrides: fields to replace, such as {"model.width": 2}.

    Returns:
      A locked config with every field.
    """
    path, arguments = _split(spec)
    try:
        get_config = runpy.run_path(str(path)).get("get_config")
        if not callable(get_config):
            raise UserError(f"{path} defines no get_config().")
        takes_arguments = bool(inspect.signature(get_config).parameters)
        if arguments and not takes_arguments:
            raise UserError(f"{path} takes no arguments, but was given {arguments!r}.")
        config = get_config(arguments) if takes_arguments else get_config()
    except UserError:
        raise
    except Exception as error:  # The file is the user's, and so is the mistake.
        lines = [
            n
            for frame, n in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename == str(path)
        ]
        where = f"{path}, line {lines[-1]}," if lines else path
        raise UserError(f"{where} failed: {_briefly(error)}") from None
    if not isinstance(config, ConfigDict):
        raise UserError(f"get_config() in {path} must return a ConfigDict.")
    return override(config, overrides or {})


def _briefly(error: Exception) -> str:
    """ml-collections answers a mistyped field with the whole config."""
    if key := re.search(r'Key "(.+?)" does not exist', str(error)):
        leaves = {part for name in declared() for part in name.split(".")}
        return f"there is no config field {key[1]!r}.{suggestion(key[1], leaves)}"
    return f"{type(error).__name__}: {textwrap.shorten(str(error), 300)}"


def config_name(spec: str) -> str:
    return _split(spec)[0].stem


def override(
    config: ConfigDict, overrides: Mapping[str, Any], *, defaults: Mapping[str, str] | None = None
) -> ConfigDict:
    """Replaces some fields of a config, and checks them all.

    Args:
      config: it is left as it is.
      overrides: values by dotted name, or nested by section. Text is read as on a command line.
      defaults: for a config file, values that the data may replace unless a user sets them.
        Only `backbone` is replaced, by one that reads text if the questions have words.

    Returns:
      A locked copy with every field.
    """
    marked = {name: as_default(value) for name, value in (defaults or {}).items()}
    fields = flatten(config) | marked | flatten(overrides)
    fields = {name: convert(name, value) for name, value in fields.items()}
    swept = {name for entry in fields.get("sweep", ()) for name in entry}
    if clash := sorted(swept & set(flatten(overrides))):
        raise UserError(f"The config's sweep sets {', '.join(clash)}, so you cannot override it.")
    copy = default_config()
    copy.update_from_flattened_dict(fields)
    if is_default(fields.get("backbone")):  # A placeholder turns it into plain text.
        with copy.unlocked():
            del copy.backbone
            copy.backbone = fields["backbone"]
    return copy


def parse_arguments(text: str, **own: str | Collection[str]) -> tuple[ConfigDict, dict[str, str]]:
    """For config files: reads what follows the colon.

    Args:
      text: such as "factor=3,preset=paper".
      own: the file's own arguments, each with its default, or with its choices, of which the
        first is the default.

    Returns:
      The default config at that `preset` and `grid`, and the values of the file's own arguments.
    """
    defaults = {k: v if isinstance(v, str) else next(iter(v)) for k, v in own.items()}
    given = {}
    for part in filter(str.strip, text.split(",")):
        name, equals, value = (word.strip() for word in part.partition("="))
        if not equals or not value:
            raise UserError(
                f"Cannot read {part!r} after the colon: write NAME=VALUE, joined by commas. "
                "Factors join with + into one set, and sets with /."
            )
        if name not in (*defaults, "preset", "grid"):
            error = unknown("config argument", name, [*defaults, "preset", "grid"])
            raise UserError(f"{error} Other fields are set with --config.FIELD=VALUE.")
        if name in given:
            raise UserError(f"{name} is given twice. Join several sets with /, as in 0+1/1+2.")
        if not isinstance(choices := own.get(name, value), str) and value not in choices:
            raise unknown(name, value, choices)
        given[name] = value
    common: dict[str, str] = {name: given.pop(name) for name in ("preset", "grid") if name in given}
    return override(default_config(), common), defaults | given


def _split(spec: str) -> tuple[Path, str]:
    name, suffix, arguments = spec.partition(".py:")
    if not suffix and not spec.endswith(".py"):
        name, _, arguments = spec.partition(":")
    name = name.removesuffix(".py")
    own = Path(f"{name}.py").expanduser()
    if (suffix or spec.endswith(".py")) and own.is_file():
        return own, arguments
    bundled = {
        path.relative_to(_BUNDLED).with_suffix("").as_posix(): path
        for path in sorted(_BUNDLED.rglob("[!_]*.py"))
    }
    for candidate in (name.removeprefix("configs/"), f"studies/{name}"):
        if candidate in bundled:
            return bundled[candidate], arguments
    raise UserError(f"{unknown('config', name, bundled)} Or give the path of a .py file.")
