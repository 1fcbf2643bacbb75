"""Image data sets prepared by TensorFlow Datasets, read without TensorFlow or the network."""

from __future__ import annotations

import contextlib
import difflib
import importlib.util
import io
import os
import re
import struct
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import google_crc32c
import numpy as np

from weak_disentangle.datasets.benchmarks import readers
from weak_disentangle.datasets.dataset import NUISANCE_LATENTS, Dataset
from weak_disentangle.datasets.factors import FactorTable
from weak_disentangle.datasets.source import Request, Source, decode
from weak_disentangle.errors import UserError, unknown
from weak_disentangle.io import imagefiles
from weak_disentangle.io.arrayfile import reading
from weak_disentangle.io.text import natural_order

if TYPE_CHECKING:
    from tensorflow_datasets.core import DatasetBuilder
    from tensorflow_datasets.features import FeatureConnector
    from tensorflow_datasets.proto.tf_feature_pb2 import Feature

# Each builder's label features in grid order, and the factor each is. None is nuisance.
BENCHMARKS: dict[str, dict[str, str | None]] = {
    "dsprites": {
        f"label_{name}_position" if name in "xy" else f"label_{name}": name
        for name in readers.DSPRITES
    },
    "shapes3d": {f"label_{name}": name for name in readers.SHAPES3D},
    "smallnorb": {
        "label_category": "category",
        "instance": None,
        **{f"label_{name}": name for name in readers.SMALLNORB[1:]},
    },
}
_INFO = "dataset_info.json"


def default_dir() -> Path:
    return Path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets")).expanduser()


def find(data_dir: Path, name: str) -> Path | None:
    """The folder of NAME, NAME/CONFIG or NAME:VERSION; by default its newest version."""
    name, _, version = name.partition(":")
    found = versions(data_dir / name)
    found = [folder for folder in found if folder.name == version or not version]
    return _newest(found) if found else None


def versions(folder: Path, depth: int = 2) -> list[Path]:
    """The prepared data sets at or just under `folder`."""
    if (folder / _INFO).is_file():
        return [folder]
    found = (info.parent for n in range(1, depth + 1) for info in folder.glob("*/" * n + _INFO))
    return sorted(each for each in found if re.fullmatch(r"\d+\.\d+\.\d+", each.name))


def at(folder: Path) -> Path | None:
    """The one prepared data set that a folder stands for, if any."""
    found = versions(folder)
    return _newest(found) if found else None


def _newest(found: list[Path]) -> Path:
    if len(choices := sorted({str(folder.parent) for folder in found})) > 1:
        raise UserError(f"There are several TFDS data sets. Give one of: {', '.join(choices)}.")
    return max(found, key=lambda folder: natural_order(folder.name))


def load(folder: Path, request: Request, factors: Sequence[str] = ()) -> Dataset:
    """A prepared data set. `factors` are feature names, which the benchmarks can do without."""
    inputs = sorted(path for path in folder.iterdir() if path.is_file())
    return decode(inputs, lambda: _read(folder, factors), request, list(factors))


def prepare(name: str, data_dir: Path) -> Path:
    """Has TFDS download a data set from its publisher and prepare it."""
    if not _installed("tensorflow"):
        raise UserError(f'Preparing {name} needs TensorFlow: pip install ".[tfds]"')
    library = _library()
    # For a name it does not know, TFDS would consult its community index in the cloud.
    builders = library.list_builders(with_community_datasets=False)
    if re.sub(r"(/[\w.-]+)?(:\d+\.\d+\.\d+)?$", "", name) not in builders:
        nearest = ", ".join(difflib.get_close_matches(name, builders)) or "none"
        raise UserError(f"TFDS has no data set called {name!r}. Similar names: {nearest}.")
    try:
        builder = library.builder(name, data_dir=data_dir, file_format="array_record")
        config = library.download.DownloadConfig(try_download_gcs=False)
        with contextlib.redirect_stdout(sys.stderr):
            builder.download_and_prepare(download_config=config)
    except Exception as error:  # Each builder fails in ways of its own.
        raise UserError(f"TFDS could not prepare {name}: {str(error)[:300]}") from None
    return Path(builder.data_dir)


def _installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def _library() -> ModuleType:
    """TFDS, kept from asking Google Cloud Storage or the metadata server for anything."""
    os.environ.setdefault("NO_GCE_CHECK", "true")
    import tensorflow_datasets
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True
    return tensorflow_datasets


