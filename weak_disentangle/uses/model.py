"""The public `Model`: a trained member, with everything that it can be used for."""

import os
from typing import TYPE_CHECKING

import numpy as np

from weak_disentangle.datasets.images import ImagesLike
from weak_disentangle.export import exporting
from weak_disentangle.report import notebook
from weak_disentangle.runs.model import TrainedModel
from weak_disentangle.uses import editing, encoding, familiar, finding, translating

if TYPE_CHECKING:
    from weak_disentangle.uses.explaining import Explained


class Model(TrainedModel):
    """A member of a run. Get one from `Run.model`; its weights are read on first use."""

    def _repr_html_(self) -> str:
        return notebook.model_html(self.id, self.status, self.code_names, self.folder)

    def write_codes(
        self,
        images: ImagesLike,
        out: str | os.PathLike[str],
        *,
        discrete: bool = False,
        uncertainty: bool = False,
        skip_missing: bool = False,
        overwrite: bool = False,
        unlike: bool = False,
        names: str | None = None,
    ) -> int:
        """Writes a CSV with each image's name and codes.

        Args:
          images, discrete: as `encode` takes them.
          out: the file to write.
          uncertainty: add a column NAME_sd for each code, with its standard deviation.
          skip_missing: leave out unreadable files with a warning, in the place of an error.
          overwrite: replace `out`, even if it is something other than earlier codes.
          unlike: add a column with what `unlike` gives. It warns of such images either way.
          names: "table" spells them as the run's table of images does, and "full" as whole paths.

        Returns:
          The number of images.
        """
        return encoding.write_codes(
            self, images, out, discrete, uncertainty, skip_missing, overwrite, unlike, names
        )

    def unlike(self, images: ImagesLike) -> np.ndarray:
        """How unlike the images that were judged some others are.

        Args:
          images: as `encode` takes them.

        Returns:
          (n,) distances. Above 1, an image lies further out than nearly all the judged ones.
        """
        judged, batches = familiar.load(self), self.prepare(images)[1]
        return np.concatenate([judged.unlike(familiar.features_of(self, x)) for x in batches])

    def explain(
        self,
        images: ImagesLike,
        factor: str,
        *,
        out: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
    ) -> "Explained":
        """Where in each image a factor's code comes from.

        Args:
          images: as `encode` takes them.
          factor: its name.
          out: a folder to write a picture of each map to, with a sheet and the numbers.
          overwrite: replace files there, even if `explain` did not write them.

        Returns:
          The images' `names` and `codes`, their `maps` (n, G, G), and the `peaks` of those.
        """
        from weak_disentangle.uses.explaining import explain  # Matplotlib is slow to import.

        return explain(self, images, factor, out, overwrite)

    def find(
        self,
        images: ImagesLike,
        *,
        like: ImagesLike | None = None,
        more: str | None = None,
        less: str | None = None,
        by: float = 1.0,
        count: int = 20,
        out: str | os.PathLike[str] | None = None,
        overwrite: bool = False,
    ) -> finding.Found:
        """Images like one, or like it with more or less of a factor.

        Args:
          images: those to search, as `encode` takes them.
          like: one image, or the name of one of `images`. None: those with the most or the least.
          more, less: a factor's name.
          by: how much more or less, in standard deviations among `images`.
          count: how many to find.
          out: a CSV to write, with a contact sheet beside it.
          overwrite: replace those two files, even if `find` did not write them.

        Returns:
          Their `names`, `rows`, `distances` and `codes`, best first.
        """
        return finding.find(self, images, like, more, less, by, count, out, overwrite)

    def export(
        self, out: str | os.PathLike[str], *, uncertainty: bool = False, overwrite: bool = False
    ) -> exporting.Exported:
        """Writes the encoder as one ONNX file, with its backbone if it has one.

        Args:
          out: the file to write.
          uncertainty: add an output with each code's standard deviation.
          overwrite: replace `out`, even if it is something other than an earlier export.

        Returns:
          The file's `inputs`, `outputs` and `codes`, and its `preprocessing` in words.
        """
        return exporting.export(self, out, uncertainty, overwrite)

    def edit(
        self,
        images: ImagesLike,
        factor: str | int,
        *,
        by: float | None = None,
        like: ImagesLike | None = None,
    ) -> np.ndarray:
        """Some images with one factor changed, and the rest kept.

        Args:
          images: as `encode` takes them.
          factor: its name or index.
          by: how far to move its codes, in standard deviations. With no `like`, 1 by default.
          like: an image to take the factor from, or one for each of `images`.

        Returns:
          (n, H, W, C) floats in [0, 1].
        """
        return np.concatenate(list(editing.edit(self, images, factor, by, like)[1]))

    def translate(self, images: ImagesLike, *, reverse: bool = False) -> np.ndarray:
        """Carries images between the two domains of a `cyclegan` run.

        Args:
          images: of the data, or with `reverse` of the second domain, as `encode` takes them.

        Returns:
          (n, H, W, C) in [0, 1], of the other domain.
        """
        return np.concatenate(list(translating.translate(self, images, reverse)[1]))
