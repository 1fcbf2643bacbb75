"""A run folder: what it records, whom it accepts, and who may write to it. See docs/runs.md."""

import contextlib
import importlib.metadata
import platform
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
from etils import epath

from weak_disentangle import __version__, files
from weak_disentangle.engine.hosts import wait_until_silent
from weak_disentangle.engine.members import Member, digest, slug
from weak_disentangle.errors import UserError
from weak_disentangle.settings.fields import Fields, nest, operational, resolve

FORMAT = 1
Record = dict[str, Any]  # The content of run.json.
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


class RunFolder:
    def __init__(self, path: epath.PathLike) -> None:
        self.name = str(path)  # As the user wrote it.
        # Orbax takes absolute paths only.
        self.path = epath.Path(path if files.is_remote(path) else Path(path).expanduser().resolve())

    def member(self, member: Member) -> epath.Path:
        return self.path / "members" / member.id

    def exists(self) -> bool:
        return (self.path / "run.json").exists()

    def read(self) -> Record:
        if not self.exists():
            raise UserError(f"{self.name} is not a run folder: it has no run.json.")
        record = files.read_json(self.path / "run.json")
        if not isinstance(record, dict) or not isinstance(record.get("format"), int):
            raise UserError(f"{self.name}/run.json was not written by weak_disentangle.")
        if record["format"] > FORMAT:
            raise UserError(f"{self.name} was written by a newer weak_disentangle. Please upgrade.")
        if any(member["id"] != slug(member["id"], None) for member in record["members"]):
            raise UserError(f"{self.name}/run.json is damaged: a member's id is no folder name.")
        return record

    def check(self, config: Fields, data: dict[str, Any], members: Sequence[Member]) -> None:
        """Refuses a folder that holds something else. Writes nothing."""
        if not self.exists():
            if self.path.exists() and not self.path.is_dir():
                raise UserError(f"{self.name} is a file. --workdir takes a folder.")
            for name in ("members", "config.json", "scores.json"):
                if (self.path / name).exists():
                    raise UserError(f"{self.name} holds {name} but no run.json. Choose another.")
            return
        record = self.read()
        before = resolve({"preset": record["config"]["preset"]}) | record["config"]
        changes = [
            f"{name} was {before[name]!r} and is now {value!r}"
            for name, value in config.items()
            if name not in operational() and before[name] != value
        ]
        if record["data"]["fingerprint"] != data["fingerprint"] and not changes:
            places = [name for name, source in data["sources"].items() if source]
            now, then = (", ".join(str(one[name]) for name in places) for one in (config, before))
            changes.append(f"the data ({now}) differs from that of {then} then")
        # `grid=paper` leaves out the fields that the user has set, even to their defaults.
        swept = {name for member in record["members"] for name in member["settings"]}
        if not changes and (odd := swept ^ {name for m in members for name in m.settings}):
            changes.append(f"only one of the two sweeps varies {', '.join(sorted(odd))}")
        if changes:
            raise UserError(
                f"{self.name} holds another run: {'; '.join(changes)}. "
                "It is untouched. Choose another --workdir, or leave the flag out."
            )

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock of a killed process. Buckets and other hosts go by pulses."""
        with contextlib.ExitStack() as stack:
            if not files.is_remote(self.path):
                self.path.mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(filelock.FileLock(self.path / "run.lock", timeout=0))
                except filelock.Timeout:
                    raise UserError(f"{self.name} is in use by another process.") from None
            wait_until_silent(self.path)
            yield

    def write(
        self,
        name: str,
        config: Fields,
        data: dict[str, Any],
        members: Sequence[Member],
        device: str,
    ) -> None:
        """Records the run. Members of earlier commands stay, as with fewer `seeds`."""
        before = self.read() if self.exists() else {"members": [], "versions": []}
        roster = {member["id"]: member for member in before["members"]}
        roster |= {member.id: member.to_json() for member in members}
        versions = {library: importlib.metadata.version(library) for library in _LIBRARIES}
        versions |= {"weak_disentangle": __version__, "python": platform.python_version()}
        versions["device"] = device
        record = {
            "format": FORMAT,
            "name": name,
            "config": config,
            "data": data,
            "versions": before["versions"] + [versions] * (versions not in before["versions"]),
            "members": list(roster.values()),
        }
        files.write_json(self.path / "run.json", record)
        files.write_json(self.path / "config.json", nest(config))


def default_workdir(
    name: str, config: Fields, data: dict[str, Any], members: Sequence[Member]
) -> Path:
    """runs/NAME-DIGEST. The digest covers what `RunFolder.check` compares, less defaults."""
    defaults = resolve({"preset": config["preset"]})
    changed = {k: v for k, v in config.items() if k not in operational() and v != defaults[k]}
    swept = sorted({name for member in members for name in member.settings})
    mark = digest([config["preset"], changed, swept, data["fingerprint"]], 8)
    # The same run may have begun under another spelling, or with its data under another name.
    if found := sorted(Path("runs").glob(f"*-{mark}")):
        return found[0]
    supervised = " ".join(
        v for k, v in changed.items() if k.startswith("supervision.") and isinstance(v, str)
    )
    return Path("runs") / f"{slug(f'{name} {supervised} ' + data['name'])}-{mark}"
