"""What programs can rely on: public names, signatures, config fields and flags, as plain JSON.

A release's maker records this, and its test compares the record with the package as it is now.
"""

import argparse
import contextlib
import inspect
import io
from unittest import mock

import weak_disentangle as wd
from weak_disentangle.cli import main
from weak_disentangle.settings.fields import flatten

# By class, the attributes that docs/python.md lists. Their constructors are not public.
ATTRIBUTES = {
    "Run": "models model scores evaluate select report dataset",
    "Model": "encode uncertainty write_codes generate can_generate infer reconstruct edit "
    "can_infer find export translate pure code_names owners latent_owners id seed settings "
    "supervision step",
    "JudgingPage": "answers close",
    "UserError": "",
}


def signatures():
    """By dotted public name: its parameters in order, or None if it takes none."""
    found = {}
    for name in wd.__all__:
        thing = getattr(wd, name)
        found[name] = None if name in ATTRIBUTES else _parameters(thing)
        for attribute in ATTRIBUTES.get(name, "").split():
            found[f"{name}.{attribute}"] = _parameters(getattr(thing, attribute))
    return found


def _parameters(thing):
    if not callable(thing):
        return None
    return {
        name: {"kind": one.kind.name, "default": _plain(one.default)}
        for name, one in inspect.signature(thing).parameters.items()
    }


def config_fields():
    return {name: _plain(value) for name, value in flatten(wd.default_config()).items()}


def flags():
    """By command, such as "data import": its flags, and its positional arguments by place."""
    found = {}
    for command in main.COMMANDS:
        stop = mock.patch.object(
            argparse.ArgumentParser, "parse_known_args", autospec=True, side_effect=SystemExit
        )
        with (
            stop as parse,
            contextlib.suppress(SystemExit),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            main.main([command])
        found |= _flags_of(command, parse.call_args.args[0])
    return found


def _flags_of(command, parser):
    found, places = {command: {}}, iter(range(100))
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                found |= _flags_of(f"{command} {name}", inner)
            continue
        for name in action.option_strings or [f"argument {next(places)}"]:
            found[command][name] = {
                "nargs": action.nargs,
                "repeats": isinstance(action, argparse._AppendAction),
                "required": action.required,
                "default": _plain(action.default),
                "choices": list(action.choices or ()),
            }
    return found


def _plain(value):
    if value is inspect.Parameter.empty:
        return "(required)"
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float | None) else "(an object)"
