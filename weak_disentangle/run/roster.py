"""From a config and what is known of the data to the members of a run."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from weak_disentangle.data.dataset import Dataset
from weak_disentangle.data.pairs import supervision_of
from weak_disentangle.engine.members import Member, member_id, own_fields
from weak_disentangle.errors import UserError
from weak_disentangle.methods.base import Task
from weak_disentangle.methods.registry import get_method
from weak_disentangle.settings.fields import Fields, resolve
from weak_disentangle.settings.sweeps import expand
from weak_disentangle.supervision.pools import capacity, topics
from weak_disentangle.theory.supervision import (
    KINDS,
    FactorSet,
    Supervision,
    format_sets,
    parse_factor,
    parse_sets,
)


@dataclasses.dataclass(frozen=True)
class DataFacts:
    """All that planning needs of the data. A dry run has these without having the images."""

    name: str
    factor_names: tuple[str, ...]
    image_shape: tuple[int, int, int]
    nuisance_latents: int
    listed: Supervision | None = None  # What a user's lists hold. None: any pair can be drawn.
    has_unpaired: bool = False

    @classmethod
    def of(cls, dataset: Dataset) -> "DataFacts":
        names, shape = dataset.factor_names, dataset.images.shape
        facts = cls(dataset.name, names, shape, dataset.nuisance_latents)
        if dataset.is_oracle:
            return facts
        supervised = np.zeros(dataset.images.count, bool)
        if dataset.factors is not None:
            supervised |= (dataset.factors >= 0).any(axis=1)
        for pairs in dataset.pairs.values():
            supervised[pairs.rows] = True
        unpaired = not supervised[dataset.split_rows(held_out=False)].all()
        return dataclasses.replace(facts, listed=supervision_of(dataset), has_unpaired=unpaired)


def list_members(
    given: Fields, data: DataFacts, inputs: Mapping[str, np.ndarray] | None = None
) -> list[Member]:
    """The members of the flat config `given`, checked, in order and without repeats."""
    run = resolve(given)
    shapes = tuple((name, array.shape) for name, array in sorted((inputs or {}).items()))
    members: dict[str, Member] = {}
    for overrides in expand(given, data.factor_names):
        fields = own_fields(run | overrides)
        if get_method(fields["method"]).inputs is not get_method(run["method"]).inputs:
            raise UserError(
                f"The methods {run['method']} and {fields['method']} learn from different inputs, "
                "so they cannot share a sweep. Make a run for each."
            )
        supervision = read_supervision(fields, data)
        fields |= describe(supervision, data)
        settings = {name: fields.get(name, overrides[name]) for name in overrides if name != "seed"}
        task = _task(fields, supervision, data, shapes)
        name = member_id(supervision.describe(data.factor_names), settings, fields["seed"])
        member = members.setdefault(name, Member(name, settings, fields, supervision, task))
        if check := get_method(fields["method"]).check:
            check(task, member.config)
    return list(members.values())


def describe(supervision: Supervision, data: DataFacts) -> Fields:
    """The supervision as config fields, spelled one way: `factor=3` is `factor=scale`."""
    return {
        f"supervision.{kind}": format_sets(getattr(supervision, kind), data.factor_names)
        for kind in KINDS
    }


def read_supervision(fields: Fields, data: DataFacts) -> Supervision:
    texts = {kind: fields[f"supervision.{kind}"].strip() for kind in KINDS}
    asked = [kind for kind, text in texts.items() if text]
    if asked and not data.factor_names:
        raise UserError(
            f"{data.name} names no factors, so nothing can be supervised. Give a CSV of pairs or "
            "labels, or an array file with factors, or use the config `unsupervised`."
        )
    sets: dict[str, Any] = {kind: _sets(kind, texts[kind], data) for kind in asked}
    if data.listed and asked and not any(sets.values()):
        raise UserError(
            f"{data.name} has no {' or '.join(asked)} examples. "
            f"It has: {data.listed.describe(data.factor_names)}. The config `mixed` takes them all."
        )
    shares = data.listed.change_shares_nuisance if data.listed else not data.nuisance_latents
    return Supervision(**sets, change_shares_nuisance=shares)


def _sets(kind: str, text: str, data: DataFacts) -> tuple[FactorSet, ...]:
    if data.listed and text.casefold() == "all":
        sets = getattr(data.listed, kind)
    else:
        sets = parse_sets(text, data.factor_names)
    if kind in ("label", "rank"):  # These speak of each factor singly.
        sets = {(i,) for factors in sets for i in factors}
    return tuple(sorted(sets))


def _task(
    fields: Fields, supervision: Supervision, data: DataFacts, inputs: tuple[Any, ...]
) -> Task:
    kinds = tuple(topics(supervision))
    unpaired = fields["supervision.unpaired"]
    if not kinds or (data.has_unpaired if unpaired is None else unpaired):
        kinds += ("none",)
    factors, nuisance = len(data.factor_names), fields["model.nuisance_latents"]
    if fields["model.architecture"] == "conv" and data.image_shape[0] == 28:
        raise UserError("image_size 28, which is MNIST's, needs model.architecture=dense. Use 32.")
    owners = _owners(fields, supervision, data.factor_names)
    if count_codes := get_method(fields["method"]).codes:
        owners, nuisance = (-1,) * count_codes(inputs), 0
    return Task(
        data.image_shape,
        factors,
        owners,
        data.nuisance_latents if nuisance is None else nuisance,
        kinds,
        capacity(supervision, factors),
        data.listed is None,
        inputs,
    )


def _owners(fields: Fields, supervision: Supervision, names: tuple[str, ...]) -> tuple[int, ...]:
    counts = [1] * len(names)
    for part in filter(str.strip, fields["model.codes_per_factor"].split(",")):
        name, _, count = part.rpartition("=")
        if not name or not count.strip().isdecimal() or not 1 <= int(count) <= 32:
            raise UserError(
                f"Cannot read {part!r} in model.codes_per_factor. "
                "Write shape=2,orientation=2, with 1 to 32 codes for each."
            )
        factor = parse_factor(name, names)
        counts[factor] = int(count)
        if int(count) > 1 and (factor,) in supervision.label + supervision.rank:
            raise UserError(
                f"{names[factor]} is labelled or ranked, which places it on one line: "
                "only share and change pairs can teach several codes for one factor."
            )
    owners = tuple(i for i, count in enumerate(counts) for _ in range(count))
    total = fields["model.codes"] or len(owners) or 10  # With no factors, the field's usual 10.
    if total < len(owners):
        raise UserError(f"model.codes is {total}, but the factors need {len(owners)} codes.")
    return owners + (-1,) * (total - len(owners))
