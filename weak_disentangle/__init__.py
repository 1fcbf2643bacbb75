"""Weakly supervised disentanglement with guarantees. The public API is the names in `__all__`."""

import importlib
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that the calculus and the scores start without JAX.
_HOMES = {
    "train": "api",
    "train_study": "api",
    "load": "api",
    "batches": "api",
    "compare": "uses.comparing",
    "judge_images": "judge.serving",
    "JudgingPage": "judge.serving",
    "next_pairs": "judge.crowd",
    "Run": "api",
    "Model": "api",
    "load_config": "settings.loading",
    "default_config": "settings.fields",
    "parse_arguments": "settings.loading",
    "override": "settings.loading",
    "product": "settings.sweeps",
    "load_dataset": "datasets.load",
    "list_datasets": "datasets.overview",
    "fetch_dataset": "datasets.overview",
    "describe_dataset": "datasets.overview",
    "preview_dataset": "datasets.preview",
    "write_example": "datasets.builtin.example",
    "import_table": "judgements.importing.convert",
    "score_consistency": "scores.consistency",
    "score_files": "scores.reading",
    "score_codes": "scores.outside",
    "score_encoder": "scores.outside",
    "score_generator": "scores.generator",
    "guarantees": "supervision.guarantees",
    "register_encoder": "methods.registry",
    "register_method": "methods.registry",
    "Method": "methods.base",
    "Learner": "methods.base",
    "UserError": "errors",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = importlib.import_module(f"{__name__}.{_HOMES[name]}")
    return getattr(home, name)


def __dir__() -> list[str]:
    return __all__
