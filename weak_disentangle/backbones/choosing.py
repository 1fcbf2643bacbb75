"""The backbone that a config or a run's recipe names, and a data set with its features."""

import dataclasses
from collections.abc import Mapping

from weak_disentangle.backbones import thumbnail
from weak_disentangle.backbones.backbone import PIXELS, Backbone, read_recipe
from weak_disentangle.backbones.precomputed import Precomputed
from weak_disentangle.datasets.dataset import Dataset, fingerprint
from weak_disentangle.errors import UserError
from weak_disentangle.io import pixels

DEFAULT = "dinov2-small"
WITH_TEXT = "siglip2"  # The published backbone that reads words too.


def choose(
    backbone: str | None = None,
    features_file: str | None = None,
    preprocessing: pixels.Recipe | None = None,
    *,
    from_files: bool = True,
    precision: str = "auto",
    encoding: str | None = None,
) -> Backbone:
    """Checks the choice, and downloads the backbone if need be.

    Args:
      backbone: a published name such as "dinov2-small" (the default), "pixels", or a folder.
      features_file: the user's own embeddings, which take the backbone's place.
      preprocessing: a data set's. A network reads images `from_files` at its own size instead.
      precision: of a network's products: "auto", "float32" or "bfloat16".
      encoding: of a features file's text, if that is not Unicode.
    """
    small: pixels.Recipe = {"shape": [thumbnail.SIZE, thumbnail.SIZE, 3], "fit": "pad"}
    how = preprocessing or pixels.reading() | small
    if features_file:
        return Precomputed(how, features_file, encoding)
    if backbone == PIXELS:
        return Backbone(how)
    from weak_disentangle.backbones.pretrained import Pretrained  # Imports JAX.

    return Pretrained(how, backbone or DEFAULT, from_files, precision)


def from_recipe(
    recipe: Mapping[str, object],
    backbone: str | None = None,
    features_file: str | None = None,
    encoding: str | None = None,
) -> Backbone:
    """The backbone that a run was trained with.

    Args:
      backbone: where the same weights are now, if their folder has moved.
      features_file: the embeddings of the new images, on the user's word.
      encoding: of that file's text, if it is not the run's.
    """
    recorded = read_recipe(recipe)
    how = recorded["preprocessing"]
    if recorded["file"]:
        file, encoding = features_file or recorded["file"], encoding or recorded.get("encoding")
        return Precomputed(how, file, encoding, recorded, vouched=bool(features_file))
    if features_file:
        raise UserError(
            f"This run reads images through the backbone {recorded['backbone']}, so it takes "
            "no features file."
        )
    name, precision = backbone or recorded["backbone"], recorded.get("precision", "float32")
    found = choose(name, None, how, from_files=False, precision=precision)
    if found.recipe["sha256"] != recorded["sha256"]:
        raise UserError(
            f"The weights of {found.recipe['backbone']} are not those that this run was "
            f"trained with, whose SHA-256 is {recorded['sha256']}. Restore them."
        )
    return found


def attach(
    dataset: Dataset,
    backbone: str | None = None,
    features_file: str | None = None,
    precision: str = "auto",
    encoding: str | None = None,
) -> Dataset:
    """The data set with features for every image. Only new images cost time."""
    how = dataset.preprocessing | {"shape": list(dataset.images.shape)}
    from_files = bool(dataset.paths)
    chosen = choose(
        backbone, features_file, how, from_files=from_files, precision=precision, encoding=encoding
    )
    features, source = chosen.describe(dataset)
    parts = dataset.fingerprint, features.recipe["version"], chosen.widths, source
    return dataclasses.replace(dataset, features=features, fingerprint=fingerprint(*parts))
