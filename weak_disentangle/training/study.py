"""One config on several data sets: a folder with a run in it for each."""

from collections.abc import Sequence
from pathlib import Path, PurePath

from ml_collections import ConfigDict

from weak_disentangle import storage
from weak_disentangle.datasets import load
from weak_disentangle.errors import UserError
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.settings.fields import changed_fields, flatten, resolve
from weak_disentangle.settings.loading import override
from weak_disentangle.training.identity import is_source, runs_in
from weak_disentangle.training.job import published_facts
from weak_disentangle.training.planning import digest, list_members, slug


def plan(
    config: ConfigDict, sources: Sequence[str], name: str, workdir: storage.PathLike | None
) -> list[tuple[ConfigDict, str]]:
    """Each data set's config and folder. A mistake in the last one is found before any trains."""
    if not sources:
        raise UserError("A study needs at least one data set.")
    configs = {source: override(config, {"data": source}) for source in map(str, sources)}
    for source, one in configs.items():
        given = flatten(one)
        fields = resolve(given)
        if facts := published_facts(fields):
            list_members(given, facts)
        else:
            names = "data_dir", "labels", "factors", "skip_missing", "range", "bands", "encoding"
            load.peek(source, **{name: fields[name] for name in names})
    # Without the sweep's values or the data sets, so that both can grow.
    fields = resolve(flatten(config))
    mark = digest([fields["preset"], changed_fields(fields) | {"sweep": None}], 8)
    root = RunFolder(workdir or Path("runs") / f"{slug(name)}-{mark}-study")
    if root.exists():
        raise UserError(f"{root.name} holds one run. A study needs a folder of its own.")
    return [
        (one, str(storage.path(root.name) / _folder(root, source)))
        for source, one in configs.items()
    ]


def _folder(root: RunFolder, source: str) -> str:
    """A function of that data set alone. Many files are called pairs.csv."""
    if name := load.catalog_name(source):
        return name
    place = source if source.startswith("tfds:") else str(load.local(source))
    stem = slug(PurePath(source).stem) or "data"
    for path, record in runs_in(root.path, f"{stem}-*"):  # The project may have been renamed.
        if is_source(record["data"], "data", place):
            return path.name
    return f"{stem}-{digest(place, 6)}"
