"""The data of a run: loading it, and what run.json records of it."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from weak_disentangle import backbones
from weak_disentangle.datasets import load
from weak_disentangle.datasets.dataset import Dataset, fingerprint
from weak_disentangle.engine import runtime
from weak_disentangle.engine.members import as_attributes
from weak_disentangle.methods.base import Inputs
from weak_disentangle.methods.registry import get_method
from weak_disentangle.report.records import DataRecord, Domain
from weak_disentangle.settings.fields import Fields, is_default

# Config fields that describe the data. Under a fitted run they may change, as its rows may.
DESCRIPTIONS = ("table", "questions", "specimen", "ignore")
_SOURCES = ("data", "data_dir", "labels", "backbone", "features", "table", "questions")
_OPTIONS = (  # Of `load_dataset`.
    *("data_dir", "labels", "factors", "held_out", "fit", "skip_missing"),
    *("range", "bands", "encoding", *DESCRIPTIONS),
)


def load_data(fields: Fields, rules: int) -> tuple[Dataset, Inputs]:
    """The data set, read by that version of the rules, and the method's further inputs."""
    options = {name: fields[name] for name in _OPTIONS}
    dataset = load.load_dataset(fields["data"], fields["image_size"], rules=rules, **options)
    if fields["backbone"] or fields["features"]:
        runtime.configure()  # A backbone is compiled too.
        how = fields["features"], fields["precision"], fields["encoding"]
        dataset = backbones.attach(dataset, backbone_for(fields, dataset), *how)
    read = get_method(fields["method"]).inputs
    return dataset, read(dataset, as_attributes(fields | {"rules": rules})) if read else {}


def backbone_for(fields: Fields, dataset: Dataset) -> str | None:
    """Left at its default, it is one that reads words if a factor is described in words."""
    if not is_default(fields["backbone"]):
        return fields["backbone"]
    needs_text = not fields["features"] and any(prompt.low for prompt in dataset.prompts)
    return backbones.WITH_TEXT if needs_text else str(fields["backbone"])


def fingerprint_of(dataset: Dataset, inputs: Inputs, votes: bool) -> str:
    """Of all that a run learns from. Only a run with fitted members counts the `votes`."""
    own = dataset.full_fingerprint if votes else dataset.fingerprint
    arrays = [x.fingerprint if isinstance(x, Dataset) else x for _, x in sorted(inputs.items())]
    return fingerprint(own, *arrays) if arrays else own


def sources_of(fields: Fields) -> dict[str, str | None]:
    """By config field, a built-in name or an absolute path, which any working directory finds."""
    built_in = get_method(fields["method"]).sources

    def absolute(field: str, source: str | None) -> str | None:
        is_name = (
            not source
            or source in built_in.get(field, ())
            or (field == "backbone" and not load.local(source).is_dir())
            or (field not in _SOURCES[1:] and (load.catalog_name(source) or source[:5] == "tfds:"))
        )
        return source if is_name else str(load.local(str(source)))

    return {field: absolute(field, fields[field]) for field in (*_SOURCES, *built_in)}


def table_checksums(sources: Mapping[str, str | None]) -> dict[str, str]:
    """By config field, the SHA-256 of each CSV that is there. A verdict names lines in them."""
    return {
        field: hashlib.sha256(Path(path).read_bytes()).hexdigest()
        for field, path in sources.items()
        if path and path.lower().endswith(load.TABLES) and os.path.isfile(path)
    }


def data_record(
    fields: Fields, dataset: Dataset, inputs: Inputs, rules: int, votes: bool
) -> DataRecord:
    second = inputs.get("domain")
    return {
        "name": dataset.name,
        "fingerprint": fingerprint_of(dataset, inputs, votes),
        "sources": sources_of(fields),
        "factor_names": list(dataset.factor_names),
        "sizes": list(dataset.sizes),
        "images": dataset.images.count,
        **_domain(dataset),
        "nuisance": dataset.nuisance_latents > 0,
        "rules": rules,
        "features": dict(dataset.features.recipe) if dataset.features else None,
        "domain": _domain(second) if isinstance(second, Dataset) else None,
    }


def _domain(dataset: Dataset) -> Domain:
    return {"image_shape": list(dataset.images.shape), "preprocessing": dataset.preprocessing}
