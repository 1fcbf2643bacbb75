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
    "compare": "run.comparing",
    "judge_images": "judge.serving",
    "JudgingPage": "judge.serving",
    "next_pairs": "judge.crowd",
    "Run": "run.saved",
    "Model": "run.model",
    "load_config": "settings.loading",
    "default_config": "settings.fields",
    "parse_arguments": "settings.loading",
    "override": "settings.loading",
    "product": "settings.sweeps",
    "load_dataset": "data.load",
    "list_datasets": "data.overview",
    "fetch_dataset": "data.overview",
    "describe_dataset": "data.overview",
    "preview_dataset": "data.preview",
    "write_example": "data.builtin.example",
    "import_table": "data.importing.convert",
    "score_consistency": "scores.consistency",
    "score_files": "scores.reading",
    "score_codes": "scores.anyone",
    "score_encoder": "scores.anyone",
    "score_generator": "scores.generator",
    "guarantees": "supervision.guarantees",
    "register_method": "methods.registry",
    "Method": "methods.hooks",
    "Learner": "methods.base",
    "UserError": "errors",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = importlib.import_module(f"{__name__}.{_HOMES[name]}")
    return getattr(home, "HookedMethod" if name == "Method" else name)


def __dir__() -> list[str]:
    return __all__
