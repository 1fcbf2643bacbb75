"""Which folder a job belongs in, what a folder accepts, and what it records of a job."""

import contextlib
import importlib.metadata
import platform
from pathlib import Path

from etils import epath
from ml_collections import ConfigDict

from weak_disentangle import __version__, files
from weak_disentangle.datasets import load
from weak_disentangle.engine.checkpoints import Checkpoints
from weak_disentangle.engine.members import Member
from weak_disentangle.errors import UserError, warn
from weak_disentangle.methods.registry import METHODS, PLUGINS, Plugin, parts_of
from weak_disentangle.report.records import RunRecord
from weak_disentangle.runs.folder import FORMAT, RunFolder
from weak_disentangle.settings.fields import changed_fields, nest, operational, resolve
from weak_disentangle.training.job import Job
from weak_disentangle.training.planning import digest, slug

_WRITTEN = (  # What a run's commands may replace in its folder.
    *("members", "hosts", "figures", "config.json", "selection.json", "report.html"),
    *("scores.json", "scores.csv"),
)
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


def check(folder: RunFolder, job: Job) -> None:
    """Refuses a folder that holds something else. Writes nothing."""
    if not folder.exists():
        if folder.path.exists() and not folder.path.is_dir():
            raise UserError(f"{folder.name} is a file. --workdir takes a folder.")
        for name in _WRITTEN:
            if (folder.path / name).exists():
                raise UserError(f"{folder.name} holds {name} but no run.json. Choose another.")
    elif changes := _differences(folder, job):
        raise UserError(
            f"{folder.name} holds another run: {'; '.join(changes)}. "
            "It is untouched. Choose another --workdir, or leave the flag out."
        )


def _differences(folder: RunFolder, job: Job) -> list[str]:
    record, config = folder.read(), job.config
    before = resolve({"preset": record["config"]["preset"]}) | record["config"]
    # A sweep may grow, by values or by fields. growth.py compares the members themselves.
    free = {*operational(), "sweep", "grid", *_swept(record), *_swept(job)}
    changes = [
        f"{name} was {before[name]!r} and is now {value!r}"
        for name, value in config.items()
        if name not in free and before[name] != value
    ]
    if _data_changed(record, job) and not changes and not _refits(record, job):
        places = [name for name, source in job.data_record["sources"].items() if source]
        now, then = (", ".join(str(one.get(name)) for name in places) for one in (config, before))
        changes.append(f"the data ({now}) differs from that of {then} then")
    for method, plugin in _changed_plugins(folder, record).items():
        if plugin["loaded"]:
            changes.append(f"{plugin['file']} has changed since it trained {method} here")
    return changes


def _swept(run: RunRecord | Job) -> set[str]:
    if isinstance(run, Job):
        return {name for member in run.members for name in member.settings}
    return {name for member in run["members"] for name in member["settings"]}


def _data_changed(record: RunRecord, job: Job) -> bool:
    return record["data"]["fingerprint"] != job.data_record["fingerprint"]


def _refits(record: RunRecord, job: Job) -> bool:
    """Whether the same files have changed, under a run that takes only moments to fit again."""
    methods = [METHODS.get(str(member["fields"]["method"])) for member in record["members"]]
    solved = not job.stepped and all(method and method.solve for method in methods)
    return solved and record["data"]["sources"] == job.data_record["sources"]


def _changed_plugins(folder: RunFolder, record: RunRecord) -> dict[str, Plugin]:
    """By method, the plugins that are no longer the ones that made the folder's weights."""

    def has_weights(method: str) -> bool:
        own = (one["id"] for one in record["members"] if method in parts_of(one["fields"]))
        return any(Checkpoints(folder.member(id)).steps() for id in own)

    return {
        method: PLUGINS[method]
        for method, then in record.get("plugins", {}).items()
        if method in PLUGINS and PLUGINS[method]["sha256"] != then["sha256"] and has_weights(method)
    }


def warn_of_changed_plugins(folder: RunFolder, record: RunRecord) -> None:
    for method, plugin in _changed_plugins(folder, record).items():
        warn(
            f"{plugin['file']} has changed since it trained {method} in {folder.name}. "
            "If the method has changed with it, new code is running on old weights."
        )


