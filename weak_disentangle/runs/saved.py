"""A run folder, opened for use."""

import functools
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from tqdm.auto import tqdm

from weak_disentangle import files
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.engine import runtime
from weak_disentangle.engine.curves import read_curves
from weak_disentangle.engine.members import Member
from weak_disentangle.errors import UserError, unknown
from weak_disentangle.methods.hooks import Inputs, hooks_of
from weak_disentangle.methods.registry import get_method
from weak_disentangle.report import notebook
from weak_disentangle.report.records import MemberRecord, RunScores
from weak_disentangle.runs import results, scoring
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.runs.hooks import content_of
from weak_disentangle.runs.identity import warn_of_changed_plugins
from weak_disentangle.runs.model import Model
from weak_disentangle.scores.generator import score_generator
from weak_disentangle.scores.protocol import Protocol, parse_metrics
from weak_disentangle.scores.selection import Selection
from weak_disentangle.scores.truth import Part
from weak_disentangle.settings.fields import Fields, resolve
from weak_disentangle.theory.supervision import parse_sets
from weak_disentangle.training.job import load_data
from weak_disentangle.uses import selecting

if TYPE_CHECKING:
    from weak_disentangle.uses.reporting import Report


class Run:
    """A run, finished or not. Get one from `train` or `load`."""

    def __init__(
        self,
        folder: RunFolder,
        sources: Mapping[str, str] | None = None,
        loaded: tuple[Dataset, Inputs] | None = None,
    ) -> None:
        self.folder, self.record = folder, folder.read()
        self._data, self._loaded = self.record["data"], loaded
        for name in set(sources or ()) - set(self._data["sources"]):
            raise unknown("source", name, self._data["sources"])
        self._moved = dict(sources or {})
        warn_of_changed_plugins(folder, self.record)
        self.workdir = folder.name
        self.factor_names = tuple(self._data["factor_names"])
        self.image_shape = tuple(self._data["image_shape"])
        self.preprocessing = self._data["preprocessing"]

    def __repr__(self) -> str:
        return f"<Run {self.workdir}, members: {len(self.record['members'])}>"

    def _repr_html_(self) -> str:
        return notebook.run_html(self.workdir, self.record, self.scores, self.folder.member)

    @property
    def scores(self) -> RunScores:
        """The content of scores.json, as of now."""
        return results.gather(self.folder)

    @property
    def dataset(self) -> Dataset:
        return self._load()[0]

    def _load(self) -> tuple[Dataset, Inputs]:
        """The data, and the method's further inputs."""
        if self._loaded:
            return self._loaded
        fields: Fields = resolve({}) | self.record["config"] | self._data["sources"] | self._moved
        moved = "If the data has moved, give its new place with --data."
        for name in hooks_of(get_method(fields["method"])).sources:
            moved += f" If {name} has, use --moved={name}=PATH."
        try:
            dataset, inputs = load_data(fields, self._data.get("rules", 1))
        except UserError as error:
            raise UserError(f"{error} {moved}") from None
        if self._data["fingerprint"] not in (content_of(dataset, inputs, v) for v in (False, True)):
            raise UserError(
                f"{fields['data']} is not the data that {self.workdir} learned. {moved}"
            )
        self._loaded = dataset, inputs
        return self._loaded

    @property
    def models(self) -> list[Model]:
        """The members that have a checkpoint, and those that diverged."""
        everyone = map(self._model, self.record["members"])
        return [m for m in everyone if m.status == "diverged" or m.checkpoints.steps()]

    def model(self, id: str | None = None) -> Model:
        """One member of the run.

        Args:
          id: its id. By default, the first that has a checkpoint and has not diverged.

        Returns:
          Its model, whose weights are read on first use.
        """
        saved = {member["id"]: member for member in self.record["members"]}
        if id is not None and id not in saved:
            raise unknown("member", id, saved)
        candidates = self._started() if id is None else [self._model(saved[id])]
        for model in candidates:
            if model.status != "diverged":
                return model
        raise UserError(f"{candidates[0].id} diverged, so its weights mean nothing.")

    def evaluate(
        self,
        metrics: str | Iterable[str] = "all",
        *,
        sets: str = "",
        members: Sequence[str] | None = None,
        generator: bool = False,
        samples: int = Protocol.samples,
        train_points: int = Protocol.train_points,
        test_points: int = Protocol.test_points,
        seed: int = Protocol.seed,
        standardize: bool = Protocol.standardize,
        threshold: float = scoring.THRESHOLD,
        quiet: bool = False,
    ) -> RunScores:
        """Scores the newest checkpoints, and updates scores.json.

        Args:
          metrics: "all", "quick", "none", or names such as "mig,sap".
          sets: further index sets for consistency and restrictiveness, such as "0+1/1+2".
          members: the ids to score. By default, all.
          generator: also take generator-based scores, against a predictor of the factors.
          samples, train_points, test_points, seed, standardize: as `score_encoder` takes them.
          threshold: the score from which a guarantee counts as reached.
          quiet: show no progress.

        Returns:
          The content of scores.json.
        """
        if not 0 <= threshold <= 1:
            raise UserError(f"The threshold is a score, from 0 to 1, not {threshold}.")
        protocol = Protocol(
            parse_metrics(metrics),
            samples=samples,
            train_points=train_points,
            test_points=test_points,
            seed=seed,
            standardize=standardize,
            sets=parse_sets(sets, self.factor_names) if sets else (),
        )
        models = [self.model(id) for id in members] if members else self._started()
        sound = [model for model in models if model.status != "diverged"]
        every = 0.1 if sys.stderr.isatty() else 30
        with tqdm(sound, unit="model", disable=quiet, mininterval=every, leave=False) as bar:
            for model in bar:
                tell = functools.partial(bar.set_postfix_str, refresh=sys.stderr.isatty())
                self._evaluate(model, protocol, generator, threshold, tell)
                model.release()
                runtime.make_room_to_compile()
        return results.publish(self.folder)

    def select(self, *, samples: int = Protocol.samples, seed: int = Protocol.seed) -> Selection:
        """Ranks the members from pairs alone, with no factor labels, and writes selection.json.

        Args:
          samples: the most pairs of each factor and kind.
          seed: of the draw of pairs.

        Returns:
          The content of selection.json: `best` is an id, and `models` are in order.
        """
        return selecting.select(self.folder, self._started(), self.dataset, samples, seed)

    def report(self, member: str | None = None) -> "Report":
        """Writes report.html, one page that opens offline, and its figures.

        Args:
          member: the id of the one to show in full. By default the best, as chosen without labels.

        Returns:
          The page's `path`, its `headline`, the `member` shown, and the `figures` beside it.
        """
        from weak_disentangle.uses.reporting import report  # Matplotlib is slow to import.

        return report(self, member)

    def _started(self) -> list[Model]:
        if not (models := self.models):
            raise UserError(f"{self.workdir} has no checkpoint yet. Let it train for longer.")
        return models

    def _evaluate(
        self, model: Model, protocol: Protocol, generator: bool, threshold: float, tell: Callable
    ) -> None:
        folder, steps = self.folder.member(model.id), self.record["config"]["steps"]
        result: results.Result = {"step": model.step}
        try:
            part: Part = "reporting" if model.member.fields["keep"] == "best" else "all"
            result |= scoring.score(model, *self._load(), protocol, True, part=part, progress=tell)
        except scoring.Unsound:
            files.write_json(folder / "evaluation.json", result | {"status": "diverged"})
            return
        before = results.read_result(folder, steps)
        if before["step"] == model.step:  # Asking for one metric should not erase the others.
            earlier = before.get("metrics", {})
            if before.get("protocol") not in (None, result.get("protocol")):
                earlier = {k: {"protocol": before["protocol"]} | old for k, old in earlier.items()}
            result["metrics"] = earlier | result["metrics"]
            result = {k: v for k, v in before.items() if k not in results.COURSE} | result
        if model.method.solve:  # Its own scores are cross-validated. These saw its training images.
            own = results.read_saved(folder / "result.json")
            result |= {k: v for k, v in own.items() if k not in (*results.COURSE, "sets")} | {
                "metrics": result["metrics"] | own.get("metrics", {})
            }
        if generator and model.can_generate and model.method.aligned:
            tell("generator")
            result["generator"] = score_generator(
                model.generate,
                model.latent_owners,
                self.dataset,
                sets=protocol.sets,
                samples=protocol.samples,
                seed=protocol.seed,
            )
        result["guarantees"] = scoring.check_guarantees(
            model.member, self.dataset, result, read_curves(folder), threshold
        )
        if model.step < before["step"] and model.checkpoints.newest() == model.step:
            # The newer scores were those of a checkpoint that has since been damaged.
            files.write_json(folder / "result.json", {"status": "running"} | result)
        files.write_json(folder / "evaluation.json", result)

    def _model(self, saved: MemberRecord) -> Model:
        member = Member.from_json(saved, self.record["config"]["steps"])
        folder = self.folder.member(member.id)
        result = results.read_result(folder, member.steps)
        matched = tuple(result["owners"]) if "owners" in result else None
        return Model(
            member,
            self._data,
            folder,
            result["status"],
            matched=matched,
            moved=self._moved,
        )
