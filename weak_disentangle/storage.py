"""Buckets, and errors that pass: an outage is waited out, and then ends in exit status 75.

Launchers run a command again after 75. They take status 1 for a mistake, and delete the TPU.
"""

import contextlib
import errno
import functools
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import ParamSpec, TypeVar, cast

from etils.epath.gpath import PosixGPath

from weak_disentangle.errors import UserError

PathLike = str | os.PathLike[str]

WAITS = (1, 4, 15, 30)  # Seconds before each further try.
TRY_AGAIN = 75  # EX_TEMPFAIL

_HTTP_STATUSES = {408, 429, 500, 502, 503, 504}
_SHARED_DISK_ERRORS = {errno.ESTALE, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH}
# JAX has one class for every error of a device, and tells them apart by these words.
_DEVICE_ERRORS = re.compile(
    r"\b(UNAVAILABLE|ABORTED|CANCELLED|DEADLINE_EXCEEDED|DATA_LOSS):|halted unexpectedly|\bECC\b"
)
_P = ParamSpec("_P")
_R = TypeVar("_R")


class Outage(OSError):
    """Storage or a device is out of reach for now. The same command may work later."""

    exit_status = TRY_AGAIN


def is_passing(error: BaseException) -> bool:
    """Whether trying again may help."""
    gcsfs = sys.modules.get("gcsfs.retry")  # Optional, and loaded if the error can be its own.
    return (
        isinstance(error, ConnectionError | TimeoutError)
        or getattr(error, "errno", None) in _SHARED_DISK_ERRORS
        or getattr(error, "code", None) in _HTTP_STATUSES
        or (isinstance(error, RuntimeError) and bool(_DEVICE_ERRORS.search(str(error))))
        or (gcsfs is not None and gcsfs.is_retriable(error))
    ) and not isinstance(error, BrokenPipeError)  # That is a reader who has seen enough.


@contextlib.contextmanager
def outages() -> Iterator[None]:
    """Turns an error that may pass into an `Outage`."""
    try:
        yield
    except Exception as error:
        if not is_passing(error):
            raise
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise Outage(
            f"Storage or a device is out of reach ({cause}). "
            "What was saved is intact: run the command again to resume."
        ) from error


def retried(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """`function`, called again after an error that may pass. It must be safe to repeat."""

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        for seconds in WAITS:
            try:
                return function(*args, **kwargs)
            except Exception as error:
                if not is_passing(error):
                    raise
            time.sleep(seconds)
        with outages():
            return function(*args, **kwargs)

    return call


def _request(method: Callable[_P, _R]) -> Callable[_P, _R]:
    """A retried method of a path that fails as a file does, whatever the bucket's client raises."""

    @functools.wraps(method)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return retried(method)(*args, **kwargs)
        except OSError:
            raise
        except ImportError as error:
            raise OSError(
                f'{args[0]} needs gcsfs. In the checkout: pip install ".[gcs]"'
            ) from error
        except Exception as error:
            raise OSError(f"The bucket refused a request for {args[0]}: {error}") from error

    return call


class BucketPath(PosixGPath):
    """A gs:// path that waits out an outage, as do the paths made from it."""

    exists = _request(PosixGPath.exists)
    is_dir = _request(PosixGPath.is_dir)
    mkdir = _request(PosixGPath.mkdir)
    read_bytes = _request(PosixGPath.read_bytes)
    read_text = _request(PosixGPath.read_text)
    rmtree = _request(PosixGPath.rmtree)
    unlink = _request(PosixGPath.unlink)
    write_bytes = _request(PosixGPath.write_bytes)

    @_request
    def stat(self) -> SimpleNamespace:  # type: ignore[override]
        return SimpleNamespace(st_size=super().stat().length)  # Under the name that pathlib uses.

    @_request
    def iterdir(self) -> Iterator["BucketPath"]:
        return iter(list(super().iterdir()))  # Whole, so that it fails where it can be tried again.

    @_request
    def glob(self, pattern: str) -> Iterator["BucketPath"]:
        return iter(list(super().glob(pattern)))


def path(name: PathLike) -> Path:
    """The path of a file or folder on a disk, or one in a bucket that behaves like it."""
    if "://" not in os.fspath(name):
        return Path(os.path.expanduser(name))  # cmd.exe leaves ~ as it is, and so does --out=~/x.
    if re.search(r"[*?\[]", os.fspath(name)):
        raise UserError(
            f"A bucket's client takes * ? and [ for a pattern. Leave them out of {name}."
        )
    # Or etils takes TensorFlow wherever it is installed.
    os.environ.setdefault("EPATH_USE_TF", "0")
    return cast(Path, BucketPath(name))


def remove(path: Path) -> None:
    """Deletes a file, or a folder with all that is in it, if it is there."""
    if not path.is_dir():
        path.unlink(missing_ok=True)
    elif isinstance(path, BucketPath):
        path.rmtree()
    else:
        shutil.rmtree(path)
