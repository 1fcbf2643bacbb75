"""Ctrl-C and SIGTERM: save first, then stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__("Stopped, with nothing lost. Run the same command to resume.")
        self.signal = number


@contextlib.contextmanager
def _handled_by(handler: Any) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield  # Python gives signals to the main thread alone.
        return
    before = {number: signal.signal(number, handler) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Collects signals in the list it yields, and raises `Interrupted` when the block is done."""
    received: list[int] = []
    with _handled_by(lambda number, _: received.append(number)):
        yield received
    if received:
        raise Interrupted(received[0])


def raising() -> contextlib.AbstractContextManager[None]:
    """For work that leaves nothing unsaved: stop at once, and release the folder on the way."""

    def stop(number: int, _: Any) -> None:
        raise Interrupted(number)

    return _handled_by(stop)


def fatal() -> contextlib.AbstractContextManager[None]:
    """For a command's compiling, during which Python could not run a handler for a minute."""
    return _handled_by(signal.SIG_DFL)
