"""A run folder, and its record. Reading one needs no JAX. See docs/runs.md."""

import re
from pathlib import Path

from etils import epath

from weak_disentangle import files, storage
from weak_disentangle.errors import UserError
from weak_disentangle.report.records import DataRecord, MemberRecord, RunRecord

FORMAT = 1


class RunFolder:
    def __init__(self, path: epath.PathLike) -> None:
        self.name = str(path)  # As the user wrote it.
        # Orbax takes absolute paths only.
        self.path = storage.path(
            path if files.is_remote(path) else Path(path).expanduser().resolve()
        )

    def member(self, id: str) -> epath.Path:
        return self.path / "members" / id

    def exists(self) -> bool:
        return (self.path / "run.json").exists()

    def read(self) -> RunRecord:
        if not self.exists():
            raise UserError(f"{self.name} is not a run folder: it has no run.json.")
        record = files.read_json(self.path / "run.json")
        if not isinstance(record, dict) or not isinstance(record.get("format"), int):
            raise UserError(f"{self.name}/run.json was not written by weak_disentangle.")
        if record["format"] > FORMAT:
            raise UserError(f"{self.name} was written by a newer weak_disentangle. Please upgrade.")
        self._require(record, "the run", *RunRecord.__required_keys__)
        self._require(record["data"], "its data", *DataRecord.__required_keys__)
        self._require(record["config"], "its config", "preset", "method", "steps")
        for member in record["members"] or [{}]:
            self._require(member, "a member", *MemberRecord.__required_keys__)
            self._require(member["fields"], "a member", "method", "seed")
            if not re.fullmatch(r"[a-z0-9_-]+", str(member["id"])):
                raise UserError(f"{self.name}/run.json is damaged: an id is no folder name.")
        return record  # type: ignore[return-value]

    def _require(self, part: object, what: str, *keys: str) -> None:
        if missing := sorted(set(keys) - set(part if isinstance(part, dict) else ())):
            raise UserError(
                f"{self.name}/run.json is damaged: {what} has no {', '.join(missing)}. "
                "Restore it from a copy, or train again in another folder."
            )
