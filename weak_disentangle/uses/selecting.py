"""A run's members, ranked from pairs alone."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import cast

import tqdm

from weak_disentangle import files
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.engine import runtime
from weak_disentangle.errors import UserError, warn
from weak_disentangle.runs.folder import RunFolder
from weak_disentangle.runs.model import TrainedModel
from weak_disentangle.scores.selection import Candidate, Selection, rank_encoders


def select(
    folder: RunFolder, models: Sequence[TrainedModel], dataset: Dataset, samples: int, seed: int
) -> Selection:
    """Writes and returns selection.json."""
    by_id, steps = {model.id: model for model in models}, {}

    def one_at_a_time(ids: Iterable[str]) -> Iterator[str]:
        for id in tqdm.tqdm(ids, "scoring", unit="model", disable=None, leave=False):
            yield id
            if by_id[id].status != "diverged":
                with contextlib.suppress(UserError):  # No sound checkpoint: it is unscored.
                    steps[id] = by_id[id].step
            by_id[id].release()
            runtime.make_room_to_compile()

    candidates = {model.id: _candidate(model) for model in models}
    selection = rank_encoders(
        candidates, dataset, samples=samples, seed=seed, progress=one_at_a_time
    )
    for member in selection["models"]:
        model = by_id[member["id"]]
        facts = {"seed": model.seed, "settings": model.settings, "status": model.status}
        cast(dict, member).update(facts, step=steps.get(model.id))
    if selection["best"] is None:
        whys = sorted({member["score"]["why"] for member in selection["models"]})
        raise UserError(f"No model in {folder.name} can be ranked: {'; '.join(whys[:3])}")
    try:
        files.write_json(folder.path / "selection.json", selection)
    except OSError as error:
        warn(f"The ranking could not be saved in {folder.name}: {error}.")
    return selection


def _candidate(model: TrainedModel) -> Candidate | str:
    if model.status == "diverged":
        return "it diverged"
    return lambda x: model.apply("encode", x), model.owners if model.method.aligned else None
