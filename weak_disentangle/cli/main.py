"""The `weak-disentangle` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import functools
import importlib
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from absl import app, flags, logging
from absl.flags import argparse_flags

from weak_disentangle import __version__
from weak_disentangle.errors import Notice, UserError, unknown, warn

COMMANDS = {
    "train": "train a model or a sweep, then score and show it",
    "judge": "collect judgements in the browser, with the model choosing the pairs",
    "next-pairs": "write the pairs to ask next as a CSV, for a crowd platform",
    "evaluate": "score the models of a run in full",
    "select": "rank a sweep's members from pairs alone",
    "report": "turn a run into one HTML page, with the paper's figures",
    "compare": "make one table of runs and outside encoders, over seeds",
    "encode": "write named codes for new images",
    "contrast": "compare groups of images on a factor, with an interval that holds",
    "explain": "show where in an image a code comes from",
    "find": "find images like one, or with more or less of a factor",
    "edit": "change one factor of real images, and keep the rest",
    "export": "write an encoder as one ONNX file",
    "translate": "carry images from one domain to the other",
    "score": "score any encoder's codes against true factors",
    "guarantees": "say what some supervision guarantees, and what to collect next",
    "data": "list, fetch, import, describe and preview data sets",
}


def run(command: str | None = None) -> None:
    """Runs the process's arguments and exits. `command` fixes the subcommand."""
    argv = [sys.argv[0], *([command] if command else []), *sys.argv[1:]]
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may not be in the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    app.run(lambda argv: main(argv[1:]), argv, flags_parser=_leave_flags)


def main(argv: Sequence[str]) -> int:
    """Runs one subcommand and returns the exit status. A user's mistake shows no traceback."""
    if not argv or argv[0] in ("-h", "--help", "help"):
        print("usage: weak-disentangle COMMAND [--help] ...\n")
        print("\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items()))
        return 0 if argv else 2
    if argv[0] == "--version":
        print(__version__)
        return 0
    with warnings.catch_warnings():
        warnings.simplefilter("default", Notice)
        show = functools.cache(_show_warning)  # Images that are read twice are remarked on once.
        warnings.showwarning = lambda message, *_, **__: show(str(message))
        try:
            return _dispatch(argv[0], argv[1:])
        except BrokenPipeError:  # The reader has seen enough, as `head` does.
            return 141
        except (UserError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return getattr(error, "exit_status", 1)
        except KeyboardInterrupt as stop:
            print(str(stop) or "Interrupted.", file=sys.stderr)
            return 128 + getattr(stop, "signal", 2)


class _Store(argparse.Action):
    """argparse keeps the last of a repeated flag, in silence."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        args: argparse.Namespace,
        value: Any,
        flag: Any = None,
    ) -> None:
        if vars(self).setdefault("first", value) != value:
            if self.dest == "workdir":
                raise UserError(f"--workdir is given twice: {vars(self)['first']} and {value}.")
            warn(f"{flag} is given twice. The last one counts: {value}.")
        setattr(args, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.register("action", None, _Store)


def _dispatch(name: str, arguments: Sequence[str]) -> int:
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    # Only the chosen command is imported: several must start without JAX.
    command = importlib.import_module(f"{__package__}.{name.replace('-', '_')}")
    parser = _Parser(
        f"weak-disentangle {name}",
        description=command.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.add_arguments(parser)
    args, rest = parser.parse_known_args(arguments)
    if parser.get_default("overrides") is not None:
        args.overrides = rest  # --config.FIELD=VALUE: only the config knows its fields.
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return command.run(args) or 0


def _leave_flags(argv: list[str]) -> list[str]:
    """Takes absl's own flags, such as --verbosity, and leaves the rest to the subcommand."""
    parser = argparse_flags.ArgumentParser(add_help=False, allow_abbrev=False)
    rest = parser.parse_known_args(argv[1:])[1]
    if not flags.FLAGS["verbosity"].present:
        logging.set_verbosity(logging.WARNING)  # Orbax and JAX narrate at absl's default.
    return [argv[0], *rest]


def _show_warning(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)
