"""Finds, checks and loads a backbone's weights: from the Hugging Face Hub, or from a folder."""

import dataclasses
import hashlib
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import safetensors

from weak_disentangle import files
from weak_disentangle.backbones.dinov2 import Architecture, Weights
from weak_disentangle.errors import UserError, unknown
from weak_disentangle.io import cache

PUBLISHED = ("dinov2-small", "dinov2-base", "dinov2-large", "dinov2-giant")
_PUBLISHER = "facebook/"
_CONFIG, _WEIGHTS = "config.json", "model.safetensors"


@dataclasses.dataclass(frozen=True)
class Backbone:
    """Weights that are on this machine, and not yet in memory."""

    name: str  # One of `PUBLISHED`, or a folder's absolute path.
    file: Path
    sha256: str
    architecture: Architecture

    def load(self) -> Weights:
        """The weights in float32, on the default device."""
        weights: Weights = {}
        try:
            with safetensors.safe_open(self.file, "flax") as stored:
                # A classifier's file holds the same weights behind a prefix.
                keys = {key.removeprefix("dinov2."): key for key in list(stored.keys())}
                for name, shape in self.architecture.shapes().items():
                    if name not in keys or tuple(stored.get_slice(keys[name]).get_shape()) != shape:
                        raise self._damaged(
                            f"it has no {name} of shape {shape}, as {_CONFIG} implies"
                        )
                    weights[name] = stored.get_tensor(keys[name]).astype(jnp.float32)
        except safetensors.SafetensorError as error:
            raise self._damaged(str(error)) from None
        if not _all_finite(weights):
            raise self._damaged("some weights are NaN or infinite")
        return weights

    def _damaged(self, why: str) -> UserError:
        return _damaged(self.name, self.file, why)


def locate(name: str) -> Backbone:
    """A published backbone, downloaded if need be, or the one in a folder. A name wins."""
    short = name.casefold().removeprefix(_PUBLISHER).replace("_", "-")
    if short in PUBLISHED:
        name, config, weights = short, _download(short, _CONFIG), _download(short, _WEIGHTS)
    else:
        folder = _folder(name)
        name, config, weights = str(folder), folder / _CONFIG, folder / _WEIGHTS
    architecture, sha256 = _architecture(config), _checksum(weights)
    # The Hub's cache names each large file by its published checksum.
    published = weights.resolve().name
    if re.fullmatch(r"[0-9a-f]{64}", published) and published != sha256:
        raise _damaged(name, weights.resolve(), "its SHA-256 is not the published one")
    return Backbone(name, weights, sha256, architecture)


def _all_finite(weights: Weights) -> bool:
    return all(np.isfinite(each).all() for each in jax.device_get(weights).values())


def _damaged(name: str, file: Path, why: str) -> UserError:
    fix = "Delete it, and it is downloaded again" if name in PUBLISHED else "Copy it again"
    return UserError(f"The backbone's weights {file} are damaged: {why}. {fix}.")


def _download(name: str, filename: str) -> Path:
    import huggingface_hub  # Slow to import.

    repository = _PUBLISHER + name
    # Asking the Hub for news of a file that is here would cost seconds on a poor connection.
    if isinstance(here := huggingface_hub.try_to_load_from_cache(repository, filename), str):
        return Path(here)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, filename))
    except Exception as error:  # Which errors it raises depends on its version's HTTP library.
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        address = f"https://huggingface.co/{repository}/resolve/main"
        raise UserError(
            f"Cannot download the backbone {name} ({cause}).\n"
            f"On a machine that is online, fetch\n  {address}/{_CONFIG}\n  {address}/{_WEIGHTS}\n"
            "Put both in one folder here, and give that folder as the backbone "
            "(--config.backbone=FOLDER). The backbone `pixels` needs no download."
        ) from None


def _folder(name: str) -> Path:
    path = Path(name).expanduser().absolute()
    if not path.exists():
        if "/" in name.removeprefix(_PUBLISHER):
            raise UserError(f"There is no backbone folder {path}.")
        error = unknown("backbone", name, [*PUBLISHED, "pixels"])
        raise UserError(f"{error} Or give a folder with {_CONFIG} and {_WEIGHTS}.")
    folder = path.parent if path.name in (_CONFIG, _WEIGHTS) else path
    if missing := [each for each in (_CONFIG, _WEIGHTS) if not (folder / each).is_file()]:
        raise UserError(
            f"The backbone {path} has no {' or '.join(missing)}. It must be a folder with a DINOv2 "
            "model as transformers' `save_pretrained` writes it. PyTorch's .bin and .pth files "
            "are pickles, which are unsafe to load."
        )
    return folder


def _architecture(path: Path) -> Architecture:
    config = files.read_json(path)
    kind = config.get("model_type") if isinstance(config, dict) else None
    if kind != "dinov2":
        raise UserError(
            f"{path} describes a model of type {kind!r}, and only 'dinov2' runs here. Compute "
            "its embeddings yourself, and give their file as --config.features."
        )
    for key, needed in (("hidden_act", "gelu"), ("num_channels", 3)):
        if config.get(key, needed) != needed:
            raise UserError(f"{path} sets {key} to {config[key]!r}. Only {needed!r} is supported.")
    fields = {f.name: config[f.name] for f in dataclasses.fields(Architecture) if f.name in config}
    for key, value in fields.items():
        if not isinstance(value, int | float) or (value <= 0 and value is not False):
            raise UserError(f"In {path}, {key} must be one positive number, and is {value!r}.")
    return Architecture(**fields)


def _checksum(path: Path) -> str:
    """Through the cache, since the largest weights take seconds to read."""

    def build(entry: Path) -> None:
        with path.open("rb") as file:
            files.write_json(entry / "sha256.json", hashlib.file_digest(file, "sha256").hexdigest())

    return cache.cached([path], "sha256", build, lambda e: files.read_json(e / "sha256.json"))