def _read(folder: Path, chosen: Sequence[str]) -> Source:
    library = _library()
    with reading(folder, "a TFDS data set", Exception):
        builder = library.builder_from_directory(folder)
        features = dict(_flatten(builder.info.features))
    images = [key for key, kind in features.items() if isinstance(kind, library.features.Image)]
    if not images:
        raise UserError(f"{folder} has no image feature. It has: {', '.join(features)}.")
    image = "image" if "image" in images else images[0]
    if not chosen and "label" in features:  # As in MNIST and TFDS's other sets for classifying.
        chosen = ["label"]
    labels = _label_features(builder.name, features, chosen)
    benchmark = not chosen

    def pictures(size: int) -> Iterator[np.ndarray]:
        with reading(folder, "a TFDS data set of images"):
            for example in _examples(builder):
                yield imagefiles.read_image(io.BytesIO(example[image].bytes_list.value[0]), size)

    rows = [[_scalar(example[key]) for key in labels] for example in _examples(builder)]
    expected = builder.info.splits.total_num_examples
    if len(rows) != expected or not rows:
        raise UserError(f"{folder} has {len(rows)} of its {expected} records. Prepare it again.")
    columns = dict(zip(labels, map(np.array, zip(*rows, strict=True)), strict=True))
    classes = FactorTable.literal(columns).classes
    if benchmark and len(np.unique(classes, axis=0)) < len(classes):
        raise UserError(f"{folder} has two records with the same labels. Prepare it again.")
    height, width, channels = next(pictures(2**16)).shape
    return Source(
        builder.name,
        len(rows),
        (height, width, channels),
        lambda size: imagefiles.stacks(pictures(size)),
        FactorTable.literal({name: columns[key] for key, name in labels.items() if name}),
        np.lexsort(classes.T[::-1]),  # TFDS shuffles the records as it writes them.
        0 if benchmark and None not in labels.values() else NUISANCE_LATENTS,
        readers.STANDARD_SIZE if benchmark else None,
        alike=None not in features[image].shape,
    )


def _flatten(
    features: FeatureConnector, prefix: str = ""
) -> Iterator[tuple[str, FeatureConnector]]:
    for key, feature in features.items():
        if isinstance(feature, _library().features.FeaturesDict):
            yield from _flatten(feature, f"{prefix}{key}/")
        else:
            yield prefix + key, feature


def _label_features(
    name: str, features: dict[str, FeatureConnector], chosen: Sequence[str]
) -> dict[str, str | None]:
    scalars = sorted(key for key, feature in features.items() if feature.shape == ())
    labels = {key: key.replace("/", "_") for key in chosen} or BENCHMARKS.get(name)
    if not labels:
        raise UserError(
            f"Say which features of {name} are its factors, by setting `factors` to some of: "
            f"{', '.join(scalars)}. Join them with commas."
        )
    for key in labels:
        if key not in scalars:
            raise unknown(f"factor feature of {name}", key, scalars)
    return dict(labels)


def _scalar(feature: Feature) -> float | bytes:
    return getattr(feature, feature.WhichOneof("kind")).value[0]


def _examples(builder: DatasetBuilder) -> Iterator[dict[str, Feature]]:
    """Each record's features, undecoded, so that reading labels costs no image."""
    from tensorflow_datasets.proto import tf_example_pb2

    with reading(builder.data_dir, "a TFDS data set", Exception):
        for record in _records(builder):
            yield tf_example_pb2.Example.FromString(record).features.feature


def _records(builder: DatasetBuilder) -> Iterator[bytes]:
    form = builder.info.file_format.value if builder.info.file_format else "tfrecord"
    if form not in ("array_record", "tfrecord"):
        raise UserError(
            f"{builder.data_dir} is in {form} form. Prepare it as array_record or tfrecord."
        )
    for split, info in sorted(builder.info.splits.items()):
        if form == "tfrecord":
            for path in info.filepaths:
                yield from _tfrecords(Path(path))
            continue
        if not _installed("array_record"):
            raise UserError("Reading array_record files needs: pip install array_record")
        raw = _library().decode.DeserializeMethod.RAW_BYTES
        records = builder.as_data_source(split, deserialize_method=raw)
        for start in range(0, len(records), 1024):
            yield from records.__getitems__(range(start, min(start + 1024, len(records))))


def _tfrecords(path: Path) -> Iterator[bytes]:
    """TFDS needs TensorFlow for these: a length, its CRC, the record, its CRC, and so on."""
    with path.open("rb") as file:
        while head := file.read(12):
            length, check = struct.unpack("<QI", head)
            record = file.read(length) if _masked_crc(head[:8]) == check else b""
            if file.read(4) != struct.pack("<I", _masked_crc(record)):
                raise ValueError(f"{path.name} fails its checksum")
            yield record


def _masked_crc(content: bytes) -> int:
    crc = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
