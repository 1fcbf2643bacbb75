"""A run folder, opened for use."""

import functools
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from tqdm.auto import tqdm

from weak_disentangle import files
from weak_disentangle.data.dataset import Dataset
from weak_disentangle.engine.checkpoints import Checkpoints
from weak_disentangle.engine.curves import read_curves
from weak_disentangle.engine.members import Member
from weak_disentangle.errors import UserError, unknown
from weak_disentangle.methods.registry import get_method
from weak_disentangle.run import results, scoring
from weak_disentangle.run.folder import RunFolder
from weak_disentangle.run.job import content_of, load_data
from weak_disentangle.run.model import Model
from weak_disentangle.scores.generator import score_generator
from weak_disentangle.scores.metrics.standard import Protocol, parse_metrics
from weak_disentangle.settings.fields import resolve
from weak_disentangle.theory.supervision import parse_sets


class Run:
    """A run, finished or not. Get one from `train` or `load`."""

    def __init__(self, folder: RunFolder, sources: dict[str, Any] | None = None) -> None:
        self._folder, self._record = folder, folder.read()
        self._data = self._record["data"]
        for name in set(sources or ()) - set(self._data["sources"]):
            raise unknown("source", name, self._data["sources"])
        self._sources = self._data["sources"] | (sources or {})
        self.workdir = folder.name
        self.factor_names: tuple[str, ...] = tuple(self._data["factor_names"])
        self.image_shape: tuple[int, int, int] = tuple(self._data["image_shape"])
        self.preprocessing: dict[str, Any] = self._data["preprocessing"]

    def __repr__(self) -> str:
        return f"<Run {self.workdir}, members: {len(self._record['members'])}>"

    @property
    def scores(self) -> dict[str, Any]:
        """The content of scores.json, as of now."""
        return results.gather(self._folder)

    @property
    def dataset(self) -> Dataset:
        return self._loaded[0]

    @functools.cached_property
    def _loaded(self) -> tuple[Dataset, dict[str, Any]]:
        """The data, and the method's further inputs."""
        fields = resolve({}) | self._record["config"] | self._sources
        moved = "If the data has moved, give its new place with --data."
        for name in get_method(fields["method"]).sources:
            moved += f" If {name} has, use --moved={name}=PATH."
        try:
            dataset, inputs = load_data(fields)
        except UserError as error:
            raise UserError(f"{error} {moved}") from None
        if content_of(dataset, inputs) != self._data["fingerprint"]:
            raise UserError(
                f"{fields['data']} is not the data that {self.workdir} learned. {moved}"
            )
        return dataset, inputs

    @property
    def models(self) -> list[Model]:
        """The members that have a checkpoint, and those that diverged."""
        everyone = map(self._model, self._record["members"])
        return [m for m in everyone if m.status == "diverged" or m._checkpoints.steps()]

    def model(self, id: str | None = None) -> Model:
        """The member called `id`, or else the first that has a checkpoint and has not diverged."""
        saved = {member["id"]: member for member in self._record["members"]}
        if id is not None and id not in saved:
            raise unknown("member", id, saved)
        candidates = self.models if id is None else [self._model(saved[id])]
        if not candidates:
            raise UserError(f"{self.workdir} has no checkpoint yet. Let it train for longer.")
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
        samples: int = 10_000,
        train_points: int = 10_000,
        test_points: int = 5_000,
        seed: int = 0,
        standardize: bool = False,
        threshold: float = scoring.THRESHOLD,
        quiet: bool = False,
    ) -> dict[str, Any]:
        """Scores the newest checkpoints, and updates and returns scores.json.

        Args:
          metrics: "all", "quick", "none", or names such as "mig,sap".
          sets: further index sets for consistency and restrictiveness, such as "0+1/1+2".
          generator: also take generator-based scores, against a predictor of the factors.
          threshold: the score from which a guarantee counts as reached.
        """
        if not 0 <= threshold <= 1:
            raise UserError(f"The threshold is a score, from 0 to 1, not {threshold}.")
        sizes = samples, train_points, test_points, seed
        chosen = Protocol(parse_metrics(metrics), *sizes).metrics
        index_sets = parse_sets(sets, self.factor_names) if sets else ()
        request = scoring.Request(chosen, index_sets, *sizes, standardize)
        models = [self.model(id) for id in members] if members else self.models
        if not models:
            raise UserError(f"{self.workdir} has no checkpoint yet. Let it train for longer.")
        sound = [model for model in models if model.status != "diverged"]
        every = 0.1 if sys.stderr.isatty() else 30
        with tqdm(sound, unit="model", disable=quiet, mininterval=every, leave=False) as bar:
            for model in bar:
                tell = functools.partial(bar.set_postfix_str, refresh=sys.stderr.isatty())
                self._evaluate(model, request, generator, threshold, tell)
                model._release()
        return results.publish(self._folder)

    def _evaluate(
        self, model: Model, request: scoring.Request, generator: bool, threshold: float, tell: Any
    ) -> None:
        folder, steps = self._folder.member(model._member), self._record["config"]["steps"]
        result: dict[str, Any] = {"step": model.step}
        try:
            result |= scoring.score(model, *self._loaded, request, tell)
        except scoring.Unsound:
            files.write_json(folder / "evaluation.json", result | {"status": "diverged"})
            return
        before = results.read_result(folder, steps)
        if before["step"] == model.step:  # Asking for one metric should not erase the others.
            result["metrics"] = before.get("metrics", {}) | result["metrics"]
            result = {k: v for k, v in before.items() if k != "status"} | result
        if generator and model.can_generate and get_method(model._member.fields["method"]).aligned:
            tell("generator")
            result["generator"] = score_generator(
                model.generate,
                model.latent_owners,
                self.dataset,
                sets=request.sets,
                samples=request.samples,
                seed=request.seed,
            )
        result["guarantees"] = scoring.check_guarantees(
            model._member, self.dataset, result, read_curves(folder), threshold
        )
        if model.step < before["step"] and model._checkpoints.newest() == model.step:
            # The newer scores were those of a checkpoint that has since been damaged.
            files.write_json(folder / "result.json", {"status": "running"} | result)
        files.write_json(folder / "evaluation.json", result)

    def _model(self, saved: dict[str, Any]) -> Model:
        member = Member.from_json(saved)
        folder = self._folder.member(member)
        status = results.read_result(folder, self._record["config"]["steps"])["status"]
        return Model(member, self._data, Checkpoints(folder), status)
