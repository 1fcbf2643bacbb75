"""Which folder a job belongs in, what a folder accepts, and what it records of a job."""

import contextlib
import functools
import importlib.metadata
import os
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from weak_disentangle import __version__, backbones, files, storage
from weak_disentangle.datasets import load
from weak_disentangle.engine.members import Member
from weak_disentangle.errors import UserError
from weak_disentangle.io import locations
from weak_disentangle.methods.registry import METHODS, PLUGINS, parts_of
from weak_disentangle.report.records import DataRecord, RunRecord
from weak_disentangle.runs.data import DESCRIPTIONS
from weak_disentangle.runs.folder import FORMAT, RunFolder
from weak_disentangle.runs.saved import changed_plugins
from weak_disentangle.settings.fields import (
    EDITION,
    changed_fields,
    defaults_of,
    operational,
)
from weak_disentangle.settings.loading import override
from weak_disentangle.training.job import Job
from weak_disentangle.training.planning import by_driver, digest, slug

_WRITTEN = (  # What a run's commands may replace in its folder.
    *("members", "hosts", "figures", "config.json", "selection.json", "report.html"),
    *("scores.json", "scores.csv"),
)
_DEFAULT_BACKBONES = (backbones.DEFAULT, backbones.WITH_TEXT)
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy")


def check(folder: RunFolder, job: Job) -> None:
    """Refuses a folder that holds something else. Writes nothing."""
    if not folder.exists():
        for name in _WRITTEN:
            if (folder.path / name).exists():
                raise UserError(f"{folder.name} holds {name} but no run.json. Choose another.")
    elif changes := _differences(folder, folder.read(), job):
        raise UserError(
            f"{folder.name} holds another run: {'; '.join(changes)}. "
            "It is untouched. Choose another --workdir, or leave the flag out."
        )


def _differences(folder: RunFolder, record: RunRecord, job: Job) -> list[str]:
    config = job.config
    before = defaults_of(record["config"]) | record["config"]
    # A sweep may grow, by values or by fields. growth.py compares the members themselves.
    free = {*operational(), "edition", "sweep", "grid", *_swept(record), *_swept(job)}
    changes = [
        f"{name} was {before[name]!r} and is now {value!r}"
        for name, value in config.items()
        if name not in free and before[name] != value
    ]
    if _data_changed(record, job) and not changes and not _may_refit(record, job):
        places = [name for name, source in job.data_record["sources"].items() if source]
        now, then = (", ".join(str(one.get(name)) for name in places) for one in (config, before))
        changes.append(f"the data ({now}) differs from that of {then} then")
    for method, plugin in changed_plugins(folder, record).items():
        if plugin["loaded"]:
            changes.append(f"{plugin['file']} has changed since it trained {method} here")
    return changes


def _swept(run: RunRecord | Job) -> set[str]:
    if isinstance(run, Job):
        return {name for member in run.members for name in member.settings}
    return {name for member in run["members"] for name in member["settings"]}


def _data_changed(record: RunRecord, job: Job) -> bool:
    return record["data"]["fingerprint"] != job.data_record["fingerprint"]


def _may_refit(record: RunRecord, job: Job) -> bool:
    """Whether it reads the same files as before, and takes only moments to fit again."""
    if job.stepped or any(one["fields"]["method"] not in METHODS for one in record["members"]):
        return False
    sources = _defining_sources(job)
    if job.default_backbone and record["data"]["sources"].get("backbone") in _DEFAULT_BACKBONES:
        del sources["backbone"]
    same = (is_source(record["data"], field, now) for field, now in sources.items())
    return all(same) and not by_driver(list(map(Member.from_json, record["members"]))).stepped


def _defining_sources(job: Job) -> dict[str, str | None]:
    return {k: v for k, v in job.data_record["sources"].items() if k not in DESCRIPTIONS}


def is_source(data: DataRecord, field: str, now: str | None) -> bool:
    """Whether the file or name `now` is what a run has for that config field."""
    then = data["sources"].get(field)
    if not then or not now or then == now:
        return then == now
    return locations.identity(then) == locations.identity(now)


def is_outdated(folder: RunFolder, job: Job) -> bool:
    """Whether the folder, which has passed `check`, holds a fit that the job replaces."""
    if not folder.exists():
        return False
    record, checksums = folder.read(), job.data_record["checksums"]
    edited = record["data"].get("checksums", checksums) != checksums  # If only in its lines' order.
    described = any(
        record["config"].get(name) != job.config[name] for name in ("specimen", "ignore")
    )
    return _data_changed(record, job) or ((edited or described) and _may_refit(record, job))


def recorded_members(folder: RunFolder, job: Job) -> list[Member]:
    """Those of the folder's members that `job` may ask for again."""
    if not folder.exists() or is_outdated(folder, job):
        return []
    methods, steps = {member.fields["method"] for member in job.members}, job.config["steps"]
    members = folder.read()["members"]
    return [Member.from_json(m, steps) for m in members if m["fields"]["method"] in methods]