def recorded_members(folder: RunFolder, job: Job) -> list[Member]:
    """Those of the folder's members that `job` may ask for again."""
    if not folder.exists() or _data_changed(record := folder.read(), job):
        return []
    methods, steps = {member.fields["method"] for member in job.members}, job.config["steps"]
    return [
        Member.from_json(m, steps) for m in record["members"] if m["fields"]["method"] in methods
    ]


def write(folder: RunFolder, job: Job, name: str, device: str) -> None:
    """Records the run. Members of earlier commands stay, as with fewer `seeds`."""
    before = folder.read() if folder.exists() else None
    roster = {member["id"]: member for member in (before["members"] if before else ())}
    plugins: dict[str, object] = {
        m: PLUGINS[m] for one in job.members for m in parts_of(one.fields) if m in PLUGINS
    }
    if before and _data_changed(before, job):  # A refit.
        for place in map(folder.member, roster):
            if place.exists():
                place.rmtree()
        (folder.path / "selection.json").unlink(missing_ok=True)
        roster = {}
    elif before:
        recorded = before.get("plugins", {})
        plugins = {
            **recorded,
            **plugins,
            **{m: recorded[m] for m in _changed_plugins(folder, before)},
        }
    newly_swept = _swept(job) - _swept(before) if before else set()
    for member in roster.values():  # A field that is swept from now on tells it apart too.
        member["settings"] |= {k: v for k, v in member["fields"].items() if k in newly_swept}
    for one in job.members:
        settings = roster[one.id]["settings"] if one.id in roster else {}
        roster[one.id] = one.to_json() | {"settings": settings | one.settings}
    versions = {library: importlib.metadata.version(library) for library in _LIBRARIES}
    versions |= {"weak_disentangle": __version__, "python": platform.python_version()}
    versions["device"] = device
    history = before["versions"] if before else []
    record = {
        "format": FORMAT,
        "name": name,
        "config": job.config,
        "data": job.data_record,
        "versions": history if versions in history else [*history, versions],
        "members": list(roster.values()),
        "plugins": plugins,
    }
    files.write_json(folder.path / "run.json", record)
    files.write_json(folder.path / "config.json", nest(job.config))


def locate(config: ConfigDict, name: str, workdir: epath.PathLike | None) -> tuple[Job, RunFolder]:
    """The job, and its folder. An earlier release's run goes on reading files as that one did."""
    if workdir:
        folder = RunFolder(workdir)
        rules = folder.read()["data"].get("rules", 1) if folder.exists() else load.RULES
        return Job.prepare(config, rules), folder
    for rules in _older_rules(config.data):
        with contextlib.suppress(UserError):
            job = Job.prepare(config, rules)
            if (folder := RunFolder(_default_workdir(name, job))).exists():
                return job, folder
    job = Job.prepare(config)
    return job, RunFolder(_default_workdir(name, job))


def _older_rules(source: str | None) -> set[int]:
    """Those of the runs under runs/ that read the files at `source`."""
    found = set()
    for path in Path("runs").glob("*/run.json") if source else ():
        with contextlib.suppress(UserError):
            data = RunFolder(path.parent).read()["data"]
            if data["sources"]["data"] == str(load.local(str(source))):
                found.add(data.get("rules", 1))
    return found - {load.RULES}


def _default_workdir(name: str, job: Job) -> Path:
    """runs/NAME-DIGEST. The digest covers what `check` compares, less defaults."""
    data, changed, swept = job.data_record, changed_fields(job.config), _swept(job)
    content = data["fingerprint"] if job.stepped else data["sources"]  # A refit stays in place.
    mark = digest([job.config["preset"], changed, sorted(swept), content], 8)
    # The same run may have begun under another spelling, or with its data under another name.
    if found := sorted(Path("runs").glob(f"*-{mark}")):
        return found[0]
    supervised = [v for k, v in changed.items() if k.startswith("supervision.") and job.stepped]
    stem = slug(" ".join([name, *(v for v in supervised if isinstance(v, str)), data["name"]]))
    for path in sorted(Path("runs").glob(f"{stem}-*")) if swept else ():  # Or with fewer values.
        with contextlib.suppress(UserError):
            folder = RunFolder(path)
            record = folder.read()
            same = _swept(record) == swept and not _differences(folder, job)
            if same and all(entry in job.config["sweep"] for entry in record["config"]["sweep"]):
                return path
    return Path("runs") / f"{stem}-{mark}"
