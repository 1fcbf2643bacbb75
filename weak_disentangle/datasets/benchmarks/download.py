"""Downloads through pooch. A file gets its name only once it is known to be sound."""

import dataclasses
import logging
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

import filelock
from PIL import Image

from weak_disentangle import __version__
from weak_disentangle.errors import UserError
from weak_disentangle.io.arrayfile import reading

_TIMEOUT = 20  # Seconds of silence.


@dataclasses.dataclass(frozen=True)
class Remote:
    url: str
    checksum: str | None = None  # "sha256:..." or "md5:...". None: the format is checked instead.

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def instructions(remotes: Sequence[Remote], folder: Path) -> str:
    wanted = [f"  {remote.name} from {remote.url}" for remote in remotes]
    return "\n".join([f"Get the following and put it in {folder}, or set data_dir:", *wanted])


def download(remotes: Sequence[Remote], folder: Path) -> list[Path]:
    """Fetches into `folder` those files that it lacks."""
    for remote in remotes:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(folder / ".download.lock"):
                if not (folder / remote.name).exists():
                    _retrieve(remote, folder)
        except (OSError, ValueError) as error:  # The errors of requests are OSErrors.
            missing = [each for each in remotes if not (folder / each.name).exists()]
            raise UserError(
                f"Could not download {remote.name}: {_reason(error)}. Nothing of it was kept.\n"
                + instructions(missing, folder)
            ) from None
    return [folder / remote.name for remote in remotes]


def _retrieve(remote: Remote, folder: Path) -> None:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    http = pooch.HTTPDownloader(
        progressbar=sys.stderr.isatty(),
        chunk_size=1 << 20,
        timeout=_TIMEOUT,
        headers={"User-Agent": f"weak-disentangle/{__version__}"},  # Wikimedia insists on one.
    )

    def checked(url: str, draft: str, owner: object) -> None:
        http(url, draft, owner)
        _check(Path(draft), remote)

    print(f"Downloading {remote.url} to {folder}", file=sys.stderr)
    pooch.retrieve(remote.url, remote.checksum, remote.name, folder, downloader=checked)


def _check(draft: Path, remote: Remote) -> None:
    with draft.open("rb") as file:
        if file.read(256).lstrip().startswith(b"<"):
            raise UserError("the server sent a web page in its place")
    if remote.checksum:
        return
    try:
        with reading(draft, "whole", SyntaxError):
            if remote.name.endswith(".npz"):
                with zipfile.ZipFile(draft) as archive:
                    if archive.testzip():
                        raise ValueError
            else:
                with Image.open(draft) as image:
                    image.load()
    except UserError:
        raise UserError("it arrived damaged or cut short") from None


def _reason(error: Exception) -> str:
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the transfer was cut"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return f"the server cannot be reached ({type(error).__name__})"
    return "its checksum is wrong" if "hash of downloaded file" in str(error) else str(error)
