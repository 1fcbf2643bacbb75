"""Which folder a job belongs in, what a folder accepts, and what it records of a job."""

import importlib.metadata
import platform
from pathlib import Path

from weak_disentangle import __version__, files
from weak_disentangle.errors import UserError
from weak_disentangle.run.folder import FORMAT, RunFolder
from weak_disentangle.run.job import Job
from weak_disentangle.run.roster import digest, slug
from weak_disentangle.settings.fields import nest, operational, resolve

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


def check(folder: RunFolder, job: Job) -> None:
    """Refuses a folder that holds something else. Writes nothing."""
    if not folder.exists():
        if folder.path.exists() and not folder.path.is_dir():
            raise UserError(f"{folder.name} is a file. --workdir takes a folder.")
        for name in ("members", "config.json", "scores.json"):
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
    changes = [
        f"{name} was {before[name]!r} and is now {value!r}"
        for name, value in config.items()
        if name not in operational() and before[name] != value
    ]
    if record["data"]["fingerprint"] != job.data_record["fingerprint"] and not changes:
        places = [name for name, source in job.data_record["sources"].items() if source]
        now, then = (", ".join(str(one[name]) for name in places) for one in (config, before))
        changes.append(f"the data ({now}) differs from that of {then} then")
    return changes


def write(folder: RunFolder, job: Job, name: str, device: str) -> None:
    """Records the run. Members of earlier commands stay, as with fewer `seeds`."""
    before = folder.read() if folder.exists() else None
    roster = {member["id"]: member for member in (before["members"] if before else ())}
    roster |= {member.id: member.to_json() for member in job.members}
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
    }
    files.write_json(folder.path / "run.json", record)
    files.write_json(folder.path / "config.json", nest(job.config))


def default_workdir(name: str, job: Job) -> Path:
    """runs/NAME-DIGEST. The digest covers what `check` compares, less defaults."""
    config, data = job.config, job.data_record
    defaults = resolve({"preset": config["preset"]})
    changed = {k: v for k, v in config.items() if k not in operational() and v != defaults[k]}
    swept = sorted({name for member in job.members for name in member.settings})
    mark = digest([config["preset"], changed, swept, data["fingerprint"]], 8)
    # The same run may have begun under another spelling, or with its data under another name.
    if found := sorted(Path("runs").glob(f"*-{mark}")):
        return found[0]
    supervised = " ".join(
        v for k, v in changed.items() if k.startswith("supervision.") and isinstance(v, str)
    )
    return Path("runs") / f"{slug(f'{name} {supervised} ' + data['name'])}-{mark}"
