"""Finds, checks and opens a pretrained model's files: from the Hugging Face Hub, or in a folder."""

import contextlib
import dataclasses
import hashlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import safetensors

from weak_disentangle import files
from weak_disentangle.backbones import dinov2, siglip
from weak_disentangle.backbones.transformer import Read
from weak_disentangle.errors import UserError, unknown
from weak_disentangle.io import cache

CONFIG, WEIGHTS, TOKENIZER = "config.json", "model.safetensors", "tokenizer.json"
T = TypeVar("T", dinov2.Architecture, siglip.ImageTower, siglip.TextTower)


class Pin(NamedTuple):
    repository: str
    revision: str
    megabytes: int  # Of all its files.
    sha256: dict[str, str | None]  # Of each file. None: unknown, so the Hub's word is taken.


PUBLISHED = {
    "dinov2-small": Pin(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        88,
        {
            CONFIG: "1809f83e3bdb1609a501a610ad4a742f4fd8ae44d72ca4aa0df52d1f2ac8628d",
            WEIGHTS: "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        },
    ),
    "dinov2-base": Pin(
        "facebook/dinov2-base",
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        346,
        {
            CONFIG: "f7ff4cfa73d2f70647dbf6950541ad25d73082d54c2e7e9bded160c7656b2a70",
            WEIGHTS: "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        },
    ),
    "dinov2-large": Pin(
        "facebook/dinov2-large",
        "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
        1218,
        {
            CONFIG: "12df51c069a2dc1305e34ba71ef58bc2407ea553b75f4722a1715c1bce3bbed0",
            WEIGHTS: "399fba97a95f22c36834418bc69373364a99af3a1153da1c0fb31db567c92e23",
        },
    ),
    "dinov2-giant": Pin("facebook/dinov2-giant", "main", 4500, {CONFIG: None, WEIGHTS: None}),
    "siglip2": Pin(
        "google/siglip2-base-patch16-224",
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        1535,
        {
            CONFIG: "fe8b5fe6d5734360678fd71c11c21e1ea3364bd8598d34295d9206335973ffd7",
            TOKENIZER: "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322",
            WEIGHTS: "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
        },
    ),
}


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    """A model that is on this machine, and not yet in memory."""

    name: str  # One of `PUBLISHED`, or a folder's absolute path.
    folder: Path
    sha256: str  # Of the weights.
    vision: dinov2.Architecture | siglip.ImageTower
    text: siglip.TextTower | None  # If it has one, and a tokenizer.

    @contextlib.contextmanager
    def open(self) -> Iterator[Read]:
        """Gives a function that reads one array, or some of its rows, and checks it."""

        def read(name: str, *shape: int, rows: Sequence[int] | None = None) -> np.ndarray:
            if name not in keys or tuple(stored.get_slice(keys[name]).get_shape()) != shape:
                raise damaged(f"it has no {name} of shape {shape}, as {CONFIG} implies")
            if rows is None:
                array = stored.get_tensor(keys[name])
            else:
                array = np.concatenate([stored.get_slice(keys[name])[i : i + 1] for i in rows])
            if not np.isfinite(array).all():
                raise damaged("some weights are NaN or infinite")
            return array.astype(np.float32, copy=False)

        def damaged(why: str) -> UserError:
            return _damaged(self.name, self.folder / WEIGHTS, why)

        try:
            with safetensors.safe_open(self.folder / WEIGHTS, "numpy") as stored:
                # A classifier's file holds the same weights behind a prefix.
                keys = {key.removeprefix("dinov2."): key for key in list(stored.keys())}
                yield read
        except safetensors.SafetensorError as error:
            raise damaged(str(error)) from None


def locate(name: str) -> ModelFiles:
    """A published model, downloaded if need be, or the one in a folder. A name wins."""
    spelled = name.casefold().replace("_", "-")
    for short, published in PUBLISHED.items():
        if spelled in (short, published.repository, published.repository.partition("/")[2]):
            name, folder = short, _download(short, published)
            break
    else:
        name = str(folder := _folder(name))
    path = folder / CONFIG
    config = files.read_json(path)
    kind = config.get("model_type") if isinstance(config, dict) else None
    if kind not in ("dinov2", "siglip"):
        raise UserError(
            f"{path} describes a model of type {kind!r}, and only 'dinov2' and 'siglip' run here. "
            "Compute its embeddings yourself, and give their file as --config.features."
        )
    sha256 = checksum(folder / WEIGHTS)
    if kind == "dinov2":
        return ModelFiles(name, folder, sha256, _sizes(dinov2.Architecture, config, path), None)
    vision = _sizes(siglip.ImageTower, config.get("vision_config") or {}, path)
    text = _sizes(siglip.TextTower, config.get("text_config") or {}, path)
    return ModelFiles(name, folder, sha256, vision, text if (folder / TOKENIZER).exists() else None)


def checksum(path: Path) -> str:
    """A file's SHA-256. Through the cache, since the largest weights take seconds to read."""

    def build(entry: Path) -> None:
        with path.open("rb") as file:
            files.write_json(entry / "sha256.json", hashlib.file_digest(file, "sha256").hexdigest())

    return cache.cached([path], "sha256", build, lambda e: files.read_json(e / "sha256.json"))


def _download(name: str, published: Pin) -> Path:
    """The folder in the Hub's cache that holds all the files, once they are checked."""
    import huggingface_hub  # Slow to import.

    repository, revision = published.repository, published.revision
    announced = False
    for filename, expected in published.sha256.items():
        # Asking the Hub for news of a file that is here would cost seconds on a poor connection.
        path = huggingface_hub.try_to_load_from_cache(repository, filename, revision=revision)
        if not isinstance(path, str):
            if not announced:
                where = huggingface_hub.constants.HF_HUB_CACHE
                size = f"{published.megabytes:,} MB"
                print(f"Downloading {name} ({size}) into {where}, once.", file=sys.stderr)
                announced = True
            try:
                path = huggingface_hub.hf_hub_download(repository, filename, revision=revision)
            except Exception as error:  # Which ones it raises depends on its HTTP library.
                raise _unreachable(name, published, error) from None
        if expected and checksum(Path(path)) != expected:
            raise _damaged(name, Path(path), "its SHA-256 is not the published one")
    return Path(str(path)).parent


def _unreachable(name: str, published: Pin, error: Exception) -> UserError:
    cause = str(error.__cause__ or error).strip().partition("\n")[0]
    address = f"https://huggingface.co/{published.repository}/resolve/{published.revision}"
    listed = "".join(f"  {address}/{filename}\n" for filename in published.sha256)
    return UserError(
        f"Cannot download the backbone {name} ({cause}).\n"
        f"On a machine that is online, fetch\n{listed}"
        "Put them in one folder here, and give that folder as the backbone "
        "(--config.backbone=FOLDER). The backbone `pixels` needs no download."
    )


def _damaged(name: str, file: Path, why: str) -> UserError:
    fix = "Delete it, and it is downloaded again" if name in PUBLISHED else "Copy it again"
    return UserError(f"The backbone's file {file.resolve()} is damaged: {why}. {fix}.")


def _folder(name: str) -> Path:
    path = Path(name).expanduser().absolute()
    if not path.exists():
        if Path(name).parent.name not in ("", "facebook", "google"):
            raise UserError(f"There is no backbone folder {path}.")
        error = unknown("backbone", name, [*PUBLISHED, "pixels"])
        raise UserError(f"{error} Or give a folder with {CONFIG} and {WEIGHTS}.")
    folder = path.parent if path.name in (CONFIG, WEIGHTS) else path
    if missing := [each for each in (CONFIG, WEIGHTS) if not (folder / each).is_file()]:
        raise UserError(
            f"The backbone {path} has no {' or '.join(missing)}. It must be a folder with a DINOv2 "
            "or SigLIP model as transformers' `save_pretrained` writes it. PyTorch's .bin and .pth "
            "files are pickles, which are unsafe to load."
        )
    return folder


def _sizes(kind: type[T], config: dict[str, object], path: Path) -> T:
    for key, needed in kind.assumed.items():
        if config.get(key, needed) != needed:
            raise UserError(f"{path} sets {key} to {config[key]!r}. Only {needed!r} is supported.")
    fields = {f.name: config[f.name] for f in dataclasses.fields(kind) if f.name in config}
    for key, value in fields.items():
        if not isinstance(value, int | float) or (value <= 0 and value is not False):
            raise UserError(f"In {path}, {key} must be one positive number, and is {value!r}.")
    return kind(**fields)  # type: ignore[arg-type]