def record_of(folder: RunFolder, job: Job, name: str, device: str) -> RunRecord:
    """The run's new record. Members of earlier commands stay, as with fewer `seeds`."""
    data, members, history = job.data_record.copy(), {}, []
    plugins: dict[str, Any] = {
        part: PLUGINS[part]
        for one in job.members
        for part in parts_of(one.fields)
        if part in PLUGINS
    }
    if folder.exists():
        history = (before := folder.read())["versions"]
        if not is_outdated(folder, job):
            members = {member["id"]: member for member in before["members"]}
            newly_swept = _swept(job) - _swept(before)
            for member in members.values():  # A field that is swept from now on tells it apart too.
                member["settings"] |= {
                    k: v for k, v in member["fields"].items() if k in newly_swept
                }
            recorded = before.get("plugins", {})
            plugins = recorded | plugins | {k: recorded[k] for k in changed_plugins(folder, before)}
            data["checksums"] = before["data"].get("checksums", data["checksums"])
    for one in job.members:
        settings = members[one.id]["settings"] if one.id in members else {}
        members[one.id] = one.to_json() | {"settings": settings | one.settings}
    versions = {library: importlib.metadata.version(library) for library in _LIBRARIES}
    versions |= {"weak_disentangle": __version__, "python": platform.python_version()}
    versions["device"] = device
    return {
        "format": FORMAT,
        "name": name,
        "config": job.config,
        "data": data,
        "versions": history if versions in history else [*history, versions],
        "members": list(members.values()),
        "plugins": plugins,
    }


def locate(
    config: ConfigDict, name: str, workdir: storage.PathLike | None
) -> tuple[Job, RunFolder]:
    """The job, and its folder. A run that has begun keeps its presets and its rules of reading."""
    if workdir and os.path.isfile(workdir):
        raise UserError(f"{workdir} is a file. --workdir takes a folder.")
    files.check_writable(storage.path(workdir or "runs") / "scores.csv")
    prepare = functools.cache(
        functools.partial(Job.prepare, config)
    )  # By the version of the rules.
    folder = RunFolder(workdir or _default_workdir(name, config.data, prepare))
    if not folder.exists():
        return prepare(load.RULES), folder
    files.check_writable(folder.path / "scores.csv")
    record = folder.read()
    rules = record["data"].get("rules", 1)
    then = defaults_of(record["config"]) | record["config"]
    kept = {name: then[name] for name in ("encoding", "edition") if not config[name]}
    if kept := {name: value for name, value in kept.items() if value not in (None, EDITION)}:
        return Job.prepare(override(config, kept), rules), folder
    return prepare(rules), folder


def _default_workdir(name: str, source: str | None, prepare: Callable[[int], Job]) -> Path:
    """Other rules give the same files another fingerprint, so those of older runs come first."""
    older = {
        record["data"].get("rules", 1)
        for _, record in (runs_in(Path("runs"), "*") if source else ())
        if is_source(record["data"], "data", str(load.local(str(source))))
    }
    for rules in older - {load.RULES}:
        with contextlib.suppress(UserError):
            if (path := _workdir_of(name, prepare(rules))).exists():
                return path
    return _workdir_of(name, prepare(load.RULES))


def _workdir_of(name: str, job: Job) -> Path:
    """runs/NAME-DIGEST. The digest covers what `check` compares, less defaults."""
    data, changed, swept = job.data_record, changed_fields(job.config), _swept(job)
    content = data["fingerprint"] if job.stepped else _defining_sources(job)  # A refit stays put.
    mark = digest([job.config["preset"], changed, sorted(swept), content], 8)
    # The same run may have begun under another spelling, or with its data under another name.
    if found := sorted(Path("runs").glob(f"*-{mark}")):
        return found[0]
    supervised = [v for k, v in changed.items() if k.startswith("supervision.") and job.stepped]
    stem = slug(" ".join([name, *(v for v in supervised if isinstance(v, str)), data["name"]]))
    # Or with fewer values in its sweep, or before the project's folder was renamed.
    for path, record in runs_in(Path("runs"), f"{stem}-{'[0-9a-f]' * 8}"):
        has_grown = all(entry in job.config["sweep"] for entry in record["config"]["sweep"])
        same = (
            has_grown and _swept(record) == swept and not _differences(RunFolder(path), record, job)
        )
        same &= is_source(record["data"], "backbone", data["sources"]["backbone"])
        if same and (swept or _may_refit(record, job)):
            return path
    return Path("runs") / f"{stem}-{mark}"


def runs_in(folder: Path, pattern: str) -> Iterator[tuple[Path, RunRecord]]:
    """The sound runs in `folder` whose names fit."""
    for path in sorted(folder.glob(pattern)):
        with contextlib.suppress(UserError):
            yield path, RunFolder(path).read()
