"""Every config field, with its default and its limits.

Overrides apply after a config file has run, so files stay declarative: a field left at None is
filled from the preset afterwards, once, by `resolve`.
"""

import collections
import math
from collections.abc import Collection, Mapping
from typing import Any

from ml_collections import ConfigDict, config_dict

from weak_disentangle.errors import UserError, unknown
from weak_disentangle.methods import augment
from weak_disentangle.methods.base import Limits
from weak_disentangle.methods.gan import Tuning
from weak_disentangle.methods.registry import METHODS, get_method
from weak_disentangle.networks.encoder import get_body

Fields = dict[str, Any]  # A flat config: {"model.width": 1, ...}.


class _Unset:
    """Marks a default that a preset may replace. It reads as its value, as it always has."""


class _UnsetText(_Unset, str): ...


class _UnsetCount(_Unset, int): ...


def as_default(text: str) -> str:
    """Marks a value that the data may replace, since no user has asked for it."""
    return _UnsetText(text)


def is_default(value: object) -> bool:
    return isinstance(value, _Unset)


# A type in the place of a value marks a field that starts at None.
_FIELDS: Fields = {
    "preset": "quick",
    "edition": int,
    "data": str,
    "data_dir": str,
    "labels": str,
    "factors": str,
    "backbone": str,
    "features": str,
    "table": str,
    "specimen": str,
    "ignore": str,
    "questions": str,
    "scale_like": str,
    "encoding": str,
    "range": str,
    "bands": str,
    "held_out": float,
    "fit": "crop",
    "skip_missing": False,
    "image_size": int,
    "method": _UnsetText("gan"),
    "steps": int,
    "batch_size": _UnsetCount(64),
    "seed": 0,
    "seeds": 1,
    "checkpoint_every": int,
    "log_every": int,
    "keep": "last",
    "patience": 0,
    "plateau": 0,
    "precision": "auto",
    "augment": "",
    "supervision.label": "",
    "supervision.share": "",
    "supervision.change": "",
    "supervision.rank": "",
    "supervision.unpaired": bool,
    "supervision.budget": 0,
    "supervision.noise": 0.0,
    "model.architecture": str,
    "model.encoder": str,
    "model.width": int,
    "model.extra_dense": bool,
    "model.head_bias": bool,
    "model.pytorch_init": bool,
    "model.codes": 0,
    "model.codes_per_factor": "",
    "model.nuisance_latents": int,
    "optimizer.learning_rate": 1e-3,
    "optimizer.multiplier": float,
    "optimizer.average": int,
    "grid": str,
    "sweep": (),
    "by_preset": (),
    "hardware.members_per_device": 0,
    "hardware.stream": bool,
}

EDITION = 2  # Of the presets. A run keeps the one that it began with.
_PAPER_GAN = {f"gan.{name}": value for name, value in Tuning()._asdict().items()}
_ALWAYS = {
    **_PAPER_GAN,
    "edition": EDITION,
    "method": "gan",
    "batch_size": 64,
    "grid": "none",
    "model.width": 1,
    "model.extra_dense": False,
    "model.head_bias": False,
    "model.pytorch_init": False,
    "optimizer.multiplier": 1.0,
    "optimizer.average": 0,
    "vae.learning_rate": 1e-4,
}
_PAPER_NETWORKS = {"image_size": 64, "model.architecture": "conv"}
PRESETS: dict[str, Fields] = {
    "quick": {
        "data": "scene",
        "image_size": 16,
        "model.architecture": "dense",
        "optimizer.multiplier": 2.0,
        "optimizer.average": 300,
        "vae.learning_rate": 1e-3,
        "model.pytorch_init": True,
        "gan.centred": True,
        "gan.differences": True,
        "gan.embedding_scale": 0.02,
        "gan.match_gain": 2.0,
        "gan.encoder_gain": 3.0,
        "gan.spare_latents": 6,
        "steps": 5_000,
        "checkpoint_every": 1_000,
        "log_every": 100,
    },
    "standard": {
        **_PAPER_NETWORKS,
        "data": "scene",
        "steps": 30_000,
        "checkpoint_every": 5_000,
        "log_every": 100,
    },
    "laptop": {
        **_PAPER_NETWORKS,
        "data": "scene",
        "method": "direct",
        "batch_size": 32,
        "vae.learning_rate": 1e-3,
        "steps": 8_000,
        "checkpoint_every": 2_000,
        "log_every": 100,
    },
    "paper": {
        **_PAPER_NETWORKS,
        "data": "shapes3d",
        "steps": 500_000,
        "checkpoint_every": 25_000,
        "log_every": 1_000,
    },
}
# By preset and the run's method. The GAN learns from generated images alone, which takes longer.
_BY_METHOD: dict[tuple[str, str], Fields] = {("quick", "gan"): {"steps": 8_000}}
# What the presets were in each earlier edition, where that differs.
_EARLIER: dict[int, dict[str, Fields]] = {1: {"quick": _PAPER_GAN | {"steps": 5_000}}}

