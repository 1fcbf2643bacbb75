"""A user's own images, arranged by a model's codes, with the verdict on those codes."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.probe import other_codes
from weak_disentangle.report import album
from weak_disentangle.report.study import is_judged
from weak_disentangle.runs.model import TrainedModel
from weak_disentangle.scores.truth import truth_of

_ROWS_AT_ONCE = 2048


def make_album(model: TrainedModel, dataset: Dataset, scores: Mapping[str, Any]) -> album.Album:
    owners, found = scores.get("owners") or model.owners, scores.get("verdict")
    if model.member.fields["keep"] == "best":  # The other held-out images chose these weights.
        unseen = np.isin(np.arange(dataset.images.count), truth_of(dataset, "reporting").table.rows)
        dataset = dataclasses.replace(dataset, held_out=unseen)
    rows, among = album.candidates(dataset)
    if not found and is_judged(model.data, dataset.is_oracle):
        everything = _codes(model, dataset, np.arange(dataset.images.count))
        found, codes = other_codes.of_codes(dataset, everything, owners), everything[rows]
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


def _codes(model: TrainedModel, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    parts = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
    return np.concatenate([model.apply("encode", dataset.inputs.read(part)) for part in parts])
