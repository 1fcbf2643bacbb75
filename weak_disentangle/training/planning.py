"""From a config and what is known of the data to the members of a run."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from weak_disentangle.datasets.dataset import NUISANCE_LATENTS, Dataset
from weak_disentangle.engine.members import Member, own_fields
from weak_disentangle.errors import UserError
from weak_disentangle.methods.base import Shapes, Task
from weak_disentangle.methods.registry import check_encoder, get_method
from weak_disentangle.settings.fields import Fields, check_together, resolve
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
    described: bool = False  # Some factor's ends are given, in words or by example.

    @classmethod
    def of(cls, dataset: Dataset) -> "DataFacts":
        names, shape = dataset.factor_names, dataset.inputs.shape
        facts = cls(dataset.name, names, shape, dataset.nuisance_latents)
        if dataset.is_oracle:
            return facts
        supervised = np.zeros(dataset.images.count, bool)
        if dataset.factors is not None:
            supervised |= (dataset.factors >= 0).any(axis=1)
        for pairs in dataset.pairs.values():
            supervised[pairs.rows] = True
        unpaired = not supervised[dataset.split_rows(held_out=False)].all()
        described = any(prompt.has_ends for prompt in dataset.prompts)
        return dataclasses.replace(
            facts, listed=dataset.supervision, has_unpaired=unpaired, described=described
        )


class Drivers(NamedTuple):
    """Some members, by what trains them."""

    stepped: list[Member]  # The engine: training/stepped.py.
    fitted: list[Member]  # The method itself, at once: training/fitted.py.


def by_driver(members: Sequence[Member]) -> Drivers:
    """The one place that chooses."""
    drivers = Drivers([], [])
    for member in members:
        (drivers.fitted if member.method.solve else drivers.stepped).append(member)
    return drivers


def list_members(
    given: Fields, data: DataFacts, inputs: Mapping[str, np.ndarray] | None = None
) -> list[Member]:
    """The members of the flat config `given`, checked, in order and without repeats."""
    run = resolve(given)
    shapes = tuple((name, array.shape) for name, array in sorted((inputs or {}).items()))
    members: dict[str, Member] = {}
    for overrides in expand(given, data.factor_names):
        check_together(run | overrides)
        fields = own_fields(run | overrides)
        if len({get_method(one["method"]).inputs for one in (fields, run)}) > 1:
            raise UserError(
                f"The methods {run['method']} and {fields['method']} learn from different inputs, "
                "so they cannot share a sweep. Make a run for each."
            )
        method, supervision = get_method(fields["method"]), read_supervision(fields, data)
        fields |= describe(supervision, data)
        settings = {name: fields.get(name, overrides[name]) for name in overrides if name != "seed"}
        task = _task(fields, supervision, data, shapes)
        description = supervision.describe(data.factor_names)
        if method.solve and not any(name.startswith("supervision.") for name in settings):
            description = "" if "method" in settings else fields["method"]  # Factors may be added.
        name = member_id(description, settings, fields["seed"])
        member = Member(name, settings, fields, supervision, task, run["steps"])
        members.setdefault(name, member)
        check_encoder(fields["model.encoder"], task.image_shape)
        if method.check:
            method.check(task, member.config)
    return list(members.values())


def member_id(description: str, settings: Fields, seed: int) -> str:
    """Readable, safe as a folder name, and a function of the member's own settings alone."""
    words = slug(f"{settings.get('method', '')} {description}")
    supervised = {f"supervision.{kind}" for kind in KINDS}
    rest = {name: value for name, value in settings.items() if name not in supervised}
    # Where the words lose something, such as 0+1 against 0/1, a digest tells members apart.
    exact = re.fullmatch(r"[a-z0-9_= ]{0,40}", description) and set(rest) <= {"method"}
    return f"{words}{'' if exact else '-' + digest([description, rest], 6)}-seed{seed}"


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:60].strip("-")


def digest(value: object, length: int) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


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
    ends_will_do = data.described and get_method(fields["method"]).solve
    if data.listed and asked and not any(sets.values()) and not ends_will_do:
        if not any(getattr(data.listed, kind) for kind in KINDS):
            raise UserError(
                f"{data.name} has no judgement to learn from: its rows say nothing, or their "
                "votes cancel out."
            )
        raise UserError(
            f"{data.name} has no {' or '.join(asked)} examples. "
            f"It has: {data.listed.describe(data.factor_names)}. The config `mixed` takes them all."
        )
    shares = data.listed.change_shares_nuisance if data.listed else not data.nuisance_latents
    return Supervision(**sets, change_shares_nuisance=shares and not fields["augment"])


def _sets(kind: str, text: str, data: DataFacts) -> tuple[FactorSet, ...]:
    if data.listed and text.casefold() == "all":
        sets = getattr(data.listed, kind)
    else:
        sets = parse_sets(text, data.factor_names)
    if kind in ("label", "rank"):  # These speak of each factor singly.
        sets = {(i,) for factors in sets for i in factors}
    return tuple(sorted(sets))


def _task(fields: Fields, supervision: Supervision, data: DataFacts, inputs: Shapes) -> Task:
    kinds = tuple(topics(supervision))
    unpaired = fields["supervision.unpaired"]
    if not kinds or (data.has_unpaired if unpaired is None else unpaired):
        kinds += ("none",)
    factors, nuisance = len(data.factor_names), fields["model.nuisance_latents"]
    owners = _owners(fields, supervision, data.factor_names)
    method = get_method(fields["method"])
    if nuisance is None:
        # A generator must draw what augmentation changes, too.
        needed = data.nuisance_latents or (NUISANCE_LATENTS if fields["augment"] else 0)
        nuisance = (method.nuisance_latents or needed) if needed else 0
        if kinds[0] == "rank" and len(supervision.rank) < factors:
            nuisance = max(nuisance, fields.get("gan.spare_latents", 0))
    if count_codes := method.codes:
        owners, nuisance = (-1,) * count_codes(inputs), 0
    return Task(
        data.image_shape,
        factors,
        owners,
        nuisance,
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
