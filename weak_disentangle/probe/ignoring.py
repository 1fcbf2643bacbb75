"""Columns that codes must not follow, such as a camera.

They are covariates of an ordered fit, and are dropped from its code. So the code is learned from
images that are alike in them, and a new image needs no table.
"""

import dataclasses

import numpy as np
from scipy import linalg

from weak_disentangle.judgements.table import ImageTable

FEW_NUMBERS = 8  # So few different numbers, such as cameras 1 to 3, need not lie on a line.
FREEDOM = 2.0  # The prior deviation of a column's effect, in units of a judge's noise.
RIDGE = 0.004  # Of the readout, for each image.
# A fit takes some of what the features miss for the judges' noise, and so overstates a code's
# reliability by about this share, give or take as much.
DOUBT = 0.1


@dataclasses.dataclass(frozen=True, eq=False)
class Ignored:
    """C covariates of N images, and how they show in a design of R columns."""

    values: np.ndarray  # (N, C) centred.
    pattern: np.ndarray  # (C, R) how the design's columns move with each covariate.
    readout: np.ndarray  # (R, C) the weights that predict each from the design.

    @classmethod
    def of(cls, values: np.ndarray, design: np.ndarray, sample: np.ndarray) -> "Ignored":
        """The regressions are on the rows of `sample`."""
        z, c = (x[sample] - x[sample].mean(axis=0, dtype=np.float32) for x in (design, values))
        pattern = np.linalg.pinv(c.astype(float), rcond=1e-4) @ z
        ridge = RIDGE * len(z) * np.eye(z.shape[1], dtype=np.float32)
        readout = linalg.solve(z.T @ z + ridge, z.T @ c, assume_a="pos")
        return cls(values, pattern.astype(np.float32), readout)

    def corrected(
        self,
        design: np.ndarray,
        weights: np.ndarray,
        effects: np.ndarray,
        errors: np.ndarray,
        reliability: float,
    ) -> np.ndarray:
        """A code's `weights` (R,), given the covariates' `effects` (C,) on the judgements, and the
        variances (C,) with which the judgements measure how the factor moves with each.

        Covariates alone leave a code with a chance shift from one camera to the other. But a code
        that follows only its factor moves with a covariate as the factor does, times its
        `reliability` among images that are alike in it. What it moves beyond that is the shift.
        """
        moves = self.pattern @ weights
        shift = moves - (1 - DOUBT) * reliability * (moves + effects)
        errors = reliability**2 * errors + (DOUBT * (moves + effects)) ** 2
        code = design @ weights - self.values @ moves
        code -= code.mean()
        # How the design moves with each covariate, other than by way of the factor.
        own = self.pattern - np.outer(moves, code @ design / (code @ code or 1))
        # A shift is believed as far as chance could give it, or as its error could not.
        real = np.maximum(np.square(own * weights).sum(axis=1), shift**2 - errors)
        return weights - self.readout @ (shift * real / (real + errors + 1e-12)).astype(np.float32)


def covariates(table: ImageTable, names: tuple[str, ...]) -> np.ndarray:
    """(N, C) float32: an indicator for each word, or a standardised number. An empty cell is a
    value of its own.
    """
    parts = [np.zeros((len(table), 0))]
    for column in map(table.column, names):
        if has_classes(column):
            classes = np.unique(column, return_inverse=True)[1]
            parts.append(classes[:, None] == np.arange(classes.max() + 1))
        else:
            blank, standard = np.isnan(column), (column - np.nanmean(column)) / np.nanstd(column)
            parts.append(np.c_[np.nan_to_num(standard), blank])
    values = np.hstack(parts, dtype=np.float32)
    return FREEDOM * (values - values.mean(axis=0))[:, values.std(axis=0) > 0]


def has_classes(column: np.ndarray) -> bool:
    return column.dtype.kind == "U" or len(np.unique(column)) <= FEW_NUMBERS


def alike(table: ImageTable, images: np.ndarray) -> np.ndarray:
    """(n, n) bool: whether two of `images` are alike in every ignored column."""
    found = np.ones((len(images),) * 2, bool)
    for column in map(table.column, table.ignore):
        if has_classes(column):
            classes = np.unique(column[images], return_inverse=True)[1]
            found &= classes[:, None] == classes
        else:
            found &= np.abs(column[images, None] - column[images]) <= np.nanstd(column) / 3
    return found
