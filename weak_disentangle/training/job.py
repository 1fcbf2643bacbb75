"""Everything that can be checked and planned before a single step is compiled."""

import dataclasses
import functools

import jax
import numpy as np
from ml_collections import ConfigDict

from weak_disentangle.datasets import load
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.engine import memory, runtime, schedule
from weak_disentangle.engine.feed import Feed
from weak_disentangle.engine.members import Member
from weak_disentangle.errors import UserError, warn
from weak_disentangle.methods.base import Inputs
from weak_disentangle.methods.registry import get_method
from weak_disentangle.report.records import DataRecord
from weak_disentangle.runs import data
from weak_disentangle.settings.fields import Fields, flatten, is_default, resolve, used_by
from weak_disentangle.settings.sweeps import is_sweep_of_factors
from weak_disentangle.training.planning import (
    DataFacts,
    by_driver,
    describe,
    list_members,
    read_supervision,
)

_PHOTOGRAPH = 96  # Pixels a side. The benchmarks' images are smaller.


@dataclasses.dataclass(frozen=True)
class Job:
    config: Fields  # Resolved.
    dataset: Dataset
    inputs: Inputs
    members: list[Member]
    data_record: DataRecord
    default_backbone: bool  # Then the data has chosen it, and other data may choose another.

    @classmethod
    def prepare(cls, config: ConfigDict, rules: int = load.RULES) -> "Job":
        """`rules` say how files are read. A run keeps those that it began with."""
        given = flatten(config)
        fields = resolve(given)
        if facts := published_facts(fields):
            list_members(given, facts)  # A mistyped factor should not wait for a download.
        checksums = data.table_checksums(data.sources_of(fields))  # First: a judge may add rows.
        dataset, inputs = data.load_data(fields, rules)
        default_backbone = is_default(fields["backbone"])
        fields["backbone"] = data.backbone_for(fields, dataset)
        facts = DataFacts.of(dataset)
        members = list_members(given, facts, _on_device(inputs))
        if dataset.held_out is None and any(member.fields["keep"] == "best" for member in members):
            raise UserError("keep=best chooses on held-out images. Set --config.held_out=0.2.")
        stepped, fitted = by_driver(members)
        if stepped:  # A fitted run keeps the word `all`, which means more as rows are added.
            if not is_sweep_of_factors(fields, facts.factor_names):
                fields |= describe(read_supervision(fields, facts), facts)
            _suggest_photos(dataset)
        record = data.data_record(fields, dataset, inputs, rules, votes=bool(fitted))
        record["checksums"] = checksums
        return cls(_in_use(fields, members), dataset, inputs, members, record, default_backbone)

    @property
    def stepped(self) -> list[Member]:
        return by_driver(self.members).stepped

    @property
    def fitted(self) -> list[Member]:
        return by_driver(self.members).fitted

    @functools.cached_property
    def feed(self) -> Feed:
        arrays = _on_device(self.inputs)
        return Feed(self.dataset, self.stepped, arrays, self.config["hardware.stream"])

    def cohorts(self, group: list[Member]) -> list[schedule.Cohort]:
        data_bytes = sum(array.nbytes for array in jax.tree.leaves(self.feed.shared))
        return cut(group, self.config, data_bytes, self.feed.streams)


def _suggest_photos(dataset: Dataset) -> None:
    if different := dataset.judgements.get("different"):
        warn(
            f"{len(different):,} rows say `different`, which only the config `photos` learns from."
        )
    if dataset.stored_sizes and dataset.factor_names and not dataset.features:
        (width, height), side = dataset.stored_sizes[1], dataset.images.shape[0]
        if min(width, height) >= max(_PHOTOGRAPH, 2 * side):
            warn(
                f"Images of about {width}x{height} are shrunk to {side}x{side} here. If they are "
                "photographs, --config=photos learns far more from the same file."
            )


def _in_use(fields: Fields, members: list[Member]) -> Fields:
    """Other methods' options are no part of a run, so a change of theirs never disturbs it."""
    used = used_by({fields["method"], *(member.fields["method"] for member in members)}, fields)
    defaults = resolve({name: fields[name] for name in ("preset", "by_preset", "edition")})
    if idle := [name for name in fields if name not in used and fields[name] != defaults[name]]:
        warn(f"{', '.join(idle)} has no effect on the method {fields['method']}.")
    return used


def cut(
    group: list[Member], config: Fields, data_bytes: int, streams: bool
) -> list[schedule.Cohort]:
    devices, lanes = jax.local_device_count(), config["hardware.members_per_device"]
    if not lanes and len(group) > devices:
        lanes = memory.most_lanes(memory.footprint(group[0], streams).peak, data_bytes)
        if runtime.on_cpu():  # There a spare place costs as much as a member.
            lanes = min(range(lanes, 0, -1), key=lambda n: n * -(-len(group) // (devices * n)))
    return schedule.cut(group, devices, lanes or 1)


def turns(cohorts: list[schedule.Cohort], streams: bool) -> list[list[schedule.Cohort]]:
    """A CPU's devices share one memory, so there a large member has it all to itself."""
    needs = (memory.footprint(cohort.members[0], streams).peak for cohort in cohorts)
    if runtime.on_cpu() and any(peak > runtime.device_memory() for peak in needs):
        return [[cohort] for cohort in cohorts]
    return schedule.side_by_side(cohorts, jax.local_device_count())


def _on_device(inputs: Inputs) -> dict[str, np.ndarray]:
    return {name: x for name, x in inputs.items() if not isinstance(x, Dataset)}


def published_facts(fields: Fields) -> DataFacts | None:
    """What is known of a named data set without its files."""
    name, size = load.catalog_name(fields["data"]), fields["image_size"]
    reads_more = fields["backbone"] or fields["features"] or get_method(fields["method"]).inputs
    if not name or fields["factors"] or reads_more:
        return None
    known = load.outline(name)
    return DataFacts(name, known.factor_names, (size, size, known.channels), known.nuisance_latents)
