"""How the package tells a user that something is wrong."""

import contextlib
import contextvars
import difflib
import warnings
from collections.abc import Iterable, Iterator

_collected = contextvars.ContextVar[list[str] | None]("notices", default=None)


class UserError(ValueError):
    """A mistake in the input. The message names the cause and the fix."""


class Notice(UserWarning):
    """Something the user should know, which does not stop the work."""


def warn(message: str) -> None:
    if (notices := _collected.get()) is None:
        warnings.warn(message, Notice, stacklevel=2)
    else:
        notices.append(message)


@contextlib.contextmanager
def collected_notices() -> Iterator[list[str]]:
    """Lists the block's notices in place of giving them. Other threads' are given as usual."""
    notices: list[str] = []
    token = _collected.set(notices)
    try:
        yield notices
    finally:
        _collected.reset(token)


def unknown(what: str, name: object, valid: Iterable[str]) -> UserError:
    """The error for a name that is not among `valid`, with the nearest one as a hint."""
    choices = list(valid)
    hint = suggestion(name, choices)
    return UserError(f"Unknown {what} {name!r}.{hint} Valid: {', '.join(choices)}.")


def suggestion(name: object, valid: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(str(name), list(valid), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
