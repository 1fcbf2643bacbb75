"""A run's members, scored in full on request."""

import functools
import sys
from collections.abc import Callable, Sequence

from tqdm.auto import tqdm

from weak_disentangle import files
from weak_disentangle.engine import runtime
from weak_disentangle.engine.curves import read_curves
from weak_disentangle.report.records import RunScores
from weak_disentangle.runs import results, scoring
from weak_disentangle.runs.model import TrainedModel
from weak_disentangle.runs.saved import SavedRun
from weak_disentangle.scores.generator import score_generator
from weak_disentangle.scores.protocol import Protocol
from weak_disentangle.scores.truth import Part


def evaluate(
    run: SavedRun,
    models: Sequence[TrainedModel],
    protocol: Protocol,
    generator: bool,
    threshold: float,
    quiet: bool,
) -> RunScores:
    """As `Run.evaluate`."""
    files.check_writable(run.folder.path / "scores.csv")
    sound = [model for model in models if model.status != "diverged"]
    every = 0.1 if sys.stderr.isatty() else 30
    with tqdm(sound, unit="model", disable=quiet, mininterval=every, leave=False) as bar:
        for model in bar:
            tell = functools.partial(bar.set_postfix_str, refresh=sys.stderr.isatty())
            _evaluate(run, model, protocol, generator, threshold, tell)
            model.release()
            runtime.make_room_to_compile()
    return results.publish(run.folder)


def _evaluate(
    run: SavedRun,
    model: TrainedModel,
    protocol: Protocol,
    generator: bool,
    threshold: float,
    tell: Callable,
) -> None:
    folder, steps = run.folder.member(model.id), run.record["config"]["steps"]
    result: results.Result = {"step": model.step}
    try:
        part: Part = "reporting" if model.member.fields["keep"] == "best" else "all"
        result |= scoring.score(model, *run.load(), protocol, True, part=part, progress=tell)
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
    if model.is_fitted:  # Its own scores are cross-validated. These saw its training images.
        own = results.read_saved(folder / "result.json")
        result |= {k: v for k, v in own.items() if k not in (*results.COURSE, "sets")} | {
            "metrics": result["metrics"] | own.get("metrics", {})
        }
    if generator and model.can_generate and model.method.aligned:
        tell("generator")
        result["generator"] = score_generator(
            model.generate,
            model.latent_owners,
            run.dataset,
            sets=protocol.sets,
            samples=protocol.samples,
            seed=protocol.seed,
        )
    result["guarantees"] = scoring.check_guarantees(
        model.member, run.dataset, result, read_curves(folder), threshold
    )
    if model.step < before["step"] and model.checkpoints.newest() == model.step:
        # The newer scores were those of a checkpoint that has since been damaged.
        files.write_json(folder / "result.json", {"status": "running"} | result)
    files.write_json(folder / "evaluation.json", result)
