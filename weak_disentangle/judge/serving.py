"""Starts and stops the judging page's server."""

import contextlib
import errno
import getpass
import logging
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self
from urllib.parse import urljoin

import flask
import waitress
from threadpoolctl import threadpool_limits
from waitress import wasyncore

from weak_disentangle.errors import UserError, warn
from weak_disentangle.judge import findings
from weak_disentangle.judge.app import LOOPBACK, create_app
from weak_disentangle.judge.gallery import Gallery
from weak_disentangle.judge.learning import Learning
from weak_disentangle.judge.options import AnyPath, Options
from weak_disentangle.judge.pairfile import sole_writer
from weak_disentangle.judge.session import Session
from weak_disentangle.judge.store import AnswerStore
from weak_disentangle.judge.study import Command, JudgingStudy

PORT = 8650


class JudgingPage:
    """A page that is being served until `close`. Also a context manager.

    `address` is the owner's, which shows everything.
    """

    def __init__(self, address: str, session: Session, running: contextlib.ExitStack) -> None:
        self.address = address
        self._session, self._running = session, running

    @property
    def answers(self) -> int:
        """How many judgements the file holds."""
        return int(self._session.store.is_answer().sum())

    @property
    def links(self) -> dict[str, str]:
        """Each judge's blind address, by name."""
        keys = self._session.study.plan.links
        return {name: urljoin(self.address, f"/{key}/") for name, key in keys.items()}

    @property
    def train_command(self) -> str:
        """The command whose verdict and codes are those of the page."""
        return findings.train_command(self._session)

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
    images: AnyPath,
    *,
    rank: str | Sequence[str] = (),
    share: str | Sequence[str] = (),
    out: AnyPath = "pairs.csv",
    judge: str | None = None,
    judges: str | Sequence[str] = (),
    quota: int | None = None,
    overlap: float | None = None,
    questions: AnyPath | None = None,
    table: AnyPath | None = None,
    specimen: str | None = None,
    ignore: str | Sequence[str] | None = None,
    between: str | None = None,
    within: str | None = None,
    backbone: str | None = None,
    features: AnyPath | None = None,
    encoding: str | None = None,
    range: str | Sequence[float] | None = None,
    bands: str | Sequence[int] | None = None,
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
      judge: the name written beside the owner's answers. By default the user's login.
      judges: names that each get a blind link, as a list or as "a,b". See `JudgingPage.links`.
      quota: how many answers each judge gives on each factor.
      overlap: the share of a judge's pairs that go to every judge. With several, by default 0.1.
      questions: a CSV of factors to ask about, with their wording and their two ends.
      table: a CSV with a row for each image, and any columns.
      specimen: the column whose values the verdict is tested by.
      ignore: the columns that codes must not follow.
      between: a column. Every pair is then drawn at random from two of its groups.
      within: a column. Every pair is then drawn at random from images that share its value.
      backbone: as the `photos` config takes it: a name, a folder, or "pixels".
      features: a file of your own embeddings, in place of a backbone.
      encoding: of text files that are not UTF-8.
      range: the values of black and white in deep images.
      bands: the one that is grey, or those that are red, green and blue, counted from 1.
      host: the address to listen on.
      port: by default the study's last or 8650, or any free one if that is busy. 0 is any free one.
      browser: whether to open the page.
      seed: fixes the random pairs and sides, never the keys.

    Returns:
      The running page: open its `address`, and `close()` it when done.
    """
    _check_address(host, port)
    options = Options(
        backbone, features, table, specimen, ignore, questions, encoding, range, bands
    )
    command = Command(rank, share, options.prompts, judge or _login(), judges, quota, overlap)
    gallery = Gallery(images, options)
    with contextlib.ExitStack() as running:
        running.enter_context(sole_writer(Path(out).expanduser()))
        store = AnswerStore(out, gallery, encoding)
        store.file.check_encoding()
        study = JudgingStudy(store, command)
        learning = Learning(gallery, options, study.prompts, between, within)
        listener = running.enter_context(_listen(host, port, study.plan.port))
        usual, study.plan.port = study.plan.port, listener.getsockname()[1]
        if study.plan.links and usual not in (None, study.plan.port):
            warn(
                f"The port was {usual} and is now {study.plan.port}. Send the judges' links again."
            )
        if not store.file.stamp:  # This shows at the start that the file can be written.
            store.file.write()
        if not study.is_plain:
            study.save()
        session = Session(store, study, learning, seed)
        running.enter_context(threadpool_limits(1, "blas"))  # The browser needs a core too.
        # A request waits this long for the model's threads at each of its system calls.
        running.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(0.0005)
        key = secrets.token_hex(16)
        # Before any thread starts: Flask parses Python, which is not safe beside them in 3.11.
        app = create_app(session, key, host)
        running.enter_context(learning.working(session.standing, seed))
        running.enter_context(_serving(app, listener))
        name = f"[{host}]" if ":" in host else host
        address = f"http://{name}:{study.plan.port}/{key}/"
        if browser:  # In a thread, since some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        return JudgingPage(address, session, running.pop_all())


def _check_address(host: str, port: int | None) -> None:
    if not host.strip("0.:"):
        raise UserError(f"--host={host} means every address. Name the one that judges will open.")
    if port is not None and not 0 <= port < 1 << 16:
        raise UserError(f"--port={port} is no port. Choose one from 1024 to 65535.")


def _listen(host: str, port: int | None, usual: int | None = None) -> socket.socket:
    """With no `port`, on the `usual` one if that is free, since the judges' links name it."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        wanted = (usual or PORT) if port is None else port
        listener = socket.create_server((host, wanted), family=family)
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
        app,
        connections,
        sockets=[listener],
        threads=16,
        connection_limit=400,  # A browser keeps six open. Windows can wait on 512.
        max_request_body_size=1 << 16,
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
    except (ImportError, KeyError, OSError):  # A container's user may have no name.
        return "judge"
