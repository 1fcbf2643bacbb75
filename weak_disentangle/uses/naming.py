"""One spelling of an image's name, by which the tables of different commands can be joined."""

import os
from collections.abc import Sequence

from weak_disentangle.io.locations import path_from
from weak_disentangle.io.text import readable
from weak_disentangle.runs.model import TrainedModel

SPELLINGS = ("table", "full")


def spelled(paths: Sequence[str], spelling: str, model: TrainedModel) -> list[str]:
    """As the run's table of images would name them, or in full."""
    if spelling == "full":
        return [readable(os.path.abspath(path)).replace(os.path.sep, "/") for path in paths]
    sources = {**model.data["sources"], **model.moved}
    source = sources.get("table") or sources["data"] or "."
    folder = source if os.path.isdir(source) else os.path.dirname(source) or "."
    return [path_from(folder, path) for path in paths]
