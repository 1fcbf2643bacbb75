"""A features file as a backbone, tied to the images and the model that a run was trained on.

Rows are matched to images by name, and a camera reuses its names. So a run records two marks of
each row that it trained on: one of the image's file, and one of the row's numbers.
"""

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from weak_disentangle.backbones import store, thumbnail
from weak_disentangle.backbones.backbone import Backbone, FeatureRecipe
from weak_disentangle.backbones.blocks import EMBEDDING, Block
from weak_disentangle.backbones.embeddings import read_embeddings
from weak_disentangle.datasets.dataset import Dataset, Features
from weak_disentangle.errors import UserError, warn
from weak_disentangle.io import pixels
from weak_disentangle.io.text import fold, some

_SAMPLE = 1 << 16  # Bytes from the middle of an image's file, which with its size tell it apart.
_ROUNDING = 0.05  # Of a row's typical value. One model's rows agree within it on any hardware.
_EXACT = 1e-5  # The same, for a row that has been copied.


class Precomputed(Backbone):
    """`trained` is the recipe of a run, if the file is to serve one.

    The user has `vouched` for a file by naming it for the images at hand.
    """

    def __init__(
        self,
        preprocessing: pixels.Recipe,
        file: str,
        encoding: str | None,
        trained: FeatureRecipe | None = None,
        vouched: bool = False,
    ) -> None:
        super().__init__(preprocessing)
        self.table, self._encoding = read_embeddings(file, encoding), encoding
        own = Block(EMBEDDING, self.table.values.shape[1], 1, "embedding")
        self.blocks = (own, *thumbnail.BLOCKS)
        self._vouched = vouched
        self._folder = trained["images"] if trained and not vouched else None
        self._marks = trained.get("rows", {}) if trained else {}  # "image row", by the row's name.
        if trained:
            self._check_columns(trained)
        if not vouched:
            named = enumerate(self.table.names)
            self._check_model([(row, self._marks[n]) for row, n in named if n in self._marks])

    @property
    def recipe(self) -> FeatureRecipe:
        return {
            **super().recipe,
            "backbone": None,
            "file": str(self.table.path),
            "encoding": self._encoding,
            "columns": list(self.table.columns),
            "images": self._folder,
            "rows": self._marks,
        }

    def check(self, paths: Sequence[str], names: Sequence[str] | None = None) -> None:
        self.table.rows_of(paths, names or paths)

    def describe(self, dataset: Dataset) -> tuple[Features, str | None]:
        if not dataset.paths:
            raise UserError(
                f"A features file is matched to images by file name, and those of {dataset.name} "
                "are not files. Give a CSV or a folder as the data."
            )
        values = super().describe(dataset)[0].values
        rows = self.table.rows_of(dataset.paths, dataset.image_names).tolist()
        self._folder = _common_folder(dataset.paths)
        self._marks = {
            self.table.names[row]: f"{_image_mark(path)} {_row_mark(self.table.values[row]):.7g}"
            for path, row in zip(dataset.paths, rows, strict=True)
        }
        source = store.digest([store.digest(self.table.values[row]) for row in rows])
        return self._with_recipe(values), source

    def of_pixels(
        self, batches: Iterable[np.ndarray], paths: Sequence[str], names: Sequence[str]
    ) -> Iterator[np.ndarray]:
        if names and not paths:
            raise UserError(
                "This run reads a features file, which is matched by file name. Give the images' "
                "paths, and not their pixels."
            )
        rows = self.table.rows_of(paths, names).tolist()
        if self._marks or self._folder:
            self._check_images(paths, names, rows)
        for row, small in zip(rows, super().of_pixels(batches, paths, names), strict=True):
            yield np.concatenate([self.table.values[row], small])

    def _check_columns(self, trained: FeatureRecipe) -> None:
        width, expected_width = self.blocks[0].width, trained["widths"][EMBEDDING]
        if width != expected_width:
            raise UserError(
                f"{self.table.path} has {width:,} features an image, and this run was trained on "
                f"{expected_width:,}."
            )
        for name, expected in zip(self.table.columns, trained["columns"], strict=False):
            if name.casefold() != expected.casefold():
                raise UserError(
                    f"{self.table.path} has the column {name!r} where training had {expected!r}. "
                    "Give the same columns in the same order."
                )

    def _check_model(self, known: Sequence[tuple[int, str]]) -> None:
        """Refuses the file if most of these rows differ from their marks in training."""
        changed = [self.table.names[row] for row, marks in known if not self._is_same(row, marks)]
        if 2 * len(changed) > len(known):
            fix = "" if self._vouched else " If it now holds other images, name it as --features."
            raise UserError(
                f"{self.table.path} has other features for {some(changed)} than this run was "
                "trained on, as if another model made them. Restore the earlier file, or train "
                f"again on this one.{fix}"
            )

    def _check_images(self, paths: Sequence[str], names: Sequence[str], rows: list[int]) -> None:
        """Refuses images that would get the row of another image of the same name."""
        by_image = {marks.split()[0]: marks for marks in self._marks.values()}
        known, mistaken, elsewhere = [], [], False
        slack = _EXACT if self._vouched else _ROUNDING  # Some new rows resemble old ones by chance.
        for path, name, row in zip(paths, names, rows, strict=True):
            image, marks = _image_mark(path), self._marks.get(self.table.names[row])
            if image in by_image:
                known.append((row, by_image[image]))
            elif self._is_same(row, marks, slack) if marks else self._has_namesake(path, row):
                mistaken.append(name)
            elif self._folder and not Path(path).absolute().is_relative_to(self._folder):
                elsewhere = True
        self._check_model(known)
        facts = f"The rows that {self.table.path} has for {some(mistaken)} were written for other"
        if mistaken and not self._vouched:
            raise UserError(
                f"{facts} files of those names. Compute these images' own features, and give that "
                "file as --features. If the pictures are the same, name this one as --features."
            )
        if mistaken:
            warn(f"{facts} files of those names. The codes are right only for the same pictures.")
        if elsewhere:
            warn(
                f"These images get the rows of {self.table.path} that have their names, though it "
                f"was written for those in {self._folder}. If they are other images, give "
                "--features."
            )

    def _is_same(self, row: int, marks: str, slack: float = _ROUNDING) -> bool:
        values = self.table.values[row].astype(float)
        typical = np.sqrt(np.mean(values**2))
        return bool(abs(_row_mark(values) - float(marks.split()[1])) <= slack * typical)

    def _has_namesake(self, path: str, row: int) -> bool:
        """Whether a different image, in the folder of training, would get this row too."""
        parts = Path(path).parts
        others = (Path(self._folder, *parts[i:]) for i in range(1, len(parts)) if self._folder)
        return any(
            other.is_file()
            and row in self.table.candidates(str(other), other.name)
            and _image_mark(str(other)) != _image_mark(path)
            for other in others
        )


def _common_folder(paths: Sequence[str]) -> str | None:
    try:
        return os.path.commonpath(map(os.path.dirname, paths))
    except ValueError:  # They are on several of Windows' drives.
        return None


def _image_mark(path: str) -> str:
    """Of a file's name and content. It outlives a move or a copy."""
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        file.seek(max(0, size - _SAMPLE) // 2)
        name = f"{fold(Path(path).stem)} {size}".encode(errors="surrogateescape")
        return f"{zlib.crc32(name + file.read(_SAMPLE)):08x}"


def _row_mark(values: np.ndarray) -> float:
    """(D,) -> its length along one arbitrary direction. Unlike a digest, it outlives rounding."""
    direction = np.cos(np.arange(1, len(values) + 1, dtype=float) ** 2)
    return float(values @ direction / np.linalg.norm(direction))
