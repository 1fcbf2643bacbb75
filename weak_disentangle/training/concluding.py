"""What is saved when a member's training ends: its pictures, and an album of a user's images."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath

from weak_disentangle import files
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.methods.hooks import Inputs, Picture, hooks_of
from weak_disentangle.probe import verdict
from weak_disentangle.report import album, pictures
from weak_disentangle.report.study import is_judged, is_own
from weak_disentangle.runs.model import Model
from weak_disentangle.runs.results import Result
from weak_disentangle.scores.truth import truth_of
from weak_disentangle.uses import editing

_ROWS_AT_ONCE = 2048


def conclude(
    model: Model, dataset: Dataset, inputs: Inputs, scores: Result, folder: epath.Path
) -> Result:
    """Saves a finished member's pictures. Returns the verdict, if a user's judgements give one."""
    own = hooks_of(model.method).show
    drawn = own(model, dataset, inputs) if own else {}
    if not own and not (model.method.solve and is_own(model.data)):  # The album shows its images.
        drawn = _samples_and_traversals(model, dataset)
    if model.can_infer and dataset.factor_names and dataset.features is None and not own:
        matched = dataclasses.replace(model, matched=tuple(scores.get("owners", model.owners)))
        drawn["edits.png"] = _edits(matched, dataset)
    for name, one in drawn.items():
        files.write_bytes(folder / name, one if isinstance(one, bytes) else pictures.sheet(one))
    if own or not is_own(model.data):
        return {}
    made = make_album(model, dataset, scores)
    files.write_json(folder / "album.json", made)
    return {"verdict": made["verdict"]} if made["verdict"] else {}


def make_album(model: Model, dataset: Dataset, scores: Mapping[str, Any]) -> album.Album:
    owners, found = scores.get("owners") or model.owners, scores.get("verdict")
    if model.member.fields["keep"] == "best":  # The other held-out images chose these weights.
        unseen = np.isin(np.arange(dataset.images.count), truth_of(dataset, "reporting").table.rows)
        dataset = dataclasses.replace(dataset, held_out=unseen)
    rows, among = album.candidates(dataset)
    if not found and is_judged(model.data, dataset.is_oracle):
        everything = _codes(model, dataset, np.arange(dataset.images.count))
        found, codes = verdict.of_codes(dataset, everything, owners), everything[rows]
    else:
        codes = _codes(model, dataset, rows)
    categories = {x["name"] for x in (found["factors"] if found else ()) if x["kind"] == "category"}
    arrangements = []
    for k, name in enumerate(dataset.factor_names[: album.MOST_FACTORS]):
        own = codes[:, np.equal(owners, k)]
        if own.shape[1] == 1 and name not in categories:
            arrangements.append(album.in_order(name, own[:, 0], rows))
        elif own.size:
            arrangements.append(album.in_groups(name, own, rows))
    if not dataset.factor_names:
        each = zip(model.code_names[: album.MOST_FACTORS], codes.T, strict=False)
        arrangements = [album.in_order(name, code, rows) for name, code in each]
    return album.Album(
        format=album.FORMAT,
        step=model.step,
        fingerprint=model.data["fingerprint"],
        among=among,
        arrangements=arrangements,
        verdict=found,
        images=album.thumbnails(dataset, arrangements, found),
    )


def _codes(model: Model, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    parts = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
    return np.concatenate([model.apply("encode", dataset.inputs.read(part)) for part in parts])


def _samples_and_traversals(model: Model, dataset: Dataset) -> dict[str, Picture]:
    rng, grid = np.random.default_rng(0), (pictures.ROWS, pictures.COLUMNS)
    count, shape = grid[0] * grid[1], (*grid, *dataset.images.shape)
    real = dataset.images.read(rng.integers(dataset.images.count, size=count), rng).reshape(shape)
    if not model.can_generate:
        return {"samples.png": [("real", real)]}
    from weak_disentangle.report import traversals  # Matplotlib is slow to import.

    names = latent_names(model)
    fake = model.generate(rng.standard_normal((count, len(names)))).reshape(shape)
    return {
        "samples.png": [("real", real), ("generated", fake)],
        "traversals.png": list(traversals.traverse(model.generate, names, pictures.COLUMNS)),
    }


def _edits(model: Model, dataset: Dataset) -> Picture:
    """Real images, unseen ones if there are any, with each factor taken from one other image."""
    rng, names = np.random.default_rng(0), dataset.factor_names[: album.MOST_FACTORS]
    rows = rng.choice(dataset.split_rows(held_out=True), pictures.COLUMNS - 1 + len(names))
    real, others = np.split(dataset.images.read(rows, rng), [pictures.COLUMNS - 1])
    blank = np.ones_like(real[:1])
    lines = [("real", blank, real), ("reconstructed", blank, model.reconstruct(real))]
    for k, (name, other) in enumerate(zip(names, others[:, None], strict=True)):
        if k in model.matched_owners:
            edited = np.concatenate(list(editing.edit(model, real, name, None, other)[1]))
            lines.append((f"with the {name} of the image on the left", other, edited))
    return [(title, np.concatenate([first, rest])[None]) for title, first, rest in lines]


def latent_names(model: Model, matched: list[int] | None = None) -> list[str]:
    """`matched` is the factor that scoring found for each code, or -1."""
    names, factors = list(model.code_names), model.data["factor_names"]
    if not model.method.aligned:
        found = enumerate(matched or [-1] * len(names))
        names = [f"code {i} ({factors[k]})" if k >= 0 else f"code {i}" for i, k in found]
    return names + [f"nuisance {i}" for i in range(len(model.latent_owners) - len(names))]