# Where the data is (its fingerprint covers what it holds), how far to train and on what.
# None of these changes what a step computes.
_OPERATIONAL = frozenset(
    {"data", "data_dir", "labels", "steps", "seeds", "checkpoint_every", "log_every", "by_preset"}
    | {"hardware.members_per_device", "hardware.stream", "backbone", "features", "skip_missing"}
    | {"table", "specimen", "ignore", "questions", "encoding", "scale_like"}
)
# The same for every member of a run.
_RUN_WIDE = {
    *("preset", "edition", "factors", "held_out", "fit", "image_size", "grid", "sweep"),
    *("range", "bands"),
}

# Besides every float, these are numbers in a compiled program, and no part of its shape.
_TRACED = ("seed", "model.head_bias", "model.pytorch_init", "supervision.budget")

_IMAGE_SIZES = (8, 16, 32, 64, 128, 28)
_LIMITS: Limits = {
    "precision": ("auto", "float32", "bfloat16"),
    "model.architecture": ("conv", "dense"),
    "edition": (1, EDITION),
    "grid": ("none", "paper"),
    "keep": ("last", "best"),
    "patience": (0, 10**9),
    "plateau": (0, 10**9),
    "steps": (1, 10**9),
    "batch_size": (2, 4096),
    "seed": (0, 2**31 - 10**5),
    "seeds": (1, 10**4),
    "checkpoint_every": (1, 10**9),
    "log_every": (1, 10**9),
    "supervision.budget": (0, 10**9),
    "supervision.noise": (0, 1),
    "model.width": (1, 8),
    "model.codes": (0, 256),
    "model.nuisance_latents": (0, 256),
    "optimizer.learning_rate": (0, math.inf),
    "optimizer.multiplier": (0, math.inf),
    "optimizer.average": (0, 10**6),
    "hardware.members_per_device": (0, 1024),
}


def operational() -> frozenset[str]:
    return _OPERATIONAL.union(*(method.sources for method in METHODS.values()))


def run_wide() -> frozenset[str]:
    return operational() | _RUN_WIDE


def is_traced(name: str, value: object) -> bool:
    """Whether members that differ in this field can still share a compiled program."""
    return isinstance(value, float) or name in _TRACED


def declared() -> Fields:
    """Every field, with the sections that methods bring."""
    options = [flatten(method.options) for method in METHODS.values()]
    return _FIELDS | {name: value for section in options for name, value in section.items()}


def used_by(methods: Collection[str], fields: Fields) -> Fields:
    """`fields` without the options that none of `methods` reads."""
    own = {section for name in METHODS.keys() & methods for section in METHODS[name].options}
    foreign = {section for method in METHODS.values() for section in method.options} - own
    return {name: value for name, value in fields.items() if name.partition(".")[0] not in foreign}


def default_config() -> ConfigDict:
    """A config with every field at its default: the quick preset, with no supervision."""
    fields = {
        name: config_dict.placeholder(value) if isinstance(value, type) else value
        for name, value in declared().items()
    }
    return ConfigDict(nest(fields), type_safe=False).lock()  # `resolve` checks the types.


