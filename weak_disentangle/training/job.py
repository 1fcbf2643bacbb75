"""Everything that can be checked and planned before a single step is compiled."""

import dataclasses
import functools

import jax
from ml_collections import ConfigDict

from weak_disentangle import backbones
from weak_disentangle.datasets import load
from weak_disentangle.datasets.dataset import Dataset
from weak_disentangle.engine import memory, runtime, schedule
from weak_disentangle.engine.feed import Feed
from weak_disentangle.engine.members import Member
from weak_disentangle.errors import UserError, warn
from weak_disentangle.methods.hooks import Inputs, hooks_of
from weak_disentangle.methods.registry import get_method
from weak_disentangle.report.records import DataRecord
from weak_disentangle.runs import hooks
from weak_disentangle.settings.fields import Fields, flatten, resolve, used_by
from weak_disentangle.settings.sweeps import is_sweep_of_factors
from weak_disentangle.training.planning import DataFacts, describe, list_members, read_supervision

_SOURCES = ("data", "data_dir", "labels", "backbone", "features")
_PHOTOGRAPH = 96  # Pixels a side. The benchmarks' images are smaller.
_DATA_OPTIONS = (
    *("data_dir", "labels", "factors", "held_out", "fit", "skip_missing"),
    *("range", "bands", "encoding"),
)


@dataclasses.dataclass(frozen=True)
class Job:
    config: Fields  # Resolved.
    dataset: Dataset
    inputs: Inputs
    members: list[Member]
    rules: int  # By which the files were read. A run keeps those that it began with.

    @classmethod
    def prepare(cls, config: ConfigDict, rules: int = load.RULES) -> "Job":
        given = flatten(config)
        fields = resolve(given)
        if facts := published_facts(fields):
            list_members(given, facts)  # A mistyped factor should not wait for a download.
        dataset, inputs = load_data(fields, rules)
        facts = DataFacts.of(dataset)
        members = list_members(given, facts, hooks.on_device(inputs))
        if dataset.held_out is None and any(member.fields["keep"] == "best" for member in members):
            raise UserError("keep=best chooses on held-out images. Set --config.held_out=0.2.")
        # A solved run keeps the word `all`, which comes to mean more as rows are added.
        solved = all(member.method.solve for member in members)
        if not solved and not is_sweep_of_factors(fields, facts.factor_names):
            fields |= describe(read_supervision(fields, facts), facts)
        if not solved:
            _suggest_photos(dataset)
        return cls(_in_use(fields, members), dataset, inputs, members, rules)

    @property
    def stepped(self) -> list[Member]:
        """The members that the engine trains. The others are solved."""
        return [member for member in self.members if not member.method.solve]

    @property
    def solves(self) -> bool:
        return len(self.stepped) < len(self.members)

    @functools.cached_property
    def feed(self) -> Feed:
        arrays = hooks.on_device(self.inputs)
        return Feed(self.dataset, self.stepped, arrays, self.config["hardware.stream"])

    @functools.cached_property
    def data_record(self) -> DataRecord:
        dataset = self.dataset
        built_in = hooks_of(get_method(self.config["method"])).sources
        sources = {name: self.config[name] for name in (*_SOURCES, *built_in)}
        return {
            "name": dataset.name,
            "fingerprint": hooks.content_of(dataset, self.inputs, votes=self.solves),
            # Absolute, so that the run loads from any working directory.
            "sources": {
                name: path if path in built_in.get(name, ()) else _absolute(name, path)
                for name, path in sources.items()
            },
            "factor_names": list(dataset.factor_names),
            "sizes": list(dataset.sizes),
            "images": dataset.images.count,
            "image_shape": list(dataset.images.shape),
            "nuisance": dataset.nuisance_latents > 0,
            "preprocessing": dataset.preprocessing,
            "rules": self.rules,
            "features": dict(dataset.features.recipe) if dataset.features else None,
            "domain": hooks.domain_record(self.inputs),
        }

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
    defaults = resolve({name: fields[name] for name in ("preset", "by_preset")})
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


def load_data(fields: Fields, rules: int) -> tuple[Dataset, Inputs]:
    options = {name: fields[name] for name in _DATA_OPTIONS}
    dataset = load.load_dataset(fields["data"], fields["image_size"], rules=rules, **options)
    if fields["backbone"] or fields["features"]:
        runtime.configure()  # A backbone is compiled too.
        dataset = backbones.attach(dataset, fields["backbone"], fields["features"])
    return dataset, hooks.load_inputs(fields | {"rules": rules}, dataset)


def published_facts(fields: Fields) -> DataFacts | None:
    """What is known of a named data set without its files."""
    name, size = load.catalog_name(fields["data"]), fields["image_size"]
    reads_more = (
        fields["backbone"] or fields["features"] or hooks_of(get_method(fields["method"])).inputs
    )
    if not name or fields["factors"] or reads_more:
        return None
    known = load.outline(name)
    return DataFacts(name, known.factor_names, (size, size, known.channels), known.nuisance_latents)


def _absolute(field: str, source: str | None) -> str | None:
    if not source or (field == "backbone" and not load.local(source).is_dir()):
        return source
    is_name = load.catalog_name(source) or source.startswith("tfds:")
    return source if is_name and field not in _SOURCES[1:] else str(load.local(source))
