"""A run folder, opened: its record, its scores, its data and its members."""

from collections.abc import Mapping
from typing import Generic, TypeVar

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.engine.members import Member
from weak_disentangle.errors import UserError, unknown, warn
from weak_disentangle.methods.base import Inputs
from weak_disentangle.methods.registry import PLUGINS, Plugin, get_method, parts_of
from weak_disentangle.report.records import MemberRecord, RunRecord, RunScores
from weak_disentangle.runs import results
from weak_disentangle.runs.checkpoints import has_weights
from weak_disentangle.runs.data import fingerprint_of, load_data, table_checksums
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.runs.model import TrainedModel
from weak_disentangle.settings.fields import Fields, resolve

_Model = TypeVar("_Model", bound=TrainedModel)


class SavedRun(Generic[_Model]):
    """A run, finished or not. The public `Run` adds its uses, and gives public models."""

    model_type: type[_Model]

    def __init__(
        self,
        folder: RunFolder,
        sources: Mapping[str, str] | None = None,
        loaded: tuple[Dataset, Inputs] | None = None,
    ) -> None:
        self.folder, self.record = folder, folder.read()
        self._data, self._loaded = self.record["data"], loaded
        for name in set(sources or ()) - {*self._data["sources"], "encoding"}:
            raise unknown("source", name, self._data["sources"])
        self._moved = dict(sources or {})
        for part, plugin in changed_plugins(folder, self.record).items():
            warn(
                f"{plugin['file']} has changed since it trained {part} in {folder.name}. "
                "If the method has changed with it, new code is running on old weights."
            )
        self.workdir = folder.name
        self.factor_names = tuple(self._data["factor_names"])
        self.image_shape = tuple(self._data["image_shape"])
        self.preprocessing = self._data["preprocessing"]

    def __repr__(self) -> str:
        return f"<Run {self.workdir}, members: {len(self.record['members'])}>"

    @property
    def scores(self) -> RunScores:
        """The content of scores.json, as of now."""
        return results.gather(self.folder)

    @property
    def dataset(self) -> Dataset:
        return self.load()[0]

    def load(self) -> tuple[Dataset, Inputs]:
        """The data, and the method's further inputs."""
        if self._loaded:
            return self._loaded
        fields: Fields = resolve({}) | self.record["config"] | self._data["sources"] | self._moved
        moved = "If the data has moved, give its new place with --data."
        for name in get_method(fields["method"]).sources:
            moved += f" If {name} has, use --moved={name}=PATH."
        try:
            dataset, inputs = load_data(fields, self._data.get("rules", 1))
        except UserError as error:
            raise UserError(f"{error} {moved}") from None
        if self._data["fingerprint"] not in (
            fingerprint_of(dataset, inputs, v) for v in (False, True)
        ):
            raise UserError(
                f"{fields['data']} is not the data that {self.workdir} learned. {moved}"
            )
        self._loaded = dataset, inputs
        return self._loaded

    def changed_tables(self) -> list[str]:
        """The paths of its CSV files that are there, and are not as it learned from them."""
        sources = self._data["sources"] | self._moved
        now = table_checksums(sources)
        if now and "checksums" not in self._data:  # Format 1 can only tell by reading all the data.
            try:
                self.load()
            except UserError:
                return [str(sources[field]) for field in now]
        then = now | self._data.get("checksums", {})
        return [str(sources[field]) for field in now if now[field] != then[field]]

    @property
    def models(self) -> list[_Model]:
        """The members that have a checkpoint, and those that diverged."""
        everyone = map(self._model, self.record["members"])
        return [m for m in everyone if m.status == "diverged" or has_weights(m.weights_folder)]

    def model(self, id: str | None = None) -> _Model:
        """One member of the run.

        Args:
          id: its id. By default, the first that has a checkpoint and has not diverged.

        Returns:
          Its model, whose weights are read on first use.
        """
        saved = {member["id"]: member for member in self.record["members"]}
        if id is not None and id not in saved:
            raise unknown("member", id, saved)
        candidates = self.started() if id is None else [self._model(saved[id])]
        for model in candidates:
            if model.status != "diverged":
                return model
        raise UserError(f"{candidates[0].id} diverged, so its weights mean nothing.")

    def started(self) -> list[_Model]:
        if not (models := self.models):
            raise UserError(f"{self.workdir} has no checkpoint yet. Let it train for longer.")
        return models

    def _model(self, saved: MemberRecord) -> _Model:
        member = Member.from_json(saved, self.record["config"]["steps"])
        folder = self.folder.member(member.id)
        result = results.read_result(folder, member.steps)
        matched = tuple(result["owners"]) if "owners" in result else None
        return self.model_type(
            member, self._data, folder, result["status"], matched=matched, moved=self._moved
        )


def changed_plugins(folder: RunFolder, record: RunRecord) -> dict[str, Plugin]:
    """By method or encoder, the plugins that are no longer those that made the folder's weights."""

    def has_trained(part: str) -> bool:
        own = (one["id"] for one in record["members"] if part in parts_of(one["fields"]))
        return any(has_weights(folder.member(id)) for id in own)

    return {
        part: PLUGINS[part]
        for part, then in record.get("plugins", {}).items()
        if part in PLUGINS and PLUGINS[part]["sha256"] != then["sha256"] and has_trained(part)
    }
