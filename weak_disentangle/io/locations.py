"""Paths across drives, links and file systems that ignore letter case."""

import os
from collections.abc import Hashable

from weak_disentangle.io.text import fold, readable

AnyPath = str | os.PathLike[str]


def path_from(folder: AnyPath, path: AnyPath) -> str:
    """How a file in `folder` names `path`: with forward slashes, and relative if that is possible.

    Nothing relative leads to another drive, so such a path is written in full.
    """
    start, end = _absolute(folder), _absolute(path)
    try:
        written = os.path.relpath(end, start)
        if written.split(os.path.sep)[0] == os.pardir:  # ".." leads up from where a link points.
            parent, name = os.path.split(end)
            end_really = os.path.join(os.path.realpath(parent), name)
            written = os.path.relpath(end_really, os.path.realpath(start))
    except ValueError:
        written = end
    return readable(written).replace(os.path.sep, "/")


def identity(path: AnyPath) -> Hashable:
    """A key that is equal for two spellings of one file or folder: photos/1.jpg and Photos/1.JPG.

    A link to a file, hard or symbolic, is a file of its own. A missing file has only its spelling.
    """
    parent, name = os.path.split(_absolute(path))
    try:
        folder, file = os.stat(parent), os.lstat(os.path.join(parent, name))
    except (OSError, ValueError):
        return os.path.normcase(os.path.join(parent, name))
    if not folder.st_ino or not file.st_ino:  # Some network drives number no files.
        return os.path.normcase(os.path.join(os.path.realpath(parent), name))
    return folder.st_dev, folder.st_ino, file.st_ino, fold(name)


def _absolute(path: AnyPath) -> str:
    """As `abspath`, which would however take link/.. for the folder that holds the link."""
    climbs = os.pardir in os.fspath(path).replace(os.path.sep, "/").split("/")
    parent, name = os.path.split(path)
    return os.path.abspath(os.path.join(os.path.realpath(parent), name) if climbs else path)
