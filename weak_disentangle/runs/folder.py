"""A run folder, and its record. Reading one needs no JAX. See docs/runs.md."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from weak_disentangle import files, storage
from weak_disentangle.errors import UserError
from weak_disentangle.io.locations import path_from
from weak_disentangle.report.records import DataRecord, MemberRecord, RunRecord

FORMAT = 2
_RECORD = "run.json"
_REFIT = ".refit"  # A whole new run inside the folder, until it has been copied into place.


class RunFolder:
    def __init__(self, path: storage.PathLike) -> None:
        self.name = str(path)  # As the user wrote it.
        self.path = storage.path(path)
        if not files.is_remote(path):
            self.path = self.path.resolve()
        self._current = self.path  # Where the record that was read last lies, with its members.

    def member(self, id: str) -> Path:
        return self._current / "members" / id

    def exists(self) -> bool:
        return (self.path / _RECORD).exists()

    def read(self) -> RunRecord:
        """The record, with the paths that the data has now."""
        if not self.exists():
            raise UserError(f"{self.name} is not a run folder: it has no run.json.")
        self._current = self.path / _REFIT if self._has_refit() else self.path
        record = files.read_json(self._current / _RECORD)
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
        self._follow_moves(record["data"])
        return record  # type: ignore[return-value]

    def write(self, record: RunRecord) -> None:
        self._finish_refit()
        self._write(record, self.path)

    @contextlib.contextmanager
    def replacing(self, record: RunRecord) -> Iterator["RunFolder"]:
        """Yields a folder for new members, which replace this one's once they are all saved.

        A full disk or a kill leaves the earlier run until the new record is written, and the new
        one from then on. That takes no renaming, which a bucket lacks.
        """
        self._finish_refit()
        try:
            yield RunFolder(self.path / _REFIT)
            self._write(record, self.path / _REFIT)
        finally:
            self._finish_refit()

    def _has_refit(self) -> bool:
        return (self.path / _REFIT / _RECORD).exists()

    def _finish_refit(self) -> None:
        """Copies a whole refit into place. One that is not whole is dropped."""
        if self._has_refit():
            for outdated in ("selection.json", "members"):
                storage.remove(self.path / outdated)
            _copy(self.path / _REFIT, self.path)
            (self.path / _REFIT / _RECORD).unlink()
        self._current = self.path
        storage.remove(self.path / _REFIT)

    def _write(self, record: RunRecord, place: Path) -> None:
        relative = {
            path: path_from(self.path, path)
            for part in _parts_with_paths(record["data"])
            for path in part.values()
            if isinstance(path, str) and os.path.isabs(path) and not files.is_remote(self.path)
        }
        placed = record | {"data": record["data"] | {"relative": relative}}
        files.write_json(place / _RECORD, placed, durable=True)

    def _follow_moves(self, data: DataRecord) -> None:
        """Each file is looked for as seen from the run, and failing that at its absolute path."""
        for part in _parts_with_paths(data):
            for key, path in part.items():
                if isinstance(path, str):
                    places = (os.path.normpath(self.path / way) for way in _ways_to(path, data))
                    part[key] = next(filter(os.path.exists, places), path)

    def _require(self, part: object, what: str, *keys: str) -> None:
        if missing := sorted(set(keys) - set(part if isinstance(part, dict) else ())):
            raise UserError(
                f"{self.name}/run.json is damaged: {what} has no {', '.join(missing)}. "
                "Restore it from a copy, or train again in another folder."
            )


def _parts_with_paths(data: DataRecord) -> list[dict[str, Any]]:
    return [data["sources"], data.get("features") or {}]


def _ways_to(path: str, data: DataRecord) -> list[str]:
    """Where a recorded file may lie, as seen from the run."""
    if "relative" in data or os.path.exists(path) or not os.path.isabs(path):
        return [way] if (way := data.get("relative", {}).get(path)) else []
    # Format 1 has only the absolute path. Its longest end that exists near the run stands in.
    names = Path(path).parts[1:]
    return [os.path.join(up, *names[i:]) for i in range(len(names)) for up in ("..", "../..")]


def _copy(source: Path, target: Path) -> None:
    for path in source.iterdir():
        if path.is_dir():
            _copy(path, target / path.name)
        else:
            files.write_bytes(target / path.name, path.read_bytes(), durable=True)
