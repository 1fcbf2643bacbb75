"""Starts and stops the judging page's server."""

import contextlib
import errno
import getpass
import logging
import os
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from typing import Self

import flask
import waitress
from threadpoolctl import threadpool_limits
from waitress import wasyncore

from weak_disentangle.errors import UserError, warn
from weak_disentangle.judge.app import LOOPBACK, create_app
from weak_disentangle.judge.factors import Factors
from weak_disentangle.judge.gallery import Gallery
from weak_disentangle.judge.learning import Learning
from weak_disentangle.judge.session import Session
from weak_disentangle.judge.store import AnswerStore

PORT = 8650


class JudgingPage:
    """A page that is being served, at `address`, until `close`. Also a context manager."""

    def __init__(self, address: str, session: Session, running: contextlib.ExitStack) -> None:
        self.address = address
        self._session, self._running = session, running

    @property
    def answers(self) -> int:
        """How many judgements the file holds."""
        return sum(row.is_answer for row in self._session.store.rows.values())

    def close(self) -> None:
        """Stops the server and frees the file. Every answer is on disk already."""
        self._running.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"JudgingPage({self.address!r})"


def judge_images(
    images: str | os.PathLike[str],
    *,
    rank: str | Sequence[str] = (),
    share: str | Sequence[str] = (),
    out: str | os.PathLike[str] = "pairs.csv",
    judge: str | None = None,
    backbone: str | None = None,
    features: str | os.PathLike[str] | None = None,
    host: str = LOOPBACK[0],
    port: int | None = None,
    browser: bool = True,
    seed: int | None = None,
) -> JudgingPage:
    """Serves a page that collects judgements, in the background, and returns at once.

    Args:
      images: a folder of images, at any depth.
      rank: factors of which an image has more or less, as a list or as "size,age".
      share: factors in which two images are the same or different.
      out: the CSV of pairs to write or add to. With no factor named, its own are asked about.
      judge: the name written beside each answer. By default the user's login.
      backbone: as the `photos` config takes it: a name, a folder, or "pixels".
      features: a file of your own embeddings, in place of a backbone.
      host: the address to listen on.
      port: by default 8650, or any free one if that is busy. 0 is any free one.
      browser: whether to open the page.
      seed: fixes the random pairs and sides, never the key.

    Returns:
      The running page: open its `address`, and `close()` it when done.
    """
    with contextlib.ExitStack() as running:
        listener = running.enter_context(_listen(host, port))
        gallery = Gallery(images)
        store = running.enter_context(AnswerStore(out, gallery).locked())
        learning = Learning(gallery, backbone, features)
        session = Session(store, learning, Factors(store, rank, share), judge or _login(), seed)
        store.create()
        running.enter_context(threadpool_limits(1, "blas"))  # The browser needs a core too.
        # A request waits this long for the model's threads at each of its system calls.
        running.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(0.0005)
        running.enter_context(session.working())
        key = secrets.token_hex(16)
        running.enter_context(_serving(create_app(session, key, host), listener))
        name = f"[{host}]" if ":" in host else host
        address = f"http://{name}:{listener.getsockname()[1]}/{key}/"
        if browser:  # In a thread, since some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        return JudgingPage(address, session, running.pop_all())


def _listen(host: str, port: int | None) -> socket.socket:
    if not host.strip("0.:"):
        raise UserError(f"--host={host} means every address. Name the one that judges will open.")
    if port is not None and not 0 <= port < 1 << 16:
        raise UserError(f"--port={port} is no port. Choose one from 1024 to 65535.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return _listen(host, 0)
        if error.errno == errno.EADDRINUSE:
            raise UserError(
                f"Port {port} is already in use. Choose another --port, or leave that flag out."
            ) from None
        raise UserError(
            f"Cannot listen on {host}: {error.strerror}. Check --host and --port."
        ) from None
    if host not in LOOPBACK:
        warn(f"Traffic to {host} is not encrypted, and whoever sees the address can use the page.")
    return listener


@contextlib.contextmanager
def _serving(app: flask.Flask, listener: socket.socket) -> Iterator[None]:
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # Thumbnails do queue up.
    connections: dict[int, socket.socket] = {}
    server = waitress.create_server(
        app, connections, sockets=[listener], threads=8, max_request_body_size=1 << 16
    )
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: wasyncore.close_all(connections))
        thread.join()


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "judge"
