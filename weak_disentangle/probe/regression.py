"""Bayesian linear regression with a prior variance for each block of columns, in two forms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from weak_disentangle.probe.basis import chunks


class Solved(NamedTuple):
    """With A the inverse covariance of the n targets t, and G_b the rows' products in block b."""

    alpha: np.ndarray  # (n,) A t
    diagonal: np.ndarray  # (n,) of A
    squares: np.ndarray  # (blocks,) alpha' G_b alpha
    traces: np.ndarray  # (blocks,) tr(A G_b)


class FewRows:
    """By way of the n x n products of the rows."""

    def __init__(self, rows: np.ndarray, blocks: Sequence[slice]) -> None:
        self.grams = np.stack([rows[:, b] @ rows[:, b].T for b in blocks])

    def solve(self, targets: np.ndarray, precisions: np.ndarray, variances: np.ndarray) -> Solved:
        scale = np.sqrt(precisions, dtype=np.float32)[:, None]
        kernel = np.tensordot(variances.astype(np.float32), self.grams, 1)
        root = scale * _inverse_root(scale * kernel * scale.T).astype(np.float32)
        inverse = root @ root.T
        alpha = root @ (targets.astype(np.float32) @ root)
        traces = np.tensordot(self.grams, inverse, 2)
        return Solved(alpha, np.diag(inverse).astype(float), self.grams @ alpha @ alpha, traces)


class ManyRows:
    """By way of the R x R covariance of the weights, in time that is linear in n."""

    def __init__(self, rows: np.ndarray, blocks: Sequence[slice]) -> None:
        self.rows, self.blocks = rows, blocks

    def solve(self, targets: np.ndarray, precisions: np.ndarray, variances: np.ndarray) -> Solved:
        rows, prior = self.rows, by_column(self.blocks, variances)
        root = covariance_root(rows, precisions, prior)
        weights = root @ ((precisions * targets).astype(np.float32) @ rows @ root)
        # The root is triangular, which halves the work.
        products = (
            linalg.blas.strmm(1, root.T, rows[part].T, lower=True) for part in chunks(len(rows))
        )
        uncertain = np.concatenate([np.square(each).sum(axis=0) for each in products])
        diagonal = precisions * np.maximum(1 - precisions * uncertain, 1e-4)
        firsts = [block.start for block in self.blocks]
        squares = np.add.reduceat((weights / prior) ** 2, firsts)
        traces = np.add.reduceat((1 - np.square(root).sum(axis=1) / prior) / prior, firsts)
        return Solved(precisions * (targets - rows @ weights), diagonal, squares, traces)


def by_column(blocks: Sequence[slice], variances: np.ndarray) -> np.ndarray:
    return np.repeat(variances, [block.stop - block.start for block in blocks]).astype(np.float32)


def covariance_root(rows: np.ndarray, precisions: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """(R, R) upper triangular, whose product with its transpose is the weights' covariance."""
    gram, deviation = np.zeros((len(prior), len(prior))), np.sqrt(prior)
    for part in chunks(len(rows)):
        scaled = rows[part] * np.sqrt(precisions[part, None], dtype=np.float32) * deviation
        gram += scaled.T @ scaled
    return np.ascontiguousarray(deviation[:, None] * _inverse_root(gram), np.float32)


def _inverse_root(gram: np.ndarray) -> np.ndarray:
    """The upper triangular U with U U' = (I + gram)^-1."""
    factor = linalg.cholesky(gram + np.eye(len(gram)), overwrite_a=True, check_finite=False)
    return linalg.lapack.dtrtri(factor, overwrite_c=True)[0]