def resolve(given: Mapping[str, Any]) -> Fields:
    """Checks a flat config and fills its empty fields from the preset."""
    fields: Fields = {name: None if isinstance(v, type) else v for name, v in declared().items()}
    fields |= {name: convert(name, value) for name, value in given.items()}
    if fields["preset"] not in PRESETS:
        raise unknown("preset", fields["preset"], PRESETS)
    own = [entry for entry in fields["by_preset"] if entry.get("preset") == fields["preset"]]
    earlier = _EARLIER.get(fields["edition"], {}).get(fields["preset"], {})
    preset = PRESETS[fields["preset"]] | _BY_METHOD.get((fields["preset"], fields["method"]), {})
    for defaults in (*own, earlier, preset, _ALWAYS):
        unset = [name for name in defaults if isinstance(fields.get(name), _Unset | None)]
        fields |= {name: convert(name, defaults[name]) for name in unset}
    get_method(fields["method"])
    return fields


def defaults_of(config: Mapping[str, Any]) -> Fields:
    """Those of a resolved or recorded config's preset. With no edition it is of the first."""
    return resolve({"preset": config.get("preset", "quick"), "edition": config.get("edition", 1)})


def changed_fields(fields: Fields) -> Fields:
    """Those of the resolved `fields` that bear on what is learned, and differ from the preset's."""
    defaults, skipped = defaults_of(fields), operational()
    return {k: v for k, v in fields.items() if k not in skipped and v != defaults[k]}


def check_together(fields: Fields) -> None:
    """Refuses a member's fields that are each valid alone."""
    if fields["model.architecture"] == "conv" and fields["image_size"] == 28:
        raise UserError("image_size 28, which is MNIST's, needs model.architecture=dense. Use 32.")
    if fields["patience"] and fields["keep"] != "best":
        raise UserError("`patience` counts steps since the best checkpoint, so it needs keep=best.")
    solved = get_method(fields["method"]).solve
    if solved and fields["keep"] == "best":
        raise UserError(
            f"{fields['method']} is fitted at once, so it has no best checkpoint to keep."
        )
    if augment.parse(fields["augment"]) and (solved or fields["backbone"] or fields["features"]):
        raise UserError(
            "`augment` changes pixels at each step, so it goes with no features or probe."
        )


def convert(name: str, value: Any) -> Any:
    """`value`, perhaps as typed on a command line, in the type of the field and within limits."""
    fields = declared()
    if name not in fields:
        raise unknown("config field", name, fields)
    default = fields[name]
    optional = isinstance(default, type)
    kind = default if optional else type(_ALWAYS[name] if isinstance(default, _Unset) else default)
    if isinstance(value, _Unset):
        return value
    if optional and (value is None or value == "None"):
        return None
    try:
        value = _CONVERTERS[kind](value)
    except (ValueError, TypeError, KeyError, OverflowError):
        raise UserError(f"config.{name} takes {_EXPECTED[kind]}, not {value!r}.") from None
    if name == "image_size" and value not in _IMAGE_SIZES:
        raise unknown(name, value, map(str, _IMAGE_SIZES))
    if name == "model.encoder":
        get_body(value)
    limits = collections.ChainMap(*(dict(m.limits) for m in METHODS.values()), dict(_LIMITS))
    match limits.get(name):
        case (str(), *_) as choices if value not in choices:
            raise unknown(name, value, choices)
        case (int() | float() as low, int() | float() as high) if not low <= value <= high:
            raise UserError(f"config.{name} must lie between {low:,} and {high:,}, not {value}.")
    return value


def _finite(value: Any) -> float:
    if not math.isfinite(float(value)):
        raise ValueError(value)
    return float(value)


def _whole(value: Any) -> int:
    if not _finite(value).is_integer():
        raise ValueError(value)
    return int(float(value))


_CONVERTERS: dict[type, Any] = {
    str: lambda value: "" if value is None else str(value),
    int: _whole,
    float: _finite,
    bool: lambda value: {"true": True, "1": True, "false": False, "0": False}[str(value).lower()],
    tuple: lambda entries: [flatten(dict(entry)) for entry in entries],
}
_EXPECTED = {
    str: "text",
    int: "a whole number",
    float: "a finite number",
    bool: "true or false",
    tuple: "a list of dicts, set in a config file",
}


def flatten(nested: Any, prefix: str = "") -> Fields:
    flat: Fields = {}
    for name, value in nested.items():
        is_section = isinstance(value, Mapping | ConfigDict)
        flat |= flatten(value, f"{prefix}{name}.") if is_section else {prefix + name: value}
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for name, value in flat.items():
        *sections, leaf = name.split(".")
        at = nested
        for section in sections:
            at = at.setdefault(section, {})
        at[leaf] = value
    return nested
